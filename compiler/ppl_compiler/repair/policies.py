"""Removes the diagnosis from a policy file, and the mentions of its policies in `overrides`."""

from collections.abc import Iterator, Sequence

from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import Subject
from ppl_compiler.model.report import CONFLICT_CODES, FileReport
from ppl_compiler.readers.ppl.syntax import Parser, Statement
from ppl_compiler.repair.draft import Splice
from ppl_compiler.repair.edits import Edit
from ppl_compiler.repair.entries import text_of
from ppl_compiler.repair.work import Work

CODES = (*CONFLICT_CODES, "vacuous-policy")


def remove_diagnosis(work: Work) -> None:
    """A list of conflicts that was cut short has a diagnosis of only those, so there may be several rounds."""
    while document := work.version.document:
        report = work.version.check(work.only(*CODES))
        causes = _causes(report)
        if not causes:
            return
        work.optimal &= not report.limits
        keys = {id.lower() for id in causes}
        statements = [(statement, cuts) for statement in _statements(document) if (cuts := _cuts(statement, keys))]
        version = work.version.spliced(cut for _, cuts in statements for cut in cuts)
        left = version.document.policies if version and version.document else None
        if (
            not version
            or left is None
            or [p.id for p in left] != [p.id for p in document.policies if p.id not in causes]
        ):
            for finding in report.findings:
                work.leave(finding.code, finding.subjects[0], "the file cannot be read without the policies to remove")
            return
        work.accept(version, [_edit(work, statement, cuts, causes) for statement, cuts in statements])


def _causes(report: FileReport) -> dict[str, tuple[str, str]]:
    """For each policy to remove, the code of a finding that it is in, and why."""
    errors = [finding for finding in report.findings if finding.severity == "error"]
    causes: dict[str, tuple[str, str]] = {}
    diagnosis = set(report.diagnosis)
    for finding in errors:
        ids = [subject.id for subject in finding.subjects]
        if finding.code == "vacuous-policy":
            causes.setdefault(ids[0], (finding.code, "it applies to no traffic"))
        for id in (id for id in ids if id in diagnosis):
            others = ", ".join(other for other in ids if other != id)
            causes.setdefault(id, (finding.code, f"it conflicts with {others}" if others else "it cannot be met"))
    named = {subject.id for finding in errors for subject in finding.subjects}
    if causes and not report.ignored:
        causes |= {id: ("policy-conflict", "it leaves a conflict open") for id in report.diagnosis if id not in named}
    return causes


def _statements(document: Document) -> Iterator[Statement]:
    names = {policy.span.source for policy in document.policies}
    for source in document.sources:
        if source in names or "overrides" in source.text.lower():
            yield from (each for each in Parser(source).statements() if each.kind in ("policy", "overrides"))


def _cuts(statement: Statement, keys: set[str]) -> list[Splice]:
    source, first = statement.first.origin.source, statement.parts[0]
    losers = statement.parts[1].children if statement.kind == "overrides" else []
    kept = [index for index, word in enumerate(losers) if word.key not in keys]
    if first.key in keys or (losers and not kept):
        return [Splice(source, statement.first.start, statement.last.end)]
    return [
        Splice(source, word.start, losers[index + 1].start)
        if index < kept[0]
        else Splice(source, losers[index - 1].end, word.end)
        for index, word in enumerate(losers)
        if index not in kept
    ]


def _edit(work: Work, statement: Statement, cuts: Sequence[Splice], causes: dict[str, tuple[str, str]]) -> Edit:
    name, text = statement.parts[0].name, statement.first.origin.source.text
    subject = work.as_saved(Subject(name, statement.span))
    whole = Splice(statement.first.origin.source, statement.first.start, statement.last.end)
    if statement.kind == "policy":
        code, why = causes[name]
        return Edit("delete", code, subject, f"delete {name}: {why}", "the policy no longer holds", text_of(whole))
    bounds = [whole.start, *(end for cut in cuts for end in (cut.start, cut.end)), whole.end]
    new = "".join(text[start:end] for start, end in zip(bounds[::2], bounds[1::2], strict=True))
    message = f"take the deleted policies out of `{name} overrides`"
    return Edit(
        "change" if new else "delete", "policy-conflict", subject, message, "a policy is gone", text_of(whole), new
    )
