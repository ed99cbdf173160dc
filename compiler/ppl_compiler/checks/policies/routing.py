"""An allowed route for every demand, once ranks have settled the conflicts."""

from collections.abc import Iterator
from typing import NamedTuple

from ppl_compiler.checks.policies.bandwidth import Links, allowed_routes, overloads
from ppl_compiler.checks.policies.conflicts import loser
from ppl_compiler.checks.policies.questions import Network, Question
from ppl_compiler.encodings.route_graph import Route
from ppl_compiler.model.document import Document
from ppl_compiler.model.policies import Policy
from ppl_compiler.model.routes import Demand
from ppl_compiler.model.settings import Settings
from ppl_solvers.budget import Undecided
from ppl_solvers.cores import union
from ppl_solvers.formula import FALSE, Formula, all_of, any_of, equals, negate


class ChosenRoute(NamedTuple):
    demand: Demand
    traffic: Formula
    """The part of the demand's traffic that takes this route. The parts do not overlap."""
    nodes: tuple[str, ...]
    """Hosts included."""
    links: tuple[int, ...]
    in_port: str | None
    """The edge port by which it enters its first node, if the route has one; likewise `out_port`."""
    out_port: str | None


def settled_questions(network: Network, policy: Policy) -> Iterator[Question]:
    """The policy's demands without their conflicts.

    A restriction that loses one gives way (`waived`); the traffic of any other conflict is left out (`traffic`).
    """
    for question in network.questions(policy):
        for core, traffic in [(core, question.condition(core)) for core in question.cores()]:
            losing = loser(network, core & network.restrictions.all_policies)
            if losing is None or question.own >> losing & 1:
                question.traffic = all_of(question.traffic, negate(traffic))
            else:
                question.waived[losing] = any_of(question.waived.get(losing, FALSE), traffic)
        yield question


def choose_routes(document: Document, settings: Settings) -> list[ChosenRoute]:
    """For a document without unresolved conflicts. Reservations fit at `settings.at`, or else all at once."""
    network = Network(document, settings)
    chosen: list[ChosenRoute] = []
    reservations = []
    for policy in document.policies:
        for question in settled_questions(network, policy):
            if policy.bandwidth is None:
                chosen += (_chosen(question, traffic, route) for traffic, route in question.cover() if route)
            else:
                reservations.append(question)
    return chosen + list(_reserve(network, reservations))


def _reserve(network: Network, reservations: list[Question]) -> Iterator[ChosenRoute]:
    moment = all_of(*(equals(var, value) for var, value in (network.settings.at or {}).items()))
    everyone = network.restrictions.all_policies
    active = [each for each in reservations if network.points.exist(each.traffic, moment)]
    losers = (loser(network, overload.policies) for overload in overloads(network, active, everyone, []))
    lost = union(1 << number for number in losers if number is not None)
    winners = [each for each in active if not each.own & lost]
    strict, lenient = (allowed_routes(network, policies, moment) for policies in (everyone, everyone & ~lost))
    packing = Links(network).pack(winners, strict) or Links(network).pack(winners, lenient)
    if packing is None:
        raise Undecided('the reservations do not all fit at once; say when the routes hold, as in --at "Mon 08:00"')
    return (_chosen(each, each.traffic, packing[each]) for each in winners)


def _chosen(question: Question, traffic: Formula, route: Route) -> ChosenRoute:
    graph = question.network.graph
    links = tuple(arc.link for arc in route if arc.link is not None)
    first, last = (graph.ports.get(vertex) for vertex in (route[0].tail, route[-1].head))
    ports = ((place and place.port and place.port.strip()) or None for place in (first, last))
    return ChosenRoute(question.demand, traffic, tuple(graph.nodes(route)), links, *ports)
