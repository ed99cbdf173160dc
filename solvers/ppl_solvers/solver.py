"""The one interface to Z3 and to the SAT solver."""

from collections.abc import Sequence
from typing import Literal, Protocol

from ppl_solvers.budget import NEVER, Deadline
from ppl_solvers.formula import Formula, Var

Engine = Literal["auto", "z3", "sat"]


class Solver(Protocol):
    """An incremental solver. Each distinct formula is lowered once, so assuming it again is cheap."""

    def add(self, formula: Formula) -> None: ...

    def solve(self, assumptions: Sequence[Formula] = (), deadline: Deadline = NEVER) -> bool:
        """Whether all that was added holds together with the assumptions. Raises `Undecided` at the deadline."""

    def model(self) -> dict[Var, int]:
        """After a satisfiable call: a value for each variable."""

    def value(self, var: Var) -> int:
        """The same for one variable, which is quicker."""

    def core(self) -> list[Formula]:
        """After an unsatisfiable call: assumptions that cannot hold together, in order. It may not be minimal."""


def new_solver(engine: Engine, conflicts: int | None = None) -> Solver:
    """With `conflicts`, it raises `Undecided` after about so many, which unlike a time is the same on every run."""
    if engine == "z3":
        from ppl_solvers.smt import Z3Solver

        return Z3Solver(conflicts)
    from ppl_solvers.sat import SatSolver

    return SatSolver(conflicts)
