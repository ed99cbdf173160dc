"""A network as it stands after the updates so far, and the part of it that some traffic can meet."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

from ppl_compiler.guard.devices import Device, trait_of
from ppl_compiler.guard.entries import (
    EVERYTHING,
    FAMILY_RANGES,
    Change,
    Entry,
    destinations_of,
    packets_to,
    targets_of,
)
from ppl_compiler.guard.index import Index, Touch
from ppl_compiler.model import fields as f
from ppl_compiler.model.document import Document
from ppl_compiler.model.failures import Degraded
from ppl_compiler.model.lone import network_of
from ppl_compiler.model.network import Network, shown_port
from ppl_compiler.model.tables import Table, reachable_tables
from ppl_compiler.model.topology import Place
from ppl_compiler.readers.openflow.flows import Group
from ppl_solvers.formula import TRUE, Formula, all_of, negate
from ppl_solvers.ranges import Range, Ranges, intersect, merge

Rewriter = tuple[Ranges, Ranges]
"""The destinations that a rule may match, and those that it may write."""


class Slice(NamedTuple):
    sent: Ranges
    """The destinations, as sent, of the packets in question."""
    met: Ranges
    """Holds the destinations that they get on their way."""


WHOLE = Slice(EVERYTHING, EVERYTHING)


class State:
    def __init__(self, document: Document) -> None:
        self.document, self.index = document, Index()
        self.devices = {name: Device(rules) for name, rules in document.forwarding.items()}
        self.rewriting: dict[Entry, None] = {}
        self.pushing_tags = self.naming_ipv6 = self.reentering = 0
        self.together: list[Ranges] = []
        """The destinations of each policy whose verdict is about all of its packets at once."""
        self.down: set[int] = set()
        """The indices of the links that are down."""
        self.newcomers: set[str] = set()
        """The nodes among `devices` that are still without a table, as no update of theirs has gone in."""
        self.wiring = self._network(dict.fromkeys(self.devices, ()))
        """The ports, wires and firewalls, without any entry."""
        for device in self.devices.values():
            for entry in device.written_entries():
                self.put(Change.adding(entry), [])

    def put(self, change: Change, touched: list[Touch]) -> Entry | None:
        """Gives the entry that was there."""
        name, key, new = change
        device = self.devices[name]
        old = device.entries.pop(key, None)
        if old:
            if (trait := trait_of(old)) is not None:
                del device.by_trait[trait][old]
            self.naming_ipv6 -= old.prefix[0] >= _FIRST_IPV6
            self.reentering -= old.effect.reenters
            if old.effect.targets:
                del self.rewriting[old]
                self.pushing_tags -= old.effect.pushes_tag
        if new:
            device.entries[key] = new
            if (trait := trait_of(new)) is not None:
                (device.by_trait.get(trait) or device.by_trait.setdefault(trait, {}))[new] = None
            self.naming_ipv6 += new.prefix[0] >= _FIRST_IPV6
            self.reentering += new.effect.reenters
            if device.routes:  # a route over a dead port is withdrawn, so it hides no other
                new.whole = not self.down or not any(self._is_dead_at(name, port) for port, _ in new.effect.outputs)
            if new.effect.targets:
                self.rewriting[new] = None
                self.pushing_tags += new.effect.pushes_tag
        self.index.replace(old, new, touched)
        return old

    @cached_property
    def _filters(self) -> dict[Table, list[Ranges]]:
        """The tables of the firewalls on devices, with the destinations that each rule may match."""
        boxes = (device.box for device in self.wiring.devices.values() if device.filters and self.wiring.wires)
        programs = {program for box in boxes for program in (box.ingress, box.local, *box.egress.values())}
        return {table: [destinations_of(rule.match) for rule in table.rules] for table in reachable_tables(*programs)}

    @cached_property
    def translations(self) -> list[Rewriter]:
        """Those of NATs, load balancers and tunnels."""
        sets = [firewall.rules for firewall in self.document.firewalls]
        starts = [entry.program for rules in sets for entry in rules.entries.values()]
        tables = list(reachable_tables(*starts))
        programs = [(TRUE, program) for program in (*starts, *(table.default for table in tables))]
        programs += [(rule.match, rule.actions) for table in tables for rule in table.rules]
        written = ((match, merge(targets_of(program))) for match, program in programs)
        return [(destinations_of(match), targets) for match, targets in written if targets]

    @contextmanager
    def trying_ports(self, entries: Iterable[Entry]) -> Iterator[None]:
        """The ports that these entries name are there for a while, with or without the entries."""
        known = {name: len(device.ports) for name, device in self.devices.items()}
        try:
            for entry in entries:
                self.devices[entry.device].note_ports(entry)
            yield
        finally:
            for name, count in known.items():
                while len(ports := self.devices[name].ports) > count:
                    ports.popitem()

    def rewire(self) -> None:
        self.wiring = self._network({name: () for name in self.devices if name not in self.newcomers})
        for name in ("_filters", "translations"):
            vars(self).pop(name, None)

    def slice(self, touched: Ranges, gone: Iterable[Entry] = ()) -> Slice:
        """The packets that may have one of these destinations somewhere, now or with the entries that have gone."""
        rewriters = [((entry.prefix,), entry.effect.targets) for entry in (*self.rewriting, *gone)]
        backwards = [(targets, matched) for matched, targets in (*rewriters, *self.translations)]
        sent = _closure(touched, [*backwards, *((ranges, ranges) for ranges in self.together)])
        return Slice(sent, _closure(sent, [*rewriters, *self.translations]))

    def entries(self, part: Slice) -> dict[Entry, None]:
        samples = (entry for device in self.devices.values() for entry in device.samples())
        return dict.fromkeys((*self.index.entries(part.met), *samples))

    @contextmanager
    def narrowed(self, part: Slice) -> Iterator[None]:
        """Takes the rules that these packets cannot match out of the firewalls, for a while."""
        whole = {table: table.rules for table in self._filters}
        meets = cache(partial(intersect, part.met))
        try:
            for table, matched in self._filters.items():
                table.rules = [rule for rule, ranges in zip(table.rules, matched, strict=True) if meets(ranges)]
            yield
        finally:
            for table, rules in whole.items():
                table.rules = rules

    def network(
        self,
        part: Slice,
        entries: Iterable[Entry],
        bare: Collection[str],
        tests: Iterable[Formula],
        among: Collection[str] | None,
        outside: Slice | None,
    ) -> Network:
        """The network of these entries, which only the slice's packets enter. The `bare` nodes have no table.

        The engine leaves out the packets that nothing names. `tests` and IPv6 keep them in every slice.
        With `among`, only those devices forward, and only they and their hosts send.
        """
        by_device: dict[str, list[Entry]] = {name: [] for name in self.devices if name not in bare}
        for entry in entries:
            by_device[entry.device].append(entry)
        network = self._network(by_device, among)
        network.ip_packets = f.IS_IP if self.naming_ipv6 else self.wiring.ip_packets
        if part.sent != EVERYTHING or outside:
            sent = all_of(packets_to(part.sent), negate(packets_to(outside.sent)) if outside else TRUE)
            hosts = (far for name in among or () for far in network.neighbours[name] if far in network.hosts)
            senders = {*among, *hosts} if among else network.devices
            entrances = (entrance for entrance in network.entrances if entrance.place.node in senders)
            network.entrances = [e._replace(packets=all_of(e.packets, sent)) for e in entrances]
        network = _degraded(network, self.down) if self.down else network
        network.survey.layout.add(*tests)
        return network

    def _network(self, entries: Mapping[str, Iterable[Entry]], among: Collection[str] | None = None) -> Network:
        document, idle = self.document, entries.keys() - among if among else ()
        forwarding = {name: self.devices[name].rule_set(its) for name, its in entries.items() if name not in idle}
        forwarding |= {name: replace(self.devices[name].written, tables=[], lists={}, ports={}) for name in idle}
        firewalls = [
            firewall
            for firewall in document.firewalls
            if not idle or firewall.rules.addresses or any(place.node not in idle for place, _ in firewall.bindings)
        ]
        return network_of(replace(document, forwarding=forwarding, firewalls=firewalls))

    def set_links(self, links: set[int], up: bool) -> None:
        self.down = self.down - links if up else self.down | links
        for name in {end.node for link in links for end in self.document.topology.links[link][:2]}:
            device = self.devices.get(name)
            for entry in list(device.entries.values()) if device and device.routes else ():
                self.put(Change.adding(entry), [])

    def crossing(self, links: Collection[int]) -> list[Range]:
        """Holds the destinations of the packets that may be sent to the ports of these links."""
        ends = [place for place, wires in self.wiring.wires.items() if any(wire.link in links for wire in wires)]
        if not all(self.wiring.devices[node].has_table and shown_port(port) for node, port in ends):
            return [*EVERYTHING]
        return [
            entry.prefix
            for node, port in ends
            for entry in self.devices[node].entries.values()
            if isinstance(entry.item, Group)  # it may watch the port
            or not entry.effect.simple
            or any(out is None or self.wiring.port(node, out) == port for out, _ in entry.effect.outputs)
        ]

    def _is_dead_at(self, node: str, written: str | None) -> bool:
        return self.is_dead(Place(node, written and self.wiring.port(node, written)))

    def is_dead(self, place: Place) -> bool:
        """Whether the port has links, and all of them are down."""
        wires = self.wiring.wires.get(place)
        return bool(wires and all(wire.link in self.down for wire in wires))


def _degraded(whole: Network, down: Collection[int]) -> Network:
    """Unlike a router, a switch goes on sending packets to a dead port: that is a black hole."""
    network = Degraded(whole, down)
    for name, device in network.devices.items():
        if device.kind == "switch" and (dead := network.dead_ports(name)):
            ports = tuple(port for port in device.box.ports or () if port not in dead)
            network.devices[name] = device._replace(box=device.box._replace(ports=ports))
    return network


_FIRST_IPV6 = FAMILY_RANGES[6][0]


def _closure(start: Ranges, steps: list[Rewriter]) -> Ranges:
    while taken := [step for step in steps if step[1] and intersect(start, step[0])]:
        start = merge((*start, *(part for _, more in taken for part in more)))
        used = set(taken)
        steps = [step for step in steps if step not in used]
    return start
