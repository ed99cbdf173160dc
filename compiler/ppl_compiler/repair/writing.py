"""A new entry in each format."""

import re
from collections.abc import Callable, Iterator
from ipaddress import IPv4Address
from typing import NoReturn

from ppl_compiler.model import fields as f
from ppl_compiler.model.values import show_address
from ppl_compiler.repair.entries import Uneditable
from ppl_compiler.repair.traffic import Match
from ppl_solvers.formula import Var

_TYPES = {f.IPV4: "ip", f.IPV6: "ipv6", f.ARP: "arp"}
_PROTOCOLS = {f.TCP: "tcp", f.UDP: "udp", f.SCTP: "sctp"}
_FLOW_FIELDS = {f.SRC_IP: "nw_src", f.DST_IP: "nw_dst", f.SRC_IP6: "ipv6_src", f.DST_IP6: "ipv6_dst"}
_PORTS = f.SRC_PORT, f.DST_PORT
_ADD_FLOW = re.compile(r"""(.*\badd-flow\s.*?)['"]?\b\w+(?:=|,)""")


def _prefix(match: Match, var: Var) -> str:
    low, high = match.bounds[var]
    return show_address(low, var.width) + (f"/{var.width - (high - low).bit_length()}" if high > low else "")


def _ends(match: Match) -> list[str | None]:
    family = f.FAMILIES[6 if match.value(f.ETH_TYPE) == f.IPV6 else 4]
    return [_prefix(match, var) if var in match.bounds else None for var in (family.src, family.dst)]


def _ports(match: Match, separator: str) -> list[str | None]:
    ranges = (match.bounds.get(var) for var in _PORTS)
    return [ends and separator.join(map(str, dict.fromkeys(ends))) for ends in ranges]


def _protocol(match: Match) -> str | None:
    number = match.value(f.PROTOCOL)
    return None if number is None else _PROTOCOLS.get(number, str(number))


def flow_port(port: str) -> str:
    return port if port.isdecimal() or port == "LOCAL" else f'"{port}"'


def flow_actions(port: str | None, arrival: str | None) -> str:
    return "drop" if port is None else "IN_PORT" if port == arrival else f"output:{flow_port(port)}"


def flow(match: Match, priority: int, actions: str, like: str) -> str:
    """In the table of the line `like`, and as a command if that is one."""

    def terms() -> Iterator[str]:
        kind, protocol = match.value(f.ETH_TYPE), match.value(f.PROTOCOL)
        yield from re.findall(r"(?<![\w(])table=[^\s,]+", like.partition("actions=")[0])
        yield f"priority={priority}"
        if protocol in _PROTOCOLS:
            yield _PROTOCOLS[protocol] + "6" * (kind == f.IPV6)
        elif kind is not None:
            yield _TYPES.get(kind, f"dl_type={kind:#06x}") + f",nw_proto={protocol}" * (protocol is not None)
        if match.in_port:
            yield f"in_port={flow_port(match.in_port)}"
        yield from (f"{name}={_prefix(match, var)}" for var, name in _FLOW_FIELDS.items() if var in match.bounds)
        for name, var in zip(("tp_src", "tp_dst"), _PORTS, strict=True):
            if var in match.bounds:
                low, high = match.bounds[var]
                yield f"{name}={low}" if low == high else f"{name}={low:#x}/{low ^ high ^ var.top:#x}"

    text = ",".join(terms()) + (" " if " actions=" in like else ",") + f"actions={actions}"
    if command := _ADD_FLOW.match(like):
        return f"{command[1]}'{text}'" if "'" not in text else _refuse()
    return text


def route(destination: str, way: str | None) -> str:
    return f"blackhole {destination}" if way is None else f"{destination} {way}"


def destination(match: Match) -> str:
    version = {f.IPV4: 4, f.IPV6: 6}.get(match.value(f.ETH_TYPE) or 0) or _refuse()
    return _ends(match)[1] or ("default" if version == 4 else "::/0")


def _table(match: Match, accept: bool, like: str) -> str:
    (src, dst), (src_port, dst_port) = _ends(match), _ports(match, "-")
    cells = [cell or "any" for cell in (_protocol(match), src, src_port, dst, dst_port)]
    separator = next((mark for mark in "\t,;" if like.count(mark) >= len(cells)), " ")
    number = re.match(r"\d+(?=[\s,;]+[a-zA-Z*]+[\s,;])", like)  # of two rows with one number, the upper comes first
    return separator.join([*([number[0]] if number else []), *cells, "accept" if accept else "deny"])


def _iptables(match: Match, accept: bool, like: str) -> str:
    command = re.match(r"(?:\[\d+:\d+\] )?(.*?(?:-A|--append) +\S+)", like)
    chain = re.match(r"(?::|-P +)(\S+)", like)
    start = command[1] if command else f"-A {chain[1]}" if chain else _refuse()
    values = *_ends(match), _protocol(match), *_ports(match, ":")
    options = zip(("-s", "-d", "-p", "--sport", "--dport"), values, strict=True)
    return " ".join([start, *(f"{o} {value}" for o, value in options if value), "-j", "ACCEPT" if accept else "DROP"])


def _nftables(match: Match, accept: bool, like: str) -> str:
    command = re.match(r"(?:.*\s)?add rule (?:(?:ip6?|inet|netdev) )?\S+ \S+", like)
    ip, protocol, ports = "ip6" if match.value(f.ETH_TYPE) == f.IPV6 else "ip", _protocol(match), _ports(match, "-")
    keys = f"{ip} saddr", f"{ip} daddr", "meta l4proto", f"{protocol} sport", f"{protocol} dport"
    values = *_ends(match), None if any(ports) else protocol, *ports
    tests = (f"{key} {value}" for key, value in zip(keys, values, strict=True) if value)
    return " ".join([*([command[0]] if command else []), *tests, "accept" if accept else "drop"])


def _cisco(match: Match, accept: bool, like: str) -> str:
    head = re.match(r"(?i)(\d+ +)?(.*?)\b(?:permit|deny)\b", like) or _refuse()
    words = [f"{int(head[1]) - 1} " if head[1] else "", head[2], "permit " if accept else "deny "]
    six = match.value(f.ETH_TYPE) == f.IPV6
    parts = [_protocol(match) or ("ipv6" if six else "ip")]
    for end, var, ports in zip(_ends(match), (f.SRC_IP, f.DST_IP), _ports(match, " "), strict=True):
        if end and "/" in end and not six:
            low, high = match.bounds[var]
            mask = low ^ high ^ (var.top if " extended " in head[2] else 0)  # an ASA takes a netmask
            parts.append(f"{IPv4Address(low)} {IPv4Address(mask)}")
        else:
            parts.append("any" if not end else end if "/" in end else f"host {end}")
        parts += [f"{'range' if ' ' in ports else 'eq'} {ports}"] if ports else []
    return "".join(words) + " ".join(parts)


def _refuse() -> NoReturn:
    raise Uneditable("a new entry cannot be written in this form")


FILTER_WRITERS: dict[str, Callable[[Match, bool, str], str]] = {
    "table": _table, "iptables": _iptables, "nftables": _nftables, "cisco": _cisco,
}  # fmt: skip
"""Each takes the match, whether to accept, and the text of the rule that the new one goes above."""
