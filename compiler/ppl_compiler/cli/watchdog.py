"""Makes `--timeout` and Ctrl-C hold for native code, which sees neither a deadline nor a signal.

The work runs in a child process, where both raise an exception. That keeps what was found, and removes unfinished
files. The parent ends a child that takes no notice.
"""

import os
import signal
import sys
from contextlib import ExitStack
from importlib import import_module
from typing import NoReturn

from ppl_compiler.api.calls import LONGEST_SECONDS, TimeIsUp, interrupted_after
from ppl_compiler.model.report import FileReport, Report
from ppl_compiler.reports.style import printable

KILL_AFTER = 2.0
_watch = ExitStack()


def start(seconds: float | None, format: str) -> None:
    """Returns in the child."""
    if hasattr(os, "fork"):
        endings = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
        heeded = [number for number in endings if signal.getsignal(number) != signal.SIG_IGN]  # not under nohup
        reading, writing = os.pipe()
        if child := os.fork():
            os.close(writing)
            _supervise(child, reading, heeded, min((seconds or LONGEST_SECONDS) + KILL_AFTER, LONGEST_SECONDS), format)
        os.close(reading)
        for number in heeded:
            signal.signal(number, _interrupt)
        _watch.callback(os.write, writing, b".")
    _watch.enter_context(interrupted_after(seconds))


def stop() -> None:
    """The answer is known, and showing it may take as long as its reader likes."""
    _watch.close()


def show_undecided(reason: str, format: str) -> None:
    """For a limit that left no answer at all."""
    if format in ("json", "sarif", "github", "junit"):  # a program waits for these
        report = Report((FileReport("", limits=(reason,)),))
        print(import_module(f"ppl_compiler.reports.{format}").render(report).rstrip("\n"), flush=True)
    print(f"undecided: {printable(reason)}", file=sys.stderr, flush=True)


def _interrupt(number: int, _: object) -> NoReturn:
    signal.signal(number, signal.SIG_IGN)  # a terminal signals the child, and then its parent does
    raise SystemExit(128 + number)


def _supervise(child: int, pipe: int, signals: list[signal.Signals], seconds: float, format: str) -> NoReturn:
    from select import select

    def kill() -> None:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)

    def forward(number: int, _: object) -> None:
        def give_up(*_: object) -> NoReturn:
            kill()
            os._exit(128 + number)

        os.kill(child, number)
        signal.signal(signal.SIGALRM, give_up)
        signal.setitimer(signal.ITIMER_REAL, KILL_AFTER)

    for number in signals:
        signal.signal(number, forward)
    if select([pipe], [], [], seconds)[0]:
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os._exit(code if code >= 0 else 128 - code)
    kill()
    show_undecided(str(TimeIsUp()), format)
    os._exit(3)
