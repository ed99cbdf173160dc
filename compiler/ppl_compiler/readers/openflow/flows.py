"""Flows and groups as a switch holds them, whatever spelling they came in."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from ppl_solvers.formula import Var

Term: TypeAlias = tuple[Var, int, int]
"""A variable, a value and a mask."""
Match: TypeAlias = tuple[Term, ...]
"""Canonical: two spellings of one match are equal. A variable of width 0 names a test that is not modelled."""
Bits: TypeAlias = tuple[tuple[Var, int, int], ...]
"""A field or a part of one, as runs of variable, offset and width, least significant first."""
TableId: TypeAlias = int | str
FlowKey: TypeAlias = tuple[TableId, int, Match]

DEFAULT_PRIORITY = 32768


class Op(NamedTuple):
    """One OpenFlow action or instruction. `lowering.Lowering.op` has the names and their arguments."""

    name: str
    args: tuple[Any, ...] = ()
    inner: Ops = ()


Ops: TypeAlias = tuple[Op, ...]


class Flow(NamedTuple):
    table: TableId
    priority: int
    match: Match
    actions: Ops
    ignored: tuple[tuple[str, str], ...] = ()
    """Each field that the switch drops from the match, with the protocol that it lacks."""

    @property
    def key(self) -> FlowKey:
        """A flow replaces the one with the same key."""
        return self[:3]


class Bucket(NamedTuple):
    actions: Ops
    weight: int = 1
    watch_port: str | None = None
    watch_group: int | None = None


class Group(NamedTuple):
    id: int
    type: str
    """all, indirect, select or ff."""
    buckets: tuple[Bucket, ...]


def nested(ops: Ops) -> Iterator[Op]:
    for op in ops:
        yield op
        yield from nested(op.inner)
