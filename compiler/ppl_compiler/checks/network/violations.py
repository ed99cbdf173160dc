"""`policy-violation` and `spoofable-policy`: each policy against what the devices do."""

from collections.abc import Iterator
from functools import cache

from ppl_compiler.checks.network.analysis import Analysis, Check, Found, nonempty, number_senders
from ppl_compiler.checks.network.blame import forwarder, why_unsettled
from ppl_compiler.checks.network.demands import REPLY_TESTS, check_demands, prepare_replies
from ppl_compiler.checks.network.duties import Duties, Restriction
from ppl_compiler.checks.network.monitors import PolicyMonitor
from ppl_compiler.encodings.graph import UNSETTLED
from ppl_compiler.encodings.reach import Goal, Move, Reach, Sets, watch
from ppl_compiler.model.fields import RECEIVER, SENDER
from ppl_compiler.model.findings import Finding, Incomplete, Result, Subject, Unchecked
from ppl_compiler.model.network import Network, shown_port
from ppl_compiler.model.policies import Policy
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.trace import Trace
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import holds, variables
from ppl_solvers.sets import Set


def policy_check(network: Network, settings: Settings) -> Check:
    duties = Duties(network, settings, bundling=True)
    if any(policy.replies for policy in network.document.policies):
        prepare_replies(network)
    formulas = [*duties.formulas, REPLY_TESTS]
    if SENDER in variables(*formulas):
        number_senders(network)

    def run(analysis: Analysis) -> Iterator[Result]:
        yield from duties.unchecked
        for restriction in duties.restrictions:
            yield from _or_undecided(analysis, restriction.policy, Restricted(analysis, restriction).results())
        for policy, deliveries in duties.deliveries:
            yield from _or_undecided(analysis, policy, check_demands(analysis, policy, deliveries))

    return Check("policy violations", run, formulas)


def _or_undecided(analysis: Analysis, policy: Policy, results: Iterator[Result]) -> Iterator[Result]:
    try:
        yield from results
    except Undecided as limit:
        analysis.settings.deadline.check()
        yield Unchecked(Subject(policy.id, policy.span), str(limit), undecided=True)
        yield Incomplete("some policies could not be checked against the devices")


class Restricted:
    def __init__(self, analysis: Analysis, restriction: Restriction) -> None:
        self.analysis, self.restriction, network = analysis, restriction, analysis.network
        self.subject = Subject(restriction.policy.id, restriction.policy.span)
        others = [exemption.pattern for exemption in restriction.exemptions]
        self.monitor = PolicyMonitor(network.topology, network.hosts, restriction.policy, others)
        self._tags = variables(*(exemption.packets for exemption in restriction.exemptions)) & {SENDER, RECEIVER}

    def results(self) -> Iterator[Result]:
        analysis, policy = self.analysis, self.restriction.policy
        entrances = analysis.entrances_of(policy.patterns)
        if not entrances:
            reason = "no packet can enter where its paths begin; add a host or an edge port there"
            yield Unchecked(self.subject, reason, undecided=True)
            return
        starts = analysis.starts(analysis.sets.of(self.restriction.packets), entrances)
        if SENDER in self._tags:
            starts = list(analysis.signed(starts))
        self.reach = Reach(analysis.graph, starts, self.monitor, analysis.bound_for(policy.patterns))
        sets, found = self.breaking(self.goal(trusting=True))
        if analysis.sets.example(analysis.graph.union(packets for _, packets in found), {}) is not None:
            yield self.finding(sets, found)
        if not analysis.genuine(found) and (reason := self.doubt()):
            yield Unchecked(self.subject, reason, undecided=True)

    def goal(self, trusting: bool) -> Goal:
        """With `trusting`, an exemption whose packets are not known takes them all."""
        graph, exemptions, receivers = self.analysis.graph, self.restriction.exemptions, self.analysis.receivers

        @cache
        def unexempt(matching: tuple[int, ...]) -> Set:
            counted = (exemptions[index] for index in matching if trusting or not exemptions[index].untied)
            return graph.as_sent(~graph.union(graph.sets.of(exemption.packets) for exemption in counted))

        def goal(move: Move) -> Set | None:
            if move.step.outcome != "delivered" or not self.monitor.breach(move.seen):
                return None
            packets = unexempt(self.monitor.others(move.seen))
            if RECEIVER in self._tags:
                return graph.sets.before(packets, frozenset({(RECEIVER, receivers[move.step.node])}))
            return packets

        return goal

    def breaking(self, goal: Goal) -> tuple[Sets, Found]:
        sets = self.reach.may(self.reach.seeds(goal))
        return sets, self.analysis.unsigned(self.reach.sent(sets, goal))

    def doubt(self) -> str:
        untied = next((exemption.untied for exemption in self.restriction.exemptions if exemption.untied), "")
        if untied and self.analysis.genuine(self.breaking(self.goal(trusting=False))[1]):
            return untied
        sets, found = self.breaking(self.analysis.ending(*UNSETTLED))
        if not found:
            return ""
        return why_unsettled(
            self.analysis.network, self.analysis.witness(self.reach, sets, found, lambda t: t.outcome in UNSETTLED)
        )

    def shows(self, trace: Trace) -> bool:
        seen, first = watch(self.monitor, trace.visits), trace.visits[0]
        tags = {SENDER: self.analysis.senders[first.place], RECEIVER: self.analysis.receivers[trace.end.node]}
        sent = {**first.arrived, **tags}
        exempt = any(holds(self.restriction.exemptions[index].packets, sent) for index in self.monitor.others(seen))
        applies = holds(self.restriction.packets, sent) and not exempt
        return bool(applies and trace.outcome == "delivered" and self.monitor.breach(seen))

    def finding(self, sets: Sets, found: Found) -> Finding:
        analysis, policy = self.analysis, self.restriction.policy
        genuine = analysis.genuine(found)
        shown = genuine or found
        if analysis.network.survey.layout.unsure:  # prefer packets that need no assumption
            certain = self.reach.must(self.goal(trusting=True))
            within = {entrance.place: packets for entrance, packets in self.reach.sent(certain)}
            shown = nonempty((entrance, packets & within[entrance.place]) for entrance, packets in shown) or shown
        trace = analysis.witness(self.reach, sets, shown, self.shows)
        start, breach = trace.visits[0].place, self.monitor.breach(watch(self.monitor, trace.visits))
        happens = (
            f"{start} reaches {trace.end}" if analysis.network.wires or start.port else f"{start} accepts a packet"
        )
        if policy.id == "default" and policy.span == analysis.network.document.default_deny:
            rule, hint = (
                "no policy demands or allows it",
                "drop this traffic on its way, or add a policy that allows it",
            )
        elif policy.deny:
            rule, hint = f"{policy.id} denies it", "drop this traffic on its way, or narrow the policy"
        else:
            rule, hint = f"by {policy.id} its path {breach}", "send this traffic along a path that the policy allows"
        passing = [forwarder(analysis.network, visit, "passes it on") for visit in trace.visits if visit.left.rules]
        subjects = (self.subject._replace(role="is broken"), *dict.fromkeys(passing))
        finding = Finding(
            "policy-violation", f"{happens} although {rule}", subjects, analysis.tracer.witness(trace), hint
        )
        if not genuine:
            first = trace.visits[1].place
            port = first if shown_port(first.port) else f"the port of {first.node} that leads to {start}"
            message = f"with a forged source address, {finding.message}: {port} has no source check"
            hint = f"at {port}, drop packets whose source address is not {start}'s"
            finding = finding._replace(code="spoofable-policy", message=message, hint=hint)
        return finding._replace(extents=lambda: analysis.extents(genuine or found, policy.id))
