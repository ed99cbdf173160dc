"""Turns the phrases of an entry, or of a group's member, into a match."""

from __future__ import annotations

import re
from collections.abc import Callable, Container
from functools import cache, lru_cache, partial
from typing import Literal, NamedTuple, cast

from lark import Token, Tree

import ppl_grammars
from ppl_compiler.model import fields as f
from ppl_compiler.model.source import BadValue, Source, did_you_mean
from ppl_compiler.readers import filters
from ppl_compiler.readers.cisco import matches, names
from ppl_compiler.readers.cisco.outline import Dialect, Outline
from ppl_compiler.readers.filters import DESTINATION, PORT_FIELDS, SOURCE
from ppl_compiler.readers.lines import parse_lines
from ppl_grammars.shapes import BadLiteral, Builder, LineParser, Shape
from ppl_solvers.formula import TRUE, Formula, Maybe, Var, all_of, any_of, equals

Phrase = Tree[Token]
Role = Literal["extended", "standard", "addresses", "ports", "services", "icmp"]
MAX_GROUP_DEPTH = 20
_REMEMBERED = 2**14
EXAMPLE = "an entry is like `permit tcp 10.0.0.0 0.0.0.255 host 192.0.2.1 eq 443`"
IS_LATER_FRAGMENT = equals(f.FRAGMENT, f.LATER_FRAGMENT)

_ADDRESSES = ("any", "host", "network", "prefix", "address_range", "named")
_PORTS = ("ports", "port_range")
# The last dot of an IPv4 address and the first colon of an IPv6 one stay in the shape, which tells them from numbers.
_NUMBERS = r"\d(?<!\w\d)\d*(?:\.\d+\.\d+)?\b"
_GROUP_NAMES = r"(?<=.group |object )\S+"
_HEXADECIMAL = r"(?<=0x)\w+|(?<=:)[\da-fA-F:.]+|\b[\da-fA-F]+(?=:)"
_GROUP_SIGNS = "object", "addrgroup", "portgroup", "net-group", "port-group"
_GROUP_WORDS = {"addresses": "   addrgroup", "ports": "   portgroup"}
_GROUP_USE = re.compile(r"object-group(?=\s+(\S+))")


class Scope(NamedTuple):
    """All that the meaning of a line depends on."""

    role: Role
    dialect: Dialect
    version: int | None
    wildcards: bool
    side: int = DESTINATION


class Matcher:
    """Gives the parsers of one file, which know its groups."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.suspicions: list[tuple[str, str]] = []
        """Messages and hints about the lines parsed since this was last emptied."""
        self.parser = cache(self._parser)
        self.group = cache(self._group)
        self.converter = cache(lambda convert, *arguments: lru_cache(_REMEMBERED)(partial(convert, *arguments)))
        self._open: list[str] = []

    def spelled_out(self, line: str) -> str:
        """An ASA's line with addresses for its `name`s, and with each group's kind, on which its place depends."""
        groups, aliases = self.outline.groups, self.outline.aliases

        def kind(word: re.Match[str]) -> str:
            return _GROUP_WORDS.get(groups[word[1]].kind, word[0]) if word[1] in groups else word[0]

        def address(word: re.Match[str]) -> str:
            return aliases.get(word[0], word[0])

        if aliases:
            line = re.sub(r"(?<=host )\S+|(?<!\S)(?<!group )(?<!object )\S+(?= +255\.)", address, line)
        return _GROUP_USE.sub(kind, line) if "object-group" in line else line

    def _parser(self, scope: Scope) -> LineParser[Formula]:
        needs = {_GROUP_NAMES: _GROUP_SIGNS, _HEXADECIMAL: () if scope.version == 4 else ("::", " 0x")}
        text = self.outline.source.text  # each kind of literal slows the cutting of every line
        literals = [kind for kind, signs in needs.items() if any(sign in text for sign in signs)]
        grammar = ppl_grammars.load("cisco")
        return LineParser(grammar, lambda shape: _Plan(self, scope, shape).builder(), "|".join([*literals, _NUMBERS]))

    def _group(self, scope: Scope, name: str) -> Formula:
        group = self.outline.groups.get(name)
        if group is None:
            return self._predefined(scope, name) or Maybe(f"the undefined group {name}")
        if group.kind != scope.role:
            raise BadValue(f"{name} is a group of {group.kind}, where {scope.role} belong", "check the order")
        if name in self._open or len(self._open) >= MAX_GROUP_DEPTH:
            raise BadValue(f"{name} holds itself, or groups nest over {MAX_GROUP_DEPTH} deep", "flatten the groups")
        if not group.members:
            return Maybe(f"the empty group {name}")
        self._open.append(name)
        try:
            lines = [(number, self.spelled_out(line)) for number, line in group.members]
            parser = self.parser(scope._replace(wildcards=group.wildcards))
            return filters.union(match for _, match in parse_lines(self.outline.source, lines, parser, f"see {name}"))
        finally:
            self._open.pop()

    def _predefined(self, scope: Scope, name: str) -> Formula | None:
        """An ASA has a service object for each protocol, and others such as `tcp-ssh` and `icmp-echo`."""
        protocol, _, detail = name.partition("-")
        details: dict[str, Container[str]] = {
            "tcp": names.PORTS,
            "udp": names.PORTS,
            "icmp": names.ICMP,
            "icmp6": names.ICMPV6,
        }
        known = detail in details.get(protocol, ()) if detail else protocol in (*names.PROTOCOLS, "ip")
        return self.parser(scope)(f"{protocol} {detail}") if known and scope.role == "services" else None


def matcher_for(outline: Outline) -> Matcher:
    """A network has many files of plain IPv4 lists. They share one, so that each shape is parsed once."""
    text = outline.source.text.lower()
    if any(version != 4 for _, version in outline.lists) or any(sign in text for sign in _GROUP_SIGNS):
        return Matcher(outline)
    _plain_matcher().suspicions.clear()
    return _plain_matcher()


@cache
def _plain_matcher() -> Matcher:
    return Matcher(Outline(Source("", ""), ""))


class _Plan:
    """Works out, once for each shape, what each of its phrases is for."""

    def __init__(self, matcher: Matcher, scope: Scope, shape: Shape) -> None:
        self.matcher, self.scope, self.shape = matcher, scope, shape
        self.phrases = cast(list[Phrase], list(shape.tree.children))
        self.tests: list[Builder[Formula]] = []

    def builder(self) -> Builder[Formula]:
        role, side, version = self.scope.role, self.scope.side, self.scope.version
        if role in ("extended", "standard") and version:
            self.constant(f.FAMILIES[version].test)
        if role == "extended":
            self.extended()
        elif role == "standard":  # an ASA's names destinations, as it is for routes
            self.address(self.phrases.pop(0), DESTINATION if self.scope.dialect == "asa" else SOURCE)
            self.phrases = [phrase for phrase in self.phrases if phrase.data != "log"]
        elif self.phrases[0].data == "group":
            self.group(self.phrases.pop(0), role, side)
        elif role == "addresses":
            self.address(self.phrases.pop(0), side)
        elif role == "ports":
            self.ports(self.phrases.pop(0), side)
        elif role == "icmp":
            self.icmp(version or 4)
        else:
            self.service()
        if self.phrases:
            raise self.unexpected(self.phrases[0])
        tests = self.tests
        return lambda parts: all_of(*[test(parts) for test in tests])

    def extended(self) -> None:
        protocol = self.protocol()
        ends = [phrase for phrase in self.phrases if phrase.data in _ADDRESSES or _is_group(phrase)]
        if len(ends) < 2:
            if stray := next((phrase for phrase in self.phrases if phrase.data == "word"), None):
                raise self.unexpected(stray)
            raise BadValue("the entry needs a source and a destination", EXAMPLE)
        # An undefined group after the source holds its ports only if an address is sure to follow.
        destination = (
            ends[2]
            if len(ends) > 2 and _is_undefined(ends[1]) and (len(ends) > 3 or not _is_undefined(ends[2]))
            else ends[1]
        )
        side = None
        while side != DESTINATION:
            phrase = self.phrases.pop(0)
            if phrase is ends[0] or phrase is destination:
                side = SOURCE if phrase is ends[0] else DESTINATION
                self.address(phrase, side)
            elif phrase.data == "unmodelled":
                self.unmodelled(phrase)
            elif side is None:
                raise self.unexpected(phrase)
            else:
                self.ports(phrase, SOURCE)
        if self.next_is("group") and (version := self.icmp_version(protocol)):
            self.group(self.phrases.pop(0), "icmp", version=version)
        elif self.next_is("group", *_PORTS):
            self.ports(self.phrases.pop(0), DESTINATION)
        self.options(protocol)

    def service(self) -> None:
        protocol = self.protocol()
        if self.next_is("word") and (version := self.icmp_version(protocol)):
            self.icmp(version)
        while self.phrases:
            side = SOURCE if self.next_is("side") and _word(self.phrases.pop(0)) == "source" else DESTINATION
            if not self.phrases:
                raise BadValue("the ports are missing", "write eq 80, or range 80 89")
            self.ports(self.phrases.pop(0), side)

    def protocol(self) -> Token | None:
        phrase = self.phrases.pop(0)
        if phrase.data == "group":
            self.group(phrase, "services")
            return None
        if phrase.data != "word":
            raise self.unexpected(phrase, "an extended entry starts with a protocol, such as ip or tcp")
        has_ports = any(other.data in _PORTS for other in self.phrases)
        self.convert(phrase, matches.protocol, self.scope.version, has_ports)
        return _tokens(phrase)[0]

    def icmp_version(self, protocol: Token | None) -> int | None:
        if protocol and protocol.type == "NUMBER":
            self.shape.reusable = False  # what follows means something else for another number
        name = (protocol or "").lower()
        return 6 if name in ("icmp6", "icmpv6", "58") else (self.scope.version or 4) if name in ("icmp", "1") else None

    def address(self, phrase: Phrase, side: int) -> None:
        version, wildcards = self.scope.version, self.scope.wildcards
        match phrase.data, _tokens(phrase):
            case "any", [word]:
                only = 4 if self.matcher.outline.any_is_ipv4 and not version else None
                if only := {"any4": 4, "any6": 6}.get(word.lower(), only):
                    self.constant(matches.of_version(version, only, TRUE, word))
            case "group", _:
                self.group(phrase, "addresses", side)
            case ("named", _) | ("host", [Token(type="NAME")]):
                self.unmodelled(phrase, "the address of ")
            case "host" | "prefix", _:
                self.convert(phrase, matches.prefix, version, side)
            case "address_range", _:
                self.convert(phrase, matches.address_range, version, side)
            case "network", [first, last]:
                convert = self.matcher.converter(matches.network, version, side, wildcards)
                sign, suspicions = " 255." if wildcards else " 0.", self.matcher.suspicions

                def checked(text: str) -> Formula:
                    match: Formula = convert(text)
                    if sign in text and (suspicion := matches.mistaken_mask(wildcards, text)):
                        suspicions.append(suspicion)
                    return match

                self.tests.append(self.shape.value(first, checked, last))
            case _:
                raise self.unexpected(phrase, "write any, host ADDRESS, or an address and its mask")

    def ports(self, phrase: Phrase, side: int) -> None:
        if phrase.data == "group":
            self.group(phrase, "ports", side)
        elif phrase.data in _PORTS or (phrase.data == "word" and self.scope.role != "extended"):
            self.compare(phrase, PORT_FIELDS[side])
        else:
            raise self.unexpected(phrase)

    def compare(self, phrase: Phrase, var: Var) -> None:
        operator = _word(phrase) if phrase.data == "ports" else "range" if phrase.data == "port_range" else "eq"
        self.convert(phrase, matches.compared, var, operator, skip=phrase.data == "ports")

    def icmp(self, version: int) -> None:
        words = [self.phrases.pop(0)]
        if self.next_is("word") and _tokens(self.phrases[0])[0].type == "NUMBER":
            words.append(self.phrases.pop(0))
        self.convert(Tree("icmp", list(words)), matches.icmp, version)

    def options(self, protocol: Token | None) -> None:
        flags = [phrase for phrase in self.phrases if phrase.data in ("flag", "flag_test")]
        if flags and protocol and protocol.lower() != "tcp" and protocol.type != "NUMBER":
            raise self.unexpected(flags[0], "only tcp has flags")
        if not any(_word(phrase) == "tcp-flags-mask" for phrase in self.phrases):  # that changes what flags mean
            plain = [matches.flag(_word(phrase)) for phrase in flags if phrase.data == "flag"]
            if plain:
                self.constant(all_of(*plain) if self.scope.dialect == "nxos" else any_of(*plain))
        while self.phrases:
            if self.next_is("word") and (version := self.icmp_version(protocol)) and self.is_icmp(version):
                self.icmp(version)
            else:
                self.option(self.phrases.pop(0), (protocol or "").lower())

    def is_icmp(self, version: int) -> bool:
        word, known = _word(self.phrases[0]), names.ICMPV6 if version == 6 else names.ICMP
        return word.isdecimal() or word in known or bool(did_you_mean(word, known))

    def option(self, phrase: Phrase, protocol: str) -> None:
        word = _word(phrase)
        match phrase.data, phrase.children:
            case "flag_test", [_, *signed]:
                self.constant(
                    (all_of if word == "match-all" else any_of)(*(matches.flag(str(s).lower()) for s in signed))
                )
            case "field", [_, Tree() as comparison] if word in matches.COMPARED_FIELDS:
                self.compare(comparison, matches.COMPARED_FIELDS[word])
            case "field", [_, Token()]:
                self.convert(phrase, matches.field, word, skip=True)
            case "fragments", _:
                self.constant(IS_LATER_FRAGMENT)
            case "unmodelled", _:
                self.unmodelled(phrase)
            case "word", _ if protocol == "igmp" or not (word.isdecimal() or _misspelled(word)):
                # There is no telling where its arguments end.
                self.unmodelled(Tree("rest", [phrase, *self.phrases]), "the IGMP type " if protocol == "igmp" else "")
                self.phrases.clear()
            case "flag" | "log", _:
                pass
            case _:
                raise self.unexpected(phrase, "write eq before a port" if word.isdecimal() else "")

    def group(self, phrase: Phrase, role: Role, side: int = DESTINATION, version: int | None = None) -> None:
        scope = self.scope._replace(role=role, side=side, version=version or self.scope.version)
        self.tests.append(self.shape.value(_tokens(phrase)[1], partial(self.matcher.group, scope)))

    def unmodelled(self, phrase: Phrase, lead: str = "") -> None:
        tokens = _tokens(phrase)
        self.tests.append(self.shape.value(tokens[0], lambda text: Maybe(lead + text), tokens[-1]))

    def convert(self, phrase: Phrase, convert: Callable[..., Formula], *arguments: object, skip: bool = False) -> None:
        tokens = _tokens(phrase)
        self.tests.append(self.shape.value(tokens[skip], self.matcher.converter(convert, *arguments), tokens[-1]))

    def constant(self, test: Formula) -> None:
        self.tests.append(lambda _: test)

    def next_is(self, *kinds: str) -> bool:
        return bool(self.phrases) and self.phrases[0].data in kinds

    def unexpected(self, phrase: Phrase, hint: str = "") -> Exception:
        if not (tokens := _tokens(phrase)):
            return BadValue("the entry is not valid", hint)
        cause = BadValue(f"unexpected {tokens[0]}", hint or did_you_mean(tokens[0], {*matches.OPTIONS} - {tokens[0]}))
        return BadLiteral(cause, tokens[0].column or 1, len(tokens[0]))


def _tokens(phrase: Phrase) -> list[Token]:
    return list(phrase.scan_values(lambda value: isinstance(value, Token)))


def _word(phrase: Phrase) -> str:
    return next(iter(_tokens(phrase)), "").lower()


def _is_group(phrase: Phrase) -> bool:
    """Whether it is a group that may hold addresses."""
    return phrase.data == "group" and not _word(phrase).startswith("port")


def _is_undefined(phrase: Phrase) -> bool:
    return phrase.data == "group" and _word(phrase) == "object-group"


def _misspelled(word: str) -> bool:
    from difflib import get_close_matches

    return word in names.PORTS or bool(get_close_matches(word, matches.OPTIONS, cutoff=0.75))
