"""The report as SARIF 2.1.0, for code scanning."""

import json
import os
import re
from collections.abc import Iterator
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

from ppl_compiler.model.findings import SEVERITIES, Finding, Witness
from ppl_compiler.model.report import Report
from ppl_compiler.model.source import Span
from ppl_compiler.reports.json import Json
from ppl_compiler.reports.pages import meaning, page
from ppl_compiler.reports.style import printable
from ppl_compiler.reports.text import hop_changes, hop_place, remarks

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_ESCAPES = {"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"}
_SPECIAL = re.compile(r"[\\\[\]{}]")


def render(report: Report) -> str:
    codes = sorted({finding.code for finding in report.findings})
    notifications = [
        *(_notification("error", problem.message, problem.span) for problem in report.problems),
        *(_notification("warning", f"incomplete: {limit}", None) for limit in report.limits),
        *(
            _notification("warning" if item.undecided else "note", f"unchecked: {item.reason}", item.subject.span)
            for item in report.unchecked
        ),
    ]
    driver = {"name": "ppl-compile", "version": version("ppl-compile"), "rules": [_rule(code) for code in codes]}
    run = {
        "tool": {"driver": driver},
        "columnKind": "unicodeCodePoints",
        "invocations": [{"executionSuccessful": report.complete, "toolExecutionNotifications": notifications}],
        "results": [
            _result(finding, codes.index(finding.code), file.path) for file in report.files for finding in file.findings
        ],
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]})


def _rule(code: str) -> Json:
    return {
        "id": code,
        "shortDescription": {"text": meaning(code)},
        "help": {"text": page(code), "markdown": page(code)},
        "defaultConfiguration": {"level": SEVERITIES[code]},
    }


def _result(finding: Finding, rule_index: int, path: str) -> Json:
    first, *others = [
        _location(subject.span, f"{subject.id}: {subject.role}" if subject.role else subject.id)
        for subject in finding.subjects
    ] or [{"physicalLocation": {"artifactLocation": {"uri": _uri(path)}}}]
    result = {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(finding.message, *(f"{label}: {text}" for label, text in remarks(finding))),
        "locations": [first],
        "relatedLocations": [{"id": number, **location} for number, location in enumerate(others, 1)],
    }
    if finding.witness and finding.witness.hops:
        steps = [{"location": location} for location in _steps(finding.witness, first)]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    return result


def _steps(witness: Witness, fallback: Json) -> Iterator[Json]:
    for hop, changes in zip(witness.hops, hop_changes(witness.traffic, witness.hops), strict=True):
        for number, rule in enumerate(hop.rules, 1):
            done = changes if number == len(hop.rules) else []
            yield _location(rule.span, "; ".join([f"{hop_place(hop)}: {rule.id}", *done]))
        if not hop.rules:
            yield fallback | {"message": _message("; ".join([hop_place(hop), *changes]))}


def _notification(level: str, text: str, span: Span | None) -> Json:
    return {"level": level, "message": _message(text), "locations": [_location(span, text)] if span else []}


def _location(span: Span, text: str) -> Json:
    region = {"startLine": max(span.line, 1)}
    if span.last_line > span.line:
        region["endLine"] = span.last_line
    elif span.column:
        region |= {"startColumn": span.column, "endColumn": span.column + max(span.length, 1)}
    place = {"artifactLocation": {"uri": _uri(span.file)}, "region": region}
    return {"physicalLocation": place, "message": _message(text)}


def _uri(path: str) -> str:
    return _uri_from(os.getcwd(), path)


@lru_cache(256)
def _uri_from(folder: str, path: str) -> str:
    relative = Path(os.path.relpath(path, folder))
    return Path(os.path.abspath(path)).as_uri() if ".." in relative.parts else quote(os.fsencode(relative.as_posix()))


def _message(*lines: str) -> Json:
    """In SARIF's plain text, brackets make a link and braces a placeholder."""
    return {"text": _SPECIAL.sub(lambda found: _ESCAPES[found[0]], "\n".join(map(printable, lines)))}
