"""Formulas on a SAT solver, through PySAT."""

from collections.abc import Sequence

from pysat.solvers import Minisat22

from ppl_solvers.budget import NEVER, Deadline
from ppl_solvers.cnf import Cnf
from ppl_solvers.formula import Formula, Var

_CONFLICTS_PER_SLICE = 10_000  # between slices the deadline is checked and Ctrl-C gets through


class SatSolver:
    def __init__(self) -> None:
        self._solver = Minisat22()
        self._cnf = Cnf(self._solver.add_clause)
        self._assumed: Sequence[Formula] = ()
        self._signs: list[int] = []

    def add(self, formula: Formula) -> None:
        self._cnf.require(formula)

    def solve(self, assumptions: Sequence[Formula] = (), deadline: Deadline = NEVER) -> bool:
        self._assumed, self._signs = assumptions, []
        literals = [self._cnf.literal(assumption) for assumption in assumptions]
        answer = None
        while answer is None:
            deadline.check()
            self._solver.conf_budget(_CONFLICTS_PER_SLICE)
            answer = self._solver.solve_limited(literals)
        return bool(answer)

    def model(self) -> dict[Var, int]:
        return {var: self.value(var) for var in self._cnf.bits}

    def value(self, var: Var) -> int:
        signs = self._signs = self._signs or self._solver.get_model()
        bits = self._cnf.bits.get(var, range(1, 1))
        return sum(1 << index for index, sign in enumerate(signs[bits.start - 1 : bits.stop - 1]) if sign > 0)

    def core(self) -> list[Formula]:
        blamed = set(self._solver.get_core() or ())
        return [assumption for assumption in self._assumed if self._cnf.literal(assumption) in blamed]
