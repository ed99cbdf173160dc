"""The values of fields that rules write: for one packet on its way, and as formulas over the packet as it came."""

from __future__ import annotations

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from ppl_compiler.encodings.steps import Step, Version, Write, written_bits
from ppl_compiler.model import actions as a
from ppl_compiler.model.fields import FIELDS
from ppl_solvers.formula import (
    FALSE,
    TRUE,
    Formula,
    In,
    Masked,
    Maybe,
    Or,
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
from ppl_solvers.overlap import OverlapIndex
from ppl_solvers.ranges import prefixes

if TYPE_CHECKING:
    from ppl_compiler.encodings.course import Course


class Versions:
    """`firing` gives the packets for which a write counts."""

    def __init__(self, course: Course, versions: Collection[Version], firing: Callable[[Step], Formula]) -> None:
        self.by_var = {version.var: version for version in versions}
        self.turns: dict[Step, tuple[Version, int]] = {}
        """For each write that is read, the first version to show it, and its turn among all writes."""
        self.seen: dict[Var, int] = {}
        """A version shows the writes before this turn."""
        for version in versions:
            for step in version.writes:
                self.turns[step] = version, len(self.turns)
            self.seen[version.var] = len(self.turns)
        self.meanings: dict[Formula, Formula] = {}
        """The test that each resolved test stands for."""
        self._course, self._firing = course, firing
        self._writes: dict[Var, _Writes] = {}
        self._resolved: dict[Formula, Formula] = {}

    def resolve(self, formula: Formula) -> Formula:
        """The formula over the packet as it came."""
        if formula not in self._resolved:
            if not isinstance(formula, In | Masked):
                resolved = rewrite(formula, lambda atom, _: atom if isinstance(atom, Maybe) else self.resolve(atom))
            elif formula.var not in self.by_var:
                return formula
            elif type(formula) is In and sum(high - low + 1 for low, high in formula.ranges) > formula.var.top // 2 + 1:
                resolved = negate(self.resolve(negate(formula)))  # fewer writes give one of the other values
            else:
                resolved = self._holding(formula, self.by_var[formula.var])
                if type(resolved) is Or:
                    # Under another name, as a value that the search gives it must not be taken for the version's.
                    self.meanings[resolved] = formula._replace(var=Var(f"{formula.var.name}?", formula.var.width))
            self._resolved[formula] = self._course.pooled(resolved)
        return self._resolved[formula]

    def written_after(self, test: Step) -> list[Formula]:
        """That the constants which a rule writes are what is next read."""
        steps, formulas = self._course.steps, []
        for step in map(steps.__getitem__, range(test.position + 1, len(steps))):
            if step.rule is not test.rule:
                break
            if isinstance(step.write, a.Set) and step in self.turns:
                version, _ = self.turns[step]
                formulas.append(self.resolve(masked(version.var, step.write.value, version.bits)))
        return formulas

    def _holding(self, atom: In | Masked, version: Version) -> Formula:
        """Either the last write that fires makes the atom hold, or none fires and it held before."""

        def earlier(part: In | Masked | Maybe, _: bool = True) -> Formula:
            if isinstance(part, Maybe) or part.var != version.var:
                return self.resolve(part)
            if version.previous:
                return self.resolve(part._replace(var=version.previous))
            return TRUE if holds(part, {}) else FALSE

        before = earlier(atom)
        if not version.bits & (atom.mask if isinstance(atom, Masked) else -1):
            return before
        if version.var not in self._writes:
            self._writes[version.var] = _Writes(self._course, version, self._firing)
        writes = self._writes[version.var]
        afters = {write: rewrite(_before(write, atom), earlier) for write in writes.that_may_give(atom)}
        ways = [all_of(after, writes.winning(write)) for write, after in afters.items() if after is not FALSE]
        if len(ways) == len(writes.turns) and all(after is TRUE for after in afters.values()):
            return any_of(before, writes.some)
        return any_of(before if before is FALSE else all_of(before, negate(writes.some)), *ways)


class _Writes:
    """Those of one version. They write the same bits, so only the last that fires counts."""

    def __init__(self, course: Course, version: Version, firing: Callable[[Step], Formula]) -> None:
        self._course, self._steps, self._firing = course, version.writes, firing
        self.turns: dict[Write, list[int]] = {}
        for turn, step in enumerate(version.writes):
            assert step.write
            self.turns.setdefault(step.write, []).append(turn)
        self._bits = version.bits
        self._constants = sorted((write for write in self.turns if isinstance(write, a.Set)), key=self._value)
        self._others = [write for write in self.turns if not isinstance(write, a.Set)]
        self._winning: dict[Write, Formula] = {}

    def _value(self, write: a.Set) -> int:
        return write.value & self._bits

    def that_may_give(self, atom: In | Masked) -> Iterable[Write]:
        if isinstance(atom, Masked):
            ranges = [(atom.value & self._bits, (atom.value | ~atom.mask) & self._bits)]
        else:
            varying = (1 << (atom.ranges[0][0] ^ atom.ranges[-1][1]).bit_length()) - 1
            hull = (atom.ranges[0][0] & ~varying & self._bits, (atom.ranges[0][0] | varying) & self._bits)
            ranges = list(atom.ranges) if self._bits == atom.var.top else [hull]
        constants = self._constants
        for low, high in ranges:
            yield from constants[
                bisect_left(constants, low, key=self._value) : bisect_right(constants, high, key=self._value)
            ]
        yield from self._others

    @cached_property
    def some(self) -> Formula:
        """The packets for which one fires."""
        return self._course.pooled(any_of(*map(self._firing, self._steps)))

    def winning(self, write: Write) -> Formula:
        """The packets for which this is the last that fires."""
        if write not in self._winning:
            self._winning[write] = self._course.pooled(any_of(*map(self._unchanged_after, self.turns[write])))
        return self._winning[write]

    def _unchanged_after(self, turn: int) -> Formula:
        course, steps, step = self._course, self._steps, self._steps[turn]
        if len(self.turns) == 1:
            return self._firing(step)
        later = (steps[other] for other in self._index.meeting(course.boxes[step.position], turn + 1, len(steps)))
        overwriting = [other for other in later if other.write != step.write]
        return all_of(self._firing(step), negate(any_of(*map(self._firing, overwriting))))

    @cached_property
    def _index(self) -> OverlapIndex:
        return OverlapIndex([self._course.boxes[step.position] for step in self._steps], range(len(self._steps)))


class Values(dict[Var, int]):
    """A packet on its way. A version is worked out when it is first read, from the writes that have fired."""

    def __init__(self, point: Point, versions: Versions) -> None:
        super().__init__(point)
        self._versions = versions
        self._fired: dict[Var, list[tuple[int, Write]]] = {}

    def fire(self, step: Step) -> None:
        if step.write and step in self._versions.turns:
            version, turn = self._versions.turns[step]
            insort(self._fired.setdefault(version.field, []), (turn, step.write))

    def get(self, var: Var, _: object = 0) -> int:
        return self[var]

    def __missing__(self, var: Var) -> int:
        value = 0
        if version := self._versions.by_var.get(var):
            value = self[version.field] if version.field in FIELDS else 0
            for turn, write in self._fired.get(version.field, ()):
                if turn < self._versions.seen[var]:
                    value = _after(write, value, self)
        self[var] = value
        return value


def _after(write: Write, value: int, values: Point) -> int:
    if isinstance(write, a.DecrementTtl):
        return value - (value > 1)
    mask = written_bits(write)
    if isinstance(write, a.Set):
        return value & ~mask | write.value & mask
    return value & ~mask | values.get(write.source, 0) >> write.source_offset << write.target_offset & mask


def _before(write: Write, atom: In | Masked) -> Formula:
    """What must hold before the write for the atom to hold after it."""
    var: Var = atom.var
    if isinstance(write, a.DecrementTtl):
        return one_of(var, (ttl for ttl in range(var.top + 1) if holds(atom, {var: _after(write, ttl, {})})))
    bits = written_bits(write)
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
