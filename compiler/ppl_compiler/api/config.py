"""Settings from `ppl.toml`, or from `[tool.ppl-compile]` in `pyproject.toml`."""

import os
import re
from collections.abc import Callable, Sequence
from typing import Any, get_args

from ppl_compiler.api.inputs import split_names, unknown_code
from ppl_compiler.model.findings import SEVERITIES
from ppl_compiler.model.report import SEVERITY_ORDER
from ppl_compiler.model.source import BadInput, Problem, Source, Span, did_you_mean
from ppl_solvers.solver import Engine

_Kind = tuple[str, Callable[[Any], bool]]
_TEXT: _Kind = ("a string", lambda value: isinstance(value, str))
_TEXTS: _Kind = ("a list of strings", lambda value: isinstance(value, list) and all(isinstance(v, str) for v in value))
_COUNT: _Kind = ("a whole number, 0 or more", lambda value: type(value) is int and value >= 0)
_CODE_KEYS = ("select", "ignore")
_KEYS: dict[str, _Kind] = {
    "select": _TEXTS,
    "ignore": _TEXTS,
    "exclude": _TEXTS,
    "ipsets": _TEXTS,
    "baseline": _TEXT,
    "at": _TEXT,
    "jobs": _COUNT,
    "max-conflicts": _COUNT,
    "timeout": ("a number of seconds above 0", lambda value: type(value) in (int, float) and value > 0),
    "fail-on": (f"one of {', '.join(SEVERITY_ORDER)}", lambda value: value in SEVERITY_ORDER),
    "engine": (f"one of {', '.join(get_args(Engine))}", lambda value: value in get_args(Engine)),
}


def find_config(paths: Sequence[str]) -> str | None:
    """The nearest file of settings at or above the folder that holds all the paths."""
    folder = os.path.commonpath([os.path.abspath(path) for path in paths if os.path.exists(path)] or [os.getcwd()])
    while True:
        own, shared = os.path.join(folder, "ppl.toml"), os.path.join(folder, "pyproject.toml")
        if os.path.isfile(own):
            return os.path.relpath(own)
        if os.path.isfile(shared) and re.search(r"(?m)^\s*\[?\s*tool\.\W?ppl-compile", Source.read(shared).text):
            return os.path.relpath(shared)
        if folder == (folder := os.path.dirname(folder)):
            return None


def read_config(path: str) -> dict[str, Any]:
    """The keyword arguments of `check` that the file sets, and `fail_on`. Its paths are relative to it."""
    source = Source.read(path)
    table = _table(source)
    table |= {key: table[key].lower() for key in ("fail-on", "engine") if isinstance(table.get(key), str)}
    if problems := [problem for key, value in table.items() for problem in _problems(source, key, value)]:
        raise BadInput(*problems)
    config = {key.replace("-", "_"): value for key, value in table.items()}
    folder = os.path.dirname(path)
    for key in config.keys() & {"exclude", "ipsets"}:
        config[key] = [os.path.join(folder, name) for name in config[key]]
    if "baseline" in config:
        config["baseline"] = os.path.join(folder, config["baseline"])
    ignored = split_names(config.get("ignore", ()))
    config["ignore"] = [name for name in ignored if name.lower() in SEVERITIES]
    config["ignore_policies"] = [name for name in ignored if name.lower() not in SEVERITIES]
    return config


def _table(source: Source) -> dict[str, Any]:
    import tomllib

    try:
        table = tomllib.loads(source.text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r" \(at line (\d+), column (\d+)\)", str(error))
        span = Span(source, int(place[1]), int(place[2]), 1) if place else Span(source, len(source.lines))
        cause = str(error).partition(" (at ")[0]
        raise BadInput(Problem(span, f"this is not TOML: {cause}", 'write settings like: fail-on = "note"')) from None
    tools = table.get("tool")
    ours = tools.get("ppl-compile") if isinstance(tools, dict) else None
    return ours if isinstance(ours, dict) else table


def _problems(source: Source, key: str, value: Any) -> list[Problem]:
    span = _span(source, key)
    if key not in _KEYS:
        hint = did_you_mean(key, _KEYS) or f"the settings are {', '.join(_KEYS)}"
        return [Problem(span, f"{key} is not a setting", hint)]
    wanted, fits = _KEYS[key]
    if not fits(value):
        return [Problem(span, f"{key} cannot be {value!r}", f"write {wanted}")]
    unknown = [name for name in split_names(value) if name.lower() not in SEVERITIES] if key in _CODE_KEYS else []
    if key == "ignore":  # any other name may be that of a policy in a file that this run does not read
        unknown = [name for name in unknown if "-" in name and did_you_mean(name, SEVERITIES)]
    return [unknown_code(name)._replace(span=span) for name in unknown]


def _span(source: Source, key: str) -> Span:
    start = max(source.text.find("tool.ppl-compile"), 0)
    found = re.compile(rf"(?m)^[ \t\[\"']*({re.escape(key)})\b").search(source.text, start)
    if found is None:
        return Span(source, 1)
    return Span(source, source.text.count("\n", 0, found.start()) + 1, found.start(1) - found.start() + 1, len(key))
