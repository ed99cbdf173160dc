"""Demands against the devices when parts fail, which `survive := n` asks for."""

from collections.abc import Iterator
from itertools import islice

from ppl_compiler.checks.network.analysis import Analysis, Check, Found
from ppl_compiler.checks.network.demands import REPLY_TESTS, DemandCheck, check_demands, prepare_replies, reply_starts
from ppl_compiler.checks.network.duties import Delivery, Duties
from ppl_compiler.checks.network.scenarios import Concern, Scenarios
from ppl_compiler.checks.policies import questions
from ppl_compiler.checks.policies.fragile import broken_promises
from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import Finding, Incomplete, Result, Unchecked
from ppl_compiler.model.network import Network
from ppl_compiler.model.policies import Pattern, Policy
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.trace import Trace

_TRACES_TRIED = 500
_HINT = "give this traffic a backup route or a fast-failover bucket that avoids what has failed"


def has_devices(network: Network) -> bool:
    return bool(network.wires) and any(device.has_table or device.filters for device in network.devices.values())


def survival(document: Document, settings: Settings) -> Iterator[Result]:
    """A `fragile-policy` where the topology has the routes that `survive` asks for, but the devices do not use them."""
    network = Network(document)
    if not has_devices(network):
        return
    broken = broken_promises(questions.Network(document, settings))
    reported = {result.subjects[0].id for result in broken if isinstance(result, Finding)}
    promises = [
        (policy, demand_concern(network, policy, delivery))
        for policy, deliveries in Duties(network, settings).deliveries
        if policy.survive and policy.id not in reported
        for delivery in deliveries
    ]
    scenarios = Scenarios(network, settings, "links", [concern for _, concern in promises])
    for policy, concern in promises:
        for result in scenarios.search(concern, policy.survive):
            match result:
                case Finding(details={"failures": _}):
                    yield result._replace(code="fragile-policy")
                case Unchecked(undecided=True) | Incomplete():
                    yield result


def demand_concern(network: Network, policy: Policy, delivery: Delivery) -> Concern:
    pattern = delivery.pattern
    if policy.replies:
        prepare_replies(network)

    def starts(analysis: Analysis) -> Found:
        return analysis.genuine(analysis.starts(analysis.sets.of(delivery.packets), analysis.entrances_of([pattern])))

    def run(analysis: Analysis) -> Iterator[Result]:
        for result in check_demands(analysis, policy, [delivery]):
            yield result._replace(hint=_HINT) if isinstance(result, Finding) else result

    def needs(richer: Analysis, poorer: Analysis) -> list[Trace] | None:
        its = policy._replace(patterns=(pattern,))
        if not (failing := DemandCheck(poorer, its, delivery).failing(hoping=False)):
            return None
        demand, traces = DemandCheck(richer, its, delivery), richer.tracer.traces(poorer.choose(failing))
        for trace in filter(demand.arrives, islice(traces, _TRACES_TRIED)):
            answers = islice(demand.replies(trace), _TRACES_TRIED) if policy.replies else ()
            return [trace, *islice((answer for answer in answers if answer.end == trace.visits[0].place), 1)]
        return []

    return Concern(
        Check(f"violations of {policy.id}", run, [delivery.packets, REPLY_TESTS]),
        starts,
        losses=True,
        ends=ends_of(pattern),
        related=_replies if policy.replies else (lambda _: []) if pattern.items[0] is None else None,
        needs=needs,
    )


def ends_of(pattern: Pattern) -> frozenset[str]:
    ends = pattern.items[0], pattern.items[-1]
    return frozenset(name for end in ends if end and len(end.names) == 1 for name in end.names)


def _replies(analysis: Analysis) -> Found:
    """All that may be sent back from where packets are delivered."""
    steps = (move.step for moves in analysis.everything.moves.values() for move in moves)
    return reply_starts(analysis, (step.end for step in steps if step.outcome == "delivered"))
