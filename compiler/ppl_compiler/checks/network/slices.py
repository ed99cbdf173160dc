"""`slice-overlap` and `slice-leak`. Two extra variables name a pair of slices, so one set speaks of every pair."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from ppl_compiler.checks.network.analysis import Analysis, Check, replayed
from ppl_compiler.checks.network.blame import forwarder
from ppl_compiler.encodings.reach import Sets, State
from ppl_compiler.model import fields as f
from ppl_compiler.model.document import Slice
from ppl_compiler.model.findings import Extent, Finding, Result, Subject, Witness
from ppl_compiler.model.network import Network, shown_port
from ppl_compiler.model.packets import PREFERRED, show_packet
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.topology import Place
from ppl_compiler.model.trace import Position, Trace, Visit
from ppl_compiler.model.values import port_value
from ppl_solvers.formula import Var, all_of, equals, holds
from ppl_solvers.sets import Set


def slice_check(network: Network, settings: Settings) -> Check:
    def run(analysis: Analysis) -> Iterator[Result]:
        slices = _Slices(analysis)
        if settings.wants("slice-overlap"):
            yield from slices.overlaps()
        if settings.wants("slice-leak"):
            yield from slices.leaks()

    return Check("slices", run, [each.traffic for each in network.document.slices])


class _Slices:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.sets, self.slices = analysis, analysis.sets, analysis.network.document.slices
        self.one, self.other = (
            self.sets.free(name, len(self.slices).bit_length()) for name in ("slice", "other slice")
        )
        self.places = [set(self._places(each)) for each in self.slices]
        self.at: dict[Place, tuple[int, ...]] = {}
        for index, places in enumerate(self.places):
            for place in sorted(places, key=str):
                self.at[place] = (*self.at.get(place, ()), index)
        self.members = cache(self._members)

    def _places(self, each: Slice) -> Iterator[Place]:
        network = self.analysis.network
        for node, port in each.places:
            ports = [network.port(node, port)] if port else network.devices[node].box.ports or [None]
            yield from (Place(node, port) for port in ports)
            if node in network.hosts:  # a host stands for the ports that it is attached to
                yield from (wire.far for port in ports for wire in network.wires.get(Place(node, port), ()))

    def _members(self, tag: Var, indices: tuple[int, ...]) -> Set:
        """Each packet with each of these slices that holds it."""
        parts = (self.sets.of(all_of(self.slices[index].traffic, equals(tag, index))) for index in indices)
        return self.analysis.graph.union(parts)

    def _pairs(self, tagged: Set) -> Iterator[tuple[int, int]]:
        pairs = self.sets.exists(tagged, frozenset(self.sets.variables) - {self.one, self.other})
        for one in self._values(pairs, self.one):
            yield from (
                (one, n) for n in self._values(self.sets.before(pairs, frozenset({(self.one, one)})), self.other)
            )

    def _of_pair(self, tagged: Set, one: int, other: int) -> Set:
        return self.sets.before(tagged, frozenset({(self.one, one), (self.other, other)}))

    def _values(self, tagged: Set, tag: Var) -> list[int]:
        return [value for low, high in self.sets.values(tagged, tag) for value in range(low, high + 1)]

    def overlaps(self) -> Iterator[Finding]:
        everyone = tuple(range(len(self.slices)))
        sharing = self.members(self.one, everyone) & self.members(self.other, everyone) & self.sets.of(f.WELL_FORMED)
        for one, other in self._pairs(sharing):
            if one > other and (common := self.places[one] & self.places[other]):
                later, earlier = self.slices[one], self.slices[other]
                point, both = (
                    self.sets.example(self._of_pair(sharing, one, other), PREFERRED) or {},
                    all_of(later.traffic, earlier.traffic),
                )
                assert holds(both, point)
                ports = tuple(sorted({str(Place(node, shown_port(port))) for node, port in common}))
                yield Finding(
                    "slice-overlap",
                    f"slices {earlier.name} and {later.name} share traffic at {ports[0]}",
                    (Subject(later.name, later.span), Subject(earlier.name, earlier.span, "holds this packet too")),
                    Witness(show_packet(point)),
                    "give the two slices different traffic, or different ports",
                    {"ports": ports},
                    extents=lambda ports=ports, both=both: [Extent(port, port, both) for port in ports],  # type: ignore[misc]
                )

    def leaks(self) -> Iterator[Finding]:
        reach, graph, sets = self.analysis.everything, self.analysis.graph, self.sets
        outside = ~self.members(self.other, tuple(range(len(self.slices))))
        leaks: dict[tuple[int, int], Sets] = {}
        for state, moves in reach.moves.items():
            parts = []
            for step, _, _ in moves:
                if step.fate.rewrite and step.fate.outcome == "delivered":
                    indices = self.at.get(step.end, ()) + (self.at.get(step.wire.far, ()) if step.wire else ())
                    into = sets.before(self.members(self.other, indices), step.fate.rewrite)
                    parts.append(sets.exists(step.guard & into, step.oracles))
            if parts:
                leaking = graph.union(parts) & reach.present[state] & outside & self._arriving(state.node)
                for one, other in self._pairs(leaking):
                    leaks.setdefault((one, other), {})[state] = self._of_pair(leaking, one, other)
        for (one, other), seeds in leaks.items():
            yield from self._leak(one, other, seeds)

    def _arriving(self, node: str) -> Set:
        ports: dict[tuple[int, ...], list[Set]] = {}
        for port in self.analysis.network.devices[node].box.ports or ():
            entering = self.sets.of(equals(f.IN_PORT, port_value(port)))
            ports.setdefault(self.at.get(Place(node, port), ()), []).append(entering)
        union = self.analysis.graph.union
        return union(union(entering) & self.members(self.one, indices) for indices, entering in ports.items())

    def _leak(self, one: int, other: int, seeds: Sets) -> Iterator[Finding]:
        analysis, source, target = self.analysis, self.slices[one], self.slices[other]
        reach = analysis.everything
        sets = reach.may(seeds)
        if not (found := analysis.all_origins(sets)):
            return

        def leaking(trace: Trace) -> Visit | None:
            for visit, after in pairwise([*trace.visits, None]):
                assert visit
                ends = {Place(visit.place.node, visit.left.port), after and after.place}
                inside = visit.place in self.places[one] and holds(source.traffic, visit.arrived)
                crosses = holds(target.traffic, visit.left.packet) and not holds(target.traffic, visit.arrived)
                if inside and crosses and visit.left.outcome == "delivered" and ends & self.places[other]:
                    return visit
            return None

        start = analysis.choose(found)
        leads = reach.leads_into(sets, start, {})

        def keep(position: Position) -> bool:
            return any(State(visit.place.node) in seeds for visit in position.visits) or leads(position)

        trace = replayed(analysis.replay(start, keep, lambda trace: leaking(trace) is not None))
        visit = leaking(trace) or trace.visits[0]
        yield Finding(
            "slice-leak",
            f"a rewrite at {visit.place.node} carries a packet from slice {source.name} into slice {target.name}",
            (
                forwarder(analysis.network, visit, "rewrites the packet"),
                Subject(source.name, source.span, "holds it before"),
                Subject(target.name, target.span, "holds it after"),
            ),
            analysis.tracer.witness(trace),
            f"narrow the rewrite, or keep its result within {source.name}",
            extents=lambda: analysis.extents(found, target.name),
        )
