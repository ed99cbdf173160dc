"""Demands against the devices: every packet must be delivered along a matching trace, on every choice."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from ppl_compiler.checks.network.analysis import UNSETTLED, Analysis, Found, nonempty
from ppl_compiler.checks.network.duties import Delivery
from ppl_compiler.checks.network.monitors import PolicyMonitor
from ppl_compiler.encodings.reach import Move, Reach, State, watch
from ppl_compiler.model import fields as f
from ppl_compiler.model.findings import Finding, Result, Subject, Unchecked
from ppl_compiler.model.network import Entrance, Network
from ppl_compiler.model.policies import Policy
from ppl_compiler.model.topology import Place
from ppl_compiler.model.trace import NO_ROUTE, Trace, start_at
from ppl_compiler.model.values import port_value
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import Var, all_of, equals
from ppl_solvers.sets import Set

_ANSWERING = {f.STATE: f.ESTABLISHED, f.REPLY: 1, f.TCP_FLAGS: f.SYN | f.ACK, f.ICMP_TYPE: 0, f.MARK: 0, f.TTL: 64}
REPLY_TESTS = all_of(*(equals(var, value) for var, value in _ANSWERING.items()))
_ENDINGS = {
    "dropped": "it is dropped at {}",
    "black-hole": "{} has no entry or port for it",
    "loop": "it loops at {}",
    "delivered": "it is delivered to {} by a path that does not match",
}


def prepare_replies(network: Network) -> None:
    for pair in f.MIRRORED.items():
        network.survey.layout.alike(*pair)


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
                unmet.append(_Unmet(demand, failing))
            elif not doubt:
                doubt = analysis.doubt(next(t for t in demand.replay(doubtful, False) if t.outcome in UNSETTLED))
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
        self.answered = cache(self._answered)

    def failing(self, hoping: bool) -> Found:
        """With `hoping`, a packet counts as delivered where it is not known what becomes of it."""
        graph = self.analysis.graph
        groups = [[start] for start in self.starts] if self.policy.replies else [self.starts]
        good = [item for starts in groups for item in self._succeeding(starts, hoping)]
        if self.pattern.items[0] is None and self.analysis.network.wires:  # from somewhere is enough
            anywhere = graph.sets.exists(graph.union(packets for _, packets in good), frozenset({f.IN_PORT}))
            good = [(entrance, anywhere) for entrance, _ in good]
        return nonempty((entrance, sent & ~met) for (entrance, sent), (_, met) in zip(self.starts, good, strict=True))

    def _succeeding(self, starts: Found, hoping: bool) -> Iterator[tuple[Entrance, Set]]:
        everything = self.analysis.sets.everything

        def goal(move: Move) -> Set | None:
            outcome = None if move.step.wire else move.step.fate.outcome
            if outcome != "delivered" or not self.monitor.matches(move.seen):
                return everything if hoping and outcome in UNSETTLED else None
            return self.answered(move.step.end, starts[0][0].place, hoping) if self.policy.replies else everything

        reach = Reach(self.analysis.graph, starts, self.monitor, self.analysis.bound_for([self.pattern]))
        return reach.sent(reach.must(goal), goal, every_choice=True)

    def _answered(self, end: Place, origin: Place, hoping: bool) -> Set:
        """The packets, as delivered at `end`, whose replies may get back to `origin`."""
        analysis = self.analysis

        def goal(move: Move) -> Set | None:
            outcome = None if move.step.wire else move.step.fate.outcome
            back = (outcome == "delivered" and move.step.end == origin) or (hoping and outcome in UNSETTLED)
            return analysis.sets.everything if back else None

        port = 0 if end.port is None else port_value(end.port)
        sent = analysis.sets.of(all_of(REPLY_TESTS, equals(f.IN_PORT, port)))
        reach = Reach(analysis.graph, [(Entrance(end, REPLY_TESTS), sent)])
        returning = reach.may(reach.seeds(goal)).get(State(end.node), analysis.sets.nothing)
        turned: dict[Var, Var | int] = {**f.MIRRORED, **_ANSWERING, f.IN_PORT: port}
        return analysis.sets.before(returning, frozenset(turned.items()))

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
                return True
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


class _Unmet(NamedTuple):
    demand: DemandCheck
    failing: Found


def _finding(analysis: Analysis, policy: Policy, unmet: Sequence[_Unmet]) -> Finding:
    demand, tracer = unmet[0].demand, analysis.tracer
    assert analysis.sets.example(analysis.graph.union(packets for _, packets in unmet[0].failing), {}) is not None
    traces = demand.replay(unmet[0].failing, hoping=True)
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
        (Subject(policy.id, policy.span, "demands this traffic"), analysis.subject(last, "is where it ends")),
        tracer.witness(trace),
        f"let this traffic through at {last.place.node}, or narrow the policy",
        {"unmet": tuple(item.demand.pattern.text for item in unmet)} if more else {},
        extents=lambda: [e for item in unmet for e in analysis.extents(item.failing, item.demand.pattern.text)],
    )
