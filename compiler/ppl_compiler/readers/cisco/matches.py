"""What the text of one phrase matches. Each function raises `BadValue` for text that is not valid."""

from ppl_compiler.model import fields as f
from ppl_compiler.model.source import BadValue, did_you_mean
from ppl_compiler.model.values import (
    ADDRESS_BITS,
    TCP_FLAG_NAMES,
    parse_address,
    parse_addresses,
    parse_number,
    show_address,
)
from ppl_compiler.readers import filters
from ppl_compiler.readers.cisco import names
from ppl_compiler.readers.filters import ADDRESS_FIELDS, named_number
from ppl_solvers.formula import (
    TRUE,
    And,
    Formula,
    Maybe,
    Var,
    all_of,
    any_of,
    between,
    equals,
    masked,
    negate,
    one_of,
)

ALL_ONES = 0xFFFFFFFF
OPTIONS = (
    "established", "fragments", "log", "log-input", "dscp", "precedence", "time-range", "eq", "range", "host", "any",
    "inactive",
)  # fmt: skip
_HOST_BITS = {
    wildcards: {show_address(bits if wildcards else bits ^ ALL_ONES, 32): bits for bits in filters.HOST_BITS.values()}
    for wildcards in (False, True)
}


def of_version(list_version: int | None, version: int, test: Formula, text: str) -> Formula:
    """A list of one IP version tests the version once for each rule, and a list of both with each address."""
    if list_version is None:
        return all_of(f.FAMILIES[version].test, test)
    if version != list_version:
        raise BadValue(f"{text} is IPv{version} in an IPv{list_version} list", "move it to a list of its own version")
    return test


def prefix(list_version: int | None, side: int, text: str) -> Formula:
    if list_version != 6 and (block := filters.in_ipv4_prefix(side, text)):
        return block if list_version else And((f.IS_IPV4, block))
    if filters.is_blanked(text):
        return Maybe(f"the blanked address {text}")
    version, value, mask = parse_addresses(text.replace(" ", ""))
    return of_version(list_version, version, masked(ADDRESS_FIELDS[version][side], value, mask), text)


def network(list_version: int | None, side: int, wildcards: bool, text: str) -> Formula:
    """An address and its wildcard or netmask."""
    address, _, second = text.partition(" ")
    if list_version != 6 and (block := filters.ipv4_block(side, address, _HOST_BITS[wildcards].get(second))):
        return block if list_version else And((f.IS_IPV4, block))
    address, *_, second = text.replace(",", " ").split()
    if filters.is_blanked(address) or filters.is_blanked(second):
        return Maybe(f"the blanked address {address}")
    (version, value), (_, mask) = parse_address(address), parse_address(second)
    mask ^= (1 << ADDRESS_BITS[version]) - 1 if wildcards else 0
    return of_version(list_version, version, masked(ADDRESS_FIELDS[version][side], value, mask), address)


def mistaken_mask(wildcards: bool, text: str) -> tuple[str, str] | None:
    """A message and hint, if a netmask seems to stand where a wildcard belongs, or the reverse."""
    address, *_, second = text.replace(",", " ").split()
    if not second.startswith("255." if wildcards else "0.") or not (address + second).replace(".", "").isdecimal():
        return None
    value, written = parse_address(address)[1], parse_address(second)[1]
    free = written ^ ALL_ONES if wildcards else written  # as it was meant
    if free & (free + 1) or (value & ~free == 0 and (value or free in (0, ALL_ONES) or not wildcards)):
        return None  # `0.0.0.255 255.255.255.0` picks the last octet on purpose, and `0.0.0.0 255.255.255.255` is any
    meant = ".".join(map(str, (written ^ ALL_ONES).to_bytes(4)))
    is_, belongs = ("netmask", "wildcard") if wildcards else ("wildcard", "netmask")
    effect = "every address" if free == 0 else f"every address with the same last {free.bit_length()} bits"
    message = f"{second} is a {is_} where a {belongs} belongs, so {address} {second} matches {effect}"
    return message, f"for the /{32 - free.bit_length()}, write the {belongs} {meant}"


def address_range(list_version: int | None, side: int, text: str) -> Formula:
    (version, low), (_, high) = map(parse_address, text.split())
    test = between(ADDRESS_FIELDS[version][side], *filters.checked_range(low, high, text))
    return of_version(list_version, version, test, text)


def protocol(list_version: int | None, needs_ports: bool, text: str) -> Formula:
    name = text.lower()
    if name == "tcp-udp":
        return one_of(f.PROTOCOL, (f.TCP, f.UDP))
    number = None if name in ("ip", "ipv4", "ipv6") else named_number(text, names.PROTOCOLS, 255, "protocol")
    if needs_ports and number not in filters.PORT_PROTOCOLS:
        raise BadValue(f"{text} has no ports", "write tcp or udp, or leave the ports out")
    if number is None:
        return TRUE
    return equals(f.PROTOCOL, f.ICMPV6 if name == "icmp" and list_version == 6 else number)


def compared(var: Var, operator: str, text: str) -> Formula:
    """`eq` and `neq` take several values."""
    ports = var in filters.PORT_FIELDS
    values = [
        named_number(word, names.PORTS if ports else {}, var.top, "port" if ports else var.name)
        for word in text.split()
    ]
    match operator, values:
        case "eq", [value]:
            return equals(var, value)
        case "eq", _:
            return one_of(var, values)
        case "neq", _:
            return negate(one_of(var, values))
        case "lt", [limit]:
            return between(var, 0, limit - 1)
        case "gt", [limit]:
            return between(var, limit + 1, var.top)
        case "range", [low, high]:
            return between(var, *filters.checked_range(low, high, text))
    raise BadValue(f"{operator} takes one value", "write range LOW HIGH for a range")


COMPARED_FIELDS = {"ttl": f.TTL, "packet-length": f.LENGTH, "flow-label": f.FLOW_LABEL, "dscp": f.DSCP}


def field(name: str, text: str) -> Formula:
    match name:
        case "dscp":
            return equals(f.DSCP, named_number(text, filters.DSCP_NAMES, 63, "DSCP"))
        case "precedence":
            return masked(f.DSCP, named_number(text, names.PRECEDENCES, 7, "precedence") << 3, 0b111000)
        case "tos":  # the four bits after the precedence
            bits = named_number(text, names.TYPES_OF_SERVICE, 15, "type of service")
            return all_of(masked(f.DSCP, bits >> 1, 0b111), masked(f.ECN, bits << 1, 0b10))
    return compared(COMPARED_FIELDS[name], "eq", text)


def icmp(version: int, text: str) -> Formula:
    """A name or a type, and perhaps a code."""
    known = names.ICMPV6 if version == 6 else names.ICMP
    first, *rest = text.lower().split()
    if first not in known and not first.isdecimal():
        raise BadValue(f"{first} is not an ICMP message", did_you_mean(first, [*known, *OPTIONS]) or "write its number")
    numbers = (
        *(known.get(first) or [parse_number(first, 255, "ICMP type")]),
        *(parse_number(code, 255, "ICMP code") for code in rest),
    )
    if len(numbers) > 2:
        raise BadValue(f"{text} is more than an ICMP type and code", "write one entry for each message")
    return all_of(*map(equals, (f.ICMP_TYPE, f.ICMP_CODE), numbers))


def flag(name: str) -> Formula:
    """`established`, `ack`, `+ack` or `-ack`."""
    if name == "established":
        return any_of(flag("ack"), flag("rst"))
    bit = 1 << TCP_FLAG_NAMES.index(name.lstrip("+-"))
    return masked(f.TCP_FLAGS, 0 if name[0] == "-" else bit, bit)
