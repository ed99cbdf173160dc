"""Finds a point of a small formula by backtracking over ranges, which costs less than importing a solver."""

from collections.abc import Callable, Mapping, Sequence

from ppl_solvers.budget import NEVER, Deadline, Undecided
from ppl_solvers.formula import (
    And,
    Formula,
    In,
    Masked,
    Not,
    Or,
    Point,
    Var,
    all_of,
    between,
    equals,
    holds,
    negate,
    variables,
)
from ppl_solvers.ranges import Range, Ranges, intersect, merge, prefixes
from ppl_solvers.solver import Engine, Solver, new_solver

Box = dict[Var, Ranges]
"""The values that each variable may have. One that is left out may have any."""

_BRANCHES_BEFORE_SOLVER = 150


class Points:
    """Answers questions about formulas within a universe. `auto` turns to a solver only when search drags on."""

    def __init__(self, universe: Formula, engine: Engine = "auto", deadline: Deadline = NEVER) -> None:
        self._universe, self._engine, self._deadline = universe, engine, deadline
        self._solver: Solver | None = None
        self._known: dict[Formula, Point | None] = {}

    def find(self, formula: Formula) -> Point | None:
        if formula not in self._known:
            self._known[formula] = self._find(formula)
        return self._known[formula]

    def exist(self, *formulas: Formula) -> bool:
        return self.find(all_of(*formulas)) is not None

    def preferred(self, formula: Formula, preferences: Mapping[Var, Sequence[Range]]) -> Point | None:
        """Settles the variables in order, each in the first of its ranges that is still possible."""
        found = self.find(formula)
        if found is None:
            return None
        whole = all_of(formula, self._universe)
        point, named = dict(found), variables(whole)
        for var, ranges in preferences.items():
            if var not in named:
                point[var] = ranges[0][0]
                continue
            for low, high in ranges:
                if holds(whole, lowest := point | {var: low}):
                    point = lowest
                    break
                if other := self._find(all_of(formula, between(var, low, high))):
                    point |= {each: value for each, value in other.items() if each in named}
                    break
            formula = all_of(formula, equals(var, point.setdefault(var, 0)))
        return point

    def _find(self, formula: Formula) -> Point | None:
        if self._engine == "auto":
            try:
                return search(all_of(formula, self._universe))
            except Undecided:
                pass
        if self._solver is None:
            self._solver = new_solver(self._engine)
            self._solver.add(self._universe)
        return self._solver.model() if self._solver.solve([formula], self._deadline) else None


def search(formula: Formula) -> Point | None:
    """A point with a value for each variable of the formula. Raises `Undecided` after many branches."""
    branches = iter(range(_BRANCHES_BEFORE_SOLVER))

    def spend() -> None:
        if next(branches, None) is None:
            raise Undecided("the search took too many branches")

    point = _search([formula], {}, (), spend)
    return None if point is None else dict.fromkeys(variables(formula), 0) | point


def _search(
    agenda: list[Formula], box: Box, masks: tuple[Masked | Not, ...], spend: Callable[[], None]
) -> dict[Var, int] | None:
    choices: list[Or] = []
    while agenda:
        match part := agenda.pop():
            case In(var, ranges):
                box[var] = intersect(box[var], ranges) if var in box else ranges
                if not box[var]:
                    return None
            case And(operands):
                agenda += operands
            case Or():
                choices.append(part)
            case Not(And(operands)):
                choices.append(Or(tuple(map(negate, operands))))
            case Not(Or(operands)):
                agenda += map(negate, operands)
            case Masked() | Not(Masked()):
                masks += (part,)
            case _:
                raise TypeError(f"{part} has no fixed truth value")
    point = _lowest(box, masks, spend)
    if point is None:
        return None
    unmet = [choice for choice in choices if not holds(choice, point)]
    if not unmet:
        return point
    choice = min(unmet, key=lambda each: len(each.operands))
    choices.remove(choice)
    for operand in choice.operands:
        spend()
        if (found := _search([*choices, operand], dict(box), masks, spend)) is not None:
            return found
    return None


def _lowest(box: Box, masks: tuple[Masked | Not, ...], spend: Callable[[], None]) -> dict[Var, int] | None:
    point = {var: ranges[0][0] for var, ranges in box.items()}
    for var in variables(*masks):
        tests = [test for test in masks if variables(test) == {var}]
        blocks = prefixes(box.get(var, ((0, var.top),)), var.width)
        values = (_fit(value, var.top ^ var.top >> length, tests, spend) for value, length in blocks)
        value = next((value for value in values if value is not None), None)
        if value is None:
            return None
        point[var] = value
    return point


def _fit(value: int, fixed: int, tests: list[Masked | Not], spend: Callable[[], None]) -> int | None:
    """A value that passes the tests and keeps the fixed bits."""
    for test in tests:
        if isinstance(test, Masked):
            if (value ^ test.value) & fixed & test.mask:
                return None
            value, fixed = value | test.value, fixed | test.mask
    for test in tests:
        if isinstance(test, Not) and isinstance(banned := test.operand, Masked) and value & banned.mask == banned.value:
            free = banned.mask & ~fixed
            while bit := free & -free:
                spend()
                free, fixed = free ^ bit, fixed | bit
                if (found := _fit(value | bit, fixed, tests, spend)) is not None:
                    return found
            return None
    return value


def bounds(formula: Formula) -> Box:
    """A box that holds every point of the formula."""
    match formula:
        case In(var, ranges):
            return {var: ranges}
        case Masked(var, value, mask):
            return {var: ((value, value | var.top & ~mask),)}
        case And(operands):
            box: Box = {}
            for operand in operands:
                for var, ranges in bounds(operand).items():
                    box[var] = intersect(box[var], ranges) if var in box else ranges
            return box
        case Or(operands) if operands:
            first, *rest = boxes = [bounds(operand) for operand in operands]
            shared = [var for var in first if all(var in box for box in rest)]
            return {var: merge(span for box in boxes for span in box[var]) for var in shared}
    return {}
