"""Reads what Ryu's rest_firewall answers to `GET /firewall/rules/SWITCH`."""

from functools import partial

from ppl_compiler.model import fields as f
from ppl_compiler.model.tables import Rule, Table
from ppl_compiler.model.values import parse_addresses, parse_number, parse_value
from ppl_compiler.readers import filters, jsontext
from ppl_compiler.readers.filters import DENY, PERMIT
from ppl_compiler.readers.jsontext import Object
from ppl_solvers.formula import Formula, Maybe, all_of, conjuncts, equals, masked

ARP_PRIORITY = 65534
_ETH_TYPES = {"arp": f.ARP, "ipv4": f.IPV4, "ipv6": f.IPV6}
_EXACT = {"in_port": f.IN_PORT, "dl_src": f.ETH_SRC, "dl_dst": f.ETH_DST, "nw_proto": f.PROTOCOL}
_EXACT |= {"tp_src": f.SRC_PORT, "tp_dst": f.DST_PORT}
_SIDES = {"nw_src": 0, "ipv6_src": 0, "nw_dst": 1, "ipv6_dst": 1}
_NO_MATCH = "rule_id", "priority", "actions", "comment", "description", "remarks"


def table(switch: Object) -> Table:
    """Each rule is a flow, so the highest priority wins and a tie may go either way."""
    name = switch.parse("switch_id", str)
    result = Table(name, "priority", DENY, switch.place("switch_id"))
    for vlan in switch.objects("access_control_list"):
        result.rules += jsontext.each(vlan.objects("rules"), partial(_rule, name, vlan.get("vlan_id")))
    if any(f.IS_ARP in conjuncts(rule.match) for rule in result.rules):
        result.rules.append(Rule(f"{name}:arp", f.IS_ARP, PERMIT, switch.place("switch_id"), ARP_PRIORITY, fixed=True))
    result.rules.sort(key=lambda rule: -rule.priority)
    return result


def _rule(name: str, vlan: object, rule: Object) -> Rule:
    is_arp = str(rule.get("dl_type")).lower() == "arp"
    keys = [key for key in rule if key not in _NO_MATCH]
    tests = [rule.parse(key, partial(_test, key, is_arp)) for key in keys]
    if vlan and "dl_vlan" not in rule:
        tests.append(_test("dl_vlan", is_arp, str(vlan)))
    label = f"{name}:{f'{vlan}.' if vlan else ''}{rule.parse('rule_id', str)}"
    priority = rule.parse("priority", lambda text: parse_number(text, 65535, "priority"), 1)
    return Rule(label, all_of(*tests), rule.parse("actions", filters.verdict), rule.span, priority)


def _test(key: str, is_arp: bool, text: str) -> Formula:
    if key in _EXACT:
        return equals(_EXACT[key], parse_value(_EXACT[key], text))
    if key in _SIDES and is_arp:
        _, value, mask = parse_addresses(text)
        return masked((f.ARP_SPA, f.ARP_TPA)[_SIDES[key]], value, mask)
    if key in _SIDES:
        return filters.prefix_match(_SIDES[key], text)
    if key == "dl_type":
        return equals(f.ETH_TYPE, filters.named_number(text, _ETH_TYPES, 0xFFFF, "Ethernet type"))
    if key == "dl_vlan":
        return masked(f.VLAN_TCI, f.VLAN_PRESENT | parse_number(text, 0xFFF, "VLAN id"), 0x1FFF)
    return Maybe(key)
