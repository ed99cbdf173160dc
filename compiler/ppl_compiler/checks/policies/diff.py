"""What two policy files allow differently: the traffic for which some route is allowed by one and not by the other."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from ppl_compiler.checks.policies.alignment import align
from ppl_compiler.checks.policies.questions import Network, Question, route_graph
from ppl_compiler.checks.policies.restrictions import clashing_value
from ppl_compiler.checks.policies.wording import witness
from ppl_compiler.encodings.route_graph import Ban, Test
from ppl_compiler.model.differences import Change
from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import Subject
from ppl_compiler.model.policies import Pattern, Policy
from ppl_compiler.model.predicates import show_predicate
from ppl_compiler.model.routes import Demand, Demands
from ppl_compiler.model.settings import Settings
from ppl_solvers.formula import TRUE, all_of, any_of, holds, negate
from ppl_solvers.points import Points


def differences(old: Document, new: Document, settings: Settings) -> Iterator[Change]:
    """Each change names one such route. Raises `Undecided`."""
    old, new = (_with_default(document) for document in align(old, new))
    both = replace(old, policies=old.policies + new.policies)
    before, after = (Network(each, settings, route_graph(replace(both, topology=each.topology))) for each in (old, new))
    yield from _lost(before, after)
    for change in _lost(after, before):
        yield change._replace(old=change.new, new=change.old, direction="looser")


def _with_default(document: Document) -> Document:
    """Writes `default deny` as a policy that every demand and `allow` overrides."""
    if document.default_deny is None:
        return document
    span, demands = document.default_deny, Demands(document.topology, Points(document.vocabulary.universe).exist)
    covered = [(policy.patterns, policy.traffic) for policy in document.policies if policy.allow]
    covered += [((each.pattern,), each.traffic) for policy in document.policies for each in demands.of(policy)]
    allows = [Policy(f"\0{index}", span, "", None, *cover, allow=True) for index, cover in enumerate(covered)]
    anywhere = (Pattern((None,), "*", span),)
    default = Policy("default", span, "", None, anywhere, TRUE, deny=True, overridden_by=tuple(a.id for a in allows))
    return replace(document, policies=[*document.policies, *allows, default])


def _meaning(network: Network, number: int) -> tuple[object, ...]:
    """Equal for two policies that close the same routes."""

    def scope(policy: Policy) -> tuple[object, ...]:
        return policy.traffic, tuple((pattern.items, pattern.over) for pattern in policy.patterns)

    policies, links = network.document.policies, network.graph.topology.links
    policy = policies[number]
    figures = (
        tuple((link.delay, link.jitter) for link in links) if (policy.delay, policy.jitter) != (None, None) else ()
    )
    actions = policy.deny, policy.waypoints, policy.avoid, policy.hopcount, policy.delay, policy.jitter, policy.values
    return (
        scope(policy),
        actions,
        figures,
        frozenset(scope(policies[n]) for n in network.restrictions.overriders[number]),
    )


def _lost(allowing: Network, denying: Network) -> Iterator[Change]:
    policies, restrictions = denying.document.policies, denying.restrictions
    kept = {_meaning(allowing, number) for number in range(len(allowing.document.policies))}
    changed = {number for number in range(len(policies)) if _meaning(denying, number) not in kept}
    for number in sorted(changed):
        faults = [()] if policies[number].deny else [fault.tests for fault in restrictions.faults(number)]
        for pattern in policies[number].patterns:
            for fault in faults:
                yield from _lost_to(allowing, denying, [number], pattern, fault)
    for one, other in combinations([number for number, policy in enumerate(policies) if policy.values], 2):
        if {one, other} & changed and clashing_value(policies[one], policies[other]):
            for pattern in policies[one].patterns:
                for second in policies[other].patterns:
                    yield from _lost_to(
                        allowing, denying, [one, other], pattern, [(restrictions.matcher(second), True)]
                    )


def _lost_to(
    allowing: Network, denying: Network, numbers: list[int], pattern: Pattern, fault: Sequence[Test]
) -> Iterator[Change]:
    """The traffic for which these policies close a route of the pattern that has the fault and is otherwise allowed."""
    policies, restrictions, graph = denying.document.policies, denying.restrictions, denying.graph
    closers = [policies[number] for number in numbers]
    exceptions = [policies[other] for number in numbers for other in restrictions.overriders[number]]
    left = all_of(*(policy.traffic for policy in closers))
    question = Question(allowing, Demand(closers[0]._replace(id="\0"), pattern, left))
    while (point := allowing.points.find(left)) is not None:
        question.router.deadline.check()
        active = [policy for policy in exceptions if holds(policy.traffic, point)]
        question.extra = [Ban(0, ((automaton, not wanted),)) for automaton, wanted in fault]
        question.extra += [Ban(0, ((restrictions.matcher(p), True),)) for policy in active for p in policy.patterns]
        route = question.route(question.holding_at(point))
        if isinstance(route, int):
            part = all_of(question.condition(route), *(policy.traffic for policy in active))
        else:
            excused = (
                e.traffic for e in exceptions if any(graph.accepts(restrictions.matcher(p), route) for p in e.patterns)
            )
            part = all_of(question.allowed_on(route), negate(any_of(*excused)))
            traffic, subjects = all_of(left, part), tuple(Subject(policy.id, policy.span) for policy in closers)
            predicate = show_predicate(traffic, allowing.document.vocabulary)
            shown = witness(allowing, traffic)
            yield Change("allowed", "denied", "tighter", traffic, shown, subjects, graph.show(route), predicate)
        left = all_of(left, negate(part))
