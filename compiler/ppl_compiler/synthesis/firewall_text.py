"""A list of rules in the syntax of iptables-restore, nft or Cisco IOS."""

import re
from collections.abc import Iterator, Sequence

from ppl_compiler.model import fields as f
from ppl_compiler.model.values import port_name, show_address, show_prefixes
from ppl_compiler.synthesis.boxes import Box
from ppl_compiler.synthesis.result import Table, Target
from ppl_compiler.synthesis.rule_lists import ADDRESSES, INTERFACES, RuleList
from ppl_solvers.formula import Var

_ETH_TYPES = {4: f.IPV4, 6: f.IPV6}
_PROTOCOLS = {f.TCP: "tcp", f.UDP: "udp", f.SCTP: "sctp"}
_IPTABLES = {
    f.IN_PORT: "-i", f.OUT_PORT: "-o", f.SRC_IP: "-s", f.SRC_IP6: "-s", f.DST_IP: "-d", f.DST_IP6: "-d",
    f.PROTOCOL: "-p", f.SRC_PORT: "--sport", f.DST_PORT: "--dport", f.DSCP: "-m dscp --dscp",
}  # fmt: skip
_NFTABLES = {
    f.IN_PORT: "iifname", f.OUT_PORT: "oifname", f.SRC_IP: "ip saddr", f.SRC_IP6: "ip6 saddr", f.DST_IP: "ip daddr",
    f.DST_IP6: "ip6 daddr", f.PROTOCOL: "meta l4proto", f.SRC_PORT: "th sport", f.DST_PORT: "th dport",
}  # fmt: skip


def is_interface(port: str) -> bool:
    """Whether Linux takes it as the name of an interface, and a rule as plain text."""
    return bool(re.fullmatch(r"\w[\w.-]{0,14}", port, re.ASCII))


def firewall_tables(target: Target, node: str, listed: RuleList, versions: Sequence[int], replies: bool) -> list[Table]:
    """With `replies`, a first rule accepts the packets of connections that are open."""
    replies &= bool(listed.rules) or not listed.accepts
    if target == "nftables":
        return [Table(node, "nft", _text(_nftables(listed, replies)))]
    if target == "cisco":
        return [Table(node, "acl", "".join(_text(_cisco(listed, version, replies)) for version in versions))]
    return [Table(node, f"v{version}", _text(_iptables(listed, version, replies))) for version in versions]


def _text(lines: Iterator[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _of_version(listed: RuleList, version: int) -> list[tuple[Box, bool]]:
    wanted = ((_ETH_TYPES[version],) * 2,)
    return [(match, ok) for match, ok in listed.rules if match.get(f.ETH_TYPE, wanted) == wanted]


def _value(match: Box, var: Var, between: str = "") -> str:
    ((low, high),) = match[var]
    if var in ADDRESSES:
        return show_prefixes(match[var], var.width)[0]
    if var in INTERFACES:
        return port_name(low)
    if var == f.PROTOCOL:
        icmp = {f.IPV4: {f.ICMP: "icmp"}, f.IPV6: {f.ICMPV6: "icmpv6"}}[match[f.ETH_TYPE][0][0]]
        return (_PROTOCOLS | icmp).get(low, str(low))
    return str(low) if low == high else f"{low}{between}{high}"


def _iptables(listed: RuleList, version: int, replies: bool) -> Iterator[str]:
    verdicts = "DROP", "ACCEPT"
    options = _IPTABLES | {f.ICMP_TYPE: "--icmp-type" if version == 4 else "--icmpv6-type"}
    yield f"# In the format of ip{'6' * (version == 6)}tables-save. Written by ppl-compile synth."
    yield from ("*filter", ":INPUT ACCEPT [0:0]", f":FORWARD {verdicts[listed.accepts]} [0:0]", ":OUTPUT ACCEPT [0:0]")
    if replies:
        yield "-A FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT"
    for match, ok in _of_version(listed, version):
        tests = (f"{option} {_value(match, var, ':')}" for var, option in options.items() if var in match)
        yield " ".join(("-A FORWARD", *tests, "-j", verdicts[ok]))
    yield "COMMIT"


def _nftables(listed: RuleList, replies: bool) -> Iterator[str]:
    verdicts = "drop", "accept"
    yield "# Written by ppl-compile synth. The first two lines make loading it again replace it."
    yield from ("table inet ppl", "flush table inet ppl", "table inet ppl {", "    chain forward {")
    yield f"        type filter hook forward priority filter; policy {verdicts[listed.accepts]};"
    if replies:
        yield "        ct state established,related accept"
    for match, ok in listed.rules:
        four = match.get(f.ETH_TYPE) == ((f.IPV4, f.IPV4),)
        names = _NFTABLES | {f.ICMP_TYPE: "icmp type" if four else "icmpv6 type"}
        names[f.DSCP] = "ip dscp" if four else "ip6 dscp"
        shown = {var: _value(match, var, "-") for var in names if var in match}
        tests = [
            f'{names[var]} "{text}"' if var in INTERFACES else f"{names[var]} {text}" for var, text in shown.items()
        ]
        if f.ETH_TYPE in match and match.keys().isdisjoint(ADDRESSES):
            tests.insert(0, f"meta nfproto ipv{4 if four else 6}")
        yield " ".join(("       ", *tests, verdicts[ok]))
    yield from ("    }", "}")


def _cisco(listed: RuleList, version: int, replies: bool) -> Iterator[str]:
    verdicts, family, any_protocol = ("deny", "permit"), f.FAMILIES[version], "ip" if version == 4 else "ipv6"
    yield "ip access-list extended PPL" if version == 4 else "ipv6 access-list PPL"
    if replies:
        yield " permit tcp any any established"
    for match, ok in _of_version(listed, version):
        words = [verdicts[ok], _value(match, f.PROTOCOL).removesuffix("v6") if f.PROTOCOL in match else any_protocol]
        for address, port in (family.src, f.SRC_PORT), (family.dst, f.DST_PORT):
            words.append(_cisco_addresses(match, address))
            if port in match:
                ports = _value(match, port, " ")
                words.append(f"range {ports}" if " " in ports else f"eq {ports}")
        words += [_value(match, f.ICMP_TYPE)] if f.ICMP_TYPE in match else []
        words += [f"dscp {_value(match, f.DSCP)}"] if f.DSCP in match else []
        yield " " + " ".join(words)
        if match.keys() <= {f.ETH_TYPE}:
            return
    yield f" {verdicts[listed.accepts]} {any_protocol} any any"


def _cisco_addresses(match: Box, var: Var) -> str:
    if var not in match:
        return "any"
    ((low, high),) = match[var]
    if low == high:
        return f"host {show_address(low, var.width)}"
    return f"{show_address(low, 32)} {show_address(high - low, 32)}" if var.width == 32 else _value(match, var)
