"""The origin's network joined with what a reply says. What the reply does not say is unknown."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

from ppl_compiler.audit.borders import may_be
from ppl_compiler.audit.messages import refusal
from ppl_compiler.audit.reply import BY_LINK, Reply, Reported
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Call, unknown
from ppl_compiler.model.devices import IS_OWN
from ppl_compiler.model.document import Document
from ppl_compiler.model.evaluate import Box
from ppl_compiler.model.network import Device, Entrance, Network, Wire, shown_port
from ppl_compiler.model.source import did_you_mean
from ppl_compiler.model.tables import RuleSet, Table
from ppl_compiler.model.topology import Link, Place, Topology
from ppl_compiler.model.values import port_value
from ppl_solvers.formula import TRUE, Formula, all_of, any_of, negate

UNANSWERED = "they lie outside the traffic that the other domain answered about"
_UNREPORTED = "{} has no table here and is not in the reply; if it is in this domain, name it with --own"


def own_nodes(document: Document, also: Collection[str] = ()) -> frozenset[str]:
    """The nodes with a table or firewall, those named, and the hosts and middleboxes that hang on them."""
    topology = document.topology
    spellings = {name.lower(): name for name in topology.nodes}
    for name in also:
        if name.lower() not in spellings:
            raise refusal(f"--own names {name}, which is not a node", did_you_mean(name, topology.nodes))
    own = {*document.forwarding, *(spellings[name.lower()] for name in also)}
    own |= {binding.place.node for firewall in document.firewalls for binding in firewall.bindings}
    pairs = [pair for link in topology.links for pair in ((link.a.node, link.b.node), (link.b.node, link.a.node))]
    own |= {far for near, far in pairs if near in own and topology.nodes[far].kind != "node"}
    return frozenset(own)


class Joined(Network):
    """The document must declare each device of the reply. Without a reply, nothing is known of the other domain."""

    def __init__(
        self, document: Document, own: frozenset[str], reply: Reply | None = None, starts: Iterable[Place] = ()
    ) -> None:
        self.own, self._reply, self._starts = own, reply or Reply(), set(starts)
        topology = Topology(dict(document.topology.nodes), list(document.topology.links))
        self._spelled = {name.lower(): name for name in topology.nodes}
        self._reported: dict[str, Reported] = {}
        forwarding = dict(document.forwarding)
        for name in (name for name in topology.nodes if name not in own):
            node, reported = topology.nodes[name], self._reply.devices.get(name.lower())
            if reported is None and node.kind == "host":
                continue
            reported = self._reported[name] = reported or Reported(node, "switch")
            topology.nodes[name] = reported.node._replace(
                name=name, addresses=node.addresses or reported.node.addresses
            )
            if reported.kind in ("switch", "router"):
                span = reported.node.span
                forwarding[name] = RuleSet(
                    name, "flows" if reported.kind == "switch" else "routes", "", span.source, []
                )
                forwarding[name].ports = dict.fromkeys(reported.ports, span)
        self._indices: list[int] = []
        """Where each link of the reply is in the topology."""
        declared = dict(enumerate(topology.links))
        for number, link in enumerate(self._reply.links):
            self._indices.append(self._merge(topology.links, declared, link, number in self._reply.borders))
        super().__init__(replace(document, topology=topology, forwarding=forwarding))

    def _merge(self, links: list[Link], declared: dict[int, Link], link: Link, is_border: bool) -> int:
        """A link that the origin declares keeps its index, its name, its figures and the origin's own end."""
        if link.b.node.lower() not in self._spelled or (is_border and self._place(link.b).node not in self.own):
            raise refusal(f"the request names the border {link.b}, which is not in this domain", "make a new request")
        link = link._replace(a=self._place(link.a), b=self._place(link.b))
        for index, known in declared.items():
            for a, b in (known.a, known.b), (known.b, known.a):
                if may_be(a, _written(link.a)) and may_be(b, _written(link.b)):
                    figures = {"delay": known.delay or link.delay, "jitter": known.jitter or link.jitter}
                    tunnel = known.tunnel or (link.tunnel and not is_border)
                    links[index] = known._replace(a=link.a, b=b if is_border else link.b, tunnel=tunnel, **figures)  # type: ignore[arg-type]
                    del declared[index]
                    return index
        links.append(link)
        return len(links) - 1

    def _place(self, place: Place) -> Place:
        return Place(self._spelled[place.node.lower()], place.port)

    def borders(self) -> list[tuple[Place, Place]]:
        """Each link between the domains, with the origin's end first."""
        pairs = ((near, wire.far) for near, wires in self.wires.items() for wire in wires)
        return [(near, far) for near, far in pairs if near.node in self.own and far.node not in self.own]

    def _device(self, name: str) -> Device:
        if (reported := self._reported.get(name)) is None:
            return super()._device(name)
        reason = UNANSWERED if name.lower() in self._reply.devices else _UNREPORTED.format(name)
        table = Table(name, "priority", (unknown(reason),), reported.node.span)
        table.rules.extend(reported.rules)
        wired = (port for port in self._ports[name] if Place(name, port) in self.wires)
        ports = tuple(sorted({*reported.ports, *wired}, key=port_value))
        return Device(name, reported.kind, Box((Call(table),), ports), reported.node.span, True)

    def onward(self, place: Place, next_hop: tuple[int, int] | None, redirected: bool) -> list[tuple[Wire, Formula]]:
        if next_hop and next_hop[0] == BY_LINK:
            return [(wire, TRUE) for wire in self.wires[place] if wire.link == self._indices[next_hop[1]]]
        return super().onward(place, next_hop, redirected)

    def _wanted_beyond(self, node: str, far: str) -> Formula:
        """Any address that is not the origin's may lie in the other domain."""
        wanted = super()._wanted_beyond(node, far)
        return wanted if far in self.hosts else any_of(wanted, self._abroad)

    @cached_property
    def _abroad(self) -> Formula:
        return negate(any_of(*(packets for name, packets in self.destined.items() if name in self.own)))

    @cached_property
    def entrances(self) -> list[Entrance]:
        """In the other domain, only those that were asked about."""
        listed = {*map(self._place, self._reply.entrances), *self._starts}
        usual = {entrance.place: entrance for entrance in super().entrances}
        chosen = [
            entrance
            for entrance in usual.values()
            if entrance.place.node in self.own
            or (entrance.place in listed and (entrance.place.port or entrance.place.node in self.hosts))
        ]
        # Such a node also stands for those of its hosts that the reply leaves out, as their traffic is not agreed.
        for name, reported in self._reported.items():
            if Place(name) in listed and name not in self.hosts:
                unowned = usual[Place(name)].packets if reported.unaddressed and Place(name) in usual else TRUE
                packets = any_of(all_of(reported.sends, unowned), negate(self._reply.answered))
                chosen.append(Entrance(Place(name), all_of(IS_OWN, f.WELL_FORMED, f.IS_IP, packets)))
        return chosen


def _written(place: Place) -> Place:
    return Place(place.node, shown_port(place.port))
