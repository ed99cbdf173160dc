"""Ask what gets from one place to another, who reaches whom, or whether a CTL formula holds."""

from argparse import ArgumentParser, Namespace

from ppl_compiler.api.query import query
from ppl_compiler.cli.options import add_options, keywords_of
from ppl_compiler.cli.output import show, show_json, style
from ppl_compiler.cli.settings import add_settings_options, fill_from_settings
from ppl_compiler.model.answers import Flows, Verdict
from ppl_compiler.reports.query import answer_json, answer_text

EXAMPLES = """\
ppl-compile query network.ppl --from office --to db --traffic "protocol == tcp"
ppl-compile query network.ppl --all-pairs
ppl-compile query network.ppl --ctl "at(A) && dst_ip == 10.0.2.12 -> AF at(B)"
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--from", dest="start", metavar="PLACE", help="a host, node, zone or node:port")
    parser.add_argument("--to", dest="end", metavar="PLACE", help="the same")
    parser.add_argument("--traffic", metavar="PREDICATE", help="only these packets, as sent")
    parser.add_argument("--via", action="append", default=[], metavar="NODE", help="only paths through it, in order")
    parser.add_argument("--avoid", action="append", default=[], metavar="NODE", help="no paths through it")
    parser.add_argument(
        "--flows", type=str.lower, choices=("maximal", "atomic"), default="maximal", help="(default: maximal)"
    )
    parser.add_argument("--all-pairs", action="store_true", help="who reaches whom, among hosts and edge ports")
    parser.add_argument("--ctl", metavar="FORMULA", help="whether it holds for every packet wherever packets enter")
    add_options(parser, "format", "engine", "timeout", "at", "jobs", "cluster", "ipset", "input-format")
    add_settings_options(parser)


def run(args: Namespace) -> int:
    fill_from_settings(args, [args.file], "ipsets", "at")
    answer = query(args.file, **keywords_of(query, args))
    if args.format == "json":
        show_json(answer_json(answer))
    else:
        show(answer_text(answer, style()))
    if isinstance(answer, Flows) and answer.flows:
        return 0
    if answer.limits:
        return 3
    return int(isinstance(answer, Flows) or (isinstance(answer, Verdict) and not answer.holds))
