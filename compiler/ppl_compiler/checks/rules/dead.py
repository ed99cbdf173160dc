"""Dead rules: those that no packet gets to and matches, however the matches that are not modelled turn out."""

from collections.abc import Callable, Iterator
from itertools import chain

from ppl_compiler.checks.rules.ways import Line, Test, Way, line_of, subject_of
from ppl_compiler.checks.rules.words import listing, verb
from ppl_compiler.encodings.steps import Step, decision_of, target
from ppl_compiler.model.actions import Program
from ppl_compiler.model.findings import Finding, Subject
from ppl_compiler.model.packets import show_packet
from ppl_solvers.formula import TRUE, Point, possibly, variables
from ppl_solvers.search import Space
from ppl_solvers.solver import Engine

DEAD_CODES = ("shadowed-rule", "redundant-rule", "unmatchable-rule")

_Cover = dict[Line, Step]
_Among = Callable[[Step, Step], bool]
"""Whether an earlier step may be in the cover of a dead one."""
_Decided = tuple[Way, Point, Step]
"""A packet, and the step that really decides it."""


def dead_lines(lines: dict[Line, list[Test]], engine: Engine) -> dict[Line, list[Test]]:
    def fires(tests: list[Test]) -> bool:
        tests[0][0].deadline.check()
        if engine != "auto":
            asked = ((way.space, way.course, step) for way, step in tests)
            return any(s.find([c.guard(step)], c.keeping_from(step), engine) is not None for s, c, step in asked)
        return any(way.probed(step) for way, step in tests) or any(way.reaching(step) for way, step in tests)

    return {line: tests for line, tests in lines.items() if not fires(tests)}


def dead_rules(dead: dict[Line, list[Test]]) -> Iterator[Finding]:
    for tests in dead.values():
        samples = {(way, step): way.space.find([way.course.guard(step)]) for way, step in tests}
        matchable = {test: point for test, point in samples.items() if point is not None}
        if not matchable:
            write = next(filter(None, (_rewriting(*test) for test in tests)), None)
            yield _undone(tests[0][1], write) if write else _unmatchable(*tests[0])
        elif all(writers := [_undoing(*test, point) for test, point in matchable.items()]):
            yield _undone(next(iter(matchable))[1], next(filter(None, writers)))
        elif finding := _covered(matchable):
            yield finding


def _unmatchable(way: Way, step: Step) -> Finding:
    assert step.rule and step.table
    name = step.rule.id
    if way.program is None or Space(TRUE, {}, way.deadline).find([possibly(step.rule.match)]) is None:
        why, cause = "no packet can meet all of its matches", ""
        hint = "correct the match that is wrong, or delete the rule"
    else:
        why = f"no packet that enters {step.table.name} fits it"
        cause = f"no packet that enters {step.table.name} can match these rules"
        hint = f"move it to a chain that sees this traffic, widen the jump to {step.table.name}, or delete it"
        hint += "; if a tool wrote it, ignore it"
    subjects = (subject_of(step, "matches no packet"),)
    return Finding("unmatchable-rule", f"{name} can never match: {why}", subjects, hint=hint, cause=cause)


def _rewriting(way: Way, step: Step) -> Step | None:
    """For a rule that nothing fits: a write that changes a packet which would fit it as it came."""
    point = way.space.find([way.course.by_fields(step.guard)]) if way.course.versions else None
    return _last_write(way, step, point, fired=True) if point else None


def _undoing(way: Way, step: Step, sample: Point) -> Step | None:
    """A write because of which only packets that have left before it still fit the rule."""
    missed = _last_write(way, step, sample, fired=False) if way.course.versions else None
    return missed if missed and way.space.find([way.course.undisturbed(step)]) is None else None


def _last_write(way: Way, step: Step, point: Point, fired: bool) -> Step | None:
    """Among the user's writes to a field that the step tests."""
    tested, last = variables(way.course.by_fields(step.guard)), None
    for other, fires in way.course.matches(point):
        if other.position >= step.position:
            break
        if fires == fired and other.write and target(other.write) in tested and line_of(other):
            last = other
    return last


def _undone(step: Step, write: Step) -> Finding:
    assert write.write
    own, writer = subject_of(step, "matches no packet"), subject_of(write, "changes what it tests")
    why = f"{writer.id} changes {target(write.write).name} first"
    hint = f"move it before {writer.id}, test the new value, or delete it"
    cause = f"{why}, so these rules can never match"
    return Finding("unmatchable-rule", f"{own.id} can never match: {why}", (own, writer), hint=hint, cause=cause)


def _decision(step: Step) -> Program | None:
    assert step.rule
    return decision_of(step.rule.actions) if step.decision is None else step.decision


def _alike(earlier: Step, step: Step) -> bool:
    return earlier.decision is not None and earlier.decision == _decision(step)


def _covered(samples: dict[Test, Point]) -> Finding | None:
    deciding = {test: point for test, point in samples.items() if _decision(test[1]) is not None}
    repeated, overruled = _decided(deciding, alike=True), None
    if not repeated or (cover := _cover(samples, _alike)) is None:
        repeated, overruled = None, _decided(deciding, alike=False)
        cover = _cover(samples, lambda _, __: True)
    assert cover is not None
    (way, step), point = next(iter(samples.items()))
    if overruled and step.table and step.table.kind == "set":
        return None
    way, point, decider = repeated or overruled or (way, point, way.course.blocker(point, step) or step)
    part = "these packets" if len(cover) == 1 else "some of these packets"
    blockers = [subject_of(earlier, f"{verb(earlier)} {part} first") for earlier in cover.values()]
    own = subject_of(step, "never matches")
    if len(blockers) == 1:
        why = f"{blockers[0].id} {verb(*cover.values())}"
    else:
        why = f"{listing(blockers)} together take" if blockers else "the built-in rules take"
    if overruled:
        code, message = "shadowed-rule", f"{own.id} never takes effect: {why} all of its packets first"
        move = "raise its priority above" if way.program is None else "move it before"
        hint = f"{move} {blockers[0].id if blockers else 'them'} if it should apply; otherwise delete it"
    else:
        code, message = "redundant-rule", f"{own.id} is never reached: {why} all of its packets first"
        hint = "delete it; nothing changes" if deciding else "move it up if it should run; otherwise delete it"
    return Finding(
        code,
        message,
        (own, *blockers),
        way.witness(point, decider),
        hint,
        cause=f"{why} all packets of these rules first",
        extents=lambda: [extent for way, step in samples for extent in way.matched_by(step)],
        argument=lambda: _argument(own, samples, cover),
    )


def _decided(samples: dict[Test, Point], alike: bool) -> _Decided | None:
    """A packet of the dead rule that really gets its decision, or another."""
    for (way, step), sample in samples.items():
        course = way.course

        def fits(other: Step, step: Step = step) -> bool:
            return other.decision is not None and other.until > step.position and _alike(other, step) == alike

        first = next((o for o in course.fired(sample) if o.decision is not None and o.until > step.position), None)
        if first and fits(first) and not first.unknown:
            return way, sample, first
        for other in _takers(way, step):
            if fits(other) and not other.unknown and (point := way.find(other, also=[course.guard(step)])):
                return way, point, other
    return None


def _takers(way: Way, dead: Step) -> Iterator[Step]:
    """The steps of its stage that may really get some packets of a dead one."""
    course, returned = way.course, False
    box, last = course.boxes[dead.position], (way.wall(dead) or dead).position
    for step in course.meeting(box, 0, dead.rank, way.may_take):
        if step.rank > last:
            break
        returned |= step.decision is None and step.until > dead.position
        yield step
    if returned:
        yield from course.meeting(box, dead.position, dead.stage.end, way.may_take)


def _escape(samples: dict[Test, Point], among: _Among, used: dict[Step, None], via: Step | None = None) -> Point | None:
    """A packet that gets to the dead rule when only steps `among` the earlier ones are there."""
    for way, step in samples:
        course = way.course
        refute = course.keeping_from(step, lambda earlier: among(earlier, step), used=used)  # noqa: B023
        if via:
            # What gets through once one line is gone is a packet of that line, so those are tried first.
            mine = via.position < len(course.steps) and course.steps[via.position] is via
            if mine and (point := way.space.find([course.guard(step), course.guard(via)], refute)):
                return point
        if point := way.space.find([course.guard(step)], refute):
            return point
    return None


def _only(lines: Callable[[Line], bool], among: _Among) -> _Among:
    return lambda earlier, step: ((line := line_of(earlier)) is None or lines(line)) and among(earlier, step)


def _cover(samples: dict[Test, Point], among: _Among) -> _Cover | None:
    """A minimal set of lines that take all packets of the tests; a single line where one plainly does."""
    way, step = next(iter(samples))
    own = line_of(step)
    first = way.wall(step) if len(samples) == 1 else None
    for wall in chain([first], way.course.walls(step)) if first else ():
        if among(wall, step) and (line := line_of(wall)):
            return {line: wall}
    used: dict[Step, None] = {}
    if _escape(samples, _only(lambda line: line != own, among), used):
        return None
    cover = {line: earlier for earlier in used if (line := line_of(earlier))}
    for line in sorted(cover, key=lambda line: cover[line].position, reverse=True):
        spared = cover.pop(line)
        if _escape(samples, _only(cover.__contains__, among), {}, spared):
            cover[line] = spared
    return dict(sorted(cover.items(), key=lambda item: (item[1].position, item[0])))


def _argument(own: Subject, samples: dict[Test, Point], cover: _Cover) -> list[str]:
    paragraphs = [f"Each packet that {own.id} matches is taken by one of the other rules shown. None can be spared:"]
    for line, earlier in cover.items():
        others = _only(lambda other: other != line and other in cover, lambda _, __: True)  # noqa: B023
        if point := _escape(samples, others, {}, earlier):
            packet = ", ".join(f"{name}={value}" for name, value in show_packet(point).items())
            paragraphs.append(f"Of these rules, only {line[0]} takes {packet}.")
    return paragraphs
