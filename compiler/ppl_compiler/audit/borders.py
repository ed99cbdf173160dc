"""The answering domain's view of a request: which of its links are the borders, and where the traffic enters."""

from dataclasses import replace
from functools import cached_property

from ppl_compiler.audit.messages import refusal
from ppl_compiler.audit.request import Border, Request
from ppl_compiler.model.document import Document
from ppl_compiler.model.network import Entrance, Network
from ppl_compiler.model.source import Span
from ppl_compiler.model.topology import Link, Node, Place, Topology


class Bordered(Network):
    """The network with a link for each border. Where it names none, a made-up node stands for the origin."""

    def __init__(self, document: Document, request: Request) -> None:
        self._names = {name.lower(): name for name in document.topology.nodes}
        topology = Topology(dict(document.topology.nodes), list(document.topology.links))
        self.origin: set[str] = set()
        self.borders: dict[int, int] = {}
        """From a link's index to its border's."""
        for number, border in enumerate(request.borders):
            if found := self._known_link(document, border) or self._new_link(topology, border, document):
                self.borders[found[0]] = number
                self.origin.add(found[1])
        super().__init__(replace(document, topology=topology))
        self.starts = [
            Place(name, port and self.port(name, port))
            for node, port in request.starts
            if (name := self._names.get(node.lower())) and name not in self.origin
        ]
        if not (self.borders or self.starts or request.anywhere):
            raise refusal(
                "the request names no border or node of this network",
                "one of the two files needs the link between the domains, as in `define link <a2:3, b1:1>;`",
            )

    def _known_link(self, document: Document, border: Border) -> tuple[int, str] | None:
        for index, link in enumerate(document.topology.links):
            for theirs, ours in (link.a, link.b), (link.b, link.a):
                fits = may_be(ours, border.foreign) if border.foreign else theirs.node not in document.forwarding
                if fits and may_be(theirs, border.own) and index not in self.borders:
                    return index, theirs.node
        return None

    def _new_link(self, topology: Topology, border: Border, document: Document) -> tuple[int, str] | None:
        name = border.foreign and self._names.get(border.foreign.node.lower())
        if not name or not border.foreign or (port := border.foreign.port) is None:
            return None
        listed = topology.nodes[name].ports
        if listed is not None and port.lower() not in map(str.lower, listed):
            return None
        stand_in, span = f'"origin" {len(self.origin)}', Span(document.source, 1)
        topology.nodes[stand_in] = Node(stand_in, span, ports=())
        topology.links.append(Link(Place(name, port), Place(stand_in), span))
        return len(topology.links) - 1, stand_in

    def border_ports(self) -> list[Place]:
        theirs = (wires for place, wires in self.wires.items() if place.node in self.origin)
        return [wire.far for wires in theirs for wire in wires if wire.link in self.borders]

    @cached_property
    def abroad(self) -> set[str]:
        """The origin's nodes, with whatever else this file draws behind them."""
        ours = {place.node for place in self.border_ports()}
        ours |= {name for name, device in self.devices.items() if device.has_table or device.filters}
        found = list(self.origin)
        for name in found:
            found += self.neighbours[name].keys() - ours - {*found}
        return set(found)

    def entrances_at(self, start: Place) -> list[Entrance]:
        """Those that a pattern which begins there matches: the place's own, and the hosts that hang on it."""
        ports = [start.port] if start.port else [None, *(self.devices[start.node].box.ports or ())]
        places = {Place(start.node, port) for port in ports}
        if start.node not in self.hosts:
            places |= {Place(wire.far.node) for place in places for wire in self.wires.get(place, ())} & {
                Place(host) for host in self.hosts - self.origin
            }
        return [entrance for entrance in self.entrances if entrance.place in places]


def may_be(one: Place, other: Place) -> bool:
    """Whether two files may mean the same place."""
    same_port = one.port is None or other.port is None or one.port.lower() == other.port.lower()
    return same_port and one.node.lower() == other.node.lower()
