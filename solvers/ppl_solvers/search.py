"""Finds a point where some formulas hold and that a caller, who knows many more, does not refute.

This is the cover primitive: "is this formula covered by those?" is a search in which the caller refutes each point
with a formula that holds there. Easy questions are settled by narrowing each variable's range and splitting cases.
Hard ones go to a solver, which gets one clause for each refuted model.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple, TypeAlias

from ppl_solvers.budget import NEVER, Deadline
from ppl_solvers.formula import And, Formula, In, Masked, Not, Or, Point, Var, holds, negate
from ppl_solvers.ranges import Ranges, complement, intersect
from ppl_solvers.solver import Engine, new_solver

Refute: TypeAlias = Callable[[Point], Formula | None]
"""Gives a formula that holds at the point and at no point that is wanted, or None to take the point."""
Preferred: TypeAlias = Mapping[Var, Ranges]
"""For each variable, ranges in the order in which to try them."""

_MAX_CASES = 150
_MAX_PARTS = 4000


class _Domain(NamedTuple):
    ranges: Ranges
    value: int = 0
    mask: int = 0


class TooHard(Exception):
    pass


class Space:
    """The points that exist, and those among them that are preferred."""

    def __init__(self, universe: Formula, preferred: Preferred, deadline: Deadline = NEVER) -> None:
        self.universe, self.preferred, self.deadline = universe, preferred, deadline
        self._ordinary = {var: ranges[0][0] for var, ranges in preferred.items()}
        self._root = _Case({}, self._ordinary, ()).narrowed([(universe, True)], self, count())

    def find(
        self, formulas: Sequence[Formula], refute: Refute = lambda _: None, engine: Engine = "auto"
    ) -> Point | None:
        """Raises `Undecided` at the deadline."""
        self.deadline.check()
        if engine == "auto":
            try:
                return self.split(formulas, refute)
            except TooHard:
                pass
        return self._solve(formulas, refute, engine)

    def choose(self, var: Var, domain: _Domain) -> int | None:
        ranges, _, mask = domain
        if not mask and len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
            return ranges[0][0]
        for first, last in (*self.preferred.get(var, ()), (0, var.top)):
            for low, high in _near(ranges, first, last):
                if low <= last and high >= first:
                    if var.width >= 32 and not mask and first < low < high and not low & 1:
                        low += 1  # the first address of a block is no host's
                    value = _next_match(max(low, first), domain.value, mask) if mask else max(low, first)
                    if value <= high and value <= last:
                        return value
        return None

    def split(self, formulas: Sequence[Formula], refute: Refute = lambda _: None) -> Point | None:
        """As `find`, without a solver. Raises `TooHard` where one is needed."""
        parts = count()
        start = self._root and self._root.narrowed([(formula, True) for formula in formulas], self, parts)
        pending: list[Iterator[_Case]] = [iter([start] if start else [])]
        for _ in range(_MAX_CASES):
            while pending and (case := next(pending[-1], None)) is None:
                pending.pop()
            if not pending or case is None:
                return None
            values: dict[int, bool] = {}
            broken = next((goal for goal in case.open if _value(goal[0], case.point, values) != goal[1]), None)
            if broken is None:
                if (excluded := refute(case.point)) is None:
                    return case.point
                broken = excluded, False
            pending.append(case.mended(broken, self, parts))
        raise TooHard

    def _solve(self, formulas: Sequence[Formula], refute: Refute, engine: Engine) -> Point | None:
        solver = new_solver(engine)
        known = [self.universe, *formulas]
        for formula in known:
            solver.add(formula)
        while solver.solve((), self.deadline):
            point = self._ordinary | solver.model()
            if (excluded := refute(point)) is None:
                return self._polished(point, known, refute) if engine == "auto" else point
            solver.add(negate(excluded))
        return None

    def _polished(self, point: Point, formulas: Sequence[Formula], refute: Refute) -> Point:
        for var, ranges in self.preferred.items():
            for low, high in ranges:
                if low <= point[var] <= high:
                    break
                nicer, values = {**point, var: low}, dict[int, bool]()
                if all(_value(formula, nicer, values) for formula in formulas) and refute(nicer) is None:
                    point = nicer
                    break
        return point


_Goal: TypeAlias = tuple[Formula, bool]


class _Case(NamedTuple):
    domains: dict[Var, _Domain]
    point: dict[Var, int]
    """The most preferred within the domains."""
    open: tuple[_Goal, ...]
    """Goals that can be met in several ways. They are split only once the point breaks them."""

    def narrowed(self, goals: list[_Goal], space: Space, parts: Iterator[int]) -> "_Case | None":
        domains, changed, opened = dict(self.domains), [], []
        taken_apart: set[tuple[int, bool]] = set()
        while goals:
            formula, wanted = goal = goals.pop()
            if type(formula) is In:
                var, ranges = formula
                if old := domains.get(var):
                    ranges = _near(ranges, old.ranges[0][0], old.ranges[-1][1])
                if not wanted:
                    ranges = complement(ranges, var.top)
                if old and ranges:
                    ranges = intersect(_near(old.ranges, ranges[0][0], ranges[-1][1]), ranges)
                if not ranges:
                    return None
                domains[var] = _Domain(ranges, old.value, old.mask) if old else _Domain(ranges)
                changed.append(var)
            elif type(formula) is Not:
                goals.append((formula.operand, not wanted))
            elif type(formula) is Masked and wanted:
                var, value, mask = formula
                old = domains.get(var) or _Domain(((0, var.top),))
                if (old.value ^ value) & old.mask & mask:
                    return None
                domains[var] = _Domain(old.ranges, old.value | value, old.mask | mask)
                changed.append(var)
            elif isinstance(formula, And | Or) and (type(formula) is And) == wanted:
                if next(parts) > _MAX_PARTS:
                    raise TooHard
                if (id(formula), wanted) not in taken_apart:
                    taken_apart.add((id(formula), wanted))
                    goals += [(operand, wanted) for operand in formula.operands]
            else:
                opened.append(goal)
        point = dict(self.point)
        for var in changed:
            if (chosen := space.choose(var, domains[var])) is None:
                return None
            point[var] = chosen
        return _Case(domains, point, (*self.open, *opened))

    def mended(self, broken: _Goal, space: Space, parts: Iterator[int]) -> Iterator["_Case"]:
        """The cases in which a goal is met."""
        rest = self._replace(open=tuple(goal for goal in self.open if goal is not broken))
        refused: list[_Goal] = []
        for way in _ways(*broken):
            if next(parts) > _MAX_PARTS:
                raise TooHard
            if case := rest.narrowed([way, *refused], space, parts):
                yield case
                if type(way[0]) is In:
                    refused.append((way[0], not way[1]))


def _near(ranges: Ranges, low: int, high: int) -> Ranges:
    """Leaves out most of a big set's ranges that lie outside these bounds."""
    if len(ranges) < 8:
        return ranges
    return ranges[max(bisect_left(ranges, (low, 0)) - 1, 0) : bisect_left(ranges, (high + 1, 0))]


def _ways(formula: Formula, wanted: bool) -> list[_Goal]:
    if type(formula) is Masked and not wanted:
        var, value, mask = formula
        bits = [1 << index for index in range(var.width) if mask >> index & 1]
        return [(Masked(var, ~value & bit, bit), True) for bit in bits]
    if isinstance(formula, And | Or) and (type(formula) is Or) == wanted:
        # Tests on the protocol come first in a match; giving those up last keeps the point ordinary.
        return [(operand, wanted) for operand in (formula.operands if wanted else reversed(formula.operands))]
    return [(formula, wanted)]


def true_at(formula: Formula, point: Point) -> bool:
    """As `holds`, for a formula without `Maybe` that may share many parts."""
    return _value(formula, point, {})


def _value(formula: Formula, point: Point, known: dict[int, bool]) -> bool:
    if type(formula) is Not:
        return not _value(formula.operand, point, known)
    if not isinstance(formula, And | Or):
        return bool(holds(formula, point))
    if id(formula) not in known:
        decisive = type(formula) is Or
        known[id(formula)] = not decisive
        for operand in formula.operands:
            if _value(operand, point, known) == decisive:
                known[id(formula)] = decisive
                break
    return known[id(formula)]


def _next_match(low: int, value: int, mask: int) -> int:
    """The least number from `low` on whose bits under the mask are `value`."""
    while wrong := (low ^ value) & mask:
        bit = 1 << wrong.bit_length() - 1
        low = (low | bit - 1) + 1
    return low
