"""Places in files, in a form that is cheap to send between processes."""

import os
from typing import NamedTuple

from ppl_compiler.model.source import Source, Span


class Cursor(NamedTuple):
    """Editors count columns in different units, so the text before the cursor stands for its column."""

    line: int
    """From 0."""
    before: str


class Region(NamedTuple):
    path: str
    """The real path."""
    start: Cursor
    end: Cursor


def region_of(span: Span) -> Region:
    source = span.source
    first, last = source.line(span.line), source.line(max(span.line, span.last_line))
    start = span.column - 1 if span.column else len(first) - len(first.lstrip())
    ends_early = span.column and span.length and span.last_line <= span.line
    end = start + span.length if ends_early else max(len(last.rstrip()), start if span.last_line <= span.line else 0)
    return Region(
        os.path.realpath(span.file),
        Cursor(max(span.line - 1, 0), first[:start]),
        Cursor(max(span.line, span.last_line, 1) - 1, last[:end]),
    )


def first_line(path: str) -> Region:
    return region_of(Span(Source.read(path), 1))
