"""Places firewalls at a document's checkpoints, and writes their rules."""

from collections.abc import Iterator
from functools import partial

from ppl_compiler.checks.network.analysis import Analysis
from ppl_compiler.checks.network.duties import Duties
from ppl_compiler.checks.network.reachable import wishes
from ppl_compiler.checks.policies.wording import listing
from ppl_compiler.model import fields as f
from ppl_compiler.model.document import Checkpoint, Document
from ppl_compiler.model.findings import Finding, Subject, Unchecked
from ppl_compiler.model.network import Network
from ppl_compiler.model.settings import Settings
from ppl_compiler.synthesis.atomic_flows import AtomicFlows, Choices, Flow, Routes, gathered
from ppl_compiler.synthesis.boxes import Box, boxes_in
from ppl_compiler.synthesis.firewall_text import firewall_tables, is_interface
from ppl_compiler.synthesis.placement import Placer, Requirement
from ppl_compiler.synthesis.result import Design, Target
from ppl_compiler.synthesis.rule_lists import FIELDS, INTERFACES
from ppl_solvers.formula import Var


def design_firewalls(document: Document, target: Target, settings: Settings) -> Design:
    network = Network(document)
    checkpoints = document.checkpoints or _every_free_node(network)
    duties = Duties(network, settings)
    wished = [wish for wish in wishes(network, settings) if not isinstance(wish, Unchecked)]
    analysis = Analysis(network, settings, [*duties.formulas, *(packets for _, packets in wished)])
    flows = AtomicFlows(analysis, {node: _fields(network, node, target) for node in checkpoints}, target != "cisco")

    forbidden = [(each.policy, flows.forbidden_routes(each)) for each in duties.restrictions]
    demanded = [
        (policy, pattern, flows.wanted_routes(policy._replace(patterns=(pattern,)), packets))
        for policy, deliveries in duties.deliveries
        for pattern, packets, _ in deliveries
    ]
    possible = [(policy, flows.wanted_routes(policy, packets)) for policy, packets in wished]

    policies = {policy.id: policy for policy in (*document.policies, *(policy for policy, _ in forbidden))}
    asked = {name: Requirement([], [], []) for name in policies}
    for policy, routes in forbidden:
        asked[policy.id].stopped.extend(dict.fromkeys(flow for route in routes for flow in flows.flows(route)))
    for policy, pattern, starts in demanded:
        asked[policy.id].choices.extend(_needs(analysis, flows, starts, from_anywhere=pattern.items[0] is None))
    for policy, starts in possible:
        some = [flow for _, routes in starts for route in routes for flow in flows.flows(route)]
        asked[policy.id].choices.append(frozenset(some))
        asked[policy.id].welcome.extend(some)

    def boxes(node: str) -> list[list[Box]]:
        return list(map(partial(boxes_in, analysis.sets), flows.atoms(node)))

    placer = Placer(checkpoints, {n: len(flows.atoms(n)) for n in checkpoints}, boxes, asked, settings.deadline)
    if conflicts := placer.conflicts():
        subjects = ([Subject(name, policies[name].span) for name in names] for names in conflicts)
        return Design(document.topology, results=tuple(_conflict(each, asked, target) for each in subjects))
    placement = placer.place()
    versions = (4, 6) if network.ip_packets == f.IS_IP else (4,)
    replies = any(policy.replies for policy in document.policies)
    tables = (t for item in placement.lists.items() for t in firewall_tables(target, *item, versions, replies))
    return Design(document.topology, tuple(tables), placement.cost[1], *placement[1:])


def _every_free_node(network: Network) -> dict[str, Checkpoint]:
    if network.document.translation:  # VEREFOO's files list every place, even if there is none
        return {}
    own = (firewall for firewall in network.document.firewalls if firewall.rules.format != "ppl")
    taken = network.hosts | {binding.place.node for firewall in own for binding in firewall.bindings}
    return {name: Checkpoint(node.span) for name, node in network.topology.nodes.items() if name not in taken}


def _fields(network: Network, node: str, target: Target) -> frozenset[Var]:
    named = target != "cisco" and all(map(is_interface, network.devices[node].box.ports or ()))
    return frozenset(FIELDS).difference(() if named else INTERFACES)


def _needs(analysis: Analysis, flows: AtomicFlows, starts: list[Routes], from_anywhere: bool) -> Iterator[Choices]:
    needs = [flows.needs(sent, [route.steps for route in routes]) for sent, routes in starts]
    if not from_anywhere or not analysis.network.wires:
        yield from dict.fromkeys(choices for each in needs for choices in each)
        return
    # A packet that may enter at several places needs to arrive from only one of them.
    parts = [(c, analysis.sets.exists(some, frozenset({f.IN_PORT}))) for each in needs for c, some in each.items()]
    kinds = {frozenset[Flow](): analysis.graph.union(packets for _, packets in parts)}
    for choices, packets in parts:
        kinds = gathered(p for c, some in kinds.items() for p in ((c | choices, some & packets), (c, some & ~packets)))
    yield from kinds


def _conflict(subjects: list[Subject], asked: dict[str, Requirement], target: Target) -> Finding:
    name = subjects[0].id
    if len(subjects) > 1:
        message = f"no {target} firewalls can meet {listing(subject.id for subject in subjects)} together"
        hint = (
            "their packets look alike at every checkpoint that they pass; add one where they differ, or drop a policy"
        )
        return Finding("policy-conflict", message, tuple(subjects), hint=hint)
    if () in asked[name].stopped:
        message = f"{name} forbids traffic that is delivered without passing a checkpoint"
        hint = "add `define checkpoint NODE;` for a node on its way, or change the firewall that is there"
    else:
        message = f"{name} asks for traffic that is not delivered, whatever firewalls are added"
        hint = "look at the devices on its way; `ppl-compile check` shows where it ends"
    return Finding("unsatisfiable-policy", message, tuple(subjects), hint=hint)
