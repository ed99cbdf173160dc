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


def new_solver(engine: Engine) -> Solver:
    if engine == "z3":
        from ppl_solvers.smt import Z3Solver

        return Z3Solver()
    from ppl_solvers.sat import SatSolver

    return SatSolver()


def minimal_core(
    solver: Solver, soft: Sequence[Formula], hard: Sequence[Formula] = (), deadline: Deadline = NEVER
) -> list[Formula] | None:
    """Members of `soft` that contradict `hard`, none of which can be spared; None when all hold together.

    Members are dropped from the last to the first. The result is minimal, not smallest.
    """
    if solver.solve([*hard, *soft], deadline):
        return None
    needed: list[Formula] = []
    blamed = set(solver.core())
    untried = [member for member in dict.fromkeys(soft) if member in blamed]
    while untried:
        member = untried.pop()
        if solver.solve([*hard, *untried, *needed], deadline):
            needed.append(member)
        else:
            blamed = set(solver.core())
            untried = [other for other in untried if other in blamed]
    return needed[::-1]
