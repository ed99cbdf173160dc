"""A progress bar, on a terminal and only once a run is slow."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ppl_compiler.cli.output import is_terminal

SLOW_SECONDS = 1.0
_REDRAW_SECONDS = 0.2


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """Gives a function to tell how many files are done, of how many. Until it is called, only the time runs."""
    if not is_terminal(sys.stderr):
        yield None
        return
    from threading import Event, Thread

    finished, counts = Event(), [0, 0]

    def draw() -> None:
        if finished.wait(SLOW_SECONDS):
            return
        from tqdm import tqdm

        with tqdm(desc=label, unit=" files", leave=False, bar_format="{desc} {elapsed}") as bar:
            while not finished.wait(_REDRAW_SECONDS):
                if counts[1]:
                    bar.n, bar.total, bar.bar_format = counts[0], counts[1], "{desc} {bar} {n}/{total} {elapsed}"
                bar.refresh()

    def update(done: int, total: int) -> None:
        counts[:] = done, total

    thread = Thread(target=draw, daemon=True)
    thread.start()
    try:
        yield update
    finally:
        finished.set()
        thread.join()
