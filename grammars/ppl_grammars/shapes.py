"""Parses line formats quickly, with the grammar still the only syntax.

A big table repeats a few *shapes*: lines that differ only in their literals. Lark parses the first line of each shape,
and the format turns that tree into a *builder*. Every line of the shape then only runs the builder, which converts and
validates the line's own literals. A converter must therefore accept or refuse any literal, whatever it looks like.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate
from operator import itemgetter
from typing import Generic, TypeAlias, TypeVar

from lark import Lark, ParseTree, Token

T = TypeVar("T")
Parts: TypeAlias = list[str]
"""One line, cut so that the odd parts are its literals."""
Builder: TypeAlias = Callable[[Parts], T]

LITERAL = r'"[^"]*"|(?<!\w)\d[\w./]*'
"""Quoted text, and what starts with a digit. A format can give its own pattern, without capturing groups."""
_MOST_SHAPES = 20_000  # a parser lives as long as the process, and names are part of a shape


class BadLiteral(Exception):
    """A converter raised `cause` for the text at `column`, which counts from 1."""

    def __init__(self, cause: ValueError, column: int, length: int) -> None:
        self.cause, self.column, self.length = cause, column, length


class Shape:
    """The parsed first line of a shape. It finds each token again in the other lines."""

    def __init__(self, tree: ParseTree, parts: Parts) -> None:
        self.tree = tree
        self.reusable = True
        self._starts = [0, *accumulate(map(len, parts))]

    def text(self, token: Token, last: Token | None = None) -> Builder[str]:
        """Gives a line's own text for the token, or for all from `token` to `last`."""
        first, skip = self._place(token)
        end = (last or token).end_pos or 0
        stop = bisect_left(self._starts, end)
        trim = self._starts[stop] - end
        if (skip and first % 2) or (trim and stop % 2 == 0):
            self.reusable = False  # the token ends inside a literal, so another literal would cut differently
        if stop == first + 1 and not skip and not trim:
            return itemgetter(first)
        return lambda parts: "".join(parts[first:stop])[skip : -trim or None]

    def column(self, token: Token) -> Builder[int]:
        first, skip = self._place(token)
        return lambda parts: sum(map(len, parts[:first])) + skip + 1

    def value(self, token: Token, convert: Callable[[str], T], last: Token | None = None) -> Builder[T]:
        """Gives `convert` of a line's own text. Its `ValueError` becomes a `BadLiteral` with the place."""
        text = self.text(token, last)

        def converted(parts: Parts) -> T:
            try:
                return convert(text(parts))
            except ValueError as cause:
                raise BadLiteral(cause, self.column(token)(parts), len(text(parts))) from None

        return converted

    def _place(self, token: Token) -> tuple[int, int]:
        start = token.start_pos or 0
        index = bisect_right(self._starts, start) - 1
        return index, start - self._starts[index]


class LineParser(Generic[T]):
    """Calling it on a line gives that line's value, or raises Lark's `UnexpectedInput` or `BadLiteral`."""

    def __init__(self, parser: Lark, plan: Callable[[Shape], Builder[T]], literal: str = LITERAL) -> None:
        self._parser, self._plan = parser, plan
        self._split = re.compile(f"({literal})").split
        self._builders: dict[tuple[str, ...], Builder[T]] = {}

    def __call__(self, line: str) -> T:
        parts = self._split(line)
        key = tuple(parts[::2])
        builder = self._builders.get(key)
        if builder is None:
            shape = Shape(self._parser.parse(line), parts)
            builder = self._plan(shape)
            if shape.reusable:
                if len(self._builders) == _MOST_SHAPES:
                    self._builders.clear()
                self._builders[key] = builder
        return builder(parts)
