"""Reads Cisco IOS, NX-OS and ASA access lists, with the interfaces that they are bound to."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Call, If, Program
from ppl_compiler.model.findings import Finding, Subject, Unchecked
from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, Span
from ppl_compiler.model.tables import Attachment, Rule, RuleSet, Table
from ppl_compiler.model.values import Addresses, parse_addresses
from ppl_compiler.readers import Context, filters
from ppl_compiler.readers.cisco.outline import AccessList, Binding, Entry, Outline
from ppl_compiler.readers.cisco.phrases import EXAMPLE, IS_LATER_FRAGMENT, Matcher, Scope
from ppl_compiler.readers.filters import DENY, PERMIT
from ppl_compiler.readers.lines import MAX_PROBLEMS, parse_lines
from ppl_solvers.formula import Atom, Formula, Maybe, all_of, any_of, between, equals, negate, rewrite, variables

_TRANSPORT_FIELDS = {f.SRC_PORT, f.DST_PORT, f.TCP_FLAGS, f.ICMP_TYPE, f.ICMP_CODE}
_INACTIVE = re.compile(r" inactive(?<!group inactive)(?<!object inactive)(?!\S)", re.IGNORECASE)
_LAST_OCTET_PAIR = re.compile(r"\s0\.0\.0\.255\s+255\.255\.255\.0")


def read(source: Source, context: Context) -> RuleSet:
    outline = Outline(source, context.name)
    matcher = Matcher(outline)
    rules = RuleSet(context.name, "firewall", "cisco", source, [], remarks=list(outline.remarks))
    problems = outline.problems
    tables: dict[tuple[str, int | None], Table] = {}
    for key, acl in outline.lists.items():
        try:
            tables[key] = _table(acl, matcher, rules.remarks)
        except BadInput as error:
            problems += error.problems
    if problems:
        raise BadInput(*sorted(set(problems), key=lambda p: (p.span[1:3] if p.span else (), p.message))[:MAX_PROBLEMS])
    if not tables:
        hint = "they start with `access-list` or `ip access-list`"
        raise BadInput(Problem(Span(source, source.first_line), "there is no IP access list here", hint))

    rules.tables += tables.values()
    matches = (rule.match for table in rules.tables for rule in table.rules)
    fragments = "fragments" in source.text.lower() and f.FRAGMENT in variables(*matches)
    for (name, version), table in tables.items():
        if fragments:
            table.rules = [rule._replace(match=_with_fragments(rule)) for rule in table.rules]
        rules.lists[name] = rules.lists.get(name, ()) + filters.stage(table, version)
    rules.packets = filters.judged_packets((version for _, version in tables), fragments)
    rules.remarks += filters.unmodelled(rules.tables)
    _attach(rules, outline, tables)
    for interface in outline.interfaces:
        if addresses := [address for _, text in interface.addresses for address in _own_address(text)]:
            rules.addresses.setdefault(interface.name, []).extend(addresses)
    return rules


def _table(acl: AccessList, matcher: Matcher, remarks: list[Finding | Unchecked]) -> Table:
    source, is_asa = matcher.outline.source, acl.dialect == "asa"
    table = Table(acl.name, default=DENY, span=Span(source, acl.line))
    entries = acl.entries if is_asa else _by_sequence(source, acl)
    # An entry that `show access-list` expands is the sum of its parts, and its groups are not in the file.
    lines = [line for entry in entries for line in entry.lines[len(entry.lines) > 1 :]]
    if is_asa or matcher.outline.groups:
        lines = [(number, matcher.spelled_out(_INACTIVE.sub(" " * 9, line))) for number, line in lines]
    parser = matcher.parser(Scope("standard" if acl.standard else "extended", acl.dialect, acl.version, not is_asa))
    matches: dict[int, Formula] = {}
    suspicions: dict[int, tuple[str, str]] = {}
    for number, match in parse_lines(source, lines, parser, EXAMPLE):
        matches[number] = match
        if matcher.suspicions:
            suspicions[number] = matcher.suspicions[0]
            matcher.suspicions.clear()
    if suspicions and _LAST_OCTET_PAIR.search(source.text):  # an old guard against broadcasts to .0 and .255
        suspicions = {number: said for number, said in suspicions.items() if "so 0.0.0.0 255.255.255.0" not in said[0]}

    numbered = any(entry.numbered for entry in entries)
    for position, (sequence, _, permit, parts, condition) in enumerate(entries, 1):
        if not parts or (is_asa and _INACTIVE.search(parts[0][1])):
            continue
        number = parts[0][0]
        match = matches[number] if len(parts) == 1 else filters.union(matches[part] for part, _ in parts[1:])
        match = all_of(match, Maybe(condition)) if condition else match
        label = sequence if numbered and sequence else position
        rule = Rule(f"{acl.name}:{label}", match, PERMIT if permit else DENY, Span(source, number))
        table.rules.append(rule)
        if number in suspicions:
            message, hint = suspicions[number]
            remarks.append(Finding("suspicious-match", message, (Subject.of(rule),), hint=hint))
    if len(lines) < acl.elements and not any(" fqdn " in line for _, line in lines):  # a name may count as several
        reason = f"the list has {acl.elements} elements and only {len(lines)} are here: the output is cut short"
        remarks.append(Unchecked(Subject(acl.name, Span(source, acl.line)), reason))
    _add_implicit_rules(table, acl, Span(source, acl.line))
    return table


def _by_sequence(source: Source, acl: AccessList) -> list[Entry]:
    entries = sorted(acl.entries, key=lambda entry: entry.sequence)
    if problems := [
        Problem(Span(source, later.lines[0][0]), f"{acl.name} already has an entry {later.sequence}", "renumber one")
        for earlier, later in pairwise(entries)
        if earlier.sequence == later.sequence
    ]:
        raise BadInput(*problems)
    return entries


def _add_implicit_rules(table: Table, acl: AccessList, span: Span) -> None:
    if acl.dialect == "ios" and not table.rules:
        table.default = PERMIT  # the implicit deny comes with the first entry
    elif acl.version == 6 and acl.dialect != "asa":
        first = 133 if acl.dialect == "nxos" else 135  # NX-OS lets router discovery pass as well as neighbours'
        discovery = all_of(f.IS_IPV6, equals(f.PROTOCOL, f.ICMPV6), between(f.ICMP_TYPE, first, 136))
        table.rules.append(Rule("", discovery, PERMIT, span))
    if acl.later_fragments is not None:
        verdict = PERMIT if acl.later_fragments else DENY
        table.rules.insert(0, Rule(f"{acl.name}:fragments", IS_LATER_FRAGMENT, verdict, span, fixed=True))


def _with_fragments(rule: Rule) -> Formula:
    """A later fragment has no transport header: a permit goes by the rest of its match, and a deny never matches."""

    def test(atom: Atom, _: bool) -> Formula:
        if isinstance(atom, Maybe) or atom.var not in _TRANSPORT_FIELDS:
            return atom
        return any_of(IS_LATER_FRAGMENT, atom) if rule.actions is PERMIT else all_of(negate(IS_LATER_FRAGMENT), atom)

    return rewrite(rule.match, test)


def _attach(rules: RuleSet, outline: Outline, tables: dict[tuple[str, int | None], Table]) -> None:
    bound: dict[tuple[str | None, str, int | None], tuple[Binding, Table]] = {}
    for binding in outline.bindings:
        versions = [binding.version] if binding.version else [None, 6]
        for version in (found := [version for version in versions if (binding.name, version) in tables]):
            bound[binding.port, binding.direction, version] = (
                binding._replace(version=version),
                tables[binding.name, version],
            )
        if not found:
            reason = (
                f"{binding.name} is bound to {binding.port or 'every interface'} but not defined, so all traffic passes"
            )
            rules.remarks.append(Unchecked(Subject(binding.name, Span(rules.source, binding.line)), reason))

    if everywhere := bound.pop((None, "in", None), None):
        # An ASA tries its global list after the interface's own, and only then denies.
        binding, last = everywhere
        for (_, direction, _), (_, table) in bound.items():
            if direction == "in" and table is not last:
                table.default = (Call(last),)
        for interface in outline.interfaces:
            bound.setdefault((interface.name, "in", None), (binding, last))
    for (port, _, _), (binding, table) in bound.items():
        program: Program = filters.stage(table, binding.version)
        if outline.dialect == "asa":  # its lists judge only the first packet of a connection
            program = (If(filters.IS_KNOWN_CONNECTION, (), program),)
        if port:
            rules.attachments.append(Attachment(port, binding.direction, program))
            rules.ports.setdefault(port, Span(rules.source, binding.line))


def _own_address(text: str) -> Iterator[Addresses]:
    """Nothing where it is blanked out, or made from the MAC address."""
    if "eui-64" not in text:
        with suppress(BadValue):
            yield parse_addresses(text.split()[0].partition("/")[0])
