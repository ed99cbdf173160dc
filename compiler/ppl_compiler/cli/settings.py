"""Options that come from `ppl.toml` where the command line leaves them out."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from ppl_compiler.api.config import find_config, read_config


def add_settings_options(parser: ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="the settings (default: the nearest ppl.toml)")
    parser.add_argument("--isolated", action="store_true", help="read no settings")


def with_settings(args: Namespace, files: Sequence[str], names: Sequence[str]) -> dict[str, Any]:
    """The settings for these files. Each of the named options replaces its setting, but `ignore` adds to it."""
    path = args.config or (None if args.isolated else find_config(files))
    settings = read_config(path) if path else {}
    given = {name: value for name in names if (value := vars(args).get(name)) not in (None, [])}
    if "ignore" in given:
        given["ignore"] = [*settings.get("ignore", ()), *given["ignore"]]
    return settings | given


def fill_from_settings(args: Namespace, files: Sequence[str], *names: str) -> None:
    vars(args).update((name, value) for name, value in with_settings(args, files, names).items() if name in names)
