"""Gathers nodes and links that several files, or both ends of a link, may report."""

from typing import Literal

from ppl_compiler.model.source import Span
from ppl_compiler.model.topology import Link, Node, Place, Topology
from ppl_compiler.model.values import Addresses


class Builder:
    def __init__(self) -> None:
        self.topology = Topology()
        self._wired: set[frozenset[Place]] = set()

    def node(
        self, name: str, span: Span, kind: Literal["node", "host"] = "node", addresses: tuple[Addresses, ...] = ()
    ) -> None:
        node = self.topology.nodes.setdefault(name, Node(name, span, kind))
        if kind == "host":
            merged = tuple(dict.fromkeys(node.addresses + addresses))
            self.topology.nodes[name] = node._replace(kind=kind, addresses=merged)

    def wire(self, a: Place, b: Place, span: Span) -> None:
        """A link between ports, once however often it is reported."""
        if frozenset((a, b)) not in self._wired:
            self._wired.add(frozenset((a, b)))
            self.node(a.node, span)
            self.node(b.node, span)
            self.topology.links.append(Link(a, b, span))
