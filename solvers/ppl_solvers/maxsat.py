"""Core-guided MaxSAT (OLL) that can be given more clauses and more costs between solutions.

Each cost is a literal that counts 1 when true. A core of costs raises the lower bound by one, and is replaced by a
counter that lets one of them be true. So every model that is found has the least possible cost.
"""

from collections.abc import Iterable, Iterator, Sequence

from pysat.card import ITotalizer
from pysat.solvers import Glucose4

from ppl_solvers.budget import NEVER, Deadline
from ppl_solvers.sat import UNLIMITED, Effort, decide


class MaxSat:
    def __init__(self) -> None:
        self._solver, self._top = Glucose4(), 0
        self.add = self._solver.add_clause
        self.true = self.new()
        self.add([self.true])
        self._costs: dict[int, tuple[ITotalizer, int] | None] = {}
        """For a counter's output, the counter and how many it allows."""
        self._model: list[int] = []
        self.limit(NEVER)

    def new(self) -> int:
        self._top += 1
        return self._top

    def limit(self, deadline: Deadline, effort: Effort = UNLIMITED) -> None:
        """From here on, solving raises `Undecided` after that time or that much more effort."""
        done = self._solver.accum_stats()
        self._deadline = deadline
        self._effort = Effort(done["conflicts"] + effort.conflicts, done["propagations"] + effort.propagations)

    def solve(self, assumptions: Sequence[int] = ()) -> bool:
        answer = decide(self._solver, assumptions, self._deadline, self._effort)
        if answer:
            self._model = self._solver.get_model()
        return answer

    def holds(self, literal: int) -> bool:
        """In the last model. A variable that it does not know is false."""
        return (abs(literal) <= len(self._model) and self._model[abs(literal) - 1] > 0) == (literal > 0)

    def conflicts_among(self, assumptions: Iterable[int]) -> Iterator[list[int]]:
        """Minimal sets that cannot hold together. Without the last member of each, the rest can."""
        left = list(assumptions)
        while not self.solve(left):
            core = sorted(self._solver.get_core(), key=left.index)
            for literal in list(core):
                if not self.solve(others := [other for other in core if other != literal]):
                    core = others
            yield core
            left.remove(core[-1])

    def charge(self, literals: Iterable[int]) -> None:
        self._costs |= dict.fromkeys(literals)

    def minimise(self) -> None:
        """Finds a model of least cost. The clauses must have a model."""
        while not self.solve([-cost for cost in self._costs]):
            core = self._solver.get_core()
            while len(core) > 1 and not self.solve(core[::-1]) and len(smaller := self._solver.get_core()) < len(core):
                core = smaller
            self._relax([-literal for literal in core])

    def _relax(self, core: list[int]) -> None:
        self.add(core)
        for cost in core:
            if counted := self._costs.pop(cost):
                self._allow(counted[0], counted[1] + 1)
        if len(core) > 1:
            counter = ITotalizer(core, ubound=1, top_id=self._top)
            self._solver.append_formula(counter.cnf.clauses)
            self._top = counter.top_id
            self._costs[counter.rhs[1]] = counter, 1

    def _allow(self, counter: ITotalizer, count: int) -> None:
        if count < len(counter.lits):
            known = len(counter.cnf.clauses)
            counter.increase(ubound=count, top_id=self._top)
            self._solver.append_formula(counter.cnf.clauses[known:])
            self._top = max(self._top, counter.top_id)
            self._costs[counter.rhs[count]] = counter, count

    def settle(self) -> None:
        """After `minimise`: holds the cost at its least for good, so that the next costs only break ties."""
        for cost in self._costs:
            self.add([-cost])
        self._costs = {}
