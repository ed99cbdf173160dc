"""Baselines: the findings that are known, stored so that they survive moved lines and hide nothing new.

A finding is known by its code and the text of its subjects. One that has extents is known only while all of its
traffic, between the same ends, was recorded.
"""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256
from pathlib import PurePath
from typing import Any, NamedTuple

from ppl_compiler.checks.adoption.stored_formulas import from_stored, stable, to_stored
from ppl_compiler.model.findings import Extent, Finding, Subject
from ppl_compiler.model.report import CONFLICT_CODES, FileReport
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem, Source, Span
from ppl_solvers.formula import Formula, all_of, any_of, negate
from ppl_solvers.solver import new_solver

VERSION = 1
_LONGEST_TEXT = 500
_INCIDENTAL = re.compile(
    r"""("[^"]*")                                       # kept
    | (?:^|\s)(?:\#|//).* | /\*.*?\*/ | \s!\s*ppl:.*    # comments
    | ^\s*(?:\d+[.,;]?\s+|\d+[,;]) | \b(?:seq|line)\ \d+   # positions in a list
    | \[\d+:\d+\] | \s-c\ \d+\ \d+ | \bpackets\ \d+\ bytes\ \d+ | \(\d+\ match(?:es)?\) | \(hitcnt=\d+\)  # counters
    | \b(?:cookie|duration|n_packets|n_bytes|n_offload_packets|n_offload_bytes|idle_age|hard_age)=[^,\s]*,?
    | \bexpires\ \w+""",
    re.VERBOSE,
)


class Key(NamedTuple):
    file: str
    code: str
    subjects: tuple[str, ...]


class Baseline(NamedTuple):
    path: str
    counts: Counter[Key]
    """A copy of a known fault is a new one."""
    traffic: dict[tuple[Key, str, str], list[Formula]]

    @classmethod
    def read(cls, path: str) -> Baseline:
        source, baseline = Source.read(path), cls(path, Counter(), {})
        hint = f"write it anew with --write-baseline {path}"
        try:
            stored = json.loads(source.text)
            if stored["version"] != VERSION:
                message = f"this baseline has version {stored['version']}, and only version {VERSION} can be read"
                raise BadInput(Problem(Span(source, 1), message, hint))
            for entry in stored["known"]:
                baseline._add(entry)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            span = Span(source, getattr(error, "lineno", 1), getattr(error, "colno", 0))
            raise BadInput(Problem(span, f"{path} is not a baseline, or is damaged", hint)) from None
        return baseline

    def _add(self, entry: dict[str, Any]) -> None:
        key = Key(entry["file"], entry["code"], tuple(entry["subjects"]))
        self.counts[key] += 1
        for extent in entry.get("extents", ()):
            self.traffic.setdefault((key, extent["start"], extent["end"]), []).append(from_stored(extent["traffic"]))

    def filter(self, report: FileReport, settings: Settings) -> FileReport:
        """The report with only its new findings."""
        unspent, file = self.counts.copy(), _relative(report.path, self.path)

        def is_known(finding: Finding) -> bool:
            extents = _extents(finding, report)
            key = _key(file, finding, extents)
            if not all(self._covers(key, extent, settings) for extent in extents):
                return False
            unspent[key] -= 1
            return unspent[key] >= 0

        new = tuple(finding for finding in report.findings if not is_known(finding))
        return report._replace(findings=new, baselined=len(report.findings) - len(new))

    def _covers(self, key: Key, extent: Extent, settings: Settings) -> bool:
        known, traffic = self.traffic.get((key, extent.start, extent.end)), extent.traffic
        if known is None or traffic in known:
            return known is not None
        return not new_solver(settings.engine).solve([all_of(traffic, negate(any_of(*known)))], settings.deadline)


def baseline_text(path: str, reports: Sequence[FileReport]) -> str:
    """One finding a line, in an order that moved lines do not change, so that the file diffs and merges well."""
    entries = sorted(json.dumps(_entry(path, report, finding)) for report in reports for finding in report.findings)
    return f'{{"version": {VERSION}, "known": [\n' + ",\n".join(entries) + "\n]}\n"


def _entry(path: str, report: FileReport, finding: Finding) -> dict[str, Any]:
    extents = _extents(finding, report)
    stored = [{"start": e.start, "end": e.end, "traffic": to_stored(e.traffic)} for e in extents]
    return _key(_relative(report.path, path), finding, extents)._asdict() | ({"extents": stored} if stored else {})


def _extents(finding: Finding, report: FileReport) -> list[Extent]:
    extents = finding.extents() if finding.extents else []
    return [extent._replace(traffic=stable(extent.traffic, report.labels)) for extent in extents]


def _key(file: str, finding: Finding, extents: Sequence[Extent]) -> Key:
    """Where the traffic is stored, the rules on a witness's way are incidental: only the thing to fix counts."""
    texts = [_text(subject) for subject in finding.subjects]
    if finding.code in CONFLICT_CODES:
        return Key(file, finding.code, tuple(sorted(texts)))
    if not texts:
        return Key(file, finding.code, (finding.message,))
    return Key(file, finding.code, (texts[0], *(() if extents else sorted(texts[1:]))))


def _text(subject: Subject) -> str:
    """A subject's name and source, less what changes when it moves or the device's counters run."""
    span = subject.span
    lines = (span.source.line(number) for number in range(span.line, max(span.line, span.last_line) + 1))
    text = " ".join(" ".join(_INCIDENTAL.sub(lambda found: found[1] or " ", line) for line in lines).split())
    if len(text) > _LONGEST_TEXT:
        text = f"{text[:80]}... {sha256(text.encode(errors='replace')).hexdigest()}"
    return f"{re.sub(r':[0-9]+$', '', subject.id)}: {text}"


def _relative(path: str, baseline: str) -> str:
    if path in ("-", "<stdin>"):
        return "-"
    return PurePath(os.path.relpath(os.path.realpath(path), os.path.dirname(os.path.realpath(baseline)))).as_posix()
