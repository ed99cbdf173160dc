"""What `check` says of a file, as notes on regions."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ppl_compiler.api.check import check
from ppl_compiler.api.config import find_config, read_config
from ppl_compiler.api.discovery import FILE_REFERENCE, referenced
from ppl_compiler.lsp.regions import Region, first_line, region_of
from ppl_compiler.model.findings import Finding, Severity
from ppl_compiler.model.source import BadInput, Problem, Source
from ppl_compiler.reports.text import packet_text

SECONDS_PER_CHECK = 30
"""Unless the settings have a `timeout`."""


class Note(NamedTuple):
    region: Region
    severity: Severity
    code: str
    message: str
    related: tuple[tuple[Region, str], ...] = ()


def roots(paths: Iterable[str]) -> dict[str, set[str]]:
    """The open files that no other one includes or binds, each with all the files that it reads."""
    reads = {path: _read_by(path) for path in paths}
    return {
        path: files
        for path, files in reads.items()
        if not any(path in theirs and (other not in files or other < path) for other, theirs in reads.items())
    }


def _read_by(path: str) -> set[str]:
    """`referenced` passes over a file that has never been saved."""
    names = filter(None, re.findall(FILE_REFERENCE, Source.read(path).text))
    named = {os.path.realpath(os.path.join(os.path.dirname(path), name)) for name in names}
    return {path}.union(named, *map(referenced, named))


def notes_on(path: str) -> list[Note]:
    try:
        config = find_config([path if os.path.exists(path) else os.path.dirname(path)])
        options = {"timeout": SECONDS_PER_CHECK} | (read_config(config) if config else {})
        options.pop("fail_on", None)
        report = check(path, **options | {"jobs": 1})  # type: ignore[arg-type]
    except BadInput as error:
        return list(_problems(path, error.problems))
    notes = [_finding(path, finding) for finding in report.findings]
    for subject, reason, undecided in report.unchecked:
        severity: Severity = "warning" if undecided else "note"
        notes.append(Note(region_of(subject.span), severity, "unchecked", f"{subject.id} is not checked: {reason}"))
    return notes + [incomplete(first_line(path), limit) for limit in report.limits]


def incomplete(region: Region, reason: object) -> Note:
    return Note(region, "warning", "incomplete", f"the check is incomplete: {reason}")


def _problems(path: str, problems: Iterable[Problem]) -> Iterator[Note]:
    """An error in another file stops the check of this one, which must not look clean."""
    notes = [
        Note(region_of(span) if span else first_line(path), "error", "bad-input", _with_hint(message, hint))
        for span, message, hint in problems
    ]
    yield from notes
    if notes and all(note.region.path != path for note in notes):
        region, message = notes[0].region, notes[0].message
        cause = f"nothing is checked until this is fixed: {os.path.basename(region.path)}:{region.start.line + 1}"
        yield Note(first_line(path), "error", "bad-input", f"{cause}: {message}", ((region, message),))


def _finding(path: str, finding: Finding) -> Note:
    message = finding.message
    if finding.witness and finding.witness.traffic:
        message += f"\nfor example: {packet_text(finding.witness.traffic)}"
        message += "".join(f"\nassuming that {assumption}" for assumption in finding.witness.assumptions)
    related = tuple((region_of(other.span), f"{other.id} {other.role}".strip()) for other in finding.subjects[1:])
    region = region_of(finding.subjects[0].span) if finding.subjects else first_line(path)
    return Note(region, finding.severity, finding.code, _with_hint(message, finding.hint), related)


def _with_hint(message: str, hint: str) -> str:
    return f"{message}\nhint: {hint}" if hint else message
