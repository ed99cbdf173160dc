"""Reads Floodlight's firewall rules, as `/wm/firewall/rules/json` lists them or as they are posted to it."""

from functools import lru_cache
from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.findings import Finding, Subject, Unchecked
from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, Span, did_you_mean
from ppl_compiler.model.tables import Rule, RuleSet, Table
from ppl_compiler.model.values import parse_value, show_address
from ppl_compiler.readers import Context, filters, jsontext
from ppl_compiler.readers.filters import DENY, DESTINATION, SOURCE, named_number
from ppl_compiler.readers.floodlight import ryu
from ppl_compiler.readers.jsontext import Object
from ppl_solvers.formula import FALSE, Formula, Maybe, all_of, any_of, conjuncts, equals

_POSTED = {
    "switchid": "dpid", "src-inport": "in_port", "src-mac": "dl_src", "dst-mac": "dl_dst", "dl-type": "dl_type",
    "src-ip": "nw_src", "dst-ip": "nw_dst", "nw-proto": "nw_proto", "tp-src": "tp_src", "tp-dst": "tp_dst",
}  # fmt: skip
_ETH_TYPES = {"arp": f.ARP, "ipv4": f.IPV4}
_PROTOCOLS = {"tcp": f.TCP, "udp": f.UDP, "icmp": f.ICMP}
_POSTED_WORDS = {"dl-type": _ETH_TYPES, "nw-proto": _PROTOCOLS, "action": ("allow", "accept", "deny", "drop")}
"""Floodlight passes over any other value of these keys, numbers included."""


class _Read(NamedTuple):
    rank: tuple[int, int]
    switch: str | None
    rule: Rule
    ignored: list[str]
    """Its fields that Floodlight does not test."""


def read(source: Source, context: Context) -> RuleSet:
    items = [item for value in jsontext.load_all(source) for item in (value if isinstance(value, list) else [value])]
    start = Span(source, source.first_line)
    if not all(isinstance(item, Object) for item in items):
        raise BadInput(Problem(start, "this is not a list of firewall rules", "write [{…}, {…}]"))
    rules = RuleSet(context.name, "firewall", "floodlight", source, [])
    if any("access_control_list" in item for item in items):
        rules.tables += jsontext.each(items, ryu.table)
    else:
        positions = iter(range(1, len(items) + 1))
        found = sorted(
            jsontext.each(items, lambda item: _rule(item, context.name, next(positions))), key=lambda r: r.rank
        )
        rules.tables += _tables(found, context.name, start)
        reason = "Floodlight decides broadcast frames before any rule, which is not modelled"
        rules.remarks.append(Unchecked(Subject("broadcast", start), reason))
        for _, _, rule, ignored in found:
            if ignored:
                message = f"Floodlight ignores {' and '.join(ignored)} in this rule, so it does not do what it says"
                hint = "it knows ARP, IPv4, TCP, UDP, ICMP, ALLOW and DENY; addresses need IPv4, and ports TCP or UDP"
                rules.remarks.append(Finding("suspicious-match", message, (Subject.of(rule),), hint=hint))
    rules.lists = {table.name: filters.stage(table) for table in rules.tables}
    if any(f.IS_ARP in conjuncts(rule.match) for table in rules.tables for rule in table.rules):
        rules.packets = all_of(any_of(f.IS_IP, f.IS_ARP), f.IS_WHOLE)
    rules.remarks += filters.unmodelled(rules.tables)
    return rules


def _tables(found: list[_Read], name: str, span: Span) -> list[Table]:
    """One for each switch if every rule names its own. Otherwise a packet may or may not be at a rule's switch."""
    apart = bool(found) and all(read.switch for read in found)
    tables = {} if apart else {name: Table(name, default=DENY, span=span)}
    for _, switch, rule, _ in found:
        if switch and apart:
            tables.setdefault(switch, Table(switch, default=DENY, span=span)).rules.append(rule)
        elif switch:
            tables[name].rules.append(rule._replace(match=all_of(rule.match, Maybe(f"being at switch {switch}"))))
        else:
            tables[name].rules.append(rule)
    return list(tables.values())


def _rule(item: Object, name: str, position: int) -> _Read:
    listed = "any_dpid" in item or "wildcard_dpid" in item
    ignored: list[str] = []
    given = _listed_fields(item) if listed else _posted_fields(item, ignored)
    switch, action = given.pop("dpid", None), filters.verdict(given.pop("action", "allow"))
    rule = Rule(f"{name}:{item.get('ruleid', position)}", _match(given), action, item.span)
    # The lowest priority is tried first, and a new rule goes before its equals. A listing is in that order already.
    rank = item.parse("priority", _priority, 0), position if listed else -position
    return _Read(rank, switch, rule, [*ignored, *given])


def _listed_fields(item: Object) -> dict[str, str]:
    """Release 0.90 says `wildcard_` for `any_`, and may give addresses as signed numbers."""
    flag = "any_" if "any_dpid" in item else "wildcard_"
    given = {"action": item.parse("action", str, "allow")}
    for field in _POSTED.values():
        if item.take(flag + field, bool):
            continue
        if field in ("nw_src", "nw_dst"):
            address = item.get(f"{field}_prefix")
            text = show_address(address % 2**32, 32) if isinstance(address, int) else item.take(f"{field}_prefix", str)
            given[field] = f"{text}/{item.take(f'{field}_maskbits', int)}"
        elif field in ("dl_src", "dl_dst") and isinstance(item.get(field), int):
            given[field] = (item[field] % 2**48).to_bytes(6).hex(":")
        else:
            given[field] = item.parse(field, str)
    return given


def _posted_fields(item: Object, ignored: list[str]) -> dict[str, str]:
    given = {}
    for key in item:
        name = key.lower()
        if name not in _POSTED and name != "action":
            if _is_misspelled(name):
                ignored.append(key)
            continue
        text = item.parse(key, str, "")
        if text.lower() in ("", "any"):
            continue
        if name in _POSTED_WORDS and text.lower() not in _POSTED_WORDS[name]:
            ignored.append(f"{key} {text}")
            continue
        given[_POSTED.get(name, name)] = text
        if name == "nw-proto" or (name in ("src-ip", "dst-ip") and "dl_type" not in given):
            given["dl_type"] = "ipv4"
    return given


@lru_cache(maxsize=1024)
def _is_misspelled(key: str) -> bool:
    known = *_POSTED, *_POSTED.values(), "priority", "action"
    return key not in ("ruleid", "priority") and bool(did_you_mean(key, known))


def _match(given: dict[str, str]) -> Formula:
    """Takes out of `given` each field that Floodlight tests, which depends on the type and the protocol."""
    tests = [
        equals(var, parse_value(var, given.pop(field)))
        for field, var in (("in_port", f.IN_PORT), ("dl_src", f.ETH_SRC), ("dl_dst", f.ETH_DST))
        if field in given
    ]
    if "dl_type" not in given:
        return all_of(*tests)
    eth_type = named_number(given.pop("dl_type"), _ETH_TYPES, 0xFFFF, "Ethernet type")
    tests.append(equals(f.ETH_TYPE, eth_type) if eth_type in _ETH_TYPES.values() else FALSE)
    if eth_type != f.IPV4:
        return all_of(*tests)
    for field, side in (("nw_src", SOURCE), ("nw_dst", DESTINATION)):
        if field in given:
            tests.append(filters.prefix_match(side, given.pop(field)))
    protocol = named_number(given.get("nw_proto", "0"), _PROTOCOLS, 255, "protocol")
    if protocol in _PROTOCOLS.values():
        del given["nw_proto"]
        tests.append(equals(f.PROTOCOL, protocol))
    for field, var in (("tp_src", f.SRC_PORT), ("tp_dst", f.DST_PORT)):
        if field in given and protocol in (f.TCP, f.UDP) and (port := parse_value(var, given.pop(field))):
            tests.append(equals(var, port))
    return all_of(*tests)


def _priority(text: str) -> int:
    if not text.removeprefix("-").isdecimal():
        raise BadValue(f"{text} is not a priority", "write a whole number")
    return int(text)
