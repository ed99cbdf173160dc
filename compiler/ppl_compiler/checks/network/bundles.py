"""Folds the demands between two zones into a few bundles, so that one search of the network serves each.

A bundle's pattern has many nodes at each end. That is exact where the place at which a trace starts or ends shows which
of them it matched. `SENDER` and `RECEIVER` carry those places into sets of packets.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

from ppl_compiler.checks.network.analysis import Found, receiver_numbers, sender_numbers
from ppl_compiler.model.fields import RECEIVER, SENDER
from ppl_compiler.model.network import Entrance, Network
from ppl_compiler.model.policies import Nodes, Pattern, Policy
from ppl_compiler.model.routes import Demands, End, with_ends
from ppl_solvers.formula import TRUE, Formula, Var, all_of, any_of, negate, one_of
from ppl_solvers.sets import Set, Sets


class Side(NamedTuple):
    """The sources or the destinations of a bundle."""

    item: Nodes | None
    ends: Sequence[End]
    tags: Sequence[Formula] = (TRUE,)
    """For each end, the values of `SENDER` or `RECEIVER` that stand for it."""
    at: dict[str, int] = {}  # noqa: RUF012
    """Of several ends, the index of the one that a trace matches by starting or ending at a node."""

    @property
    def packets(self) -> Formula:
        return any_of(*(all_of(tag, end.packets) for tag, end in zip(self.tags, self.ends, strict=True)))


class Bundle:
    def __init__(self, network: Network, written: Pattern, sources: Side, destinations: Side) -> None:
        self._network, self._written, self.sources, self.destinations = network, written, sources, destinations
        self.pattern = with_ends(written, sources.item, destinations.item)

    @cached_property
    def packets(self) -> Formula:
        """The addresses and tags of its demands. No node has a demand to itself."""
        sources, destinations = self.sources, self.destinations
        receiving = {
            end.item.names: tag for end, tag in zip(destinations.ends, destinations.tags, strict=True) if end.item
        }
        to_itself = (
            all_of(tag, receiving[end.item.names])
            for end, tag in zip(sources.ends, sources.tags, strict=True)
            if end.item and end.item.names in receiving
        )
        return all_of(sources.packets, destinations.packets, negate(any_of(*to_itself)))

    def received_at(self, node: str) -> Formula:
        """The packets whose demand a matching trace meets by ending at this node."""
        return self.destinations.tags[self.destinations.at.get(node, 0)]

    def split(self, sets: Sets, found: Found) -> Iterator[tuple[Pattern, Found]]:
        """Each demand that has some of the packets, with those."""
        names, at = list(self._network.devices), self.destinations.at
        parts: dict[tuple[int, int], list[tuple[Entrance, Set]]] = {}
        for entrance, packets in found:
            source = self.sources.at.get(entrance.place.node, 0)
            ranges = sets.values(packets, RECEIVER) if at else ((0, 0),)
            numbers = {at.get(names[n], 0): n for low, high in ranges for n in range(low, high + 1)}
            for destination, number in numbers.items():
                part = sets.before(packets, frozenset({(RECEIVER, number)}))
                parts.setdefault((source, destination), []).append((entrance, part))
        for (source, destination), some in sorted(parts.items()):
            yield (
                with_ends(self._written, self.sources.ends[source].item, self.destinations.ends[destination].item),
                some,
            )


class Bundler:
    def __init__(self, network: Network, demands: Demands) -> None:
        self._network, self._demands = network, demands

    def of(self, policy: Policy, pattern: Pattern) -> Iterator[Bundle]:
        """Needs a pattern that `is_zoned`."""
        sources, destinations = self._demands.ends(policy, pattern)
        sides = self._sides(pattern.items[0], sources, SENDER), self._sides(pattern.items[-1], destinations, RECEIVER)
        return (Bundle(self._network, pattern, *pair) for pair in product(*sides))

    def _sides(self, zone: Nodes | None, ends: Sequence[End], tag: Var) -> Iterator[Side]:
        """Hosts make one side and nodes another. An end stands alone where its traces may be taken for another's."""
        network = self._network
        groups: dict[object, list[End]] = {}
        for end in ends:
            nodes = self._around(end) if zone and zone.each else []
            plain = all(len(network.neighbours[host]) == 1 for host in nodes[1:]) and self._numbers(tag, nodes)
            groups.setdefault(nodes[0] in network.hosts if plain else end, []).append(end)
        for group in groups.values():
            if zone is None or len(group) == 1:
                yield Side(group[0].item, group)
                continue
            around = [self._around(end) for end in group]
            item = Nodes(frozenset(nodes[0] for nodes in around), zone.text)
            tags = [one_of(tag, self._numbers(tag, nodes)) for nodes in around]
            yield Side(item, group, tags, {node: index for index, nodes in enumerate(around) for node in nodes})

    def _around(self, end: End) -> list[str]:
        """A zone's member, and the hosts that a pattern may leave off there."""
        assert end.item
        (name,), hosts = end.item.names, self._network.hosts
        return [name, *(other for other in self._network.neighbours[name] if other in hosts and name not in hosts)]

    def _numbers(self, tag: Var, nodes: Sequence[str]) -> list[int]:
        return [number for node in nodes for number in self._by_node[tag].get(node, ())]

    @cached_property
    def _by_node(self) -> dict[Var, dict[str, list[int]]]:
        senders: dict[str, list[int]] = {}
        for place, number in sender_numbers(self._network).items():
            senders.setdefault(place.node, []).append(number)
        return {SENDER: senders, RECEIVER: {name: [number] for name, number in receiver_numbers(self._network).items()}}
