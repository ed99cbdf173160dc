"""Writes each question that a check asks as a file for another solver, and index.json with the answers."""

from argparse import ArgumentParser, Namespace

from ppl_compiler.api.emit import SUFFIXES, emit, index_json
from ppl_compiler.cli.options import add_options
from ppl_compiler.cli.output import show, show_json
from ppl_compiler.reports.style import counted, printable

EXAMPLES = """
ppl-compile emit policies.ppl --as smtlib --out questions
ppl-compile emit network.ppl --as horn --select loop --out loops
"""
WRITES_A_FOLDER = True
_PASSED_ON = ("select", "ignore", "timeout", "at", "input_format", "ipsets")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--as", dest="notation", choices=SUFFIXES, type=str.lower, required=True, help="the notation")
    parser.add_argument("--out", metavar="FOLDER", required=True, help="a new or empty folder")
    parser.add_argument("--select", action="append", metavar="CODE,...", help="only the questions of these checks")
    parser.add_argument("--ignore", action="append", default=[], metavar="CODE,...", help="not those of these checks")
    add_options(parser, "format", "timeout", "at", "ipset", "input-format")


def run(args: Namespace) -> int:
    index = emit(args.file, args.notation, args.out, **{name: getattr(args, name) for name in _PASSED_ON})
    if args.format == "json":
        show_json(index_json(index))
        return 0
    lines = [f"left out for {subject}: {reason}" for subject, reason in index.omitted]
    lines.append(f"wrote {counted(len(index.questions), 'question')} and index.json to {args.out}")
    show("\n".join(map(printable, lines)))
    return 0
