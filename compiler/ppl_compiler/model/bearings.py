"""Which way lies a goal from each node of a mesh."""

from collections.abc import Collection, Iterable, Mapping


class Bearings:
    """`lesser` goals count as further away than any of the `goals`."""

    def __init__(
        self, neighbours: Mapping[str, Iterable[str]], goals: Collection[str], lesser: Collection[str]
    ) -> None:
        self._goals = {*goals, *lesser}
        self.distances: dict[str, int] = {}
        for sources, distance in (goals, 0), (sorted(lesser), len(neighbours)):
            queue = [node for node in sources if node not in self.distances]
            self.distances |= dict.fromkeys(queue, distance)
            for node in queue:
                fresh = [other for other in neighbours[node] if other not in self.distances]
                self.distances |= dict.fromkeys(fresh, self.distances[node] + 1)
                queue += fresh
        self._nearest_last = {
            node: sorted(neighbours[node], key=self.distances.__getitem__, reverse=True) for node in self.distances
        }

    def lead_on(self, start: str, barred: Iterable[str]) -> bool:
        """Whether a goal can be reached without the barred nodes."""
        pending, seen = [start], {start, *barred}
        while pending:
            if (node := pending.pop()) in self._goals:
                return True
            fresh = [other for other in self._nearest_last.get(node, ()) if other not in seen]
            seen.update(fresh)
            pending += fresh
        return False
