"""`ppl-compile diff`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING

from ppl_compiler.api.inputs import StrPath, load, make_settings
from ppl_compiler.model.differences import Change, Difference
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem
from ppl_compiler.model.tables import RuleSet
from ppl_solvers.budget import Undecided
from ppl_solvers.solver import Engine

if TYPE_CHECKING:
    from ppl_compiler.model.document import Document


def diff(
    old: StrPath,
    new: StrPath,
    *,
    chain: str | None = None,
    expect: str | None = None,
    input_format: str | None = None,
    ipsets: Iterable[StrPath] = (),
    engine: Engine = "auto",
    timeout: float | None = None,
) -> Difference:
    """Compares two firewalls, flow tables, networks or policy files. Raises `BadInput`.

    Changes that lie wholly within the predicate `expect` are marked as expected.
    """
    from ppl_compiler.checks.diff.traffic import described

    settings = make_settings(engine=engine, timeout=timeout)
    if str(old) == str(new) == "-":
        raise BadInput(Problem(None, "standard input can be only one of the two sides", "save the other to a file"))
    ipsets = list(ipsets)
    before, after = (load(path, input_format, ipsets) for path in (old, new))
    document = None if isinstance(after, RuleSet) else after
    expected = None
    if expect is not None:
        from ppl_compiler.readers.ppl.reader import read_predicate

        expected = read_predicate(expect, document)
    changes: list[Change] = []
    try:
        for change in _changes(before, after, settings, chain):
            changes.append(described(change, expected, document.vocabulary if document else None, settings))
    except Undecided as limit:
        return Difference(tuple(changes), (str(limit),))
    return Difference(tuple(changes))


def _kind(model: Document | RuleSet) -> str:
    if isinstance(model, RuleSet):
        return "a firewall" if model.kind == "firewall" else "a forwarding table"
    return "a network" if model.rule_sets else "a policy file"


def _changes(
    old: Document | RuleSet, new: Document | RuleSet, settings: Settings, chain: str | None
) -> Iterator[Change]:
    if _kind(old) != _kind(new):
        message = f"{old.source.path} is {_kind(old)}, but {new.source.path} is {_kind(new)}"
        raise BadInput(Problem(None, message, "compare two of a kind"))
    if isinstance(old, RuleSet) and isinstance(new, RuleSet):
        from ppl_compiler.checks.diff import differences

        return differences(old, new, settings, chain)
    if chain is not None:
        raise BadInput(Problem(None, "--chain is for firewalls and flow tables by themselves", "leave it out"))
    package = "network" if _kind(old) == "a network" else "policies"
    changes: Iterator[Change] = import_module(f"ppl_compiler.checks.{package}.diff").differences(old, new, settings)
    return changes
