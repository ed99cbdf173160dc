"""`ct`. Tracking finds the state that the packet has in the model, so a flow for replies takes no opening packet."""

from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Assume, Choose, If, Pick, Program, Set, unknown
from ppl_compiler.readers.openflow.fields import CT_FLAGS, CT_LABEL, CT_STATE, CT_ZONE
from ppl_compiler.readers.openflow.flows import Term
from ppl_solvers.formula import Formula, Maybe, Var, all_of, any_of, equals, masked, negate, one_of
from ppl_solvers.ranges import Range

VARIABLES = CT_STATE, CT_ZONE, f.CT_MARK, CT_LABEL
_TRACKED = Var("ct tracked", 1)
_TRANSLATED = {"src": Var("ct snat", 1), "dst": Var("ct dnat", 1)}
_IS_TRACKED, _IS_UNTRACKED = equals(_TRACKED, 1), equals(_TRACKED, 0)
CONTINUES = one_of(f.STATE, (f.ESTABLISHED, f.RELATED))
_NEW, _EST, _REL, _RPL, _INV, _TRK, _SNAT, _DNAT = (1 << bit for bit in range(len(CT_FLAGS)))
_STATE_FLAGS = {f.NEW: _NEW, f.ESTABLISHED: _EST, f.RELATED: _REL, f.INVALID: _INV, f.UNTRACKED: _INV}

TRACK: Program = (Assume("ct finds the packet in the state shown, or else new"), Set(_TRACKED, 1))
UNTRACK: Program = (Set(_TRACKED, 0), Set(CT_ZONE, 0))


class Nat(NamedTuple):
    """Without a side, only what the connection already has applies."""

    side: str = ""
    version: int = 4
    addresses: Range | None = None
    ports: Range | None = None


def formula(term: Term) -> Formula:
    """All of these fields read as 0 until the packet has been through `ct`."""
    var, value, mask = term
    if var is CT_STATE:
        tracked = _state(value, mask)
    elif var is CT_LABEL:
        earlier = all_of(CONTINUES, Maybe(f"ct_label={value:#x}/{mask:#x}"))
        tracked = any_of(earlier, all_of(negate(CONTINUES), masked(var, value, mask)))
    else:
        tracked = masked(var, value, mask)
    return all_of(_IS_TRACKED, tracked) if value else any_of(_IS_UNTRACKED, tracked)


def _state(value: int, mask: int) -> Formula:
    plain = mask & ~(_RPL | _SNAT | _DNAT)
    tests = [one_of(f.STATE, (state for state, flag in _STATE_FLAGS.items() if (flag | _TRK) & plain == value & plain))]
    if value & plain & ~_TRK in (_REL | _NEW, _REL | _EST) and (value | ~mask) & _TRK:
        tests = [equals(f.STATE, f.RELATED), Maybe("the packet is of an expected connection, such as FTP data")]
    if mask & _RPL:
        tests.append(equals(f.REPLY, int(bool(value & _RPL))))
    for side, flag in ("src", _SNAT), ("dst", _DNAT):
        if mask & flag:
            translated = any_of(equals(_TRANSLATED[side], 1), all_of(CONTINUES, Maybe(f"ct_state=+{side[0]}nat")))
            tests.append(translated if value & flag else negate(translated))
    return all_of(*tests)


def translate(nat: Nat) -> Program:
    """An opening packet gets the translation that is written here; a later one, that of its connection."""
    fresh: Program = ()
    if nat.side:
        address: Var = getattr(f.FAMILIES[nat.version], nat.side)
        port = f.SRC_PORT if nat.side == "src" else f.DST_PORT
        written = [(var, values) for var, values in ((address, nat.addresses), (port, nat.ports)) if values]
        fresh = tuple(Set(var, low) if low == high else Pick(var, ((low, high),)) for var, (low, high) in written)
        fresh += (Set(_TRANSLATED[nat.side], 1),) if fresh else ()
    earlier = Choose(((), (unknown("the NAT of a connection that is already open is not modelled"),)))
    return (If(CONTINUES, (earlier,), (If(equals(f.STATE, f.NEW), fresh),) if fresh else ()),)
