"""Which nodes a route can still reach once it has gone from a node to one of its neighbours."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Side(NamedTuple):
    """The `nodes`, or with `inverted` all the others. Naming the smaller part keeps a tree's sides near linear."""

    nodes: list[str]
    inverted: bool


class Sides:
    """A depth-first search with low points (Hopcroft and Tarjan): a subtree that reaches no higher than its parent is
    cut off by that parent. Nodes of other connected parts count as lying on the side of the root."""

    def __init__(self, neighbours: Mapping[str, Iterable[str]]) -> None:
        self._order: list[str] = []
        self._number: dict[str, int] = {}
        self._cut_off: dict[str, list[range]] = {node: [] for node in neighbours}
        low: dict[str, int] = {}
        for root in neighbours:
            stack = [] if root in low else [(root, iter(neighbours[root]))]
            while stack:
                node, untried = stack[-1]
                if node not in low:
                    low[node] = self._number[node] = len(self._order)
                    self._order.append(node)
                for other in untried:
                    if other not in low:
                        stack.append((other, iter(neighbours[other])))
                        break
                    low[node] = min(low[node], self._number[other])
                else:
                    stack.pop()
                    if stack:
                        parent = stack[-1][0]
                        if low[node] >= self._number[parent]:
                            self._cut_off[parent].append(range(self._number[node], len(self._order)))
                        low[parent] = min(low[parent], low[node])

    def beyond(self, node: str, neighbour: str) -> Side:
        parts = self._cut_off[node]
        for part in parts:
            if self._number[neighbour] in part:
                return Side(self._order[part.start : part.stop], inverted=False)
        return Side([node, *(other for part in parts for other in self._order[part.start : part.stop])], inverted=True)
