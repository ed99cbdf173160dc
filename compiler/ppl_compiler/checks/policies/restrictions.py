"""What policies do to routes, as numbered constraints that each hold for some traffic and only ever close routes.

Constraint i is "policy i applies". A policy A that overrides others has two more: "A does not apply", which gives A's
routes back to the restrictions that it overrides, and "A applies", which takes them from the demands that it overrides.
"""

from collections.abc import Iterator, Sequence
from functools import cache

from ppl_compiler.encodings.route_graph import Ban, Limit, Route, RouteGraph, Test
from ppl_compiler.model.patterns import Matcher, Visitor
from ppl_compiler.model.policies import Nodes, OverLink, Pattern, Policy, Waypoint
from ppl_solvers.cores import members, union
from ppl_solvers.formula import Formula, negate
from ppl_solvers.hulls import Hulls
from ppl_solvers.points import bounds


class Restrictions:
    def __init__(self, policies: Sequence[Policy], graph: RouteGraph) -> None:
        self.policies, self.graph = policies, graph
        self.numbers = {policy.id: number for number, policy in enumerate(policies)}
        self.overriders = [
            [self.numbers[name] for name in policy.overridden_by if name in self.numbers] for policy in policies
        ]
        self.owners = list(range(len(policies)))
        self.traffic = [policy.traffic for policy in policies]
        self.absent: dict[int, int] = {}
        self.present: dict[int, int] = {}
        for number in sorted({number for numbers in self.overriders for number in numbers}):
            self.absent[number], self.present[number] = 1 << len(self.traffic), 2 << len(self.traffic)
            self.traffic += [negate(policies[number].traffic), policies[number].traffic]
            self.owners += [number, number]
        self.all_policies = (1 << len(policies)) - 1
        restricting = union(1 << number for number, policy in enumerate(policies) if policy.restricts)
        self.general = restricting | union(self.absent.values())
        """The constraints that bear on every demand."""
        self._hulls = Hulls([bounds(traffic) for traffic in self.traffic])
        self._anywhere = 0
        self._through: dict[str, int] = {}
        for number in members(restricting):
            for pattern in policies[number].patterns:
                self._index(number, pattern)
        self._matchers: dict[object, Matcher] = {}
        self.partners = cache(lambda constraint: self.overlapping(self.traffic[constraint]))
        self._weights = cache(self._weigh)
        self.faults = cache(self._list_faults)

    def _index(self, number: int, pattern: Pattern) -> None:
        needed = self.stops(pattern)
        if not needed:
            self._anywhere |= 1 << number
        for name in min(needed, key=len, default=()):
            self._through[name] = self._through.get(name, 0) | 1 << number

    def stops(self, pattern: Pattern) -> tuple[frozenset[str], ...]:
        return self._stops([item for item in (*pattern.items, pattern.over) if item])

    def _stops(self, waypoints: Sequence[Waypoint]) -> tuple[frozenset[str], ...]:
        stops: list[frozenset[str]] = []
        for waypoint in waypoints:
            if isinstance(waypoint, Nodes):
                stops.append(waypoint.names)
            else:
                link = self.graph.topology.links[waypoint.link]
                stops.append(frozenset({link.a.node, link.b.node}))
        return tuple(stops)

    def matcher(self, pattern: Pattern) -> Matcher:
        key = pattern.items, pattern.over
        if key not in self._matchers:
            self._matchers[key] = Matcher(pattern, self.graph.hosts)
        return self._matchers[key]

    def overlapping(self, traffic: Formula) -> int:
        """At least the constraints that hold for some of this traffic."""
        return self._hulls.meeting(bounds(traffic))

    def bans(self, route: Route, among: int, wanted: Pattern) -> list[Ban]:
        """The bans that these constraints put on a route, each as wide as it can be among the routes of `wanted`."""
        near = union(self._through.get(name, 0) for name in self.graph.nodes(route)) | self._anywhere
        verdicts: dict[Matcher, bool] = {}

        def matching(number: int) -> Pattern | None:
            for pattern in self.policies[number].patterns:
                if (matcher := self.matcher(pattern)) not in verdicts:
                    verdicts[matcher] = self.graph.accepts(matcher, route)
                if verdicts[matcher]:
                    return pattern
            return None

        bans: list[Ban] = []
        carried: dict[int, tuple[int, tuple[Test, ...]]] = {}
        for number in members(near & among):
            pattern = matching(number)
            if pattern is None:
                continue
            causes, tests = 1 << number, self._tests(pattern, wanted)
            for overrider in self.overriders[number]:
                if matching(overrider):
                    causes |= self.absent[overrider]
                else:
                    tests += tuple((self.matcher(other), False) for other in self.policies[overrider].patterns)
            if causes & ~among:
                continue
            policy = self.policies[number]
            if policy.deny:
                bans.append(self._denial(causes, tests, pattern))
                continue
            for fault in self.faults(number):
                if self.graph.is_banned(route, fault):
                    plain = not tests and (fault.nodes or fault.ways)
                    whole = fault._replace(tests=()) if plain else Ban(0, tests + fault.tests, stops=fault.stops)
                    bans.append(whole._replace(causes=causes))
            if policy.values:
                carried[number] = causes, tests
        later = union(1 << number for number in carried)
        for one, (causes, tests) in carried.items():
            later ^= 1 << one
            for other in members(later & self.partners(one)):
                if clashing_value(self.policies[one], self.policies[other]):
                    bans.append(self._denial(causes | carried[other][0], tests + carried[other][1], wanted))
        for constraint in members(among & ~self.general & ~self.all_policies):
            if pattern := matching(self.owners[constraint]):
                bans.append(self._denial(1 << constraint, self._tests(pattern, wanted), pattern))
        return bans

    def _tests(self, pattern: Pattern, wanted: Pattern) -> tuple[Test, ...]:
        return () if self._covers(pattern, wanted) else ((self.matcher(pattern), True),)

    def _covers(self, pattern: Pattern, wanted: Pattern) -> bool:
        """True only if every route of `wanted` matches the pattern."""
        if (pattern.items, pattern.over) == (wanted.items, wanted.over):
            return True
        items = pattern.items
        if pattern.over or any(items[1:-1]) or None not in items:
            return False
        if items[0] and items[-1] and len(wanted.items) == 1:
            return False
        return all(
            outer is None
            or (
                inner is not None
                and inner.names <= outer.names
                and outer.port is inner.port is None
                and (not outer.text.startswith("!") or inner.names <= self.graph.hosts)
            )
            for outer, inner in ((items[0], wanted.items[0]), (items[-1], wanted.items[-1]))
        )

    def _denial(self, causes: int, tests: tuple[Test, ...], pattern: Pattern) -> Ban:
        if not tests:
            return Ban(causes, ((_ALWAYS, True),))
        if tests == ((self.matcher(pattern), True),) and (part := touched(pattern)):
            return closing(part)._replace(causes=causes)
        return Ban(causes, tests)

    def _list_faults(self, number: int) -> list[Ban]:
        """The ways in which a route can break what a policy asks. A ban on a part has both its forms."""
        policy = self.policies[number]
        faults = [Ban(0, ((Visitor(stops), False),), stops=self._stops(stops)) for stops in policy.waypoints]
        faults += [closing(part)._replace(tests=((Visitor([part]), True),)) for part in policy.avoid]
        return faults + [Ban(0, ((Limit(self._weights(name), bound), True),)) for name, bound in limits(policy)]

    def _weigh(self, name: str) -> tuple[int, ...]:
        return tuple(1 if name == "hopcount" else getattr(link, name) or 0 for link in self.graph.topology.links)


_ALWAYS = Visitor([])


def limits(policy: Policy) -> Iterator[tuple[str, int]]:
    for name, bound in (("hopcount", policy.hopcount), ("delay", policy.delay), ("jitter", policy.jitter)):
        if bound is not None:
            yield name, bound


def clashing_value(one: Policy, other: Policy) -> str | None:
    """A name to which the two give different values."""
    return next(
        (name for name, value in one.values for same, its in other.values if name == same and value != its), None
    )


def touched(pattern: Pattern) -> Waypoint | None:
    """The nodes or link, where the pattern is just the routes that touch them."""
    match pattern.items:
        case (None, Nodes(port=None) as nodes, None) if not pattern.over:
            return nodes
    return None if any(pattern.items) else pattern.over


def closing(part: Waypoint) -> Ban:
    if isinstance(part, OverLink):
        return Ban(0, ways=frozenset({2 * part.link, 2 * part.link + 1}))
    return Ban(0, nodes=part.names)
