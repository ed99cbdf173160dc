"""Questions about a row of steps: what happens to a point, and which points get to a step?"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence

from ppl_compiler.encodings.steps import Step, Unrolling, Version, Write
from ppl_compiler.model import actions as a
from ppl_solvers.formula import (
    FALSE,
    TRUE,
    And,
    Atom,
    Formula,
    In,
    Masked,
    Maybe,
    Point,
    Var,
    all_of,
    any_of,
    holds,
    masked,
    negate,
    one_of,
    rewrite,
)
from ppl_solvers.overlap import Box, OverlapIndex, bounds
from ppl_solvers.ranges import prefixes
from ppl_solvers.search import Refute, true_at


class Course:
    def __init__(self, unrolled: Unrolling) -> None:
        self.steps = steps = unrolled.steps
        self.limits, self.picked = unrolled.limits, unrolled.picked
        self._pool = unrolled.pool
        self.boxes = [bounds(step.guard) for step in steps]
        self.versions = {version.var: version for version in unrolled.versions}
        starting: dict[int, list[Version]] = {0: []}
        for version in unrolled.versions:
            starting.setdefault(version.position, []).append(version)
        self._stretches = stretches = [
            (start, stop, starting[start], OverlapIndex(self.boxes, range(start, stop)))
            for start, stop in zip(starting, [*list(starting)[1:], len(steps)], strict=True)
        ]
        """Between two versions all guards can be looked up at once."""
        self.index = None if self.versions else stretches[0][-1]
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
        self._tests: dict[tuple[Atom, int], Formula] = {}
        self._fired: dict[int, Formula] = {}
        self._resolved: dict[Formula, Formula] = {}

    def matches(
        self, point: Point, without: Container[Step] = (), goal: Step | None = None
    ) -> Iterator[tuple[Step, bool]]:
        """Each step whose guard the point meets, and whether it fires.

        On the way to a goal, other steps that only lead on are left out.
        """
        steps, resume = self.steps, 0
        values = dict(point) if self.versions else point
        written: set[Step] = set()
        for _, _, versions, index in self._stretches:
            for var, _, previous, writes, _ in versions:
                value = values.get(previous, 0) if previous else 0
                for step in writes if written else ():
                    if step.write and step in written:
                        value = _after(step.write, value, values)
                values[var] = value  # type: ignore[index]
            for position in index.at(values):
                step = steps[position]
                if goal and step.decision is None and step is not goal and step.only_leads_on:
                    continue
                if _meets(step.guard, values) and step not in without:
                    fires = position >= resume
                    if fires:
                        resume = step.until
                        if step.write:
                            written.add(step)
                    yield step, fires

    def fired(self, point: Point, without: Container[Step] = ()) -> Iterator[Step]:
        """The steps that fire, less those that only lead on."""
        return (step for step, fires in self.matches(point, without, self.steps[-1]) if fires)

    def arrives(self, point: Point, goal: Step, without: Container[Step] = ()) -> bool:
        """Whether the goal fires, or among flows ties with the one that does."""
        for step, fires in self.matches(point, without, goal):
            if step.position >= goal.position:
                return step is goal
            if fires and step.until > goal.position and step.position < goal.rank:
                break
        return False

    def field_of(self, var: Var) -> Var:
        """The field of which the variable is a version."""
        return self.versions[var].field if var in self.versions else var

    def meeting(self, box: Box, start: int = 0, stop: int | None = None) -> Iterator[Step]:
        """The steps in a range of positions whose guards may meet the box."""
        stop = len(self.steps) if stop is None else stop
        for first, last, _, index in self._stretches:
            if first < stop and start < last:
                for position in index.meeting(box, start, stop):
                    yield self.steps[position]

    def blocker(
        self, point: Point, goal: Step, among: Callable[[Step], bool] | None = None, without: Container[Step] = ()
    ) -> Step | None:
        """A step that keeps the point from the goal. With `among`, any such that would if no other did."""
        hiding = 0
        for step, fires in self.matches(point, without, goal):
            if step.position >= goal.rank:
                break
            if step.until <= goal.position:
                hiding = step.until if fires else hiding
            elif fires if among is None else among(step) and self._unhidden(point, step, goal, hiding, fires):
                return step
        return None

    def _unhidden(self, point: Point, step: Step, goal: Step, hiding: int, fires: bool) -> bool:
        if fires or all(until > goal.position for until in self._landings[step.position]):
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
        landings = tuple(until for until in self._landings[position] if until <= seen_from)
        if not landings:
            return self.guard(step)
        key = position, landings, tuple(other for other in without if other.until <= seen_from)
        if key not in self._taken:
            skips = (self.steps[at] for until in landings for at in self._skipping(until, step))
            skipped = any_of(*(self.taken(other, position, without) for other in skips if other not in without))
            self._taken[key] = self._less(step, skipped)
        return self._taken[key]

    def _skipping(self, until: int, step: Step) -> Iterator[int]:
        if until not in self._skip_indexes:
            self._skip_indexes[until] = OverlapIndex(self.boxes, self._skips[until])
        return self._skip_indexes[until].meeting(self.boxes[step.position], 0, step.rank)

    def firing(self, step: Step) -> Formula:
        """Exactly the packets for which the step fires."""
        if step.position not in self._fired:
            earlier = self.meeting(self.boxes[step.position], 0, step.rank)
            taken = (self.taken(other, step.position) for other in earlier if other.until > step.position)
            self._fired[step.position] = self._less(step, any_of(*taken))
        return self._fired[step.position]

    def _less(self, step: Step, excepted: Formula) -> Formula:
        return self.guard(step) if excepted is FALSE else self._pooled(all_of(self.guard(step), negate(excepted)))

    def _pooled(self, formula: Formula) -> Formula:
        return self._pool.setdefault(formula, formula)

    def guard(self, step: Step) -> Formula:
        return self.resolve(step.guard) if self.versions else step.guard

    def resolve(self, formula: Formula) -> Formula:
        """The formula over the packet as it came, without versions."""
        if formula not in self._resolved:
            self._resolved[formula] = self._pooled(rewrite(formula, lambda atom, _: self._test(atom)))
        return self._resolved[formula]

    def _test(self, atom: Formula, writes: int | None = None) -> Formula:
        """Where an atom holds after the first so many writes of its version."""
        if not isinstance(atom, In | Masked) or atom.var not in self.versions:
            return atom
        _, _, previous, steps, _ = self.versions[atom.var]
        writes = len(steps) if writes is None else writes
        if not writes:
            return self._test(atom._replace(var=previous)) if previous else TRUE if holds(atom, {}) else FALSE
        if (atom, writes) not in self._tests:
            step = steps[writes - 1]
            assert step.write
            before = self._test(atom, writes - 1)
            after = rewrite(
                _before(step.write, atom),
                lambda part, _: self._test(part, None if type(part) is Maybe or part.var != atom.var else writes - 1),  # type: ignore[union-attr]
            )
            self._tests[atom, writes] = (
                before if after is before else self._pooled(_choice(self.firing(step), after, before))
            )
        return self._tests[atom, writes]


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


def _choice(condition: Formula, then: Formula, otherwise: Formula) -> Formula:
    if then is TRUE:
        return any_of(otherwise, condition)
    return any_of(all_of(otherwise, negate(condition)), all_of(then, condition))


def _written_bits(write: a.Set | a.Copy) -> int:
    if isinstance(write, a.Set):
        return write.mask & write.field.top
    return (1 << (write.width or write.target.width)) - 1 << write.target_offset


def _after(write: Write, value: int, values: Point) -> int:
    if isinstance(write, a.DecrementTtl):
        return value - (value > 1)
    mask = _written_bits(write)
    if isinstance(write, a.Set):
        return value & ~mask | write.value & mask
    return value & ~mask | values.get(write.source, 0) >> write.source_offset << write.target_offset & mask


def _before(write: Write, atom: In | Masked) -> Formula:
    """What must hold before the write for the atom to hold after it."""
    var: Var = atom.var
    if isinstance(write, a.DecrementTtl):
        return one_of(var, (ttl for ttl in range(var.top + 1) if holds(atom, {var: _after(write, ttl, {})})))
    bits = _written_bits(write)
    if bits == var.top:
        if isinstance(write, a.Set):
            return TRUE if holds(atom, {var: write.value}) else FALSE
        if write.source.width == var.width and not write.source_offset:
            return atom._replace(var=write.source)
    if isinstance(atom, Masked):
        patterns = [(atom.value, atom.mask)]
    else:
        patterns = [(value, var.top ^ var.top >> length) for value, length in prefixes(atom.ranges, var.width)]
    return any_of(*(all_of(_gives(write, v, mask & bits), masked(var, v, mask & ~bits)) for v, mask in patterns))


def _gives(write: a.Set | a.Copy, value: int, mask: int) -> Formula:
    if isinstance(write, a.Set):
        return FALSE if (write.value ^ value) & mask else TRUE
    value, mask = (bits >> write.target_offset << write.source_offset for bits in (value & mask, mask))
    return FALSE if value > write.source.top else masked(write.source, value, mask & write.source.top)
