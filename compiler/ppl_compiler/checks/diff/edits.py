"""What two sides have in common. A packet that fires only steps that both have, in the same order, fares the same."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator

from ppl_compiler.encodings.course import Course, skips, stops
from ppl_compiler.encodings.steps import DENIES, FOREVER, Step
from ppl_compiler.model.actions import Copy
from ppl_solvers.formula import Formula, Or, all_of, any_of, conjuncts
from ppl_solvers.overlap import bounds
from ppl_solvers.wide import is_wide


def edited(old: Course, new: Course) -> tuple[list[Formula], list[Formula]]:
    """Of the steps without a counterpart, the guards that could change a verdict, and those that could a field."""
    keys = [{step.position: _key(course, step) for step in course.steps if _counts(step)} for course in (old, new)]
    pairs = in_both(*keys)
    places = sorted(pairs), sorted(pairs.values())
    for first, second in pairs.items():
        if bisect_left(places[0], old.steps[first].until) == bisect_left(places[1], new.steps[second].until):
            del keys[0][first], keys[1][second]  # and they skip the same
    deciding: list[Formula] = []
    rewriting: list[Formula] = []
    for course, left in zip((old, new), keys, strict=True):
        last_stop = horizon(course)
        for step in map(course.steps.__getitem__, left):
            if step.position <= last_stop:
                deciding += _pieces(course.guard(step))
            if step.decision != DENIES and any(course.meeting({}, step.position, step.stage.end, _writes)):
                rewriting += _pieces(course.guard(step))
    return _by_box(deciding), _by_box(rewriting)


def _by_box(guards: list[Formula]) -> list[Formula]:
    groups: dict[Hashable, list[Formula]] = {}
    for guard in dict.fromkeys(guards):
        groups.setdefault(frozenset(bounds(guard).items()), []).append(guard)
    return [any_of(*group) for group in groups.values()]


def _writes(step: Step) -> bool:
    return step.write is not None


def horizon(course: Course) -> int:
    """The position of the last step that could stop a packet."""
    return next((step.position for step in reversed(course.steps) if stops(step)), -1)


def _pieces(guard: Formula) -> list[Formula]:
    """A test of a written field holds as it came or by a write, and a box around both would be far too big."""
    options = next((part for part in conjuncts(guard) if type(part) is Or and not is_wide(part)), None)
    return [guard] if options is None else [all_of(option, guard) for option in options.operands]


def _counts(step: Step) -> bool:
    return step.decision is not None or step.write is not None or skips(step)


def _key(course: Course, step: Step) -> Hashable:
    write = step.write
    if isinstance(write, Copy):
        write = Copy(course.field_of(write.source), write.target, write.source_offset, write.target_offset, write.width)
    return course.by_fields(step.guard), write, step.decision, step.until == FOREVER


def in_both(old: dict[int, Hashable], new: dict[int, Hashable]) -> dict[int, int]:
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
