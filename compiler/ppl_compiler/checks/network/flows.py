"""What gets from one place to another, as flows: the packets that take one path and are rewritten alike."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from ppl_compiler.checks.network.analysis import Analysis, Found, replayed
from ppl_compiler.checks.network.monitors import PolicyMonitor
from ppl_compiler.checks.network.scope import scope
from ppl_compiler.encodings.graph import UNSETTLED, Step
from ppl_compiler.encodings.reach import Move, Reach, State
from ppl_compiler.model import fields as f
from ppl_compiler.model.findings import Witness
from ppl_compiler.model.network import Entrance, Network
from ppl_compiler.model.policies import Policy
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.trace import Position, Trace, Trail, extend_trail
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import Formula
from ppl_solvers.sets import Set

MAX_PATH_STEPS = 1_000_000


class Flow(NamedTuple):
    path: tuple[str, ...]
    sent: Formula
    received: Formula
    witness: Witness


class Flows:
    """`wanted` is a policy: its pattern has the two ends, and its waypoints and `avoid` narrow the paths."""

    def __init__(self, network: Network, settings: Settings, wanted: Policy) -> None:
        usual = scope(network, wanted.traffic)
        self.analysis = analysis = Analysis(network, settings, [wanted.traffic, usual])
        self.monitor = PolicyMonitor(network.topology, network.hosts, wanted)
        self._usual = analysis.sets.of(usual)
        starts = analysis.starts(analysis.sets.of(wanted.traffic) & self._usual, analysis.entrances_of(wanted.patterns))
        self.reach = Reach(analysis.graph, analysis.genuine(starts) or starts, self.monitor)
        self.arriving = self.reach.seeds(self._goal)
        self._hops_left: dict[State, int] = {}
        for hops, grown in enumerate(self.reach.rounds(self.arriving)):
            self._hops_left |= {state: hops for state in grown if state not in self._hops_left}
        self._predicate = cache(analysis.predicate)

    def _goal(self, move: Move) -> Set | None:
        fits = (
            move.step.outcome == "delivered" and self.monitor.matches(move.seen) and not self.monitor.breach(move.seen)
        )
        return self.analysis.sets.everything if fits else None

    def unsettled(self) -> bool:
        """Whether more may get through by way of the controller, or of an action that is not modelled."""
        return bool(self.reach.seeds(self.analysis.ending(*UNSETTLED)))

    def flows(self, atomic: bool) -> Iterator[Flow]:
        graph = self.analysis.graph
        for entrance, state, packets in self.reach.starts:
            for steps in self._paths(state, packets):
                sent = packets & self._taking(steps, graph.sets.everything)
                if sent.satisfiable():
                    parts = self._atoms(steps, sent) if atomic else [sent]
                    yield from (self._flow(entrance, steps, part) for part in parts)

    def _paths(self, start: State, packets: Set) -> Iterator[tuple[Step, ...]]:
        """Short ones first. A port is passed again only after a rewrite: a packet that comes back unchanged loops."""
        graph, numbers = self.analysis.graph, count()
        pending: list[tuple[tuple[int, ...], State, Set, tuple[Step, ...], Trail, tuple[object, ...]]]
        pending = [((), start, packets, (), (), ())]
        while pending:
            graph.settings.deadline.check()
            _, state, packets, steps, trail, passed = heappop(pending)
            for move in self.reach.moves.get(state, ()):
                step, _, target = move
                if self._goal(move) is not None and (packets & step.guard).satisfiable():
                    yield (*steps, step)
                elif step.wire and target in self.arriving:
                    ahead = graph.after(step, packets) & self.arriving[target]
                    further = extend_trail(graph.network, trail, state.node, target.node, step.redirects)
                    visit = step.wire.far, frozenset(s.fate.rewrite for s in (*steps, step))
                    fresh = ahead.satisfiable() and visit not in passed
                    if fresh and further is not None and self.reach.can_end(target, further, self.arriving, self._goal):
                        if (number := next(numbers)) > MAX_PATH_STEPS:
                            raise Undecided("there are too many paths")
                        urgency = len(steps) + self._hops_left[target], -len(steps), number
                        heappush(pending, (urgency, target, ahead, (*steps, step), further, (*passed, visit)))

    def _taking(self, steps: Sequence[Step], then: Set) -> Set:
        for step in reversed(steps):
            then = self.analysis.graph.before(step, then)
        return then

    @cached_property
    def _distinctions(self) -> list[Set]:
        """Every set of headers that some device treats alike."""
        graph = self.analysis.graph
        steps = (step for node in graph.network.devices for step in graph.steps(node))
        return list(dict.fromkeys(graph.sets.exists(step.guard, step.oracles | f.PORTS) for step in steps))

    def _atoms(self, steps: Sequence[Step], sent: Set) -> list[Set]:
        """Splits a flow until no device of the network tells its packets apart, as sent or after any rewrite."""
        parts = [sent]
        for length in (0, *(index + 1 for index, step in enumerate(steps) if step.fate.rewrite)):
            for distinction in self._distinctions:
                inside = self._taking(steps[:length], distinction)
                parts = [half for part in parts for half in (part & inside, part & ~inside) if half.satisfiable()]
        return parts

    def _flow(self, entrance: Entrance, steps: Sequence[Step], sent: Set) -> Flow:
        analysis, graph = self.analysis, self.analysis.graph
        route = [(step.node, step.fate.port, step.wire and step.wire.link) for step in steps]
        received, usual = sent, self._usual & graph.sets.of(entrance.packets)
        for step in steps:
            received = graph.after(step, received)

        def follows(visits: Position | Trace) -> bool:
            taken = [(visit.place.node, visit.left.port, visit.link) for visit in visits.visits]
            return taken == route[: len(taken)]

        def shows(trace: Trace) -> bool:
            return trace.outcome == "delivered" and len(trace.visits) == len(route) and follows(trace)

        found: Found = [(entrance, sent)]
        witness = analysis.tracer.witness(replayed(analysis.replay(analysis.choose(found), follows, shows)))
        changed = frozenset(var for step in steps for var, _ in step.fate.rewrite)
        as_received = self._predicate(graph.sets.exists(received, changed & {f.TTL}), usual, changed)
        path = tuple(step.node for step in steps if step.node not in analysis.network.hosts)
        return Flow(path, self._predicate(sent, usual), as_received, witness)
