"""What `query` answers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ppl_compiler.model.findings import Witness


class Flow(NamedTuple):
    """`sent` and `received` are PPL predicates."""

    path: tuple[str, ...]
    sent: str
    received: str
    witness: Witness


class Flows(NamedTuple):
    flows: tuple[Flow, ...]
    limits: tuple[str, ...] = ()
    """Why there may be more."""


class Pairs(NamedTuple):
    reaches: Mapping[str, Sequence[str]]
    limits: tuple[str, ...] = ()


class Verdict(NamedTuple):
    holds: bool | None
    """None where it is undecided."""
    witness: Witness | None = None
    limits: tuple[str, ...] = ()


Answer = Flows | Pairs | Verdict
