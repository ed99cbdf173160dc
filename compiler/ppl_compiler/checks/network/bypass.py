"""`bypass`: a packet is delivered although a network-wide firewall denies its original source and final destination."""

from collections.abc import Iterator
from functools import partial

from ppl_compiler.checks.network.analysis import Analysis, Check, Found, nonempty
from ppl_compiler.checks.network.blame import forwarder
from ppl_compiler.checks.network.scope import opening
from ppl_compiler.encodings.execution import Executor
from ppl_compiler.encodings.graph import UNSETTLED
from ppl_compiler.encodings.reach import Move, Outlined, Reach, Sets
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import DROP, Program, flatten
from ppl_compiler.model.devices import any_interface, interfaces_tested, when
from ppl_compiler.model.document import Firewall
from ppl_compiler.model.evaluate import Box, judge
from ppl_compiler.model.findings import Extent, Finding, Result, Subject, Unchecked
from ppl_compiler.model.lone import ways_in
from ppl_compiler.model.network import Entrance, Network
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import Rule
from ppl_compiler.model.trace import Trace
from ppl_solvers.formula import Point, equals, one_of
from ppl_solvers.sets import Set

_SOURCE = f.SRC_IP, f.SRC_IP6, f.SRC_PORT
_FLOW = *_SOURCE, f.DST_IP, f.DST_IP6, f.DST_PORT


def bypass_check(network: Network, settings: Settings) -> Check:
    programs = [
        (firewall, judging_program(firewall)) for firewall in network.document.firewalls if not firewall.bindings
    ]
    for _, program in programs:
        network.survey.add_program(program)

    def run(analysis: Analysis) -> Iterator[Result]:
        for firewall, program in programs:
            yield from Bypasses(analysis, firewall, program).results()

    return Check("bypasses", run, [opening(), network.ip_packets])


def judging_program(firewall: Firewall) -> Program:
    """It stands at no port, so it denies what it denies on every interface."""
    *_, program = ways_in(firewall).values()
    tested = interfaces_tested(program)
    anywhere = (action for var in (f.IN_PORT, f.OUT_PORT) for action in any_interface(var, tested, "it crosses"))
    return when(f.IS_IP, (*anywhere, *program))


def _decider(rule: Rule | None) -> Rule | None:
    """None where the default denied the packet, after a rule that only logged or jumped."""
    return rule if rule and DROP in flatten(rule.actions) else None


class Bypasses:
    def __init__(self, analysis: Analysis, firewall: Firewall, program: Program) -> None:
        self.analysis, self.firewall, self.program = analysis, firewall, program
        sets = analysis.sets
        summary = Executor(sets, analysis.network.survey, True, analysis.settings.deadline).summarise(Box(program))
        denied: dict[Rule | None, Set] = {}
        passed = sets.nothing
        for fate, guard in summary.fates.items():
            packets, rule = sets.exists(guard, summary.oracles), _decider(fate.rule)
            if fate.outcome == "dropped":
                denied[rule] = denied.get(rule, sets.nothing) | packets
            else:
                passed |= packets
        self.rules = list(denied)
        # One pass serves every rule: an extra variable says which one denies the flow.
        self.tag = sets.free("denied by", max(len(denied).bit_length(), 1))
        tagged = (sets.of(equals(self.tag, index)) & packets for index, packets in enumerate(denied.values()))
        self.denied = analysis.graph.as_sent(analysis.graph.union(tagged) & ~passed, _SOURCE)

    def goal(self, move: Move) -> Set | None:
        return self.denied if move.step.outcome == "delivered" else None

    def results(self) -> Iterator[Result]:
        analysis, sets = self.analysis, self.analysis.sets
        starts = analysis.genuine(analysis.starts(sets.of(opening()) & sets.of(analysis.network.ip_packets)))
        reach = Outlined(analysis.graph, starts, analysis.outline)
        reaching = reach.may(reach.seeds(self.goal))
        found = nonempty(reach.sent(reaching, self.goal))
        if sets.example(analysis.graph.union(packets for _, packets in found), {}) is not None:
            for index, first in sorted(self._first_senders(found).items()):
                finding = self.finding(self.rules[index], reach, reaching, [first], {self.tag: index})
                yield finding._replace(extents=partial(self._extents, found, index))
        unsettled = reach.seeds(analysis.ending(*UNSETTLED))
        if unsettled and nonempty(reach.sent(reach.may(unsettled))):
            nodes = ", ".join(sorted({state.node for state in unsettled}))
            reason = (
                f"packets that go to the controller or meet an action that is not modelled, at {nodes}, may bypass it"
            )
            yield Unchecked(Subject(self.firewall.rules.name, self.firewall.span), reason)

    def _first_senders(self, found: Found) -> dict[int, tuple[Entrance, Set]]:
        """For each rule that is bypassed, the first place that does it, with its packets."""
        sets, first = self.analysis.sets, dict[int, tuple[Entrance, Set]]()
        for entrance, packets in found:
            fresh = packets & ~sets.of(one_of(self.tag, first))
            first |= {index: (entrance, its) for index, its in sets.split(fresh, self.tag)}
        return first

    def _extents(self, found: Found, index: int) -> list[Extent]:
        only = frozenset({(self.tag, index)})
        its = nonempty((entrance, self.analysis.sets.before(packets, only)) for entrance, packets in found)
        return self.analysis.extents(its, self.firewall.rules.name)

    def denies(self, rule: Rule | None, trace: Trace) -> bool:
        sent = trace.visits[0].arrived
        flow = {var: (trace.packet if field.travels else sent).get(var, 0) for var, field in f.FIELDS.items()}
        verdicts = judge(self.program, flow | {var: sent.get(var, 0) for var in _SOURCE})
        deciders = {_decider(verdict.rules[-1] if verdict.rules else None) for verdict in verdicts}
        return rule in deciders and all(verdict.outcome == "dropped" for verdict in verdicts)

    def finding(self, rule: Rule | None, reach: Reach, reaching: Sets, found: Found, tags: Point) -> Finding:
        analysis, name = self.analysis, self.firewall.rules.name
        trace = analysis.witness(
            reach, reaching, found, lambda trace: trace.outcome == "delivered" and self.denies(rule, trace), tags
        )
        denial = (
            Subject.of(rule, "denies this flow") if rule else Subject(name, self.firewall.span, "denies it by default")
        )
        number = rule and rule.id.removeprefix(f"{name}:")
        message = (
            f"{trace.visits[0].place} reaches {trace.end} although {name} {f'rule {number} ' * bool(rule)}denies it"
        )
        rewriting = [v for v in trace.visits if any(v.arrived.get(var) != v.left.packet.get(var) for var in _FLOW)]
        if rewriting:
            message += f": rewrites at {', '.join(dict.fromkeys(v.place.node for v in rewriting))} hide the flow"
            others = [forwarder(analysis.network, visit, "rewrites the packet") for visit in rewriting]
            hint = "remove or narrow the rewrite, or drop this traffic before it"
        else:
            message += ": nothing on its path enforces that"
            others = [forwarder(analysis.network, visit, "passes it on") for visit in trace.visits if visit.left.rules][
                :1
            ]
            hint = "drop this traffic at a device on its path"
        return Finding("bypass", message, (denial, *others), analysis.tracer.witness(trace), hint)
