"""The output of Mininet's `net` and `links`. The interface `s1-eth2` is port 2 of s1."""

import re

from lark import UnexpectedInput

from ppl_compiler.model.source import Problem, Source, Span
from ppl_compiler.model.topology import Place
from ppl_compiler.readers.filters import refuse
from ppl_compiler.readers.lines import content_lines, syntax_problem
from ppl_compiler.readers.topologies.builder import Builder
from ppl_grammars import load

SIGNATURE = r"<->|\slo:|-eth\d++:"
_HINT = "lines look like `h1 h1-eth0:s1-eth1` or `h1-eth0<->s1-eth1 (OK OK)`"


def read(source: Source, builder: Builder) -> None:
    owners: dict[str, str] = {}
    wires: list[tuple[str, str, Span]] = []
    problems: list[Problem] = []
    for number, line in content_lines(source, ("#", "***", "$")):
        span = Span(source, number)
        if re.match(r"\s*[\w-]+>", line) or (not wires and not re.search(r"<->|:\S|lo:", line)):
            continue  # a prompt, or a title
        try:
            tree = load("mininet").parse(line)
        except UnexpectedInput as error:
            problems.append(syntax_problem(source, error, number)._replace(hint=_HINT))
            continue
        first, *rest = map(str, tree.scan_values(lambda _: True))
        if tree.data == "link":
            wires.append((first, rest[0], span))
        elif rest:  # a controller has no interface
            pairs = [interface.split(":") for interface in rest]
            builder.node(first, span, "host" if _is_host(first) or (len(rest) == 1 and rest != ["lo:"]) else "node")
            owners |= {near: first for near, _ in pairs}
            wires += [(near, far, span) for near, far in pairs if far]
    for near, far, span in wires:
        ends = [_place(interface, owners) for interface in (near, far)]
        if ends[0] and ends[1]:
            builder.wire(ends[0], ends[1], span)
            for end in filter(None, ends):
                builder.node(end.node, span, "host" if _is_host(end.node) else "node")
        else:
            message = f"cannot tell which node has the interface {far if ends[0] else near}"
            problems.append(Problem(span, message, "give the whole output of `net`"))
    refuse(problems)


def _is_host(name: str) -> bool:
    return re.match(r"h(?:ost)?\d", name) is not None


def _place(interface: str, owners: dict[str, str]) -> Place | None:
    if usual := re.fullmatch(r"(.+)-eth(\d+)", interface):
        return Place(owners.get(interface, usual[1]), usual[2])
    return Place(owners[interface], interface) if interface in owners else None
