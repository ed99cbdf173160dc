"""What each OpenFlow message does to the tables of one switch, as changes for the checker."""

import struct
import time
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple, cast

from os_ken.ofproto import ofproto_common
from os_ken.ofproto import ofproto_v1_0 as v10
from os_ken.ofproto import ofproto_v1_3 as v13

from ppl_compiler.guard.devices import Device
from ppl_compiler.guard.entries import Change, Entry, flow_entry, group_entry
from ppl_compiler.guard.openflow import decode
from ppl_compiler.guard.openflow.decode import FlowMod, WireFlow
from ppl_compiler.guard.openflow.wire import V1_0, V1_3, Message
from ppl_compiler.guard.updates import deleting_group, parsed
from ppl_compiler.model.source import BadInput, BadValue, Source, Span
from ppl_compiler.readers.openflow import fields
from ppl_compiler.readers.openflow.flows import Flow, Group, Match, Op, nested
from ppl_compiler.readers.openflow.held import INTERNAL_TABLE
from ppl_compiler.readers.openflow.matches import canonical
from ppl_compiler.readers.openflow.syntax import parse_line
from ppl_solvers.formula import Var

_HARMLESS = {
    V1_0: {
        v10.OFPT_HELLO, v10.OFPT_ERROR, v10.OFPT_ECHO_REQUEST, v10.OFPT_ECHO_REPLY, v10.OFPT_FEATURES_REQUEST,
        v10.OFPT_GET_CONFIG_REQUEST, v10.OFPT_SET_CONFIG, v10.OFPT_PACKET_OUT, v10.OFPT_PORT_MOD,
        v10.OFPT_STATS_REQUEST, v10.OFPT_BARRIER_REQUEST, v10.OFPT_QUEUE_GET_CONFIG_REQUEST,
    },
    V1_3: {
        v13.OFPT_HELLO, v13.OFPT_ERROR, v13.OFPT_ECHO_REQUEST, v13.OFPT_ECHO_REPLY, v13.OFPT_FEATURES_REQUEST,
        v13.OFPT_GET_CONFIG_REQUEST, v13.OFPT_SET_CONFIG, v13.OFPT_PACKET_OUT, v13.OFPT_PORT_MOD,
        v13.OFPT_BARRIER_REQUEST, v13.OFPT_QUEUE_GET_CONFIG_REQUEST, v13.OFPT_ROLE_REQUEST,
        v13.OFPT_GET_ASYNC_REQUEST, v13.OFPT_SET_ASYNC,
    },
}  # fmt: skip
_HARMLESS_EXTENSIONS = {
    struct.pack("!II", ofproto_common.NX_EXPERIMENTER_ID, subtype)
    for subtype in (v10.NXT_ROLE_REQUEST, v10.NXT_SET_PACKET_IN_FORMAT, v10.NXT_SET_ASYNC_CONFIG)
}
_SHORTEST_LIFE = 0.9
"""Timeouts are whole seconds, so a notice of expiry is not about a younger flow, but about the one that it replaced."""


class Held(NamedTuple):
    """The `origin` of a flow's entry."""

    flow: WireFlow
    since: float = -_SHORTEST_LIFE


def is_harmless(message: Message) -> bool:
    """Whether a controller's message leaves the tables as they are."""
    if message.type == v13.OFPT_EXPERIMENTER:
        return message.body[:8] in _HARMLESS_EXTENSIONS
    if message.version == V1_3 and message.type == v13.OFPT_MULTIPART_REQUEST:
        return int.from_bytes(message.body[:2]) != v13.OFPMP_TABLE_FEATURES or not message.body[8:]
    if message.version == V1_3 and message.type == v13.OFPT_METER_MOD:
        return bool(int.from_bytes(message.body[:2]) != v13.OFPMC_DELETE)
    return message.type in _HARMLESS[message.version]


class Tables:
    """Its methods raise `BadValue` or `BadInput` for what cannot be followed."""

    def __init__(self, device: Device, version: int) -> None:
        self.device, self.version = device, version
        later = {table: miss for table, miss in device.settings.misses.items() if table != 0}
        device.settings.misses = {**later, 0: "controller"} if version == V1_0 else later
        self._hushed: set[Hashable] = set()
        """The flows whose end only the guard has asked to hear of."""

    def changes(self, message: Message) -> tuple[list[Change], bytes]:
        """With what to send to the switch."""
        if message.type == v13.OFPT_FLOW_MOD:
            mod = decode.flow_mod(message)
            changes = self._flow_changes(mod)
            expires = mod.flow.idle_timeout or mod.flow.hard_timeout
            return changes, decode.reporting_removal(message) if expires else message.data
        if message.version == V1_3 and message.type == v13.OFPT_GROUP_MOD:
            return self._group_changes(message.body), message.data
        if message.version == V1_3 and message.type == v13.OFPT_METER_MOD:
            _, _, id = struct.unpack_from(v13.OFP_METER_MOD_PACK_STR, message.body)
            users = [
                entry
                for entry, flow in self._flows()
                if any(op.name == "meter" and id in (v13.OFPM_ALL, *op.args) for op in flow.actions)
            ]
            return [Change(entry.device, entry.key) for entry in users], message.data
        raise BadValue(f"a message of type {message.type} may change the tables in a way that cannot be checked")

    def installed(self, changes: Iterable[Change]) -> None:
        for _, key, entry in changes:
            if entry and isinstance(entry.origin, Held):
                flow = entry.origin.flow
                hushed = (flow.idle_timeout or flow.hard_timeout) and not flow.reported
                self._hushed.add(key) if hushed else self._hushed.discard(key)

    def removal(self, message: Message) -> tuple[list[Change], bool]:
        """What a notice of removal changes, and whether it is meant for the controller."""
        removed, expired = decode.removed_flow(message)
        key = _parse(removed)[0].key
        entry, wanted = self.device.entries.get(key), key not in self._hushed
        gone = expired and entry and time.monotonic() - cast(Held, entry.origin or Held(removed)).since > _SHORTEST_LIFE
        if gone or not entry:
            self._hushed.discard(key)
        return [Change(self.device.name, key)] if gone else [], wanted

    def differences(self, flows: Iterable[WireFlow], groups: Iterable[str]) -> list[Change]:
        """What makes the entries equal to all that the switch lists."""
        entries, changes = dict(self.device.entries), []
        known = {e.origin.flow[:3]: e for e in entries.values() if isinstance(e.origin, Held)}
        for listed in (flow for flow in flows if flow.table != INTERNAL_TABLE):
            old = known.get(listed[:3])
            if old and cast(Held, old.origin).flow.actions == listed.actions:
                entries.pop(old.key, None)
                continue
            flow, span = _parse(listed, self.device.name)
            if (old := entries.pop(flow.key, None)) and old.item[:4] == flow[:4]:
                old.origin = Held(listed)
            else:
                changes.append(self._adding(flow, span, Held(listed)))
        for change in map(self._adding_group, groups):
            old = entries.pop(change.key, None)
            if not (old and change.entry and old.item == change.entry.item):
                changes.append(change)
        return changes + [Change(self.device.name, key) for key in entries]

    def _flow_changes(self, mod: FlowMod) -> list[Change]:
        flow, span = _parse(mod.flow, self.device.name)
        if mod.command in (v13.OFPFC_DELETE, v13.OFPFC_DELETE_STRICT):
            doomed = self._selected(mod, flow, mod.command == v13.OFPFC_DELETE_STRICT)
            return [Change(entry.device, entry.key) for entry, its in doomed if _sends_to(its, mod)]
        if mod.command not in (v13.OFPFC_ADD, v13.OFPFC_MODIFY, v13.OFPFC_MODIFY_STRICT):
            raise BadValue(f"{mod.command} is not a command of a flow-mod")
        if mod.flow.table >= INTERNAL_TABLE:
            raise BadValue(f"flows cannot be put into table {mod.flow.table}")
        chosen = [] if mod.command == v13.OFPFC_ADD else self._selected(mod, flow, mod.command != v13.OFPFC_MODIFY)
        if mod.command == v13.OFPFC_ADD or (self.version == V1_0 and not chosen):
            return [self._adding(flow, span, Held(mod.flow, time.monotonic()))]
        changes = []
        for held in (cast(Held, entry.origin) for entry, _ in chosen):
            cookie = (mod.flow if self.version == V1_0 else held.flow).cookie
            modified = held.flow._replace(actions=mod.flow.actions, cookie=cookie)
            changes.append(self._adding(*_parse(modified, self.device.name), held._replace(flow=modified)))
        return changes

    def _selected(self, mod: FlowMod, wanted: Flow, strict: bool) -> list[tuple[Entry, Flow]]:
        every_table = self.version == V1_0 or mod.flow.table == v13.OFPTT_ALL
        if strict:
            keys = ((table, *wanted.key[1:]) for table in (range(INTERNAL_TABLE) if every_table else [wanted.table]))
            found = [(entry, cast(Flow, entry.item)) for entry in map(self.device.entries.get, keys) if entry]
        else:
            found = [
                (entry, flow)
                for entry, flow in self._flows()
                if (every_table or flow.table == wanted.table) and _is_within(flow.match, wanted.match)
            ]
        return [
            item for item in found if not (cast(Held, item[0].origin).flow.cookie ^ mod.flow.cookie) & mod.cookie_mask
        ]

    def _group_changes(self, body: bytes) -> list[Change]:
        command, (id, text) = int.from_bytes(body[:2]), decode.group(body)
        if command in (v13.OFPGC_ADD, v13.OFPGC_MODIFY):
            return [self._adding_group(text)]
        if command != v13.OFPGC_DELETE:
            raise BadValue(f"{command} is not a command of a group-mod")
        groups = [entry.number for entry in self.device.entries.values() if isinstance(entry.item, Group)]
        return [c for group in groups if id in (group, v13.OFPG_ALL) for c in deleting_group(self.device, group, [])]

    def _flows(self) -> Iterator[tuple[Entry, Flow]]:
        return ((entry, entry.item) for entry in self.device.entries.values() if isinstance(entry.item, Flow))

    def _adding(self, flow: Flow, span: Span, held: Held) -> Change:
        entry = flow_entry(self.device.name, flow, self.device.next_number(), span)
        entry.origin = held
        return Change.adding(entry)

    def _adding_group(self, text: str) -> Change:
        source = Source(f"<{self.device.name}>", text)
        return Change.adding(group_entry(self.device.name, cast(Group, parsed(source, parse_line)), Span(source, 1)))


def _parse(flow: WireFlow, device: str = "") -> tuple[Flow, Span]:
    """A field that the readers do not know may match any packet, and such an action may do anything."""
    source = Source(f"<{device}>", flow.text)
    plain = flow._replace(table=flow.table % v13.OFPTT_ALL)
    try:
        return cast(Flow, parsed(source if plain == flow else Source("", plain.text), parse_line)), Span(source, 1)
    except BadInput:
        strange = [test for test in flow.match if not _is_known(test.partition("=")[0])]
    plain = plain._replace(match=tuple(test for test in flow.match if test not in strange))
    try:
        read = cast(Flow, parsed(Source("", plain.text), parse_line))
    except BadInput:
        read = cast(Flow, parsed(Source("", plain._replace(actions=decode.NOT_MODELLED).text), parse_line))
    return read._replace(match=canonical((*read.match, *((Var(t, 0), 0, 0) for t in strange)))), Span(source, 1)


def _is_known(field: str) -> bool:
    try:
        return bool(fields.find(field))
    except BadValue:
        return False


def _is_within(match: Match, wider: Match) -> bool:
    terms = {var: (value, mask) for var, value, mask in match}
    return all(
        var in terms and terms[var][1] & mask == mask and terms[var][0] & mask == value for var, value, mask in wider
    )


def _sends_to(flow: Flow, mod: FlowMod) -> bool:
    wanted = [Op("output", (mod.out_port,))] * (mod.out_port != "NONE")
    wanted += [Op("group", (mod.out_group,))] * (mod.out_group != v13.OFPG_ANY)
    return all(op in nested(flow.actions) for op in wanted)
