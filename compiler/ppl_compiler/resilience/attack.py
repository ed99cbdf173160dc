"""Removes nodes or links one at a time, and measures how well the rest hangs together."""

from collections.abc import Iterator, Mapping
from random import Random
from typing import Literal, NamedTuple

from ppl_compiler.model.topology import Topology
from ppl_compiler.resilience.centrality import Centrality, Remains, ranked
from ppl_solvers.budget import NEVER, Deadline

Coupling = Literal["high-high", "high-low", "random"]
MOST_CRITICAL = 5


class Attack(NamedTuple):
    by: Centrality | Literal["random"]
    of: Literal["nodes", "links"] = "nodes"
    recalculate: bool = False
    reverse: bool = False
    seed: int = 0
    coupling: Coupling | None = None
    cascade: bool = False

    @property
    def centrality(self) -> Centrality:
        """What couples nodes and names the critical ones, for which a random attack has no measure of its own."""
        return "betweenness" if self.by == "random" else self.by


class Curve(NamedTuple):
    attack: Attack
    attr: tuple[float, ...]
    """Average two-terminal reliability. Entry i is the value after i removals."""
    coupled_attr: tuple[float, ...]
    """The same for the coupled network, if there is one."""
    order: tuple[str, ...]
    critical: tuple[tuple[str, float], ...]
    """The most central parts of the whole network, each with the reliability that its loss alone leaves."""


def run_attack(
    topology: Topology, attack: Attack, coupled: Topology | None = None, deadline: Deadline = NEVER
) -> Curve:
    """Each topology has two nodes or more, and a coupled one as many as the first."""
    partners = _partners(topology, coupled, attack) if coupled else []
    target = _Target(topology, attack, coupled, partners)
    scores = target.scores()
    order, points = [], [target.reliabilities()]
    for part in _victims(target, scores, attack):
        deadline.check()
        target.remove(part)
        order.append(part)
        points.append(target.reliabilities())
    names = list(topology.nodes) if attack.of == "nodes" else [k.name or f"{k.a} -- {k.b}" for k in topology.links]
    critical = []
    for part in ranked(scores)[:MOST_CRITICAL]:
        alone = _Target(topology, attack, coupled, partners)
        alone.remove(part)
        critical.append((names[part], alone.reliabilities()[0]))
    attr, *others = zip(*points, strict=True)
    return Curve(attack, attr, others[0] if others else (), tuple(names[part] for part in order), tuple(critical))


class _Target:
    """The attacked network, and the one whose nodes live and die with their partners in it."""

    def __init__(self, topology: Topology, attack: Attack, coupled: Topology | None, partners: list[int]) -> None:
        self.attack, self.partners = attack, partners
        self.networks = [Remains(each) for each in (topology, coupled) if each]
        self._partner_of = {other: node for node, other in enumerate(partners)}

    def scores(self) -> Mapping[int, float]:
        first = self.networks[0]
        return (first.node_scores if self.attack.of == "nodes" else first.link_scores)(self.attack.centrality)

    def reliabilities(self) -> list[float]:
        return [network.reliability() for network in self.networks]

    def remove(self, part: int) -> None:
        if self.attack.of == "links":
            self.networks[0].remove_link(part)
        else:
            self._fail([part])
        while self.attack.cascade and (stranded := self._stranded()):
            self._fail(stranded)

    def _fail(self, nodes: list[int]) -> None:
        self.networks[0].graph.remove_nodes_from(nodes)
        for other in self.networks[1:]:
            other.graph.remove_nodes_from([self.partners[node] for node in nodes])

    def _stranded(self) -> list[int]:
        """The nodes outside the largest part of the first network; if none, those whose partners are in the second."""
        first, second = map(_outside_largest, self.networks)
        return first or [self._partner_of[node] for node in second]


def _outside_largest(network: Remains) -> list[int]:
    parts = sorted(network.parts(), key=lambda part: (-len(part), min(part)))
    return [node for part in parts[1:] for node in part]


def _victims(target: _Target, scores: Mapping[int, float], attack: Attack) -> Iterator[int]:
    if attack.by == "random":
        shuffled = Random(attack.seed).sample(sorted(scores), len(scores))
        yield from reversed(shuffled) if attack.reverse else shuffled
    elif not attack.recalculate:
        yield from ranked(scores, attack.reverse)
    else:
        left = set(scores)
        while scores:
            victim = ranked(scores, attack.reverse)[0]
            left.remove(victim)
            yield victim
            scores = target.scores()
        yield from sorted(left)  # a cascade has taken them already


def _partners(topology: Topology, coupled: Topology, attack: Attack) -> list[int]:
    """For each node, the one of the coupled network that it depends on."""
    size = len(topology.nodes)
    if attack.coupling == "random":
        return Random(f"coupling {attack.seed}").sample(range(size), size)
    ours, theirs = (ranked(Remains(each).node_scores(attack.centrality)) for each in (topology, coupled))
    pairs = zip(ours, theirs if attack.coupling == "high-high" else reversed(theirs), strict=True)
    return [other for _, other in sorted(pairs)]
