"""Minimal conflicts and failure sets, on networks with planted conflicts."""

import json
from collections.abc import Callable
from pathlib import Path
from random import Random

from benchmarks.harness import PPL_COMPILE, Case

Links = list[tuple[int, int]]
Shape = Callable[[Random, int, Links, int], list[tuple[str, str, str]]]
"""Gives the paths, traffic and actions of about that many policies, none of which conflict."""

PLANTED_PORTS = 50_000
_WIDTH = 20


def mesh(random: Random, nodes: int) -> Links:
    """A ring with chords, 11 links to 3 nodes."""
    links = {(node, (node + step) % nodes) for node in range(nodes) for step in (1, 2)}
    while len(links) < nodes * 11 // 3:
        a, b = random.sample(range(nodes), 2)
        if (b, a) not in links:
            links.add((a, b))
    return sorted(links)


def grid(_: Random, nodes: int) -> Links:
    across = [(node, node + 1) for node in range(nodes - 1) if (node + 1) % _WIDTH]
    return across + [(node, node + _WIDTH) for node in range(nodes - _WIDTH)]


def pairs(random: Random, nodes: int, action: Callable[[], str], count: int) -> list[tuple[str, str, str]]:
    """Demands between even nodes, and denials of odd ones for the same few ports."""
    policies = []
    for _ in range(count // 2):
        a, b = random.sample(range(0, nodes, 2), 2)
        policies.append((f"<n{a},*,n{b}>", f"dst_port == {random.randrange(40)}", action()))
        traffic = f"dst_port == {random.randrange(40)}, src_ip in 10.{random.randrange(4)}.0.0/16"
        policies.append((f"n{random.randrange(1, nodes, 2)}", traffic, "deny"))
    return policies


def plain(random: Random, nodes: int, _: Links, count: int) -> list[tuple[str, str, str]]:
    return pairs(random, nodes, lambda: "permit", count)


def wildcards(random: Random, nodes: int, links: Links, count: int) -> list[tuple[str, str, str]]:
    return [
        (paths, random.choice(["dst_port < 1000", f"dst_port < 1000, protocol != {random.randrange(20)}"]), action)
        for paths, _, action in plain(random, nodes, links, count)
    ]


def waypoints(random: Random, nodes: int, _: Links, count: int) -> list[tuple[str, str, str]]:
    policies = pairs(random, nodes, lambda: f"permit, waypoint(n{random.randrange(0, nodes, 2)})", count)
    return list(
        {
            (paths if action != "deny" else index): (paths, traffic, action)
            for index, (paths, traffic, action) in enumerate(policies)
        }.values()
    )


def inner_waypoints(random: Random, nodes: int, _: Links, count: int) -> list[tuple[str, str, str]]:
    """Two for each demand, off the rim of a grid, so that its legs have to go round each other."""
    inner = [node for node in range(2 * _WIDTH, nodes - 2 * _WIDTH) if 2 <= node % _WIDTH < _WIDTH - 2]
    stops = enumerate(random.sample(inner, 4) for _ in range(count))
    return [(f"<n{a},*,n{d}>", f"dst_port == {n}", f"permit, waypoint(n{b}, n{c})") for n, (a, b, c, d) in stops]


def classes(random: Random, nodes: int, _: Links, count: int) -> list[tuple[str, str, str]]:
    """A few demands for much traffic, and many denials that together would cut the network, but seldom overlap."""
    ends = (random.sample(range(nodes // 10), 2) for _ in range(20))
    policies = [(f"<n{a},*,n{b + nodes * 9 // 10}>", f"dst_port < {PLANTED_PORTS}", "permit") for a, b in ends]
    while len(policies) < count:
        dst, src = random.randrange(40_000), random.randrange(60_000)
        traffic = f"dst_port in {dst}..{dst + 2000}, src_port in {src}..{src + 2000}"
        policies.append((f"n{random.randrange(nodes // 10, nodes * 9 // 10)}", traffic, "deny"))
    return policies


def reservations(random: Random, nodes: int, _: Links, count: int) -> list[tuple[str, str, str]]:
    return pairs(random, nodes, lambda: f"bandwidth := {random.choice([50, 100, 200])} Mbps", count)


def zones(random: Random, nodes: int, links: Links, count: int) -> list[tuple[str, str, str]]:
    return [("<edge,*,edge>", "dst_port == 1", "permit"), *plain(random, nodes, links, count)]


def survivors(random: Random, nodes: int, _: Links, count: int) -> list[tuple[str, str, str]]:
    return pairs(random, nodes, lambda: "survive := 2", count)


def document(nodes: int, count: int, planted: int, shape: Shape, wiring: Callable[[Random, int], Links]) -> str:
    """A planted conflict closes every link of its target, by up to three policies, for a port of its own."""
    random = Random(1)
    links = wiring(random, nodes)
    policies = []
    for port in range(PLANTED_PORTS, PLANTED_PORTS + planted):
        source, target = random.sample(range(nodes), 2)
        around = [f"l{index}" for index, link in enumerate(links) if target in link]
        policies.append((f"<n{source},*,n{target}>", f"dst_port == {port}", "permit"))
        policies += [(", ".join(around[part::3]), f"dst_port == {port}", "deny") for part in range(3) if around[part:]]
    policies += shape(random, nodes, links, count - len(policies))
    return "\n".join(
        [
            f"define node {', '.join(f'n{node}' for node in range(nodes))};",
            f"define zone edge {{{', '.join(f'n{node}' for node in range(0, min(nodes, 200), 2))}}};",
            *(f"define link l{index} <n{a}, n{b}> bandwidth 1 Gbps;" for index, (a, b) in enumerate(links)),
            *(
                f"p{index} ops {{{paths}}} {{{traffic}}} {{*}} {{{action}}}"
                for index, (paths, traffic, action) in enumerate(policies)
            ),
        ]
    )


def case(
    name: str,
    target: float | None,
    size: tuple[int, int, int],
    shape: Shape = plain,
    wiring: Callable[[Random, int], Links] = mesh,
    engine: str = "auto",
) -> Case:
    def prepare(folder: Path) -> list[str]:
        (folder / "policies.ppl").write_text(document(*size, shape, wiring))
        return [PPL_COMPILE, "policies.ppl", "--format", "json", "--max-conflicts", "0", "--engine", engine]

    def verify(output: str) -> bool:
        report = json.loads(output)
        ports = [f["witness"]["traffic"]["dst_port"] for f in report["findings"] if f["code"] == "policy-conflict"]
        return report["complete"] and sorted(ports) == list(range(PLANTED_PORTS, PLANTED_PORTS + size[2]))

    return Case(name, target, prepare, verify)


CASES = [
    case("20 policies", 0.25, (12, 20, 2)),
    case("1,000 policies on 300 nodes, 100 conflicts", 3, (300, 1000, 100)),
    case("the same on a grid", 3, (300, 1000, 100), plain, grid),
    case("the same with traffic that all overlaps", 3, (300, 1000, 100), wildcards),
    case("the same with waypoints", 3, (300, 1000, 100), waypoints),
    case("the same with waypoints on a grid", 3, (300, 1000, 100), inner_waypoints, grid),
    case("the same with 600 traffic classes on a grid", 3, (300, 1000, 100), classes, grid),
    case("the same with 300 reservations", 3, (300, 1000, 100), reservations),
    case("the same with 9,900 demands of one zone", None, (300, 1000, 100), zones),
    case("the same with SAT", None, (300, 1000, 100), engine="sat"),
    case("the same with Z3", None, (300, 1000, 100), engine="z3"),
    case("the same with waypoints and SAT", None, (300, 1000, 100), waypoints, engine="sat"),
    case("the same with waypoints and Z3", None, (300, 1000, 100), waypoints, engine="z3"),
    case("10,000 policies on 3,000 nodes, 1,000 conflicts", 30, (3000, 10_000, 1000)),
    case("two failures for 300 demands on 300 nodes", 5, (300, 600, 0), survivors),
]
