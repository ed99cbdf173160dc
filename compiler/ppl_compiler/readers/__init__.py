"""Text to model. Each format is a package with a `SIGNATURE` to know it by, and a `reader` module with `read`."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from ppl_compiler.model.source import BadInput, Problem, Source, Span, did_you_mean

if TYPE_CHECKING:
    from ppl_compiler.model.document import Document
    from ppl_compiler.model.tables import RuleSet
    from ppl_solvers.ranges import Ranges

FIREWALL_FORMATS = ("iptables", "nftables", "cisco", "juniper", "aws", "floodlight", "table")
FLOW_FORMATS = ("openflow", "controllers")
ROUTE_FORMATS = ("routes",)
FORMATS = ("ppl", "verefoo", *FIREWALL_FORMATS, *FLOW_FORMATS, *ROUTE_FORMATS)
SEARCHED = 2**26
_LONGEST_MATCH = 2**12
_WINDOWS = 0, 2**12, 2**15, 2**18, 2**20, 2**22, SEARCHED
"""Most files show their format at once, but a router's filters may follow megabytes of prefix lists."""


class Context(NamedTuple):
    """What a reader may need besides the text."""

    name: str
    """The name that PPL gives the table or its device, or else the file's stem. Rule ids may start with it."""
    ipsets: Sequence[Source] = ()
    switch: str | None = None
    """The switch to take from a file that may hold the flows of several."""
    destinations: Callable[[Source], "Ranges | None"] = lambda _: None
    """The IPv4 destinations that matter in a table. Entries for others may be left out, but not the first of a kind."""


def detect(source: Source, among: Iterable[str] = FORMATS) -> str | None:
    """The format whose signature comes first in the text.

    The search is many times faster where each alternative starts with a fixed sign. So a signature may write `\\n` for
    `^`: the first line is given one too.
    """
    signatures = {name: import_module(f"{__name__}.{name}").SIGNATURE for name in among}
    for searched, end in pairwise(_WINDOWS):
        text = "\n" + source.text[:end].replace("\xa0", " ")  # as pasted from a web page
        start = text.rfind("\n", 0, max(searched - _LONGEST_MATCH, 1))
        found = {
            name: match.start()
            for name, signature in signatures.items()
            if (match := re.compile(signature, re.MULTILINE | re.IGNORECASE).search(text, start))
        }
        if found or end >= len(source.text) or "\0" in text:
            break
    return min(found, key=found.__getitem__, default=None)


def read(source: Source, format: str | None = None, ipsets: Sequence[Source] = ()) -> "Document | RuleSet":
    """Reads a file of any format. Raises `BadInput`."""
    if format is None and source.path.lower().endswith(".ppl"):
        format = detect(source, ["ppl"]) or detect(source) or "ppl"
    format = format or _required_format(source, FORMATS)
    if format not in FORMATS:
        hint = did_you_mean(format, FORMATS) or f"use one of {', '.join(FORMATS)}"
        raise BadInput(Problem(None, f"{format} is not an input format", hint))
    stem = os.path.splitext(os.path.basename(source.path))[0]
    return _read(format, source, Context(stem.strip("<>"), ipsets))


def read_rules(source: Source, among: Sequence[str], context: Context) -> "RuleSet":
    """Reads a table that PPL binds, in one of the formats that fit its `define`."""
    return _read(among[0] if len(among) == 1 else _required_format(source, among), source, context)  # type: ignore[return-value]


def _read(format: str, source: Source, context: Context) -> "Document | RuleSet":
    model: Document | RuleSet = import_module(f"{__name__}.{format}.reader").read(source, context)
    return model


def _required_format(source: Source, among: Sequence[str]) -> str:
    if format := detect(source, among):
        return format
    start = Span(source, source.first_line)
    if re.fullmatch(r"(?:\s++|(?:#|//|!).*+|(?s:/\*.*?\*/))*+", source.text):
        raise BadInput(Problem(start, "there is nothing here but blank lines and comments", "check what wrote it"))
    hint = f"the formats are {', '.join(among)}; force one with --input-format to see what it lacks"
    raise BadInput(Problem(start, "cannot tell the format of this text", hint))
