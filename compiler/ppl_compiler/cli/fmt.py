"""Format PPL files in place. Comments, inline tables and meaning stay as they are."""

import sys
from argparse import ArgumentParser, Namespace

from ppl_compiler.api.fmt import fmt, formatted
from ppl_compiler.cli.options import add_options
from ppl_compiler.cli.output import show, show_json
from ppl_compiler.model.source import BadInput, Problem
from ppl_compiler.reports.style import printable

EXAMPLES = """\
ppl-compile fmt policies.ppl
ppl-compile fmt --check .
ppl-compile fmt - < policies.ppl
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a file, a folder, or - to filter standard input")
    parser.add_argument("--check", action="store_true", help="write nothing, and exit with 1 if a file would change")
    add_options(parser, "format")


def run(args: Namespace) -> int:
    if "-" in args.files and not args.check:
        if len(args.files) > 1:
            raise BadInput(Problem(None, "standard input cannot be formatted together with files", "give - alone"))
        text = formatted("-")[1]
        if args.format == "json":
            show_json({"text": text})
        else:
            sys.stdout.write(text)
        return 0
    changed = fmt(*args.files, check=args.check)
    if args.format == "json":
        show_json({"changed": changed})
    else:
        for path in changed:
            show(f"{'would format' if args.check else 'formatted'} {printable(path)}")
    return int(args.check and bool(changed))
