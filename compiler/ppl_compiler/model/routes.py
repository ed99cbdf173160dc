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
            first, last = pattern.items[0], pattern.items[-1]
            sources, destinations = self._ends(policy, first, "src"), self._ends(policy, last, "dst")
            if len(pattern.items) == 1:
                for end, _ in sources:
                    yield Demand(policy, _with_items(pattern, (end,)), policy.traffic)
                continue
            zoned = bool((first and first.each) or (last and last.each))
            for (source, sent), (destination, received) in product(sources, destinations):
                if not (zoned and source and destination and source.names == destination.names):
                    items = (source, *pattern.items[1:-1], destination)
                    yield Demand(policy, _with_items(pattern, items), all_of(policy.traffic, sent, received))

    def _ends(self, policy: Policy, item: Nodes | None, side: str) -> list[tuple[Nodes | None, Formula]]:
        """Each end with its addresses. Where the policy names no address of any of them, it is taken as written."""
        if item is None or (len(item.names) != 1 and not item.each):
            return [(item, TRUE)]
        names = sorted(item.names, key=self._order.__getitem__)
        ends = {name: Nodes(frozenset({name}), name) if item.each else item for name in names}
        addresses = self._addresses[side]
        fitting = {
            name for name in names if name in addresses and self._exists(all_of(policy.traffic, addresses[name]))
        }
        if not fitting:
            return [(end, TRUE) for end in ends.values()]
        return [(ends[name], addresses.get(name, TRUE)) for name in names if name in fitting or name not in addresses]


def addressed(by_version: Mapping[int, Ranges], side: str) -> Formula:
    """The packets whose "src" or "dst" is one of the addresses."""
    families = ((FAMILIES[version], ranges) for version, ranges in by_version.items())
    return any_of(*(all_of(family.test, within(getattr(family, side), ranges)) for family, ranges in families))


def _with_items(pattern: Pattern, items: tuple[Nodes | None, ...]) -> Pattern:
    if items == pattern.items:
        return pattern
    return pattern._replace(items=items, text="<" + ",".join(item.text if item else "*" for item in items) + ">")
