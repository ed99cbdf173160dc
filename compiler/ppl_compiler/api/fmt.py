"""Formatting PPL files."""

import os
from pathlib import Path

from ppl_compiler.api.files import write_atomically
from ppl_compiler.api.inputs import StrPath
from ppl_compiler.model.source import BadInput, Problem, Source, Span
from ppl_compiler.readers.ppl.formatter import format_source
from ppl_compiler.readers.ppl.names import each


def fmt(*paths: StrPath, check: bool = False) -> list[str]:
    """Formats the files, and the `.ppl` files in the folders. Gives those that changed or, with `check`, would.

    Raises `BadInput`, and writes nothing, if any of them cannot be read or has a syntax error.
    """
    files = [file for path in paths for file in (sorted(Path(path).rglob("*.ppl")) if os.path.isdir(path) else [path])]
    results = each(lambda file: formatted(os.fspath(file)), files)
    changed = {source.path: text for source, text in results if text != source.text}
    for path, text in () if check else changed.items():
        windows = b"\r" in Path(path).read_bytes()
        write_atomically(path, text.replace("\n", "\r\n") if windows else text)
    return list(changed)


def formatted(path: str) -> tuple[Source, str]:
    """A file, or standard input for `-`, and its formatted text."""
    source = Source.read(path)
    if (at := source.text.find("\ufffd")) >= 0:
        span = Span(source, source.text.count("\n", 0, at) + 1)
        raise BadInput(Problem(span, "this line is not UTF-8, so formatting would damage it", "save the file as UTF-8"))
    return source, format_source(source)
