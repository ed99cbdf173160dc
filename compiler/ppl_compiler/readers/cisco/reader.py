"""Reads Cisco IOS, NX-OS and ASA access lists, with the interfaces that they are bound to."""

import re
from itertools import pairwise

from ppl_compiler.model import fields as f
from ppl_compiler.model.findings import Finding, Subject, Unchecked
from ppl_compiler.model.source import BadInput, Problem, Source, Span
from ppl_compiler.model.tables import Rule, RuleSet, Table
from ppl_compiler.readers import Context, filters
from ppl_compiler.readers.cisco.device import configure
from ppl_compiler.readers.cisco.outline import AccessList, Entry, Outline
from ppl_compiler.readers.cisco.phrases import EXAMPLE, IS_LATER_FRAGMENT, Matcher, Scope, matcher_for
from ppl_compiler.readers.filters import DENY, PERMIT
from ppl_compiler.readers.lines import parse_lines, refuse_long_lines
from ppl_solvers.formula import Atom, Formula, Maybe, all_of, any_of, between, equals, negate, rewrite, variables

_INACTIVE = re.compile(r" inactive(?<!group inactive)(?<!object inactive)(?!\S)", re.IGNORECASE)
_RELEASE = re.compile(r"^version (\d+)\.", re.MULTILINE)
_LAST_OCTET_PAIR = re.compile(r"\s0\.0\.0\.255\s+255\.255\.255\.0")


def read(source: Source, context: Context) -> RuleSet:
    source = filters.with_plain_spaces(source)
    refuse_long_lines(source)
    outline = Outline(source, context.name)
    matcher = matcher_for(outline)
    rules = RuleSet(context.name, "firewall", "cisco", source, [], remarks=list(outline.remarks))
    problems = outline.problems
    tables: dict[tuple[str, int | None], Table] = {}
    for key, acl in outline.lists.items():
        try:
            tables[key] = _table(acl, source, matcher, rules.remarks)
        except BadInput as error:
            problems += error.problems
    filters.refuse(problems)
    if not tables:
        start, message = Span(source, source.first_line), "there is no IP access list here"
        if not outline.groups:
            raise BadInput(Problem(start, message, "they start with `access-list` or `ip access-list`"))
        rules.remarks.append(Unchecked(Subject(context.name, start), message))  # an ASA can do without

    rules.tables += tables.values()
    matches = (rule.match for table in rules.tables for rule in table.rules)
    fragments = "fragments" in source.text.lower() and f.FRAGMENT in variables(*matches)
    for (name, version), table in tables.items():
        if fragments:
            table.rules = [rule._replace(match=_with_fragments(rule)) for rule in table.rules]
        rules.lists[name] = rules.lists.get(name, ()) + filters.stage(table, version)
    rules.packets = filters.judged_packets((version for _, version in tables), fragments)
    rules.remarks += filters.unmodelled(rules.tables)
    configure(rules, outline, tables)
    return rules


def _table(acl: AccessList, source: Source, matcher: Matcher, remarks: list[Finding | Unchecked]) -> Table:
    is_asa = acl.dialect == "asa"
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
    _add_implicit_rules(table, acl, source, remarks)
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


def _add_implicit_rules(table: Table, acl: AccessList, source: Source, remarks: list[Finding | Unchecked]) -> None:
    span = Span(source, acl.line)
    if acl.dialect == "ios" and not table.rules:
        table.default = PERMIT  # the implicit deny comes with the first entry
    elif acl.version == 6 and acl.dialect != "asa" and not (table.rules and table.rules[-1].match == f.IS_IPV6):
        # IOS lets neighbour discovery pass, and a Nexus 7000 router discovery too. A Nexus 9000 or an ASR lets neither.
        release = _RELEASE.search(source.text)
        first = 133 if acl.dialect == "nxos" else 135
        discovery = all_of(f.IS_IPV6, equals(f.PROTOCOL, f.ICMPV6), between(f.ICMP_TYPE, first, 136))
        if acl.dialect == "ios" and (not release or release[1] in ("12", "15")):
            table.rules.append(Rule("", discovery, PERMIT, span))
        elif not release or release[1] not in ("9", "10"):
            table.rules.append(Rule("", all_of(discovery, Maybe("the implicit permit of discovery")), PERMIT, span))
            reason = "whether the list lets neighbour discovery pass by itself depends on the platform"
            remarks.append(Unchecked(Subject(acl.name, span), reason))
    if acl.later_fragments is not None:
        verdict = PERMIT if acl.later_fragments else DENY
        table.rules.insert(0, Rule(f"{acl.name}:fragments", IS_LATER_FRAGMENT, verdict, span, fixed=True))


def _with_fragments(rule: Rule) -> Formula:
    """A later fragment has no transport header: a permit goes by the rest of its match, and a deny never matches."""

    def test(atom: Atom, _: bool) -> Formula:
        if isinstance(atom, Maybe) or atom.var not in filters.TRANSPORT_FIELDS:
            return atom
        return any_of(IS_LATER_FRAGMENT, atom) if rule.actions is PERMIT else all_of(negate(IS_LATER_FRAGMENT), atom)

    return rewrite(rule.match, test)
