"""Bandwidth: can these reservations each take an allowed route, with no link over its size?"""

from collections.abc import Iterator, Sequence
from functools import partial

from ppl_compiler.checks.emit.policies import CONFLICTS, DEMANDED, ban_on, escaping, matches, obeys
from ppl_compiler.checks.emit.query import Omission, Query
from ppl_compiler.checks.policies.bandwidth import Links, Overload, allowed_routes, is_live, moments_of, need
from ppl_compiler.checks.policies.conflicts import Conflicts
from ppl_compiler.checks.policies.questions import Network, Question
from ppl_compiler.checks.policies.wording import listing
from ppl_compiler.encodings.routes import RouteEncoding
from ppl_compiler.model.predicates import show_predicate
from ppl_solvers.cores import members
from ppl_solvers.formula import Atom, Formula, Maybe, all_of, any_of, implies, rewrite
from ppl_solvers.smtlib import Assertion
from ppl_solvers.sums import at_most, binary_sum


def reservation_queries(network: Network) -> Iterator[Query | Omission]:
    """One query for each overload that is reported, and one for each time of the week at which all fit."""
    policies, everyone = network.document.policies, network.restrictions.all_policies
    reservations = [each for policy in policies if policy.bandwidth is not None for each in network.questions(policy)]
    if not reservations or not network.settings.wants(*CONFLICTS):
        return
    overloads = (found for found in Conflicts(network).found.values() if isinstance(found, Overload))
    asked = [(list(overload.reservations), overload.moment, False) for overload in overloads]
    near = sorted({number for each in reservations for number in members(each.router.among & everyone)})
    for moment in moments_of([policies[number].traffic for number in near]):
        live = [each for each in reservations if is_live(each, 0, moment)]
        if live and Links(network).pack(live, allowed_routes(network, everyone, moment)) is not None:
            asked.append((live, moment, True))
    for group, moment, exists in asked:
        names = list(dict.fromkeys(each.demand.policy.id for each in group))
        question = f"the reservations of {listing(names)} fit at {show_predicate(moment)}"
        bearing = (policies[number] for each in group for number in members(each.router.among & everyone))
        if any(policy.overridden_by or policy.values for policy in bearing):
            yield Omission(names[0], f"whether {question}, as overrides or values bear on them")
        else:
            yield Query(f"do {question}?", names[0], CONFLICTS, False, exists, partial(_assertions, group, moment))


def _assertions(group: Sequence[Question], moment: Formula) -> list[Assertion]:
    """Each reservation has its own copy of a route's variables. A policy binds it if they share any traffic."""
    network = group[0].network
    links, policies = Links(network), network.document.policies
    parts: dict[str, list[Formula]] = {"": []}
    loads: dict[int, list[tuple[Formula, int]]] = {}
    for copy, reservation in enumerate(group, 1):
        encoding, own = RouteEncoding(network.graph), partial(_copied, copy)
        escapes, (policy, pattern, _) = partial(escaping, encoding), reservation.demand
        demanded = all_of(DEMANDED, matches(network, escapes, pattern))
        parts.setdefault(f"policy {policy.id}", []).append(own(demanded))
        for number in members(reservation.router.among & network.restrictions.all_policies):
            if is_live(reservation, 1 << number, moment):
                elsewhere = all_of(*(escapes(ban_on(network, each)) for each in policies[number].patterns))
                claim = implies(DEMANDED, any_of(elsewhere, obeys(network, escapes, number)))
                parts.setdefault(f"policy {policies[number].id}", []).append(own(claim))
        parts[""].append(own(implies(DEMANDED, all_of(*encoding.path(), *encoding.definitions))))
        for arc, taken in encoding.taken.items():
            if arc.way in links.sizes:
                loads.setdefault(arc.way, []).append((own(taken), need(reservation)))
    parts[""] += (at_most(binary_sum(load), links.sizes[way]) for way, load in loads.items())
    return [Assertion(name, all_of(*formulas)) for name, formulas in parts.items()]


def _copied(copy: int, formula: Formula) -> Formula:
    def renamed(atom: Atom, _: bool) -> Formula:
        assert not isinstance(atom, Maybe)
        return atom._replace(var=atom.var._replace(name=f"{atom.var.name} of route {copy}"))

    return rewrite(formula, renamed)
