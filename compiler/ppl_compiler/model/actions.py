"""The primitive actions that every format lowers to. A program is a tuple of them, run in order.

They are tuples, which hash fast and compare by their fields alone. A `tag` keeps apart kinds whose fields are alike.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from ppl_solvers.formula import Formula, Var
from ppl_solvers.ranges import Ranges

if TYPE_CHECKING:
    from ppl_compiler.model.tables import Table

Outcome = Literal["delivered", "dropped", "controller", "loop", "black-hole", "unknown"]


class Set(NamedTuple):
    """Writes the bits of `value` that `mask` selects; all of them by default."""

    field: Var
    value: int
    mask: int = -1


class Copy(NamedTuple):
    """Copies `width` bits, counted from the least significant; all of the target by default."""

    source: Var
    target: Var
    source_offset: int = 0
    target_offset: int = 0
    width: int = 0


class Pick(NamedTuple):
    """Gives the field any one of these values, as a NAT pool does."""

    field: Var
    ranges: Ranges


class DecrementTtl(NamedTuple):
    """Runs `expired` instead where the TTL is 0 or 1. Does nothing to a packet that is not IP."""

    expired: Program
    tag: Literal[1] = 1


class If(NamedTuple):
    condition: Formula
    then: Program
    otherwise: Program = ()


class Choose(NamedTuple):
    """Runs any one branch: equal-cost paths, a select group, or the outcomes of something stateful."""

    branches: tuple[Program, ...]


class Assume(NamedTuple):
    """Does nothing, but a result that passes here says that it rests on this. It completes "assuming that …"."""

    text: str
    tag: Literal[2] = 2


class Clone(NamedTuple):
    """Runs the program on a copy. Only what it sends out has an effect."""

    program: Program
    tag: Literal[3] = 3


class Call(NamedTuple):
    """Looks the packet up in a table, and carries on unless that ends in a verdict. A goto is a call and `RETURN`.

    With `stage`, as for a base chain or an access list, `ACCEPT` only ends this call.
    """

    table: Table
    stage: bool = False


class Output(NamedTuple):
    """Sends a copy out of a named port, of the port whose number is in a field, or of every port (None).

    A switch skips the port that `IN_PORT` names; `back` allows it. `next_hop` is an IP version and an address.
    """

    port: str | Var | None
    back: bool = False
    next_hop: tuple[int, int] | None = None
    but: tuple[str, ...] = ()
    """Ports that get no copy."""


class End(NamedTuple):
    """Ends the packet. Copies that were already sent go on.

    "delivered" hands it to the device itself. "loop" is for a header that grows without end.
    """

    outcome: Outcome
    reason: str = ""


class Signal(NamedTuple):
    name: Literal["accept", "return", "no entry", "controller"]


Action: TypeAlias = Set | Copy | Pick | DecrementTtl | If | Choose | Assume | Clone | Call | Output | End | Signal
Program: TypeAlias = tuple[Action, ...]

ACCEPT = Signal("accept")
"""Leaves every table up to the nearest stage. A packet that no stage drops is accepted."""
RETURN = Signal("return")
"""Leaves this table. A list then runs its default, as a base chain applies its policy."""
NO_ENTRY = Signal("no entry")
"""The default of a forwarding table: a black hole, unless a later entry matches or a copy is sent."""
TO_CONTROLLER = Signal("controller")
"""Sends a copy to the controller and carries on."""
DROP = End("dropped")
TO_SELF = End("delivered")


def unknown(reason: str) -> End:
    """An action that is not modelled: nothing is known of the packet from here on."""
    return End("unknown", reason)


def flatten(program: Program) -> Iterator[Action]:
    """Every action of the program, nested ones included. Calls are not followed."""
    for action in program:
        yield action
        match action:
            case If(_, then, otherwise):
                yield from flatten(then + otherwise)
            case Choose(branches):
                for branch in branches:
                    yield from flatten(branch)
            case Clone(inner) | DecrementTtl(inner):
                yield from flatten(inner)
