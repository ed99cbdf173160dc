"""The sets of `ipset save`, as formulas. A set that is not given, or of a type that is not modelled, is a `Maybe`."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple, cast

from lark import Token

from ppl_compiler.model import fields as f
from ppl_compiler.model.source import BadValue, Problem, Source, Span, problem_at
from ppl_compiler.model.values import parse_mac, port_value
from ppl_compiler.readers.filters import refuse
from ppl_compiler.readers.iptables import literals
from ppl_compiler.readers.iptables.literals import Unresolved, unquote
from ppl_compiler.readers.lines import content_lines, parse_lines
from ppl_compiler.readers.netfilter.names import ICMP_MESSAGES, ICMP_TYPES
from ppl_grammars import load
from ppl_grammars.shapes import Builder, LineParser, Shape
from ppl_solvers.formula import (
    FALSE,
    TRUE,
    Formula,
    Maybe,
    Var,
    all_of,
    any_of,
    between,
    equals,
    negate,
    one_of,
    within,
)
from ppl_solvers.ranges import Range, prefixes

_EXAMPLE = "ipset save writes lines such as `create banned hash:net` and `add banned 192.0.2.0/24`"
_PARTS = ("ip", "net", "port", "mac", "iface")
_Part = tuple[int, int, int]
"""The first and last value of one part of a member, and for a port its protocol; 0 is TCP or UDP."""


class _Set(NamedTuple):
    parts: list[str]
    version: int
    options: dict[str, str]
    members: list[tuple[list[_Part], bool]]
    """Each with whether it is `nomatch`."""
    sets: list[str]
    """The members of a `list:set`."""


class IpSets:
    def __init__(self, sources: Sequence[Source], changing: Collection[str]) -> None:
        """`changing` names the sets that rules add to or delete from."""
        self._sets: dict[str, _Set] = {}
        self._unknown = set(changing)
        for source in sources:
            self._read(source)

    def _read(self, source: Source) -> None:
        parser = LineParser(load("ipset"), _words, r'(?<= )(?:"[^"]*"|[^\s"]+)')
        problems: list[Problem] = []
        for number, (verb, *words) in parse_lines(source, content_lines(source), parser, _EXAMPLE):
            try:
                self._run(verb, [word for word in words if word not in ("-exist", "-!")])
            except Unresolved:
                self._unknown.add(words[0])
            except BadValue as error:
                problems.append(problem_at(Span(source, number), error))
        refuse(problems)

    def _run(self, verb: str, words: list[str]) -> None:
        if len(words) < (1 if verb in ("flush", "-F") else 2):
            raise BadValue("the line ends too early", _EXAMPLE)
        name, *rest = words
        if any(word == "timeout" and seconds != "0" for word, seconds in pairwise(rest)):
            self._unknown.add(name)
        if verb in ("create", "-N"):
            method, _, parts = rest[0].partition(":")
            options = dict(pairwise(rest[1:])) | {"method": method}
            self._sets[name] = _Set(parts.split(","), 6 if "inet6" in rest else 4, options, [], [])
            if parts != "set" and (not set(parts.split(",")) <= set(_PARTS) or "bitmask" in rest):
                raise Unresolved
        elif name not in self._sets:
            raise BadValue(f"the set {name} has not been created", "check that the file is whole")
        elif verb in ("flush", "-F"):
            self._sets[name] = self._sets[name]._replace(members=[], sets=[])
        elif (found := self._sets[name]).parts == ["set"]:
            found.sets.append(rest[0])
        elif name not in self._unknown:
            texts = rest[0].split(",")
            if len(texts) != len(found.parts):
                if found.options["method"] == "bitmap":  # it learns the MAC address from the first packet
                    raise Unresolved
                raise BadValue(f"{rest[0]} does not fit the set {name}", f"write {','.join(found.parts)}")
            found.members.append(
                ([_part(found, *pair) for pair in zip(found.parts, texts, strict=True)], "nomatch" in rest)
            )

    def test(self, version: int, text: str) -> Formula:
        """The meaning of `--match-set NAME src,dst`."""
        name, _, flags = text.partition(" ")
        sides = [literals.keyword(side, ("src", "dst"), "src or dst") == "src" for side in flags.split(",")]
        found = self._sets.get(name)
        if found and found.sets and name not in self._unknown:
            return any_of(*(self._plain(member, version, sides, flags) for member in found.sets))
        return self._plain(name, version, sides, flags)

    def _plain(self, name: str, version: int, sides: list[bool], flags: str) -> Formula:
        found = self._sets.get(name)
        if found is None or name in self._unknown or found.sets or ("mac" in found.parts and not all(sides)):
            return Maybe(f"the ipset {name} {flags} ({'whose members can vary' if found else 'not given by --ipset'})")
        if len(sides) < len(found.parts) or (found.version != version and {"ip", "net"} & set(found.parts)):
            return FALSE
        # The most specific member decides. Without `nomatch` they all agree, and are one layer.
        layers: dict[tuple[tuple[int, ...], bool], list[list[_Part]]] = defaultdict(list)
        layered = any(excepted for _, excepted in found.members)
        for parts, excepted in found.members:
            for split in _as_prefixes(found, parts) if layered else [parts]:
                sizes = (high - low for (low, high, _), kind in zip(split, found.parts, strict=True) if kind == "net")
                layers[tuple(sizes) if layered else (), excepted].append(split)
        result = FALSE
        for key in sorted(layers, reverse=True):
            layer = _members(found.parts, sides, version, layers[key])
            result = all_of(negate(layer), result) if key[1] else any_of(layer, result)
        return result


def _words(shape: Shape) -> Builder[list[str]]:
    words = [shape.value(token, unquote) for token in cast(list[Token], shape.tree.children)]
    return lambda parts: [word(parts) for word in words]


def _as_prefixes(found: _Set, parts: list[_Part]) -> list[list[_Part]]:
    if found.parts[0] != "net":
        return [parts]
    width = f.FAMILIES[found.version].src.width
    blocks = prefixes((parts[0][:2],), width)
    return [[(low, low + (1 << width - length) - 1, 0), *parts[1:]] for low, length in blocks]


def _part(found: _Set, kind: str, text: str) -> _Part:
    if kind == "port":
        return _port(text, 0 if found.options["method"] == "bitmap" else f.TCP)
    if kind in ("mac", "iface"):
        if "physdev:" in text or (kind == "mac" and "x" in text.lower()):
            raise Unresolved
        value = parse_mac(text) if kind == "mac" else port_value(text)
        return value, value, 0
    if "-" in text:
        return *literals.address_range(text, found.version), 0
    if "netmask" in found.options and "/" not in text:
        text += "/" + found.options["netmask"]
    block = literals.block(text, found.version)
    return block.value, block.last, 0


def _port(text: str, usual: int) -> _Part:
    name, _, ports = text.rpartition(":")
    protocol = literals.protocol(name) if name else usual
    if protocol not in (f.ICMP, f.ICMPV6):
        return *literals.port_range(ports, "-"), protocol
    version = 4 if protocol == f.ICMP else 6
    if numbers := re.fullmatch(r"(\d+)/(\d+)", ports):
        kind, code = (literals.number(number, 255) for number in numbers.groups())
    elif ports in ICMP_TYPES[version] or ports in ICMP_MESSAGES[version]:
        kind, code = ICMP_MESSAGES[version].get(ports) or (ICMP_TYPES[version][ports], 0)
    else:
        raise Unresolved
    return kind << 8 | code, kind << 8 | code, protocol


def _members(kinds: list[str], sides: list[bool], version: int, members: list[list[_Part]]) -> Formula:
    """Members that differ only in their first part share one test of it."""
    family = f.FAMILIES[version]
    pairs = {"port": (f.DST_PORT, f.SRC_PORT), "mac": (f.ETH_DST, f.ETH_SRC), "iface": (f.OUT_PORT, f.IN_PORT)}
    fields = [pairs.get(kind, (family.dst, family.src))[side] for kind, side in zip(kinds, sides, strict=False)]
    groups: dict[tuple[_Part, ...], list[Range]] = defaultdict(list)
    for first, *rest in members:
        groups[tuple(rest)].append(first[:2])
    first_present = one_of(f.PROTOCOL, (f.TCP, f.UDP)) if kinds[0] == "port" else TRUE
    return any_of(
        *(
            all_of(first_present, within(fields[0], ranges), *map(_test, fields[1:], rest))
            for rest, ranges in groups.items()
        )
    )


def _test(var: Var, part: _Part) -> Formula:
    low, high, protocol = part
    if not protocol:
        return between(var, low, high)
    if protocol in (f.ICMP, f.ICMPV6):
        return all_of(equals(f.PROTOCOL, protocol), equals(f.ICMP_TYPE, low >> 8), equals(f.ICMP_CODE, low & 255))
    return all_of(equals(f.PROTOCOL, protocol), between(var, low, high) if high or protocol in (f.TCP, f.UDP) else TRUE)
