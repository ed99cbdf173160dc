"""The devices of one network under many different failures."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from copy import copy
from functools import cached_property, partial, reduce
from operator import and_
from typing import Literal

from ppl_compiler.checks.network.analysis import Analysis, Found, nonempty
from ppl_compiler.encodings.execution import Summary
from ppl_compiler.encodings.graph import Graph, Step
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Call
from ppl_compiler.model.failures import Built, Degraded, backup_tables, wires_of
from ppl_compiler.model.findings import Extent, Finding
from ppl_compiler.model.network import Entrance, Network, Wire
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import RoutingTable, RuleSet
from ppl_compiler.model.topology import Place
from ppl_solvers.formula import Formula, Var, within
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
        self.known: dict[_Local, tuple[list[Step], Summary]] = {}
        self.built: Built = {}
        self._nodes = list(network.topology.nodes)
        self.numbers = {name: index for index, name in enumerate(self._nodes)}
        self._wires = {
            name: [(self._part(wire), wire.link) for wire in wires_of(network, name)] for name in self._nodes
        }
        self._changes: dict[tuple[_Local, _Local, bool], Set] = {}

    def possible_steps(self, node: str, most: int) -> Iterator[Step]:
        """Holds every step that the node takes under `most` failures, other than losing a packet."""
        yield from self._behaviour(node, frozenset())[0]
        if self.network.devices[node].kind == "router":
            yield from self._backup_steps(node, most)
            return
        for failed, _ in self.noticed_at(node, self.sets.everything, frozenset(), self.lasting(None), most, False):
            yield from self._behaviour(node, failed)[0]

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
    ) -> Iterator[tuple[Failed, Set]]:
        """Sets of parts next to a node, with the packets for which the loss of each of them makes a difference."""
        device = self.network.devices[node]
        reacts = device.kind == "router" or any(map(self._is_watched, device.box.ports or ()))
        level = {frozenset[int]()}
        for _ in range(left if reacts else losses):
            level = {
                more | {part}
                for more in level
                for part in self._in_use(node, present, failed | more) - lasting - failed - more
            }
            for more in sorted(level, key=sorted):
                self.intact.settings.deadline.check()
                changes = (self._change(node, failed | more - {part}, failed | more, losses) for part in more)
                if (packets := reduce(and_, changes, present)).satisfiable():
                    yield more, packets

    def _in_use(self, node: str, present: Set, failed: Failed) -> set[int]:
        """The parts behind the ports that the packets leave by, or that the device watches."""
        device, (_, summary) = self.network.devices[node], self._behaviour(node, failed)
        ports = {fate.port for fate, guard in summary.fates.items() if (guard & present).satisfiable()}
        hidden = device.kind == "router" and device.filters  # a route may lead to a port whose filter drops them
        ports.update(port for port in device.box.ports or () if hidden or self._is_watched(port))
        return {part for port in ports for part in self._behind(node, port)}

    def _is_watched(self, port: str) -> bool:
        return f.port_down(port) in self.network.survey.in_use

    def _change(self, node: str, before: Failed, after: Failed, losses: bool) -> Set:
        """The packets that get a new way on from the node; with `losses`, all that it treats differently."""
        key = self.local(node, before), self.local(node, after), losses
        if key not in self._changes:
            (old, oracles), (new, more) = self._ways(node, before, losses), self._ways(node, after, losses)
            pairs = [(old, new), (new, old)] if losses else [(old, new)]
            parts = (guard & ~one.get(way, self.sets.nothing) for one, other in pairs for way, guard in other.items())
            self._changes[key] = self.sets.exists(self.intact.graph.union(parts), oracles | more)
        return self._changes[key]

    def _ways(self, node: str, failed: Failed, losses: bool) -> tuple[dict[Hashable, Set], frozenset[Var]]:
        steps, summary = self._behaviour(node, failed)
        ways: dict[Hashable, Set] = {}
        for _, fate, guard, oracles, wire, _ in steps:
            if losses or fate.outcome not in ("dropped", "black-hole"):
                packets = guard if losses or fate.rewrite else self.sets.exists(guard, oracles)
                ways[fate, wire] = packets | ways.get((fate, wire), packets)
        return ways, summary.oracles

    def _behaviour(self, node: str, failed: Failed) -> tuple[list[Step], Summary]:
        if (key := self.local(node, failed)) not in self.known:
            Scenario(self, failed, {}).graph.steps(node)
        return self.known[key]

    def local(self, node: str, failed: Failed) -> _Local:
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


class _Graph(Graph):
    """Shares the steps of each device with every scenario in which it has the same links."""

    def __init__(self, reactions: Reactions, network: Network, failed: Failed) -> None:
        vars(self).update(vars(reactions.intact.graph), network=network, summaries={}, _steps={})
        self._reactions, self._failed = reactions, failed

    def steps(self, node: str) -> list[Step]:
        if node not in self._steps:
            known, key = self._reactions.known, self._reactions.local(node, self._failed)
            if key not in known:
                ingress = self.network.devices[node].box.ingress
                self.network.survey.add_program(tuple(action for action in ingress if isinstance(action, Call)))
                known[key] = super().steps(node), self.summaries[node]
            self._steps[node], self.summaries[node] = known[key]
        return self._steps[node]


class AnyFailure(_Graph):
    """Each device may do all that it does under any few failures, whether or not they agree with its neighbours'."""

    def __init__(self, reactions: Reactions, most: int) -> None:
        super().__init__(reactions, reactions.network, frozenset())
        self._most = most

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
        intact, nodes = reactions.intact, reactions.of == "nodes"
        dead = reactions.names(failed) if nodes else ()
        network = Degraded(intact.network, () if nodes else failed, dead, reactions.built)
        network.survey, network.entrances = intact.network.survey, intact.network.entrances
        super().__init__(network, intact.settings, sets=intact.sets)
        self.graph = _Graph(reactions, network, failed)
        self.packets = {place: sent for place, sent in packets.items() if place.node not in dead}

    def starts(self, packets: Set, entrances: Iterable[Entrance] | None = None) -> list[tuple[Entrance, Set]]:
        chosen = self.network.entrances if entrances is None else entrances
        return nonempty((e, self.packets[e.place] & packets) for e in chosen if e.place in self.packets)

    def without(self, findings: Iterable[Finding]) -> Packets:
        """Its packets, less those that the findings are about."""
        self._rest = dict(self.packets)
        for finding in findings:
            if finding.extents:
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
