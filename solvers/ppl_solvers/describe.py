"""Turns sets back into formulas: exactly as the diagram has them, or as a few wide boxes for people to read."""

from ppl_solvers.formula import FALSE, TRUE, Formula, Var, all_of, any_of, masked, within
from ppl_solvers.sets import Preferences, Set, Sets

MOST_BOXES = 64


def formula_of(sets: Sets, points: Set) -> Formula:
    """An equal formula, of a size in proportion to the diagram."""
    done = sets.described

    def visit(node: Set) -> Formula:
        level = node.node_var()
        if level is None:
            return TRUE if node.satisfiable() else FALSE
        if node not in done:
            var = sets.owners[level]
            branches = branches_of(sets, node, var).items()
            for _, values in branches:
                if values not in done:
                    done[values] = _test(sets, values, var)
            done[node] = any_of(*(all_of(done[values], visit(rest)) for rest, values in branches))
        return done[node]

    return visit(sets.diagram(points))


def boxes_of(sets: Sets, points: Set, care: Set, preferences: Preferences) -> list[Formula]:
    """Conjunctions whose union agrees with the set within `care`. Past `MOST_BOXES`, the last is all the rest."""
    rest, outside = sets.diagram(points & care), sets.diagram(~points & care)
    boxes: list[tuple[Set, Formula]] = []
    whole = rest
    while rest.satisfiable() and len(boxes) < MOST_BOXES:
        point = sets.point_in(rest, preferences)
        sides = {var: sets.single(var, value) for var, value in point.items() if var in sets.owners}
        for var in reversed(list(sides)):  # first do without each test, then widen those that are left
            if not _meet(outside, sides, var).satisfiable():
                del sides[var]
        for var in sides:
            sides[var] = ~_meet(outside, sides, var).exists(sets.cube(frozenset(sets.owners) - {var}))
        box = _meet(sets.diagram(sets.everything), sides, None)
        boxes.append((box, all_of(*(_test(sets, side, var) for var, side in sides.items()))))
        rest &= ~box
    for index in reversed(range(len(boxes))):
        uncovered = whole & ~rest & boxes[index][0]
        for other, _ in boxes[:index] + boxes[index + 1 :]:
            uncovered &= ~other
        if not uncovered.satisfiable():
            del boxes[index]
    return [formula for _, formula in boxes] + ([formula_of(sets, rest)] if rest.satisfiable() else [])


def _meet(points: Set, sides: dict[Var, Set], without: Var | None) -> Set:
    for var, side in sides.items():
        if var != without:
            points &= side
    return points


def branches_of(sets: Sets, node: Set, var: Var) -> dict[Set, Set]:
    """What is left of the diagram below the variable, each with the values that lead there."""
    levels, anything = sets.levels(var), node.manager.true()
    reached = {node: anything}
    for level in levels:
        bit, below = node.manager.var(level), dict[Set, Set]()
        for part, values in reached.items():
            children = part.cofactors() if part.node_var() == level else None
            for child, way in zip(children, (bit, ~bit), strict=True) if children else [(part, anything)]:
                if child.satisfiable():
                    below[child] = below[child] | values & way if child in below else values & way
        reached = below
    return reached


def _test(sets: Sets, values: Set, var: Var) -> Formula:
    cubes = [] if sets.classes(var) else sets.cubes(values, var)
    if all(mask | mask - 1 == var.top for _, mask in cubes if mask):
        return within(var, sets.values(values, var))
    return any_of(*(masked(var, value, mask) for value, mask in cubes))
