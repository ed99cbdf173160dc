"""Flows, groups and ports on the wire, in the words of ovs-ofctl: the readers take those, and so does a switch."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from ipaddress import IPv4Address
from typing import Any, NamedTuple

from os_ken.ofproto import ofproto_v1_0 as v10
from os_ken.ofproto import ofproto_v1_3 as v13

from ppl_compiler.guard.openflow.wire import PROTOCOLS, V1_0, V1_3, Malformed, Message, multipart_body, pack, records
from ppl_compiler.model.source import BadInput, BadValue
from ppl_compiler.readers.openflow.fields import parse_port

_PLAIN_ACTIONS = {
    "OFPActionVlanVid": "mod_vlan_vid:{vlan_vid}", "OFPActionVlanPcp": "mod_vlan_pcp:{vlan_pcp}",
    "OFPActionStripVlan": "strip_vlan", "OFPActionSetNwTos": "mod_nw_tos:{tos}",
    "OFPActionSetTpSrc": "mod_tp_src:{tp}", "OFPActionSetTpDst": "mod_tp_dst:{tp}",
    "OFPActionEnqueue": "enqueue:{port}:{queue_id}", "OFPActionGroup": "group:{group_id}",
    "OFPActionSetQueue": "set_queue:{queue_id}", "OFPActionSetMplsTtl": "set_mpls_ttl:{mpls_ttl}",
    "OFPActionDecMplsTtl": "dec_mpls_ttl", "OFPActionSetNwTtl": "mod_nw_ttl:{nw_ttl}", "OFPActionDecNwTtl": "dec_ttl",
    "OFPActionPushVlan": "push_vlan:{ethertype:#x}", "OFPActionPopVlan": "pop_vlan",
    "OFPActionPushMpls": "push_mpls:{ethertype:#x}", "OFPActionPopMpls": "pop_mpls:{ethertype:#x}",
    "NXActionResubmit": "resubmit:{in_port}", "NXActionResubmitTable": "resubmit({in_port},{table_id})",
    "NXActionSetTunnel": "set_tunnel:{tun_id}", "NXActionSetTunnel64": "set_tunnel64:{tun_id}",
    "NXActionDecTtl": "dec_ttl", "NXActionExit": "exit", "NXActionPopQueue": "pop_queue",
    "NXActionSetQueue": "set_queue:{queue_id}",
}  # fmt: skip
NOT_MODELLED = "experimenter"
"""Stands for any other action."""
_INSTRUCTION_ORDER = (
    v13.OFPIT_METER, v13.OFPIT_APPLY_ACTIONS, v13.OFPIT_CLEAR_ACTIONS, v13.OFPIT_WRITE_ACTIONS,
    v13.OFPIT_WRITE_METADATA, v13.OFPIT_GOTO_TABLE,
)  # fmt: skip
_WILDCARDS = {
    "in_port": v10.OFPFW_IN_PORT, "dl_src": v10.OFPFW_DL_SRC, "dl_dst": v10.OFPFW_DL_DST, "dl_vlan": v10.OFPFW_DL_VLAN,
    "dl_vlan_pcp": v10.OFPFW_DL_VLAN_PCP, "dl_type": v10.OFPFW_DL_TYPE, "nw_tos": v10.OFPFW_NW_TOS,
    "nw_proto": v10.OFPFW_NW_PROTO, "tp_src": v10.OFPFW_TP_SRC, "tp_dst": v10.OFPFW_TP_DST,
}  # fmt: skip
_OVS_NAMES = {
    "ipv4_src": "ip_src", "ipv4_dst": "ip_dst", "icmpv4_type": "icmp_type", "icmpv4_code": "icmp_code",
    "ipv6_flabel": "ipv6_label", "ipv6_nd_target": "nd_target", "ipv6_nd_sll": "nd_sll", "ipv6_nd_tll": "nd_tll",
    "tun_ipv4_src": "tun_src", "tun_ipv4_dst": "tun_dst",
}  # fmt: skip
_GROUP_TYPES = {v13.OFPGT_ALL: "all", v13.OFPGT_SELECT: "select", v13.OFPGT_INDIRECT: "indirect", v13.OFPGT_FF: "ff"}
_FLAGS_AT = {V1_0: 70, V1_3: 44}
_TOP_PRIORITY = 0xFFFF


class WireFlow(NamedTuple):
    table: int
    priority: int
    match: tuple[str, ...]
    wire_match: bytes
    actions: str = "drop"
    cookie: int = 0
    idle_timeout: int = 0
    hard_timeout: int = 0
    reported: bool = False
    """Whether the switch is to say when it goes."""

    @property
    def text(self) -> str:
        settings = (f"{name}={getattr(self, name)}" for name in ("cookie", "idle_timeout", "hard_timeout"))
        head = f"table={self.table}", *(s for s in settings if not s.endswith("=0")), f"priority={self.priority}"
        return f"{','.join((*head, *['send_flow_rem'] * self.reported, *self.match))} actions={self.actions}"


class FlowMod(NamedTuple):
    command: int
    flow: WireFlow
    cookie_mask: int = 0
    out_port: str = "NONE"
    out_group: int = v13.OFPG_ANY


class Port(NamedTuple):
    number: str
    name: str
    up: bool


@contextmanager
def decoding() -> Iterator[None]:
    """os-ken meets bad bytes with whatever exception comes first."""
    try:
        yield
    except (Malformed, BadValue, BadInput):
        raise
    except Exception as error:
        raise Malformed(f"a message cannot be decoded: {error or type(error).__name__}") from None


def flow_mod(message: Message) -> FlowMod:
    body = message.body
    if message.version == V1_0:
        cookie, command, idle, hard, priority, _, port, flags = struct.unpack_from("!QHHHHIHH", body, 40)
        flow = _flow_10(0, priority, body[:40], body[64:], cookie, idle, hard, bool(flags & v10.OFPFF_SEND_FLOW_REM))
        return FlowMod(command, flow, out_port=parse_port(str(port)))
    cookie, mask, table, command, idle, hard, priority, _, port, group, flags = struct.unpack_from("!QQBBHHHIIIH", body)
    flow = _flow_13(table, priority, body[40:], cookie, idle, hard, bool(flags & v13.OFPFF_SEND_FLOW_REM))
    return FlowMod(command, flow, mask, parse_port(str(port)), group)


def reporting_removal(message: Message) -> bytes:
    """The flow-mod, with the flag that makes the switch say when the flow expires."""
    data = bytearray(message.data)
    data[_FLAGS_AT[message.version] + 1] |= v13.OFPFF_SEND_FLOW_REM
    return bytes(data)


def strict_deletion(version: int, flow: WireFlow, xid: int) -> bytes:
    command, anything = v13.OFPFC_DELETE_STRICT, 2**32 - 1
    if version == V1_0:
        body = flow.wire_match + struct.pack("!8xH4xHIH2x", command, flow.priority, anything, v10.OFPP_NONE)
    else:
        body = struct.pack("!16xBB4xHIII4x", flow.table, command, flow.priority, *[anything] * 3) + flow.wire_match
    return pack(version, v13.OFPT_FLOW_MOD, xid, body)


def removed_flow(message: Message) -> tuple[WireFlow, bool]:
    """With whether it expired. OpenFlow 1.0 does not say its table."""
    body = message.body
    if message.version == V1_0:
        priority, reason = struct.unpack_from("!HB", body, 48)
        flow = _flow_10(0, priority, body[:40], b"")
    else:
        priority, reason, table = struct.unpack_from("!HBB", body, 8)
        flow = _flow_13(table, priority, body[40:])
    return flow, reason in (v13.OFPRR_IDLE_TIMEOUT, v13.OFPRR_HARD_TIMEOUT)


def listed_flows(reply: Message) -> Iterator[WireFlow]:
    for record in records(multipart_body(reply), 0):
        if reply.version == V1_0:
            priority, idle, hard, cookie = struct.unpack_from("!HHH6xQ", record, 52)
            yield _flow_10(record[2], priority, record[4:44], record[88:], cookie, idle, hard)
        else:
            priority, idle, hard, flags, cookie = struct.unpack_from("!HHHH4xQ", record, 12)
            yield _flow_13(record[2], priority, record[48:], cookie, idle, hard, bool(flags & v13.OFPFF_SEND_FLOW_REM))


def group(record: bytes) -> tuple[int, str]:
    """The id and the text of a group-mod's body or a listed group, which are laid out alike."""
    _, kind, id = struct.unpack_from(v13.OFP_GROUP_MOD_PACK_STR, record)
    parts = [f"group_id={id}", f"type={_GROUP_TYPES.get(kind, kind)}"]
    for bucket in records(record[8:], 0, v13.OFP_BUCKET_SIZE):
        _, weight, port, watched = struct.unpack_from(v13.OFP_BUCKET_PACK_STR, bucket)
        settings = [f"weight:{weight}"] * (kind == v13.OFPGT_SELECT)
        if kind in (v13.OFPGT_SELECT, v13.OFPGT_FF):
            settings += [f"watch_port:{port}"] * (port != v13.OFPP_ANY)
            settings += [f"watch_group:{watched}"] * (watched != v13.OFPG_ANY)
        actions = _actions(V1_3, bucket[v13.OFP_BUCKET_SIZE :]) or "drop"
        parts.append(f"bucket={','.join((*settings, f'actions={actions}'))}")
    return id, ",".join(parts)


def ports(version: int, data: bytes) -> Iterator[Port]:
    parser = PROTOCOLS[version].ofproto_parser
    kind, size = (parser.OFPPhyPort, v10.OFP_PHY_PORT_SIZE) if version == V1_0 else (parser.OFPPort, v13.OFP_PORT_SIZE)
    for port in (kind.parser(data, offset) for offset in range(0, len(data), size)):
        up = not (port.config & v13.OFPPC_PORT_DOWN or port.state & v13.OFPPS_LINK_DOWN)
        yield Port(parse_port(str(port.port_no)), port.name.partition(b"\0")[0].decode(errors="replace"), up)


def _flow_10(table: int, priority: int, wire_match: bytes, actions: bytes, *more: Any) -> WireFlow:
    match = PROTOCOLS[V1_0].ofproto_parser.OFPMatch.parse(wire_match, 0)
    fields = {name: getattr(match, name) for name, bit in _WILDCARDS.items() if not match.wildcards & bit}
    fields |= {name: fields[name].hex(":") for name in ("dl_src", "dl_dst") if name in fields}
    if fields.get("dl_vlan") == v10.OFP_VLAN_NONE:
        fields.pop("dl_vlan_pcp", None)
    for name, shift in ("nw_src", v10.OFPFW_NW_SRC_SHIFT), ("nw_dst", v10.OFPFW_NW_DST_SHIFT):
        if (free := match.wildcards >> shift & 63) < 32:
            fields[name] = f"{IPv4Address(getattr(match, name) >> free << free)}/{32 - free}"
    priority = priority if match.wildcards & v10.OFPFW_ALL else _TOP_PRIORITY  # an exact match always wins
    written = tuple(f"{name}={value}" for name, value in fields.items())
    return WireFlow(table, priority, written, wire_match, _actions(V1_0, actions) or "drop", *more)


def _flow_13(table: int, priority: int, data: bytes, *more: Any) -> WireFlow:
    kind, length = struct.unpack_from("!HH", data)
    end = length + -length % 8
    if kind != v13.OFPMT_OXM or length < 4 or end > len(data):
        raise Malformed("a match has a wrong type or length")
    fields, offset = [], 4
    while offset < length:
        size = 4 + data[offset + 3]
        fields.append("=".join(_field(data[:length][offset : offset + size])))
        offset += size
    return WireFlow(table, priority, tuple(fields), data[:end], _instructions(data[end:]), *more)


@lru_cache(2**12)
def _field(data: bytes) -> tuple[str, str]:
    name, value = v13.oxm_to_user(*v13.oxm_parse(data, 0)[:3])
    return _name(name), "/".join(map(str, value)) if isinstance(value, tuple) else str(value)


def _name(field: str) -> str:
    name = field.removeprefix("_").removesuffix("_nxm")
    return _OVS_NAMES.get(name, name)


@lru_cache(2**12)
def _instructions(data: bytes) -> str:
    texts: dict[int, str] = {}
    for record in records(data):
        kind = int.from_bytes(record[:2])
        if kind in texts:
            raise Malformed("an instruction comes twice")
        match kind:
            case v13.OFPIT_APPLY_ACTIONS:
                texts[kind] = _actions(V1_3, record[8:])
            case v13.OFPIT_WRITE_ACTIONS:
                texts[kind] = f"write_actions({_actions(V1_3, record[8:])})" if record[8:] else ""
            case v13.OFPIT_CLEAR_ACTIONS:
                texts[kind] = "clear_actions"
            case v13.OFPIT_METER:
                texts[kind] = f"meter:{int.from_bytes(record[4:8])}"
            case v13.OFPIT_WRITE_METADATA:
                texts[kind] = "write_metadata:{:#x}/{:#x}".format(*struct.unpack_from("!QQ", record, 8))
            case v13.OFPIT_GOTO_TABLE:
                texts[kind] = f"goto_table:{record[4]}"
            case _:
                return NOT_MODELLED
    return ",".join(texts[kind] for kind in _INSTRUCTION_ORDER if texts.get(kind)) or "drop"


def _actions(version: int, data: bytes) -> str:
    return ",".join(_action(version, record) for record in records(data))


def _action(version: int, record: bytes) -> str:
    if version == V1_3 and int.from_bytes(record[:2]) == v13.OFPAT_SET_FIELD:
        return "set_field:{1}->{0}".format(*_field(record[4:]))
    try:
        action = PROTOCOLS[version].ofproto_parser.OFPAction.parser(record, 0)
    except Exception:  # os-ken does not know it, though the switch may
        return NOT_MODELLED
    match kind := type(action).__name__:
        case "OFPActionOutput":
            port = parse_port(str(action.port))
            return f"{port}:{action.max_len}" if port == "CONTROLLER" else f"output:{port}"
        case "OFPActionSetDlSrc" | "OFPActionSetDlDst":
            return f"mod_dl_{kind[-3:].lower()}:{record[4:10].hex(':')}"
        case "OFPActionSetNwSrc" | "OFPActionSetNwDst":
            return f"mod_nw_{kind[-3:].lower()}:{IPv4Address(record[4:8])}"
        case "NXActionRegLoad":
            return f"load:{action.value:#x}->{_bits(action.dst, action.ofs_nbits >> 6, (action.ofs_nbits & 63) + 1)}"
        case "NXActionRegMove":
            source = _bits(action.src_field, action.src_ofs, action.n_bits)
            return f"move:{source}->{_bits(action.dst_field, action.dst_ofs, action.n_bits)}"
        case "NXActionConjunction":
            return f"conjunction({action.id},{action.clause + 1}/{action.n_clauses})"
    return _PLAIN_ACTIONS.get(kind, NOT_MODELLED).format_map(vars(action))


def _bits(field: str, offset: int, width: int) -> str:
    return f"{_name(field)}[{offset}..{offset + width - 1}]"
