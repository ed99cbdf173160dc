"""Find the fewest failures that break each policy, or attack a topology and give its reliability curve."""

from argparse import ArgumentParser, Namespace

from ppl_compiler.api.resilience import ATTACKS, COUPLINGS, PARTS, check_resilience
from ppl_compiler.cli.options import REPORT_FORMATS, add_options, count
from ppl_compiler.cli.output import show, show_json, show_report, style
from ppl_compiler.model.report import Report
from ppl_compiler.model.source import BadInput, Problem

EXAMPLES = """\
ppl-compile resilience network.ppl --failures 2
ppl-compile resilience network.ppl --failures 1 --of nodes --format html > failures.html
ppl-compile resilience backbone.graphml --attack betweenness --recalculate --plot curve.png
ppl-compile resilience data.gml --attack degree --coupled control.gml --coupling high-low --cascade
"""
_CURVE_FORMATS = ("text", "json", "csv")
_PASSED_ON = (
    "failures", "attack", "of", "select", "ignore", "recalculate", "reverse", "seed", "coupled", "coupling", "cascade",
    "plot", "engine", "timeout", "at",
)  # fmt: skip


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a PPL file; for an attack, also a bare topology")
    parser.add_argument("--of", type=str.lower, choices=PARTS, help="(default: links fail, and nodes are attacked)")
    formats = (*REPORT_FORMATS, "csv")
    parser.add_argument("--format", type=str.lower, choices=formats, default="text", help="(default: text)")
    add_options(parser, "fail-on", "engine", "timeout", "at")
    add = parser.add_argument_group("failures").add_argument
    add("--failures", type=count, metavar="K", help="report what K failures or fewer can break")
    add("--select", action="append", metavar="CODE,…", help="of fragile-policy, policy-violation, bypass and loop")
    add("--ignore", action="append", metavar="CODE,…", help="skip these checks")
    add = parser.add_argument_group("attacks").add_argument
    add("--attack", type=str.lower, choices=ATTACKS, help="remove the parts in this order")
    add("--recalculate", action="store_true", help="rank them anew after each removal")
    add("--reverse", action="store_true", help="the least central first")
    add("--seed", type=count, metavar="N", help="for a random attack or coupling (default: 0)")
    add("--coupled", metavar="FILE", help="a network of the same size, whose nodes fail with their partners")
    add("--coupling", type=str.lower, choices=COUPLINGS, help="how nodes pair up, by their centrality")
    add("--cascade", action="store_true", help="nodes that are cut off from the largest part fail too")
    add("--plot", metavar="FILE", help="draw the curve, as .png, .svg or .pdf")


def run(args: Namespace) -> int:
    mode, formats = ("--attack", _CURVE_FORMATS) if args.attack else ("--failures", REPORT_FORMATS)
    if args.format not in formats:
        raise BadInput(Problem(None, f"{args.format} is not a format of {mode}", f"use one of {', '.join(formats)}"))
    answer = check_resilience(args.file, **{name: getattr(args, name) for name in _PASSED_ON})
    if isinstance(answer, Report):
        return show_report(answer, args)
    from ppl_compiler.reports.resilience import curve_csv, curve_json, curve_text

    if args.format == "json":
        show_json(curve_json(answer))
    else:
        show(curve_csv(answer) if args.format == "csv" else curve_text(answer, style()))
    return 0
