"""Demands against the devices: every packet must be delivered along a matching trace, on every choice."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ppl_compiler.checks.network.analysis import Analysis, Found, nonempty, number_senders
from ppl_compiler.checks.network.blame import decider, why_unsettled
from ppl_compiler.checks.network.duties import Delivery
from ppl_compiler.checks.network.monitors import PolicyMonitor
from ppl_compiler.encodings.graph import UNSETTLED
from ppl_compiler.encodings.reach import Move, Reach, State, watch
from ppl_compiler.model import fields as f
from ppl_compiler.model.findings import Finding, Result, Subject, Unchecked
from ppl_compiler.model.network import Entrance, Network
from ppl_compiler.model.policies import Pattern, Policy
from ppl_compiler.model.topology import Place
from ppl_compiler.model.trace import NO_ROUTE, Trace, start_at
from ppl_compiler.model.values import port_value
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import FALSE, TRUE, all_of, equals
from ppl_solvers.sets import Set
from ppl_solvers.terms import Rewrite

_ANSWERING = {f.STATE: f.ESTABLISHED, f.REPLY: 1, f.TCP_FLAGS: f.SYN | f.ACK, f.ICMP_TYPE: 0, f.MARK: 0, f.TTL: 64}
REPLY_TESTS = all_of(*(equals(var, value) for var, value in _ANSWERING.items()))
_ENDINGS = {
    "dropped": "it is dropped at {}",
    "black-hole": "{} has no entry or port for it",
    "loop": "it loops at {}",
    "delivered": "it is delivered to {} by a path that does not match",
}


class _Unmet(NamedTuple):
    pattern: Pattern
    failing: Found


def prepare_replies(network: Network) -> None:
    for pair in f.MIRRORED.items():
        network.survey.layout.alike(*pair)
    number_senders(network)


def reply_starts(analysis: Analysis, ends: Iterable[Place]) -> Found:
    """All that may be sent back from these places."""
    sent = {end: all_of(REPLY_TESTS, equals(f.IN_PORT, _port(end))) for end in dict.fromkeys(ends)}
    return [(Entrance(end, packets), analysis.sets.of(packets)) for end, packets in sent.items()]


def _turned(end: Place) -> Rewrite:
    """Makes a packet that is delivered there its reply."""
    return frozenset({*f.MIRRORED.items(), *_ANSWERING.items(), (f.IN_PORT, _port(end))})


def _port(place: Place) -> int:
    return port_value(place.port) if place.port else 0


def check_demands(analysis: Analysis, policy: Policy, deliveries: Sequence[Delivery]) -> Iterator[Result]:
    """One finding for the policy, which shows its first unmet demand."""
    subject = Subject(policy.id, policy.span)
    unmet: list[_Unmet] = []
    doubt = ""
    for delivery in deliveries:
        demand = DemandCheck(analysis, policy._replace(patterns=(delivery.pattern,)), delivery)
        if not demand.entrances:
            doubt = (
                doubt or f"no packet can enter where {delivery.pattern.text} begins; add a host or an edge port there"
            )
        elif doubtful := demand.failing(hoping=False):
            if failing := demand.failing(hoping=True):
                unmet += demand.by_pair(failing)
            elif not doubt:
                traces = _replay(analysis, policy, demand.by_pair(doubtful)[0], hoping=False)[1]
                doubt = why_unsettled(analysis.network, next(trace for trace in traces if trace.outcome in UNSETTLED))
    if unmet:
        yield _finding(analysis, policy, unmet)
    elif doubt:
        yield Unchecked(subject, doubt, undecided=True)


class DemandCheck:
    def __init__(self, analysis: Analysis, policy: Policy, delivery: Delivery) -> None:
        self.analysis, self.policy, self.pattern, network = analysis, policy, delivery.pattern, analysis.network
        self.monitor = PolicyMonitor(network.topology, network.hosts, policy)
        last = self.pattern.items[-1]
        ends = {Place(name, last.port) for name in last.names} if last and len(self.pattern.items) > 1 else ()
        self.entrances = analysis.entrances_of(policy.patterns)
        others = [entrance for entrance in self.entrances if entrance.place not in ends or len(ends) > 1]
        self.starts = analysis.genuine(analysis.starts(analysis.sets.of(delivery.packets), others))
        self._bundle = bundle = delivery.bundle
        if bundle and len(ends) > 1:
            self.starts = nonempty((e, p & ~self._met_at(e.place) if e.place in ends else p) for e, p in self.starts)
        if policy.replies or (bundle and bundle.sources.at):
            self.starts = nonempty(analysis.signed(self.starts))

    def failing(self, hoping: bool) -> Found:
        """With `hoping`, a packet counts as delivered where it is not known what becomes of it."""
        graph, reach = self.analysis.graph, self._reach
        answered = self._answered(hoping) if self.policy.replies else None

        def goal(move: Move) -> Set | None:
            if not self._arrives(move):
                return graph.sets.everything if hoping and move.step.outcome in UNSETTLED else None
            met = self._met_at(move.step.end)
            return met if answered is None else met & answered[move.step.end]

        good = [packets for _, packets in reach.sent(reach.must(goal), goal, every_choice=True)]
        if self.pattern.items[0] is None and self.analysis.network.wires:  # from somewhere is enough
            good = [graph.sets.exists(graph.union(good), frozenset({f.IN_PORT, f.SENDER}))] * len(good)
        return self.analysis.unsigned((e, sent & ~met) for (e, sent), met in zip(self.starts, good, strict=True))

    def by_pair(self, failing: Found) -> list[_Unmet]:
        parts = self._bundle.split(self.analysis.sets, failing) if self._bundle else [(self.pattern, failing)]
        return [_Unmet(*part) for part in parts]

    @cached_property
    def _reach(self) -> Reach:
        return Reach(self.analysis.graph, self.starts, self.monitor, self.analysis.bound_for([self.pattern]))

    def _arrives(self, move: Move) -> bool:
        return move.step.outcome == "delivered" and self.monitor.matches(move.seen)

    def _met_at(self, end: Place) -> Set:
        return self.analysis.sets.of(self._bundle.received_at(end.node) if self._bundle else TRUE)

    def _answered(self, hoping: bool) -> dict[Place, Set]:
        """At each end, the packets as delivered there whose replies may get back to their sender."""
        analysis, sets = self.analysis, self.analysis.sets
        senders = {entrance.place: analysis.sender(entrance) for entrance, _ in self.starts}

        def goal(move: Move) -> Set | None:
            if move.step.outcome == "delivered":
                return senders.get(move.step.end)
            return sets.everything if hoping and move.step.outcome in UNSETTLED else None

        ends = (move.step.end for moves in self._reach.moves.values() for move in moves if self._arrives(move))
        starts = reply_starts(analysis, ends)
        reach = Reach(analysis.graph, starts)
        returning = reach.may(reach.seeds(goal))
        return {
            e.place: sets.before(returning.get(State(e.place.node), sets.nothing), _turned(e.place)) for e, _ in starts
        }

    def replies(self, trace: Trace) -> Iterator[Trace]:
        sent = trace.visits[0].arrived
        packet = {var: (trace.packet if field.travels else sent).get(var, 0) for var, field in f.FIELDS.items()}
        packet |= {var: packet[other] for var, other in f.MIRRORED.items()} | _ANSWERING | {f.IN_PORT: 0}
        return self.analysis.tracer.traces(start_at(trace.end, packet))

    def arrives(self, trace: Trace) -> bool:
        return trace.outcome == "delivered" and self.monitor.matches(watch(self.monitor, trace.visits))

    def replay(self, failing: Found, hoping: bool) -> list[Trace]:
        """The traces of a packet that fails, with those of its replies."""

        def succeeds(trace: Trace) -> bool:
            if hoping and trace.outcome in UNSETTLED:
                return watch(self.monitor, trace.visits) is not None
            if not self.policy.replies or not self.arrives(trace):
                return self.arrives(trace)
            origin = trace.visits[0].place
            return any(
                (reply.outcome == "delivered" and reply.end == origin) or (hoping and reply.outcome in UNSETTLED)
                for reply in self.replies(trace)
            )

        traces = self.analysis.tracer.failure(self.analysis.choose(failing), succeeds)
        if traces is None:
            raise Undecided("a counterexample was found but could not be replayed")
        return traces + [reply for trace in traces if self.arrives(trace) for reply in self.replies(trace)]


def _replay(analysis: Analysis, policy: Policy, unmet: _Unmet, hoping: bool) -> tuple[DemandCheck, list[Trace]]:
    demand = DemandCheck(analysis, policy._replace(patterns=(unmet.pattern,)), Delivery(unmet.pattern, FALSE))
    return demand, demand.replay(unmet.failing, hoping)


def _finding(analysis: Analysis, policy: Policy, unmet: Sequence[_Unmet]) -> Finding:
    tracer = analysis.tracer
    assert analysis.sets.example(analysis.graph.union(packets for _, packets in unmet[0].failing), {}) is not None
    demand, traces = _replay(analysis, policy, unmet[0], hoping=True)
    start, unanswered = traces[0].visits[0].place, policy.replies and any(map(demand.arrives, traces))
    if unanswered:
        traces = [trace for trace in traces if trace.visits[0].arrived.get(f.REPLY)]
    trace = next(filter(tracer.is_real, traces), None)
    if trace is None:
        trace = Trace("dropped", traces[0].visits[:2], NO_ROUTE)
    last = trace.visits[-1]
    what = trace.reason or _ENDINGS[trace.outcome].format(
        trace.end if trace.outcome == "delivered" else last.place.node
    )
    fails = f"the replies to {start} do not get back" if unanswered else f"a packet from {start} does not get through"
    if not analysis.network.wires and start.port is None:
        fails, what = f"{start} does not accept a packet", "it is dropped"
    more = f" (and {len(unmet) - 1:,} more of its demands fail)" if len(unmet) > 1 else ""
    return Finding(
        "policy-violation",
        f"{policy.id} demands {demand.pattern.text}, but {fails}: {what}{more}",
        (Subject(policy.id, policy.span, "demands this traffic"), decider(analysis.network, last, "is where it ends")),
        tracer.witness(trace),
        f"let this traffic through at {last.place.node}, or narrow the policy",
        {"unmet": tuple(item.pattern.text for item in unmet)} if more else {},
        extents=lambda: [e for item in unmet for e in analysis.extents(item.failing, item.pattern.text)],
    )
