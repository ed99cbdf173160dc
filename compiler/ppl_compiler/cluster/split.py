"""Cuts the IPv4 destinations into ranges that about equally many entries speak of."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from ppl_compiler.model.fields import DST_IP
from ppl_compiler.readers.routes.prefixes import quick_prefix
from ppl_solvers.ranges import Ranges

EVERYWHERE: Ranges = ((0, DST_IP.top),)
BYTES_PER_SHARD = 128 * 2**20
_SAMPLES, _WINDOW = 2000, 512
_DESTINATION = re.compile(rb"(?:\n|nw_dst=)(\d+\.\d+\.\d+\.\d+)")


def sizes_of(files: Iterable[str]) -> dict[str, int]:
    return {file: os.path.getsize(file) for file in sorted(files) if os.path.isfile(file)}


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
                        yield prefix[0]
        start = (start - size) % stride
