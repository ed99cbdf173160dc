"""A repair under way: the text so far, what it reads as, and the edits that led there."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from ppl_compiler.checks.adoption.ignores import apply_ignores
from ppl_compiler.checks.run import run_checks
from ppl_compiler.model.differences import Change
from ppl_compiler.model.findings import Finding, Subject
from ppl_compiler.model.report import FileReport
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Source, Span, overlaid
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.repair.draft import Draft, Splice
from ppl_compiler.repair.edits import Edit

if TYPE_CHECKING:
    from ppl_compiler.model.document import Document

Model: TypeAlias = "Document | RuleSet"


class Version:
    """A draft, and what is read back from its bytes."""

    def __init__(self, draft: Draft, load: Callable[[], Model]) -> None:
        self.draft, self._load, self.contents = draft, load, draft.contents()
        with overlaid(self.contents):
            self.model = model = load()
        self.document = None if isinstance(model, RuleSet) else model
        self.rule_sets = [model] if isinstance(model, RuleSet) else model.rule_sets

    def spliced(self, splices: Iterable[Splice]) -> Version | None:
        return self.reread(self.draft.spliced(splices))

    def reread(self, draft: Draft) -> Version | None:
        """None where the result cannot be read, or is another network: a port is known by the entries that name it."""
        with suppress(BadInput):
            edited = Version(draft, self._load)
            if edited._outline == self._outline:
                return edited
        return None

    @cached_property
    def _outline(self) -> object:
        formats = [rules.format for rules in self.rule_sets]
        if not self.document or not self.document.topology.nodes or not formats:
            return formats
        from ppl_compiler.model.network import Network

        network = Network(self.document)
        return formats, network.addresses, {name: set(network.edge_ports(name)) for name in network.devices}

    @property
    def sources(self) -> list[Source]:
        return [self.model.source, *(self.document.sources if self.document else ())]

    def check(self, settings: Settings) -> FileReport:
        return self._without_ignored(run_checks(self.model, settings), settings)

    def shown(self, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        """Those that no comment hides."""
        return self._without_ignored(FileReport("", tuple(findings)), Settings(frozenset())).findings

    def _without_ignored(self, report: FileReport, settings: Settings) -> FileReport:
        commented = any(re.search("ppl:|PPL:", source.text) for source in self.sources)
        return apply_ignores(report, self.sources, settings) if commented else report

    def origin(self, span: Span) -> tuple[str, int]:
        """The file, and the line's number as saved."""
        path = os.path.realpath(span.file)
        file = self.draft.files.get(path)
        return path, file.lines[span.line - 1].origin if file and span.line <= len(file.lines) else span.line


class Work:
    def __init__(self, version: Version, settings: Settings, unsafe: bool) -> None:
        self.saved = self.version = version
        self.settings, self.unsafe = settings, unsafe
        self.edits: list[Edit] = []
        self.changes: tuple[Change, ...] = ()
        self.optimal = True
        self._reasons: dict[tuple[str, str, int], str] = {}

    def accept(self, version: Version, edits: Iterable[Edit]) -> None:
        self.edits += edits
        self.version = version

    def only(self, *codes: str) -> Settings:
        return self.settings._replace(codes=self.settings.codes & frozenset(codes))

    def leave(self, code: str, subject: Subject, reason: str) -> None:
        """Notes why a finding of the present version stays."""
        self._reasons[code, *self.version.origin(subject.span)] = reason

    def reason(self, code: str, subject: Subject) -> str:
        return self._reasons.get((code, *self.version.origin(subject.span)), "")

    def as_saved(self, subject: Subject, version: Version | None = None) -> Subject:
        """Ids and lines shift with each edit, but users know those of their file."""
        version = version or self.version
        if version is self.saved:
            return subject
        path, line = version.origin(subject.span)
        known = self._saved_rules.get((path, line), [])
        if len(known) == 1:
            return known[0]._replace(role=subject.role)
        source = next((each for each in self.saved.sources if os.path.realpath(each.path) == path), None)
        if not source or not line:
            return subject
        id = re.sub(rf":{subject.span.line}$", f":{line}", subject.id) if not known else subject.id  # as of a route
        return Subject(id, Span(source, line), subject.role)

    @cached_property
    def _saved_rules(self) -> dict[tuple[str, int], list[Subject]]:
        rules: dict[tuple[str, int], list[Subject]] = {}
        paths: dict[str, str] = {}
        for subject in dict.fromkeys(_subjects(self.saved.rule_sets)):
            if subject.span.file not in paths:
                paths[subject.span.file] = os.path.realpath(subject.span.file)
            rules.setdefault((paths[subject.span.file], subject.span.line), []).append(subject)
        return rules


def _subjects(rule_sets: Iterable[RuleSet]) -> Iterator[Subject]:
    tables = (table for rules in rule_sets if rules.kind != "routes" for table in rules.tables)
    return (Subject.of(rule) for table in tables for rule in table.rules if rule.id)
