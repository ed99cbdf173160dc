"""Rules and set elements as nested tuples, each headed by the name of its rule in `nftables.lark`."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, TypeAlias

from lark import ParseTree, Token, UnexpectedInput

from ppl_compiler.model.source import BadValue, did_you_mean
from ppl_compiler.readers.lines import MAX_RULE_LENGTH
from ppl_grammars import load
from ppl_grammars.shapes import Builder, LineParser, Shape

Node: TypeAlias = Any
"""A word as written, None for what is left out, or a tuple of a kind and more nodes."""

TEMPLATE = r"\{\{\s*[A-Za-z_][\w.]*\s*\}\}"
"""A place that Jinja or the like fills in."""
# Quoted text, braces, a number or address, or the rest of an IPv6 address. One class of first characters scans fastest.
_LITERAL = (
    r'["{:\d](?:(?<=\d)(?<!\w\d)[\w./]*+|(?<=")[^"]*"|(?<=\{)[^{}]*\}(?![^{]*\})|(?<=:)[\da-f]*:[\da-f:./]*+(?!\w))'
)
_LITERAL_OR_CHAIN = r'(?<=jump |goto )[^\s",{}]+|' + _LITERAL
_PRECEDENCE = (("|", "or"), ("^", "xor"), ("&", "and"), ("<<", "lshift", ">>", "rshift"))
_PLAIN_ELEMENTS = re.compile(r"\{(?:\s*+\d[\d./]*+\s*+(?:,|(?=\})))++\s*\}")
_ELEMENT_PART = re.compile(r'"[^"]*"|[{},]')
_KEYWORDS = """accept drop reject return continue jump goto counter log limit comment masquerade redirect snat dnat vmap
    meta ct state ip ip6 saddr daddr protocol tcp udp sport dport flags icmp icmpv6 type iifname oifname mark"""


class BadSyntax(BadValue):
    def __init__(self, text: str, error: UnexpectedInput) -> None:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        words = [] if ended else text[error.pos_in_stream or 0 :].split()[:2]
        hints = [did_you_mean(word, _KEYWORDS.split()) for word in words if word not in _KEYWORDS.split()]
        message = f"{words[0][:60]} is unexpected here" if words else "the rule ends too early"
        if re.search(r"\b(accept|drop|reject|return|masquerade|(jump|goto) \S+)\s+$", text[: error.pos_in_stream]):
            hints = ["put the verdict last"]
        super().__init__(message, next(filter(None, hints), "write a rule such as: tcp dport 22 accept"))


def parse(text: str) -> tuple[Node, ...]:
    """The statements of a rule, less those that only log, count or comment."""
    if len(text) > MAX_RULE_LENGTH and len(re.sub(r"\{[^{}]*\}", "", text)) > MAX_RULE_LENGTH:
        raise BadValue(f"outside its sets, the rule is over the limit of {MAX_RULE_LENGTH} characters", "split it")
    try:
        return _parser(_LITERAL_OR_CHAIN if "jump" in text or "goto" in text else _LITERAL)(text)
    except UnexpectedInput as error:
        raise BadSyntax(text, error) from None


def is_set(node: Node) -> bool:
    return type(node) is str and node[0] == "{" and not re.fullmatch(TEMPLATE, node)


def elements(braces: str) -> Iterator[tuple[Node, Node, bool]]:
    """Each key, what it maps to, and whether a limit or quota hangs on it. Sets within the set are opened."""
    if _PLAIN_ELEMENTS.fullmatch(braces):
        yield from ((word, None, False) for word in braces[1:-1].replace(",", " ").split())
        return
    for text in _split(braces[1:-1]):
        ((_, key, *limits, data),) = parse("=" + text)
        if is_set(key):
            yield from ((inner, data or own, limited) for inner, own, limited in elements(key))
        else:
            yield key, data, bool(limits)


def show(node: Node) -> str:
    """The node in nft's words."""
    match node:
        case str():
            return " ".join(node.split())
        case ("concat" | "range" | "list" | "under" as kind, *parts):
            return {"concat": " . ", "range": "-", "list": ",", "under": " / "}[kind].join(map(show, parts))
        case ("lookup", key, source):
            return f"{show(key)} map {show(source)}"
    return " ".join(show(part) for part in node[1:] if part is not None)


def operation(bits: Node) -> tuple[Node, str, Node]:
    """The operands and sign of the operator that binds least in a "bits" node."""
    for signs in _PRECEDENCE:
        for index in range(len(bits) - 2, 0, -2):
            if bits[index] in signs:
                left, right = bits[1:index], bits[index + 1 :]
                sign = signs[signs.index(bits[index]) & ~1]
                return (
                    left[0] if len(left) == 1 else ("bits", *left),
                    sign,
                    (right[0] if len(right) == 1 else ("bits", *right)),
                )
    raise AssertionError(bits)


def _split(text: str) -> Iterator[str]:
    start = depth = 0
    for part in _ELEMENT_PART.finditer(text + ","):
        depth += (part[0] == "{") - (part[0] == "}")
        if part[0] == "," and not depth:
            if element := text[start : part.start()].strip():
                yield element
            start = part.end()


@cache
def _parser(literal: str) -> LineParser[tuple[Node, ...]]:
    # The contextual lexer would compile the long list of selectors again for each state of the parser.
    return LineParser(load("nftables", lexer="basic"), _plan, literal)


def _plan(shape: Shape) -> Builder[tuple[Node, ...]]:
    return _filler(shape, [], shape.tree)


def _filler(shape: Shape, head: list[Node], tree: ParseTree) -> Builder[tuple[Node, ...]]:
    """Builds anew only the children that hold a literal."""
    nodes = head + [_fixed(child) for child in tree.children]
    holes = [
        (index, shape.text(child) if isinstance(child, Token) else _filler(shape, [str(child.data)], child))
        for index, child in enumerate(tree.children, len(head))
        if _varies(child)
    ]

    def fill(parts: list[str]) -> tuple[Node, ...]:
        for index, builder in holes:
            nodes[index] = builder(parts)
        return tuple(nodes)

    return fill


def _fixed(child: ParseTree | Token | None) -> Node:
    if child is None or isinstance(child, Token):
        return child and (" ".join(child.split()) if child.type == "SELECTOR" else str(child))
    return (str(child.data), *map(_fixed, child.children))


def _varies(child: ParseTree | Token | None) -> bool:
    if child is None or isinstance(child, Token):
        return child is not None and (child.type in ("WORD", "IPTABLES_CHAIN") or bool(re.search(_LITERAL, child)))
    return any(map(_varies, child.children))
