"""A network seen by destination alone: a cheap graph that has every step of the exact one, and perhaps more.

Sets that relate sources to destinations grow with the square of the hosts, and most questions can be narrowed to a few
destinations without them.
"""

from ppl_compiler.encodings.execution import Fate
from ppl_compiler.encodings.graph import Graph, Step
from ppl_compiler.model import fields as f
from ppl_compiler.model.network import Wire
from ppl_solvers.formula import Var
from ppl_solvers.sets import Set
from ppl_solvers.terms import Rewrite, Term

_KEPT = frozenset({f.IN_PORT, f.ETH_TYPE, f.DST_IP, f.DST_IP6})


class Outline(Graph):
    def __init__(self, exact: Graph) -> None:
        self.network, self.settings, self.sets, self.summaries = (
            exact.network,
            exact.settings,
            exact.sets,
            exact.summaries,
        )
        self._exact, self._steps = exact, {}
        self._ignored: tuple[int, frozenset[Var]] = 0, frozenset()

    def blur(self, packets: Set, kept: frozenset[Var] = frozenset()) -> Set:
        """All packets with the ports and destinations of these."""
        variables = self.sets.variables
        if self._ignored[0] != len(variables):
            self._ignored = len(variables), frozenset(variables) - _KEPT
        return self.sets.exists(packets, self._ignored[1] - kept if kept else self._ignored[1])

    def steps(self, node: str) -> list[Step]:
        if node not in self._steps:
            alike: dict[tuple[Fate, Wire | None, Rewrite], list[Set]] = {}
            for step in self._exact.steps(node):
                rewrite = frozenset(
                    (var, self._term(var, term, step)) for var, term in step.fate.rewrite if var in _KEPT
                )
                fate = Fate(step.fate.outcome, rewrite, step.fate.port)
                alike.setdefault((fate, step.wire, step.arrival), []).append(step.guard)
            self._steps[node] = [self._step(node, *key, guards) for key, guards in alike.items()]
        return self._steps[node]

    def _term(self, var: Var, term: Term, step: Step) -> Term:
        return term if isinstance(term, int) or term in step.oracles else self.sets.twin(var, "any")

    def _step(self, node: str, fate: Fate, wire: Wire | None, arrival: Rewrite, guards: list[Set]) -> Step:
        oracles = frozenset(term for _, term in fate.rewrite if isinstance(term, Var))
        return Step(node, fate, self.blur(self.union(guards), oracles), oracles, wire, arrival)
