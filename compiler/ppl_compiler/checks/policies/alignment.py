"""Restates two documents over one topology and one vocabulary, so that their routes and traffic compare."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from ppl_compiler.model.document import Document
from ppl_compiler.model.policies import OverLink, Pattern, Policy, Waypoint
from ppl_compiler.model.topology import Link, Topology
from ppl_compiler.model.vocabulary import OTHER, USER, Vocabulary
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import TRUE, Atom, Formula, Maybe, holds, one_of, rewrite

_LinkKey = tuple[frozenset[str], int]


def align(old: Document, new: Document) -> Iterator[Document]:
    """A link that only the other has becomes a policy that denies it."""
    nodes = old.topology.nodes | new.topology.nodes
    for name, node in old.topology.nodes.items():
        if node.kind != nodes[name].kind:
            raise Undecided(f"{name} is a {node.kind} in one file and a {nodes[name].kind} in the other")
    links, vocabulary = _keyed(old.topology) | _keyed(new.topology), _joined(old.vocabulary, new.vocabulary)
    numbers = {key: number for number, key in enumerate(links)}
    for document in (old, new):
        own = _keyed(document.topology)
        renumbered = [numbers[key] for key in own]
        policies = [_restated(policy, renumbered, document.vocabulary, vocabulary) for policy in document.policies]
        for key, link in links.items():
            if key not in own:
                name = link.name or f"{link.a} -- {link.b}"
                over = Pattern((None,), name, link.span, OverLink(numbers[key], name))
                policies.append(Policy(f"link {name}", link.span, "", None, (over,), TRUE, deny=True))
        topology = Topology(nodes | document.topology.nodes, list((links | own).values()))
        yield replace(document, topology=topology, vocabulary=vocabulary, policies=policies, paths={})


def _keyed(topology: Topology) -> dict[_LinkKey, Link]:
    """Each link under its ends and its place among the links between them."""
    counts: Counter[frozenset[str]] = Counter()
    keyed = {}
    for link in topology.links:
        ends = frozenset({str(link.a), str(link.b)})
        keyed[ends, counts[ends]] = link if str(link.a) < str(link.b) else link._replace(a=link.b, b=link.a)
        counts[ends] += 1
    return keyed


def _joined(old: Vocabulary, new: Vocabulary) -> Vocabulary:
    labels = old.labels | new.labels
    for var in old.labels.keys() & new.labels.keys():
        labels[var] = tuple(dict.fromkeys(old.labels[var] + new.labels[var]))
        if var != USER and set(old.labels[var]) != set(new.labels[var]):
            raise Undecided(f"the two files give {var.name} different values")
    if len({var.name for var in labels}) < len(labels):
        raise Undecided("the two files give a class different values")
    tied = old.ties.keys() | old.shared_ties.keys()
    if (old.ties, old.shared_ties) != (new.ties, new.shared_ties) or any(old.labels[v] != new.labels[v] for v in tied):
        raise Undecided("the two files differ in what `define traffic` ties to headers")
    return replace(old, labels=labels)


def _restated(policy: Policy, links: list[int], own: Vocabulary, joined: Vocabulary) -> Policy:
    def relabel(atom: Atom, _: bool) -> Formula:
        if isinstance(atom, Maybe) or own.labels.get(atom.var) is None:
            return atom
        named = {label: holds(atom, {atom.var: value}) for value, label in enumerate(own.labels[atom.var])}
        labels = enumerate(joined.labels[atom.var])
        return one_of(atom.var, (value for value, label in labels if named.get(label, named.get(OTHER))))

    def move(part: Waypoint) -> Waypoint:
        return part._replace(link=links[part.link]) if isinstance(part, OverLink) else part

    return policy._replace(
        traffic=rewrite(policy.traffic, relabel),
        patterns=tuple(p._replace(over=p.over and p.over._replace(link=links[p.over.link])) for p in policy.patterns),
        waypoints=tuple(tuple(map(move, stops)) for stops in policy.waypoints),
        avoid=tuple(map(move, policy.avoid)),
    )
