"""The parts of a traffic point that are not in the header: user, classes, day and time."""

from dataclasses import dataclass, field

from ppl_compiler.model.fields import FIELDS, WELL_FORMED
from ppl_compiler.model.packets import show_packet
from ppl_solvers.formula import (
    FALSE,
    Atom,
    Formula,
    Maybe,
    Point,
    Var,
    all_of,
    any_of,
    assign,
    between,
    equals,
    holds,
    implies,
    negate,
    rewrite,
    variables,
)

USER, DAY, TIME = Var("user", 24), Var("day", 3), Var("time", 11)
"""`TIME` is in minutes from midnight."""
DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MINUTES_PER_DAY = 24 * 60


class Untied(Exception):
    """A predicate cannot be said in packets alone. The message says what to add."""


@dataclass
class Vocabulary:
    labels: dict[Var, tuple[str, ...]] = field(default_factory=lambda: {DAY: DAYS})
    """The names of the values of `USER`, `DAY` and each class and sequence, `other` included."""
    ties: dict[Var, dict[int, Formula]] = field(default_factory=dict)
    """From `define traffic`: the headers of a value. It has no others, and they are of no untied value."""

    @property
    def universe(self) -> Formula:
        """The traffic points that exist."""
        return all_of(
            WELL_FORMED,
            between(TIME, 0, MINUTES_PER_DAY - 1),
            *(between(var, 0, len(labels) - 1) for var, labels in self.labels.items()),
            *(
                implies(equals(var, value), self._headers(var, value))
                for var in self.ties
                for value in range(len(self.labels[var]))
            ),
        )

    def _headers(self, var: Var, value: int) -> Formula:
        tied = self.ties[var]
        return tied[value] if value in tied else negate(any_of(*tied.values()))

    def on_packets(self, traffic: Formula, at: Point | None = None) -> Formula:
        """The packets that a predicate applies to, at a day and time. Raises `Untied`."""
        traffic = assign(traffic, at or {})
        if variables(traffic) & {DAY, TIME}:
            raise Untied('it names a day or time; say when the tables hold, as in --at "Mon 08:00"')

        def tie(atom: Atom, _: bool) -> Formula:
            if isinstance(atom, Maybe) or atom.var in FIELDS:
                return atom
            var, labels, tied = atom.var, self.labels[atom.var], self.ties.get(atom.var, {})
            named = [value for value in range(len(labels)) if holds(atom, {var: value})]
            untied = [value for value in named if value not in tied]
            if untied and len(untied) < len(labels) - len(tied):
                raise Untied(f"add `define traffic {var.name} == {labels[untied[0]]} {{…}}` to tie it to headers")
            rest = negate(any_of(*tied.values())) if untied else FALSE
            return any_of(rest, *(tied[value] for value in named if value in tied))

        return rewrite(traffic, tie)

    def show(self, point: Point, mattering: set[Var]) -> dict[str, str | int]:
        """A traffic point as users read it: its header, and those of the other variables that matter."""
        shown = show_packet(point)
        shown |= {var.name: labels[point.get(var, 0)] for var, labels in self.labels.items() if var in mattering}
        if TIME in mattering:
            shown[TIME.name] = "{:02}:{:02}".format(*divmod(point.get(TIME, 0), 60))
        return shown
