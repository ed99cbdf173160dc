"""What the policies ask of the devices, in packets and traces, once overrides and ranks have had their say."""

from collections.abc import Iterator
from typing import NamedTuple

from ppl_compiler.checks.network.analysis import scope
from ppl_compiler.checks.policies import questions
from ppl_compiler.checks.policies.conflicts import Closure, Conflicts, loser
from ppl_compiler.model import fields as f
from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.network import Network
from ppl_compiler.model.policies import Nodes, Pattern, Policy
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.vocabulary import Untied
from ppl_solvers.formula import TRUE, Formula, all_of, any_of, equals, negate, variables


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


class Duties:
    def __init__(self, network: Network, settings: Settings) -> None:
        self._network, self._settings, document = network, settings, network.document
        self.restrictions: list[Restriction] = []
        self.deliveries: list[tuple[Policy, list[Delivery]]] = []
        self.unchecked: list[Unchecked] = []
        self._routes = questions.Network(network.written, settings._replace(max_conflicts=0))
        self._lost = list(self._resolved()) if len({policy.rank for policy in document.policies}) > 1 else []
        self._policies = {policy.id: policy for policy in document.policies}
        for policy in document.policies:
            try:
                self._add(policy._replace(patterns=tuple(map(self._respelled, policy.patterns))), policy)
            except Untied as reason:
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

    def _add(self, policy: Policy, as_written: Policy) -> None:
        restricts = policy._replace(values=()).restricts
        if not restricts and not policy.demands:
            return
        traffic = self._packets(policy.traffic)
        lost = [(closure, traffic) for closure, traffic, name in self._lost if name == policy.id]
        if policy.demands:
            waived = any_of(*(when for closure, when in lost if closure.question.demand.policy.id == policy.id))
            plain = (equals(var, 0) for var in (*f.VLAN_TAGS, *f.OVERLAY) if var not in variables(traffic))
            ordinary = all_of(scope(self._network, traffic), *plain)
            deliveries = [
                Delivery(
                    self._respelled(q.demand.pattern),
                    all_of(self._packets(all_of(q.traffic, negate(waived))), ordinary),
                )
                for q in self._routes.questions(as_written)
            ]
            self.deliveries.append((policy, deliveries))
        if restricts:
            overriders = [self._policies[name] for name in policy.overridden_by]
            exemptions = [self._exemption(pattern, other.traffic) for other in overriders for pattern in other.patterns]
            demands = [(closure.question.demand, when) for closure, when in lost]
            exemptions += [self._exemption(d.pattern, when) for d, when in demands if d.policy.id != policy.id]
            self.restrictions.append(
                Restriction(policy, all_of(traffic, scope(self._network, traffic)), tuple(exemptions))
            )

    def _resolved(self) -> Iterator[tuple[Closure, Formula, str]]:
        """Each conflict that rank resolves, with its traffic and its loser."""
        for policies, conflict in Conflicts(self._routes).found.items():
            if isinstance(conflict, Closure) and (number := loser(self._routes, policies)) is not None:
                traffic = all_of(conflict.question.traffic, conflict.question.condition(conflict.core))
                yield conflict, traffic, self._network.document.policies[number].id

    def _covered(self) -> Iterator[Exemption]:
        for policy in self._network.document.policies:
            if policy.allow:
                yield from (self._exemption(pattern, policy.traffic) for pattern in policy.patterns)
            yield from (self._exemption(demand.pattern, demand.traffic) for demand in self._routes.demands.of(policy))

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
