"""Cuts the IPv4 destinations into ranges that about equally many entries speak of."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise

from ppl_compiler.model.fields import DST_IP
from ppl_compiler.model.source import Source
from ppl_compiler.readers.routes.prefixes import quick_prefix
from ppl_solvers.ranges import Ranges

EVERYWHERE: Ranges = ((0, DST_IP.top),)
IN_BLOCK = 3
"""A witness may move to a neighbouring address within these bits, so such blocks are never cut."""
BYTES_PER_SHARD = 128 * 2**20
_SAMPLES, _WINDOW = 2000, 512
_NAMED = re.compile(r'(?i)(include\s*)?"([^"\n\0]+)"')
_DESTINATION = re.compile(rb"(?:\n|nw_dst=)(\d+\.\d+\.\d+\.\d+)")


def sizes_of(path: str) -> dict[str, int]:
    """Of the files that a PPL file seems to name. Unlike `discovery.referenced`, this opens no table."""
    sizes: dict[str, int] = {}
    pending = [(path, True)]
    for file, included in pending:
        if os.path.isfile(file) and (real := os.path.realpath(file)) not in sizes:
            sizes[real] = os.path.getsize(file)
            named = _NAMED.findall(Source.read(file).text) if included else ()
            pending += ((os.path.join(os.path.dirname(file), name), bool(word)) for word, name in named)
    return sizes


def split(sizes: dict[str, int], workers: int) -> list[Ranges]:
    """The ranges cover every address. A poor sample costs balance, and nothing else."""
    count = workers * -(-sum(sizes.values()) // (BYTES_PER_SHARD * workers))
    sample = sorted(_sample(sizes))
    cuts = {sample[len(sample) * index // count] for index in range(1, count)} if sample else set()
    return [((low, high - 1),) for low, high in pairwise(sorted({0, *cuts, DST_IP.top + 1}))]


def _sample(sizes: dict[str, int]) -> Iterator[int]:
    """The first destination after each of some evenly spaced bytes."""
    stride, start = sum(sizes.values()) // _SAMPLES + 1, 0
    for path, size in sizes.items():
        if start < size and os.access(path, os.R_OK):
            with open(path, "rb") as file:
                for offset in range(start, size, stride):
                    file.seek(offset)
                    found = _DESTINATION.search(file.read(_WINDOW))
                    if found and (prefix := quick_prefix(found[1].decode())):
                        yield prefix[0] & ~IN_BLOCK
        start = (start - size) % stride
