"""What each target does to a packet."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import ACCEPT, DROP, RETURN, Copy, If, Pick, Program, Set, unknown
from ppl_compiler.model.source import BadValue
from ppl_compiler.readers.iptables import literals
from ppl_compiler.readers.iptables.literals import number, value_and_mask
from ppl_compiler.readers.netfilter import conntrack
from ppl_compiler.readers.netfilter.bits import bits_of, clear_and_flip
from ppl_compiler.readers.netfilter.conntrack import Side
from ppl_solvers.formula import Var, masked
from ppl_solvers.ranges import Range

Given = Mapping[str, str]
"""A target's options, by their full names."""
_ALL = 0xFFFFFFFF


class Target(NamedTuple):
    lower: Callable[[Given, int], Program]
    """Is also given the IP version."""
    options: tuple[str, ...] | None = None
    """None where no option changes the verdict or a modelled field. A name that ends in `=` takes a value."""
    tables: tuple[str, ...] = ()
    chains: tuple[str, ...] = ()
    """Where they are limited: the tables, and the built-in chains, that may hold it."""


VERDICTS: dict[str, Program] = {"ACCEPT": (ACCEPT,), "DROP": (DROP,), "RETURN": (RETURN,)}
PASSIVE = (
    "LOG", "NFLOG", "ULOG", "TRACE", "AUDIT", "LED", "TCPMSS", "TCPOPTSTRIP", "CHECKSUM", "CLASSIFY", "SECMARK",
    "CONNSECMARK", "IDLETIMER", "RATEEST", "SET", "ECN", "FLOWOFFLOAD",
)  # fmt: skip
"""The packet goes on to the next rule, with no modelled field changed."""


def _one_of(given: Given, *names: str) -> tuple[str, str]:
    found = [name for name in names if name in given]
    if len(found) != 1:
        raise BadValue(f"this target takes exactly one of --{', --'.join(names)}", "see man iptables-extensions")
    return found[0], given[found[0]]


def _reject(given: Given, _: int) -> Program:
    answer = given.get("reject-with", "port-unreach").lower()
    if not re.match(r"tcp-r|(?:icmp6?-)?(?:net|host|port|proto|adm|no-r|addr|policy|reject)", answer):
        raise BadValue(f"{answer} is not an answer that REJECT gives", "write tcp-reset or icmp-port-unreachable")
    return (DROP,)


def _ports(given: Given) -> Range | None:
    return literals.port_range(given["to-ports"].replace(":", "-"), "-") if "to-ports" in given else None


def _random_port(side: Side, given: Given) -> Range | None:
    return conntrack.ANY_PORT if side == "src" and ("random" in given or "random-fully" in given) else None


def _nat(side: Side, option: str, given: Given, version: int) -> Program:
    text = _one_of(given, option)[1]
    if "/" in text:
        return (unknown("NAT to a shifted port range is not modelled"),)
    if version == 6 and text.count(":") > 1 and "[" not in text:
        hosts, ports = text, ""
    else:
        hosts, ports = re.split(r":(?![^\[]*\])|$", text, maxsplit=1)
    addresses = literals.address_range(re.sub(r"[][]", "", hosts), version) if hosts else None
    if addresses and addresses[0] > addresses[1]:
        raise BadValue(f"the address range {hosts} runs backwards", "put the lower address first")
    numbers = literals.port_range(ports, "-") if ports else _random_port(side, given)
    return conntrack.translate(side, version, addresses, numbers)


_MARKINGS = ("set-xmark", "set-mark", "and-mark", "or-mark", "xor-mark")


def _mark(var: Var, given: Given, _: int) -> Program:
    name, text = _one_of(given, *_MARKINGS)
    value, mask = value_and_mask(text)
    forms = (value, mask), (value, mask | value), (0, _ALL ^ value), (value, value), (value, 0)
    return clear_and_flip(var, *forms[_MARKINGS.index(name)])


def _connmark(given: Given, version: int) -> Program:
    name, _ = _one_of(given, *_MARKINGS, "save-mark", "restore-mark")
    if name in _MARKINGS:
        return (If(conntrack.TRACKED, _mark(f.CT_MARK, given, version)),)
    masks = {
        var: number(given.get(option, given.get("mask", hex(_ALL))), _ALL, "mask")
        for var, option in ((f.MARK, "nfmask"), (f.CT_MARK, "ctmask"))
    }
    source, target = (f.MARK, f.CT_MARK) if name == "save-mark" else (f.CT_MARK, f.MARK)
    taken, cleared = masks[source], masks[target]
    runs = re.finditer("1+", f"{taken & cleared:b}"[::-1])
    program = (
        *(Copy(source, target, run.start(), run.start(), len(run[0]) % 32) for run in runs),
        *clear_and_flip(target, 0, cleared & ~taken),
        *(If(masked(source, bit, bit), clear_and_flip(target, bit, 0)) for bit in bits_of(taken & ~cleared)),
    )
    return (If(conntrack.TRACKED, program),)


def _ttl(prefix: str, given: Given, _: int) -> Program:
    name, text = _one_of(given, f"{prefix}-set", f"{prefix}-dec", f"{prefix}-inc")
    value = number(text, 255)
    if name.endswith("set"):
        return (Set(f.TTL, value),)
    return (Pick(f.TTL, ((0, 255 - value) if name.endswith("dec") else (value, 255),)),)


def _dscp(given: Given, _: int) -> Program:
    name, text = _one_of(given, "set-dscp", "set-dscp-class")
    return (Set(f.DSCP, number(text, 63, "DSCP") if name == "set-dscp" else literals.dscp_class(text)),)


def _tos(given: Given, _: int) -> Program:
    name, text = _one_of(given, "set-tos", "and-tos", "or-tos", "xor-tos")
    value, mask = literals.type_of_service(text)
    value, mask = {"and-tos": (0, 255 ^ value), "or-tos": (value, value), "xor-tos": (value, 0)}.get(
        name, (value, mask)
    )
    return clear_and_flip(f.DSCP, value >> 2, mask >> 2) + clear_and_flip(f.ECN, value & 3, mask & 3)


def _valued(*names: str) -> tuple[str, ...]:
    return tuple(f"{name}=" for name in names)


_NAT, _MANGLE = ("nat",), ("mangle",)
_SPREAD = ("random", "random-fully", "persistent")
_INWARD = ("PREROUTING", "OUTPUT")
_CT = ("notrack", *_valued("helper", "timeout", "ctevents", "expevents", "zone", "zone-orig", "zone-reply"))
TARGETS = {
    **dict.fromkeys(PASSIVE, Target(lambda *_: ())),
    "REJECT": Target(_reject, ("reject-with=",), ("filter",)),
    "DNAT": Target(partial(_nat, "dst", "to-destination"), ("to-destination=", *_SPREAD), _NAT, _INWARD),
    "SNAT": Target(partial(_nat, "src", "to-source"), ("to-source=", *_SPREAD), _NAT, ("POSTROUTING", "INPUT")),
    "MASQUERADE": Target(
        lambda given, version: conntrack.masquerade(version, _ports(given) or _random_port("src", given)),
        ("to-ports=", *_SPREAD),
        _NAT,
        ("POSTROUTING",),
    ),
    "REDIRECT": Target(
        lambda given, version: conntrack.redirect(version, _ports(given)), ("to-ports=", *_SPREAD), _NAT, _INWARD
    ),
    "NOTRACK": Target(lambda *_: conntrack.NOTRACK, (), ("raw",)),
    "CT": Target(lambda given, _: conntrack.NOTRACK if "notrack" in given else (), _CT, ("raw",)),
    "MARK": Target(partial(_mark, f.MARK), _valued(*_MARKINGS)),
    "CONNMARK": Target(_connmark, ("save-mark", "restore-mark", *_valued(*_MARKINGS, "mask", "nfmask", "ctmask"))),
    "HMARK": Target(lambda *_: (Pick(f.MARK, ((0, _ALL),)),)),
    "TTL": Target(partial(_ttl, "ttl"), _valued("ttl-set", "ttl-dec", "ttl-inc"), _MANGLE),
    "HL": Target(partial(_ttl, "hl"), _valued("hl-set", "hl-dec", "hl-inc"), _MANGLE),
    "DSCP": Target(_dscp, _valued("set-dscp", "set-dscp-class"), _MANGLE),
    "TOS": Target(_tos, _valued("set-tos", "and-tos", "or-tos", "xor-tos"), _MANGLE),
}
_UNMODELLED = ("QUEUE", "NFQUEUE", "TPROXY", "SYNPROXY", "NETMAP", "CLUSTERIP", "DNPT", "SNPT", "SAME", "TARPIT", "TEE")


def unmodelled(name: str) -> Program:
    return (unknown(f"-j {name} is not modelled"),)


TARGETS |= {name: Target(partial(lambda name, *_: unmodelled(name), name)) for name in _UNMODELLED}
