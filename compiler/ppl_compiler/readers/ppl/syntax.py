"""Text to statements, with recovery from errors.

The parser is fed word by word. That lets a keyword serve as a name, and an inline table pass as one word.
A line that differs from an earlier one only in its names and values is not parsed again: it gets a tree of that shape.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cache, cached_property
from itertools import accumulate, repeat
from operator import itemgetter
from typing import Any, NamedTuple

from lark import Lark, UnexpectedToken

from ppl_compiler.model.source import BadInput, Problem, Source, Span, did_you_mean
from ppl_compiler.readers.lines import MAX_PROBLEMS
from ppl_grammars import load

MAX_NESTING = 64
_MOST_SHAPES, _MOST_SKIPPED = 2000, 20_000
_LINE = re.compile(r'(?:[^\n;"#/]{1,40}+|"[^"\n]*+"|/(?![/*])){0,40}+;?')  # a short one, up to its ; or comment
_POLICY_HINT = "a policy reads: id maker {paths} {target} {conditions} {actions}"
_TABLE_PARTS = re.compile(
    r'"(?:[^"\\\n]|\\.)*+"|(?:#|^[ \t]*+(?:!|description\b|(?:access-list \S++ |\d++ )?remark\b)).*+'
    r"|(?<!\S)(?P<comment>//.*+|/\*[\s\S]*?(?:\*/|\Z))|[{}]",
    re.MULTILINE,
)


class Text:
    """A source, and the way from an offset in it to a line and column."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self.source.lines)]

    def span(self, start: int, end: int) -> Span:
        starts, first_line = self._starts, self.source.first_line
        row = bisect_right(starts, start) - 1
        line_end = starts[row + 1] - 1
        last_line = bisect_right(starts, end - 1) - 1 + first_line if end > line_end + 1 else 0
        return Span(self.source, row + first_line, start - starts[row] + 1, min(end, line_end) - start or 1, last_line)


class Word(NamedTuple):
    """Any token. `type` is its terminal in the grammar."""

    type: str
    text: str
    start: int
    origin: Text

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def name(self) -> str:
        return self.text.replace('"', "")

    @property
    def key(self) -> str:
        return self.text.replace('"', "").lower()

    @property
    def span(self) -> Span:
        return self.origin.span(self.start, self.end)

    def through(self, last: Word) -> Span:
        return self.origin.span(self.start, last.end)

    def split_port(self) -> tuple[Word, Word | None]:
        """The two halves of `node:port`."""
        colon = self.text.find(":", self.text.find('"', 1) if self.text[0] == '"' else 0)
        if colon < 0:
            return self, None
        port = Word(self.type, self.text[colon + 1 :], self.start + colon + 1, self.origin)
        return Word(self.type, self.text[:colon], self.start, self.origin), port


class Tree:
    """A rule of the grammar with its words and subtrees. An optional part that is absent is None."""

    __slots__ = ("children", "data")
    __match_args__ = ("data", "children")

    def __init__(self, data: str, children: list[Any]) -> None:
        self.data, self.children = data, children


class Statement(NamedTuple):
    kind: str
    parts: list[Any]
    first: Word
    last: Word

    @property
    def span(self) -> Span:
        return self.first.through(self.last)


def bad(word: Word, message: str, hint: str = "") -> BadInput:
    return BadInput(Problem(word.span, message, hint))


def first_word(tree: Tree | Word) -> Word:
    while isinstance(tree, Tree):
        tree = tree.children[0]
    return tree


class _Grammar(NamedTuple):
    parser: Lark
    pattern: re.Pattern[str]
    literals: dict[str, str]
    tokens: re.Pattern[str]
    semicolon: re.Pattern[str]


@cache
def _grammar() -> _Grammar:
    parser = load("ppl", start=("statement", "predicate", "ctl"), lexer="basic", tree_class=Tree)
    literals = {t.pattern.value.lower(): t.name for t in parser.terminals if t.pattern.type == "str"}
    signs = sorted((text for text in literals if not text[0].isalpha()), key=len, reverse=True)
    comment, word = (parser.get_terminal(name).pattern.value for name in ("COMMENT", "WORD"))
    sign = "|".join(map(re.escape, signs))
    pattern = rf"\s*+(?:(?P<COMMENT>{comment})|(?P<WORD>{word})|(?P<SIGN>{sign})|(?P<STRAY>/\*[\s\S]*|.)|(?P<END>))"
    tokens, semicolon = re.compile(f"({word}|{sign})"), re.compile(rf"(?:\s|{comment})*+;")
    return _Grammar(parser, re.compile(pattern), literals, tokens, semicolon)


def keywords() -> list[str]:
    return sorted(text for text in _grammar().literals if text[0].isalpha())


class _Shape(NamedTuple):
    types: list[str]
    build: Callable[[list[Word]], Any]


_shapes: dict[tuple[str | None, ...], _Shape] = {}
"""By the keywords and signs of a line, which are all that the parser looks at."""


def _builder(part: Tree | Word | None, indexes: dict[int, int]) -> Callable[[list[Word]], Any]:
    """Makes the same tree of other words."""
    if isinstance(part, Tree):
        data, builders = part.data, [_builder(child, indexes) for child in part.children]
        return lambda words: Tree(data, [build(words) for build in builders])
    return itemgetter(indexes[part.start]) if part else lambda _: None


class Parser:
    """Reads one source. `words` gathers every token, comments included, and `skipped` those of broken statements."""

    def __init__(self, source: Source) -> None:
        self.text = Text(source)
        self.words: list[Word] = []
        self.skipped: list[Word] = []
        self.problems: list[Problem] = []
        self.complete = True
        self._position = 0
        self._grammar = _grammar()

    def statements(self) -> list[Statement]:
        found: list[Statement] = []
        while len(self.problems) < MAX_PROBLEMS and (word := self._peek()).type != "$END":
            mark = len(self.words)
            try:
                tree, last = self._statement(word.start)
            except BadInput as error:
                self.problems += error.problems
                self._recover(word)
                self.skipped += self.words[mark:]
            else:
                found.append(Statement(tree.data, tree.children, word, last))
        return found

    def whole(self, start: str) -> Any:
        """The tree of a text that is one predicate or formula. Raises `BadInput`."""
        return self._parse(start)[0]

    def _statement(self, start: int) -> tuple[Any, Word]:
        text, grammar = self.text.source.text, self._grammar
        line: Any = _LINE.match(text, start)
        parts = grammar.tokens.split(line[0].rstrip())
        *starts, end = list(accumulate(map(len, parts), initial=start))[1::2]
        ends_here = line[0].endswith(";") or not grammar.semicolon.match(text, end)
        if not ends_here or "".join(parts[::2]).strip():
            return self._parse("statement")
        key = tuple(map(grammar.literals.get, map(str.lower, parts[1::2])))
        if shape := _shapes.get(key):
            words = list(map(tuple.__new__, repeat(Word), zip(shape.types, parts[1::2], starts, repeat(self.text))))
            self.words += words
            self._position = end
            return shape.build(words), words[-1]
        mark = len(self.words)
        tree, last = self._parse("statement")
        words = self.words[mark : mark + len(starts)]
        closed = last.text == ";" or tree.data == "policy"
        if closed and last.end == end and [word.text for word in words] == parts[1::2] and len(_shapes) < _MOST_SHAPES:
            indexes = {word.start: index for index, word in enumerate(words)}
            _shapes[key] = _Shape([word.type for word in words], _builder(tree, indexes))
        return tree, last

    def _scan(self, choices: Any) -> Word:
        text, pattern, literals = self.text, self._grammar.pattern, self._grammar.literals
        while True:
            match: Any = pattern.match(text.source.text, self._position)
            kind = match.lastgroup
            written, start = match[kind], match.start(kind)
            if kind == "WORD":
                keyword = literals.get(written.lower())
                if keyword and (keyword in choices or keyword == "DEFINE"):
                    kind = keyword
            elif kind == "SIGN":
                kind = literals[written]
            elif kind == "COMMENT":
                self._take(Word(kind, written, start, text))
                continue
            elif kind == "END":
                kind = "$END"
            return Word(kind, written, start, text)

    def _peek(self) -> Word:
        return self._scan(())

    def _take(self, word: Word) -> None:
        self.words.append(word)
        self._position = word.start + len(word.text)

    def _parse(self, start: str) -> tuple[Any, Word]:
        session: Any = self._grammar.parser.parse_interactive(start=start)
        state, table = session.parser_state, session.parser_state.parse_conf.states
        stack, feed = state.state_stack, state.feed_token
        taken: list[Word] = []
        while True:
            choices = table[stack[-1]]
            word = self._scan(choices)
            if word.type not in choices and "TABLE" in choices and word.text == "{":
                word = self._table(word)
            try:
                if word.type not in choices and "SEMICOLON" in choices and self._ends_with_brace(taken, word):
                    feed(word._replace(type="SEMICOLON"))
                    return feed(word._replace(type="$END"), True), taken[-1]
                if word.type == "$END" or (start == "statement" and word.type not in choices and "$END" in choices):
                    return feed(word._replace(type="$END"), True), taken[-1]
                feed(word)
            except UnexpectedToken:
                raise self._unexpected(start, word, taken, self._acceptable(start, taken)) from None
            if len(stack) > 2 * MAX_NESTING:
                self._give_up()
                raise bad(word, f"this is nested more than {MAX_NESTING} deep", "write it more flatly")
            taken.append(word)
            self._take(word)

    def _acceptable(self, start: str, taken: list[Word]) -> set[str]:
        """What could have come next. The parser's own list is wider, and is spoilt by the failed step."""
        session: Any = self._grammar.parser.parse_interactive("", start=start)
        for word in taken:
            session.feed_token(word)
        return set(session.accepts())

    def _give_up(self) -> None:
        self._position, self.complete = len(self.text.source.text), False

    def _ends_with_brace(self, taken: list[Word], following: Word) -> bool:
        """The `;` of a definition may be left out after a brace that ends both it and the line."""
        if not taken or taken[0].type != "DEFINE" or not taken[-1].text.endswith("}"):
            return False
        return following.type == "$END" or "\n" in self.text.source.text[taken[-1].end : following.start]

    def _table(self, brace: Word) -> Word:
        text, depth = self.text.source.text, 0
        for match in _TABLE_PARTS.finditer(text, brace.start):
            depth += (match[0] == "{") - (match[0] == "}")
            if not depth:
                return Word("TABLE", text[brace.start : match.end()], brace.start, self.text)
        self._give_up()
        raise bad(brace, "this { is never closed", "end the table with };")

    def _recover(self, first: Word) -> None:
        """Skips past the next `;`, or to what looks like the start of a statement."""
        text = self.text.source.text
        starts = re.compile(r'(?i)(?:include|default|assert)\s|[\w".-]++\s++(?:overrides\s|[\w".-]++\s*+\{)')
        if first.type == "WORD":  # no line inside a policy starts with a name and a brace
            starts = re.compile(starts.pattern + r'|[\w".-]++\s*+\{[^{}]*+\}\s*+\{')
        defines_table = re.compile(r"(?i)define\s++(?:flows|routes|firewall)\b").match(text, first.start)
        for _ in range(_MOST_SKIPPED):
            if (word := self._peek()).type == "$END":
                return
            previous_end = self.words[-1].end if self.words else 0
            begins_line = "\n" in text[previous_end : word.start]
            if word.start > first.start and (word.type == "DEFINE" or (begins_line and starts.match(text, word.start))):
                return
            try:
                self._take(self._table(word) if defines_table and word.text == "{" else word)
            except BadInput:
                return
            if word.text == ";" and re.compile(r"[ \t]*+(?:$|//|#|/\*)", re.M).match(text, word.end):
                return
        self._give_up()

    def _unexpected(self, start: str, word: Word, taken: list[Word], expected: set[str]) -> BadInput:
        if word.text.startswith("/*"):
            self._give_up()
            return bad(word._replace(text="/*"), "this comment is never closed", "end it with */")
        if word.text == '"':
            return bad(word, "this quote is never closed", 'end the name with " on the same line')
        is_policy = bool(taken) and taken[0].type == "WORD" and start == "statement"
        if taken and (word.type == "$END" or "\n" in self.text.source.text[taken[-1].end : word.start]):
            after = self.text.span(taken[-1].end, taken[-1].end)
            opened = sum((each.text == "{") - (each.text == "}") for each in taken)
            if "SEMICOLON" in expected and not opened:
                return BadInput(Problem(after, "a ; is missing here", "end the statement with ;"))
            if word.type in ("$END", "DEFINE") or (is_policy and not opened and len(taken) > 2):
                hint = "close the { with }" if opened else _POLICY_HINT if "LBRACE" in expected and is_policy else ""
                return BadInput(Problem(after, "the statement ends too early", hint or self._choices(expected)))
        if word.type == "$END":
            return bad(word, "there is nothing here", "write * for all traffic")
        if 1 <= len(taken) <= 2 and is_policy:
            for each in taken:
                if hint := did_you_mean(each.text, ("define", "include", "default", "assert", "overrides")):
                    return bad(each, f"unexpected {each.text}", hint)
            if taken[0].key in keywords():
                return bad(taken[0], f"unexpected {taken[0].text}", f"write define {taken[0].key} …")
            if "LBRACE" in expected or word.text == "{":
                return bad(word, f"unexpected {word.text}", _POLICY_HINT)
        shown = word.text if word.text.isprintable() else ascii(word.text)
        return bad(word, f"unexpected {shown}", self._hint(word, taken, expected))

    def _hint(self, word: Word, taken: list[Word], expected: set[str]) -> str:
        meant = {"and": "&&", "&": "&&", "or": "||", "|": "||", "=": ":=", "==": ":=", ":=": "=="}.get(word.key, "")
        if self._grammar.literals.get(meant) in expected:
            return f"write {meant}"
        if word.text[0] == ":" or (taken and taken[-1].text[-1] == ":"):
            return "write node:port with no space"
        if word.text in "'“”‘’":
            return 'quote with plain "'
        if word.text == "}" and "STAR" in expected and taken[-1].text == "{":
            return "write {*} for anything"
        near = [text for text in keywords() if self._grammar.literals[text] in expected]
        return did_you_mean(word.text, near) or self._choices(expected)

    def _choices(self, expected: set[str]) -> str:
        choices = sorted(text for text, name in self._grammar.literals.items() if name in expected)
        if "==" in choices and "<" in choices:
            return "write a comparison such as dst_port == 80, and join several with , or ||"
        described = {"WORD": "a name or value", "TABLE": "a table in braces"}
        choices = [text for name, text in described.items() if name in expected] + [f"`{text}`" for text in choices]
        return "expected " + " or ".join(filter(None, (", ".join(choices[:-1]), *choices[-1:])))


def inline_source(table: Word) -> Source:
    """The text inside the braces, on its own lines and columns, with PPL's comments blanked out."""
    span = table.span
    text = _TABLE_PARTS.sub(lambda m: re.sub(".", " ", m[0]) if m["comment"] else m[0], table.text)
    return Source(span.file, " " * span.column + text[1:-1], span.line)
