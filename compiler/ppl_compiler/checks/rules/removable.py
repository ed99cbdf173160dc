"""Live rules whose packets later rules would decide the same."""

from collections.abc import Container, Iterable, Iterator
from itertools import islice

from ppl_compiler.checks.rules.ways import Line, Test, Way, line_of, subject_of
from ppl_compiler.checks.rules.words import listing, verb
from ppl_compiler.encodings.course import acts
from ppl_compiler.encodings.steps import DENIES, Step
from ppl_compiler.model.fields import ETH_TYPE, STATE
from ppl_compiler.model.findings import Finding
from ppl_solvers.formula import variables


def removable_rules(live: Iterable[list[Test]], dead: Container[Line]) -> Iterator[Finding]:
    for tests in live:
        if any(step.decision is None for _, step in tests):
            continue
        heirs: dict[Line | None, Step] = {}
        for way, step in sorted(tests, key=lambda test: not test[0].known_to_fire(test[1])):
            found = heirs_of(way, step, [s for w, s in tests if w is way], ())
            if found is None:
                break
            heirs |= {line_of(heir): heir for heir in found}
        else:
            way, step = next(test for test in tests if test[0].reaching(test[1]))
            if not sorts_by_state(step):
                yield _finding(way, step, list(heirs.values()), dead)


def sorts_by_state(step: Step) -> bool:
    """Invalid packets must be dropped early: a later REJECT would reset the connections that they stray from."""
    return step.decision == DENIES and step.rule is not None and variables(step.rule.match) - {ETH_TYPE} == {STATE}


def heirs_of(way: Way, step: Step, own: list[Step], dead: Container[Line]) -> list[Step] | None:
    """The later rules that would take the step's packets, or None if anything else would happen to some.

    None of them is among the `dead` lines, for a caller that removes those too.
    """
    way.deadline.check()
    if step.rule and step.rule.id in way.unmodelled:  # it may be there to police, or to note the sender
        return None
    course, point = way.course, way.reaching(step)
    if point is None:
        return []

    def inherits(later: Step) -> bool:
        rule = later.rule
        if later.decision != step.decision or not rule or not rule.id or rule.fixed or rule.id in way.unmodelled:
            return False
        return later.stage is step.stage and (rule.id, rule.span.line) not in dead

    first = next((o for o in course.fired(point, own) if o.position >= step.rank and acts(o)), None)
    if not first or not inherits(first):
        return None
    candidates = []
    for later in course.meeting(course.boxes[step.position], step.rank, step.stage.end, acts):
        if later in own:
            continue
        last = later.decision is not None and not later.unknown and course.takes_over(later, step)
        if inherits(later):
            if last and not _tied(way, later):
                return [later]
            candidates.append(later)
        elif way.falls_to(step, later, own):
            return None
        elif last:
            break
    return [later for later in candidates if way.falls_to(step, later, own)]


def _tied(way: Way, step: Step) -> bool:
    rivals = way.course.meeting(way.course.boxes[step.position], step.position + 1) if way.program is None else ()
    return any(rival.rank == step.rank for rival in islice(rivals, 1))


def _finding(way: Way, step: Step, heirs: list[Step], dead: Container[Line]) -> Finding:
    part = "these packets" if len(heirs) == 1 else "some of these packets"
    own = subject_of(step, "can be removed")
    others = [subject_of(heir, f"{verb(heir)} {part} too") for heir in heirs]
    point = way.find(step)
    assert point is not None
    needed = [other for heir, other in zip(heirs, others, strict=True) if line_of(heir) in dead]
    then = f"then keep {listing(needed)}, which it hides now" if needed else "check again before you delete another"
    return Finding(
        "removable-rule",
        f"{own.id} can be removed: {listing(others)} would decide its packets the same",
        (own, *others),
        way.witness(point, step),
        f"delete it unless it should count, log or reply differently; {then}",
        cause=f"{listing(others)} would decide the packets of these rules the same",
        extents=lambda: way.matched_by(step),
    )
