"""Formulas as Z3 bit-vector constraints.

Terms are made with Z3's C functions: the checks of its Python classes cost many times what solving does.
"""

from collections.abc import Callable, Sequence
from typing import Any

import z3

from ppl_solvers.budget import NEVER, Deadline, Undecided
from ppl_solvers.formula import And, Formula, In, Masked, Not, Or, Var

_NO_TIMEOUT = 2**32 - 1


class Z3Solver:
    def __init__(self) -> None:
        self._solver = z3.SolverFor("QF_FD")
        self._context = self._solver.ctx.ref()
        self._kept = z3.AstVector()
        """Holds a reference to every term, for as long as the solver lives."""
        self._vectors: dict[Var, z3.Ast] = {}
        self._terms: dict[Formula, z3.Ast] = {}
        self._selectors: dict[Formula, z3.BoolRef] = {}
        self._assumed: Sequence[Formula] = ()
        self._model: z3.ModelRef | None = None

    def add(self, formula: Formula) -> None:
        self._assert(self._term(formula))

    def solve(self, assumptions: Sequence[Formula] = (), deadline: Deadline = NEVER) -> bool:
        self._assumed, self._model = assumptions, None
        selectors = [self._selector(assumption) for assumption in assumptions]
        self._solver.set("timeout", int(min(deadline.remaining() * 1000 + 1, _NO_TIMEOUT)))
        answer = self._solver.check(*selectors)
        if answer == z3.unknown:
            deadline.check()
            raise Undecided(f"Z3 gave up: {self._solver.reason_unknown()}")
        return bool(answer == z3.sat)

    def model(self) -> dict[Var, int]:
        return {var: self.value(var) for var in self._vectors}

    def value(self, var: Var) -> int:
        if self._model is None:
            self._model = self._solver.model()
        result = (z3.Ast * 1)()
        z3.Z3_model_eval(self._context, self._model.model, self._vector(var), True, result)
        if var.width == 1:
            return int(z3.Z3_get_bool_value(self._context, result[0]) == z3.Z3_L_TRUE)
        return int(z3.Z3_get_numeral_string(self._context, result[0]))

    def core(self) -> list[Formula]:
        blamed = {selector.get_id() for selector in self._solver.unsat_core()}
        return [assumption for assumption in self._assumed if self._selectors[assumption].get_id() in blamed]

    def _term(self, formula: Formula) -> z3.Ast:
        if formula not in self._terms:
            self._terms[formula] = self._lower(formula)
        return self._terms[formula]

    def _lower(self, formula: Formula) -> z3.Ast:
        match formula:
            case In(var, ranges):
                return self._joined(z3.Z3_mk_or, [self._between(var, low, high) for low, high in ranges])
            case Masked(var, value, mask):
                kept = self._make(z3.Z3_mk_bvand, self._vector(var), self._number(var, mask))
                return self._make(z3.Z3_mk_eq, kept, self._number(var, value))
            case Not(operand):
                return self._make(z3.Z3_mk_not, self._term(operand))
            case And(operands):
                return self._joined(z3.Z3_mk_and, [self._term(operand) for operand in operands])
            case Or(operands):
                return self._joined(z3.Z3_mk_or, [self._term(operand) for operand in operands])
        raise TypeError(f"{formula} has no fixed truth value")

    def _between(self, var: Var, low: int, high: int) -> z3.Ast:
        vector = self._vector(var)
        if var.width == 1:
            return vector if low else self._make(z3.Z3_mk_true) if high else self._make(z3.Z3_mk_not, vector)
        if low == high:
            return self._make(z3.Z3_mk_eq, vector, self._number(var, low))
        bounds = (z3.Z3_mk_bvuge, low), (z3.Z3_mk_bvule, high)
        return self._joined(z3.Z3_mk_and, [self._make(test, vector, self._number(var, at)) for test, at in bounds])

    def _vector(self, var: Var) -> z3.Ast:
        """One bit is a Boolean."""
        if var not in self._vectors:
            self._vectors[var] = self._make(z3.Z3_mk_fresh_const, "v", self._sort(var))
        return self._vectors[var]

    def _sort(self, var: Var) -> z3.Sort:
        """Z3 keeps it only until the next call."""
        return z3.Z3_mk_bool_sort(self._context) if var.width == 1 else z3.Z3_mk_bv_sort(self._context, var.width)

    def _number(self, var: Var, value: int) -> z3.Ast:
        return self._make(z3.Z3_mk_numeral, str(value), self._sort(var))

    def _joined(self, join: Callable[..., z3.Ast], terms: list[z3.Ast]) -> z3.Ast:
        return terms[0] if len(terms) == 1 else self._make(join, len(terms), (z3.Ast * len(terms))(*terms))

    def _make(self, function: Callable[..., z3.Ast], *arguments: Any) -> z3.Ast:
        term = function(self._context, *arguments)
        z3.Z3_ast_vector_push(self._context, self._kept.vector, term)
        return term

    def _assert(self, term: z3.Ast) -> None:
        z3.Z3_solver_assert(self._context, self._solver.solver, term)

    def _selector(self, formula: Formula) -> z3.BoolRef:
        if formula not in self._selectors:
            selector = self._selectors[formula] = z3.FreshBool()
            self._assert(self._make(z3.Z3_mk_implies, selector.ast, self._term(formula)))
        return self._selectors[formula]
