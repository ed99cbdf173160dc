"""Denies of named sources that come too late to stop anything."""

from collections.abc import Iterable, Iterator

from ppl_compiler.checks.rules.ways import CONNECTS, FROM_OUTSIDE, OPENS, Test, Way, line_of, names, subject_of
from ppl_compiler.encodings.steps import ACCEPTS, DENIES, Step
from ppl_compiler.model.fields import SRC_IP, SRC_IP6
from ppl_compiler.model.findings import Finding
from ppl_solvers.formula import all_of, between

_REAL_SOURCE = all_of(between(SRC_IP, 1 << 24, (224 << 24) - 1), between(SRC_IP6, 1, (0xFF << 120) - 1))
"""No connection comes from a zero or multicast address, so a rule against those is no ban."""


def ineffective_bans(live: Iterable[list[Test]]) -> Iterator[Finding]:
    for tests in live:
        way, first = tests[0]
        if first.decision != DENIES or not all(
            step.decision == DENIES and step.rule and names(way, step.rule.match, SRC_IP, SRC_IP6) for _, step in tests
        ):
            continue
        way.deadline.check()
        if not any(any(_openers(*test)) for test in tests):
            continue
        if not any(_stops_some(way, step, [s for w, s in tests if w is way]) for way, step in tests):
            yield from next(([finding] for test in tests if (finding := _let_in(*test))), ())


def _openers(way: Way, ban: Step) -> Iterator[Step]:
    """The earlier rules that may accept what the ban matches."""
    earlier = way.course.meeting(way.course.boxes[ban.position], 0, ban.position, _accepts)
    return (step for step in earlier if step.until > ban.position and way.may_take(step))


def _accepts(step: Step) -> bool:
    return step.decision == ACCEPTS and line_of(step) is not None


def _decides(step: Step) -> bool:
    return step.decision is not None


def _stops_some(way: Way, ban: Step, own: list[Step]) -> bool:
    """Whether the ban stops a new connection that its stage would otherwise let pass."""
    course = way.course
    for later in course.meeting(course.boxes[ban.position], ban.position + 1, ban.stage.end, _decides):
        if later.decision != DENIES:
            if way.falls_to(ban, later, own, [OPENS]):
                return True
        elif later not in own and course.takes_over(later, ban):
            break
    return False


def _let_in(way: Way, ban: Step) -> Finding | None:
    course = way.course
    banned = [course.guard(ban), CONNECTS, FROM_OUTSIDE, _REAL_SOURCE]
    if way.space.find(banned) is None:
        return None
    for earlier in _openers(way, ban):
        point = way.find(earlier, also=banned)
        if point and (replayed := way.replay(point, [earlier], "delivered")) and not replayed[0].assumptions:
            own, opener = subject_of(ban, "comes too late"), subject_of(earlier, "accepts the banned source first")
            return Finding(
                "ineffective-ban",
                f"{own.id} bans a source in vain: {opener.id} accepts it first, and the rest is denied anyway",
                (own, opener),
                replayed[0],
                f"move it before {opener.id}",
                cause=f"{opener.id} accepts these banned sources first",
                extents=lambda: way.matched_by(ban),
            )
    return None
