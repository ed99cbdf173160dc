"""Shortest ways between stops, heeding only closed nodes and links. Most routes are such a walk, or lie close to it."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from heapq import heappop, heappush
from itertools import combinations, pairwise
from typing import NamedTuple

from ppl_compiler.encodings.route_graph import Arc, Closed, Route, RouteGraph

_ROUNDS = 32


class Cut(NamedTuple):
    """Why no way joins two stops."""

    stops: frozenset[int]
    """The vertices of both."""
    side: frozenset[int]
    """All that one of them reaches."""


def walk_through(graph: RouteGraph, stops: Sequence[frozenset[int]], closed: Closed) -> Route | Cut:
    """Its legs keep apart where a few tries manage that. It has no arcs if all the stops share a vertex."""
    here, legs = stops[0], list[Route]()
    for stop in stops[1:]:
        if not here.isdisjoint(stop):
            here &= stop
        elif isinstance(leg := shortest(graph, sorted(here), sorted(stop), closed), Cut):
            return leg
        else:
            legs.append(leg)
            here = frozenset({leg[-1].head})
    walk = tuple(arc for leg in legs for arc in leg)
    if len(legs) < 2 or graph.is_route(walk):
        return walk
    return _apart(graph, [walk[0].tail, *(leg[-1].head for leg in legs)], closed) or walk


def _apart(graph: RouteGraph, stops: list[int], closed: Closed) -> Route | None:
    """The legs bid for vertices: one costs more while another leg has it, and for each round in which it was shared."""
    legs: dict[tuple[int, ...], Route] = dict.fromkeys(pairwise(stops), ())
    closed = closed._replace(vertices=closed.vertices.union(stops, graph.terminals))
    users, tolls = Counter[int](), Counter[int]()
    for rounds in range(_ROUNDS) if len(set(stops)) == len(stops) else ():
        for ends, leg in legs.items():
            users.subtract(arc.head for arc in leg)
            prices = {v: (1 + tolls[v]) * (1 + count * 2**rounds) for v, count in users.items() if count or tolls[v]}
            if not (leg := _cheapest(graph, ends[0], ends[1], closed, prices)):
                return None
            legs[ends] = leg
            users.update(arc.head for arc in leg)
        if not (shared := [vertex for vertex, count in users.items() if count > 1]):
            return tuple(arc for leg in legs.values() for arc in leg)
        tolls.update(dict.fromkeys(shared, 4**rounds))
    return None


def _cheapest(graph: RouteGraph, source: int, target: int, closed: Closed, prices: Mapping[int, int]) -> Route:
    """A*, where a vertex costs 1 unless it has a price. Has no arcs if there is no way."""
    left, reached = graph.distances(frozenset({target})), dict[int, Arc | None]()
    heap: list[tuple[int, int, int, int, Arc | None]] = [(0, 0, source, -1, None)]
    while heap and target not in reached:
        estimate, rest, vertex, _, last = heappop(heap)
        if vertex not in reached:
            reached[vertex] = last
            for arc in graph.arcs[vertex]:
                head = arc.head
                is_open = arc.way not in closed.ways and (head == target or head not in closed.vertices)
                if is_open and head not in reached:
                    heappush(heap, (estimate - rest + prices.get(head, 1) + left[head], left[head], head, arc.way, arc))
    return _way_to(target, reached) if target in reached else ()


def _way_to(vertex: int, tree: Mapping[int, Arc | None]) -> Route:
    arcs = []
    while arc := tree[vertex]:
        arcs.append(arc)
        vertex = arc.tail
    return tuple(reversed(arcs))


def must_cross(graph: RouteGraph, stops: Sequence[frozenset[int]], closed: Closed) -> bool:
    """True only if no route passes the stops in order, as two of its legs would have to cross in a plane.

    A ring through the ends of two legs, with a hub, and the legs themselves would make K5, which is not planar.
    """
    if len(stops) < 4:
        return False
    import rustworkx

    arcs = (arc for arc in graph.all_arcs() if arc.way not in closed.ways)
    edges = [(arc.tail, arc.head) for arc in arcs if closed.vertices.isdisjoint(arc[:2])]
    hub, *ring = range(len(graph.names), len(graph.names) + 5)
    edges += [*pairwise([*ring, ring[0]]), *((hub, corner) for corner in ring)]
    for (a, b), (c, d) in combinations(pairwise(stops), 2):
        if b.isdisjoint(c):
            drawing: rustworkx.PyGraph[None, None] = rustworkx.PyGraph(multigraph=False)
            ties = ((corner, vertex) for corner, stop in zip(ring, (a, c, b, d), strict=True) for vertex in stop)
            drawing.extend_from_edge_list([*edges, *ties])
            if rustworkx.is_planar(drawing):
                return True
    return False


def shortest(graph: RouteGraph, sources: Collection[int], targets: Collection[int], closed: Closed) -> Route | Cut:
    """Breadth first from both ends, which share no vertex."""
    closed_vertices, closed_ways = closed
    ahead, behind = trees = [
        dict[int, Arc | None].fromkeys(v for v in end if v not in closed_vertices) for end in (sources, targets)
    ]
    frontiers = [list(ahead), list(behind)]
    while all(frontiers):
        back = len(frontiers[1]) < len(frontiers[0])
        tree, other, reached = trees[back], trees[not back], []
        for vertex in frontiers[back]:
            for arc in (graph.arcs_into if back else graph.arcs)[vertex]:
                far = arc.tail if back else arc.head
                if far in tree or far in closed_vertices or arc.way in closed_ways:
                    continue
                if far in other:
                    arcs = [*_way_to(arc.tail, ahead), arc]
                    while later := behind[arcs[-1].head]:
                        arcs.append(later)
                    return tuple(arcs)
                if far not in graph.terminals:
                    tree[far] = arc
                    reached.append(far)
        frontiers[back] = reached
    return Cut(frozenset({*sources, *targets}), frozenset(behind if frontiers[0] else ahead))
