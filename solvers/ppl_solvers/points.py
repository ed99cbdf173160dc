"""Many questions about the points of formulas, with their answers and one solver kept between them."""

from collections.abc import Mapping, Sequence

from ppl_solvers.budget import NEVER, Deadline
from ppl_solvers.formula import (
    And,
    Formula,
    In,
    Masked,
    Or,
    Point,
    Var,
    all_of,
    between,
    equals,
    holds,
    variables,
)
from ppl_solvers.ranges import Range, Ranges, intersect, merge
from ppl_solvers.search import Space, TooHard
from ppl_solvers.solver import Engine, Solver, new_solver

Box = dict[Var, Ranges]
"""The values that each variable may have. One that is left out may have any."""


class Points:
    """Answers questions about formulas within a universe. `auto` turns to a solver only when search drags on."""

    def __init__(self, universe: Formula, engine: Engine = "auto", deadline: Deadline = NEVER) -> None:
        self._universe, self._engine, self._deadline = universe, engine, deadline
        self._space = Space(universe, {}, deadline)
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
                return self._space.split([formula])
            except TooHard:
                pass
        if self._solver is None:
            self._solver = new_solver(self._engine)
            self._solver.add(self._universe)
        return self._solver.model() if self._solver.solve([formula], self._deadline) else None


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
