"""The edits of one entry that may end a fault: on each device that its witness passes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.findings import Hop, Subject, Witness
from ppl_compiler.model.network import Network, shown_port
from ppl_compiler.model.packets import read_packet
from ppl_compiler.model.source import Span
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.model.topology import Place
from ppl_compiler.repair import writing
from ppl_compiler.repair.draft import Splice, offset_of
from ppl_compiler.repair.edits import Action
from ppl_compiler.repair.entries import Uneditable, cuts, extent, insertion, is_json, text_of
from ppl_compiler.repair.moves import find_rule, priority_above
from ppl_compiler.repair.traffic import MATCHED, Bounds, Match
from ppl_solvers.formula import Point, holds

_ACTIONS = re.compile(r"""\bactions?=((?:[^"'#\s]|"[^"]*"|\s+(?=[^\s#]))*)""")
_OUTPUT = re.compile(r'\boutput[:=](?:\w+|"[^"]*")(?![\w\[])')
_ROUTE = re.compile(r"(?P<command>.*\b(?:add|append|replace) +)?(?:(?:blackhole|unreachable|prohibit) +)?(?P<to>\S+)")
_WAY = re.compile(r"\b(?:via +(?:inet6? +)?\S+ +)?dev +(\S+)(?: +onlink)?")
_MOST_PORTS, _MOST_TABLES = 8, 6


class Option(NamedTuple):
    action: Action
    subject: Subject
    device: str
    splices: list[Splice]
    old: str = ""
    new: str = ""
    forwards: bool = False


def distances(network: Network, packet: Point) -> dict[str, int]:
    """How many links each node is from an owner of the packet's destination. Empty where it has none."""
    found = {name: 0 for name, own in network.destined.items() if holds(own, packet)}
    for node in (queue := list(found)):
        if not found[node] or node not in network.hosts:
            queue += (fresh := [far for far in network.neighbours.get(node, ()) if far not in found])
            found |= dict.fromkeys(fresh, found[node] + 1)
    return found


def options(network: Network, witness: Witness, boxes: Sequence[Bounds], wanted: bool) -> list[Option]:
    """`boxes` hold traffic as sent, which is `wanted` if a policy demands it. Narrow edits come before blunt ones."""
    found: dict[tuple[Splice, ...], Option] = {}
    sent = arrived = read_packet(witness.traffic)
    for hop in witness.hops:
        device = _Device(network, hop, arrived, wanted)
        rewritten = {var: (arrived.get(var, 0),) * 2 for var in MATCHED if arrived.get(var, 0) != sent.get(var, 0)}
        for option in device.options([{**box, **rewritten} for box in boxes]):
            found.setdefault(tuple(option.splices), option)
        arrived = read_packet(hop.header)
    order = {"delete": 0, "add": 1, "change": 2}
    return sorted(found.values(), key=lambda option: (option.forwards != wanted, order[option.action]))


class _Device:
    def __init__(self, network: Network, hop: Hop, packet: Point, wanted: bool) -> None:
        self.network, self.hop, self.packet, self.wanted = network, hop, packet, wanted

    def options(self, boxes: list[Bounds]) -> Iterator[Option]:
        document, node = self.network.written, self.hop.node
        # One without a binding says what should hold, so it is no device to edit.
        bound = [each.rules for each in document.firewalls if any(b.place.node == node for b in each.bindings)]
        alone = [] if document.topology.nodes else [each.rules for each in document.firewalls]
        for rules in (*filter(None, [document.forwarding.get(node)]), *bound, *alone):
            if rules.format == "ppl":
                continue
            hit = self._entries_hit(rules)
            for entry in hit:
                with suppress(Uneditable):
                    ranges = extent(rules, entry)
                    yield Option("delete", entry, node, cuts(ranges), "\n".join(map(text_of, ranges)), "", self.wanted)
            write = {"openflow": self._flows, "routes": self._routes}.get(rules.format, self._filters)
            with suppress(Uneditable):
                yield from write(rules, hit, boxes)

    def _entries_hit(self, rules: RuleSet) -> list[Subject]:
        if rules.kind == "routes":
            return [entry for entry in self.hop.rules if entry.id == f"{rules.name}:{entry.span.line}"]
        own = {(rule.id, rule.span) for table in rules.tables for rule in table.rules if not rule.fixed}
        return [entry for entry in dict.fromkeys(self.hop.rules) if entry[:2] in own]

    def _ports(self) -> list[str | None]:
        """None to drop, and the ports that are worth a try, the nearest to the destination first."""
        network, node = self.network, self.hop.node
        near, ports = distances(network, self.packet), {}
        for port in filter(shown_port, network.devices[node].box.ports or ()):
            fars = [wire.far.node for wire in network.wires.get(Place(node, port), ())]
            known = [near[far] for far in fars if far in near and (far not in network.hosts or not near[far])]
            if known or (self.wanted and not near):
                ports[port] = min(known, default=len(fars))
        return [*([] if self.wanted else [None]), *sorted(ports, key=ports.__getitem__)[:_MOST_PORTS]]

    def _changed(self, entry: Subject, whole: Splice, new: str, port: str | None) -> Option:
        return Option("change", entry, self.hop.node, [whole._replace(text=new)], text_of(whole), new, port is not None)

    def _added(self, rules: RuleSet, above: Subject | None, text: str, forwards: bool) -> Option:
        if above:
            return Option("add", above, self.hop.node, [insertion(extent(rules, above)[0], text)], "", text, forwards)
        source = rules.source
        end = len(source.text.rstrip())
        subject = Subject(rules.name, Span(source, source.first_line))
        return Option("add", subject, self.hop.node, [Splice(source, end, end, f"\n{text}\n")], "", text, forwards)

    def _flows(self, rules: RuleSet, hit: list[Subject], boxes: list[Bounds]) -> Iterator[Option]:
        arrival = self.hop.in_port
        for entry, port in product(hit[-1:], self._ports()):
            text = text_of(whole := extent(rules, entry)[0])
            if (actions := _ACTIONS.search(text)) and (port is None or port != arrival):
                new = writing.flow_actions(port, None)
                kept = _OUTPUT.sub(new.replace("\\", r"\\"), actions[1]) if port and _OUTPUT.search(actions[1]) else new
                yield self._changed(entry, whole, text[: actions.start(1)] + kept + text[actions.end(1) :], port)
        above, priority = None, 0
        if hit:
            table, index = find_rule(rules, above := hit[0])
            priority = priority_above(table, table.rules[index].priority)
        elif rules.tables and (written := [rule for rule in rules.tables[0].rules if rule.id]):
            above, priority = Subject.of(written[-1]), priority_above(rules.tables[0], -1)
        like = text_of(extent(rules, above)[0]) if above else ""
        for port, box, in_port in product(self._ports(), boxes, dict.fromkeys((arrival, None))):
            if port is None or port != arrival or in_port:
                text = writing.flow(Match(box, in_port), priority, writing.flow_actions(port, arrival), like)
                yield self._added(rules, above, text, port is not None)

    def _routes(self, rules: RuleSet, hit: list[Subject], boxes: list[Bounds]) -> Iterator[Option]:
        ways: dict[str | None, str | None] = {None: None}
        for found in _WAY.finditer(rules.source.text):
            if found[1] not in ways or ("via" in found[0] and "via" not in str(ways[found[1]])):
                ways[found[1]] = found[0]
        whole = extent(rules, hit[0])[0] if hit else None
        head = _ROUTE.match(text_of(whole)) if whole else None
        command = (head and head["command"]) or ""
        for port in self._ports():
            wires = self.network.wires.get(Place(self.hop.node, port), ())
            direct = any(wire.far.node in self.network.hosts for wire in wires)
            way = f"dev {port}" if direct or port not in ways else ways[port]
            for destination in dict.fromkeys(writing.destination(Match(box)) for box in boxes if box):
                if not head or destination != head["to"].removesuffix("/32").replace("0.0.0.0/0", "default"):
                    yield self._added(
                        rules, hit[0] if hit else None, command + writing.route(destination, way), bool(port)
                    )
            if whole and head:
                yield self._changed(hit[0], whole, command + writing.route(head["to"], way), port)

    def _filters(self, rules: RuleSet, hit: list[Subject], boxes: list[Bounds]) -> Iterator[Option]:
        if not (write := writing.FILTER_WRITERS.get(rules.format)):
            return
        tables = [table for table in rules.tables if table.default][:_MOST_TABLES]
        firsts = [Subject.of(rule) for table in tables for rule in table.rules[:1] if rule.id and not rule.fixed]
        boxes = [box for box in boxes if box.get(f.ETH_TYPE, (0,))[0] in (f.IPV4, f.IPV6)]
        for above, box in product(dict.fromkeys((*hit[-1:], *firsts)), boxes):
            with suppress(Uneditable):
                if not is_json(above.span):
                    text = write(Match(box), self.wanted, text_of(extent(rules, above)[0]))
                    yield self._added(rules, above, text, self.wanted)
        for table, box in product(tables if rules.format == "iptables" else (), boxes):
            if table.span and not table.rules:
                source, line = table.span[:2]
                with suppress(Uneditable):
                    text, end = write(Match(box), self.wanted, source.line(line).strip()), _end_of_headings(table.span)
                    splice = Splice(source, end, end, f"\n{text}")
                    yield Option("add", Subject(table.name, table.span), self.hop.node, [splice], "", text, self.wanted)


def _end_of_headings(span: Span) -> int:
    """The end of the run of lines that declare chains."""
    source, line = span[:2]
    while source.line(line + 1).lstrip().startswith((":", "-P", "-N")):
        line += 1
    return offset_of(source, line) + len(source.line(line).rstrip())
