"""The one question behind every check of policies: which route of a demand do some constraints leave open?"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from ppl_compiler.checks.policies.restrictions import Restrictions, closing, touched
from ppl_compiler.encodings.route_graph import Ban, Ends, Route, RouteGraph
from ppl_compiler.encodings.route_legs import Cut, shortest
from ppl_compiler.encodings.route_search import search_route
from ppl_compiler.model.document import Document
from ppl_compiler.model.policies import Nodes, OverLink, Pattern, Policy
from ppl_compiler.model.routes import Demand, Demands
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import Span
from ppl_compiler.model.topology import Node, Place, Topology
from ppl_solvers.budget import Deadline, Undecided
from ppl_solvers.cores import members, minimal_cores, union
from ppl_solvers.formula import Formula, Point, all_of, any_of, holds, negate
from ppl_solvers.points import Points

if TYPE_CHECKING:
    from ppl_compiler.encodings.route_solver import RouteSolver

SECONDS_PER_QUESTION = 10
"""Without `--timeout`."""
_ROUTES_TRIED_AGAIN = 16  # going through more costs as much as a new search


class Network:
    """A document's routes and traffic, and the engines that search them."""

    def __init__(self, document: Document, settings: Settings, graph: RouteGraph | None = None) -> None:
        self.document, self.settings = document, settings
        self.graph = graph or route_graph(document)
        universe = document.vocabulary.universe
        self.points = Points(universe, settings.engine, settings.deadline)
        self.examples = self.points if settings.engine == "auto" else Points(universe, "auto", settings.deadline)
        """Chooses the points that are shown, so that they are the same whatever the engine."""
        self.restrictions = Restrictions(document.policies, self.graph)
        self.demands = Demands(document.topology, self.points.exist)

    @cached_property
    def _solver(self) -> RouteSolver:
        from ppl_compiler.encodings.route_solver import RouteSolver

        return RouteSolver(self.graph, self.settings.engine)

    def budget(self) -> Deadline:
        deadline = self.settings.deadline
        return Deadline(SECONDS_PER_QUESTION) if deadline.remaining() == math.inf else deadline

    def solve(self, ends: Ends, bans: list[Ban], deadline: Deadline) -> Route | list[Ban]:
        """A route that escapes the bans, or some of them that leave none."""
        deadline.check()
        if self.settings.engine == "auto":
            with suppress(Undecided):
                return search_route(self.graph, ends, bans)
        route = self._solver.solve(ends, bans, deadline)
        if isinstance(route, tuple):
            assert self.graph.is_route(route) and not any(self.graph.is_banned(route, ban) for ban in bans)
        return route

    def questions(self, policy: Policy, removed: int = 0, within: int = -1) -> Iterator[Question]:
        """One for each of its demands under the policies `within`, as if the `removed` ones overrode nothing."""
        return (Question(self, demand, removed, within) for demand in self.demands.of(policy))

    def joins_all_pairs(self, policy: Policy) -> bool:
        """True only if no demand of a policy between zones can be in conflict, which spares a question for each pair.

        That is so where each end reaches one hub, and keeps off all that any restriction on its traffic speaks of.
        """
        graph, restrictions, names = self.graph, self.restrictions, set[str]()
        for pattern in policy.patterns:
            match pattern.items:
                case (Nodes(port=None) as a, None, Nodes(port=None) as b) if a.each and b.each and not pattern.over:
                    names |= a.names | b.names
                case _:
                    return False
        if self.settings.engine != "auto" or not policy.demands or policy.overridden_by or policy.bandwidth is not None:
            return False
        near = members(restrictions.general & restrictions.all_policies & restrictions.overlapping(policy.traffic))
        parts = [touched(pattern) for number in near for pattern in self.document.policies[number].patterns]
        ends = sorted(graph.copies[name][0] for name in names)
        hubs = (arc.head for end in ends for arc in graph.arcs[end] if arc.head not in graph.terminals)
        if not all(parts) or (hub := next(hubs, None)) is None:
            return False
        closed = graph.closed_by([closing(part) for part in parts if part])
        return not any(isinstance(shortest(graph, [hub], [end], closed), Cut) for end in ends if end != hub)

    def has_route(self, pattern: Pattern) -> bool:
        if isinstance(part := touched(pattern), OverLink):
            link = self.graph.topology.links[part.link]
            return link.a.node != link.b.node
        if part and any(arc.link is not None for v in self.graph.vertices(part.names) for arc in self.graph.arcs[v]):
            return True
        return isinstance(Router(self, pattern, 0).find(lambda _: False), tuple)


def route_graph(document: Document) -> RouteGraph:
    """A device that stands alone, in the topology or in a pattern, gets two edge ports, so that a route can pass it."""
    topology = document.topology
    if not topology.nodes and document.firewalls:
        topology = Topology({"the firewall": Node("the firewall", Span(document.source, 1), ports=())})
    patterns = [pattern for policy in document.policies for pattern in policy.patterns]
    patterns += [pattern for listed in document.paths.values() for pattern in listed]
    ends = [item for pattern in patterns for item in (pattern.items[0], pattern.items[-1]) if item]
    ports = [Place(name, end.port) for end in ends if end.port is not None for name in sorted(end.names)]
    devices = {name for name, node in topology.nodes.items() if node.ports is not None} | document.forwarding.keys()
    devices |= {binding.place.node for firewall in document.firewalls for binding in firewall.bindings}
    alone = topology.nodes.keys() - {place.node for link in topology.links for place in (link.a, link.b)}
    alone |= {
        name for pattern in patterns if len(pattern.items) == 1 and pattern.items[0] for name in pattern.items[0].names
    }
    ports += [Place(name, port) for name in sorted(devices & alone) for port in (" ", "  ")]
    return RouteGraph(topology, ports)


class Router:
    """Finds routes of one pattern. A ban joins the search only once it has closed a route that was found."""

    def __init__(self, network: Network, pattern: Pattern, among: int) -> None:
        self.network, self.pattern, self.among = network, pattern, among
        self.deadline = network.budget()
        self.routes: dict[Route, list[Ban]] = {}
        """Those found so far, each with the bans on it."""
        items, restrictions = pattern.items, network.restrictions
        self._ends = network.graph.ends(items[0], items[-1])
        inner = restrictions.stops(pattern._replace(items=items[1:-1]))
        self._mismatch = Ban(0, ((restrictions.matcher(pattern), False),), stops=inner)
        self._causes: dict[Ban, dict[int, None]] = {self._mismatch: {0: None}} if inner else {}
        """For each ban that has joined, what can put it in force. One cause is enough, and keeps cores small."""

    def find(self, in_force: Callable[[int], bool], extra: Sequence[Ban] = ()) -> Route | int:
        """A route that escapes `extra` and each ban whose causes are in force, or the causes that leave none."""
        graph = self.network.graph
        for route, bans in islice(self.routes.items(), _ROUTES_TRIED_AGAIN):
            if not any(in_force(ban.causes) for ban in bans) and not any(graph.is_banned(route, ban) for ban in extra):
                return route
        while True:
            blame = self._in_force(in_force)
            found = self.network.solve(self._ends, [*blame, *extra], self.deadline)
            if isinstance(found, list):
                return union(blame.get(ban, 0) for ban in found)
            if graph.is_banned(found, self._mismatch):
                self._causes.setdefault(self._mismatch, {})[0] = None
                continue
            if found not in self.routes:
                self.routes[found] = self.network.restrictions.bans(found, self.among, self.pattern)
                for ban in self.routes[found]:
                    self._causes.setdefault(ban._replace(causes=0), {})[ban.causes] = None
            if not any(in_force(ban.causes) for ban in self.routes[found]):
                return found

    def _in_force(self, in_force: Callable[[int], bool]) -> dict[Ban, int]:
        blame = {}
        for ban, possible in self._causes.items():
            for causes in possible:
                if not causes or in_force(causes):
                    blame[ban] = causes
                    break
        return blame


class Question:
    """One demand, as a problem whose minimal cores are its conflicts."""

    def __init__(self, network: Network, demand: Demand, removed: int = 0, within: int = -1) -> None:
        self.network, self.demand = network, demand
        restrictions = network.restrictions
        number = restrictions.numbers.get(demand.policy.id)
        self.own = 0 if number is None else 1 << number
        overriders = [] if number is None else restrictions.overriders[number]
        self.taken = union(restrictions.present[other] for other in overriders if not removed >> other & 1)
        """The constraints that take routes out of the demand."""
        self.given = self.own | union(restrictions.absent.get(other, 0) for other in members(removed))
        near = (restrictions.general | self.taken) & restrictions.overlapping(demand.traffic) & ~removed
        near &= within | ~restrictions.all_policies
        self.router = Router(network, demand.pattern, near | self.given)
        self.partners = restrictions.partners
        self.traffic = demand.traffic
        self.extra: Sequence[Ban] = ()
        self.waived: dict[int, Formula] = {}
        """The traffic for which a restriction gives way to this demand."""
        if self.taken:
            self._drop_overridden_traffic()

    def _drop_overridden_traffic(self) -> None:
        """Where overriding policies take all the routes that the policy itself allows, it demands nothing."""
        absent = union(self.network.restrictions.absent.values())
        emptied, impossible = (any_of(*map(self.condition, self.cores(absent | more))) for more in (self.taken, 0))
        self.traffic = all_of(self.traffic, any_of(negate(emptied), impossible))

    def route(self, constraints: int) -> Route | int:
        return self.router.find(lambda causes: not causes & ~constraints, self.extra)

    def solve(self, constraints: int) -> Sequence[int] | int:
        found = self.route(constraints)
        return found if isinstance(found, int) else [ban.causes for ban in self.router.routes[found]]

    def condition(self, constraints: int) -> Formula:
        """The traffic for which they all hold."""
        traffic, numbers = self.network.restrictions.traffic, list(members(constraints & ~self.given))
        waivers = (negate(self.waived[number]) for number in numbers if number in self.waived)
        return all_of(*(traffic[number] for number in numbers), *waivers)

    def can_join(self, constraints: int) -> bool:
        return self.network.points.exist(self.traffic, self.condition(constraints))

    def cores(self, within: int = -1, known: Iterable[int] = ()) -> Iterator[int]:
        return minimal_cores(self, self.given, self.router.among & within, known, self.router.deadline)

    def holding_at(self, point: Point) -> int:
        return union(1 << each for each in members(self.router.among) if holds(self.condition(1 << each), point))

    def allowed_on(self, route: Route) -> Formula:
        """Within the demand's traffic, that for which a route that was found is allowed."""
        closing = (ban.causes for ban in self.router.routes[route] if self.can_join(ban.causes))
        return negate(any_of(*map(self.condition, closing)))

    def cover(self) -> Iterator[tuple[Formula, Route | None]]:
        """Splits the traffic into parts that each have an allowed route, or none."""
        left, among = self.traffic, self.router.among
        found = self.route(among)
        if not isinstance(found, int):
            yield from [(left, found)] if self.network.points.exist(left) else []
            return
        while (point := self.network.points.find(left)) is not None:
            self.router.deadline.check()
            found = self.route(self.holding_at(point))
            part = self.condition(found) if isinstance(found, int) else self.allowed_on(found)
            yield all_of(left, part), None if isinstance(found, int) else found
            left = all_of(left, negate(part))
