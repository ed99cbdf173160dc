"""Saves the topology, flows and groups of a running network in a folder, with a network.ppl to check."""

import os
import sys
from argparse import ArgumentParser, Namespace
from getpass import getpass

from ppl_compiler.api.snapshot import SOURCES, snapshot
from ppl_compiler.cli.options import add_options, seconds
from ppl_compiler.cli.output import show, show_json
from ppl_compiler.model.source import BadInput, Problem
from ppl_compiler.reports.style import counted, printable

EXAMPLES = """
ppl-compile snapshot ovs --out now
ppl-compile snapshot ryu http://127.0.0.1:8080 --out now --force
ppl-compile snapshot onos http://127.0.0.1:8181 --user onos --out now
"""
WRITES_A_FOLDER = True
_VARIABLE = "PPL_PASSWORD"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", type=str.lower, choices=SOURCES, metavar="SOURCE", help=", ".join(SOURCES))
    parser.add_argument("url", nargs="?", metavar="URL", help="the controller's REST interface")
    parser.add_argument("--out", required=True, metavar="FOLDER", help="a new or empty folder")
    parser.add_argument("--force", action="store_true", help="replace an earlier snapshot")
    parser.add_argument("--bridge", action="append", default=[], metavar="NAME", help="only this one; may be repeated")
    parser.add_argument("--user", metavar="NAME", help=f"log in; the password is asked for, or taken from {_VARIABLE}")
    text = "the time for each answer (default: 30)"
    parser.add_argument("--timeout", dest="seconds", type=seconds, default=30, metavar="SECONDS", help=text)
    add_options(parser, "format")


def _login(user: str) -> tuple[str, str]:
    """A password on the command line would show in the list of processes."""
    if ":" not in user and _VARIABLE in os.environ:
        return user, os.environ[_VARIABLE]
    if ":" not in user and sys.stdin.isatty():
        return user, getpass()
    raise BadInput(Problem(None, "--user takes a name alone, and needs a password", f"set {_VARIABLE}"))


def run(args: Namespace) -> int:
    login = _login(args.user) if args.user else None
    saved = snapshot(
        args.source, args.url, out=args.out, bridges=args.bridge, login=login, force=args.force, timeout=args.seconds
    )
    if args.format == "json":
        show_json(saved._asdict())
    else:
        switches = counted(saved.switches, "switch", "switches")
        summary = f"Wrote {saved.network}: {switches}, {counted(saved.links, 'link')}, {counted(saved.hosts, 'host')}."
        show("\n".join(map(printable, [summary, *saved.notes])))
    return 0
