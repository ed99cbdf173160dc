"""Routes as formulas, for Z3 and the SAT solver.

A flag says whether each arc is taken, and each vertex has one arc in and one out, or none. That is a path with perhaps
some stray cycles. These do no harm: an automaton's state is carried from the start along the path and read at its end,
and a cycle can only add to a sum or touch a closed node.
"""

from collections.abc import Callable, Collection, Iterable, Iterator

from ppl_compiler.encodings.route_graph import Arc, Ban, Ends, Limit, Route, RouteGraph
from ppl_compiler.encodings.route_legs import Cut
from ppl_compiler.model.patterns import Automaton
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import Formula, In, Var, all_of, any_of, flag, implies, negate
from ppl_solvers.sums import at_most, at_most_one, binary_sum

_MAX_CLAUSES_PER_AUTOMATON = 500_000


class RouteEncoding:
    """Formulas about one route, in a region or anywhere. `definitions` grows with the flags that they use."""

    def __init__(self, graph: RouteGraph, region: Collection[int] | None = None) -> None:
        self.graph = graph
        vertices = range(len(graph.names)) if region is None else sorted(region)
        self._visits = {vertex: flag(f"visit {vertex}") for vertex in vertices}
        self._starts = {vertex: flag(f"start {vertex}") for vertex in vertices if vertex in graph.starts}
        self._ends = {vertex: flag(f"end {vertex}") for vertex in vertices}
        self._arcs = {vertex: [arc for arc in graph.arcs[vertex] if arc.head in self._visits] for vertex in vertices}
        arcs = (arc for leaving in self._arcs.values() for arc in leaving)
        self.taken = {arc: flag(f"arc {index}") for index, arc in enumerate(arcs)}
        self.definitions: list[Formula] = []
        self._verdicts: dict[Automaton, Formula] = {}
        self._sums: dict[tuple[int, ...], list[Formula]] = {}

    def path(self) -> Iterator[Formula]:
        """What makes the flags a route. It is the same for every encoding of one region."""
        graph, starts, ends = self.graph, self._starts, self._ends
        arrivals = {vertex: [starts[vertex]] if vertex in starts else [] for vertex in self._visits}
        earlier: dict[tuple[int, int], list[Formula]] = {}
        for arc, taken in self.taken.items():
            arrivals[arc.head].append(taken)
            # A stray cycle there and back would hide from the solver that a dead end is one.
            yield from (implies(taken, negate(back)) for back in earlier.get((arc.head, arc.tail), ()))
            earlier.setdefault((arc.tail, arc.head), []).append(taken)
            if arc.link is None and arc.tail in starts:
                yield any_of(*map(negate, (taken, starts[arc.tail], ends[arc.head])))
        sharing: dict[int, list[Formula]] = {}
        for vertex, visit in self._visits.items():
            departures = [ends[vertex], *map(self.taken.__getitem__, self._arcs[vertex])]
            for side, ways in (("in", arrivals[vertex]), ("out", departures)):
                yield implies(visit, any_of(*ways))
                yield from (implies(way, visit) for way in ways)
                yield from at_most_one(ways, f"{side} {vertex}")
            if vertex in starts:
                yield any_of(negate(starts[vertex]), negate(ends[vertex]))
            if vertex in graph.terminals:
                yield any_of(negate(visit), starts[vertex], ends[vertex])
            sharing.setdefault(graph.resources[vertex], []).append(visit)
        for resource, visits in sharing.items():
            yield from at_most_one(visits, f"resource {resource}")
        yield any_of(*starts.values())
        yield from at_most_one(list(starts.values()), "one start")
        yield from at_most_one(list(ends.values()), "one end")

    def between(self, ends: Ends) -> Formula:
        sides = (self._starts, ends.sources), (self._ends, ends.targets)
        return all_of(*(_some(flags, vertices) for flags, vertices in sides if vertices is not None))

    def escapes(self, ban: Ban) -> Formula:
        if ban.tests:
            *others, last = (self._fails(automaton, wanted) for automaton, wanted in ban.tests)
            # The visits follow from the automaton, but a solver would take long to learn that.
            return any_of(*others, all_of(last, *(_some(self._visits, stop) for stop in self.graph.stops_of([ban]))))
        arcs = (taken for arc, taken in self.taken.items() if arc.way in ban.ways) if ban.ways else ()
        return all_of(negate(_some(self._visits, self.graph.vertices(ban.nodes))), *map(negate, arcs))

    def crossing(self, cut: Cut) -> Formula:
        """Holds of every route: one that visits the stops on both sides of the cut crosses it.

        For a solver that is a counting argument, which takes it exponential time.
        """
        sides = (_some(self._visits, (v for v in cut.stops if (v in cut.side) == inside)) for inside in (True, False))
        edge = (taken for arc, taken in self.taken.items() if (arc.tail in cut.side) != (arc.head in cut.side))
        return implies(all_of(*sides), any_of(*edge))

    def _fails(self, automaton: Automaton, wanted: bool) -> Formula:
        if isinstance(automaton, Limit) and wanted and len(set(automaton.weights)) > 1:
            weights = automaton.weights
            if weights not in self._sums:
                terms = ((taken, weights[arc.link]) for arc, taken in self.taken.items() if arc.link is not None)
                self._sums[weights] = binary_sum(terms)
            return at_most(self._sums[weights], automaton.bound)
        if automaton not in self._verdicts:
            name = f"automaton {len(self._verdicts)}"
            self.definitions += list(self._run(automaton, name))
            self._verdicts[automaton] = flag(name)
        return negate(self._verdicts[automaton]) if wanted else self._verdicts[automaton]

    def _run(self, automaton: Automaton, name: str) -> Iterator[Formula]:
        """Makes the flag `name` say whether the automaton accepts the path."""
        graph, verdicts = self.graph, (negate(flag(name)), flag(name))
        reached: dict[tuple[int, int], Formula] = {}
        pending: list[tuple[int, int]] = []

        def arrive(vertex: int, state: int) -> Formula:
            if automaton.settled(state):
                return verdicts[automaton.accepts(state)]
            if (vertex, state) not in reached:
                reached[vertex, state] = flag(f"{name} at {vertex} in {state}")
                pending.append((vertex, state))
            return reached[vertex, state]

        for vertex, start in self._starts.items():
            yield implies(start, arrive(vertex, graph.enter(automaton, vertex)))
        clauses = 0
        while pending:
            vertex, state = pending.pop()
            elsewhere = negate(reached[vertex, state])
            yield any_of(elsewhere, negate(self._ends[vertex]), verdicts[automaton.accepts(state)])
            for arc in self._arcs[vertex]:
                yield any_of(elsewhere, negate(self.taken[arc]), arrive(arc.head, graph.follow(automaton, state, arc)))
            clauses += len(self._arcs[vertex])
            if clauses > _MAX_CLAUSES_PER_AUTOMATON:
                raise Undecided("the formula for a route grew too large")

    def route(self, ends: Ends, value: Callable[[Var], int]) -> Route:
        """Asks for the flags along the route alone, as reading a whole model costs more than finding it."""

        def is_set(flag: Formula) -> bool:
            return isinstance(flag, In) and bool(value(flag.var))

        sources = (vertex for vertex in ends.sources or self._starts if vertex in self._starts)
        vertex = next(vertex for vertex in sources if is_set(self._starts[vertex]))
        arcs: list[Arc] = []
        while not is_set(self._ends[vertex]):
            arcs.append(next(arc for arc in self._arcs[vertex] if is_set(self.taken[arc])))
            vertex = arcs[-1].head
        return tuple(arcs)


def _some(flags: dict[int, Formula], vertices: Iterable[int]) -> Formula:
    return any_of(*(flags[vertex] for vertex in sorted(vertices) if vertex in flags))
