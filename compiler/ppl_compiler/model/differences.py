"""What `diff` finds."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ppl_compiler.model.findings import Subject, Witness
from ppl_solvers.formula import Formula

Relation = Literal["equal", "tighter", "looser", "both", "unknown"]
Direction = Literal["tighter", "looser", "other", "unknown"]


class Change(NamedTuple):
    """Traffic that the two sides treat differently."""

    old: str
    """An outcome such as "dropped" or "delivered", or words such as "delivered with dst_port 80"."""
    new: str
    direction: Direction
    """"other" is neither more nor less, such as another rewrite. "unknown" hangs on something that is not modelled."""
    traffic: Formula
    """Exactly the traffic, as sent. It may keep the `Maybe`s that it hangs on."""
    witness: Witness | None = None
    subjects: tuple[Subject, ...] = ()
    """What decides it: in the old input, then in the new."""
    where: str = ""
    """The chain, list or pair of ends."""
    predicate: str = ""
    """`traffic` as PPL text. `api.diff` fills it in where it is left empty."""
    expected: bool = False
    """Whether all of it lies within `--expect`."""


class Difference(NamedTuple):
    changes: tuple[Change, ...]
    undecided: tuple[str, ...] = ()
    """The limits that cut the comparison short."""

    @property
    def relation(self) -> Relation:
        return "unknown" if self.undecided and not self.sure else relation_of(self.changes)

    @property
    def sure(self) -> list[Change]:
        return [change for change in self.changes if change.direction != "unknown"]

    def exit_code(self, fail_on: str | None = None) -> int:
        """With `fail_on`, changes in the opposite direction pass. Another rewrite or port could be either."""
        passing = {"looser": "tighter", "tighter": "looser"}.get(fail_on or "")
        failing = {change.direction for change in self.changes if not change.expected} - {passing}
        return 1 if failing - {"unknown"} else 3 if failing or self.undecided else 0


def relation_of(changes: Iterable[Change]) -> Relation:
    directions = {change.direction for change in changes}
    sure = directions - {"unknown"}
    if not sure:
        return "unknown" if directions else "equal"
    return "tighter" if sure == {"tighter"} else "looser" if sure == {"looser"} else "both"
