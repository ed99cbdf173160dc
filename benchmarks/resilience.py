"""Failure sets, with and without devices, and a recalculated attack beside the plain networkx loop."""

import json
import sys
from pathlib import Path
from random import Random

import networkx

from benchmarks.conflicts import mesh
from benchmarks.harness import PPL_COMPILE, Case

PLAIN_LOOP = """
import json, networkx
graph = networkx.node_link_graph(json.load(open("graph.json")), edges="edges")
pairs, attr = len(graph) * (len(graph) - 1), []
while True:
    attr.append(sum(len(part) * (len(part) - 1) for part in networkx.connected_components(graph)) / pairs)
    if not graph:
        break
    scores = networkx.betweenness_centrality(graph)
    top = max(scores.values())
    graph.remove_node(next(node for node in graph if scores[node] >= top * (1 - 1e-9)))
print(json.dumps({"attr": attr}))
"""
_curves: list[list[float]] = []


def attack(name: str, *command: str) -> Case:
    def prepare(folder: Path) -> tuple[str, ...]:
        graph = networkx.gnp_random_graph(500, 0.0125, seed=1)
        (folder / "graph.json").write_text(json.dumps(networkx.node_link_data(graph, edges="edges")))
        return command

    def verify(output: str) -> bool:
        """Every run, of either program, must give the same curve."""
        _curves.append(json.loads(output)["attr"])
        return _curves[-1] == _curves[0] and _curves[0][200] < 0.02

    return Case(name, None, prepare, verify)


def failures(name: str, target: float | None, nodes: int, demands: int, of: str, routers: bool) -> Case:
    """Every tenth demand ends at a node that hangs on two others, and no other can be cut by two failures."""
    random, spurs = Random(1), demands // 10
    core = nodes - spurs
    links = mesh(random, core) + [(core + spur, end) for spur in range(spurs) for end in (2 * spur, 2 * spur + 1)]
    ends = [(random.randrange(2 * spurs, core), core + spur) for spur in range(spurs)]
    ends += [tuple(random.sample(range(core), 2)) for _ in range(demands - spurs)]

    def prepare(folder: Path) -> list[str]:
        lines = [f"define node {', '.join(f'n{node}' for node in range(nodes))};"]
        lines += [f"define link <n{a}:to{b}, n{b}:to{a}>;" for a, b in links]
        lines += routes(networkx.Graph(links)) if routers else ()
        for index, (a, b) in enumerate(ends):
            traffic = f"dst_ip in {subnet(b)}, tcp_dst == {index}"
            lines.append(f"p{index} ops {{<n{a},*,n{b}>}} {{{traffic}}} {{*}} {{permit}}")
        (folder / "network.ppl").write_text("\n".join(lines))
        return [PPL_COMPILE, "resilience", "network.ppl", "--failures", "2", "--of", of, "--format", "json"]

    def verify(output: str) -> bool:
        report = json.loads(output)
        fragile = [len(finding["failures"]) for finding in report["findings"] if finding["code"] == "fragile-policy"]
        return report["complete"] and fragile == [2] * spurs and (len(report["findings"]) > spurs) == routers

    return Case(name, target, prepare, verify)


def subnet(node: int) -> str:
    return f"10.{node // 256}.{node % 256}.0/24"


def routes(graph: networkx.Graph) -> list[str]:
    """Each router has a route by every neighbour that is nearer to the destination, so none can loop."""
    distance, lines = dict(networkx.all_pairs_shortest_path_length(graph)), []
    for node in sorted(graph):
        lines += [f"define host h{node} {subnet(node)} at n{node}:lan;", f"define routes n{node} {{"]
        lines.append(f"{subnet(node)} dev lan")
        for to in sorted(graph):
            nearer = (hop for hop in graph[node] if distance[hop][to] < distance[node][to])
            lines += [f"{subnet(to)} dev to{hop} metric {metric}" for metric, hop in enumerate(nearer)]
        lines.append("}")
    return lines


CASES = [
    failures("two failed links for 300 demands on 300 nodes", 5, 300, 300, "links", routers=False),
    failures("two failed nodes for 300 demands on 300 nodes", 5, 300, 300, "nodes", routers=False),
    failures("two failed links for 30 demands on 30 routers with backup routes", None, 30, 30, "links", routers=True),
    failures("the same for 300 demands on 300 routers", None, 300, 300, "links", routers=True),
    attack(
        "recalculated betweenness attack on 500 nodes",
        *(PPL_COMPILE, "resilience", "graph.json", "--attack", "betweenness", "--recalculate", "--format", "json"),
    ),
    attack("the same by the plain networkx loop", sys.executable, "-c", PLAIN_LOOP),
]
