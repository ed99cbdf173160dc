"""What is wrong with one policy, one path or the topology, whatever the other policies say."""

from collections.abc import Iterator

from ppl_compiler.checks.policies.conflicts import undecided
from ppl_compiler.checks.policies.questions import Network
from ppl_compiler.checks.policies.wording import listing, no_route_hint
from ppl_compiler.model.findings import Extent, Finding, Incomplete, Result, Subject
from ppl_compiler.model.policies import Nodes, Policy
from ppl_compiler.model.topology import Topology
from ppl_solvers.budget import Undecided


def topology_warnings(topology: Topology) -> Iterator[Finding]:
    neighbours: dict[str, list[str]] = {name: [] for name in topology.nodes}
    for link in topology.links:
        neighbours[link.a.node].append(link.b.node)
        neighbours[link.b.node].append(link.a.node)
        if link.a.node == link.b.node:
            subject = Subject(link.name or link.a.node, link.span)
            yield Finding(
                "self-link", f"this link joins {link.a.node} to itself", (subject,), hint="correct one of its ends"
            )
    parts: list[list[str]] = []
    seen: set[str] = set()
    for name, node in topology.nodes.items():
        if not neighbours[name] and len(neighbours) > 1:
            hint = (
                "attach it with `at NODE`" if node.kind == "host" else f"add `define link <{name}, …>;`, or remove it"
            )
            yield Finding("isolated-node", f"{name} has no link", (Subject(name, node.span),), hint=hint)
        elif name not in seen:
            seen.add(name)
            parts.append(part := [name])
            for member in part:
                part += (new := [other for other in dict.fromkeys(neighbours[member]) if other not in seen])
                seen.update(new)
    parts = sorted((part for part in parts if len(part) > 1), key=len)
    if len(parts) > 1:
        yield Finding(
            "split-topology",
            f"the topology falls into {len(parts)} parts that no link joins",
            tuple(
                Subject(part[0], topology.nodes[part[0]].span, f"in the part with {listing(part)}") for part in parts
            ),
            hint=f"if they are one network, add a link such as `define link <{parts[0][0]}, {parts[-1][0]}>;`",
        )


def impossible_paths(network: Network) -> Iterator[Result]:
    for name, patterns in network.document.paths.items():
        try:
            if pattern := next((pattern for pattern in patterns if not network.has_route(pattern)), None):
                message, hint = f"no route matches {pattern.text} of {name}", no_route_hint(network, pattern.items)
                yield Finding("impossible-path", message, (Subject(name, pattern.span),), hint=hint)
        except Undecided as error:
            yield Incomplete(f"the search for a route of {name} stopped: {error}")


def idle_policies(network: Network) -> Iterator[Result]:
    for policy in network.document.policies:
        try:
            yield from _idle(network, policy)
        except Undecided as error:
            network.settings.deadline.check()
            yield from undecided(policy, "a route that it matches", error)


def _idle(network: Network, policy: Policy) -> Iterator[Finding]:
    subjects = (Subject(policy.id, policy.span),)
    if not network.points.exist(policy.traffic):
        hint = "its conditions contradict each other; `,` means and, so write `||` or `in {…}` for either"
        yield Finding("vacuous-policy", f"{policy.id} applies to no traffic", subjects, hint=hint)
        return
    if policy.demands or not policy.restricts:
        return
    if dead := [pattern for pattern in policy.patterns if not network.has_route(pattern)]:
        message = f"{policy.id} restricts {listing(pattern.text for pattern in dead)}, which no route matches"
        extents = [Extent(pattern.text, "", policy.traffic) for pattern in dead]
        hint = no_route_hint(network, dead[0].items)
        yield Finding("vacuous-policy", message, subjects, hint=hint, extents=lambda: extents)
    for pattern in policy.patterns:
        match pattern.items:
            case (Nodes(port=None) as a, Nodes(port=None) as b) if pattern not in dead:
                if len(a.names) == len(b.names) == 1 and network.graph.hosts.isdisjoint(a.names | b.names):
                    message = f"{policy.id} restricts only the routes that start at {a.text} and end at {b.text}"
                    hint = f"for every route over that link, write <*,{a.text},{b.text},*>"
                    yield Finding("suspicious-match", message, subjects, hint=hint)
