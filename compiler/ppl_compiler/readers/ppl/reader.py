"""A PPL file to a `Document`. Statements come in any order, so they are taken kind by kind."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from ppl_compiler.model.ctl import Ctl
from ppl_compiler.model.document import Assertion, Document, Slice
from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, Span
from ppl_compiler.model.topology import Place
from ppl_compiler.model.vocabulary import DAY, MINUTES_PER_DAY, TIME
from ppl_compiler.readers import Context
from ppl_compiler.readers.lines import MAX_PROBLEMS
from ppl_compiler.readers.ppl import devices, network, policies, traffic
from ppl_compiler.readers.ppl.addresses import addresses_of
from ppl_compiler.readers.ppl.comparisons import members, service
from ppl_compiler.readers.ppl.names import Names, each
from ppl_compiler.readers.ppl.predicates import ctl, header_predicate, predicate
from ppl_compiler.readers.ppl.syntax import MAX_NESTING, Parser, Statement, Word, bad
from ppl_compiler.readers.ppl.units import parse_day, parse_time
from ppl_solvers.formula import TRUE, Formula, Point

T = TypeVar("T")
_DEFAULT_CONTEXT = Context("")


def read(source: Source, context: Context = _DEFAULT_CONTEXT, drafts: Sequence[Source] = ()) -> Document:
    """Raises `BadInput` with all that is wrong in the file and in what it includes and binds.

    `drafts` stand in for the files at their paths, which need not exist yet.
    """
    names = read_names(source, context, drafts)
    if names.problems:
        raise BadInput(*names.problems)
    return names.document


def read_names(source: Source, context: Context = _DEFAULT_CONTEXT, drafts: Sequence[Source] = ()) -> Names:
    """Reads as much as it can. The result has the `document` so far, `problems`, `definitions` and `uses`."""
    document = Document(source, [source, *drafts])
    names = document.names = Names(document, drafts)
    statements = list(_statements(names, source, [os.path.realpath(source.path)], set()))
    if not names.problems and all(statement.kind == "empty" for statement in statements):
        message = "there is nothing here but blank lines and comments"
        names.problems.append(Problem(Span(source, source.first_line), message, "write a definition or a policy"))
    _define(names, statements, context)
    files = {path: index for index, path in enumerate(dict.fromkeys(each.path for each in document.sources))}

    def place(problem: Problem) -> tuple[int, int, int]:
        return (files.get(span.file, 0), span.line, span.column) if (span := problem.span) else (0, 0, 0)

    distinct = {str(problem): problem for problem in names.problems}
    names.problems = sorted(distinct.values(), key=place)[:MAX_PROBLEMS]
    return names


def _statements(names: Names, source: Source, open_files: list[str], seen: set[str]) -> Iterator[Statement]:
    """The statements of a file and of its includes. A file that is included twice counts once."""
    parser = Parser(source)
    statements = parser.statements()
    names.problems += parser.problems
    skipped = {half.key for word in parser.skipped for half in (word, *word.split_port()) if half}
    if skipped & {"include", "topology"} or not parser.complete:
        names.lost = "all"
    elif names.lost != "all":
        names.lost |= skipped
    for statement in statements:
        if statement.kind != "include":
            yield statement
        elif included := names.attempt(_included, statement.parts[0], open_files):
            if (path := os.path.realpath(included.path)) not in seen:
                seen.add(path)
                yield from _statements(names, included, [*open_files, path], seen)
        else:
            names.lost = "all"


def _included(names: Names, word: Word, open_files: list[str]) -> Source:
    source = names.file(word)
    if os.path.realpath(source.path) in open_files:
        raise bad(word, f"{word.name} includes itself", "remove this include")
    if len(open_files) > MAX_NESTING:
        raise bad(word, f"includes are nested more than {MAX_NESTING} deep", "include the files side by side")
    return source


def _define(names: Names, statements: list[Statement], context: Context) -> None:
    present = {statement.kind for statement in statements}

    def of(*kinds: str) -> list[Statement]:
        return [] if present.isdisjoint(kinds) else [statement for statement in statements if statement.kind in kinds]

    def run(work: Callable[..., T], kinds: str, *arguments: Any) -> list[T | None]:
        return [names.attempt(work, statement, *arguments) for statement in of(*kinds.split())]

    network.declare_hosts_zone(names)
    run(network.define_devices, "node middlebox")
    run(network.define_host, "host")
    imported = [link for links in run(network.import_nodes, "topology") for link in links or ()]
    run(_declare_set, "zone path addresses service group")
    run(network.mention_nodes, "host flows routes firewall")
    run(devices.define_forwarding, "flows routes", context)
    firewalls = run(devices.read_firewall, "firewall", context)
    network.import_links(names, imported)
    run(network.define_ports, "ports")
    run(network.define_link, "link")
    run(network.attach_host, "host")
    for statement, firewall in zip(of("firewall"), firewalls, strict=True):
        names.attempt(devices.bind_firewall, statement, firewall)
    run(devices.define_checkpoints, "checkpoint")
    run(traffic.define_category, "category sequence")
    traffic.define_users(names, of("user", "group"))
    traffic.define_ties(names, of("traffic"))
    if boxes := of("source_nat", "destination_nat", "balancer", "tunnel"):
        from ppl_compiler.readers.ppl.middleboxes import define_middleboxes

        define_middleboxes(names, boxes)
    run(_resolve_set, "zone path addresses service group")
    run(policies.define_makers, "makers")
    run(policies.define_values, "value_names")
    run(policies.define_policy, "policy")
    run(_define_assertion, "assertion")
    run(_define_slice, "slice")
    names.attempt(policies.apply_overrides, of("overrides"))
    names.document.default_deny = next((statement.span for statement in of("default_deny")), None)


def _declare_set(names: Names, statement: Statement) -> None:
    word, body, *_ = statement.parts
    match statement.kind:
        case "zone":
            names.places.declare(word, "zone", body.children)
        case "path":
            names.places.declare(word, "path", body)
        case "addresses":
            names.addresses.declare(word, "address set", body)
        case "service":
            names.services.declare(word, "service", statement.parts[1:])
        case "group":
            names.people.declare(word, "group", body.children)


def _resolve_set(names: Names, statement: Statement) -> None:
    """Finds the errors of a definition even when nothing uses it."""
    word = statement.parts[0]
    place = names.places.declared.get(word.key)
    match statement.kind:
        case "zone" if place and place.kind == "zone":
            network.nodes_of(names, word)
        case "path" if place and place.kind == "path":
            names.document.paths[word.name] = policies.path(names, word)
        case "addresses" if place and place.kind in ("host", "zone", "built-in zone"):
            raise bad(word, f"the name {word.name} is taken by the {place.kind} {place.name}", "rename one of the two")
        case "addresses" if word in names.addresses:
            addresses_of(names, word)
        case "service" if word in names.services:
            service(names, word)
        case "group" if word in names.people:
            members(names, word)


def _define_assertion(names: Names, statement: Statement) -> None:
    word, formula = statement.parts
    policies.declare_id(names, word, "assertion")
    names.document.assertions.append(Assertion(word.name, statement.span, ctl(names, formula)))


def _define_slice(names: Names, statement: Statement) -> None:
    def places(word: Word) -> list[Place]:
        if word.split_port()[1]:
            return [network.place_of(names, word, may_be_new=False)]
        return [Place(name) for name in sorted(network.nodes_of(names, word).names)]

    word, listed, test = statement.parts
    names.slices.declare(word, "slice")
    found = tuple(dict.fromkeys(place for some in each(places, listed.children) for place in some))
    packets = header_predicate(names, test) if test else TRUE
    names.document.slices.append(Slice(word.name, statement.span, found, packets))


def _names_of(document: Document | None) -> Names:
    if document is not None and isinstance(document.names, Names):
        return document.names
    names = Names(Document(Source("", "")))
    traffic.define_users(names, [])
    return names


def read_predicate(text: str, document: Document | None = None) -> Formula:
    """What could stand as a policy's target, with the document's names. Raises `BadInput`."""
    return predicate(_names_of(document), Parser(Source("<predicate>", text)).whole("predicate"))


def read_ctl(text: str, document: Document | None = None) -> Ctl:
    """Raises `BadInput`."""
    return ctl(_names_of(document), Parser(Source("<formula>", text)).whole("ctl"))


def read_moment(text: str) -> Point:
    """A day and a time, such as "Mon 08:00". Raises `BadInput`."""
    try:
        if len(words := text.replace(",", " ").split()) != 2:
            raise BadValue(f'"{text}" is not a day and a time', 'write one such as "Mon 08:00"')
        if (minutes := parse_time(words[1])) == MINUTES_PER_DAY:
            raise BadValue(f"{words[1]} is the end of the day", "write 00:00 of the next day")
        return {DAY: parse_day(words[0]), TIME: minutes}
    except BadValue as error:
        raise BadInput(Problem(None, str(error), error.hint)) from None
