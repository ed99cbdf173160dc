"""The topology as a graph in which the routes are exactly the paths that use no resource twice.

A step from x out to a middlebox m and back goes through two more vertices: "m, from x", which shares m's resource, and
"x, back from m", which has its own. An edge port that a pattern names is a nameless vertex that acts like a host.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from ppl_compiler.model.patterns import Automaton
from ppl_compiler.model.policies import Nodes
from ppl_compiler.model.topology import Place, Topology


class Arc(NamedTuple):
    tail: int
    head: int
    link: int | None
    way: int
    """Twice the link's index, and one more from its end b to its end a; -1 at an edge port."""
    out_port: str | None
    in_port: str | None


Route: TypeAlias = tuple[Arc, ...]


class Limit:
    """An automaton that accepts the walks whose links add up to more than a bound."""

    start = 0

    def __init__(self, weights: tuple[int, ...], bound: int) -> None:
        self.weights, self.bound = weights, bound

    def step(self, state: int, node: str, port: str | None = None) -> int:
        return state

    def cross(self, state: int, link: int | None, port: str | None = None) -> int:
        return state if link is None else min(state + self.weights[link], self.bound + 1)

    def accepts(self, state: int) -> bool:
        return state > self.bound

    settled = accepts


Test: TypeAlias = tuple[Automaton, bool]


class Ban(NamedTuple):
    """Rules out the routes on which every test comes out as given or, without tests, those that touch its parts."""

    causes: int
    """The constraints that must all be in force, as a set of bits."""
    tests: tuple[Test, ...] = ()
    nodes: frozenset[str] = frozenset()
    ways: frozenset[int] = frozenset()
    stops: tuple[frozenset[str], ...] = ()
    """Where the last test bans what its automaton does not accept: all that it accepts pass these in order."""


class Ends(NamedTuple):
    """The vertices at which a route may start and end; None is any."""

    sources: tuple[int, ...] | None
    targets: frozenset[int] | None


ANYWHERE = Ends(None, None)


class Closed(NamedTuple):
    vertices: frozenset[int]
    ways: frozenset[int]


class RouteGraph:
    def __init__(self, topology: Topology, edge_ports: Iterable[Place] = ()) -> None:
        self.topology = topology
        self.hosts = frozenset(name for name in topology.nodes if topology.is_host(name))
        self.names: list[str | None] = []
        self.resources: list[int] = []
        self.arcs: list[list[Arc]] = []
        self.copies: dict[str, list[int]] = {name: [self._add(name)] for name in topology.nodes}
        self.ports: dict[int, Place] = {}
        self.terminals = {self.copies[host][0] for host in self.hosts}
        self._wire(edge_ports)
        self.starts = range(len(self.names))
        self._add_detours()
        self.arcs_into: list[list[Arc]] = [[] for _ in self.names]
        for arc in self.all_arcs():
            self.arcs_into[arc.head].append(arc)
        self._before = [{arc.tail for arc in arcs} for arcs in self.arcs_into]
        self._distances: dict[frozenset[int], bytearray] = {}
        self._around: dict[frozenset[str], frozenset[int]] = {}

    def _add(self, name: str | None, resource: int | None = None) -> int:
        vertex = len(self.names)
        self.names.append(name)
        self.resources.append(vertex if resource is None else resource)
        self.arcs.append([])
        return vertex

    def _wire(self, edge_ports: Iterable[Place]) -> None:
        to_hosts = set()
        for index, link in enumerate(self.topology.links):
            for way, (near, far) in enumerate(((link.a, link.b), (link.b, link.a)), 2 * index):
                tail, head = self.copies[near.node][0], self.copies[far.node][0]
                if tail != head:
                    self.arcs[tail].append(Arc(tail, head, index, way, near.port, far.port))
                if far.node in self.hosts:
                    to_hosts.add(near)
        for place in dict.fromkeys(edge_ports):
            if place not in to_hosts and place.node not in self.hosts:
                node, outside = self.copies[place.node][0], self._add(None)
                self.ports[outside] = place
                self.terminals.add(outside)
                self.arcs[node].append(Arc(node, outside, None, -1, place.port, None))
                self.arcs[outside].append(Arc(outside, node, None, -1, None, place.port))

    def _add_detours(self) -> None:
        nodes, plain = self.topology.nodes, [list(arcs) for arcs in self.arcs]
        boxes = {self.copies[name][0]: name for name, node in nodes.items() if node.kind == "middlebox"}
        for name in nodes if boxes else ():
            home = self.copies[name][0]
            if home in self.terminals:
                continue
            visits = {box: self._add(boxes[box], box) for box in sorted({a.head for a in plain[home]} & boxes.keys())}
            for box, visit in visits.items():
                back = self._add(name)
                self.copies[boxes[box]].append(visit)
                self.copies[name].append(back)
                self.arcs[visit] = [arc._replace(tail=visit, head=back) for arc in plain[box] if arc.head == home]
                self.arcs[back] = [arc._replace(tail=back) for arc in plain[home] if arc.head != box]
            for vertex in (home, *(self.arcs[visit][0].head for visit in visits.values())):
                self.arcs[vertex] += [a._replace(head=visits[a.head]) for a in self.arcs[vertex] if a.head in visits]

    def all_arcs(self) -> Iterator[Arc]:
        return (arc for arcs in self.arcs for arc in arcs)

    def vertices(self, names: Iterable[str]) -> frozenset[int]:
        return frozenset(vertex for name in names for vertex in self.copies[name])

    def ends(self, first: Nodes | None, last: Nodes | None) -> Ends:
        """Where the routes of a pattern with these outer items can start and end."""
        sources = first and tuple(sorted(v for v in self._with_terminals(first.names) if v in self.starts))
        return Ends(sources, last and self._with_terminals(last.names))

    def _with_terminals(self, names: frozenset[str]) -> frozenset[int]:
        if names not in self._around:
            named = self.vertices(names)
            beyond = (arc.head for vertex in named for arc in self.arcs[vertex] if arc.head in self.terminals)
            self._around[names] = named.union(beyond)
        return self._around[names]

    def distances(self, targets: frozenset[int]) -> bytearray:
        """The number of arcs from each vertex to the nearest target, up to 255."""
        if targets not in self._distances:
            distances = self._distances[targets] = bytearray(b"\xff" * len(self.names))
            frontier, seen, steps = set(targets), set(targets), 0
            while frontier and steps < 255:
                for vertex in frontier:
                    distances[vertex] = steps
                frontier = set().union(*map(self._before.__getitem__, frontier)) - seen
                seen |= frontier
                steps += 1
        return self._distances[targets]

    def closed_by(self, bans: Sequence[Ban]) -> Closed:
        nodes = (name for ban in bans for name in ban.nodes)
        return Closed(self.vertices(nodes), frozenset(way for ban in bans for way in ban.ways))

    def stops_of(self, bans: Sequence[Ban], ends: Ends = ANYWHERE) -> list[frozenset[int]]:
        inner = map(self.vertices, dict.fromkeys(stop for ban in bans for stop in ban.stops))
        return [frozenset(stop) for stop in (ends.sources, *inner, ends.targets) if stop]

    def nodes(self, route: Route) -> list[str]:
        names = (self.names[vertex] for vertex in (route[0].tail, *(arc.head for arc in route)))
        return [name for name in names if name is not None]

    def show(self, route: Route) -> str:
        vertices = (route[0].tail, *(arc.head for arc in route))
        places = (self.names[vertex] or str(self.ports[vertex]) for vertex in vertices)
        return " -> ".join(place for place in places if not place.endswith(" "))

    def show_link(self, index: int) -> str:
        link = self.topology.links[index]
        return f"{link.a.node} -- {link.b.node}"

    def is_route(self, arcs: Sequence[Arc]) -> bool:
        """Whether consecutive arcs make a route. One from edge port to edge port needs no link."""
        resources = {self.resources[arcs[0].tail], *(self.resources[arc.head] for arc in arcs)}
        through_host = any(arc.tail in self.terminals for arc in arcs[1:])
        return len(resources) > len(arcs) and not through_host and (len(arcs) > 1 or arcs[0].link is not None)

    def enter(self, automaton: Automaton, vertex: int) -> int:
        name = self.names[vertex]
        return automaton.start if name is None else automaton.step(automaton.start, name)

    def follow(self, automaton: Automaton, state: int, arc: Arc) -> int:
        if self.names[arc.tail] is not None:
            state = automaton.cross(state, arc.link, arc.out_port)
        name = self.names[arc.head]
        return state if name is None else automaton.step(state, name, arc.in_port)

    def accepts(self, automaton: Automaton, route: Route) -> bool:
        state = self.enter(automaton, route[0].tail)
        for arc in route:
            if automaton.settled(state):
                break
            state = self.follow(automaton, state, arc)
        return automaton.accepts(state)

    def is_banned(self, route: Route, ban: Ban) -> bool:
        if ban.tests:
            return all(self.accepts(automaton, route) == wanted for automaton, wanted in ban.tests)
        return not ban.nodes.isdisjoint(self.nodes(route)) or any(arc.way in ban.ways for arc in route)
