"""What the `from` of a term matches."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple, cast

from lark import Token, Tree, UnexpectedInput

import ppl_grammars
from ppl_compiler.model import fields as f
from ppl_compiler.model.source import BadValue, did_you_mean
from ppl_compiler.model.values import Addresses, parse_addresses
from ppl_compiler.readers import filters
from ppl_compiler.readers.filters import DESTINATION, SOURCE, named_number
from ppl_compiler.readers.juniper import names
from ppl_compiler.readers.juniper.statements import Words
from ppl_grammars.shapes import Builder, LineParser, Shape
from ppl_solvers.formula import FALSE, Formula, Maybe, Var, all_of, any_of, equals, masked, negate, within
from ppl_solvers.ranges import Range, Ranges, complement, intersect, merge

MAX_FLAGS_LENGTH = 200
_REMEMBERED = 2**14
_LATER = equals(f.FRAGMENT, f.LATER_FRAGMENT)
_OFFSET = Var("fragment offset", 13)
_BOTH = SOURCE, DESTINATION
_SIDES: dict[str, tuple[int, ...]] = {
    "address": _BOTH, "source-address": (SOURCE,), "destination-address": (DESTINATION,),
    "prefix-list": _BOTH, "source-prefix-list": (SOURCE,), "destination-prefix-list": (DESTINATION,),
}  # fmt: skip
_PLAIN = "source-address", "destination-address"
_FIELDS = {
    "protocol": f.PROTOCOL, "next-header": f.PROTOCOL, "payload-protocol": f.PROTOCOL, "port": f.DST_PORT,
    "source-port": f.SRC_PORT, "destination-port": f.DST_PORT, "icmp-type": f.ICMP_TYPE, "icmp-code": f.ICMP_CODE,
    "dscp": f.DSCP, "traffic-class": f.DSCP, "precedence": f.DSCP, "ttl": f.TTL, "hop-limit": f.TTL,
    "packet-length": f.LENGTH, "fragment-offset": _OFFSET,
}  # fmt: skip
_FLAG_EXPRESSIONS = {"tcp-established": "ack | rst", "tcp-initial": "syn & !ack"}
_FRAGMENTS = {"is-fragment": _LATER, "first-fragment": equals(f.FRAGMENT, f.FIRST_FRAGMENT)}
_KEYWORDS = (*_SIDES, *_FIELDS, *_FLAG_EXPRESSIONS, *_FRAGMENTS, "tcp-flags")

Prefix = Addresses | Maybe
PrefixLists = Mapping[str, list[Prefix]]


class Condition(NamedTuple):
    """Those of one term with the same `key` form one set of values."""

    key: str | tuple[int, ...]
    excepted: bool
    values: tuple[Prefix | Range | Formula, ...]
    alone: Formula | None = None
    """Its match where the term has no other of its key, if that is known already."""


def prefix(text: str) -> Prefix:
    """Junos lets the last octets go unsaid, as in 10/8."""
    if filters.is_blanked(text):
        return Maybe(f"the blanked address {text}")
    address, slash, length = text.partition("/")
    unsaid = 3 - address.count(".") if address.replace(".", "").isdecimal() else 0
    return parse_addresses(address + ".0" * unsaid + slash + length)


class Conditions:
    """Reads the conditions of one IP version's terms."""

    def __init__(self, version: int, prefix_lists: PrefixLists, aliases: dict[str, int]) -> None:
        self.code_points = filters.DSCP_NAMES | aliases
        self.version, self.prefix_lists = version, prefix_lists
        self.names = {
            f.PROTOCOL: names.PROTOCOLS, f.SRC_PORT: names.PORTS, f.DST_PORT: names.PORTS,
            f.ICMP_TYPE: names.ICMP_TYPES[version], f.ICMP_CODE: names.ICMP_CODES[version],
        }  # fmt: skip
        self._parser = LineParser(ppl_grammars.load("juniper"), self._plan, _LITERAL)
        self.parse = lru_cache(_REMEMBERED)(self._parse)
        self._test = lru_cache(_REMEMBERED)(self._combined)

    def match(self, conditions: Iterable[Condition]) -> Formula:
        sets: dict[str | tuple[int, ...], list[Condition]] = {}
        for condition in conditions:
            sets.setdefault(condition.key, []).append(condition)
        tests = [(len(alike) == 1 and alike[0].alone) or self._test(*alike) for alike in sets.values()]
        return all_of(f.FAMILIES[self.version].test, *tests)

    def _parse(self, words: Words) -> list[Condition]:
        if len(words) == 2 and words[0] in _PLAIN and self.version == 4:  # what big filters are made of
            key = _SIDES[words[0]]
            if block := filters.in_ipv4_prefix(key[0], words[1]):
                first, last = block.ranges[0]
                return [Condition(key, False, (Addresses(4, first, first ^ last ^ 0xFFFFFFFF),), block)]
        try:
            conditions = self._parser(" ".join(words))
        except UnexpectedInput:
            raise BadValue(f"cannot read `{' '.join(words)}`", "write a condition and a value or [ values ]") from None
        return [each if type(each.key) is tuple else each._replace(alone=self._combined(each)) for each in conditions]

    def _plan(self, shape: Shape) -> Builder[list[Condition]]:
        plans = [
            self._condition(shape, cast(list[Token], item.children))
            for item in cast(list[Tree[Token]], shape.tree.children)
        ]
        return lambda parts: [plan(parts) for plan in plans]

    def _condition(self, shape: Shape, tokens: list[Token]) -> Builder[Condition]:
        keyword, excepted = tokens[0].lower(), tokens[-1].type == "EXCEPT"
        texts = [shape.text(token) for token in tokens[1 : len(tokens) - excepted]]
        if keyword.endswith("-except") and keyword.removesuffix("-except") in _FIELDS.keys() - {"port"}:
            keyword, excepted = keyword.removesuffix("-except"), True
        keyword = keyword.removeprefix("ip-") if keyword.removeprefix("ip-") in _KEYWORDS else keyword
        if keyword in _FRAGMENTS or keyword in _FLAG_EXPRESSIONS:
            flag = Condition(keyword, False, (_FRAGMENTS.get(keyword) or _tcp_flags(_FLAG_EXPRESSIONS[keyword]),))
            return lambda _: flag
        if keyword not in _KEYWORDS:
            _refuse_misspelling(keyword)
            written = shape.text(tokens[0])
            return lambda parts: Condition(keyword, False, (Maybe(written(parts)),))
        if not texts:
            raise BadValue(f"{keyword} has no value", "add one")
        key, convert = _SIDES.get(keyword, keyword), self._converter(keyword)
        return lambda parts: Condition(key, excepted, tuple([v for text in texts for v in convert(text(parts))]))

    def _converter(self, keyword: str) -> Callable[[str], Iterable[Prefix | Range | Formula]]:
        if keyword.endswith("prefix-list"):
            return self._prefix_list
        if keyword in _SIDES:
            return self._address
        if keyword == "tcp-flags":
            return lambda text: [_tcp_flags(text.strip('"'))]
        if keyword == "precedence":
            return lambda text: [(low * 8, high * 8 + 7) for low, high in _span(text, names.PRECEDENCES, 7, keyword)]
        var = _FIELDS[keyword]
        if var is f.DSCP:
            return lambda text: _span(text, self.code_points, var.top, keyword)
        return lambda text: _span(text, self.names.get(var, {}), var.top, keyword)

    def _address(self, text: str) -> list[Prefix]:
        if isinstance(found := prefix(text), Addresses) and found.version != self.version:
            raise BadValue(f"{text} is IPv{found.version} in an IPv{self.version} filter", "check the filter's family")
        return [found]

    def _prefix_list(self, name: str) -> list[Prefix]:
        if name not in self.prefix_lists:
            return [Maybe(f"the undefined prefix list {name}")]
        own = [item for item in self.prefix_lists[name] if isinstance(item, Maybe) or item.version == self.version]
        return own or [Maybe(f"the prefix list {name}, with no IPv{self.version} prefix,")]

    def _combined(self, *alike: Condition) -> Formula:
        key = alike[0].key
        if isinstance(key, tuple):
            entries = [(cast(Prefix, value), item.excepted) for item in alike for value in item.values]
            tests = [_longest_match(filters.ADDRESS_FIELDS[self.version][side], entries) for side in key]
            return any_of(*tests) if tests[1:] else tests[0]
        if key not in _FIELDS:
            return cast(Formula, alike[-1].values[-1])
        var = _FIELDS[key]
        wanted, unwanted = (
            [cast(Range, v) for item in alike if item.excepted is no for v in item.values] for no in (False, True)
        )
        ranges = merge(wanted or [(0, var.top)])
        if unwanted:
            ranges = intersect(ranges, complement(merge(unwanted), var.top))
        if var == _OFFSET:
            later = intersect(ranges, ((1, var.top),))
            some = _LATER if later == ((1, var.top),) else all_of(_LATER, Maybe(str(key))) if later else FALSE
            return any_of(negate(_LATER) if ranges and ranges[0][0] == 0 else FALSE, some)
        return any_of(within(f.SRC_PORT, ranges), within(var, ranges)) if key == "port" else within(var, ranges)


_LITERAL = r'"[^"]*"|(?<=list )[^\s\[]+|(?<!\S)(?:\d|[a-f\d]*:)[^\s\]]*'


def _refuse_misspelling(keyword: str) -> None:
    from difflib import get_close_matches

    if near := get_close_matches(keyword, [k for k in _KEYWORDS if abs(len(k) - len(keyword)) < 2], cutoff=0.85):
        raise BadValue(f"{keyword} is not a match condition", did_you_mean(keyword, near))
    if not re.fullmatch(r"[a-z][a-z\d-]*", keyword):
        raise BadValue(f"unexpected {keyword}", "put several values in [ ]")


def _span(text: str, known: dict[str, int], top: int, what: str) -> list[Range]:
    if text.lower() in known:
        return [(known[text.lower()],) * 2]
    for dash in re.finditer("-", text):
        low, high = text[: dash.start()], text[dash.end() :]
        if all(end[:1].isdigit() or end in known for end in (low, high)):
            return [
                filters.checked_range(named_number(low, known, top, what), named_number(high, known, top, what), text)
            ]
    return [(named_number(text, known, top, what),) * 2]


def _longest_match(var: Var, entries: list[tuple[Prefix, bool]]) -> Formula:
    """The longest prefix that holds an address decides, by whether it is excepted. Without one there is no match."""
    if len(entries) == 1 and isinstance(only := entries[0][0], Addresses) and not entries[0][1]:
        return masked(var, only.value, only.mask)
    known = [(item, excepted) for item, excepted in entries if isinstance(item, Addresses)]
    if not any(excepted for _, excepted in entries):
        match = filters.union([masked(var, item.value, item.mask) for item, _ in known])
    elif any(item.last - item.value & item.last - item.value + 1 for item, _ in known):
        return Maybe("except beside a mask that is no prefix")
    else:
        ranges: Ranges = ()
        known.sort(key=lambda entry: (entry[0].mask, entry[1]))
        for excepted, run in groupby(known, key=lambda entry: entry[1]):
            spans = merge((item.value, item.last) for item, _ in run)
            ranges = intersect(ranges, complement(spans, var.top)) if excepted else merge(ranges + spans)
        match = within(var, ranges)
    for item, excepted in entries:
        if isinstance(item, Maybe):
            match = all_of(match, item) if excepted else any_of(match, item)
    return match


@lru_cache(256)
def _tcp_flags(text: str) -> Formula:
    def formula(tree: Tree[Token]) -> Formula:
        if tree.data == "bits":
            word = str(tree.children[0])
            bits = named_number(word, names.TCP_FLAGS, 255, "TCP flag")
            return masked(f.TCP_FLAGS, bits, bits)
        operands = [formula(cast(Tree[Token], child)) for child in tree.children]
        return (
            negate(operands[0]) if tree.data == "negation" else (all_of if tree.data == "both" else any_of)(*operands)
        )

    if len(text) > MAX_FLAGS_LENGTH:
        raise BadValue(f"tcp-flags is over the limit of {MAX_FLAGS_LENGTH} characters", "simplify it")
    for alias, expression in _FLAG_EXPRESSIONS.items():
        text = text.replace(alias, f"({expression})")
    try:
        return formula(ppl_grammars.load("juniper_flags").parse(text))
    except UnexpectedInput:
        raise BadValue(f"{text} is not an expression of TCP flags", 'write one such as "syn & !ack"') from None
