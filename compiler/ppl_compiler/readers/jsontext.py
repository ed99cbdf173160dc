"""JSON whose objects know where they stand, so that rules and errors can point at their lines."""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from itertools import accumulate, compress, count, repeat
from operator import add
from typing import Any, TypeVar, cast

from ppl_compiler.model.source import BadInput, Problem, Source, Span, did_you_mean, problem_at
from ppl_compiler.readers.lines import MAX_PROBLEMS

T = TypeVar("T")
MAX_DEPTH = 100
_REQUIRED: Any = object()
_KINDS = {str: "text", int: "a whole number", bool: "true or false", list: "a list", float: "a number"}

_START = re.compile(r'^[ \t]*(?=\{|\[\s*(?:[\[{"\]]|\Z))', re.MULTILINE)  # but not a prompt such as [me@host]$
_ANOTHER = re.compile(r'\s*(?=\{|\[\s*[\[{"\]])')
_MEMBER = re.compile(r'^[ \t]*"', re.MULTILINE)
_AFTERWORD = re.compile(r'(?:\s*+(?:#.*|//.*|```.*|(?![",:\]}]).*[$#%>].*))*+\s*')
_WITHOUT_BRACKETS = str.maketrans("{}[]", "    ")
_STEPS = bytes.maketrans(b"{[}]", b"\1\1\xff\xff")
_UNSTRUCTURED = bytes(set(range(256)) - set(b'{}[]"'))


class Object(dict[str, Any]):
    """A JSON object."""

    __slots__ = ("number", "places")
    number: int
    """How many objects end before it does."""
    places: _Places

    @property
    def span(self) -> Span:
        """From its opening brace to the line of its closing one."""
        return self.places.span(self.number)

    def place(self, key: str) -> Span:
        """Where the key is written, or else the object. For errors: it searches the text."""
        source, first, column, _, last = self.span
        for number in range(first, (last or first) + 1):
            index = source.line(number).find(f'"{key}"', column if number == first else 0)
            if index >= 0:
                return Span(source, number, index + 1, len(key) + 2)
        return self.span

    def error(self, key: str, message: str, hint: str = "") -> BadInput:
        return BadInput(Problem(self.place(key), message, hint))

    def take(self, key: str, kind: type[T], default: T = _REQUIRED) -> T:
        """The value of a key, which must be of this kind. `null` is absent, and only a default allows that."""
        value = self.get(key)
        if type(value) is kind:
            return value
        if value is None:
            return self._absent(key, default)
        if kind is int and re.fullmatch(r"-?\d{1,20}", text := as_text(value)):
            return cast(T, int(text))
        wanted = _KINDS.get(kind, "an object")
        raise self.error(key, f'"{key}" must be {wanted}, not {json.dumps(value)[:40]}', f"write {wanted}")

    def parse(self, key: str, convert: Callable[[str], T], default: T = _REQUIRED) -> T:
        """`convert` of a text, number or Boolean, as text. Its `ValueError` becomes an error at the key."""
        value = self.get(key)
        if value is None:
            return self._absent(key, default)
        if type(value) is not str and isinstance(value, dict | list):
            raise self.error(key, f'"{key}" must be text or a number', "write a single value")
        try:
            return convert(value.strip() if type(value) is str else as_text(value))
        except ValueError as cause:
            raise BadInput(problem_at(self.place(key), cause)) from None

    def objects(self, key: str, default: list[Object] = _REQUIRED) -> list[Object]:
        """The value of a key, which must be a list of objects."""
        items: list[Any] = self.take(key, list, default)
        if any(type(item) is not Object for item in items):
            raise self.error(key, f'"{key}" must be a list of objects', "write [{…}, {…}]")
        return items

    def _absent(self, key: str, default: T) -> T:
        if default is not _REQUIRED:
            return default
        near = did_you_mean(key, self.keys() - {key}).removeprefix("did you mean ").removesuffix("?")
        raise BadInput(Problem(self.span, f'"{key}" is missing', f'is "{near}" misspelled?' if near else "add it"))


def as_text(value: object) -> str:
    """Tools that rewrite JSON may turn 80 into 80.0 or "80"."""
    return str(int(value) if type(value) is float and value.is_integer() else value).strip()


def load(source: Source) -> Any:
    """The file's one JSON value, with an `Object` for each object. Raises `BadInput`."""
    first, *others = load_all(source)
    if others:
        span = others[0].span if isinstance(others[0], Object) else Span(source, source.first_line)
        raise BadInput(Problem(span, "there is more than one JSON value here", "keep one in each file"))
    return first


def load_all(source: Source) -> list[Any]:
    """Each JSON value in the file, in turn. A title or shell prompt may stand above, and a prompt below or between."""
    text = source.text
    start = _START.search(text)
    if start is None or _MEMBER.search(text, 0, start.start()):
        raise _bad(source, 0, "the JSON does not start with { or [", "check that its first lines were copied")
    values = []
    position = start.end()
    while True:
        value, end = _decode(source, position)
        values.append(value)
        following = _ANOTHER.match(text, end) or _START.search(text, end)
        stop = following.end() if following else len(text)
        if (skipped := _AFTERWORD.match(text, end, stop)) and skipped.end() < stop:
            raise _bad(source, skipped.end(), "there is more text after the JSON", "check its brackets")
        if not following:
            return values
        position = stop


def each(items: Iterable[Object], convert: Callable[[Object], T]) -> list[T]:
    """`convert` of every item. The errors of all of them are raised together."""
    values: list[T] = []
    problems: list[Problem] = []
    for item in items:
        try:
            values.append(convert(item))
        except BadInput as error:
            problems += error.problems
        except ValueError as cause:
            problems.append(problem_at(item.span, cause))
        if len(problems) >= MAX_PROBLEMS:
            break
    if problems:
        raise BadInput(*problems)
    return values


def _decode(source: Source, start: int) -> tuple[Any, int]:
    places, numbers = _Places(source), count()

    def keep(members: dict[str, Any]) -> Object:
        item = Object(members)
        item.places, item.number = places, next(numbers)
        return item

    try:
        value, end = json.JSONDecoder(object_hook=keep).raw_decode(source.text, start)
    except json.JSONDecodeError as error:
        if "\n" not in source.text[error.pos :].strip() and not source.text.rstrip().endswith(("}", "]")):
            raise _bad(source, len(source.text.rstrip()), "the JSON is cut short", "save all of it again") from None
        hint = "check the commas, quotes and brackets here"
        raise _bad(source, error.pos, f"this is not valid JSON: {error.msg.removesuffix(' at')}", hint) from None
    except RecursionError:
        raise _too_deep(source, start) from None
    except ValueError:
        raise _bad(source, start, "a number in the JSON has too many digits", "check what wrote it") from None
    places.index(start, end)
    return value, end


class _Places:
    """Finds an object by its number. Big files have millions of brackets, so no loop in Python goes over them."""

    def __init__(self, source: Source) -> None:
        self.source = source

    def index(self, start: int, end: int) -> None:
        """Takes the place of a valid JSON value. Raises `BadInput` if that is nested too deeply."""
        text = self.source.text[start:end].replace("\\\\", "  ").replace('\\"', "  ")
        if b'"' in (brackets := _brackets(text)):
            pieces = text.split('"')
            pieces[1::2] = "\0".join(pieces[1::2]).translate(_WITHOUT_BRACKETS).split("\0")
            brackets = _brackets(text := '"'.join(pieces))
        if max(accumulate(memoryview(brackets.translate(_STEPS)).cast("b"))) > MAX_DEPTH:
            raise _too_deep(self.source, start)
        braces = brackets.translate(None, b"[]")
        self._depths = bytes(accumulate(memoryview(braces.translate(_STEPS)).cast("b")))
        self._closing = list(compress(count(), braces.replace(b"{", b"\0")))
        between = text.replace("}", "{").split("{")[:-1]
        self._braces = list(map(add, accumulate(map(len, between)), count(start)))
        first_line = self.source.first_line + self.source.text.count("\n", 0, start)
        self._lines = list(accumulate(map(str.count, between, repeat("\n")), initial=first_line))[1:]
        self._start, self._break_before = start, self.source.text.rfind("\n", 0, start)

    def span(self, number: int) -> Span:
        closing = self._closing[number]
        opening = self._depths.rfind(self._depths[closing], 0, closing) + 1
        line, last_line = self._lines[opening], self._lines[closing]
        # From the line's first brace, as one line may hold the whole file.
        line_break = self.source.text.rfind("\n", self._start, self._braces[bisect_left(self._lines, line, 0, opening)])
        column = self._braces[opening] - max(line_break, self._break_before)
        return Span(self.source, line, column, 1, last_line if last_line > line else 0)


def _brackets(text: str) -> bytes:
    """The brackets in order. Quotes stay only around those that stand in a string."""
    return text.encode("ascii", "replace").translate(None, _UNSTRUCTURED).replace(b'""', b"")


def _too_deep(source: Source, position: int) -> BadInput:
    return _bad(source, position, f"the JSON is nested over the limit of {MAX_DEPTH} levels", "check what wrote it")


def _bad(source: Source, position: int, message: str, hint: str) -> BadInput:
    line = source.first_line + source.text.count("\n", 0, position)
    return BadInput(Problem(Span(source, line, position - source.text.rfind("\n", 0, position), 1), message, hint))
