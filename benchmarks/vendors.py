"""Dead rules of one ClassBench list in the vendors' other spellings. `rules` has the usual one of each."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from benchmarks.harness import PPL_COMPILE, Case
from benchmarks.rules import ALL_PORTS, DEAD, NAMES, Row, iptables, listed

DEAD_RULES = {"fw1_1k": 13, "fw1_10k": 91, "fw1_100k": 190}
"""As the plain table has them."""
AWS_LIST = 10_000


def _ranges(row: Row) -> Iterator[tuple[int, int, int]]:
    """0 for the source or 1 for the destination, and its first and last port."""
    return ((side, *ports) for side, ports in enumerate((row.src_ports, row.dst_ports)) if ports != ALL_PORTS)


def iptables_script(rows: list[Row]) -> Iterable[str]:
    yield from ("#!/bin/sh", "IPT=/sbin/iptables", "$IPT -P FORWARD DROP")
    yield from (f"$IPT {line}" for line in iptables(rows) if line.startswith("-A"))


def iptables_listing(rows: list[Row]) -> Iterable[str]:
    yield "Chain FORWARD (policy DROP 0 packets, 0 bytes)"
    yield " pkts bytes target     prot opt in     out     source               destination"
    for index, row in enumerate(rows):
        name = NAMES.get(row.protocol, row.protocol) if row.protocol else "all"
        ports = "".join(f" {'sd'[side]}pts:{low}:{high}" for side, low, high in _ranges(row))
        rest = f"{row.src!s:20} {row.dst!s:20} {ports and name}{ports}"
        yield f"    0     0 {('ACCEPT', 'DROP')[index % 2]:10} {name:<4} --  *      *       {rest}"


def nftables_json(rows: list[Row]) -> Iterable[str]:
    def match(protocol: str, field: str, value: object) -> object:
        return {"match": {"op": "==", "left": {"payload": {"protocol": protocol, "field": field}}, "right": value}}

    place = {"family": "ip", "table": "filter"}
    base = {"name": "forward", "type": "filter", "hook": "forward", "prio": 0, "policy": "drop"}
    items: list[object] = [{"table": {"family": "ip", "name": "filter"}}, {"chain": place | base}]
    for index, row in enumerate(rows):
        tests = [
            match("ip", field, {"prefix": {"addr": str(block.network_address), "len": block.prefixlen}})
            for field, block in (("saddr", row.src), ("daddr", row.dst))
        ]
        ports = [match(NAMES[row.protocol], f"{'sd'[side]}port", {"range": ends}) for side, *ends in _ranges(row)]
        tests += ports or [match("ip", "protocol", row.protocol)] * bool(row.protocol)
        verdict = {("accept", "drop")[index % 2]: None}
        items.append({"rule": place | {"chain": "forward", "handle": index + 2, "expr": [*tests, verdict]}})
    yield json.dumps({"nftables": items})


def asa_objects(rows: list[Row]) -> Iterable[str]:
    """Each source is an object, and each destination and range of ports a group."""
    blocks = {block: f"NET_{index}" for index, block in enumerate({end: 0 for row in rows for end in row[:2]})}
    yield "ASA Version 9.16(4)"
    for side, heading, member in (0, "object network S", "subnet"), (1, "object-group network D", "network-object"):
        for block in dict.fromkeys(row[side] for row in rows):
            yield from (f"{heading}{blocks[block]}", f" {member} {block.network_address} {block.netmask}")
    for low, high in sorted({(low, high) for row in rows for _, low, high in _ranges(row)}):
        yield from (f"object-group service ports-{low}-{high} tcp-udp", f" port-object range {low} {high}")
    for index, row in enumerate(rows):
        ports = {side: f" object-group ports-{low}-{high}" for side, low, high in _ranges(row)}
        ends = f"object S{blocks[row.src]}{ports.get(0, '')} object-group D{blocks[row.dst]}{ports.get(1, '')}"
        yield f"access-list b extended {('permit', 'deny')[index % 2]} {NAMES.get(row.protocol, row.protocol)} {ends}"


def junos_braces(rows: list[Row]) -> Iterable[str]:
    yield from ("firewall {", "family inet {", "filter bench {")
    for index, row in enumerate(rows):
        yield from (f"term t{index} {{", "from {")
        yield from ("source-address {", f"{row.src};", "}", "destination-address {", f"{row.dst};", "}")
        yield from [f"protocol {row.protocol};"] * bool(row.protocol)
        yield from (f"{('source', 'destination')[side]}-port {low}-{high};" for side, low, high in _ranges(row))
        yield from ("}", f"then {('accept', 'discard')[index % 2]};", "}")
    yield from "}}}"


def _in_lists(rows: list[Row]) -> Iterator[tuple[int, list[Row]]]:
    return enumerate(rows[start : start + AWS_LIST] for start in range(0, len(rows), AWS_LIST))


def aws_acls(rows: list[Row]) -> Iterable[str]:
    """AWS has no source port and one address, so the rules overlap heavily."""

    def entry(number: int, row: Row) -> object:
        ports = {"PortRange": dict(zip(("From", "To"), row.dst_ports, strict=True))} if row.protocol in (6, 17) else {}
        usual = {"CidrBlock": str(row.src), "Egress": False, "Protocol": str(row.protocol or -1)}
        return usual | ports | {"RuleAction": ("deny", "allow")[number % 2], "RuleNumber": number}

    acls = [
        {"NetworkAclId": f"acl-{index}", "Entries": [entry(*each) for each in enumerate(part, 1)]}
        for index, part in _in_lists(rows)
    ]
    yield json.dumps({"NetworkAcls": acls}, indent=4)


def aws_groups(rows: list[Row]) -> Iterable[str]:
    def permission(row: Row) -> object:
        ports = dict(zip(("FromPort", "ToPort"), row.dst_ports, strict=True)) if row.protocol in (6, 17) else {}
        return {"IpProtocol": str(row.protocol or -1), "IpRanges": [{"CidrIp": str(row.src)}]} | ports

    groups = [
        {"GroupId": f"sg-{index}", "IpPermissions": list(map(permission, part)), "IpPermissionsEgress": []}
        for index, part in _in_lists(rows)
    ]
    yield json.dumps({"SecurityGroups": groups}, indent=4)


def _case(write: Callable[[list[Row]], Iterable[str]], name: str, target: float) -> Case:
    def prepare(folder: Path) -> list[str]:
        (folder / "rules").write_text("\n".join(write(listed(name))) + "\n")
        return [PPL_COMPILE, "rules", "--format", "json", *DEAD]

    def verify(output: str) -> bool:
        report = json.loads(output)
        dead = len(report["findings"])
        return report["complete"] and (dead > 0 if write in (aws_acls, aws_groups) else dead == DEAD_RULES[name])

    return Case(f"Dead rules, {name} as {write.__name__.replace('_', ' ')}", target, prepare, verify)


CASES = [
    _case(write, name, target)
    for name, target in zip(DEAD_RULES, (0.3, 1.5, 15), strict=True)
    for write in (iptables_script, iptables_listing, nftables_json, asa_objects, junos_braces, aws_acls, aws_groups)
]
