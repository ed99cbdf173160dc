"""What a repair is made of."""

from __future__ import annotations

from typing import Literal, NamedTuple

from ppl_compiler.model.differences import Change
from ppl_compiler.model.findings import Finding, Subject
from ppl_compiler.model.report import FileReport, Report
from ppl_compiler.repair.draft import Draft

Action = Literal["delete", "move", "change", "add"]


class Edit(NamedTuple):
    action: Action
    code: str
    """That of the finding which it ends."""
    subject: Subject
    """The entry or policy, by its id and line in the saved file. For a new entry, the one that it goes above."""
    message: str
    risk: str = ""
    """How behaviour changes. Empty where it is proved not to."""
    old: str = ""
    new: str = ""
    changes: tuple[Change, ...] = ()
    """For an edit of rules in one table: the traffic that it makes the table treat differently."""
    alternatives: tuple[Edit, ...] = ()
    """What could be done instead."""

    @property
    def safe(self) -> bool:
        return not self.risk


class Remaining(NamedTuple):
    finding: Finding
    """With the ids and lines of the repaired text."""
    reason: str


class Repair(NamedTuple):
    edits: tuple[Edit, ...]
    optimal: bool
    """No error remains, and no fewer policies and entries could be changed to end the conflicts and the faults."""
    remaining: tuple[Remaining, ...]
    changes: tuple[Change, ...]
    """What the network delivers differently once its faults are repaired."""
    report: FileReport
    """The check of the repaired text."""
    draft: Draft

    @property
    def files(self) -> dict[str, bytes]:
        """The new content of each file that changes, by its real path."""
        return {path: data for path, data in self.draft.contents().items() if data != self.draft.files[path].saved}

    @property
    def diff(self) -> bytes:
        from ppl_compiler.repair.patch import unified_diff

        return b"".join(unified_diff(path, self.draft.files[path]) for path in sorted(self.files))

    def exit_code(self) -> int:
        """What `check` gives for the repaired text."""
        return Report((self.report,)).exit_code()
