"""The ofctl_rest of Ryu and os-ken, for OpenFlow 1.0 to 1.5: what is posted, and what the statistics return."""

import re
from functools import lru_cache
from typing import Any

from ppl_compiler.model.source import BadValue, did_you_mean
from ppl_compiler.readers.controllers import spelling
from ppl_compiler.readers.controllers.spelling import act, unmodelled, word
from ppl_compiler.readers.jsontext import Object
from ppl_compiler.readers.openflow.actions import parse_group
from ppl_compiler.readers.openflow.fields import integer
from ppl_compiler.readers.openflow.flows import DEFAULT_PRIORITY, Bucket, Flow, Group, Op, Ops

_VERSION_1_0 = {
    "SET_VLAN_VID": ("mod_vlan_vid:{}", "vlan_vid"), "SET_VLAN_PCP": ("mod_vlan_pcp:{}", "vlan_pcp"),
    "SET_DL_SRC": ("mod_dl_src:{}", "dl_src"), "SET_DL_DST": ("mod_dl_dst:{}", "dl_dst"),
    "SET_NW_SRC": ("mod_nw_src:{}", "nw_src"), "SET_NW_DST": ("mod_nw_dst:{}", "nw_dst"),
    "SET_TP_SRC": ("mod_tp_src:{}", "tp_src"), "SET_TP_DST": ("mod_tp_dst:{}", "tp_dst"),
    "SET_NW_TOS": ("mod_nw_tos:{}", "nw_tos"), "STRIP_VLAN": ("strip_vlan",),
    "ENQUEUE": ("enqueue:{}:{}", "port", "queue_id"),
}  # fmt: skip
_ACTIONS: dict[str, tuple[str, ...]] = _VERSION_1_0 | {
    "OUTPUT": ("output:{}", "port"), "GROUP": ("group:{}", "group_id"), "SET_QUEUE": ("set_queue:{}", "queue_id"),
    "PUSH_VLAN": ("push_vlan",), "POP_VLAN": ("pop_vlan",), "DEC_MPLS_TTL": ("dec_mpls_ttl",),
    "PUSH_MPLS": ("push_mpls:{}", "ethertype"), "POP_MPLS": ("pop_mpls:{}", "ethertype"),
    "SET_MPLS_TTL": ("set_mpls_ttl:{}", "mpls_ttl"), "SET_NW_TTL": ("mod_nw_ttl:{}", "nw_ttl"),
    "DEC_NW_TTL": ("dec_ttl",), "GOTO_TABLE": ("goto_table:{}", "table_id"), "METER": ("meter:{}", "meter_id"),
    "CLEAR_ACTIONS": ("clear_actions",), "WRITE_METADATA": ("write_metadata:{}", "metadata"),
}  # fmt: skip
"""The ovs-ofctl action, and the keys of its values."""
_UNMODELLED = re.compile(r"COPY_\w+|(?:PUSH|POP)_PBB|EXPERIMENTER|VENDOR|UNKNOWN|NX_\w+|STAT_TRIGGER")


def flow(entry: Object) -> Flow:
    written = entry.take("instructions" if "instructions" in entry else "actions", list, [])
    fields: dict[str, object] = dict(entry.take("match", Object, Object()))
    for name in fields.keys() & {"dl_vlan", "vlan_vid"}:
        vlan = word(fields.pop(name))  # a decimal is an id; hexadecimal also holds the bit that says "tagged"
        fields["dl_vlan" if vlan.isdigit() else "vlan_vid"] = vlan
    old = any(isinstance(action, dict) and str(action.get("type")) in _VERSION_1_0 for action in written)
    priority = entry.get("priority", DEFAULT_PRIORITY if old else 0)
    return spelling.flow(entry.get("table_id", 0), priority, fields, _actions(written))


def group(entry: Object) -> Group:
    buckets = (
        Bucket(
            _actions(bucket.take("actions", list, [])),
            bucket.parse("weight", lambda text: integer(text, 0xFFFF, "weight"), 0),
            bucket.parse("watch_port", spelling.watched_port, None),
            bucket.parse("watch_group", spelling.watched_group, None),
        )
        for bucket in entry.objects("buckets")
    )
    return Group(entry.parse("group_id", parse_group), entry.parse("type", spelling.group_type, "all"), tuple(buckets))


def _actions(written: Any) -> Ops:
    if not isinstance(written, list):
        raise BadValue("the actions must be a list", 'write [{"type": "OUTPUT", "port": 2}]')
    return tuple(
        op for action in written for op in (_posted(action) if type(action) is Object else _shown(str(action)))
    )


def _posted(action: Object) -> Ops:
    if "WRITE_ACTIONS" in action or action.get("type") == "WRITE_ACTIONS":
        return (Op("write_actions", (), _actions(action.get("WRITE_ACTIONS", action.get("actions")))),)
    kind = action.take("type", str).upper()
    if kind == "APPLY_ACTIONS":
        return _actions(action.get("actions"))
    if kind == "SET_FIELD":
        mask = action.parse("mask", "/".__add__, "")
        return _set_field(action.take("field", str), action.parse("value", str) + mask)
    if kind == "WRITE_METADATA" and "metadata_mask" in action:
        return act("write_metadata:{}/{}", action.parse("metadata", str), action["metadata_mask"])
    return _action(kind, [action.parse(key, str) for key in _ACTIONS.get(kind, ())[1:]])


@lru_cache(maxsize=4096)
def _shown(action: str) -> Ops:
    kind, _, value = action.partition(":")
    if kind == "SET_FIELD":
        name, _, value = value.strip(" {}").partition(":")
        return _set_field(name, value)
    return _action(kind.upper(), [*value.split(":"), ""])


def _action(kind: str, values: list[str]) -> Ops:
    if _UNMODELLED.fullmatch(kind):
        return unmodelled(kind)
    if kind not in _ACTIONS:
        hint = did_you_mean(kind, _ACTIONS) or "an empty list of actions drops the packet"
        if kind != "DROP":  # ofctl_rest skips what it does not know, and many users write this
            raise BadValue(f"{kind} is not an action of ofctl_rest", hint)
        return ()
    template, *keys = _ACTIONS[kind]
    return act(template, *values[: len(keys)])


def _set_field(name: str, value: str) -> Ops:
    if name == "vlan_vid":
        return act("mod_vlan_vid:{}", integer(word(value), 0x1FFF, "VLAN id") & 0xFFF)
    return act("set_field:{}->{}", value, name)
