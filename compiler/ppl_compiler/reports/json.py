"""The report as JSON."""

import json
from typing import Any

from ppl_compiler.model.findings import Finding, Hop, Subject, Unchecked, Witness
from ppl_compiler.model.report import Report
from ppl_compiler.model.source import Problem

Json = dict[str, Any]


def render(report: Report) -> str:
    return json.dumps(report_json(report))


def report_json(report: Report) -> Json:
    return {
        "version": 1,
        "complete": report.complete,
        "findings": [finding_json(finding) for finding in report.findings],
        "unchecked": [unchecked_json(item) for item in report.unchecked],
        **_present(
            diagnosis=list(report.diagnosis),
            limits=list(report.limits),
            ignored=sum(file.ignored for file in report.files),
            baselined=sum(file.baselined for file in report.files),
            problems=[_problem_json(problem) for problem in report.problems],
        ),
    }


def finding_json(finding: Finding) -> Json:
    return {
        "code": finding.code,
        "severity": finding.severity,
        "message": finding.message,
        "subjects": [subject_json(subject) for subject in finding.subjects],
        **_present(witness=finding.witness and witness_json(finding.witness), hint=finding.hint, cause=finding.cause),
        **{key: list(values) for key, values in finding.details.items()},
    }


def witness_json(witness: Witness) -> Json:
    return {
        "traffic": dict(witness.traffic),
        "hops": [hop_json(hop) for hop in witness.hops],
        **_present(start=witness.start, end=witness.end, assumptions=list(witness.assumptions)),
    }


def hop_json(hop: Hop) -> Json:
    return {
        "node": hop.node,
        "in_port": hop.in_port,
        "out_port": hop.out_port,
        "header": dict(hop.header),
        "rules": [subject_json(rule) for rule in hop.rules],
    }


def subject_json(subject: Subject) -> Json:
    return {"id": subject.id, "file": subject.span.file, "line": subject.span.line, **_present(role=subject.role)}


def unchecked_json(item: Unchecked) -> Json:
    return {"subject": subject_json(item.subject), "reason": item.reason, **_present(undecided=item.undecided)}


def _problem_json(problem: Problem) -> Json:
    span = problem.span
    place = {"file": span.file, "line": span.line, "column": span.column or 1} if span else {}
    return {**place, "message": problem.message, **_present(hint=problem.hint)}


def _present(**values: object) -> Json:
    return {key: value for key, value in values.items() if value}
