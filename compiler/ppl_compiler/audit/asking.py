"""Works out what the origin must ask. Of its policies only the union of their traffic is given away."""

from collections.abc import Collection, Iterator

from ppl_compiler.audit.following import after, follow, only, steps_from
from ppl_compiler.audit.joined import Joined, own_nodes
from ppl_compiler.audit.matches import MatchWriter, Record
from ppl_compiler.audit.request import Border, question_record
from ppl_compiler.checks.network.analysis import Analysis, scope
from ppl_compiler.model import fields as f
from ppl_compiler.model.document import Document
from ppl_compiler.model.network import Network, shown_port
from ppl_compiler.model.policies import Nodes, Pattern
from ppl_compiler.model.routes import Demands
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import Span
from ppl_compiler.model.topology import Place
from ppl_compiler.model.vocabulary import DAY, TIME, Untied
from ppl_solvers.formula import FALSE, TRUE, Atom, Formula, Maybe, all_of, rewrite, variables
from ppl_solvers.points import Points
from ppl_solvers.sets import Set

_PAIRS = (f.SRC_IP, f.DST_IP), (f.SRC_IP6, f.DST_IP6), (f.SRC_PORT, f.DST_PORT)
_SWAPPED = dict(_PAIRS) | {other: one for one, other in _PAIRS}
_FLOW = {f.ETH_TYPE, f.PROTOCOL, *_SWAPPED}


def ask(document: Document, also_own: Collection[str], settings: Settings) -> list[Record]:
    own = own_nodes(document, also_own)
    network = Joined(document, own)
    questions = list(_questions(network))
    analysis = Analysis(network, settings, [traffic for _, traffic in questions])
    sets, graph = analysis.sets, analysis.graph
    begins = (pattern.items[0] for pattern, _ in questions)
    starts = sorted({place for item in begins if item for place in _foreign_places(network, item)}, key=str)
    anywhere = own <= network.hosts and any(pattern.items[0] is None for pattern, _ in questions)
    sent, asked = dict[Place, Set](), sets.nothing
    for pattern, traffic in questions:
        first, packets = pattern.items[0], sets.of(traffic)
        if first.names - own if first else starts or anywhere:
            asked |= packets
        for place in (entrance.place for entrance in analysis.entrances_of([pattern])):
            sent[place] = sent.get(place, sets.nothing) | packets
    foreign = network.devices.keys() - own
    crossings = {wire.far: near for near, wires in network.wires.items() if near.node in foreign for wire in wires}
    exits: dict[Place, None] = {}
    for _ in "out", "back in and out again":
        for place, packets in follow(graph, sent, foreign).items():
            if place.node in foreign:
                asked |= packets
                continue
            for step, taking in steps_from(graph, place, packets):
                if not step.wire and step.fate.outcome == "delivered" and step.fate.port not in (None, "LOCAL"):
                    exits[step.end] = None
                    asked |= after(sets, step, taking)
        sent = {place: asked for place in crossings if place.node in own}
    named = variables(*(policy.traffic for policy in document.policies)) - {
        *f.CONNECTION_OPENING,
        f.IN_PORT,
        f.OUT_PORT,
    }
    borders = [Border(_shown(a), _shown(b)) for a, b in network.borders()]
    borders += [Border(place, None) for place in sorted(exits)]
    matches = MatchWriter(sets)
    asking = matches.add(only(sets, asked, _FLOW | named))
    return [*matches.records, question_record(borders, starts, anywhere, asking)]


def _shown(place: Place) -> Place:
    return Place(place.node, shown_port(place.port))


def _foreign_places(network: Joined, item: Nodes) -> Iterator[Place]:
    """A host comes with the ports that it hangs on, as the other domain may not know it."""
    for name in item.names - network.own:
        yield Place(name, item.port)
        for port in network.devices[name].box.ports or () if name in network.hosts else ():
            yield from (wire.far for wire in network.wires.get(Place(name, port), ()) if shown_port(wire.far.port))


def _questions(network: Network) -> Iterator[tuple[Pattern, Formula]]:
    """Each pattern with the packets that matter where it begins."""
    document = network.document
    everywhere = Pattern((None,), "*", Span(document.source, 1))
    network_wide = any(not firewall.bindings for firewall in document.firewalls)
    if network_wide or document.default_deny or document.assertions or document.slices or not document.policies:
        yield everywhere, network.ip_packets
    demands = Demands(document.topology, Points(document.vocabulary.universe).exist)
    for policy in document.policies:
        if policy._replace(values=()).restricts:
            yield from ((pattern, _packets(network, policy.traffic)) for pattern in policy.patterns)
        for demand in demands.of(policy):
            packets = _packets(network, demand.traffic)
            yield demand.pattern, packets
            if policy.replies:
                yield demand.pattern._replace(items=demand.pattern.items[::-1]), rewrite(packets, _swap)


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
    return atom if isinstance(atom, Maybe) else atom._replace(var=_SWAPPED.get(atom.var, atom.var))
