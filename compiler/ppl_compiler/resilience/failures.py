"""All that a few failures can break: each demand's routes, and what the devices do with packets."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

from ppl_compiler.checks.network.analysis import Analysis, Check, Found
from ppl_compiler.checks.network.bypass import Bypasses, bypass_check, judging_program
from ppl_compiler.checks.network.ctl import assertion_check
from ppl_compiler.checks.network.duties import Duties, Restriction
from ppl_compiler.checks.network.loops import loops
from ppl_compiler.checks.network.reachable import reachable_check, wishes
from ppl_compiler.checks.network.reactions import Packets, Parts
from ppl_compiler.checks.network.scenarios import Concern, Scenarios
from ppl_compiler.checks.network.survival import demand_concern, ends_of, has_devices
from ppl_compiler.checks.network.violations import Restricted
from ppl_compiler.encodings.graph import UNSETTLED
from ppl_compiler.encodings.reach import BLIND, Goal, Monitor, Reach
from ppl_compiler.model.document import Document, Firewall
from ppl_compiler.model.findings import Finding, Result, Unchecked
from ppl_compiler.model.network import Network
from ppl_compiler.model.policies import Policy
from ppl_compiler.model.settings import Settings
from ppl_solvers.formula import Formula


def opened_faults(document: Document, most: int, of: Parts, settings: Settings) -> Iterator[Result]:
    """The loops, bypasses and violations that up to `most` failures open."""
    network = Network(document)
    if not has_devices(network):
        return
    concerns = []
    if settings.wants("policy-violation"):
        duties = Duties(network, settings)
        yield from duties.unchecked
        concerns += [demand_concern(network, policy, each) for policy, its in duties.deliveries for each in its]
        concerns += map(_restriction_concern, duties.restrictions)
        for wish in wishes(network, settings):
            if isinstance(wish, Unchecked):
                yield wish
            else:
                concerns.append(_reachable_concern(network, *wish, settings))
        for assertion in document.assertions:
            check = assertion_check(_with_only(network, assertions=[assertion]), settings)
            concerns.append(Concern(check._replace(subject=f"violations of {assertion.id}"), _all, losses=True))
    if settings.wants("bypass"):
        concerns += (_bypass_concern(network, each, settings) for each in document.firewalls if not each.bindings)
    if settings.wants("loop") and document.forwarding:
        concerns.append(Concern(Check("loops", loops), _all, False, suspects=lambda any_: any_.looping))
    scenarios = Scenarios(network, settings, of, concerns)
    for concern in concerns:
        for result in scenarios.search(concern, most):
            if isinstance(result, Finding) and "failures" not in result.details:
                reason = f"it has a {result.code} with nothing down, which `check` shows; those packets are left out"
                yield Unchecked(result.subjects[0], reason, undecided=True)
            else:
                yield result


def _all(analysis: Analysis) -> Found:
    return analysis.all_starts


def _with_only(network: Network, **statements: Any) -> Network:
    """For a check of one statement. A packet that already breaks another may still newly break this one."""
    narrowed = copy(network)
    narrowed.survey, narrowed.document = network.survey, replace(network.document, **statements)
    return narrowed


def _restriction_concern(restriction: Restriction) -> Concern:
    def starts(analysis: Analysis) -> Found:
        entrances = analysis.entrances_of(restriction.policy.patterns)
        return analysis.genuine(analysis.starts(analysis.sets.of(restriction.packets), entrances))

    def run(analysis: Analysis) -> Iterator[Result]:
        return Restricted(analysis, restriction).results()

    def suspects(analysis: Analysis) -> Packets:
        restricted = Restricted(analysis, restriction)
        return _reaching(analysis, restricted.goal(trusting=False), restricted.monitor)

    formulas = [restriction.packets, *(exemption.packets for exemption in restriction.exemptions)]
    return Concern(Check(f"violations of {restriction.policy.id}", run, formulas), starts, suspects=suspects)


def _reachable_concern(network: Network, policy: Policy, packets: Formula, settings: Settings) -> Concern:
    def starts(analysis: Analysis) -> Found:
        return analysis.genuine(analysis.starts(analysis.sets.of(packets), analysis.entrances_of(policy.patterns)))

    check = reachable_check(_with_only(network, policies=[policy]), settings)
    check = check._replace(subject=f"violations of {policy.id}")
    return Concern(check, starts, losses=True, ends=ends_of(policy.patterns[0]), related=lambda _: [])


def _bypass_concern(network: Network, firewall: Firewall, settings: Settings) -> Concern:
    def suspects(analysis: Analysis) -> Packets:
        bypasses = Bypasses(analysis, firewall, judging_program(firewall))
        tagged = _reaching(analysis, bypasses.goal)
        return {place: analysis.sets.exists(packets, frozenset({bypasses.tag})) for place, packets in tagged.items()}

    return Concern(bypass_check(_with_only(network, firewalls=[firewall]), settings), _all, False, suspects=suspects)


def _reaching(analysis: Analysis, goal: Goal, monitor: Monitor = BLIND) -> Packets:
    """The packets that may reach the goal, or get where it is not known what becomes of them."""
    reach, unsettled = Reach(analysis.graph, _all(analysis), monitor), analysis.ending(*UNSETTLED)
    seeds = reach.seeds(lambda move: goal(move) if unsettled(move) is None else analysis.sets.everything)
    return {entrance.place: packets for entrance, packets in reach.sent(reach.may(seeds))}
