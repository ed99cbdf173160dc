"""Times one command as a whole process, and checks its answer."""

import os
import resource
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


class Case(NamedTuple):
    name: str
    target: float | None
    """Seconds; None for a peer or a case without a target."""
    prepare: Callable[[Path], Sequence[str | Path]]
    """Writes the input into an empty folder, which is also the working directory, and gives the command.

    Raises `FileNotFoundError` or `ImportError` where public data or a peer is missing."""
    verify: Callable[[str], object] = bool
    """Is given the standard output, and returns whether the answer is right."""


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    right: bool


def public(name: str) -> Path:
    return (DATA / name).resolve(strict=True)


def measure(case: Case, folder: Path, runs: int) -> Timing:
    """The median of up to `runs` runs; fewer once they have taken `ENOUGH_SECONDS`."""
    command = case.prepare(folder)
    timings: list[Timing] = []
    while len(timings) < runs and sum(timing.seconds for timing in timings) < ENOUGH_SECONDS:
        timings.append(_run(case, command, folder))
    seconds, megabytes, right = zip(*timings, strict=True)
    return Timing(statistics.median(seconds), max(megabytes), all(right))


def _run(case: Case, command: Sequence[str | Path], folder: Path) -> Timing:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    output = folder / "stdout"
    with output.open("w") as file:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=file, env=environment, preexec_fn=_cap)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    right = process.returncode in (0, 1) and bool(case.verify(output.read_text()))
    return Timing(seconds, usage.ru_maxrss / 1024, right)


def _cap() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP, CPU_CAP))
