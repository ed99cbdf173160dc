"""Comparisons and set lookups as formulas."""

import operator
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.source import BadValue
from ppl_compiler.readers.filters import CARRIES_PORTS, union
from ppl_compiler.readers.netfilter import conntrack, matches
from ppl_compiler.readers.nftables.selectors import NotModelled, Selector, selector
from ppl_compiler.readers.nftables.syntax import Node, operation, show
from ppl_solvers.formula import (
    FALSE,
    TRUE,
    Formula,
    In,
    Maybe,
    Or,
    all_of,
    any_of,
    conjuncts,
    masked,
    negate,
    within,
)
from ppl_solvers.ranges import Range, Ranges, complement, contains, intersect, merge, prefixes

_ARITHMETIC = {"|": operator.or_, "&": operator.and_, "^": operator.xor, "<<": operator.lshift, ">>": operator.rshift}
_RAW_HEADER = all_of(negate(CARRIES_PORTS), Maybe("th port of a protocol other than TCP, UDP or SCTP"))
_ORIGINAL = frozenset(conntrack.ORIGINAL.values())


class Key(NamedTuple):
    """The left side of a match: `selector & mask ^ flip`."""

    text: str
    selector: Selector
    mask: int
    flip: int = 0

    @property
    def top(self) -> int:
        return (1 << self.selector.width) - 1

    def values(self, node: Node) -> Range:
        """Of a word, a range or a constant expression."""
        read = self.selector.read
        if read is None or node[0] == "{":
            raise NotModelled
        if type(node) is str:
            return read(node.strip('"'))
        match node:
            case ("range", first, last):
                low, high = self.values(first)[0], self.values(last)[1]
                if low > high:
                    raise BadValue(f"{show(node)} is an empty range", "put the lower end first")
                return low, high
            case ("under", str(address), str(length)):
                return self.values(address.strip('"') + "/" + length)
            case ("list", *words) if self.selector.flags:
                value = sum({self.number(word) for word in words})
            case ("bits", *_):
                left, sign, right = operation(node)
                amount = self.number(right)
                value = _ARITHMETIC[sign](self.number(left), min(amount, 128) if len(sign) == 2 else amount) & self.top
            case _:
                raise BadValue(f"{show(node)} is not a value of {self.text}", "write several values as { a, b }")
        return value, value

    def number(self, node: Node) -> int:
        low, high = self.values(node)
        if low != high or node[0] == "field":
            raise NotModelled
        return low

    def test(self, ranges: Ranges, text: str) -> Formula:
        """That the key is in the ranges, given the guard. `text` says so in words."""
        var, offset = self.selector.var, self.selector.offset
        if var is None:
            return self._by_cases(ranges, text)
        if self.mask == var.top and not self.flip:
            test = within(var, ((low + offset, min(high + offset, var.top)) for low, high in ranges))
        elif offset:
            return Maybe(text)
        else:
            blocks = (
                (value ^ self.flip, self.top ^ self.top >> n) for value, n in prefixes(ranges, self.selector.width)
            )
            test = union(
                masked(var, value, bits & self.mask) for value, bits in blocks if not value & bits & ~self.mask
            )
        if var in _ORIGINAL:
            return conntrack.original(test, text)
        return Or((all_of(CARRIES_PORTS, test), _RAW_HEADER)) if self.text.startswith("th ") else test

    def _by_cases(self, ranges: Ranges, text: str) -> Formula:
        kinds: dict[bool | None, list[Formula]] = {True: [], False: [], None: []}
        for kind, values in self.selector.cases:
            answers = {contains(ranges, value & self.mask ^ self.flip) for value in values}
            kinds[answers.pop() if len(answers) == 1 else None].append(kind)
        if self.text.startswith("fib") and len(kinds[True]) > len(kinds[False]):
            return negate(union(kinds[False]))
        return any_of(union(kinds[True]), all_of(union(kinds[None]), Maybe(text)))

    def among(self, nodes: Iterable[Node], negated: bool = False) -> Formula:
        """That the key is one of the values, or none of them, given the guard."""
        known: list[Range] = []
        unknown: list[Formula] = []
        for node in nodes:
            try:
                known.append((0, self.top) if node == "*" and self.selector.read else self.values(node))
            except NotModelled:
                unknown.append(TRUE if node == "*" else self.guess(node))
        ranges = merge(known)
        text = f"{self.text} {', '.join(str(low) if low == high else f'{low}-{high}' for low, high in ranges[:9])}"
        if not negated:
            return any_of(self.test(ranges, text) if known else FALSE, *unknown)
        if not known:
            outside = TRUE
        elif self.selector.var in _ORIGINAL or (self.selector.var and self.mask != self.selector.var.top):
            outside = negate(self.test(ranges, text))
        else:
            outside = self.test(complement(ranges, self.top), f"not {text}")
        return all_of(outside, *map(negate, unknown))

    def guess(self, node: Node) -> Formula:
        word = show(node).replace('"', "")
        match self.text:
            case "pkttype":
                return matches.packet_type(word)
            case "skuid" | "skgid" as kind:
                return matches.owner(kind[2:], word)
        return Maybe(f"{self.text} {word}")


@lru_cache(maxsize=4096)
def key_of(node: Node) -> Key:
    if node[0] == "field":
        found = selector(" ".join(node[1].split()))
        return Key(show(node).removeprefix("meta "), found, (1 << found.width) - 1)
    left, sign, right = operation(node)
    key = key_of(left)._replace(text=show(node).removeprefix("meta "))
    try:
        if len(sign) == 2 or "field" in str(right) or key.selector.var in (f.IN_PORT, f.OUT_PORT):
            raise NotModelled
        value = key.number(right)
    except NotModelled:
        return Key(key.text, Selector(key.selector.guard), 0)
    if sign == "&":
        return key._replace(mask=key.mask & value, flip=key.flip & value)
    if sign == "|":
        return key._replace(mask=key.mask & ~value, flip=key.flip | value)
    return key._replace(flip=key.flip ^ value)


def keys_of(node: Node) -> list[Key]:
    return [key_of(part) for part in (node[1:] if node[0] == "concat" else (node,))]


def guard_of(node: Node) -> Formula:
    return all_of(*(key.selector.guard for key in keys_of(node)))


def member(left: Node, elements: Sequence[Node], negated: bool = False) -> Formula:
    """That the key is one of the elements, or none of them, given its guard."""
    keys = keys_of(left)
    if len(keys) == 1:
        return keys[0].among(elements, negated)
    firsts: dict[tuple[Node, ...], list[Node]] = {}
    for element in elements:
        parts = ("*",) * len(keys) if element == "*" else element[1:] if element[0] == "concat" else ()
        if len(parts) != len(keys):
            raise BadValue(f"{show(element)} does not have the {len(keys)} parts of {show(left)}", "join them with .")
        firsts.setdefault(parts[1:], []).append(parts[0])
    rows = (
        all_of(keys[0].among(first), *(key.among([part]) for key, part in zip(keys[1:], rest, strict=True)))
        for rest, first in firsts.items()
    )
    found = any_of(*map(settled, rows))
    return negate(found) if negated else found


def compare(left: Node, sign: str | None, right: Node) -> Formula:
    """A match against anything but a set, given the guard. `sign` is None where no operator is written."""
    if left[0] == "concat":
        return member(left, [right], sign == "!=")
    key = key_of(left)
    if key.text.startswith("ct status"):
        return _status(key, sign, right)
    if key.text == "fib saddr . iif oif" and sign in (None, "==", "!=") and right in ("0", "missing", "exists"):
        return matches.NO_WAY_BACK if (right == "exists") == (sign == "!=") else negate(matches.NO_WAY_BACK)
    try:
        if right[0] == "under" and key.selector.flags:
            key, right, sign = key._replace(mask=key.mask & key.number(right[2])), right[1], sign or "=="
        if sign == "!" or (sign is None and key.selector.flags and left[0] == "field" and right[0] != "range"):
            return key._replace(mask=key.mask & key.number(right)).among(["0"], negated=sign is None)
        if sign in (None, "==", "!="):
            return key.among([right], sign == "!=")
        value = key.number(right)
    except NotModelled:
        return Maybe(f"{key.text} {sign or '=='} {show(right)}")
    low, high = {"<": (0, value - 1), "<=": (0, value), ">": (value + 1, key.top), ">=": (value, key.top)}[sign or ""]
    return key.test(merge([(low, high)]), f"{key.text} {sign} {value}")


def is_plain(key: Key) -> bool:
    """Whether a match on one value is no more than a range of one variable."""
    found = key.selector
    special = found.flags or found.offset or found.var in _ORIGINAL or key.text.startswith("th ")
    return found.var is not None and key.mask == found.var.top and not key.flip and not special


def _status(key: Key, sign: str | None, right: Node) -> Formula:
    words = tuple(re.split(r",| \| | or ", show(right)))
    bits = {"snat": "src", "dnat": "dst", "0x10": "src", "0x20": "dst"}
    mask = key.text.removeprefix("ct status").replace("&", "").replace("and", "").strip()
    if mask in bits and right in (mask, "0", "0x0") and sign in (None, "==", "!="):
        words, sign, mask = (mask,), None if (right == mask) == (sign != "!=") else "!", ""
    if mask or sign not in (None, "!"):
        return Maybe(f"{key.text} {sign or '=='} {show(right)}")
    sides = (bits.get(word) for word in words)
    tests = (
        conntrack.was_translated("src" if side == "src" else "dst") if side else Maybe(f"ct status {word}")
        for side, word in zip(sides, words, strict=True)
    )
    return negate(any_of(*tests)) if sign else any_of(*tests)


def settled(formula: Formula) -> Formula:
    """Makes `th sport` and `th dport` exact where the same conjunction names protocols that have ports."""
    parts = conjuncts(formula)
    assert isinstance(CARRIES_PORTS, In)
    if not any(
        type(p) is In and p.var == f.PROTOCOL and intersect(p.ranges, CARRIES_PORTS.ranges) == p.ranges for p in parts
    ):
        return formula
    return all_of(*(p.operands[0] if type(p) is Or and p.operands[-1:] == (_RAW_HEADER,) else p for p in parts))
