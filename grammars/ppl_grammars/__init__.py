"""One Lark grammar per text format, and their loader."""

import os
import sys
from functools import cache
from io import BytesIO
from typing import Any

import lark

from ppl_grammars import tables

_FOLDER = os.path.dirname(__file__)


@cache
def load(name: str, start: tuple[str, ...] = ("start",), **options: Any) -> lark.Lark:
    """The LALR parser of `name.lark`. Its tables take far longer to build than to read, so they are cached."""
    with open(os.path.join(_FOLDER, f"{name}.lark"), encoding="utf-8") as file:
        grammar = file.read()
    key = repr((grammar, start, options, lark.__version__, sys.version_info[:2])).encode()
    places = tables.places(_FOLDER, name)
    for path in places:
        if saved := tables.read(path, key):
            classes = lark.Token, *(value for value in options.values() if isinstance(value, type))
            if parser := tables.parser_of(saved, classes):
                return parser
    parser = lark.Lark(grammar, parser="lalr", start=list(start), **options)
    parser.save(buffer := BytesIO())
    any(tables.write(path, key, buffer.getvalue()) for path in places)
    return parser
