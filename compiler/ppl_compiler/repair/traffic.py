"""The packets of a fault, cut down to what one entry can match."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_solvers.formula import Formula, Point, Var, all_of, any_of, between, equals, holds, variables
from ppl_solvers.layout import Layout
from ppl_solvers.ranges import Range
from ppl_solvers.sets import Set, Sets

_NODES = 2**20
_ADDRESSES = f.DST_IP, f.DST_IP6, f.SRC_IP, f.SRC_IP6
_PORTS = f.DST_PORT, f.SRC_PORT
MATCHED = f.ETH_TYPE, *_ADDRESSES, f.PROTOCOL, *_PORTS

Bounds = Mapping[Var, Range]
"""A prefix for an address, one value for the type and the protocol, and a range for a port."""


class Match(NamedTuple):
    bounds: Bounds
    in_port: str | None = None

    def value(self, var: Var) -> int | None:
        low, high = self.bounds.get(var, (0, var.top))
        return low if low == high else None


class Packets:
    """Sets of some formulas, and of those made from their tests and from `Bounds`."""

    def __init__(self, formulas: Iterable[Formula]) -> None:
        layout, formulas = Layout(), list(formulas)
        layout.add(*formulas)
        self.sets = Sets(layout, f.FIELDS, _NODES)
        self._others = frozenset(variables(*formulas)).difference(MATCHED)

    def flows(self, formula: Formula) -> Set:
        """Whatever the fields besides addresses, protocol and ports."""
        return self.sets.exists(self.sets.of(formula), self._others)


def meet(one: Formula, other: Formula) -> bool:
    return one == other or Packets([one, other]).sets.of(all_of(one, other)).satisfiable()


def boxes_around(traffic: Formula, packet: Point) -> list[Bounds]:
    """The least box that holds all of the traffic, and a wide one inside it that holds the packet."""
    point = {var: packet.get(var, 0) for var in MATCHED if _has(packet, var)}
    blocks = {var: _blocks(var, value) for var, value in point.items()}
    tests = {var: [between(var, *block) for block in each] for var, each in blocks.items()}
    packets = Packets([traffic, *(test for each in tests.values() for test in each)])
    sets, flows = packets.sets, packets.flows(traffic)
    family = flows & sets.of(equals(f.ETH_TYPE, point[f.ETH_TYPE]))
    hull = {}
    for var in point:
        within = flows if var is f.ETH_TYPE else family
        hull[var] = next(
            b for b, t in zip(blocks[var], tests[var], strict=True) if not (within & ~sets.of(t)).satisfiable()
        )
    inner = {var: each[0] for var, each in blocks.items()}
    for var in reversed(point):
        for block in blocks[var][1:] if var is not f.ETH_TYPE else ():
            box = all_of(*(between(v, *b) for v, b in (inner | {var: block}).items()))
            if (sets.of(box) & ~flows).satisfiable():
                break
            inner[var] = block
    typed = hull | {f.ETH_TYPE: inner[f.ETH_TYPE]}
    return [_consistent(box) for box in (typed, hull, inner)]


def _has(packet: Point, var: Var) -> bool:
    return bool(holds(f.FIELDS[var].present, packet))


def _blocks(var: Var, value: int) -> list[Range]:
    """The blocks that hold the value, from itself to everything."""
    frees = range(var.width + 1) if var in _ADDRESSES + _PORTS else (0, var.width)
    return [(value >> free << free, value | (1 << free) - 1) for free in frees]


def _consistent(box: Bounds) -> Bounds:
    """A field counts only with the type or protocol that has it."""
    named = {var: block for var, block in box.items() if block != (0, var.top)}
    if f.ETH_TYPE not in named:
        return {}
    return {var: block for var, block in named.items() if var not in _PORTS or f.PROTOCOL in named}


def outside(changed: Iterable[Formula], faulty: Iterable[Formula]) -> int:
    """How many of the changes touch flows that have no fault."""
    changed, known = list(changed), any_of(*faulty)
    packets = Packets([*changed, known])
    return sum((packets.flows(traffic) & ~packets.flows(known)).satisfiable() for traffic in changed)
