"""What two networks deliver differently: backdoors and broken flows."""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ppl_compiler.checks.network.analysis import Analysis, Found, nonempty, replayed
from ppl_compiler.checks.network.blame import decider
from ppl_compiler.checks.network.pairs import Ends, delivery
from ppl_compiler.encodings.graph import UNSETTLED, Step, sets_for
from ppl_compiler.model import fields as f
from ppl_compiler.model.differences import Change, Direction
from ppl_compiler.model.document import Document
from ppl_compiler.model.lone import network_of
from ppl_compiler.model.network import Entrance
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.topology import Place
from ppl_compiler.model.trace import Position, Trace, Visit
from ppl_solvers.budget import room
from ppl_solvers.sets import Set


class _Unsettled(NamedTuple):
    node: str
    reason: str


def _end(step: Step) -> Hashable:
    unsettled = step.fate.outcome in UNSETTLED
    return _Unsettled(step.node, step.fate.reason) if unsettled else delivery(step)


def _end_of(trace: Trace) -> Hashable:
    if trace.outcome in UNSETTLED:
        return _Unsettled(trace.end.node, trace.reason)
    return trace.end if trace.outcome == "delivered" else None


class _Side:
    """For each place, the packets with the ends that they may reach, and that they reach on every choice."""

    def __init__(self, analysis: Analysis, ends: Ends) -> None:
        self.analysis, self.ends, reach = analysis, ends, analysis.everything
        goal = ends.goal(_end)
        self.sets = reach.may(reach.seeds(goal))
        self.may = {entrance.place: packets for entrance, packets in reach.sent(self.sets, goal)}
        self.must = self.may
        if any(summary.oracles for summary in analysis.graph.summaries.values()):
            self.must = {e.place: packets for e, packets in reach.sent(reach.must(goal), goal, every_choice=True)}
        unsettled = reach.may(reach.seeds(analysis.ending(*UNSETTLED)))
        self.unsettled = {entrance.place: packets for entrance, packets in reach.sent(unsettled)}

    def arriving(self, within: Set) -> dict[Place, Set]:
        reach, goal = self.analysis.everything, self.ends.goal(delivery, within)
        return {entrance.place: packets for entrance, packets in reach.sent(reach.may(reach.seeds(goal)), goal)}

    def trace(self, start: Position, number: int) -> Trace | None:
        """One that reaches the end."""
        keep = self.analysis.everything.leads_into(self.sets, start, {self.ends.tag: number})
        return self.analysis.replay(start, keep, lambda trace: _end_of(trace) == self.ends.ends[number])

    def miss(self, start: Position, number: int) -> Trace | None:
        """One of a choice on which no copy reaches the end."""
        tracer = self.analysis.tracer
        if start.place not in self.may:
            return None
        traces = tracer.failure(start, lambda trace: _end_of(trace) == self.ends.ends[number]) or [replayed(None)]
        return next(filter(tracer.is_real, traces), traces[0])


def differences(old: Document, new: Document, settings: Settings) -> Iterator[Change]:
    with room():
        yield from _differences(old, new, settings)


def _differences(old: Document, new: Document, settings: Settings) -> Iterator[Change]:
    networks = [network_of(old), network_of(new)]
    networks[1].join(networks[0].survey)
    sets = sets_for(networks, settings._replace(engine="auto"))
    analyses = [Analysis(network, settings, sets=sets) for network in networks]
    steps = (move.step for each in analyses for moves in each.everything.moves.values() for move in moves)
    ends = Ends(sets, filter(None, (_end(step) for step in steps if not step.wire)))
    before, after = (_Side(analysis, ends) for analysis in analyses)
    entrances = {entrance.place: entrance for network in networks for entrance in network.entrances}

    def at(packets: dict[Place, Set], place: Place) -> Set:
        return packets.get(place, sets.nothing)

    for one, other in ((before, after), (after, before)):
        gone = {place: packets & ~at(other.may, place) for place, packets in one.may.items()}
        doubted = {place: packets & at(other.unsettled, place) for place, packets in gone.items()}
        flaky = {place: packets & at(other.may, place) & ~at(other.must, place) for place, packets in one.must.items()}
        lost = {place: gone[place] & ~doubted[place] for place in gone}
        for kind, changed in {"lost": lost, "doubted": doubted, "flaky": flaky}.items():
            for number, found in _by_end(one, changed, entrances):
                change = _loss(one, other, number, found, kind)
                yield change if one is before else _reversed(change)
    for number, found in _by_end(before, _rewritten(before, after), entrances):
        start = before.analysis.choose(found)
        traces = replayed(before.trace(start, number)), replayed(after.trace(start, number))
        yield _change((before, after), traces, found, "delivered with another header", "other")


def _rewritten(before: _Side, after: _Side) -> dict[Place, Set]:
    """The packets that both deliver at an end, with a header that differs in some bit."""
    sets, places = before.analysis.sets, [place for place in before.may if place in after.may]
    differing = dict.fromkeys(places, sets.nothing)
    for var in (
        var for var, field in f.FIELDS.items() if field.travels and var in before.analysis.network.survey.written
    ):
        for bit in sets.bits(var):
            old, new = before.arriving(bit), after.arriving(bit)
            for place in places:
                differing[place] |= (old[place] ^ new[place]) & before.may[place] & after.may[place]
    return differing


def _by_end(side: _Side, changed: dict[Place, Set], entrances: dict[Place, Entrance]) -> Iterator[tuple[int, Found]]:
    """Places whose traffic to an end changes alike are taken together."""
    sets = side.analysis.sets
    groups: dict[tuple[int, Set], list[tuple[Entrance, Set]]] = {}
    for entrance, tagged in nonempty((entrances[place], packets) for place, packets in changed.items()):
        for number, packets in side.ends.split(tagged):
            groups.setdefault((number, sets.exists(packets, frozenset({f.IN_PORT}))), []).append((entrance, packets))
    return ((number, found) for (number, _), found in groups.items())


def _loss(one: _Side, other: _Side, number: int, found: Found, kind: str) -> Change:
    """Traffic that `one` takes to an end and `other` does not, as a change from the one to the other."""
    start = one.analysis.choose(found)
    had, lacks = replayed(one.trace(start, number)), other.miss(start, number)
    lost = (
        "dropped" if lacks is None else f"delivered to {lacks.end}" if lacks.outcome == "delivered" else lacks.outcome
    )
    sure = kind != "doubted" and had.outcome == "delivered"
    new = f"sometimes {lost}" if kind == "flaky" else lost
    return _change((one, other), (had, lacks), found, new, "tighter" if sure else "unknown")


def _reversed(change: Change) -> Change:
    direction: Direction = "looser" if change.direction == "tighter" else change.direction
    return change._replace(old=change.new, new=change.old, direction=direction, subjects=change.subjects[::-1])


def _change(
    sides: tuple[_Side, _Side], traces: tuple[Trace, Trace | None], found: Found, new: str, direction: Direction
) -> Change:
    """Its subjects are the rules at the first hop where the two traces part."""
    analysis, (entrance, packets), (had, lacks) = sides[0].analysis, found[0], traces
    pairs = list(zip(had.visits, lacks.visits if lacks else (), strict=False))
    parting = next((pair for pair in pairs if _effect(pair[0]) != _effect(pair[1])), had.visits[-1:])
    subjects = tuple(decider(side.analysis.network, visit, "") for side, visit in zip(sides, parting, strict=False))
    traffic = analysis.predicate(packets, analysis.sets.of(entrance.packets))
    where = f"{', '.join(str(entrance.place) for entrance, _ in found)} -> {had.end}"
    return Change(had.outcome, new, direction, traffic, analysis.tracer.witness(had), subjects, where)


def _effect(visit: Visit) -> object:
    return visit.place.node, visit.left.outcome, visit.left.port, [visit.left.packet.get(var, 0) for var in f.FIELDS]
