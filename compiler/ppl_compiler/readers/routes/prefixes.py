"""The one literal that fills big tables, converted with as little work as possible."""

from bisect import bisect_left
from functools import lru_cache
from socket import AF_INET, inet_pton

from ppl_solvers.ranges import Range, Ranges

_HOST_BITS = {str(length): (1 << 32 - length) - 1 for length in range(1, 33)}
_MOST_REMEMBERED = 2**20


def quick_prefix(text: str) -> tuple[int, int] | None:
    """The first and last address of a plain IPv4 address or prefix. None leaves any other text to the full parser."""
    address, slash, length = text.partition("/")
    try:
        free = _HOST_BITS[length] if slash else 0
        last = int.from_bytes(inet_pton(AF_INET, address)) | free
    except (KeyError, OSError, ValueError):
        return None
    return last - free, last


def overlaps(ranges: Ranges, prefix: Range) -> bool:
    index = bisect_left(ranges, (prefix[1] + 1,))
    return index > 0 and ranges[index - 1][1] >= prefix[0]


class _Prefixes(dict[str, Range | tuple[()] | None]):
    def __init__(self, needed: Ranges | None) -> None:
        self._needed = needed

    def __missing__(self, text: str) -> Range | tuple[()] | None:
        if len(self) == _MOST_REMEMBERED:
            self.clear()
        prefix = quick_prefix(text)
        self[text] = () if prefix and self._needed is not None and not overlaps(self._needed, prefix) else prefix
        return self[text]


prefixes_within = lru_cache(1)(_Prefixes)
"""`quick_prefix` by text, or `()` for one that is not needed. Routers list the same prefixes, so they share this."""
