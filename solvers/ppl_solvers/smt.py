"""Formulas as Z3 bit-vector constraints."""

from collections.abc import Sequence

import z3

from ppl_solvers.budget import NEVER, Deadline, Undecided
from ppl_solvers.formula import And, Formula, In, Masked, Not, Or, Var

_NO_TIMEOUT = 2**32 - 1


class Z3Solver:
    def __init__(self) -> None:
        self._solver = z3.SolverFor("QF_BV")
        self._vectors: dict[Var, z3.BitVecRef] = {}
        self._terms: dict[Formula, z3.BoolRef] = {}
        self._selectors: dict[Formula, z3.BoolRef] = {}
        self._assumed: Sequence[Formula] = ()

    def add(self, formula: Formula) -> None:
        self._solver.add(self.term(formula))

    def solve(self, assumptions: Sequence[Formula] = (), deadline: Deadline = NEVER) -> bool:
        self._assumed = assumptions
        selectors = [self._selector(assumption) for assumption in assumptions]
        self._solver.set("timeout", int(min(deadline.remaining() * 1000 + 1, _NO_TIMEOUT)))
        answer = self._solver.check(*selectors)
        if answer == z3.unknown:
            deadline.check()
            raise Undecided(f"Z3 gave up: {self._solver.reason_unknown()}")
        return bool(answer == z3.sat)

    def model(self) -> dict[Var, int]:
        model = self._solver.model()
        return {var: model.eval(vector, model_completion=True).as_long() for var, vector in self._vectors.items()}

    def core(self) -> list[Formula]:
        blamed = {selector.get_id() for selector in self._solver.unsat_core()}
        return [assumption for assumption in self._assumed if self._selectors[assumption].get_id() in blamed]

    def term(self, formula: Formula) -> z3.BoolRef:
        if formula not in self._terms:
            self._terms[formula] = self._lower(formula)
        return self._terms[formula]

    def _lower(self, formula: Formula) -> z3.BoolRef:
        match formula:
            case In(var, ranges):
                vector = self._vector(var)
                return z3.Or(
                    [
                        vector == low if low == high else z3.And(z3.UGE(vector, low), z3.ULE(vector, high))
                        for low, high in ranges
                    ]
                )
            case Masked(var, value, mask):
                return self._vector(var) & mask == value
            case Not(operand):
                return z3.Not(self.term(operand))
            case And(operands):
                return z3.And([self.term(operand) for operand in operands])
            case Or(operands):
                return z3.Or([self.term(operand) for operand in operands])
        raise TypeError(f"{formula} has no fixed truth value")

    def _vector(self, var: Var) -> z3.BitVecRef:
        if var not in self._vectors:
            self._vectors[var] = z3.BitVec(var.name, var.width)
        return self._vectors[var]

    def _selector(self, formula: Formula) -> z3.BoolRef:
        if formula not in self._selectors:
            self._selectors[formula] = z3.FreshBool()
            self._solver.add(z3.Implies(self._selectors[formula], self.term(formula)))
        return self._selectors[formula]
