"""Formulas as DIMACS CNF text."""

from collections.abc import Iterator, Sequence

from ppl_solvers.cnf import Cnf
from ppl_solvers.smtlib import Assertion, escaped


def dimacs(title: str, assertions: Sequence[Assertion]) -> Iterator[str]:
    """The comments say which clause is each named assertion, and which variables are the bits of each field."""
    yield f"c {escaped(title)}"
    clauses: list[list[int]] = []
    cnf = Cnf(clauses.append)
    for name, formula in assertions:
        if name:
            clauses.append([cnf.literal(formula)])
            yield f"c clause {len(clauses)} is {escaped(name)}"
        else:
            cnf.require(formula)
    yield from (f"c bits {bits[0]}..{bits[-1]} are {escaped(var.name)}" for var, bits in cnf.bits.items())
    yield f"p cnf {cnf.size} {len(clauses)}"
    yield from (" ".join(map(str, (*clause, 0))) for clause in clauses)
