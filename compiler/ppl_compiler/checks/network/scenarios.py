"""Searches the sets of failures that open a fault in the devices, smallest first.

A packet can only meet a new fault after some device on its way has treated it differently. So each set grows only by
parts next to the devices that the packets reach, and only the packets that notice the loss are looked at again.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import pairwise
from operator import and_
from typing import Literal, NamedTuple

from ppl_compiler.checks.network.analysis import Analysis, Check, Found, nonempty
from ppl_compiler.checks.policies.wording import listing
from ppl_compiler.encodings.execution import Summary
from ppl_compiler.encodings.graph import Graph, Step
from ppl_compiler.encodings.reach import Reach, State
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Call
from ppl_compiler.model.failures import Built, Degraded, wires_of
from ppl_compiler.model.findings import Extent, Finding, Incomplete, Result, Unchecked
from ppl_compiler.model.network import Entrance, Network, Wire
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import RoutingTable
from ppl_compiler.model.topology import Place
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import Formula, Var, within
from ppl_solvers.ranges import Range, merge
from ppl_solvers.sets import Set

MOST_SETS = 20_000
"""How many sets of failures are tried for one concern."""
Parts = Literal["links", "nodes"]
Failed = frozenset[int]
"""Indices into the topology's links or nodes."""
Packets = dict[Place, Set]
"""As they are sent, by where they enter."""
_Local = tuple[str, frozenset[int]]
"""A node, with those of its links that are dead."""


class Concern(NamedTuple):
    """One check, and which failures can matter to it."""

    check: Check
    starts: Callable[[Analysis], Found]
    single: bool = True
    """It has one finding at most, so the search ends with that."""
    losses: bool = False
    """Whether a lost packet is a fault. If not, only a detour can open one."""
    spared: frozenset[str] = frozenset()
    """The nodes that do not fail."""
    related: Callable[[Analysis], Found] | None = None
    """Where the verdict on one packet hangs on others, as on its replies: those others."""


class _Graph(Graph):
    """Shares the steps of each device with every scenario in which it has the same links."""

    def __init__(self, scenarios: "Scenarios", network: Network, failed: Failed) -> None:
        vars(self).update(vars(scenarios.intact.graph), network=network, summaries={}, _steps={})
        self._scenarios, self._failed = scenarios, failed

    def steps(self, node: str) -> list[Step]:
        if node not in self._steps:
            known, key = self._scenarios.known, self._scenarios.local(node, self._failed)
            if key not in known:
                ingress = self.network.devices[node].box.ingress
                self.network.survey.add_program(tuple(action for action in ingress if isinstance(action, Call)))
                known[key] = super().steps(node), self.summaries[node]
            self._steps[node], self.summaries[node] = known[key]
        return self._steps[node]


class _Scenario(Analysis):
    """The network with some parts down, which only some packets enter."""

    def __init__(self, scenarios: "Scenarios", failed: Failed, packets: Packets) -> None:
        intact, nodes = scenarios.intact, scenarios.of == "nodes"
        dead = scenarios.names(failed) if nodes else ()
        network = Degraded(intact.network, () if nodes else failed, dead, scenarios.built)
        network.survey, network.entrances = intact.network.survey, intact.network.entrances
        super().__init__(network, intact.settings, sets=intact.sets)
        self.graph = _Graph(scenarios, network, failed)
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


class Scenarios:
    def __init__(self, network: Network, settings: Settings, of: Parts, concerns: Sequence[Concern]) -> None:
        formulas = [formula for concern in concerns for formula in concern.check.formulas]
        self.intact = Analysis(network, settings, [*formulas, *_backup_routes(network)])
        self.network, self.of, self.sets = network, of, self.intact.sets
        self.known: dict[_Local, tuple[list[Step], Summary]] = {}
        self.built: Built = {}
        self._nodes = list(network.topology.nodes)
        self._numbers = {name: index for index, name in enumerate(self._nodes)}
        self._wires = {
            name: [(self._part(wire), wire.link) for wire in wires_of(network, name)] for name in self._nodes
        }
        self._changes: dict[tuple[_Local, _Local, bool], Set] = {}

    def search(self, concern: Concern, most: int) -> Iterator[Result]:
        """Each fault that up to `most` failures give to packets that were free of it, with a smallest such set."""
        try:
            yield from self._search(concern, most)
        except (Undecided, MemoryError) as limit:
            self.intact.settings.deadline.check()
            reason = str(limit) if isinstance(limit, Undecided) else "its sets of packets outgrew their memory"
            yield Incomplete(f"the search for failures that cause {concern.check.subject} stopped: {reason}")

    def _search(self, concern: Concern, most: int) -> Iterator[Result]:
        levels: dict[int, dict[Failed, Packets]] = defaultdict(dict)
        levels[0][frozenset()] = {entrance.place: packets for entrance, packets in concern.starts(self.intact)}
        told: set[Hashable] = set()
        budget = MOST_SETS
        for size in range(min(most, len(self._nodes) + len(self.network.topology.links)) + 1):
            level = levels.pop(size, {})
            searched = []
            for failed in sorted(level, key=sorted):
                self.intact.settings.deadline.check()
                if (budget := budget - 1) < 0:
                    raise Undecided(f"over {MOST_SETS:,} sets matter; those of fewer than {size} parts were all tried")
                scenario = _Scenario(self, failed, level[failed])
                results = list(concern.check.run(scenario))
                if not failed and (old := [result for result in results if isinstance(result, Finding)]):
                    level[failed] = scenario.without(old)
                for result in results:
                    if (key := _key(result, failed)) not in told:
                        told.add(key)
                        yield self._explained(result, failed)
                        if failed and concern.single and isinstance(result, Finding):
                            return
                searched.append(failed)
            for failed in searched if size < most else ():
                for more, packets in self._branches(concern, failed, level[failed], most - size):
                    waiting = levels[size + len(more)].setdefault(failed | more, {})
                    waiting |= {place: sent | waiting.get(place, sent) for place, sent in packets.items()}

    def _branches(self, concern: Concern, failed: Failed, sent: Packets, left: int) -> Iterator[tuple[Failed, Packets]]:
        """Further failures that some of the packets would notice, each with those packets."""
        scenario = _Scenario(self, failed, sent)
        starts = scenario.starts(self.sets.everything)
        reach = Reach(scenario.graph, [*starts, *concern.related(scenario)] if concern.related else starts)
        lasting = {self._numbers[name] for name in concern.spared | self.network.hosts} if self.of == "nodes" else set()
        noticed: dict[Failed, dict[State, Set]] = defaultdict(dict)
        for state, present in reach.present.items():
            for more, packets in self._noticed_at(state.node, present, failed, lasting, left, concern.losses):
                noticed[more][state] = packets
        if concern.related and self.of == "nodes":
            senders = {self._numbers[entrance.place.node] for entrance, _ in starts} - lasting
            noticed |= {frozenset({node}): {} for node in senders}
        for more, seeds in noticed.items():
            if concern.related:
                yield more, sent
            elif found := nonempty(reach.sent(reach.may(seeds, ageing=False))):
                yield more, {entrance.place: packets for entrance, packets in found}

    def _noticed_at(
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
        return {self._part(wire) for port in ports for wire in self.network.wires.get(Place(node, port), ())}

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
            _Scenario(self, failed, {}).graph.steps(node)
        return self.known[key]

    def local(self, node: str, failed: Failed) -> _Local:
        gone = self.of == "nodes" and self._numbers[node] in failed
        return node, frozenset(link for part, link in self._wires[node] if gone or part in failed)

    def _part(self, wire: Wire) -> int:
        return wire.link if self.of == "links" else self._numbers[wire.far.node]

    def names(self, failed: Failed) -> tuple[str, ...]:
        if self.of == "nodes":
            return tuple(self._nodes[index] for index in sorted(failed))
        return tuple(self.network.topology.links[index].name or self._ends(index) for index in sorted(failed))

    def _ends(self, index: int) -> str:
        link = self.network.topology.links[index]
        return f"{link.a} -- {link.b}"

    def _explained(self, result: Result, failed: Failed) -> Result:
        names = self.names(failed)
        when = f"when {listing(names)} fail{'s' * (len(names) == 1)}, "
        match result:
            case Finding() if not failed:
                reason = f"it has a {result.code} with nothing down, which `check` shows; those packets are left out"
                return Unchecked(result.subjects[0], reason)
            case Finding():
                cut = tuple(map(self._ends, sorted(failed))) if self.of == "links" else names
                details = {**result.details, "failures": names, f"cut_{self.of}": cut}
                return result._replace(message=when + result.message, details=details, extents=None)
            case Unchecked() if failed:
                return result._replace(reason=when + result.reason)
        return result


def _key(result: Result, failed: Failed) -> Hashable:
    """What makes two results the same: for a loop its cycle, and else the thing to fix."""
    match result:
        case Finding("loop", witness=witness) if witness:
            places = [(hop.node, hop.in_port) for hop in witness.hops]
            cycle = [node for node, _ in places[places.index(places[-1]) :]]
            return bool(failed), frozenset(pairwise(cycle)) or cycle[0]
        case Finding():
            return bool(failed), result.code, result.subjects[0].id
        case Unchecked():
            return result.subject.id
    return result


def _backup_routes(network: Network) -> Iterator[Formula]:
    """Tests that tell apart the destinations of the routes that others hide for now."""
    tables = (table for rules in network.document.forwarding.values() for table in rules.tables)
    for table in (table for table in tables if isinstance(table, RoutingTable)):
        for version, routes in table.routes.items():
            alike: dict[Hashable, list[Range]] = defaultdict(list)
            ranks: dict[Range, int] = {}
            for first, last, _, actions, _ in sorted(routes, key=lambda route: (route[2], route[4])):
                rank = ranks[first, last] = ranks.get((first, last), 0) + 1
                alike[last - first, rank, id(actions)].append((first, last))
            yield from (within(f.FAMILIES[version].dst, merge(ranges)) for ranges in alike.values())
