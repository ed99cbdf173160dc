"""The packets that both sides accept, but with different addresses, ports or marks."""

from collections.abc import Iterable, Iterator
from functools import partial

from ppl_compiler.checks.diff.changes import subjects_of
from ppl_compiler.checks.diff.sides import Side
from ppl_compiler.encodings.course import stops
from ppl_compiler.encodings.steps import Step, target
from ppl_compiler.model.differences import Change
from ppl_compiler.model.evaluate import Exit
from ppl_compiler.model.fields import FIELDS
from ppl_compiler.model.values import show_value
from ppl_solvers.formula import Formula, Point, Var, all_of, any_of, masked, negate
from ppl_solvers.overlap import bounds
from ppl_solvers.search import first_of
from ppl_solvers.solver import Engine
from ppl_solvers.wide import confined, true_at


def rewrite_changes(old: Side, new: Side, edits: Iterable[Formula], engine: Engine) -> Iterator[Change]:
    differing = {field: _differs(old, new, field) for field in old.final}
    wanted = [any_of(*differing.values())]
    stopped = first_of([old.way.course.stopped, new.way.course.stopped])

    def find(edit: Formula) -> Point | None:
        return space.find([confined(all_of(edit, *wanted), bounds(edit))], stopped, engine)

    space = old.way.space
    for point in (point for edit in edits for point in iter(partial(find, edit), None)):
        fields = [field for field, differs in differing.items() if true_at(differs, point)]
        steps = [_last_write(side, fields, point) for side in (old, new)]
        region = [side.way.course.unskipped(step) for side, step in zip((old, new), steps, strict=True) if step]
        box = bounds(all_of(*region))
        region.append(confined(any_of(*(differing[field] for field in fields)), box))
        wanted.append(negate(all_of(*region)))
        stopping = [
            course.unskipped(step)
            for course in (old.way.course, new.way.course)
            for step in course.meeting(box, only=stops)
        ]
        traffic = confined(all_of(*region, *map(negate, stopping)), box)
        certain = space.find([old.surely(traffic)])
        yield _change((old, new), steps, fields, certain or point, traffic, certain is not None)


def _differs(old: Side, new: Side, field: Var) -> Formula:
    cases: list[Formula] = []
    for bit in (1 << index for index in range(field.width)):
        before, after = (side.way.course.resolve(masked(side.final[field], bit, bit)) for side in (old, new))
        if before != after:
            cases += all_of(before, negate(after)), all_of(negate(before), after)
    return all_of(FIELDS[field].present, any_of(*cases))


def _last_write(side: Side, fields: list[Var], point: Point) -> Step | None:
    writes = [step for step in side.way.course.fired(point) if step.write and target(step.write) in fields]
    return writes[-1] if writes else None


def _change(
    sides: tuple[Side, Side], steps: list[Step | None], fields: list[Var], point: Point, traffic: Formula, sure: bool
) -> Change:
    def words(end: Exit) -> str:
        return "delivered with " + ", ".join(f"{v.name}={show_value(v, end.packet.get(v, 0))}" for v in fields)

    way = sides[1].way
    old, new = (
        side.way.replay(point, filter(None, [step]), "delivered") for side, step in zip(sides, steps, strict=True)
    )
    before, after = (words(replay[1]) if replay else "unknown" for replay in (old, new))
    sure = sure and old is not None and new is not None and before != after
    subjects = subjects_of(steps, "rewrites")
    sent = way.extent(traffic).traffic
    return Change(before, after, "other" if sure else "unknown", sent, new[0] if new else None, subjects, way.name)
