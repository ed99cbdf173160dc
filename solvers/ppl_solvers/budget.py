"""Time limits. Running out is an exception, so that it can never be mistaken for an answer."""

import math
import time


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
