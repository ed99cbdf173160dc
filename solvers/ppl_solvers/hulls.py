"""Which of some boxes may overlap another, from each variable's sorted lower and upper bounds."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from operator import or_

from ppl_solvers.formula import Var
from ppl_solvers.points import Box


class Hulls:
    def __init__(self, boxes: Sequence[Box]) -> None:
        self._all = (1 << len(boxes)) - 1
        lows: dict[Var, dict[int, int]] = {}
        highs: dict[Var, dict[int, int]] = {}
        for index, box in enumerate(boxes):
            for var, ranges in box.items():
                low, high = (ranges[0][0], ranges[-1][1]) if ranges else (var.top + 1, -1)
                for side, bound in ((lows.setdefault(var, {}), -low), (highs.setdefault(var, {}), high)):
                    side[bound] = side.get(bound, 0) | 1 << index
        self._sides = {var: (self._running(lows[var]), self._running(highs[var])) for var in lows}

    @staticmethod
    def _running(masks: dict[int, int]) -> tuple[list[int], list[int]]:
        keys = sorted(masks)
        return keys, list(accumulate(map(masks.__getitem__, keys), or_, initial=0))

    def meeting(self, box: Box) -> int:
        """The indices, as bits, of at least those that overlap this box."""
        apart = 0
        for var in box.keys() & self._sides.keys():
            (lows, above), (highs, below) = self._sides[var]
            missed = self._all
            for low, high in box[var]:
                missed &= above[bisect_left(lows, -high)] | below[bisect_left(highs, low)]
            apart |= missed
        return self._all & ~apart
