"""Follows one concrete packet through a network. This is `trace`, and it replays every witness."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Outcome
from ppl_compiler.model.bearings import Bearings
from ppl_compiler.model.evaluate import Exit, Picks, evaluate
from ppl_compiler.model.findings import Hop, Subject, Witness
from ppl_compiler.model.network import Network, Wire, shown_port
from ppl_compiler.model.packets import show_packet
from ppl_compiler.model.topology import Place
from ppl_compiler.model.values import port_value
from ppl_solvers.budget import NEVER, Deadline, Undecided
from ppl_solvers.formula import Var, holds

MAX_STEPS = 200_000
"""How many devices the copies of one packet may pass in all."""
NO_ROUTE = "no route leads to a host that owns its destination"
NO_OWNER = "no host that it can reach owns its destination"
_BLANK = dict.fromkeys(f.FIELDS, 0)
_STAYING = [var for var, field in f.FIELDS.items() if not field.travels]
_DESTINATION = f.ETH_TYPE, f.DST_IP, f.DST_IP6
Trail = tuple[str, ...]
"""The nodes since the last forwarding table or change of destination. Open nodes keep it a route."""


class Visit(NamedTuple):
    place: Place
    arrived: f.Packet
    left: Exit
    link: int | None = None

    def has_header_of(self, packet: f.Packet) -> bool:
        return all(self.arrived.get(var, 0) == packet.get(var, 0) for var in f.FIELDS if var != f.TTL)


class Trace(NamedTuple):
    outcome: Outcome
    visits: tuple[Visit, ...]
    """A loop's end with the first one that repeats."""
    reason: str = ""

    @property
    def packet(self) -> f.Packet:
        return self.visits[-1].left.packet

    @property
    def cycle(self) -> tuple[Visit, ...]:
        """A loop's visits, once round."""
        last = self.visits[-1]
        first = next(i for i, v in enumerate(self.visits) if v.place == last.place and v.has_header_of(last.arrived))
        return self.visits[first:-1]

    @property
    def end(self) -> Place:
        return Place(self.visits[-1].place.node, shown_port(self.visits[-1].left.port))


class Path(NamedTuple):
    """What becomes of one copy of the packet, or of the packet on one choice."""

    outcome: Outcome
    hops: tuple[Hop, ...]
    end: str = ""
    reason: str = ""
    assumptions: tuple[str, ...] = ()


class Traced(NamedTuple):
    packet: Mapping[str, str | int]
    """As sent, with the fields that were left out filled in."""
    outcomes: tuple[Path, ...]
    complete: bool = True
    """False where a limit cut the outcomes short."""


class Position(NamedTuple):
    """A packet that is about to enter a device."""

    place: Place
    packet: f.Packet
    visits: tuple[Visit, ...] = ()
    trail: Trail = ()


def extend_trail(network: Network, trail: Trail, node: str, far: str, redirected: bool) -> Trail | None:
    """The trail on going from `node` to `far`, or None where that would no longer be a route."""
    if network.devices[node].has_table:
        return ()
    trail = (node,) if redirected else (*trail, node)
    steps_back = network.topology.nodes[node].kind == "middlebox" and trail[-2:-1] == (far,) and trail.count(node) == 1
    return trail if far not in trail or (steps_back and not network.topology.is_host(far)) else None


def start_at(place: Place, packet: f.Packet) -> Position:
    return Position(place, {**packet, f.IN_PORT: port_value(place.port)} if place.port else packet)


class Tracer:
    def __init__(self, network: Network, deadline: Deadline = NEVER) -> None:
        self.network, self._deadline, self._steps = network, deadline, 0
        self._evaluated = lru_cache(4096)(self._evaluate)
        self._bearings = lru_cache(64)(self._bearings_for)

    def traces(self, start: Position, keep: Callable[[Position], bool] = lambda _: True) -> Iterator[Trace]:
        """Each copy's trace on each choice, through the positions that `keep` lets pass."""
        self._steps = 0
        pending: list[Position | Trace] = [start]
        while pending:
            item = pending.pop()
            if isinstance(item, Trace):
                yield item
            elif keep(item):
                pending += reversed([copy for copies in self._next(item) for copy in copies])

    def failure(self, start: Position, succeeds: Callable[[Trace], bool]) -> list[Trace] | None:
        """The traces of one set of choices on which no copy succeeds, or None where there is no such set.

        Routes through open nodes are too many to follow one by one, so copies that reach a port alike go on as one.
        """
        self._steps, passed, devices = 0, set[object](), self.network.devices

        def fail(item: Position | Trace) -> list[Trace] | None:
            if isinstance(item, Trace):
                return None if succeeds(item) else [item]
            if item.visits and devices[item.place.node].kind == "open":
                decided = (v for v in item.visits if devices[v.place.node].has_table or v.left.assumptions)
                alike = item.place, *item.packet.values(), *((v.link, v.left.assumptions) for v in decided)
                if alike in passed:
                    return [Trace("dropped", item.visits, NO_ROUTE)]
                passed.add(alike)
            for copies in self._next(item):
                traces: list[Trace] = []
                for copy in copies:
                    if (failed := fail(copy)) is None:
                        break
                    traces += failed
                else:
                    return traces
            return None

        return fail(start)

    def is_real(self, trace: Trace) -> bool:
        """Whether it is more than the dead end of a walk through open nodes."""
        return trace.reason != NO_ROUTE

    def witness(self, trace: Trace) -> Witness:
        first = trace.visits[0]
        sent = first.arrived if not self.network.wires and first.place.port is None else _on_the_wire(first.arrived)
        end = str(trace.end) if trace.outcome == "delivered" else ""
        return Witness(show_packet(sent), self.hops(trace), str(first.place), end, self.assumptions(trace))

    def hops(self, trace: Trace) -> tuple[Hop, ...]:
        hops, header, shown = [], None, dict[str, str | int]()
        for place, _, left, _ in trace.visits:
            if self.network.devices[place.node].kind != "host" or left.rules or left.outcome != "delivered":
                if (leaving := _on_the_wire(left.packet)) != header:
                    header, shown = leaving, show_packet(leaving)
                rules = tuple(dict.fromkeys(map(Subject.of, left.rules)))
                hops.append(Hop(place.node, shown_port(place.port), shown_port(left.port), dict(shown), rules))
        return tuple(hops)

    def assumptions(self, trace: Trace) -> tuple[str, ...]:
        texts = [text for visit in trace.visits for text in visit.left.assumptions]
        nodes = dict.fromkeys(visit.place.node for visit in trace.visits)
        if open_nodes := [node for node in nodes if self.network.devices[node].kind == "open" and self.network.wires]:
            texts.append(f"the nodes without a forwarding table ({', '.join(open_nodes)}) may use any route")
        return tuple(dict.fromkeys(texts))

    def successors(self, position: Position) -> list[Position | Trace]:
        self._steps = 0
        return [
            copy
            for copies in self._next(position)
            for copy in copies
            if isinstance(copy, Position) or self.is_real(copy)
        ]

    def _next(self, position: Position) -> list[list[Position | Trace]]:
        """For each choice that the device has, what becomes of each copy."""
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise Undecided(f"the copies of one packet pass devices over {MAX_STEPS} times")
        self._deadline.check()
        place, packet, visits, _ = position
        device = self.network.devices[place.node]
        for index, visit in enumerate(visits if device.has_table else ()):
            if visit.place == place and visit.has_header_of(packet):
                if all(self.network.devices[later.place.node].has_table for later in visits[index:]):
                    spent = visit.arrived.get(f.TTL, 0) - packet.get(f.TTL, 0)
                    left = visit.left._replace(
                        packet={**visit.left.packet, f.TTL: visit.left.packet.get(f.TTL, 0) - spent}
                    )
                    return [[Trace("loop", (*visits, visit._replace(arrived=packet, left=left)))]]
                return [[Trace("dropped", visits, NO_ROUTE)]]
        choices = self._evaluated(place.node, tuple(packet.items()))
        nexts = [[onward for copy in copies for onward in self._onward(position, copy)] for copies in choices]
        if device.kind == "open" and self.network.open_nodes_can_circle:
            return [self._nearest_first(copies) for copies in nexts]
        return nexts

    def _evaluate(self, node: str, packet: Iterable[tuple[Var, int]]) -> list[tuple[Exit, ...]]:
        return evaluate(self.network.devices[node].box, dict(packet), self._picks)

    def _onward(self, position: Position, copy: Exit) -> Iterator[Position | Trace]:
        place, packet, visits, trail = position
        network, out = self.network, Place(place.node, copy.port)
        if copy.outcome != "delivered" or out not in network.wires:
            device = network.devices[place.node]
            unowned = copy.outcome == "dropped" and not device.has_table and not device.filters
            yield Trace(copy.outcome, (*visits, Visit(place, packet, copy)), NO_OWNER if unowned else copy.reason)
            return
        redirected = any(copy.packet.get(var) != packet.get(var) for var in (f.DST_IP, f.DST_IP6))
        leaving = {**copy.packet, f.IN_PORT: packet.get(f.IN_PORT, 0)}
        went = False
        for wire, wanted in network.onward(out, copy.next_hop, redirected):
            further = extend_trail(network, trail, place.node, wire.far.node, redirected)
            if further is not None and holds(wanted, leaving):
                went = True
                visit = Visit(place, packet, copy, wire.link)
                yield Position(wire.far, self._arriving(packet, copy.packet, wire), (*visits, visit), further)
        if not went:
            reason = "no neighbour owns its destination" if network.devices[place.node].has_table else NO_ROUTE
            yield Trace("dropped", (*visits, Visit(place, packet, copy._replace(port=None))), reason)

    def _arriving(self, arrived: f.Packet, left: f.Packet, wire: Wire) -> f.Packet:
        packet = {**_BLANK, **left, **{var: arrived.get(var, 0) for var in _STAYING}}
        while len(packet) > len(_BLANK):
            packet.popitem()  # scratch space
        if not self.network.topology.links[wire.link].tunnel:
            packet |= dict.fromkeys(f.OVERLAY, 0)
        return packet | {f.IN_PORT: port_value(str(wire.far.port))}

    @cached_property
    def _picks(self) -> Picks:
        return self.network.survey.picks

    def _nearest_first(self, copies: list[Position | Trace]) -> list[Position | Trace]:
        """By their distance from the owner of their destination. One whose trail has cut it off is a dead end."""
        ranked: list[tuple[int, Position | Trace]] = []
        for copy in copies:
            if isinstance(copy, Trace) or self.network.topology.nodes[copy.place.node].kind != "node":
                ranked.append((0, copy))
                continue
            bearings = self._bearings(*(copy.packet.get(var, 0) for var in _DESTINATION))
            if bearings.lead_on(copy.place.node, copy.trail):
                ranked.append((bearings.distances[copy.place.node], copy))
            else:
                ranked.append((0, Trace("dropped", copy.visits, NO_ROUTE)))
        return [copy for _, copy in sorted(ranked, key=itemgetter(0))]

    def _bearings_for(self, *destination: int) -> Bearings:
        """To its owner, or to whatever else may take the packet or redirect it."""
        network, packet = self.network, dict(zip(_DESTINATION, destination, strict=True))
        owners = [name for name, owned in network.destined.items() if holds(owned, packet)]
        return Bearings(network.neighbours, owners, network.takers)


def _on_the_wire(packet: f.Packet) -> f.Packet:
    return {**packet, f.IN_PORT: 0, f.OUT_PORT: 0, f.SRC_TYPE: f.UNICAST, f.DST_TYPE: f.UNICAST}
