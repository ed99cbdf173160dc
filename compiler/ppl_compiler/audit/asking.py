"""Works out what the origin must ask. Of its policies only unions of their traffic are given away."""

from collections.abc import Collection, Iterator

from ppl_compiler.audit.claims import claims
from ppl_compiler.audit.following import after, follow, only, steps_from
from ppl_compiler.audit.joined import Joined, own_nodes
from ppl_compiler.audit.matches import MatchWriter, Record
from ppl_compiler.audit.request import Border, question_record
from ppl_compiler.checks.network.analysis import Analysis
from ppl_compiler.model import fields as f
from ppl_compiler.model.document import Document
from ppl_compiler.model.network import shown_port
from ppl_compiler.model.policies import Nodes
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.topology import Place
from ppl_solvers.formula import variables
from ppl_solvers.sets import Set

_FLOW = {f.ETH_TYPE, f.PROTOCOL, *f.MIRRORED} - {f.ETH_SRC, f.ETH_DST}


def ask(document: Document, also_own: Collection[str], settings: Settings) -> list[Record]:
    own = own_nodes(document, also_own)
    network = Joined(document, own)
    questions = list(claims(network))
    analysis = Analysis(network, settings, [claim.packets for claim in questions])
    sets, graph = analysis.sets, analysis.graph
    begins = [claim.pattern.items[0] for claim in questions]
    starts = sorted({place for item in begins if item for place in _foreign_places(network, item)}, key=str)
    anywhere = own <= network.hosts and None in begins
    sent = dict[Place, Set]()
    asked = inside = graph.union(sets.of(claim.packets) for claim in questions if claim.inside)
    for claim, first in zip(questions, begins, strict=True):
        packets = sets.of(claim.packets)
        if first.names - own if first else starts or anywhere:
            asked |= packets
        for place in (entrance.place for entrance in analysis.entrances_of([claim.pattern])):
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
                if step.outcome == "delivered" and step.fate.port not in (None, "LOCAL"):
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
    references = (matches.add(only(sets, packets, _FLOW | named)) for packets in (asked, inside))
    question = question_record(borders, starts, anywhere, *references)
    return [*matches.records, question]


def _shown(place: Place) -> Place:
    return Place(place.node, shown_port(place.port))


def _foreign_places(network: Joined, item: Nodes) -> Iterator[Place]:
    """A host comes with the ports that it hangs on, as the other domain may not know it."""
    for name in item.names - network.own:
        yield Place(name, item.port)
        for port in network.devices[name].box.ports or () if name in network.hosts else ():
            yield from (wire.far for wire in network.wires.get(Place(name, port), ()) if shown_port(wire.far.port))
