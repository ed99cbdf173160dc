"""One Lark grammar per text format, and their loader."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark

_FOLDER = Path(__file__).parent


@cache
def load(name: str, **options: Any) -> Lark:
    """The LALR parser of `name.lark`. Its tables are cached beside the package's bytecode, where that is writable."""
    tables = _FOLDER / "__pycache__" / f"{name}.lark-tables"
    with suppress(OSError):
        tables.parent.mkdir(exist_ok=True)
    return Lark((_FOLDER / f"{name}.lark").read_text("utf-8"), parser="lalr", cache=str(tables), **options)
