"""`reachable` against the devices: some packet must be delivered along a matching trace, on some choice."""

from collections.abc import Iterator

from ppl_compiler.checks.network.analysis import UNSETTLED, Analysis, Check, nonempty, scope
from ppl_compiler.checks.network.monitors import PolicyMonitor
from ppl_compiler.encodings.reach import Move, Reach
from ppl_compiler.model.findings import Finding, Result, Subject, Unchecked
from ppl_compiler.model.network import Network
from ppl_compiler.model.policies import Policy
from ppl_compiler.model.routes import Demands
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.vocabulary import Untied
from ppl_solvers.formula import Formula, all_of
from ppl_solvers.sets import Set


def wishes(network: Network, settings: Settings) -> Iterator[tuple[Policy, Formula] | Unchecked]:
    """Each `reachable` policy, once for each pattern and pair of ends, with its packets."""
    ends = Demands(network.topology, lambda _: False)  # the trace tells the ends, whatever addresses it carries
    for policy in network.document.policies:
        if policy.reachable:
            try:
                traffic = network.document.vocabulary.on_packets(policy.traffic, settings.at)
            except Untied as reason:
                yield Unchecked(Subject(policy.id, policy.span), str(reason), undecided=True)
                continue
            for demand in ends.of(policy._replace(permit=True)):
                yield policy._replace(patterns=(demand.pattern,)), all_of(traffic, scope(network, traffic))


def reachable_check(network: Network, settings: Settings) -> Check:
    wanted = list(wishes(network, settings))

    def run(analysis: Analysis) -> Iterator[Result]:
        for wish in wanted:
            if isinstance(wish, Unchecked):
                yield wish
            else:
                yield from _check(analysis, *wish)

    return Check("reachability", run, [wish[1] for wish in wanted if not isinstance(wish, Unchecked)])


def _check(analysis: Analysis, policy: Policy, packets: Formula) -> Iterator[Result]:
    network, subject, path = analysis.network, Subject(policy.id, policy.span), policy.patterns[0].text
    monitor = PolicyMonitor(network.topology, network.hosts, policy)
    starts = analysis.genuine(analysis.starts(analysis.sets.of(packets), analysis.entrances_of(policy.patterns)))
    reach = Reach(analysis.graph, starts, monitor)

    def arrives(move: Move) -> Set | None:
        delivered = move.step.wire is None and move.step.fate.outcome == "delivered"
        return analysis.sets.everything if delivered and monitor.matches(move.seen) else None

    if nonempty(reach.sent(reach.may(reach.seeds(arrives)), arrives)):
        return
    if not starts:
        yield Unchecked(subject, f"none of its packets can enter where {path} begins", undecided=True)
    elif reach.seeds(analysis.ending(*UNSETTLED)):
        yield Unchecked(subject, "its packets get to a controller, or to what is not modelled", undecided=True)
    else:
        trace = max(analysis.tracer.traces(analysis.choose(starts)), key=lambda trace: len(trace.visits))
        yield Finding(
            "policy-violation",
            f"{policy.id} asks that some packet takes {path}, but none is delivered that way",
            (subject._replace(role="is broken"), analysis.subject(trace.visits[-1], "is where one ends")),
            analysis.tracer.witness(trace),
            "let some of this traffic through, or remove the policy",
        )
