"""A network with some of its links or nodes down."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache, cached_property
from itertools import groupby

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Action, Call, Choose, End, If, Output, Program, Set, flatten
from ppl_compiler.model.devices import IS_OWN
from ppl_compiler.model.network import Device, Entrance, Network, Wire, shown_port
from ppl_compiler.model.tables import Route, RoutingTable
from ppl_compiler.model.topology import Place
from ppl_compiler.model.values import port_name
from ppl_solvers.formula import Formula

Built = dict[tuple[str, tuple[str, ...]], Device]


class Degraded(Network):
    """Links keep their indices and ports their wires, so a dead port is no edge port: what is sent to it is lost.

    A port is dead when all its links are. It shares all else with `whole`, but makes a survey of its own.
    `built` keeps the changed devices for the next network of the same `whole`.
    """

    def __init__(
        self, whole: Network, links: Iterable[int] = (), nodes: Iterable[str] = (), built: Built | None = None
    ) -> None:
        vars(self).update((name, value) for name, value in vars(whole).items() if name not in ("survey", "entrances"))
        self.whole, self.dead_nodes = whole, frozenset(nodes)
        attached = (wire.link for node in self.dead_nodes for wire in wires_of(whole, node))
        self.dead_links = frozenset((*links, *attached))
        self.devices = dict(whole.devices)
        built = {} if built is None else built
        for name in {end.node for link in self.dead_links for end in self.topology.links[link][:2]}:
            ports = tuple(self.dead_ports(name))
            if (name, ports) not in built:
                built[name, ports] = _with_dead_ports(whole.devices[name], ports)
            self.devices[name] = built[name, ports]

    def dead_ports(self, node: str) -> list[str]:
        wired = ((port, self.wires.get(Place(node, port))) for port in self.devices[node].box.ports or ())
        return [port for port, wires in wired if wires and all(wire.link in self.dead_links for wire in wires)]

    @cached_property
    def entrances(self) -> list[Entrance]:
        return [entrance for entrance in self.whole.entrances if entrance.place.node not in self.dead_nodes]

    @cached_property
    def open_nodes_can_circle(self) -> bool:
        return self.whole.open_nodes_can_circle

    def onward(self, place: Place, next_hop: tuple[int, int] | None, redirected: bool) -> list[tuple[Wire, Formula]]:
        return [way for way in self.whole.onward(place, next_hop, redirected) if way[0].link not in self.dead_links]


def wires_of(network: Network, node: str) -> list[Wire]:
    return [wire for port in network.devices[node].box.ports or () for wire in network.wires.get(Place(node, port), ())]


def _with_dead_ports(device: Device, ports: Collection[str]) -> Device:
    if not ports or not device.has_table:
        return device
    ingress = device.box.ingress
    if device.kind == "switch":
        ingress = (*(Set(f.port_down(port), 1) for port in ports if shown_port(port)), *ingress)
    else:
        ingress = tuple(_rerouted(action, ports) for action in ingress)
    lost = {port: (End("dropped", f"the link at {Place(device.name, shown_port(port))} is down"),) for port in ports}
    return device._replace(box=device.box._replace(ingress=ingress, egress={**device.box.egress, **lost}))


def _rerouted(action: Action, dead: Collection[str]) -> Action:
    """Withdraws the routes and next hops over dead ports, so that the next metric or a shorter prefix takes over."""
    if isinstance(action, If) and action.condition is IS_OWN:  # the first look-up for a router's own packets
        return action._replace(then=tuple(_rerouted(inner, dead) for inner in action.then))
    if not isinstance(action, Call) or not isinstance(action.table, RoutingTable):
        return action

    @cache
    def living(program: Program) -> Program | None:
        match program:
            case (Output(port),) if port in dead:
                return None
            case (Set(f.OUT_PORT, value), *_) if port_name(value) in dead:
                return None
            case (Choose(branches),):
                left = tuple(alive for branch in branches if (alive := living(branch)) is not None)
                return (Choose(left),) if len(left) > 1 else left[0] if left else None
        return program

    table = RoutingTable(action.table.name, action.table.source, action.table.default)
    for version, routes in action.table.routes.items():
        table.routes[version] = [
            (first, last, metric, alive, line)
            for first, last, metric, program, line in routes
            if (alive := living(program)) is not None
        ]
    return Call(table, action.stage)


def backup_tables(table: RoutingTable, most: int, behind: Callable[[str], Collection[int]]) -> Iterator[RoutingTable]:
    """The second route of every prefix, then the third, and so on, as far as `most` failures can bring them into use.

    `behind` gives the parts that must fail for a port to be dead.
    """

    @cache
    def needs(program: Program) -> set[int] | None:
        ways = [action for action in flatten(program) if not isinstance(action, Choose)]
        parts = [behind(way.port) if isinstance(way, Output) and isinstance(way.port, str) else () for way in ways]
        return set[int]().union(*parts) if parts and all(parts) else None

    def in_reach(routes: Iterable[Route]) -> Iterator[Route]:
        failed: set[int] = set()
        for route in routes:
            yield route
            if (parts := needs(route[3])) is None or len(failed := failed | parts) > most:
                return

    chains: list[tuple[int, list[Route]]] = []
    for version, routes in table.routes.items():
        around: list[list[Route]] = []  # the chains of the prefixes that hold the current one
        for (first, _), own in groupby(sorted(routes, key=lambda r: (r[0], -r[1], r[2], r[4])), lambda r: r[:2]):
            while around and around[-1][0][1] < first:
                around.pop()
            around.append(list(in_reach([*own, *(around[-1] if around else ())])))
            chains.append((version, around[-1]))
    for rank in range(1, max((len(chain) for _, chain in chains), default=0)):
        backup = RoutingTable(table.name, table.source, table.default)
        for version, chain in chains:
            backup.routes[version].append((*chain[0][:3], *chain[min(rank, len(chain) - 1)][3:]))
        yield backup
