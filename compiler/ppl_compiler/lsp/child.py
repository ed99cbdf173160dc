"""The worker's own process: it runs one pickled call after another, with the editor's buffers in place of files."""

import gc
import os
import pickle
import sys
from contextlib import suppress

from ppl_compiler.api.calls import GC_THRESHOLDS
from ppl_compiler.model.source import Source, Span

HEADER = 8
"""The bytes that give the length of each answer."""


def serve() -> None:
    buffers: dict[str, str] = {}
    from_disk = Source.read

    def read(path: str | os.PathLike[str], named_at: Span | None = None) -> Source:
        text = buffers.get(os.path.realpath(path))
        return from_disk(path, named_at) if text is None else Source(str(path), text.removeprefix("\ufeff"))

    Source.read = read  # type: ignore[method-assign]
    _warm_up()
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while True:
            buffers, function, arguments = pickle.load(sys.stdin.buffer)
            try:
                answer = pickle.dumps((function(*arguments), ""))
            except Exception as error:
                answer = pickle.dumps((None, f"{type(error).__name__}: {error}"))
            sys.stdout.buffer.write(len(answer).to_bytes(HEADER) + answer)
            sys.stdout.buffer.flush()
            gc.collect()  # between calls, when nobody waits


def _warm_up() -> None:
    from ppl_compiler.checks.run import run_checks
    from ppl_compiler.lsp import notes, symbols  # noqa: F401
    from ppl_compiler.model.settings import Settings
    from ppl_compiler.readers import read

    run_checks(read(Source("", "define node a, b; define link <a, b>; p m {<a, b>} {*} {*} {permit}")), Settings())
    gc.freeze()
    gc.set_threshold(*GC_THRESHOLDS)


if __name__ == "__main__":
    serve()
