"""The destinations that policies, slices and network-wide firewalls speak of."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from copy import copy

from ppl_compiler.guard.entries import EVERYTHING, destinations_of, is_unknown, targets_of
from ppl_compiler.model.actions import DROP, flatten
from ppl_compiler.model.document import Firewall
from ppl_compiler.model.fields import IS_IP
from ppl_compiler.model.findings import Unchecked
from ppl_compiler.model.network import Network
from ppl_compiler.model.policies import Nodes
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import reachable_tables
from ppl_solvers.ranges import Range, Ranges, intersect, merge


class Watched:
    """All destinations are as the packets are sent."""

    def __init__(self, network: Network, settings: Settings) -> None:
        document, wants = network.document, settings.wants
        self._always: list[Range] = [*EVERYTHING] if wants("finite-loop") else []
        self._ends: dict[str | None, list[Range]] = defaultdict(list)
        """What must not be delivered freely at each device, or under None at any."""
        self.together: list[Ranges] = []
        """For each policy whose verdict is about all of its packets at once, those packets."""
        if wants("policy-violation", "spoofable-policy") and (document.policies or document.default_deny):
            self._add_policies(network, settings)
        if wants("policy-violation") and document.assertions:
            self._always += EVERYTHING
        if wants("slice-leak") and document.slices:
            self._ends[None] += EVERYTHING
        for firewall in document.firewalls if wants("bypass") else ():
            self._ends[None] += () if firewall.bindings else _deniable(firewall)
        self.always = merge((*self._always, *(part for ranges in self.together for part in ranges)))
        """Those to which any change may matter, even one that only drops packets."""
        self._restricted = {end: merge(ranges) for end, ranges in self._ends.items() if ranges}
        self.anything = bool(self.always or self._restricted)

    def restricts(self, sent: Ranges, devices: Collection[str] | None) -> bool:
        """Whether it may be a fault that these devices, or with None any, pass the packets on."""
        ends = self._restricted if devices is None else (None, *devices) if devices else ()
        return any(intersect(sent, self._restricted[end]) for end in ends if end in self._restricted)

    def _add_policies(self, network: Network, settings: Settings) -> None:
        from ppl_compiler.checks.network.duties import Duties
        from ppl_compiler.checks.network.reachable import wishes

        network = copy(network)
        network.ip_packets = IS_IP  # policies cover IPv6 as soon as some entry names it
        duties = Duties(network, settings)
        for restriction in duties.restrictions:
            destinations = destinations_of(restriction.packets)
            for end in {end for pattern in restriction.policy.patterns for end in _last(network, pattern.items[-1])}:
                self._ends[end] += destinations
        for policy, deliveries in duties.deliveries:
            if policy.replies:
                self.together.append(EVERYTHING)  # a reply goes to the sender, whatever the packet's destination
            self._always += (part for delivery in deliveries for part in destinations_of(delivery.packets))
        self.together += (
            destinations_of(wish[1]) for wish in wishes(network, settings) if not isinstance(wish, Unchecked)
        )


def _last(network: Network, item: Nodes | None) -> list[str | None]:
    """The devices that may be the last to forward a packet on a path that ends thus."""
    if item is None:
        return [None]
    return [end for name in item.names for end in (network.neighbours[name] if name in network.hosts else [name])]


def only_filters(firewall: Firewall) -> bool:
    starts = [entry.program for entry in firewall.rules.entries.values()]
    programs = [*starts, *(program for table in reachable_tables(*starts) for program in table.programs())]
    return not any(any(targets_of(program)) or any(map(is_unknown, flatten(program))) for program in programs)


def _deniable(firewall: Firewall) -> Iterable[Range]:
    """Holds the destinations of the packets that it may deny."""
    starts = [entry.program for entry in firewall.rules.entries.values()]
    tables = list(reachable_tables(*starts))
    if not only_filters(firewall) or any(DROP in flatten(p) for p in (*starts, *(table.default for table in tables))):
        return EVERYTHING
    rules = (rule for table in tables for rule in table.rules if DROP in flatten(rule.actions))
    return [part for rule in rules for part in destinations_of(rule.match)]
