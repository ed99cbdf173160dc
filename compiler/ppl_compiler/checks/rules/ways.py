"""One way through a rule set, such as INPUT or one access list, made ready for questions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import TypeAlias

from ppl_compiler.checks.rules.replay import Replay
from ppl_compiler.encodings.course import Course, skips
from ppl_compiler.encodings.steps import Step
from ppl_compiler.encodings.unrolling import Unrolling
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Program
from ppl_compiler.model.findings import Extent, Subject, Unchecked, Witness
from ppl_compiler.model.packets import PREFERRED, show_packet
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.model.values import port_value
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import (
    TRUE,
    And,
    Formula,
    In,
    Masked,
    Or,
    Point,
    Var,
    all_of,
    any_of,
    equals,
    holds,
    negate,
    one_of,
    rewrite,
    variables,
)
from ppl_solvers.overlap import Box, bounds, common, empty
from ppl_solvers.search import Space, first_of

Line: TypeAlias = tuple[str, int]
"""The id and line number of what the user wrote, which may be several rules of the model."""
Test: TypeAlias = tuple["Way", Step]
"""One place where a rule's match is tested."""

OPENS = all_of(*(equals(var, value) for var, value in f.CONNECTION_OPENING.items()))
_ICMP_REQUESTS = any_of(
    all_of(f.IS_IPV4, one_of(f.ICMP_TYPE, (8, 13, 15, 17))), all_of(f.IS_IPV6, one_of(f.ICMP_TYPE, (128, 139)))
)
CONNECTS = all_of(OPENS, any_of(negate(f.IS_ICMP), _ICMP_REQUESTS))
"""Other ICMP messages, such as errors, open no connection."""
FROM_OUTSIDE = negate(equals(f.IN_PORT, port_value("lo")))
_FAR_CORNER = {var: var.top - 2 for var in (f.SRC_IP, f.DST_IP, f.SRC_IP6, f.DST_IP6, f.SRC_PORT, f.DST_PORT)}


class Way:
    """`program` is None for a table of flows, which is judged by itself."""

    def __init__(
        self,
        rule_set: RuleSet,
        name: str,
        program: Program | None,
        unrolled: Unrolling,
        packets: Formula,
        settings: Settings,
    ) -> None:
        self.rule_set, self.name, self.program, self.deadline = rule_set, name, program, settings.deadline
        self.course = course = Course(unrolled)
        preferred = PREFERRED | {pick: PREFERRED.get(field, ((0, 0),)) for pick, field in course.picked.items()}
        if program is None:
            preferred[f.IN_PORT] = ((1, 0xFEFF), *PREFERRED[f.IN_PORT][1:])
        meanings = course.versions.meanings if course.versions else {}
        self.space = Space(all_of(packets, f.WELL_FORMED, *course.limits), preferred, settings.deadline, meanings)
        self._limited = variables(self.space.universe)
        self._exists: dict[tuple[tuple[Var, int], ...], bool] = {}
        self._reaching: dict[Step, Point | None] = {}
        self._walls: dict[Step, Step | None] = {}
        self._recent: Point | None = None
        self.replay = Replay(rule_set, name, program, course)

    @cached_property
    def _corners(self) -> list[tuple[int, dict[Var, int]]]:
        ordinary = {var: value for var, value in (self.space.find([]) or {}).items() if value}
        far = {var: value for var, value in _FAR_CORNER.items() if var not in self._limited}
        return [(1, ordinary | far), (0, ordinary)]

    def _probes(self, box: Box) -> Iterator[Point]:
        """Packets in the box that settle most questions of the form "is there a packet…?".

        Two lie at its corners. The third is most like the last answer, as neighbours need the same way in.
        """
        if self.course.versions:
            box = {self.course.field_of(var): ends for var, ends in box.items()}
        limited = self._limited.intersection(box)
        for side, base in self._corners:
            point = base | {var: ends[side] for var, ends in box.items()}
            values = tuple([(var, point[var]) for var in limited])
            if (exists := self._exists.get(values)) is None:
                exists = self._exists[values] = bool(holds(self.space.universe, point))
            if exists:
                yield point
        if recent := self._recent:
            moved = {var: low for var, (low, high) in box.items() if not low <= recent.get(var, 0) <= high}
            point = {**recent, **moved}
            if limited.isdisjoint(moved) or holds(self.space.universe, point):
                yield point

    def probed(self, step: Step) -> bool:
        """Whether it is known, or a probe shows, that the step fires."""
        if step not in self._reaching:
            told, point = self._probe([step])
            if told:
                self._reaching[step] = point
        return self.known_to_fire(step)

    def known_to_fire(self, step: Step) -> bool:
        return self._reaching.get(step) is not None

    def _probe(
        self, goals: Sequence[Step], also: Sequence[Formula] = (), without: Sequence[Step] = ()
    ) -> tuple[bool, Point | None]:
        """Whether the probes can tell what `find` would, and if so a packet or None."""
        course, box = self.course, self._box(goals, also=())
        for tried, point in enumerate(self._probes(box) if not empty(box) else ()):
            for goal in goals:
                if not course.arrives(point, goal, without):
                    break
            else:
                if all(holds(formula, point) for formula in also):
                    self._recent = point
                    return True, point
            if not tried and self._walled(goals, box, without):
                return True, None
        return False, None

    def _box(self, goals: Sequence[Step], also: Sequence[Formula]) -> Box:
        return reduce(common, [*[self.course.boxes[goal.position] for goal in goals], *map(bounds, also)])

    def _walled(self, goals: Sequence[Step], box: Box, without: Sequence[Step]) -> bool:
        if len(goals) == 1 and box is self.course.boxes[goals[0].position] and without == ():
            return not self.known_to_fire(goals[0]) and self.wall(goals[0]) is not None
        return any(any(self.course.walls(goal, box, without)) for goal in goals)

    def wall(self, step: Step) -> Step | None:
        """The first step that plainly takes all of its packets."""
        if step not in self._walls:
            self._walls[step] = next(self.course.walls(step), None)
        return self._walls[step]

    def reaching(self, step: Step) -> Point | None:
        """Any packet for which the step fires."""
        if not self.probed(step) and step not in self._reaching:
            self._reaching[step] = self.find(step)
            self._recent = self._reaching[step] or self._recent
        return self._reaching[step]

    def may_take(self, step: Step) -> bool:
        """Whether it decides or skips, and is not known to be dead."""
        return (step.decision is not None or skips(step)) and self._reaching.get(step, True) is not None

    def find(self, *goals: Step, also: Sequence[Formula] = (), without: Sequence[Step] = ()) -> Point | None:
        """The most ordinary packet that meets `also` and would fire each goal if `without` were gone."""
        course, box = self.course, self._box(goals, also)
        if empty(box) or self._walled(goals, box, without):
            return None
        refute = first_of([course.keeping_from(goal, without=without) for goal in goals])
        return self.space.find([*map(course.guard, goals), *also], refute)

    def falls_to(self, step: Step, later: Step, without: Sequence[Step], also: Sequence[Formula] = ()) -> bool:
        """Whether some packet that a step takes would get to a later one, were `without` gone."""
        told, point = self._probe([later, step], also, without)
        if not told:
            point = self.find(step, later, also=also, without=without)
            self._recent = point or self._recent
        return point is not None

    def witness(self, point: Point, *hit: Step) -> Witness:
        """Replays the packet on the evaluator, which must see it hit the rules of these steps."""
        witness = self.replay(point, hit)
        if witness is None:
            raise Undecided(f"a packet through {self.name} could not be replayed: {show_packet(point)}")
        return witness[0]

    @cached_property
    def unmodelled(self) -> set[str]:
        """The ids of the rules that may do more than the model shows."""
        return {remark.subject.id for remark in self.rule_set.remarks if isinstance(remark, Unchecked)}

    def extent(self, traffic: Formula) -> Extent:
        """The traffic over packet fields alone: it takes in whatever some assumption or choice allows."""

        def widen(atom: Formula, positive: bool) -> Formula:
            return atom if variables(atom) <= f.FIELDS.keys() else TRUE if positive else negate(TRUE)

        return Extent(self.name, "", rewrite(traffic, widen))

    def matched_by(self, step: Step) -> list[Extent]:
        """Left out for a test of a written field, whose packets change with the rules that write it."""
        written = any(self.course.field_of(var) != var for var in variables(step.guard))
        return [] if written else [self.extent(step.guard)]


def ways_through(rule_set: RuleSet, settings: Settings) -> list[Way]:
    if rule_set.kind == "flows":
        return [
            Way(rule_set, table.name, None, Unrolling().alone(table), rule_set.packets, settings)
            for table in rule_set.tables
        ]
    return [
        Way(rule_set, name, program, Unrolling().program(program), all_of(rule_set.packets, packets), settings)
        for name, (program, packets) in rule_set.entries.items()
    ]


def line_of(step: Step) -> Line | None:
    """None for what users cannot see. A chain's policy counts as the line that declares the chain."""
    if step.rule:
        return (step.rule.id, step.rule.span.line) if step.rule.id else None
    return (f"{step.table.name}:default", step.table.span.line) if step.table and step.table.span else None


def subject_of(step: Step, role: str) -> Subject:
    """For a step that has a line."""
    if step.rule:
        return Subject.of(step.rule, role)
    assert step.table and step.table.span
    return Subject(f"{step.table.name}:default", step.table.span, role)


def lines_of(ways: list[Way]) -> dict[Line, list[Test]]:
    """The tests of each line that a user could remove."""
    lines: dict[Line, list[Test]] = {}
    for way in ways:
        for step in way.course.steps:
            if step.tests and (rule := step.rule) and rule.id and not rule.fixed:
                lines.setdefault((rule.id, rule.span.line), []).append((way, step))
    return lines


def names(way: Way, formula: Formula, *fields: Var) -> bool:
    """Whether the formula picks out some values of one of these fields, rather than all but some."""
    match formula:
        case In(var, ranges):
            return way.course.field_of(var) in fields and sum(high - low + 1 for low, high in ranges) <= var.top // 2
        case Masked(var, _, _):
            return way.course.field_of(var) in fields
        case And(operands):
            return any(names(way, operand, *fields) for operand in operands)
        case Or(operands):
            return all(names(way, operand, *fields) for operand in operands)
    return False
