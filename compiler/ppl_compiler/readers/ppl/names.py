"""What has been declared so far, where it was declared, and where it is used."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from ppl_compiler.model.document import Document
from ppl_compiler.model.policies import Nodes, Pattern
from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, Span, did_you_mean, problem_at
from ppl_compiler.model.values import Addresses
from ppl_compiler.model.vocabulary import quoted
from ppl_compiler.readers.lines import MAX_PROBLEMS
from ppl_compiler.readers.ppl.syntax import MAX_NESTING, Word, bad
from ppl_solvers.formula import Formula, Var
from ppl_solvers.ranges import Range, Ranges

T = TypeVar("T")


class Declared(NamedTuple):
    name: str
    kind: str
    span: Span
    body: Any = None
    """What the definition says, not yet resolved."""


class AddressSet(NamedTuple):
    ranges: dict[int, Ranges]
    """By IP version."""
    masked: frozenset[Addresses] = frozenset()
    """Those whose mask is no prefix."""


class Category(NamedTuple):
    """A class or sequence. Each label, inner or not, stands for a run of innermost values."""

    var: Var
    ordered: bool
    labels: Scope[Range]


class Scope(Generic[T]):
    """Names that must differ. `advice` says how to declare one, with `…` for the name."""

    def __init__(self, names: Names, what: str, advice: str) -> None:
        self.declared: dict[str, Declared] = {}
        self._names, self._what, self._advice = names, what, advice
        self._meanings: dict[str, T] = {}
        self._open: list[str] = []
        self._failed: set[str] = set()

    def __contains__(self, word: Word) -> bool:
        return word.key in self.declared

    def declare(self, word: Word, kind: str, body: Any = None) -> Declared:
        name, key = word.name, word.key
        if not name.isidentifier() and (not name.strip() or re.search("[:*]", re.sub('"[^"]*"', "", word.text))):
            raise bad(word, f"{word.text or 'nothing'} cannot be a name", "use letters and digits, or quote the name")
        if earlier := self.declared.get(key):
            where = "built in" if earlier.kind == "built-in zone" else f"defined at {earlier.span}"
            raise bad(word, f"the name {name} is taken by the {earlier.kind} {where}", "rename one of the two")
        declared = self.declared[key] = Declared(name, kind, word.span, body)
        return declared

    def find(self, word: Word, also: Iterable[str] = ()) -> Declared:
        """`also` are other names that could have been meant."""
        if declared := self.declared.get(word.key):
            self._names.uses.append((word, declared))
            return declared
        if self._names.is_lost(word):
            raise BadInput
        hint = did_you_mean(word.name, [*(each.name for each in self.declared.values()), *also])
        advice = self._advice.replace("…", quoted(word.name), 1)
        raise bad(word, f"{word.name} is not a known {self._what}", hint or advice)

    def resolve(self, word: Word, work_out: Callable[[Declared], T]) -> T:
        """The meaning of a name whose definition may use others of its scope. It is worked out once."""
        declared, key = self.find(word), word.key
        if key in self._failed:
            raise BadInput
        if key not in self._meanings:
            if key in self._open:
                cycle = " → ".join(self.declared[each].name for each in [*self._open[self._open.index(key) :], key])
                raise bad(word, f"{declared.name} contains itself: {cycle}", "remove one of these uses")
            if len(self._open) > MAX_NESTING:
                raise bad(word, f"definitions are nested more than {MAX_NESTING} deep", "write them more flatly")
            self._open.append(key)
            try:
                self._meanings[key] = work_out(declared)
            except BadInput:
                self._failed.add(key)
                raise
            finally:
                self._open.pop()
        return self._meanings[key]

    def forget_meanings(self) -> None:
        self._meanings.clear()


class Names:
    """The state of reading one document. An empty `BadInput` stands for an error that has been reported already."""

    def __init__(self, document: Document, drafts: Iterable[Source] = ()) -> None:
        self.document = document
        self.problems: list[Problem] = []
        self.uses: list[tuple[Word, Declared]] = []
        self.lost: set[str] | Literal["all"] = set()
        """Names that a broken statement or an unreadable file may have declared."""
        self.places: Scope[Nodes] = Scope(self, "node, zone, link or path", "add `define node …;`")
        self.addresses: Scope[AddressSet] = Scope(self, "host, zone or address set", "add `define addresses … {…};`")
        self.services: Scope[Formula] = Scope(self, "service", "add `define service … {tcp 80};`")
        self.people: Scope[frozenset[int]] = Scope(self, "user or group", "add `define user …;`, or a `define group`")
        self.categories: Scope[None] = Scope(self, "field or class", "add `define class … {…};`")
        self.makers: Scope[None] = Scope(self, "policy maker", "add `define policy_maker …(RANK);`")
        self.values: Scope[None] = Scope(self, "action or value", "add `define value …;`")
        self.policies: Scope[None] = Scope(self, "policy", "use the id that starts a policy")
        self.firewalls: Scope[None] = Scope(self, "firewall", "")
        self.slices: Scope[None] = Scope(self, "slice", "")
        self.tunnels: Scope[None] = Scope(self, "tunnel", "")
        self.paths: Scope[tuple[Pattern, ...]] = Scope(self, "path", "")
        self.ports: dict[str, dict[str, str]] = {}
        """For each node, the spelling of each port by its own and by its lower-case name."""
        self.lost_ports: set[str] = set()
        """Nodes with a table that could not be read."""
        self.all_but: dict[str, Nodes] = {}
        self.owned: dict[str, dict[int, Ranges]] | None = None
        self.owned_by: dict[str, AddressSet] = {}
        self._files = {os.path.realpath(draft.path): draft for draft in drafts}

    @property
    def definitions(self) -> list[Declared]:
        scopes = [scope for scope in vars(self).values() if isinstance(scope, Scope) and scope is not self.paths]
        scopes += [each.body.labels for each in self.categories.declared.values()]
        return [declared for scope in scopes for declared in scope.declared.values()]

    def is_lost(self, word: Word) -> bool:
        return self.lost == "all" or word.key in self.lost or len(self.problems) >= MAX_PROBLEMS

    def attempt(self, work: Callable[..., T], *arguments: Any) -> T | None:
        """Notes the errors of the work and carries on."""
        try:
            return work(self, *arguments)
        except BadInput as error:
            self.problems += error.problems
            return None

    def file(self, word: Word) -> Source:
        """The file that a word names, relative to the file that holds the word."""
        path = os.path.join(os.path.dirname(word.origin.source.path), word.name)
        if "\0" in path or (os.path.exists(path) and not os.path.isfile(path)):
            raise bad(word, f"{word.text} is not a regular file", "name a file")
        real = os.path.realpath(path)
        if real not in self._files:
            short = os.path.normpath(path)
            path = short if os.path.realpath(short) == real else path
            self._files[real] = Source.read(os.path.abspath(path) if path == "-" else path, word.span)
            self.document.sources.append(self._files[real])
        return self._files[real]


def each(work: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """Does the work on every item, and raises all of their errors together."""
    results: list[T] = []
    errors: list[BadInput] = []
    for item in items:
        try:
            results.append(work(item))
        except BadInput as error:
            errors.append(error)
            if len(errors) == MAX_PROBLEMS:
                break
    if errors:
        raise BadInput(*(problem for error in errors for problem in error.problems))
    return results


def converted(word: Word, convert: Callable[..., T], *arguments: Any) -> T:
    """`convert` of the word's text, with an error placed at the word."""
    try:
        return convert(word.name, *arguments)
    except BadValue as error:
        raise BadInput(problem_at(word.span, error)) from None
