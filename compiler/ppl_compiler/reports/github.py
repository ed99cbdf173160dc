"""The report as workflow commands, which GitHub Actions shows beside the lines."""

import os
from collections.abc import Iterator

from ppl_compiler.model.report import Report
from ppl_compiler.model.source import Span
from ppl_compiler.reports.style import printable
from ppl_compiler.reports.text import evidence_lines, summary

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}
_IN_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def render(report: Report) -> str:
    return "".join(f"{line}\n" for line in _commands(report))


def _commands(report: Report) -> Iterator[str]:
    for finding in report.findings:
        span = finding.subjects[0].span if finding.subjects else None
        yield _command(_LEVELS[finding.severity], finding.code, span, finding.message, *evidence_lines(finding))
    for item in report.unchecked:
        if item.undecided:
            yield _command("warning", "unchecked", item.subject.span, f"{item.subject.id}: {item.reason}")
    for limit in report.limits:
        yield _command("warning", "incomplete", None, limit)
    for problem in report.problems:
        yield _command("error", "bad input", problem.span, problem.message, *filter(None, [problem.hint]))
    yield summary(report).replace("##[", "# #[")  # the runner knows this older form of a command anywhere in a line


def _command(level: str, title: str, span: Span | None, *lines: str) -> str:
    properties = {"title": title}
    if span:
        properties |= {"file": os.path.relpath(span.file), "line": str(span.line)}
        if span.last_line > span.line:
            properties["endLine"] = str(span.last_line)
        elif span.column:
            properties["col"] = str(span.column)
    listed = ",".join(f"{name}={printable(value).translate(_IN_PROPERTY)}" for name, value in properties.items())
    return f"::{level} {listed}::" + "%0A".join(printable(line).replace("%", "%25") for line in lines)
