"""Conjunctive matches. The clauses are no rules of their own: they become part of the match of each `conj_id` flow."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ppl_compiler.readers.openflow.fields import CONJ_ID
from ppl_compiler.readers.openflow.flows import Flow, Match, Term
from ppl_solvers.formula import FALSE, Formula, all_of, any_of, negate


class _Conjunction(NamedTuple):
    priority: int
    holds: Formula
    implied: set[Term]


def is_clause(flow: Flow) -> bool:
    return any(op.name == "conjunction" for op in flow.actions)


def conj_id(flow: Flow) -> int:
    return next((value for var, value, _ in flow.match if var is CONJ_ID), 0)


def _rest(flow: Flow) -> Match:
    return tuple(term for term in flow.match if term[0] is not CONJ_ID)


class Conjunctions:
    """Those of one table."""

    def __init__(self, flows: Iterable[Flow], formula: Callable[[Match], Formula]) -> None:
        self._formula = formula
        clauses: dict[tuple[int, int, int], dict[int, list[Match]]] = {}
        by_id: dict[int, list[Flow]] = {}
        for flow in flows:
            if not is_clause(flow):
                by_id.setdefault(conj_id(flow), []).append(flow)
            for op in flow.actions:
                if op.name == "conjunction":
                    id, clause, count = op.args
                    clauses.setdefault((id, flow.priority, count), {}).setdefault(clause, []).append(flow.match)
        self._complete: dict[int, list[_Conjunction]] = {}
        for (id, priority, count), matches in clauses.items():
            if len(matches) == count:
                holds = all_of(*(any_of(*map(formula, clause)) for clause in matches.values()))
                implied = {term for clause in matches.values() for term in set(clause[0]).intersection(*clause)}
                self._complete.setdefault(id, []).append(_Conjunction(priority, holds, implied))
        # The highest conjunction that holds looks the packet up again, and any flow that it finds ends the search.
        # Priorities alone say that, unless its own flow is lower or may not match.
        ordinary = any_of(*(formula(_rest(flow)) for flow in by_id.get(0, ())))
        self._blocking = [
            (priority, id, all_of(holds, any_of(ordinary, *(formula(_rest(flow)) for flow in by_id.get(id, ())))))
            for id, conjunctions in self._complete.items()
            for priority, holds, implied in conjunctions
            if not any(flow.priority >= priority and implied.issuperset(_rest(flow)) for flow in by_id.get(id, ()))
        ]

    def matches(self, flow: Flow) -> Iterator[tuple[int, Formula]]:
        """The priority at which a flow competes, and its whole match there. A clause has none."""
        id, own = conj_id(flow), self._formula(_rest(flow))
        if is_clause(flow):
            return
        if not id or id not in self._complete:
            yield flow.priority, FALSE if id else own
            return
        ways: dict[int, list[Formula]] = {}
        for priority, holds, _ in self._complete[id]:
            higher = any_of(*(test for above, other, test in self._blocking if above > priority and other != id))
            ways.setdefault(min(priority, flow.priority), []).append(all_of(holds, negate(higher)))
        for priority, tests in ways.items():
            yield priority, all_of(own, any_of(*tests))
