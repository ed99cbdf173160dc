"""Notes on firewalls that disagree along a path, and on entries that no packet reaches."""

from collections.abc import Iterator
from dataclasses import replace

from ppl_compiler.checks.network.analysis import Analysis, Check, replayed
from ppl_compiler.checks.network.blame import decider
from ppl_compiler.checks.network.scope import opening
from ppl_compiler.encodings.graph import Graph
from ppl_compiler.encodings.reach import Reach, State
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import ACCEPT, flatten
from ppl_compiler.model.document import Firewall
from ppl_compiler.model.evaluate import Box, Exit, evaluate
from ppl_compiler.model.findings import Finding, Result, Subject
from ppl_compiler.model.network import Network
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.survey import Survey
from ppl_compiler.model.tables import Rule
from ppl_compiler.model.trace import Position, Trace, Visit
from ppl_solvers.sets import Set

_DISAGREEMENTS = {
    "dropped-downstream": ("accepts", "drops", "drop it at {0} already, or accept it at {1}"),
    "blocked-upstream": ("drops", "accepts", "accept it at {0}, or remove the rule at {1}"),
    "dropped-twice": ("drops", "drops", "one of the two is enough, unless this is defence in depth"),
}
_ADDRESSING = {f.SRC_IP, f.DST_IP, f.SRC_IP6, f.DST_IP6, f.SRC_PORT, f.DST_PORT}


def across_check(network: Network, settings: Settings) -> Check:
    def run(analysis: Analysis) -> Iterator[Result]:
        told_apart = Graph(network, settings, analysis.sets, by_rule=True)
        if settings.wants("unreachable-rule"):
            yield from _unreachable(analysis, told_apart)
        if settings.wants(*_DISAGREEMENTS):
            yield from _Disagreements(analysis, told_apart).findings()

    return Check("rules across devices", run, [opening(), network.ip_packets])


def _unreachable(analysis: Analysis, graph: Graph) -> Iterator[Finding]:
    """A router can send packets of its own, so its routes are always within reach."""
    reached: set[str] = set()
    document = analysis.network.document
    for state, present in Reach(analysis.graph, analysis.all_starts).present.items():
        graph.steps(state.node)
        hits = graph.summaries[state.node].hits
        reached.update(f"{rule.id} {rule.span}" for rule, packets in hits.items() if (packets & present).satisfiable())
    bound = [firewall.rules for firewall in document.firewalls if firewall.bindings]
    for rules in (*(table for table in document.forwarding.values() if table.kind == "flows"), *bound):
        for rule in (rule for table in rules.tables for rule in table.rules if rule.id and not rule.fixed):
            if (key := f"{rule.id} {rule.span}") not in reached:
                reached.add(key)
                message = f"no packet from any host or edge port reaches {rule.id}"
                hint = "remove it, or look upstream for why its traffic never arrives"
                cause = f"no packet reaches these entries of {rules.name}"
                yield Finding("unreachable-rule", message, (Subject.of(rule),), hint=hint, cause=cause)


def _without_filter(firewall: Firewall) -> Firewall:
    """One that translates addresses is kept, as the path depends on it."""
    rules = firewall.rules
    if Survey(Box(entry.program) for entry in rules.entries.values()).written & _ADDRESSING:
        return firewall
    attachments = [attachment._replace(program=()) for attachment in rules.attachments]
    lists, hooks = dict.fromkeys(rules.lists, ()), dict.fromkeys(rules.hooks, ())
    return firewall._replace(rules=replace(rules, lists=lists, hooks=hooks, attachments=attachments))  # type: ignore[arg-type]


def _accepts(rule: Rule) -> bool:
    return ACCEPT in flatten(rule.actions)


class _Disagreements:
    """Follows packets through the network without its filters, and asks the real devices on the way."""

    def __init__(self, analysis: Analysis, graph: Graph) -> None:
        self.real, network, sets = analysis, analysis.network, analysis.sets
        bare = Network(replace(network.document, firewalls=[*map(_without_filter, network.document.firewalls)]))
        bare.survey = network.survey
        self.bare = Analysis(bare, analysis.settings, sets=sets)
        starts = self.bare.genuine(self.bare.starts(sets.of(opening()) & sets.of(network.ip_packets)))
        self.reach = Reach(self.bare.graph, starts)
        self.verdicts: dict[State, dict[str, Set]] = {}
        for state in (state for state in self.reach.moves if network.devices[state.node].filters):
            passed, would_pass = (self._passing(each, state.node) for each in (graph, self.bare.graph))
            summary = graph.summaries[state.node]
            named = sets.exists(graph.union(s for rule, s in summary.hits.items() if _accepts(rule)), summary.oracles)
            self.verdicts[state] = {"drops": would_pass & ~passed, "accepts": passed & named}

    @staticmethod
    def _passing(graph: Graph, node: str) -> Set:
        steps = (step for step in graph.steps(node) if step.fate.outcome == "delivered")
        return graph.union(graph.before(step, graph.sets.everything) for step in steps)

    def findings(self) -> Iterator[Finding]:
        graph = self.bare.graph
        for code, (first, second, _) in _DISAGREEMENTS.items():
            for later in self.verdicts if self.real.settings.wants(code) else ():
                ahead = self.reach.may({later: self.verdicts[later][second]})
                for earlier in (state for state in ahead if state in self.verdicts and state != later):
                    moves = self.reach.moves[earlier]
                    onward = graph.union(graph.before(step, ahead[to]) for step, _, to in moves if to and to in ahead)
                    if (packets := onward & self.verdicts[earlier][first] & self.reach.present[earlier]).satisfiable():
                        yield from self._finding(code, earlier, later.node, packets)

    def _verdict(self, visit: Visit, verdict: str) -> Exit | None:
        """The real device's copy that shows the verdict."""
        copies = [c for run in evaluate(self.real.network.devices[visit.place.node].box, visit.arrived) for c in run]
        passed = [copy for copy in copies if copy.outcome == "delivered"]
        if verdict == "drops":
            return None if passed or visit.left.outcome != "delivered" else copies[0]
        return next((copy for copy in passed if any(map(_accepts, copy.rules))), None)

    def _finding(self, code: str, earlier: State, later: str, packets: Set) -> Iterator[Finding]:
        first, second, hint = _DISAGREEMENTS[code]
        sets = self.reach.may({earlier: packets})
        found = [(entrance, sent) for entrance, sent in self.reach.sent(sets) if sent.satisfiable()]
        if not found:
            return

        def subjects(trace: Trace) -> list[Subject]:
            wanted, shown = [(earlier.node, first), (later, second)], list[Subject]()
            for visit in trace.visits:
                if wanted and visit.place.node == wanted[0][0] and (copy := self._verdict(visit, wanted[0][1])):
                    shown.append(decider(self.real.network, visit._replace(left=copy), f"{wanted.pop(0)[1]} it"))
            return shown

        start = self.bare.choose(found)
        leads = self.reach.leads_into(sets, start, {})

        def keep(position: Position) -> bool:
            return any(visit.place.node == earlier.node for visit in position.visits) or leads(position)

        trace = replayed(self.bare.replay(start, keep, lambda trace: len(subjects(trace)) == 2))
        real = next(filter(self.real.tracer.is_real, self.real.tracer.traces(start)))
        yield Finding(
            code,
            f"{earlier.node} {first} traffic that {later}, later on its path, {second}",
            tuple(subjects(trace)),
            self.real.tracer.witness(real),
            hint.format(earlier.node, later),
            extents=lambda: self.bare.extents(found, later),
        )
