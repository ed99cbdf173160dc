"""Where an entry is written: the ranges of text that must go for it to be gone."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from ppl_compiler.model.findings import Subject
from ppl_compiler.model.source import Source, Span
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.repair.draft import Splice, offset_of

_SHELL_SYNTAX = re.compile(
    r"""(?:"(?:[^"\\]|\\.)*"|'[^']*'|\$\{\w+\}|\$\([^()]*\)|\{[^{};&|]*\}|>&|&>|[^"'#;&|(){}])*+[;&|(){}]"""
)
_LEADS_ON = re.compile(r"(?:^|[\s;])(?:do|then|else|&&|\|\|?|\{)\s*(?:#.*)?$")
_NFT_COMMAND = re.compile(r"(?:^|[\s/])(?:nft|\$\{?NFT\}?)\s")
_NFT_SETTING = re.compile(r"(?:type|policy|comment|devices?|flags|elements|typeof|(?:re)?define|include|flush)\b")
_TERM = re.compile(r'^.*?\b(?:set|activate|deactivate|protect|insert|annotate) (.*?\bterm (?:"[^"]*"|\S+))', re.M)
_BRACES = re.compile(r'"(?:[^"\\]|\\.)*"|/\*(?s:.*?)\*/|#.*|[{}]')
_KEY_BEFORE = re.compile(r'"(?:[^"\\]|\\.)*"\s*:\s*\Z')
_COMMA_AFTER = re.compile(r"\s*,")
_LONGEST_KEY = 400


class Uneditable(Exception):
    """The message says why an entry is left as it is."""


def extent(rules: RuleSet, entry: Subject) -> list[Splice]:
    """Raises `Uneditable` where the entry cannot be told from the text around it."""
    span = entry.span
    if is_json(span):
        return [_json_value(span)]
    if rules.format == "juniper":
        return _term(span, entry.id)
    shell = rules.format != "nftables" or _NFT_COMMAND.search(span.source.line(span.line))
    if not shell:
        return [_nft_statement(rules, entry)]
    whole = _lines(span.source, span.line, _last_line(rules.format, span))
    if rules.format in ("iptables", "nftables") or "add-flow" in text_of(whole):
        _require_own_command(span, text_of(whole))
    return [whole]


def cuts(ranges: Iterable[Splice]) -> list[Splice]:
    """What deletes these ranges together. JSON values take as many commas with them."""
    runs: list[Splice] = []
    for cut in sorted(set(ranges), key=lambda cut: (cut.source.path, cut.source.first_line, cut.start)):
        last = runs[-1] if runs else None
        joins = last and last.source is cut.source and cut.source.text[last.end : cut.start].strip() == ","
        runs.append(cut._replace(start=runs.pop().start) if joins else cut)
    return [_with_comma(run) if run.source.text[run.start] in '{"' else run for run in runs]


def text_of(cut: Splice) -> str:
    return cut.source.text[cut.start : cut.end]


def insertion(before: Splice, text: str) -> Splice:
    """Puts an entry above another, at the same indentation."""
    source, start = before.source, before.start
    indent = re.sub(r"\S", " ", source.text[source.text.rfind("\n", 0, start) + 1 : start])
    return Splice(source, start, start, f"{text}\n{indent}")


def is_json(span: Span) -> bool:
    return span.column > 0 and span.source.line(span.line)[span.column - 1 : span.column] == "{"


def _lines(source: Source, first: int, last: int) -> Splice:
    line = source.line(first)
    start = offset_of(source, first) + len(line) - len(line.lstrip())
    return Splice(source, start, offset_of(source, last) + len(source.line(last).rstrip()))


def _last_line(format: str, span: Span) -> int:
    source, last = span.source, span.line
    first = source.line(last)

    def goes_on() -> bool:
        below = source.line(last + 1)
        match format:
            case "routes":
                return below.lstrip().startswith("nexthop")
            case "cisco":  # the parts into which an ASA's listing expands an entry
                head = re.match(r"access-list \S+ line \d+ ", first)
                return bool(head and below[:1].isspace() and below.lstrip().startswith(head[0]))
            case "table":  # a quoted cell with a line break
                opened = sum(source.line(number).count('"') for number in range(span.line, last + 1)) % 2
                return bool(opened and re.search(r'(?:^|[,;\t])"', first))
        return source.line(last).rstrip().endswith("\\")

    while last + 1 < source.first_line + len(source.lines) and goes_on():
        last += 1
    return last


def _require_own_command(span: Span, text: str) -> None:
    if _SHELL_SYNTAX.match(text.removesuffix(";").replace("\\;", "")) and "/*" not in text:
        raise Uneditable("it shares its line with other commands")
    above = (span.source.line(number).strip() for number in range(span.line - 1, span.source.first_line - 1, -1))
    if _LEADS_ON.search(next((line for line in above if line and line[0] != "#"), "")):
        raise Uneditable("the shell's syntax needs a command there")


@lru_cache(maxsize=4)
def _nft_statements(source: Source) -> dict[int, list[str]]:
    from ppl_compiler.readers.nftables.script import pieces

    statements: dict[int, list[str]] = {}
    for kind, text, span in pieces(source, "file"):
        if kind == "statement" and not _NFT_SETTING.match(text):
            statements.setdefault(span.line, []).append(text)
    return statements


def _nft_statement(rules: RuleSet, entry: Subject) -> Splice:
    source, line, _, _, last = entry.span
    whole = _lines(source, line, last or line)
    if not re.search(r"[;{}]", text_of(whole)):
        return whole
    texts = _nft_statements(source).get(line, [])
    ids = [entry.id]
    if len(texts) != 1:
        ids = [r.id for table in rules.tables for r in table.rules if r.id and r.span[:2] == entry.span[:2]]
    end = whole.start
    for id, text in zip(ids, texts, strict=True) if len(ids) == len(texts) else ():
        words = r"(?:\s|\\\n|#.*\n)+".join(map(re.escape, text.split()))
        if not (
            found := re.compile(rf"(?<![^\s;{{}}]){words}(?:[ \t]*;|(?=[ \t]*(?:$|[#}}])))", re.M).search(
                source.text, end
            )
        ):
            break
        if id == entry.id:
            return Splice(source, *found.span())
        end = found.end()
    raise Uneditable("it shares its line with other statements")


@lru_cache(maxsize=4)
def _term_lines(source: Source) -> dict[str, list[int]]:
    lines: dict[str, list[int]] = {}
    for number, line in enumerate(source.lines, source.first_line):
        if found := _TERM.match(line):
            lines.setdefault(found[1], []).append(number)
    return lines


@lru_cache(maxsize=4)
def _anchors(source: Source) -> set[str]:
    """The terms before or after which others are inserted."""
    return {name.strip('"') for name in re.findall(r'\b(?:before|after)\s+term\s+("[^"]*"|\S+)', source.text)}


def _term(span: Span, id: str) -> list[Splice]:
    source, name = span.source, id.rpartition(":")[2]
    if command := _TERM.match(source.line(span.line)):
        if name in _anchors(source):
            raise Uneditable("an insert command names it")
        return [_lines(source, number, number) for number in _term_lines(source)[command[1]]]
    opening = re.compile(rf'(?:\w+: )?term\s+"?{re.escape(name)}"?\s*\{{')
    if found := opening.search(source.text, offset_of(source, span.line)):
        depth = 1
        for mark in _BRACES.finditer(source.text, found.end()):
            depth += (mark[0] == "{") - (mark[0] == "}")
            if not depth:
                return [Splice(source, found.start(), mark.end())]
    raise Uneditable("its term is not written in one piece")


def _json_value(span: Span) -> Splice:
    """With its key, and with an object that only wraps it."""
    text, start = span.source.text, offset_of(span.source, span.line) + span.column - 1
    end = json.JSONDecoder(strict=False).raw_decode(text, start)[1]
    if key := _KEY_BEFORE.search(text, max(start - _LONGEST_KEY, 0), start):
        start = key.start()
        opening, closing = _before(text, start), re.compile(r"\s*\}").match(text, end)
        if closing and text[opening] == "{" and opening and text[_before(text, opening)] in "[,":
            start, end = opening, closing.end()
    return Splice(span.source, start, end)


def _before(text: str, offset: int) -> int:
    """The offset of the last character before this one that is no blank."""
    earlier: Iterator[int] = (index for index in range(offset - 1, -1, -1) if not text[index].isspace())
    return next(earlier, 0)


def _with_comma(cut: Splice) -> Splice:
    text = cut.source.text
    if comma := _COMMA_AFTER.match(text, cut.end):
        return cut._replace(end=comma.end())
    before = _before(text, cut.start)
    return cut._replace(start=before) if text[before] == "," and text[cut.end - 1] == "}" else cut
