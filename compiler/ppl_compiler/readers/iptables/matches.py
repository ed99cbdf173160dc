"""The match extensions that are modelled, and what each of their options means."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.source import BadValue
from ppl_compiler.model.values import parse_mac
from ppl_compiler.readers.iptables import literals
from ppl_compiler.readers.iptables.literals import Unresolved, keyword, number
from ppl_compiler.readers.netfilter import conntrack, matches
from ppl_compiler.readers.netfilter.conntrack import ORIGINAL, TRACKED, Side
from ppl_compiler.readers.netfilter.names import ICMP_MESSAGES, ICMP_TYPES
from ppl_solvers.formula import (
    FALSE,
    TRUE,
    Formula,
    Maybe,
    Var,
    all_of,
    any_of,
    between,
    equals,
    masked,
    one_of,
    within,
)

_MAX_MULTIPORT = 15
_DCCP, _UDPLITE = 33, 136


class Option(NamedTuple):
    test: Callable[[str], Formula]
    """Is given the option's values, joined by spaces."""
    values: int = 1
    needs: Formula = TRUE
    """Must hold whether the option is negated or not."""


Options = Mapping[str, Option]

PROTOCOLS_OF = {
    "tcp": (f.TCP,),
    "udp": (f.UDP,),
    "sctp": (f.SCTP,),
    "dccp": (_DCCP,),
    "udplite": (_UDPLITE,),
    "icmp": (f.ICMP,),
    "icmp6": (f.ICMPV6,),
    "multiport": (f.TCP, f.UDP, f.SCTP, _DCCP, _UDPLITE),
}
"""The `-p` that an extension needs. All but multiport are also loaded by that `-p`."""
LIMIT_OPTIONS = ("limit", "limit-burst")


def _named(options: dict[str, Option]) -> Options:
    return {name: option for names, option in options.items() for name in names.split()}


def basic_options(version: int) -> Options:
    """Those of iptables itself, other than the protocol."""
    family = f.FAMILIES[version]
    return {
        "source": Option(partial(literals.in_block, family.src)),
        "destination": Option(partial(literals.in_block, family.dst)),
        "in-interface": Option(partial(literals.interface, f.IN_PORT)),
        "out-interface": Option(partial(literals.interface, f.OUT_PORT)),
        "fragment": Option(lambda _: equals(f.FRAGMENT, f.LATER_FRAGMENT), 0),
    }


def extensions(version: int, in_set: Callable[[str], Formula]) -> dict[str, Options]:
    family = f.FAMILIES[version]
    sides = {"sport source-port": f.SRC_PORT, "dport destination-port": f.DST_PORT}
    ports = {names: Option(partial(_port, var)) for names, var in sides.items()}
    ttl = "ttl" if version == 4 else "hl"
    table: dict[str, dict[str, Option]] = {
        **dict.fromkeys(("sctp", "dccp", "udplite"), ports),
        # iptables loads and saves a UDP range that runs backwards. No packet is in it.
        "udp": {names: Option(partial(_port, var, may_be_empty=True)) for names, var in sides.items()},
        "tcp": ports | {"syn": Option(lambda _: _flags("FIN,SYN,RST,ACK SYN"), 0), "tcp-flags": Option(_flags, 2)},
        "multiport": {
            "sports source-ports": Option(partial(_ports, (f.SRC_PORT,))),
            "dports destination-ports": Option(partial(_ports, (f.DST_PORT,))),
            "ports": Option(partial(_ports, (f.SRC_PORT, f.DST_PORT))),
        },
        "icmp" if version == 4 else "icmp6": {
            "icmp-type" if version == 4 else "icmpv6-type": Option(partial(_icmp, version))
        },
        "iprange": {
            "src-range": Option(lambda text: between(family.src, *literals.address_range(text, version))),
            "dst-range": Option(lambda text: between(family.dst, *literals.address_range(text, version))),
        },
        "state": {"state": Option(partial(_states, ()))},
        "conntrack": {
            "ctstate": Option(partial(_states, ("snat", "dnat"))),
            "ctproto": Option(lambda text: equals(f.PROTOCOL, literals.protocol(text)), needs=TRACKED),
            "ctdir": Option(_direction, needs=TRACKED),
            "ctorigsrc": _original(literals.in_block, family.src, "saddr"),
            "ctorigdst": _original(literals.in_block, family.dst, "daddr"),
            "ctorigsrcport": _original(_port, f.SRC_PORT, "proto-src"),
            "ctorigdstport": _original(_port, f.DST_PORT, "proto-dst"),
        },
        "mark": {"mark": Option(lambda text: _bits(f.MARK, *literals.value_and_mask(text)))},
        "connmark": {"mark": Option(lambda text: _bits(f.CT_MARK, *literals.value_and_mask(text)), needs=TRACKED)},
        "addrtype": {"src-type": Option(partial(_types, "src")), "dst-type": Option(partial(_types, "dst"))},
        ttl: {
            f"{ttl}-eq {ttl}": Option(lambda text: equals(f.TTL, number(text, 255))),
            f"{ttl}-lt": Option(lambda text: between(f.TTL, 0, number(text, 255) - 1)),
            f"{ttl}-gt": Option(lambda text: between(f.TTL, number(text, 255) + 1, 255)),
        },
        "length": {"length": Option(_length)},
        "dscp": {
            "dscp": Option(lambda text: equals(f.DSCP, number(text, 63, "DSCP"))),
            "dscp-class": Option(lambda text: equals(f.DSCP, literals.dscp_class(text))),
        },
        "tos": {"tos": Option(_type_of_service)},
        "mac": {"mac-source": Option(_mac)},
        "pkttype": {"pkt-type": Option(lambda text: matches.packet_type(text.lower()))},
        "owner": {
            "uid-owner": Option(partial(matches.owner, "uid")),
            "gid-owner": Option(partial(matches.owner, "gid")),
        },
        "set": {"match-set set": Option(in_set, 2)},
        "listed": {"text": Option(Maybe)},  # not of iptables: what `listing` cannot put back into options
        "comment": {"comment": Option(lambda _: TRUE)},
    }
    return {name: _named(options) for name, options in table.items()}


def _port(var: Var, text: str, may_be_empty: bool = False) -> Formula:
    if text[:1].isdigit() and "-" in text:
        raise BadValue(f"{text} is not a port", f"write a range as {text.replace('-', ':')}")
    if "," in text:
        raise BadValue(f"{text} is not one port or range", "a list needs -m multiport with --sports or --dports")
    return between(var, *literals.port_range(text, may_be_empty=may_be_empty))


def _ports(fields: tuple[Var, ...], text: str) -> Formula:
    if text.count(",") + text.count(":") >= _MAX_MULTIPORT:
        raise BadValue(f"multiport takes at most {_MAX_MULTIPORT} ports, and a range counts as two", "split the rule")
    ranges = [literals.port_range(item) for item in text.split(",")]
    return any_of(*(within(var, ranges) for var in fields))


def _bits(var: Var, value: int, mask: int) -> Formula:
    return FALSE if value & ~mask else masked(var, value, mask)


def _flags(text: str) -> Formula:
    mask, _, value = text.partition(" ")
    return _bits(f.TCP_FLAGS, literals.tcp_flags(value), literals.tcp_flags(mask))


def _type_of_service(text: str) -> Formula:
    value, mask = literals.type_of_service(text)
    return all_of(_bits(f.DSCP, value >> 2, mask >> 2), _bits(f.ECN, value & 3, mask & 3))


def _length(text: str) -> Formula:
    low, colon, high = text.partition(":")
    return between(f.LENGTH, number(low or "0", 65535), number((high or "65535") if colon else low, 65535))


def _icmp(version: int, text: str) -> Formula:
    kind: int
    code: int | None
    if text[:1].isdigit():
        first, slash, second = text.partition("/")
        kind, code = number(first, 255, "ICMP type"), number(second, 255, "ICMP code") if slash else None
    else:
        types = ICMP_TYPES[version] | ({"any": 255} if version == 4 else {})
        name = keyword(text, [*types, *ICMP_MESSAGES[version]], "an ICMP type")
        kind, code = (types[name], None) if name in types else ICMP_MESSAGES[version][name]
    if (version, kind) == (4, 255):
        return TRUE
    return all_of(equals(f.ICMP_TYPE, kind), TRUE if code is None else equals(f.ICMP_CODE, code))


def _states(more: tuple[str, ...], text: str) -> Formula:
    names = {keyword(name, [*conntrack.STATES, *more], "a connection state") for name in text.split(",")}
    return any_of(
        one_of(f.STATE, (value for name, value in conntrack.STATES.items() if name in names)),
        conntrack.was_translated("src") if "snat" in names else FALSE,
        conntrack.was_translated("dst") if "dnat" in names else FALSE,
    )


def _direction(text: str) -> Formula:
    return equals(f.REPLY, int(keyword(text, ("original", "reply"), "a direction") == "reply"))


def _original(test: Callable[[Var, str], Formula], var: Var, name: str) -> Option:
    def before_nat(text: str) -> Formula:
        spelled = text.replace(":", "-") if var.width == 16 else text
        return conntrack.original(test(ORIGINAL[var], text), f"ct original {name} {spelled}")

    return Option(before_nat, needs=TRACKED)


def _types(side: Side, text: str) -> Formula:
    names = (keyword(name, matches.ADDRESS_TYPES, "an address type") for name in text.split(","))
    return any_of(*(matches.address_type(side, name) for name in names))


def _mac(text: str) -> Formula:
    if set(text) & set("xX*?"):
        raise Unresolved
    return equals(f.ETH_SRC, parse_mac(text))
