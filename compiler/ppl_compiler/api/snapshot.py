"""`snapshot`: save a running network as files to check."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ppl_compiler.api.files import write_atomically
from ppl_compiler.api.inputs import StrPath
from ppl_compiler.model.source import BadInput, Problem, Source
from ppl_compiler.readers.live.pulled import HEADING, MAIN, TABLE_FILE, Pulled, files_of

SOURCES = ("ovs", "floodlight", "ryu", "os-ken", "onos")


class Snapshot(NamedTuple):
    network: str
    """The path of its `network.ppl`."""
    switches: int
    links: int
    hosts: int
    notes: tuple[str, ...]
    """What is missing from it, or less than exact."""


def snapshot(
    source: str,
    url: str | None = None,
    *,
    out: StrPath,
    bridges: Iterable[str] = (),
    login: tuple[str, str] | None = None,
    force: bool = False,
    timeout: float = 30,
) -> Snapshot:
    """`login` is a user and a password, and `timeout` the seconds for each answer. `force` replaces a snapshot."""
    folder = Path(os.path.realpath(out))
    try:
        _check_place(folder, os.fspath(out), force)
        pulled = _pull(source, url, list(bridges), login, timeout)
        if not pulled.switches:
            raise _bad(f"{pulled.origin} has no switch", "nothing was written")
        _write(files_of(pulled), folder, os.fspath(out), force)
    except OSError as error:
        raise _bad(f"cannot write {os.fspath(out)}: {error.strerror}", "check --out") from None
    links = sum(not {a.node, b.node} & pulled.hosts.keys() for a, b in pulled.links)
    return Snapshot(os.path.join(out, MAIN), len(pulled.switches), links, len(pulled.hosts), tuple(pulled.notes))


def _pull(source: str, url: str | None, bridges: list[str], login: tuple[str, str] | None, timeout: float) -> Pulled:
    if source not in SOURCES:
        raise _bad(f"{source} is not a source", f"use one of {', '.join(SOURCES)}")
    if source == "ovs":
        from ppl_compiler.readers.live import ovs

        if url or login:
            raise _bad("Open vSwitch is read on this machine, without a URL or a login", "pick bridges with --bridge")
        return ovs.pull(bridges, timeout)
    from ppl_compiler.readers.live import rest

    if not url or bridges:
        raise _bad(f"{source} needs a URL, and takes no --bridge", "write one such as http://127.0.0.1:8080")
    return rest.pull(source, rest.Controller(url, login, timeout))


def _check_place(folder: Path, shown: str, force: bool) -> None:
    files = sorted(folder.iterdir()) if folder.exists() else []
    if files and not force:
        raise _bad(f"{shown} is not empty", "choose another folder, or replace an earlier snapshot with --force")
    for file in files:
        ours = file.is_file() and (file.name == MAIN or TABLE_FILE.fullmatch(file.name))
        if not (ours and (folder / MAIN).is_file() and (folder / MAIN).read_bytes().startswith(HEADING.encode())):
            raise _bad(f"{shown} holds {file.name}, which is no part of a snapshot", "--force replaces nothing else")


def _write(files: dict[str, str], folder: Path, shown: str, force: bool) -> None:
    """The folder appears whole, and only once it is known that `check` can read it."""
    from ppl_compiler.readers.ppl.reader import read

    folder.parent.mkdir(parents=True, exist_ok=True)
    draft, old = (folder.with_name(f".{folder.name}.{os.urandom(4).hex()}.{end}") for end in ("new", "old"))
    draft.mkdir()
    try:
        for name, text in files.items():
            write_atomically(draft / name, text)
        try:
            read(Source.read(draft / MAIN))
        except BadInput as error:
            for span in filter(None, (problem.span for problem in error.problems)):
                span.source.path = os.path.basename(span.file)
            raise BadInput(*error.problems, Problem(None, "the snapshot cannot be read, so it was not kept")) from None
        _check_place(folder, shown, force)
        if folder.exists():
            shutil.copymode(folder, draft)
            folder.rename(old)
        try:
            draft.rename(folder)
        except OSError:
            if old.exists():
                old.rename(folder)
            raise
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _bad(message: str, hint: str) -> BadInput:
    return BadInput(Problem(None, message, hint))
