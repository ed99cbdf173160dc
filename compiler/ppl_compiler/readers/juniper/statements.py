"""A Junos configuration, in braces or in `set` form, as the list of its active statements."""

import re
from collections.abc import Iterable, Iterator

from ppl_compiler.model.source import BadInput, Problem, Source, Span
from ppl_compiler.readers.lines import refuse_long_lines

Words = tuple[str, ...]
Statement = tuple[int, Words]
"""A line, and the whole path from the top of the configuration, as `set` writes it."""

MAX_DEPTH = 50
_WORD = re.compile(r'"(?:[^"\\]|\\.)*"|[\[\]]|[^\s\[\]]+')
_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|/\*(?s:.*?)(?:\*/|\Z)|#.*')
_PROMPT = re.compile(
    r"^[ \t]*(?:[^\s@]*+@\S+# ?(?=set |delete |deactivate |activate |insert |edit |top)|[^\s@]*+@\S+[>#$%].*|\$ .*"
    r"|\{(?:master|backup|primary|secondary|linecard)[\w:]*\}|---\(more.*?\)---)",
    re.MULTILINE,
)
_STATEMENT = re.compile(r'(\s*+)((?:[^;{}"]++|"(?:[^"\\]|\\.)*+")*+)([;{}"]|\Z)')
_EDIT = re.compile(r"^[ \t]*\[edit ?(.*)\][ \t]*$", re.MULTILINE)
_CHANGES = ("set", "delete", "deactivate", "activate", "insert")
_PARENTS = {"family": ("firewall",), "filter": ("firewall",), "prefix-list": ("policy-options",)}
_MARKS = ("inactive:", "delete:", "replace:", "protect:", "active:")


def statements(source: Source, name: str) -> Iterable[Statement]:
    """`name` is for a filter of which only the terms are shown."""
    refuse_long_lines(source)
    text = source.text
    if "@" in text or "$ " in text or "---(" in text or re.search(r"\{\w+[:}]", text):
        text = _PROMPT.sub("", text)
    if "#" in text or "/*" in text:
        text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    if re.search(r"(?m)\{[ \t]*$", text) or not re.search(r"(?mi)^[ \t]*set\s", text):
        return _braces(source, _EDIT.sub("", text) if "[edit" in text else text, name)
    if re.search(r"(?i)\n[ \t]*+(?:delete|deactivate|insert)\b", "\n" + text):
        return _applied(_commands(source, text))
    return ((line, path) for line, verb, path in _commands(source, text) if verb == "set")  # none need be kept


def _words(text: str) -> Words:
    return tuple(_WORD.findall(text) if '"' in text or "[" in text else text.split())


def _braces(source: Source, text: str, name: str) -> Iterator[Statement]:
    first = re.search(r"(?m)^.*[{;]", text)  # what stands above is a title
    start = first.start() if first else 0
    line = source.first_line + text.count("\n", 0, start)
    path: Words | None = ()  # None inside what is inactive
    outer: list[tuple[Words | None, int]] = []
    for space, body, end in map(re.Match.groups, _STATEMENT.finditer(text, start)):
        line += space.count("\n")
        if end == "}" and outer and not body:
            path = outer.pop()[0]
        elif end in ("{", ";"):
            words, inner = _words(body), path
            while words and words[0] in _MARKS:
                words, inner = words[1:], None if words[0] in _MARKS[:2] else inner
            if words and inner == ():
                inner = ("firewall", "filter", name) if words[0] == "term" else _PARENTS.get(words[0], ())
            if inner is not None:
                inner += words
                if end == ";" or (words and words[0] in ("term", "filter", "prefix-list")):
                    yield line, inner
            if end == "{":
                outer.append((path, line))
                path = inner
                if len(outer) > MAX_DEPTH:
                    raise _bad(source, line, f"braces nest over the limit of {MAX_DEPTH}", "check that each is closed")
        elif end == '"':
            raise _bad(source, line, "a quote is not closed", 'add the closing "')
        elif end == "}":
            raise _bad(
                source, line, *(("; is missing", "end the statement") if body else ("unexpected }", "remove it"))
            )
        elif outer:
            raise _bad(source, outer[-1][1], "this { is never closed: the text is cut short", "save all of it again")
        if "\n" in body:
            line += body.count("\n")


def _commands(source: Source, text: str) -> Iterator[tuple[int, str, Words]]:
    """Each with its line, its verb, and its path from the top."""
    base: Words = ()
    for line, command in enumerate(text.split("\n"), source.first_line):
        if not (words := _words(command)):
            continue
        verb, path = words[0].lower(), base + words[1:]
        if verb in _CHANGES:
            yield line, verb, path
        elif verb in ("edit", "top"):
            base = path if verb == "edit" else ()
        elif edit := _EDIT.match(command):
            base = _words(edit[1])
        elif "firewall" in path[:1] and verb not in ("annotate", "protect", "show", "commit", "exit"):
            hint = f"the commands that are read are {', '.join(_CHANGES)}, edit, top"
            raise _bad(source, line, f"cannot apply {verb}", hint)


def _applied(commands: Iterable[tuple[int, str, Words]]) -> list[Statement]:
    found: list[Statement] = []
    inactive: set[Words] = set()
    deleted: dict[Words, int] = {}
    for line, verb, path in commands:
        if verb == "set":
            found.append((line, path))
        elif verb == "delete":
            deleted[path] = line
        elif verb == "deactivate":
            inactive.add(path)
        elif verb == "activate":
            inactive.discard(path)
        elif path[-3:-1] in (("before", "term"), ("after", "term")):
            found = _moved(found, path[:-3], (*path[:-4], path[-1]), path[-3] == "after")
    for length in {len(path) for path in deleted}:
        found = [(line, words) for line, words in found if line > deleted.get(words[:length], 0)]
    for length in {len(path) for path in inactive}:
        found = [statement for statement in found if statement[1][:length] not in inactive]
    return found


def _moved(found: list[Statement], term: Words, anchor: Words, after: bool) -> list[Statement]:
    moved = [statement for statement in found if statement[1][: len(term)] == term]
    rest = [statement for statement in found if statement[1][: len(term)] != term]
    index = next((i + after for i, (_, words) in enumerate(rest) if words[: len(anchor)] == anchor), len(rest))
    return rest[:index] + moved + rest[index:]


def _bad(source: Source, line: int, message: str, hint: str) -> BadInput:
    return BadInput(Problem(Span(source, line), message, hint))
