"""Values as iptables reads them."""

import re
from collections.abc import Iterable

from ppl_compiler.model import fields as f
from ppl_compiler.model.source import BadValue, did_you_mean
from ppl_compiler.model.values import (
    PROTOCOLS,
    Addresses,
    parse_address,
    parse_addresses,
    parse_number,
    port_value,
    ports_starting_with,
)
from ppl_compiler.readers.filters import DSCP_CLASSES
from ppl_compiler.readers.netfilter.names import SERVICES
from ppl_solvers.formula import TRUE, Formula, Var, equals, masked
from ppl_solvers.ranges import Range

_PROTOCOLS = PROTOCOLS | {"all": 0, "ip": 0, "hopopt": 0, "ipip": 94, "ospfigp": 89, "ipv6-mh": 135}
_MAX_INTERFACE_NAME = 15


class Unresolved(Exception):
    """A legal value that only the firewall itself could turn into a number: a host's name, or a blanked address."""


def unquote(text: str) -> str:
    return re.sub(r'\\(.)|"', r"\1", text) if '"' in text else text


def number(text: str, top: int, what: str = "number") -> int:
    """As in C, a leading 0 means octal."""
    if text[:1] == "0" and text.isdigit():
        if not re.fullmatch("[0-7]+", text):
            raise BadValue(f"{text} is not a valid {what}", "iptables reads a leading 0 as octal; remove it")
        text = hex(int(text, 8))
    return parse_number(text, top, what)


def keyword(text: str, known: Iterable[str], what: str) -> str:
    """The known word that the text is or abbreviates, in any letter case."""
    word = text.lower()
    fitting = [name for name in known if name.startswith(word)]
    if word in fitting:
        return word
    if len(fitting) != 1 or not word:
        raise BadValue(f"{text} is not {what}", did_you_mean(text, known) or f"write one of {', '.join(known)}")
    return fitting[0]


def protocol(text: str) -> int:
    if text[:1].isdigit():
        return number(text, 255, "protocol")
    if text.lower() in _PROTOCOLS:
        return _PROTOCOLS[text.lower()]
    if sorted(text.lower()) in map(sorted, ("tcp", "udp", "icmp")) or not text[:1].isalpha():
        raise BadValue(f"{text} is not a protocol", did_you_mean(text, _PROTOCOLS))
    raise Unresolved


def port(text: str) -> int:
    if not text[:1].isalpha():
        return number(text, 65535, "port")
    if text not in SERVICES:
        raise Unresolved
    return SERVICES[text]


def port_range(text: str, separator: str = ":", may_be_empty: bool = False) -> Range:
    low, ranged, high = text.partition(separator)
    if not ranged or text in SERVICES:
        return (single := port(text)), single
    first, last = port(low) if low else 0, port(high) if high else 65535
    if first > last and not may_be_empty:
        raise BadValue(f"the port range {text} runs backwards", f"write {high}{separator}{low}")
    return first, last


def value_and_mask(text: str, top: int = 0xFFFFFFFF) -> tuple[int, int]:
    value, slash, mask = text.partition("/")
    return number(value, top), number(mask, top, "mask") if slash else top


def dscp_class(text: str) -> int:
    return DSCP_CLASSES[keyword(text, DSCP_CLASSES, "a DSCP class")]


def type_of_service(text: str) -> tuple[int, int]:
    names = {"minimize-delay": 16, "maximize-throughput": 8, "maximize-reliability": 4, "minimize-cost": 2}
    names["normal-service"] = 0
    return value_and_mask(text, 255) if text[:1].isdigit() else (names[keyword(text, names, "a TOS")], 0x3F)


def block(text: str, version: int) -> Addresses:
    """An address with an optional length or mask. IPv4 may leave out trailing octets, as in `10/8`."""
    host, slash, mask = text.partition("/")
    if mask == "0":
        return Addresses(version, 0, 0)
    if re.search(r"[g-zG-Z*?<]" if ":" in host else r"[a-zA-Z*?<]", text):
        raise Unresolved
    if re.fullmatch(r"\d+(\.\d+){0,3}", host):
        octets = [*host.split("."), "0", "0", "0"][:4]
        host = ".".join(str(number(octet, 255, "part of an address")) for octet in octets)
    found = parse_addresses(host + slash + mask)
    if found.version != version:
        tool = "ip6tables" if found.version == 6 else "iptables"
        raise BadValue(f"{text} is an IPv{found.version} address among IPv{version} rules", f"give it to {tool}")
    return found


def in_block(var: Var, text: str) -> Formula:
    found = block(text, 4 if var.width == 32 else 6)
    return masked(var, found.value, found.mask)


def address_range(text: str, version: int) -> Range:
    low, _, high = text.partition("-")
    for end in (low, high or low):
        block(end, version)
    return parse_address(low)[1], parse_address(high or low)[1]


def interface(var: Var, text: str) -> Formula:
    if text.startswith(("$", "{{")):  # left for a shell or a template to fill in
        raise Unresolved
    if not 0 < len(text.encode()) <= _MAX_INTERFACE_NAME:
        raise BadValue(f"{text!r} is not an interface name", f"one has 1 to {_MAX_INTERFACE_NAME} characters")
    if text == "+":
        return TRUE
    return ports_starting_with(var, text[:-1]) if text.endswith("+") else equals(var, port_value(text))


def tcp_flags(text: str) -> int:
    names = {"fin": f.FIN, "syn": f.SYN, "rst": f.RST, "psh": f.PSH, "ack": f.ACK, "urg": f.URG, "all": 0x3F, "none": 0}
    flags = 0
    for name in text.split(","):
        flags |= number(name, 255) if name[:1].isdigit() else names[keyword(name, names, "a TCP flag")]
    return flags
