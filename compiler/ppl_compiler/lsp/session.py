"""The open files, and keeping their notes up to date."""

import asyncio
from collections.abc import Callable, Hashable

from ppl_compiler.lsp import notes
from ppl_compiler.lsp.notes import Note
from ppl_compiler.lsp.regions import Cursor, Region
from ppl_compiler.lsp.worker import Worker, WorkerFailed

DEBOUNCE = 0.005
"""Enough for the messages that an editor sends at once."""
OUTDATED_AFTER = 1.0
"""Old notes stay on show this long after an edit, so that they do not flicker while a quick check runs."""
_HARD_LIMIT = 600


class Session:
    def __init__(self, publish: Callable[[str, list[Note]], None]) -> None:
        self.buffers: dict[str, str] = {}
        """By real path, the latest edited last."""
        self.checker, self.reader = Worker(), Worker()
        self._publish = publish
        self._roots: dict[str, set[str]] = {}
        self._results: dict[str, tuple[Hashable, list[Note]]] = {}
        self._shown: dict[str, list[Note]] = {}
        self._edited: set[str] = set()
        self._disk_changes = 0
        self._task: asyncio.Task[None] | None = None
        self._expiry: asyncio.TimerHandle | None = None

    def edit(self, path: str, text: str | None) -> None:
        """None closes the file."""
        self.buffers.pop(path, None)
        if text is not None:
            self.buffers[path] = text
        self._edited.add(path)
        self._results.pop(path, None)  # the settings may have changed unannounced
        self._restart()

    def disk_changed(self) -> None:
        self._disk_changes += 1
        self._restart()

    def root_of(self, path: str) -> str:
        return next((root for root, files in self._roots.items() if path in files and root in self.buffers), path)

    def stop(self) -> None:
        for pending in (self._task, self._expiry):
            if pending:
                pending.cancel()
        self.checker.stop()
        self.reader.stop()

    def _restart(self) -> None:
        if self._task:
            self._task.cancel()
        self._task = asyncio.create_task(self._check())
        self._expiry = self._expiry or asyncio.get_running_loop().call_later(OUTDATED_AFTER, self._expire)

    def _expire(self) -> None:
        self._expiry = None
        self._show()

    def _inputs(self, root: str) -> Hashable:
        return self._disk_changes, frozenset((path, self.buffers.get(path)) for path in self._roots[root])

    def _is_current(self, root: str) -> bool:
        return root in self._roots and root in self._results and self._results[root][0] == self._inputs(root)

    async def _check(self) -> None:
        """Every edit cancels this, so the buffers stay as they are while it runs."""
        await asyncio.sleep(DEBOUNCE)
        try:
            self._roots = await self.checker.call(self.buffers, notes.roots, list(self.buffers))
        except WorkerFailed:
            self._roots = {path: {path} for path in self.buffers}
        self._results = {root: result for root, result in self._results.items() if root in self._roots}
        latest_first = (root for path in reversed(self.buffers) for root in self._roots if path in self._roots[root])
        for root in dict.fromkeys(latest_first):
            if not self._is_current(root):
                self._results[root] = self._inputs(root), await self._notes_on(root)
                self._show()
        self._show()
        if self._expiry:
            self._expiry.cancel()
            self._expiry = None

    async def _notes_on(self, root: str) -> list[Note]:
        try:
            return await asyncio.wait_for(self.checker.call(self.buffers, notes.notes_on, root), _HARD_LIMIT)
        except (WorkerFailed, TimeoutError) as failure:
            self.checker.stop()
            start = Region(root, Cursor(0, ""), Cursor(0, ""))
            return [notes.incomplete(start, str(failure) or "the time limit was reached")]

    def _show(self) -> None:
        """Shows only what holds for the buffers as they are. An edited file is answered even if nothing changed."""
        current = [root for root in self._results if self._is_current(root)]
        waiting = set().union(*(files for root, files in self._roots.items() if root not in current))
        checked = set().union(*(self._roots[root] for root in current))
        answered = {path for path in self._edited - waiting if path in checked or path not in self.buffers}
        wanted: dict[str, list[Note]] = {}
        for note in dict.fromkeys(note for root in current for note in self._results[root][1]):
            wanted.setdefault(note.region.path, []).append(note)
        for path in sorted({*wanted, *self._shown, *answered}):
            if path in answered or wanted.get(path) != self._shown.get(path):
                self._publish(path, wanted.get(path, []))
        self._shown = wanted
        self._edited -= answered
