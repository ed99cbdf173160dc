"""The names in a PPL file: what each means, where it is defined, and which could be typed next."""

import os
import re
from typing import NamedTuple

from ppl_compiler import readers
from ppl_compiler.lsp.regions import Cursor, Region, region_of
from ppl_compiler.model.fields import FIELDS
from ppl_compiler.model.findings import SEVERITIES
from ppl_compiler.model.packets import FIELD_NAMES
from ppl_compiler.model.source import BadInput, Source, Span
from ppl_compiler.model.vocabulary import quoted
from ppl_compiler.readers.ppl import DEFINABLE
from ppl_compiler.readers.ppl.comparisons import BUILT_IN
from ppl_compiler.readers.ppl.formatter import format_source
from ppl_compiler.readers.ppl.names import Declared
from ppl_compiler.readers.ppl.policies import ACTION_NAMES
from ppl_compiler.readers.ppl.reader import read_names
from ppl_compiler.readers.ppl.syntax import keywords
from ppl_compiler.reports.pages import meaning

_WORD = re.compile(r'"[^"\n]*"|[\w-]+')
_LONGEST_QUOTE = 400


class Symbol(NamedTuple):
    what: str
    quote: str = ""
    """The line that defines it."""
    definition: Region | None = None


class Choice(NamedTuple):
    text: str
    kind: str
    detail: str = ""


def symbol_at(root: str, path: str, cursor: Cursor) -> Symbol | None:
    source, column = Source.read(path), len(cursor.before)
    line = source.line(cursor.line + 1)
    word = next((found[0] for found in _WORD.finditer(line) if found.start() <= column <= found.end()), "")
    if word.lower() in SEVERITIES and "ppl:" in line.lower():
        return Symbol(f"{word.lower()}: {meaning(word.lower())}")
    if not _is_ppl(source):
        return None
    names = read_names(Source.read(root))

    def under_cursor(span: Span) -> bool:
        touches = span.line == cursor.line + 1 and span.column - 1 <= column <= span.column - 1 + span.length
        return touches and os.path.realpath(span.file) == path

    mentions = [*((used.span, declared) for used, declared in names.uses), *((d.span, d) for d in names.definitions)]
    if declared := next((declared for span, declared in mentions if under_cursor(span)), None):
        return _described(declared)
    named = os.path.realpath(os.path.join(os.path.dirname(path), word.strip('"').replace("\0", "")))
    if file := next((each for each in names.document.sources[1:] if os.path.realpath(each.path) == named), None):
        return Symbol(f"file {file.path}", definition=region_of(Span(file, 1)))
    if var := FIELD_NAMES.get(word.lower()):
        return Symbol(f"header field {var.name}: {', '.join(FIELDS[var].labels) or f'{var.width} bits'}")
    return Symbol("action", ACTION_NAMES[word.lower()]) if word.lower() in ACTION_NAMES else None


def _described(declared: Declared) -> Symbol:
    what, span = f"{declared.kind} {declared.name}", declared.span
    if declared.kind == "built-in zone":
        return Symbol(what)
    return Symbol(what, span.source.line(span.line).strip()[:_LONGEST_QUOTE], region_of(span))


def choices_at(root: str, path: str, cursor: Cursor) -> list[Choice]:
    """The editor narrows them by what has been typed."""
    if re.search(r"(?i)ppl:\s*ignore\[[^\]]*$", cursor.before):
        return [Choice(code, "code", meaning(code)) for code in SEVERITIES]
    if not _is_ppl(Source.read(path)) or re.search("#|//", re.sub('"[^"]*"', "", cursor.before)):
        return []
    if re.search(r"(?i)\bdefine\s+\w*$", cursor.before):
        return [Choice(kind, "keyword") for kind in DEFINABLE.split("|")]
    declared = read_names(Source.read(root)).definitions
    choices = [
        *(Choice(quoted(each.name), "name", each.kind) for each in declared),
        *(Choice(name, "action", usage) for name, usage in ACTION_NAMES.items()),
        *(Choice(name, "field", "field") for name in sorted(BUILT_IN)),
        *(Choice(word, "keyword") for word in keywords()),
    ]
    return list({choice.text: choice for choice in reversed(choices)}.values())[::-1]


def formatted(path: str) -> str | None:
    """None for another format, and for a file with a syntax error."""
    source = Source.read(path)
    try:
        return format_source(source) if _is_ppl(source) else None
    except BadInput:
        return None


def _is_ppl(source: Source) -> bool:
    format = readers.detect(source)
    return format == "ppl" or (format is None and source.path.lower().endswith((".ppl", ".inc")))
