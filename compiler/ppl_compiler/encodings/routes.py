"""Routes as formulas, for Z3 and the SAT solver.

A flag says whether each arc is taken, and each vertex has one arc in and one out, or none. That is a path with perhaps
some stray cycles. These do no harm: an automaton's state is carried from the start along the path and read at its end,
and a cycle can only add to a sum or touch a closed node.
"""

from collections.abc import Callable, Iterator, Sequence

from ppl_compiler.encodings.route_graph import Arc, Ban, Ends, Limit, Route, RouteGraph
from ppl_compiler.model.patterns import Automaton
from ppl_solvers.budget import Deadline, Undecided
from ppl_solvers.formula import Formula, In, Var, all_of, any_of, flag, implies, negate
from ppl_solvers.solver import Engine, new_solver
from ppl_solvers.sums import at_most, at_most_one, binary_sum

_MAX_CLAUSES_PER_AUTOMATON = 500_000
_CLAUSES_BEFORE_RESTART = 50_000


class RouteEncoding:
    """Formulas about one route. `constraints` grows with the definitions of the flags that they use."""

    def __init__(self, graph: RouteGraph) -> None:
        self.graph = graph
        self.taken = {arc: flag(f"arc {index}") for index, arc in enumerate(graph.all_arcs())}
        self.starts = [flag(f"start {vertex}") for vertex in graph.starts]
        self.ends = [flag(f"end {vertex}") for vertex in range(len(graph.names))]
        self.visits = [flag(f"visit {vertex}") for vertex in range(len(graph.names))]
        self.constraints = list(self._path())
        self._verdicts: dict[Automaton, Formula] = {}
        self._sums: dict[tuple[int, ...], list[Formula]] = {}

    def _path(self) -> Iterator[Formula]:
        graph = self.graph
        arrivals = [[*self.starts[vertex : vertex + 1]] for vertex in range(len(graph.names))]
        for arc, taken in self.taken.items():
            arrivals[arc.head].append(taken)
            if arc.link is None and arc.tail in graph.starts:
                yield any_of(*map(negate, (taken, self.starts[arc.tail], self.ends[arc.head])))
        sharing: dict[int, list[Formula]] = {}
        for vertex, visit in enumerate(self.visits):
            end = self.ends[vertex]
            for side, ways in (
                ("in", arrivals[vertex]),
                ("out", [end, *map(self.taken.__getitem__, graph.arcs[vertex])]),
            ):
                yield implies(visit, any_of(*ways))
                yield from (implies(way, visit) for way in ways)
                yield from at_most_one(ways, f"{side} {vertex}")
            if vertex in graph.starts:
                yield any_of(negate(self.starts[vertex]), negate(end))
            if vertex in graph.terminals:
                yield any_of(negate(visit), self.starts[vertex], end)
            sharing.setdefault(graph.resources[vertex], []).append(visit)
        for resource, visits in sharing.items():
            yield from at_most_one(visits, f"resource {resource}")
        yield any_of(*self.starts)
        yield from at_most_one(self.starts, "one start")
        yield from at_most_one(self.ends, "one end")

    def between(self, ends: Ends) -> Formula:
        return all_of(
            *(
                any_of(*(flags[vertex] for vertex in sorted(vertices)))
                for flags, vertices in ((self.starts, ends.sources), (self.ends, ends.targets))
                if vertices is not None
            )
        )

    def escapes(self, ban: Ban) -> Formula:
        if ban.tests:
            return any_of(*(self._fails(automaton, wanted) for automaton, wanted in ban.tests))
        visits = (self.visits[vertex] for vertex in sorted(self.graph.vertices(ban.nodes)))
        arcs = (taken for arc, taken in self.taken.items() if arc.way in ban.ways) if ban.ways else ()
        return all_of(*map(negate, (*visits, *arcs)))

    def _fails(self, automaton: Automaton, wanted: bool) -> Formula:
        if isinstance(automaton, Limit) and wanted and len(set(automaton.weights)) > 1:
            weights = automaton.weights
            if weights not in self._sums:
                terms = ((taken, weights[arc.link]) for arc, taken in self.taken.items() if arc.link is not None)
                self._sums[weights] = binary_sum(terms)
            return at_most(self._sums[weights], automaton.bound)
        if automaton not in self._verdicts:
            name = f"automaton {len(self._verdicts)}"
            self.constraints += list(self._run(automaton, name))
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

        for vertex, start in enumerate(self.starts):
            yield implies(start, arrive(vertex, graph.enter(automaton, vertex)))
        clauses = 0
        while pending:
            vertex, state = pending.pop()
            elsewhere = negate(reached[vertex, state])
            yield any_of(elsewhere, negate(self.ends[vertex]), verdicts[automaton.accepts(state)])
            for arc in graph.arcs[vertex]:
                yield any_of(elsewhere, negate(self.taken[arc]), arrive(arc.head, graph.follow(automaton, state, arc)))
            clauses += len(graph.arcs[vertex])
            if clauses > _MAX_CLAUSES_PER_AUTOMATON:
                raise Undecided("the formula for a route grew too large")

    def route(self, ends: Ends, value: Callable[[Var], int]) -> Route:
        """Asks for the flags along the route alone, as reading a whole model costs more than finding it."""

        def is_set(flag: Formula) -> bool:
            return isinstance(flag, In) and bool(value(flag.var))

        vertex = next(vertex for vertex in ends.sources or self.graph.starts if is_set(self.starts[vertex]))
        arcs: list[Arc] = []
        while not is_set(self.ends[vertex]):
            arcs.append(next(arc for arc in self.graph.arcs[vertex] if is_set(self.taken[arc])))
            vertex = arcs[-1].head
        return tuple(arcs)


class RouteSolver:
    """One incremental solver for all the questions about a graph."""

    def __init__(self, graph: RouteGraph, engine: Engine) -> None:
        self._graph, self._engine = graph, engine
        self._restart()

    def _restart(self) -> None:
        self._encoding, self._solver, self._added = RouteEncoding(self._graph), new_solver(self._engine), 0
        self._capacity = 2 * len(self._encoding.constraints) + _CLAUSES_BEFORE_RESTART
        self._ends: Ends | None = None

    def solve(self, ends: Ends, bans: Sequence[Ban], deadline: Deadline) -> Route | list[Ban]:
        """A route, or the bans of an unsat core."""
        if ends != self._ends and self._added > self._capacity:
            self._restart()  # the automata of earlier questions only slow later ones
        encoding, self._ends = self._encoding, ends
        escapes = [encoding.escapes(ban) for ban in bans]
        while self._added < len(encoding.constraints):
            deadline.check()
            self._solver.add(encoding.constraints[self._added])
            self._added += 1
        if self._solver.solve([encoding.between(ends), *escapes], deadline):
            return encoding.route(ends, self._solver.value)
        core = set(self._solver.core())
        return [ban for ban, escape in zip(bans, escapes, strict=True) if escape in core]
