"""Finds a route that escapes some bans by graph search, or proves that there is none, where either is easy."""

from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import count
from operator import le
from typing import NamedTuple

from ppl_compiler.encodings.route_graph import Arc, Ban, Ends, Limit, Route, RouteGraph
from ppl_compiler.encodings.route_legs import Cut, must_cross, shortest, walk_through
from ppl_solvers.budget import Undecided

_LABELS, _LABELS_PER_VERTEX = 5000, 100


class _Label(NamedTuple):
    vertex: int
    arcs: Route
    used: int
    """The resources, as bits."""
    states: tuple[int, ...]
    leg: int


def search_route(graph: RouteGraph, ends: Ends, bans: list[Ban]) -> Route | list[Ban]:
    """A route, or bans that leave none. Raises `Undecided` where the question needs a solver."""
    closed, stops = graph.closed_by(bans), graph.stops_of(bans, ends)
    if ends.sources and ends.targets and ends.targets.isdisjoint(ends.sources):
        if isinstance(walk := shortest(graph, ends.sources, ends.targets, closed), Cut):
            return _along(graph, walk, bans)
        if _serves(graph, walk, bans):
            return walk
        legs = walk_through(graph, stops, closed) if len(stops) > 2 else None
        if legs and not isinstance(legs, Cut) and _serves(graph, legs, bans):
            return legs
    if any(must_cross(graph, graph.stops_of([ban], ends), closed) for ban in bans if ban.stops and len(ban.tests) == 1):
        return bans
    return _search_states(graph, ends, bans) or bans


def _along(graph: RouteGraph, cut: Cut, bans: list[Ban]) -> list[Ban]:
    """Those that make the cut."""
    arcs = [arc for vertex in cut.side for arc in (*graph.arcs[vertex], *graph.arcs_into[vertex])]
    names = {graph.names[vertex] for vertex in cut.stops.union(*(arc[:2] for arc in arcs))}
    ways = {arc.way for arc in arcs}
    return [ban for ban in bans if not (ban.nodes.isdisjoint(names) and ban.ways.isdisjoint(ways))]


def _search_states(graph: RouteGraph, ends: Ends, bans: Sequence[Ban]) -> Route | None:
    """Keeping one path per vertex and state finds most routes.

    After that the search is over walks, which may repeat nodes: if there is none, there is no route. A node that a walk
    repeats may not be repeated in the next round.
    """
    search = _Search(graph, ends, bans)
    route = search.run(None)
    if route or not search.lossy:
        return route
    once = 0
    while (route := search.run(once)) and not graph.is_route(route):
        used = 1 << route[0].tail
        for arc in route:
            once |= used & 1 << graph.resources[arc.head]
            used |= 1 << graph.resources[arc.head]
    return route


def _serves(graph: RouteGraph, walk: Route, bans: Sequence[Ban]) -> bool:
    return graph.is_route(walk) and not any(graph.is_banned(walk, ban) for ban in bans if ban.tests)


class _Search:
    def __init__(self, graph: RouteGraph, ends: Ends, bans: Sequence[Ban]) -> None:
        self.graph, self.ends = graph, ends
        self.closed, self.closed_ways = graph.closed_by(bans)
        tests = [test for ban in bans for test in ban.tests]
        # Under a limit that must be kept, a smaller sum is always at least as good.
        kept = {a for a, _ in tests if isinstance(a, Limit)} - {a for a, wanted in tests if not wanted}
        self.automata = sorted(dict.fromkeys(automaton for automaton, _ in tests), key=kept.__contains__)
        self.exact = len(self.automata) - len(kept)
        place = {automaton: index for index, automaton in enumerate(self.automata)}
        self.bans = [[(a, place[a], wanted) for a, wanted in ban.tests] for ban in bans if ban.tests]
        self.stops = graph.stops_of(bans)
        self.lossy = False
        self._budget = _LABELS + _LABELS_PER_VERTEX * len(graph.names)
        self._doomed: dict[tuple[int, ...], bool] = {}

    def run(self, once: int | None) -> Route | None:
        """A walk that uses no resource of `once` twice, or with None a route, which it may miss."""
        graph, targets, automata = self.graph, self.ends.targets, self.automata
        seen: dict[tuple[int, int, tuple[int, ...]], list[tuple[tuple[int, ...], int]]] = {}

        def is_new(arc: Arc, used: int, states: tuple[int, ...], record: bool) -> bool:
            """A walk never turns straight back, so it takes two from different sides to make a third useless."""
            earlier = seen.setdefault((arc.head, used & (once or 0), states[: self.exact]), [])
            sums, side = states[self.exact :], -1 if once is None else graph.resources[arc.tail]
            if earlier:
                sides = {other for spent, other in earlier if all(map(le, spent, sums))}
                if side in sides or len(sides) > 1:
                    return False
            if record:
                earlier.append((sums, side))
            return True

        for label, push in self._best_first():
            vertex, arcs, used, states, leg = label
            if arcs:
                if (targets is None or vertex in targets) and self._escapes(states) and _is_long_enough(arcs):
                    return arcs
                if vertex in graph.terminals:
                    continue
            self._budget -= 1
            if self._budget < 0:
                raise Undecided("the search for a route grew too large")
            spoiled = used if once is None or not arcs else used & once | 1 << graph.resources[arcs[-1].tail]
            for arc in graph.arcs[vertex]:
                if arc.head in self.closed or arc.way in self.closed_ways:
                    continue
                after = states and tuple(graph.follow(a, state, arc) for a, state in zip(automata, states, strict=True))
                if after and self._is_doomed(after):
                    continue
                resource = 1 << graph.resources[arc.head]
                if spoiled & resource:
                    self.lossy = self.lossy or is_new(arc, used, after, record=False)
                elif is_new(arc, used, after, record=bool(arcs) or arc.link is not None):
                    push(_Label(arc.head, (*arcs, arc), used | resource, after, leg))
        return None

    def _best_first(self) -> Iterator[tuple[_Label, Callable[[_Label], None]]]:
        """Labels, those first that have passed the most stops and have the shortest way to the next."""
        graph, stops, ties = self.graph, self.stops, count()
        goals = [*stops, self.ends.targets]
        heap: list[tuple[int, int, int, int, _Label]] = []

        def push(label: _Label) -> None:
            while label.leg < len(stops) and label.vertex in stops[label.leg]:
                label = label._replace(leg=label.leg + 1)
            goal = goals[label.leg]
            left = graph.distances(goal)[label.vertex] if goal else 0
            heappush(heap, (-label.leg, len(label.arcs) + left, left, next(ties), label))

        sources: Sequence[int] | None = self.ends.sources
        likely = []
        if sources is None:
            sources, likely = graph.starts, sorted(vertex for vertex in goals[0] or () if vertex in graph.starts)
        inner = (vertex for vertex in sources if vertex not in graph.terminals)
        for group in (likely, inner, (vertex for vertex in sources if vertex in graph.terminals)):
            for vertex in group:
                states = tuple(graph.enter(automaton, vertex) for automaton in self.automata)
                if vertex not in self.closed and not self._is_doomed(states):
                    push(_Label(vertex, (), 1 << vertex, states, 0))
                while heap:
                    yield heappop(heap)[-1], push

    def _escapes(self, states: tuple[int, ...]) -> bool:
        return not any(all(a.accepts(states[at]) == wanted for a, at, wanted in ban) for ban in self.bans)

    def _is_doomed(self, states: tuple[int, ...]) -> bool:
        if states not in self._doomed:
            self._doomed[states] = any(
                all(a.settled(states[at]) and a.accepts(states[at]) == wanted for a, at, wanted in ban)
                for ban in self.bans
            )
        return self._doomed[states]


def _is_long_enough(arcs: Route) -> bool:
    return len(arcs) > 1 or arcs[0].link is not None
