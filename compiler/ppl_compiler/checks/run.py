"""Runs the checks that an input and the selected codes call for. Each is imported only when it is needed."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

from ppl_compiler.model.findings import Diagnosis, Finding, Incomplete, Result, Unchecked
from ppl_compiler.model.report import CONFLICT_CODES, FileReport
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import Span
from ppl_compiler.model.tables import RuleSet
from ppl_solvers.budget import Undecided

if TYPE_CHECKING:
    from ppl_compiler.model.document import Document

POLICY_CODES = (
    *CONFLICT_CODES, "vacuous-policy", "fragile-policy", "isolated-node", "split-topology", "self-link",
    "impossible-path", "suspicious-match",
)  # fmt: skip
RULE_CODES = (
    "shadowed-rule", "redundant-rule", "unmatchable-rule", "removable-rule", "ineffective-ban", "published-port",
    "bypass", "unused-chain", "suspicious-match", "ambiguous-flows", "correlation", "generalization",
)  # fmt: skip
NETWORK_CODES = (
    "policy-violation", "spoofable-policy", "loop", "finite-loop", "black-hole", "bypass", "slice-overlap",
    "slice-leak", "dropped-downstream", "blocked-upstream", "dropped-twice", "unreachable-rule",
)  # fmt: skip


def run_checks(model: Document | RuleSet, settings: Settings) -> FileReport:
    path = model.source.path
    if isinstance(model, RuleSet):
        report = collect(path, rule_results([model], settings), settings)
        return report._replace(sources=tuple(os.path.realpath(each.path) for each in (model.source, *model.sources)))
    return describing(model, collect(path, _document_results(model, settings), settings))


def describing(model: Document, report: FileReport) -> FileReport:
    included = [source for rules in model.rule_sets for source in rules.sources]
    return report._replace(
        sources=tuple(os.path.realpath(source.path) for source in (model.source, *model.sources, *included)),
        policies=(*(policy.id for policy in model.policies), *(claim.id for claim in model.assertions), "default"),
        topology=model.topology,
        labels=model.vocabulary.labels,
    )


def collect(path: str, results: Iterable[Result], settings: Settings | None = None) -> FileReport:
    """Sorts results into a report. With settings, only findings of the selected codes are kept."""
    findings: list[Finding] = []
    unchecked: dict[Unchecked, None] = {}
    limits: dict[str, None] = {}
    diagnosis: tuple[str, ...] = ()
    for result in until_undecided(results):
        match result:
            case Finding() if settings is None or result.code in settings.codes:
                findings.append(result)
            case Unchecked():
                unchecked[result] = None
            case Incomplete(reason):
                limits[reason] = None
            case Diagnosis(policies):
                diagnosis = policies
    return FileReport(
        path,
        in_reading_order(path, findings),
        tuple(sorted(unchecked, key=lambda item: _position(path, item.subject.span))),
        tuple(limits),
        diagnosis,
    )


def in_reading_order(path: str, findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """By place, except that findings with one cause follow the first of them."""
    groups: dict[Hashable, list[Finding]] = {}
    by_place = sorted(findings, key=lambda f: ([_position(path, s.span) for s in f.subjects[:1]], f.topic))
    for index, finding in enumerate(by_place):
        groups.setdefault((finding.code, finding.cause) if finding.cause else index, []).append(finding)
    return tuple(finding for group in groups.values() for finding in group)


def _position(path: str, span: Span) -> tuple[bool, str, int]:
    return span.file != path, span.file, span.line


def until_undecided(results: Iterable[Result]) -> Iterator[Result]:
    try:
        yield from results
    except Undecided as limit:
        yield Incomplete(str(limit))


def _document_results(document: Document, settings: Settings) -> Iterator[Result]:
    if settings.wants(*POLICY_CODES):
        from ppl_compiler.checks import policies

        yield from until_undecided(policies.check(document, settings))
    yield from rule_results(document.rule_sets, settings)
    if (document.rule_sets or document.slices or document.assertions) and settings.wants(*NETWORK_CODES):
        settings.deadline.check()
        from ppl_compiler.checks import network

        yield from network.check(document, settings)
    if document.rule_sets and settings.wants("fragile-policy") and any(policy.survive for policy in document.policies):
        settings.deadline.check()
        from ppl_compiler.checks.network.survival import survival

        yield from survival(document, settings)


def rule_results(rule_sets: Sequence[RuleSet], settings: Settings) -> Iterator[Result]:
    """A file that is bound twice reports once. One of flows may hold several switches, so it is checked each time."""
    reported: dict[Hashable, set[Hashable]] = {}
    real = cache(os.path.realpath)
    for rule_set in rule_sets:
        text = (real(rule_set.source.path), rule_set.source.first_line, rule_set.source.text)
        if text in reported and rule_set.kind != "flows":
            continue
        earlier = frozenset(reported.setdefault(text, set()))
        for result in until_undecided(_one_rule_set(rule_set, settings)):
            if (said := _lines(result)) not in earlier:
                reported[text].add(said)
                yield result


def _one_rule_set(rule_set: RuleSet, settings: Settings) -> Iterator[Result]:
    yield from rule_set.remarks
    if rule_set.kind != "routes" and settings.wants(*RULE_CODES):
        settings.deadline.check()
        from ppl_compiler.checks import rules

        remarks = set(map(id, rule_set.remarks))
        yield from (result for result in rules.check(rule_set, settings) if id(result) not in remarks)


def _lines(result: Result) -> Hashable:
    """What a result says of a file, under whichever name that is bound."""
    match result:
        case Finding():
            return result.code, *(subject.span.line for subject in result.subjects)
        case Unchecked():
            return result.reason, result.subject.span.line
    return result
