"""Routes as Horn clauses: a relation for each vertex, over the resources used so far and each automaton's state."""

from ppl_compiler.encodings.route_graph import Arc, Ban, Ends, RouteGraph
from ppl_compiler.model.patterns import Automaton
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import Formula, Var, all_of, any_of, equals, one_of
from ppl_solvers.smtlib import Clause, Horn
from ppl_solvers.terms import Rewrite

_MAX_STEPS = 1_000_000


class _Run:
    """The states in which an automaton can be at each vertex, renumbered from 0."""

    def __init__(self, graph: RouteGraph, automaton: Automaton, sources: list[int], name: str) -> None:
        self._graph, self.automaton = graph, automaton
        self.at: list[set[int]] = [set() for _ in graph.names]
        pending = [(vertex, graph.enter(automaton, vertex)) for vertex in sources]
        for vertex, state in pending:
            if state not in self.at[vertex]:
                self.at[vertex].add(state)
                pending += ((arc.head, graph.follow(automaton, state, arc)) for arc in graph.arcs[vertex])
                if len(pending) > _MAX_STEPS:
                    raise Undecided("the clauses for a route grew too large")
        self.numbers = {state: number for number, state in enumerate(sorted(set().union(*self.at)))}
        width = len(self.numbers).bit_length() or 1
        self.var, self.next = Var(name, width), Var(f"{name} then", width)

    def over(self, arc: Arc) -> Formula:
        leading: dict[int, list[int]] = {}
        for state in sorted(self.at[arc.tail]):
            leading.setdefault(self._graph.follow(self.automaton, state, arc), []).append(self.numbers[state])
        return any_of(*(all_of(one_of(self.var, n), equals(self.next, self.numbers[s])) for s, n in leading.items()))


class RouteClauses:
    def __init__(self, graph: RouteGraph, ends: Ends) -> None:
        self._graph, self._targets = graph, ends.targets
        self._sources = list(graph.starts if ends.sources is None else ends.sources)
        self._runs: dict[Automaton, _Run] = {}

    def escapes(self, ban: Ban) -> Formula:
        """At the end of a route, that some test of the ban fails."""
        failing = []
        for automaton, wanted in ban.tests:
            if automaton not in self._runs:
                self._runs[automaton] = _Run(self._graph, automaton, self._sources, f"automaton {len(self._runs)}")
            run = self._runs[automaton]
            failing.append(one_of(run.var, (n for s, n in run.numbers.items() if automaton.accepts(s) != wanted)))
        return any_of(*failing)

    def reaching(self, goal: Formula) -> Horn:
        """Only a first arc may leave a host or an edge port, and a route needs a link or two edge ports."""
        graph, runs = self._graph, list(self._runs.values())
        used = [Var(f"used {resource}", 1) for resource in graph.resources]
        names = [f"{name or graph.ports[vertex]} ({vertex})" for vertex, name in enumerate(graph.names)]
        long_enough = Var("long enough", 1)
        clauses = []
        for vertex in self._sources:
            start = {var: int(var == used[vertex]) for var in used} | {long_enough: 0}
            start |= {run.var: run.numbers[graph.enter(run.automaton, vertex)] for run in runs}
            clauses.append(Clause(None, f"from {names[vertex]}", rewrite=frozenset(start.items())))
        for arc in graph.all_arcs():
            guard = all_of(equals(used[arc.head], 0), *(run.over(arc) for run in runs))
            rewrite: Rewrite = frozenset({(used[arc.head], 1), *((run.var, run.next) for run in runs)})
            head = f"at {names[arc.head]}"
            if arc.tail in self._sources:
                linked = (long_enough, int(arc.link is not None))
                clauses.append(Clause(f"from {names[arc.tail]}", head, guard, rewrite | {linked}))
            if arc.tail not in graph.terminals:
                clauses.append(Clause(f"at {names[arc.tail]}", head, guard, rewrite | {(long_enough, 1)}))
        for vertex in range(len(names)) if self._targets is None else sorted(self._targets):
            clauses.append(Clause(f"at {names[vertex]}", "ended", equals(long_enough, 1)))
        return Horn([*clauses, Clause("ended", None, goal)], frozenset(run.next for run in runs))
