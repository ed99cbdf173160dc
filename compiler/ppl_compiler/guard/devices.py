"""A device's entries as they stand, and the rule set that any of them make."""

from collections.abc import Hashable, Iterable, Iterator
from copy import copy
from dataclasses import replace

from ppl_compiler.guard.entries import Entry, flow_entry, group_entry, route_entry
from ppl_compiler.model.actions import Call
from ppl_compiler.model.fields import IS_IP, VLAN_TCI
from ppl_compiler.model.source import Source, Span
from ppl_compiler.model.tables import RoutingTable, RuleSet, reachable_tables
from ppl_compiler.readers.openflow.fields import IP_FRAG, VIRTUAL_PORTS
from ppl_compiler.readers.openflow.flows import Flow, Group
from ppl_compiler.readers.openflow.held import Switch
from ppl_compiler.readers.openflow.settings import Settings
from ppl_compiler.readers.openflow.switch import Pipeline


class Device:
    def __init__(self, written: RuleSet) -> None:
        self.written, self.name, self.routes = written, written.name, written.kind == "routes"
        self.entries: dict[Hashable, Entry] = {}
        self.ports = dict(written.ports)
        """Each port that an entry has named. A port outlives its entries."""
        self.by_trait: dict[Hashable, dict[Entry, None]] = {}
        self.numbered = 0
        self.doubts = written.lists.get("main", ())[:-1] if self.routes else ()
        """What a router runs before its main table."""
        self.settings = copy(written.held.settings) if isinstance(written.held, Switch) else Settings()

    @classmethod
    def blank(cls, name: str, routes: bool, source: Source) -> "Device":
        if routes:
            return cls(RuleSet(name, "routes", "routes", source, [], packets=IS_IP))
        return cls(RuleSet(name, "flows", "openflow", source, []))

    def next_number(self) -> int:
        self.numbered += 1
        return self.numbered

    def note_ports(self, entry: Entry) -> None:
        for port, _ in entry.effect.outputs:
            if port and port not in self.ports:
                self.ports[port] = entry.span
        if entry.in_port and entry.in_port not in (*VIRTUAL_PORTS, "0"):
            self.ports.setdefault(entry.in_port, entry.span)

    def written_entries(self) -> Iterator[Entry]:
        rules = self.written
        if isinstance(switch := rules.held, Switch):
            tables = {*rules.tables, *reachable_tables(*rules.lists.values())}
            spans = {rule.id: rule.span for table in tables for rule in table.rules}  # in joined files, the real places
            self.numbered = switch.added
            for number, flow, span in switch.entries():
                yield flow_entry(self.name, flow, number, spans.get(f"{self.name}:{number}", span))
            for group, span in switch.groups.values():
                yield group_entry(self.name, group, spans.get(f"{self.name}:group{group.id}", span))
        for table in rules.tables:
            if isinstance(table, RoutingTable):
                self.numbered = table.source.first_line + len(table.source.lines)
                for version, routes in table.routes.items():
                    for route in sorted(routes, key=lambda route: -route[4]):  # of equal routes, the first counts
                        yield route_entry(self.name, version, route, table.place(route[4]))

    def samples(self) -> list[Entry]:
        """An entry of each trait, with which a part of the table treats its packets as the whole does."""
        return [next(iter(entries)) for entries in self.by_trait.values() if entries]

    def rule_set(self, entries: Iterable[Entry]) -> RuleSet:
        written, switch, table = self.written, Switch(), RoutingTable(self.name, self.written.source)
        spans: dict[int, Span] = {}
        switch.settings, table.place = self.settings, spans.__getitem__
        for entry in sorted(entries, key=lambda entry: entry.number):
            match entry.item:
                case Flow() as flow:
                    switch.put(entry.number, flow, entry.span)
                case Group() as group:
                    switch.groups[group.id] = group, entry.span
                case version, route:
                    table.routes[version].append(route)
                    spans[entry.number] = entry.span
        if self.routes:
            return replace(written, tables=[table], lists={"main": (*self.doubts, Call(table))}, ports=self.ports)
        return replace(Pipeline(switch, self.name, written.format, written.source).rules, ports=self.ports)


def trait_of(entry: Entry) -> Hashable:
    """What it bears on beyond its own packets, if anything.

    A router drops an IP version that it has no routes of. Tags and fragments count only where some flow names them.
    """
    item = entry.item
    if type(item) is tuple:
        return item[0]
    tested = [var for var, _, _ in item.match if var is VLAN_TCI or var is IP_FRAG] if isinstance(item, Flow) else []
    return (entry.effect.pushes_tag, *tested) if tested or entry.effect.pushes_tag else None
