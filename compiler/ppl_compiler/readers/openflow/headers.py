"""Programs that rewrite a packet: fields, tags, labels and the stack."""

from collections.abc import Sequence
from functools import lru_cache

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Copy, End, If, Pick, Program, Set, unknown
from ppl_compiler.readers.openflow.fields import PADDING, cut, width_of
from ppl_compiler.readers.openflow.flows import Bits, Match
from ppl_solvers.formula import Var, all_of, between, equals, negate

STACK_DEPTH = 16
STACK_FULL = unknown(f"a stack of over {STACK_DEPTH} entries is not modelled")
_STACK_SIZE = Var("stack size", 5)
_OUTER, _INNER = f.VLAN_TAGS
_LABEL, _SECOND, _THIRD = f.MPLS_ENTRIES
_BOTTOM = 0x100

HAS_TWO_TAGS = negate(equals(_INNER, 0))
PUSH_VLAN: Program = (
    If(HAS_TWO_TAGS, (End("loop", "it gets more than two VLAN tags"),)),
    Copy(_OUTER, _INNER),
    Set(_OUTER, f.VLAN_PRESENT),
)
POP_VLAN: Program = (Copy(_INNER, _OUTER), Set(_INNER, 0))


def by_value(var: Var, programs: Sequence[Program], first: int = 0) -> Program:
    """Runs the program whose index the variable holds."""
    if len(programs) == 1:
        return programs[0]
    half = len(programs) // 2
    low, high = by_value(var, programs[:half], first), by_value(var, programs[half:], first + half)
    return (If(between(var, 0, first + half - 1), low, high),)


def write(terms: Match) -> Program:
    # A port's name fills more bits than its number, and all of them must go.
    return tuple(
        Set(var, value, -1 if mask == var.top or (var, mask) == (f.IN_PORT, 0xFFFF) else mask)
        for var, value, mask in terms
    )


def move(source: Bits, target: Bits) -> Program:
    program: Program = (Set(f.IN_PORT, 0),) if target == ((f.IN_PORT, 0, 16),) != source else ()
    done = 0
    for target_var, target_offset, size in target:
        offset = target_offset
        for var, source_offset, width in cut(source, done, done + size):
            if width == var.width == target_var.width:
                program += (Copy(var, target_var),)
            elif target_var is not PADDING:
                program += (Copy(var, target_var, source_offset, offset, width),)
            offset += width
        done += size
    return program


def scramble(target: Bits, top: int) -> Program:
    """Writes any value from 0 to `top`."""
    (var, _, width), *others = target
    if width == var.width and not others:
        return (Pick(var, ((0, top),)),)
    spare = Var(f"any {width_of(target)} bits", width_of(target))
    return (Pick(spare, ((0, top),)), *move(((spare, 0, spare.width),), target), Set(spare, 0))


def push_mpls(eth_type: int) -> Program:
    ttl = If(all_of(f.IS_IP, between(f.TTL, 1, 255)), (Copy(f.TTL, _LABEL, width=8),), (Set(_LABEL, 64, 0xFF),))
    first: Program = (
        Set(_LABEL, _BOTTOM),
        If(f.IS_IPV6, (Set(_LABEL, 2 << 12 | _BOTTOM),)),
        If(f.IS_IP, (Copy(f.DSCP, _LABEL, 0, 9, 3),)),
        ttl,
        Set(f.MPLS_DEPTH, 1),
    )
    full = End("loop", "it gets more than three MPLS labels")
    deeper = by_value(
        f.MPLS_DEPTH, [(Set(f.MPLS_DEPTH, 2),), (Set(f.MPLS_DEPTH, 2),), (Set(f.MPLS_DEPTH, 3),), (full,)]
    )
    further = (*deeper, Copy(_SECOND, _THIRD), Copy(_LABEL, _SECOND), Set(_LABEL, 0, _BOTTOM))
    return If(f.IS_MPLS, further, first), Set(f.ETH_TYPE, eth_type)


def pop_mpls(eth_type: int) -> Program:
    shallower = by_value(f.MPLS_DEPTH, [(Set(f.MPLS_DEPTH, depth),) for depth in (0, 0, 1, 2)])
    shift = Copy(_SECOND, _LABEL), Copy(_THIRD, _SECOND), Set(_THIRD, 0)
    return (If(f.IS_MPLS, (*shift, *shallower, Set(f.ETH_TYPE, eth_type))),)


def _slot(depth: int) -> Var:
    return Var(f"stack {depth}", 128)


def _port_slot(depth: int) -> Var:
    return Var(f"stack {depth} port", f.IN_PORT.width)


@lru_cache(1024)
def push(source: Bits) -> Program:
    def at(depth: int) -> Program:
        name = (Copy(f.IN_PORT, _port_slot(depth)),) if source[0][0] is f.IN_PORT else ()
        return *move(source, ((_slot(depth), 0, width_of(source)),)), *name, Set(_STACK_SIZE, depth + 1)

    return by_value(_STACK_SIZE, [*map(at, range(STACK_DEPTH)), (STACK_FULL,)])


@lru_cache(1024)
def pop(target: Bits, port_names: bool) -> Program:
    """With `port_names`, what goes into `in_port` is taken to have come from it."""

    def at(depth: int) -> Program:
        slot, port_slot = _slot(depth), _port_slot(depth)
        named = port_names and target[0][0] is f.IN_PORT
        value = (Copy(port_slot, f.IN_PORT),) if named else move(((slot, 0, width_of(target)),), target)
        return *value, Set(slot, 0), Set(port_slot, 0), Set(_STACK_SIZE, depth)

    return by_value(_STACK_SIZE, [(), *map(at, range(STACK_DEPTH))])
