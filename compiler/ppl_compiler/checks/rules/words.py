"""Phrases that the findings about rules share."""

from collections.abc import Sequence

from ppl_compiler.encodings.steps import ACCEPTS, DENIES, Step
from ppl_compiler.model.findings import Subject

_LISTED = 4


def listing(subjects: Sequence[Subject]) -> str:
    ids = [subject.id for subject in subjects]
    if len(ids) > _LISTED:
        ids[_LISTED - 1 :] = [f"{len(ids) - _LISTED + 1:,} more"]
    return " and ".join(filter(None, (", ".join(ids[:-1]), *ids[-1:])))


def verb(step: Step) -> str:
    """What a step that takes packets does to them."""
    if step.table and step.table.kind == "priority":
        return "takes"
    if step.decision is None:
        return "returns"
    return "accepts" if step.decision == ACCEPTS else "denies" if step.decision == DENIES else "translates"
