"""The way that each demanded packet takes, from the port where it enters to the one where it leaves."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from ppl_compiler.checks.network.duties import Duties, Restriction
from ppl_compiler.checks.network.monitors import PolicyMonitor
from ppl_compiler.checks.network.scope import scope
from ppl_compiler.checks.policies.routing import ChosenRoute, choose_routes
from ppl_compiler.encodings.reach import START
from ppl_compiler.model import fields as f
from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.network import Network
from ppl_compiler.model.policies import Policy
from ppl_compiler.model.routes import addressed
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.topology import Place
from ppl_compiler.model.vocabulary import Untied
from ppl_compiler.synthesis.wiring import Wiring
from ppl_solvers.formula import TRUE, Formula, all_of, any_of, assign, negate
from ppl_solvers.points import Points


class Hop(NamedTuple):
    """A host has no ports here. `link` is None at the end."""

    node: str
    in_port: str | None
    out_port: str | None
    link: int | None


class Course(NamedTuple):
    policy: Policy
    """With the one pattern that it serves."""
    hops: tuple[Hop, ...]
    packets: Formula


class Courses:
    def __init__(self, document: Document, wiring: Wiring, settings: Settings) -> None:
        self._network, self._wiring, self._settings = Network(document), wiring, settings
        self._points = Points(f.WELL_FORMED, settings.engine, settings.deadline)
        self.unchecked: dict[Unchecked, None] = {}
        tied: list[tuple[ChosenRoute, Formula]] = []
        for route in _routes(document, settings):
            try:
                traffic = document.vocabulary.on_packets(route.traffic, settings.at)
            except Untied as reason:
                subject = Subject(route.demand.policy.id, route.demand.policy.span)
                self.unchecked[Unchecked(subject, f"it was given no flows: {reason}", undecided=True)] = None
            else:
                tied.append((route, all_of(traffic, assign(scope(self._network, traffic), f.CONNECTION_OPENING))))
        for first in (pattern.items[0] for policy in document.policies for pattern in policy.patterns):
            for node in sorted(first.names & wiring.ports.keys()) if first and first.text[0] != "!" else ():
                if not wiring.hosts[node]:
                    wiring.edge(node)
        for route, _ in tied:
            for node, port in (route.nodes[0], route.in_port), (route.nodes[-1], route.out_port):
                if node in wiring.ports and port is None and not wiring.hosts[node]:
                    wiring.edge(node)
            if route.nodes[0] in wiring.ports and route.demand.pattern.items[0] is None:
                wiring.edge(route.nodes[0])
        known = None  # a route that starts at a switch starts at all of its edge ports, also those that others add
        while known != (known := sum(map(len, wiring.edges.values()))):
            self.all = [course for route, packets in tied for course in self._courses(route, packets)]

    def monitor(self, policy: Policy, restriction: Restriction | None = None) -> PolicyMonitor:
        others = [exemption.pattern for exemption in restriction.exemptions] if restriction else []
        return PolicyMonitor(self._network.topology, self._network.hosts, policy, others)

    def _courses(self, route: ChosenRoute, packets: Formula) -> Iterator[Course]:
        """A route that ends at a switch goes on to its host that owns the destination, or else to an edge port."""
        policy, last = route.demand.policy._replace(patterns=(route.demand.pattern,)), route.nodes[-1]
        for start, sent in self._starts(route):
            left = all_of(packets, sent)
            if last not in self._wiring.ports or route.out_port is not None:
                yield Course(policy, self._hops(start, route.out_port), left)
                continue
            for host, link in self._wiring.hosts[last]:
                if host != start.nodes[0]:
                    hops = self._hops(start._replace(nodes=(*start.nodes, host), links=(*start.links, link)), None)
                    taken = all_of(self._network.destined.get(host, TRUE), negate(self._forbidden(hops)))
                    yield Course(policy, hops, all_of(left, taken))
                    left = all_of(left, negate(taken))
            if self._points.exist(left):
                yield Course(policy, self._hops(start, self._wiring.edge(last)), left)

    def _starts(self, route: ChosenRoute) -> Iterator[tuple[ChosenRoute, Formula]]:
        """The route from each place where its packets enter, with those that are sent from there."""
        first, wiring = route.nodes[0], self._wiring
        if first not in wiring.ports or route.in_port is not None:
            yield route, self._sent_by(first) if route.in_port is None else TRUE
            return
        yield from ((route._replace(in_port=port), TRUE) for port in list(wiring.edges[first]))
        for host, link in wiring.hosts[first]:
            longer = route._replace(nodes=(host, *route.nodes), links=(link, *route.links))
            if host != route.nodes[-1]:
                yield longer, all_of(self._sent_by(host), negate(self._forbidden(self._hops(longer, route.out_port))))

    def _sent_by(self, host: str) -> Formula:
        addresses = self._network.addresses.get(host)
        return any_of(addressed(addresses, "src"), negate(f.IS_IP)) if addresses else TRUE

    def _hops(self, route: ChosenRoute, out_port: str | None) -> tuple[Hop, ...]:
        ins = [route.in_port, *map(self._wiring.port, route.nodes[1:], route.links)]
        outs = [*map(self._wiring.port, route.nodes, route.links), out_port]
        return tuple(map(Hop, route.nodes, ins, outs, [*route.links, None]))

    @cached_property
    def _restrictions(self) -> list[tuple[Restriction, PolicyMonitor]]:
        restrictions = Duties(self._network, self._settings).restrictions
        return [(each, self.monitor(each.policy, each)) for each in restrictions]

    def _forbidden(self, hops: tuple[Hop, ...]) -> Formula:
        parts = []
        for restriction, monitor in self._restrictions:
            if monitor.breach(seen := watched(monitor, hops)):
                exempt = (restriction.exemptions[index] for index in monitor.others(seen))
                packets = assign(restriction.packets, f.CONNECTION_OPENING)
                parts.append(all_of(packets, *(negate(each.packets) for each in exempt if not each.untied)))
        return any_of(*parts)


def watched(monitor: PolicyMonitor, hops: tuple[Hop, ...]) -> Hashable:
    seen: Hashable = START
    for node, in_port, out_port, link in hops:
        seen = seen if seen is None else monitor.arrive(seen, Place(node, in_port))
        seen = seen if seen is None else monitor.leave(seen, out_port, link)
    return seen


def _routes(document: Document, settings: Settings) -> list[ChosenRoute]:
    """Reservations first, then the most particular patterns: a packet that is on its way needs no second route."""
    denials = tuple(policy.id for policy in document.policies if policy.deny)
    policies = [
        policy._replace(permit=True, overridden_by=policy.overridden_by + denials) if policy.reachable else policy
        for policy in document.policies
    ]
    routes = choose_routes(replace(document, policies=policies), settings)
    return sorted(routes, key=lambda route: (route.demand.policy.bandwidth is None, -len(route.demand.pattern.items)))
