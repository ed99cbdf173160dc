"""Findings about two rules that overlap: ambiguous flows, and the classic anomalies."""

from collections.abc import Iterator

from ppl_compiler.checks.rules.ways import Line, Way, line_of, subject_of
from ppl_compiler.checks.rules.words import verb
from ppl_compiler.encodings.steps import Step
from ppl_compiler.model.findings import Finding
from ppl_solvers.formula import Point, all_of, negate, surely


def _rivals(way: Way, tied: bool) -> Iterator[tuple[Step, Step]]:
    """Pairs of rules of one table, the earlier first, whose decisions differ and whose boxes meet."""
    course = way.course
    for step in course.steps:
        if step.tests and step.decision is not None and (line := line_of(step)):
            start, stop = (step.rank, step.position) if tied else (0, step.rank)
            way.deadline.check()
            for other in course.meeting(course.boxes[step.position], start, stop) if start < stop else ():
                differs = other.decision is not None and other.decision != step.decision
                if differs and other.tests and other.table is step.table and line_of(other) not in (None, line):
                    yield other, step


def ambiguous_flows(ways: list[Way]) -> Iterator[Finding]:
    for way in ways:
        seen: set[tuple[Line | None, Line | None]] = set()
        for first, second in _rivals(way, tied=True):
            assert first.rule and second.rule
            # A tie that hangs on a match that is not modelled, such as two conjunctions, may never happen.
            certain = [surely(first.rule.match), surely(second.rule.match)]
            pair = line_of(first), line_of(second)
            if pair not in seen and (point := way.find(first, second, also=certain)):
                seen.add(pair)
                yield _ambiguous(way, first, second, point)


def _ambiguous(way: Way, first: Step, second: Step, point: Point) -> Finding:
    assert second.rule
    own, other = subject_of(second, "may win"), subject_of(first, "may win too, with other actions")
    way.witness(point, first)
    return Finding(
        "ambiguous-flows",
        f"{own.id} and {other.id} overlap at priority {second.rule.priority} with different actions, so either may win",
        (own, other),
        way.witness(point, second),
        "give them different priorities, or matches that do not overlap",
        cause=f"these flows tie with {other.id}",
        extents=lambda: [way.extent(all_of(first.guard, second.guard))],
    )


def classic_pairs(ways: list[Way]) -> Iterator[Finding]:
    seen: set[tuple[Line | None, Line | None]] = set()
    for way in ways:
        for earlier, later in _rivals(way, tied=False):
            pair = line_of(earlier), line_of(later)
            ordered = later.table and later.table.kind != "set"
            if ordered and pair not in seen and (finding := _classic(way, earlier, later)):
                seen.add(pair)
                yield finding


def _classic(way: Way, earlier: Step, later: Step) -> Finding | None:
    first, second, find = way.course.guard(earlier), way.course.guard(later), way.space.find
    point = find([first, second])
    if point is None or find([second, negate(first)]) is None:
        return None
    own, other = subject_of(later, f"{verb(later)} the rest"), subject_of(earlier, f"{verb(earlier)} the overlap")
    if find([first, negate(second)]) is None:
        code, message = "generalization", f"{own.id} holds all of {other.id}, which is an exception to it"
    else:
        code, message = "correlation", f"{own.id} and {other.id} overlap and decide differently, so their order matters"
    witness = way.witness(way.find(earlier, also=[second]) or point)
    return Finding(code, message, (own, other), witness, "nothing to do if this order is meant")
