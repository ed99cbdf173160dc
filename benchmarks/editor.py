"""The language server's delay from an edit to its diagnostics."""

import asyncio
import statistics
import time
from pathlib import Path

from benchmarks.conflicts import document, mesh, plain
from benchmarks.guard import self_timed
from benchmarks.harness import PPL_COMPILE

EDITS = 20


async def delays(policies: int) -> list[float]:
    """From each edit, which adds or ends a conflict, to the right diagnostics."""
    from tests.lsp.editor import editing

    text, seconds = document(policies * 3 // 10, policies, 5, plain, mesh), []
    async with editing(PPL_COMPILE, Path.cwd()) as editor:
        for edit in range(EDITS + 1):
            start = time.perf_counter()
            editor.type("policies.ppl", text.replace("50000} {*} {permit}", "50000} {*} {deny}", edit % 2))
            await editor.diagnostics("policies.ppl", ["policy-conflict"] * (5 - edit % 2))
            seconds.append(time.perf_counter() - start)
    return seconds[1:]


def median_delay(policies: int) -> float:
    return statistics.median(asyncio.run(delays(policies)))


CASES = [
    self_timed("from an edit of 200 policies to the diagnostics", 0.2, median_delay, 200),
    self_timed("the same for 2,000 policies", 2, median_delay, 2000),
]
