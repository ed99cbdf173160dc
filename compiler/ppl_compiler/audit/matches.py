"""Sets of packets in messages, as numbered tests.

A test looks at one field, and names for each group of its values the test that the rest of the packet must pass.
The spelling depends on the set alone, not on the rules that it came from, so it betrays nothing of them.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

from ppl_compiler.audit.records import index_from
from ppl_compiler.model import fields as f
from ppl_compiler.model.values import ADDRESS_BITS, parse_address, parse_number, show_value
from ppl_solvers.describe import branches_of
from ppl_solvers.formula import FALSE, TRUE, Formula, Var, all_of, any_of, masked, within
from ppl_solvers.ranges import Ranges, merge
from ppl_solvers.sets import Set, Sets

Record: TypeAlias = dict[str, Any]
Reference: TypeAlias = int | bool
"""A test's number, or true for all packets and false for none."""
FIELDS = {var.name: var for var in f.FIELDS}
_MOST_FREE_BITS = 12  # a mask with more is too many ranges


def value_text(var: Var, value: int) -> str:
    return str(show_value(var, value) if f.FIELDS[var].notation == "address" else value)


def value_from(var: Var, text: str) -> int:
    if not isinstance(text, str):
        raise TypeError
    if f.FIELDS[var].notation != "address":
        return parse_number(text, var.top)
    version, value = parse_address(text)
    if ADDRESS_BITS[version] != var.width:
        raise ValueError(f"{var.name} has an address of the other IP version")
    return value


def ranges_text(var: Var, ranges: Ranges) -> list[str]:
    return ["-".join(value_text(var, bound) for bound in dict.fromkeys(bounds)) for bounds in ranges]


def ranges_from(var: Var, texts: Iterable[str]) -> Ranges:
    ranges = [(value_from(var, ends[0]), value_from(var, ends[-1])) for ends in (str.split(t, "-", 1) for t in texts)]
    if any(low > high for low, high in ranges):
        raise ValueError("a range is empty")
    return merge(ranges)


class MatchWriter:
    def __init__(self, sets: Sets) -> None:
        self.records: list[Record] = []
        self._sets = sets
        self._numbers: dict[Set, int] = {}

    def add(self, packets: Set) -> Reference:
        level = packets.node_var()
        if level is None:
            return packets.satisfiable()
        if packets not in self._numbers:
            var = self._sets.owners[level]
            branches = branches_of(self._sets, packets, var).items()
            spelled = sorted(((self._values(var, values), rest) for rest, values in branches), key=lambda case: case[0])
            cases = [[values, self.add(rest)] for values, rest in spelled]
            self._numbers[packets] = len(self.records)
            self.records.append({"test": len(self.records), "field": var.name, "cases": cases})
        return self._numbers[packets]

    def _values(self, var: Var, values: Set) -> list[str]:
        cubes = [] if self._sets.classes(var) else sorted(self._sets.cubes(values, var))
        if any((var.top & ~(mask | mask - 1)).bit_count() > _MOST_FREE_BITS for _, mask in cubes):
            return [f"{value_text(var, value)}/{value_text(var, mask)}" for value, mask in cubes]
        return ranges_text(var, self._sets.values(values, var))


class MatchReader:
    def __init__(self) -> None:
        self._tests: list[tuple[Formula, int]] = []
        """Each with the length of its longest chain."""

    def add(self, record: Record) -> None:
        var, cases, depth = FIELDS[record["field"]], [], 0
        for texts, reference in record["cases"]:
            pairs = (str.split(text, "/", 1) for text in texts if "/" in text)
            masks = [masked(var, value_from(var, value), value_from(var, mask)) for value, mask in pairs]
            values = any_of(within(var, ranges_from(var, (text for text in texts if "/" not in text))), *masks)
            cases.append(all_of(values, self.get(reference)))
            depth = max(depth, 0 if isinstance(reference, bool) else self._tests[reference][1])
        if record["test"] != len(self._tests) or depth >= len(FIELDS):
            raise ValueError("the tests are out of order or nested too deep")
        self._tests.append((any_of(*cases), depth + 1))

    def get(self, reference: object) -> Formula:
        if isinstance(reference, bool):
            return TRUE if reference else FALSE
        return self._tests[index_from(reference, len(self._tests))][0]
