"""One iptables command to what it asks for. Each shape of line is planned once; see `ppl_grammars.shapes`."""

from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeVar, cast

from lark import ParseTree, Token

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import If, Pick, Program, unknown
from ppl_compiler.model.source import BadValue
from ppl_compiler.readers.filters import DESTINATION, SOURCE, in_ipv4_prefix
from ppl_compiler.readers.iptables import literals, matches
from ppl_compiler.readers.iptables.literals import Unresolved, unquote
from ppl_compiler.readers.iptables.matches import PROTOCOLS_OF, Option
from ppl_compiler.readers.iptables.targets import TARGETS
from ppl_compiler.readers.iptables.unmodelled import limit, unmodelled
from ppl_compiler.readers.netfilter import conntrack
from ppl_compiler.readers.netfilter.conntrack import TRACKED
from ppl_grammars import load
from ppl_grammars.shapes import BadLiteral, Builder, LineParser, Shape
from ppl_solvers.formula import TRUE, Formula, Maybe, all_of, any_of, equals, negate

T = TypeVar("T")
_VERBS = {
    "A": "append", "I": "insert", "D": "delete", "R": "replace", "C": "check", "N": "new-chain", "X": "delete-chain",
    "F": "flush", "P": "policy", "E": "rename-chain", "Z": "zero", "L": "list", "S": "list-rules", "V": "version",
}  # fmt: skip
_SHORT = _VERBS | {
    "s": "source", "d": "destination", "p": "protocol", "i": "in-interface", "o": "out-interface", "f": "fragment",
    "j": "jump", "g": "goto", "m": "match", "t": "table", "c": "set-counters", "w": "wait", "W": "wait-interval",
    "v": "verbose", "n": "numeric", "x": "exact", "4": "ipv4", "6": "ipv6", "M": "modprobe",
}  # fmt: skip
_LONG = {name: name for name in (*_SHORT.values(), "line-numbers")} | {"src": "source", "dst": "destination"}
_TAKES_TEXT = ("--comment", "--log-prefix", "--nflog-prefix", "--ulog-prefix", "--string")
_LITERAL = (
    rf"(?<= )(?![-!])(?<!-[mp] )(?<!--match )(?<!--protocol )(?!(?<=-j )(?:{'|'.join(TARGETS)})(?!\S))"
    r'(?:[^\s"]++|"[^"\\]*(?:\\.[^"\\]*)*")++'
)
"""Every value but those that decide which options the line may have: protocols, matches and target extensions."""


class Form(NamedTuple):
    """What all commands of one shape have in common."""

    verb: str
    options: frozenset[str]
    """Those of iptables itself, by their long names."""
    extension: str | None
    """A key of `TARGETS`."""


Command = tuple[Form, str, list[str], Formula, Program | str]
"""Its form, its table if it names one, the verb's arguments, the match, and the actions or the name after -j or -g."""


class _Word(NamedTuple):
    """An option as written."""

    name: Token
    negated: bool
    values: list[Token]

    def refuse(self, message: str, hint: str = "") -> BadLiteral:
        return BadLiteral(BadValue(message, hint), (self.name.start_pos or 0) + 1, len(self.name))

    def expect(self, count: int) -> None:
        if len(self.values) < count:
            raise self.refuse(f"{self.name} needs {'a value' if count == 1 else f'{count} values'}")
        if len(self.values) > count:
            extra = self.values[count]
            raise _Word(extra, False, []).refuse(f"unexpected {extra}", f"{self.name} takes {count or 'no'} value(s)")


class _Extension(NamedTuple):
    name: str
    known: Collection[str] | None
    """None where its options are not known."""
    given: list[tuple[str, _Word]]


def command_parser(version: int, in_set: Callable[[str], Formula]) -> LineParser[Command]:
    options = {"": matches.basic_options(version)} | matches.extensions(version, in_set)

    @cache
    def converter(module: str, name: str, negated: bool) -> Callable[[str], Formula]:
        option = options[module][name]
        general = partial(_test, option, name, negated)
        if name in ("source", "destination") and version == 4 and not negated:
            side = SOURCE if name == "source" else DESTINATION
            return lambda text: in_ipv4_prefix(side, text) or general(text)
        return cache(general)

    return LineParser(load("iptables"), lambda shape: _Plan(shape, version, options, converter).builder(), _LITERAL)


def _test(option: Option, name: str, negated: bool, text: str) -> Formula:
    try:
        test = option.test(" ".join(unquote(text).split()) if option.values > 1 else unquote(text))
    except Unresolved:
        test = Maybe(f"--{name} {text}")
    if negated:
        test = negate(test)
    return test if option.needs is TRUE else all_of(option.needs, test)


def _limit(options: dict[str, str]) -> Formula:
    return limit(options.get("limit", "3/hour"), options.get("limit-burst", "5"))


def _words(tree: ParseTree) -> list[_Word]:
    words: list[_Word] = []
    for option in cast(list[ParseTree], tree.children):
        before, name, after, *values = cast(list[Token], option.children)
        if words and words[-1].name in _TAKES_TEXT and not words[-1].values:  # text may start with a dash
            words[-1].values.append(name)
        else:
            words.append(_Word(name, bool(before or after), values))
    return words


class _Plan:
    def __init__(
        self,
        shape: Shape,
        version: int,
        options: dict[str, matches.Options],
        converter: Callable[[str, str, bool], Callable[[str], Formula]],
    ) -> None:
        self.shape, self.version, self.options, self.converter = shape, version, options, converter
        self.basic: dict[str, _Word] = {}
        self.matches: list[_Extension] = []
        self.target: _Extension | None = None
        self.protocol: int | None = 0
        self._latest: _Extension | None = None
        for word in _words(shape.tree):
            self._place(word)

    def _place(self, word: _Word) -> None:
        """Gives the option to iptables itself or to an extension, trying whole names before abbreviations."""
        if not word.name.startswith("--"):
            if word.name[1] not in _SHORT:
                raise word.refuse(f"{word.name} is not an option of iptables")
            return self._basic(_SHORT[word.name[1]], word)
        name = word.name[2:].rstrip("=")
        if name in _LONG:
            return self._basic(_LONG[name], word)
        # An extension that is not modelled may have any option, so after one only whole, unshared names count.
        opaque = self._latest is not None and self._latest.known is None
        loaded = [] if opaque and name in ("set", "mask") else [*filter(None, [self.target]), *self.matches[::-1]]
        if self._give(word, name, loaded, whole=True) or (not opaque and self._give(word, name, loaded, whole=False)):
            return None
        implied = next((module for module, needs in PROTOCOLS_OF.items() if needs == (self.protocol,)), "")
        if not opaque and len(basic := {_LONG[known] for known in _LONG if known.startswith(name)}) == 1:
            return self._basic(basic.pop(), word)
        if implied and implied in self.options:
            extension = _Extension(implied, self.options[implied], [])
            if self._give(word, name, [extension], whole=opaque):
                return self.matches.append(extension)
        return self._stray(name, word)

    def _give(self, word: _Word, name: str, extensions: list[_Extension], whole: bool) -> bool:
        for extension in extensions:
            fitting = [known for known in extension.known or () if known.startswith(name)]
            if name in fitting or (fitting and not whole):
                extension.given.append((self._only(word, name, fitting, extension), word))
                return True
        return False

    def _only(self, word: _Word, name: str, fitting: list[str], extension: _Extension) -> str:
        meanings = {self.options.get(extension.name, {}).get(known, known) for known in fitting}
        if name not in fitting and len(meanings) > 1:
            raise word.refuse(f"{word.name} is ambiguous", f"write one of --{', --'.join(fitting)}")
        return name if name in fitting else fitting[0]

    def _stray(self, name: str, word: _Word) -> None:
        latest = self._latest
        opaque = next((e for e in (latest, *self.matches[::-1], self.target) if e and e.known is None), None)
        owners = [module for module, options in self.options.items() if name in options and module]
        if owners and (opaque is None or (opaque is self.target and opaque.name in TARGETS)):
            needed = "-p tcp or -p udp" if "udp" in owners else "-p icmp" if "icmp" in owners else f"-m {owners[0]}"
            raise word.refuse(f"{word.name} is not an option here", f"put {needed} before it")
        if opaque is None or (opaque is self.target and latest is not opaque):
            self.matches.append(opaque := _Extension("", (), []))
        opaque.given.append((name, word))

    def _basic(self, name: str, word: _Word) -> None:
        if name in self.basic and name != "match":
            raise word.refuse(f"{word.name} is given twice", "a rule takes it once; write two rules")
        if word.negated and name != "protocol" and name not in self.options[""]:
            raise word.refuse(f"{word.name} cannot be negated", "remove the !")
        self.basic[name] = word
        if name in ("match", "protocol", "jump", "goto", "table"):
            word.expect(1)
        if name == "match":
            module = {"icmpv6": "icmp6", "ipv6-icmp": "icmp6"}.get(text := self._fixed(word), text)
            self._latest = _Extension(
                module, matches.LIMIT_OPTIONS if module == "limit" else self.options.get(module), []
            )
            self.matches.append(self._latest)
        elif name == "protocol":
            try:
                self.protocol = literals.protocol(self._fixed(word))
            except Unresolved:
                self.protocol = None
        elif name == "jump" and unquote(word.values[0]) in TARGETS:
            known = TARGETS[target := self._fixed(word)].options
            self._latest = self.target = _Extension(target, known and [name.rstrip("=") for name in known], [])
        elif name == "jump" and (word.name != "-j" or not self._adjacent(word) or '"' in word.values[0]):
            self.shape.reusable = False  # another line of this shape could name an extension

    def _adjacent(self, word: _Word) -> bool:
        return word.values[0].start_pos == (word.name.end_pos or 0) + 1

    def _fixed(self, word: _Word) -> str:
        """A value that the plan depends on. `_LITERAL` keeps it in the shape only where it is written as usual."""
        usual = word.name in ("-m", "-p", "--match", "--protocol") or (word.name == "-j" and word.values[0] in TARGETS)
        self.shape.reusable &= usual and self._adjacent(word)
        return unquote(word.values[0])

    def builder(self) -> Builder[Command]:
        verbs = [name for name in self.basic if name in _VERBS.values()]
        if len(verbs) > 1 and "zero" in verbs:
            verbs.remove("zero")
        if len(verbs) != 1 or {"jump", "goto"} <= self.basic.keys():
            raise BadValue("a line takes exactly one command, such as -A, and at most one of -j and -g")
        form = Form(verbs[0], frozenset(self.basic), self.target.name if self.target else None)
        arguments = [self.shape.value(value, cache(unquote)) for value in self.basic[form.verb].values]
        table = self.shape.value(self.basic["table"].values[0], unquote) if "table" in self.basic else None
        if f"ipv{10 - self.version}" in self.basic:  # iptables-restore passes over the other version's rules
            return lambda _: (form._replace(verb="list"), "", [], TRUE, ())
        fixed, tests, actions = self._protocol(), self._tests(), self._actions()
        return lambda parts: (
            form,
            table(parts) if table else "",
            [argument(parts) for argument in arguments],
            all_of(fixed, *[test(parts) for test in tests]),
            actions(parts),
        )

    def _protocol(self) -> Formula:
        named = "source" in self.basic or "destination" in self.basic
        family = f.FAMILIES[self.version].test if named else TRUE
        word = self.basic.get("protocol")
        if word is None:
            return family
        if self.protocol == 0 and word.negated:
            raise word.refuse("no packet is of no protocol", "remove the ! or name a protocol")
        if self.protocol is None:
            test: Formula = Maybe(f"-p {word.values[0]}")
        else:
            test = equals(f.PROTOCOL, self.protocol) if self.protocol else TRUE
        return all_of(family, negate(test) if word.negated else test)

    def _tests(self) -> list[Builder[Formula]]:
        tests = [self._option("", name, self.basic[name]) for name in self.options[""] if name in self.basic]
        for extension in self.matches:
            self._check(extension)
            known = extension.known or ()
            if extension.name == "limit":
                tests.append(self._given(extension, _limit))
            elif not known or self._is_altered(extension):
                tests.append(self._unmodelled(extension.name, [word for _, word in extension.given]))
            elif extension.name != "comment":
                tests += self._known(extension)
        return tests

    def _is_altered(self, extension: _Extension) -> bool:
        """Most options that are not modelled only narrow a match. These change what its other options mean."""
        option = {"addrtype": "limit-iface", "set": "return-nomatch"}.get(extension.name)
        return option is not None and any(name.startswith(option) for each in self.matches for name, _ in each.given)

    def _check(self, extension: _Extension) -> None:
        if extension.known is None or not extension.name:
            return
        needs = PROTOCOLS_OF.get(extension.name)
        if needs and self.protocol not in needs:
            wanted = "tcp or -p udp" if extension.name == "multiport" else extension.name.replace("6", "v6")
            raise BadValue(f"-m {extension.name} does not fit this rule's protocol", f"write -p {wanted}")
        optional = extension.name == "limit" or (needs and extension.name != "multiport")
        if not extension.given and not optional and all(other.name for other in self.matches):
            raise BadValue(f"-m {extension.name} needs an option", f"add --{next(iter(extension.known))}")
        seen: set[object] = set()
        for name, word in extension.given:
            option = self.options.get(extension.name, {}).get(name)
            word.expect(option.values if option else 1)
            meaning = "ports" if extension.name == "multiport" else option or name
            if meaning in seen and extension.name != "set":
                raise word.refuse(f"{word.name} repeats an option of -m {extension.name}", "load the match again")
            seen.add(meaning)

    def _known(self, extension: _Extension) -> list[Builder[Formula]]:
        module = extension.name
        tests = [self._option(module, name, word) for name, word in extension.given]
        names = [name for name, _ in extension.given]
        if module in PROTOCOLS_OF and (self.basic["protocol"].negated or self.protocol in (33, 136)):
            present = f.IS_TCP if {"syn", "tcp-flags"} & {*names} else f.IS_ICMP if "icmp" in module else f.HAS_PORTS
            absent = all_of(negate(present), Maybe(f"-m {module} on another protocol's header"))
            return [lambda parts: any_of(absent, all_of(present, *[test(parts) for test in tests]))]
        if "ctstate" in names and len(names) > 1:  # without a connection, the state alone decides
            state = tests.pop(names.index("ctstate"))
            return [state, lambda parts: any_of(negate(TRACKED), all_of(*[test(parts) for test in tests]))]
        return tests

    def _option(self, module: str, name: str, word: _Word) -> Builder[Formula]:
        word.expect(self.options[module][name].values)
        convert = self.converter(module, name, word.negated)
        if not word.values:
            return lambda _: convert("")
        return self.shape.value(word.values[0], convert, word.values[-1])

    def _unmodelled(self, module: str, words: Sequence[_Word]) -> Builder[Formula]:
        pieces, version = [(word.negated, str(word.name), self._text(word)) for word in words], self.version
        return lambda parts: unmodelled(module, tuple([(no, name, text(parts)) for no, name, text in pieces]), version)

    def _text(self, word: _Word) -> Builder[str]:
        return self.shape.text(word.values[0], word.values[-1]) if word.values else lambda _: ""

    def _given(self, extension: _Extension, lower: Callable[[dict[str, str]], T]) -> Builder[T]:
        names, texts = [name for name, _ in extension.given], [self._text(word) for _, word in extension.given]
        lowered = cache(lambda *values: lower(dict(zip(names, map(unquote, values), strict=True))))
        return lambda parts: lowered(*[text(parts) for text in texts])

    def _actions(self) -> Builder[Program | str]:
        if self.target is None:
            word = self.basic.get("jump") or self.basic.get("goto")
            return self.shape.value(word.values[0], cache(unquote)) if word else lambda _: ()
        target = TARGETS[self.target.name]
        if target.options is None:
            program = target.lower({}, self.version)
            return lambda _: program
        for name, word in self.target.given:
            word.expect(int(name not in target.options))

        def lower(given: dict[str, str]) -> Program:
            try:
                program = target.lower(given, self.version)
            except Unresolved:
                return (unknown(f"NAT to {' '.join(given.values())} is not modelled"),)
            ports = [action.then for action in program if isinstance(action, If) and action.condition is f.HAS_PORTS]
            if ports and ports != [(Pick(f.SRC_PORT, (conntrack.ANY_PORT,)),)] and self.protocol == 0:
                raise BadValue("translating a port needs a protocol", "add -p tcp or -p udp")
            if given.get("reject-with", "").startswith("tcp-r") and self.protocol != f.TCP:
                raise BadValue("only TCP can be rejected with a reset", "add -p tcp")
            return program

        return self._given(self.target, lower)
