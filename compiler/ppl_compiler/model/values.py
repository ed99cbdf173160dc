"""Field values to and from the text that people write. A parser raises `BadValue` for text that is not one."""

import re
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import NamedTuple

from ppl_compiler.model.fields import FAMILIES, FIELDS, PORT_NAME_BYTES
from ppl_compiler.model.source import BadValue, did_you_mean
from ppl_solvers.formula import Formula, Var, all_of, between, masked
from ppl_solvers.ranges import Ranges, prefixes

# IANA's protocol numbers. Where a number has several names, the first is the one shown.
PROTOCOLS = {
    "icmp": 1, "igmp": 2, "ipip": 4, "ipencap": 4, "tcp": 6, "egp": 8, "udp": 17, "dccp": 33, "ipv6": 41,
    "ipv6-route": 43, "ipv6-frag": 44, "rsvp": 46, "gre": 47, "esp": 50, "ah": 51, "icmpv6": 58, "icmp6": 58,
    "ipv6-icmp": 58, "ipv6-nonxt": 59, "ipv6-opts": 60, "eigrp": 88, "ospf": 89, "pim": 103, "ipcomp": 108,
    "vrrp": 112, "l2tp": 115, "sctp": 132, "mh": 135, "mobility-header": 135, "udplite": 136,
}  # fmt: skip
PROTOCOL_NAMES = {number: name for name, number in reversed(PROTOCOLS.items())}
TCP_FLAG_NAMES = ("fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr", "ns")
ADDRESS_BITS = {4: 32, 6: 128}
_ADDRESS_HINT = "write an address such as 10.0.0.1, 10.0.0.0/8, 10.*.*.* or 2001:db8::/32"


class Addresses(NamedTuple):
    """The addresses of one IP version that equal `value` under `mask`, which need not be a prefix."""

    version: int
    value: int
    mask: int

    @property
    def last(self) -> int:
        return self.value | self.mask ^ ((1 << ADDRESS_BITS[self.version]) - 1)

    def as_source(self) -> Formula:
        family = FAMILIES[self.version]
        return all_of(family.test, masked(family.src, self.value, self.mask))

    def as_destination(self) -> Formula:
        family = FAMILIES[self.version]
        return all_of(family.test, masked(family.dst, self.value, self.mask))


def parse_number(text: str, top: int, what: str = "number") -> int:
    """A decimal or `0x` number from 0 to `top`."""
    if text.isascii() and text.isdigit() and len(text) < 50:
        number = int(text)
    elif re.fullmatch(r"0[xX][0-9a-fA-F]+", text):
        number = int(text, 16)
    else:
        raise BadValue(f"{text} is not a valid {what}", f"write a number from 0 to {top}")
    if number > top:
        raise BadValue(f"{text} is too large for a {what}", f"write a number from 0 to {top}")
    return number


def parse_address(text: str) -> tuple[int, int]:
    """The IP version and value of one address."""
    try:
        if ":" in text:
            return 6, int.from_bytes(inet_pton(AF_INET6, text))
        return 4, int.from_bytes(inet_pton(AF_INET, text))
    except (OSError, ValueError):
        raise BadValue(f"{text} is not an IP address", _ADDRESS_HINT) from None


def parse_addresses(text: str) -> Addresses:
    """An address, `address/length`, `address/netmask`, or IPv4 with `*` for whole octets."""
    if "*" in text:
        octets = text.split(".")
        if len(octets) != 4 or not all(o == "*" or (o.isdecimal() and len(o) < 4 and int(o) < 256) for o in octets):
            raise BadValue(f"{text} is not an IP address", _ADDRESS_HINT)
        value = int.from_bytes(0 if octet == "*" else int(octet) for octet in octets)
        return Addresses(4, value, int.from_bytes(0 if octet == "*" else 255 for octet in octets))
    address, slash, suffix = text.partition("/")
    version, value = parse_address(address)
    bits = ADDRESS_BITS[version]
    if "." in suffix or ":" in suffix:
        mask_version, mask = parse_address(suffix)
        if mask_version != version:
            raise BadValue(f"{text} mixes IPv4 and IPv6", _ADDRESS_HINT)
    else:
        length = parse_number(suffix, bits, "prefix length") if slash else bits
        mask = (1 << bits) - (1 << bits - length)
    return Addresses(version, value & mask, mask)


def parse_mac(text: str) -> int:
    if not re.fullmatch(r"[0-9a-fA-F]{1,2}([:-][0-9a-fA-F]{1,2}){5}", text):
        raise BadValue(f"{text} is not a MAC address", "write one such as 02:00:00:00:00:01")
    return int.from_bytes(int(octet, 16) for octet in re.split("[:-]", text))


def parse_protocol(text: str) -> int:
    if text[:1].isdigit():
        return parse_number(text, 255, "protocol")
    if text.lower() not in PROTOCOLS:
        raise BadValue(f"{text} is not a protocol", did_you_mean(text, PROTOCOLS) or "write tcp, udp, icmp or a number")
    return PROTOCOLS[text.lower()]


def port_value(name: str) -> int:
    """A numbered port is its number. A name is its bytes, left-aligned, so names with one prefix form a range."""
    if name.isascii() and name.isdigit() and len(name) <= 10:
        return int(name)
    if len(name.encode()) > PORT_NAME_BYTES:
        raise BadValue(f"the port name {name} is too long", f"the limit is {PORT_NAME_BYTES} bytes")
    return int.from_bytes(name.encode().ljust(PORT_NAME_BYTES, b"\0"))


def ports_starting_with(var: Var, prefix: str) -> Formula:
    start = prefix.encode()[:PORT_NAME_BYTES]
    low, high = (int.from_bytes(start.ljust(PORT_NAME_BYTES, fill)) for fill in (b"\0", b"\xff"))
    return between(var, low, high)


def port_name(value: int) -> str:
    if value < 10**10:
        return str(value)
    return value.to_bytes(PORT_NAME_BYTES).rstrip(b"\0").decode(errors="replace")


def show_address(value: int, bits: int) -> str:
    return inet_ntop(AF_INET if bits == 32 else AF_INET6, value.to_bytes(bits // 8))


def show_prefixes(ranges: Ranges, bits: int) -> list[str]:
    return [f"{show_address(value, bits)}/{length}" for value, length in prefixes(ranges, bits)]


def parse_value(var: Var, text: str) -> int:
    """One value of a header field, in the field's own notation."""
    field = FIELDS[var]
    match field.notation:
        case "address":
            version, value = parse_address(text)
            if ADDRESS_BITS[version] != var.width:
                raise BadValue(f"{var.name} cannot be the IPv{version} address {text}", "use one IP version")
            return value
        case "mac":
            return parse_mac(text)
        case "protocol":
            return parse_protocol(text)
        case "port":
            return port_value(text)
        case "label":
            return _index_of(text, field.labels, var)
        case "flags" if not text[:1].isdigit():
            names = set(re.split(r"[+|]", text.lower())) - {"none"}
            return sum(1 << _index_of(name, TCP_FLAG_NAMES, var) for name in names)
    return parse_number(text, var.top, var.name)


def _index_of(text: str, labels: tuple[str, ...], var: Var) -> int:
    if text.lower() not in labels:
        raise BadValue(f"{text} is not a value of {var.name}", f"write one of {', '.join(labels)}")
    return labels.index(text.lower())


def show_value(var: Var, value: int) -> str | int:
    """The inverse of `parse_value`. Plain numbers stay numbers, as JSON has them."""
    field = FIELDS[var]
    match field.notation:
        case "address":
            return show_address(value, var.width)
        case "mac":
            return value.to_bytes(6).hex(":")
        case "protocol":
            return PROTOCOL_NAMES.get(value, value)
        case "port":
            return port_name(value)
        case "label":
            return field.labels[value]
        case "flags" if value < 1 << len(TCP_FLAG_NAMES):
            return "+".join(name for bit, name in enumerate(TCP_FLAG_NAMES) if value >> bit & 1) or "none"
        case "hex" | "flags":
            return hex(value)
    return value
