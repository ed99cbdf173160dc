"""Work on formulas with wide disjunctions, of which only the operands near a point or box are looked at."""

from collections.abc import Iterable
from functools import lru_cache
from typing import TypeGuard

from ppl_solvers.formula import (
    FALSE,
    TRUE,
    And,
    Formula,
    In,
    Not,
    Or,
    Point,
    all_of,
    any_of,
    between,
    holds,
    negate,
)
from ppl_solvers.overlap import Box, OverlapIndex, bounds, empty, masked_bit
from ppl_solvers.ranges import contains, intersect

_WIDE = 24


def is_wide(formula: Formula) -> TypeGuard[Or]:
    return type(formula) is Or and len(formula.operands) > _WIDE


@lru_cache(maxsize=1024)
def index_of(wide: Or) -> OverlapIndex:
    return OverlapIndex([bounds(operand) for operand in wide.operands], range(len(wide.operands)))


def true_at(formula: Formula, point: Point, known: dict[int, bool] | None = None) -> bool:
    """As `holds`, for a formula without `Maybe` that may share many parts. `known` keeps their values."""
    if type(formula) is In:
        return contains(formula.ranges, point.get(formula.var, 0))
    if type(formula) is Not:
        return not true_at(formula.operand, point, known)
    if type(formula) is not And and type(formula) is not Or:
        return bool(holds(formula, point))
    if known is None:
        known = {}
    if (value := known.get(id(formula))) is None:
        value = type(formula) is And
        operands: Iterable[Formula] = formula.operands
        if not value and is_wide(formula):
            operands = map(formula.operands.__getitem__, index_of(formula).at(point))
        for operand in operands:
            if true_at(operand, point, known) != value:
                value = not value
                break
        known[id(formula)] = value
    return value


def confined(formula: Formula, box: Box) -> Formula:
    """The part of the formula within the box."""
    ranges = (between(var, *ends) for var, ends in box.items() if not masked_bit(var))
    return FALSE if empty(box) else all_of(*ranges, Settling(box)(formula))


class Settling:
    """Gives formulas without the tests that a box settles. Within the box they mean the same."""

    def __init__(self, box: Box) -> None:
        self._box = {var: ends for var, ends in box.items() if not masked_bit(var)}
        self._done: dict[Formula, Formula] = {}

    def __call__(self, formula: Formula) -> Formula:
        if type(formula) is In and formula.var in self._box:
            whole = (self._box[formula.var],)
            left = intersect(formula.ranges, whole)
            return TRUE if left == whole else formula if left else FALSE
        if type(formula) is Not:
            return negate(self(formula.operand))
        if type(formula) is not And and type(formula) is not Or:
            return formula
        if formula not in self._done:
            operands: Iterable[Formula] = formula.operands
            if is_wide(formula):
                near = index_of(formula).meeting(self._box, 0, len(formula.operands))
                operands = map(formula.operands.__getitem__, near)
            join, decisive = (all_of, FALSE) if type(formula) is And else (any_of, TRUE)
            kept = []
            for operand in operands:
                kept.append(self(operand))
                if kept[-1] is decisive:
                    break
            self._done[formula] = join(*kept)
        return self._done[formula]
