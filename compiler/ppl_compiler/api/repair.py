"""`ppl-compile repair`."""

import os
from collections.abc import Iterable

from ppl_compiler.api.files import write_atomically
from ppl_compiler.api.inputs import StrPath, load, make_settings, split_names
from ppl_compiler.model.source import STDIN, BadInput, Problem, read_bytes
from ppl_compiler.repair.draft import Draft, File
from ppl_compiler.repair.edits import Repair
from ppl_compiler.repair.plan import plan
from ppl_compiler.repair.work import Version, Work
from ppl_solvers.solver import Engine


def find_repair(
    path: StrPath,
    *,
    unsafe: bool = True,
    move: Iterable[str] = (),
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    engine: Engine = "auto",
    timeout: float | None = None,
    at: str | None = None,
    input_format: str | None = None,
    ipsets: Iterable[StrPath] = (),
) -> Repair:
    """The edits for what `check` finds in a file, and in what it includes and binds. Writes nothing.

    Without `unsafe`, only those that keep behaviour. `move` names the shadowed rules to move rather than delete.
    Raises `BadInput`.
    """
    settings = make_settings(select=select, ignore=ignore, engine=engine, timeout=timeout, at=at)
    name, ipsets = os.fspath(path), list(ipsets)
    draft = Draft({os.path.realpath(STDIN if name == "-" else name): File.of(read_bytes(name))})
    saved = Version(draft, lambda: load(name, input_format, ipsets))
    return plan(Work(saved, settings, unsafe), split_names(move))


def apply_repair(repair: Repair) -> None:
    """Writes every file that changes, or none. Raises `BadInput`, also for one that was changed in the meantime."""
    files, saved = repair.files, {path: file.saved for path, file in repair.draft.files.items()}
    for path in files:
        if not os.path.isfile(path) or not os.access(path, os.W_OK):
            raise BadInput(Problem(None, f"cannot write {path}", "it must be a regular file that may be written to"))
        if read_bytes(path) != saved[path]:
            raise BadInput(Problem(None, f"{path} has changed since it was read", "run the repair again"))
    written = []
    try:
        for path, data in files.items():
            write_atomically(path, data)
            written.append(path)
    except BaseException:
        for path in written:
            write_atomically(path, saved[path])
        raise
