"""Policies: has this traffic of a demand a route that every policy allows?

The check finds routes and bans them one by one. Here each policy is stated whole, as what it asks of a route.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial

from ppl_compiler.checks.emit.query import Omission, Query
from ppl_compiler.checks.policies.fragile import breaking_links
from ppl_compiler.checks.policies.questions import Network, Question
from ppl_compiler.checks.policies.restrictions import closing, touched
from ppl_compiler.checks.policies.routing import settled_questions
from ppl_compiler.encodings.route_clauses import RouteClauses
from ppl_compiler.encodings.route_graph import Ban, RouteGraph
from ppl_compiler.encodings.routes import RouteEncoding
from ppl_compiler.model.policies import OverLink, Pattern, Policy
from ppl_compiler.model.predicates import show_predicate
from ppl_solvers.cores import members
from ppl_solvers.formula import FALSE, Formula, Var, all_of, any_of, equals, flag, negate
from ppl_solvers.smtlib import Assertion, Horn

CONFLICTS = ("policy-conflict", "unsatisfiable-policy", "overridden")
DEMANDED = flag("a route is demanded")
"""Restrictions bind only then, so every core has the demand in it."""
_Escapes = Callable[[Ban], Formula]
_Claims = Callable[[_Escapes], list[Assertion]]


def policy_queries(network: Network) -> Iterator[Query | Omission]:
    document, settings = network.document, network.settings
    for name, patterns in document.paths.items() if settings.wants("impossible-path") else ():
        yield from (_matched(network, "path", name, pattern, "impossible-path") for pattern in patterns)
    for policy in document.policies:
        if settings.wants("vacuous-policy"):
            yield from _vacuity(network, policy)
        for question in network.questions(policy) if settings.wants(*CONFLICTS) else ():
            yield from _demand(question)
        if policy.survive and settings.wants("fragile-policy"):
            for question in settled_questions(network, policy):
                yield _survival(question)


def _vacuity(network: Network, policy: Policy) -> Iterator[Query]:
    assertions = [Assertion("", network.document.vocabulary.universe), Assertion(f"policy {policy.id}", policy.traffic)]
    asks, exists = f"does {policy.id} apply to any traffic?", network.points.exist(policy.traffic)
    yield Query(asks, policy.id, ("vacuous-policy",), False, exists, lambda: assertions)
    if exists and policy.restricts and not policy.demands:
        yield from (_matched(network, "policy", policy.id, each, "vacuous-policy") for each in policy.patterns)


def _matched(network: Network, kind: str, name: str, pattern: Pattern, code: str) -> Query:
    def claims(escapes: _Escapes) -> list[Assertion]:
        return [Assertion(f"{kind} {name}", matches(network, escapes, pattern))]

    asks = f"does any route match {pattern.text} of {name}?"
    return Query(asks, name, (code,), False, network.has_route(pattern), *_forms(network, pattern, claims))


def _demand(question: Question) -> Iterator[Query]:
    """One query for the traffic of each minimal conflict, and one for each part of the rest that shares a route."""
    network, (policy, pattern, _) = question.network, question.demand
    parts = [(all_of(question.traffic, question.condition(core)), False) for core in question.cores()]
    parts += [(traffic, True) for traffic, route in question.cover() if route]
    for traffic, exists in parts:
        if network.points.exist(traffic):
            shown = show_predicate(traffic, network.document.vocabulary)
            asks = f"has {policy.id} an allowed route {pattern.text} for traffic with {shown}?"
            forms = _forms(network, pattern, partial(_claims, question, traffic))
            yield Query(asks, policy.id, CONFLICTS, False, exists, *forms)


def _survival(question: Question) -> Query | Omission:
    """That some links break it is one question. That none do would be one for each set of links."""
    network, (policy, pattern, _) = question.network, question.demand
    if question.waived or not (found := breaking_links(question)):
        return Omission(policy.id, f"whether it keeps a route {pattern.text} when links fail")
    links, traffic = sorted(found[0]), found[1]
    failed = [ban_on(network, Pattern((None,), "", policy.span, OverLink(link, ""))) for link in links]

    def claims(escapes: _Escapes) -> list[Assertion]:
        return [*_claims(question, traffic, escapes), Assertion("", all_of(*map(escapes, failed)))]

    shown, lost = show_predicate(traffic, network.document.vocabulary), map(network.graph.show_link, links)
    asks = f"has {policy.id} an allowed route {pattern.text} for traffic with {shown}, without {', '.join(lost)}?"
    return Query(asks, policy.id, ("fragile-policy",), False, False, *_forms(network, pattern, claims))


def _claims(question: Question, traffic: Formula, escapes: _Escapes) -> list[Assertion]:
    network, demand = question.network, question.demand
    claims = [Assertion("", all_of(network.document.vocabulary.universe, traffic))]
    for number in members(question.router.among & network.restrictions.all_policies):
        policy = network.document.policies[number]
        overriders = (network.document.policies[other] for other in network.restrictions.overriders[number])
        excepted = any_of(*(all_of(o.traffic, matches(network, escapes, *o.patterns)) for o in overriders))
        obeyed = obeys(network, escapes, number)
        if policy.id == demand.policy.id:
            formula = all_of(DEMANDED, matches(network, escapes, demand.pattern), negate(excepted), obeyed)
        else:
            elsewhere = all_of(*(escapes(ban_on(network, pattern)) for pattern in policy.patterns))
            formula = any_of(negate(DEMANDED), negate(policy.traffic), elsewhere, excepted, obeyed)
        claims.append(Assertion(f"policy {policy.id}", formula))
    return claims


def obeys(network: Network, escapes: _Escapes, number: int) -> Formula:
    policies = network.document.policies
    if policies[number].deny:
        return FALSE
    parts = list(map(escapes, network.restrictions.faults(number)))
    for name, value in policies[number].values:
        known = sorted({its for policy in policies for same, its in policy.values if same == name})
        parts.append(equals(Var(f"carried {name}", len(known).bit_length()), known.index(value)))
    return all_of(*parts)


def ban_on(network: Network, pattern: Pattern) -> Ban:
    part = touched(pattern)
    return (closing(part) if part else Ban(0))._replace(tests=((network.restrictions.matcher(pattern), True),))


def matches(network: Network, escapes: _Escapes, *patterns: Pattern) -> Formula:
    return any_of(*(escapes(Ban(0, ((network.restrictions.matcher(each), False),))) for each in patterns))


def escaping(encoding: RouteEncoding, ban: Ban) -> Formula:
    """A ban on nodes or links needs no automaton."""
    return encoding.escapes(ban._replace(tests=()) if ban.nodes or ban.ways else ban)


def _forms(
    network: Network, pattern: Pattern, claims: _Claims
) -> tuple[Callable[[], list[Assertion]], Callable[[], Horn], Callable[[], Formula]]:
    ends = network.graph.ends(pattern.items[0], pattern.items[-1])

    def assertions() -> list[Assertion]:
        encoding = RouteEncoding(network.graph)
        stated = claims(partial(escaping, encoding))
        return [*(Assertion("", each) for each in (*encoding.definitions, encoding.between(ends))), *stated]

    def horn() -> Horn:
        clauses = RouteClauses(network.graph, ends)
        return clauses.reaching(all_of(*(claim.formula for claim in claims(clauses.escapes))))

    return assertions, horn, partial(_path, network.graph)


@lru_cache(1)
def _path(graph: RouteGraph) -> Formula:
    return all_of(*RouteEncoding(graph).path())
