"""Sets of integers as sorted, disjoint, inclusive ranges."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

Range = tuple[int, int]
Ranges = tuple[Range, ...]


def merge(ranges: Iterable[Range]) -> Ranges:
    merged: list[Range] = []
    for low, high in sorted(ranges):
        if low > high:
            continue
        if not merged or low > merged[-1][1] + 1:
            merged.append((low, high))
        elif high > merged[-1][1]:
            merged[-1] = (merged[-1][0], high)
    return tuple(merged)


def complement(ranges: Ranges, top: int) -> Ranges:
    gaps, start = [], 0
    for low, high in ranges:
        if start < low:
            gaps.append((start, low - 1))
        start = high + 1
    return (*gaps, (start, top)) if start <= top else tuple(gaps)


def intersect(left: Ranges, right: Ranges) -> Ranges:
    """The time goes with the shorter of the two and the result, as the other may be a big set."""
    if len(left) > len(right):
        left, right = right, left
    common: list[Range] = []
    index = 0
    for low, high in left:
        index = bisect_left(right, (low, -1), index)
        if index and right[index - 1][1] >= low:
            index -= 1
        while index < len(right) and right[index][0] <= high:
            first, last = right[index]
            common.append((first if first > low else low, last if last < high else high))
            index += 1
    return tuple(common)


def contains(ranges: Ranges, value: int) -> bool:
    if len(ranges) == 1:
        return ranges[0][0] <= value <= ranges[0][1]
    index = bisect_right(ranges, (value + 1, -1))
    return index > 0 and value <= ranges[index - 1][1]


def prefixes(ranges: Ranges, width: int) -> Iterator[tuple[int, int]]:
    """The fewest (value, prefix length) pairs that cover exactly these ranges."""
    for low, high in ranges:
        while low <= high:
            aligned = (low & -low).bit_length() - 1 if low else width
            free = min(aligned, (high - low + 1).bit_length() - 1)
            yield low, width - free
            low += 1 << free
