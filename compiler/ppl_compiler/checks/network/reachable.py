"""`reachable` against the devices: some packet must be delivered along a matching trace, on some choice."""

from collections.abc import Iterator

from ppl_compiler.checks.network.analysis import Analysis, Check, Found, nonempty
from ppl_compiler.checks.network.blame import decider
from ppl_compiler.checks.network.bundles import Bundle, Bundler
from ppl_compiler.checks.network.monitors import PolicyMonitor
from ppl_compiler.checks.network.scope import scope
from ppl_compiler.encodings.graph import UNSETTLED
from ppl_compiler.encodings.reach import Move, Reach
from ppl_compiler.model.findings import Finding, Result, Subject, Unchecked
from ppl_compiler.model.network import Network
from ppl_compiler.model.policies import Pattern, Policy
from ppl_compiler.model.routes import Demands, is_zoned
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.vocabulary import Untied
from ppl_solvers.formula import TRUE, Formula, all_of
from ppl_solvers.sets import Set


def wishes(network: Network, settings: Settings) -> Iterator[tuple[Policy, Formula] | Unchecked]:
    """Each `reachable` policy, once for each pattern and pair of ends, with its packets."""
    ends = _ends(network)
    for policy in network.document.policies:
        if policy.reachable:
            try:
                traffic = network.document.vocabulary.on_packets(policy.traffic, settings.at)
            except Untied as reason:
                yield Unchecked(Subject(policy.id, policy.span), str(reason), undecided=True)
                continue
            packets = all_of(traffic, scope(network, traffic))
            for demand in ends.of(policy._replace(permit=True)):
                yield policy._replace(patterns=(demand.pattern,)), packets


def reachable_check(network: Network, settings: Settings) -> Check:
    wanted = list(wishes(network, settings))
    packets = {wish[0].id: wish[1] for wish in wanted if not isinstance(wish, Unchecked)}
    bundler, policies = Bundler(network, _ends(network)), [p for p in network.document.policies if p.id in packets]
    zoned = [(policy, pattern) for policy in policies for pattern in filter(is_zoned, policy.patterns)]
    bundles = [(policy, bundle) for policy, pattern in zoned for bundle in bundler.of(policy, pattern)]

    def run(analysis: Analysis) -> Iterator[Result]:
        granted: set[tuple[str, Pattern]] = set()
        for policy, bundle in bundles:
            _, found = _search(analysis, policy._replace(patterns=(bundle.pattern,)), packets[policy.id], bundle)
            granted.update((policy.id, pattern) for pattern, _ in bundle.split(analysis.sets, found))
        for wish in wanted:
            if isinstance(wish, Unchecked):
                yield wish
            elif (wish[0].id, wish[0].patterns[0]) not in granted:
                yield from _check(analysis, *wish)

    return Check("reachability", run, [*packets.values(), *(bundle.destinations.packets for _, bundle in bundles)])


def _ends(network: Network) -> Demands:
    return Demands(network.topology, lambda _: False)  # the trace tells the ends, whatever addresses it carries


def _search(analysis: Analysis, policy: Policy, packets: Formula, bundle: Bundle | None = None) -> tuple[Reach, Found]:
    monitor = PolicyMonitor(analysis.network.topology, analysis.network.hosts, policy)
    starts = analysis.genuine(analysis.starts(analysis.sets.of(packets), analysis.entrances_of(policy.patterns)))
    reach = Reach(analysis.graph, starts, monitor)

    def arrives(move: Move) -> Set | None:
        if move.step.outcome == "delivered" and monitor.matches(move.seen):
            return analysis.sets.of(bundle.received_at(move.step.node) if bundle else TRUE)
        return None

    return reach, nonempty(reach.sent(reach.may(reach.seeds(arrives)), arrives))


def _check(analysis: Analysis, policy: Policy, packets: Formula) -> Iterator[Result]:
    subject, path = Subject(policy.id, policy.span), policy.patterns[0].text
    reach, found = _search(analysis, policy, packets)
    starts = [(entrance, sent) for entrance, _, sent in reach.starts]
    if found:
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
            (subject._replace(role="is broken"), decider(analysis.network, trace.visits[-1], "is where one ends")),
            analysis.tracer.witness(trace),
            "let some of this traffic through, or remove the policy",
        )
