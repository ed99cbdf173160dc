"""Exact sets of points, as binary decision diagrams over each variable's classes."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from operator import and_, itemgetter
from typing import TypeAlias

from oxidd.bcdd import BCDDFunction, BCDDManager, BCDDSubstitution

from ppl_solvers.formula import And, Formula, In, Masked, Not, Or, Point, Var, between
from ppl_solvers.layout import Classes, Layout, ranges_of
from ppl_solvers.ranges import Range, Ranges, intersect, merge
from ppl_solvers.terms import Bits, Less, Rewrite, Term

Set: TypeAlias = BCDDFunction
"""Has `&`, `|`, `~`, `==` and `satisfiable()`. A diagram that outgrows its space raises `MemoryError`."""
Preferences: TypeAlias = Mapping[Var, Sequence[Range]]

os.environ.setdefault("OXIDD_STACK_SIZE", str(2**25))  # it would reserve a gigabyte per manager


class Sets:
    """Makes and inspects the sets over one layout, which must already hold each test that is asked of it."""

    def __init__(self, layout: Layout, order: Iterable[Var] = (), capacity: int = 2**24) -> None:
        self.layout = layout
        self._manager = BCDDManager(capacity, max(capacity >> 7, 2**14), 1)
        self._true, self._false = self._manager.true(), self._manager.false()
        self.everything, self.nothing = self._true, self._false
        self._free: set[Var] = set()
        self._originals: dict[Var, Var] = {}
        self._levels: dict[Var, range] = {}  # most significant first
        self.variables = self._levels.keys()
        self._bits: list[Set] = []
        self.owners: list[Var] = []
        self.described: dict[BCDDFunction, Formula] = {}
        """What `formula_of` has made, as the sets of one question share most of their nodes."""
        self._known: dict[Formula, Set] = {}
        self._suffixes: dict[tuple[int, ...], Set] = {}
        self._substitutions: dict[Rewrite, BCDDSubstitution] = {}
        self._assignments: dict[tuple[Var, Term], list[tuple[int, Set]]] = {}
        self._cubes: dict[frozenset[Var], Set] = {}
        for var in order:
            self.levels(var)

    def free(self, name: str, width: int) -> Var:
        """A variable beyond the layout, on which any test may be made."""
        self._free.add(Var(name, width))
        return Var(name, width)

    def twin(self, var: Var, role: str) -> Var:
        """Another variable with the same classes."""
        twin = Var(f"{role} {var.name}", var.width)
        self._originals[twin] = var
        return twin

    def classes(self, var: Var) -> Classes | None:
        var = self._originals.get(var, var)
        return None if var in self._free else self.layout.classes(var)

    def levels(self, var: Var) -> range:
        if var not in self._levels:
            classes = self.classes(var)
            levels = self._levels[var] = self._manager.add_vars(classes.width if classes else var.width)
            self._bits += map(self._manager.var, levels)
            self.owners += [var] * len(levels)
        return self._levels[var]

    def bits(self, var: Var) -> list[BCDDFunction]:
        """For each bit of the variable's encoding, the points that have it set."""
        return [self._bits[level] for level in self.levels(var)]

    def of(self, formula: Formula) -> Set:
        return self._diagram(formula)

    def before(self, points: Set, rewrite: Rewrite) -> Set:
        """The points that the rewrite takes into the set."""
        if not rewrite:
            return points
        if rewrite not in self._substitutions:
            pairs = [pair for assignment in rewrite for pair in self._assigned(assignment)]
            self._substitutions[rewrite] = BCDDFunction.make_substitution(pairs)
        return points.substitute(self._substitutions[rewrite])

    def _assigned(self, assignment: tuple[Var, Term]) -> list[tuple[int, Set]]:
        if assignment not in self._assignments:
            var, term = assignment
            self._assignments[assignment] = list(zip(self.levels(var), self._term(term, var), strict=True))
        return self._assignments[assignment]

    def after(self, points: Set, rewrite: Rewrite, spent: frozenset[Var] = frozenset()) -> Set:
        """Holds all that the rewrite makes of the set, less the `spent` variables.

        It is exact where values are constants or are moved; one that is duplicated or computed becomes any value.
        """
        if not rewrite:
            return self.exists(points, spent)
        constants = [In(var, ((term, term),)) for var, term in rewrite if isinstance(term, int)]
        lost = spent.union(var for var, _ in rewrite)
        moved = {
            term: var for var, term in sorted(rewrite, key=itemgetter(0)) if isinstance(term, Var) and term in lost
        }
        points = self.before(self.exists(points, lost.difference(moved)), frozenset(moved.items()))
        for var, term in rewrite:
            if isinstance(term, Bits):
                fixed = [(bit << index, 1 << index) for index, bit in enumerate(term.bits) if isinstance(bit, int)]
                if fixed:
                    points &= self.of(Masked(var, sum(bit for bit, _ in fixed), sum(mask for _, mask in fixed)))
        return reduce(and_, map(self.of, constants), points)

    def exists(self, points: Set, variables: frozenset[Var]) -> Set:
        return points.exists(self.cube(variables)) if variables else points

    def split(self, points: Set, tag: Var, low: int = 0, high: int | None = None) -> Iterator[tuple[int, Set]]:
        """Each value of a `free` variable, with the rest of its points. By halves, as each cut walks the whole set."""
        high = tag.top if high is None else high
        if not points.satisfiable():
            return
        if low == high:
            yield low, self.before(points, frozenset({(tag, low)}))
            return
        middle = (low + high) // 2
        for half in (low, middle), (middle + 1, high):
            yield from self.split(points & self.of(between(tag, *half)), tag, *half)

    def cube(self, variables: frozenset[Var]) -> BCDDFunction:
        if variables not in self._cubes:
            levels = sorted((level for var in variables for level in self.levels(var)), reverse=True)
            self._cubes[variables] = reduce(and_, (self._bits[level] for level in levels), self._true)
        return self._cubes[variables]

    def diagram(self, points: Set) -> BCDDFunction:
        return points

    def values(self, points: Set, var: Var) -> Ranges:
        """The values that the variable takes in the set."""
        return self._values(self.diagram(points), var)

    def _values(self, diagram: BCDDFunction, var: Var) -> Ranges:
        width, classes = len(self.levels(var)), self.classes(var)
        cubes = self.cubes(diagram.exists(self.cube(frozenset(self._levels) - {var})), var)
        numbers = merge(part for value, mask in cubes for part in _expand(value, mask, width))
        return classes.values(numbers) if classes else numbers

    def cubes(self, diagram: BCDDFunction, var: Var) -> list[tuple[int, int]]:
        """A diagram of this variable alone, as disjoint values and masks over its bits or class numbers."""
        cubes, pending, last = [], [(diagram, 0, 0)], self.levels(var).stop - 1
        while pending:
            node, value, mask = pending.pop()
            level, children = node.node_var(), node.cofactors()
            if level is not None and children:
                bit = 1 << last - level
                pending += (children[0], value | bit, mask | bit), (children[1], value, mask | bit)
            elif node.satisfiable():
                cubes.append((value, mask))
        return cubes

    def contains(self, points: Set, point: Point) -> bool:
        node = self.diagram(points)
        numbers: dict[Var, int] = {}
        while (level := node.node_var()) is not None and (children := node.cofactors()):
            var = self.owners[level]
            if var not in numbers:
                numbers[var] = self._number(var, point.get(var, 0))
            node = children[not numbers[var] >> self._levels[var].stop - 1 - level & 1]
        return node.satisfiable()

    def example(self, points: Set, preferences: Preferences) -> dict[Var, int] | None:
        """A point of the set, or None. Each variable in turn gets the lowest value of its first possible range."""
        return self.point_in(points, preferences) if points.satisfiable() else None

    def point_in(self, rest: BCDDFunction, preferences: Preferences) -> dict[Var, int]:
        point: dict[Var, int] = {}
        for var in dict.fromkeys([*preferences, *self._levels]):
            wanted = [*preferences.get(var, ()), (0, var.top)]
            point[var] = wanted[0][0]
            if self._levels.get(var):
                point[var], rest = self._settle(rest, var, wanted)
        return point

    def _settle(self, diagram: BCDDFunction, var: Var, wanted: Sequence[Range]) -> tuple[int, BCDDFunction]:
        if (kept := diagram & self.single(var, wanted[0][0])).satisfiable():
            return wanted[0][0], kept
        if self.classes(var):
            possible = self._values(diagram, var)
            value = next(common[0][0] for part in wanted if (common := intersect(possible, (part,))))
            return value, diagram & self.single(var, value)
        kept = next(kept for part in wanted if (kept := diagram & self._ranges(var, (part,))).satisfiable())
        value = 0
        for level in self._levels[var]:
            low = kept & ~self._bits[level]
            value, kept = (value << 1, low) if low.satisfiable() else (value << 1 | 1, kept)
        return value, kept

    def single(self, var: Var, value: int) -> BCDDFunction:
        number = self._number(var, value)
        return self._flips(self.levels(var), [number, number + 1])

    def _number(self, var: Var, value: int) -> int:
        classes = self.classes(var)
        return classes.of(value) if classes else value

    def _diagram(self, formula: Formula) -> BCDDFunction:
        known = self._known.get(formula)
        if known is None:
            known = self._known[formula] = self._lower(formula)
        return known

    def _lower(self, formula: Formula) -> BCDDFunction:
        match formula:
            case Masked(var, value, mask) if not self.classes(var):
                bits = enumerate(self._bits[level] for level in reversed(self.levels(var)))
                return reduce(and_, (b if value >> i & 1 else ~b for i, b in bits if mask >> i & 1), self._true)
            case In() | Masked():
                return self._ranges(formula.var, ranges_of(formula) or ())
            case Not(operand):
                return ~self._diagram(operand)
            case And(operands):
                return reduce(and_, map(self._diagram, reversed(operands)), self._true)
            case Or(operands):
                return union([self._diagram(operand) for operand in operands], self._false)
        raise TypeError(f"{formula} has no fixed truth value")

    def _ranges(self, var: Var, ranges: Ranges) -> BCDDFunction:
        classes = self.classes(var)
        if classes and not self.layout.knows(self._originals.get(var, var), ranges):
            raise LookupError(f"the layout lacks the test of {var.name} on {ranges}")
        flips = classes.bounds(ranges) if classes else [bound for low, high in ranges for bound in (low, high + 1)]
        return self._flips(self.levels(var), flips)

    def _flips(self, levels: range, flips: list[int]) -> BCDDFunction:
        """The numbers that lie at or beyond an odd count of the sorted `flips`."""
        bits, suffixes, stop = self._bits, self._suffixes, levels.stop

        def build(level: int, base: int, first: int, last: int) -> BCDDFunction:
            if first < last and flips[first] == base:
                first += 1
            if first == last:
                return self._true if first & 1 else self._false
            key = (level, first & 1, *[flip - base for flip in flips[first:last]]) if last - first < 5 else None
            if key in suffixes:
                return suffixes[key]
            middle = base + (1 << stop - level - 1)
            split = bisect_left(flips, middle, first, last)
            node = bits[level].ite(build(level + 1, middle, split, last), build(level + 1, base, first, split))
            if key:
                suffixes[key] = node
            return node

        return build(levels.start, 0, 0, bisect_left(flips, 1 << len(levels)))

    def _term(self, term: Term, target: Var) -> list[BCDDFunction]:
        """The term's bits, most significant first, in the encoding of the variable that it is assigned to."""
        if isinstance(term, int):
            number, width = self._number(target, term), len(self.levels(target))
            return [self._true if number >> index & 1 else self._false for index in reversed(range(width))]
        if isinstance(term, Var):
            return self.bits(term)
        if isinstance(term, Less):
            result, borrow = [], self._false
            for index, bit in enumerate(reversed(self._term(term.term, target))):
                taken = term.amount >> index & 1
                result.append(~(bit ^ borrow) if taken else bit ^ borrow)
                borrow = ~bit | borrow if taken else ~bit & borrow
            return result[::-1]
        sources = {part: self._term(part, target) for part in {b[0] for b in term.bits if not isinstance(b, int)}}
        constants = self._false, self._true
        return [constants[bit] if isinstance(bit, int) else sources[bit[0]][-1 - bit[1]] for bit in reversed(term.bits)]


def union(parts: Sequence[Set], nothing: Set) -> Set:
    """Joins pairwise, which keeps the intermediate sets small."""
    while len(parts) > 1:
        parts = [parts[i] | parts[i + 1] if i + 1 < len(parts) else parts[i] for i in range(0, len(parts), 2)]
    return parts[0] if parts else nothing


def _expand(value: int, mask: int, width: int) -> list[Range]:
    run = (mask & -mask or 1 << width) - 1
    starts = [value]
    for bit in range(run.bit_length(), width):
        if not mask >> bit & 1:
            starts += [start | 1 << bit for start in starts]
            if len(starts) > 2**20:
                raise MemoryError
    return [(start, start + run) for start in starts]
