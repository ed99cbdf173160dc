"""Questions about a row of steps: what happens to a point, and which points get to a step?"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from functools import cache

from ppl_compiler.encodings.steps import DENIES, FOREVER, Step
from ppl_compiler.encodings.unrolling import Unrolling
from ppl_compiler.encodings.versions import Values, Versions
from ppl_solvers.formula import (
    FALSE,
    And,
    Formula,
    In,
    Maybe,
    Point,
    Var,
    all_of,
    any_of,
    conjuncts,
    holds,
    negate,
    rewrite,
)
from ppl_solvers.overlap import Box, Only, OverlapIndex, bounds, encloses
from ppl_solvers.search import Refute
from ppl_solvers.wide import true_at

_WORTH_AN_INDEX = 8
"""So many different tests of one version."""


class Course:
    def __init__(self, unrolled: Unrolling) -> None:
        self.steps = steps = unrolled.steps
        self.limits, self.picked = unrolled.limits, unrolled.picked
        self._pool = unrolled.pool
        self.boxes = [bounds(step.guard) for step in steps]
        self.versions = Versions(self, unrolled.versions, self.unskipped) if unrolled.versions else None
        self._stretches = list(self._indexed())
        self.index = None if self.versions else self._stretches[0][-1]
        self._by_position: Callable[[Callable[[Step], object]], Only] = cache(lambda only: lambda at: only(steps[at]))
        self._busy = self._by_position(lambda step: acts(step) or skips(step))
        self._skips: dict[int, list[int]] = {}
        """The steps that skip to each position."""
        self._landings: list[tuple[int, ...]] = []
        """For each step, where those that may skip it land."""
        landings: tuple[int, ...] = ()
        for step in steps:
            if step.position in landings:
                landings = tuple(until for until in landings if until != step.position)
            self._landings.append(landings)
            if step.position + 1 < step.until < len(steps):
                if step.until not in self._skips:
                    landings += (step.until,)
                self._skips.setdefault(step.until, []).append(step.position)
        self._skip_indexes: dict[int, OverlapIndex] = {}
        self._taken: dict[tuple[int, tuple[int, ...], tuple[Step, ...]], Formula] = {}
        self._fired: dict[tuple[Step, Callable[[Step], bool]], Formula] = {}

    def _indexed(self) -> Iterator[tuple[int, int, OverlapIndex]]:
        """A version has no value before its position, so a new index starts at each that many guards differ in."""
        born = {var: version.position for var, version in self.versions.by_var.items()} if self.versions else {}
        tests: dict[Var, set[object]] = {var: set() for var in born}
        for box in self.boxes if born else ():
            for var in box.keys() & born.keys():
                tests[var].add(box[var])
        starts = sorted({0} | {born[var] for var in born if len(tests[var]) > _WORTH_AN_INDEX})
        for start, stop in zip(starts, [*starts[1:], len(self.steps)], strict=True):
            unknown = {var for var in born if start < born[var] < stop}
            yield start, stop, OverlapIndex(self.boxes, range(start, stop), unknown)

    def matches(self, point: Point, without: Container[Step] = (), idle: bool = False) -> Iterator[tuple[Step, bool]]:
        """Each step whose guard the point meets, and whether it fires. With `idle`, also those that do nothing."""
        steps, values = self.steps, self._values(point)
        resume, dropped = 0, False
        for _, _, index in self._stretches:
            for position in index.at(values, None if idle else self._busy):
                step = steps[position]
                if _meets(step.guard, values) and step not in without:
                    fires = position >= resume and not dropped
                    if position >= resume:
                        if step.until == FOREVER and step.decision == DENIES:
                            dropped = True
                        else:
                            resume = step.until
                        if step.write and isinstance(values, Values):
                            values.fire(step)
                    yield step, fires

    def _values(self, point: Point) -> Point:
        return Values(point, self.versions) if self.versions and not isinstance(point, Values) else point

    def fired(self, point: Point, without: Container[Step] = ()) -> Iterator[Step]:
        return (step for step, fires in self.matches(point, without) if fires)

    def stopped(self, point: Point) -> Formula | None:
        """Where a step drops the packet or loses sight of it, the packets that get to that step."""
        stop = next(filter(stops, self.fired(point)), None)
        return self.unskipped(stop) if stop else None

    def arrives(self, point: Point, goal: Step, without: Container[Step] = ()) -> bool:
        """Whether the goal fires, or among flows ties with the one that does. It may be among `without`."""
        values = self._values(point)
        for step, fires in self.matches(values, without):
            if step is goal:
                return True
            if step.position > goal.position:
                break
            if fires and step.until > goal.position and step.position < goal.rank:
                return False
        return _meets(goal.guard, values)

    def field_of(self, var: Var) -> Var:
        """The field of which the variable is a version."""
        return self.versions.by_var[var].field if self.versions and var in self.versions.by_var else var

    def by_fields(self, formula: Formula) -> Formula:
        """The formula with each version replaced by its field."""
        return rewrite(formula, lambda at, _: at if isinstance(at, Maybe) else at._replace(var=self.field_of(at.var)))

    def meeting(
        self, box: Box, start: int = 0, stop: int | None = None, only: Callable[[Step], object] | None = None
    ) -> Iterator[Step]:
        """The steps in a range of positions whose guards may meet the box. The answers of `only` are kept."""
        stop = len(self.steps) if stop is None else stop
        for first, last, index in self._stretches:
            if first < stop and start < last:
                yield from map(
                    self.steps.__getitem__, index.meeting(box, start, stop, only and self._by_position(only))
                )

    def walls(self, goal: Step, box: Box | None = None, without: Container[Step] = ()) -> Iterator[Step]:
        """The earlier steps that each plainly keep from the goal all that it matches within the box."""
        box, own = box or self.boxes[goal.position], conjuncts(goal.guard)
        for first, _, index in self._stretches:
            for step in map(self.steps.__getitem__, index.around(box, first, goal.rank)):
                if (
                    step.until > goal.position
                    and step not in without
                    and (encloses(step.guard, box) or all(p in own or encloses(p, box) for p in conjuncts(step.guard)))
                    and not any(any(self._skipping(until, box, step)) for until in self._landing(step, goal.position))
                ):
                    yield step

    def takes_over(self, later: Step, step: Step) -> bool:
        """Whether a later step plainly matches all that this one does, and only verdicts could skip it."""
        box = self.boxes[step.position]
        return encloses(later.guard, box) and not any(self.meeting(box, step.rank, later.position, _returns))

    def blocker(
        self, point: Point, goal: Step, among: Callable[[Step], bool] | None = None, without: Container[Step] = ()
    ) -> Step | None:
        """A step that keeps the point from the goal. With `among`, any such that would if no other did."""
        hiding = 0
        for step, fires in self.matches(point, without):
            if step.position >= goal.rank:
                break
            if step.until <= goal.position:
                hiding = step.until if fires else hiding
            elif fires if among is None else among(step) and self._unhidden(point, step, goal, hiding, fires):
                return step
        return None

    def _unhidden(self, point: Point, step: Step, goal: Step, hiding: int, fires: bool) -> bool:
        if fires or not self._landing(step, goal.position):
            return True
        return step.position >= hiding and true_at(self.taken(step, goal.position), point)

    def keeping_from(
        self,
        goal: Step,
        among: Callable[[Step], bool] | None = None,
        without: Sequence[Step] = (),
        used: dict[Step, None] | None = None,
    ) -> Refute:
        """Refutes the points that do not get to the goal, and notes in `used` the steps that stop them."""

        def refute(point: Point) -> Formula | None:
            step = self.blocker(point, goal, among, without)
            if step is None:
                return None
            if used is not None:
                used[step] = None
            return self.taken(step, goal.position, without)

        return refute

    def taken(self, step: Step, seen_from: int, without: Sequence[Step] = ()) -> Formula:
        """The packets that a step keeps from a later position: not those that skip it and land before there."""
        position = step.position
        if not (landings := self._landing(step, seen_from)):
            return self.guard(step)
        key = position, landings, tuple(other for other in without if other.until <= seen_from)
        if key not in self._taken:
            skips = (other for until in landings for other in self._skipping(until, self.boxes[position], step))
            skipped = any_of(*(self.taken(other, position, without) for other in skips if other not in without))
            self._taken[key] = self._less(step, skipped)
        return self._taken[key]

    def _landing(self, step: Step, by: int) -> tuple[int, ...]:
        landings = self._landings[step.position]
        return landings and tuple([until for until in landings if until <= by])

    def _skipping(self, until: int, box: Box, step: Step) -> Iterator[Step]:
        if until not in self._skip_indexes:
            self._skip_indexes[until] = OverlapIndex(self.boxes, self._skips[until])
        return map(self.steps.__getitem__, self._skip_indexes[until].meeting(box, 0, step.rank))

    def firing(self, step: Step) -> Formula:
        """Exactly the packets for which the step fires."""
        return self._past(step, skips)

    def unskipped(self, step: Step) -> Formula:
        """Those, and the ones that were dropped before it. That is simpler, and will do where these do not matter."""
        return self._past(step, _lets_live)

    def _past(self, step: Step, only: Callable[[Step], bool]) -> Formula:
        if (step, only) not in self._fired:
            earlier = self.meeting(self.boxes[step.position], 0, step.rank, only)
            taken = (self.taken(other, step.position) for other in earlier if other.until > step.position)
            self._fired[step, only] = self._less(step, any_of(*taken))
        return self._fired[step, only]

    def _less(self, step: Step, excepted: Formula) -> Formula:
        return self.guard(step) if excepted is FALSE else self.pooled(all_of(self.guard(step), negate(excepted)))

    def pooled(self, formula: Formula) -> Formula:
        return self._pool.setdefault(formula, formula)

    def guard(self, step: Step) -> Formula:
        return self.resolve(step.guard)

    def undisturbed(self, goal: Step) -> Formula:
        """Its guard, were the writes before it to run even on packets that have left."""
        versions = self.versions.by_var.values() if self.versions else ()
        return Versions(self, versions, lambda write: self.taken(write, goal.position)).resolve(goal.guard)

    def resolve(self, formula: Formula) -> Formula:
        """The formula over the packet as it came, without versions."""
        return self.versions.resolve(formula) if self.versions else formula


def _lets_live(step: Step) -> bool:
    return skips(step) and step.decision != DENIES


def _returns(step: Step) -> bool:
    return step.decision is None and skips(step)


def acts(step: Step) -> bool:
    """Whether it decides, writes or logs. The test of a jump does not: its actions are steps of their own."""
    return step.decision is not None or step.write is not None or (step.rule is not None and not step.rule.actions)


def stops(step: Step) -> bool:
    return step.decision == DENIES or step.unknown


def skips(step: Step) -> bool:
    return step.until > step.position + 1


def _meets(guard: Formula, point: Point) -> bool:
    """`holds`, with the usual guard unrolled: most of a run is spent here."""
    for part in reversed(guard.operands) if type(guard) is And else (guard,):
        if type(part) is In and len(part.ranges) == 1:
            low, high = part.ranges[0]
            if not low <= point.get(part.var, 0) <= high:
                return False
        elif not holds(part, point):
            return False
    return True
