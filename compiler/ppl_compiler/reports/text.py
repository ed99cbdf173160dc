"""The report for people, in the manner of a compiler. Each function gives lines that are safe to print."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from ppl_compiler.model.fields import FIELDS
from ppl_compiler.model.findings import Finding, Hop, Subject, Unchecked, Witness
from ppl_compiler.model.packets import FIELD_NAMES, VLAN_NAMES
from ppl_compiler.model.report import SEVERITY_ORDER, Report
from ppl_compiler.model.source import Problem, Span
from ppl_compiler.model.values import show_value
from ppl_compiler.reports.style import PLAIN, Style, counted, printable

Fields = Mapping[str, str | int]
MOST_ITEMS = 8
"""Longer lists are cut. `explain` and JSON have them whole."""
_MOST_LINES, _WIDTH = 4, 160
_DRAWING_DETAILS = ("ends", "cut_nodes", "cut_links")


def render(report: Report, style: Style = PLAIN, explain_command: str = "") -> str:
    paragraphs = []
    numbered = enumerate(report.findings, 1)
    for _, run in groupby(numbered, lambda item: (item[1].code, item[1].cause or item[0])):
        group = list(run)
        number, first = group[0]
        paragraphs.append(finding_lines(first, style, number) if len(group) == 1 else _group_lines(group, style))
    paragraphs += [_unchecked_lines(report.unchecked, style), _summary_lines(report, style, explain_command)]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines) + "\n"


def finding_lines(finding: Finding, style: Style = PLAIN, number: int = 0, whole: bool = False) -> list[str]:
    heading = _heading(finding, f" #{number}" if number else "", finding.message, style)
    return [heading, *evidence_lines(finding, style, whole)]


def _heading(finding: Finding, numbers: str, message: str, style: Style) -> str:
    return style(finding.severity, f"{finding.severity}[{finding.code}]") + style("strong", f"{numbers}: {message}")


def evidence_lines(finding: Finding, style: Style = PLAIN, whole: bool = False) -> list[str]:
    most = None if whole else MOST_ITEMS
    lines = subject_lines(finding.subjects[:most], style)
    if more := len(finding.subjects) - len(finding.subjects[:most]):
        lines.append(f"      ... and {more:,} more")
    if finding.witness:
        lines += witness_lines(finding.witness, style, whole)
    return lines + [_labelled(label, text, style) for label, text in _details_and_hint(finding, whole)]


def remarks(finding: Finding) -> list[tuple[str, str]]:
    """All but the subjects and hops, as labelled text, for formats that show those in their own way."""
    witness = finding.witness
    return [*(_opening(witness) + _closing(witness) if witness else ()), *_details_and_hint(finding, whole=False)]


def _details_and_hint(finding: Finding, whole: bool) -> list[tuple[str, str]]:
    details = [
        (key.replace("_", " "), _listed(values, None if whole else MOST_ITEMS))
        for key, values in finding.details.items()
        if values and (whole or key not in _DRAWING_DETAILS)
    ]
    return details + ([("help", finding.hint)] if finding.hint else [])


def _group_lines(group: Sequence[tuple[int, Finding]], style: Style) -> list[str]:
    """Findings with one cause: the first in full, and a line for each of the others."""
    (start, first), end = group[0], group[-1][0]
    lines = [_heading(first, f" #{start}-{end}", first.cause, style), f"  #{start} {printable(first.message)}"]
    lines += evidence_lines(first, style)
    for number, finding in group[1:]:
        place = f"{finding.subjects[0].span}: " if finding.subjects else ""
        lines.append(printable(f"  #{number} {place}{finding.message}"))
    return lines


def subject_lines(subjects: Sequence[Subject], style: Style = PLAIN) -> list[str]:
    """The source lines, each with its role below it. A file is named wherever it changes."""
    lines: list[str] = []
    width = max([3, *(len(str(subject.span.last_line or subject.span.line)) for subject in subjects)])
    previous: Span | None = None
    for subject in subjects:
        span = subject.span
        if previous is None or span.file != previous.file:
            lines.append(" " * width + style("frame", ":::" if previous else "-->") + " " + printable(str(span)))
        if span != previous:
            last = max(span.line, span.last_line)
            for number in range(span.line, min(last, span.line + _MOST_LINES - 1) + 1):
                text = excerpt(span.source.line(number), span.column)[0]
                lines.append(f"{style('frame', f'{number:{width}} |')} {text}".rstrip())
        if subject.role:
            lines.append(" " * width + style("frame", f" |   ^ {subject.id}: {subject.role}"))
        previous = span
    return lines


def excerpt(line: str, column: int) -> tuple[str, int]:
    """The part of a long line round a column, and the column's offset in that."""
    start = column - _WIDTH // 2 if column > _WIDTH else 0
    end = start + (_WIDTH if start else 2 * _WIDTH)
    before = "..." if start else ""
    text = before + printable(line[start:end]) + ("..." if len(line) > end else "")
    return text, max(column - 1 - start, 0) + len(before)


def packet_text(fields: Fields) -> str:
    """As `trace --packet` takes it."""
    return printable(", ".join(f"{name}={value}" for name, value in fields.items()))


def witness_lines(witness: Witness, style: Style = PLAIN, whole: bool = False) -> list[str]:
    return [
        *(_labelled(label, text, style) for label, text in _opening(witness)),
        *hop_lines(witness.traffic, witness.hops, style, whole),
        *(_labelled(label, text, style) for label, text in _closing(witness)),
    ]


def _opening(witness: Witness) -> list[tuple[str, str]]:
    traffic = ("packet" if witness.hops or witness.start else "traffic", packet_text(witness.traffic) or "any")
    from_elsewhere = witness.hops and witness.start and witness.start != witness.hops[0].node
    return [traffic, ("from", witness.start)] if from_elsewhere else [traffic]


def _closing(witness: Witness) -> list[tuple[str, str]]:
    ending = [("delivered to", witness.end)] if witness.end else []
    return ending + [("assuming that", assumption) for assumption in witness.assumptions]


def hop_lines(sent: Fields, hops: Sequence[Hop], style: Style = PLAIN, whole: bool = False) -> list[str]:
    """One line for each hop and for each field that it changes. `whole` adds the text of the rules."""
    lines = []
    places = [hop_place(hop) for hop in hops]
    width = max(map(len, places), default=0)
    for number, (hop, place, changes) in enumerate(zip(hops, places, hop_changes(sent, hops), strict=True), 1):
        rules = "" if whole else _cited(hop.rules)
        lines.append(printable(f"     {number:2}. {place:{width}}  {rules}").rstrip())
        for rule in hop.rules if whole else ():
            text = excerpt(rule.span.source.line(rule.span.line), rule.span.column)[0].strip()
            lines.append(f"         {style('frame', f'{rule.span} |')} {text}")
        lines += [f"         {style('changed', f'* {change}')}" for change in changes]
    return lines


def _cited(rules: Sequence[Subject]) -> str:
    places = _places([rule.span for rule in rules])
    return _listed([f"{rule.id} ({place})" for rule, place in zip(rules, places, strict=True)], MOST_ITEMS)


def _places(spans: Sequence[Span]) -> list[str]:
    """A file is named only where it changes."""
    return [f"line {s.line}" if index and spans[index - 1].file == s.file else str(s) for index, s in enumerate(spans)]


def hop_place(hop: Hop) -> str:
    ports = [f"{way} {port}" for way, port in (("in", hop.in_port), ("out", hop.out_port)) if port is not None]
    return f"{hop.node} ({', '.join(ports)})" if ports else hop.node


def hop_changes(sent: Fields, hops: Sequence[Hop]) -> Iterator[list[str]]:
    """For each hop, what it does to the header."""

    def value(fields: Fields, name: str) -> str | int:
        var = FIELD_NAMES.get(name)
        usual = FIELDS[var].usual if var else None
        return fields.get(name, "none" if var is None or usual is None else show_value(var, usual))

    def is_header(name: str) -> bool:
        return name in VLAN_NAMES or (name in FIELD_NAMES and FIELDS[FIELD_NAMES[name]].travels)

    for before, after in zip([sent, *(hop.header for hop in hops)], (hop.header for hop in hops), strict=False):
        names = (name for name in {**before, **after} if before.get(name) != after.get(name) and is_header(name))
        values = ((name, value(before, name), value(after, name)) for name in names)
        yield [f"{name}: {old} -> {new}" for name, old, new in values if old != new]


def problem_lines(problem: Problem, style: Style = PLAIN) -> list[str]:
    message = problem.message if len(problem.message) < 1000 else f"{problem.message[:200]}...{problem.message[-200:]}"
    lines = [style("error", "error") + style("strong", f": {message}")]
    if span := problem.span:
        gutter = " " * max(3, len(str(span.line)))
        text, offset = excerpt(span.source.line(span.line), span.column)
        lines.append(gutter + style("frame", "-->") + printable(f" {span}:{span.column or 1}"))
        if text.strip():
            lines.append(f"{style('frame', f'{span.line:{len(gutter)}} |')} {text}")
        if text.strip() and span.column:
            carets = "^" * max(1, _columns(text[offset : offset + span.length]))
            lines.append(f"{gutter} {style('frame', '|')} {' ' * _columns(text[:offset])}{style('error', carets)}")
    return lines + ([_labelled("help", problem.hint, style)] if problem.hint else [])


def _columns(text: str) -> int:
    from unicodedata import combining, east_asian_width

    return sum(0 if combining(character) else 2 if east_asian_width(character) in "WF" else 1 for character in text)


def _unchecked_lines(unchecked: Sequence[Unchecked], style: Style) -> list[str]:
    """Every policy without a verdict, and the commonest reasons for the rest."""
    lines = [
        style("warning", "unchecked") + printable(f": {item.subject.id} ({item.subject.span}): {item.reason}")
        for item in unchecked
        if item.undecided
    ]
    if lines:
        lines.append(_labelled("help", "to accept that a policy stays unchecked, pass its name to --ignore", style))
    places: dict[str, list[Span]] = {}
    for item in unchecked:
        if not item.undecided:
            places.setdefault(item.reason, []).append(item.subject.span)
    for reason in sorted(places, key=lambda reason: -len(places[reason]))[:MOST_ITEMS]:
        lines.append(style("note", "unchecked") + printable(f": {reason} ({_listed(_places(places[reason]), 3)})"))
    if len(places) > MOST_ITEMS:
        lines.append(f"... and {counted(len(places) - MOST_ITEMS, 'more reason')}; --format json lists all")
    return lines


def _summary_lines(report: Report, style: Style, explain_command: str) -> list[str]:
    lines = [style("warning", "incomplete") + printable(f": {limit}") for limit in report.limits]
    for file in report.files:
        if file.diagnosis:
            where = f" from {file.path}" if len(report.files) > 1 else ""
            lines.append(printable(f"To end every conflict, remove or change {_listed(file.diagnosis, None)}{where}."))
    lines.append(style("strong", summary(report)))
    return lines + ([f"For the whole argument of finding N: {explain_command}"] if explain_command else [])


def summary(report: Report) -> str:
    severities = Counter(finding.severity for finding in report.findings)
    found = ", ".join(counted(severities[severity], severity) for severity in SEVERITY_ORDER if severities[severity])
    asides = {
        "unchecked": len(report.unchecked),
        "ignored by comments": sum(file.ignored for file in report.files),
        "in the baseline": sum(file.baselined for file in report.files),
    }
    opening = f"Found {found}" if found else "No findings" if report.complete else "No findings so far"
    files = printable(report.files[0].path) if len(report.files) == 1 else counted(len(report.files), "file")
    return f"{opening} in {files}" + "".join(f"; {number:,} {what}" for what, number in asides.items() if number) + "."


def _labelled(label: str, text: str, style: Style) -> str:
    return f"    {style('frame', '=')} {style('strong', label + ':')} {printable(text)}"


def _listed(items: Sequence[str], most: int | None) -> str:
    more = len(items) - len(items[:most])
    return ", ".join(items[:most]) + (f" and {more:,} more" if more else "")
