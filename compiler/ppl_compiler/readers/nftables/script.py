"""Cuts text into statements and blocks, as nft's scanner does, and takes the shell off `nft ...` lines."""

import re
import shlex
from collections.abc import Iterator
from typing import Literal, TypeAlias

from ppl_compiler.model.source import BadInput, Problem, Source, Span
from ppl_compiler.readers.netfilter.survey import MAX_NESTING
from ppl_compiler.readers.nftables import SIGNATURE
from ppl_compiler.readers.nftables.syntax import TEMPLATE

Piece: TypeAlias = tuple[Literal["statement", "open", "close"], str, Span]

_ORDINARY = re.compile(r'((?:[^"#;{}\\]++|"[^"]*+"|(?<!jump )(?<!goto )\{[^"#;{}\\]*+\})*+)(?:#.*)?').fullmatch
_MARK = re.compile(rf'"[^"]*"|{TEMPLATE}|\\\s*$|[#;{{}}"]')
_OBJECTS = (
    r"table|chain|set|map|flowtable|counter|quota|limit|secmark|synproxy|tunnel|ct\s+(?:helper|timeout|expectation)"
)
_HEADER = re.compile(rf"\s*(?:(?:add|create|delete|destroy)\s+)?({_OBJECTS})(?:\s+[^\s=]+){{1,3}}\s*")
_INLINE_CHAIN = re.compile(r"\b(?:jump|goto)\s*$")
_PROMPT = r"(?:\[[^\]\n]*\]\s?[$#]|[\w.-]+@[\w.-]+\S*\s?[$#%>]|[$%]|nft>)"
_NFT = re.compile(rf"\s*(?:{_PROMPT}\s+)?(?:sudo\s+)?(?:(?:\S*/)?nft|\$\{{?NFT\}}?)\s+(.*)", re.DOTALL)
_SHELL = re.compile(rf"\s*(?:{_PROMPT}(?:\s.*)?|set\s+[-+].*|(?:echo|exit|modprobe|sysctl)\b.*|NFT=\S+|EOF|```\w*)\s*")
_ASSIGNMENT = re.compile(r"""\s*(\w+)=(?:"([^"`(]*)"|'([^']*)'|([^\s`(]+))\s*(?:#.*)?""")
# Before 1.0.6, nft lists an iptables extension as a comment, which would hide the rest of its rule.
_OLD_EXTENSION = re.compile(
    r"# xt_(\w+)(?=$| (?:counter|# |\w+ .*counter))|# (\w+):.*?(?= counter packets \d+ bytes \d+)"
)
_START = re.compile(
    rf"{SIGNATURE}|^[ \t]*(?:(?:re)?define|include|table|chain|delete|destroy|\w+=|(?:sudo |\S*/)?nft )", re.M
)


def pieces(source: Source, within: str = "") -> Iterator[Piece]:
    """`within` is the kind of block that includes the text. Raises `BadInput` where braces or quotes do not pair."""
    blocks: list[tuple[str, Span]] = []
    held: list[str] = []
    depth = first = 0
    inside = within
    for number, line in _lines(source, titled=not within):
        if not held:
            if not inside:
                line = _without_shell(line, Span(source, number))
            if (inside == "chain" or "{" not in line) and (plain := _ORDINARY(line)):
                if text := plain[1].strip():
                    yield "statement", text, Span(source, number)
                continue
            first = number
        start, end, continued = 0, len(line), False
        for mark in _MARK.finditer(line):
            sign = mark[0]
            if sign == '"':
                raise _bad(Span(source, number, mark.end(), 1), "this quote is not closed", 'end the text with "')
            if sign[0] in "#\\":
                end, continued = mark.start(), sign != "#"
                break
            if sign not in "{};":
                continue
            if depth:
                depth += (sign == "{") - (sign == "}")
                continue
            text = " ".join([*held, line[start : mark.start()]]).strip()
            span = Span(source, first, last_line=number if number > first else 0)
            if sign == "{":
                header = _HEADER.fullmatch(text) if inside in ("", "file", "table") else None
                if not header and not _INLINE_CHAIN.search(text):
                    depth = 1
                    continue
                blocks.append((header[1] if header else "chain", span))
                if len(blocks) > MAX_NESTING:
                    raise _bad(span, f"blocks nest over the limit of {MAX_NESTING}", "check that each is closed")
                yield "open", text, span
            elif text:
                yield "statement", text, span
            if sign == "}":
                if not blocks:
                    raise _bad(Span(source, number, mark.end(), 1), "this } closes nothing", "check the braces above")
                blocks.pop()
                yield "close", "", span
            inside = blocks[-1][0] if blocks else within
            held, start, first = [], mark.end(), number
        held.append(line[start:end])
        if not depth and not continued:
            if text := " ".join(held).strip():
                yield "statement", text, Span(source, first, last_line=number if number > first else 0)
            held = []
    if held or blocks:
        span = Span(source, first) if held else blocks[-1][1]
        raise _bad(span, "the text is cut short: what starts here is not closed", "add the }, or save all of it again")


def _lines(source: Source, titled: bool) -> Iterator[tuple[int, str]]:
    """A title above the first command is left out, and a continued shell command is one line."""
    start = _START.search(source.text) if titled else None
    skipped = source.text.count("\n", 0, start.start()) if start else 0
    if any(re.match(r"[^#]*[{}]", line) for line in source.lines[:skipped]):
        skipped = 0
    lines = enumerate(source.lines[skipped:], source.first_line + skipped)
    for number, line in lines:
        while line.endswith("\\") and _NFT.match(line):
            line = line[:-1] + next(lines, (0, " "))[1]
        yield number, _OLD_EXTENSION.sub(_extension, line) if "# " in line else line


def _extension(found: re.Match[str]) -> str:
    name = found[1] or found[2]
    return f'xt {"target" if name.isupper() else "match"} "{name}"'


def _without_shell(line: str, span: Span) -> str:
    if line.startswith(("add ", "#")):
        return line
    if command := _NFT.match(line):
        try:
            words = shlex.split(re.sub(r"\$\{(\w+)\}", r"$\1", command[1]), comments=True)
        except ValueError:
            raise _bad(span, "a quote of this command is not closed", "keep each nft command on one line") from None
        while words and words[0].startswith("-"):
            option = words.pop(0)
            if option in ("-c", "--check"):
                return ""
            if option in ("-f", "--file") and words:
                return "" if words[0].startswith(("-", "/dev/stdin")) else f'include "{words[0]}"'
        text = " ".join(words)
        return re.split(r"\s(?:\d?>\s*[/&]|\|\||&&)", text)[0]
    if _SHELL.fullmatch(line):
        return ""
    if assignment := _ASSIGNMENT.fullmatch(line):
        return f"redefine {assignment[1]} = {assignment[assignment.lastindex or 0]}"
    return line


def _bad(span: Span, message: str, hint: str) -> BadInput:
    return BadInput(Problem(span, message, hint))
