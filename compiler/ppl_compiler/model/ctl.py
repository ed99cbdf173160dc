"""Formulas of computation tree logic, whose states are packets at nodes."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ppl_compiler.model.policies import Nodes
from ppl_solvers.formula import TRUE, Formula

Operator = Literal[
    "header", "at", "delivered", "dropped", "not", "and", "or", "EX", "AX", "EF", "AF", "EG", "AG", "EU", "AU"
]


class Ctl(NamedTuple):
    operator: Operator
    operands: tuple[Ctl, ...] = ()
    header: Formula = TRUE
    """For "header": a predicate on the current header, which `encrypted` is too."""
    nodes: Nodes | None = None
    """For "at"."""
