"""Floodlight: the entries of its static pusher, and its flow statistics."""

import re
from functools import lru_cache

from ppl_compiler.model.source import BadValue
from ppl_compiler.readers.controllers import spelling
from ppl_compiler.readers.controllers.spelling import act, word
from ppl_compiler.readers.jsontext import Object
from ppl_compiler.readers.openflow.actions import parse_group
from ppl_compiler.readers.openflow.fields import integer
from ppl_compiler.readers.openflow.flows import Bucket, Flow, Group, Op, Ops

_DEFAULT_PRIORITY, _OLD_DEFAULT_PRIORITY = 2**31 - 1, 2**15 - 1
_SETTINGS = re.compile(
    r"switch|name|active|cookie|priority|table|(?:idle|hard)_timeout|entry_type|actions|instruction_\w+"
)
_FIELDS = {
    "eth_vlan_vid": "dl_vlan", "eth_vlan_pcp": "vlan_pcp", "in_phys_port": "in_phy_port", "arp_opcode": "arp_op",
    "ip_tos": "nw_tos", "ip_ttl": "nw_ttl", "ovs_tcp_flags": "tcp_flags",
    "ipv6_nd_ssl": "nd_sll", "ipv6_nd_ttl": "nd_tll", "tunnel_ipv4_src": "tun_src", "tunnel_ipv4_dst": "tun_dst",
    # Before Floodlight 1.0.
    "ingress_port": "in_port", "src_mac": "eth_src", "dst_mac": "eth_dst", "vlan_id": "dl_vlan",
    "vlan_priority": "vlan_pcp", "ether_type": "eth_type", "tos_bits": "nw_tos", "protocol": "nw_proto",
    "src_ip": "nw_src", "dst_ip": "nw_dst", "src_port": "tp_src", "dst_port": "tp_dst",
}  # fmt: skip
_ACTIONS = {
    "dec_ip_ttl": "dec_ttl", "copy_ip_ttl_in": "copy_ttl_in", "copy_ip_ttl_out": "copy_ttl_out",
    "copy_field": "experimenter", "set_tp_src": "mod_tp_src", "set_tp_dst": "mod_tp_dst",
    "set_src_port": "mod_tp_src", "set_dst_port": "mod_tp_dst", "set_vlan_vid": "set_vlan_vid",
    "set_queue": "set_queue", "set_mpls_ttl": "set_mpls_ttl",
}  # fmt: skip


def pushed(entry: Object) -> Flow | None:
    if str(entry.get("active", "true")).lower() == "false":
        return None
    fields = {name: value for name, value in entry.items() if _is_field(name)}
    old = "-" in "".join(fields)
    priority = entry.parse("priority", spelling.unsigned, _OLD_DEFAULT_PRIORITY if old else _DEFAULT_PRIORITY)
    return _flow(entry.get("table", 0), priority, fields, entry)


@lru_cache(maxsize=1024)
def _is_field(name: str) -> bool:
    return not _SETTINGS.fullmatch(name)


def reported(entry: Object) -> Flow:
    table = entry.get("table_id", entry.get("tableId", 0))
    instructions = entry.take("instructions", Object, entry)
    return _flow(table, entry.parse("priority", spelling.unsigned), entry.take("match", Object), instructions)


def group(entry: Object) -> Group | None:
    """One that is pushed, listed, or in the statistics."""
    if str(entry.get("active", "true")).lower() == "false":
        return None
    prefix = "bucket_" if "group_buckets" in entry else ""
    written = entry.objects("group_buckets" if prefix else "buckets")
    buckets = (
        Bucket(
            _actions(bucket.parse(prefix + "actions", str, "")),
            bucket.parse(prefix + "weight", lambda text: integer(text, 0xFFFF, "weight"), 0),
            bucket.parse(prefix + "watch_port", spelling.watched_port, None),
            bucket.parse(prefix + "watch_group", spelling.watched_group, None),
        )
        for bucket in sorted(written, key=lambda bucket: bucket.take("bucket_id", int, 0))
    )
    id = entry.parse("group_id" if "group_id" in entry else "group_number", parse_group)
    return Group(id, entry.parse("group_type", spelling.group_type), tuple(buckets))


def _flow(table: object, priority: int, fields: dict[str, object], instructions: Object) -> Flow:
    """The switch gets the low 16 bits of the priority."""
    named = [name for name in instructions if name == "actions" or name.startswith("instruction_")]
    actions = tuple([op for name in named for op in _instruction(name, instructions[name])])
    return spelling.flow(table, priority & 0xFFFF, dict(map(_field, fields, fields.values())), actions)


def _field(name: str, value: object) -> tuple[str, str]:
    name, text = name.replace("-", "_"), word(value).replace("0x0x", "0x")  # its statistics double the prefix
    name = _FIELDS.get(name, name)
    if name == "dl_vlan" and "/" in text:
        return "vlan_vid", text
    if name == "dl_vlan":
        vlan = integer(text, 0xFFFF, "VLAN id")
        return name, str(0xFFFF if vlan in (0, 0xFFFF) else vlan & 0xFFF)
    return name, spelling.port(text) if name == "in_port" else text


def _instruction(name: str, value: object) -> Ops:
    if isinstance(value, list):
        raise BadValue("the flow statistics of Floodlight 0.90 are not read", "use what ovs-ofctl dump-flows prints")
    values = [str(item) for item in value.values()] if isinstance(value, dict) else [str(value)]
    match name.removeprefix("instruction_"):
        case "actions" | "apply_actions":
            return _actions(",".join(values))
        case "write_actions":
            return (Op("write_actions", (), _actions(",".join(values))),)
        case "clear_actions":
            return act("clear_actions")
        case "goto_table" | "goto_meter" as kind:
            return act(kind.replace("goto_meter", "meter") + ":{}", "/".join(values))
        case "write_metadata":
            return act("write_metadata:{}", "/".join(str(spelling.unsigned(n)) for n in "/".join(values).split("/")))
    return spelling.unmodelled(name)


@lru_cache(maxsize=4096)
def _actions(text: str) -> Ops:
    return tuple(op for action in text.split(",") if action.strip() for op in _action(action.strip()))


def _action(text: str) -> Ops:
    name, _, value = text.partition("=")
    name = word(name).lower().replace("-", "_")
    if name == "set_field":
        name, _, value = value.partition("->")
    elif name.startswith("set_") and name not in _ACTIONS:
        name = name.removeprefix("set_")
    elif name == "enqueue":
        return act("enqueue:{}:{}", spelling.port(value.partition(":")[0]), value.partition(":")[2])
    elif name == "output":
        return act("output:{}", spelling.port(value.replace("ingress-port", "in_port")))
    else:
        name = _ACTIONS.get(name, name)
        return act(name + ":{}", value) if value and name != "experimenter" else act(name)
    name, value = _field(name, value)
    return act("set_field:{}->{}", value, name)
