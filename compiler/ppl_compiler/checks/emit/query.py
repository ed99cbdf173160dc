"""A question of the form "is there a packet, or a route, such that…?"."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ppl_solvers.formula import TRUE, Formula
from ppl_solvers.smtlib import Assertion, Horn


class Query(NamedTuple):
    asks: str
    subject: str
    codes: tuple[str, ...]
    """What `check` may report when `exists` comes out as `bad`."""
    bad: bool
    exists: bool
    """Our answer. It does not come from the assertions, so another solver's is a second opinion."""
    assertions: Callable[[], Sequence[Assertion]]
    horn: Callable[[], Horn] | None = None
    """Without it, each named assertion becomes a relation."""
    common: Callable[[], Formula] = lambda: TRUE
    """Goes with the assertions. Many questions in a row have the same, so it is put into text only once."""


class Omission(NamedTuple):
    """Something that `check` asks and no file states."""

    subject: str
    reason: str
