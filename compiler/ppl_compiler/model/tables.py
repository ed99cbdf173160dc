"""Tables of rules: the one form of every firewall, flow table and routing table."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from ppl_compiler.model.actions import NO_ENTRY, Call, Program, flatten
from ppl_compiler.model.fields import (
    DST_IP,
    ETH_TYPE,
    FAMILIES,
    IN_PORT,
    IPV4,
    IPV6,
    IS_IP,
    IS_IPV4,
    IS_WHOLE,
    OUT_PORT,
    Packet,
)
from ppl_compiler.model.source import Source, Span
from ppl_solvers.formula import TRUE, And, Formula, In, all_of, between, equals
from ppl_solvers.ranges import Range

if TYPE_CHECKING:
    from ppl_compiler.model.findings import Finding, Unchecked
    from ppl_compiler.model.values import Addresses


class Rule(NamedTuple):
    """A rule that a reader makes up has no `id`, and is never shown or reported."""

    id: str
    match: Formula
    actions: Program
    span: Span
    priority: int = 0
    fixed: bool = False
    """Users cannot remove it, so it is shown in traces but never reported as dead."""


def _prefix_of(match: Formula) -> Range | None:
    if type(match) is And and len(match.operands) == 2:
        family, test = match.operands
        if type(test) is In and test.var == DST_IP and family == IS_IPV4 and len(test.ranges) == 1:
            first, last = test.ranges[0]
            return test.ranges[0] if not (first | last - first + 1) & last - first else None
    return (0, DST_IP.top) if match == IS_IPV4 else None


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
        self._indexed: list[Rule] = []
        self._by_prefix: dict[Range | None, list[int]] = {}

    @cached_property
    def rules(self) -> list[Rule]:
        return []

    def candidates(self, packet: Packet) -> Sequence[Rule]:
        """The rules to try on the packet, in order."""
        address, by_prefix = packet.get(DST_IP, 0), self.by_prefix()
        prefixes = ((address >> free << free, address | (1 << free) - 1) for free in range(DST_IP.width + 1))
        return [self.rules[index] for index in sorted(i for key in (None, *prefixes) for i in by_prefix.get(key, ()))]

    def by_prefix(self) -> dict[Range | None, list[int]]:
        """The indices of the rules that match an IPv4 destination alone, by that prefix; the others are under None."""
        if self._indexed != self.rules:
            self._indexed, self._by_prefix = list(self.rules), {}
            for index, rule in enumerate(self.rules):
                self._by_prefix.setdefault(_prefix_of(rule.match), []).append(index)
        return self._by_prefix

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
"""First and last address, metric, actions and line. A plain tuple, as there may be millions."""


class RoutingTable(Table):
    """Longest prefix wins, then the lowest metric, then the first line. A route's id is `name:line`."""

    def __init__(self, name: str, source: Source, default: Program = (NO_ENTRY,)) -> None:
        super().__init__(name, "priority", default, Span(source, source.first_line))
        self.source = source
        self.routes: dict[int, list[Route]] = {4: [], 6: []}
        self.place: Callable[[int], Span] = partial(Span, source)
        """Where the route with this last item is written."""

    @property
    def size(self) -> int:
        return sum(map(len, self.routes.values()))

    def relocate(self, moved: Callable[[Span], Span]) -> None:
        place = self.place
        self.span, self.place = self.span and moved(self.span), lambda line: moved(place(line))

    @cached_property
    def rules(self) -> list[Rule]:
        routes = [(version, route) for version, routes in self.routes.items() for route in routes]
        routes.sort(key=lambda item: (item[1][1] - item[1][0], item[1][2], item[1][4]))
        return [self.rule(version, route, -rank) for rank, (version, route) in enumerate(routes)]

    def rule(self, version: int, route: Route, priority: int = 0) -> Rule:
        first, last, _, actions, line = route
        match = all_of(FAMILIES[version].test, between(FAMILIES[version].dst, first, last))
        return Rule(f"{self.name}:{line}", match, actions, self.place(line), priority)

    @cached_property
    def runs(self) -> dict[int, tuple[list[int], list[Route | None]]]:
        """For each IP version, the addresses where the winning route changes, and the winner from each on."""
        return {version: _sweep(routes, FAMILIES[version].dst.top) for version, routes in self.routes.items()}

    def candidates(self, packet: Packet) -> Sequence[Rule]:
        version = {IPV4: 4, IPV6: 6}.get(packet.get(ETH_TYPE, 0))
        if version is None:
            return ()
        starts, winners = self.runs[version]
        route = winners[bisect_right(starts, packet.get(FAMILIES[version].dst, 0)) - 1]
        return () if route is None else (self.rule(version, route),)

    def programs(self) -> set[Program]:
        shared = {id(route[3]): route[3] for routes in self.routes.values() for route in routes}
        return {self.default, *shared.values()}


def _sweep(routes: list[Route], top: int) -> tuple[list[int], list[Route | None]]:
    winners: dict[int, Route | None] = {0: None}
    around: list[Route | None] = [None]  # prefixes nest, so those that hold the current address form a stack
    beyond: Route = (top + 1, top + 1, 0, (), 0)
    for route in [*sorted(routes, key=lambda r: (r[0], -r[1], r[2], r[4])), beyond]:
        while (inner := around[-1]) and inner[1] < route[0]:
            around.pop()
            winners[inner[1] + 1] = around[-1]
        if not inner or inner[0] != route[0] or inner[1] != route[1]:
            around.append(route)
            winners[route[0]] = route
    del winners[top + 1]
    return list(winners), list(winners.values())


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
