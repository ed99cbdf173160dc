"""Makes `--timeout` hold for code that never looks at its deadline.

Soon after the deadline a signal raises `Undecided`, which keeps what was found. Native code does not see signals, so
the work runs in a child process, which the parent ends if that fails too.
"""

import json
import os
import signal
import sys
from typing import NoReturn

from ppl_compiler.reports.style import printable
from ppl_solvers.budget import Undecided

SIGNAL_AFTER, KILL_AFTER = 0.25, 2.0
_LONGEST = 1e8  # what the system's timers take
_REASON = "the time limit was reached"
_to_parent: list[int] = []


def start(seconds: float, format: str) -> None:
    """Returns in the child."""
    if not hasattr(os, "fork"):
        return
    seconds = min(seconds, _LONGEST)
    reading, writing = os.pipe()
    if child := os.fork():
        os.close(writing)
        _supervise(child, reading, seconds + KILL_AFTER, format)
    os.close(reading)
    _to_parent.append(writing)
    signal.signal(signal.SIGALRM, _give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds + SIGNAL_AFTER)


def stop() -> None:
    """The answer is known, and showing it may take as long as its reader likes."""
    if _to_parent:
        signal.setitimer(signal.ITIMER_REAL, 0)
        os.write(_to_parent.pop(), b".")


def show_undecided(reason: str, format: str) -> None:
    """For a limit that left no answer at all."""
    if format == "json":
        empty = {"version": 1, "complete": False, "findings": [], "unchecked": [], "limits": [reason]}
        print(json.dumps(empty), flush=True)
    print(f"undecided: {printable(reason)}", file=sys.stderr, flush=True)


def _give_up(*_: object) -> None:
    raise Undecided(_REASON)


def _supervise(child: int, pipe: int, seconds: float, format: str) -> NoReturn:
    from select import select

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: os.kill(child, received))
    if select([pipe], [], [], seconds)[0]:
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os._exit(code if code >= 0 else 128 - code)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    show_undecided(_REASON, format)
    os._exit(3)
