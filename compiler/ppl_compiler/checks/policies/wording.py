"""Conflicts as findings, in the user's own names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from ppl_compiler.checks.policies.conflicts import Closure, loser
from ppl_compiler.checks.policies.questions import Network, Question
from ppl_compiler.checks.policies.restrictions import clashing_value, limits, touched
from ppl_compiler.encodings.route_graph import Ban, Route
from ppl_compiler.model.fields import DST_IP, DST_IP6, SRC_IP, SRC_IP6
from ppl_compiler.model.findings import Extent, Finding, Subject, Witness
from ppl_compiler.model.packets import PREFERRED
from ppl_compiler.model.policies import Nodes, OverLink, Policy
from ppl_solvers.cores import members
from ppl_solvers.formula import Formula, all_of, holds, variables

if TYPE_CHECKING:
    from ppl_compiler.checks.policies.bandwidth import Overload

_ROUTES_SHOWN = 12
_NAMES_SHOWN = 6


def listing(names: Iterable[str], conjunction: str = "and") -> str:
    listed = list(names)
    if len(listed) > _NAMES_SHOWN:
        listed[_NAMES_SHOWN - 1 :] = [f"{len(listed) - _NAMES_SHOWN + 1} more"]
    return f"{', '.join(listed[:-1])} {conjunction} {listed[-1]}" if len(listed) > 1 else "".join(listed)


def witness(network: Network, traffic: Formula, named_by: Formula | None = None) -> Witness:
    """A point of the traffic that a person would send, replayed on its formula."""
    vocabulary = network.document.vocabulary
    point = network.examples.preferred(traffic, PREFERRED)
    whole = all_of(traffic, vocabulary.universe)
    assert point is not None and holds(whole, point)
    for var in (SRC_IP, DST_IP, SRC_IP6, DST_IP6):
        # The first address of a prefix names the network, and no machine.
        if not point[var] & 0xFF and holds(whole, next_address := {**point, var: point[var] + 1}):
            point = next_address
    return Witness(vocabulary.show(point, variables(named_by or traffic)))


def routes_of(question: Question) -> str:
    pattern = question.demand.pattern
    match pattern.items:
        case (Nodes(text=source), None, Nodes(text=destination)):
            return f"from {source} to {destination}"
        case (None,) if not pattern.over:
            return "anywhere"
    part = touched(pattern)
    return f"{'over' if pattern.over else 'through'} {part.text}" if part else f"that matches {pattern.text}"


def end_names(question: Question) -> tuple[str, ...]:
    items = question.demand.pattern.items
    return tuple(name for end in (items[0], items[-1]) if end and len(end.names) == 1 for name in end.names)


def _in_units(amount: int, units: Sequence[str]) -> str:
    power = min((len(str(amount)) - 1) // 3, len(units) - 1)
    return f"{amount / 1000**power:.12g} {units[power]}"


def _rate(bits: int | None) -> str:
    return _in_units(bits or 0, ("bps", "kbps", "Mbps", "Gbps", "Tbps"))


def _terms(policy: Policy) -> Iterator[str]:
    """What it asks of a route, each to follow "must"."""
    for stops in policy.waypoints:
        yield "visit " + " then ".join(stop.text for stop in stops)
    if policy.avoid:
        yield "avoid " + listing(part.text for part in policy.avoid)
    for name, bound in limits(policy):
        if name == "hopcount":
            yield f"have at most {bound} link{'s' * (bound != 1)}"
        else:
            yield f"have at most {_in_units(bound, ('ns', 'us', 'ms', 's'))} of {name}"
    yield from (f"carry {name} {value}" for name, value in policy.values)


def _restriction(policy: Policy) -> str:
    parts = [touched(pattern) for pattern in policy.patterns]
    if all(parts):
        routes = "routes through " + listing((part.text for part in parts if part), "or")
    elif any(not any(pattern.items) and not pattern.over for pattern in policy.patterns):
        routes = "all routes"
    else:
        routes = "routes that match " + listing((pattern.text for pattern in policy.patterns), "or")
    return f"denies {routes}" if policy.deny else f"says that {routes} must {listing(_terms(policy))}"


def _demand(question: Question) -> str:
    policy = question.demand.policy
    terms = listing(_terms(policy))
    return f"needs a route {routes_of(question)}" + (f", which must {terms}" if terms else "")


def _cut(network: Network, policies: Iterable[Policy]) -> dict[str, tuple[str, ...]]:
    parts = [
        part for policy in policies for part in (map(touched, policy.patterns) if policy.deny else policy.avoid) if part
    ]
    nodes = sorted({name for part in parts if isinstance(part, Nodes) for name in part.names})
    links = sorted({part.link for part in parts if isinstance(part, OverLink)})
    return {"cut_nodes": tuple(nodes), "cut_links": tuple(map(network.graph.show_link, links))}


def conflict_finding(network: Network, conflict: Closure | Overload) -> Finding:
    policies = network.document.policies
    finding = _closure(network, conflict) if isinstance(conflict, Closure) else _overload(network, conflict)
    finding = finding._replace(details={key: names for key, names in finding.details.items() if names})
    losing = loser(network, conflict.policies)
    if losing is None:
        return finding
    lost = policies[losing]
    winners = listing(subject.id for subject in finding.subjects if subject.id != lost.id)
    return finding._replace(
        code="overridden",
        message=f"{lost.id} gives way to {winners}, as {lost.maker} has the lowest rank: {finding.message}",
        subjects=tuple(sorted(finding.subjects, key=lambda subject: subject.id != lost.id)),
        hint=f"if that is meant, narrow {lost.id} so that it says what really holds",
    )


def _closure(network: Network, conflict: Closure) -> Finding:
    _, question, core = conflict
    policy, policies = question.demand.policy, network.document.policies
    others = [policies[number] for number in members(conflict.policies & ~question.own)]
    names = listing(other.id for other in others)
    code, wanted = "policy-conflict", f"{policy.id} needs a route {routes_of(question)}"
    hint = (
        f"narrow the traffic or the paths of one of them, or add `{policy.id} overrides {others[-1].id};`"
        if others
        else ""
    )
    if not others:
        code = "unsatisfiable-policy"
        cause, hint = _impossibility(question)
        message = f"{wanted}, but {cause}"
    elif len(others) == 1 and not others[0].deny and (name := clashing_value(policy, others[0])):
        message = f"{policy.id} and {names} give the same routes different values of {name}"
    else:
        message = f"{wanted}, but {names} {'together close' if len(others) > 1 else 'closes'} every one"
    if takers := [policies[network.restrictions.owners[number]].id for number in members(core & question.taken)]:
        message += f" that is not overridden by {listing(takers)}"
    shown = witness(network, all_of(question.traffic, question.condition(core)))
    return Finding(
        code,
        message,
        (
            Subject(policy.id, policy.span, _demand(question)),
            *(Subject(other.id, other.span, _restriction(other)) for other in others),
        ),
        shown,
        hint,
        {"ends": end_names(question), **_cut(network, (policy, *others))},
        extents=lambda: _extents(network, conflict.policies),
        argument=lambda: list(_argument(conflict, shown)),
    )


def _impossibility(question: Question) -> tuple[str, str]:
    """Why a policy cannot be met even by itself, and what to do."""
    policy, pattern = question.demand.policy, question.demand.pattern
    if not question.router.routes:
        return "the topology has none", no_route_hint(question.network, pattern.items)
    if policy.deny:
        return "it also denies them all", "keep either the deny or the rest of its actions"
    boxes = " (a route can come straight back only from a `define middlebox`)" if policy.waypoints else ""
    return f"none can {listing(_terms(policy))}", f"relax what it asks, or add a link{boxes}"


def no_route_hint(network: Network, items: Sequence[Nodes | None]) -> str:
    graph = network.graph
    for one, other in pairwise(items):
        if one and other and not one.port and not other.port:
            heads = {arc.head for vertex in graph.vertices(one.names) for arc in graph.arcs[vertex]}
            if heads.isdisjoint(graph.vertices(other.names)):
                return f"no link joins {one.text} to {other.text}; add one, or put a * between them"
    return "check the links and the order of the nodes: a route repeats no node, and has hosts only at its ends"


def _extents(network: Network, policies: int) -> list[Extent]:
    return [
        Extent(*question.demand.ends, all_of(question.traffic, question.condition(core)))
        for number in members(policies)
        for question in network.questions(network.document.policies[number])
        for core in question.cores(policies | ~network.restrictions.all_policies)
    ]


def _argument(conflict: Closure, shown: Witness) -> Iterator[str]:
    _, question, core = conflict
    network, policy = question.network, question.demand.policy
    policies, graph = network.document.policies, network.graph
    question.router.deadline = network.budget()
    traffic = ", ".join(f"{name}={value}" for name, value in shown.traffic.items())
    yield f"For the traffic {traffic}, {policy.id} {_demand(question)}."
    routes = list(_some_routes(question))
    lines = ["Some of the routes that match:" if len(routes) > _ROUTES_SHOWN else "The routes that match include:"]
    for route in routes[:_ROUTES_SHOWN]:
        causes = [ban.causes for ban in question.router.routes[route] if not ban.causes & ~core]
        absent = network.restrictions.general & ~network.restrictions.all_policies
        closers = {network.restrictions.owners[number] for mask in causes for number in members(mask & ~absent)}
        lines.append(f"  {graph.show(route)}: closed by {listing(policies[number].id for number in sorted(closers))}")
    yield "\n".join(lines) if routes else f"No route matches {question.demand.pattern.text}."
    lines = [f"Without {policy.id}, nothing here needs such a route."]
    for number in members(conflict.policies & ~question.own):
        if not isinstance(opened := question.route(core ^ 1 << number), int):
            lines.append(f"Without {policies[number].id}, the rest of this conflict allows {graph.show(opened)}.")
    yield "\n".join(lines)


def _some_routes(question: Question) -> Iterator[Route]:
    """Different routes of the pattern: each comes from closing one more link of an earlier one."""
    seen: set[Route] = set()
    queue: list[frozenset[int]] = [frozenset()]
    for tries, closed in enumerate(queue):
        if len(seen) > _ROUTES_SHOWN or tries > 10 * _ROUTES_SHOWN:
            return
        route = question.router.find(lambda _: False, [Ban(0, ways=closed)])
        if not isinstance(route, int):
            queue += [wider for arc in route if (wider := closed | {arc.way}) not in queue]
            if route not in seen:
                seen.add(route)
                yield route


def _overload(network: Network, overload: Overload) -> Finding:
    policies, first = network.document.policies, overload.reservations[0]
    reserving = {each.demand.policy.id: each for each in overload.reservations}
    others = [policies[number] for number in members(overload.policies) if policies[number].id not in reserving]
    links = {way >> 1: network.graph.topology.links[way >> 1] for way in sorted(overload.full)}
    total = _rate(sum(each.demand.policy.bandwidth or 0 for each in overload.reservations))
    if len(overload.reservations) == 1:
        message = f"{first.demand.policy.id} reserves {total} {routes_of(first)}, "
        message += "but no one route has that much and is allowed for all of its traffic"
    else:
        verb = "reserve" if len(reserving) > 1 else "reserves"
        sizes = listing(f"{network.graph.show_link(index)} ({_rate(link.bandwidth)})" for index, link in links.items())
        message = f"{listing(reserving)} {verb} {total} in all at one time, which does not fit {sizes or 'the links'}"
    if others:
        message += f", given {listing(other.id for other in others)}"
    subjects = [
        Subject(name, each.demand.policy.span, f"reserves {_rate(each.demand.policy.bandwidth)} {routes_of(each)}")
        for name, each in reserving.items()
    ]
    cut = _cut(network, others)
    named_by = all_of(*(policies[number].traffic for number in members(overload.policies)))
    return Finding(
        "policy-conflict" if overload.policies.bit_count() > 1 else "unsatisfiable-policy",
        message,
        (*subjects, *(Subject(other.id, other.span, _restriction(other)) for other in others)),
        witness(network, all_of(first.traffic, overload.moment), named_by),
        "reserve less, move a reservation to another time, or add bandwidth",
        {"ends": end_names(first), **cut, "cut_links": (*cut["cut_links"], *map(network.graph.show_link, links))},
        extents=lambda: [Extent(*each.demand.ends, each.traffic) for each in overload.reservations],
        argument=lambda: list(_overload_argument(network, overload)),
    )


def _overload_argument(network: Network, overload: Overload) -> Iterator[str]:
    from ppl_compiler.checks.policies.bandwidth import Links, allowed_routes

    yield "Each reservation takes one route that is allowed for all of its traffic, and no choice of routes fits."
    for number in list(members(overload.policies))[:_ROUTES_SHOWN]:
        rest = overload.policies ^ 1 << number
        reservations = [each for each in overload.reservations if each.own & rest]
        packing = Links(network).pack(reservations, allowed_routes(network, rest, overload.moment)) or {}
        lines = [f"  {each.demand.policy.id}: {network.graph.show(route)}" for each, route in packing.items()]
        outcome = "the rest fit:" if lines else "nothing here is reserved."
        yield "\n".join([f"Without {network.document.policies[number].id}, {outcome}", *lines[:_ROUTES_SHOWN]])
