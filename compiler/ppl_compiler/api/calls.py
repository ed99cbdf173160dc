"""What every public function gets for the length of a call: a time limit that holds, and little garbage collection."""

import gc
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from types import FrameType
from typing import Any

from ppl_solvers.budget import Undecided

GC_THRESHOLDS = 200_000, 20, 100
"""Models are large and hold few cycles, so looking for garbage among them is wasted time."""
GRACE_SECONDS = 0.25
"""For the work to notice its deadline by itself."""
LONGEST_SECONDS = 1e8  # what the system's timers take
_RETRY_SECONDS = 0.05


class TimeIsUp(Undecided):
    def __init__(self, message: str = "the time limit was reached") -> None:
        super().__init__(message)


def public(function: Callable[..., Any], timed: bool) -> Callable[..., Any]:
    """With `timed`, the argument `timeout` is for the whole call."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> Any:
        with _rare_collections(), interrupted_after(options.get("timeout") if timed else None):
            return function(*arguments, **options)

    call.__module__ = "ppl_compiler"  # where pickle finds it
    return call


@contextmanager
def _rare_collections() -> Iterator[None]:
    usual = gc.get_threshold()
    if usual[0] in (0, GC_THRESHOLDS[0]):  # switched off, or another call will put it back
        yield
        return
    gc.set_threshold(*GC_THRESHOLDS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def interrupted_after(seconds: float | None) -> AbstractContextManager[None]:
    """Raises `Undecided`, once, in Python code that runs on past its deadline, as a reader does."""
    if seconds is None or seconds > LONGEST_SECONDS:
        return nullcontext()
    from threading import current_thread, main_thread

    unclaimed = hasattr(signal, "setitimer") and signal.getsignal(signal.SIGALRM) == signal.SIG_DFL
    timer = _by_signal if unclaimed and current_thread() is main_thread() else _by_thread
    return timer(max(seconds, 0) + GRACE_SECONDS)


@contextmanager
def _by_signal(seconds: float) -> Iterator[None]:
    """This also ends a wait, and needs no thread in a process that may fork."""

    def interrupt(_: int, frame: FrameType | None) -> None:
        if not _is_importing(frame):
            raise TimeIsUp
        signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)

    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        try:
            signal.setitimer(signal.ITIMER_REAL, 0)
        finally:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)


@contextmanager
def _by_thread(seconds: float) -> Iterator[None]:
    from ctypes import c_ulong, py_object, pythonapi
    from sys import _current_frames
    from threading import Event, Thread, get_ident

    caller, done = get_ident(), Event()

    def interrupt() -> None:
        done.wait(seconds)
        while not done.is_set():
            if not _is_importing(_current_frames().get(caller)):
                pythonapi.PyThreadState_SetAsyncExc(c_ulong(caller), py_object(TimeIsUp))
                return
            done.wait(_RETRY_SECONDS)

    thread = Thread(target=interrupt, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()  # so that the exception cannot arrive after the call


def _is_importing(frame: FrameType | None) -> bool:
    """A native library that is interrupted while it loads cannot be loaded again."""
    while frame and frame.f_globals is not globals():
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            return True
        frame = frame.f_back
    return False
