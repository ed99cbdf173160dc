"""Runs a packet that a check has found on the evaluator, and makes a witness of what that sees."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from ppl_compiler.encodings.course import Course
from ppl_compiler.encodings.steps import Step
from ppl_compiler.encodings.unrolling import in_order
from ppl_compiler.model.actions import Call, End, Program
from ppl_compiler.model.evaluate import Exit, judge
from ppl_compiler.model.fields import FIELDS
from ppl_compiler.model.findings import Hop, Subject, Witness
from ppl_compiler.model.packets import show_packet
from ppl_compiler.model.tables import Rule, RuleSet, Table
from ppl_solvers.formula import Point, Var, holds

_REPLAYED_WHOLE = 20


class Replay:
    def __init__(self, rule_set: RuleSet, name: str, program: Program | None, course: Course) -> None:
        self._rule_set, self._name, self._program, self._course = rule_set, name, program, course

    def __call__(self, point: Point, hit: Iterable[Step], outcome: str | None = None) -> tuple[Witness, Exit] | None:
        """None unless the evaluator sees the packet hit the rules of these steps, and end in this outcome."""
        wanted = {step.rule.id for step in hit if step.rule and step.rule.id}
        packet = point if point.keys() <= FIELDS.keys() else {var: point[var] for var in point if var in FIELDS}
        ends = [
            end
            for end in (
                self._in_one_table(point) if self._program is None else self._ends(self._program, point, packet)
            )
            if (wanted <= {rule.id for rule in end.rules} and outcome in (None, end.outcome))
            or (end.outcome == "unknown" and outcome is None)
        ]
        if not ends:
            return None
        end = min(ends, key=lambda end: (end.outcome == "unknown", len(end.assumptions)))
        sent, assumptions = show_packet(point), end.assumptions
        if end.outcome == "unknown" and outcome is None:
            assumptions += (f"it goes on where {end.reason}",)
        if self._program is None:
            assumptions = (*self._arrival(point, packet), *assumptions)
        leaving = sent if end.packet is packet else show_packet(end.packet)
        hop = Hop(self._rule_set.name, None, None, leaving, tuple(map(Subject.of, end.rules)))
        return Witness(sent, (hop,), "" if self._program is None else self._name, assumptions=assumptions), end

    def _arrival(self, point: Point, packet: Point) -> tuple[str, ...]:
        held = [f"{v.name}={point[v]:#x}" for v in point.keys() - packet.keys() if point[v] and "@" not in v.name]
        if held:
            return (f"it gets to {self._name} with {', '.join(sorted(held))}",)
        return () if self._rule_set.tables[0].name == self._name else (f"it gets to {self._name} like this",)

    def _in_one_table(self, point: Point) -> list[Exit]:
        table = Table(self._name, "priority")
        rules = (step.rule for step, _ in self._course.matches(point) if step.rule)
        table.rules = [rule._replace(actions=(End("dropped", rule.id),)) for rule in rules]
        return judge((Call(table),), point)

    def _ends(self, program: Program, point: Point, packet: Point) -> list[Exit]:
        picks: dict[Var, list[int]] = {}
        for pick, field in self._course.picked.items():
            picks.setdefault(field, []).append(point.get(pick, 0))
        # Trying each rule of a long list for each finding would be quadratic, so the evaluator gets those that match.
        matched: dict[Table, dict[int, Rule]] = {table: {} for table in self._long_tables}
        for step, _ in self._course.matches(point, idle=True) if matched else ():
            if step.tests and step.rule and step.table in matched:
                matched[step.table][self._long_tables[step.table][id(step.rule)]] = step.rule
                if self._is_one_list and step.decision and holds(step.rule.match, point):
                    break
        whole = {table: table.rules for table in matched}
        try:
            for table, rules in matched.items():
                table.rules = [rules[index] for index in sorted(rules)]
            return judge(program, packet, picks)
        finally:
            for table, all_rules in whole.items():
                table.rules = all_rules

    @cached_property
    def _is_one_list(self) -> bool:
        """Then nothing after the first verdict matters."""
        return len({step.table for step in self._course.steps if step.rule}) == 1 and not self._course.versions

    @cached_property
    def _long_tables(self) -> dict[Table, dict[int, int]]:
        """The place of each rule in them."""
        called = {step.table: None for step in self._course.steps if step.table}
        long = (table for table in called if len(table.rules) > _REPLAYED_WHOLE or table.kind == "set")
        return {table: {id(rule): index for index, rule in enumerate(in_order(table))} for table in long}
