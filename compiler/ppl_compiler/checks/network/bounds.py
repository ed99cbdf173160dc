"""Which destinations can end at some nodes, going by the outline. A policy's search need follow no others."""

from collections.abc import Iterable
from functools import cached_property

from ppl_compiler.encodings.graph import UNSETTLED
from ppl_compiler.encodings.reach import Reach, ending
from ppl_compiler.model.fields import PORTS
from ppl_compiler.model.policies import Pattern
from ppl_solvers.sets import Set
from ppl_solvers.shelf import Shelf


class Bounds:
    def __init__(self, outline: Reach) -> None:
        self._outline, self._graph, self._sets = outline, outline.graph, outline.graph.sets
        moves = (move for moves in outline.moves.values() for move in moves)
        self.redirects = [move.step for move in moves if move.target and move.step.fate.rewrite]

    def of(self, patterns: Iterable[Pattern]) -> Set | None:
        """Holds every packet that may end where one of the patterns does, or unsettled, wherever it now is."""
        network, ends = self._graph.network, set[str]()
        for last in (pattern.items[-1] for pattern in patterns):
            if last is None:
                return None
            ends |= last.names
            ends.update(far for name in last.names for far in network.neighbours[name] if far in network.hosts)
        packets = self._graph.union(self._arriving[end] for end in (None, *ends) if end in self._arriving)
        while True:
            earlier = (self._before[index] for index, _ in self._after.meeting(packets))
            if (more := packets | self._graph.union(earlier)) == packets:
                return packets
            packets = more

    @cached_property
    def _arriving(self) -> dict[str | None, Set]:
        """The destinations that each node delivers, with those that end unsettled under None."""
        arriving: dict[str | None, Set] = {}
        for outcomes in ("delivered",), UNSETTLED:
            for state, packets in self._outline.seeds(ending(self._sets.everything, *outcomes)).items():
                end = None if outcomes is UNSETTLED else state.node
                arriving[end] = arriving.get(end, self._sets.nothing) | self._sets.exists(packets, PORTS)
        return arriving

    @cached_property
    def _before(self) -> list[Set]:
        return [self._sets.exists(self._graph.before(step, self._sets.everything), PORTS) for step in self.redirects]

    @cached_property
    def _after(self) -> Shelf:
        sets = self._sets
        return Shelf([sets.exists(self._graph.after(step, sets.everything), PORTS) for step in self.redirects])
