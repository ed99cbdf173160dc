"""Checks the origin's policies against its own devices and a reply."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import combinations

from ppl_compiler.audit.joined import Joined, own_nodes
from ppl_compiler.audit.reply import Reply
from ppl_compiler.audit.request import Request
from ppl_compiler.checks import policies
from ppl_compiler.checks.network import check_network
from ppl_compiler.checks.run import collect, run_checks
from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import Finding, Incomplete, Result, Subject, Unchecked
from ppl_compiler.model.policies import Policy
from ppl_compiler.model.report import CONFLICT_CODES, FileReport
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem, Source
from ppl_compiler.model.topology import Link, Place, Topology
from ppl_compiler.readers.ppl.names import Names
from ppl_compiler.readers.ppl.reader import read


def judge(
    origin: Document, request: Request, reply: Reply, also_own: Collection[str], settings: Settings
) -> FileReport:
    own = own_nodes(origin, also_own)
    spellings = {name.lower(): name for name in origin.topology.nodes}
    starts = [Place(spellings[node.lower()], port) for node, port in request.starts if node.lower() in spellings]
    network = Joined(_with_devices(origin, own, reply), own, reply, starts)
    network.written = _any_inside(origin, network)
    report = collect(origin.source.path, _results(origin, network, request, reply, settings), settings)
    names = (*(policy.id for policy in origin.policies), *(claim.id for claim in origin.assertions), "default")
    return report._replace(policies=names, topology=network.topology, labels=origin.vocabulary.labels)


def _with_devices(origin: Document, own: frozenset[str], reply: Reply) -> Document:
    """The document with the reply's devices declared, so that `!N` and `hosts` take them in."""
    assert isinstance(origin.names, Names)
    lines = []
    for key, (name, span, kind, *_) in ((key, device.node) for key, device in reply.devices.items()):
        declared = origin.names.places.declared.get(key)
        if declared and (declared.name in own or declared.name not in origin.topology.nodes):
            message = f"the reply describes {name}, which is this domain's own {declared.kind} ({declared.span})"
            raise BadInput(Problem(span, message, "the two domains need different names"))
        if key in origin.names.addresses.declared and not declared:
            kind = "node"  # or the address set would clash with it
        if not declared:
            lines.append(f'define {kind} "{name}";')
    source = origin.source
    if not lines:
        return origin
    return read(Source(source.path, "\n".join([source.text, *lines])))


def _any_inside(origin: Document, network: Joined) -> Document:
    """The other domain as if all of its named nodes were linked, so that a conflict holds whatever it hides."""
    topology = network.topology
    linked = {end.node for link in origin.topology.links for end in (link.a, link.b)}
    named = [*origin.topology.nodes, *(far.node for _, far in network.borders())]
    inside = [name for name in dict.fromkeys(named) if name not in network.own and name not in network.hosts & linked]
    links = [
        Link(Place(one), Place(other), topology.nodes[one].span)
        for one, other in combinations(inside, 2)
        if other not in network.neighbours[one]
    ]
    return replace(network.document, topology=Topology(topology.nodes, topology.links + links))


def _results(origin: Document, network: Joined, request: Request, reply: Reply, settings: Settings) -> Iterator[Result]:
    conflicts = settings.codes & CONFLICT_CODES
    if conflicts and len(origin.policies) > 1:
        found = policies.check(network.written, settings._replace(codes=conflicts))
        yield from (r for r in found if not isinstance(r, Finding) or r.code in conflicts - {"unsatisfiable-policy"})
    for rules in origin.rule_sets:
        report = run_checks(rules, settings)
        yield from report.findings
        yield from report.unchecked
        yield from map(Incomplete, report.limits)
    doubts = {policy.id: reason for policy in origin.policies if (reason := _open_end(policy, origin, reply))}
    everywhere = {firewall.span for firewall in origin.firewalls if not firewall.bindings}
    lines = {(span.file, span.line) for span in everywhere}
    for result in check_network(network, settings):
        if isinstance(result, Unchecked) and (result.subject.span.file, result.subject.span.line) in lines:
            yield result._replace(undecided=not reply.whole)
        elif not (
            isinstance(result, Finding) and result.code == "policy-violation" and result.subjects[0].id in doubts
        ):
            yield result
    for policy in origin.policies if settings.wants("policy-violation") else ():
        subject = Subject(policy.id, policy.span)
        if policy.id in doubts:
            yield Unchecked(subject, doubts[policy.id], undecided=True)
        if policy.survive or policy.bandwidth is not None:
            yield Unchecked(subject, "a reply tells nothing of spare links or of bandwidth", undecided=True)
        if policy.restricts and any(pattern.items[0] is None for pattern in policy.patterns) and not request.anywhere:
            yield Unchecked(subject, "packets that start in the other domain count only where a path names their start")


def _open_end(policy: Policy, origin: Document, reply: Reply) -> str:
    """A demand covers the addresses of the hosts at its ends, so they must be known."""
    ends = (item for pattern in policy.patterns if policy.demands for item in (pattern.items[0], pattern.items[-1]))
    linked = {end.node for link in origin.topology.links for end in (link.a, link.b)}
    for name in sorted(name for item in ends if item for name in item.names):
        node, reported = origin.topology.nodes[name], reply.devices.get(name.lower())
        unheard = node.kind == "host" and name not in linked
        if not node.addresses and (not reported.whole if reported else unheard):
            return f"the reply does not give all addresses of {name}; write them in `define host`"
    return ""
