"""Reads an update, as one line of the stream has it, and puts it to the checker."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from ppl_compiler.guard.checker import Checker, Verdict
from ppl_compiler.guard.devices import Device
from ppl_compiler.guard.entries import (
    EVERYTHING,
    FAMILY_RANGES,
    Change,
    destinations_of,
    flow_entry,
    group_entry,
    group_key,
    route_entry,
    targets_of,
)
from ppl_compiler.model.actions import Output
from ppl_compiler.model.document import Firewall
from ppl_compiler.model.source import BadInput, BadValue, Source, Span, did_you_mean
from ppl_compiler.model.tables import RoutingTable, Rule, Table
from ppl_compiler.model.topology import Place
from ppl_compiler.readers import Context, read_rules
from ppl_compiler.readers.lines import parse_lines
from ppl_compiler.readers.openflow import reader as flows
from ppl_compiler.readers.openflow.actions import parse_group
from ppl_compiler.readers.openflow.flows import Flow, Op, nested
from ppl_compiler.readers.openflow.syntax import parse_line, parse_match
from ppl_compiler.readers.routes import reader as routes
from ppl_compiler.readers.routes.syntax import RouteLine, line_parser

T = TypeVar("T")
EXAMPLE = 'write one such as {"device": "s1", "add": "priority=200,ip,nw_dst=10.0.2.12 actions=output:3"}'
_FORMS = ("device", "add"), ("device", "delete"), ("batch",), ("link", "up"), ("firewall", "insert", "position")
_GROUP_ID = re.compile(r"\s*group_id=(\w+)", re.IGNORECASE)
_ROUTE_COMMAND = re.compile(r"^\s*(?:sudo +)?ip(?: +-[46])? +r\w* +(?:add|replace|del|delete) +")


class Updates:
    """Its methods raise `BadValue` or `BadInput`, and then nothing has changed."""

    def __init__(self, checker: Checker, path: str = "<updates>") -> None:
        self.checker, self._state, self.path, self.line = checker, checker.state, path, 0
        self.events_only = False
        """Set where the entries are those of real switches, which a line cannot change."""
        self._nodes = {name.lower(): name for name in self._state.wiring.devices}

    def apply(self, update: Mapping[str, Any]) -> Verdict:
        match _form(update):
            case "link":
                return self._link(_take(update, "link", list), _take(update, "up", bool))
            case "firewall":
                position = _take(update, "position", int) if "position" in update else 1
                return self._insert(_take(update, "firewall", str), _take(update, "insert", str), position)
        if self.events_only:
            raise BadValue("the proxy takes entries from the controller only", "give it firewall rules and link events")
        numbers: list[tuple[Device, int]] = []
        verdict = None
        try:
            verdict = self.checker.propose(self.changes(update, numbers))
            return verdict
        finally:
            for device, number in reversed(numbers) if not (verdict and verdict.accepted) else ():
                device.numbered = number

    def changes(self, update: Mapping[str, Any], numbers: list[tuple[Device, int]]) -> list[Change]:
        """Notes in `numbers` how far each device had numbered its entries."""
        changes: list[Change] = []
        pending = [update]
        while pending:
            form = _form(update := pending.pop())
            if form == "batch":
                pending += reversed(_take(update, "batch", list))
            elif form != "device":
                raise BadValue(
                    f"a batch may be refused, so it cannot hold a {form} event", "give that a line of its own"
                )
            else:
                adds = "add" in update
                text = _take(update, "add" if adds else "delete", str).strip()
                if not text or "\n" in text or "\r" in text:
                    raise BadValue("an update holds one entry, on one line", "put several in a batch")
                device = self.device(_take(update, "device", str), routes="=" not in text)
                numbers.append((device, device.numbered))
                source = Source(self.path, text, self.line)
                read = self._route if device.routes else self._flow
                changes += read(device, source, adds, changes)
        return changes

    def device(self, written: str, routes: bool = False) -> Device:
        state, name = self._state, self._node(written)
        if name in state.wiring.hosts:
            raise BadValue(f"{name} is a host, and hosts do not forward", "name a switch or a router")
        if name not in state.devices or (name in state.newcomers and not state.devices[name].numbered):
            state.devices[name] = Device.blank(name, routes, state.document.source)
            state.newcomers.add(name)
        return state.devices[name]

    def _node(self, written: str) -> str:
        if name := self._nodes.get(written.lower()):
            return name
        hint = did_you_mean(written, self._nodes.values()) or f"it has {', '.join(list(self._nodes.values())[:10])}"
        raise BadValue(f"the network has no device {written}", hint)

    def _flow(self, device: Device, source: Source, adds: bool, earlier: list[Change]) -> list[Change]:
        text, span = source.text, Span(source, self.line)
        if adds:
            item = parsed(source, parse_line, flows.EXAMPLE)
            if isinstance(item, Flow):
                return [Change.adding(flow_entry(device.name, item, device.next_number(), span))]
            return [Change.adding(group_entry(device.name, item, span))]
        if group := _GROUP_ID.match(text):
            return deleting_group(device, parse_group(group[1]), earlier)
        flow = parsed(source, parse_line if "actions=" in text else parse_match, flows.EXAMPLE)
        return [Change(device.name, flow[:3])]

    def _route(self, device: Device, source: Source, adds: bool, earlier: list[Change]) -> list[Change]:
        source.text = _ROUTE_COMMAND.sub("", source.text)
        line, span = parsed(source, line_parser(), routes.EXAMPLE), Span(source, self.line)
        if not isinstance(line, RouteLine) or line.way.table != "main":
            raise BadValue("only the unicast routes of the main table can be updated", routes.EXAMPLE)
        way = line.way
        if not adds:
            version = line.prefix[0] if line.prefix else way.version or (way.via[0] if way.via else 4)
            offset, top = FAMILY_RANGES[version]
            prefix = (offset + line.prefix[1], offset + line.prefix[2]) if line.prefix else (offset, top)
            held = {e.key: True for e in self._state.index.at(prefix, device.name)}
            held |= {c.key: bool(c.entry) for c in earlier if c.device == device.name and c.key[0] == prefix}  # type: ignore[index]
            metrics = [key[1] for key, there in held.items() if there and key[1] >= 0]  # type: ignore[index]
            return [Change(device.name, (prefix, min(metrics, default=0) if way.metric is None else way.metric))]
        if way.via and not way.dev and (port := self._port_towards(device, way.via)):
            source = Source(self.path, f"{source.text} dev {port}", self.line)
        (table,) = routes.read(source, Context(device.name)).tables
        assert isinstance(table, RoutingTable)
        number = device.next_number()
        made = ((version, (*route[:4], number)) for version, its in table.routes.items() for route in its)
        return [Change.adding(route_entry(device.name, version, route, span)) for version, route in made]

    def _port_towards(self, device: Device, gateway: tuple[int, int]) -> str | None:
        address = FAMILY_RANGES[gateway[0]][0] + gateway[1]
        direct = [
            (entry.rank, str(action.port))
            for entry in self._state.index.entries(((address, address),))
            if entry.device == device.name
            for action in entry.item[1][3]  # type: ignore[index]
            if isinstance(action, Output) and not (action.next_hop or (0, 0))[1]
        ]
        return min(direct)[1] if direct else None

    def _link(self, ends: list[Any], up: bool) -> Verdict:
        if len(ends) != 2 or not all(isinstance(end, str) for end in ends):
            raise BadValue("a link has two ends", 'write "link": ["s1:2", "s2:1"]')
        near, far = map(self._place, ends)
        links = {
            wire.link
            for place, wires in self._state.wiring.wires.items()
            for wire in wires
            if near in (place, Place(place.node)) and far in (wire.far, Place(wire.far.node))
        }
        if len(links) != 1:
            count, hint = ("several links", "name the ports") if links else ("no link", "check the nodes and ports")
            raise BadValue(f"the network has {count} between {ends[0]} and {ends[1]}", hint)
        return set_links(self.checker, links, up)

    def _place(self, text: str) -> Place:
        if text.lower() in self._nodes:
            return Place(self._node(text))
        node, _, port = text.partition(":")
        node = self._node(node)
        ports = self._state.wiring.devices[node].box.ports or ()
        return Place(
            node,
            next((known for known in ports if known.lower() == port.lower()), None)
            or self._state.wiring.port(node, port),
        )

    def _insert(self, name: str, text: str, position: int) -> Verdict:
        firewalls = {firewall.rules.name.lower(): firewall for firewall in self._state.document.firewalls}
        if name.lower() not in firewalls:
            raise BadValue(f"the network has no firewall {name}", did_you_mean(name, firewalls))
        table, rule = _firewall_rule(firewalls[name.lower()], Source(self.path, text, self.line))
        if not 1 <= position <= len(table.rules) + 1:
            raise BadValue(f"position {position} is outside the list", f"give one from 1 to {len(table.rules) + 1}")
        touched = EVERYTHING if any(targets_of(rule.actions)) else destinations_of(rule.match)
        return self.checker.event(partial(_insert_rule, table, rule, position), touched)


def set_links(checker: Checker, links: set[int], up: bool) -> Verdict:
    down = checker.state.down
    if (down.isdisjoint if up else down.issuperset)(links):
        return Verdict(True, remove=())
    return checker.event(partial(checker.state.set_links, links, up), checker.state.crossing(links))


def deleting_group(device: Device, id: int, earlier: list[Change]) -> list[Change]:
    """The flows that use it go too."""
    entries = device.entries | {c.key: c.entry for c in earlier if c.device == device.name and c.entry}
    use = Op("group", (id,))
    users = [key for key, e in entries.items() if isinstance(e.item, Flow) and use in nested(e.item.actions)]
    return [Change(device.name, key) for key in (*users, group_key(id))]


def _firewall_rule(firewall: Firewall, source: Source) -> tuple[Table, Rule]:
    """The rule, and the list that it belongs in: the one that it names, or else the only one."""
    rules = firewall.rules
    read = read_rules(source, [rules.format], Context(rules.name)) if rules.format != "ppl" else None
    found = [(table, rule) for table in (read.tables if read else ()) for rule in table.rules if rule.id]
    if len(found) != 1:
        raise BadValue(f"this is not one rule for {rules.name}", f"write it as its other rules are, as {rules.format}")
    named, rule = found[0]
    tables = [table for table in rules.tables if table.name == named.name] or rules.tables
    if len(tables) != 1:
        raise BadValue(f"{rules.name} has no list {named.name}", did_you_mean(named.name, (t.name for t in tables)))
    return tables[0], rule


def _insert_rule(table: Table, rule: Rule, position: int) -> None:
    """Rules that are known by their position move up."""
    stem = rule.id.rpartition(":")[0]
    counted = all(old.id == f"{stem}:{number}" for number, old in enumerate(table.rules, 1))
    table.rules.insert(
        position - 1, rule._replace(id=f"{stem}:{position}" if counted else f"{stem}:new{rule.span.line}")
    )
    if counted:
        table.rules[:] = [old._replace(id=f"{stem}:{number}") for number, old in enumerate(table.rules, 1)]


def parsed(source: Source, parse: Callable[[str], T], example: str = "") -> T:
    ((_, value),) = parse_lines(source, ((source.first_line, source.text),), parse, example)
    return value


def _form(update: object) -> str:
    if not isinstance(update, Mapping):
        raise BadValue("an update is a JSON object", EXAMPLE)
    for form in _FORMS:
        if form[0] in update and all(key in form for key in update):
            if missing := [key for key in form[:2] if key not in update]:
                raise BadValue(f"this update has no {missing[0]}", EXAMPLE)
            return form[0]
    known = dict.fromkeys(key for form in _FORMS for key in form)
    for key in update.keys() - known:
        raise BadValue(f"{key} is not a key of an update", did_you_mean(str(key), known) or EXAMPLE)
    raise BadValue(f"an update cannot be made of {', '.join(update) or 'nothing'}", EXAMPLE)


def _take(update: Mapping[str, Any], key: str, kind: type[T]) -> T:
    value = update[key]
    if type(value) is not kind:
        words = {str: "a string", list: "a list", bool: "true or false", int: "a whole number"}
        raise BadValue(f"{key} must be {words[kind]}", EXAMPLE)
    return value


def error_text(error: BadInput | ValueError) -> str:
    if isinstance(error, BadInput):
        return "; ".join(str(problem._replace(span=None)) for problem in error.problems)
    hint = getattr(error, "hint", "")
    return f"{error} ({hint})" if hint else str(error)
