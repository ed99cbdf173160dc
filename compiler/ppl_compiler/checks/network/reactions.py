"""The devices of one network under many different failures."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from copy import copy
from functools import cache, cached_property, partial, reduce
from operator import and_
from typing import Literal

from ppl_compiler.checks.network.analysis import Analysis, Found, nonempty
from ppl_compiler.encodings.execution import Summary
from ppl_compiler.encodings.graph import Graph, Step
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Call, If
from ppl_compiler.model.failures import Built, Degraded, backup_tables, wires_of
from ppl_compiler.model.findings import Extent, Finding
from ppl_compiler.model.network import Entrance, Network, Wire
from ppl_compiler.model.policies import Pattern
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import RoutingTable, RuleSet
from ppl_compiler.model.topology import Place
from ppl_solvers.formula import Formula, within
from ppl_solvers.ranges import Range, merge
from ppl_solvers.sets import Set

Parts = Literal["links", "nodes"]
Failed = frozenset[int]
"""Indices into the topology's links or nodes."""
Packets = dict[Place, Set]
"""As they are sent, by where they enter."""
_Local = tuple[str, frozenset[int]]
"""A node, with those of its links that are dead."""


class Reactions:
    """What each device does when parts next to it fail, worked out once for all reactions."""

    def __init__(self, network: Network, settings: Settings, of: Parts, formulas: Iterable[Formula]) -> None:
        self.intact = Analysis(network, settings, [*formulas, *_backup_routes(network)])
        self.network, self.of, self.sets = network, of, self.intact.sets
        self._graphs: dict[_Local, Graph] = {}
        self._built: Built = {}
        self._nodes = list(network.topology.nodes)
        self.numbers = {name: index for index, name in enumerate(self._nodes)}
        self._wires = {
            name: [(self._part(wire), wire.link) for wire in wires_of(network, name)] for name in self._nodes
        }
        self._changes: dict[tuple[_Local, _Local, bool], Set] = {}

    def degraded(self, failed: Failed) -> Degraded:
        links, nodes = (failed, ()) if self.of == "links" else ((), self.names(failed))
        network = Degraded(self.network, links, nodes, self._built)
        network.survey, network.entrances = self.network.survey, self.network.entrances
        return network

    def graph_at(self, node: str, failed: Failed) -> Graph:
        """One that has the node's steps. It serves every scenario in which the node has the same links."""
        key = self._local(node, failed)
        if not key[1]:
            return self.intact.graph
        if key not in self._graphs:
            network = self.degraded(failed)
            ingress = network.devices[node].box.ingress
            network.survey.add_program(tuple(action for action in ingress if isinstance(action, Call | If)))
            self._graphs[key] = Graph(network, self.intact.settings, self.sets)
        return self._graphs[key]

    def possible_steps(self, node: str, most: int) -> Iterator[Step]:
        """Holds every step that the node takes under `most` failures, other than losing a packet."""
        yield from self.intact.graph.steps(node)
        if self.network.devices[node].kind == "router":
            yield from self._backup_steps(node, most)
            return
        for noticed in self.noticed_at(node, self.sets.everything, frozenset(), self.lasting(None), most, False):
            for failed in noticed:
                yield from self.graph_at(node, failed).steps(node)

    def _backup_steps(self, node: str, most: int) -> Iterator[Step]:
        """A few tables stand for all the sets of dead ports, which are many more."""
        network, device = copy(self.network), self.network.devices[node]
        (table,) = _routing_tables(network.document.forwarding[node])
        for backup in backup_tables(table, most, partial(self._behind, node)):
            ingress = tuple(Call(backup) if action == Call(table) else action for action in device.box.ingress)
            network.devices = {node: device._replace(box=device.box._replace(ingress=ingress))}
            network.survey.add_program((Call(backup),))
            yield from Graph(network, self.intact.settings, self.sets).steps(node)

    def _behind(self, node: str, port: str | None) -> set[int]:
        return set(map(self._part, self.network.wires.get(Place(node, port), ())))

    def lasting(self, ends: frozenset[str] | None) -> set[int]:
        if self.of == "nodes":
            return {self.numbers[name] for name in self.network.hosts.union(ends or ())}
        return set() if ends is None else {link for host in self.network.hosts - ends for _, link in self._wires[host]}

    @cached_property
    def unwatched(self) -> set[int]:
        """The parts that no forwarding table is next to. Their loss takes ways away, and opens none."""
        tables = [name for name, device in self.network.devices.items() if device.has_table]
        watched = {part for name in tables for part, _ in self._wires[name]}
        watched.update(self.numbers[name] for name in tables if self.of == "nodes")
        return {part for wires in self._wires.values() for part, _ in wires} - watched

    def noticed_at(
        self, node: str, present: Set, failed: Failed, lasting: set[int], left: int, losses: bool
    ) -> Iterator[dict[Failed, Set]]:
        """Size by size, sets of parts next to a node, with the packets for which the loss of each of them matters."""
        device = self.network.devices[node]
        reacts = device.kind == "router" or any(map(self._is_watched, device.box.ports or ()))
        level = {frozenset[int]()}
        for _ in range(left if reacts else losses):
            level = {
                more | {part}
                for more in level
                for part in self._in_use(node, present, failed | more) - lasting - failed - more
            }
            noticed = {}
            for more in level:
                self.intact.settings.deadline.check()
                changes = (self._change(node, failed | more - {part}, failed | more, losses) for part in more)
                if (packets := reduce(and_, changes, present)).satisfiable():
                    noticed[more] = packets
            yield noticed

    def _in_use(self, node: str, present: Set, failed: Failed) -> set[int]:
        """The parts behind the ports that the packets leave by, or that the device watches."""
        device, summary = self.network.devices[node], self._summary(node, failed)
        ports = {fate.port for fate, guard in summary.fates.items() if (guard & present).satisfiable()}
        hidden = device.kind == "router" and device.filters  # a route may lead to a port whose filter drops them
        ports.update(port for port in device.box.ports or () if hidden or self._is_watched(port))
        return {part for port in ports for part in self._behind(node, port)}

    def _is_watched(self, port: str) -> bool:
        return f.port_down(port) in self.network.survey.in_use

    def _change(self, node: str, before: Failed, after: Failed, losses: bool) -> Set:
        """The packets that get a new way on from the node; with `losses`, all that it treats differently."""
        key, device = (self._local(node, before), self._local(node, after), losses), self.network.devices[node]
        if key not in self._changes:
            oracles = (summary := self._summary(node, before)).oracles
            if losses and device.kind == "router" and not device.filters:  # no need of the routes that take over
                lost = after - before
                parts = [guard for fate, guard in summary.fates.items() if self._behind(node, fate.port) & lost]
            else:
                old, new = self._ways(node, before, losses), self._ways(node, after, losses)
                pairs, nothing = [(old, new), (new, old)] if losses else [(old, new)], self.sets.nothing
                parts = [guard & ~one.get(way, nothing) for one, other in pairs for way, guard in other.items()]
                oracles |= self._summary(node, after).oracles
            self._changes[key] = self.sets.exists(self.intact.graph.union(parts), oracles)
        return self._changes[key]

    def _ways(self, node: str, failed: Failed, losses: bool) -> dict[Hashable, Set]:
        ways: dict[Hashable, Set] = {}
        for step in self.graph_at(node, failed).steps(node):
            if losses or step.fate.outcome not in ("dropped", "black-hole"):
                packets = step.guard if losses or step.fate.rewrite else self.sets.exists(step.guard, step.oracles)
                ways[step.fate, step.wire] = packets | ways.get((step.fate, step.wire), packets)
        return ways

    def _summary(self, node: str, failed: Failed) -> Summary:
        graph = self.graph_at(node, failed)
        graph.steps(node)
        return graph.summaries[node]

    def _local(self, node: str, failed: Failed) -> _Local:
        gone = self.of == "nodes" and self.numbers[node] in failed
        return node, frozenset(link for part, link in self._wires[node] if gone or part in failed)

    def _part(self, wire: Wire) -> int:
        return wire.link if self.of == "links" else self.numbers[wire.far.node]

    def names(self, failed: Failed) -> tuple[str, ...]:
        if self.of == "nodes":
            return tuple(self._nodes[index] for index in sorted(failed))
        return tuple(self.network.topology.links[index].name or self.ends(index) for index in sorted(failed))

    def ends(self, index: int) -> str:
        link = self.network.topology.links[index]
        return f"{link.a} -- {link.b}"


class _Borrowed(Graph):
    """Takes each device's steps from the graph that has them already."""

    def __init__(self, reactions: Reactions, network: Network, failed: Failed) -> None:
        super().__init__(network, reactions.intact.settings, reactions.sets)
        self._lender = cache(partial(reactions.graph_at, failed=failed))

    def steps(self, node: str) -> list[Step]:
        lender = self._lender(node)
        steps, self.summaries[node] = lender.steps(node), lender.summaries[node]
        return steps

    def taken(self, node: str, packets: Set) -> list[tuple[int, Set]]:
        self.steps(node)
        return self._lender(node).taken(node, packets)


class AnyFailure(Graph):
    """Each device may do all that it does under any few failures, whether or not they agree with its neighbours'."""

    def __init__(self, reactions: Reactions, most: int) -> None:
        super().__init__(reactions.network, reactions.intact.settings, reactions.sets)
        self._reactions, self._most = reactions, most

    def steps(self, node: str) -> list[Step]:
        if node not in self._steps:
            guards: dict[Step, list[Set]] = defaultdict(list)
            for step in self._reactions.possible_steps(node, self._most):
                guards[step._replace(guard=self.sets.nothing)].append(step.guard)
            self._steps[node] = [step._replace(guard=self.union(parts)) for step, parts in guards.items()]
        return self._steps[node]


class Scenario(Analysis):
    """The network with some parts down, which only some packets enter."""

    def __init__(self, reactions: Reactions, failed: Failed, packets: Packets) -> None:
        network = reactions.degraded(failed)
        super().__init__(network, reactions.intact.settings, sets=reactions.sets)
        self.graph = _Borrowed(reactions, network, failed)
        self.packets = {place: sent for place, sent in packets.items() if place.node not in network.dead_nodes}

    def bound_for(self, patterns: Iterable[Pattern]) -> Set | None:
        """Its packets are few already, and a bound would cost more than it saves."""
        return None

    def starts(self, packets: Set, entrances: Iterable[Entrance] | None = None) -> list[tuple[Entrance, Set]]:
        chosen = self.network.entrances if entrances is None else entrances
        return nonempty((e, self.packets[e.place] & packets) for e in chosen if e.place in self.packets)

    @cached_property
    def all_starts(self) -> list[tuple[Entrance, Set]]:
        return self.starts(self.sets.everything)

    def without(self, findings: Iterable[Finding]) -> Packets:
        """Its packets, less those that the findings are about."""
        self._rest = dict(self.packets)
        for finding in findings:
            if not finding.extents:
                return {}
            finding.extents()
        return self._rest

    def extents(self, found: Found, end: str) -> list[Extent]:
        """This is how a finding names its packets, so it serves `without`."""
        for entrance, packets in found:
            self._rest[entrance.place] &= ~packets
        return []


def _routing_tables(*rule_sets: RuleSet) -> list[RoutingTable]:
    return [table for rules in rule_sets for table in rules.tables if isinstance(table, RoutingTable)]


def _backup_routes(network: Network) -> Iterator[Formula]:
    """Tests that tell apart the destinations of the routes that others hide for now."""
    for table in _routing_tables(*network.document.forwarding.values()):
        for version, routes in table.routes.items():
            alike: dict[Hashable, list[Range]] = defaultdict(list)
            ranks: dict[Range, int] = {}
            for first, last, _, actions, _ in sorted(routes, key=lambda route: (route[2], route[4])):
                rank = ranks[first, last] = ranks.get((first, last), 0) + 1
                alike[last - first, rank, id(actions)].append((first, last))
            yield from (within(f.FAMILIES[version].dst, merge(ranges)) for ranges in alike.values())
