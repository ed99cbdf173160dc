"""The iptables commands of a shell script. What could change the rules is followed, refused or listed as unchecked."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, Span, problem_at
from ppl_compiler.readers.iptables.chains import Chains
from ppl_compiler.readers.iptables.dumps import Line

MAX_COMMANDS = 200_000
"""Those that loops and functions run."""
MAX_LOOP_DEPTH = 16
"""Of loops and calls together."""
MAX_VALUE_LENGTH = 1_000_000

_ONLY_WORDS = re.compile(r"(?!function |cat )[\w$ ,.:/!+@=-]+").fullmatch
_IS_LITERAL = re.compile(r"[\w,.:/!+@=-]+").fullmatch
_IS_ARGUMENT = re.compile(r"[1-9@]").fullmatch
_LISTS = re.compile(r'"[^"]*"|((?<!\S)(?:-[nvx]*[LS][nvx]*|--list\S*)(?!\S))').findall
_ASSIGNMENT = re.compile(r"(\w+)(\+?)=(.*)").fullmatch
_TOOL = re.compile(r"(?:.*/)?ip(6?)tables(?:-nft|-legacy)?")
_TOKEN = re.compile(
    r"""[ \t]*(?:\#.*|\d?(?:&?>>?|<(?!<))&?[ \t]*[^\s;&|()]+|(?P<operator>&&|\|\||;;|<<|[;|&()])"""
    r"""|(?P<word>(?:\$\((?:[^()]|\([^()]*\))*+\)|`[^`]*`|"(?:[^"\\]|\\.)*+"|'[^']*'|\\.|[^\s;&|()<>"'`\\])++)|$)"""
)
_PIECE = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^'"\\]+""")
_FUNCTION = re.compile(r"(?:function\s+)?([\w-]+)\s*\(\s*\)|function\s+([\w-]+)")
_ARRAY = re.compile(r"(?:(?:declare -a|local|readonly) )?(\w+)=\(([^()]*)(\))?")
_COMMENT = re.compile(r"(?<!\S)#.*")
_PRINTED_TEXT = re.compile(r"cat\s[^|]*?<<-?\s*['\"]?(\w+)[^|]*")
_VARIABLE = re.compile(r"(?<!\\)(?:\$(?:([\d@]|\w+)|\{(@|\w+(?:\[@\])?)(?::-([^{}$`]*))?\}|\S+)|`[^`]*`?)")
_WHICH = re.compile(r"(?:\$\(|`)(?:which|command\s+-v|type\s+-p)\s+([\w-]+)\s*[)`]")
_OPENERS, _CLOSERS = ("if", "case", "while", "until", "{"), ("fi", "esac", "done", "}")
_HARMLESS = re.compile(
    r"(?:.*/)?(?:echo|printf|modprobe|depmod|sysctl|set|sleep|logger|true|false|:|\[\[?|test|cd|mkdir|touch|chmod|cat|tee"
    r"|grep|ip|ipset|ifconfig|route|date|clear|umask|ip6?tables(?:-nft|-legacy)?-save)"
)
_HINT = "run the script, and check the output of iptables-save instead"

_Simple = tuple[int, str, list[str]]
"""A simple command: its line, the operator before it, and its words as written."""


@dataclass
class _Call:
    depth: int
    arguments: list[str] | None
    """None where they are not known."""
    hidden: dict[str, str | None] = field(default_factory=dict)
    """What the function's local variables stand in front of."""
    returned: bool = False


def script_lines(
    source: Source, problems: list[Problem], remarks: list[Unchecked], families: Mapping[int, Chains]
) -> Iterator[Line]:
    """The caller runs each line on `families` before it asks for the next, which may depend on the result."""
    return _Shell(source, problems, remarks, families).run(list(_commands(source)), 0)


def _commands(source: Source) -> Iterator[_Simple]:
    pending, start, operator, subshells, printed_until, in_array = "", 0, ";", 0, "", False
    for number, line in enumerate([*source.text.split("\n"), ""], source.first_line):
        if printed_until:
            printed_until = "" if line.strip() == printed_until else printed_until
            continue
        start = start if pending else number
        if line.rstrip().endswith("\\") and not line.lstrip().startswith("#"):
            pending += line.rstrip()[:-1] or " "
            continue
        if in_array and ")" not in (words_of_array := _COMMENT.sub("", line)):
            pending += words_of_array + " "
            continue
        in_array = False
        text, pending, position = (pending + line).strip().removeprefix("$ "), "", 0
        if _ONLY_WORDS(text):
            yield start, operator, text.split()
            operator = ";"
            continue
        words: list[str] = []
        if printed := _PRINTED_TEXT.fullmatch(text):
            printed_until = printed[1]
            continue
        if array := _ARRAY.fullmatch(_COMMENT.sub("", text).strip()):
            if in_array := not array[3]:
                pending = array[0] + " "
                continue
            words, text, position = ["=()", array[1]], array[2].strip(), 0
        elif function := _FUNCTION.match(text):
            yield start, operator, ["function", function[1] or function[2]]
            position = function.end()
        while position < len(text):
            token = _TOKEN.match(text, position)
            if token is None or token.end() == position or token["operator"] == "<<":
                what = "a here-document" if token else "a quote that does not end on its line"
                raise BadInput(Problem(Span(source, start), f"{what} is not supported", _HINT))
            position = token.end()
            if token["word"]:
                words.append(token["word"])
            elif token["operator"]:
                if words:
                    yield start, operator, words
                if token["operator"] == "(" and not words:  # a subshell counts as a group
                    yield start, operator, ["{"]
                    subshells += 1
                elif token["operator"] == ")" and subshells:
                    yield start, ";", ["}"]
                    subshells -= 1
                words, operator = [], token["operator"].replace(")", ";")
        if words:
            yield start, operator, words
            operator = ";"
    if pending or printed_until:
        raise BadInput(Problem(Span(source, start), "what starts here does not end", "check that the script is whole"))


class _Shell:
    def __init__(
        self, source: Source, problems: list[Problem], remarks: list[Unchecked], families: Mapping[int, Chains]
    ) -> None:
        self.source, self.problems, self.remarks, self.families = source, problems, remarks, families
        self.variables: dict[str, str] = {}
        self.assigned: set[str] | None = set()
        """The variables that the script may have set. None for any, as after `source`."""
        self.functions: dict[str, list[_Simple]] = {}
        self.calls: list[_Call] = []
        self.depth = 0
        """How many conditions and loops that are not followed stand around the current command."""
        self.succeeded: bool | None = None
        """Whether the last command did. That is known only for iptables."""
        self.count, self.line, self.ended = 0, 0, False

    def run(self, commands: list[_Simple], loops: int) -> Iterator[Line]:
        index = 0
        while index < len(commands) and not self.ended and not (self.calls and self.calls[-1].returned):
            line, operator, words = commands[index]
            index, self.count, self.line = index + 1, self.count + bool(loops), line
            if self.count > MAX_COMMANDS or loops > MAX_LOOP_DEPTH:
                message = f"the script is over the limit of {MAX_COMMANDS} commands or {MAX_LOOP_DEPTH} nested blocks"
                raise BadInput(Problem(Span(self.source, line), message, _HINT))
            while words and words[0] in ("then", "do", "else"):
                words = words[1:]
            try:
                if words[:1] == ["for"] and operator == ";" and (values := self._values(words)) is not None:
                    end = _end_of(commands, index, ("for", "while", "until"), "done", 1)
                    body, index = commands[index:end], end + 1
                    for self.variables[words[1]] in values:
                        yield from self.run(body, loops + 1)
                elif words[:1] == ["function"]:
                    end = _end_of(commands, index, ("{",), "}", 0)
                    body, index = commands[index:end], end + 1
                    if not body or body[0][2][0] != "{" or self.depth:
                        raise BadValue("only a function in braces, outside any condition, is followed", _HINT)
                    self.functions[words[-1]] = [(body[0][0], ";", body[0][2][1:]), *body[1:]]
                elif words:
                    yield from self._command(line, operator, words, loops)
            except BadValue as error:
                self.problems.append(problem_at(Span(self.source, line), error))

    def _values(self, words: list[str]) -> list[str] | None:
        """What a `for` runs over, where that is known."""
        values = self._known(words[3:] if words[2:] else ['"$@"'])
        return (
            values if words[1:] and words[2:3] in ([], ["in"]) and not set("".join(values or ())) & set("*?{") else None
        )

    def _command(self, line: int, operator: str, words: list[str], loops: int) -> Iterator[Line]:
        succeeded, self.succeeded = self.succeeded, None
        if words[0] == "for":
            self.depth += 1
            self._set("".join(words[1:2]), None)
            return
        while words and words[0] in (*_OPENERS, *_CLOSERS, "elif", "!"):
            self.depth += (words[0] in _OPENERS) - (words[0] in _CLOSERS)
            words = [] if words[0] == "case" else words[1:]
        if (operator, succeeded) in (("||", True), ("&&", False)):
            self.succeeded = succeeded
            return
        sure = not self.depth and (operator in (";", "&") or (operator in ("&&", "||") and succeeded is not None))
        words = self._assign(words, sure)
        if not words:
            return
        name = self._name(words)
        if name in self.functions:
            return (yield from self._call(name, words[1:], sure, loops))
        if not (tool := _TOOL.fullmatch(name)):
            return self._other(line, name, words, sure)
        values = [value for word in words for value in self._expand(word)]
        arguments = _joined(values[values.index(name) + 1 :])
        if any(_LISTS(arguments)):
            return
        if not sure:
            raise BadValue("whether this command runs depends on a condition or loop of the shell", _HINT)
        version = 6 if tool[1] else 4
        yield line, arguments, version, "filter"
        self.succeeded = not self.families[version].failed

    def _call(self, name: str, words: list[str], sure: bool, loops: int) -> Iterator[Line]:
        call = _Call(self.depth, self._known(words))
        self.calls.append(call)
        self.depth += not sure
        yield from self.run(self.functions[name], loops + 1)
        self.depth = self.calls.pop().depth
        for key, value in call.hidden.items():
            self._set(key, value)

    def _set(self, name: str, value: str | None) -> None:
        """None is a value that is not known."""
        if self.assigned is not None:
            self.assigned.add(name)
        if value is None or len(value) > MAX_VALUE_LENGTH:
            self.variables.pop(name, None)
        else:
            self.variables[name] = value

    def _known(self, words: list[str], split: bool = True) -> list[str] | None:
        try:
            return [value for word in words for value in self._expand(word, split)]
        except BadValue:
            return None

    def _assign(self, words: list[str], sure: bool) -> list[str]:
        """Carries out the assignments, and gives the words after them."""
        if words[:1] == ["=()"]:
            values = self._known(words[2:]) if sure else None
            self._set(f"{words[1]}[@]", None if values is None else "\0".join(values))
            self._set(words[1], values[0] if values else None)
            return []
        if words[:1] in (["local"], ["declare"]) and self.calls:
            for name in (word.partition("=")[0] for word in words[1:]):
                self.calls[-1].hidden.setdefault(name, self.variables.get(name))
        if words[:1] in (["export"], ["readonly"], ["local"], ["declare"]):
            words = [word for word in words if "=" in word]
        while words and (assignment := _ASSIGNMENT(words[0])):
            (name, adds, text), words = assignment.groups(), words[1:]
            values = self._known([f"${{{name}}}" * len(adds) + text], split=False) if sure else None
            self._set(name, None if values is None else " ".join(values))
            self.variables.pop(f"{name}[@]", None)
        return words

    def _name(self, words: list[str]) -> str:
        for word in words:
            for value in self._expand(word):
                if value not in ("sudo", "command", "exec") and not value.startswith("-"):
                    return value
        return ":"

    def _other(self, line: int, name: str, words: list[str], sure: bool) -> None:
        if name in ("break", "continue"):
            raise BadValue(f"{name} is not supported", _HINT)
        if name == "exit":
            self.ended = sure
        elif name == "return" and self.calls:
            self.calls[-1].returned = sure
            self.depth += 1  # the rest of the function may not run
        elif name == "shift" and self.calls:
            call = self.calls[-1]
            call.arguments = call.arguments and call.arguments[1:] if sure and len(words) == 1 else None
        elif not _HARMLESS.fullmatch(name) or re.search(r"(?:\$\(|`)[^)`]*ip6?tables ", " ".join(words)):
            if name in ("source", ".", "eval", "read", "unset"):
                self.variables.clear()
                self.assigned = None
            reason = f"the command {name} is not followed, and may change the rules"
            self.remarks.append(Unchecked(Subject(name, Span(self.source, line)), reason))

    def _expand(self, word: str, split: bool = True) -> list[str]:
        if _IS_LITERAL(word):
            return [word]
        if word[:1] == "$" and _IS_LITERAL(value := self._value(word[1:]) or ""):
            return [value]
        text = ""
        for piece in _PIECE.findall(_WHICH.sub(r"\1", word)):
            if piece[0] in "'\\":
                text += piece[1:-1] if piece[0] == "'" else piece[1]
            elif piece[0] == '"':
                text += re.sub(r'\\(["$\\`])', r"\1", self._substitute(piece[1:-1]))
            else:
                text += re.sub(r"\s+", "\0", self._substitute(piece)) if split else self._substitute(piece)
        return [value for value in text.split("\0") if value] or [""] * (word[:1] in "'\"" and "@" not in word)

    def _substitute(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            known = self._value(name or "")
            if found[3] is not None and known is None and self._is_inherited(name):
                reason = f"{name} is taken to be unset when the script starts, so that its default counts"
                self.remarks.append(Unchecked(Subject(name, Span(self.source, self.line)), reason))
                return found[3]
            if known is None:
                raise BadValue(f"the value of {found[0]} is not known from the script alone", _HINT)
            return known or found[3] or ""

        return _VARIABLE.sub(value, text)

    def _value(self, name: str) -> str | None:
        if not self.calls or not _IS_ARGUMENT(name):
            return self.variables.get(name)
        if (values := self.calls[-1].arguments) is None:
            return None
        text = "\0".join(values if name == "@" else values[int(name) - 1 : int(name)])
        return text if len(text) <= MAX_VALUE_LENGTH else None

    def _is_inherited(self, name: str) -> bool:
        return self.assigned is not None and name not in self.assigned and not (self.calls and _IS_ARGUMENT(name))


def _joined(words: list[str]) -> str:
    """With the quotes that `iptables-save` would write."""
    text = " ".join(words)
    if '"' not in text and text.split() == words:
        return text
    return " ".join(w if re.fullmatch(r'[^\s"]+', w) else '"' + re.sub(r'(["\\])', r"\\\1", w) + '"' for w in words)


def _end_of(commands: list[_Simple], start: int, openers: tuple[str, ...], closer: str, depth: int) -> int:
    for index in range(start, len(commands)):
        first = next((word for word in commands[index][2] if word not in ("do", "then", "else")), "")
        depth += (first in openers) - (first == closer)
        if not depth:
            return index
    raise BadValue(f"this has no `{closer}`, so the script is cut short", "check that it is whole")
