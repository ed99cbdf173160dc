"""The language's definitions, by trying every route, every subset of policies and every traffic point."""

from collections import Counter
from functools import cache
from itertools import combinations, product

from ppl_compiler.model import fields
from ppl_compiler.model.packets import ORDINARY
from ppl_compiler.model.policies import Nodes
from ppl_compiler.model.vocabulary import DAY, TIME
from ppl_solvers.formula import holds

HOST_ADDRESSES = {"h0": 0x0A000001, "h1": 0x0A000101}
POINTS = [
    {**ORDINARY, fields.DST_PORT: port, fields.SRC_IP: source, fields.DST_IP: destination, DAY: day, TIME: time}
    for port, source, destination, day, time in product(
        (1, 2, 3), (*HOST_ADDRESSES.values(), 1), (*HOST_ADDRESSES.values(), 1), (0, 6), (0, 600)
    )
]
"""One of each kind that the random documents can tell apart."""


def all_routes(topology):
    """Each is (nodes, links)."""
    kind = {name: node.kind for name, node in topology.nodes.items()}

    def extend(nodes, links, just_back):
        if links:
            yield nodes, links
            if kind[nodes[-1]] == "host":
                return
        for index, link in enumerate(topology.links):
            for near, far in ((link.a.node, link.b.node), (link.b.node, link.a.node)):
                if near != nodes[-1] or far == near:
                    continue
                if far not in nodes:
                    yield from extend((*nodes, far), (*links, index), False)
                elif kind[near] == "middlebox" and not just_back and far == nodes[-2] and kind[far] != "host":
                    yield from extend((*nodes, far), (*links, index), True)

    return [route for name in kind for route in extend((name,), (), False)]


@cache
def fits(items, nodes):
    if not items:
        return not nodes
    if items[0] is None:
        return any(fits(items[1:], nodes[skip:]) for skip in range(len(nodes) + 1))
    return bool(nodes) and nodes[0] in items[0].names and fits(items[1:], nodes[1:])


def matches(pattern, route):
    nodes, links = route

    def cuts(item, node):
        ruled_out = item and item.text.startswith("!") and node not in item.names
        return (0, 1) if node.startswith("h") and not ruled_out else (0,)

    options = product(cuts(pattern.items[0], nodes[0]), cuts(pattern.items[-1], nodes[-1]))
    crosses = pattern.over is None or pattern.over.link in links
    return crosses and any(fits(pattern.items, nodes[start : len(nodes) - end]) for start, end in options)


def visits(waypoints, route):
    nodes, links = route
    steps = iter([nodes[0], *(step for pair in zip(links, nodes[1:], strict=True) for step in pair)])
    return all(any(step in (w.names if isinstance(w, Nodes) else [w.link]) for step in steps) for w in waypoints)


class Brute:
    def __init__(self, document):
        self.policies = {policy.id: policy for policy in document.policies}
        self.links = document.topology.links
        self.routes = all_routes(document.topology)
        self.applying = [frozenset(p.id for p in document.policies if holds(p.traffic, point)) for point in POINTS]
        self.matched = {
            policy.id: {route for route in self.routes if any(matches(each, route) for each in policy.patterns)}
            for policy in document.policies
        }
        self.broken = {name: {r for r in self.matched[name] if self.breaks(p, r)} for name, p in self.policies.items()}
        self.demands = {policy.id: list(self.expand(policy)) for policy in document.policies}

    def breaks(self, policy, route):
        sums = [len(route[1]), *(sum(getattr(self.links[i], f) or 0 for i in route[1]) for f in ("delay", "jitter"))]
        bounds = (policy.hopcount, policy.delay, policy.jitter)
        return (
            policy.deny
            or any(bound is not None and total > bound for total, bound in zip(sums, bounds, strict=True))
            or not all(visits(waypoints, route) for waypoints in policy.waypoints)
            or any(visits([part], route) for part in policy.avoid)
        )

    def expand(self, policy):
        """Each demand as its pattern, its routes and the indices of its points."""
        points = [index for index, names in enumerate(self.applying) if policy.id in names]

        def ends(item, field):
            each = [Nodes(frozenset([name]), name) for name in sorted(item.names)] if item and item.each else [item]
            address = {end: HOST_ADDRESSES.get(end and end.text) for end in each}
            own = {end: {i for i in points if address[end] in (None, POINTS[i][field])} for end in each}
            return own if any(own[end] for end in each if address[end]) else dict.fromkeys(each, frozenset(points))

        for pattern in policy.patterns if policy.demands else ():
            first, last = pattern.items[0], pattern.items[-1]
            pairs = product(ends(first, fields.SRC_IP).items(), ends(last, fields.DST_IP).items())
            for (source, sent), (destination, received) in pairs:
                if len(pattern.items) == 1:
                    yield pattern, {route for route in self.routes if matches(pattern, route)}, points
                elif not (source and destination and source.names == destination.names and (first.each or last.each)):
                    one = pattern._replace(items=(source, *pattern.items[1:-1], destination))
                    yield one, {route for route in self.routes if matches(one, route)}, sorted(sent & received)

    def taken(self, name, applying):
        return set().union(*(self.matched[other] for other in self.policies[name].overridden_by if other in applying))

    def closed(self, names, applying):
        held = {name: self.matched[name] - self.taken(name, applying) for name in names if name in applying}
        closed = set().union(*(held[name] & self.broken[name] for name in held))
        for one, other in combinations(held, 2):
            if len({*self.policies[one].values, *self.policies[other].values}) > 1 and all(
                self.policies[name].values for name in (one, other)
            ):
                closed |= held[one] & held[other]
        return closed

    def open_routes(self, name, routes, names, applying):
        """None where overriding policies leave nothing of the demand."""
        alone, taken = routes - self.closed([name], applying), self.taken(name, applying)
        return None if alone and alone <= taken else routes - taken - self.closed(names, applying)

    def is_conflict(self, names, present):
        for name in names:
            for _, routes, points in self.demands[name]:
                for applying in {self.applying[index] & present for index in points}:
                    if names <= applying and self.open_routes(name, routes, names, applying) == set():
                        return True
        return any(not self.can_reserve(names, present, moment) for moment in product((0, 6), (0, 600)))

    def can_reserve(self, names, present, moment):
        choices = []
        for name in names:
            for _, routes, points in self.demands[name] if self.policies[name].bandwidth else ():
                kinds = {self.applying[i] & present for i in points if (POINTS[i][DAY], POINTS[i][TIME]) == moment}
                options = [left for kind in kinds if (left := self.open_routes(name, routes, names, kind)) is not None]
                if options:
                    ways = {self.limited_ways(route) for route in set.intersection(*options)}
                    choices.append([dict.fromkeys(used, self.policies[name].bandwidth) for used in ways])

        def place(rest, load):
            if any(total > self.links[link].bandwidth for (_, link), total in load.items()):
                return False
            return not rest or any(place(rest[1:], load + Counter(use)) for use in rest[0])

        return place(sorted(choices, key=len), Counter())

    def limited_ways(self, route):
        return frozenset((node, link) for node, link in zip(*route, strict=False) if self.links[link].bandwidth)

    def conflicts(self, removed=()):
        present, found = frozenset(self.policies) - set(removed), []
        for size in range(1, len(present) + 1):
            for names in map(frozenset, combinations(sorted(present), size)):
                if not any(smaller <= names for smaller in found) and self.is_conflict(names, present):
                    found.append(names)
        return set(found)

    def is_resolved(self, names):
        ranks = [self.policies[name].rank for name in names]
        return len(ranks) > 1 and None not in ranks and ranks.count(max(ranks)) == 1

    def is_cured_by(self, removed):
        return all(map(self.is_resolved, self.conflicts(removed)))
