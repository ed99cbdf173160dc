"""Tables of rules: the one form of every firewall, flow table and routing table."""

from __future__ import annotations

from bisect import insort
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import inf
from operator import itemgetter
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from ppl_compiler.model.actions import NO_ENTRY, Call, Program, flatten
from ppl_compiler.model.fields import ETH_TYPE, FAMILIES, IN_PORT, IPV4, IPV6, IS_IP, IS_WHOLE, OUT_PORT, Packet
from ppl_compiler.model.source import Source, Span
from ppl_solvers.formula import TRUE, Formula, Var, all_of, between, equals
from ppl_solvers.ranges import Range

if TYPE_CHECKING:
    from ppl_compiler.model.findings import Finding, Unchecked
    from ppl_compiler.model.values import Addresses

_VERSIONS = {IPV4: 4, IPV6: 6}


class Rule(NamedTuple):
    """A rule that a reader makes up has no `id`, and is never shown or reported."""

    id: str
    match: Formula
    actions: Program
    span: Span
    priority: int = 0
    fixed: bool = False
    """Users cannot remove it, so it is shown in traces but never reported as dead."""


class Table:
    """The rules are in the order in which they are tried. Tables compare by identity, as they may call each other.

    In a "list", a packet goes on to the next rule unless the actions end it, accept it or return; `default` runs for
    what returns or reaches the end. In a "priority" table one rule runs, any of the highest priority that match, and
    `default` runs when none does. A "set" is a list whose order the user does not control, such as a security group.
    """

    def __init__(
        self,
        name: str,
        kind: Literal["list", "set", "priority"] = "list",
        default: Program = (),
        span: Span | None = None,
    ) -> None:
        self.name, self.kind, self.default, self.span = name, kind, default, span

    @cached_property
    def rules(self) -> list[Rule]:
        return []

    def candidates(self, packet: Packet) -> Sequence[Rule]:
        """The rules to try on the packet, in order."""
        return self.rules

    def programs(self) -> set[Program]:
        return {self.default, *{id(rule.actions): rule.actions for rule in self.rules}.values()}

    @property
    def size(self) -> int:
        """How many rules there are, without making them."""
        return len(self.rules)

    def relocate(self, moved: Callable[[Span], Span]) -> None:
        self.span = self.span and moved(self.span)
        self.rules[:] = [rule._replace(span=moved(rule.span)) for rule in self.rules]

    def __repr__(self) -> str:
        return f"Table({self.name!r})"


Route: TypeAlias = tuple[int, int, int, Program, int]
"""A prefix's first and last address, a metric, actions and a number. A plain tuple, as there may be millions."""


class PrefixTable(Table):
    """Holds the entries that match a destination prefix alone as routes, and makes rules of them only on demand.

    The routes must not change once the table has been used.
    """

    def __init__(self, name: str, default: Program, owner: str) -> None:
        super().__init__(name, "priority", default)
        self.owner = owner
        self.place: Callable[[int], Span] = dict[int, Span]().__getitem__
        """The rule of a route has the id `owner:number`, and the span `place(number)`."""
        self.routes: dict[int, list[Route]] = {4: [], 6: []}
        self.families = FAMILIES
        self.others: list[Rule] = []
        """The entries that are no routes, in order."""

    @property
    def size(self) -> int:
        return sum(map(len, self.routes.values())) + len(self.others)

    def relocate(self, moved: Callable[[Span], Span]) -> None:
        place = self.place
        self.span, self.place = self.span and moved(self.span), lambda number: moved(place(number))
        self.others = [rule._replace(span=moved(rule.span)) for rule in self.others]
        vars(self).pop("rules", None)

    def rule(self, version: int, route: Route, priority: int = 0) -> Rule:
        first, last, _, actions, number = route
        family = self.families[version]
        match = all_of(family.test, between(family.dst, first, last))
        return Rule(f"{self.owner}:{number}", match, actions, self.place(number), priority)

    def programs(self) -> set[Program]:
        return {self.default, *self._routed, *{id(rule.actions): rule.actions for rule in self.others}.values()}

    @cached_property
    def _routed(self) -> list[Program]:
        return list({id(route[3]): route[3] for routes in self.routes.values() for route in routes}.values())

    def holding(self, packet: Packet) -> Iterator[tuple[int, list[Route]]]:
        """The packet's IP version with the routes of each prefix that holds its destination, the longest first."""
        if version := _VERSIONS.get(packet.get(ETH_TYPE, 0)):
            address, (by_prefix, host_bits) = packet.get(FAMILIES[version].dst, 0), self._index[version]
            for free in host_bits:
                if routes := by_prefix.get((address & ~free, address | free)):
                    yield version, routes

    @cached_property
    def _index(self) -> dict[int, tuple[dict[Range, list[Route]], list[int]]]:
        index = {}
        for version, routes in self.routes.items():
            by_prefix: dict[Range, list[Route]] = {}
            for route in routes:
                by_prefix.setdefault(route[:2], []).append(route)
            index[version] = by_prefix, sorted({last - first for first, last in by_prefix})
        return index


class RoutingTable(PrefixTable):
    """Longest prefix wins, then the lowest metric, then the first line. A route's number is its line."""

    def __init__(self, name: str, source: Source, default: Program = (NO_ENTRY,)) -> None:
        super().__init__(name, default, name)
        self.source, self.span, self.place = source, Span(source, source.first_line), partial(Span, source)

    @cached_property
    def rules(self) -> list[Rule]:
        routes = [(version, route) for version, routes in self.routes.items() for route in routes]
        routes.sort(key=lambda item: (item[1][1] - item[1][0], item[1][2], item[1][4]))
        return [self.rule(version, route, -rank) for rank, (version, route) in enumerate(routes)]

    def candidates(self, packet: Packet) -> Sequence[Rule]:
        for version, routes in self.holding(packet):
            return (self.rule(version, min(routes, key=itemgetter(2, 4))),)
        return ()


class FlowTable(PrefixTable):
    """A switch's table. Its routes are IPv4's: the metric is the negated priority, and the number the flow's."""

    _made: list[Rule] | None = None

    @cached_property
    def rules(self) -> list[Rule]:
        self._made = self.with_others(self.routes[4]) if self.routes[4] else self.others
        return self._made

    def with_others(self, routes: list[Route]) -> list[Rule]:
        """The rules of these routes and the other rules, in order."""
        return sorted([*self.others, *(self.rule(4, route, -route[2]) for route in routes)], key=_flow_order)

    def candidates(self, packet: Packet) -> Sequence[Rule]:
        if vars(self).get("rules", self._made) is not self._made:  # the caller has put its own choice in their place
            return self.rules
        rules = list(self.others)
        for version, routes in self.holding(packet):
            for route in routes:
                insort(rules, self.rule(version, route, -route[2]), key=_flow_order)
        return rules


def _flow_order(rule: Rule) -> tuple[int, float]:
    return -rule.priority, int(rule.id.rpartition(":")[2]) if rule.id else inf


def reachable_tables(*programs: Program) -> Iterator[Table]:
    """Each table that the programs call, directly or not, once and in no fixed order."""
    seen: set[Table] = set()
    pending = list(programs)
    while pending:
        for action in flatten(pending.pop()):
            if isinstance(action, Call) and action.table not in seen:
                seen.add(action.table)
                pending += action.table.programs()
                yield action.table


Hook = Literal["prerouting", "input", "forward", "output", "postrouting"]
DNAT, REDIRECTED, ROUTE_AGAIN = Var("dnat", 1), Var("redirected", 1), Var("route again", 1)
"""A hook sets these: it has translated the destination, to the device itself, or has changed it in a route chain."""
UNFOLLOWED = Var("steered or rewritten", 1)
"""A filter sets this where its verdict is known, but not where the packet then goes, or with what header."""


class Attachment(NamedTuple):
    """A whole configuration's own binding of one of its lists to an interface."""

    port: str | None
    """None for every port of a host that it is bound to."""
    direction: Literal["in", "out"]
    program: Program


class Entry(NamedTuple):
    """One way through a rule set by itself: the packets that take it, and what they run."""

    program: Program
    packets: Formula = TRUE


@dataclass
class RuleSet:
    """What a reader makes of one file or inline block."""

    name: str
    kind: Literal["firewall", "flows", "routes"]
    format: str
    source: Source
    tables: list[Table]
    """The tables that the user wrote, in the file's order."""
    lists: dict[str, Program] = field(default_factory=dict)
    """Programs that stand alone, by name: each access list, or the one start of a flow or routing table."""
    hooks: dict[Hook, Program] = field(default_factory=dict)
    """For a host firewall such as netfilter: the stages at each hook, in order."""
    attachments: list[Attachment] = field(default_factory=list)
    packets: Formula = field(default_factory=lambda: all_of(IS_IP, IS_WHOLE))
    """The packets over which its rules are judged. A firewall lets packets of another IP version pass."""
    ports: dict[str, Span] = field(default_factory=dict)
    """The ports that its rules name, each with its first place."""
    addresses: dict[str, list[Addresses]] = field(default_factory=dict)
    """The device's own addresses, by port."""
    remarks: list[Finding | Unchecked] = field(default_factory=list)
    """What the reader itself noticed: suspicious matches, and all that it does not model."""
    sources: list[Source] = field(default_factory=list)
    """The files that it includes."""
    doubts: Program = ()
    """Stands for the features that are left out. It runs first on a device that the whole configuration is bound to."""
    pushes_tags: bool = False
    reads_tags: bool = False
    """Whether its flows name VLANs, and so themselves tell a packet with two tags from others."""
    held: object = None
    """A reader's own record of the entries, for whoever changes them."""

    @property
    def entries(self) -> dict[str, Entry]:
        """Every way through, by the name that `--chain` takes."""
        entries = {name: Entry(program) for name, program in self.lists.items()}
        if self.hooks:
            before, after = self.hooks.get("prerouting", ()), self.hooks.get("postrouting", ())
            entries["INPUT"] = Entry(before + self.hooks.get("input", ()), equals(OUT_PORT, 0))
            entries["FORWARD"] = Entry(before + self.hooks.get("forward", ()) + after)
            entries["OUTPUT"] = Entry(self.hooks.get("output", ()) + after, equals(IN_PORT, 0))
        return entries
