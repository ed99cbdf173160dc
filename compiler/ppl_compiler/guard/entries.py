"""Flows, groups and routes in one form: the destinations that each may match, and roughly what it does.

All destinations lie on one line of numbers: IPv4, one point for all that is not IP, and IPv6.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from ppl_compiler.model import actions as a
from ppl_compiler.model import fields as f
from ppl_compiler.model.source import Span
from ppl_compiler.model.tables import Route
from ppl_compiler.model.values import port_name
from ppl_compiler.readers.openflow.fields import VIRTUAL_PORTS
from ppl_compiler.readers.openflow.flows import Flow, Group, Match, Op, Ops, TableId, nested
from ppl_solvers.formula import FALSE, Formula, Var, all_of, any_of, assign, negate, within
from ppl_solvers.points import bounds
from ppl_solvers.ranges import Range, Ranges, contains, intersect, merge

FAMILY_RANGES: dict[int, Range] = {4: (0, 2**32 - 1), 6: (2**128, 2**129 - 1)}
NOT_IP: Range = 2**32, 2**32
ANYWHERE: Range = 0, 2**129 - 1
EVERYTHING: Ranges = (ANYWHERE,)
_VERSIONS = {f.IPV4: 4, f.IPV6: 6}
_STEERING = {f.DST_IP: 4, f.DST_IP6: 6, f.ETH_TYPE: 0}
"""The fields that say where on the line a packet is."""
_SIMPLE = frozenset(
    ("set_transport", "pop_vlan", "dec_ttl", "dec_mpls_ttl", "meter", "inert", "exit", "clear_actions", "write_actions",
     "clone", "choose")
)  # fmt: skip
_FLOODS = "FLOOD", "ALL", "NORMAL"


class Effect(NamedTuple):
    """All that some actions may do, in no order."""

    actions: Hashable
    outputs: tuple[tuple[str | None, bool], ...]
    """Each port, or None for all, and whether a packet may go back out of the port that it came in by."""
    stages: tuple[Hashable, ...]
    """The tables and groups that run next."""
    targets: Ranges
    """The destinations that may be written."""
    simple: bool
    """Whether `outputs` and `stages` tell the whole way on."""
    drops: bool
    """Whether nothing at all comes of the packet."""
    asks_controller: bool = False
    pushes_tag: bool = False
    reenters: bool = False
    """Whether it runs the first table again, and goes on with what that makes of the packet."""


@dataclass(eq=False, slots=True)
class Entry:
    device: str
    key: Hashable
    """An entry replaces the one of its device with the same key."""
    stage: Hashable
    """Its table or group. A device's first table is known by the device's name."""
    rank: int
    """The lowest that matches wins."""
    prefix: Range
    whole: bool
    """Whether it takes every packet to the prefix."""
    in_port: str | None
    effect: Effect
    item: Flow | Group | tuple[int, Route]
    number: int
    span: Span
    origin: object = None
    """What its owner keeps with it."""

    @property
    def text(self) -> str:
        return self.span.source.line(self.span.line).strip()

    @property
    def id(self) -> str:
        return f"{self.device}:{'group' * isinstance(self.item, Group)}{self.number}"


class Change(NamedTuple):
    """Without an entry, a deletion."""

    device: str
    key: Hashable
    entry: Entry | None = None

    @classmethod
    def adding(cls, entry: Entry) -> "Change":
        return cls(entry.device, entry.key, entry)


def flow_entry(device: str, flow: Flow, number: int, span: Span) -> Entry:
    effect = _effect_of_ops(device, flow.table, flow.actions)
    prefix, whole, in_port = _coverage(flow.match)
    if isinstance(flow.table, str) or any(op.name == "learn" for op in nested(() if effect.simple else flow.actions)):
        prefix, whole = ANYWHERE, False  # it bears on other flows: named tables have no order, and learn adds some
        effect = effect._replace(simple=False)
    stage, whole = _stage(device, flow.table), whole and effect.simple
    return Entry(device, flow.key, stage, -flow.priority, prefix, whole, in_port, effect, flow, number, span)


def group_key(id: int) -> Hashable:
    return "group", id


def group_entry(device: str, group: Group, span: Span) -> Entry:
    effect = _effect_of_ops(device, 0, tuple(op for bucket in group.buckets for op in bucket.actions))
    key, effect = group_key(group.id), effect._replace(actions=group)
    return Entry(device, key, (device, key), 0, ANYWHERE, True, None, effect, group, group.id, span)


def route_entry(device: str, version: int, route: Route, span: Span) -> Entry:
    first, last, metric, program, number = route
    offset = FAMILY_RANGES[version][0]
    prefix, rank = (offset + first, offset + last), (last - first << 33) + metric
    effect = _effect_of_program(program)
    return Entry(device, (prefix, metric), device, rank, prefix, True, None, effect, (version, route), number, span)


def _stage(device: str, table: TableId) -> Hashable:
    return (device, table) if table else device


def _coverage(match: Match) -> tuple[Range, bool, str | None]:
    prefix, whole, in_port, family = ANYWHERE, True, None, None
    for var, value, mask in match:
        if var == f.ETH_TYPE and mask == var.top:
            family = _VERSIONS.get(value)
            prefix, whole = FAMILY_RANGES[family] if family else NOT_IP, whole and bool(family)
        elif family and var == f.FAMILIES[family].dst:
            prefix = _around(family, value, mask)
            whole &= prefix[1] - prefix[0] == var.top ^ mask
        else:
            whole = False
            in_port = port_name(value) if var == f.IN_PORT else in_port
    return prefix, whole, in_port


def _around(version: int, value: int, mask: int) -> Range:
    """The smallest prefix that holds the addresses with these bits."""
    free = (1 << (f.FAMILIES[version].dst.top & ~mask).bit_length()) - 1
    first = FAMILY_RANGES[version][0] + (value & ~free)
    return first, first + free


def _written(var: Var, value: int, mask: int) -> Ranges:
    if var not in _STEERING:
        return ()
    return (_around(_STEERING[var], value, mask),) if _STEERING[var] else EVERYTHING


@lru_cache(2**14)
def _effect_of_ops(device: str, table: TableId, ops: Ops) -> Effect:
    outputs: list[tuple[str | None, bool]] = []
    stages: list[Hashable] = []
    targets: list[Range] = []
    simple = True
    for op in nested(ops):
        whole: tuple[Any, ...] = op.name, *op.args
        match whole:
            case "output", port if port in _FLOODS or port not in VIRTUAL_PORTS:
                outputs.append((None if port in _FLOODS else port, False))
            case "output", port:
                simple &= port in ("CONTROLLER", "NONE")
            case "group", id:
                stages.append((device, group_key(id)))
            case ("goto", target) | ("resubmit", None, target):
                stages.append(_stage(device, table if target is None else target))
            case "set", terms:
                targets += [part for term in terms for part in _written(*term)]
                simple &= all(var != f.IN_PORT for var, _, _ in terms)
            case "push_vlan", *_:
                targets.append(NOT_IP)  # to a switch, a packet with two tags is none
            case name, *_ if name not in _SIMPLE:
                targets.append(ANYWHERE)
    every = list(nested(ops))
    return Effect(
        ops,
        tuple(outputs),
        tuple(stages),
        merge(targets),
        simple and not targets,
        drops=not ops,
        asks_controller=Op("output", ("CONTROLLER",)) in every,
        pushes_tag=any(op.name == "push_vlan" for op in every),
        reenters=any(op.name == "resubmit" and not (table if op.args[1] is None else op.args[1]) for op in every),
    )


@lru_cache(2**14)
def _effect_of_program(program: a.Program) -> Effect:
    actions = list(a.flatten(program))
    outputs = tuple((str(action.port), action.back) for action in actions if isinstance(action, a.Output))
    simple = not any(isinstance(action, a.Call) or is_unknown(action) for action in actions)
    return Effect(program, outputs, (), (), simple, drops=program == (a.DROP,))


def is_unknown(action: a.Action) -> bool:
    return isinstance(action, a.End) and action.outcome in ("unknown", "loop")


def targets_of(program: a.Program) -> Iterator[Range]:
    """The destinations that a firewall's actions may write."""
    for action in a.flatten(program):
        match action:
            case a.Set(field, value, mask):
                yield from _written(field, value, mask)
            case a.Copy(_, field) | a.Pick(field):
                yield from _written(field, 0, 0)


def destinations_of(formula: Formula) -> Ranges:
    """Holds the destination of each packet for which the formula may hold."""
    parts = [] if _only_ip(formula) else [NOT_IP]
    for eth_type, version in _VERSIONS.items():
        if (rest := assign(formula, {f.ETH_TYPE: eth_type})) is not FALSE:
            offset, var = FAMILY_RANGES[version][0], f.FAMILIES[version].dst
            parts += [(offset + low, offset + high) for low, high in bounds(rest).get(var, ((0, var.top),))]
    return merge(parts)


def _only_ip(formula: Formula) -> bool:
    return all(low == high and low in _VERSIONS for low, high in bounds(formula).get(f.ETH_TYPE, ((0, 1),)))


def packets_to(destinations: Ranges) -> Formula:
    parts = [negate(f.IS_IP)] if contains(destinations, NOT_IP[0]) else []
    for version, (offset, last) in FAMILY_RANGES.items():
        ranges = [(low - offset, high - offset) for low, high in intersect(destinations, ((offset, last),))]
        parts.append(all_of(f.FAMILIES[version].test, within(f.FAMILIES[version].dst, ranges)))
    return any_of(*parts)
