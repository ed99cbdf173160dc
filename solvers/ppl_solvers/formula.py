"""Boolean formulas over bit-vector variables.

Build them with the lower-case functions, which fold constants: `is TRUE` and `is FALSE` are then reliable.
Formulas are immutable, compare by value and may share parts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from ppl_solvers.ranges import Range, Ranges, complement, contains, merge


class Var(NamedTuple):
    name: str
    width: int

    @property
    def top(self) -> int:
        return (1 << self.width) - 1


class In(NamedTuple):
    var: Var
    ranges: Ranges


class Masked(NamedTuple):
    """`var & mask == value`, for a mask that is no prefix."""

    var: Var
    value: int
    mask: int


class Maybe(NamedTuple):
    """True or false anew each time that it is asked. Engines take only formulas without one: see `surely`."""

    text: str


class Not(NamedTuple):
    """Wraps only `Masked`, `Maybe`, `And` and `Or`; a negated `In` is an `In`."""

    operand: Formula


class _Junction:
    __slots__ = ("_hash", "operands")
    __match_args__ = ("operands",)

    def __init__(self, operands: tuple[Formula, ...]) -> None:
        self.operands = operands
        self._hash: int | None = None

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((type(self) is And, self.operands))
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)) or hash(self) != hash(other) or self.operands != other.operands:
            return False
        other.operands = (
            self.operands
        )  # the next comparison is by identity, or shared parts would take exponential time
        return True

    def __repr__(self) -> str:
        return f"{type(self).__name__}{self.operands}"

    def __reduce__(self) -> tuple[object, ...]:
        # Through the constructors, so that TRUE and FALSE stay single objects in another process.
        return (all_of if type(self) is And else any_of), self.operands


class And(_Junction):
    __slots__ = ()


class Or(_Junction):
    __slots__ = ()


Atom: TypeAlias = In | Masked | Maybe
Formula: TypeAlias = In | Masked | Maybe | Not | And | Or
Point: TypeAlias = Mapping[Var, int]
"""A value for each variable. One that is left out is 0."""

TRUE: Formula = And(())
FALSE: Formula = Or(())


def within(var: Var, ranges: Iterable[Range]) -> Formula:
    merged = merge(ranges)
    if len(merged) == 1:
        return between(var, *merged[0])
    return In(var, merged) if merged else FALSE


def between(var: Var, low: int, high: int) -> Formula:
    if low > high:
        return FALSE
    return TRUE if low == 0 and high == (1 << var.width) - 1 else In(var, ((low, high),))


def equals(var: Var, value: int) -> Formula:
    return In(var, ((value, value),))


def one_of(var: Var, values: Iterable[int]) -> Formula:
    return within(var, ((value, value) for value in values))


def masked(var: Var, value: int, mask: int) -> Formula:
    value &= mask
    free = var.top & ~mask
    return Masked(var, value, mask) if free & (free + 1) else between(var, value, value | free)


def flag(name: str) -> Formula:
    """A Boolean variable."""
    return equals(Var(name, 1), 1)


def all_of(*operands: Formula) -> Formula:
    return _join(And, operands, TRUE, FALSE)


def any_of(*operands: Formula) -> Formula:
    return _join(Or, operands, FALSE, TRUE)


_FLATTEN_UP_TO = 16  # copying longer operand lists would make a chain of joins quadratic


def _join(kind: type[And | Or], operands: tuple[Formula, ...], unit: Formula, zero: Formula) -> Formula:
    kept: list[Formula] = []
    for operand in operands:
        if operand is zero:
            return zero
        if type(operand) is kind and len(operand.operands) <= _FLATTEN_UP_TO:
            kept += operand.operands
        else:
            kept.append(operand)
    if len(kept) > 1:
        return kind(tuple(kept))
    return kept[0] if kept else unit


def negate(formula: Formula) -> Formula:
    if type(formula) is In:
        return In(formula.var, complement(formula.ranges, formula.var.top))
    if type(formula) is Not:
        return formula.operand
    return FALSE if formula is TRUE else TRUE if formula is FALSE else Not(formula)


def implies(condition: Formula, consequence: Formula) -> Formula:
    return any_of(negate(condition), consequence)


def conjuncts(formula: Formula) -> tuple[Formula, ...]:
    return formula.operands if type(formula) is And else (formula,)


def atoms(*formulas: Formula) -> Iterator[Atom]:
    """The atoms of the formulas, left to right. A shared part is visited once."""
    seen: set[int] = set()
    stack = list(reversed(formulas))
    while stack:
        formula = stack.pop()
        if isinstance(formula, _Junction):
            if id(formula) not in seen:
                seen.add(id(formula))
                stack += reversed(formula.operands)
        elif isinstance(formula, Not):
            stack.append(formula.operand)
        else:
            yield formula


def variables(*formulas: Formula) -> set[Var]:
    return {atom.var for atom in atoms(*formulas) if not isinstance(atom, Maybe)}


def rewrite(formula: Formula, replace: Callable[[Atom, bool], Formula]) -> Formula:
    """Replaces each atom. `replace` also learns whether the atom stands under an even number of negations."""
    done: dict[tuple[int, bool], Formula] = {}

    def visit(part: Formula, positive: bool) -> Formula:
        if isinstance(part, Not):
            return negate(visit(part.operand, not positive))
        if not isinstance(part, _Junction):
            return replace(part, positive)
        key = (id(part), positive)
        if key not in done:
            join = all_of if type(part) is And else any_of
            done[key] = join(*[visit(operand, positive) for operand in part.operands])
        return done[key]

    return visit(formula, True)


def surely(formula: Formula) -> Formula:
    """Where the formula holds however its `Maybe`s turn out."""
    return rewrite(formula, lambda atom, positive: (FALSE if positive else TRUE) if type(atom) is Maybe else atom)


def possibly(formula: Formula) -> Formula:
    """Where the formula holds for some outcome of its `Maybe`s."""
    return negate(surely(negate(formula)))


def assign(formula: Formula, values: Point) -> Formula:
    """Folds in the values of some variables."""

    def fold(atom: Atom, _: bool) -> Formula:
        if isinstance(atom, Maybe) or atom.var not in values:
            return atom
        return TRUE if holds(atom, values) else FALSE

    return rewrite(formula, fold)


def holds(formula: Formula, point: Point) -> bool | None:
    """Whether the formula holds at the point, or None where that hangs on a `Maybe`."""
    if type(formula) is In:
        return contains(formula.ranges, point.get(formula.var, 0))
    if isinstance(formula, _Junction):
        decisive = type(formula) is Or
        result: bool | None = not decisive
        for operand in formula.operands:
            value = holds(operand, point)
            if value is decisive:
                return decisive
            if value is None:
                result = None
        return result
    if type(formula) is Masked:
        return point.get(formula.var, 0) & formula.mask == formula.value
    if type(formula) is Not:
        value = holds(formula.operand, point)
        return None if value is None else not value
    return None
