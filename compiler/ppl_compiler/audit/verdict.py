"""Checks the origin's policies against its own devices and a reply."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import combinations

from ppl_compiler.audit.claims import at_unnamed_sender, claims, is_open
from ppl_compiler.audit.joined import Joined, own_nodes
from ppl_compiler.audit.reply import Reply
from ppl_compiler.audit.request import Request
from ppl_compiler.checks import policies
from ppl_compiler.checks.network import check_network
from ppl_compiler.checks.run import collect, run_checks
from ppl_compiler.model.document import Document
from ppl_compiler.model.fields import WELL_FORMED
from ppl_compiler.model.findings import Finding, Incomplete, Result, Subject, Unchecked
from ppl_compiler.model.policies import Policy
from ppl_compiler.model.report import CONFLICT_CODES, FileReport
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem, Source
from ppl_compiler.model.topology import Link, Place, Topology
from ppl_compiler.readers.ppl.names import Names
from ppl_compiler.readers.ppl.reader import read
from ppl_solvers.formula import negate
from ppl_solvers.points import Points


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
    """The other domain as if all of its named nodes were linked, so that a conflict holds whatever it hides.

    No route passes through a host, so two at which no demand begins need no link.
    """
    topology = network.topology
    linked = {end.node for link in origin.topology.links for end in (link.a, link.b)}
    named = [*origin.topology.nodes, *(far.node for _, far in network.borders())]
    inside = [name for name in dict.fromkeys(named) if name not in network.own and name not in network.hosts & linked]
    demanded = [pattern.items[0] for policy in origin.policies if policy.demands for pattern in policy.patterns]
    sinks = network.hosts.difference(*(first.names if first else network.hosts for first in demanded))
    links = [
        Link(Place(one), Place(other), topology.nodes[one].span)
        for one, other in combinations(inside, 2)
        if not (one in sinks and other in sinks) and other not in network.neighbours[one]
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
    doubts = {policy.id for policy in origin.policies if _open_end(policy, origin, reply)}
    unjudged: dict[Subject, str] = {}
    for subject, reason in _unjudged(origin, network, request, reply, settings):
        unjudged.setdefault(subject, reason)
    for result in check_network(network, settings):
        if isinstance(result, Finding) and result.code == "policy-violation":
            if result.subjects[0].id in doubts:
                continue
        elif isinstance(result, Unchecked) and any(result.subject.id == subject.id for subject in unjudged):
            continue
        yield result
    yield from (Unchecked(subject, reason, undecided=True) for subject, reason in unjudged.items())


def _unjudged(
    origin: Document, network: Joined, request: Request, reply: Reply, settings: Settings
) -> Iterator[tuple[Subject, str]]:
    """What cannot pass on this reply, though no fault is found."""
    if settings.wants("policy-violation"):
        for policy in origin.policies:
            if reason := _open_end(policy, origin, reply) or _out_of_sight(policy, origin):
                yield Subject(policy.id, policy.span), reason
        for assertion in origin.assertions:
            if not at_unnamed_sender(origin, assertion.formula, network.own):
                reason = "it covers senders that a reply leaves out; begin it with `at(…) ->` for your own"
                yield Subject(assertion.id, assertion.span), reason
    points = Points(WELL_FORMED, settings.engine, settings.deadline)
    asked = {name.lower() for name in (*network.own, *(start.node for start in request.starts))}
    for subject, _, pattern, packets, inside in (claim for claim in claims(network) if settings.wants(claim.code)):
        first = pattern.items[0]
        if inside and points.exist(packets, negate(reply.inside)):
            yield subject, "it covers packets that start in the other domain, and the reply is not about all of those"
        elif first and not inside and any(name.lower() not in asked for name in first.names):
            yield subject, f"the request did not ask about packets from {first.text}; make a new request"


def _out_of_sight(policy: Policy, origin: Document) -> str:
    if policy.survive or policy.bandwidth is not None:
        return "a reply tells nothing of spare links or of bandwidth"
    for pattern in policy.patterns if policy.demands or policy.reachable else ():
        first, last = pattern.items[0], pattern.items[-1]
        for end in first, last if last and last.each else None:
            if end and is_open(origin, end):
                return f"{end.text} takes in nodes that a reply leaves out; name those that you mean"
    return ""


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
