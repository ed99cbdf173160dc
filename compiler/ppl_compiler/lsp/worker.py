"""Calls functions in another process, so that a slow one blocks nothing and can be stopped, even in native code."""

import asyncio
import pickle
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from ppl_compiler.lsp import child

T = TypeVar("T")
_PATIENCE = 0.5
"""How long an abandoned call may run. Ending it costs a new process."""


class WorkerFailed(Exception):
    pass


class Worker:
    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._running: asyncio.Task[tuple[Any, str]] | None = None
        self._started = 0.0

    async def call(self, buffers: dict[str, str], function: Callable[..., T], *arguments: object) -> T:
        """May be cancelled at any time."""
        async with self._turn:
            if self._running and not self._running.done():
                await asyncio.wait([self._running], timeout=max(self._started + _PATIENCE - time.monotonic(), 0))
                if not self._running.done():
                    self.stop()
            self._started = time.monotonic()
            self._running = asyncio.create_task(self._exchange(pickle.dumps((buffers, function, arguments))))
            result: T
            result, failure = await asyncio.shield(self._running)
        if failure:
            raise WorkerFailed(failure)
        return result

    async def _exchange(self, request: bytes) -> tuple[Any, str]:
        try:
            if self._process is None or self._process.returncode is not None:
                # Without -P, Python would import from the folder that is being edited.
                command, pipe = (sys.executable, "-P", "-m", child.__name__), asyncio.subprocess.PIPE
                self._process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
            requests, answers = self._process.stdin, self._process.stdout
            assert requests and answers
            requests.write(request)
            size = int.from_bytes(await answers.readexactly(child.HEADER))
            answer: tuple[Any, str] = pickle.loads(await answers.readexactly(size))
        except (OSError, EOFError):
            self._process = None
            return None, "the process that checks has ended, perhaps for lack of memory"
        return answer

    def stop(self) -> None:
        if self._running:
            self._running.cancel()
        if self._process:
            with suppress(ProcessLookupError):
                self._process.kill()
        self._process = self._running = None
