"""The actions of ovs-actions(7), from their written form to `Op`s."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.source import BadValue, did_you_mean
from ppl_compiler.model.values import parse_address, parse_number
from ppl_compiler.readers.openflow.conntrack import Nat
from ppl_compiler.readers.openflow.fields import (
    CT_ZONE,
    VIRTUAL_PORTS,
    find,
    integer,
    parse_port,
    spread,
    subfield,
    width_of,
)
from ppl_compiler.readers.openflow.flows import DEFAULT_PRIORITY, Bits, Op, Ops, TableId, Term
from ppl_compiler.readers.openflow.matches import canonical
from ppl_solvers.ranges import Range


class Written(NamedTuple):
    """`key`, `key:value` or `key(arguments)->value`. An argument that is left out has an empty key."""

    key: str
    value: str = ""
    arguments: tuple[Written, ...] = ()

    def __str__(self) -> str:
        if self.arguments:
            return f"{self.key}({','.join(map(str, self.arguments))}){self.value}"
        return f"{self.key}:{self.value}" if self.value else self.key

    @property
    def only(self) -> str:
        """Its one argument, as `key(value)` means `key:value`."""
        return ",".join(map(str, self.arguments)) or self.value

    @property
    def options(self) -> dict[str, Written]:
        return {argument.key.lower(): argument for argument in self.arguments}


def parse_table(text: str) -> TableId:
    if not text.strip('"'):
        raise BadValue("the table is missing", "write its number or name")
    return parse_number(text, 254, "table") if text[0].isdigit() or text[0] == "-" else text.strip('"')


def parse_group(text: str) -> int:
    return parse_number(text, 2**32 - 1, "group id")


def parse_actions(written: tuple[Written, ...]) -> Ops:
    ops = tuple(op for action in written for op in parse_action(action))
    check_order(ops)
    return tuple(op for op in ops if op.name != "drop")


def check_order(ops: Ops) -> None:
    names = [op.name for op in ops]
    if "goto" in names[:-1]:
        raise BadValue("goto_table must be the last action", "move it to the end, or use resubmit(,TABLE)")
    if "drop" in names and set(names) - {"drop", "meter", "clear_actions", "write_actions", "goto"}:
        raise BadValue("drop cannot stand with other actions", "remove drop: a packet that is not sent is dropped")
    if "conjunction" in names and set(names) - {"conjunction", "inert"}:
        raise BadValue("conjunction cannot stand with other actions", "put them in the conj_id flow")


@lru_cache(2**14)
def parse_action(action: Written) -> Ops:
    key = action.key.lower()
    if key in _SETTERS:
        return _set_field(_SETTERS[key], action.only)
    if key in _PARSERS:
        return _PARSERS[key](action)
    if not action.only and (re.search(r'[\d"]', key) or key.upper() in (*VIRTUAL_PORTS, "LOCAL")):
        return _output(Written("output", action.key))
    hint = did_you_mean(key, (*_PARSERS, *_SETTERS, "normal", "flood")) or "write output:PORT to send to a port"
    raise BadValue(f"{action.key} is not an OpenFlow action", hint)


def _op(name: str, *args: object, inner: Ops = ()) -> Ops:
    return (Op(name, args, inner),)


def _inert(action: Written) -> Ops:
    return _op("inert", str(action))


def _unknown(action: Written) -> Ops:
    return _op("unknown", str(action))


def _output(action: Written) -> Ops:
    if "port" in action.options:
        return _op("inert", str(action)) + _output(Written("output", action.options["port"].value))
    if action.only.endswith("]") or re.fullmatch(r"x{0,2}reg\d+|metadata", action.only):
        bits = subfield(action.only)
        return _op("output_field", bits) if bits else _unknown(action)
    return _op("output", parse_port(action.only))


def _enqueue(action: Written) -> Ops:
    port, _, queue = re.sub(r"(?<=\d)q|,", ":", action.only).rpartition(":")
    return _op("inert", f"set_queue:{parse_number(queue, 2**32 - 1, 'queue')}") + _op("output", parse_port(port))


def _controller(action: Written) -> Ops:
    if "pause" in action.options:
        return _op("output", "CONTROLLER") + _op("unknown", "what follows controller(pause)")
    return (_inert(action) if action.arguments else ()) + _op("output", "CONTROLLER")


def _set_field(name: str, value: str) -> Ops:
    field = find(name)
    terms = field.parse(value)
    return _op("set", terms) if field.bits else _op("inert", f"set_field:{value}->{field.name}")


def _arrow(action: Written) -> tuple[str, str]:
    source, arrow, target = action.only.partition("->")
    if not (source and arrow and target):
        raise BadValue(f"{action.key} needs a source and a target", f"write {action.key}:SOURCE->FIELD")
    return source, target


def _load(action: Written) -> Ops:
    value, target = _arrow(action)
    bits = subfield(target)
    if not bits:
        return _inert(action)
    top = (1 << width_of(bits)) - 1
    number = integer(value, top, f"field of {width_of(bits)} bits")
    if bits == find("in_port").bits:
        return _set_field("in_port", str(number))
    return _op("set", spread(bits, number, top))


def _move(action: Written) -> Ops:
    source, target = map(subfield, _arrow(action))
    if not target:
        return _inert(action)
    if not source:
        return _op("any_value", target, (1 << width_of(target)) - 1, str(action))
    if width_of(source) != width_of(target):
        raise BadValue(f"{action} moves {width_of(source)} bits into {width_of(target)}", "make the widths equal")
    return _op("move", source, target)


def _stack(action: Written) -> Ops:
    bits = subfield(action.only)
    return _op(action.key.lower(), bits) if bits else _unknown(action)


def _resubmit(action: Written) -> Ops:
    port, table, *_ = *([argument.key for argument in action.arguments] or [action.value]), ""
    if not port and not table:
        raise BadValue("resubmit names neither a port nor a table", "write resubmit(,TABLE)")
    lookup_port = parse_port(port or "IN_PORT")
    same_table = table in ("", "255")
    return _op(
        "resubmit", None if lookup_port == "IN_PORT" else lookup_port, None if same_table else parse_table(table)
    )


def _conjunction(action: Written) -> Ops:
    written = re.fullmatch(r"(\w+),(\d{1,2})/(\d{1,2})", action.only)
    if not written or not 1 <= int(written[2]) <= int(written[3]) or not 2 <= int(written[3]) <= 64:
        raise BadValue(f"{action} is not a clause", "write conjunction(ID,K/N), with K from 1 to N and N from 2 to 64")
    return _op("conjunction", integer(written[1], 2**32 - 1, "conjunction id"), int(written[2]), int(written[3]))


def _ct(action: Written) -> Ops:
    options = action.options
    for name in options:
        if name not in (known := ("commit", "force", "table", "zone", "nat", "exec", "alg")):
            raise BadValue(f"{name} is not an argument of ct", f"write one of {', '.join(known)}")
    zone = options["zone"].value if "zone" in options else "0"
    if zone[:1].isdigit():
        setup = _op("set", ((CT_ZONE, integer(zone, 0xFFFF, "zone"), 0xFFFF),))
    else:
        setup = _move(Written("move", f"{zone}->ct_zone"))
    table = parse_table(options["table"].value) if "table" in options else None
    nat = _nat(options["nat"]) if "nat" in options else None
    commit = parse_actions(options["exec"].arguments) if "exec" in options else ()
    flags = ",".join(str(options[name]) for name in ("commit", "force", "alg") if name in options)
    return _op("ct", table, nat, flags, inner=setup + commit)


def _nat(action: Written) -> Nat:
    side = next((side for side in ("src", "dst") if side in action.options), "")
    text = action.options[side].value if side else ""
    if not text:
        return Nat(side)
    bare_ipv6 = text.count(":") > 1 and "[" not in text
    written = re.fullmatch(r"(.*?)()" if bare_ipv6 else r"(.*?)(?::([\d-]+))?", text)
    assert written
    ends = [parse_address(end.strip("[]")) for end in written[1].split("-")]
    ports = [parse_number(end, 0xFFFF, "port") for end in written[2].split("-")] if written[2] else []
    if ends[0][0] != ends[-1][0]:
        raise BadValue(f"{text} mixes IPv4 and IPv6", "write a range such as 10.0.0.1-10.0.0.9:1024-2047")
    return Nat(side, ends[0][0], _range([value for _, value in ends], text), _range(ports, text))


def _range(ends: list[int], text: str) -> Range | None:
    if len(ends) > 2 or ends != sorted(ends):
        raise BadValue(f"{text} is not a range", "write one such as 10.0.0.1-10.0.0.9:1024-2047")
    return (ends[0], ends[-1]) if ends else None


_LEARN_SETTINGS = re.compile(r"\w+_timeout|cookie|send_flow_rem|delete_learned|limit|table|priority|result_dst")


def _learn(action: Written) -> Ops:
    """Its inner actions are those of the flows that it may add, with any value for what comes from a packet."""
    options = action.options
    constants: list[Term] = []
    learned: Ops = ()
    for item in action.arguments:
        if item.key.lower() == "output":
            learned += _op("output", "FLOOD")
        elif item.key.lower() == "load":
            source, target = _arrow(item)
            learned += _load(item) if source[0].isdigit() else _any_value(subfield(target), item)
        elif not _LEARN_SETTINGS.fullmatch(item.key.lower()):
            bits = subfield(item.key)
            if item.value[:1].isdigit() and bits and "[" not in item.key:
                constants += find(item.key).parse(item.value)
    table = parse_table(options["table"].value) if "table" in options else 1
    priority = integer(options["priority"].value, 0xFFFF, "priority") if "priority" in options else DEFAULT_PRIORITY
    result = _any_value(subfield(options["result_dst"].value), action) if "result_dst" in options else ()
    return _op("learn", table, priority, canonical(constants), str(action), inner=learned) + result


def _any_value(bits: Bits, action: Written, top: int | None = None) -> Ops:
    most = (1 << width_of(bits)) - 1
    return _op("any_value", bits, most if top is None else min(top, most), str(action)) if bits else _inert(action)


def _multipath(action: Written) -> Ops:
    if len(action.arguments) != 6:
        raise BadValue("multipath takes six arguments", "write multipath(FIELDS,BASIS,ALGORITHM,LINKS,ARG,TARGET)")
    links = parse_number(action.arguments[3].key, 2**16, "number of links")
    return _any_value(subfield(action.arguments[5].key), action, max(links - 1, 0))


def _bundle(action: Written) -> Ops:
    loads = action.key.lower() == "bundle_load"
    members = [parse_port(item.value or item.key) for item in action.arguments[4 + loads :]]
    if not members:
        return _unknown(action)
    if loads:
        target = action.arguments[4].key
        if not all(member.isdigit() for member in members):
            return _unknown(action)
        return _op("choose", inner=tuple(_load(Written("load", f"{member}->{target}"))[0] for member in members))
    return _op("choose", inner=tuple(Op("output", (member,)) for member in members))


def _with_number(name: str, top: int, what: str, action: Written) -> Ops:
    return _op(name, integer(action.only, top, what))


def _transport(name: str, action: Written) -> Ops:
    return _op("set_transport", f.SRC_PORT if name == "src" else f.DST_PORT, integer(action.only, 0xFFFF, "port"))


_SETTERS = {
    "mod_dl_src": "eth_src", "mod_dl_dst": "eth_dst", "mod_nw_src": "nw_src", "mod_nw_dst": "nw_dst",
    "mod_nw_tos": "nw_tos", "mod_nw_ecn": "nw_ecn", "mod_nw_ttl": "nw_ttl", "set_nw_ttl": "nw_ttl",
    "mod_vlan_vid": "dl_vlan", "set_vlan_vid": "dl_vlan", "mod_vlan_pcp": "vlan_pcp", "set_vlan_pcp": "vlan_pcp",
    "set_mpls_label": "mpls_label", "set_mpls_tc": "mpls_tc", "set_mpls_ttl": "mpls_ttl",
    "set_tunnel": "tun_id", "set_tunnel64": "tun_id", "write_metadata": "metadata",
}  # fmt: skip
_PARSERS: dict[str, Callable[[Written], Ops]] = {
    "output": _output,
    "enqueue": _enqueue,
    "controller": _controller,
    "bundle": _bundle,
    "bundle_load": _bundle,
    "group": lambda action: _op("group", parse_group(action.only)),
    "set_field": lambda action: _set_field(*reversed(_arrow(action))),
    "load": _load,
    "move": _move,
    "push": _stack,
    "pop": _stack,
    "mod_tp_src": partial(_transport, "src"),
    "mod_tp_dst": partial(_transport, "dst"),
    "multipath": _multipath,
    "check_pkt_larger": lambda action: _any_value(subfield(action.value.removeprefix("->")), action),
    "strip_vlan": lambda _: _op("pop_vlan"),
    "push_mpls": partial(_with_number, "push_mpls", 0xFFFF, "Ethernet type"),
    "pop_mpls": partial(_with_number, "pop_mpls", 0xFFFF, "Ethernet type"),
    "meter": partial(_with_number, "meter", 2**32 - 1, "meter id"),
    "resubmit": _resubmit,
    "goto_table": lambda action: _op("goto", parse_table(action.only)),
    "conjunction": _conjunction,
    "ct": _ct,
    "learn": _learn,
    "clone": lambda action: _op("clone", inner=parse_actions(action.arguments)),
    "write_actions": lambda action: _op("write_actions", inner=parse_actions(action.arguments)),
    **dict.fromkeys(
        ("drop", "push_vlan", "pop_vlan", "dec_ttl", "dec_mpls_ttl", "ct_clear", "clear_actions", "exit"),
        lambda action: _op(action.key.lower()),
    ),
    **dict.fromkeys(("set_queue", "pop_queue", "note", "sample", "fin_timeout", "dec_nsh_ttl", "delete_field"), _inert),
    **dict.fromkeys(("encap", "decap", "copy_ttl_in", "copy_ttl_out", "push_pbb", "pop_pbb", "experimenter"), _unknown),
}
