"""The report as JUnit XML: a suite for each file, and a case for each finding."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ppl_compiler.model.findings import Severity
from ppl_compiler.model.report import FileReport, Report, fails
from ppl_compiler.reports.style import printable
from ppl_compiler.reports.text import finding_lines, problem_lines

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report, fail_on: Severity = "error") -> str:
    """A finding below `fail_on` is a case that passes, with its text as output."""
    root = Element("testsuites", name="ppl-compile")
    root.extend([_suite(file, fail_on) for file in report.files])
    if report.problems:
        suite = SubElement(root, "testsuite", name="bad input")
        for problem in report.problems:
            error = SubElement(_case(suite, str(problem)), "error", message=printable(problem.message))
            error.text = "\n".join(problem_lines(problem))
    for element in (root, *root):
        element.attrib |= {name: str(len(list(element.iter(tag)))) for name, tag in _COUNTED.items()}
    indent(root)
    text = tostring(root, encoding="unicode").encode("ascii", "xmlcharrefreplace").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _suite(file: FileReport, fail_on: Severity) -> Element:
    suite = Element("testsuite", name=printable(file.path))
    for finding in file.findings:
        case = _case(suite, f"{finding.code}: {finding.message}")
        if finding.subjects:
            case.attrib |= {
                "file": printable(finding.subjects[0].span.file),
                "line": str(finding.subjects[0].span.line),
            }
        if fails(finding, fail_on):
            body = SubElement(case, "failure", type=finding.code, message=printable(finding.message))
        else:
            body = SubElement(case, "system-out")
        body.text = "\n".join(finding_lines(finding))
    for item in file.unchecked:
        case = _case(suite, f"unchecked: {item.subject.id} ({item.subject.span})")
        SubElement(case, "error" if item.undecided else "skipped", message=printable(item.reason))
    for limit in file.limits:
        SubElement(_case(suite, f"incomplete: {limit}"), "error", message=printable(limit))
    if len(suite) == 0:
        _case(suite, "no findings")
    return suite


def _case(suite: Element, name: str) -> Element:
    return SubElement(suite, "testcase", classname=suite.attrib["name"], name=printable(name))
