"""Sets of integers as sorted, disjoint, inclusive ranges."""

from bisect import bisect_right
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
    lows = (0, *(high + 1 for _, high in ranges))
    highs = (*(low - 1 for low, _ in ranges), top)
    return tuple((low, high) for low, high in zip(lows, highs, strict=True) if low <= high)


def intersect(left: Ranges, right: Ranges) -> Ranges:
    common: list[Range] = []
    i = j = 0
    while i < len(left) and j < len(right):
        low, high = max(left[i][0], right[j][0]), min(left[i][1], right[j][1])
        if low <= high:
            common.append((low, high))
        if left[i][1] < right[j][1]:
            i += 1
        else:
            j += 1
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
