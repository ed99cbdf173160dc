"""Writes flow tables or firewalls that enforce the policies of a PPL or VEREFOO file, and checks them."""

from argparse import ArgumentParser, Namespace
from typing import get_args

from ppl_compiler.api.synth import synth
from ppl_compiler.cli.options import add_options, keywords_of
from ppl_compiler.cli.output import show, show_json, style
from ppl_compiler.reports.synth import synthesis_json, synthesis_text
from ppl_compiler.synthesis.result import Target

EXAMPLES = """
ppl-compile synth campus.ppl --target openflow --out tables
ppl-compile synth office.ppl --target nftables --out firewalls --force
ppl-compile synth verefoo.xml --target iptables --out firewalls --timeout 60
"""
WRITES_A_FOLDER = True


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--target", required=True, type=str.lower, choices=get_args(Target), help="what to write")
    parser.add_argument("--out", required=True, metavar="FOLDER", help="where to write the tables and network.ppl")
    parser.add_argument("--force", action="store_true", help="replace files of the same names in the folder")
    add_options(parser, "format", "timeout", "at", "input-format")


def run(args: Namespace) -> int:
    result = synth(args.file, args.target, args.out, **keywords_of(synth, args))
    if args.format == "json":
        show_json(synthesis_json(result))
    else:
        show(synthesis_text(result, args.out, style()))
    return result.exit_code()
