"""Live rules whose packets later rules would decide the same."""

from collections.abc import Container, Iterable, Iterator

from ppl_compiler.checks.rules.ways import Line, Test, Way, line_of, subject_of
from ppl_compiler.checks.rules.words import listing, verb
from ppl_compiler.encodings.steps import DENIES, Step
from ppl_compiler.model.fields import ETH_TYPE, STATE
from ppl_compiler.model.findings import Finding
from ppl_solvers.formula import variables
from ppl_solvers.overlap import encloses


def removable_rules(live: Iterable[list[Test]], dead: Container[Line]) -> Iterator[Finding]:
    for tests in live:
        heirs: dict[Line | None, Step] = {}
        for way, step in tests:
            found = None if step.decision is None else heirs_of(way, step, [s for w, s in tests if w is way], ())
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
    course, point = way.course, way.reaching(step)
    if point is None:
        return []

    def inherits(later: Step) -> bool:
        rule = later.rule
        if later.decision != step.decision or not rule or not rule.id or rule.fixed:
            return False
        return later.stage is step.stage and (rule.id, rule.span.line) not in dead

    first = next((o for o in course.fired(point, own) if o.position >= step.rank and _acts(o)), None)
    if not first or not inherits(first):
        return None
    box, candidates, direct = course.boxes[step.position], [], True
    for later in course.meeting(box, step.rank, step.stage.end):
        if later in own:
            continue
        if not _acts(later):
            direct &= later.until == later.position + 1
        elif not inherits(later):
            if way.falls_to(step, later, own):
                return None
        elif direct and encloses(later.guard, box) and not _tied(way, later):
            return [later]
        else:
            candidates.append(later)
    return [later for later in candidates if way.falls_to(step, later, own)]


def _acts(step: Step) -> bool:
    """Whether it decides, writes, or logs. A packet that would newly be logged is not treated the same."""
    return step.decision is not None or step.write is not None or (step.rule is not None and not step.rule.actions)


def _tied(way: Way, step: Step) -> bool:
    if way.program is not None:
        return False
    rival = next(way.course.meeting(way.course.boxes[step.position], step.position + 1))
    return rival.rank == step.rank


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
        extents=lambda: [way.extent(way.course.guard(step))],
    )
