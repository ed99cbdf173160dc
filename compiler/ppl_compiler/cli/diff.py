"""Says which traffic two firewalls, flow tables, networks or policy files treat differently."""

from argparse import ArgumentParser, Namespace

from ppl_compiler.api.diff import diff
from ppl_compiler.cli.options import add_options, keywords_of
from ppl_compiler.cli.output import show, show_json, style
from ppl_compiler.cli.settings import add_settings_options, fill_from_settings
from ppl_compiler.reports.diff import diff_json, diff_text

EXAMPLES = """
ppl-compile diff rules.v4 nftables.conf
iptables-save | ppl-compile diff saved.v4 - --chain INPUT --fail-on looser
ppl-compile diff old.cfg new.cfg --expect "dst_ip == 192.0.2.10, dst_port == 443"
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD")
    parser.add_argument("new", metavar="NEW")
    parser.add_argument("--chain", metavar="NAME", help="compare only this built-in chain, access list or flow table")
    parser.add_argument(
        "--fail-on", type=str.lower, choices=("looser", "tighter"), help="fail only on changes in this direction"
    )
    parser.add_argument("--expect", metavar="PREDICATE", help="fail only on changes outside this traffic")
    add_options(parser, "format", "engine", "timeout", "ipset", "input-format")
    add_settings_options(parser)


def run(args: Namespace) -> int:
    fill_from_settings(args, [args.old, args.new], "ipsets")
    difference = diff(args.old, args.new, **keywords_of(diff, args))
    if args.format == "json":
        show_json(diff_json(difference))
    else:
        show(diff_text(difference, style()))
    return difference.exit_code(args.fail_on)
