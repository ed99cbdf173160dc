"""Findings about two rules that overlap: ambiguous flows, and the classic anomalies."""

from collections.abc import Iterator

from ppl_compiler.checks.rules.ways import Line, Way, line_of, subject_of
from ppl_compiler.checks.rules.words import verb
from ppl_compiler.encodings.steps import Step
from ppl_compiler.model.actions import Call, flatten
from ppl_compiler.model.fields import FIELDS
from ppl_compiler.model.findings import Finding, Result, Unchecked, Witness
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import RuleSet
from ppl_solvers.formula import Point, all_of, negate, surely, variables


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


def ambiguous_flows(rule_set: RuleSet, ways: list[Way], settings: Settings) -> Iterator[Result]:
    """A tie in a later table counts only if the earlier tables can bring a packet to it."""
    first_tables = {
        action.table
        for action in flatten(tuple(action for program in rule_set.lists.values() for action in program))
        if isinstance(action, Call)
    }
    later = []
    for way in ways:
        for first, second, point in _ties(way):
            if first.table in first_tables and variables(first.guard, second.guard) <= FIELDS.keys():
                way.witness(point, first)
                yield _ambiguous(way, first, second, way.witness(point, second))
            else:
                later.append((way, first, second, point))
    if later:
        yield from _reached_ties(rule_set, later, settings)


def _reached_ties(rule_set: RuleSet, ties: list[tuple[Way, Step, Step, Point]], settings: Settings) -> Iterator[Result]:
    from ppl_compiler.checks.rules.pipeline import follow

    pipeline = follow([rule_set], settings, by_rule=True)
    for way, first, second, point in ties:
        assert first.rule and second.rule and first.table
        if pipeline and (witness := pipeline.tie(first.rule, second.rule)):
            yield _ambiguous(way, first, second, witness)
        elif variables(first.guard, second.guard) <= FIELDS.keys():
            if not pipeline or not pipeline.reaches(first.table.rules):  # as in an excerpt
                yield _ambiguous(way, first, second, way.witness(point, second))
        elif not pipeline:
            reason = "whether earlier tables can set its registers so that it ties with another flow"
            yield Unchecked(subject_of(second, ""), reason)


def _ties(way: Way) -> Iterator[tuple[Step, Step, Point]]:
    seen: set[tuple[Line | None, Line | None]] = set()
    for first, second in _rivals(way, tied=True):
        assert first.rule and second.rule
        # A tie that hangs on a match that is not modelled may never happen.
        certain = [surely(first.rule.match), surely(second.rule.match)]
        pair = line_of(first), line_of(second)
        if pair not in seen and (point := way.find(first, second, also=certain)):
            seen.add(pair)
            yield first, second, point


def _ambiguous(way: Way, first: Step, second: Step, witness: Witness) -> Finding:
    assert second.rule
    own, other = subject_of(second, "may win"), subject_of(first, "may win too, with other actions")
    return Finding(
        "ambiguous-flows",
        f"{own.id} and {other.id} overlap at priority {second.rule.priority} with different actions, so either may win",
        (own, other),
        witness,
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
