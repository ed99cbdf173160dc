"""The packets that get different verdicts.

Each side becomes one first-match list. Rules that both lists have in the same order cannot disagree, so only pairs
with a rule that was added, removed, changed or moved are searched.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from ppl_compiler.checks.diff.changes import verdict_change
from ppl_compiler.checks.diff.sides import Side
from ppl_compiler.encodings.steps import DENIES, Step
from ppl_compiler.model.differences import Change
from ppl_solvers.formula import FALSE, Formula, Point, all_of, conjuncts, negate
from ppl_solvers.overlap import Box, OverlapIndex, bounds, common, encloses
from ppl_solvers.search import true_at
from ppl_solvers.solver import Engine


class _Verdict(NamedTuple):
    step: Step
    outcome: str
    sure: Formula
    possible: Formula


class _List:
    def __init__(self, side: Side) -> None:
        course = side.way.course
        self.verdicts = {
            step.position: _Verdict(step, outcome, FALSE if step.unknown else side.surely(taken), side.possibly(taken))
            for step, outcome, taken in _deciders(side)
        }
        self.boxes = course.boxes
        if course.index is None:
            self.boxes = [bounds(course.guard(s)) if s.position in self.verdicts else {} for s in course.steps]
        self._index = course.index or OverlapIndex(self.boxes, list(self.verdicts))

    def meeting(self, box: Box, stop: int) -> Iterator[int]:
        return (position for position in self._index.meeting(box, 0, stop) if position in self.verdicts)

    def keys(self) -> dict[int, Hashable]:
        """Equal for verdicts that are the same on both sides, whatever is not modelled does."""
        return {
            position: (outcome, frozenset(conjuncts(possible))) if sure is possible or step.unknown else object()
            for position, (step, outcome, sure, possible) in self.verdicts.items()
        }

    def taking(self, earlier: int, goal: int, sure: bool) -> Formula:
        """What an earlier verdict keeps from the goal: for a sure change, all that it might decide otherwise."""
        verdict = self.verdicts[earlier]
        return verdict.possible if sure and verdict.outcome != self.verdicts[goal].outcome else verdict.sure

    def refute(self, point: Point, goal: int, sure: bool) -> Formula | None:
        for earlier in self._index.at(point):
            if earlier >= goal:
                break
            if earlier in self.verdicts and true_at(taken := self.taking(earlier, goal, sure), point):
                return taken
        return None

    def rivals(self, box: Box, outcome: str) -> Iterator[int]:
        """The verdicts that may give another outcome somewhere in the box."""
        for position in self.meeting(box, len(self.boxes)):
            if self.verdicts[position].outcome != outcome:
                yield position
            if encloses(self.verdicts[position].sure, box):
                return


def _deciders(side: Side) -> Iterator[tuple[Step, str, Formula]]:
    course = side.way.course
    if side.way.program is None:
        shown: dict[int, str] = {}
        for step in course.steps:
            if id(step.decision) not in shown:
                shown[id(step.decision)] = repr(step.decision)  # tables show as their names
            yield step, shown[id(step.decision)], step.guard
        return
    # An accept or return is final when it skips the last step that could stop the packet.
    horizon = max((step.position for step in course.steps if step.decision == DENIES or step.unknown), default=-1)
    for step in course.steps:
        if step.unknown:
            yield step, f"unknown: {step.decision}", course.taken(step, max(horizon, step.position))
        elif step.until > horizon and (step.decision is not None or step.position < horizon):
            yield (
                step,
                "dropped" if step.decision == DENIES else "delivered",
                course.taken(step, max(horizon, step.position)),
            )


def verdict_changes(old: Side, new: Side, engine: Engine) -> Iterator[Change]:
    before, after = _List(old), _List(new)
    kept = _in_both(before.keys(), after.keys())
    kept_after = set(kept.values())
    pairs = {
        (first, second)
        for first, verdict in before.verdicts.items()
        if first not in kept
        for second in after.rivals(before.boxes[first], verdict.outcome)
    } | {
        (first, second)
        for second, verdict in after.verdicts.items()
        if second not in kept_after
        for first in before.rivals(after.boxes[second], verdict.outcome)
    }
    doubtful = any(verdict.sure is not verdict.possible for row in (before, after) for verdict in row.verdicts.values())
    for first, second in sorted(pairs):
        goals = (before, first), (after, second)
        sure = _search(old, goals, True, engine)
        unsure = _search(old, goals, False, engine, outside=sure and sure[1]) if doubtful else None
        steps = before.verdicts[first].step, after.verdicts[second].step
        for found in filter(None, (sure, unsure)):
            yield verdict_change((old, new), steps, *found, sure=found is sure)


def _search(
    side: Side, goals: tuple[tuple[_List, int], ...], sure: bool, engine: Engine, outside: Formula | None = None
) -> tuple[Point, Formula] | None:
    """A packet that gets to both verdicts, and all such packets."""
    space = side.way.space
    own = [row.verdicts[goal].sure if sure else row.verdicts[goal].possible for row, goal in goals]
    own += [] if outside is None else [negate(outside)]

    def refute(point: Point) -> Formula | None:
        return next((taken for row, goal in goals if (taken := row.refute(point, goal, sure)) is not None), None)

    if engine != "auto" and space.find(own, refute, engine) is None:
        return None
    if (point := space.find(own, refute)) is None:
        return None
    box = common(*(row.boxes[goal] for row, goal in goals))
    earlier = dict.fromkeys(
        row.taking(position, goal, sure) for row, goal in goals for position in row.meeting(box, goal)
    )
    return point, all_of(*own, *map(negate, earlier))


def _in_both(old: dict[int, Hashable], new: dict[int, Hashable]) -> dict[int, int]:
    """Positions of a long common subsequence, by patience sorting."""

    def numbered(keys: dict[int, Hashable]) -> Iterator[tuple[int, Hashable]]:
        seen: Counter[Hashable] = Counter()
        for position, key in keys.items():
            seen[key] += 1
            yield position, (key, seen[key])

    places = {key: place for place, key in numbered(new)}
    tops: list[int] = []
    below: dict[int, tuple[int, int | None]] = {}
    for position, key in numbered(old):
        if (place := places.get(key)) is not None:
            pile = bisect_left(tops, place)
            below[place] = position, tops[pile - 1] if pile else None
            tops[pile : pile + 1] = [place]
    kept: dict[int, int] = {}
    last = tops[-1] if tops else None
    while last is not None:
        position, previous = below[last]
        kept[position], last = last, previous
    return kept
