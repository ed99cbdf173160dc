"""Sets that also keep the formula that they were built from, so that Z3 or the SAT solver can look for their points.

The diagram tells a fixpoint when to stop. Whether the result has a point is then asked of the solver, and the two must
agree.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import cast

from oxidd.bcdd import BCDDFunction

from ppl_solvers.budget import Deadline
from ppl_solvers.describe import formula_of
from ppl_solvers.formula import (
    FALSE,
    TRUE,
    And,
    Formula,
    In,
    Masked,
    Not,
    Or,
    Var,
    all_of,
    any_of,
    equals,
    holds,
    negate,
)
from ppl_solvers.layout import Layout
from ppl_solvers.sets import Preferences, Set, Sets
from ppl_solvers.solver import Solver
from ppl_solvers.terms import Rewrite


class _Both:
    __slots__ = ("diagram", "formula")

    def __init__(self, diagram: BCDDFunction, formula: Formula) -> None:
        self.diagram, self.formula = diagram, formula

    def __and__(self, other: _Both) -> _Both:
        return _Both(self.diagram & other.diagram, all_of(self.formula, other.formula))

    def __or__(self, other: _Both) -> _Both:
        return _Both(self.diagram | other.diagram, any_of(self.formula, other.formula))

    def __invert__(self) -> _Both:
        return _Both(~self.diagram, negate(self.formula))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Both) and self.diagram == other.diagram

    def __hash__(self) -> int:
        return hash(self.diagram)

    def satisfiable(self) -> bool:
        return self.diagram.satisfiable()


def _set(diagram: BCDDFunction, formula: Formula) -> Set:
    return cast(Set, _Both(diagram, formula))


class SolvedSets(Sets):
    def __init__(self, layout: Layout, order: Iterable[Var], capacity: int, solver: Solver, deadline: Deadline) -> None:
        super().__init__(layout, order, capacity)
        self._solver, self._deadline = solver, deadline
        self.everything, self.nothing = self.of(TRUE), self.of(FALSE)
        self._variables: dict[Formula, frozenset[Var]] = {}
        self._rewritten: dict[tuple[Formula, Rewrite], Formula] = {}

    def of(self, formula: Formula) -> Set:
        return _set(super().of(formula), formula)

    def diagram(self, points: Set) -> BCDDFunction:
        return points.diagram if isinstance(points, _Both) else points

    def formula(self, points: Set) -> Formula:
        return cast(_Both, points).formula

    def before(self, points: Set, rewrite: Rewrite) -> Set:
        return _set(super().before(self.diagram(points), rewrite), self.substitute(self.formula(points), rewrite))

    def exists(self, points: Set, variables: frozenset[Var]) -> Set:
        diagram = super().exists(self.diagram(points), variables)
        if variables.isdisjoint(self._variables_of(self.formula(points))):
            return points
        return _set(diagram, formula_of(self, diagram))

    def example(self, points: Set, preferences: Preferences) -> dict[Var, int] | None:
        """The solver looks for any point, and then confirms the one that is preferred."""
        formula, point = self.formula(points), super().example(self.diagram(points), preferences)
        agreed = self._solver.solve([formula], self._deadline) == (point is not None)
        if agreed and point is not None:
            chosen = [equals(var, point.get(var, 0)) for var in sorted(self._variables_of(formula))]
            agreed = self._solver.solve([formula, *chosen], self._deadline)
        if not agreed:
            raise AssertionError("the solver and the packet sets disagree")
        return point

    def _variables_of(self, formula: Formula) -> frozenset[Var]:
        if formula not in self._variables:
            match formula:
                case And(operands) | Or(operands):
                    self._variables[formula] = frozenset().union(*map(self._variables_of, operands))
                case Not(operand):
                    return self._variables_of(operand)
                case In(var, _) | Masked(var, _, _):
                    self._variables[formula] = frozenset((var,))
        return self._variables[formula]

    def substitute(self, formula: Formula, rewrite: Rewrite) -> Formula:
        used = self._variables_of(formula)
        rewrite = frozenset(pair for pair in rewrite if pair[0] in used)
        if rewrite and (formula, rewrite) not in self._rewritten:
            self._rewritten[formula, rewrite] = self._rewrite(formula, rewrite)
        return self._rewritten.get((formula, rewrite), formula)

    def _rewrite(self, formula: Formula, rewrite: Rewrite) -> Formula:
        match formula, next(iter(rewrite)):
            case And(operands), _:
                return all_of(*[self.substitute(operand, rewrite) for operand in operands])
            case Or(operands), _:
                return any_of(*[self.substitute(operand, rewrite) for operand in operands])
            case Not(operand), _:
                return negate(self.substitute(operand, rewrite))
            case _, (var, int(value)):
                return TRUE if holds(formula, {var: value}) else FALSE
            case In() | Masked() as atom, (_, Var() as source):
                return atom._replace(var=source)
        return formula_of(self, super().before(super().of(formula), rewrite))
