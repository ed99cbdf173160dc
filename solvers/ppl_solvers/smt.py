"""Formulas as Z3 bit-vector constraints.

Terms are made with Z3's C functions: the checks of its Python classes cost many times what solving does.
"""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import z3

from ppl_solvers.budget import NEVER, Deadline, Undecided
from ppl_solvers.cnf import clauses
from ppl_solvers.formula import And, Formula, In, Masked, Not, Or, Var

_NO_TIMEOUT = 2**32 - 1


class _PerThread(threading.local):
    """Two threads must not use one context at a time, but any thread may collect another's garbage."""

    def __init__(self) -> None:
        self.context = z3.Context()
        z3.Z3_enable_concurrent_dec_ref(self.context.ref())


_THREAD = _PerThread()


class Z3Solver:
    def __init__(self, conflicts: int | None = None) -> None:
        self._solver = z3.SolverFor("QF_FD", _THREAD.context)
        if conflicts is not None:
            self._solver.set("max_conflicts", conflicts)
        self._context = self._solver.ctx.ref()
        self._kept = z3.AstVector(ctx=self._solver.ctx)
        """Holds a reference to every term, for as long as the solver lives."""
        self._vectors: dict[Var, z3.Ast] = {}
        self._literals: dict[Formula, z3.Ast] = {}
        self._assumed: Sequence[Formula] = ()
        self._model: z3.ModelRef | None = None
        self._timeout = _NO_TIMEOUT

    def add(self, formula: Formula) -> None:
        for clause in clauses(formula):
            self._assert(self._joined(z3.Z3_mk_or, list(map(self._literal, clause))))

    def solve(self, assumptions: Sequence[Formula] = (), deadline: Deadline = NEVER) -> bool:
        self._assumed, self._model = assumptions, None
        literals = _array(list(map(self._literal, assumptions)))
        if (timeout := math.ceil(min(deadline.remaining() * 1000, _NO_TIMEOUT))) != self._timeout:
            self._solver.set("timeout", timeout)
            self._timeout = timeout
        answer = z3.Z3_solver_check_assumptions(self._context, self._solver.solver, len(literals), literals)
        if answer == z3.Z3_L_UNDEF:
            if "keyboard" in (reason := self._solver.reason_unknown()):  # Z3 takes the signal while it solves
                raise KeyboardInterrupt
            deadline.check()
            raise Undecided(f"Z3 gave up: {reason}")
        return bool(answer == z3.Z3_L_TRUE)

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
        blamed = {literal.get_id() for literal in self._solver.unsat_core()}
        return [each for each in self._assumed if z3.Z3_get_ast_id(self._context, self._literals[each]) in blamed]

    def _literal(self, formula: Formula) -> z3.Ast:
        if (literal := self._literals.get(formula)) is None:
            literal = self._literals[formula] = self._lower(formula)
        return literal

    def _lower(self, formula: Formula) -> z3.Ast:
        match formula:
            case In(var, ((low, high),)) if var.width == 1 and low == high:
                return self._vector(var) if low else self._make(z3.Z3_mk_not, self._vector(var))
            case In(var, ranges):
                return self._named(self._joined(z3.Z3_mk_or, [self._between(var, low, high) for low, high in ranges]))
            case Masked(var, value, mask):
                kept = self._make(z3.Z3_mk_bvand, self._vector(var), self._number(mask, var.width))
                return self._named(self._make(z3.Z3_mk_eq, kept, self._number(value, var.width)))
            case Not(operand):
                return self._make(z3.Z3_mk_not, self._literal(operand))
            case And(operands):
                return self._named(self._joined(z3.Z3_mk_and, list(map(self._literal, operands))))
            case Or(operands):
                return self._named(self._joined(z3.Z3_mk_or, list(map(self._literal, operands))))
        raise TypeError(f"{formula} has no fixed truth value")

    def _named(self, term: z3.Ast) -> z3.Ast:
        """Without a name, Z3 turns a shared part into clauses anew for each call that adds a use of it."""
        name = self._make(z3.Z3_mk_fresh_const, "part", z3.Z3_mk_bool_sort(self._context))
        self._assert(self._make(z3.Z3_mk_eq, name, term))
        return name

    def _between(self, var: Var, low: int, high: int) -> z3.Ast:
        """Compares only the bits in which the bounds differ, which for a prefix is none."""
        varying = (low ^ high).bit_length()
        tests, top = [], (1 << varying) - 1
        if varying < var.width:
            tests.append(self._compare(z3.Z3_mk_eq, var, range(varying, var.width), low >> varying))
        if low & top:
            tests.append(self._compare(z3.Z3_mk_bvuge, var, range(varying), low & top))
        if ~high & top:
            tests.append(self._compare(z3.Z3_mk_bvule, var, range(varying), high & top))
        return self._joined(z3.Z3_mk_and, tests)

    def _compare(self, test: Callable[..., z3.Ast], var: Var, bits: range, value: int) -> z3.Ast:
        part = self._make(z3.Z3_mk_extract, bits[-1], bits[0], self._vector(var))
        return self._make(test, part, self._number(value, len(bits)))

    def _vector(self, var: Var) -> z3.Ast:
        """One bit is a Boolean. Z3 keeps a sort only until the next call."""
        if var not in self._vectors:
            sort = z3.Z3_mk_bool_sort(self._context) if var.width == 1 else z3.Z3_mk_bv_sort(self._context, var.width)
            self._vectors[var] = self._make(z3.Z3_mk_fresh_const, "v", sort)
        return self._vectors[var]

    def _number(self, value: int, width: int) -> z3.Ast:
        return self._make(z3.Z3_mk_numeral, str(value), z3.Z3_mk_bv_sort(self._context, width))

    def _joined(self, join: Callable[..., z3.Ast], terms: list[z3.Ast]) -> z3.Ast:
        if not terms:
            return self._make(z3.Z3_mk_true if join is z3.Z3_mk_and else z3.Z3_mk_false)
        return terms[0] if len(terms) == 1 else self._make(join, len(terms), _array(terms))

    def _make(self, function: Callable[..., z3.Ast], *arguments: Any) -> z3.Ast:
        term = function(self._context, *arguments)
        z3.Z3_ast_vector_push(self._context, self._kept.vector, term)
        return term

    def _assert(self, term: z3.Ast) -> None:
        z3.Z3_solver_assert(self._context, self._solver.solver, term)


def _array(terms: list[z3.Ast]) -> Any:
    return (z3.Ast * len(terms))(*terms)
