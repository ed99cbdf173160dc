"""The options that several commands share."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import Any, get_args

from ppl_compiler.model.report import SEVERITY_ORDER
from ppl_compiler.readers import FORMATS
from ppl_solvers.solver import Engine

REPORT_FORMATS = ("text", "json", "sarif", "github", "junit", "html")


def count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text} is not a whole number, 0 or more")
    return int(text)


def seconds(text: str) -> float:
    try:
        if float(text) > 0:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text} is not a number of seconds above 0")


_OPTIONS: dict[str, dict[str, Any]] = {
    "format": {"choices": REPORT_FORMATS[:2], "default": "text", "help": "how to print the answer (default: text)"},
    "engine": {"choices": get_args(Engine), "default": "auto", "help": "the solver (default: auto)"},
    "timeout": {"type": seconds, "metavar": "SECONDS", "help": "stop after this long; the rest is undecided"},
    "at": {"metavar": '"DAY TIME"', "help": 'when the tables hold, such as "Mon 08:00"'},
    "jobs": {"type": count, "default": 1, "metavar": "N", "help": "processes to use; 0 is one a core (default: 1)"},
    "fail-on": {"choices": SEVERITY_ORDER, "default": "error", "help": "the least that exits 1 (default: error)"},
    "select": {"action": "append", "metavar": "CODE,...", "help": "only these checks"},
    "ignore": {"action": "append", "default": [], "metavar": "CODE,...", "help": "not these checks"},
    "cluster": {"metavar": "URL", "help": "run on Apache Spark: local[N] or spark://HOST:PORT"},
    "ipset": {
        "dest": "ipsets",
        "action": "append",
        "default": [],
        "metavar": "FILE",
        "help": "the output of `ipset save`, for rules that name sets; may be repeated",
    },
    "input-format": {
        "choices": FORMATS,
        "metavar": "NAME",
        "help": f"read the input as one of {', '.join(FORMATS)} (default: by its content)",
    },
}


def add_options(parser: ArgumentParser, *names: str) -> None:
    for name in names:
        _add(parser, name, _OPTIONS[name])


def add_report_options(parser: ArgumentParser) -> None:
    """What `output.show_report` reads."""
    _add(parser, "format", _OPTIONS["format"] | {"choices": REPORT_FORMATS})
    add_options(parser, "fail-on")


def keywords_of(function: Callable[..., object], args: Namespace) -> dict[str, Any]:
    """The arguments that are named like the keyword-only parameters of a public function."""
    from inspect import signature

    names = (name for name, each in signature(function).parameters.items() if each.kind == each.KEYWORD_ONLY)
    return {name: getattr(args, name) for name in names if name in args}


def _add(parser: ArgumentParser, name: str, option: dict[str, Any]) -> None:
    if "choices" in option:
        option = option | {"type": str.lower}
    parser.add_argument(f"--{name}", **option)
