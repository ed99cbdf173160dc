"""An index of many formulas by their bounding boxes: which may hold at a point, and which may meet a box?

For each variable, sorted bounds map to the members on each side, as the bits of an integer, so a few `&`s answer a
question. A long list is first divided into slabs, which keeps those integers short.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from functools import lru_cache, partial, reduce
from heapq import merge
from itertools import accumulate, chain, groupby, starmap
from operator import gt, itemgetter, or_
from typing import NamedTuple, TypeAlias

from ppl_solvers.formula import And, Formula, In, Masked, Or, Point, Var
from ppl_solvers.ranges import Range

Box: TypeAlias = dict[Var, Range]
"""Bounds on some variables. A `Masked` also bounds each bit that it fixes, as a variable of its own."""
Only: TypeAlias = Callable[[int], object] | None
"""A test of members. An index keeps the answers of each, so give it the same object every time."""

_SLAB = 4096
"""So many members, or four times as many where dividing them would have each question ask several slabs."""
_FEW = 0.2
_UNINDEXED = 6
_MAX_VARIABLES = 72
_BIT_OF: dict[Var, tuple[Var, int]] = {}
_MASKED_BITS = 24


def bounds(formula: Formula, depth: int = 3) -> Box:
    """A box that holds the formula. It has a low above its high where the formula plainly cannot hold."""
    box: Box = {}
    for part in formula.operands if type(formula) is And else (formula,):
        if type(part) is In:
            var, ranges = part
            if var not in box:
                box[var] = ranges[0] if len(ranges) == 1 else (ranges[0][0], ranges[-1][1])
                continue
            old = box[var]
            box[var] = max(old[0], ranges[0][0]), min(old[1], ranges[-1][1])
            continue
        if type(part) is Masked:
            inner = _masked_bounds(part)
        elif type(part) is And and depth:
            inner = bounds(part, depth - 1)
        elif type(part) is Or and part.operands and depth:
            inner = _around(part, depth - 1).copy()
        else:
            continue
        box = common(box, inner) if box else inner
    return box


def _masked_bounds(atom: Masked) -> Box:
    var, value, mask = atom
    box = {var: (value, value | var.top & ~mask)}
    below_prefix = (var.top & ~mask).bit_length()
    for index in [index for index in range(below_prefix) if mask >> index & 1][:_MASKED_BITS]:
        bit = Var(f"{var.name}[{index}]", 1)
        _BIT_OF[bit] = var, index
        box[bit] = (value >> index & 1,) * 2
    return box


@lru_cache(maxsize=256)  # the guard of a jump is part of each guard in its chain
def _around(options: Or, depth: int) -> Box:
    boxes = [bounds(option, depth) for option in options.operands]
    shared = [var for var in boxes[0] if all(var in box for box in boxes)]
    return {var: (min(box[var][0] for box in boxes), max(box[var][1] for box in boxes)) for var in shared}


def common(left: Box, right: Box) -> Box:
    box = left.copy()
    for var, ends in right.items():
        own = box.get(var, ends)
        box[var] = own if own is ends else (max(own[0], ends[0]), min(own[1], ends[1]))
    return box


def masked_bit(var: Var) -> bool:
    return var in _BIT_OF


def empty(box: Box) -> bool:
    return any(starmap(gt, box.values()))


def meet(left: Box, right: Box) -> bool:
    for var, (low, high) in left.items():
        other = right.get(var)
        if other and (other[0] > high or other[1] < low):
            return False
    return True


def encloses(formula: Formula, box: Box) -> bool:
    """Whether the formula plainly holds all over the box."""
    for part in formula.operands if type(formula) is And else (formula,):
        if type(part) is not In or part.var not in box:
            return False
        low, high = box[part.var]
        first, last = part.ranges[bisect_left(part.ranges, (low + 1, 0)) - 1]
        if low < first or high > last:
            return False
    return True


class OverlapIndex:
    """Members are positions in `boxes`, and come out in ascending order. `at` does not look at `unknown` variables."""

    def __init__(self, boxes: Sequence[Box], members: Sequence[int], unknown: Container[Var] = ()) -> None:
        self._boxes = boxes
        self._slabs = _divided(boxes, members, unknown)

    def at(self, point: Point, only: Only = None) -> Iterator[int]:
        """The members whose boxes hold the point, and perhaps a few more."""
        found, pending = [], self._slabs.copy()
        for part in pending:
            if isinstance(part, _Cut):
                pending += part.below if point.get(part.var, 0) < part.value else part.above
            elif bits := part.at(point, part.passing(only)):
                found.append(part.listed(bits))
        return _merged(found)

    def meeting(self, box: Box, start: int, stop: int, only: Only = None) -> Iterator[int]:
        """The members from `start` and before `stop` whose boxes meet this one."""
        return self._between(box, start, stop, only, False)

    def around(self, box: Box, start: int, stop: int) -> Iterator[int]:
        """Likewise those whose boxes hold all of this one, and perhaps a few more."""
        return self._between(box, start, stop, None, True)

    def _between(self, box: Box, start: int, stop: int, only: Only, around: bool) -> Iterator[int]:
        found: list[Iterator[int]] = []
        pending = self._slabs.copy()
        for part in pending:
            if isinstance(part, _Cut):
                low, high = box.get(part.var) or (0, part.value)
                if low < part.value:
                    pending += part.below
                if low >= part.value or (high >= part.value and not around):
                    pending += part.above
            elif bits := part.between(start, stop, only):
                bits = part.around(box, bits) if around else part.meeting(box, bits)
                if bits & part.inexact and not around:
                    found.append(filter(lambda member: meet(box, self._boxes[member]), part.listed(bits)))
                elif bits:
                    found.append(part.listed(bits))
        return _merged(found)


def _merged(rows: list[Iterator[int]]) -> Iterator[int]:
    if len(rows) < 2:
        return rows[0] if rows else iter(())
    return map(itemgetter(0), groupby(merge(*rows)))


class _Slab:
    """A set of its members is an integer. The first member is the highest bit, which is the cheapest to find."""

    def __init__(self, boxes: Sequence[Box], members: Sequence[int], unknown: Container[Var]) -> None:
        self._members, self._all = members, (1 << len(members)) - 1
        self._sides: list[tuple[Var, tuple[Var, int] | None, list[int], list[int], list[int], list[int]]] = []
        self._passing: dict[Only, int] = {None: self._all}
        self.inexact = self._all
        """The members that bound a variable without an index."""
        if len(members) <= _UNINDEXED:
            return
        named: dict[Var, dict[Range, int]] = defaultdict(dict)
        for index, member in enumerate(reversed(members)):
            bit = 1 << index
            for var, ends in boxes[member].items():
                by_ends = named[var]
                by_ends[ends] = by_ends[ends] | bit if ends in by_ends else bit
        naming = {var: reduce(or_, by_ends.values()) for var, by_ends in named.items()}
        self.inexact = 0
        for var in sorted(named, key=lambda var: -naming[var].bit_count()):
            rare = naming[var].bit_count() <= 2 + len(members) // 256
            if rare or len(self._sides) == _MAX_VARIABLES or _BIT_OF.get(var, (var,))[0] in unknown:
                self.inexact |= naming[var]
                continue
            free = self._all ^ naming[var]
            lows = _cumulative([(low, bits) for (low, _), bits in named[var].items()], free)
            highs = _cumulative([(-high, bits) for (_, high), bits in named[var].items()], free)
            self._sides.append((var, _BIT_OF.get(var), *lows, *highs))

    def passing(self, only: Only) -> int:
        if only and only not in self._passing:
            self._passing[only] = int("0" + "".join(["1" if only(member) else "0" for member in self._members]), 2)
        return self._passing[only]

    def between(self, start: int, stop: int, only: Only) -> int:
        members = self._members
        first, last = len(members) - bisect_left(members, start), len(members) - bisect_left(members, stop)
        return self.passing(only) & (1 << first) - (1 << last) if first > last else 0

    def at(self, point: Point, bits: int) -> int:
        for var, bit, lows, started, highs, unended in self._sides:
            value = point.get(bit[0], 0) >> bit[1] & 1 if bit else point.get(var, 0)
            bits &= started[bisect_right(lows, value)] & unended[bisect_right(highs, -value)]
        return bits

    def meeting(self, box: Box, bits: int) -> int:
        for var, _, lows, started, highs, unended in self._sides:
            if ends := box.get(var):
                bits &= started[bisect_right(lows, ends[1])] & unended[bisect_right(highs, -ends[0])]
        return bits

    def around(self, box: Box, bits: int) -> int:
        for var, _, lows, started, highs, unended in self._sides:
            low, high = box.get(var) or (0, var.top)
            bits &= started[bisect_right(lows, low)] & unended[bisect_right(highs, -high)]
        return bits

    def listed(self, bits: int) -> Iterator[int]:
        while bits:
            length = bits.bit_length()
            yield self._members[-length]
            bits ^= 1 << length - 1


def _cumulative(keyed: list[tuple[int, int]], always: int) -> tuple[list[int], list[int]]:
    """The sorted keys, and for each number of them the union of so many sets."""
    keyed.sort(key=itemgetter(0))
    return [key for key, _ in keyed], list(accumulate([bits for _, bits in keyed], or_, initial=always))


class _Cut(NamedTuple):
    """A member that straddles the value is on both sides."""

    var: Var
    value: int
    below: list[_Slab | _Cut]
    above: list[_Slab | _Cut]


def _divided(boxes: Sequence[Box], members: Sequence[int], unknown: Container[Var]) -> list[_Slab | _Cut]:
    divided = partial(_divided, boxes, unknown=unknown)
    if len(members) <= _SLAB:
        return [_Slab(boxes, members, unknown)]
    var, value, straddling = _best_cut([boxes[member] for member in members[:: len(members) // 256 + 1]], unknown)
    if straddling >= _FEW and len(members) <= 4 * _SLAB:
        return [_Slab(boxes, members, unknown)]
    if var is None:
        return divided(members[: len(members) // 2]) + divided(members[len(members) // 2 :])
    whole = (0, var.top)
    below = [member for member in members if boxes[member].get(var, whole)[0] < value]
    above = [member for member in members if boxes[member].get(var, whole)[1] >= value]
    if straddling < _FEW:
        return [_Cut(var, value, divided(below), divided(above))]
    across = set(below).intersection(above)  # another variable may tell these apart
    below, above = ([member for member in side if member not in across] for side in (below, above))
    return [_Cut(var, value, divided(below), divided(above)), *divided(sorted(across))]


def _best_cut(sample: list[Box], unknown: Container[Var]) -> tuple[Var | None, int, float]:
    """The variable and value that leave the most boxes wholly on the smaller side, and the share that straddles."""
    best: tuple[Var | None, int, float] = None, 0, 1
    most = len(sample) // 8
    for var, count in Counter(chain.from_iterable(sample)).items():
        if count > most and var not in _BIT_OF and var not in unknown:
            ranges = [box[var] for box in sample if var in box]
            value = sorted(low for low, _ in ranges)[count // 2]
            below, above = sum(high < value for _, high in ranges), sum(low >= value for low, _ in ranges)
            if min(below, above) > most:
                best, most = (var, value, 1 - (below + above) / len(sample)), min(below, above)
    return best
