"""Finds which of many sets meet another, without trying each."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, reduce
from operator import or_

from ppl_solvers.sets import Set

_GROUP = 8
_PLAIN_SEARCHES = 3
"""Joining the sets in groups costs about as much as this many searches."""


class Shelf:
    def __init__(self, parts: Sequence[Set]) -> None:
        self._parts, self._searches = parts, 0

    def meeting(self, points: Set) -> list[tuple[int, Set]]:
        """In order, the index of each part that has some of the points, with those."""
        self._searches += 1
        parts = self._parts
        indices: Sequence[int] = range(len(parts))
        if len(parts) > 2 * _GROUP and self._searches > _PLAIN_SEARCHES:
            indices = [i for group, _ in self._groups.meeting(points) for i in indices[group * _GROUP :][:_GROUP]]
        return [(index, common) for index in indices if (common := points & parts[index]).satisfiable()]

    @cached_property
    def _groups(self) -> Shelf:
        return Shelf([reduce(or_, self._parts[start : start + _GROUP]) for start in range(0, len(self._parts), _GROUP)])
