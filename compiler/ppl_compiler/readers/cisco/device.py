"""What a whole configuration says besides its lists: their bindings, security levels, and what is not modelled."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Assume, Call, If, Program
from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.source import BadValue, Span
from ppl_compiler.model.tables import Attachment, Rule, RuleSet, Table
from ppl_compiler.model.values import parse_addresses, port_value
from ppl_compiler.readers import filters
from ppl_compiler.readers.cisco.outline import Binding, Outline
from ppl_solvers.formula import TRUE, Formula, Maybe, all_of, any_of, equals, negate, one_of

Tables = Mapping[tuple[str, int | None], Table]
_NOT_MODELLED = {
    r"(?:ip(?:v6)? )?nat (?:\(|inside|outside|enable)|(?:static|global) \(": "NAT",
    r"access-group \S+ \w+ interface \S+ control-plane|(?:ipv6 )?access-class ": "guarding the device itself",
    r"zone-member security |ip(?:v6)? inspect \S+ (?:in|out)": "stateful inspection",
    r"vlan filter ": "filtering by VLAN maps",
    r"(?:ip(?:v6)? policy|policy-route) route-map ": "policy routing",
    r"ip(?:v6)? verify (?:unicast|reverse-path)": "the reverse-path check",
}
"""Features that decide what passes, by the start of their lines."""
_DOUBTS: dict[str, Program] = {
    "guarding the device itself": (),
    "the reverse-path check": (Assume("it passes the reverse-path check"),),
}
"""For those that leave the traffic between genuine addresses as it is."""
_FEATURE = rf"\n[ \t]*+(?:{'|'.join(f'({pattern})' for pattern in _NOT_MODELLED)})"


def configure(rules: RuleSet, outline: Outline, tables: Tables) -> None:
    followed = _followed(outline.source.text) if outline.dialect == "asa" else TRUE
    _attach(rules, outline, tables, followed)
    _attach_security_levels(rules, outline, followed)
    for interface in outline.interfaces:
        for text in interface.addresses:
            with suppress(BadValue):  # it may be blanked out
                if "eui-64" not in text:
                    address = parse_addresses(text.split()[0].partition("/")[0])
                    rules.addresses.setdefault(interface.name, []).append(address)
    for feature, subject in _other_features(outline):
        rules.remarks.append(Unchecked(subject, f"{feature} is not modelled"))
        rules.doubts += _DOUBTS.get(feature, filters.left_out(feature))


def _followed(text: str) -> Formula:
    """The packets whose connections an ASA follows, so that their replies need no rule."""
    inspected: Formula = Maybe("the ASA's inspection of it")
    if re.search(r"\n[ \t]*+(?:inspect|fixup protocol) icmp[ \t\r]*$", text, re.MULTILINE):
        inspected = any_of(f.IS_ICMP, inspected)
    elif "\npolicy-map " in text:  # the text shows what is inspected
        inspected = all_of(any_of(negate(f.IS_ICMP), equals(f.STATE, f.RELATED)), inspected)
    return any_of(one_of(f.PROTOCOL, (f.TCP, f.UDP)), inspected)


def _attach(rules: RuleSet, outline: Outline, tables: Tables, followed: Formula) -> None:
    bound: dict[tuple[str | None, str, int | None], tuple[Binding, Table]] = {}
    for binding in outline.bindings:
        versions = [v for v in ([binding.version] if binding.version else [None, 6]) if (binding.name, v) in tables]
        for version in versions:
            table = tables[binding.name, version]
            bound[binding.port, binding.direction, version] = binding._replace(version=version), table
        if not versions:
            place = binding.port or "every interface"
            reason = f"{binding.name} is bound to {place} but not defined, so all traffic passes"
            rules.remarks.append(Unchecked(Subject(binding.name, Span(rules.source, binding.line)), reason))

    if everywhere := bound.pop((None, "in", None), None):
        # An ASA tries its global list after the interface's own, and only then denies.
        for (_, direction, _), (_, table) in bound.items():
            if direction == "in" and table is not everywhere[1]:
                table.default = (Call(everywhere[1]),)
        for interface in outline.interfaces:
            if interface.named:
                bound.setdefault((interface.name, "in", None), everywhere)
    for (port, _, _), (binding, table) in bound.items():
        program = filters.stage(table, binding.version)
        if port:
            program = filters.for_new_connections(program, followed) if outline.dialect == "asa" else program
            rules.attachments.append(Attachment(port, binding.direction, program))
            rules.ports.setdefault(port, Span(rules.source, binding.line))


def _attach_security_levels(rules: RuleSet, outline: Outline, followed: Formula) -> None:
    """Without a list, an ASA lets connections open only towards a lower level. Equal levels need their own leave."""
    levels = {each.name: each.level for each in outline.interfaces if each.named and each.level}
    listed = {port for port, direction, _ in rules.attachments if direction == "in"}
    allowed = re.findall(r"\nsame-security-traffic permit (int\w+)", outline.source.text) if levels else []

    def is_barred(entry: str, exit: str) -> bool:
        if levels[entry][0] == levels[exit][0]:
            return ("intra" if entry == exit else "inter") not in allowed
        return levels[entry][0] < levels[exit][0] and entry not in listed

    for port, (_, line) in levels.items():
        if barred := [port_value(entry) for entry in levels if is_barred(entry, port)]:
            table = Table(f"{port}:security-level", span=Span(rules.source, line))
            match = one_of(f.IN_PORT, barred)
            table.rules.append(Rule(table.name, match, filters.DENY, Span(rules.source, line), fixed=True))
            program: Program = (If(match, filters.for_new_connections(filters.stage(table), followed)),)
            rules.attachments.append(Attachment(port, "out", program))
            rules.ports.setdefault(port, Span(rules.source, line))


def _other_features(outline: Outline) -> Iterator[tuple[str, Subject]]:
    """Each one, at its first line."""
    if not outline.interfaces and not outline.groups:
        return
    source, first = outline.source, dict[int, int]()
    for found in re.finditer(_FEATURE, source.text):
        first.setdefault(found.lastindex or 0, found.end())
    for index, position in first.items():
        line = source.first_line + source.text.count("\n", 0, position)
        name = re.sub(r"^ip(?:v6)? ", "", source.line(line).strip()).split()[0]
        yield list(_NOT_MODELLED.values())[index - 1], Subject(name, Span(source, line))
