"""The packets that get different verdicts.

Each side becomes one first-match list. Rules that both lists have in the same order cannot disagree, so only pairs
with a rule that was added, removed, changed or moved are searched.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

from ppl_compiler.checks.diff.changes import verdict_change
from ppl_compiler.checks.diff.edits import horizon, in_both
from ppl_compiler.checks.diff.sides import Side
from ppl_compiler.encodings.steps import DENIES, Step
from ppl_compiler.model.differences import Change
from ppl_solvers.formula import FALSE, TRUE, Formula, Point, all_of, conjuncts, negate
from ppl_solvers.overlap import Box, OverlapIndex, bounds, common, encloses
from ppl_solvers.solver import Engine
from ppl_solvers.wide import Settling, confined, true_at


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
    last_stop = horizon(course)
    last = course.steps[last_stop].stage.end if course.versions and last_stop >= 0 else len(course.steps)
    for step in [*course.steps[:last], *course.steps[last:][-1:]]:  # later stages, such as source NAT, only rewrite
        if step.unknown:
            yield step, f"unknown: {step.decision}", course.taken(step, max(last_stop, step.position))
        elif step.until > last_stop and (step.decision is not None or step.position < last_stop):
            yield (
                step,
                "dropped" if step.decision == DENIES else "delivered",
                course.taken(step, max(last_stop, step.position)),
            )


def verdict_changes(old: Side, new: Side, edits: list[Formula], engine: Engine) -> Iterator[Change]:
    """Only packets that meet one of the edits can differ."""
    before, after = _List(old), _List(new)
    kept = in_both(before.keys(), after.keys())
    kept_after = {second: first for first, second in kept.items()}
    pairs: dict[tuple[int, int], list[Formula]] = defaultdict(list)
    for edit in edits:
        old.way.deadline.check()
        for pair in {
            *_opposed(before, after, kept_after, edit),
            *(p[::-1] for p in _opposed(after, before, kept, edit)),
        }:
            pairs[pair].append(edit)
    doubtful = any(verdict.sure is not verdict.possible for row in (before, after) for verdict in row.verdicts.values())
    for (first, second), within in sorted(pairs.items()):
        goals = (before, first), (after, second)
        sure = _search(old, goals, within, True, engine)
        unsure = _search(old, goals, within, False, engine, outside=sure and sure[1]) if doubtful else None
        steps = before.verdicts[first].step, after.verdicts[second].step
        for found in filter(None, (sure, unsure)):
            yield verdict_change((old, new), steps, *found, sure=found is sure)


def _opposed(own: _List, other: _List, twins: dict[int, int], edit: Formula) -> Iterator[tuple[int, int]]:
    """Each verdict that the other side lacks, with those there that may decide otherwise near an edit."""
    kept, box = set(twins.values()), bounds(edit)
    settled = Settling(box)

    @cache
    def near(row: _List, position: int) -> bool:
        return not box or settled(row.verdicts[position].possible) is not FALSE

    for position in own.meeting(box, len(own.boxes)):
        if position not in kept and near(own, position):
            for rival in other.rivals(common(own.boxes[position], box), own.verdicts[position].outcome):
                twin = twins.get(rival, position)  # an earlier one takes the rival's packets first
                if (twin >= position or own.verdicts[twin].step.unknown) and near(other, rival):
                    yield position, rival


def _search(
    side: Side,
    goals: tuple[tuple[_List, int], ...],
    within: list[Formula],
    sure: bool,
    engine: Engine,
    outside: Formula | None = None,
) -> tuple[Point, Formula] | None:
    """A packet that gets to both verdicts, and all such packets."""
    space = side.way.space
    own = [row.verdicts[goal].sure if sure else row.verdicts[goal].possible for row, goal in goals]
    own += [] if outside is None else [negate(outside)]

    def refute(point: Point) -> Formula | None:
        return next((taken for row, goal in goals if (taken := row.refute(point, goal, sure)) is not None), None)

    box = common(*(row.boxes[goal] for row, goal in goals))
    for edit in within:
        wanted = own if edit is TRUE else [confined(all_of(edit, *own), common(box, bounds(edit)))]
        if engine != "auto" and space.find(wanted, refute, engine) is None:
            continue
        if (point := space.find(wanted, refute)) is not None:
            break
    else:
        return None
    earlier = dict.fromkeys(
        row.taking(position, goal, sure) for row, goal in goals for position in row.meeting(box, goal)
    )
    traffic = all_of(*own, *map(negate, earlier))
    return point, traffic if within == [TRUE] else confined(traffic, box)
