"""Input text, places in it, and errors that point at them."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import NamedTuple

MAX_FILE_BYTES = 512 * 2**20
_MOST_COMPARED = 1000
STDIN = "<stdin>"
COLOUR = r"\x1b\[[\d;:]*[mK]"
_overlay: ContextVar[Mapping[str, bytes] | None] = ContextVar("overlay", default=None)


@contextmanager
def overlaid(contents: Mapping[str, bytes]) -> Iterator[None]:
    """Within it, the files at these paths are read from memory: edits that are not saved yet."""
    token = _overlay.set({**(_overlay.get() or {}), **{os.path.realpath(p): data for p, data in contents.items()}})
    try:
        yield
    finally:
        _overlay.reset(token)


def read_bytes(path: str | os.PathLike[str], named_at: Span | None = None) -> bytes:
    """Reads a file, or standard input for `-`. An error points at `named_at`, the place that names the file."""
    piped = str(path) == "-"
    try:
        if (overlay := _overlay.get()) and (real := os.path.realpath(STDIN if piped else path)) in overlay:
            return overlay[real]
        with open(sys.stdin.fileno() if piped else path, "rb", closefd=not piped) as file:
            # Asking for the limit at once would reserve that much memory. A pipe has no size.
            size, total, pieces = os.fstat(file.fileno()).st_size, 0, []
            while max(size, total) <= MAX_FILE_BYTES and (piece := file.read(max(size - total, 2**16))):
                pieces.append(piece)
                total += len(piece)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise BadInput(Problem(named_at, f"cannot read {path}: {cause}", "check the path")) from None
    if max(size, total) > MAX_FILE_BYTES:
        raise BadInput(Problem(named_at, f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB", "split it"))
    return b"".join(pieces)


class Source:
    """A file's text, or a part of one, such as an inline table, that starts at `first_line`.

    Its line ends are `\\n`, and it is without the colour codes that come with text pasted from a terminal.
    """

    def __init__(self, path: str, text: str, first_line: int = 1) -> None:
        text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
        self.path = path
        self.text = re.sub(COLOUR, "", text) if "\x1b" in text else text
        self.first_line = first_line

    @classmethod
    def read(cls, path: str | os.PathLike[str], named_at: Span | None = None) -> Source:
        data = read_bytes(path, named_at)
        return cls(STDIN if str(path) == "-" else str(path), data.decode(json.detect_encoding(data), "replace"))

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def line(self, number: int) -> str:
        index = number - self.first_line
        return self.lines[index] if 0 <= index < len(self.lines) else ""

    def __repr__(self) -> str:
        return f"Source({self.path!r})"


class Span(NamedTuple):
    """Lines and columns count from 1. Column 0 is the whole line, and `last_line` 0 the same line."""

    source: Source
    line: int
    column: int = 0
    length: int = 0
    last_line: int = 0

    @property
    def file(self) -> str:
        return self.source.path

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Problem(NamedTuple):
    span: Span | None
    message: str
    hint: str = ""

    def __str__(self) -> str:
        place = f"{self.span}:{self.span.column or 1}: " if self.span else ""
        return place + self.message + (f" ({self.hint})" if self.hint else "")


class BadInput(Exception):
    """Everything that is wrong with an input. The command line shows it and exits with 2."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class BadValue(ValueError):
    """A literal that cannot be converted. Whoever knows its place makes a `Problem` of it."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


def problem_at(span: Span | None, error: ValueError) -> Problem:
    return Problem(span, str(error), error.hint if isinstance(error, BadValue) else "")


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A hint that names the nearest known word, or nothing when none is near."""
    from difflib import get_close_matches

    spelling = {name.lower(): name for name in known}
    word, names = word.lower(), list(spelling)
    if len(names) > _MOST_COMPARED:  # a slip leaves the start or the end of a name as it was
        backwards = _around(word[::-1], [name[::-1] for name in names])
        names = [*_around(word, names), *(name[::-1] for name in backwards)]
    nearest = get_close_matches(word, names, n=1)
    return f"did you mean {spelling[nearest[0]]}?" if nearest else ""


def _around(word: str, names: list[str]) -> list[str]:
    """The names next to the word in alphabetical order."""
    names = sorted([*names, word])
    at, reach = names.index(word), _MOST_COMPARED // 4
    return names[max(at - reach, 0) : at] + names[at + 1 : at + 1 + reach]
