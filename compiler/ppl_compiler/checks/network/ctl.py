"""CTL over packets at nodes. One labelling algorithm runs on packet sets, and again on the witness's own states."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ppl_compiler.checks.network.analysis import Analysis, Check, Found, nonempty
from ppl_compiler.checks.network.labelling import Labelling, Structure, Where
from ppl_compiler.encodings.graph import Step
from ppl_compiler.encodings.reach import Reach
from ppl_compiler.model import fields as f
from ppl_compiler.model.ctl import Ctl
from ppl_compiler.model.findings import Finding, Result, Subject, Unchecked
from ppl_compiler.model.network import Network
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.trace import Position, Trace
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import Formula, holds

MAX_WITNESS_STATES = 50_000
UNDECIDED = "its verdict hangs on packets that go to the controller, or meet an action that is not modelled"


def headers_in(formula: Ctl) -> list[Formula]:
    return [formula.header, *(header for operand in formula.operands for header in headers_in(operand))]


class Verdict(NamedTuple):
    holds: bool | None
    failing: Found = ()
    trace: Trace | None = None


class Checker:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis, graph = analysis, analysis.graph
        circles = analysis.network.open_nodes_can_circle
        reach = Reach(graph, analysis.all_starts, routes=True) if circles else analysis.everything
        numbers = {state: index for index, state in enumerate(reach.moves)}
        ends: dict[Where, int] = {}

        def end(step: Step) -> int:
            return ends.setdefault(Where(step.node, step.fate.outcome, step.fate.port), len(numbers) + len(ends))

        successors = [
            [
                (numbers[target] if target else end(step), partial(graph.before, step))
                for step, _, target in moves
                if target is None or target in reach.moves
            ]
            for moves in reach.moves.values()
        ]
        states = [*(Where(state.node) for state in numbers), *ends]
        successors += [[] for _ in ends]
        self.starts = [(entrance, numbers[state], packets) for entrance, state, packets in reach.starts]
        self.labelling = Labelling(
            Structure(analysis.network, states, successors, lambda _, test: graph.sets.of(test), lambda s: ~s)
        )

    def decide(self, formula: Ctl) -> Verdict:
        failing = self._failing(formula, hoping=True)
        everywhere = self.analysis.graph.union(packets for _, packets in failing)
        if self.analysis.sets.example(everywhere, {}) is None:
            return Verdict(None if self._failing(formula, hoping=False) else True)
        start = self.analysis.choose(failing)
        if self._holds_from(start, formula):
            raise Undecided("a counterexample was found but could not be replayed")
        shown = None
        for _, trace in zip(range(100), self.analysis.tracer.traces(start), strict=False):
            if self.analysis.tracer.is_real(trace) and not self._holds_along(trace, formula):
                return Verdict(False, failing, trace)
            shown = shown or trace
        return Verdict(False, failing, shown)

    def _failing(self, formula: Ctl, hoping: bool) -> Found:
        labels = self.labelling.of(formula, hoping)
        return nonempty((entrance, packets & ~labels[index]) for entrance, index, packets in self.starts)

    def _holds_from(self, start: Position, formula: Ctl) -> bool:
        """On the states that the evaluator finds for one packet."""
        ageing = f.TTL in self.analysis.network.survey.written
        items: list[Position | Trace] = [start]
        numbers: dict[object, int] = {}
        successors: list[list[int]] = []
        for item in items:
            successors.append([])
            for copy in [] if isinstance(item, Trace) else self.analysis.tracer.successors(item):
                if isinstance(copy, Position):
                    packet = copy.packet if ageing else {**copy.packet, f.TTL: start.packet[f.TTL]}
                    copy = copy._replace(packet=packet, visits=())
                key = (copy.place, *copy.packet.values(), copy.trail) if isinstance(copy, Position) else len(items)
                if key not in numbers:
                    numbers[key] = len(items)
                    items.append(copy)
                successors[-1].append(numbers[key])
            if len(items) > MAX_WITNESS_STATES:
                raise Undecided("a counterexample has too many states to replay")
        return self._holds_on(items, successors, formula)

    def _holds_along(self, trace: Trace, formula: Ctl) -> bool:
        items: list[Position | Trace] = [Position(visit.place, visit.arrived) for visit in trace.visits]
        successors = [[index + 1] for index in range(len(items))]
        if trace.outcome == "loop" and not trace.reason:
            successors[-1] = [len(items) - len(trace.cycle)]
            return self._holds_on(items, successors, formula)
        return self._holds_on([*items, trace], [*successors, []], formula)

    def _holds_on(self, items: Sequence[Position | Trace], successors: list[list[int]], formula: Ctl) -> bool:
        states = [
            Where(item.place.node) if isinstance(item, Position) else Where(item.end.node, item.outcome, item.end.port)
            for item in items
        ]
        structure = Structure(
            self.analysis.network,
            states,
            [[(index, bool) for index in indices] for indices in successors],
            lambda index, test: bool(holds(test, items[index].packet)),
            lambda truth: not truth,
        )
        return bool(Labelling(structure).of(formula, hoping=True)[0])


def assertion_check(network: Network, settings: Settings) -> Check:
    assertions = network.document.assertions

    def run(analysis: Analysis) -> Iterator[Result]:
        checker = Checker(analysis)
        for assertion in assertions:
            subject, verdict = Subject(assertion.id, assertion.span), checker.decide(assertion.formula)
            if verdict.holds is None:
                yield Unchecked(subject, UNDECIDED, undecided=True)
            elif verdict.trace:
                start = verdict.trace.visits[0].place
                yield Finding(
                    "policy-violation",
                    f"{assertion.id} does not hold for a packet from {start}",
                    (subject._replace(role="is asserted of every packet"),),
                    analysis.tracer.witness(verdict.trace),
                    "change the devices, or narrow the assertion with `CONDITION -> …`",
                    extents=partial(analysis.extents, verdict.failing, assertion.id),
                )

    return Check("assertions", run, [header for assertion in assertions for header in headers_in(assertion.formula)])
