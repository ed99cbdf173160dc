"""What a run asks of the checks."""

from typing import NamedTuple

from ppl_compiler.model.findings import OFF_UNLESS_SELECTED, SEVERITIES
from ppl_solvers.budget import NEVER, Deadline
from ppl_solvers.formula import Point
from ppl_solvers.solver import Engine


class Settings(NamedTuple):
    codes: frozenset[str] = frozenset(SEVERITIES) - OFF_UNLESS_SELECTED
    engine: Engine = "auto"
    max_conflicts: int = 1000
    """0 is all."""
    deadline: Deadline = NEVER
    at: Point | None = None
    """The `DAY` and `TIME` at which the tables hold."""
    jobs: int = 1

    def wants(self, *codes: str) -> bool:
        return not self.codes.isdisjoint(codes)
