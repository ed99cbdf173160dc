"""Proves the common update harmless without any set of packets.

It follows a class of destinations from the device that changed, through every entry that may win, and ignores the
firewalls, which only take packets away. If no such walk comes back to a port or finds a table without an answer, no
packet that the update touches can loop or fall into a black hole. Whatever it cannot prove is left to the engine.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property

from ppl_compiler.guard.entries import EVERYTHING, Change, Effect, destinations_of, is_unknown, targets_of
from ppl_compiler.guard.index import Prefix, Touch, Winners
from ppl_compiler.guard.state import State
from ppl_compiler.model.actions import DROP, flatten
from ppl_compiler.model.document import Firewall
from ppl_compiler.model.network import shown_port
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import reachable_tables
from ppl_compiler.model.topology import Place
from ppl_solvers.ranges import Range, Ranges, intersect, merge

_Arrival = tuple[Hashable, str, str | None]
"""A table or group, its device, and the port that the packet came in by."""
_UNSURE: _Arrival = (), "", None
_MOST_REMEMBERED = 2**16


class Shortcut:
    """Holds for as long as the firewalls and links stay as they are."""

    def __init__(self, state: State, settings: Settings) -> None:
        self._state, self._settings, self._network = state, settings, state.wiring
        self._holes = settings.wants("black-hole")
        self._onward: dict[tuple[int, str, str | None], tuple[tuple[_Arrival, ...], Effect]] = {}
        self._plain = {name for name in state.devices.keys() - state.newcomers if self._is_plain(name)}
        self._watched = self._watched_destinations()
        ports = self._network.wires if state.down else ()
        self._withdraws = any(self._network.devices[at.node].kind == "router" and state.is_dead(at) for at in ports)

    def suspects(self, touched: Iterable[Touch], changes: Sequence[Change], undo: Sequence[Change]) -> list[Range]:
        """The destinations whose packets may have a new fault."""
        state = self._state
        if self._withdraws or state.pushing_tags:  # an entry that seems hidden may win: a packet with two tags is no IP
            return [entry.prefix for _, _, entry in (*changes, *undo) if entry]
        suspects: list[Range] = []
        for node, entry, before in touched:
            device = entry.device
            harmless = device in self._plain
            if harmless and (self._watched or (state.rewriting and entry.stage != device)):
                harmless = self._is_alone(node, entry.stage != device)
            if harmless and self._holes:
                harmless = not self._opens_hole(node, device, before if entry.stage == device else None)
            if not (harmless and self._ends_well(node.winners, (device, device, None), {})):
                suspects += node.destinations()
        return suspects

    def _is_alone(self, node: Prefix, later_table: bool) -> bool:
        """Whether no policy or firewall speaks of these packets, and none got here through a rewrite."""
        prefix = ((node.first, node.last),)
        sent = self._state.slice(prefix).sent
        rewritten = later_table and any(intersect(prefix, entry.effect.targets) for entry in self._state.rewriting)
        return not rewritten and not intersect(sent, self._watched)

    def _opens_hole(self, node: Prefix, device: str, before: Winners | None) -> bool:
        """Whether a neighbour may send the device packets that its first table has lost the answer for."""
        if before is None or _answers_all(node.winners.get(device, ())):
            return False
        lost = not set(before).issubset(node.winners.get(device, ()))
        senders = (entry for winners in node.winners.values() for entry in winners) if lost else ()
        return any(
            arrival is _UNSURE or arrival[0] == device
            for entry in senders
            for arrival in self._ways_on(entry.effect, entry.device, None)
        )

    def _ends_well(self, winners: dict[Hashable, Winners], arrival: _Arrival, seen: dict[_Arrival, bool]) -> bool:
        """`seen` is False for the arrivals on the way here, and True for those that are known to end well."""
        stage, device, in_port = arrival
        entries = winners.get(stage, ())
        if arrival is _UNSURE or len(seen) > _LONGEST_WALK or (self._holes and seen and not _answers_all(entries)):
            return False
        if not entries:
            return stage == device or not isinstance(stage[1], tuple)  # type: ignore[index]  # a group must exist
        seen[arrival] = False
        for entry in entries:
            if entry.in_port is None or in_port is None or self._network.port(device, entry.in_port) == in_port:
                known = self._onward.get((id(entry.effect), device, in_port))
                for there in known[0] if known else self._ways_on(entry.effect, device, in_port):
                    if not (seen[there] if there in seen else self._ends_well(winners, there, seen)):
                        return False
        seen[arrival] = True
        return True

    def had_no_loops(self, touched: Sequence[Touch], suspects: Ranges) -> bool:
        """Whether no packet to these destinations looped, from anywhere, before the one entry changed."""
        state = self._state
        if self._withdraws or state.rewriting or state.translations or state.newcomers:
            return False
        starts = [(name, name, None) for name in state.devices]
        closed = all(device.kind != "open" for device in self._network.devices.values())
        return (
            closed
            and state.devices.keys() <= self._plain
            and all(
                self._without_holes._ends_well(node.winners | {entry.stage: before}, start, {})
                for node, entry, before in touched
                if intersect(suspects, tuple(node.destinations()))
                for start in starts
            )
        )

    @cached_property
    def _without_holes(self) -> "Shortcut":
        return Shortcut(self._state, Settings(frozenset({"loop"})))

    def _ways_on(self, effect: Effect, device: str, in_port: str | None) -> tuple[_Arrival, ...]:
        key = id(effect), device, in_port
        if key not in self._onward:
            if len(self._onward) >= _MOST_REMEMBERED:
                self._onward.clear()
            self._onward[key] = tuple(dict.fromkeys(self._arrivals(effect, device, in_port))), effect  # keeps the id
        return self._onward[key][0]

    def _arrivals(self, effect: Effect, device: str, in_port: str | None) -> Iterator[_Arrival]:
        network = self._network
        if not effect.simple:
            yield _UNSURE
        yield from ((stage, device, in_port) for stage in effect.stages)
        declared = network.topology.nodes[device].ports is not None
        ports = network.devices[device].box.ports or ()
        for named, back in effect.outputs:
            for port in ports if named is None else (network.port(device, named),):
                place = Place(device, port)
                if self._holes and named and (self._state.is_dead(place) or (declared and port not in ports)):
                    yield _UNSURE
                for _, far in network.wires.get(place, ()) if back or port != in_port else ():
                    if far.node in self._plain:
                        yield far.node, far.node, far.port
                    elif far.node not in network.hosts or not self._is_plain(far.node):
                        yield _UNSURE

    def _is_plain(self, node: str) -> bool:
        """Whether its firewalls only pass or drop, and its links name their ports."""
        device = self._network.devices[node]
        bound = (f for f in self._state.document.firewalls if any(b.place.node == node for b in f.bindings))
        return (device.kind == "host" or all(map(shown_port, device.box.ports or ()))) and all(
            map(_only_filters, bound)
        )

    def _watched_destinations(self) -> Ranges:
        document, wants = self._state.document, self._settings.wants
        if wants("finite-loop") or (wants("slice-leak") and document.slices):
            return EVERYTHING
        watched: list[Range] = []
        if wants("policy-violation", "spoofable-policy") and (document.policies or document.default_deny):
            from ppl_compiler.checks.network.duties import Duties

            duties = Duties(self._network, self._settings)
            asked = [restriction.packets for restriction in duties.restrictions]
            asked += [delivery.packets for _, deliveries in duties.deliveries for delivery in deliveries]
            watched += [part for packets in asked for part in destinations_of(packets)]
        if wants("policy-violation") and (document.assertions or any(p.replies for p in document.policies)):
            return EVERYTHING
        for firewall in document.firewalls if wants("bypass") else ():
            watched += () if firewall.bindings else _deniable(firewall)
        return merge(watched)


_LONGEST_WALK = 400  # well within Python's stack


def _answers_all(winners: Winners) -> bool:
    return bool(winners) and (winners[-1].whole or any(entry.whole for entry in winners))


def _only_filters(firewall: Firewall) -> bool:
    starts = [entry.program for entry in firewall.rules.entries.values()]
    programs = [*starts, *(program for table in reachable_tables(*starts) for program in table.programs())]
    return not any(any(targets_of(program)) or any(map(is_unknown, flatten(program))) for program in programs)


def _deniable(firewall: Firewall) -> Iterable[Range]:
    """Holds the destinations of the packets that it may deny."""
    starts = [entry.program for entry in firewall.rules.entries.values()]
    tables = list(reachable_tables(*starts))
    if not _only_filters(firewall) or any(DROP in flatten(p) for p in (*starts, *(table.default for table in tables))):
        return EVERYTHING
    rules = (rule for table in tables for rule in table.rules if DROP in flatten(rule.actions))
    return [part for rule in rules for part in destinations_of(rule.match)]
