"""A firewall or table by itself, as a network of one device."""

from dataclasses import replace
from functools import cached_property

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import DROP, TO_SELF, Clone, Program, Set, flatten
from ppl_compiler.model.devices import chosen_list
from ppl_compiler.model.document import Document, Firewall
from ppl_compiler.model.evaluate import Box
from ppl_compiler.model.network import Device, Entrance, Network
from ppl_compiler.model.source import Span
from ppl_compiler.model.tables import Hook, RuleSet, reachable_tables
from ppl_compiler.model.topology import Node, Place, Topology
from ppl_solvers.formula import Formula, all_of

_HOOKS: dict[str, tuple[Hook, Program]] = {
    "INPUT": ("input", (Set(f.OUT_PORT, 0), Set(f.DST_TYPE, f.LOCAL), Set(f.SRC_TYPE, f.UNICAST))),
    "FORWARD": ("forward", (Set(f.DST_TYPE, f.UNICAST), Set(f.SRC_TYPE, f.UNICAST))),
}


def ways_in(firewall: Firewall) -> dict[str, Program]:
    """What judges a packet from outside. Of a host firewall, the INPUT and FORWARD that do any filtering."""
    rules = firewall.rules
    if firewall.chain is not None or not rules.hooks:
        return {firewall.chain or next(iter(rules.lists), ""): chosen_list(firewall)}
    used = [name for name, (hook, _) in _HOOKS.items() if _filters(rules.hooks.get(hook, ()))]
    if not any(rule.id for table in reachable_tables(rules.hooks.get("forward", ())) for rule in table.rules):
        used = list(dict.fromkeys(["INPUT", *used]))  # a bare FORWARD policy makes no router of a host
    return {name: _HOOKS[name][1] + rules.entries[name].program for name in used or ["INPUT"]}


def _filters(program: Program) -> bool:
    return any(DROP in flatten(actions) for table in reachable_tables(program) for actions in table.programs())


class LoneFirewall(Network):
    """It delivers what any of its `ways_in` accepts."""

    def __init__(self, document: Document) -> None:
        (self._firewall,) = document.firewalls
        name = self._firewall.rules.name
        super().__init__(replace(document, topology=Topology({name: Node(name, self._firewall.span)}), firewalls=[]))
        self.written = document

    def _device(self, name: str) -> Device:
        ingress = tuple(Clone((*program, TO_SELF)) for program in ways_in(self._firewall).values())
        return Device(name, "open", Box(ingress, ()), self._firewall.span, True)

    @cached_property
    def ip_packets(self) -> Formula:
        return f.IS_IP

    @cached_property
    def entrances(self) -> list[Entrance]:
        return [Entrance(Place(name), all_of(f.WELL_FORMED, self._firewall.rules.packets)) for name in self.devices]


def network_of(model: Document | RuleSet) -> Network:
    if isinstance(model, RuleSet):
        topology = Topology({model.name: Node(model.name, Span(model.source, model.source.first_line))})
        return Network(Document(model.source, topology=topology, forwarding={model.name: model}))
    return LoneFirewall(model) if len(model.firewalls) == 1 and not model.topology.nodes else Network(model)
