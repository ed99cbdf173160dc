"""The flows and groups of ONOS's REST interface."""

import re
from functools import lru_cache

from ppl_compiler.model.source import BadValue
from ppl_compiler.model.values import parse_number
from ppl_compiler.readers.controllers import spelling
from ppl_compiler.readers.controllers.spelling import act, unmodelled
from ppl_compiler.readers.jsontext import Object
from ppl_compiler.readers.openflow.actions import parse_group
from ppl_compiler.readers.openflow.flows import Bucket, Flow, Group, Op, Ops

_KEYS = {
    "in_port": "port", "metadata": "metadata", "eth_type": "ethType", "eth_src": "mac", "eth_dst": "mac",
    "vlan_vid": "vlanId", "vlan_pcp": "priority", "ip_dscp": "ipDscp", "ip_ecn": "ipEcn", "ip_proto": "protocol",
    "ipv4_src": "ip", "ipv4_dst": "ip", "ipv6_src": "ip", "ipv6_dst": "ip", "ipv6_flabel": "flowLabel",
    "tcp_src": "tcpPort", "tcp_dst": "tcpPort", "udp_src": "udpPort", "udp_dst": "udpPort",
    "sctp_src": "sctpPort", "sctp_dst": "sctpPort", "icmpv4_type": "icmpType", "icmpv4_code": "icmpCode",
    "icmpv6_type": "icmpv6Type", "icmpv6_code": "icmpv6Code", "ipv6_nd_target": "targetAddress",
    "ipv6_nd_sll": "mac", "ipv6_nd_tll": "mac", "mpls_label": "label", "mpls_bos": "bos", "tunnel_id": "tunnelId",
    "arp_op": "arpOp", "arp_spa": "ip", "arp_tpa": "ip", "arp_sha": "mac", "arp_tha": "mac",
}  # fmt: skip
"""For each field, the key of its value."""
_ACTIONS = {
    "NOACTION": ("",), "DROP": ("",),
    "TABLE": ("goto_table:{}", "tableId"), "METER": ("meter:{}", "meterId"),
    "VLAN_ID": ("mod_vlan_vid:{}", "vlanId"), "VLAN_PCP": ("mod_vlan_pcp:{}", "vlanPcp"),
    "VLAN_PUSH": ("push_vlan",), "VLAN_POP": ("pop_vlan",), "DEC_MPLS_TTL": ("dec_mpls_ttl",), "DEC_TTL": ("dec_ttl",),
}  # fmt: skip
_GONE = ("REMOVED", "FAILED")
_UNTAGGED, _ANY_TAG = "-1", "4096"


def flow(entry: Object) -> Flow | None:
    if entry.get("state") in _GONE:
        return None
    fields: dict[str, object] = {}
    others = []
    for criterion in entry.take("selector", Object, Object()).objects("criteria", []):
        kind = criterion.parse("type", _kind)
        if pair := _field(kind, criterion):
            fields[pair[0]] = pair[1]
        else:
            others.append(" ".join(map(str, criterion.values())))
    table = entry.get("tableId", entry.get("tableName", 0))
    return spelling.flow(table, entry.parse("priority", str), fields, _treatment(entry), others)


def group(entry: Object) -> Group:
    buckets = (
        Bucket(
            _treatment(bucket),
            bucket.parse("weight", lambda text: 1 if text == "-1" else parse_number(text, 0xFFFF, "weight"), 1),
            bucket.parse("watchPort", spelling.watched_port, None),
            bucket.parse("watchGroup", _group_id, None),
        )
        for bucket in entry.objects("buckets")
    )
    id = entry.parse("id" if "id" in entry else "groupId", _group_id)
    return Group(id, entry.parse("type", spelling.group_type), tuple(buckets))


@lru_cache(maxsize=1024)
def _kind(text: str) -> str:
    if not re.fullmatch(r"\w+", text.strip(), re.ASCII):
        raise BadValue(f"{text or 'nothing'} is not a type of ONOS", "write one such as OUTPUT or IPV4_DST")
    return text.strip().upper()


def _group_id(text: str) -> int:
    return parse_group(re.sub(r"^\w*GroupId\{id=(\w+)\}$", r"\1", text))


@lru_cache(maxsize=1024)
def _port(text: str) -> str:
    return spelling.port(re.sub(r"^\[.*\]\((\d+)\)$", r"\1", text))


def _field(kind: str, item: Object) -> tuple[str, str] | None:
    """The ovs-ofctl field and value, or None for what is not modelled."""
    name = kind.lower().removesuffix("_masked")
    if name not in _KEYS or (kind.endswith("_MASKED") and len(item) == 1):  # older releases print only the type
        return None
    value = item.parse(_KEYS[name], _port if name == "in_port" else str)
    if name in ("metadata", "tunnel_id"):
        value = str(item.parse(_KEYS[name], spelling.unsigned))
    if kind.endswith("_MASKED"):
        value += "/" + item.parse(next((key for key in item if key.endswith("Mask")), "mask"), str)
    if name.startswith("ipv6_") and _KEYS[name] == "ip" and ":" not in value:
        return None  # ONOS takes an IPv4 address here, and no switch does
    if name == "vlan_vid":
        special = {_UNTAGGED: ("dl_vlan", "0xffff"), _ANY_TAG: ("vlan_tci", "0x1000/0x1000")}
        return special.get(value, ("dl_vlan", value))
    return name, {"True": "1", "False": "0"}.get(value, value)


def _treatment(entry: Object) -> Ops:
    treatment = entry.take("treatment", Object, Object())
    now, later = (
        tuple(op for instruction in treatment.objects(key, []) for op in _instruction(instruction))
        for key in ("instructions", "deferred")
    )
    cleared = act("clear_actions") if treatment.get("clearDeferred") is True else ()
    return now + cleared + ((Op("write_actions", (), later),) if later else ())


def _instruction(item: Object) -> Ops:
    kind = item.parse("subtype" if "subtype" in item else "type", _kind)
    match kind:
        case "OUTPUT":
            return act("output:{}", item.parse("port", _port))
        case "GROUP":
            return act("group:{}", item.parse("groupId", _group_id))
        case "QUEUE":
            queue = act("set_queue:{}", item.parse("queueId", str))
            return queue + (act("output:{}", item.parse("port", _port)) if "port" in item else ())
        case "METADATA":
            value, mask = (item.parse(key, spelling.unsigned, 2**64 - 1) for key in ("metadata", "metadataMask"))
            return act("write_metadata:{}/{}", value, mask)
        case "MPLS_PUSH" | "MPLS_POP":
            return act("{}_mpls:{}", kind[5:].lower(), item.parse("ethernetType", spelling.unsigned, 0x8847) & 0xFFFF)
    if kind in _ACTIONS:
        template, *keys = _ACTIONS[kind]
        return act(template, *(item.parse(key, str) for key in keys))
    pair = _field(kind, item)
    return act("set_field:{1}->{0}", *pair) if pair else unmodelled(kind)
