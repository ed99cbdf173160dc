"""Matches: from written fields to the canonical form, and from that to formulas."""

from collections.abc import Iterable

from ppl_compiler.model import fields as f
from ppl_compiler.readers.openflow import conntrack
from ppl_compiler.readers.openflow.fields import IP_FRAG, PROTOCOLS, VARIABLES, Field, find, sharing
from ppl_compiler.readers.openflow.flows import Match, Term
from ppl_solvers.formula import Formula, Maybe, Var, all_of, any_of, equals, masked, negate, one_of

TWO_TAGS = Var("arrived with two tags", 1)
"""Open vSwitch then reads the second tag's type as the Ethernet type."""
IPV6: Term = f.ETH_TYPE, f.IPV6, 0xFFFF
FRAGMENT_HEADER = 44
"""What Open vSwitch reads as the protocol of a later IPv6 fragment."""
IS_LATER = equals(f.FRAGMENT, f.LATER_FRAGMENT)
_RANK = {var: rank for rank, var in enumerate(VARIABLES)}
_ZERO_IN_FRAGMENTS = f.SRC_PORT, f.DST_PORT, f.ICMP_TYPE, f.ICMP_CODE, f.TCP_FLAGS
_HAS_HEADER = one_of(f.FRAGMENT, (f.WHOLE, f.FIRST_FRAGMENT))
_USUAL = {test: test for test in (f.IS_IPV4, f.IS_IPV6, f.IS_ARP)}


def rank(var: Var) -> tuple[int, str]:
    return _RANK.get(var, len(_RANK)), var.name


def canonical(terms: Iterable[Term]) -> Match:
    """One term for each variable, in a fixed order. Where two give the same bits, the later counts."""
    merged: dict[Var, Term] = {}
    for var, value, mask in terms:
        _, old_value, old_mask = merged.get(var, (var, 0, 0))
        merged[var] = var, old_value & ~mask | value, old_mask | mask
    return tuple(merged[var] for var in sorted(merged, key=rank))


def expand(shorthand: str) -> list[tuple[Field, str]]:
    eth_type, protocol = PROTOCOLS[shorthand]
    return [(find("eth_type"), str(eth_type))] + [(find("nw_proto"), str(protocol))] * (protocol is not None)


def deciding(fields: list[Field]) -> list[int]:
    """The indices of the fields whose values can be another's prerequisite."""
    names = ["eth_type", "nw_proto"]
    if any(meant.needs.icmp_types for field in fields for meant in sharing(field)):
        names += "icmp_type", "icmpv6_type", "tp_src"
    return [index for index, field in enumerate(fields) if field.name in names]


def meanings(fields: list[Field], decided: dict[int, Match]) -> list[Field | None]:
    """What each written field means to the switch, or None where it lacks its protocol and so is ignored.

    `decided` has, by index, the terms of those among them that are `deciding`.
    """
    exact = {
        sharing(fields[index])[0].name: value
        for index, terms in decided.items()
        for var, value, mask in terms
        if mask == var.top
    }
    given = exact.get("eth_type"), exact.get("nw_proto"), exact.get("tp_src")
    return [next((meant for meant in sharing(field) if meant.needs.met(*given)), None) for field in fields]


def formula(term: Term, two_tags: bool = False, reads_first_fragments: bool = False) -> Formula:
    """`two_tags` says whether the pipeline sets `TWO_TAGS`."""
    var, value, mask = term
    if var is f.DST_IP or var is f.SRC_IP:
        return masked(var, value, mask)
    if not var.width:
        return Maybe(var.name)
    if var is IP_FRAG:
        bits = {f.WHOLE: 0, f.FIRST_FRAGMENT: 1, f.LATER_FRAGMENT: 3}
        return one_of(f.FRAGMENT, (kind for kind, pattern in bits.items() if pattern & mask == value))
    if var in conntrack.VARIABLES:
        return conntrack.formula(term)
    test = masked(var, value, mask)
    if var in _ZERO_IN_FRAGMENTS:
        read = _HAS_HEADER if reads_first_fragments or var is f.TCP_FLAGS else f.IS_WHOLE
        return all_of(test, read) if value else any_of(test, negate(read))
    if var is f.ETH_TYPE and two_tags:
        return any_of(test, equals(TWO_TAGS, 1)) if value == 0x8100 else all_of(test, equals(TWO_TAGS, 0))
    return _USUAL.get(test, test)


def in_ipv6(term: Term, test: Formula) -> Formula:
    """The term's formula, as it is in a flow for IPv6."""
    var, value, mask = term
    if var is not f.PROTOCOL:
        return test
    return any_of(test, IS_LATER) if FRAGMENT_HEADER & mask == value else all_of(test, negate(IS_LATER))
