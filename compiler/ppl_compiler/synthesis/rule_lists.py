"""One firewall's rules: clauses that describe every first-match list of a given length, and lists made without them."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from ppl_compiler.model import fields as f
from ppl_compiler.synthesis.boxes import (
    PREREQUISITES,
    Box,
    decision_list,
    first_matches,
    prefix_ranges,
    single_values,
    values,
)
from ppl_solvers.cores import members
from ppl_solvers.formula import Var
from ppl_solvers.hulls import Hulls
from ppl_solvers.maxsat import MaxSat
from ppl_solvers.ranges import Range, Ranges, merge

INTERFACES = f.IN_PORT, f.OUT_PORT
ADDRESSES = f.DST_IP, f.DST_IP6, f.SRC_IP, f.SRC_IP6
PORTS = f.DST_PORT, f.SRC_PORT
FIELDS = *INTERFACES, f.ETH_TYPE, *ADDRESSES, f.PROTOCOL, *PORTS, f.ICMP_TYPE, f.DSCP
"""A rule tests an address for a prefix, a port for a range, and any other of these for one value."""
_FEW = 16  # a longer run of protocols or the like is matched only by a rule that does not test the field
_RULES_TRIED = 50  # the last so many may grow to take in a case; in order, they are those nearest to it
Verdicts: TypeAlias = Mapping[int, bool]
"""Whether each atom that matters must pass."""
_Point: TypeAlias = tuple[int, ...]


class RuleList(NamedTuple):
    rules: list[tuple[Box, bool]]
    accepts: bool
    """The default."""


def pieces(var: Var, ranges: Ranges) -> Iterable[Range]:
    return prefix_ranges(var, ranges) if var in ADDRESSES else ranges if var in PORTS else single_values(ranges)


def _hull(var: Var, low: int, high: int) -> Range:
    """The least that a rule can match to take in both values."""
    if var in ADDRESSES:
        free = (1 << (low ^ high).bit_length()) - 1
        return low & ~free, low | free
    return (low, high) if var in PORTS or low == high else (0, var.top)


def _enclosing(boxes: list[Box]) -> Box:
    match: Box = {}
    for var in (var for var in FIELDS if all(var in box for box in boxes)):
        hull = _hull(var, min(box[var][0][0] for box in boxes), max(box[var][-1][1] for box in boxes))
        parent, fitting = PREREQUISITES.get(var, (None, ()))
        if hull != (0, var.top) and (parent is None or (parent in match and match[parent][0][0] in fitting)):
            match[var] = (hull,)
    return match


def tightened(listed: RuleList, cases: list[tuple[Box, bool]]) -> RuleList:
    """Each rule cut down to the cases that it decides, so that it allows or denies no more than it must."""
    decided: dict[int, list[Box]] = {}
    matches = [match for match, _ in listed.rules]
    hulls = Hulls(matches)
    for box, _ in cases:
        near = [*members(hulls.meeting(box)), len(matches)]
        for index, part in first_matches([matches[index] for index in near[:-1]], box):
            decided.setdefault(near[index], []).append(part)
    rules = [(m | _enclosing(decided[index]), ok) for index, (m, ok) in enumerate(listed.rules) if index in decided]
    while rules and rules[-1][1] == listed.accepts:
        rules.pop()
    return listed._replace(rules=rules)


def quick_list(cases: list[tuple[Box, bool]], accepts: bool | None) -> RuleList:
    """Right for the cases, and fairly short."""
    decided = decision_list([(box, frozenset({ok})) for box, ok in cases], FIELDS, pieces)
    rules = [(match, True in actions) for match, actions in decided]
    options = []
    for default in (True, False) if accepts is None else (accepts,):
        options.append(tightened(RuleList(rules, default), cases))
        if (merged := _merged(cases, default)) is not None:
            options.append(RuleList(merged, default))
    return min(options, key=lambda option: len(option.rules))


def _merged(cases: list[tuple[Box, bool]], default: bool) -> list[tuple[Box, bool]] | None:
    """Rules that are all exceptions to the default, each grown greedily. None if some case needs more than one."""
    kept = [box for box, ok in cases if ok == default]
    hulls, matches = Hulls(kept), list[Box]()
    wanted = (box for box, ok in cases if ok != default)
    for box in sorted(wanted, key=lambda box: [values(box, var) for var in FIELDS]):
        for index in range(max(len(matches) - _RULES_TRIED, 0), len(matches) + 1):
            match = _enclosing([*matches[index : index + 1], box])
            if all(next(first_matches([match], kept[other]))[0] for other in members(hulls.meeting(match))):
                matches[index : index + 1] = [match]
                break
        else:
            return None
    return [(match, not default) for match in matches]


class _Slot(NamedTuple):
    accepts: int
    covers: dict[Var, list[int]]
    """For each cell of each field, whether the rule matches it."""


class Slots:
    """The rules of one firewall as variables, last rule first.

    Both rules and packets are added only when a model needs them. `more[k]` says that there are over k rules, and
    leaves the firewall free to do anything while only k are described. So the least cost is a true lower bound.
    """

    def __init__(self, solver: MaxSat, boxes: Callable[[], list[list[Box]]], wanted: list[tuple[int, int]]) -> None:
        """`wanted` has, for each atom, the literals that say that it is stopped and that it passes."""
        self._solver, self._make_boxes, self._wanted = solver, boxes, wanted
        self.accepts, self.more = solver.new(), [solver.new()]
        self._slots: list[_Slot] = []
        self._points: dict[_Point, tuple[int, int]] = {}
        """Each packet's atom, and whether the rules so far accept it."""
        for atom in range(len(wanted)):
            self._bind(atom, self.accepts, 0)

    @cached_property
    def boxes(self) -> list[list[Box]]:
        return self._make_boxes()

    def cases(self, verdicts: Verdicts) -> list[tuple[Box, bool]]:
        return [(box, ok) for atom, ok in sorted(verdicts.items()) for box in self.boxes[atom]]

    @cached_property
    def _cells(self) -> dict[Var, list[Range]]:
        """For each field that matters, the runs of values that no rule has a reason to tell apart."""
        boxes, cells = [box for some in self.boxes for box in some], {}
        for var in (var for var in FIELDS if any(var in box for box in boxes)):
            ranges = {part for box in boxes for part in values(box, var)}
            starts = {bound for low, high in ranges for bound in (low, high + 1)}
            if var in ADDRESSES:
                used = merge(ranges)
                runs = ((a, b - 1) for a, b in pairwise(sorted(starts)) if any(lo <= a <= hi for lo, hi in used))
                cells[var] = list(prefix_ranges(var, tuple(runs)))
                continue
            named = {value for parent, fitting in PREREQUISITES.values() if parent == var for value in fitting}
            starts |= {0, var.top + 1, *named, *(value + 1 for value in named)}
            if var not in PORTS:
                few = (box[var] for box in boxes if var in box and sum(b - a + 1 for a, b in box[var]) <= _FEW)
                starts |= {value for some in few for value, _ in single_values(some)}
            cells[var] = [(a, b - 1) for a, b in pairwise(sorted(starts))]
        return cells

    def _bind(self, atom: int, accepted: int, count: int) -> None:
        stopped, passes = self._wanted[atom]
        self._solver.add([self.more[count], -passes, accepted])
        self._solver.add([self.more[count], -stopped, -accepted])

    def _after(self, point: _Point, atom: int, later: int, count: int) -> int:
        """Whether the last `count` rules accept a packet, given what those after the first of them do."""
        add, slot = self._solver.add, self._slots[count - 1]
        hit, accepted = self._solver.new(), self._solver.new()
        covered = [covers[cell] for covers, cell in zip(slot.covers.values(), point, strict=True)]
        add([hit, *(-literal for literal in covered)])
        for literal in covered:
            add([-hit, literal])
        for sign in (1, -1):
            add([-hit, -sign * slot.accepts, sign * accepted])
            add([hit, -sign * later, sign * accepted])
            add([-sign * slot.accepts, -sign * later, sign * accepted])
        self._bind(atom, accepted, count)
        return accepted

    def _add_corners(self, atom: int, box: Box) -> None:
        """A rule that matches two opposite corners of a box matches all of it."""
        for end in (0, -1):
            corner = ((cells, values(box, var)[end][end]) for var, cells in self._cells.items())
            point = tuple(bisect_right(cells, (value + 1, -1)) - 1 for cells, value in corner)
            if point not in self._points:
                accepted = self.accepts
                for count in range(1, len(self.more)):
                    accepted = self._after(point, atom, accepted, count)
                self._points[point] = atom, accepted

    def _add_slot(self) -> None:
        solver = self._solver
        slot = _Slot(solver.new(), {var: [solver.new() for _ in cells] for var, cells in self._cells.items()})
        wild = {var: self._shape(var, covers) for var, covers in slot.covers.items()}
        for var in (var for var in wild if var in PREREQUISITES):
            parent, fitting = PREREQUISITES[var]
            for (low, _), covers in zip(self._cells[parent], slot.covers[parent], strict=True):
                if low not in fitting:
                    solver.add([-covers, wild[var]])
        if not self._slots:
            solver.add([slot.accepts, self.accepts])  # the last rule differs from the default
            solver.add([-slot.accepts, -self.accepts])
        self._slots.append(slot)
        self.more.append(solver.new())
        solver.add([-self.more[-1], self.more[-2]])
        for point, (atom, later) in self._points.items():
            self._points[point] = atom, self._after(point, atom, later, len(self._slots))

    def _shape(self, var: Var, covers: list[int]) -> int:
        """Makes the covered cells what one test can match. Gives a literal that implies all of them."""
        solver, cells = self._solver, self._cells[var]
        solver.add(covers)
        if var in ADDRESSES:
            return self._prefix(cells, covers)[1]
        wild, seen = solver.new(), -solver.true
        for index, literal in enumerate(covers):
            solver.add([-wild, literal])
            if var in PORTS:
                solver.add([-seen, -literal, covers[index - 1]])
            else:
                solver.add([-seen, -literal, wild] if cells[index][0] == cells[index][1] else [-literal, wild])
            earlier, seen = seen, solver.new()
            solver.add([-earlier, seen])
            solver.add([-literal, seen])
        return wild

    def _prefix(self, cells: list[Range], covers: list[int]) -> tuple[int, int]:
        """Literals for some and for all of the cells. A prefix that meets both halves holds both."""
        if len(cells) == 1:
            return covers[0], covers[0]
        half = 1 << (cells[0][0] ^ cells[-1][1]).bit_length() - 1
        middle = bisect_left(cells, (cells[-1][1] & -half, 0))
        halves = self._prefix(cells[:middle], covers[:middle]), self._prefix(cells[middle:], covers[middle:])
        some, every = self._solver.new(), self._solver.new()
        self._solver.add([-halves[0][0], -halves[1][0], every])
        for part_some, part_every in halves:
            self._solver.add([-part_some, some])
            self._solver.add([-every, part_every])
        return some, every

    def count(self) -> int:
        """How many rules the model pays for."""
        return next((k for k, more in enumerate(self.more) if not self._solver.holds(more)), len(self.more))

    def realise(self, verdicts: Verdicts) -> RuleList | None:
        """The model's list if it gives these verdicts. If not, the clauses are made to rule that model out."""
        holds, count = self._solver.holds, self.count()
        if count > len(self._slots):
            self._add_slot()
            for atom in verdicts:
                for box in self.boxes[atom]:
                    self._add_corners(atom, box)
            return None
        rules = [(self._match(slot), holds(slot.accepts)) for slot in reversed(self._slots[:count])]
        matches, gives = [match for match, _ in rules], [*(ok for _, ok in rules), holds(self.accepts)]
        right = True
        for atom, ok in verdicts.items() if rules else ():
            parts = (part for box in self.boxes[atom] for part in first_matches(matches, box))
            if (wrong := next((part for index, part in parts if gives[index] != ok), None)) is not None:
                self._add_corners(atom, wrong)
                right = False
        return RuleList(rules, gives[-1]) if right else None

    def _match(self, slot: _Slot) -> Box:
        match: Box = {}
        for var, covers in slot.covers.items():
            cells = [cell for cell, on in zip(self._cells[var], covers, strict=True) if self._solver.holds(on)]
            if len(cells) < len(covers):
                match[var] = (_hull(var, cells[0][0], cells[-1][1]),)
        return match
