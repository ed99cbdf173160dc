"""What checks find. Every output format is rendered from these."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from ppl_compiler.model.source import Span
from ppl_solvers.formula import Formula

if TYPE_CHECKING:
    from ppl_compiler.model.tables import Rule

Severity = Literal["error", "warning", "note"]

SEVERITIES: dict[str, Severity] = {
    "policy-conflict": "error",
    "unsatisfiable-policy": "error",
    "vacuous-policy": "error",
    "fragile-policy": "error",
    "overridden": "note",
    "isolated-node": "warning",
    "split-topology": "warning",
    "self-link": "warning",
    "impossible-path": "warning",
    "policy-violation": "error",
    "spoofable-policy": "warning",
    "loop": "error",
    "finite-loop": "warning",
    "black-hole": "error",
    "bypass": "error",
    "slice-overlap": "error",
    "slice-leak": "error",
    "shadowed-rule": "error",
    "redundant-rule": "warning",
    "unmatchable-rule": "warning",
    "removable-rule": "note",
    "ineffective-ban": "warning",
    "published-port": "note",
    "unused-chain": "note",
    "suspicious-match": "warning",
    "ambiguous-flows": "error",
    "unused-ignore": "note",
    "correlation": "note",
    "generalization": "note",
    "dropped-downstream": "note",
    "blocked-upstream": "note",
    "dropped-twice": "note",
    "unreachable-rule": "note",
}
ACROSS_DEVICES = "dropped-downstream", "blocked-upstream", "dropped-twice", "unreachable-rule"
OFF_UNLESS_SELECTED = frozenset({"correlation", "generalization", *ACROSS_DEVICES})


class Subject(NamedTuple):
    id: str
    span: Span
    role: str = ""
    """A few words for beside its source line, such as "closes the route through Bravo"."""

    @classmethod
    def of(cls, rule: Rule, role: str = "") -> Subject:
        return cls(rule.id, rule.span, role)


class Hop(NamedTuple):
    node: str
    in_port: str | None
    out_port: str | None
    header: Mapping[str, str | int]
    """As it leaves."""
    rules: tuple[Subject, ...]


class Witness(NamedTuple):
    traffic: Mapping[str, str | int]
    """One point, as sent."""
    hops: tuple[Hop, ...] = ()
    start: str = ""
    """What `trace` needs to replay it: the value of `--from`, or for a rule set by itself that of `--chain`."""
    end: str = ""
    """The host or port where it is delivered."""
    assumptions: tuple[str, ...] = ()
    """Each completes "assuming that …"."""


class Extent(NamedTuple):
    """The traffic that a finding is about between two ends. A baseline stores these, to tell when a hole grows."""

    start: str
    end: str
    traffic: Formula


class Finding(NamedTuple):
    code: str
    message: str
    subjects: tuple[Subject, ...]
    """The first is the thing to fix."""
    witness: Witness | None = None
    hint: str = ""
    details: Mapping[str, tuple[str, ...]] = {}
    """More keys for JSON, such as `destinations` or `failures`."""
    cause: str = ""
    """Findings with the same code and cause are one paragraph in text, with the cause as its heading."""
    extents: Callable[[], list[Extent]] | None = None
    argument: Callable[[], list[str]] | None = None
    """More paragraphs for `explain`. Like `extents`, worked out only on request."""
    topic: tuple[str, ...] = ()
    """With `destinations`: what it is about, whichever packets show it."""

    def portable(self) -> Finding:
        """Without what cannot leave the process that found it."""
        return self._replace(extents=None, argument=None)

    @property
    def severity(self) -> Severity:
        return SEVERITIES[self.code]


class Unchecked(NamedTuple):
    subject: Subject
    reason: str
    undecided: bool = False
    """A policy that was left without a verdict: the exit code is 3 unless it is ignored by name."""


class Incomplete(NamedTuple):
    """A limit cut a check short."""

    reason: str


class Diagnosis(NamedTuple):
    policies: tuple[str, ...]


Result: TypeAlias = Finding | Unchecked | Incomplete | Diagnosis
"""A check is a generator of these. It may also raise `Undecided`, which keeps what it has yielded."""
