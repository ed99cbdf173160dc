"""The language server's delay after an edit, and `emit`.

`python -m benchmarks.editor` prints the delay itself. As a case, the edits share the time of starting the server.
"""

import asyncio
import statistics
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.conflicts import document, mesh, plain
from benchmarks.harness import PPL_COMPILE, Case

EDITS, TARGET = 20, 0.2


async def delays(folder: Path) -> list[float]:
    """From each edit of a file of 200 policies, which adds or ends a conflict, to the right diagnostics."""
    from tests.lsp.editor import editing

    text, seconds = document(60, 200, 5, plain, mesh), []
    async with editing(PPL_COMPILE, folder) as editor:
        for edit in range(EDITS + 1):
            start = time.perf_counter()
            editor.type("policies.ppl", text.replace("50000} {*} {permit}", "50000} {*} {deny}", edit % 2))
            await editor.diagnostics("policies.ppl", ["policy-conflict"] * (5 - edit % 2))
            seconds.append(time.perf_counter() - start)
    return seconds[1:]


def typing(_: Path) -> list[str]:
    start = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})"
    return [sys.executable, "-c", f"{start}; from benchmarks.editor import main; main()"]


def emitting(folder: Path) -> list[str]:
    (folder / "policies.ppl").write_text(document(60, 200, 5, plain, mesh))
    return ["sh", "-c", 'rm -rf out && "$0" emit policies.ppl --as smtlib --out out', PPL_COMPILE]


def main() -> None:
    with TemporaryDirectory() as folder:
        seconds = asyncio.run(delays(Path(folder)))
    print(f"{statistics.median(seconds):.3f} s from edit to diagnostics; {max(seconds):.3f} s at worst")


CASES = [
    Case(f"{EDITS} edits of 200 policies", EDITS * TARGET, typing, lambda output: float(output.split()[0]) < TARGET),
    Case("emit 200 policies on 60 nodes as SMT-LIB", None, emitting, lambda output: "wrote" in output),
]

if __name__ == "__main__":
    main()
