"""Nodes, hosts and links. Names here are spelled as declared, so they compare exactly."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ppl_compiler.model.source import Span
from ppl_compiler.model.values import Addresses
from ppl_solvers.ranges import Ranges, complement, intersect, merge


class Node(NamedTuple):
    name: str
    span: Span
    kind: Literal["node", "middlebox", "host"] = "node"
    addresses: tuple[Addresses, ...] = ()
    """A host's prefixes."""
    ports: tuple[str, ...] | None = None
    """What `define ports` says, if anything."""


class Place(NamedTuple):
    node: str
    port: str | None = None

    def __str__(self) -> str:
        return self.node if self.port is None else f"{self.node}:{self.port}"


class Link(NamedTuple):
    """Works in both directions. A host's `at` is a link too."""

    a: Place
    b: Place
    span: Span
    name: str = ""
    bandwidth: int | None = None
    """Bits per second in each direction; None is unlimited."""
    delay: int | None = None
    """Nanoseconds, as is `jitter`; None where the link does not say."""
    jitter: int | None = None
    tunnel: bool = False
    """Whether the `OVERLAY` fields cross it."""


@dataclass
class Topology:
    """Elsewhere a link is known by its index in `links`, as two may join the same nodes."""

    nodes: dict[str, Node] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)

    def is_host(self, name: str) -> bool:
        return self.nodes[name].kind == "host"

    def owned_addresses(self) -> dict[str, dict[int, Ranges]]:
        """For each host with addresses, by IP version: those for which no other host has a longer prefix."""
        claims = sorted(
            (prefix.version, prefix.value, -prefix.last, node.name)
            for node in self.nodes.values()
            for prefix in node.addresses
        )
        owned: dict[str, dict[int, Ranges]] = {}
        for index, (version, first, negated_last, name) in enumerate(claims):
            last, inner = -negated_last, []
            for later in range(index + 1, len(claims)):
                other_version, low, negated_high, _ = claims[later]
                if other_version != version or low > last:
                    break
                if (low, negated_high) != (first, negated_last):
                    inner.append((low, -negated_high))
            ranges = intersect(((first, last),), complement(merge(inner), last))
            by_version = owned.setdefault(name, {})
            by_version[version] = merge(by_version.get(version, ()) + ranges)
        return owned
