"""The header model: every field of a packet, and the predicates that say when a packet has it.

A variable that is not listed in `FIELDS` is scratch space, such as a register: it is 0 when a packet enters a device
and is gone when it leaves. A reader can make up as many as it needs.
"""

from typing import Literal, NamedTuple, TypeAlias

from ppl_solvers.formula import TRUE, Formula, Point, Var, all_of, any_of, between, equals, masked, negate, one_of

Packet: TypeAlias = Point

IPV4, ARP, IPV6, MPLS_UNICAST, MPLS_MULTICAST = 0x0800, 0x0806, 0x86DD, 0x8847, 0x8848
ICMP, TCP, UDP, ESP, AH, ICMPV6, SCTP = 1, 6, 17, 50, 51, 58, 132
FIN, SYN, RST, PSH, ACK, URG, ECE, CWR = (1 << bit for bit in range(8))
NEW, ESTABLISHED, RELATED, INVALID, UNTRACKED = range(5)
WHOLE, FIRST_FRAGMENT, LATER_FRAGMENT = range(3)
UNICAST, LOCAL, BROADCAST, MULTICAST, OTHER_ADDRESS_TYPE = range(5)
VLAN_PRESENT = 0x1000

ETH_TYPE, ETH_SRC, ETH_DST = Var("eth_type", 16), Var("eth_src", 48), Var("eth_dst", 48)
VLAN_TAGS = Var("vlan_tci", 16), Var("vlan_tci_2", 16)
"""Outermost first, as Open vSwitch writes them: 0 for no tag, or priority, `VLAN_PRESENT` and id."""
VLAN_TCI = VLAN_TAGS[0]
MPLS_DEPTH = Var("mpls_depth", 2)
MPLS_ENTRIES = Var("mpls", 32), Var("mpls_2", 32), Var("mpls_3", 32)
"""Outermost first, as on the wire: label, traffic class, bottom-of-stack bit and TTL."""
ARP_OP, ARP_SPA, ARP_TPA = Var("arp_op", 16), Var("arp_spa", 32), Var("arp_tpa", 32)
ARP_SHA, ARP_THA = Var("arp_sha", 48), Var("arp_tha", 48)

SRC_IP, DST_IP, SRC_IP6, DST_IP6 = Var("src_ip", 32), Var("dst_ip", 32), Var("src_ip6", 128), Var("dst_ip6", 128)
PROTOCOL, TTL, DSCP, ECN = Var("protocol", 8), Var("ttl", 8), Var("dscp", 6), Var("ecn", 2)
FRAGMENT, LENGTH, FLOW_LABEL = Var("fragment", 2), Var("length", 16), Var("flow_label", 20)
SRC_PORT, DST_PORT, TCP_FLAGS = Var("src_port", 16), Var("dst_port", 16), Var("tcp_flags", 12)
ICMP_TYPE, ICMP_CODE = Var("icmp_type", 8), Var("icmp_code", 8)
ND_TARGET, ND_SLL, ND_TLL = Var("nd_target", 128), Var("nd_sll", 48), Var("nd_tll", 48)

TUNNEL_DEPTH, ENCRYPTED = Var("tunnel_depth", 2), Var("encrypted", 1)
TUNNELLED = ETH_TYPE, SRC_IP, DST_IP, SRC_IP6, DST_IP6, PROTOCOL, ENCRYPTED
"""What entering an IPsec tunnel replaces. The rest stays in place, hidden because the protocol changes."""
INNER_HEADERS = tuple(tuple(Var(f"inner{depth}_{var.name}", var.width) for var in TUNNELLED) for depth in (1, 2, 3))

TUN_ID, TUN_SRC, TUN_DST = Var("tun_id", 64), Var("tun_src", 32), Var("tun_dst", 32)
TUN_METADATA = Var("tun_metadata0", 64)
OVERLAY = TUN_ID, TUN_SRC, TUN_DST, TUN_METADATA
"""What an overlay such as VXLAN carries. It arrives at edge ports, and crosses only links that are tunnels."""

MARK, CT_MARK, STATE, REPLY = Var("mark", 32), Var("ct_mark", 32), Var("state", 3), Var("reply", 1)
SRC_TYPE, DST_TYPE = Var("src_type", 3), Var("dst_type", 3)
PORT_NAME_BYTES = 48
IN_PORT, OUT_PORT = Var("in_iface", 8 * PORT_NAME_BYTES), Var("out_iface", 8 * PORT_NAME_BYTES)
"""See `values.port_value`. 0 is no port."""
PORTS = frozenset({IN_PORT, OUT_PORT})
SENDER, RECEIVER = Var("the sender", 24), Var("the receiver", 24)
"""No part of a packet, and no device sees them. They number where it starts and ends, so one search serves many."""

IS_IPV4, IS_IPV6, IS_ARP = equals(ETH_TYPE, IPV4), equals(ETH_TYPE, IPV6), equals(ETH_TYPE, ARP)
IS_IP, IS_MPLS = one_of(ETH_TYPE, (IPV4, IPV6)), one_of(ETH_TYPE, (MPLS_UNICAST, MPLS_MULTICAST))
IS_TCP = all_of(IS_IP, equals(PROTOCOL, TCP))
HAS_PORTS = all_of(IS_IP, one_of(PROTOCOL, (TCP, UDP, SCTP)))
IS_ICMP = any_of(all_of(IS_IPV4, equals(PROTOCOL, ICMP)), all_of(IS_IPV6, equals(PROTOCOL, ICMPV6)))
IS_WHOLE = equals(FRAGMENT, WHOLE)
IS_TAGGED = masked(VLAN_TCI, VLAN_PRESENT, VLAN_PRESENT)
_IS_DISCOVERY = all_of(IS_IPV6, equals(PROTOCOL, ICMPV6), between(ICMP_TYPE, 135, 136))


class Family(NamedTuple):
    test: Formula
    src: Var
    dst: Var


FAMILIES = {4: Family(IS_IPV4, SRC_IP, DST_IP), 6: Family(IS_IPV6, SRC_IP6, DST_IP6)}

Notation = Literal["number", "hex", "address", "mac", "protocol", "flags", "port", "label"]


class Field(NamedTuple):
    notation: Notation
    present: Formula = TRUE
    usual: int | None = 0
    """The value of an ordinary packet, which goes without saying. None where there is no such value."""
    labels: tuple[str, ...] = ()
    travels: bool = True
    """Whether the next device sees a change to it."""


_ADDRESS_TYPES = ("unicast", "local", "broadcast", "multicast", "other")
FIELDS: dict[Var, Field] = {
    IN_PORT: Field("port", travels=False),
    OUT_PORT: Field("port", travels=False),
    ETH_TYPE: Field("hex", usual=IPV4),
    SRC_IP: Field("address", IS_IPV4, None),
    DST_IP: Field("address", IS_IPV4, None),
    SRC_IP6: Field("address", IS_IPV6, None),
    DST_IP6: Field("address", IS_IPV6, None),
    PROTOCOL: Field("protocol", IS_IP, None),
    SRC_PORT: Field("number", HAS_PORTS, None),
    DST_PORT: Field("number", HAS_PORTS, None),
    ICMP_TYPE: Field("number", IS_ICMP, None),
    ICMP_CODE: Field("number", IS_ICMP),
    TCP_FLAGS: Field("flags", IS_TCP, SYN),
    STATE: Field("label", IS_IP, NEW, ("new", "established", "related", "invalid", "untracked"), travels=False),
    REPLY: Field("label", IS_IP, labels=("no", "yes"), travels=False),
    FRAGMENT: Field("label", IS_IP, WHOLE, ("no", "first", "later")),
    TTL: Field("number", IS_IP, 64),
    DSCP: Field("number", IS_IP),
    ECN: Field("number", IS_IP),
    LENGTH: Field("number", IS_IP, 60),
    FLOW_LABEL: Field("hex", IS_IPV6),
    MARK: Field("hex"),
    CT_MARK: Field("hex", IS_IP, travels=False),
    SRC_TYPE: Field("label", IS_IP, UNICAST, _ADDRESS_TYPES, travels=False),
    DST_TYPE: Field("label", IS_IP, UNICAST, _ADDRESS_TYPES, travels=False),
    ETH_SRC: Field("mac", usual=0x0200_0000_0001),
    ETH_DST: Field("mac", usual=0x0200_0000_0002),
    **dict.fromkeys(VLAN_TAGS, Field("hex")),
    MPLS_DEPTH: Field("number"),
    **dict.fromkeys(MPLS_ENTRIES, Field("hex", IS_MPLS)),
    ARP_OP: Field("number", IS_ARP, None),
    **dict.fromkeys((ARP_SPA, ARP_TPA), Field("address", IS_ARP, None)),
    **dict.fromkeys((ARP_SHA, ARP_THA), Field("mac", IS_ARP)),
    ND_TARGET: Field("address", _IS_DISCOVERY),
    **dict.fromkeys((ND_SLL, ND_TLL), Field("mac", _IS_DISCOVERY)),
    **dict.fromkeys((TUN_ID, TUN_METADATA), Field("hex")),
    **dict.fromkeys((TUN_SRC, TUN_DST), Field("address")),
    TUNNEL_DEPTH: Field("number"),
    ENCRYPTED: Field("label", labels=("no", "yes")),
}
FIELDS |= {
    inner: Field(FIELDS[outer].notation, labels=FIELDS[outer].labels)
    for header in INNER_HEADERS
    for inner, outer in zip(header, TUNNELLED, strict=True)
}

WELL_FORMED = all_of(
    *(between(var, 0, len(field.labels) - 1) for var, field in FIELDS.items() if field.labels),
    any_of(equals(VLAN_TCI, 0), IS_TAGGED),
    any_of(equals(REPLY, 0), one_of(STATE, (ESTABLISHED, RELATED))),
    negate(equals(ETH_TYPE, 0)),
)
"""Rules out the bit patterns that are no packet."""

CONNECTION_OPENING = {STATE: NEW, REPLY: 0, TCP_FLAGS: SYN, FRAGMENT: WHOLE, MARK: 0, CT_MARK: 0, TTL: 64}
"""What a policy means for each of these fields unless it names the field."""

_ENDS = (SRC_IP, DST_IP), (SRC_IP6, DST_IP6), (SRC_PORT, DST_PORT), (ETH_SRC, ETH_DST)
MIRRORED = dict(_ENDS) | {dst: src for src, dst in _ENDS}
"""For each field that a reply swaps, its opposite."""


def port_down(port: str) -> Var:
    """Scratch space that is 1 in a device whose port has failed."""
    return Var(f"down {port}", 1)
