"""What each of nft's expressions reads from a packet, and how its values are written."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.source import BadValue, did_you_mean
from ppl_compiler.model.values import (
    PROTOCOLS,
    TCP_FLAG_NAMES,
    parse_address,
    parse_mac,
    parse_number,
    port_value,
    ports_starting_with,
)
from ppl_compiler.readers.filters import DSCP_CLASSES
from ppl_compiler.readers.netfilter import conntrack, matches, names
from ppl_compiler.readers.netfilter.hooks import OWN_PACKET
from ppl_solvers.formula import TRUE, Formula, In, Var, all_of, equals
from ppl_solvers.ranges import Range


class NotModelled(Exception):
    """A value or an operation whose meaning the text does not give, such as a host name."""


class Selector(NamedTuple):
    """With neither `var` nor `cases`, it is not modelled."""

    guard: Formula = TRUE
    """A packet that lacks the header fails the match, negated or not."""
    var: Var | None = None
    read: Callable[[str], Range] | None = None
    width: int = 0
    cases: Sequence[tuple[Formula, Sequence[int]]] = ()
    """Kinds of packet, each with the values that it may give."""
    flags: bool = False
    """A match without an operator tests for any of the bits."""
    offset: int = 0
    """What `var` holds beyond the value."""


def _numbers(what: str, width: int, known: Mapping[str, int] = {}, closed: bool = True) -> Callable[[str], Range]:
    top = (1 << width) - 1

    def read(word: str) -> Range:
        if word in known:
            return known[word], known[word]
        if not word[:1].isdigit():
            if closed:
                raise BadValue(f"{word} is not a valid {what}", did_you_mean(word, known) or "write a number")
            raise NotModelled
        if word[0] == "0" and re.fullmatch(r"[0-7]{2,30}", word):
            word = str(int(word, 8))
        word, slash, length = word.partition("/")
        value = parse_number(word, top, what)
        free = top >> parse_number(length, width, "prefix length") if slash else 0
        return value & ~free, value | free

    return read


def _addresses(version: int) -> Callable[[str], Range]:
    bits = f.FAMILIES[version].src.width
    spare = {str(length): (1 << bits - length) - 1 for length in range(bits + 1)}

    def read(word: str) -> Range:
        address, slash, length = word.partition("/")
        try:
            found, value = parse_address(address.strip("[]"))
        except BadValue:
            if re.fullmatch(r"0x[\da-f]{1,8}|\d{1,9}", word):
                return int(word, 16 if "x" in word else 10), int(word, 16 if "x" in word else 10)
            if re.search("[xX]" if ":" in word else "[a-zA-Z]", word):  # a host name, or blanked out
                raise NotModelled from None
            raise
        if found != version:
            raise BadValue(f"{word} is not an IPv{version} address", "match IPv4 with ip, and IPv6 with ip6")
        if slash and length not in spare:
            raise BadValue(f"{word} has no valid prefix length", f"write a length from 0 to {bits}")
        free = spare[length] if slash else 0
        return value & ~free, value | free

    return read


def _mac(word: str) -> Range:
    if "x" in word.lower() or "/" in word:
        raise NotModelled
    return parse_mac(word), parse_mac(word)


def _interface_name(word: str) -> Range:
    if len(word.replace("\\", "").encode()) > 16:
        raise BadValue(f"{word} is too long for an interface name", "the limit is 16 bytes")
    if word.endswith("*") and not word.endswith("\\*"):
        starting = ports_starting_with(f.IN_PORT, word[:-1])
        return starting.ranges[0] if isinstance(starting, In) else (0, f.IN_PORT.top)
    value = port_value(word.replace("\\*", "*"))
    return value, value


def _interface(word: str) -> Range:
    if word.isdigit() and word not in ("0", "1"):
        raise NotModelled
    return _interface_name({"0": "", "1": "lo"}.get(word, word))


def _plain(var: Var, guard: Formula = TRUE, known: Mapping[str, int] = {}, closed: bool = True) -> Selector:
    return Selector(guard, var, _numbers(var.name.replace("_", " "), var.width, known, closed), var.width)


def _choice(what: str, cases: Mapping[str, tuple[int, Formula]], guard: Formula = TRUE, width: int = 32) -> Selector:
    read = _numbers(what, width, {name: value for name, (value, _) in cases.items()})
    return Selector(guard, None, read, width, [(test, (value,)) for value, test in cases.values()])


ADDRESSES = {4: _addresses(4), 6: _addresses(6)}
PORTS = _numbers("port", 16, names.SERVICES, closed=False)
_PROTOCOLS = PROTOCOLS | {"ip": 0, "hopopt": 0, "comp": 108, "ipip": 94}
_ETHER_TYPES = {"ip": f.IPV4, "ip6": f.IPV6, "arp": f.ARP, "vlan": 0x8100, "8021q": 0x8100, "8021ad": 0x88A8}
_STATE_BITS = {"invalid": 1, "established": 2, "related": 4, "new": 8, "untracked": 64}
_DSCP = DSCP_CLASSES | {"lephb": 1, "va": 44, "df": 0}
_ECN = {"not-ect": 0, "ect1": 1, "ect0": 2, "ce": 3}
_ICMP_CODES = {
    4: {"net-unreachable": 0, "host-unreachable": 1, "prot-unreachable": 2, "port-unreachable": 3, "frag-needed": 4,
        "net-prohibited": 9, "host-prohibited": 10, "admin-prohibited": 13},
    6: {"no-route": 0, "admin-prohibited": 1, "addr-unreachable": 3, "port-unreachable": 4, "policy-fail": 5,
        "reject-route": 6},
}  # fmt: skip
HEADERS: dict[str, Formula] = {
    "ip": f.IS_IPV4,
    "arp": f.IS_ARP,
    "ether": equals(OWN_PACKET, 0),
    **dict.fromkeys(("ip6", "hbh", "frag", "srh", "dst", "mh", "exthdr"), f.IS_IPV6),
    **{
        name: equals(f.PROTOCOL, _PROTOCOLS[name])
        for name in ("tcp", "udp", "udplite", "sctp", "dccp", "ah", "esp", "comp", "igmp", "gre")
    },
    "icmp": all_of(f.IS_IPV4, equals(f.PROTOCOL, f.ICMP)),
    "icmpv6": all_of(f.IS_IPV6, equals(f.PROTOCOL, f.ICMPV6)),
}
"""What nft adds to a rule that reads a header."""


@lru_cache(1024)
def selector(text: str) -> Selector:
    words = text.removeprefix("meta ").split()
    guard = HEADERS.get(words[0], TRUE)
    version = 6 if "ip6" in words or "icmpv6" in words else 4
    family = f.FAMILIES[version]
    match words:
        case ["ip" | "ip6", "saddr" | "daddr" as side]:
            var = family.src if side == "saddr" else family.dst
            return Selector(guard, var, ADDRESSES[version], var.width)
        case ["tcp" | "udp" | "sctp" | "th", "sport" | "dport" as side]:
            return Selector(guard, f.SRC_PORT if side == "sport" else f.DST_PORT, PORTS, 16)
        case ["ip", "protocol"] | ["ip6", "nexthdr"] | ["l4proto"]:
            return _plain(f.PROTOCOL, guard, _PROTOCOLS, closed=False)
        case ["ip", "ttl"] | ["ip6", "hoplimit"]:
            return _plain(f.TTL, guard)
        case ["ip" | "ip6", "dscp"]:
            return _plain(f.DSCP, guard, _DSCP)
        case ["ip" | "ip6", "ecn"]:
            return _plain(f.ECN, guard, _ECN)
        case ["ip" | "ip6", "length"] | ["length"]:
            return _plain(f.LENGTH, guard)._replace(offset=40 if version == 6 else 0)
        case ["ip6", "flowlabel"]:
            return _plain(f.FLOW_LABEL, guard)
        case ["ip", "frag-off"]:
            later = [flags << 13 | offset for flags in range(4) for offset in range(1, 1 << 13)]
            values = {f.WHOLE: [0, 0x4000], f.FIRST_FRAGMENT: [0x2000, 0x6000], f.LATER_FRAGMENT: later}
            cases = [(equals(f.FRAGMENT, kind), possible) for kind, possible in values.items()]
            return Selector(guard, None, _numbers("fragment offset", 16), 16, cases)
        case ["tcp", "flags"]:
            bits = {name: 1 << bit for bit, name in enumerate(TCP_FLAG_NAMES[:8])} | {"ecn": f.ECE}
            return Selector(guard, f.TCP_FLAGS, _numbers("TCP flag", 8, bits), 8, flags=True)
        case ["icmp" | "icmpv6", "type"]:
            return _plain(f.ICMP_TYPE, guard, names.ICMP_TYPES[version])
        case ["icmp" | "icmpv6", "code"]:
            return _plain(f.ICMP_CODE, guard, _ICMP_CODES[version])
        case ["ether", "saddr" | "daddr" as side]:
            return Selector(guard, f.ETH_SRC if side == "saddr" else f.ETH_DST, _mac, 48)
        case ["protocol"] | ["ether", "type"]:
            return _plain(f.ETH_TYPE, guard, _ETHER_TYPES)
        case ["nfproto"] | ["ct", *_, "l3proto"]:
            versions = {"ipv4": (2, f.IS_IPV4), "ipv6": (10, f.IS_IPV6)}
            return _choice("protocol family", versions, conntrack.TRACKED if words[0] == "ct" else TRUE, 8)
        case ["iif" | "oif" | "iifname" | "oifname" as key]:
            var = f.IN_PORT if key[0] == "i" else f.OUT_PORT
            return Selector(TRUE, var, _interface_name if key.endswith("name") else _interface, var.width)
        case ["mark"]:
            return _plain(f.MARK, closed=False)
        case ["ct", "mark"]:
            return _plain(f.CT_MARK, conntrack.TRACKED, closed=False)
        case ["ct", "state"]:
            states = {name: (bit, equals(f.STATE, conntrack.STATES[name])) for name, bit in _STATE_BITS.items()}
            return _choice("connection state", states)._replace(flags=True)
        case ["ct", "direction"]:
            directions = {"original": (0, equals(f.REPLY, 0)), "reply": (1, equals(f.REPLY, 1))}
            return _choice("direction", directions, conntrack.TRACKED, 8)
        case ["ct", *_, "protocol"]:
            return Selector(conntrack.TRACKED)
        case ["ct", "original", "ip" | "ip6", "saddr" | "daddr" as side]:
            var = conntrack.ORIGINAL[family.src if side == "saddr" else family.dst]
            return Selector(all_of(conntrack.TRACKED, family.test), var, ADDRESSES[version], var.width)
        case ["ct", "original", "proto-src" | "proto-dst" as side]:
            var = conntrack.ORIGINAL[f.SRC_PORT if side == "proto-src" else f.DST_PORT]
            return Selector(conntrack.TRACKED, var, PORTS, 16)
        case ["ct", "bytes" | "packets" | "avgpkt"]:
            return Selector()
        case ["ct", *_]:
            return Selector(conntrack.TRACKED)
        case ["fib", "saddr" | "daddr" as side, "type"]:
            kinds = enumerate(matches.ADDRESS_TYPES)
            end: conntrack.Side = "src" if side == "saddr" else "dst"
            return _choice("address type", {name: (value, matches.address_type(end, name)) for value, name in kinds})
        case ["jhash", *hashed]:
            return Selector(all_of(*(HEADERS[word] for word in hashed if word in HEADERS)))
        case ["tcp" | "ip", "option", _] | ["sctp", "chunk", _] | ["exthdr", _]:
            return Selector()  # `missing` also holds for other protocols
    return Selector(guard)
