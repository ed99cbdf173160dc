"""Writes each question that a check asks as a file for another solver, and index.json with the answers."""

from argparse import ArgumentParser, Namespace

from ppl_compiler.api.emit import SUFFIXES, emit, index_json
from ppl_compiler.cli.options import add_options, keywords_of
from ppl_compiler.cli.output import show, show_json
from ppl_compiler.reports.style import counted, printable

EXAMPLES = """
ppl-compile emit policies.ppl --as smtlib --out questions
ppl-compile emit network.ppl --as horn --select loop --out loops
"""
WRITES_A_FOLDER = True


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--as", dest="notation", choices=SUFFIXES, type=str.lower, required=True, help="the notation")
    parser.add_argument("--out", metavar="FOLDER", required=True, help="a new or empty folder")
    add_options(parser, "select", "ignore", "format", "timeout", "at", "ipset", "input-format")


def run(args: Namespace) -> int:
    index = emit(args.file, args.notation, args.out, **keywords_of(emit, args))
    if args.format == "json":
        show_json(index_json(index))
        return 0
    lines = [f"left out for {subject}: {reason}" for subject, reason in index.omitted]
    lines.append(f"wrote {counted(len(index.questions), 'question')} and index.json to {args.out}")
    show("\n".join(map(printable, lines)))
    return 0
