"""Standard output and standard error."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import TextIO

from ppl_compiler.cli import watchdog
from ppl_compiler.model.report import Report
from ppl_compiler.model.source import Problem
from ppl_compiler.reports.style import Style


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def style(stream: TextIO | None = None) -> Style:
    return Style(colour=is_terminal(stream or sys.stdout) and not os.environ.get("NO_COLOR"))


def show(text: str) -> None:
    """Prints the answer. The time limit ends here."""
    watchdog.stop()
    sys.stdout.write(text if text.endswith("\n") or not text else text + "\n")


def show_json(answer: Mapping[str, object]) -> None:
    show(json.dumps({"version": 1, **answer}))


def show_problems(problems: Iterable[Problem]) -> None:
    from ppl_compiler.reports.text import problem_lines

    paragraphs = ("\n".join(problem_lines(problem, style(sys.stderr))) for problem in problems)
    with suppress(OSError):  # the exit code still tells
        print("\n\n".join(paragraphs), file=sys.stderr)


def show_report(report: Report, args: Namespace) -> int:
    """Prints the report in `args.format`, and gives the exit code."""
    watchdog.stop()
    render = import_module(f"ppl_compiler.reports.{args.format}").render
    match args.format:
        case "text":
            show(render(report, style(), getattr(args, "explain_command", "")))
        case "junit":
            show(render(report, args.fail_on))
        case _:
            show(render(report))
    if report.problems:
        sys.stdout.flush()
        show_problems(report.problems)
    return report.exit_code(args.fail_on)
