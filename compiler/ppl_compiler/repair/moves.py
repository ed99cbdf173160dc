"""Moves a shadowed rule to where it takes effect."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress

from ppl_compiler.checks.diff import differences
from ppl_compiler.checks.diff.traffic import described
from ppl_compiler.model.differences import Change
from ppl_compiler.model.findings import Finding, Subject
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem, did_you_mean
from ppl_compiler.model.tables import Rule, RuleSet, Table
from ppl_compiler.repair.draft import Splice
from ppl_compiler.repair.edits import Edit
from ppl_compiler.repair.entries import Uneditable, cuts, extent, insertion, is_json, text_of
from ppl_compiler.repair.work import Version, Work

_MOST_RULES_REREAD = 8_000
"""Each move that is only offered costs a reading and a comparison of the whole list."""
_TOP_PRIORITY = 65535
_PRIORITY = re.compile(r'(?i)\bpriority"?\s*[=:]\s*"?(\w+)')
_RULE_NUMBER = re.compile(r'"RuleNumber"\s*:\s*"?(\d+)')
_SEQUENCE = re.compile(r'^(?:access-list \S+ line |"|seq(?:uence)? )?(\d+)(?![\d.])')


class Mover:
    def __init__(self, work: Work) -> None:
        self._work, self._effort = work, _MOST_RULES_REREAD

    def offer(self, rules: RuleSet, finding: Finding) -> tuple[Edit, ...]:
        """The move as another way than deleting, while that is cheap."""
        self._effort -= sum(len(table.rules) for table in rules.tables)
        with suppress(Uneditable):
            return (self._moved(rules, finding)[1],) if self._effort > 0 else ()
        return ()

    def move(self, names: Sequence[str]) -> None:
        """The shadowed rules with these ids in the saved file, or each one for `all`."""
        work, wanted = self._work, {name.lower() for name in names}
        ids = [work.as_saved(finding.subjects[0]).id for _, finding in self._shadowed()]
        for name in names:
            if name.lower() not in ("all", *map(str.lower, ids)):
                hint = did_you_mean(name, ids) or "`ppl-compile check --select shadowed-rule` lists them"
                raise BadInput(Problem(None, f"cannot move {name}: no shadowed rule has that id", hint))
        for id in (id for id in ids if wanted & {"all", id.lower()}):
            for rules, finding in [item for item in self._shadowed() if work.as_saved(item[1].subjects[0]).id == id][
                :1
            ]:
                try:
                    if not work.unsafe:
                        raise Uneditable("moving it changes traffic, which takes --unsafe")
                    version, edit = self._moved(rules, finding)
                    work.accept(version, [edit])
                except Uneditable as reason:
                    work.leave(finding.code, finding.subjects[0], str(reason))

    def _shadowed(self) -> list[tuple[RuleSet, Finding]]:
        from ppl_compiler.checks.rules import check

        version, settings = self._work.version, self._work.settings._replace(codes=frozenset({"shadowed-rule"}))
        return [
            (rules, finding)
            for rules in version.rule_sets
            for finding in version.shown(result for result in check(rules, settings) if isinstance(result, Finding))
            if finding.code == "shadowed-rule"
        ]

    def _moved(self, rules: RuleSet, finding: Finding) -> tuple[Version, Edit]:
        work, own = self._work, finding.subjects[0]
        table, index = find_rule(rules, own)
        deciding = finding.witness.hops[0].rules if finding.witness else ()
        blockers = {subject[:2] for subject in (*finding.subjects[1:], *deciding)}
        first = next((i for i, rule in enumerate(table.rules[:index]) if (rule.id, rule.span) in blockers), None)
        if first is None:
            raise Uneditable("the rules that take its packets are in another chain")
        splices = _reordered(rules, table, index, first)
        version = work.version.spliced(splices)
        after = version and version.rule_sets[[each is rules for each in work.version.rule_sets].index(True)]
        changes = changes_between(rules, after, work.settings) if after and _bag(rules) == _bag(after) else ()
        if not version or not changes:
            raise Uneditable("it could not be moved so that it takes effect")
        subject, blocker = work.as_saved(own), work.as_saved(Subject.of(table.rules[first]))
        message = f"move {subject.id} {'above' if table.kind == 'priority' else 'before'} {blocker.id}"
        text = "\n".join(map(text_of, extent(rules, own)))
        return version, Edit("move", finding.code, subject, message, "it then decides packets", text, changes=changes)


def changes_between(old: RuleSet, new: RuleSet, settings: Settings) -> tuple[Change, ...]:
    return tuple(described(change, None, None, settings) for change in differences(old, new, settings))


def find_rule(rules: RuleSet, subject: Subject) -> tuple[Table, int]:
    places = ((table, i) for table in rules.tables for i, rule in enumerate(table.rules) if rule.id == subject.id)
    for table, index in places:
        if table.rules[index].span == subject.span:
            return table, index
    raise Uneditable("it is not an entry of a table")


def priority_above(table: Table, priority: int) -> int:
    """The next one that no flow of the table has."""
    taken = {rule.priority for rule in table.rules}
    for free in range(priority + 1, _TOP_PRIORITY + 1):
        if free not in taken:
            return free
    raise Uneditable("no higher priority is free")


def with_priority(rules: RuleSet, rule: Rule, priority: int) -> Splice:
    (whole,) = extent(rules, Subject.of(rule))
    with suppress(Uneditable):
        return _numbered(whole, _PRIORITY, priority)
    if is_json(rule.span) or not (actions := re.search(r"\bactions?=", text_of(whole))):
        raise Uneditable("it names no priority")
    start = whole.start + actions.start()
    return Splice(whole.source, start, start, f"priority={priority},")


def _bag(rules: RuleSet) -> Counter[object]:
    return Counter((table.name, rule.match) for table in rules.tables for rule in table.rules if rule.id)


def _reordered(rules: RuleSet, table: Table, index: int, first: int) -> list[Splice]:
    """Puts the rule at `index` before that at `first`."""
    rule, blocker = table.rules[index], table.rules[first]
    if table.kind == "priority":
        return [with_priority(rules, rule, priority_above(table, blocker.priority))]
    own, target = extent(rules, Subject.of(rule)), extent(rules, Subject.of(blocker))[0]
    key = _RULE_NUMBER if rules.format == "aws" else _PRIORITY if rules.format == "floodlight" else _SEQUENCE
    text = "\n".join(map(text_of, own))
    numbered = rules.format != "table" or blocker.id.endswith(f":{_number(target, key)}")
    if numbered and _number(target, key) is not None and _number(own[0], key) is not None:
        passed = [extent(rules, Subject.of(each))[0] for each in table.rules[max(first - 1, 0) : index] if each.id]
        number, shifts = _make_room(passed, key, after_first=first > 0, last=_number(own[0], key) or 0)
        if is_json(rule.span):
            return [_numbered(own[0], key, number), *shifts]
        found = key.search(text)
        assert found
        return [*cuts(own), insertion(target, f"{text[: found.start(1)]}{number}{text[found.end(1) :]}"), *shifts]
    return [*cuts(own), insertion(target, text + "," * is_json(rule.span))]


def _make_room(
    entries: list[Splice], key: re.Pattern[str], after_first: bool, last: int
) -> tuple[int, Iterable[Splice]]:
    """A number in the gap before the blocker. Without a gap, each entry that is passed takes that of the next."""
    numbers = [_number(entry, key) or 0 for entry in entries]
    below, numbers, entries = (numbers[0], numbers[1:], entries[1:]) if after_first else (0, numbers, entries)
    if abs(numbers[0] - below) > 1:
        return (numbers[0] + below) // 2, ()
    return numbers[0], [_numbered(entry, key, n) for entry, n in zip(entries, [*numbers[1:], last], strict=True)]


def _number(entry: Splice, key: re.Pattern[str]) -> int | None:
    found = key.search(text_of(entry))
    return int(found[1]) if found and found[1].isdecimal() else None


def _numbered(entry: Splice, key: re.Pattern[str], number: int) -> Splice:
    if not (found := key.search(text_of(entry))):
        raise Uneditable("it has no number")
    return Splice(entry.source, entry.start + found.start(1), entry.start + found.end(1), str(number))
