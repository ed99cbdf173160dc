"""Compiles policies into device configurations."""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import get_args

from ppl_compiler.api.files import write_atomically
from ppl_compiler.api.inputs import StrPath, load, make_settings
from ppl_compiler.model.document import Document
from ppl_compiler.model.source import BadInput, Problem
from ppl_compiler.synthesis.result import Synthesis, Target
from ppl_compiler.synthesis.run import synthesise


def synth(
    path: StrPath,
    target: Target,
    out: StrPath | None = None,
    *,
    force: bool = False,
    at: str | None = None,
    timeout: float | None = None,
    input_format: str | None = None,
) -> Synthesis:
    """Makes tables that enforce the policies of a PPL or VEREFOO file, and with `out` writes them into that folder.

    A file that exists is replaced only with `force`. Raises `BadInput`, and `Undecided` if time runs out too soon.
    """
    if target not in get_args(Target):
        raise BadInput(Problem(None, f"{target} is not a target", f"use one of {', '.join(get_args(Target))}"))
    settings = make_settings(timeout=timeout, at=at)
    document = load(path, input_format)
    if not isinstance(document, Document) or not (document.policies or document.default_deny or document.firewalls):
        raise BadInput(Problem(None, f"{os.fspath(path)} has no policies", "give a PPL or VEREFOO file that has some"))
    if not document.topology.nodes:
        raise BadInput(Problem(None, f"{os.fspath(path)} has no nodes to configure", "add `define node NAME;`"))
    result = synthesise(document, target, os.fspath(out or ""), settings)
    if out is not None and result.files:
        _write(os.fspath(out) or ".", result.files, force, {os.path.realpath(each.path) for each in document.sources})
    return result


def _write(folder: str, files: Mapping[str, str], force: bool, inputs: set[str]) -> None:
    """Every file is complete on the disk before any gets its name."""
    texts = {os.path.join(folder, name): text for name, text in reversed(list(files.items()))}
    for path in filter(os.path.lexists, reversed(texts)):
        if os.path.realpath(path) in inputs or os.path.isdir(path):
            what = "a folder" if os.path.isdir(path) else "part of the input"
            raise BadInput(Problem(None, f"{path} is {what}, and is never replaced", "choose another folder"))
        if not force:
            raise BadInput(Problem(None, f"{path} exists", "choose another folder, or replace it with --force"))
    drafts = {f"{path}.{os.urandom(4).hex()}.tmp": path for path in texts}
    is_new = not os.path.exists(folder)
    try:
        os.makedirs(folder, exist_ok=True)
        for draft, path in drafts.items():
            write_atomically(draft, texts[path])
        for draft, path in drafts.items():
            os.replace(draft, path)
    except OSError as error:
        raise BadInput(Problem(None, f"cannot write into {folder}: {error.strerror}", "check the path")) from None
    finally:
        for draft in drafts:
            with suppress(OSError):
                os.unlink(draft)
        if is_new:
            with suppress(OSError):
                os.rmdir(folder)  # succeeds only if nothing came of it
