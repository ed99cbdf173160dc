"""Networks: can a packet loop, fall into a black hole, bypass a firewall or break a policy?"""

from collections.abc import Hashable, Iterator

from ppl_compiler.checks.emit.query import Omission, Query
from ppl_compiler.checks.emit.system import System, Unpruned
from ppl_compiler.checks.network.analysis import Analysis
from ppl_compiler.checks.network.bypass import Bypasses, judging_program
from ppl_compiler.checks.network.demands import DemandCheck
from ppl_compiler.checks.network.duties import Delivery, Duties, Restriction
from ppl_compiler.checks.network.scope import opening
from ppl_compiler.checks.network.violations import Restricted
from ppl_compiler.encodings.graph import UNSETTLED
from ppl_compiler.encodings.reach import Move
from ppl_compiler.model.document import Document
from ppl_compiler.model.lone import LoneFirewall, network_of
from ppl_compiler.model.network import Network
from ppl_compiler.model.policies import Policy
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.topology import Place
from ppl_solvers.formula import Var, all_of, any_of, equals, implies, negate
from ppl_solvers.sets import Set
from ppl_solvers.smtlib import Assertion


def network_queries(document: Document, settings: Settings) -> Iterator[Query | Omission]:
    network, wants = network_of(document), settings.wants
    yield from (Omission(claim.id, "whether this formula holds") for claim in document.assertions)
    yield from (Omission(each.name, "whether this slice overlaps or leaks") for each in document.slices)
    if not any(device.has_table or device.filters for device in network.devices.values()):
        return
    everywhere = [] if isinstance(network, LoneFirewall) or not wants("bypass") else document.firewalls
    programs = [(firewall, judging_program(firewall)) for firewall in everywhere if not firewall.bindings]
    for _, program in programs:
        network.survey.add_program(program)
    duties = Duties(network, settings) if wants("policy-violation", "spoofable-policy") else None
    formulas = [opening(), network.ip_packets, *(duties.formulas if duties else ())]
    analysis = Analysis(network, settings._replace(engine="sat"), formulas)  # these sets keep their formulas
    if document.forwarding or any(firewall.rules.format == "ppl" for firewall in document.firewalls):
        yield from _forwarding(analysis)
    for firewall, program in programs:
        packets, name = analysis.sets.of(all_of(opening(), network.ip_packets)), firewall.rules.name
        reach = Unpruned(
            analysis.graph, analysis.genuine(analysis.starts(packets)), routes=network.open_nodes_can_circle
        )
        system = System(reach, Bypasses(analysis, firewall, program).goal)
        yield _query(f"is a packet delivered that {name} denies?", "firewall", name, "bypass", system)
    if duties:
        yield from (Omission(item.subject.id, item.reason) for item in duties.unchecked)
        for restriction in duties.restrictions:
            yield from _restriction(analysis, restriction)
        for policy, deliveries in duties.deliveries if wants("policy-violation") else ():
            yield from (_delivery(analysis, policy, delivery) for delivery in deliveries)


def _query(asks: str, kind: str, subject: str, code: str, system: System) -> Query:
    return Query(
        asks, subject, (code,), True, system.some_arrive, lambda: _assertions(f"{kind} {subject}", system), system.horn
    )


def _assertions(name: str, system: System, arriving: bool = True) -> list[Assertion]:
    starts = system.unrolled()
    entrance = Var("entrance", len(starts).bit_length() or 1)
    sent = any_of(*(all_of(equals(entrance, number), packets) for number, (packets, _) in enumerate(starts)))
    fates = (implies(equals(entrance, n), then if arriving else negate(then)) for n, (_, then) in enumerate(starts))
    return [Assertion("", sent), Assertion(name, all_of(*fates))]


class _Handover:
    """Remembers whether the packet has just come from a device with a table."""

    def __init__(self, network: Network) -> None:
        self._devices = network.devices

    def arrive(self, state: Hashable, place: Place) -> Hashable:
        return isinstance(state, tuple) and state[1:] == (True,), self._devices[place.node].has_table

    def leave(self, state: Hashable, port: str | None, link: int | None) -> Hashable:
        return state


def _forwarding(analysis: Analysis) -> Iterator[Query]:
    everything, wants = analysis.sets.everything, analysis.settings.wants
    starts = analysis.all_starts
    if wants("loop"):
        system = System(Unpruned(analysis.graph, starts), analysis.ending("loop"), looping=True)
        yield _query("can a packet loop?", "the", "network", "loop", system)
    reach = Unpruned(analysis.graph, starts, _Handover(analysis.network))
    for node in analysis.network.document.forwarding if wants("black-hole") else ():

        def lost(move: Move, node: str = node) -> Set | None:
            fate, handed_over = move.step.fate, move.seen == (True, True)
            here = move.step.node == node and fate.outcome == "black-hole"
            return everything if here and (fate.port is not None or handed_over) else None

        yield _query(f"is a packet lost in a black hole at {node}?", "node", node, "black-hole", System(reach, lost))


def _restriction(analysis: Analysis, restriction: Restriction) -> Iterator[Query | Omission]:
    restricted, policy = Restricted(analysis, restriction), restriction.policy
    entrances = analysis.entrances_of(policy.patterns)
    if not entrances:
        yield Omission(policy.id, "no packet can enter where its paths begin")
        return
    starts, routes = (
        analysis.starts(analysis.sets.of(restriction.packets), entrances),
        analysis.network.open_nodes_can_circle,
    )
    genuine = analysis.genuine(starts)
    for code, sent, how in (("policy-violation", genuine, ""), ("spoofable-policy", starts, ", from any address,")):
        system = System(Unpruned(analysis.graph, sent, restricted.monitor, routes=routes), restricted.goal(True))
        if analysis.settings.wants(code):
            yield _query(f"is a packet{how} delivered against {policy.id}?", "policy", policy.id, code, system)
        if system.some_arrive or genuine == starts:
            break


def _delivery(analysis: Analysis, policy: Policy, delivery: Delivery) -> Query | Omission:
    """Without choices on the way, a packet fails just when it cannot arrive."""
    demand, pattern = DemandCheck(analysis, policy._replace(patterns=(delivery.pattern,)), delivery), delivery.pattern

    def goal(move: Move) -> Set | None:
        outcome = move.step.outcome
        arrives = outcome in UNSETTLED or (outcome == "delivered" and demand.monitor.matches(move.seen))
        return analysis.sets.everything if arrives else None

    reach = Unpruned(analysis.graph, demand.starts, demand.monitor, routes=analysis.network.open_nodes_can_circle)
    system = System(reach, goal)
    obstacles = {
        "no packet can enter where it begins": not demand.entrances,
        "it asks for replies": policy.replies,
        "it may begin anywhere": pattern.items[0] is None and analysis.network.wires,
        "it must hold on every choice that a device makes": system.has_choices,
    }
    if reason := next((reason for reason, holds in obstacles.items() if holds), None):
        return Omission(policy.id, f"whether the devices deliver {pattern.text}, as {reason}")
    asks, name = f"does a packet that {policy.id} demands fail to go {pattern.text}?", f"policy {policy.id}"
    codes = ("policy-violation",)
    return Query(asks, policy.id, codes, True, system.some_fail, lambda: _assertions(name, system, arriving=False))
