"""Baselines: the findings that are known, stored so that they survive moved lines and hide nothing new.

A finding is known by its code and the text of its subjects. One that has extents is known only while all of its
traffic, between the same ends, was recorded.
"""

from __future__ import annotations

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from hashlib import sha256
from pathlib import PurePath
from typing import Any, NamedTuple

from ppl_compiler.checks.adoption.stored_formulas import from_stored, stable, to_stored
from ppl_compiler.model.findings import Extent, Finding, Subject
from ppl_compiler.model.report import CONFLICT_CODES, FileReport
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem, Source, Span
from ppl_solvers.budget import Undecided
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
_NFT_TABLE = re.compile(r"^(\S*?)\b(?:ip6?|inet|netdev)/[^/\s]+/")
_DEAD_AS = {
    "unmatchable-rule": ("unmatchable-rule", "redundant-rule", "shadowed-rule"),
    "redundant-rule": ("redundant-rule", "unmatchable-rule", "shadowed-rule"),
    "shadowed-rule": ("shadowed-rule", "unmatchable-rule"),
}
"""The codes under which a dead rule is known. Other rules decide which it gets; redundant to shadowed is news."""
_ABOUT_ONE_RULE = frozenset({*_DEAD_AS, "removable-rule", "ineffective-ban"})
"""Their other subjects are one explanation among several."""


class Key(NamedTuple):
    code: str
    subjects: tuple[str, ...]

    def plain(self) -> Key:
        """Without the tables of nftables, which an id names or not according to what else is in the file."""
        subjects = [_NFT_TABLE.sub(r"\1", subject) for subject in self.subjects]
        return Key(self.code, (*subjects[:1], *sorted(subjects[1:])))


class Baseline(NamedTuple):
    path: str
    files: dict[str, Known]

    @classmethod
    def read(cls, path: str) -> Baseline:
        source, files = Source.read(path), defaultdict[str, Known](Known)
        hint = f"write it anew with --write-baseline {path}"
        try:
            stored = json.loads(source.text)
            if stored["version"] != VERSION:
                message = f"this baseline has version {stored['version']}, and only version {VERSION} can be read"
                raise BadInput(Problem(Span(source, 1), message, hint))
            for entry in stored["known"]:
                files[entry["file"]].add(entry)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            span = Span(source, getattr(error, "lineno", 1), getattr(error, "colno", 0))
            raise BadInput(Problem(span, f"{path} is not a baseline, or is damaged", hint)) from None
        return cls(path, dict(files))

    def of(self, file: str) -> Known | None:
        return self.files.get(_relative(file, self.path))


class Known:
    """What a baseline holds for one file."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []
        self._counts = Counter[Key]()  # a copy of a known fault is a new one
        self._codes: set[str] = set()
        self._traffic: dict[tuple[Key, str, str], list[Formula]] = {}

    def add(self, entry: dict[str, Any]) -> None:
        key = Key(entry["code"], tuple(entry["subjects"])).plain()
        self.entries.append(entry)
        self._counts[key] += 1
        self._codes.add(key.code)
        for extent in entry.get("extents", ()):
            self._traffic.setdefault((key, extent["start"], extent["end"]), []).append(from_stored(extent["traffic"]))

    def filter(self, report: FileReport, settings: Settings) -> FileReport:
        """The report with only its new findings. One that a limit keeps from being compared is not called new."""
        unspent, new, known, limits = self._counts.copy(), [], 0, dict.fromkeys(report.limits)

        def is_known(finding: Finding) -> bool:
            codes = _DEAD_AS.get(finding.code, (finding.code,))
            if self._codes.isdisjoint(codes):
                return False
            extents = _extents(finding, report)
            own = _key(finding, extents).plain()
            for key in (own._replace(code=code) for code in codes):
                if unspent[key] and all(self._covers(key, extent, settings) for extent in extents):
                    unspent[key] -= 1
                    return True
            return False

        for finding in report.findings:
            try:
                if is_known(finding):
                    known += 1
                else:
                    new.append(finding)
            except Undecided as limit:
                limits[f"{limit}, so some findings could not be compared with the baseline and are left out"] = None
        return report._replace(findings=tuple(new), baselined=known, limits=tuple(limits))

    def _covers(self, key: Key, extent: Extent, settings: Settings) -> bool:
        known, traffic = self._traffic.get((key, extent.start, extent.end)), extent.traffic
        if known is None or traffic in known:
            return known is not None
        return not new_solver(settings.engine).solve([all_of(traffic, negate(any_of(*known)))], settings.deadline)


def baseline_text(path: str, reports: Sequence[FileReport]) -> str:
    """One finding a line, in an order that moved lines do not change, so that the file diffs and merges well."""
    files = ((_relative(report.path, path), report) for report in reports)
    entries = [_entry(file, report, finding) for file, report in files for finding in report.findings]
    lines = sorted(map(json.dumps, (*entries, *_of_other_files(path, reports))))
    return f'{{"version": {VERSION}, "known": [\n' + ",\n".join(lines) + "\n]}\n"


def _of_other_files(path: str, reports: Sequence[FileReport]) -> list[dict[str, Any]]:
    """What the old baseline holds for files that are still there, but that this run did not read."""
    folder = os.path.dirname(os.path.realpath(path))
    read = {_relative(file, path) for report in reports for file in (report.path, *report.sources)}
    try:
        old = Baseline.read(path) if os.path.isfile(path) else Baseline(path, {})
    except BadInput:
        return []
    kept = (file for file in old.files.keys() - read if os.path.isfile(os.path.join(folder, str(file))))
    return [entry for file in kept for entry in old.files[file].entries]


def _entry(file: str, report: FileReport, finding: Finding) -> dict[str, Any]:
    extents = _extents(finding, report)
    stored = [{"start": e.start, "end": e.end, "traffic": to_stored(e.traffic)} for e in extents]
    return {"file": file, **_key(finding, extents)._asdict()} | ({"extents": stored} if stored else {})


def _extents(finding: Finding, report: FileReport) -> list[Extent]:
    extents = finding.extents() if finding.extents else []
    return [extent._replace(traffic=stable(extent.traffic, report.labels)) for extent in extents]


def _key(finding: Finding, extents: Sequence[Extent]) -> Key:
    """Where the traffic is stored, the rules on a witness's way are incidental: only the thing to fix counts."""
    texts = [_text(subject) for subject in finding.subjects]
    if finding.code in CONFLICT_CODES:
        return Key(finding.code, tuple(sorted(texts)))
    if not texts:
        return Key(finding.code, (finding.message,))
    others = () if extents or finding.code in _ABOUT_ONE_RULE else sorted(texts[1:])
    return Key(finding.code, (texts[0], *others))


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
