"""Gives the whole argument for finding N of a check, or says what a code means. By itself, it lists the codes."""

import os
from argparse import ArgumentParser, Namespace

from ppl_compiler.api.explain import explain
from ppl_compiler.cli import check
from ppl_compiler.cli.options import add_options
from ppl_compiler.cli.output import show, show_json, style
from ppl_compiler.model.findings import SEVERITIES
from ppl_compiler.model.source import BadInput, Problem
from ppl_compiler.reports.json import finding_json
from ppl_compiler.reports.pages import meaning
from ppl_compiler.reports.style import printable
from ppl_compiler.reports.text import finding_lines

EXAMPLES = """
ppl-compile explain policies.ppl 2
ppl-compile explain shadowed-rule
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE... N | CODE", help="with the options that the check had")
    add_options(parser, "format")
    check.add_finding_options(parser)


def complete_arguments(args: Namespace) -> None:
    if len(args.files) > 1:
        check.complete_arguments(args)


def run(args: Namespace) -> int:
    match args.files:
        case []:
            _show_codes(args)
        case [code] if code.lower() in SEVERITIES or not os.path.exists(code):
            page = explain(code)
            show_json({"code": code.lower(), "page": page}) if args.format == "json" else show(page)
        case [*paths, number] if paths and number.lstrip("#").isdecimal() and len(number) < 10:
            _show_finding(paths, int(number.lstrip("#")), args)
        case _:
            raise BadInput(Problem(None, "which finding?", "add its number, as in: ppl-compile explain policies.ppl 1"))
    return 0


def _show_codes(args: Namespace) -> None:
    if args.format == "json":
        show_json({"codes": [{"code": c, "severity": s, "meaning": meaning(c)} for c, s in SEVERITIES.items()]})
    else:
        show("\n".join(f"{code:22}{severity:9}{meaning(code)}" for code, severity in SEVERITIES.items()))


def _show_finding(paths: list[str], number: int, args: Namespace) -> None:
    finding, argument, replay = explain(*paths, number=number, **args.options)
    if args.format == "json":
        show_json({"finding": finding_json(finding), "argument": argument, "replay": replay})
        return
    paragraphs = ["\n".join(finding_lines(finding, style(), number, whole=True))]
    paragraphs += ["\n".join(map(printable, paragraph.split("\n"))) for paragraph in argument]
    paragraphs += [f"To replay it:\n  {replay}"] if replay else []
    show("\n\n".join([*paragraphs, f"For what the code means: ppl-compile explain {finding.code}"]))
