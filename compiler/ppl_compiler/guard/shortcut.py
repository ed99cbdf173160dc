"""Proves the common update harmless without any set of packets.

It follows a class of destinations from the device that changed, through every entry that may win, and ignores the
firewalls, which only take packets away. If no such walk comes back to a port or finds a table without an answer, no
packet that the update touches can loop or fall into a black hole; and it can break a restriction only where the walks
get to that restriction's end. Whatever it cannot prove is left to the engine.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence, Set

from ppl_compiler.guard.entries import NOT_IP, Change, Effect
from ppl_compiler.guard.index import Prefix, Touch, Winners
from ppl_compiler.guard.state import State
from ppl_compiler.guard.watched import Watched, only_filters
from ppl_compiler.model.network import shown_port
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.topology import Place
from ppl_solvers.ranges import Range, Ranges, contains, intersect

_Arrival = tuple[Hashable, str, str | None]
"""A table or group, its device, and the port that the packet came in by."""
_Class = dict[Hashable, Winners]
_NOWHERE = frozenset[str]()
_UNSURE: _Arrival = (), "", None
_MOST_REMEMBERED = 2**16


class Shortcut:
    """Holds for as long as the firewalls and links stay as they are."""

    def __init__(self, state: State, settings: Settings) -> None:
        self._state, self._network = state, state.wiring
        self._holes = settings.wants("black-hole")
        self._onward: dict[tuple[int, str, str | None], tuple[tuple[_Arrival, ...], Effect]] = {}
        firewalls = (firewall for firewall in state.document.firewalls if not only_filters(firewall))
        self._intricate = {binding.place.node for firewall in firewalls for binding in firewall.bindings}
        self._intricate |= {name for name, device in state.devices.items() if device.doubts}
        misses = {name: device.settings.misses for name, device in state.devices.items()}
        self._asking = {name for name in misses if misses[name]}
        """The switches that send a miss to the controller, if they are plain."""
        self._intricate |= {name for name in self._asking if misses[name] != {0: "controller"}}
        self._plain = {name for name in state.devices.keys() - state.newcomers if self._is_plain(name)}
        self._watched = Watched(state.wiring, settings)
        state.together = self._watched.together

    def suspects(self, touched: Iterable[Touch], changes: Sequence[Change], undo: Sequence[Change]) -> list[Range]:
        """The destinations whose packets may have a new fault."""
        suspects: list[Range] = []
        if self._state.pushing_tags:  # a packet with two tags is no IP, so an entry that seems hidden may take it
            prefixes = (entry.prefix for _, _, entry in (*changes, *undo) if entry)
            suspects += (prefix for prefix in prefixes if contains((prefix,), NOT_IP[0]))
        for touch in touched:
            if self._circling(touch) is not _NOWHERE:
                suspects += touch[0].destinations()
        return suspects

    def new_cycles(self, touched: Iterable[Touch]) -> set[str] | None:
        """The devices on the way to loops, where one entry can have brought no other fault, and they had none."""
        suspects = [(touch, circling) for touch in touched if (circling := self._circling(touch)) is not _NOWHERE]
        among: set[str] = set()
        for _, circling in suspects:
            if circling is None or self._state.pushing_tags:
                return None
            among |= circling
        for (node, entry, before), _ in suspects:
            earlier, seen = node.winners | {entry.stage: before}, dict[_Arrival, bool]()
            if not all(self._ends_well(earlier, (name, name, None), seen, False) for name in among):
                return None
        return among

    def _circling(self, touch: Touch) -> Set[str] | None:
        """The devices from which the class may go round a cycle; None where it may have any other new fault."""
        node, entry, before = touch
        state, device, winners = self._state, entry.device, node.winners
        first = entry.stage == device
        if device not in self._plain:
            return None
        sent: Ranges = ()
        if self._watched.anything or (state.rewriting and not first):
            prefix = ((node.first, node.last),)
            sent = state.slice(prefix).sent
            rewritten = not first and any(intersect(prefix, other.effect.targets) for other in state.rewriting)
            if rewritten or intersect(sent, self._watched.always):
                return None
        if entry.effect.drops and not state.reentering and entry in winners.get(device, ()):
            return _NOWHERE
        if self._holes and self._opens_hole(node, device, before if first else None):
            return None
        seen: dict[_Arrival, bool] = {}
        well = self._ends_well(winners, (device, device, None), seen, self._holes)
        if _UNSURE in seen or (sent and self._may_break_restriction(sent, winners, seen)):
            return None
        return _NOWHERE if well else {name for (_, name, _), ends_well in seen.items() if not ends_well}

    def _may_break_restriction(self, sent: Ranges, winners: _Class, passed: Collection[_Arrival]) -> bool:
        entries = [entry for stage, _, _ in passed for entry in winners.get(stage, ())]
        missed = any(stage in self._asking and not _answers_all(winners.get(stage, ())) for stage, _, _ in passed)
        if missed or any(entry.effect.asks_controller for entry in entries):
            return self._watched.restricts(sent, None)
        return self._watched.restricts(sent, {entry.device for entry in entries if not entry.effect.drops})

    def _opens_hole(self, node: Prefix, device: str, before: Winners | None) -> bool:
        """Whether a neighbour may send the device packets that its first table has lost the answer for."""
        if before is None or device in self._asking or _answers_all(node.winners.get(device, ())):
            return False
        lost = not set(before).issubset(node.winners.get(device, ()))
        senders = (entry for winners in node.winners.values() for entry in winners) if lost else ()
        return any(
            arrival is _UNSURE or arrival[0] == device
            for entry in senders
            for arrival in self._ways_on(entry.effect, entry.device, None)
        )

    def _ends_well(self, winners: _Class, arrival: _Arrival, seen: dict[_Arrival, bool], holes: bool) -> bool:
        """`seen` gets the answer for each arrival, and is False on the way here. A doubt adds `_UNSURE` to it."""
        stage, device, in_port = arrival
        entries = winners.get(stage, ())
        if not entries or holes or len(seen) > _LONGEST_WALK:
            is_group = stage != device and stage and isinstance(stage[1], tuple)  # type: ignore[index]
            lost = holes and seen and not _answers_all(entries) and stage not in self._asking
            if arrival is _UNSURE or lost or (is_group and not entries) or len(seen) > _LONGEST_WALK:
                seen[_UNSURE] = False
                return False
        well, seen[arrival] = True, False
        for entry in entries:
            if entry.in_port is None or in_port is None or self._network.port(device, entry.in_port) == in_port:
                known = self._onward.get((id(entry.effect), device, in_port))
                for there in known[0] if known else self._ways_on(entry.effect, device, in_port):
                    well &= seen[there] if there in seen else self._ends_well(winners, there, seen, holes)
        seen[arrival] = well
        return well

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
                dead = self._state.is_dead(place)
                if dead and self._state.devices[device].routes:
                    continue
                if self._holes and named and (dead or (declared and port not in ports)):
                    yield _UNSURE
                for _, far in network.wires.get(place, ()) if back or port != in_port else ():
                    if far.node in self._plain:
                        yield far.node, far.node, far.port
                    elif far.node not in network.hosts or not self._is_plain(far.node):
                        yield _UNSURE

    def _is_plain(self, node: str) -> bool:
        """Whether its firewalls only pass or drop, it runs no table unbidden, and its links name their ports."""
        device = self._network.devices[node]
        return node not in self._intricate and (device.kind == "host" or all(map(shown_port, device.box.ports or ())))


_LONGEST_WALK = 400  # well within Python's stack


def _answers_all(winners: Winners) -> bool:
    return bool(winners) and (winners[-1].whole or any(entry.whole for entry in winners))
