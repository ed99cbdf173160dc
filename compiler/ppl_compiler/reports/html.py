"""The report as one page that works offline. The script in page/ draws it from the data that is made here."""

import json
from base64 import b64encode
from hashlib import sha256
from html import escape
from pathlib import Path
from string import Template

from ppl_compiler.model.findings import Finding, Subject
from ppl_compiler.model.report import FileReport, Report
from ppl_compiler.reports.drawing import Drawing
from ppl_compiler.reports.json import Json
from ppl_compiler.reports.replay import replay_command
from ppl_compiler.reports.style import printable
from ppl_compiler.reports.text import excerpt, hop_changes, hop_place, packet_text, remarks, summary

_CONTEXT_LINES = 2
_LONGEST_SUBJECT = 12


class _Sources:
    """The lines that the page shows, each stored once."""

    def __init__(self) -> None:
        self.lines: dict[str, dict[int, str]] = {}

    def cite(self, subject: Subject) -> Json:
        span, file = subject.span, printable(subject.span.file)
        last = min(max(span.line, span.last_line), span.line + _LONGEST_SUBJECT)
        lines, source = self.lines.setdefault(file, {}), span.source
        end = min(last + _CONTEXT_LINES + 1, source.first_line + len(source.lines))
        for number in range(max(span.line - _CONTEXT_LINES, source.first_line), end):
            if not lines.get(number):
                lines[number] = excerpt(source.line(number), 0)[0]
        return {"id": subject.id, "role": subject.role, "file": file, "line": span.line, "last": last}


def render(report: Report) -> str:
    sources = _Sources()
    findings: list[Json] = []
    maps: list[Json] = []
    for file in report.files:
        drawing = Drawing(file.topology) if file.findings and file.topology and file.topology.nodes else None
        for finding in file.findings:
            marks = {"map": len(maps), **drawing.marks(finding)} if drawing else {}
            findings.append(_finding(file, finding, sources) | marks)
        maps += [drawing.layout()] if drawing else []
    notices = [
        *(f"Bad input: {problem}" for problem in report.problems),
        *(f"Incomplete: {limit}" for limit in report.limits),
        *([f"To end every conflict, remove or change {', '.join(report.diagnosis)}."] if report.diagnosis else []),
    ]
    unchecked = [f"{item.subject.id} ({item.subject.span}): {item.reason}" for item in report.unchecked]
    data = {"findings": findings, "maps": maps, "sources": sources.lines, "notices": notices, "unchecked": unchecked}
    return _page(summary(report), data)


def _finding(file: FileReport, finding: Finding, sources: _Sources) -> Json:
    witness = finding.witness
    hops = zip(witness.hops, hop_changes(witness.traffic, witness.hops), strict=True) if witness else ()
    replay = replay_command(file, witness) if witness else ""
    return {
        "code": finding.code,
        "severity": finding.severity,
        "message": printable(finding.message),
        "subjects": [sources.cite(subject) for subject in finding.subjects],
        "remarks": remarks(finding) + ([("replay", replay)] if replay else []),
        "hops": [
            {
                "place": hop_place(hop),
                "header": packet_text(hop.header),
                "changes": changes,
                "rules": [sources.cite(rule) for rule in hop.rules],
            }
            for hop, changes in hops
        ],
    }


def _page(title: str, data: Json) -> str:
    template, css, *scripts = (
        (Path(__file__).with_name("page") / name).read_text(encoding="utf-8")
        for name in ("report.html", "report.css", "map.js", "report.js")
    )
    script = "\n".join(scripts)
    return Template(template).substitute(
        title=escape(title).encode("ascii", "xmlcharrefreplace").decode(),
        css=css,
        script=script,
        script_hash=b64encode(sha256(script.encode()).digest()).decode(),
        data=json.dumps(data, separators=(",", ":")).replace("<", r"\u003c"),  # no text can then end the element
    )
