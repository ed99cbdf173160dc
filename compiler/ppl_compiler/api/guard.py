"""`Guard`: may this update go in?"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from ppl_compiler.api.inputs import StrPath, load, make_settings
from ppl_compiler.guard.checker import CODES, USUAL_CODES, Checker
from ppl_compiler.guard.checker import Verdict as Verdict
from ppl_compiler.guard.updates import EXAMPLE, Updates, error_text
from ppl_compiler.model.lone import network_of
from ppl_compiler.model.source import BadInput, BadValue, Problem, Span
from ppl_compiler.model.tables import RuleSet
from ppl_solvers.solver import Engine

SECONDS = 10.0


class Guard:
    """Holds a network, and takes each update that gives no packet a new fault. Use it from one thread at a time.

    `timeout` limits each decision. The file may raise `BadInput`; an update that cannot be read gets an `error`.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        select: Iterable[str] | None = None,
        ignore: Iterable[str] = (),
        engine: Engine = "auto",
        timeout: float | None = SECONDS,
        at: str | None = None,
        input_format: str | None = None,
        ipsets: Iterable[StrPath] = (),
    ) -> None:
        settings = make_settings(select=USUAL_CODES if select is None else select, ignore=ignore, engine=engine, at=at)
        if others := sorted(settings.codes - CODES):
            raise BadInput(
                Problem(None, f"the guard does not check {others[0]}", f"it checks {', '.join(sorted(CODES))}")
            )
        if not settings.codes:
            raise BadInput(
                Problem(None, "every check is ignored, so nothing would be checked", "leave one, such as loop")
            )
        model = load(path, input_format, ipsets)
        if isinstance(model, RuleSet):
            if model.kind == "firewall":
                span, hint = Span(model.source, 1), "bind it in a PPL file, with `define firewall`"
                raise BadInput(Problem(span, "a firewall by itself has no network to guard", hint))
            model = network_of(model).document
        self.checker = Checker(model, settings, timeout)
        self.updates = Updates(self.checker)

    def update(self, update: Mapping[str, Any] | str | bytes, line: int | None = None) -> Verdict:
        """One update of the stream, as an object or its JSON. Findings cite its entries by `line`, or its number."""
        self.updates.line = self.updates.line + 1 if line is None else line
        try:
            return self.updates.apply(_decoded(update) if isinstance(update, str | bytes) else update)
        except (BadInput, ValueError) as error:
            return Verdict(False, error=error_text(error))

    def add(self, device: str, entry: str) -> Verdict:
        """A flow, group or route in the device's own format. It replaces the one with its match and priority."""
        return self.update({"device": device, "add": entry})

    def delete(self, device: str, match: str) -> Verdict:
        return self.update({"device": device, "delete": match})

    def batch(self, updates: Iterable[Mapping[str, Any]]) -> Verdict:
        """Additions and deletions, all or nothing."""
        return self.update({"batch": list(updates)})

    def link(self, one: str, other: str, *, up: bool) -> Verdict:
        return self.update({"link": [one, other], "up": up})

    def insert(self, firewall: str, rule: str, position: int = 1) -> Verdict:
        return self.update({"firewall": firewall, "insert": rule, "position": position})

    def existing(self, timeout: float | None = None) -> Verdict:
        """The faults that are there now, black holes aside, and a smallest set of entries whose removal ends them."""
        return self.checker.existing(timeout)


def _decoded(line: str | bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = (
            f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else "it cannot be read"
        )
        raise BadValue(f"this line is not JSON: {cause}", EXAMPLE) from None
