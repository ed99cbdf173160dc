"""The routes that a policy demands: one for each pattern and pair of ends, each with its own traffic."""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import NamedTuple

from ppl_compiler.model.fields import FAMILIES
from ppl_compiler.model.policies import Nodes, Pattern, Policy
from ppl_compiler.model.topology import Topology
from ppl_solvers.formula import TRUE, Formula, all_of, any_of, within
from ppl_solvers.ranges import Ranges


class Demand(NamedTuple):
    policy: Policy
    pattern: Pattern
    """With one member in place of a zone at either end."""
    traffic: Formula

    @property
    def ends(self) -> tuple[str, str]:
        first, last = self.pattern.items[0], self.pattern.items[-1]
        return first.text if first else "*", last.text if last else "*"


class End(NamedTuple):
    item: Nodes | None
    packets: Formula = TRUE
    """Those with its addresses."""


class Demands:
    """`Demands(topology, exists).of(policy)`, where `exists` says whether any traffic point satisfies a formula."""

    def __init__(self, topology: Topology, exists: Callable[[Formula], bool]) -> None:
        self._exists = exists
        self._order = {name: index for index, name in enumerate(topology.nodes)}
        owned = topology.owned_addresses()
        self._addresses = {
            side: {host: addressed(by_version, side) for host, by_version in owned.items()} for side in ("src", "dst")
        }

    def of(self, policy: Policy) -> Iterator[Demand]:
        for pattern in policy.patterns if policy.demands else ():
            sources, destinations = self.ends(policy, pattern)
            if len(pattern.items) == 1:
                yield from (Demand(policy, _with_items(pattern, (end.item,)), policy.traffic) for end in sources)
                continue
            zoned = is_zoned(pattern)
            for (source, sent), (destination, received) in product(sources, destinations):
                if not (zoned and source and destination and source.names == destination.names):
                    yield Demand(
                        policy, with_ends(pattern, source, destination), all_of(policy.traffic, sent, received)
                    )

    def ends(self, policy: Policy, pattern: Pattern) -> tuple[list[End], list[End]]:
        return self._ends(policy, pattern.items[0], "src"), self._ends(policy, pattern.items[-1], "dst")

    def _ends(self, policy: Policy, item: Nodes | None, side: str) -> list[End]:
        """Where the policy names no address of any of them, it is taken as written."""
        if item is None or (len(item.names) != 1 and not item.each):
            return [End(item)]
        names = sorted(item.names, key=self._order.__getitem__)
        ends = {name: Nodes(frozenset({name}), name) if item.each else item for name in names}
        addresses = self._addresses[side]
        fitting = {
            name for name in names if name in addresses and self._exists(all_of(policy.traffic, addresses[name]))
        }
        if not fitting:
            return [End(end) for end in ends.values()]
        return [End(ends[n], addresses.get(n, TRUE)) for n in names if n in fitting or n not in addresses]


def is_zoned(pattern: Pattern) -> bool:
    """Whether it makes a demand for each pair of ends."""
    first, last = pattern.items[0], pattern.items[-1]
    return len(pattern.items) > 1 and bool((first and first.each) or (last and last.each))


def with_ends(pattern: Pattern, source: Nodes | None, destination: Nodes | None) -> Pattern:
    return _with_items(pattern, (source, *pattern.items[1:-1], destination))


def addressed(by_version: Mapping[int, Ranges], side: str) -> Formula:
    """The packets whose "src" or "dst" is one of the addresses."""
    families = ((FAMILIES[version], ranges) for version, ranges in by_version.items())
    return any_of(*(all_of(family.test, within(getattr(family, side), ranges)) for family, ranges in families))


def _with_items(pattern: Pattern, items: tuple[Nodes | None, ...]) -> Pattern:
    if items == pattern.items:
        return pattern
    return pattern._replace(items=items, text="<" + ",".join(item.text if item else "*" for item in items) + ">")
