"""One Lark grammar per text format, and their loader."""

import os
from contextlib import suppress
from functools import cache
from typing import Any

from lark import Lark

_FOLDER = os.path.dirname(__file__)


@cache
def load(name: str, **options: Any) -> Lark:
    """The LALR parser of `name.lark`. Its tables take far longer to build than to read, so they are cached."""
    folder = _cache_folder()
    with open(os.path.join(_FOLDER, f"{name}.lark"), encoding="utf-8") as grammar:
        return Lark(grammar.read(), parser="lalr", cache=folder and f"{folder}/{name}.lark-tables", **options)


def _cache_folder() -> str:
    """Beside the bytecode, or in the user's cache for a read-only install. Empty where neither will do."""
    with suppress(OSError):
        os.makedirs(folder := os.path.join(_FOLDER, "__pycache__"), exist_ok=True)
        if os.access(folder, os.W_OK):
            return folder
    folder = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "ppl-compile")
    if os.name == "posix" and os.path.isabs(folder):
        with suppress(OSError):
            os.makedirs(folder, 0o700, exist_ok=True)
            status = os.stat(folder)
            if status.st_uid == os.geteuid() and not status.st_mode & 0o022:  # the tables are pickles
                return folder
    return ""
