"""The rules that can go, one after another, without a change to any packet's fate.

Dead rules go first. The others are tried from the last to the first, each as if those before it in that order were gone
already, so of two rules that make each other removable one stays.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from ppl_compiler.checks.rules.bans import ineffective_bans
from ppl_compiler.checks.rules.dead import dead_lines, dead_rules
from ppl_compiler.checks.rules.removable import heirs_of, sorts_by_state
from ppl_compiler.checks.rules.ways import Line, Test, Way, lines_of, subject_of, ways_through
from ppl_compiler.encodings.steps import Step
from ppl_compiler.model.findings import Finding, Subject
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import RuleSet
from ppl_solvers.budget import room


class Spare(NamedTuple):
    """One piece of text, with a finding for each rule that it makes."""

    unit: Hashable
    findings: list[Finding]


def unit_of(rules: RuleSet, entry: Subject) -> Hashable:
    """The same for rules that one piece of text makes, as in a loop of the shell or with a list of addresses."""
    shares_lines = rules.format in ("nftables", "juniper")
    return entry.span.file, entry.span.line, entry.span.column, shares_lines and entry.id


def find_spares(
    rules: RuleSet, settings: Settings, take: Callable[[Spare], bool], leave: Callable[[Finding], None]
) -> None:
    """Offers each to `take`, which says whether it goes. `leave` gets those whose text makes needed rules too."""
    with room():
        lines = lines_of(ways_through(rules, settings))
        dead = dead_lines(lines, settings.engine)
        found = {(f.subjects[0].id, f.subjects[0].span.line): f for f in dead_rules(dead) if f.code in settings.codes}
        units: dict[Hashable, dict[Line, None]] = {}
        for rule in (rule for table in rules.tables for rule in table.rules if rule.id):
            units.setdefault(unit_of(rules, Subject.of(rule)), {})[rule.id, rule.span.line] = None
        gone: set[Step] = set()
        for unit, members in list(units.items()):
            if all(line in found for line in members):
                if take(Spare(unit, [found[line] for line in members])):
                    gone.update(_steps(lines[line] for line in members))
                del units[unit]
        live = [tests for line, tests in lines.items() if line not in dead]
        bans = ineffective_bans(live) if rules.kind == "firewall" else ()
        misplaced = {(ban.subjects[0].id, ban.subjects[0].span.line) for ban in bans}
        order = {line: index for index, line in enumerate(lines)}
        for unit, members in sorted(units.items(), key=lambda item: -order.get(next(iter(item[1])), 0)):
            findings, going = [], []
            for line in reversed(members):
                finding = found.get(line)
                if line in lines and line not in dead and line not in misplaced and settings.wants("removable-rule"):
                    finding = _removable(lines[line], dead, gone)
                if finding:
                    findings.append(finding)
                    going += _steps([lines[line]])
                    gone.update(going)
            if len(findings) < len(members):
                for finding in findings:
                    leave(finding)
            if len(findings) < len(members) or not take(Spare(unit, findings[::-1])):
                gone.difference_update(going)


def _steps(lines: Iterable[list[Test]]) -> list[Step]:
    return [step for tests in lines for _, step in tests]


class _Without(list[Step]):
    """A rule's own steps and all that are gone. Few questions need them listed, and then only those near the rule."""

    def __init__(self, way: Way, step: Step, own: list[Step], gone: set[Step]) -> None:
        self._way, self._step, self._own, self._gone = way, step, own, gone

    def __contains__(self, step: object) -> bool:
        return step in self._gone or step in self._own

    def __iter__(self) -> Iterator[Step]:
        return iter(self._near)

    @cached_property
    def _near(self) -> list[Step]:
        course = self._way.course
        return [*self._own, *filter(self._gone.__contains__, course.meeting(course.boxes[self._step.position]))]


def _removable(tests: list[Test], dead: dict[Line, list[Test]], gone: set[Step]) -> Finding | None:
    heirs: dict[Subject, None] = {}
    for way, step in tests:
        if step.decision is None:
            return None
        found = heirs_of(way, step, _Without(way, step, [own for its, own in tests if its is way], gone), dead)
        if found is None or sorts_by_state(step):
            return None
        heirs |= {subject_of(heir, ""): None for heir in found}
    return Finding("removable-rule", "", (subject_of(tests[0][1], ""), *heirs))
