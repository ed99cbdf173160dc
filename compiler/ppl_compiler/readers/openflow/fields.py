"""The fields of ovs-fields(7): their names, notations and prerequisites, and where the model keeps them."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, TypeAlias

from ppl_compiler.model import fields as f
from ppl_compiler.model.source import BadValue, did_you_mean
from ppl_compiler.model.values import ADDRESS_BITS, TCP_FLAG_NAMES, parse_addresses, parse_mac, parse_number, port_value
from ppl_compiler.readers.openflow.flows import Bits, Match
from ppl_compiler.readers.routes.prefixes import quick_prefix
from ppl_solvers.formula import Var

REGISTERS = tuple(Var(f"reg{number}", 32) for number in range(16))
METADATA, CONJ_ID, IP_FRAG = Var("metadata", 64), Var("conj_id", 32), Var("ip_frag", 2)
CT_STATE, CT_ZONE, CT_LABEL = Var("ct_state", 8), Var("ct_zone", 16), Var("ct_label", 128)
PADDING = Var("padding", 2)
"""Bits that read as 0 and cannot be written."""
CT_FLAGS = ("new", "est", "rel", "rpl", "inv", "trk", "snat", "dnat")
RARP = 0x8035

_RESERVED_PORTS = ("IN_PORT", "TABLE", "NORMAL", "FLOOD", "ALL", "CONTROLLER", "LOCAL", "NONE")
VIRTUAL_PORTS = frozenset(_RESERVED_PORTS) - {"LOCAL"}
_FIRST_RESERVED = 0xFFF8
_FRAGMENTS = {"no": (0, 3), "yes": (1, 1), "first": (1, 3), "later": (3, 3), "not_later": (0, 2)}


class Needs(NamedTuple):
    """What a match must fix for a field to count. None is anything."""

    text: str = ""
    eth_types: tuple[int, ...] | None = None
    protocols: tuple[int, ...] | None = None
    icmp_types: tuple[int, ...] | None = None

    def met(self, *given: int | None) -> bool:
        return all(allowed is None or value in allowed for allowed, value in zip(self[1:], given, strict=True))


class Field(NamedTuple):
    name: str
    bits: Bits
    """Empty for a field that is not modelled."""
    parse: Callable[[str], Match]
    needs: Needs = Needs()


Notation: TypeAlias = Callable[[str, int, str], tuple[int, int]]
"""From a text, a width and the field's name to a value and a mask."""


def parse_port(text: str) -> str:
    """A port's number or name, with a reserved port in capitals."""
    if text.startswith('"'):
        text = text.strip('"')
    elif text.upper() in (*_RESERVED_PORTS, "ANY"):
        return text.upper().replace("ANY", "NONE")
    elif re.fullmatch(r"\d+|0x[\da-fA-F]+", text):
        number = parse_number(text, 2**32 - 1, "port")
        reserved = number >> 16 in (0, 0xFFFF) and number & 0xFFFF >= _FIRST_RESERVED
        return _RESERVED_PORTS[(number & 0xFFFF) - _FIRST_RESERVED] if reserved else str(number)
    if not text:
        raise BadValue("the port is missing", "write its number or name")
    port_value(text)
    return text


def spread(bits: Bits, value: int, mask: int) -> Match:
    terms = []
    for var, offset, width in bits:
        part = mask & (1 << width) - 1
        if part and var is not PADDING:
            terms.append((var, (value & part) << offset, part << offset))
        value, mask = value >> width, mask >> width
    return tuple(terms)


def width_of(bits: Bits) -> int:
    return sum(width for _, _, width in bits)


def cut(bits: Bits, start: int, stop: int) -> Bits:
    runs = []
    for var, offset, width in bits:
        low, high = max(start, 0), min(stop, width)
        if low < high:
            runs.append((var, offset + low, high - low))
        start, stop = start - width, stop - width
    return tuple(runs)


def integer(text: str, top: int, what: str) -> int:
    """As C reads it: a leading 0 makes it octal."""
    if text[:1] == "0" and re.fullmatch(r"0[0-7]{1,45}", text):
        text = hex(int(text, 8))
    return parse_number(text, top, what)


def _number(text: str, width: int, name: str) -> tuple[int, int]:
    value, slash, mask = text.partition("/")
    top = (1 << width) - 1
    return integer(value, top, name), integer(mask, top, "mask") if slash else top


def _mac(text: str, width: int, name: str) -> tuple[int, int]:
    value, slash, mask = text.partition("/")
    return parse_mac(value), parse_mac(mask) if slash else 2**48 - 1


def _address(text: str, width: int, name: str) -> tuple[int, int]:
    if width == 32 and (prefix := quick_prefix(text)):
        return prefix[0], prefix[0] ^ prefix[1] ^ 0xFFFFFFFF
    version, value, mask = parse_addresses(text)
    if ADDRESS_BITS[version] != width:
        raise BadValue(f"{name} cannot be the IPv{version} address {text}", "IPv4 has nw_dst, and IPv6 ipv6_dst")
    return value, mask


def _flags(*names: str) -> Notation:
    def bit(flag: str, field: str) -> int:
        if flag not in names:
            raise BadValue(f"{flag} is not a flag of {field}", f"write one of {', '.join(names)}")
        return 1 << names.index(flag)

    def parse(text: str, width: int, name: str) -> tuple[int, int]:
        if text[:1].isdigit():
            return _number(text, width, name)
        if not text.startswith(("+", "-")):
            return sum({bit(flag, name) for flag in text.lower().split("|")}), (1 << width) - 1
        signed = {bit(flag, name): sign for sign, flag in re.findall(r"([+-])([^+-]*)", text.lower())}
        if len(signed) != text.count("+") + text.count("-"):
            raise BadValue(f"{text} names a flag twice", "name each flag once")
        return sum(flag for flag, sign in signed.items() if sign == "+"), sum(signed)

    return parse


def _fragment(text: str, width: int, name: str) -> tuple[int, int]:
    if text.lower() not in _FRAGMENTS:
        raise BadValue(f"{text} is not a kind of fragment", f"write one of {', '.join(_FRAGMENTS)}")
    return _FRAGMENTS[text.lower()]


def _dl_vlan(text: str) -> Match:
    if integer(text, 0xFFFF, "VLAN id") == 0xFFFF:
        return ((f.VLAN_TCI, 0, 0xFFFF),)
    return ((f.VLAN_TCI, f.VLAN_PRESENT | integer(text, 0xFFF, "VLAN id"), 0x1FFF),)


def _vlan_vid(text: str) -> Match:
    return spread(((f.VLAN_TCI, 0, 13),), *_number(text, 16, "vlan_vid"))


def _vlan_pcp(text: str) -> Match:
    return ((f.VLAN_TCI, integer(text, 7, "VLAN priority") << 13 | f.VLAN_PRESENT, 0xF000),)


def _in_port(text: str) -> Match:
    return ((f.IN_PORT, port_value(parse_port(text)), f.IN_PORT.top),)


_FIELDS: dict[str, Field] = {}


def _define(
    names: str,
    place: Var | Bits,
    notation: Notation = _number,
    needs: Needs = Needs(),  # noqa: B008
    parse: Callable[[str], Match] | None = None,
) -> None:
    name = names.split()[0]
    bits = ((place, 0, place.width),) if isinstance(place, Var) else place
    width = width_of(bits)

    def whole(text: str) -> Match:
        value, mask = notation(text, width, name)
        return ((bits[0][0], value & mask, mask),) if mask else ()

    def in_parts(text: str) -> Match:
        return spread(bits, *notation(text, width, name))

    field = Field(name, bits, parse or (whole if isinstance(place, Var) else in_parts), needs)
    _FIELDS.update(dict.fromkeys(names.split(), field))


_IP, _IPV4, _IPV6 = Needs("ip or ipv6", (f.IPV4, f.IPV6)), Needs("ip", (f.IPV4,)), Needs("ipv6", (f.IPV6,))
_ARP, _MPLS = Needs("arp", (f.ARP, RARP)), Needs("mpls", (f.MPLS_UNICAST, f.MPLS_MULTICAST))
_PORTS = Needs("tcp, udp or sctp", _IP.eth_types, (f.TCP, f.UDP, f.SCTP))
_ICMP, _ICMP6 = Needs("icmp", (f.IPV4,), (f.ICMP,)), Needs("icmp6", (f.IPV6,), (f.ICMPV6,))


def _discovery(*types: int) -> Needs:
    return _ICMP6._replace(text=f"icmp6,icmp_type={types[0]}", icmp_types=types)


_define("eth_type dl_type", f.ETH_TYPE)
_define("nw_proto ip_proto", f.PROTOCOL, needs=_IP)
_define("in_port in_port_oxm", ((f.IN_PORT, 0, 16),), parse=_in_port)
_define("eth_src dl_src", f.ETH_SRC, _mac)
_define("eth_dst dl_dst", f.ETH_DST, _mac)
_define("vlan_tci", f.VLAN_TCI)
_define("dl_vlan", ((f.VLAN_TCI, 0, 12),), parse=_dl_vlan)
_define("vlan_vid", ((f.VLAN_TCI, 0, 12),), parse=_vlan_vid)
_define("vlan_pcp dl_vlan_pcp", ((f.VLAN_TCI, 13, 3),), parse=_vlan_pcp)
for _name, _offset, _width in ("label", 12, 20), ("tc", 9, 3), ("bos", 8, 1), ("ttl", 0, 8):
    _define(f"mpls_{_name}", ((f.MPLS_ENTRIES[0], _offset, _width),), needs=_MPLS)
_define("nw_src ip_src ipv4_src", f.SRC_IP, _address, _IPV4)
_define("nw_dst ip_dst ipv4_dst", f.DST_IP, _address, _IPV4)
_define("ipv6_src", f.SRC_IP6, _address, _IPV6)
_define("ipv6_dst", f.DST_IP6, _address, _IPV6)
_define("ipv6_label ipv6_flabel", f.FLOW_LABEL, needs=_IPV6)
_define("nw_tos ip_tos", ((PADDING, 0, 2), (f.DSCP, 0, 6)), needs=_IP)
_define("ip_dscp", f.DSCP, needs=_IP)
_define("nw_ecn ip_ecn", f.ECN, needs=_IP)
_define("nw_ttl ip_ttl", f.TTL, needs=_IP)
_define("ip_frag nw_frag", IP_FRAG, _fragment, _IP)
_define("tp_src tcp_src udp_src sctp_src", f.SRC_PORT, needs=_PORTS)
_define("tp_dst tcp_dst udp_dst sctp_dst", f.DST_PORT, needs=_PORTS)
_define("tcp_flags", f.TCP_FLAGS, _flags(*TCP_FLAG_NAMES), Needs("tcp", _IP.eth_types, (f.TCP,)))
_define("icmp_type icmpv4_type", f.ICMP_TYPE, needs=_ICMP)
_define("icmp_code icmpv4_code", f.ICMP_CODE, needs=_ICMP)
_define("icmpv6_type", f.ICMP_TYPE, needs=_ICMP6)
_define("icmpv6_code", f.ICMP_CODE, needs=_ICMP6)
_define("nd_target ipv6_nd_target", f.ND_TARGET, _address, _discovery(135, 136))
_define("nd_sll ipv6_nd_sll", f.ND_SLL, _mac, _discovery(135))
_define("nd_tll ipv6_nd_tll", f.ND_TLL, _mac, _discovery(136))
_define("arp_op", f.ARP_OP, needs=_ARP)
_define("arp_spa", f.ARP_SPA, _address, _ARP)
_define("arp_tpa", f.ARP_TPA, _address, _ARP)
_define("arp_sha", f.ARP_SHA, _mac, _ARP)
_define("arp_tha", f.ARP_THA, _mac, _ARP)
_define("tun_id tunnel_id", f.TUN_ID)
_define("tun_src tun_ipv4_src", f.TUN_SRC, _address)
_define("tun_dst tun_ipv4_dst", f.TUN_DST, _address)
_define("tun_metadata0", f.TUN_METADATA)
_define("pkt_mark", f.MARK)
_define("ct_state", CT_STATE, _flags(*CT_FLAGS))
for _var in (METADATA, *REGISTERS, CONJ_ID, CT_ZONE, f.CT_MARK, CT_LABEL):
    _define(_var.name, _var)
for _prefix, _size in ("xreg", 2), ("xxreg", 4):
    for _index in range(16 // _size):
        _registers = reversed(REGISTERS[_index * _size :][:_size])
        _define(f"{_prefix}{_index}" + f" pkt_reg{_index}" * (_size == 2), tuple((var, 0, 32) for var in _registers))

VARIABLES = tuple(dict.fromkeys(var for field in _FIELDS.values() for var, _, _ in field.bits))
_UNMODELLED = re.compile(
    r"tun_(?:ipv6_(?:src|dst)|flags|ttl|tos|gbp_\w+|erspan_\w+|gtpu_\w+|metadata\d+)|ct_(?:nw|ipv6|tp)_(?:src|dst|proto)"
    r"|nsh_\w+|nsp|nsi|nshc\d|dp_hash|recirc_id|skb_priority|actset_output|packet_type|nd_reserved|nd_options_type"
    r"|in_phy_port|pbb_isid|pbb_uca|ipv6_exthdr"
)
_SHARING = (
    ("nw_src", "arp_spa"), ("nw_dst", "arp_tpa"), ("nw_proto", "arp_op"), ("arp_sha", "nd_sll"), ("arp_tha", "nd_tll"),
    ("tp_src", "icmp_type", "icmpv6_type"), ("tp_dst", "icmp_code", "icmpv6_code"),
)  # fmt: skip
PROTOCOLS = {
    "ip": (f.IPV4, None), "ipv4": (f.IPV4, None), "ip4": (f.IPV4, None), "ipv6": (f.IPV6, None), "ip6": (f.IPV6, None),
    "icmp": (f.IPV4, f.ICMP), "tcp": (f.IPV4, f.TCP), "udp": (f.IPV4, f.UDP), "sctp": (f.IPV4, f.SCTP),
    "icmp6": (f.IPV6, f.ICMPV6), "tcp6": (f.IPV6, f.TCP), "udp6": (f.IPV6, f.UDP), "sctp6": (f.IPV6, f.SCTP),
    "arp": (f.ARP, None), "rarp": (RARP, None), "mpls": (f.MPLS_UNICAST, None), "mplsm": (f.MPLS_MULTICAST, None),
}  # fmt: skip
"""The shorthands, as an Ethernet type and an IP protocol."""


@cache
def find(name: str) -> Field:
    """By its plain name, or that of NXM or OXM."""
    plain = re.sub(r"^(?:nxm_(?:of|nx)|oxm_of|nxoxm_et|onfoxm_et)_", "", name.lower())
    if plain in _FIELDS:
        return _FIELDS[plain]
    if _UNMODELLED.fullmatch(plain):
        return Field(plain, (), lambda text: ((Var(f"{plain}={text}", 0), 0, 0),))
    known = (*_FIELDS, *PROTOCOLS, "priority", "table", "cookie", "idle_timeout", "hard_timeout", "actions")
    raise BadValue(f"{name} is not an OpenFlow field", did_you_mean(name, known) or "ovs-fields(7) lists them")


def sharing(field: Field) -> tuple[Field, ...]:
    """The fields that Open vSwitch keeps in one place, so that the protocol decides which one a name means."""
    return next((tuple(map(find, names)) for names in _SHARING if field.name in names), (field,))


def subfield(text: str) -> Bits:
    """`field`, `field[]`, `field[bit]` or `field[low..high]`. Empty for a field that is not modelled."""
    written = re.fullmatch(r"(\w+)(?:\[(?:(\d{1,4})(?:\.\.(\d{1,4}))?)?\])?", text)
    if not written:
        raise BadValue(f"{text or 'nothing'} is not a field or a part of one", "write one such as reg0[0..15]")
    bits = find(written[1]).bits
    if not bits or written[2] is None:
        return bits
    low, high = int(written[2]), int(written[3] or written[2])
    if not low <= high < width_of(bits):
        raise BadValue(f"{written[1]} has no bits {low}..{high}", f"it has bits 0..{width_of(bits) - 1}")
    return cut(bits, low, high + 1)
