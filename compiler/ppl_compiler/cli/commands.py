"""The list of commands. Only the one that runs is imported."""

import os
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from ppl_compiler.model.source import BadInput, Problem, did_you_mean

PROGRAM = "ppl-compile"
COMMANDS = {
    "check": "find what is wrong in policies, firewalls and flow tables (the default)",
    "explain": "give the whole argument for one finding, or say what a code means",
    "trace": "follow one packet",
    "query": "list the packets that get from here to there, or check a CTL formula",
    "diff": "show the traffic that two files treat differently",
    "emit": "write the constraints as SMT-LIB, DIMACS or Horn clauses",
    "synth": "write tables that satisfy the policies",
    "repair": "find the smallest change that satisfies the policies",
    "guard": "accept or reject updates as they come",
    "audit": "check that another domain carries traffic as agreed",
    "resilience": "find the failures that break a policy or the network",
    "snapshot": "save the tables of a running network as files to check",
    "fmt": "format PPL files",
    "lsp": "serve an editor",
}
_OVERVIEW = """\
usage: ppl-compile FILE... [options]
       ppl-compile COMMAND ...

A compiler and linter for network policy: PPL path policies, firewall rules and flow tables.

commands:
{commands}

examples:
  ppl-compile policies.ppl
  iptables-save | ppl-compile -
  ppl-compile explain policies.ppl 1
  ppl-compile diff old.rules new.rules

`ppl-compile COMMAND --help` lists a command's options, and `ppl-compile --version` gives the version.
"""


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        stray = message.partition("unrecognized arguments: ")[2].partition(" ")[0].partition("=")[0]
        hint = did_you_mean(stray, self._option_string_actions) or f"see `{self.prog} --help`"
        raise BadInput(Problem(None, message, hint))


def parse(argv: Sequence[str]) -> tuple[ModuleType, Namespace]:
    if "_ARGCOMPLETE" in os.environ:
        _complete()
    first = argv[0] if argv else ""
    if not argv or first in ("-h", "--help"):
        print(_OVERVIEW.format(commands="\n".join(f"  {name:12}{job}" for name, job in COMMANDS.items())), end="")
        raise SystemExit(0 if argv else 2)
    if first in ("-V", "--version"):
        from importlib.metadata import version

        print(PROGRAM, version(PROGRAM))
        raise SystemExit(0)
    if first.isalpha() and first not in COMMANDS and not os.path.exists(first):
        hint = did_you_mean(first, COMMANDS) or f"see `{PROGRAM} --help`"
        raise BadInput(Problem(None, f"{first} is neither a command nor a file", hint))
    name, arguments = (first, argv[1:]) if first in COMMANDS else ("check", argv)
    command, parser = _command(name)
    mixed = name in ("check", "explain") and "--" not in arguments  # files may stand on both sides of an option
    args = parser.parse_intermixed_args(arguments) if mixed else parser.parse_args(arguments)
    if hasattr(command, "complete_arguments"):
        command.complete_arguments(args)
    return command, args


def _command(name: str) -> tuple[ModuleType, ArgumentParser]:
    command = import_module(f"{__package__}.{name}")
    examples = getattr(command, "EXAMPLES", "").strip().splitlines()
    parser = _Parser(
        prog=f"{PROGRAM} {name}",
        description=command.__doc__,
        epilog="\n  ".join(["examples:", *map(str.strip, examples)]).replace("%", "%%") if examples else None,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    return command, parser


def _complete() -> None:
    """Answers the shell and exits."""
    from argcomplete.completers import FilesCompleter
    from argcomplete.finders import CompletionFinder

    _, *words = os.environ.get("COMP_LINE", PROGRAM)[: int(os.environ.get("COMP_POINT", 0))].split(" ")
    if len(words) > 1 and words[0] in COMMANDS:
        parser = ArgumentParser(add_help=False)
        parser.add_subparsers().add_parser(words[0], parents=[_command(words[0])[1]], add_help=False)
    else:
        parser = _command("check")[1]

    def files_or_commands(prefix: str, **_: object) -> list[str]:
        return [*(COMMANDS if len(words) < 2 else ()), *FilesCompleter()(prefix)]

    CompletionFinder()(parser, default_completer=files_or_commands, always_complete_options=False)  # type: ignore[arg-type]
