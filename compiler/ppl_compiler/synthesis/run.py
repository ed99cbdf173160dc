"""Checks the policies, makes tables for them, and checks those as they are written."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from ppl_compiler.checks import policies
from ppl_compiler.checks.run import NETWORK_CODES, POLICY_CODES, RULE_CODES, collect, run_checks
from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import Finding, Incomplete, Result
from ppl_compiler.model.report import CONFLICT_CODES, FileReport, Report
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem, Source
from ppl_compiler.model.vocabulary import Untied
from ppl_compiler.readers.ppl.reader import read
from ppl_compiler.synthesis.folder import MAIN, Folder
from ppl_compiler.synthesis.result import Design, Synthesis, Target

_NOT_ENFORCED = "the tables that were made do not pass `check`, so none is offered"


def synthesise(document: Document, target: Target, folder: str, settings: Settings) -> Synthesis:
    """Writes nothing: `folder` only gives the files their paths."""
    if any(not firewall.bindings for firewall in document.firewalls):
        from ppl_compiler.synthesis.orders import firewall_policies

        document = replace(document, policies=[*document.policies, *firewall_policies(document, settings)])
    results: list[Result] = list(policies.check(document, settings))
    if refusal := _refusal(document, target, results):
        return refusal
    if problems := list(_untied(document, settings)):
        raise BadInput(*problems)
    design = _design(document, target, settings)
    results += design.results
    if refusal := _refusal(document, target, results):
        return refusal
    made = Folder(document, design, target)
    checked = _read_back(made, folder, settings)
    own = {os.path.join(folder, name) for name in made.tables}
    errors = [finding for finding in checked.findings if finding.severity == "error"]
    if checked.limits or any(each.code in NETWORK_CODES or each.subjects[0].span.file in own for each in errors):
        failed = checked._replace(findings=tuple(errors), limits=(*checked.limits, _NOT_ENFORCED))
        return Synthesis(target, None, Report((failed,)))
    remarks = (each for each in checked.findings if each.severity != "note" or each.code not in RULE_CODES)
    unchecked = {item.subject.id: item for item in (*checked.unchecked, *collect("", results).unchecked)}
    report = collect(document.source.path, [*_findings(results), *remarks, *unchecked.values()])
    devices = tuple(dict.fromkeys(table.node for table in design.tables))
    proofs = design.fewest_firewalls, design.fewest_rules
    return Synthesis(target, True, Report((report,)), made.files, devices, design.rules, *proofs)


def _findings(results: Iterable[Result]) -> list[Finding]:
    return [result for result in results if isinstance(result, Finding)]


def _refusal(document: Document, target: Target, results: list[Result]) -> Synthesis | None:
    errors = {finding.code for finding in _findings(results) if finding.severity == "error"}
    if not errors and not any(isinstance(result, Incomplete) for result in results):
        return None
    impossible = errors & {*CONFLICT_CODES, "fragile-policy"}
    return Synthesis(target, False if impossible else None, Report((collect(document.source.path, results),)))


def _untied(document: Document, settings: Settings) -> Iterator[Problem]:
    for policy in document.policies:
        if policy._replace(values=()).restricts:
            try:
                document.vocabulary.on_packets(policy.traffic, settings.at)
            except Untied as reason:
                yield Problem(policy.span, f"{policy.id} restricts traffic that tables cannot recognise", str(reason))


def _design(document: Document, target: Target, settings: Settings) -> Design:
    if target == "openflow":
        from ppl_compiler.synthesis.switches import design_switches

        return design_switches(document, settings)
    from ppl_compiler.synthesis.firewalls import design_firewalls

    return design_firewalls(document, target, settings)


def _read_back(made: Folder, folder: str, settings: Settings) -> FileReport:
    """The policies have been checked against each other already."""
    sources = {name: Source(os.path.join(folder, name), text) for name, text in made.files.items()}
    document = read(sources.pop(MAIN), drafts=list(sources.values()))
    return run_checks(document, settings._replace(codes=settings.codes - {*POLICY_CODES, "removable-rule"}))
