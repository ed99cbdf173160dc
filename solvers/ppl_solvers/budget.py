"""Limits of time, depth and memory. Running out is an exception, so that it can never be mistaken for an answer."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

_FRAMES = 100_000
_LOCK = Lock()
_limits_before: list[int] = []
"""One for each user of `room`. All threads share the limit, so the last to leave puts back the first."""


class Undecided(Exception):
    """A limit of time or size was reached before the answer. The message names the limit."""


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    def remaining(self) -> float:
        """The seconds left, which are infinite without a limit. Raises `Undecided` when there are none."""
        left = self._end - time.monotonic()
        if left <= 0:
            raise Undecided("the time limit was reached")
        return left

    def check(self) -> None:
        self.remaining()

    def within(self, seconds: float) -> "Deadline":
        return Deadline(min(seconds, self.remaining()))


NEVER = Deadline()


@contextmanager
def room() -> Iterator[None]:
    """Lets formulas, calls and paths nest deeply. Running out of stack or memory all the same is `Undecided`."""
    with _LOCK:
        _limits_before.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_limits_before[0], _FRAMES))
    try:
        yield
    except RecursionError:
        raise Undecided("its rules or paths nest too deeply") from None
    except MemoryError:
        raise Undecided("its sets of packets outgrew their memory") from None
    finally:
        with _LOCK:
            sys.setrecursionlimit(_limits_before.pop())
