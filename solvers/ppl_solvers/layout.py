"""Finds the values of each variable that nothing tells apart, so that a set needs only a few bits for it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from random import Random

from ppl_solvers.formula import Formula, In, Masked, Maybe, Var, atoms
from ppl_solvers.ranges import Ranges, complement, merge

_MOST_MASK_BITS = 10  # a mask with more free bits above its lowest fixed one is too many ranges


class Classes:
    """The coarsest division of a variable's values in which each of the given sets is a union of classes.

    Classes are numbered by their lowest values, so those that lie in one range of a given set are consecutive.
    """

    def __init__(self, sets: Iterable[Ranges], top: int) -> None:
        # A value's signature is the XOR of a 128-bit key for each set that holds it.
        keys = Random(0)
        changes: defaultdict[int, int] = defaultdict(int, {0: 0})
        for ranges in sets:
            key = keys.getrandbits(128)
            for low, high in ranges:
                changes[low] ^= key
                changes[high + 1] ^= key
        changes.pop(top + 1, None)
        self._starts = sorted(changes)
        self._members: list[list[tuple[int, int]]] = []
        self._class_at: list[int] = []
        self._below: dict[int, int] = {}
        """For each start, how many classes have a lower value."""
        numbers: dict[int, int] = {}
        signature = 0
        for start, end in zip(self._starts, [*self._starts[1:], top + 1], strict=True):
            signature ^= changes[start]
            self._below[start] = len(numbers)
            if signature not in numbers:
                numbers[signature] = len(numbers)
                self._members.append([])
            self._members[numbers[signature]].append((start, end - 1))
            self._class_at.append(numbers[signature])
        self._below[top + 1] = len(numbers)
        self.lowest = [members[0][0] for members in self._members]
        self.width = (len(self.lowest) - 1).bit_length()

    def of(self, value: int) -> int:
        return self._class_at[bisect_right(self._starts, value) - 1]

    def bounds(self, ranges: Ranges) -> list[int]:
        """For one of the given sets: the class numbers at which membership flips. Spare numbers repeat the last."""
        flips: list[int] = []
        below = self._below
        for low, high in ranges:
            first, beyond = below[low], below[high + 1]
            if first < beyond:
                if flips and flips[-1] == first:
                    flips[-1] = beyond
                else:
                    flips += first, beyond
        return flips[:-1] if flips and flips[-1] == len(self.lowest) else flips

    def values(self, numbers: Ranges) -> Ranges:
        return merge(member for low, high in numbers for members in self._members[low : high + 1] for member in members)


class Layout:
    """Collects every test and assignment that will be made. After that it gives each variable's classes."""

    def __init__(self) -> None:
        self.tests: dict[Var, set[Ranges]] = defaultdict(set)
        self.unsure = False
        """Whether there is a `Maybe`."""
        self._bitwise: set[Var] = set()
        self._groups: dict[Var, frozenset[Var]] = {}
        self._classes: dict[frozenset[Var], Classes] = {}

    def add(self, *formulas: Formula) -> set[Var]:
        """Gives the variables that they test."""
        tested = set()
        for atom in set(atoms(*formulas)):
            if isinstance(atom, Maybe):
                self.unsure = True
            else:
                ranges = ranges_of(atom)
                self.tests[atom.var].add(positive(ranges or (), atom.var))
                if ranges is None:
                    self._bitwise.add(atom.var)
                tested.add(atom.var)
        return tested

    def bitwise(self, *variables: Var) -> None:
        """Single bits of these are read or written, so each value is a class by itself."""
        self._bitwise.update(variables)

    def alike(self, one: Var, other: Var) -> None:
        """One is copied to the other, so they share their classes."""
        group = self._group(one) | self._group(other)
        self._groups.update(dict.fromkeys(group, group))

    @property
    def variables(self) -> set[Var]:
        return {*self.tests, *self._bitwise, *self._groups}

    def classes(self, var: Var) -> Classes | None:
        group = self._group(var)
        if group & self._bitwise:
            return None
        if group not in self._classes:
            self._classes[group] = Classes((ranges for twin in group for ranges in self.tests.get(twin, ())), var.top)
        return self._classes[group]

    def knows(self, var: Var, ranges: Ranges) -> bool:
        ranges = positive(ranges, var)
        return any(ranges in self.tests.get(twin, ()) for twin in self._group(var))

    def _group(self, var: Var) -> frozenset[Var]:
        return self._groups.get(var) or frozenset((var,))


def positive(ranges: Ranges, var: Var) -> Ranges:
    """Of a set and its complement, the one without 0."""
    return complement(ranges, var.top) if ranges and ranges[0][0] == 0 else ranges


def ranges_of(atom: In | Masked) -> Ranges | None:
    if isinstance(atom, In):
        return atom.ranges
    run = (atom.mask & -atom.mask) - 1
    free = atom.var.top & ~atom.mask & ~run
    if free.bit_count() > _MOST_MASK_BITS:
        return None
    starts = [atom.value]
    for bit in range(free.bit_length()):
        if free >> bit & 1:
            starts += [start | 1 << bit for start in starts]
    return tuple((start, start + run) for start in starts)
