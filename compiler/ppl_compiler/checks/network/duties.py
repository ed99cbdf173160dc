"""What the policies ask of the devices, in packets and traces, once overrides and ranks have had their say."""

from collections.abc import Iterator
from typing import NamedTuple

from ppl_compiler.checks.network.bundles import Bundle, Bundler
from ppl_compiler.checks.network.scope import scope
from ppl_compiler.checks.policies import questions
from ppl_compiler.checks.policies.bandwidth import Overload, overloads
from ppl_compiler.checks.policies.conflicts import loser
from ppl_compiler.model import fields as f
from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.lone import LoneFirewall
from ppl_compiler.model.network import Network
from ppl_compiler.model.policies import Nodes, Pattern, Policy
from ppl_compiler.model.routes import Demand, is_zoned
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.vocabulary import DAY, TIME, Untied
from ppl_solvers.budget import Undecided
from ppl_solvers.cores import members
from ppl_solvers.formula import FALSE, TRUE, Formula, all_of, any_of, equals, negate, variables


class Exemption(NamedTuple):
    """Packets that a restriction leaves alone on the traces that match a pattern."""

    pattern: Pattern
    packets: Formula
    untied: str = ""
    """Why it is not known which packets those are."""


class Restriction(NamedTuple):
    """A policy's, or with `default deny` that nothing is delivered."""

    policy: Policy
    packets: Formula
    exemptions: tuple[Exemption, ...]


class Delivery(NamedTuple):
    pattern: Pattern
    packets: Formula
    bundle: Bundle | None = None


class Duties:
    """With `bundling`, a delivery or an exemption may stand for many pairs of ends."""

    def __init__(self, network: Network, settings: Settings, bundling: bool = False) -> None:
        self._network, self._settings, document = network, settings, network.document
        self.restrictions: list[Restriction] = []
        self.deliveries: list[tuple[Policy, list[Delivery]]] = []
        self.unchecked: list[Unchecked] = []
        self._routes = questions.Network(network.written, settings._replace(max_conflicts=0))
        self._bundler = Bundler(network, self._routes.demands) if bundling else None
        self._lost: dict[str, list[tuple[Demand, Formula]]] = {policy.id: [] for policy in document.policies}
        """For each policy, the demands and traffic over which it loses a conflict by rank."""
        self._unsettled: dict[str, str] = {}
        if len({policy.rank for policy in document.policies}) > 1:
            self._settle_ranks()
        self._policies = {policy.id: policy for policy in document.policies}
        for policy in document.policies:
            try:
                self._add(policy._replace(patterns=tuple(map(self._respelled, policy.patterns))))
            except (Untied, Undecided) as reason:
                settings.deadline.check()
                self.unchecked.append(Unchecked(Subject(policy.id, policy.span), str(reason), undecided=True))
        if document.default_deny:
            anywhere = Pattern((None,), "*", document.default_deny)
            default = Policy("default", document.default_deny, "", None, (anywhere,), TRUE, deny=True)
            self.restrictions.append(Restriction(default, scope(self._network, TRUE), tuple(self._covered())))

    @property
    def formulas(self) -> list[Formula]:
        exempt = (exemption for restriction in self.restrictions for exemption in restriction.exemptions)
        deliveries = (delivery for _, deliveries in self.deliveries for delivery in deliveries)
        return [item.packets for items in (self.restrictions, exempt, deliveries) for item in items]

    def _add(self, policy: Policy) -> None:
        restricts = policy._replace(values=()).restricts
        if not restricts and not policy.demands:
            return
        if policy.id in self._unsettled:
            raise Undecided(f"it is not known which conflicts it loses by rank: {self._unsettled[policy.id]}")
        traffic, lost = self._packets(policy.traffic), self._lost[policy.id]
        if self._unjudged(traffic):
            raise Undecided("the firewall judges none of its packets: they are of another IP version, or fragments")
        if policy.demands:
            plain = (equals(var, 0) for var in (*f.VLAN_TAGS, *f.OVERLAY) if var not in variables(traffic))
            ordinary = all_of(scope(self._network, traffic), *plain)
            deliveries = [each._replace(packets=all_of(each.packets, ordinary)) for each in self._deliveries(policy)]
            self.deliveries.append((policy, deliveries))
        if restricts:
            overriders = [self._policies[name] for name in policy.overridden_by]
            exemptions = [self._exemption(pattern, other.traffic) for other in overriders for pattern in other.patterns]
            exemptions += [self._exemption(d.pattern, when) for d, when in lost if d.policy.id != policy.id]
            self.restrictions.append(
                Restriction(policy, all_of(traffic, scope(self._network, traffic)), tuple(exemptions))
            )

    def _deliveries(self, policy: Policy) -> Iterator[Delivery]:
        lost = self._lost[policy.id]
        if not lost and not policy.overridden_by:
            for pattern, traffic, bundle in self._demanded(policy):
                yield Delivery(pattern, all_of(self._packets(traffic), bundle.packets if bundle else TRUE), bundle)
            return
        for question in self._routes.questions(self._policies[policy.id]):
            waived = any_of(*(when for demand, when in lost if demand == question.demand))
            packets = self._packets(all_of(question.traffic, negate(waived)))
            yield Delivery(self._respelled(question.demand.pattern), packets)

    def _demanded(self, policy: Policy) -> Iterator[tuple[Pattern, Formula, Bundle | None]]:
        for pattern in map(self._respelled, policy.patterns) if policy.demands else ():
            if self._bundler and is_zoned(pattern):
                yield from ((bundle.pattern, policy.traffic, bundle) for bundle in self._bundler.of(policy, pattern))
            else:
                demands = self._routes.demands.of(policy._replace(patterns=(pattern,)))
                yield from ((demand.pattern, demand.traffic, None) for demand in demands)

    def _unjudged(self, traffic: Formula) -> bool:
        """Whether a firewall by itself is sent none of these packets, so that their policy would pass untested."""
        exist, network = self._routes.points.exist, self._network
        return isinstance(network, LoneFirewall) and not exist(traffic, network.entrances[0].packets) and exist(traffic)

    def _settle_ranks(self) -> None:
        """Demand by demand, as one set of policies can be in conflict over several."""
        routes, everyone = self._routes, self._routes.restrictions.all_policies
        asked = [question for policy in routes.document.policies for question in routes.questions(policy)]
        for question in asked:
            question.router.deadline = routes.budget()
            try:
                for core in question.cores():
                    self._lose(core & everyone, question, question.condition(core))
            except Undecided as limit:
                self._settings.deadline.check()
                self._unsettled[question.demand.policy.id] = str(limit)
        reservations = [question for question in asked if question.demand.policy.bandwidth is not None]
        try:
            for overload in overloads(routes, reservations, everyone, []):
                for reservation in overload.reservations:
                    self._lose(overload.policies, reservation, self._while_overloaded(overload))
        except Undecided as limit:
            self._settings.deadline.check()
            self._unsettled |= {reservation.demand.policy.id: str(limit) for reservation in reservations}

    def _lose(self, conflict: int, question: questions.Question, when: Formula) -> None:
        if (number := loser(self._routes, conflict)) is not None:
            name = self._routes.document.policies[number].id
            self._lost[name].append((question.demand, all_of(question.traffic, when)))

    def _while_overloaded(self, overload: Overload) -> Formula:
        parts = [self._routes.document.policies[number].traffic for number in members(overload.policies)]
        if not variables(*parts) & {DAY, TIME}:
            return TRUE
        if not self._settings.at:
            return overload.moment
        now = [equals(var, value) for var, value in self._settings.at.items()]
        return TRUE if all(self._routes.points.exist(traffic, *now) for traffic in parts) else FALSE

    def _covered(self) -> Iterator[Exemption]:
        for policy in self._network.document.policies:
            if policy.allow:
                yield from (self._exemption(pattern, policy.traffic) for pattern in policy.patterns)
            for pattern, traffic, bundle in self._demanded(policy):
                exemption = self._exemption(pattern, traffic)
                yield exemption._replace(packets=all_of(exemption.packets, bundle.packets)) if bundle else exemption

    def _exemption(self, pattern: Pattern, traffic: Formula) -> Exemption:
        try:
            return Exemption(self._respelled(pattern), self._packets(traffic))
        except Untied as reason:
            return Exemption(
                self._respelled(pattern), TRUE, f"an exception to it cannot be told from packets: {reason}"
            )

    def _packets(self, traffic: Formula) -> Formula:
        return self._network.document.vocabulary.on_packets(traffic, self._settings.at)

    def _respelled(self, pattern: Pattern) -> Pattern:
        def spell(item: Nodes | None) -> Nodes | None:
            return item._replace(port=self._network.port(min(item.names), item.port)) if item and item.port else item

        return pattern._replace(items=tuple(map(spell, pattern.items)))
