"""Formulas as DIMACS CNF text."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from ppl_solvers.cnf import Cnf
from ppl_solvers.formula import TRUE, Formula
from ppl_solvers.smtlib import Assertion, escaped


def dimacs(title: str, assertions: Sequence[Assertion], common: Formula = TRUE) -> Iterator[str]:
    """The comments say which clause is each named assertion, and which variables are the bits of each field."""
    yield f"c {escaped(title)}"
    start, prelude = _prelude(common)
    lines = list(prelude)
    cnf = start.continued(lambda clause: lines.append(_line(clause)))
    for name, formula in assertions:
        if name:
            cnf.emit([cnf.literal(formula)])
            yield f"c clause {len(lines)} is {escaped(name)}"
        else:
            cnf.require(formula)
    yield from (f"c bits {bits[0]}..{bits[-1]} are {escaped(var.name)}" for var, bits in cnf.bits.items())
    yield f"p cnf {cnf.size} {len(lines)}"
    yield "\n".join(lines)


@lru_cache(2)
def _prelude(common: Formula) -> tuple[Cnf, list[str]]:
    lines: list[str] = []
    cnf = Cnf(lambda clause: lines.append(_line(clause)))
    cnf.require(common)
    return cnf, lines


def _line(clause: list[int]) -> str:
    return " ".join(map(str, (*clause, 0)))
