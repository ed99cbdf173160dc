"""Times one command as a whole process, and checks its answer."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
PPL_COMPILE = str(Path(sys.executable).with_name("ppl-compile"))
MEMORY_CAP = 16 * 2**30
CPU_CAP = 900
ENOUGH_SECONDS = 10
# Linux counts a parent's memory in its child's peak, so a small process of its own starts and times the command.
_LAUNCHER = f"""
import os, resource, sys, time
for kind, cap in (resource.RLIMIT_DATA, {MEMORY_CAP}), (resource.RLIMIT_CPU, {CPU_CAP}):
    if resource.getrlimit(kind)[0] == resource.RLIM_INFINITY:
        resource.setrlimit(kind, (cap, cap))
output = os.POSIX_SPAWN_OPEN, 1, "stdout", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[output]), 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, os.waitstatus_to_exitcode(status))
"""


class Case(NamedTuple):
    name: str
    target: float | None
    """Seconds; None for a peer or a case without a target."""
    prepare: Callable[[Path], Sequence[str | Path]]
    """Writes the input into an empty folder, which is also the working directory, and gives the command.

    Raises `FileNotFoundError` or `ImportError` where public data or a peer is missing."""
    verify: Callable[[str], object] = bool
    """Is given the standard output, and returns whether the answer is right."""
    own_seconds: Callable[[str], float] | None = None
    """Reads the figure from the standard output, where the command times a part of itself."""


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    right: bool


def public(name: str) -> Path:
    return (DATA / name).resolve(strict=True)


def measure(case: Case, folder: Path, runs: int) -> Timing:
    """The median of up to `runs` runs; fewer once they have taken `ENOUGH_SECONDS`."""
    command = case.prepare(folder)
    timings: list[Timing] = []
    enough = time.monotonic() + ENOUGH_SECONDS
    while len(timings) < runs and time.monotonic() < enough:
        timings.append(_run(case, command, folder))
    seconds, cpu_seconds, megabytes, right = zip(*timings, strict=True)
    return Timing(statistics.median(seconds), statistics.median(cpu_seconds), max(megabytes), all(right))


def _run(case: Case, command: Sequence[str | Path], folder: Path) -> Timing:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    figures = subprocess.check_output([sys.executable, "-ISc", _LAUNCHER, *command], cwd=folder, env=environment)
    seconds, cpu_seconds, kilobytes, code = map(float, figures.split())
    output = (folder / "stdout").read_text()
    right = code in (0, 1) and bool(case.verify(output))
    if right and case.own_seconds:
        seconds = case.own_seconds(output)
    return Timing(seconds, cpu_seconds, kilobytes / 1024, right)
