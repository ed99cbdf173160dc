"""Gives switches the ports that flows need: one for each end of a link, and edge ports where routes begin and end."""

from itertools import count

from ppl_compiler.model.document import Document
from ppl_compiler.model.topology import Place, Topology


class Wiring:
    def __init__(self, document: Document) -> None:
        given = document.topology
        self._nodes = given.nodes
        self.ports = {name: list(node.ports or ()) for name, node in given.nodes.items() if node.kind != "host"}
        wired = {end for link in given.links for end in (link.a, link.b)}
        ends = (item for policy in document.policies for pattern in policy.patterns for item in pattern.items if item)
        named = [Place(min(item.names), item.port) for item in ends if item.port]
        for node, port in [*(end for link in given.links for end in (link.a, link.b)), *named]:
            if node in self.ports and port is not None and port not in self.ports[node]:
                self.ports[node].append(port)
        self.edges = {node: [p for p in ports if Place(node, p) not in wired] for node, ports in self.ports.items()}
        self.links = [link._replace(a=self._numbered(link.a), b=self._numbered(link.b)) for link in given.links]
        self.hosts: dict[str, list[tuple[str, int]]] = {node: [] for node in self.ports}
        """The hosts at each switch, each with its link."""
        for index, link in enumerate(self.links):
            for near, far in (link.a, link.b), (link.b, link.a):
                if near.node in self.ports and far.node not in self.ports:
                    self.hosts[near.node].append((far.node, index))

    def _numbered(self, end: Place) -> Place:
        return end if end.port is not None or end.node not in self.ports else Place(end.node, self._add(end.node))

    def _add(self, node: str) -> str:
        self.ports[node].append(next(port for port in map(str, count(1)) if port not in self.ports[node]))
        return self.ports[node][-1]

    def edge(self, node: str) -> str:
        """An edge port, which is added if there is none."""
        if not self.edges[node]:
            self.edges[node].append(self._add(node))
        return self.edges[node][0]

    def port(self, node: str, link: int) -> str | None:
        ends = self.links[link]
        return ends.a.port if ends.a.node == node else ends.b.port

    def topology(self) -> Topology:
        listed = {
            name: node._replace(ports=tuple(self.ports[name]))
            for name, node in self._nodes.items()
            if self.edges.get(name) or (node.ports and name in self.ports)
        }
        return Topology(self._nodes | listed, self.links)
