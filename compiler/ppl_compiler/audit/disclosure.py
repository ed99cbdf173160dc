"""Works out a reply: what each device does with the traffic in question, and nothing else.

The entries are made anew from the devices' behaviour on that traffic. So they hold no priority, rule number, comment or
file name, and no rule for other traffic can leave a mark on them.
"""

import json
from collections.abc import Iterator
from typing import NamedTuple

from ppl_compiler.audit.borders import Bordered
from ppl_compiler.audit.copies import can_be_written, pools_of, rewrite_record
from ppl_compiler.audit.following import entering, follow, only, steps_from
from ppl_compiler.audit.matches import FIELDS, MatchWriter, Record, ranges_text, value_text
from ppl_compiler.audit.request import Request
from ppl_compiler.encodings.graph import UNSETTLED, Graph, Step, sets_for
from ppl_compiler.encodings.reach import Move, Reach
from ppl_compiler.model import fields as f
from ppl_compiler.model.document import Document
from ppl_compiler.model.network import shown_port
from ppl_compiler.model.routes import addressed
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.topology import Place
from ppl_solvers.formula import Formula, Var
from ppl_solvers.ranges import Ranges, merge
from ppl_solvers.sets import Set
from ppl_solvers.terms import UNCHANGED, Rewrite

_LOCAL_FIELDS = frozenset({f.IN_PORT, f.OUT_PORT})
_SOURCES = frozenset({f.SRC_IP, f.SRC_IP6})


class _Copy(NamedTuple):
    outcome: str
    rewrite: Rewrite = UNCHANGED
    port: str | None = None
    link: int | None = None
    next_hop: tuple[int, int] | None = None


_DROPPED = _Copy("dropped")


def disclose(document: Document, request: Request, agreed: Formula, settings: Settings) -> list[Record]:
    return _Disclosure(Bordered(document, request), request, agreed, settings).records()


class _Disclosure:
    def __init__(self, network: Bordered, request: Request, agreed: Formula, settings: Settings) -> None:
        if network.survey.decrements:
            network.survey.count_ttl()
        sets = self.sets = sets_for([network], settings, [request.traffic, request.inside, agreed])
        self.network, self.graph, self.matches = network, Graph(network, settings, sets), MatchWriter(sets)
        self.asked = sets.exists(sets.of(request.traffic), _LOCAL_FIELDS)
        self.answered = self.asked & ~sets.exists(~sets.of(agreed), _LOCAL_FIELDS)
        self.inside = self.answered & sets.of(request.inside)
        self.entrances = dict(self._delivering()) | dict(self._entrances(request))
        starts = self.entrances | dict.fromkeys(network.border_ports(), self.answered)
        present = follow(self.graph, starts, network.origin)
        self.present = {place: packets for place, packets in present.items() if place.node not in network.origin}
        self.ways = {place: self._ways(place) for place in self.present}
        used = {copy.link for ways in self.ways.values() for copies in ways for copy in copies if copy.link is not None}
        self.ends = {
            wire.link: sorted((near, wire.far), key=lambda end: (end.node in network.origin, _order(end)))
            for near, wires in network.wires.items()
            for wire in wires
            if wire.link in used or wire.link in network.borders
        }
        self.links = sorted(
            self.ends, key=lambda link: (network.borders.get(link, -1), [*map(_order, self.ends[link])])
        )
        self.numbers = {link: number for number, link in enumerate(self.links)}
        self.unnamed = {
            end: f"link #{self.numbers[link]}"
            for link in self.links
            for end in self.ends[link]
            if not shown_port(end.port)
        }

    def _entrances(self, request: Request) -> Iterator[tuple[Place, Set]]:
        """A host that is not named counts only where the traffic is its own: any host could forge it."""
        network, sets = self.network, self.sets
        entrances = [entrance for start in network.starts for entrance in network.entrances_at(start)]
        if request.anywhere:
            edges = [entrance for entrance in network.entrances if entrance.place.port]
            names_sources = sets.exists(self.answered, _SOURCES) != self.answered
            entrances += network.entrances if names_sources or not edges else edges
        for place, packets, genuine in entrances:
            if place.port or place.node in network.hosts:
                if place in network.starts or (self.answered & sets.of(genuine)).satisfiable():
                    yield place, self.answered
            elif (own := self._sent_by_router(place, packets, self.answered)).satisfiable():
                yield place, own
        yield from ((start, self.answered) for start in network.starts if start.port and start not in network.wires)

    def _delivering(self) -> Iterator[tuple[Place, Set]]:
        """The senders whose own packets of the inside traffic may get somewhere. No other can break a restriction."""
        network, sets = self.network, self.sets
        if not self.inside.satisfiable():
            return

        def goal(move: Move) -> Set | None:
            wire, outcome = move.step.wire, move.step.fate.outcome
            ends = wire.far.node in network.origin if wire else outcome in ("delivered", *UNSETTLED)
            return sets.everything if ends else None

        ours = (entrance for entrance in network.entrances if entrance.place.node not in network.abroad)
        reach = Reach(self.graph, [(e, self.inside & sets.of(e.packets) & sets.of(e.genuine)) for e in ours])
        for (place, packets, _), delivered in reach.sent(reach.may(reach.seeds(goal))):
            if delivered.satisfiable():
                is_router = not place.port and place.node not in network.hosts
                yield place, self._sent_by_router(place, packets, self.inside) if is_router else self.inside

    def _sent_by_router(self, place: Place, packets: Formula, asked: Set) -> Set:
        """One without an address sends from all that nobody owns, and those gaps would give away every host."""
        hidden = _LOCAL_FIELDS if place.node in self.network.addresses else _LOCAL_FIELDS | _SOURCES
        return asked & self.sets.exists(asked & self.sets.of(packets), hidden)

    def _ways(self, place: Place) -> dict[frozenset[_Copy], Set]:
        """Each set of copies that the device may make, with the packets and oracles for which it does."""
        steps = list(steps_from(self.graph, place, self.present[place]))
        ways = {frozenset[_Copy](): self.present[place] & ~self._impossible(place)}
        for step, taking in steps:
            if (copy := self._copy(step)) != _DROPPED:
                for copies, packets in list(ways.items()):
                    if copy not in copies and (both := packets & taking).satisfiable():
                        ways[copies | {copy}] = ways.get(copies | {copy}, both) | both
                        ways[copies] &= ~taking
                ways = {copies: packets for copies, packets in ways.items() if packets.satisfiable()}
        return ways

    def _impossible(self, place: Place) -> Set:
        return self.sets.before(self.graph.summaries[place.node].impossible, entering(place))

    def _copy(self, step: Step) -> _Copy:
        fate, wire = step.fate, step.wire
        if fate.outcome != "delivered":
            return _Copy(fate.outcome, port=fate.port if fate.outcome == "black-hole" else None)
        unlisted = wire and wire.far.node in self.network.origin and wire.link not in self.network.borders
        if unlisted or not can_be_written(fate.rewrite):
            return _Copy("unknown")
        if wire:
            return _Copy(fate.outcome, fate.rewrite, fate.port, wire.link)
        return _Copy(fate.outcome, fate.rewrite, fate.port, None, fate.next_hop)

    def records(self) -> list[Record]:
        head = {"answered": self.matches.add(self.answered), "whole": self.answered == self.asked}
        head["inside"] = self.matches.add(self.inside)
        places: dict[str, list[Place]] = {end.node: [] for ends in self.ends.values() for end in ends}
        for place in sorted(self.present, key=lambda place: str(self._port(place))):
            places.setdefault(place.node, []).append(place)
        names = sorted(places.keys() - self.network.origin)
        entries = [record for name in names for record in self._entries(name, places[name])]
        entrances = ({"entrance": place} for place in sorted(self.entrances, key=_order) if place in self.present)
        devices = [self._device(name, places[name]) for name in names]
        return [*self.matches.records, head, *devices, *map(self._link, self.links), *entrances, *entries]

    def _port(self, place: Place) -> str | None:
        return self.unnamed.get(place, place.port)

    def _device(self, name: str, places: list[Place]) -> Record:
        network = self.network
        record: Record = {"device": name, "kind": network.devices[name].kind}
        if network.topology.nodes[name].kind == "middlebox":
            record["middlebox"] = True
        if name not in network.hosts and name not in network.addresses and Place(name) in places:
            record["unaddressed"] = True
        if name in network.hosts and name in network.addresses:
            sides = ["dst"] * any(place.port for place in places) + ["src"] * (Place(name) in places)
            met = self.graph.union([self.answered, *(self.present[place] for place in places)])
            shown = self._addresses(name, met, sides)
            record["addresses"] = [text for var, ranges in shown.items() for text in ranges_text(var, ranges)]
            record["whole"] = not sides or sorted(shown.values()) == sorted(network.addresses[name].values())
        return record

    def _addresses(self, host: str, packets: Set, sides: list[str]) -> dict[Var, Ranges]:
        """Those of its own that the packets carry."""
        found = {}
        for version, owned in sorted(self.network.addresses[host].items()):
            family = f.FAMILIES[version]
            carrying = ((packets & self.sets.of(addressed({version: owned}, side)), side) for side in sides)
            found[family.dst] = merge(
                r for some, side in carrying for r in self.sets.values(some, getattr(family, side))
            )
        return found

    def _link(self, index: int) -> Record:
        link, ends = self.network.topology.links[index], self.ends[index]
        ours = [Place(end.node, self._port(end)) for end in ends if end.node not in self.network.origin]
        figures = {"border": self.network.borders.get(index), "delay": link.delay, "jitter": link.jitter}
        figures["tunnel"] = link.tunnel or None
        return {"link": self.numbers[index], "ends": ours} | {k: v for k, v in figures.items() if v is not None}

    def _entries(self, name: str, places: list[Place]) -> Iterator[Record]:
        """Ports that treat packets alike share an entry."""
        ports: dict[tuple[str, Set], list[str | None]] = {}
        for place in places:
            ways: dict[str, Set] = {}
            for copies, packets in self.ways[place].items():
                for text, some in self._spelled(name, copies, packets):
                    ways[text] = ways.get(text, some) | some
            seen = shared = self.sets.nothing
            for packets in ways.values():
                shared, seen = shared | seen & packets, seen | packets
            for text, packets in sorted(ways.items(), key=lambda item: item[0]):
                marked = json.dumps(json.loads(text) | {"choice": True})
                for key in (text, packets & ~shared), (marked, packets & shared):
                    if key[1].satisfiable():
                        ports.setdefault(key, []).append(self._port(place))
        for (text, packets), inputs in ports.items():
            yield {"entry": name, "in": inputs, "match": self.matches.add(packets), **json.loads(text)}

    def _spelled(self, name: str, copies: frozenset[_Copy], packets: Set) -> Iterator[tuple[str, Set]]:
        """The copies as JSON, with their packets. Where the device picks values, there is one for each pool."""
        ordered = sorted(copies, key=lambda copy: json.dumps(self._copy_record(name, copy, pools_of(copy.rewrite))))
        pools = list(dict.fromkeys(pool for copy in ordered for pool in pools_of(copy.rewrite)))
        record = {"copies": [self._copy_record(name, copy, pools) for copy in ordered]}
        for values, some in self._by_pool(only(self.sets, packets, {*f.FIELDS, *pools}), pools):
            yield json.dumps(record | {"pools": values} if pools else record), some

    def _by_pool(self, packets: Set, pools: list[Var]) -> Iterator[tuple[list[object], Set]]:
        if not pools:
            yield [], packets
            return
        sets, pool = self.sets, pools[0]
        field = next(var for var in (FIELDS.get(pool.name.split()[-1]), *f.FIELDS) if var and var.width == pool.width)
        while values := sets.values(packets, pool):
            some = sets.before(packets, frozenset({(pool, values[0][0])}))
            alike = ~only(sets, packets ^ some, {pool})
            spelled = [field.name, ranges_text(field, sets.values(alike, pool))]
            yield from (([spelled, *others], rest) for others, rest in self._by_pool(some, pools[1:]))
            packets &= ~alike

    def _copy_record(self, name: str, copy: _Copy, pools: list[Var]) -> Record:
        record: Record = {"outcome": copy.outcome}
        if copy.port is not None:
            record["port"] = self._port(Place(name, copy.port))
        if copy.link is not None:
            record["link"] = self.numbers[copy.link]
        if copy.next_hop:
            record["next_hop"] = value_text(f.FAMILIES[copy.next_hop[0]].dst, copy.next_hop[1])
        return record | rewrite_record(copy.rewrite, pools)


def _order(place: Place) -> tuple[str, str]:
    return place.node, shown_port(place.port) or ""
