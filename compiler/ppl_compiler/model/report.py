"""The result of a check. Every output format is rendered from a `Report`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from ppl_compiler.model.findings import Finding, Severity, Unchecked

if TYPE_CHECKING:
    from ppl_compiler.model.source import Problem
    from ppl_compiler.model.topology import Topology
    from ppl_solvers.formula import Var

SEVERITY_ORDER: tuple[Severity, ...] = ("error", "warning", "note")
CONFLICT_CODES = frozenset({"policy-conflict", "unsatisfiable-policy", "overridden"})


class FileReport(NamedTuple):
    """One file, with all that it includes and binds."""

    path: str
    findings: tuple[Finding, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    limits: tuple[str, ...] = ()
    """Why a check was cut short."""
    diagnosis: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    """The real path of every file that was read."""
    policies: tuple[str, ...] = ()
    topology: Topology | None = None
    labels: Mapping[Var, tuple[str, ...]] = {}
    """The names of the users and class values, which formulas know by number."""
    ignored: int = 0
    """How many findings comments hid."""
    baselined: int = 0


class Report(NamedTuple):
    files: tuple[FileReport, ...]
    problems: tuple[Problem, ...] = ()
    """The bad input of files that could not be checked, where others could."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        """In the order in which they are numbered, from 1."""
        return tuple(finding for file in self.files for finding in file.findings)

    @property
    def unchecked(self) -> tuple[Unchecked, ...]:
        return tuple(item for file in self.files for item in file.unchecked)

    @property
    def limits(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(limit for file in self.files for limit in file.limits))

    @property
    def diagnosis(self) -> tuple[str, ...]:
        """A smallest set of policies whose removal leaves no conflict."""
        return tuple(policy for file in self.files for policy in file.diagnosis)

    @property
    def complete(self) -> bool:
        return not self.limits and not self.problems

    def exit_code(self, fail_on: Severity = "error") -> int:
        if self.problems:
            return 2
        if any(fails(finding, fail_on) for finding in self.findings):
            return 1
        return 3 if self.limits or any(item.undecided for item in self.unchecked) else 0


def fails(finding: Finding, fail_on: Severity) -> bool:
    return SEVERITY_ORDER.index(finding.severity) <= SEVERITY_ORDER.index(fail_on)
