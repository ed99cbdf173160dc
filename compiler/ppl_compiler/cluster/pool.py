"""Worker processes that never outlast their work."""

import os
from collections.abc import Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import active_children, parent_process
from threading import Thread

from ppl_solvers.budget import Undecided


@contextmanager
def process_pool(count: int) -> Iterator[ProcessPoolExecutor]:
    """An exception ends the workers. One of them that dies raises `Undecided`."""
    not_ours = set(active_children())
    with ProcessPoolExecutor(count, initializer=_end_with_parent) as pool:
        try:
            yield pool
        except BrokenProcessPool:
            raise Undecided("a worker process died, perhaps for want of memory; try fewer --jobs") from None
        except BaseException:
            for worker in set(active_children()) - not_ours:
                worker.kill()
            raise


def _end_with_parent() -> None:
    def wait() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    Thread(target=wait, daemon=True).start()
