"""The questions of a check, as files for other solvers."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from ppl_compiler.api.inputs import StrPath, load, make_settings
from ppl_compiler.checks.emit import queries
from ppl_compiler.checks.emit.query import Omission, Query
from ppl_compiler.model.source import BadInput, Problem
from ppl_solvers.budget import Undecided, room
from ppl_solvers.dimacs import dimacs
from ppl_solvers.smtlib import chain, horn, smtlib

SUFFIXES = {"smtlib": "smt2", "dimacs": "cnf", "horn": "smt2"}
MAX_QUESTIONS = 99_999
MAX_BYTES = 2**30
_NARROW = "choose fewer checks with --select"
Answer = Literal["sat", "unsat"]


class Written(NamedTuple):
    file: str
    asks: str
    answer: Answer
    subject: str
    codes: tuple[str, ...]
    finding_if: Answer
    """The answer that makes `check` report one of the codes."""


class Index(NamedTuple):
    questions: tuple[Written, ...]
    omitted: tuple[Omission, ...]


def emit(
    path: StrPath,
    notation: str,
    out: StrPath,
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    timeout: float | None = None,
    at: str | None = None,
    input_format: str | None = None,
    ipsets: Iterable[StrPath] = (),
) -> Index:
    """Writes the questions and `index.json` into a new or empty folder: all of them, or nothing.

    `notation` is "smtlib", "dimacs" or "horn". Raises `BadInput`, or `Undecided` at a limit.
    """
    if notation not in SUFFIXES:
        raise BadInput(Problem(None, f"{notation} is not a notation", f"use one of {', '.join(SUFFIXES)}"))
    settings = make_settings(select=select, ignore=ignore, timeout=timeout, at=at)
    model, folder = load(path, input_format, ipsets), Path(os.path.realpath(out))
    draft = folder.parent / f".{folder.name}.{os.urandom(4).hex()}.tmp"
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise BadInput(Problem(None, f"{os.fspath(out)} is in the way", "name a new or empty folder, or remove it"))
        draft.mkdir(parents=True)
        with room():
            index = _write(queries(model, settings), notation, draft)
        if folder.exists():  # it may be someone's working folder, so it stays
            for name in (*(question.file for question in index.questions), "index.json"):
                shutil.move(draft / name, folder / name)
        else:
            draft.rename(folder)
    except OSError as error:
        hint = "check that the folder above it may be written to"
        raise BadInput(Problem(None, f"cannot write {os.fspath(out)}: {error.strerror}", hint)) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return index


def index_json(index: Index) -> dict[str, object]:
    return {name: [item._asdict() for item in items] for name, items in index._asdict().items()}


def _write(asked: Iterable[Query | Omission], notation: str, folder: Path) -> Index:
    questions: list[Written] = []
    omitted: list[Omission] = []
    size = 0
    answers: dict[bool, Answer] = {notation == "horn": "unsat", notation != "horn": "sat"}
    for query in asked:
        if isinstance(query, Omission):
            omitted.append(query)
            continue
        if len(questions) == MAX_QUESTIONS:
            raise Undecided(f"there are over {MAX_QUESTIONS:,} questions; {_NARROW}")
        name = f"{len(questions) + 1:05}.{SUFFIXES[notation]}"
        with open(folder / name, "w", encoding="ascii", newline="\n") as file:
            for line in _lines(query, notation):
                if (size := size + file.write(line + "\n")) > MAX_BYTES:
                    raise Undecided(f"the questions take over {MAX_BYTES >> 20:,} MiB; {_NARROW}")
        questions.append(
            Written(name, query.asks, answers[query.exists], query.subject, query.codes, answers[query.bad])
        )
    index = Index(tuple(questions), tuple(omitted))
    (folder / "index.json").write_text(json.dumps({"version": 1, **index_json(index)}, indent=2) + "\n")
    return index


def _lines(query: Query, notation: str) -> Iterator[str]:
    if notation == "horn":
        return horn(query.asks, query.horn() if query.horn else chain(query.assertions()))
    return (smtlib if notation == "smtlib" else dimacs)(query.asks, query.assertions(), query.common())
