"""Formulas on a SAT solver, through PySAT."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pysat.solvers import Glucose4, Minisat22

from ppl_solvers.budget import NEVER, Deadline, Undecided
from ppl_solvers.cnf import Cnf
from ppl_solvers.formula import Formula, Var

_CONFLICTS_PER_SLICE = 2_000
_PROPAGATIONS_PER_SLICE, _PROPAGATIONS_PER_VARIABLE = 1_000_000, 20


class Effort(NamedTuple):
    """Bounds on all that a solver has done since it was made."""

    conflicts: float = math.inf
    propagations: float = math.inf


UNLIMITED = Effort()


def decide(solver: Minisat22 | Glucose4, assumptions: Sequence[int], deadline: Deadline, effort: Effort) -> bool:
    """Solves in slices, each enough for many descents. Between them limits are checked and signals get through.

    Without `expect_interrupt`, PySAT takes Ctrl-C by jumping out of the solver, and a second one crashes the process.
    """
    answer = None
    while answer is None:
        deadline.check()
        done = solver.accum_stats()
        if done["conflicts"] >= effort.conflicts or done["propagations"] > effort.propagations:
            raise Undecided("the search used up its effort")
        solver.conf_budget(_CONFLICTS_PER_SLICE)
        solver.prop_budget(_PROPAGATIONS_PER_SLICE + _PROPAGATIONS_PER_VARIABLE * solver.nof_vars())
        answer = solver.solve_limited(assumptions, expect_interrupt=True)
    return bool(answer)


class SatSolver:
    def __init__(self, conflicts: int | None = None) -> None:
        self._solver = Minisat22()
        self._effort = UNLIMITED if conflicts is None else Effort(conflicts)
        self._cnf = Cnf(self._solver.add_clause)
        self._assumed: Sequence[Formula] = ()
        self._signs: list[int] = []

    def add(self, formula: Formula) -> None:
        self._cnf.require(formula)

    def solve(self, assumptions: Sequence[Formula] = (), deadline: Deadline = NEVER) -> bool:
        self._assumed, self._signs = assumptions, []
        return decide(self._solver, list(map(self._cnf.literal, assumptions)), deadline, self._effort)

    def model(self) -> dict[Var, int]:
        return {var: self.value(var) for var in self._cnf.bits}

    def value(self, var: Var) -> int:
        signs = self._signs = self._signs or self._solver.get_model()
        bits = self._cnf.bits.get(var, range(1, 1))
        return sum(1 << index for index, sign in enumerate(signs[bits.start - 1 : bits.stop - 1]) if sign > 0)

    def core(self) -> list[Formula]:
        blamed = set(self._solver.get_core() or ())
        return [assumption for assumption in self._assumed if self._cnf.literal(assumption) in blamed]
