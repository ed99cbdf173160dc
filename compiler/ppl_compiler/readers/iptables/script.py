"""The iptables commands of a shell script. What could change the rules is followed, refused or listed as unchecked."""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile

from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, Span, problem_at
from ppl_compiler.readers.iptables.chains import Chains
from ppl_compiler.readers.iptables.dumps import Line

MAX_COMMANDS = 1_000_000
MAX_LOOP_DEPTH = 8
MAX_VALUE_LENGTH = 1_000_000

_PLAIN = re.compile(r'(?:sudo )?(?:/[\w/]+/)?ip(6?)tables (-[\w ,.:/!+@=-]*(?:"[^"$`\\]*"[\w ,.:/!+@=-]*)*)')
_TOOL = re.compile(r"(?:.*/)?ip(6?)tables(?:-nft|-legacy)?")
_TOKEN = re.compile(
    r"""[ \t]*(?:\#.*|\d?(?:&?>>?|<(?!<))&?[ \t]*[^\s;&|()]+|(?P<operator>&&|\|\||;;|<<|[;|&()])"""
    r"""|(?P<word>(?:\$\((?:[^()]|\([^()]*\))*+\)|`[^`]*`|"(?:[^"\\]|\\.)*+"|'[^']*'|\\.|[^\s;&|()<>"'`\\])++)|$)"""
)
_PIECE = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^'"\\]+""")
_WHICH = re.compile(r"(?:\$\(|`)(?:which|command\s+-v|type\s+-p)\s+([\w-]+)\s*[)`]")
_OPENERS, _CLOSERS = ("if", "case", "while", "until", "{"), ("fi", "esac", "done", "}")
_HARMLESS = re.compile(
    r"(?:.*/)?(?:echo|printf|modprobe|depmod|sysctl|set|sleep|logger|true|false|:|\[\[?|test|cd|mkdir|touch|chmod|cat|tee"
    r"|grep|ip|ipset|ifconfig|route|date|clear|umask|ip6?tables(?:-nft|-legacy)?-save)"
)
_HINT = "run the script, and check the output of iptables-save instead"

_Simple = tuple[int, str, list[str]]
"""A simple command: its line, the operator before it, and its words as written."""


def script_lines(
    source: Source, problems: list[Problem], remarks: list[Unchecked], families: Mapping[int, Chains]
) -> Iterator[Line]:
    """The caller runs each line on `families` before it asks for the next, which may depend on the result."""
    return _Shell(source, problems, remarks, families).run(list(_commands(source)), 0)


def _commands(source: Source) -> Iterator[_Simple]:
    pending, start, operator, subshells = "", 0, ";", 0
    for number, line in enumerate([*source.text.split("\n"), ""], source.first_line):
        start = start if pending else number
        if line.rstrip().endswith("\\") and not line.lstrip().startswith("#"):
            pending += line.rstrip()[:-1] or " "
            continue
        text, pending, position = (pending + line).strip().removeprefix("$ "), "", 0
        if plain := _PLAIN.fullmatch(text):
            yield start, operator, ["", plain[1], plain[2]]
            operator = ";"
            continue
        words: list[str] = []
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


class _Shell:
    def __init__(
        self, source: Source, problems: list[Problem], remarks: list[Unchecked], families: Mapping[int, Chains]
    ) -> None:
        self.source, self.problems, self.remarks, self.families = source, problems, remarks, families
        self.variables: dict[str, str] = {}
        self.depth = 0
        """How many conditions, functions and loops that are not followed stand around the current command."""
        self.succeeded: bool | None = None
        """Whether the last command did. That is known only for iptables."""
        self.count, self.ended = 0, False

    def run(self, commands: list[_Simple], loops: int) -> Iterator[Line]:
        index = 0
        while index < len(commands) and not self.ended:
            line, operator, words = commands[index]
            index, self.count = index + 1, self.count + 1
            if self.count > MAX_COMMANDS or loops > MAX_LOOP_DEPTH:
                message = f"the script is over the limit of {MAX_COMMANDS} commands or {MAX_LOOP_DEPTH} nested loops"
                raise BadInput(Problem(Span(self.source, line), message, _HINT))
            words = words[len(list(takewhile(("then", "do", "else").__contains__, words))) :]
            try:
                if words[:1] == ["for"] and operator == ";" and (values := self._values(words)) is not None:
                    end = _end_of_loop(commands, index)
                    body, index = commands[index:end], end + 1
                    for self.variables[words[1]] in values:
                        yield from self.run(body, loops + 1)
                elif words:
                    yield from self._command(line, operator, words)
            except BadValue as error:
                self.problems.append(problem_at(Span(self.source, line), error))

    def _values(self, words: list[str]) -> list[str] | None:
        """What a `for` runs over, where that is known."""
        try:
            values = [value for word in words[3:] for value in self._expand(word)]
        except BadValue:
            return None
        return values if words[2:3] == ["in"] and not set("".join(values)) & set("*?{") else None

    def _command(self, line: int, operator: str, words: list[str]) -> Iterator[Line]:
        succeeded, self.succeeded = self.succeeded, None
        if words[0] == "function":
            words = words[2:] or [":"]
        if words[0] == "for":
            self.depth += 1
            self.variables.pop("".join(words[1:2]), None)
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
        if words[0]:
            name = self._name(words)
            if not (tool := _TOOL.fullmatch(name)):
                return self._other(line, name, words, sure)
            arguments = [value for word in words for value in self._expand(word)]
            words = ["", tool[1], " ".join(map(_quote, arguments[arguments.index(name) + 1 :]))]
        if re.search(r"(?:^| )(?:-[nvx]*[LS][nvx]*|--list\S*)(?: |$)", re.sub('"[^"]*"', "", words[2])):
            return
        if not sure:
            raise BadValue("whether this command runs depends on a condition, loop or function of the shell", _HINT)
        version = 6 if words[1] else 4
        yield line, words[2], version, "filter"
        self.succeeded = not self.families[version].failed

    def _assign(self, words: list[str], sure: bool) -> list[str]:
        """Carries out the assignments, and gives the words after them."""
        if words[:1] in (["export"], ["readonly"], ["local"], ["declare"]):
            words = [word for word in words if "=" in word]
        while words and (assignment := re.fullmatch(r"(\w+)(\+?)=(.*)", words[0])):
            (name, adds, text), words = assignment.groups(), words[1:]
            try:
                value = "".join(self._expand(f"${{{name}}}" * len(adds) + text, split=False))
            except BadValue:
                sure = False
            if sure and len(value) <= MAX_VALUE_LENGTH:
                self.variables[name] = value
            else:
                self.variables.pop(name, None)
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
        elif not _HARMLESS.fullmatch(name) or re.search(r"(?:\$\(|`)[^)`]*ip6?tables ", " ".join(words)):
            if name in ("source", ".", "eval", "read", "unset"):
                self.variables.clear()
            reason = f"the command {name} is not followed, and may change the rules"
            self.remarks.append(Unchecked(Subject(name, Span(self.source, line)), reason))

    def _expand(self, word: str, split: bool = True) -> list[str]:
        text = ""
        for piece in _PIECE.findall(_WHICH.sub(r"\1", word)):
            if piece[0] in "'\\":
                text += piece[1:-1] if piece[0] == "'" else piece[1]
            elif piece[0] == '"':
                text += re.sub(r'\\(["$\\`])', r"\1", self._substitute(piece[1:-1]))
            else:
                text += re.sub(r"\s+", "\0", self._substitute(piece)) if split else self._substitute(piece)
        return [value for value in text.split("\0") if value] or [""] * (word[:1] in ("'", '"'))

    def _substitute(self, text: str) -> str:
        def value(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            if name not in self.variables:
                raise BadValue(f"the value of {found[0]} is not known from the script alone", _HINT)
            return self.variables[name]

        return re.sub(r"(?<!\\)(?:\$(?:(\w+)|\{(\w+)\}|\S+)|`[^`]*`?)", value, text)


def _quote(word: str) -> str:
    return word if re.fullmatch(r'[^\s"]+', word) else '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'


def _end_of_loop(commands: list[_Simple], start: int) -> int:
    depth = 1
    for index in range(start, len(commands)):
        first = next((word for word in commands[index][2] if word not in ("do", "then", "else")), "")
        depth += (first in ("for", "while", "until")) - (first == "done")
        if not depth:
            return index
    raise BadValue("this loop has no `done`, so the script is cut short", "check that it is whole")
