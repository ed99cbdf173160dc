"""Finds a point where some formulas hold and that a caller, who knows many more, does not refute.

This is the cover primitive: "is this formula covered by those?" is a search in which the caller refutes each point
with a formula that holds there. Easy questions are settled by narrowing each variable's range and splitting cases.
Hard ones go to a solver, which gets one clause for each refuted model.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count, islice
from typing import TypeAlias

from ppl_solvers.budget import NEVER, Deadline
from ppl_solvers.formula import TRUE, And, Formula, In, Masked, Not, Or, Point, Var, all_of, conjuncts, negate
from ppl_solvers.overlap import OverlapIndex, bounds
from ppl_solvers.ranges import Ranges, complement, contains, intersect
from ppl_solvers.solver import Engine, new_solver
from ppl_solvers.wide import index_of, is_wide, true_at

Refute: TypeAlias = Callable[[Point], Formula | None]
"""Gives a formula that holds at the point and at no point that is wanted, or None to take the point."""
Preferred: TypeAlias = Mapping[Var, Ranges]
"""For each variable, ranges in the order in which to try them."""

_CASES = 20, 40, 150
"""For each attempt."""
_MAX_PARTS = 4000
_LOOKAHEAD = 200

_Domain: TypeAlias = tuple[Ranges, int, int]
"""The values within these ranges that have this value under this mask."""
_Goal: TypeAlias = tuple[Formula, bool]
"""A formula, and whether it is to hold."""


class TooHard(Exception):
    pass


class _Stuck(Exception):
    pass


def first_of(refuters: Sequence[Refute]) -> Refute:
    def refute(point: Point) -> Formula | None:
        for refuter in refuters:
            if (excluded := refuter(point)) is not None:
                return excluded
        return None

    return refute


class Space:
    """The points that exist, and those among them that are preferred.

    `meanings` says of intricate formulas which test of a derived value each stands for. The search then sees at once
    that two of them clash.
    """

    def __init__(
        self,
        universe: Formula,
        preferred: Preferred,
        deadline: Deadline = NEVER,
        meanings: Mapping[Formula, Formula] = {},
    ) -> None:
        self.universe, self.preferred, self.deadline, self.meanings = universe, preferred, deadline, meanings
        self._indexes: dict[Or, OverlapIndex] = {}
        self._ordinary = {var: ranges[0][0] for var, ranges in preferred.items()}
        self._root = _Case({}, self._ordinary, [], {}).narrowed([(universe, True)], self, count())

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
        ranges, bits, mask = domain
        if not mask and len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
            return ranges[0][0]
        for first, last in (*self.preferred.get(var, ()), (0, var.top)):
            for low, high in _near(ranges, first, last):
                if low <= last and high >= first:
                    if var.width >= 32 and not mask and first < low < high and not low & 1:
                        low += 1  # the first address of a block is no host's
                    value = _next_match(max(low, first), bits, mask) if mask else max(low, first)
                    if value <= high and value <= last:
                        return value
        return None

    def like(self, point: Point, formulas: Sequence[Formula], refute: Refute) -> Point | None:
        """The point, changed only where the formulas plainly rule it out, if that is then an answer."""
        with suppress(TooHard):
            if case := self._root and self._root.narrowed([(formula, True) for formula in formulas], self, count()):
                ruled_out = (
                    var for var, (ranges, _, _) in case.domains.items() if not contains(ranges, point.get(var, 0))
                )
                moved = {**point, **{var: case.point[var] for var in ruled_out}}
                if true_at(all_of(self.universe, *formulas), moved) and refute(moved) is None:
                    return moved
        return None

    def possible(self, options: Or, domains: Mapping[Var, _Domain]) -> Iterable[Formula]:
        """Leaves out operands of a wide disjunction that cannot hold within the domains."""
        operands = options.operands
        if not is_wide(options):
            return operands
        if options not in self._indexes:
            meant = (all_of(each, *(self.meanings.get(part, TRUE) for part in conjuncts(each))) for each in operands)
            own = OverlapIndex(list(map(bounds, meant)), range(len(operands))) if self.meanings else index_of(options)
            self._indexes[options] = own
        box = {var: (ranges[0][0], ranges[-1][1]) for var, (ranges, _, _) in domains.items()}
        return map(operands.__getitem__, self._indexes[options].meeting(box, 0, len(operands)))

    def split(self, formulas: Sequence[Formula], refute: Refute = lambda _: None) -> Point | None:
        """As `find`, without a solver. Raises `TooHard` where one is needed."""
        parts = count()
        start = self._root and self._root.narrowed([(formula, True) for formula in formulas], self, parts)
        if start is None:
            return None
        stubborn: list[Formula] = []
        for cases in _CASES:
            try:
                return self._descend(start, refute, cases, parts, stubborn)
            except _Stuck:
                # What could not be got round is settled first next time, and not again under each other choice.
                first = [(excluded, False) for excluded, _ in Counter(stubborn).most_common(4)]
                start = _Case(start.domains, start.point, first + start.open, start.given)
        raise TooHard

    def _descend(
        self, case: "_Case", refute: Refute, cases: int, parts: Iterator[int], stubborn: list[Formula]
    ) -> Point | None:
        pending: list[tuple[Iterator[_Case], Formula | None]] = []
        for _ in range(cases):
            excluded = None
            if (broken := case.broken()) is None:
                if (excluded := refute(case.point)) is None:
                    return case.point
                broken = excluded, False
            mended = case.mended(broken, self, parts)
            pending.append((_whole_first(mended) if is_wide(broken[0]) else mended, excluded))
            while (following := next(pending[-1][0], None)) is None:
                if (excluded := pending.pop()[1]) is not None:
                    stubborn.append(excluded)
                if not pending:
                    return None
            case = following
        raise _Stuck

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
                if all(true_at(formula, nicer, values) for formula in formulas) and refute(nicer) is None:
                    point = nicer
                    break
        return point


class _Case:
    __slots__ = ("domains", "given", "open", "point")

    def __init__(
        self, domains: dict[Var, _Domain], point: dict[Var, int], open: list[_Goal], given: dict[int, _Goal]
    ) -> None:
        self.domains = domains
        self.given = given
        """The goal that has been set for each conjunction and disjunction, by its identity."""
        self.point = point
        """The most preferred within the domains."""
        self.open = open
        """Goals that can be met in several ways, or are wide. They are split only once the point breaks them."""

    def narrowed(self, goals: list[_Goal], space: Space, parts: Iterator[int]) -> "_Case | None":
        domains, opened, given = self.domains.copy(), self.open.copy(), self.given.copy()
        changed: dict[Var, None] = {}
        while goals:
            formula, wanted = goal = goals.pop()
            if type(formula) is In:
                var, ranges = formula
                if old := domains.get(var):
                    if not wanted:
                        ranges = complement(_near(ranges, old[0][0][0], old[0][-1][1]), var.top)
                    ranges = intersect(old[0], ranges)
                    if ranges == old[0]:
                        continue
                elif not wanted:
                    ranges = complement(ranges, var.top)
                if not ranges:
                    return None
                domains[var] = (ranges, old[1], old[2]) if old else (ranges, 0, 0)
                changed[var] = None
            elif type(formula) is Not:
                goals.append((formula.operand, not wanted))
            elif type(formula) is Masked and wanted:
                var, value, mask = formula
                ranges, old_value, old_mask = domains.get(var) or (((0, var.top),), 0, 0)
                if (old_value ^ value) & old_mask & mask:
                    return None
                domains[var] = ranges, old_value | value, old_mask | mask
                changed[var] = None
            elif type(formula) is not And and type(formula) is not Or:
                opened.append(goal)
            elif (earlier := given.setdefault(id(formula), goal)) is not goal:
                if earlier[1] != wanted:
                    return None
            elif wanted == (type(formula) is And) and (wanted or not is_wide(formula)):
                if next(parts) > _MAX_PARTS:
                    raise TooHard
                goals += [(operand, wanted) for operand in formula.operands]
            else:
                opened.append(goal)
            if space.meanings and type(formula) is Or and (meaning := space.meanings.get(formula)):
                goals.append((meaning, wanted))
        point = self.point.copy()
        for var in changed:
            if (chosen := space.choose(var, domains[var])) is None:
                return None
            point[var] = chosen
        return _Case(domains, point, opened, given)

    def broken(self) -> _Goal | None:
        values: dict[int, bool] = {}
        for goal in self.open:
            if true_at(goal[0], self.point, values) != goal[1]:
                return goal
        return None

    def mended(self, broken: _Goal, space: Space, parts: Iterator[int]) -> Iterator["_Case"]:
        """The cases in which a goal is met."""
        rest = _Case(self.domains, self.point, [goal for goal in self.open if goal is not broken], self.given)
        refused: list[_Goal] = []
        for way in self._ways(*broken, space):
            if next(parts) > _MAX_PARTS:
                raise TooHard
            if case := rest.narrowed(way + refused, space, parts):
                yield case
                if len(way) == 1 and type(way[0][0]) is In:
                    refused.append((way[0][0], not way[0][1]))

    def _ways(self, formula: Formula, wanted: bool, space: Space) -> Iterable[list[_Goal]]:
        if type(formula) is Masked and not wanted:
            var, value, mask = formula
            bits = [1 << index for index in range(var.width) if mask >> index & 1]
            return ([(Masked(var, ~value & bit, bit), True)] for bit in bits)
        if type(formula) is And and not wanted:
            # Tests on the protocol come first in a match; giving those up last keeps the point ordinary.
            return ([(operand, False)] for operand in reversed(formula.operands))
        if type(formula) is not Or:
            return [[(formula, wanted)]]
        operands = space.possible(formula, self.domains)
        return ([(operand, True)] for operand in operands) if wanted else [[(operand, False) for operand in operands]]


def _whole_first(cases: Iterator[_Case]) -> Iterator[_Case]:
    """Among many ways to meet a goal, there is often one that breaks no other."""
    breaking = []
    for case in islice(cases, _LOOKAHEAD):
        if case.broken():
            breaking.append(case)
        else:
            yield case
    yield from chain(breaking, cases)


def _near(ranges: Ranges, low: int, high: int) -> Ranges:
    """Leaves out most of a big set's ranges that lie outside these bounds."""
    if len(ranges) < 8:
        return ranges
    return ranges[max(bisect_left(ranges, (low, 0)) - 1, 0) : bisect_left(ranges, (high + 1, 0))]


def _next_match(low: int, value: int, mask: int) -> int:
    """The least number from `low` on whose bits under the mask are `value`."""
    while wrong := (low ^ value) & mask:
        bit = 1 << wrong.bit_length() - 1
        low = (low | bit - 1) + 1
    return low
