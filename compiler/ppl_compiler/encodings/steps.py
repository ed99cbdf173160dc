"""A program as one row of steps.

A step fires for a packet that meets its guard, unless an earlier step has fired that skips past it. A field that
rules write gets a new variable, a *version*, wherever it is next read, so every guard speaks of the same point.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from ppl_compiler.model import actions as a
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Program
from ppl_compiler.model.tables import Rule, Table
from ppl_solvers.formula import (
    Formula,
    Var,
)

FOREVER = 1 << 62
ACCEPTS: Program = (a.ACCEPT,)
DENIES: Program = (a.DROP,)
DESTINATION = frozenset({f.DST_IP, f.DST_IP6, f.DST_PORT})
_TRANSLATED = DESTINATION | {f.SRC_IP, f.SRC_IP6, f.SRC_PORT}

Write: TypeAlias = a.Set | a.Copy | a.DecrementTtl


class Step:
    __slots__ = ("decision", "guard", "position", "rank", "rule", "stage", "table", "tests", "until", "write")

    def __init__(self, position: int, guard: Formula, rule: Rule | None, table: Table | None, stage: Scope) -> None:
        self.position, self.guard, self.table, self.stage = position, guard, table, stage
        self.rule = rule
        """None for a table's default, and for what lies between tables."""
        self.rank = position
        """Only steps before this position can take packets from it."""
        self.until = position + 1
        """Where a packet that it fires for goes on."""
        self.tests = False
        """Whether this is where its rule's match is tested."""
        self.decision: Program | None = None
        self.write: Write | None = None

    @property
    def unknown(self) -> bool:
        return self.decision is not None and self.until == self.position + 1 and is_unknown(self.decision)


def is_unknown(decision: Program) -> bool:
    return any(isinstance(action, a.End) and action.outcome == "unknown" for action in decision)


class Version(NamedTuple):
    var: Var
    field: Var
    previous: Var | None
    """None for the 0 that scratch space starts with."""
    writes: list[Step]
    bits: int
    """Each of the writes replaces just these."""
    position: int
    """No earlier step reads it."""


class Scope:
    """What `RETURN` or `ACCEPT` leaves. Writes on the way out are not seen before its end."""

    def __init__(self) -> None:
        self.end = FOREVER
        self.exits: list[Step] = []
        self.writes: list[Step] = []


def target(write: Write) -> Var:
    return write.field if isinstance(write, a.Set) else write.target if isinstance(write, a.Copy) else f.TTL


def written_bits(write: Write) -> int:
    if isinstance(write, a.Copy):
        return (1 << (write.width or write.target.width)) - 1 << write.target_offset
    return write.mask & write.field.top if isinstance(write, a.Set) else f.TTL.top


def decision_of(program: Program) -> Program | None:
    """Accept, deny, or for NAT the whole program. None where the program may let the packet go on."""
    if program and program[-1] == a.DROP:
        return DENIES
    if not program or program[-1] != a.ACCEPT:
        return None
    translates = any(isinstance(step, a.Set | a.Pick) and step.field in _TRANSLATED for step in a.flatten(program))
    return program if translates else ACCEPTS
