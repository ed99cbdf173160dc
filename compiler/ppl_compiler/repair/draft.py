"""Edited files in memory. All that an edit does not touch keeps its bytes, whatever they are."""

from __future__ import annotations

import codecs
import json
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from ppl_compiler.model.source import COLOUR, Source, read_bytes

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_AT_MOST_A_COMMENT = re.compile(r"\s*(?:(?:#|//).*|/\*(?:(?!\*/).)*\*/)?\s*")
_NOT_AS_READ = re.compile(rf"({COLOUR})|[\udc80-\udcff]+")
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be", codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be",
}  # fmt: skip


class Splice(NamedTuple):
    """Puts text in place of a range of a source. A line that a cut leaves with only its comment goes too."""

    source: Source
    start: int
    end: int
    text: str = ""


@lru_cache(maxsize=16)
def _line_starts(source: Source) -> list[int]:
    return [0, *accumulate(len(line) + 1 for line in source.lines)]


def offset_of(source: Source, line: int) -> int:
    """Where a line starts in the source's text."""
    return _line_starts(source)[line - source.first_line]


def place_of(source: Source, offset: int) -> tuple[int, int]:
    """The line, and the column from 0."""
    starts = _line_starts(source)
    row = bisect_right(starts, offset) - 1
    return row + source.first_line, offset - starts[row]


class Line(NamedTuple):
    text: str
    """With its line end."""
    origin: int
    """Its number in the saved file; 0 for a new line."""


class File(NamedTuple):
    saved: bytes
    codec: str
    bom: bytes
    lines: tuple[Line, ...]
    stray: bytes
    """What is left over of a wide encoding's last character."""

    @classmethod
    def of(cls, data: bytes) -> File:
        bom = next((bom for bom in _BOMS if data.startswith(bom)), b"")
        codec = _BOMS.get(bom) or json.detect_encoding(data)
        end = len(data) - len(data) % len("\n".encode(codec))
        text = data[len(bom) : end].decode(codec, _errors(codec))
        return cls(data, codec, bom, tuple(Line(line, n) for n, line in enumerate(_LINE.findall(text), 1)), data[end:])

    @property
    def data(self) -> bytes:
        return self.bom + "".join(line.text for line in self.lines).encode(self.codec, _errors(self.codec)) + self.stray

    def spliced(self, splices: Iterable[Splice]) -> File:
        lines = [*self.lines, Line("", 0)]
        placed = {(place_of(source, start), place_of(source, end), text) for source, start, end, text in splices}
        for (first, start), (last, end), text in sorted(placed, reverse=True):
            old, closing = lines[first - 1], lines[last - 1].text
            head, tail = old.text[: _raw_column(old.text, start)], closing[_raw_column(closing, end) :]
            if not text and not _plain(head).strip() and _AT_MOST_A_COMMENT.fullmatch(_plain(tail)):
                del lines[first - 1 : last]
                continue
            if not text and head[-1:] in " \t":
                tail = tail.lstrip(" \t")
            ending = re.search(r"\r\n?|\n", old.text + lines[0].text)
            *added, own = _LINE.findall(head + text.replace("\n", ending[0] if ending else "\n") + tail) or [""]
            lines[first - 1 : last] = [*(Line(line, 0) for line in added), Line(own, old.origin)]
        return self._replace(lines=tuple(line for line in lines if line.text))


def _errors(codec: str) -> str:
    return "surrogateescape" if codec == "utf-8" else "surrogatepass"


def _plain(text: str) -> str:
    return re.sub(COLOUR, "", text)


def _raw_column(line: str, column: int) -> int:
    """A `Source` has no colour codes, and may have one character for several bytes that are not UTF-8."""
    for found in _NOT_AS_READ.finditer(line):
        if found.start() >= column:
            break
        read = "" if found[1] else found[0].encode(errors="surrogateescape").decode(errors="replace")
        column += len(found[0]) - len(read)
    return column


class Draft(NamedTuple):
    files: Mapping[str, File] = {}
    """By real path. The others are as they are saved."""

    def spliced(self, splices: Iterable[Splice]) -> Draft:
        """The splices are of sources that were read from this draft, and do not overlap."""
        by_source: dict[str, list[Splice]] = {}
        for splice in splices:
            by_source.setdefault(splice.source.path, []).append(splice)
        by_file: dict[str, list[Splice]] = {}
        for path, own in by_source.items():
            by_file.setdefault(os.path.realpath(path), []).extend(own)
        edited = {path: (self.files.get(path) or File.of(read_bytes(path))).spliced(s) for path, s in by_file.items()}
        return Draft({**self.files, **edited})

    def undone(self, before: Draft, after: Draft) -> Draft:
        """Without the line that an earlier edit, from `before` to `after`, added or changed."""
        files = dict(self.files)
        for path, file in after.files.items():
            old = (before.files.get(path) or File.of(file.saved)).lines
            was, written = set(old), set(file.lines)
            for line in (line for line in file.lines if line not in was and line in files[path].lines):
                lines, index = files[path].lines, files[path].lines.index(line)
                restored = (each for each in old if each not in written)
                files[path] = file._replace(lines=(*lines[:index], *restored, *lines[index + 1 :]))
                break
        return Draft(files)

    def contents(self) -> dict[str, bytes]:
        return {path: file.data for path, file in self.files.items()}
