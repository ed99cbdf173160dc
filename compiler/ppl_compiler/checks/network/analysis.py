"""What the checks of one network share: its graph, what can get where, and the replay of witnesses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from ppl_compiler.checks.network.bounds import Bounds
from ppl_compiler.encodings.graph import Graph, sets_for
from ppl_compiler.encodings.outline import Outline
from ppl_compiler.encodings.reach import Goal, Outlined, Reach, Sets, ending
from ppl_compiler.model import fields as f
from ppl_compiler.model.findings import Extent, Result
from ppl_compiler.model.network import Entrance, Network
from ppl_compiler.model.packets import PREFERRED
from ppl_compiler.model.policies import Pattern
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.topology import Place
from ppl_compiler.model.trace import Position, Trace, Tracer, start_at
from ppl_solvers.budget import Undecided
from ppl_solvers.describe import boxes_of, formula_of
from ppl_solvers.formula import Formula, Point, Var, any_of, equals
from ppl_solvers.sets import Set
from ppl_solvers.sets import Sets as PacketSets

Found = Sequence[tuple[Entrance, Set]]
"""Packets as they are sent, by where they enter. None of the sets is empty."""
_TRACES_COMPARED = 8
_ADDRESSES = frozenset({f.SRC_IP, f.DST_IP, f.SRC_IP6, f.DST_IP6})


class Check(NamedTuple):
    subject: str
    run: Callable[["Analysis"], Iterator[Result]]
    formulas: Sequence[Formula] = ()
    """Those that it will make sets of."""


def sender_numbers(network: Network) -> dict[Place, int]:
    return {entrance.place: number for number, entrance in enumerate(network.entrances)}


def receiver_numbers(network: Network) -> dict[str, int]:
    return {name: number for number, name in enumerate(network.devices)}


def number_senders(network: Network) -> None:
    network.survey.layout.add(*(equals(f.SENDER, number) for number in range(len(network.entrances))))


class Analysis:
    """`formulas` are all that will be made sets of, beyond the network's own tests; or `sets` are those to use."""

    def __init__(
        self, network: Network, settings: Settings, formulas: Iterable[Formula] = (), sets: PacketSets | None = None
    ) -> None:
        self.network, self.settings = network, settings
        self.sets = sets or sets_for([network], settings, formulas)
        self.graph = Graph(network, settings, self.sets)
        self.tracer = Tracer(network, settings.deadline)

    def starts(self, packets: Set, entrances: Iterable[Entrance] | None = None) -> list[tuple[Entrance, Set]]:
        """Where the packets enter. This leaves out what a host addresses to itself."""
        chosen = self.network.entrances if entrances is None else entrances
        return nonempty((each, self.sets.of(each.packets) & packets & self._outward(each)) for each in chosen)

    def _outward(self, entrance: Entrance) -> Set:
        own = self.network.destined.get(entrance.place.node) if entrance.place.port is None else None
        return self.sets.everything if own is None else ~self.sets.of(own)

    def entrances_of(self, patterns: Iterable[Pattern]) -> list[Entrance]:
        """The places that the first item of a pattern matches: its own, and the hosts that are attached to it."""
        network, places = self.network, set[Place]()
        for first in (pattern.items[0] for pattern in patterns):
            if first is None:
                return network.entrances
            for name in first.names:
                ports = [first.port] if first.port else [None, *(network.devices[name].box.ports or ())]
                places.update(Place(name, port) for port in ports)
                fars = [wire.far.node for port in ports for wire in network.wires.get(Place(name, port), ())]
                if name not in network.hosts and not first.text.startswith("!"):
                    places.update(Place(far) for far in fars if far in network.hosts)
        return [network.entrances[index] for index in sorted(self.senders[p] for p in places if p in self.senders)]

    @cached_property
    def senders(self) -> dict[Place, int]:
        return sender_numbers(self.network)

    @cached_property
    def all_starts(self) -> list[tuple[Entrance, Set]]:
        """All traffic, as loops and CTL take it."""
        return nonempty((entrance, self.sets.of(entrance.packets)) for entrance in self.network.entrances)

    @cached_property
    def outline(self) -> Reach:
        graph = Outline(self.graph)
        return Reach(graph, [(entrance, graph.blur(packets)) for entrance, packets in self.all_starts])

    @cached_property
    def everything(self) -> Reach:
        return Outlined(self.graph, self.all_starts, self.outline)

    @cached_property
    def endless(self) -> Sets:
        """At each device with a table, the packets that may go on for ever among such devices."""
        present, devices = self.outline.present, self.network.devices
        at_tables = {state: packets for state, packets in present.items() if devices[state.node].has_table}
        return self.everything.forever(self.outline.forever(at_tables))

    @cached_property
    def looping(self) -> dict[Place, Set]:
        """The packets, as sent at each place, that may end in a loop."""
        reach = self.everything
        seeds = reach.seeds(self.ending("loop"))
        seeds |= {state: packets | seeds.get(state, packets) for state, packets in self.endless.items()}
        return {entrance.place: packets for entrance, packets in reach.sent(reach.may(seeds, ageing=False))}

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds(self.outline)

    def bound_for(self, patterns: Iterable[Pattern]) -> Set | None:
        return self.bounds.of(patterns)

    def ending(self, *outcomes: str) -> Goal:
        return ending(self.sets.everything, *outcomes)

    def all_origins(self, sets: Sets) -> Found:
        return nonempty(self.everything.sent(sets))

    def signed(self, found: Found) -> Found:
        """Tags packets with their `SENDER`. That needs `number_senders` before the sets are made."""
        return [(entrance, packets & self.sender(entrance)) for entrance, packets in found]

    def unsigned(self, found: Iterable[tuple[Entrance, Set]]) -> Found:
        return nonempty((entrance, self.sets.exists(packets, frozenset({f.SENDER}))) for entrance, packets in found)

    def sender(self, entrance: Entrance) -> Set:
        return self.sets.of(equals(f.SENDER, self.senders[entrance.place]))

    @cached_property
    def receivers(self) -> dict[str, int]:
        return receiver_numbers(self.network)

    def genuine(self, found: Found) -> Found:
        return nonempty((entrance, packets & self.sets.of(entrance.genuine)) for entrance, packets in found)

    def choose(self, found: Found) -> Position:
        """The packet that a person would most likely send: from a host's own address, to another host's."""
        found = self.genuine(found) or found
        entrance, packets = min(found, key=lambda item: self.senders[item[0].place])
        for likely in self._outward(entrance), self._to_hosts:
            packets = narrower if (narrower := packets & likely).satisfiable() else packets
        point = self.sets.example(packets, PREFERRED)
        assert point is not None
        for var in sorted(_ADDRESSES):  # the first address of a prefix is seldom anyone's
            if point[var] % 4 == 0 and self.sets.contains(packets, point | {var: point[var] + 1}):
                point[var] += 1
        return start_at(entrance.place, {var: point.get(var, 0) for var in f.FIELDS})

    @cached_property
    def _to_hosts(self) -> Set:
        owners = [name for name in self.network.addresses if self.network.topology.is_host(name)]
        return self.graph.union(self.sets.of(self.network.destined[name]) for name in owners)

    def replay(self, start: Position, keep: Callable[[Position], bool], shows: Callable[[Trace], bool]) -> Trace | None:
        """The trace that shows a finding and assumes least, by the evaluator alone."""
        best: Trace | None = None
        for trace in islice(filter(shows, self.tracer.traces(start, keep)), _TRACES_COMPARED):
            if best is None or _assumed(trace) < _assumed(best):
                best = trace
            if not _assumed(best):
                break
        return best

    def witness(
        self, reach: Reach, sets: Sets, found: Found, shows: Callable[[Trace], bool], tags: Point | None = None
    ) -> Trace:
        start = self.choose(found)
        return replayed(
            self.replay(
                start, reach.leads_into(sets, start, {f.SENDER: self.senders[start.place], **(tags or {})}), shows
            )
        )

    def predicate(self, packets: Set, usual: Set, changed: frozenset[Var] = frozenset()) -> Formula:
        """A short formula for the packets. It leaves out the port, and what is `usual` in fields that are unchanged."""
        ports = f.PORTS if self.network.wires or self.network.document.forwarding else frozenset()
        care = self.sets.exists(usual, ports | changed | _ADDRESSES) & self.sets.of(f.WELL_FORMED)
        return any_of(*boxes_of(self.sets, self.sets.exists(packets, ports), care, PREFERRED))

    def extents(self, found: Found, end: str) -> list[Extent]:
        return [Extent(str(entrance.place), end, formula_of(self.sets, packets)) for entrance, packets in found]


def replayed(trace: Trace | None) -> Trace:
    if trace is None:
        raise Undecided("a counterexample was found but could not be replayed")
    return trace


def nonempty(found: Iterable[tuple[Entrance, Set]]) -> list[tuple[Entrance, Set]]:
    return [(entrance, packets) for entrance, packets in found if packets.satisfiable()]


def _assumed(trace: Trace) -> int:
    return sum(len(visit.left.assumptions) for visit in trace.visits)
