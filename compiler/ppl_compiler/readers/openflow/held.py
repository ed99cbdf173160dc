"""The flows and groups that a switch holds."""

from collections import defaultdict
from itertools import chain
from typing import TypeAlias

from ppl_compiler.model import fields as f
from ppl_compiler.model.source import Source, Span
from ppl_compiler.readers.openflow.flows import Flow, FlowKey, Group, Match, TableId, Term
from ppl_compiler.readers.openflow.settings import Settings
from ppl_solvers.ranges import Range

INTERNAL_TABLE = 254
IPV4: Term = f.ETH_TYPE, f.IPV4, 0xFFFF
Entry: TypeAlias = tuple[int, Flow, Span]
"""A flow with its ordinal and its place. Flow 0 comes with a new bridge, and has no line to remove."""
Routed: TypeAlias = tuple[int, Flow, Range, Span | tuple[Source, int]]
"""A flow that matches an IPv4 prefix alone: its ordinal, a flow that differs at most in that, the prefix, its place.

Plain tuples, as there may be millions.
"""


class Switch:
    """Takes changes as a switch does: a flow replaces the one with the same table, priority and match."""

    def __init__(self) -> None:
        self.whole: dict[FlowKey, Entry] = {}
        self.routed: dict[TableId, dict[tuple[Range, int], Routed]] = defaultdict(dict)
        """By table, then by prefix and priority."""
        self.groups: dict[int, tuple[Group, Span]] = {}
        self.settings = Settings()
        self.added = 0

    def add(self, entry: Flow | Group, span: Span) -> None:
        if isinstance(entry, Group):
            self.groups[entry.id] = entry, span
        elif entry.table != INTERNAL_TABLE:
            self.added += 1
            self.put(self.added, entry, span)

    def put(self, number: int, flow: Flow, span: Span) -> None:
        if prefix := prefix_of(flow.match):
            self.routed[flow.table][prefix, flow.priority] = number, flow, prefix, span
        else:
            self.whole[flow[:3]] = number, flow, span

    def entries(self) -> list[Entry]:
        """Every flow, in the order of their ordinals."""
        routed = chain.from_iterable(flows.values() for flows in self.routed.values())
        return sorted([*self.whole.values(), *map(unpacked, routed)])


def prefix_of(match: Match) -> Range | None:
    """The destinations of a match that tests nothing else."""
    if len(match) == 2 and match[1][0] is f.DST_IP and match[0] == IPV4:
        _, first, mask = match[1]
        free = mask ^ 0xFFFFFFFF
        return None if free & free + 1 else (first, first | free)
    return (0, 0xFFFFFFFF) if match == (IPV4,) else None


def destination(prefix: Range) -> Match:
    first, last = prefix
    mask = first ^ last ^ 0xFFFFFFFF
    return ((f.DST_IP, first, mask),) if mask else ()


def unpacked(routed: Routed) -> Entry:
    number, (table, priority, _, actions, ignored), prefix, place = routed
    return number, Flow(table, priority, (IPV4, *destination(prefix)), actions, ignored), Span(*place)
