"""The parts of a traffic point that are not in the header: user, classes, day and time."""

import re
from dataclasses import dataclass, field

from ppl_compiler.model.fields import FIELDS, WELL_FORMED
from ppl_compiler.model.packets import show_packet
from ppl_solvers.formula import (
    Formula,
    Maybe,
    Point,
    Var,
    all_of,
    any_of,
    assign,
    atoms,
    between,
    holds,
    negate,
    one_of,
    variables,
)

USER, DAY, TIME = Var("user", 24), Var("day", 3), Var("time", 11)
"""`TIME` is in minutes from midnight."""
DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MINUTES_PER_DAY = 24 * 60
OTHER = "other"


def quoted(name: str) -> str:
    """A name as PPL reads it back."""
    return name if re.fullmatch(r"\w+(?:[./-]\w+)*", name) and name.lower() != "define" else f'"{name}"'


class Untied(Exception):
    """A predicate cannot be said in packets alone. The message says what to add."""


@dataclass
class Vocabulary:
    labels: dict[Var, tuple[str, ...]] = field(default_factory=lambda: {DAY: DAYS})
    """The names of the values of `USER`, `DAY` and each class and sequence, `other` included."""
    ties: dict[Var, dict[int, Formula]] = field(default_factory=dict)
    """From `define traffic`: the headers of a value. It has no others, and they are of no untied value."""
    shared_ties: dict[Var, dict[tuple[int, ...], Formula]] = field(default_factory=dict)
    """The same for a group or an outer value, whose members the headers do not tell apart."""

    @property
    def universe(self) -> Formula:
        """The traffic points that exist."""
        return all_of(
            WELL_FORMED,
            between(TIME, 0, MINUTES_PER_DAY - 1),
            *(between(var, 0, len(labels) - 1) for var, labels in self.labels.items()),
            *(
                any_of(*(all_of(one_of(var, values), headers) for values, headers in self._cells(var).items()))
                for var in self.ties | self.shared_ties
            ),
        )

    def _cells(self, var: Var) -> dict[tuple[int, ...], Formula]:
        """Each set of values that headers do not tell apart, with its headers."""
        cells: dict[tuple[int, ...], Formula] = {(value,): tie for value, tie in self.ties.get(var, {}).items()}
        cells |= self.shared_ties.get(var, {})
        if untied := set(range(len(self.labels[var]))).difference(*cells):
            cells[tuple(sorted(untied))] = negate(any_of(*cells.values()))
        return cells

    def on_packets(self, traffic: Formula, at: Point | None = None) -> Formula:
        """The packets that a predicate applies to, at a day and time. Raises `Untied`."""
        traffic = assign(traffic, at) if at else traffic
        named = variables(traffic) - FIELDS.keys()
        if named & {DAY, TIME}:
            raise Untied('it names a day or time; say when the tables hold, as in --at "Mon 08:00"')
        for var in sorted(named):
            if var not in self.ties and var not in self.shared_ties and len(self.labels[var]) == 1:
                raise self._untied(var, 0)
            traffic = self._without(var, traffic)
        return traffic

    def _without(self, var: Var, traffic: Formula) -> Formula:
        tests = [atom for atom in atoms(traffic) if not isinstance(atom, Maybe) and atom.var == var]
        headers: dict[Formula, list[Formula]] = {}
        for values, tie in self._cells(var).items():
            alike: dict[tuple[bool | None, ...], list[int]] = {}
            for value in values:
                alike.setdefault(tuple(holds(test, {var: value}) for test in tests), []).append(value)
            rests = {assign(traffic, {var: some[0]}) for some in alike.values()}
            if len(rests) > 1:
                raise self._untied(var, min(alike.values(), key=len)[0])
            headers.setdefault(rests.pop(), []).append(tie)
        if len(headers) == 1:
            return next(iter(headers))
        return any_of(*(all_of(any_of(*ties), rest) for rest, ties in headers.items()))

    def _untied(self, var: Var, value: int) -> Untied:
        label = quoted(self.labels[var][value])
        return Untied(f"add `define traffic {quoted(var.name)} == {label} {{…}};` to tie it to headers")

    def show(self, point: Point, mattering: set[Var]) -> dict[str, str | int]:
        """A traffic point as users read it: its header, and those of the other variables that matter."""
        shown = show_packet(point)
        shown |= {var.name: labels[point.get(var, 0)] for var, labels in self.labels.items() if var in mattering}
        if TIME in mattering:
            shown[TIME.name] = "{:02}:{:02}".format(*divmod(point.get(TIME, 0), 60))
        return shown
