"""Ranks the nodes or links that are left of a topology."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Literal, TypeAlias

import rustworkx

from ppl_compiler.model.topology import Topology
from ppl_solvers.budget import Undecided

Centrality = Literal["betweenness", "degree", "closeness", "eigenvector"]
Graph: TypeAlias = "rustworkx.PyGraph[None, None]"
_TIE = 1e-9  # of the highest score; sums that threads add up in any order differ by far less
_ITERATIONS, _MOST_NODES_SOLVED_DENSELY = 5000, 4000


class Remains:
    """Nodes and links keep their indices in the topology. In `graph`, parallel links are one and self-links none."""

    def __init__(self, topology: Topology) -> None:
        numbers = {name: index for index, name in enumerate(topology.nodes)}
        ends = ((numbers[link.a.node], numbers[link.b.node]) for link in topology.links)
        self.links = {index: (min(pair), max(pair)) for index, pair in enumerate(ends)}
        self.size, self._parallel = len(numbers), Counter(self.links.values())
        self.graph: Graph = rustworkx.PyGraph(multigraph=False)
        self.graph.add_nodes_from([None] * self.size)
        self.graph.add_edges_from_no_data([(a, b) for a, b in self._parallel if a != b])

    def remove_link(self, link: int) -> None:
        pair = self.links.pop(link)
        self._parallel[pair] -= 1
        if not self._parallel[pair] and self.graph.has_edge(*pair):
            self.graph.remove_edge(*pair)

    def parts(self) -> list[set[int]]:
        return rustworkx.connected_components(self.graph)

    def reliability(self) -> float:
        """The share of the original pairs of nodes that a path still joins."""
        return sum(len(part) * (len(part) - 1) for part in self.parts()) / (self.size * (self.size - 1))

    def node_scores(self, centrality: Centrality) -> Mapping[int, float]:
        graph = self.graph
        if centrality == "degree" or not graph.num_edges():
            return {node: graph.degree(node) for node in graph.node_indices()}
        nodes = graph.node_indices()
        joined = [node for node in nodes if graph.degree(node)]
        # Lone nodes score 0, and the library's work grows with the highest index.
        compact, originals = graph.subgraph_with_nodemap(joined)
        scores = _NODE_SCORES[centrality](compact)
        return dict.fromkeys(nodes, 0.0) | {originals[node]: score for node, score in scores.items()}

    def link_scores(self, centrality: Centrality) -> Mapping[int, float]:
        """Parallel links share their betweenness. By any other centrality, a link has the product of its ends'."""
        nodes = set(self.graph.node_indices())
        living = {link: pair for link, pair in self.links.items() if nodes.issuperset(pair)}
        if centrality != "betweenness":
            ends = self.node_scores(centrality)
            return {link: ends[a] * ends[b] * (a != b) for link, (a, b) in living.items()}
        edges = self.graph.edge_index_map()
        scores = rustworkx.graph_edge_betweenness_centrality(self.graph, normalized=False)
        by_pair = {tuple(sorted(edges[edge][:2])): score for edge, score in scores.items()}
        return {link: by_pair.get(pair, 0) / self._parallel[pair] for link, pair in living.items()}


def ranked(scores: Mapping[int, float], lowest_first: bool = False) -> list[int]:
    """Ties go to what comes first in the file."""
    tolerance = _TIE * max(scores.values(), default=0)
    ties: list[list[int]] = []
    for part in sorted(scores, key=scores.__getitem__, reverse=not lowest_first):
        if not ties or abs(scores[part] - scores[ties[-1][0]]) > tolerance:
            ties.append([])
        ties[-1].append(part)
    return [part for tie in ties for part in sorted(tie)]


def _eigenvector(graph: Graph) -> Mapping[int, float]:
    try:
        return rustworkx.graph_eigenvector_centrality(graph, max_iter=_ITERATIONS, tol=1e-15)
    except rustworkx.FailedToConverge:  # as on long chains; this is what the iteration tends to
        import numpy

        if len(graph) > _MOST_NODES_SOLVED_DENSELY:
            raise Undecided("eigenvector centrality does not converge on this topology; use another") from None
        values, vectors = numpy.linalg.eigh(rustworkx.graph_adjacency_matrix(graph))
        leading = vectors[:, values > values[-1] * (1 - _TIE)]
        return dict(enumerate(abs(leading @ leading.sum(axis=0)).tolist()))


_NODE_SCORES: dict[str, Callable[[Graph], Mapping[int, float]]] = {
    "betweenness": lambda graph: rustworkx.graph_betweenness_centrality(graph, normalized=False),
    "closeness": rustworkx.graph_closeness_centrality,
    "eigenvector": _eigenvector,
}
