"""Finds the flows and groups in a controller's JSON, wherever its REST interface wraps them."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ppl_compiler.model.source import BadInput, Problem, Source, Span
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.readers import Context, jsontext
from ppl_compiler.readers.controllers import floodlight, onos, ryu
from ppl_compiler.readers.jsontext import Object
from ppl_compiler.readers.openflow.flows import Flow, Group
from ppl_compiler.readers.openflow.held import Switch
from ppl_compiler.readers.openflow.switch import datapath_name, rule_set

_Reader = Callable[[Object], Flow | Group | None]
_DATAPATH = re.compile(r"\d+|(?:[\da-f]{2}:){7}[\da-f]{2}|of:[\da-f]+", re.IGNORECASE)


class _Found(NamedTuple):
    switch: str
    item: Object | None
    """None for a switch with an empty list."""


def read(source: Source, context: Context) -> RuleSet:
    return rule_set(read_switches(source), "controllers", source, context)


def read_switches(source: Source) -> dict[str, Switch]:
    found = list(_search(jsontext.load_all(source), ""))
    if not found:
        hint = "save the answer of Floodlight's, Ryu's or ONOS's REST interface for flows"
        raise BadInput(Problem(Span(source, source.first_line), "this JSON holds no flows", hint))
    switches = {name: Switch() for name, _ in found}
    items = [(name, item) for name, item in found if item is not None]
    for (name, item), entry in zip(items, jsontext.each((item for _, item in items), _entry), strict=True):
        if entry is not None:
            switches[name].add(entry, item.span)
    return switches


def _entry(item: Object) -> Flow | Group | None:
    reader = _reader(item)
    return reader(item) if reader else None


def _reader(item: Object) -> _Reader | None:
    if "group_type" in item:
        return floodlight.group
    if "buckets" in item:
        return ryu.group if "group_id" in item else onos.group
    if "selector" in item or "treatment" in item:
        return onos.flow
    if "match" in item and (isinstance(item.get("instructions", item.get("actions")), dict) or "cookieMask" in item):
        return floodlight.reported
    if "match" in item or isinstance(item.get("actions"), list):
        return ryu.flow
    if "actions" in item or ("switch" in item and "name" in item) or any(k.startswith("instruction_") for k in item):
        return floodlight.pushed
    return None


def _search(value: object, switch: str) -> Iterator[_Found]:
    if isinstance(value, list):
        for item in value:
            yield from _search(item, switch)
    elif isinstance(value, Object):
        named = next((value[key] for key in ("dpid", "switch", "deviceId") if key in value), None)
        switch = switch if named is None else datapath_name(str(named))
        if _reader(value):
            yield _Found(switch, value)
            return
        for key, inner in value.items():
            inner_switch = datapath_name(key) if not switch and _DATAPATH.fullmatch(key) else switch
            if inner == [] and (inner_switch != switch or key == "flows"):
                yield _Found(inner_switch, None)
            yield from _search(inner, inner_switch)
