"""One way through a rule set, such as INPUT or one access list, made ready for questions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import TypeAlias

from ppl_compiler.encodings.course import Course
from ppl_compiler.encodings.steps import Step, Unrolling, in_order
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Call, End, Program
from ppl_compiler.model.evaluate import Exit, judge
from ppl_compiler.model.findings import Extent, Hop, Subject, Witness
from ppl_compiler.model.packets import PREFERRED, show_packet
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import Rule, RuleSet, Table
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
    equals,
    holds,
    negate,
    rewrite,
    variables,
)
from ppl_solvers.overlap import Box, common
from ppl_solvers.search import Space

Line: TypeAlias = tuple[str, int]
"""The id and line number of what the user wrote, which may be several rules of the model."""
Test: TypeAlias = tuple["Way", Step]
"""One place where a rule's match is tested."""

OPENS = all_of(*(equals(var, value) for var, value in f.CONNECTION_OPENING.items()))
FROM_OUTSIDE = negate(equals(f.IN_PORT, port_value("lo")))
_FAR_CORNER = {var: var.top - 2 for var in (f.SRC_IP, f.DST_IP, f.SRC_IP6, f.DST_IP6, f.SRC_PORT, f.DST_PORT)}
_REPLAYED_WHOLE = 50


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
        self.space = Space(all_of(packets, f.WELL_FORMED, *course.limits), preferred, settings.deadline)
        self._limited = variables(self.space.universe)
        self._exists: dict[tuple[tuple[Var, int], ...], bool] = {}
        self._reaching: dict[Step, Point | None] = {}

    @cached_property
    def _corners(self) -> list[tuple[int, dict[Var, int]]]:
        ordinary = {var: value for var, value in (self.space.find([]) or {}).items() if value}
        far = {var: value for var, value in _FAR_CORNER.items() if var not in self._limited}
        return [(1, ordinary | far), (0, ordinary)]

    def probes(self, box: Box) -> Iterator[Point]:
        """Packets at two corners of the box. They settle most questions of the form "is there a packet…?"."""
        for side, base in self._corners:
            corner = {var: ends[side] for var, ends in box.items()}
            if self.course.versions:
                corner = {self.course.field_of(var): value for var, value in corner.items()}
            point = base | corner
            limited = tuple([(var, corner[var]) for var in self._limited.intersection(corner)])
            if (exists := self._exists.get(limited)) is None:
                exists = self._exists[limited] = bool(holds(self.space.universe, point))
            if exists:
                yield point

    def reaching(self, step: Step) -> Point | None:
        """Any packet for which the step fires."""
        if step not in self._reaching:
            for point in self.probes(self.course.boxes[step.position]):
                if self.course.arrives(point, step):
                    self._reaching[step] = point
                    break
            else:
                self._reaching[step] = self.find(step)
        return self._reaching[step]

    def find(self, *goals: Step, also: Sequence[Formula] = (), without: Sequence[Step] = ()) -> Point | None:
        """The most ordinary packet that meets `also` and would fire each goal if `without` were gone."""
        course = self.course
        refuters = [course.keeping_from(goal, without=without) for goal in goals]

        def refute(point: Point) -> Formula | None:
            return next((excluded for refute in refuters if (excluded := refute(point)) is not None), None)

        return self.space.find([*map(course.guard, goals), *also], refute)

    def falls_to(self, step: Step, later: Step, without: Sequence[Step], also: Sequence[Formula] = ()) -> bool:
        """Whether some packet that a step takes would get to a later one, were `without` gone."""
        course = self.course
        for point in self.probes(common(course.boxes[step.position], course.boxes[later.position])):
            if (
                course.arrives(point, later, without)
                and course.arrives(point, step)
                and all(holds(formula, point) for formula in also)
            ):
                return True
        return self.find(step, later, also=also, without=without) is not None

    def witness(self, point: Point, *hit: Step) -> Witness:
        """Replays the packet on the evaluator, which must see it hit the rules of these steps."""
        witness = self.replay(point, hit)
        if witness is None:
            raise Undecided(f"a packet through {self.name} could not be replayed: {show_packet(point)}")
        return witness[0]

    def replay(self, point: Point, hit: Iterable[Step], outcome: str | None = None) -> tuple[Witness, Exit] | None:
        wanted = {step.rule.id for step in hit if step.rule and step.rule.id}
        ends = [
            end
            for end in self._ends(point)
            if (wanted <= {rule.id for rule in end.rules} and outcome in (None, end.outcome))
            or (end.outcome == "unknown" and outcome is None)
        ]
        if not ends:
            return None
        end = min(ends, key=lambda end: (end.outcome == "unknown", len(end.assumptions)))
        sent, assumptions = show_packet(point), end.assumptions
        if end.outcome == "unknown" and outcome is None:
            assumptions += (f"it goes on where {end.reason}",)
        if self.program is None:
            assumptions = (*self._arrival(point), *assumptions)
        leaving = (
            sent if all(point.get(var, 0) == value for var, value in end.packet.items()) else show_packet(end.packet)
        )
        hop = Hop(self.rule_set.name, None, None, leaving, tuple(map(Subject.of, end.rules)))
        start = self.name if self.program is not None else ""
        return Witness(sent, (hop,), start, assumptions=assumptions), end

    def _arrival(self, point: Point) -> tuple[str, ...]:
        held = [
            f"{v.name}={value:#x}" for v, value in point.items() if value and v not in f.FIELDS and "@" not in v.name
        ]
        if held:
            return (f"it gets to {self.name} with {', '.join(sorted(held))}",)
        return () if self.rule_set.tables[0].name == self.name else (f"it gets to {self.name} like this",)

    def _ends(self, point: Point) -> list[Exit]:
        matched: dict[Table | None, dict[int, Rule]] = {}
        if self.program is None or self._long_tables:
            for step, _ in self.course.matches(point):
                if step.tests and step.rule:
                    matched.setdefault(step.table, {})[id(step.rule)] = step.rule
                    if self._is_one_list and step.decision and holds(step.rule.match, point):
                        break
        if self.program is None:
            table = Table(self.name, "priority")
            rules = (rule for rules in matched.values() for rule in rules.values())
            table.rules = [rule._replace(actions=(End("dropped", rule.id),)) for rule in rules]
            return judge((Call(table),), point)
        picks: dict[Var, list[int]] = {}
        for pick, field in self.course.picked.items():
            picks.setdefault(field, []).append(point.get(pick, 0))
        # Trying each rule of a long list for each finding would be quadratic, so the evaluator gets those that match.
        whole = {table: table.rules for table in self._long_tables}
        try:
            for table, order in self._long_tables.items():
                table.rules = sorted(matched.get(table, {}).values(), key=lambda rule: order[id(rule)])
            return judge(self.program, {var: value for var, value in point.items() if var in f.FIELDS}, picks)
        finally:
            for table, all_rules in whole.items():
                table.rules = all_rules

    @cached_property
    def _is_one_list(self) -> bool:
        """Then nothing after the first verdict matters."""
        tables = {step.table for step in self.course.steps if step.rule}
        return self.program is not None and len(tables) == 1 and not self.course.versions

    @cached_property
    def _long_tables(self) -> dict[Table, dict[int, int]]:
        long = (table for table in self.rule_set.tables if len(table.rules) > _REPLAYED_WHOLE or table.kind == "set")
        return {table: {id(rule): index for index, rule in enumerate(in_order(table))} for table in long}

    def extent(self, traffic: Formula) -> Extent:
        """The traffic over packet fields alone: it takes in whatever some assumption or choice allows."""

        def widen(atom: Formula, positive: bool) -> Formula:
            return atom if variables(atom) <= f.FIELDS.keys() else TRUE if positive else negate(TRUE)

        return Extent(self.name, "", rewrite(traffic, widen))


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
