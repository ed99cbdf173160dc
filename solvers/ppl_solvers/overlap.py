"""An index of many formulas by their bounding boxes: which may hold at a point, and which may meet a box?

For each variable, sorted bounds map to the members on each side, as the bits of an integer, so a few `&`s answer a
question. Long lists are first cut into slabs where few members straddle the cut, which keeps those integers short.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from heapq import merge
from itertools import chain, groupby
from typing import TypeAlias

from ppl_solvers.formula import And, Formula, In, Masked, Or, Point, Var
from ppl_solvers.ranges import Range

Box: TypeAlias = dict[Var, Range]
"""Bounds on some variables. A `Masked` also bounds each bit that it fixes, as a variable of its own."""

_SLAB = 4096
_UNINDEXED = 6
_MAX_VARIABLES = 72
_BITS_PER_SIDE = 2**30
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
    box = left | right
    for var in left.keys() & right.keys():
        box[var] = max(left[var][0], right[var][0]), min(left[var][1], right[var][1])
    return box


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
    """Members are positions in `boxes`, and come out in ascending order."""

    def __init__(self, boxes: Sequence[Box], members: Sequence[int]) -> None:
        self._boxes, self._members = boxes, members
        self._sides: list[tuple[Var, tuple[Var, int] | None, list[int], list[int], list[int], list[int]]] = []
        self._cut: tuple[Var, int, OverlapIndex, OverlapIndex] | None = None
        if len(members) <= _UNINDEXED:
            return
        own = [boxes[member] for member in members]
        named = [var for var, count in Counter(chain.from_iterable(own)).most_common(_MAX_VARIABLES) if count > 2]
        if len(members) > _SLAB and (cut := _best_cut(own, named)):
            var, value = cut
            whole = (0, var.top)
            below = [member for member in members if boxes[member].get(var, whole)[0] < value]
            above = [member for member in members if boxes[member].get(var, whole)[1] >= value]
            self._cut = var, value, OverlapIndex(boxes, below), OverlapIndex(boxes, above)
            return
        own.reverse()  # the first member is the highest bit, which is the cheapest to find
        for var in named:
            whole = (0, var.top)
            ranges = [box.get(var, whole) for box in own]
            lows, highs = _cumulative([low for low, _ in ranges]), _cumulative([-high for _, high in ranges])
            self._sides.append((var, _BIT_OF.get(var), *lows, *highs))

    def at(self, point: Point) -> Iterator[int]:
        """The members whose boxes hold the point, and perhaps a few more."""
        index = self
        while index._cut:
            var, value, below, above = index._cut
            index = below if point.get(var, 0) < value else above
        bits = (1 << len(index._members)) - 1
        for var, bit, lows, started, highs, unended in index._sides:
            value = point.get(bit[0], 0) >> bit[1] & 1 if bit else point.get(var, 0)
            bits &= started[bisect_right(lows, value)] & unended[bisect_right(highs, -value)]
        return index._listed(bits)

    def meeting(self, box: Box, start: int, stop: int) -> Iterator[int]:
        """The members from `start` and before `stop` whose boxes meet this one."""
        if self._cut:
            var, value, below, above = self._cut
            low, high = box.get(var, (0, var.top))
            if high < value or low >= value:
                return (below if high < value else above).meeting(box, start, stop)
            both = merge(below.meeting(box, start, stop), above.meeting(box, start, stop))
            return (member for member, _ in groupby(both))
        members, boxes = self._members, self._boxes
        bits = (1 << len(members) - bisect_left(members, start)) - (1 << len(members) - bisect_left(members, stop))
        if bits <= 0:
            return iter(())
        for var, _, lows, started, highs, unended in self._sides:
            if ends := box.get(var):
                bits &= started[bisect_right(lows, ends[1])] & unended[bisect_right(highs, -ends[0])]
        return (member for member in self._listed(bits) if meet(box, boxes[member]))

    def _listed(self, bits: int) -> Iterator[int]:
        while bits:
            length = bits.bit_length()
            yield self._members[-length]
            bits ^= 1 << length - 1


def _cumulative(keys: list[int]) -> tuple[list[int], list[int]]:
    """Sorted keys, and after a leading 0 the positions whose key is at most each.

    To bound memory in a long list, a set also takes in the next few keys.
    """
    batch = len(keys) ** 2 // _BITS_PER_SIDE
    order = sorted(range(len(keys)), key=keys.__getitem__)
    ordered = [keys[position] for position in order]
    firsts, sets = [], [0]
    bits = bytearray(len(keys) + 7 >> 3)
    start = 0
    while start < len(order):
        stop = bisect_right(ordered, ordered[start], start)
        if stop - start < batch:
            stop = max(stop, bisect_left(ordered, ordered[min(start + batch, len(order) - 1)], start))
        firsts.append(ordered[start])
        if stop - start == 1:
            position = order[start]
            bits[position >> 3] |= 1 << (position & 7)
            sets.append(sets[-1] | 1 << position)
        else:
            for position in order[start:stop]:
                bits[position >> 3] |= 1 << (position & 7)
            sets.append(int.from_bytes(bits, "little"))
        start = stop
    return firsts, sets


def _best_cut(boxes: list[Box], named: list[Var]) -> tuple[Var, int] | None:
    """A variable and value that about halve the boxes, judging by a sample."""
    sample = boxes[:: len(boxes) // 256]
    best, largest = None, 0.6 * len(sample)
    for var in named:
        if var not in _BIT_OF:
            ranges = [box.get(var, (0, var.top)) for box in sample]
            value = sorted(low for low, _ in ranges)[len(ranges) // 2]
            larger = max(sum(low < value for low, _ in ranges), sum(high >= value for _, high in ranges))
            if larger < largest:
                best, largest = (var, value), larger
    return best
