"""Action sets, which run in a fixed order with one action of each kind, however they were written."""

from collections.abc import Callable

from ppl_compiler.model.actions import Program, Set
from ppl_compiler.model.tables import Table
from ppl_compiler.readers.openflow.flows import Op, Ops, TableId
from ppl_compiler.readers.openflow.headers import by_value
from ppl_solvers.formula import Var

_FIRST = ("pop_vlan", "pop_mpls", "push_mpls", "push_vlan", "dec_ttl", "dec_mpls_ttl")
_REWRITES = ("set", "set_transport", "move", "inert", "meter")
_FINAL = ("group", "output", "resubmit", "ct_clear", "ct")
"""Only the first of these that is present runs."""


def _slots(ops: Ops) -> dict[str, Ops]:
    slots: dict[str, Ops] = {}
    for op in ops:
        if op.name in _FIRST + _FINAL:
            slots[op.name] = (op,)
        else:
            what = op if op.name in (*_REWRITES, "unknown") else Op("unknown", (f"{op.name} in an action set",))
            slots["rewrites"] = (*slots.get("rewrites", ()), what)
    return slots


def in_order(ops: Ops) -> Ops:
    """The list that a bucket's actions amount to."""
    slots = _slots(ops)
    final = next((slots[name] for name in _FINAL if name in slots), ())
    return tuple(op for name in (*_FIRST, "rewrites") for op in slots.get(name, ())) + final


class ActionSet:
    """The packet's action set. Each kind of action has a scratch variable that says which one is pending, if any.

    Rewrites add up, so each table has its own variable for them, and they run in the order of the tables.
    """

    def __init__(self) -> None:
        self.run, self.clear = Table("action set", "priority"), Table("clear_actions", "priority")
        self._pending: dict[tuple[str, TableId], dict[Ops, int]] = {}

    def write(self, ops: Ops, table: TableId) -> Program:
        program: Program = ()
        for name, written in sorted(_slots(ops).items()):
            slot = name, table if name == "rewrites" else ""
            choices = self._pending.setdefault(slot, {(): 0})
            program += (Set(_variable(slot), choices.setdefault(written, len(choices))),)
        return program

    def is_written_by(self, program: Program) -> bool:
        variables = set(map(_variable, self._pending))
        return any(isinstance(action, Set) and action.field in variables for action in program)

    def finish(self, lower: Callable[[Ops], Program], tables: list[TableId]) -> None:
        """Fills `run` and `clear`, once every flow has been lowered."""

        def pending(slot: tuple[str, TableId], otherwise: Program = ()) -> Program:
            programs = [lower(ops) if ops else otherwise for ops in self._pending.get(slot, [()])]
            return by_value(_variable(slot), programs)

        final: Program = ()
        for name in reversed(_FINAL):
            final = pending((name, ""), final)
        slots: list[tuple[str, TableId]] = [*((name, "") for name in _FIRST), *(("rewrites", t) for t in tables)]
        self.run.default = tuple(action for slot in slots for action in pending(slot)) + final
        self.clear.default = tuple(Set(_variable(slot), 0) for slot in self._pending)


def _variable(slot: tuple[str, TableId]) -> Var:
    return Var(f"pending {slot[0]} {slot[1]}".strip(), 24)
