"""Action sets, which run in a fixed order with one action of each kind, however they were written."""

from collections.abc import Callable

from ppl_compiler.model.actions import Call, Copy, If, Program, Set, unknown
from ppl_compiler.model.tables import Table
from ppl_compiler.readers.openflow.flows import Op, Ops
from ppl_compiler.readers.openflow.headers import by_value
from ppl_solvers.formula import Var, between

_FIRST = ("pop_vlan", "pop_mpls", "push_mpls", "push_vlan", "dec_ttl", "dec_mpls_ttl")
_REWRITES = ("set", "set_transport", "move", "inert", "meter")
_FINAL = ("group", "output", "resubmit", "ct_clear", "ct")
"""Only the first of these that is present runs."""


def _pending(name: str) -> Var:
    return Var(f"pending {name}", 20)


_QUEUE = tuple(_pending(f"rewrites {place}") for place in range(15))
_QUEUED, _NEXT = Var("pending rewrites", 4), _pending("next rewrites")
QUEUE_FULL = unknown(f"an action set that over {len(_QUEUE)} flows add rewrites to is not modelled")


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

    Rewrites add up, so they wait in a queue.
    """

    def __init__(self) -> None:
        self.run, self.clear = Table("action set", "priority"), Table("clear_actions", "priority")
        self._choices: dict[str, dict[Ops, int]] = {}

    def write(self, ops: Ops) -> Program:
        program: Program = ()
        for name, written in sorted(_slots(ops).items()):
            choices = self._choices.setdefault(name, {(): 0})
            choice = choices.setdefault(written, len(choices))
            if name == "rewrites":
                joins = [(Set(place, choice), Set(_QUEUED, size)) for size, place in enumerate(_QUEUE, 1)]
                program += by_value(_QUEUED, [*joins, (QUEUE_FULL,)])
            else:
                program += (Set(_pending(name), choice),)
        return program

    def finish(self, lower: Callable[[Ops], Program]) -> None:
        """Fills `run` and `clear`, once every flow has been lowered."""

        def chosen(name: str, var: Var, otherwise: Program = ()) -> Program:
            return by_value(var, [lower(ops) if ops else otherwise for ops in self._choices.get(name, [()])])

        program = tuple(action for name in _FIRST for action in chosen(name, _pending(name)))
        written = [_pending(name) for name in self._choices if name != "rewrites"]
        if "rewrites" in self._choices:
            rewrite = Call(Table("rewrites of the action set", "priority", chosen("rewrites", _NEXT)))
            program += tuple(
                If(between(_QUEUED, size, len(_QUEUE)), (Copy(place, _NEXT), rewrite))
                for size, place in enumerate(_QUEUE, 1)
            )
            written += [_QUEUED, *_QUEUE]
        final: Program = ()
        for name in reversed(_FINAL):
            final = chosen(name, _pending(name), final)
        self.run.default = program + final
        self.clear.default = tuple(Set(var, 0) for var in written)
