"""Prints the smallest edit for what `check` finds, as a unified diff. The reasons go to standard error."""

import sys
from argparse import ArgumentParser, Namespace

from ppl_compiler.api.repair import apply_repair, find_repair
from ppl_compiler.cli import watchdog
from ppl_compiler.cli.options import add_options, keywords_of
from ppl_compiler.cli.output import is_terminal, show, show_json, style
from ppl_compiler.cli.settings import add_settings_options, fill_from_settings
from ppl_compiler.model.source import BadInput, Problem
from ppl_compiler.reports.repair import patch_text, repair_json, repair_notes

EXAMPLES = """
ppl-compile repair rules.v4
ppl-compile repair rules.v4 --write
ppl-compile repair rules.v4 --move INPUT:7 --write --unsafe
ppl-compile repair network.ppl > repair.patch
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file of any format, or - for standard input")
    parser.add_argument("--write", action="store_true", help="apply the edits that keep behaviour")
    parser.add_argument("--unsafe", action="store_true", help="with --write, apply those that change behaviour too")
    parser.add_argument(
        "--move",
        action="append",
        default=[],
        metavar="ID,...",
        help="move these shadowed rules, or all, instead of deleting",
    )
    add_options(parser, "select", "ignore", "format", "engine", "timeout", "at", "ipset", "input-format")
    add_settings_options(parser)


def run(args: Namespace) -> int:
    fill_from_settings(args, [args.file], "select", "ignore", "ipsets", "at")
    if args.write and args.file == "-":
        raise BadInput(Problem(None, "--write needs a file, not standard input", "save the input to a file first"))
    args.unsafe |= not args.write
    repair = find_repair(args.file, **keywords_of(find_repair, args))
    watchdog.stop()
    if args.write:
        apply_repair(repair)
    if args.format == "json":
        show_json(repair_json(repair, args.write))
        return repair.exit_code()
    if is_terminal(sys.stdout):
        show(patch_text(repair, style()))
    else:
        sys.stdout.buffer.write(repair.diff)
    sys.stdout.flush()
    print(repair_notes(repair, args.write, style(sys.stderr)), file=sys.stderr)
    return repair.exit_code()
