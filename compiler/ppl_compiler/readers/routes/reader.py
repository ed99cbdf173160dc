"""A Linux router: `ip route`, with `ip addr` and `ip mroute` if they are in the same text."""

import re
from collections.abc import Iterator

from ppl_compiler.model.actions import DROP, TO_SELF, Call, Choose, End, If, Output, Program, unknown
from ppl_compiler.model.fields import FAMILIES, IN_PORT, IS_IP
from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.routes import addressed
from ppl_compiler.model.source import BadInput, Problem, Source, Span
from ppl_compiler.model.tables import RoutingTable, Rule, RuleSet, Table
from ppl_compiler.model.values import Addresses, port_value, show_address
from ppl_compiler.readers import Context
from ppl_compiler.readers.lines import parse_lines
from ppl_compiler.readers.routes.prefixes import prefixes_within
from ppl_compiler.readers.routes.syntax import Address, Interface, Multicast, Prefix, RouteLine, Way, line_parser
from ppl_solvers.formula import TRUE, Formula, Maybe, all_of, equals, negate
from ppl_solvers.ranges import Ranges, merge

EXAMPLE = "a route looks like: 10.2.0.0/16 via 172.16.0.2 dev eth1"
_PROMPT = re.compile(r"\s*(?:#|//|$|\S*(?: \S+\])?[$#%>](?:\s|$)|(?:sudo +)?ip(?!.* (?:add|append|replace) )\s)")
_CONTENT = re.compile(r"\d\.\d+[./]|::|\b(?:default|via|dev)\b|^\d+: ", re.IGNORECASE)
_LOCAL_METRIC = -1
_MULTICAST: dict[int, Prefix] = {4: (4, 224 << 24, (240 << 24) - 1), 6: (6, 255 << 120, 2**128 - 1)}
_NEVER_FORWARDED: tuple[Prefix, ...] = (4, 127 << 24, 2**31 - 1), (6, 1, 1), (6, 0xFE80 << 112, (0xFEC0 << 112) - 1)


def read(source: Source, context: Context) -> RuleSet:
    return _read(source, context.name, context.destinations(source))


def _read(source: Source, name: str, needed: Ranges | None) -> RuleSet:
    router = _Router(source, name)
    for number, line in parse_lines(source, router.unfamiliar_lines(needed), line_parser(), EXAMPLE):
        match line:
            case RouteLine():
                router.add_route(number, line)
            case Way():
                router.add_nexthop(number, line)
            case Multicast():
                router.add_multicast(number, line)
            case Interface():
                router.add_interface(number, line)
    if needed is not None:
        if any(way.via and not way.dev for _, route in router.postponed.values() for way in (route, *route.nexthops)):
            return _read(source, name, None)  # any route may be the one that leads to a gateway
        source.text = "\n".join(router.lines)
    return router.finish()


def _inside(inner: Prefix, outer: Prefix) -> bool:
    return inner[0] == outer[0] and outer[1] <= inner[1] and inner[2] <= outer[2]


def _to(prefixes: list[Prefix]) -> Formula:
    by_version = {version: merge(prefix[1:] for prefix in prefixes if prefix[0] == version) for version in FAMILIES}
    return addressed(by_version, "dst")


class _Router:
    def __init__(self, source: Source, name: str) -> None:
        self.source, self.name = source, name
        self.lines = source.text.split("\n")
        self.table = RoutingTable(name, source)
        self.rules = RuleSet(
            name, "routes", "routes", source, [self.table], {"main": (Call(self.table),)}, packets=IS_IP
        )
        self.familiar: dict[str, tuple[int, Program]] = {}
        """The metric and actions of each text that has followed a destination."""
        self.programs: dict[Program, Program] = {}
        self.postponed: dict[int, RouteLine] = {}
        """By line, the routes that need the rest of the text."""
        self.own: dict[Address, int] = {}
        self.subnets: dict[int, RouteLine] = {}
        self.multicast = Table(f"{name} multicast", "priority", (DROP,))
        self.interface: str | None = None
        self.problems: list[Problem] = []

    def unfamiliar_lines(self, needed: Ranges | None) -> Iterator[tuple[int, str]]:
        """Adds each IPv4 route that differs from an earlier one only in its prefix, and gives the other lines.

        Such a route is blanked instead if it is not needed, so that not even its text is held.
        """
        familiar, add, started = self.familiar.get, self.table.routes[4].append, False
        prefixes, lines, first_line = prefixes_within(needed), self.lines, self.source.first_line
        for number, line in enumerate(lines, first_line):
            destination, _, rest = line.partition(" ")
            if (known := familiar(rest)) and (prefix := prefixes[destination]) is not None:
                if prefix:
                    add((prefix[0], prefix[1], known[0], known[1], number))
                else:
                    lines[number - first_line] = ""
                continue
            if not _PROMPT.match(line) and (started := started or bool(_CONTENT.search(line))):
                yield number, line

    def add_route(self, number: int, route: RouteLine) -> None:
        prefix, way = route
        if way.src and way.dev and way.on_link and way.table == "main":
            self.add_address(number, way.dev, way.src)
        plain = way.kind == "unicast" and way.table == "main" and not (way.dead or way.unmodelled or way.nexthops)
        if not (plain and way.dev and prefix and prefix[0] == 4):
            self.postponed[number] = route
            return
        metric, program = way.metric or 0, self.program(number, 4, way)
        self.table.routes[4].append((prefix[1], prefix[2], metric, program, number))
        destination, _, rest = self.lines[number - self.source.first_line].partition(" ")
        if destination[:1].isdigit() and "\t" not in destination:
            self.familiar[rest] = metric, program

    def add_nexthop(self, number: int, way: Way) -> None:
        above = next(reversed(self.postponed), 0)
        routes = self.table.routes[4]
        if not above or self.postponed[above].way.dev or (routes and routes[-1][4] > above):
            self.problem(number, "this nexthop has no route above it", "copy the line with its destination too")
            return
        prefix, route = self.postponed[above]
        self.postponed[above] = RouteLine(prefix, route._replace(nexthops=(*route.nexthops, way)))

    def add_interface(self, number: int, interface: Interface) -> None:
        self.interface = interface.name or self.interface
        for address, subnet in interface.addresses:
            if self.interface is None:
                self.problem(number, "this address has no interface above it", "copy all that ip addr prints")
            else:
                self.add_address(number, self.interface, address)
                self.subnets.setdefault(number, RouteLine(subnet, Way(dev=self.interface, on_link=True)))

    def add_address(self, number: int, port: str, address: Address) -> None:
        version, value = address
        own = Addresses(version, value, FAMILIES[version].dst.top)
        if own not in self.rules.addresses.get(port, ()) and not _inside((version, value, value), _NEVER_FORWARDED[0]):
            self.rules.addresses.setdefault(port, []).append(own)
            self.own.setdefault(address, number)

    def add_multicast(self, number: int, route: Multicast) -> None:
        (version, sender), (_, group) = route.source, route.group
        if route.incoming == "unresolved":
            return
        family, span = FAMILIES[version], Span(self.source, number)
        self.rules.ports.setdefault(route.incoming, span)
        actions: Program = ()
        for outgoing in route.outgoing:
            port, _, threshold = outgoing.partition("(")
            self.rules.ports.setdefault(port, span)
            output = Output(port, back=bool(sender))
            actions += (If(Maybe(f"the TTL passes {outgoing}"), (output,)) if threshold else output,)
            if threshold:
                self.unchecked(number, "a TTL threshold")
        ends = (equals(var, value) if value else TRUE for var, value in ((family.src, sender), (family.dst, group)))
        arrival = equals(IN_PORT, port_value(route.incoming))
        test = all_of(family.test, *ends)
        rank = bool(sender) + bool(group)
        self.multicast.rules.append(Rule(f"{self.name}:{number}", test, (If(arrival, actions),), span, rank))

    def finish(self) -> RuleSet:
        routes = self.table.routes
        if not self.postponed and not routes[4]:
            self.postponed = self.subnets  # `ip addr` alone still implies the connected routes
        only_ipv6 = not routes[4] and {r.prefix[0] for r in self.postponed.values() if r.prefix} == {6}
        local = [((version, value, value), number) for (version, value), number in self.own.items()]
        elsewhere: list[Prefix] = []
        # Routes with a port come first, as the others look their gateway up among them.
        for number, (prefix, way) in sorted(self.postponed.items(), key=lambda item: not item[1].way.dev):
            if prefix is None:
                told = next((w.version or w.via[0] for w in (way, *way.nexthops) if w.via), way.version)
                version = told or (6 if only_ipv6 else 4)
                prefix = version, 0, FAMILIES[version].dst.top
            if way.kind in ("local", "broadcast", "anycast") and way.table in ("main", "local"):
                local.append((prefix, number))
                if way.kind == "local" and way.dev and prefix[1] == prefix[2]:
                    self.add_address(number, way.dev, (prefix[0], prefix[1]))
            elif way.table in ("main", "local"):
                self.add(number, prefix, way)
            elif way.table != "unspec":
                self.unchecked(number, f"table {way.table}, which only ip rule can select,")
                elsewhere.append(prefix)
        self.add_local(local)
        if elsewhere:
            self.doubt(elsewhere, [prefix for prefix, _ in local])
        self.multicast.rules.sort(key=lambda rule: -rule.priority)
        for version, first, last in _MULTICAST.values() if self.multicast.rules else ():
            routes[version].append(
                (first, last, _LOCAL_METRIC, (Call(self.multicast),), self.multicast.rules[0].span.line)
            )
        if self.problems:
            raise BadInput(*sorted(self.problems, key=lambda problem: problem.span.line if problem.span else 0))
        return self.rules

    def add(self, number: int, prefix: Prefix, way: Way) -> None:
        if way.dead or (way.nexthops and all(nexthop.dead for nexthop in way.nexthops)):
            return
        version, first, last = prefix
        program = self.program(number, version, way)
        if any(_inside(prefix, kept) for kept in _NEVER_FORWARDED):
            program = self.shared((DROP,))
        metric = way.metric if way.metric is not None else 1024 if version == 6 else 0
        self.table.routes[version].append((first, last, metric, program, number))

    def doubt(self, elsewhere: list[Prefix], local: list[Prefix]) -> None:
        """An ip rule comes after the local table, and may go by marks or anything else."""
        selected = all_of(_to(elsewhere), negate(_to(local)), Maybe("an ip rule's choice of another table"))
        unsure = If(selected, (unknown("a table that only ip rule can select is not modelled"),))
        self.rules.lists["main"] = (unsure, *self.rules.lists["main"])

    def add_local(self, local: list[tuple[Prefix, int]]) -> None:
        """The local table is consulted first, so it hides the longer prefixes of the main one too."""
        routes = self.table.routes
        for (version, first, last), _ in local:
            if first != last:
                routes[version] = [route for route in routes[version] if not first <= route[0] <= route[1] <= last]
        for prefix, number in local:
            martian = any(_inside(prefix, loopback) for loopback in _NEVER_FORWARDED[:2])
            program = self.shared((DROP if martian else TO_SELF,))
            routes[prefix[0]].append((prefix[1], prefix[2], _LOCAL_METRIC, program, number))

    def program(self, number: int, version: int, way: Way) -> Program:
        if way.unmodelled:
            return self.unchecked(number, way.unmodelled)
        if way.kind != "unicast" or way.dev == "lo":
            return self.shared((DROP,))
        if way.nexthops:
            live = [nexthop for nexthop in way.nexthops if not nexthop.dead]
            branches = tuple(dict.fromkeys(self.program(number, version, nexthop) for nexthop in live))
            return self.shared((Choose(branches),) if len(branches) > 1 else branches[0])
        port = way.dev or (way.via and self.port_towards(way.via))
        if not port:
            if way.via:
                gateway = show_address(way.via[1], FAMILIES[way.via[0]].dst.width)
                self.problem(number, f"no route says which port leads to {gateway}", "add `dev PORT` to this line")
            elif "nhid" in self.lines[number - self.source.first_line]:
                return self.unchecked(number, "a next hop that is only named by nhid")
            else:
                self.problem(number, "this route has no via, dev or nexthop", EXAMPLE)
            return ()
        self.rules.ports.setdefault(port, Span(self.source, number))
        if way.linkdown:
            return self.shared((End("dropped", f"the link of {port} is down"),))
        return self.shared((Output(port, True, way.via or ((version, 0) if way.on_link else None)),))

    def port_towards(self, gateway: Address) -> str | None:
        version, value = gateway
        direct = [
            (last - first, metric, action.port)
            for first, last, metric, program, _ in self.table.routes[version]
            if first <= value <= last
            for action in program
            if isinstance(action, Output) and isinstance(action.port, str) and not (action.next_hop or (0, 0))[1]
        ]
        for prefix, way in self.subnets.values():
            if prefix and way.dev and _inside((version, value, value), prefix):
                direct.append((prefix[2] - prefix[1], 0, way.dev))
        return min(direct)[2] if direct else None

    def shared(self, program: Program) -> Program:
        return self.programs.setdefault(program, program)

    def unchecked(self, number: int, what: str) -> Program:
        reason = f"{what} is not modelled"
        self.rules.remarks.append(Unchecked(Subject(f"{self.name}:{number}", Span(self.source, number)), reason))
        return (unknown(reason),)

    def problem(self, number: int, message: str, hint: str) -> None:
        self.problems.append(Problem(Span(self.source, number), message, hint))
