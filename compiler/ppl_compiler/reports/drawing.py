"""Where a topology's nodes stand on the page, and which of them a finding is about."""

from itertools import pairwise
from math import sqrt

from ppl_compiler.model.findings import Finding
from ppl_compiler.model.topology import Link, Topology
from ppl_compiler.reports.json import Json

_SPACING, _WIDER_THAN_HIGH = 72, 2
_SMALL, _TRIES = 60, 12
_WORK = 100_000_000  # pairs of nodes to push apart, over all rounds


class Drawing:
    """Nodes and links are known to the page by their indexes."""

    def __init__(self, topology: Topology) -> None:
        self.topology = topology
        self.nodes = {name: index for index, name in enumerate(topology.nodes)}
        self.links = [(self.nodes[link.a.node], self.nodes[link.b.node]) for link in topology.links]
        self.links_named: dict[str, list[int]] = {}
        for index, link in enumerate(topology.links):
            for name in _link_names(link):
                self.links_named.setdefault(name, []).append(index)

    def layout(self) -> Json:
        places = zip(self.topology.nodes.values(), self._positions(), strict=True)
        nodes = [{"name": node.name, "kind": node.kind, "x": x, "y": y} for node, (x, y) in places]
        return {"nodes": nodes, "links": self.links}

    def _positions(self) -> list[tuple[int, int]]:
        import rustworkx

        size = len(self.nodes)
        graph: rustworkx.PyGraph[int, None] = rustworkx.PyGraph(multigraph=False)
        graph.add_nodes_from(range(size))
        graph.add_edges_from_no_data([(a, b) for a, b in self.links if a != b])
        # Parts that nothing joins would push each other out of sight.
        graph.add_edges_from_no_data(list(pairwise(sorted(map(min, rustworkx.connected_components(graph))))))
        rounds, scale = min(500, _WORK // size**2), round(_SPACING * sqrt(size))
        seeds = range(_TRIES if size < _SMALL else 1)
        layouts = (rustworkx.spring_layout(graph, num_iter=rounds, seed=seed, scale=scale) for seed in seeds)
        tries = [[complex(*found[index]) if size > 1 else 0j for index in range(size)] for found in layouts]
        return _lying_flat(min(tries, key=self._tangle))

    def _tangle(self, points: list[complex]) -> float:
        """How long the links are for the room that the nodes take."""
        return sum(abs(points[a] - points[b]) for a, b in self.links) / (sum(map(abs, points)) or 1)

    def marks(self, finding: Finding) -> Json:
        """`path` is the packet's way, and `at` the node of each hop. The rest are sets."""
        witness, details = finding.witness, finding.details
        at = [self.nodes.get(hop.node) for hop in witness.hops] if witness else []
        ends = [self._node(place) for place in (witness.start, witness.end)] if witness else [None, None]
        way = [node for node in (ends[0], *at, ends[1]) if node is not None] if at else []
        named = [*details.get("ends", ()), *(subject.id for subject in finding.subjects if not witness)]
        cut = [*details.get("cut_nodes", ()), *details.get("failures", ())]
        cut_links = [*details.get("cut_links", ()), *details.get("failures", ())]
        return {
            "at": at,
            "path": way[:1] + [node for before, node in pairwise(way) if node != before],
            "ends": sorted({node for node in (*ends, *map(self.nodes.get, named)) if node is not None}),
            "cutNodes": [self.nodes[name] for name in cut if name in self.nodes],
            "cutLinks": [index for name in cut_links for index in self.links_named.get(name, ())],
        }

    def _node(self, place: str) -> int | None:
        return self.nodes.get(place, self.nodes.get(place.rpartition(":")[0]))


def _link_names(link: Link) -> set[str]:
    pairs = [(link.a, link.b), (link.a.node, link.b.node)]
    return {link.name, *(f"{a} -- {b}" for pair in pairs for a, b in (pair, pair[::-1]))}


def _lying_flat(points: list[complex]) -> list[tuple[int, int]]:
    """Turns points about their centre, at 0, so that they spread most from left to right, the first on the left."""
    axis = sum(point * point for point in points) ** 0.5 or 1
    turned = [point * abs(axis) / axis for point in points]
    stretch = -_WIDER_THAN_HIGH if turned[0].real > 0 else _WIDER_THAN_HIGH
    return [(round(point.real * stretch), round(point.imag)) for point in turned]
