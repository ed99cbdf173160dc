"""Whether an input is spread over workers, and how. Nothing is imported for that unless it is asked for."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ppl_compiler import readers
from ppl_compiler.api.extras import needs_extra
from ppl_compiler.api.inputs import StrPath
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem, Source

if TYPE_CHECKING:
    from ppl_compiler.cluster.workers import Driver, Workers
    from ppl_solvers.ranges import Ranges

FEWEST_BYTES = 2**20
"""More processes do not pay for a smaller network."""


@contextmanager
def workers_for(cluster: str | None) -> Iterator[Workers | None]:
    if cluster is None:
        yield None
        return
    with needs_extra("spark"):
        from ppl_compiler.cluster.spark import connect
    with connect(cluster) as spark:
        yield spark


def spread(
    file: StrPath, format: str | None, ipsets: Iterable[StrPath], settings: Settings, cluster: Workers | None
) -> tuple[Driver, list[Ranges]] | None:
    """The driver and the shards' traffic, or None to stay in this process."""
    if cluster is None and settings.jobs == 1:
        return None
    from ppl_compiler.cluster.split import EVERYWHERE, sizes_of, split

    path, sets = os.fspath(file), tuple(os.fspath(ipset) for ipset in ipsets)
    if streams := [name for name in (path, *sets) if name == "-" or not os.path.isfile(name)]:
        if cluster and (streams[0] == "-" or os.path.exists(streams[0])):
            raise BadInput(Problem(None, f"the workers cannot read {streams[0]}", "save it to a file that they share"))
        return None
    sizes = sizes_of(path) if _is_ppl(path, format) else {}
    if cluster is None and sum(sizes.values()) < FEWEST_BYTES:
        return None
    from ppl_compiler.cluster.shard import Input
    from ppl_compiler.cluster.workers import Driver, Processes

    workers = cluster or Processes(settings.jobs)
    shards = split(sizes, workers.count) if sizes else [EVERYWHERE]
    return (Driver(workers, Input(path, format, sets), settings), shards) if cluster or len(shards) > 1 else None


def _is_ppl(path: str, format: str | None) -> bool:
    among = ["ppl"] if path.lower().endswith(".ppl") else readers.FORMATS
    return (format or readers.detect(Source.read(path), among)) == "ppl"
