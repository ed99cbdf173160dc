"""Where tasks run, and how their answers travel."""

import gc
import io
import math
import os
import pickle
import time
from collections.abc import Callable, Container, Sequence
from contextlib import chdir
from functools import partial
from typing import Any, Protocol, TypeAlias

from ppl_compiler.cluster.pool import process_pool
from ppl_compiler.cluster.shard import Input, Loader
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem, Source
from ppl_solvers.budget import NEVER, Deadline, Undecided

Task: TypeAlias = Callable[[Loader, Settings], Any]
_SourceKey: TypeAlias = tuple[str, int, str | None]


class Workers(Protocol):
    @property
    def count(self) -> int: ...

    def run(self, calls: Sequence[Callable[[], bytes]]) -> list[bytes]:
        """Every answer, in order. Raises `Undecided` rather than give fewer."""


class Processes:
    def __init__(self, count: int) -> None:
        self.count = count

    def run(self, calls: Sequence[Callable[[], bytes]]) -> list[bytes]:
        with process_pool(min(self.count, len(calls))) as pool:
            return [future.result() for future in [pool.submit(call) for call in calls]]


class Driver:
    """Runs tasks on one input. Their answers share its sources, which it reads only where an answer names them."""

    def __init__(self, workers: Workers, input: Input, settings: Settings) -> None:
        self._workers, self._input, self._settings = workers, input, settings
        self._sources: dict[_SourceKey, Source] = {}

    def run(self, tasks: Sequence[Task]) -> list[Any]:
        end = time.time() + self._settings.deadline.remaining()  # machines share no monotonic clock
        call = partial(_work, os.getcwd(), self._input, self._settings._replace(deadline=NEVER, jobs=1), end)
        answers = [self._unpack(answer) for answer in self._workers.run([partial(call, task) for task in tasks])]
        if problems := {str(p): p for answer in answers if isinstance(answer, BadInput) for p in answer.problems}:
            raise BadInput(*problems.values())
        for answer in answers:
            if isinstance(answer, Undecided | MemoryError):
                raise answer
        return answers

    def _unpack(self, answer: bytes) -> Any:
        unpickler = _Unpickler(io.BytesIO(answer))
        unpickler.sources = self._sources
        return unpickler.load()


def _work(folder: str, input: Input, settings: Settings, end: float, task: Task) -> bytes:
    gc.collect()  # the model of this worker's last task
    gc.set_threshold(200_000, 20, 100)
    loader, output = Loader(input), io.BytesIO()
    try:
        if not os.path.isdir(folder):
            hint = "workers need the files at the same paths, as on a shared file system"
            raise BadInput(Problem(None, f"a worker has no folder {folder}", hint))
        with chdir(folder):
            answer = task(loader, settings._replace(deadline=Deadline(None if end == math.inf else end - time.time())))
    except (BadInput, Undecided, MemoryError) as error:
        answer = error
    pickler = _Pickler(output)
    pickler.files = loader.files
    pickler.dump(answer)
    return output.getvalue()


class _Pickler(pickle.Pickler):
    files: Container[Source]

    def persistent_id(self, item: object) -> _SourceKey | None:
        if isinstance(item, Source):
            return item.path, item.first_line, None if item in self.files else item.text
        return None


class _Unpickler(pickle.Unpickler):
    sources: dict[_SourceKey, Source]

    def persistent_load(self, key: _SourceKey) -> Source:
        if key not in self.sources:
            path, first_line, text = key
            self.sources[key] = Source.read(path) if text is None else Source(path, text, first_line)
        return self.sources[key]
