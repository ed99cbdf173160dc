"""The lines of `ip route`, `ip mroute` and `ip addr`, as records."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

from lark import ParseTree, Token

from ppl_compiler.model.source import BadValue
from ppl_compiler.model.values import ADDRESS_BITS, parse_address, parse_addresses, parse_number, port_value
from ppl_grammars import load
from ppl_grammars.shapes import Builder, LineParser, Parts, Shape

Address: TypeAlias = tuple[int, int]
"""IP version and value."""
Prefix: TypeAlias = tuple[int, int, int]
"""IP version, first and last address."""


class Way(NamedTuple):
    """All that a route, or one of its next hops, says besides its destination."""

    kind: str = "unicast"
    via: Address | None = None
    dev: str | None = None
    src: Address | None = None
    metric: int | None = None
    table: str = "main"
    on_link: bool = False
    version: int | None = None
    """The IP version that the options give away."""
    linkdown: bool = False
    dead: bool = False
    unmodelled: str = ""
    nexthops: tuple[Way, ...] = ()


class RouteLine(NamedTuple):
    prefix: Prefix | None
    """None for `default`."""
    way: Way


class Multicast(NamedTuple):
    source: Address
    group: Address
    incoming: str
    outgoing: tuple[str, ...]


class Interface(NamedTuple):
    """Without a name, the addresses belong to the interface above."""

    name: str | None
    addresses: tuple[tuple[Address, Prefix], ...]


Line: TypeAlias = RouteLine | Way | Multicast | Interface
_LITERAL = r"(?<=dev )\S+|(?<!\S)(?:[\da-f]*:[\da-f]*:|\d+(?![\d:]))[^\s,)]*"
_TABLES = {"254": "main", "255": "local"}


def parse_prefix(text: str) -> Prefix | None:
    if text.lower() in ("default", "all", "any"):
        return None
    address, slash, length = text.partition("/")
    if slash and ":" not in address:
        address += ".0" * (3 - address.count("."))  # ip takes 10/8
    version, value, mask = addresses = parse_addresses(address + slash + length)
    free = addresses.last - value
    if free & free + 1:
        raise BadValue(f"the mask of {text} is no prefix", "write a length such as /24")
    return version, value, value | mask ^ (1 << ADDRESS_BITS[version]) - 1


def _own_address(text: str) -> tuple[Address, Prefix]:
    version, first, _ = subnet = parse_addresses(text)
    return parse_address(text.partition("/")[0]), (version, first, subnet.last)


def _port(text: str) -> str:
    port_value(text)
    return text


def _interface_name(text: str) -> str:
    return _port(text.removesuffix(":").partition("@")[0])


def _metric(text: str) -> int:
    return 2**32 - 1 if text == "-1" else parse_number(text, 2**32 - 1, "metric")


_SETTINGS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "dev": ("dev", _port),
    "src": ("src", parse_address),
    **dict.fromkeys(("metric", "preference", "priority"), ("metric", _metric)),
    **dict.fromkeys(("table", "vrf"), ("table", lambda text: _TABLES.get(text, text.lower()))),
    **dict.fromkeys(("proto", "protocol"), ("on_link", lambda text: text.lower() in ("kernel", "2"))),
    "scope": ("on_link", lambda text: text.lower() in ("link", "253")),
    "pref": ("version", lambda _: 6),
    "from": ("unmodelled", lambda _: "a route that depends on the source"),
    **dict.fromkeys(("tos", "dsfield"), ("unmodelled", lambda _: "a route that depends on the type of service")),
}


def _constant(value: object) -> Builder[Any]:
    return lambda _: value


def _way(shape: Shape, tree: ParseTree) -> Builder[Way]:
    options: dict[str, Builder[Any]] = {}
    nexthops: list[Builder[Way]] = []
    child: Any
    for child in tree.children:
        match child.type if isinstance(child, Token) else child.data:
            case "KIND":
                options["kind"] = _constant(child.lower())
            case "FLAG" if child.lower() in Way._fields:
                options[child.lower()] = _constant(True)
            case "ENCAPSULATION":
                options["unmodelled"] = _constant("encap")
            case "via":
                options["via"] = shape.value(child.children[-1], parse_address)
                if len(child.children) == 2:
                    options["version"] = _constant(4)  # only IPv4 routes can have a gateway of another family
            case "setting" if child.children[0].lower() in _SETTINGS:
                name, convert = _SETTINGS[child.children[0].lower()]
                options[name] = shape.value(child.children[1], convert)
            case "nexthop":
                nexthops.append(_way(shape, child))
    options["nexthops"] = lambda parts: tuple(nexthop(parts) for nexthop in nexthops)
    return lambda parts: Way(**{name: option(parts) for name, option in options.items()})


def _plan(shape: Shape) -> Builder[Line]:
    def values(kind: str, convert: Callable[[str], Any]) -> Builder[tuple[Any, ...]]:
        tokens: Any = shape.tree.scan_values(lambda token: isinstance(token, Token) and token.type.endswith(kind))
        builders = [shape.value(token, convert) for token in tokens]
        return lambda parts: tuple(builder(parts) for builder in builders)

    tree: Any = shape.tree.children[0] if shape.tree.children else shape.tree
    if tree.data == "nexthop":
        return _way(shape, tree)
    if tree.data == "route":
        prefix, way = values("DESTINATION", parse_prefix), _way(shape, tree)
        return lambda parts: RouteLine(prefix(parts)[0], way(parts))
    if tree.data == "multicast":
        ends, incoming, outgoing = values("ADDRESS", parse_address), values("WORD", _port), values("OUTGOING", _port)

        def multicast(parts: Parts) -> Line:
            source, group = ends(parts)
            if source[0] != group[0]:
                raise BadValue("the source and the group mix IPv4 and IPv6")
            return Multicast(source, group, incoming(parts)[0], outgoing(parts))

        return multicast
    names, addresses = values("NAME", _interface_name), values("ADDRESS", _own_address)
    return lambda parts: Interface(next(iter(names(parts)), None), addresses(parts))


@cache
def line_parser() -> LineParser[Line]:
    return LineParser(load("routes"), _plan, _LITERAL)
