"""Has Z3 or the SAT solver find a route, or prove that there is none.

On a whole network a solver wanders, so it first gets a narrow region around the shortest ways, and then wider ones.
That there is no route is only ever decided on the whole network.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from ppl_compiler.encodings.route_graph import Ban, Closed, Ends, Route, RouteGraph
from ppl_compiler.encodings.route_legs import Cut, walk_through
from ppl_compiler.encodings.routes import RouteEncoding
from ppl_solvers.budget import Deadline, Undecided
from ppl_solvers.formula import TRUE, Formula, all_of
from ppl_solvers.solver import Engine, new_solver

_CLAUSES_BEFORE_RESTART = 50_000
_CONFLICTS_PER_REGION = 2_000  # that a narrow one has no route can be hard to prove, and is of no use


class RouteSolver:
    def __init__(self, graph: RouteGraph, engine: Engine) -> None:
        self._graph, self._engine = graph, engine
        self._whole: _Region | None = None

    def solve(self, ends: Ends, bans: Sequence[Ban], deadline: Deadline) -> Route | list[Ban]:
        """A route, or the bans of an unsat core."""
        graph, closed = self._graph, self._graph.closed_by(bans)
        stops = graph.stops_of(bans, ends) or [frozenset(graph.starts)]
        walk = walk_through(graph, stops, closed)
        if not isinstance(walk, Cut):
            near = [walk[0].tail, *(arc.head for arc in walk)] if walk else [min(frozenset.intersection(*stops))]
            for region in _widening(graph, near, closed):
                with suppress(Undecided):
                    if isinstance(found := _Region(graph, self._engine, region).solve(ends, bans, deadline), tuple):
                        return found
                deadline.check()
        if self._whole is None or self._whole.is_cluttered_for(ends):
            self._whole = _Region(graph, self._engine)
        lemma = self._whole.encoding.crossing(walk) if isinstance(walk, Cut) else TRUE
        return self._whole.solve(ends, bans, deadline, lemma)


def _widening(graph: RouteGraph, near: list[int], closed: Closed) -> Iterator[list[int]]:
    """Each is twice the last, until the whole network would cost little more."""
    region = list(dict.fromkeys(near))
    size, seen = len(region), {*closed.vertices, *region}
    neighbours = (arc.head for vertex in region for arc in graph.arcs[vertex] if arc.way not in closed.ways)
    while len(region) == size <= len(graph.names) // 2:
        yield region
        size *= 2
        while len(region) < size and (vertex := next(neighbours, None)) is not None:
            if vertex not in seen:
                seen.add(vertex)
                region.append(vertex)


class _Region:
    """One incremental solver for the questions about some vertices, or all."""

    def __init__(self, graph: RouteGraph, engine: Engine, vertices: list[int] | None = None) -> None:
        self.encoding, self._added = RouteEncoding(graph, vertices), 0
        self._solver = new_solver(engine, None if vertices is None else _CONFLICTS_PER_REGION)
        self._solver.add(all_of(*self.encoding.path()))
        self._ends: Ends | None = None

    def is_cluttered_for(self, ends: Ends) -> bool:
        """The automata of earlier questions only slow later ones."""
        return ends != self._ends and self._added > _CLAUSES_BEFORE_RESTART

    def solve(self, ends: Ends, bans: Sequence[Ban], deadline: Deadline, lemma: Formula = TRUE) -> Route | list[Ban]:
        encoding, self._ends = self.encoding, ends
        escapes = [encoding.escapes(ban) for ban in bans]
        while self._added < len(encoding.definitions):
            deadline.check()
            self._solver.add(encoding.definitions[self._added])
            self._added += 1
        if self._solver.solve([encoding.between(ends), lemma, *escapes], deadline):
            return encoding.route(ends, self._solver.value)
        core = set(self._solver.core())
        return [ban for ban, escape in zip(bans, escapes, strict=True) if escape in core]
