"""Mends the slips in a flow table: a field without its protocol, and two flows that tie."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from ppl_compiler.checks.rules import check
from ppl_compiler.model.findings import Finding, Subject
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.repair.draft import Splice
from ppl_compiler.repair.edits import Edit
from ppl_compiler.repair.entries import Uneditable, extent, text_of
from ppl_compiler.repair.moves import changes_between, find_rule, priority_above, with_priority
from ppl_compiler.repair.work import Work

CODES = ("suspicious-match", "ambiguous-flows")
_MOST_TRIES = 50
_ADDRESS = re.compile(r"\b(?:(?P<ip>(?:nw|ip)_(?:src|dst))|(?P<ipv6>ipv6_(?:src|dst))|(?P<arp>arp_[st][ph]a))=")
_NO_WAY = {
    "suspicious-match": "only its author knows which protocol is meant",
    "ambiguous-flows": "a higher priority for either flow ends no tie without hiding another flow",
}


def mend_flows(work: Work) -> None:
    for index in (i for i, rules in enumerate(work.version.rule_sets) if rules.kind == "flows"):
        findings = _findings(work, work.version.rule_sets[index])
        for _ in range(_MOST_TRIES):
            untried = (
                f for f in findings if f.code in work.only(*CODES).codes and not work.reason(f.code, f.subjects[0])
            )
            if not (finding := next(untried, None)):
                break
            findings = _mend(work, index, finding, findings)


def _findings(work: Work, rules: RuleSet) -> list[Finding]:
    results = check(rules, work.settings._replace(codes=frozenset({*CODES, "shadowed-rule"})))
    return list(work.version.shown(result for result in results if isinstance(result, Finding)))


def _mend(work: Work, index: int, finding: Finding, findings: list[Finding]) -> list[Finding]:
    """Takes the first way that leaves fewer such findings and no more of another code, and offers the other."""
    rules, before = work.version.rule_sets[index], Counter(each.code for each in findings)
    good = []
    for subject, what, splice in _ways(rules, finding):
        if version := work.version.spliced([splice]):
            left = _findings(work, version.rule_sets[index])
            after = Counter(each.code for each in left)
            if after[finding.code] < before[finding.code] and after <= before:
                (whole,) = extent(rules, subject)
                text = whole.source.text
                new = text[whole.start : splice.start] + splice.text + text[splice.end : whole.end]
                changes = changes_between(rules, version.rule_sets[index], work.settings)
                saved, risk = work.as_saved(subject), "it then takes other packets"
                edit = Edit("change", finding.code, saved, what.format(saved.id), risk, text_of(whole), new, changes)
                good.append((version, edit, left))
    if not good:
        work.leave(finding.code, finding.subjects[0], _NO_WAY[finding.code])
        return findings
    version, edit, left = good[0]
    work.accept(version, [edit._replace(alternatives=tuple(other for _, other, _ in good[1:]))])
    return left


def _ways(rules: RuleSet, finding: Finding) -> Iterator[tuple[Subject, str, Splice]]:
    for subject in finding.subjects:
        with suppress(Uneditable):
            if finding.code == "ambiguous-flows":
                table, index = find_rule(rules, subject)
                priority = priority_above(table, table.rules[index].priority)
                what = f"raise {{}} to priority {priority}, so that it wins the tie"
                yield subject, what, with_priority(rules, table.rules[index], priority)
            elif rules.format == "openflow" and (field := _ADDRESS.search(text_of(whole := extent(rules, subject)[0]))):
                start = whole.start + field.start()
                what = f"add {field.lastgroup} to {{}}, so that its addresses count"
                yield subject, what, Splice(whole.source, start, start, f"{field.lastgroup},")
