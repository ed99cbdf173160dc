"""Deletes dead and removable rules. What is read back must be the same rules less those, and do the same."""

from collections.abc import Container, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ppl_compiler.checks.adoption.ignores import ignores_in
from ppl_compiler.checks.diff import differences
from ppl_compiler.checks.rules.words import listing
from ppl_compiler.model.findings import Finding, Subject
from ppl_compiler.model.source import BadInput
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.repair.draft import Splice
from ppl_compiler.repair.edits import Edit
from ppl_compiler.repair.effects import risk_of_deleting
from ppl_compiler.repair.entries import Uneditable, cuts, extent, text_of
from ppl_compiler.repair.moves import Mover
from ppl_compiler.repair.spare import Spare, find_spares, unit_of
from ppl_compiler.repair.work import Version, Work
from ppl_solvers.budget import Undecided

CODES = ("shadowed-rule", "redundant-rule", "unmatchable-rule", "removable-rule")
_MOST_RULES_REREAD = 100_000
_MOST_PAIRS_COMPARED = 100_000
_WHY = {
    "shadowed-rule": "it never takes effect, because of {}",
    "redundant-rule": "it is never reached, because of {}",
    "unmatchable-rule": "no packet can match it",
    "removable-rule": "its packets get the same decision from {}",
}
_NOT_PROVED = (
    "without it the file could not be proved to do the same: a command may count on its position, "
    "or it may be the last of its list or the only one to name a port"
)


class _Deletion(NamedTuple):
    rules: RuleSet
    spare: Spare
    ranges: list[Splice]
    risk: str


def delete_spare_rules(work: Work, mover: Mover) -> bool:
    """One pass over every rule set. Says whether anything went."""
    planner = _Planner(work)
    for rules in work.version.rule_sets:
        if rules.kind != "routes" and rules.format != "ppl":
            shared = "the same text also makes rules that are needed"
            find_spares(rules, work.only(*CODES), partial(planner.take, rules), partial(planner.leave, reason=shared))
    version, proved = _prove(work, list(planner.planned.values()))
    for unit in planner.planned.keys() - {deletion.spare.unit for deletion in proved}:
        for finding in planner.planned[unit].spare.findings:
            planner.leave(finding, _NOT_PROVED)
    proved.sort(key=lambda deletion: (deletion.ranges[0].source.path, deletion.spare.findings[0].subjects[0].span[1:3]))
    work.accept(version, [_edit(work, deletion, mover) for deletion in proved])
    return bool(proved)


class _Planner:
    def __init__(self, work: Work) -> None:
        self.work = work
        self.planned: dict[Hashable, _Deletion] = {}
        self._ignored: dict[tuple[str, int], set[str]] = {}
        for ignore in (ignore for source in work.version.sources for ignore in ignores_in(source)):
            self._ignored.setdefault((ignore.span.file, ignore.covered_line), set()).add(ignore.code)

    def leave(self, finding: Finding, reason: str) -> None:
        self.work.leave(finding.code, finding.subjects[0], reason)

    def take(self, rules: RuleSet, spare: Spare) -> bool:
        try:
            risks = [self._risk(rules, finding) for finding in spare.findings]
            risk = next(filter(None, risks), "")
            if risk and not self.work.unsafe:
                raise Uneditable(f"deleting it takes --unsafe: {risk}")
            ranges = extent(rules, spare.findings[0].subjects[0])
        except Uneditable as reason:
            for finding in spare.findings:
                self.leave(finding, str(reason))
            return False
        self.planned.setdefault(spare.unit, _Deletion(rules, spare, ranges, risk))
        return True

    def _risk(self, rules: RuleSet, finding: Finding) -> str:
        own, *others = finding.subjects
        if earlier := self.work.reason(finding.code, own):
            raise Uneditable(earlier)
        if self._codes_ignored(own) or any(finding.code in self._codes_ignored(other) for other in others):
            raise Uneditable("a `ppl: ignore` comment stands at it")
        for remark in rules.remarks:
            if isinstance(remark, Finding) and remark.subjects[0][:2] in [subject[:2] for subject in finding.subjects]:
                raise Uneditable(f"the suspicious match of {remark.subjects[0].id} may be the real mistake")
        texts = [_text(rules, subject) for subject in finding.subjects]
        return risk_of_deleting(rules.format, texts[0], texts[1:], live=finding.code == "removable-rule")

    def _codes_ignored(self, subject: Subject) -> set[str]:
        span = subject.span
        lines = range(span.line, max(span.line, span.last_line) + 1) if self._ignored else ()
        return {code for line in lines for code in self._ignored.get((span.file, line), ())}


def _text(rules: RuleSet, subject: Subject) -> str:
    try:
        return "\n".join(map(text_of, extent(rules, subject)))
    except Uneditable:
        span = subject.span
        return "\n".join(map(span.source.line, range(span.line, max(span.line, span.last_line) + 1)))


def _prove(work: Work, planned: list[_Deletion]) -> tuple[Version, list[_Deletion]]:
    """All at once, or else by halves, to find the few that cannot go."""
    old = version = work.version
    proved: list[_Deletion] = []
    size = sum(len(table.rules) for rules in old.rule_sets if rules.kind != "routes" for table in rules.tables)
    pending, tries = [planned] if planned else [], max(_MOST_RULES_REREAD // (size + 100), 24)
    while pending and tries:
        batch, tries = pending.pop(), tries - 1
        together = proved + batch
        new = old.spliced(cuts(cut for deletion in together for cut in deletion.ranges))
        if new and _equal_without(old, new, {deletion.spare.unit for deletion in together}, work):
            version, proved = new, together
        elif len(batch) > 1:
            pending += batch[len(batch) // 2 :], batch[: len(batch) // 2]
    return version, proved


def _equal_without(old: Version, new: Version, units: Container[Hashable], work: Work) -> bool:
    pairs = [pair for pair in zip(old.rule_sets, new.rule_sets, strict=True) if pair[0].kind != "routes"]
    if any(_outline(before, units) != _outline(after, ()) for before, after in pairs):
        return False
    with suppress(BadInput, Undecided):
        changed = (pair for pair in pairs if _needs_diff(*pair))
        return not any(next(differences(before, after, work.settings), None) for before, after in changed)
    work.settings.deadline.check()
    return False


def _needs_diff(old: RuleSet, new: RuleSet) -> bool:
    """Each deletion has its own proof. `diff` is a second, left out where it is slow and nothing else has changed."""
    pairs = _size(old) * (_size(old) - _size(new))
    frames = [(rules.packets, {table.name: repr(table.default) for table in rules.tables}) for rules in (old, new)]
    return pairs > 0 and (pairs <= _MOST_PAIRS_COMPARED or frames[0] != frames[1])


def _size(rules: RuleSet) -> int:
    return sum(len(table.rules) for table in rules.tables)


def _outline(rules: RuleSet, without: Container[Hashable]) -> dict[str, list[object]]:
    shown: dict[int, str] = {}
    outline: dict[str, list[object]] = {}
    for table in rules.tables:
        for rule in table.rules:
            if rule.id and not (without and unit_of(rules, Subject.of(rule)) in without):
                if id(rule.actions) not in shown:
                    shown[id(rule.actions)] = repr(rule.actions)  # tables show as their names
                outline.setdefault(table.name, []).append((rule.match, shown[id(rule.actions)], rule.priority))
    return outline


def _edit(work: Work, deletion: _Deletion, mover: Mover) -> Edit:
    findings: Sequence[Finding] = deletion.spare.findings
    finding = next((each for each in findings if each.code == "shadowed-rule"), findings[0])
    own, *others = map(work.as_saved, finding.subjects)
    message = f"delete {own.id}: {_WHY[finding.code].format(listing(others) or 'the built-in rules')}"
    text = "\n".join(map(text_of, deletion.ranges))
    edit = Edit("delete", finding.code, own, message, deletion.risk, text)
    if finding.code == "shadowed-rule":
        return edit._replace(alternatives=mover.offer(deletion.rules, finding))
    return edit
