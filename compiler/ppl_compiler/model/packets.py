"""Concrete packets: what an ordinary one looks like, and how users write and read them."""

from collections.abc import Mapping

from ppl_compiler.model import fields as f
from ppl_compiler.model.fields import FIELDS, Packet
from ppl_compiler.model.source import BadValue, did_you_mean
from ppl_compiler.model.values import parse_addresses, parse_number, parse_value, port_value, show_value
from ppl_solvers.formula import Var, holds
from ppl_solvers.ranges import Range

FIELD_NAMES: dict[str, Var] = {var.name: var for var in FIELDS} | {
    "sourceip": f.SRC_IP, "source_ip": f.SRC_IP, "nw_src": f.SRC_IP, "ip_src": f.SRC_IP, "ipv6_src": f.SRC_IP6,
    "destinationip": f.DST_IP, "destination_ip": f.DST_IP, "nw_dst": f.DST_IP, "ip_dst": f.DST_IP,
    "ipv6_dst": f.DST_IP6, "nw_proto": f.PROTOCOL, "ip_proto": f.PROTOCOL, "proto": f.PROTOCOL,
    "sourceport": f.SRC_PORT, "tp_src": f.SRC_PORT, "destinationport": f.DST_PORT, "tp_dst": f.DST_PORT,
    "port": f.DST_PORT, "dl_src": f.ETH_SRC, "dl_dst": f.ETH_DST, "dl_type": f.ETH_TYPE, "nw_ttl": f.TTL,
    "ip_dscp": f.DSCP, "pkt_mark": f.MARK, "in_port": f.IN_PORT,
}  # fmt: skip
"""Lower-case. `src_ip` and `dst_ip` also stand for the IPv6 fields, and `vlan` for the id in the outer tag."""
VLAN_NAMES = ("vlan", "dl_vlan", "vlan_vid")
IPV6_TWIN = {f.SRC_IP: f.SRC_IP6, f.DST_IP: f.DST_IP6}
_SHOWN_AS = {six: four.name for four, six in IPV6_TWIN.items()}


def _prefix(text: str, skip: int = 1) -> Range:
    addresses = parse_addresses(text)
    return addresses.value + skip, addresses.last


def _just(*values: int) -> tuple[Range, ...]:
    return tuple((value, value) for value in values)


def _ports(*names: str) -> tuple[Range, ...]:
    return *_just(0, *map(port_value, names)), (1, 0xFEFF), (port_value("a"), port_value("z~"))


_ROUTABLE = (_prefix("10.0.0.0/8"), (0x01000001, 0x7EFFFFFF), (0x80000001, 0xDFFFFFFF))
_ROUTABLE6 = (_prefix("2000::/3"), _prefix("fc00::/7"), _prefix("fe80::/10"))
PREFERRED: dict[Var, tuple[Range, ...]] = {
    f.ETH_TYPE: _just(f.IPV4, f.IPV6, f.ARP),
    **{var: _just(field.usual) for var, field in FIELDS.items() if field.usual is not None and var != f.ETH_TYPE},
    f.PROTOCOL: (*_just(f.TCP, f.UDP, f.ICMP, f.ICMPV6), (1, 255)),
    f.DST_IP: (_prefix("203.0.113.0/24"), *_ROUTABLE),
    f.SRC_IP: (_prefix("198.51.100.0/24"), *_ROUTABLE),
    f.DST_IP6: (_prefix("2001:db8:2::/48"), *_ROUTABLE6),
    f.SRC_IP6: (_prefix("2001:db8:1::/48"), *_ROUTABLE6),
    f.DST_PORT: (*_just(80, 443, 22), (1, 65535)),
    f.SRC_PORT: ((49152, 65535), (1024, 65535), (1, 1023)),
    f.ICMP_TYPE: _just(8, 128),
    f.TCP_FLAGS: _just(f.SYN, f.ACK, f.SYN | f.ACK),
    f.TTL: ((64, 255), (2, 63)),
    f.LENGTH: ((60, 1500),),
    f.ARP_OP: ((1, 2),),
    f.ARP_SPA: (_prefix("198.51.100.0/24"),),
    f.ARP_TPA: (_prefix("203.0.113.0/24"),),
    f.IN_PORT: _ports("eth0", "eth1", "eth2", "eth9", "other0"),
    f.OUT_PORT: _ports("eth1", "eth0", "eth2", "eth9", "other0"),
}
"""How to choose a witness that a person would send: settle the fields in this order, each on the lowest value of the
first of its ranges that is still possible."""

ORDINARY: Packet = {var: ranges[0][0] for var, ranges in PREFERRED.items()}


def show_packet(packet: Packet) -> dict[str, str | int]:
    """The fields that the packet has, less those that go without saying. `read_packet` is the inverse."""
    shown: dict[str, str | int] = {}
    for var, field in FIELDS.items():
        value = packet.get(var, 0)
        if value == field.usual or not holds(field.present, packet) or (value == f.IPV6 and var == f.ETH_TYPE):
            continue
        if var == f.VLAN_TCI and value >> 12 == 1:
            shown["vlan"] = value & 0xFFF
        else:
            shown[_SHOWN_AS.get(var, var.name)] = show_value(var, value)
    return shown


def read_fields(written: Mapping[str, object]) -> dict[Var, int]:
    """The fields that a user gave, and the `eth_type` and protocol that they imply."""
    given: dict[Var, int] = {}
    for name, value in written.items():
        key, text = name.lower(), str(value)
        if key in VLAN_NAMES:
            given[f.VLAN_TCI] = f.VLAN_PRESENT | parse_number(text, 0xFFF, "VLAN id")
        elif key in FIELD_NAMES:
            var = FIELD_NAMES[key]
            var = IPV6_TWIN.get(var, var) if ":" in text else var
            given[var] = parse_value(var, text)
        else:
            hint = did_you_mean(name, FIELD_NAMES) or "fields include src_ip, dst_ip, protocol and dst_port"
            raise BadValue(f"{name} is not a packet field", hint)
    implied = {f.SRC_IP: f.IPV4, f.DST_IP: f.IPV4, f.SRC_IP6: f.IPV6, f.DST_IP6: f.IPV6}
    implied |= dict.fromkeys((f.ARP_OP, f.ARP_SPA, f.ARP_TPA), f.ARP)
    for var in given.keys() & implied.keys():
        if given.setdefault(f.ETH_TYPE, implied[var]) != implied[var]:
            raise BadValue("the packet mixes fields of different protocols", "use IPv4, IPv6 or ARP fields alone")
    if given.get(f.PROTOCOL) == f.ICMPV6:
        given.setdefault(f.ETH_TYPE, f.IPV6)
    if f.ICMP_TYPE in given:
        given.setdefault(f.PROTOCOL, f.ICMPV6 if given.get(f.ETH_TYPE) == f.IPV6 else f.ICMP)
    if given.get(f.PROTOCOL) == f.ICMPV6:
        given.setdefault(f.ICMP_TYPE, 128)
    return given


def read_packet(written: Mapping[str, object]) -> Packet:
    """The ordinary packet with these fields."""
    return {**ORDINARY, **read_fields(written)}
