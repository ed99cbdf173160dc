"""Files that keep what `Lark.save` gives. One that is missing, stale, damaged or another user's counts as absent.

Lark's own `cache` option writes in place, and unpickles whatever it finds.
"""

import os
import pickle
import stat
from collections.abc import Collection
from contextlib import suppress
from hashlib import sha256
from io import BytesIO

from lark import Lark


def places(package: str, name: str) -> list[str]:
    """Beside the bytecode, or in the user's cache for a read-only install."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folders = os.path.join(package, "__pycache__"), os.path.join(home, "ppl-compile")
    return [os.path.join(folder, f"{name}.lark-tables") for folder in folders if os.path.isabs(folder)]


def read(path: str, key: bytes) -> bytes | None:
    with suppress(OSError), open(os.open(path, os.O_RDONLY | _flag("O_NONBLOCK") | _flag("O_BINARY")), "rb") as file:
        status = os.fstat(file.fileno())
        foreign = os.name == "posix" and (status.st_uid not in (0, os.geteuid()) or status.st_mode & 0o022)
        if stat.S_ISREG(status.st_mode) and not foreign:
            digest, saved = file.read(32), file.read()
            return saved if digest == sha256(key + saved).digest() else None
    return None


def write(path: str, key: bytes, saved: bytes) -> bool:
    """The file appears whole, or not at all."""
    draft = f"{path}.{os.urandom(8).hex()}"
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o644)) as file:
            file.write(sha256(key + saved).digest() + saved)
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.remove(draft)
        return False
    return True


def parser_of(saved: bytes, classes: Collection[type]) -> Lark | None:
    """The pickle may name only these classes, so it runs no code of its own."""
    allowed = {(each.__module__, each.__qualname__): each for each in classes}

    class Plain(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> type:
            return allowed[module, name]

    with suppress(Exception):  # a bad pickle may raise any
        data = Plain(BytesIO(saved)).load()
        return Lark.load(data) if isinstance(data, dict) else None
    return None


def _flag(name: str) -> int:
    return getattr(os, name, 0)
