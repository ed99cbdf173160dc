"""The one literal that fills big tables, converted with as little work as possible."""

from bisect import bisect_left
from socket import AF_INET, inet_pton

from ppl_solvers.ranges import Range, Ranges

_HOST_BITS = {str(length): (1 << 32 - length) - 1 for length in range(1, 33)}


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
