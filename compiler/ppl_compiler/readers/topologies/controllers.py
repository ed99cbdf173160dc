"""The links, switches and hosts that Floodlight, Ryu, os-ken and ONOS report.

As in Mininet, the switch with datapath id 1 is s1, and the host with MAC address 00:00:00:00:00:01 is h1.
"""

import re
from ipaddress import ip_address
from typing import Any

from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, Span
from ppl_compiler.model.topology import Place
from ppl_compiler.model.values import parse_addresses, parse_mac
from ppl_compiler.readers.jsontext import Object, each
from ppl_compiler.readers.topologies.builder import Builder

_SWITCH_KEYS = ("dpid", "switchDPID", "switch", "device", "elementId", "id")
_LOCAL = ("local", "-2", str(0xFFFE), str(0xFFFFFFFE))
_HINT = "give the controller's list of links, switches or hosts"


def read(source: Source, value: Any, builder: Builder) -> None:
    if isinstance(value, Object) and (keys := [k for k in ("switches", "devices", "links", "hosts") if k in value]):
        value = [item for key in keys for item in value.objects(key)]
    if not isinstance(value, list) or not all(isinstance(item, Object) for item in value):
        raise BadInput(Problem(Span(source, 1), "this JSON is not a topology", _HINT))
    each(value, lambda item: _add(item, builder))


def _add(item: Object, builder: Builder) -> None:
    if "src-switch" in item:
        a, b = (
            Place(item.parse(f"{end}-switch", switch_name), item.parse(f"{end}-port", port_name))
            for end in ("src", "dst")
        )
        builder.wire(a, b, item.span)
    elif "src" in item:
        if item.get("state") != "INACTIVE":
            builder.wire(_place(item.take("src", Object)), _place(item.take("dst", Object)), item.span)
    elif item.get("available") is False:
        pass  # ONOS remembers the switches that have left
    elif "mac" in item:
        _host(item, builder)
    else:
        builder.node(_switch_of(item), item.span)


def _host(item: Object, builder: Builder) -> None:
    points = [*item.objects("attachmentPoint", []), *item.objects("locations", [])]
    points += [item.take(key, Object) for key in ("port", "location") if key in item]
    if not points:
        return  # Floodlight also lists devices that it has lost sight of
    mac = parse_mac(str(item["mac"][0] if isinstance(item["mac"], list) and item["mac"] else item["mac"]))
    name = f"h{mac}" if mac < 1 << 16 else f"h{mac:012x}"
    written = [str(text) for key in ("ipv4", "ipv6", "ipAddresses") for text in item.take(key, list, [])]
    addresses = {parse_addresses(text): ip_address(text.partition("/")[0]) for text in written}
    own = tuple(prefix for prefix, ip in addresses.items() if not (ip.is_unspecified or ip.is_link_local))
    builder.node(name, item.span, "host", own)
    for point in points:
        builder.wire(Place(name), _place(point), item.span)


def _switch_of(item: Object) -> str:
    if key := next((key for key in _SWITCH_KEYS if key in item), None):
        return item.parse(key, switch_name)
    raise BadInput(Problem(item.span, "this is no link, switch or host", _HINT))


def _place(point: Object) -> Place:
    if "port_no" in point:
        return Place(_switch_of(point), point.parse("port_no", lambda text: port_name(str(int(text, 16)))))
    return Place(_switch_of(point), point.parse("port", port_name))


def switch_name(text: str) -> str:
    digits = text.removeprefix("of:").replace(":", "")
    if re.fullmatch(r"[0-9a-fA-F]{16}", digits):
        return f"s{int(digits, 16)}"
    return f"s{text}" if text.isdigit() else text.removeprefix("device:")


def port_name(text: str) -> str:
    """ONOS writes a port that has a name as `[name](number)`, and Floodlight's numbers are signed."""
    if text.lower() in _LOCAL:
        return "LOCAL"
    if number := re.fullmatch(r"(?:\[.*\]\()?([0-9]{1,10})\)?", text):
        return str(int(number[1]))
    raise BadValue(f"{text} is not a port number")
