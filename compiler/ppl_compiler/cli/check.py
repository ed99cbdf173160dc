"""Finds conflicts among policies, dead rules, loops, black holes, bypasses and violations.

Exits with 0 for nothing at or above --fail-on, 1 for findings, 2 for bad input, and 3 if a check was left undecided.
"""

from argparse import ArgumentParser, Namespace

from ppl_compiler.api.check import check
from ppl_compiler.cli.options import add_options, add_report_options, count
from ppl_compiler.cli.output import show_report
from ppl_compiler.cli.progress import progress_bar
from ppl_compiler.cli.settings import add_settings_options, with_settings

EXAMPLES = """
ppl-compile policies.ppl
iptables-save | ppl-compile -
ppl-compile configs/ --select shadowed-rule,loop --jobs 4
ppl-compile network.ppl --format html > report.html
ppl-compile rules.v4 --write-baseline baseline.json
"""
_SHAPING = (
    "select", "ignore", "engine", "max_conflicts", "timeout", "at", "input_format", "ipsets", "baseline",
)  # fmt: skip
"""The options that decide which findings there are, and so their numbers."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", metavar="FILE", help="a file, a folder, or - for standard input")
    add_report_options(parser)
    add_finding_options(parser)
    add_options(parser, "jobs", "cluster")
    parser.add_argument("--write-baseline", metavar="FILE", help="record today's findings as known")
    parser.add_argument(
        "--changed", action="store_true", help="check what includes or binds the files too, and pass over foreign ones"
    )
    parser.set_defaults(fail_on=None, jobs=None)


def add_finding_options(parser: ArgumentParser) -> None:
    """The options that `explain` shares. Those that are not given stay None, for the settings to fill."""
    add_options(parser, "select")
    parser.add_argument(
        "--ignore", action="append", metavar="CODE,...", help="skip these checks; a policy named may stay unchecked"
    )
    parser.add_argument("--max-conflicts", type=count, metavar="N", help="stop after N; 0 is all (default: 1000)")
    add_options(parser, "engine", "timeout", "at", "ipset", "input-format")
    parser.add_argument("--baseline", metavar="FILE", help="report only findings that this file does not record")
    add_settings_options(parser)
    parser.set_defaults(engine=None)


def complete_arguments(args: Namespace) -> None:
    """Sets `options`, the keyword arguments of `check`, from the settings and then the command line."""
    args.options = with_settings(args, args.files, (*_SHAPING, "jobs", "cluster", "fail_on"))
    args.fail_on = args.options.pop("fail_on", "error")
    args.timeout = args.options.get("timeout")


def run(args: Namespace) -> int:
    with progress_bar("checking") as progress:
        report = check(
            *args.files, changed=args.changed, write_baseline=args.write_baseline, progress=progress, **args.options
        )
    if args.format == "text" and report.findings and "-" not in args.files:
        args.explain_command = _explain_command(args, [file.path for file in report.files])
    return show_report(report, args)


def _explain_command(args: Namespace, checked: list[str]) -> str:
    """The command that numbers the findings as this run did."""
    from ppl_compiler.reports.replay import shell_command

    files = checked if args.changed else args.files
    options = ["--isolated"] if args.isolated else []
    for name in (*_SHAPING, "config"):
        value = getattr(args, name)
        for item in value if isinstance(value, list) else [] if value is None else [value]:
            options += ["--ipset" if name == "ipsets" else f"--{name.replace('_', '-')}", str(item)]
    return shell_command("ppl-compile", "explain", *(files if len(files) < 6 else ["FILE..."]), "N", *options)
