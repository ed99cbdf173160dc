"""From a caller's arguments to the model and the settings."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias, get_args

from ppl_compiler import readers
from ppl_compiler.model.findings import SEVERITIES
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, did_you_mean, problem_at
from ppl_solvers.budget import Deadline
from ppl_solvers.formula import Point
from ppl_solvers.solver import Engine

if TYPE_CHECKING:
    from ppl_compiler.model.document import Document
    from ppl_compiler.model.tables import RuleSet

StrPath: TypeAlias = str | os.PathLike[str]


def load(path: StrPath, input_format: str | None = None, ipsets: Iterable[StrPath] = ()) -> Document | RuleSet:
    """Reads a file of any format, or standard input for `-`."""
    sets = [Source.read(os.fspath(ipset)) for ipset in ipsets]
    return readers.read(Source.read(os.fspath(path)), input_format, sets)


def make_settings(
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    engine: Engine = "auto",
    max_conflicts: int = 1000,
    timeout: float | None = None,
    at: str | None = None,
    jobs: int = 1,
) -> Settings:
    """The time limit starts now. `jobs` 0 is one for each core."""
    if engine not in get_args(Engine):
        raise BadInput(Problem(None, f"{engine} is not an engine", f"use one of {', '.join(get_args(Engine))}"))
    codes = Settings().codes if select is None else _codes(select)
    if select is not None and not codes:
        raise BadInput(Problem(None, "no code is selected, so nothing would be checked", "name one, such as loop"))
    moment = None if at is None else _moment(at)
    cores = jobs or (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)
    return Settings(codes - _codes(ignore), engine, max_conflicts, Deadline(timeout), moment, cores)


def split_names(names: Iterable[str]) -> list[str]:
    """Each item, or a string by itself, may hold several names with commas between."""
    items = [names] if isinstance(names, str) else names
    return [name.strip() for item in items for name in item.split(",") if name.strip()]


def unknown_code(name: str) -> Problem:
    hint = did_you_mean(name, SEVERITIES) or "`ppl-compile explain` lists the codes"
    return Problem(None, f"{name} is not the code of a finding", hint)


def _codes(names: Iterable[str]) -> frozenset[str]:
    codes = [name.lower() for name in split_names(names)]
    if unknown := [unknown_code(code) for code in codes if code not in SEVERITIES]:
        raise BadInput(*unknown)
    return frozenset(codes)


def _moment(text: str) -> Point:
    from ppl_compiler.readers.ppl.reader import read_moment

    try:
        return read_moment(text)
    except BadValue as error:
        raise BadInput(problem_at(None, error)) from None
