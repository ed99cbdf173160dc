"""Runs nft's commands, in block form and in command form, with variables and included files."""

import glob
import re
from collections import ChainMap
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TypeAlias, TypeVar

from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, Span, did_you_mean, problem_at
from ppl_compiler.readers.lines import MAX_PROBLEMS
from ppl_compiler.readers.nftables.objects import FAMILIES, Chain, NamedSet, NftTable, Written, among
from ppl_compiler.readers.nftables.script import Piece, pieces

T = TypeVar("T")
Block: TypeAlias = NftTable | Chain | NamedSet | None
"""None is an object that decides nothing, such as a counter or a flowtable."""

MAX_INCLUDE_DEPTH = 16
MAX_INCLUDES = 10_000
MAX_EXPANSION = 100_000_000
_VERBS = ("add", "create", "insert", "replace", "delete", "destroy", "flush", "rename", "list", "reset", "get")
_PASSIVE = ("flowtable", "counter", "quota", "limit", "secmark", "synproxy", "tunnel", "ct")
_KINDS = ("table", "chain", "rule", "set", "map", "element", "ruleset", "meter", *_PASSIVE)
_COMMAND = re.compile(
    rf"(?:({'|'.join(_VERBS)})\s+)?(?:({'|'.join(_KINDS)})(?:\s+|$))?(?:({'|'.join(FAMILIES)})(?:\s+|$))?"
    r"([^\s{]*)\s*([^\s{]*)\s*(.*)"
)
_POSITION = re.compile(r"(handle|position|index)\s+(\d+)\s*")
_PLAIN_RULE = re.compile(rf"add rule ({'|'.join(FAMILIES)}) ([\w-]+) ([\w-]+) ++(?!handle|position|index)").match
"""A short cut for what big scripts are made of."""
_ODD_CHAIN = re.compile(r"add chain \w+ \S+ ([\w./-]*[^\w\s./\"{-]\S*)").fullmatch
_DEFINITION = re.compile(r"(define|redefine|undefine)\s+([a-zA-Z_.][\w./-]*)\s*(?:=\s*(\S.*))?")
_VARIABLE = re.compile(r'"[^"]*"|\$([a-zA-Z_][\w./-]*)')
_DIRECTIVES = ("define", "redefine", "undefine", "include")
_NOT_RULES = (*_DIRECTIVES, "type", "policy", "comment", "flags", "devices")


class Session:
    """One run of nft on an empty kernel."""

    def __init__(self) -> None:
        self.tables: dict[str, NftTable] = {}
        self.problems: list[Problem] = []
        self.unchecked: list[Unchecked] = []
        self.included: list[Source] = []
        self._blocks: list[Block] = []
        self._variables: ChainMap[str, str] = ChainMap()
        self._files: list[Path] = []
        self._serial = count(1)
        self._expanded = 0

    def read(self, source: Source, within: str = "") -> None:
        self._files.append(Path(source.path).resolve())
        self.run(pieces(source, within))
        self._files.pop()

    def run(self, stream: Iterable[Piece]) -> None:
        blocks = self._blocks
        for kind, text, span in stream:
            opened: Block = None
            try:
                if "$" in text:
                    text = _VARIABLE.sub(self._value, text)
                if kind == "close":
                    blocks.pop()
                    self._variables = self._variables.parents
                elif kind == "open":
                    opened = self._open(text, span)
                elif blocks and type(chain := blocks[-1]) is Chain and not text.startswith(_NOT_RULES):
                    chain.rules.append(Written(text, span))
                elif not blocks and (plain := _PLAIN_RULE(text)):
                    self._chain(*plain.groups()).rules.append(Written(text[plain.end() :], span))
                else:
                    self._statement(text, span)
            except ValueError as error:
                self.problems.append(located(span, error))
                if len(self.problems) >= MAX_PROBLEMS or self._expanded > MAX_EXPANSION:
                    raise BadInput(*self.problems) from None
            if kind == "open":
                blocks.append(opened)
                self._variables = self._variables.new_child()

    def _value(self, use: re.Match[str]) -> str:
        if use[1] is None:
            return use[0]
        name = use[1] if use[1] in self._variables else re.split(r"/(?=\d+$)", use[1])[0]  # as a shell reads $NET/24
        if name not in self._variables:
            raise BadValue(f"${use[1]} is not defined", did_you_mean(use[1], self._variables) or "define it above")
        self._expanded += len(self._variables[name])
        if self._expanded > MAX_EXPANSION:
            raise BadValue(f"variables expand to over {MAX_EXPANSION} characters", "use named sets")
        return self._variables[name] + use[1][len(name) :]

    def _open(self, text: str, span: Span) -> Block:
        if text.split()[-1] in ("jump", "goto"):
            name, words = f"__chain{next(self._serial)}", _COMMAND.fullmatch(text)
            self._statement(f"{text} {name}", span)
            owner = self._current_table() if self._blocks or not words else self._table(words[3], words[4])
            return owner.chains.setdefault(name, Chain(span))
        if not self._blocks:
            return self._command(text, span)
        table = self._blocks[-1]
        if not isinstance(table, NftTable):
            return None
        kind, name, *more = text.split()
        if more and kind not in _PASSIVE:
            raise BadValue(f"{more[0]} is unexpected here", f"write: {kind} NAME {{")
        return self._add(table, kind, name.strip('"'), span)

    def _current_table(self) -> NftTable:
        outer = self._blocks[0]
        if isinstance(outer, NftTable):
            return outer
        for table in self.tables.values():
            if outer in table.chains.values():
                return table
        raise BadValue("this chain is in no table", "put it inside table inet NAME { ... }")

    def _add(self, table: NftTable, kind: str, name: str, span: Span) -> Block:
        if kind == "chain":
            return table.chains.setdefault(name, Chain(span))
        if kind == "table":
            raise BadValue("table is unexpected inside a table", "a } is missing above")
        return table.sets.setdefault(name, NamedSet(span)) if kind in ("set", "map") else None

    def _statement(self, text: str, span: Span) -> None:
        word = text.split(None, 1)[0]
        rest = text[len(word) :].strip()
        if word == "include":
            self._include(rest.strip('"'), span)
        elif word in _DIRECTIVES:
            self._define(text)
        elif not self._blocks:
            self._command(text, span)
            if odd := _ODD_CHAIN(text):  # a listing may show one, as iptables-nft can make it
                raise BadValue(f"{odd[1]} is not a name that nft reads", "use letters, digits and _ - . /")
        else:
            match self._blocks[-1], word:
                case NamedSet() as named, _:
                    named.declare(text, span)
                case (None, _) | (_, "comment") | (Chain(), "flags" | "devices"):
                    pass
                case NftTable() as table, "flags":
                    table.dormant = "dormant" in rest
                case NftTable() as table, "chain" if len(rest.split()) == 1:
                    self._add(table, word, rest, span)
                case Chain() as chain, "type":
                    chain.declare(text)
                    chain.order = chain.order or next(self._serial)
                case Chain() as chain, "policy":
                    chain.policy = among(rest.strip('"'), ("accept", "drop"), "policy")
                case Chain() as chain, _:
                    chain.rules.append(Written(text, span))
                case _ if word not in _PASSIVE:
                    raise BadValue(f"{word} is unexpected in a table", "rules belong inside chain NAME { ... }")

    def _define(self, text: str) -> None:
        found = _DEFINITION.fullmatch(text)
        if not found or (found[1] == "undefine") != (found[3] is None):
            raise BadValue("this is not a whole definition", "write: define NAME = VALUE")
        verb, name, value = found.groups()
        if verb == "define" and name in self._variables:
            raise BadValue(f"{name} is already defined", "use redefine to change it")
        if verb == "undefine":
            next((scope for scope in self._variables.maps if name in scope), {name: ""}).pop(name)
        else:
            self._variables[name] = f"({value})" if re.fullmatch(r'[^"{}]*[|&^][^"{}]*', value) else value

    def _include(self, pattern: str, span: Span) -> None:
        # A copy of /etc is often checked elsewhere, so the end of an absolute path is first sought beside the file.
        path, folders = Path(pattern), [self._files[-1].parent, self._files[0].parent]
        tails = [Path(*path.parts[index:]) for index in range(1, len(path.parts) - glob.has_magic(pattern))]
        places = [(folder, tail) for tail in (tails if path.is_absolute() else [path]) for folder in folders]
        places.insert(0 if path.is_absolute() and not glob.has_magic(pattern) else len(places), (Path(), path))
        found: list[Path] = []
        for folder, tail in places:
            found = found or [folder / name for name in sorted(glob.glob(str(tail), root_dir=folder))]
        found = [file for file in found if file.is_file()]
        if not found and not glob.has_magic(pattern):
            raise BadValue(f"{pattern} is not a file that can be read", "copy it beside this file, or check the path")
        if not found:
            self.unchecked.append(Unchecked(Subject("include", span), f"no file here matches {pattern}"))
        kinds: dict[type, str] = {NftTable: "table", Chain: "chain"}
        for file in found:
            if file.resolve() in self._files:
                raise BadValue(f"{pattern} includes itself", "remove one include of the circle")
            if len(self._files) > MAX_INCLUDE_DEPTH or len(self.included) >= MAX_INCLUDES:
                limits = f"{MAX_INCLUDE_DEPTH} levels or {MAX_INCLUDES} files"
                raise BadInput(Problem(span, f"includes are over the limit of {limits}", "join some of the files"))
            shown = file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file
            self.included.append(source := Source.read(shown, span))
            self.read(source, kinds.get(type(self._blocks[-1]), "set") if self._blocks else "file")

    def _table(self, family: str | None, name: str) -> NftTable:
        return _named(self.tables, f"{family or 'ip'} {name}", "table")

    def _chain(self, family: str | None, table: str, name: str) -> Chain:
        return _named(self._table(family, table).chains, name, "chain")

    def _command(self, text: str, span: Span) -> Block:
        found = _COMMAND.fullmatch(text)
        assert found
        verb, kind, family, owner, name, rest = found.groups()
        owner, name = owner.strip('"'), name.strip('"')
        key = f"{family or 'ip'} {owner}"
        if verb in ("list", "reset", "get") or kind in (*_PASSIVE, "meter"):
            return None
        if not kind and key not in self.tables:
            hint = did_you_mean(owner, _VERBS + _KINDS + _DIRECTIVES) or "write a command such as: table inet filter {"
            raise BadValue(f"{owner or text} is not an nft command", hint)
        match verb or "add", kind or "rule":
            case "add" | "insert" | "replace" | "delete" | "destroy" as verb, "rule":
                _change_rule(self._chain(family, owner, name), verb, rest, span)
            case "flush", "ruleset":
                self.tables = {key: table for key, table in self.tables.items() if family not in (None, table.family)}
            case "add" | "create", "table" if owner:
                if name:
                    among(owner, FAMILIES, "family")
                table = self.tables.setdefault(key, NftTable(family or "ip", owner, span))
                table.dormant = False
                return table
            case "delete" | "destroy", "table":
                self.tables.pop(key, None)
            case "flush", "table":
                for chain in self.tables[key].chains.values() if key in self.tables else ():
                    chain.rules.clear()
            case "add" | "create", "chain" | "set" | "map" if name and not rest:
                return self._add(self._table(family, owner), kind, name, span)
            case "add" | "create" | "delete" | "destroy" as verb, "element" if re.fullmatch(r"\{.*\}", rest):
                named = _named(self._table(family, owner).sets, name, "set")
                named.changes.append((verb in ("add", "create"), Written(rest, span)))
            case "flush", "chain":
                self._chain(family, owner, name).rules.clear()
            case "flush", "set" | "map":
                _named(self._table(family, owner).sets, name, "set").changes.clear()
            case "delete" | "destroy", "chain" | "set" | "map":
                table = self._table(family, owner)
                (table.chains if kind == "chain" else table.sets).pop(name, None)
            case "rename", "chain" if rest:
                chains = self._table(family, owner).chains
                chains[rest] = _named(chains, name, "chain")
                for written in (chain.rules for chain in chains.values()):
                    use = re.compile(rf"\b(jump|goto)\s+{re.escape(name)}(?![\w./-])")
                    written[:] = [
                        rule._replace(text=use.sub(lambda m: f"{m[1]} {rest}", rule.text)) for rule in written
                    ]
                del chains[name]
            case _:
                raise BadValue("this is not a whole nft command", "write one such as: add chain inet filter input")
        return None


def included_by(source: Source) -> list[str]:
    """The real paths of the files that it includes, directly or not, as far as it can be read."""
    session = Session()
    if "include" in source.text:
        with suppress(BadInput):
            session.read(source)
    return [str(Path(included.path).resolve()) for included in session.included]


def _change_rule(chain: Chain, verb: str, text: str, span: Span) -> None:
    index = 0 if verb == "insert" else len(chain.rules)
    if place := _POSITION.match(text):
        index, text = chain.position(place[1], place[2]) + (verb == "add"), text[place.end() :]
    elif verb not in ("add", "insert"):
        raise BadValue(f"{verb} rule needs a handle", "write handle N after the chain")
    if verb not in ("add", "insert"):
        del chain.rules[index]
    if verb not in ("delete", "destroy"):
        chain.rules.insert(index, Written(text, span))


def _named(known: Mapping[str, T], name: str, what: str) -> T:
    if name not in known:
        raise BadValue(f"there is no {what} {name}", did_you_mean(name, known) or f"add the {what} first")
    return known[name]


def located(span: Span, error: ValueError) -> Problem:
    """Points at the word with which the message starts, where the statement has it."""
    word = re.compile(rf"(?<![\w.]){re.escape(str(error).split(' ')[0])}(?![\w.])")
    for number in range(span.line, (span.last_line or span.line) + 1):
        if found := word.search(span.source.line(number)):
            return problem_at(Span(span.source, number, found.start() + 1, len(found[0])), error)
    return problem_at(span, error)
