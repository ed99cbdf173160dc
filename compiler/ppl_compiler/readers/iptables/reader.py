"""Reads `iptables-save`, `iptables -S`, `iptables -L -v` and scripts. Each comes down to a run of commands."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from lark import UnexpectedInput

from ppl_compiler.model.findings import Unchecked
from ppl_compiler.model.source import BadValue, Problem, Source, Span, problem_at
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.readers import Context
from ppl_compiler.readers.filters import refuse, with_plain_spaces
from ppl_compiler.readers.iptables.chains import Chains
from ppl_compiler.readers.iptables.command import Command, command_parser
from ppl_compiler.readers.iptables.dumps import Line, saved_lines
from ppl_compiler.readers.iptables.ipset import IpSets
from ppl_compiler.readers.lines import MAX_PROBLEMS, refuse_long_lines, syntax_problem
from ppl_compiler.readers.netfilter.hooks import rule_set
from ppl_grammars.shapes import BadLiteral

_EXAMPLE = "a rule looks like -A INPUT -s 192.0.2.0/24 -p tcp --dport 22 -j ACCEPT"
_ADDRESS_LIST = re.compile(r'\s(-[sd]|--(?:source|destination|src|dst))\s+([^\s,"]+,[^\s"]+)')
MAX_EXPANSION = 100_000


def read(source: Source, context: Context) -> RuleSet:
    problems: list[Problem] = []
    remarks: list[Unchecked] = []
    source = with_plain_spaces(source)
    refuse_long_lines(source)
    families: dict[int, Chains] = {}
    lines, whole = _lines(source, problems, remarks, families)
    families |= {version: Chains(source, version, whole) for version in (4, 6)}
    changing = re.findall(r"(?:add|del)-set +(\S+)", source.text) if context.ipsets else ()
    sets = IpSets(context.ipsets, changing)
    parsers: dict[int, Callable[[str], Command]] = {v: command_parser(v, partial(sets.test, v)) for v in families}
    for number, text, version, table in lines:
        try:
            for single in _single_addresses(text) if "," in text else (text,):
                families[version].run(parsers[version](single), table, number)
        except (UnexpectedInput, BadLiteral, BadValue) as error:
            problems.append(_problem(source, number, text, error))
            if len(problems) >= MAX_PROBLEMS:
                break
    used = [chains for chains in families.values() if chains.tables]
    lowered = [pair for chains in used for pair in chains.lower("ip6/" if chains is not used[0] else "")]
    problems += (problem for chains in used for problem in chains.problems)
    if not used and not problems:
        problems.append(Problem(Span(source, source.first_line), "there are no iptables rules here", _EXAMPLE))
    refuse(problems)
    bases = [base for _, base in lowered if base]
    rules = rule_set(context.name, "iptables", source, [table for table, _ in lowered], bases)
    rules.remarks += remarks + [remark for chains in used for remark in chains.remarks]
    return rules


def _lines(
    source: Source, problems: list[Problem], remarks: list[Unchecked], families: dict[int, Chains]
) -> tuple[Iterator[Line], bool]:
    """The commands, and whether they are a whole dump."""
    text = source.text
    if "Chain" in text:
        from ppl_compiler.readers.iptables.listing import HEADING, listed_lines

        if headings := HEADING.findall(text):
            return listed_lines(source, problems), len(headings) > 1
    saved = bool(re.search(r"(?m)^[ \t]*\*\w+[ \t]*$", text))
    if saved or re.search(r"(?m)(?<!\\\n)^[ \t]*-[APNI]\s", text):
        return saved_lines(source, problems), saved
    from ppl_compiler.readers.iptables.script import script_lines

    return script_lines(source, problems, remarks, families), False


def _single_addresses(text: str) -> list[str]:
    """iptables makes one rule for each pair from `-s A,B -d C,D`."""
    texts = [text]
    for found in sorted(_ADDRESS_LIST.finditer(text), key=lambda found: "d" in found[1]):
        before, addresses = text[: found.start()], found[2].split(",")
        if before.count('"') % 2 == 0:
            if before.endswith("!"):
                raise BadValue(
                    "a list of addresses cannot be negated", "use an ipset, or a chain that returns for each"
                )
            if len(texts) * len(addresses) > MAX_EXPANSION:
                raise BadValue(f"the line makes more rules than the limit of {MAX_EXPANSION}", "use an ipset")
            texts = [each.replace(found[0], f" {found[1]} {address}", 1) for each in texts for address in addresses]
    return texts


def _problem(source: Source, number: int, text: str, error: UnexpectedInput | BadLiteral | BadValue) -> Problem:
    """`text` is what was parsed, which may be a part of the line or made from it."""
    if isinstance(error, UnexpectedInput):
        problem = syntax_problem(Source(source.path, text, number), error, number)._replace(hint="")
    elif isinstance(error, BadLiteral):
        problem = problem_at(Span(source, number, error.column, error.length), error.cause)
    else:
        problem = problem_at(Span(source, number), error)
    span, offset = problem.span, source.line(number).find(text)
    if span and span.column and offset >= 0:
        span = Span(source, number, span.column + offset, span.length)
    else:
        span = Span(source, number)
    return Problem(span, problem.message, problem.hint or _EXAMPLE)
