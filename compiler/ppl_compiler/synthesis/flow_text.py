"""Flows in the syntax of `ovs-ofctl add-flows`."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.source import BadInput, Problem
from ppl_compiler.model.topology import Node
from ppl_compiler.model.values import port_name, show_prefixes, show_value
from ppl_compiler.synthesis.boxes import Actions, Box, Rules, prefix_ranges, single_values
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import Var
from ppl_solvers.ranges import Range, Ranges

_NAMES = {
    f.IN_PORT: "in_port", f.REPLY: "ct_state", f.ETH_TYPE: "dl_type", f.DST_IP: "nw_dst", f.DST_IP6: "ipv6_dst",
    f.SRC_IP: "nw_src", f.SRC_IP6: "ipv6_src", f.PROTOCOL: "nw_proto", f.DST_PORT: "tp_dst", f.SRC_PORT: "tp_src",
    f.ICMP_TYPE: "icmp_type", f.ICMP_CODE: "icmp_code", f.TCP_FLAGS: "tcp_flags", f.DSCP: "ip_dscp", f.ECN: "nw_ecn",
    f.TTL: "nw_ttl", f.ARP_OP: "arp_op", f.ARP_TPA: "arp_tpa", f.ARP_SPA: "arp_spa", f.ETH_DST: "dl_dst",
    f.ETH_SRC: "dl_src", f.VLAN_TCI: "vlan_tci", f.TUN_ID: "tun_id",
}  # fmt: skip
FIELDS = tuple(_NAMES)
"""Each after its prerequisite."""
_EXACT = {f.IN_PORT, f.REPLY, f.ETH_TYPE, f.PROTOCOL, f.ICMP_TYPE, f.ICMP_CODE, f.DSCP, f.ECN, f.TTL, f.ARP_OP}
_SHORTHANDS = {
    (f.IPV4, None): "ip", (f.IPV4, f.TCP): "tcp", (f.IPV4, f.UDP): "udp", (f.IPV4, f.SCTP): "sctp",
    (f.IPV4, f.ICMP): "icmp", (f.IPV6, None): "ipv6", (f.IPV6, f.TCP): "tcp6", (f.IPV6, f.UDP): "udp6",
    (f.IPV6, f.SCTP): "sctp6", (f.IPV6, f.ICMPV6): "icmp6", (f.ARP, None): "arp",
}  # fmt: skip
_RESERVED = {"all", "any", "controller", "flood", "in_port", "local", "none", "normal", "table", "unset"}
_HIGHEST_PORT, _PRIORITIES = 0xFEFF, 65535


class Send(NamedTuple):
    vlan: int | None
    """The tag to add first, or 0 to remove it."""
    port: str


def pieces(var: Var, ranges: Ranges) -> Iterable[Range]:
    return single_values(ranges) if var in _EXACT else prefix_ranges(var, ranges)


def check_port(node: Node, port: str) -> None:
    plain = re.fullmatch(r"[A-Za-z_][\w./@-]*", port, re.ASCII) and port.lower() not in _RESERVED
    if not plain and not (port.isascii() and port.isdigit() and 1 <= int(port) <= _HIGHEST_PORT):
        hint = f"give it a number from 1 to {_HIGHEST_PORT}, or a name such as eth0"
        raise BadInput(Problem(node.span, f"a flow cannot name the port {port} of {node.name}", hint))


def flow_lines(rules: Rules) -> list[str]:
    """A whole switch, which drops what no rule matches. One that must recognise replies tracks connections first."""
    if len(rules) > _PRIORITIES:
        raise Undecided(f"a switch would need over {_PRIORITIES:,} flows")
    lines = [
        ",".join((f"priority={len(rules) - index}", *_tests(match))) + f" actions={_actions(actions)}"
        for index, (match, actions) in enumerate(rules)
    ] + ["priority=0 actions=drop"]
    if all(f.REPLY not in match for match, _ in rules):
        return lines
    tracking = [f"priority=1,{family} actions=ct(commit,table=1)" for family in ("ip", "ipv6")]
    return [*tracking, "priority=0 actions=resubmit(,1)", *(f"table=1,{line}" for line in lines)]


def _tests(match: Box) -> Iterator[str]:
    kind = tuple(match[var][0][0] if var in match else None for var in (f.ETH_TYPE, f.PROTOCOL))
    shorthand = _SHORTHANDS.get(kind)  # type: ignore[arg-type]
    for var in (var for var in FIELDS if var in match):
        ((low, high),) = match[var]
        if var == f.ETH_TYPE:
            yield shorthand or _SHORTHANDS.get((low, None), f"dl_type={low:#06x}")
        elif var != f.PROTOCOL or not shorthand:
            yield f"{_NAMES[var]}={_value(var, low, high)}"


def _value(var: Var, low: int, high: int) -> str:
    notation, mask = f.FIELDS[var].notation, var.top ^ (high - low)
    if var == f.REPLY:
        return "+trk+rpl" if low else "-rpl"
    if notation == "address":
        return show_prefixes(((low, high),), var.width)[0].removesuffix(f"/{var.width}")
    if notation == "mac":
        return f"{show_value(var, low)}" + (f"/{show_value(var, mask)}" if low < high else "")
    if var == f.IN_PORT:
        return port_name(low)
    return f"{low:#x}/{mask:#x}" if low < high else hex(low) if notation in ("hex", "flags") else str(low)


def _actions(actions: Actions) -> str:
    """Untagged copies go first."""
    words = []
    for vlan, port in sorted((s for s in actions if isinstance(s, Send)), key=lambda s: (s.vlan or 0, s.port)):
        words += [] if vlan is None else [f"mod_vlan_vid:{vlan}" if vlan else "strip_vlan"]
        words.append(port if port == "in_port" else f"output:{port}")
    return ",".join(words) or "drop"
