"""The devices of a document, wired together: where packets enter, and where each port leads."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.devices import IS_OWN, Kind, Plan, build_box
from ppl_compiler.model.document import Binding, Document, Firewall
from ppl_compiler.model.evaluate import Box
from ppl_compiler.model.routes import addressed
from ppl_compiler.model.sides import Sides
from ppl_compiler.model.source import Span
from ppl_compiler.model.survey import Survey
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.model.topology import Place, Topology
from ppl_compiler.model.values import port_value
from ppl_solvers.formula import (
    FALSE,
    TRUE,
    Formula,
    all_of,
    any_of,
    atoms,
    conjuncts,
    equals,
    negate,
    variables,
)
from ppl_solvers.ranges import Ranges, contains, merge

AddressSet = Mapping[int, Ranges]
"""By IP version."""
_INTERFACE = re.compile(r"([a-z-]{2,})(\d.*)")
_UNNAMED = "link "  # then a number within the node; no real port has a space in its name


class Device(NamedTuple):
    name: str
    kind: Kind
    box: Box
    span: Span
    filters: bool

    @property
    def has_table(self) -> bool:
        return self.kind in ("switch", "router")


class Wire(NamedTuple):
    link: int
    far: Place


class Entrance(NamedTuple):
    """An edge port, or without a port a host or router that sends its own packets."""

    place: Place
    packets: Formula
    genuine: Formula = TRUE
    """The packets whose source address is not forged."""


def _joined(parts: Iterable[AddressSet]) -> AddressSet:
    listed = list(parts)
    return {version: merge(r for part in listed for r in part.get(version, ())) for version in f.FAMILIES}


def shown_port(port: str | None) -> str | None:
    return None if port is None or port.startswith(_UNNAMED) else port


class Network:
    def __init__(self, document: Document) -> None:
        self.document, self.topology = document, document.topology
        self.written = document
        self.hosts = frozenset(filter(self.topology.is_host, self.topology.nodes))
        self._bound: dict[str, list[tuple[Firewall, list[Binding]]]] = {name: [] for name in self.topology.nodes}
        for firewall in document.firewalls:
            for node in dict.fromkeys(binding.place.node for binding in firewall.bindings):
                self._bound[node].append((firewall, [b for b in firewall.bindings if b.place.node == node]))
        self._ports = {name: dict.fromkeys(self._ports_in_rules(name)) for name in self.topology.nodes}
        self._spellings = {name: {_port_key(name, port): port for port in self._ports[name]} for name in self._ports}
        self.wires: dict[Place, list[Wire]] = {}
        self.neighbours: dict[str, dict[str, None]] = {name: {} for name in self.topology.nodes}
        for index, link in enumerate(self.topology.links):
            ends = [
                Place(node, self.port(node, port) if port else f"{_UNNAMED}{len(self._ports[node])}")
                for node, port in (link.a, link.b)
            ]
            for near, far in ends, ends[::-1]:
                self.wires.setdefault(near, []).append(Wire(index, far))
                self.neighbours[near.node][far.node] = self._ports[near.node][str(near.port)] = None
        self.addresses = self._owners()
        self.destined = {name: addressed(addresses, "dst") for name, addresses in self.addresses.items()}
        self._wanted: dict[tuple[str, str], Formula] = {}
        self._two_tags = any(rules.pushes_tags for rules in document.forwarding.values())
        self.devices = {name: self._device(name) for name in self.topology.nodes}

    def port(self, node: str, written: str) -> str:
        """A port as the node's own rules spell it: in any case, `Gi0/1` for Cisco's long name, and 2 for `s1-eth2`."""
        if written in self._ports[node]:
            return written
        spellings, key = self._spellings[node], _port_key(node, written)
        if key not in spellings and (short := _INTERFACE.fullmatch(key)):
            full = (_INTERFACE.fullmatch(_port_key(node, port)) for port in self._cisco_ports[node])
            longer = {name[0] for name in full if name and name[2] == short[2] and name[1].startswith(short[1])}
            key = longer.pop() if len(longer) == 1 else key
        return spellings.setdefault(key, written)

    @cached_property
    def _cisco_ports(self) -> dict[str, list[str]]:
        return {
            node: [port for firewall, _ in bound if firewall.rules.format == "cisco" for port in firewall.rules.ports]
            for node, bound in self._bound.items()
        }

    def edge_ports(self, node: str) -> list[str]:
        return [port for port in self.devices[node].box.ports or () if Place(node, port) not in self.wires]

    @cached_property
    def survey(self) -> Survey:
        return self.join(Survey())

    def join(self, survey: Survey) -> Survey:
        """Adds its devices to a survey, which becomes its own. Networks with one survey can share their packet sets."""
        for device in self.devices.values():
            survey.add_box(device.box)
        survey.layout.add(*self.destined.values(), *self._wanted.values())
        self.survey = survey
        return survey

    @cached_property
    def ip_packets(self) -> Formula:
        """What policies and network-wide firewalls speak of: IPv4, and IPv6 too where the input names it."""
        formulas = [policy.traffic for policy in self.document.policies]
        tests = self.survey.layout.tests
        in_rules = {f.SRC_IP6, f.DST_IP6} & tests.keys() or ((f.IPV6, f.IPV6),) in tests.get(f.ETH_TYPE, ())
        ties = self.document.vocabulary.universe
        return f.IS_IP if in_rules or any(atom == f.IS_IPV6 for atom in atoms(*formulas, ties)) else f.IS_IPV4

    @cached_property
    def entrances(self) -> list[Entrance]:
        """Hosts first, as they make the most telling witnesses."""
        named = variables(*(policy.traffic for policy in self.document.policies))
        fragments = f.FRAGMENT in named or any(map(_names_fragments, self.document.rule_sets))
        fresh = all_of(
            f.WELL_FORMED,
            *(equals(var, 0) for var in (f.OUT_PORT, f.TUNNEL_DEPTH, f.ENCRYPTED, f.VLAN_TAGS[1])),
            TRUE if f.MARK in named else equals(f.MARK, 0),
            any_of(all_of(f.IS_MPLS, equals(f.MPLS_DEPTH, 1)), all_of(negate(f.IS_MPLS), equals(f.MPLS_DEPTH, 0))),
            TRUE if fragments else f.IS_WHOLE,
        )
        own = all_of(IS_OWN, fresh, *(equals(var, 0) for var in f.OVERLAY))
        hosts, edges, routers = [], [], []
        for name, device in self.devices.items():
            source = addressed(self.addresses[name], "src") if name in self.addresses else self._unclaimed["src"]
            if device.kind == "host":
                hosts.append(Entrance(Place(name), own, any_of(source, negate(f.IS_IP))))
                continue
            if device.kind == "router":
                outward = negate(self.destined.get(name, FALSE))
                routers.append(Entrance(Place(name), all_of(own, outward, f.IS_IP, source)))
            for port in self.edge_ports(name):
                edges.append(Entrance(Place(name, port), all_of(equals(f.IN_PORT, port_value(port)), fresh)))
        return hosts + edges + routers

    @cached_property
    def open_nodes_can_circle(self) -> bool:
        """Whether a walk through open nodes that never turns straight back may still repeat a node or its host."""
        parts = {name: {name} for name, device in self.devices.items() if not device.has_table}
        for link in self.topology.links:
            one, other = sorted((parts.get(link.a.node, set()), parts.get(link.b.node, set())), key=len)
            if one and one is other:
                return True
            other |= one
            parts |= dict.fromkeys(one, other)
        return any(self.topology.nodes[name].kind == "middlebox" for name in parts)

    def onward(self, place: Place, next_hop: tuple[int, int] | None, redirected: bool) -> list[tuple[Wire, Formula]]:
        """Where a packet that leaves by a wired port goes: each wire, with a test of the header as it leaves.

        `IN_PORT` there is the port that it came in by, and `redirected` says that the node changed its destination.
        """
        wires, device = self.wires[place], self.devices[place.node]
        if device.kind == "open":
            turns = redirected or self.topology.nodes[place.node].kind == "middlebox"
            ahead = TRUE if turns else negate(equals(f.IN_PORT, port_value(str(place.port))))
            return [(wire, all_of(ahead, self._wanted_beyond(place.node, wire.far.node))) for wire in wires]
        if next_hop and next_hop[1]:
            owners = [wire for wire in wires if self._has_address(wire.far.node, *next_hop)]
            return [(wire, TRUE) for wire in owners or wires]
        if next_hop is None and (device.kind != "router" or len(wires) == 1):
            return [(wire, TRUE) for wire in wires]
        # The next hop is the destination. Where no neighbour is known to own it, any of unknown address may.
        owned = [self.destined.get(wire.far.node, FALSE) for wire in wires]
        unowned = negate(any_of(*owned))
        return [
            (wire, any_of(mine, unowned) if mine is FALSE or next_hop is None else mine)
            for wire, mine in zip(wires, owned, strict=True)
        ]

    def _wanted_beyond(self, node: str, far: str) -> Formula:
        """The packets that an open node may pass to a neighbour: those with a route on to their owner."""
        if far in self.hosts:
            return self.destined.get(far, TRUE)
        if self.topology.nodes[far].kind == "middlebox":
            return TRUE
        if (node, far) not in self._wanted:
            side = self._sides.beyond(node, far)
            owners = [owner for name in side.nodes for owner in self._owners_at[name]]
            there = addressed(_joined(self.addresses[owner] for owner in owners), "dst")
            takers = len(self.takers.intersection(side.nodes))
            if side.inverted:
                wanted = all_of(negate(there), TRUE if takers < len(self.takers) else negate(self._unclaimed["dst"]))
            else:
                wanted = any_of(there, self._anywhere, self._unclaimed["dst"] if takers else FALSE)
            self._wanted[node, far] = wanted
        return self._wanted[node, far]

    @cached_property
    def _sides(self) -> Sides:
        inner = {name: others for name, others in self.neighbours.items() if name not in self.hosts}
        return Sides({name: [other for other in others if other in inner] for name, others in inner.items()})

    @cached_property
    def _owners_at(self) -> dict[str, list[str]]:
        """Each node, and its hosts that have no other neighbour, where they own addresses."""
        return {
            name: [n for n in (name, *(o for o in others if self._hangs_alone(o))) if n in self.addresses]
            for name, others in self.neighbours.items()
        }

    def _hangs_alone(self, name: str) -> bool:
        return name in self.hosts and len(self.neighbours[name]) == 1

    @cached_property
    def _anywhere(self) -> Formula:
        return any_of(*(self.destined[n] for n in self.destined if n in self.hosts and not self._hangs_alone(n)))

    @cached_property
    def takers(self) -> set[str]:
        """The nodes that may have a use for a destination that nobody owns."""
        return {
            name
            for name, node in self.topology.nodes.items()
            if name not in self.hosts
            and (
                name in self.document.forwarding
                or node.ports is not None
                or any(_leads_on(firewall, bindings) for firewall, bindings in self._bound[name])
                or any(other in self.hosts and other not in self.addresses for other in self.neighbours[name])
            )
        }

    def _has_address(self, node: str, version: int, address: int) -> bool:
        ranges = self.addresses.get(node, {}).get(version, ())
        exact = not self.topology.is_host(node) or (address, address) in ranges
        return exact and contains(ranges, address)

    @cached_property
    def _unclaimed(self) -> dict[str, Formula]:
        """The packets whose "src" or "dst" nobody owns."""
        claimed = _joined(self.addresses.values())
        return {side: negate(addressed(claimed, side)) for side in ("src", "dst")}

    def _owners(self) -> dict[str, AddressSet]:
        """A device's own addresses are single ones, which so belong to no host's prefix."""
        nodes = dict(self.topology.nodes)
        for name, node in nodes.items():
            known = [a for rules in self._rule_sets(name) for own in rules.addresses.values() for a in own]
            if known and node.kind != "host":
                nodes[name] = node._replace(addresses=(*node.addresses, *known))
        return dict(Topology(nodes).owned_addresses())

    def _rule_sets(self, node: str) -> list[RuleSet]:
        forwarding = self.document.forwarding.get(node)
        return [*([forwarding] if forwarding else ()), *(firewall.rules for firewall, _ in self._bound[node])]

    def _ports_in_rules(self, node: str) -> Iterator[str]:
        if forwarding := self.document.forwarding.get(node):
            yield from forwarding.ports
        for firewall, bindings in self._bound[node]:
            if firewall.chain is None and any(binding.place.port is None for binding in bindings):
                yield from (attachment.port for attachment in firewall.rules.attachments if attachment.port)

    def _device(self, name: str) -> Device:
        node, forwarding = self.topology.nodes[name], self.document.forwarding.get(name)
        kind: Kind = "host" if node.kind == "host" else "open"
        if forwarding and kind != "host":
            kind = "router" if forwarding.kind == "routes" else "switch"
        bound = [
            (
                firewall,
                [b._replace(place=Place(name, b.place.port and self.port(name, b.place.port))) for b in bindings],
            )
            for firewall, bindings in self._bound[name]
        ]
        ports = [*self._ports[name], *(b.place.port for _, bindings in bound for b in bindings if b.place.port)]
        if node.ports is not None or kind == "host":
            ports = [port for port in ports if Place(name, port) in self.wires or port == "LOCAL"]
            ports += [self.port(name, port) for port in (node.ports if kind != "host" else None) or ()]
        edge_ports = {port for port in ports if Place(name, port) not in self.wires}
        wanted = dict.fromkeys(sorted(ports, key=port_value), TRUE)
        for port in wanted if kind == "open" else ():
            wires = self.wires.get(Place(name, port), ())
            back = negate(equals(f.IN_PORT, port_value(port)))
            onward = (self._wanted_beyond(name, wire.far.node) for wire in wires)
            wanted[port] = any_of(*onward) if wires else all_of(back, self._unclaimed["dst"])
        unnamed = [port for port in wanted if shown_port(port) is None]
        plan = Plan(name, kind, wanted, unnamed, edge_ports, self.destined.get(name, FALSE), self._two_tags)
        return Device(name, kind, build_box(plan, forwarding, bound), node.span, bool(bound))


def _leads_on(firewall: Firewall, bindings: Iterable[Binding]) -> bool:
    """Whether it may translate a destination, or give its node an edge port."""
    return bool(firewall.rules.hooks or firewall.rules.attachments) or any(b.place.port for b in bindings)


def _names_fragments(rules: RuleSet) -> bool:
    return bool(rules.tables) and rules.kind != "routes" and f.IS_WHOLE not in conjuncts(rules.packets)


def _port_key(node: str, port: str) -> str:
    return port.lower().removeprefix(f"{node.lower()}-eth")
