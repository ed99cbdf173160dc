"""What the origin's file says about packets, and whether it speaks of nodes that only the other domain can name."""

from collections.abc import Iterator
from typing import NamedTuple

from ppl_compiler.checks.network.scope import scope
from ppl_compiler.model import fields as f
from ppl_compiler.model.ctl import Ctl
from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import Subject
from ppl_compiler.model.network import Network
from ppl_compiler.model.policies import Nodes, Pattern
from ppl_compiler.model.routes import Demands
from ppl_compiler.model.source import Span
from ppl_compiler.model.vocabulary import DAY, TIME, Untied
from ppl_compiler.readers.ppl.names import Names
from ppl_solvers.formula import FALSE, TRUE, Atom, Formula, Maybe, all_of, rewrite
from ppl_solvers.points import Points


class Claim(NamedTuple):
    subject: Subject
    code: str
    """Of the finding that would break it."""
    pattern: Pattern
    packets: Formula
    """Those that matter where the pattern begins."""
    inside: bool = False
    """Whether any sender of the other domain, named or not, can break it by getting a packet delivered."""


def claims(network: Network) -> Iterator[Claim]:
    document = network.document

    def everywhere(name: str, span: Span, code: str, inside: bool = True) -> Claim:
        return Claim(Subject(name, span), code, Pattern((None,), "*", span), network.ip_packets, inside)

    yield from (everywhere(each.rules.name, each.span, "bypass") for each in document.firewalls if not each.bindings)
    yield from (everywhere(each.name, each.span, "slice-leak") for each in document.slices)
    yield from (everywhere(each.id, each.span, "policy-violation", inside=False) for each in document.assertions)
    if document.default_deny:
        yield everywhere("default", document.default_deny, "policy-violation")
    if not document.policies:
        yield everywhere("", Span(document.source, 1), "loop", inside=False)
    demands = Demands(document.topology, Points(document.vocabulary.universe).exist)
    for policy in document.policies:
        about = Subject(policy.id, policy.span), "policy-violation"
        restricts = policy._replace(values=()).restricts
        for pattern in policy.patterns if restricts or policy.reachable else ():
            inside = restricts and is_open(document, pattern.items[0])
            yield Claim(*about, pattern, _packets(network, policy.traffic), inside)
        for demand in demands.of(policy):
            pattern, packets = demand.pattern, _packets(network, demand.traffic)
            yield Claim(*about, pattern, packets)
            if policy.replies:
                yield Claim(*about, pattern._replace(items=pattern.items[::-1]), rewrite(packets, _swap))


def is_open(document: Document, item: Nodes | None) -> bool:
    """Whether it also matches nodes that the file does not declare, as `*`, `!N` and `hosts` do."""
    assert isinstance(document.names, Names)
    places = document.names.places.declared
    if item is None or item.text.startswith("!"):
        return True
    zones = [item.text.lower()] if item.each else []
    for zone in zones:
        zones += {member.key for member in places[zone].body or () if "zone" in places[member.key].kind} - {*zones}
    return "hosts" in zones


def at_unnamed_sender(document: Document, formula: Ctl, named: frozenset[str]) -> bool | None:
    """Its value where packets start at a node that is not `named`. None where that hangs on the node or the packet."""
    values = {at_unnamed_sender(document, operand, named) for operand in formula.operands}
    match formula.operator:
        case "at" if formula.nodes and formula.nodes.names <= named and not is_open(document, formula.nodes):
            return False
        case "not" if None not in values:
            return False in values
        case "and" | "or" if (decisive := formula.operator == "or") in values or None not in values:
            return decisive if decisive in values else not decisive
    return None


def _packets(network: Network, traffic: Formula) -> Formula:
    """At any day and time. A policy that is not tied to headers stays unchecked, so it needs nothing."""

    def timeless(atom: Atom, positive: bool) -> Formula:
        return (TRUE if positive else FALSE) if getattr(atom, "var", None) in (DAY, TIME) else atom

    try:
        packets = network.document.vocabulary.on_packets(rewrite(traffic, timeless))
    except Untied:
        return FALSE
    family = rewrite(scope(network, packets), lambda atom, _: atom if getattr(atom, "var", 0) == f.ETH_TYPE else TRUE)
    return all_of(packets, family)


def _swap(atom: Atom, _: bool) -> Formula:
    return atom if isinstance(atom, Maybe) else atom._replace(var=f.MIRRORED.get(atom.var, atom.var))
