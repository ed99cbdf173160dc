"""Sets of packets as boxes, which rules can match, and first-match lists that tell boxes apart."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import pairwise
from typing import TypeAlias

from ppl_compiler.model import fields as f
from ppl_solvers.budget import Undecided
from ppl_solvers.describe import formula_of
from ppl_solvers.formula import And, Formula, In, Masked, Or, Var
from ppl_solvers.layout import ranges_of
from ppl_solvers.ranges import Range, Ranges, complement, intersect, merge, prefixes
from ppl_solvers.sets import Set, Sets

Box: TypeAlias = dict[Var, Ranges]
"""A field that is left out has any value. A rule's box has one piece of each field."""
Actions: TypeAlias = frozenset[Hashable]
Rules: TypeAlias = list[tuple[Box, Actions]]
Pieces: TypeAlias = Callable[[Var, Ranges], Iterable[Range]]
"""Cuts values into those that one rule of the target can match."""
MAX_BOXES = 50_000

_PORTED = f.TCP, f.UDP, f.SCTP
PREREQUISITES: dict[Var, tuple[Var, tuple[int, ...]]] = {
    **dict.fromkeys((f.SRC_IP, f.DST_IP), (f.ETH_TYPE, (f.IPV4,))),
    **dict.fromkeys((f.SRC_IP6, f.DST_IP6), (f.ETH_TYPE, (f.IPV6,))),
    **dict.fromkeys((f.PROTOCOL, f.DSCP, f.ECN, f.TTL), (f.ETH_TYPE, (f.IPV4, f.IPV6))),
    **dict.fromkeys((f.ARP_OP, f.ARP_SPA, f.ARP_TPA), (f.ETH_TYPE, (f.ARP,))),
    **dict.fromkeys((f.SRC_PORT, f.DST_PORT), (f.PROTOCOL, _PORTED)),
    **dict.fromkeys((f.ICMP_TYPE, f.ICMP_CODE), (f.PROTOCOL, (f.ICMP, f.ICMPV6))),
    f.TCP_FLAGS: (f.PROTOCOL, (f.TCP,)),
}
"""A rule can test one of these fields only if it fixes another to one of some values."""


def boxes_in(sets: Sets, packets: Set) -> list[Box]:
    """Disjoint boxes that make up the set."""
    return _expand(formula_of(sets, packets))


def _expand(formula: Formula) -> list[Box]:
    match formula:
        case In() | Masked() if ranges := ranges_of(formula):
            return [{formula.var: ranges}]
        case Or(operands):
            return [box for operand in operands for box in _expand(operand)]
        case And(operands):
            return reduce(_product, map(_expand, operands), [{}])
    raise Undecided("an address mask with so many gaps cannot be turned into rules")


def _product(some: list[Box], others: list[Box]) -> list[Box]:
    if len(some) * len(others) > MAX_BOXES:
        raise Undecided(f"the traffic of one policy falls into over {MAX_BOXES:,} parts")
    return [one | other for one in some for other in others]


def values(box: Box, var: Var) -> Ranges:
    return box.get(var) or ((0, var.top),)


def single_values(ranges: Ranges) -> Iterator[Range]:
    return ((value, value) for low, high in ranges for value in range(low, high + 1))


def prefix_ranges(var: Var, ranges: Ranges) -> Iterator[Range]:
    return ((low, low | var.top >> length) for low, length in prefixes(ranges, var.width))


def first_matches(matches: Sequence[Box], box: Box) -> Iterator[tuple[int, Box]]:
    """Splits a box by the index of the first match that holds each part, or one past the last for none."""
    pending = [(0, box)]
    while pending:
        start, box = pending.pop()
        for index in range(start, len(matches)):
            common = {var: intersect(values(box, var), ranges) for var, ranges in matches[index].items()}
            if all(common.values()):
                for var, inside in common.items():
                    if outside := intersect(values(box, var), complement(inside, var.top)):
                        pending.append((index + 1, box | {var: outside}))
                        box = box | {var: inside}
                yield index, box
                break
        else:
            yield len(matches), box


def decision_list(cases: Rules, order: Sequence[Var], pieces: Pieces, explicit: Collection[Var] = ()) -> Rules:
    """Rules that give each packet the actions of all the cases that hold it. One that is in none may get any.

    Each field in turn is split by what remains to be done, and its largest part is left to the rules that do not test
    it. `explicit` fields, which lead the order, are tested even where that tells no cases apart.
    """
    order = [var for var in order if any(var in box for box, _ in cases)]
    if not order or (order[0] not in explicit and len({actions for _, actions in cases}) == 1):
        return [({}, frozenset().union(*(actions for _, actions in cases)))] if cases else []
    var, alike = order[0], dict[object, tuple[Rules, list[Range]]]()
    for members, ranges in _divide(cases, var).items():
        rules = decision_list([cases[index] for index in members], order[1:], pieces, explicit)
        alike.setdefault(tuple((*box.items(), actions) for box, actions in rules), (rules, []))[1].extend(ranges)
    parts = sorted(((rules, merge(ranges)) for rules, ranges in alike.values()), key=lambda part: _size(part[1]))
    rest, widest = parts[-1]
    needed = any(other in PREREQUISITES and PREREQUISITES[other][0] == var for box, _ in rest for other in box)
    rest = [] if needed or (var in explicit and widest != ((0, var.top),)) else parts.pop()[0]
    return [
        ({var: (piece,)} | box, actions)
        for rules, ranges in parts
        for piece in pieces(var, ranges)
        for box, actions in (rules[: -len(rest)] if rest and rules[-len(rest) :] == rest else rules)
    ] + rest


def _size(ranges: Ranges) -> int:
    return sum(high - low + 1 for low, high in ranges)


def _divide(cases: Rules, var: Var) -> Mapping[tuple[int, ...], list[Range]]:
    """The field's values, by the cases that hold them."""
    flips: dict[int, set[int]] = {}
    for index, (box, _) in enumerate(cases):
        for low, high in merge(values(box, var)):
            flips.setdefault(low, set()).add(index)
            flips.setdefault(high + 1, set()).add(index)
    holding: set[int] = set()
    divided: dict[tuple[int, ...], list[Range]] = {}
    for start, end in pairwise(sorted(flips)):
        if holding := holding ^ flips[start]:
            divided.setdefault(tuple(sorted(holding)), []).append((start, end - 1))
    return divided
