"""Lowers formulas to clauses: one literal per bit, and one per distinct gate (Tseitin)."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy

from ppl_solvers.formula import And, Formula, In, Masked, Not, Or, Var

_TRUE = 1


def clauses(formula: Formula) -> Iterator[tuple[Formula, ...]]:
    """The formula holds just when some member of each does."""
    if isinstance(formula, And):
        for operand in formula.operands:
            yield from clauses(operand)
    else:
        yield formula.operands if isinstance(formula, Or) else (formula,)


class Cnf:
    def __init__(self, emit: Callable[[list[int]], object]) -> None:
        self.emit = emit
        self.size = _TRUE
        self.bits: dict[Var, range] = {}  # least significant first
        self._literals: dict[Formula, int] = {}
        self._gates: dict[tuple[int, ...], int] = {}
        emit([_TRUE])

    def continued(self, emit: Callable[[list[int]], object]) -> "Cnf":
        """A copy that gives its further clauses to `emit`."""
        other = copy(self)
        other.emit, other.bits = emit, dict(self.bits)
        other._literals, other._gates = dict(self._literals), dict(self._gates)
        return other

    def require(self, formula: Formula) -> None:
        for clause in clauses(formula):
            self.emit([self.literal(member) for member in clause] or [-_TRUE])

    def literal(self, formula: Formula) -> int:
        """A literal that is equivalent to the formula."""
        if (literal := self._literals.get(formula)) is None:
            literal = self._literals[formula] = self._lower(formula)
        return literal

    def _lower(self, formula: Formula) -> int:
        match formula:
            case In(var, ((low, high),)) if var.width == 1 and low == high:
                return self._bits(var)[0] * (1 if low else -1)
            case In(var, ranges):
                return -self._all([-self._between(var, low, high) for low, high in ranges])
            case Masked(var, value, mask):
                return self._all(self._fixed(var, value, mask))
            case Not(operand):
                return -self.literal(operand)
            case And(operands):
                return self._all([self.literal(operand) for operand in operands])
            case Or(operands):
                return -self._all([-self.literal(operand) for operand in operands])
        raise TypeError(f"{formula} has no fixed truth value")

    def _between(self, var: Var, low: int, high: int) -> int:
        varying = (low ^ high).bit_length()
        at_least = at_most = _TRUE
        for index, bit in enumerate(self._bits(var)[:varying]):
            at_least = self._all((bit, at_least)) if low >> index & 1 else -self._all((-bit, -at_least))
            at_most = -self._all((bit, -at_most)) if high >> index & 1 else self._all((-bit, at_most))
        return self._all([*self._fixed(var, low, -1 << varying), at_least, at_most])

    def _fixed(self, var: Var, value: int, mask: int) -> list[int]:
        return [bit if value >> index & 1 else -bit for index, bit in enumerate(self._bits(var)) if mask >> index & 1]

    def _bits(self, var: Var) -> range:
        if var not in self.bits:
            self.bits[var] = range(self.size + 1, self.size + 1 + var.width)
            self.size += var.width
        return self.bits[var]

    def _all(self, literals: Iterable[int]) -> int:
        inputs = tuple(literal for literal in literals if literal != _TRUE)
        if -_TRUE in inputs:
            return -_TRUE
        if len(inputs) < 2:
            return inputs[0] if inputs else _TRUE
        if inputs not in self._gates:
            self.size = gate = self._gates[inputs] = self.size + 1
            for literal in inputs:
                self.emit([-gate, literal])
            self.emit([gate, *(-literal for literal in inputs)])
        return self._gates[inputs]
