"""Dead rules, all rule checks and diff, on ClassBench lists in each format and on lists that strain one feature."""

import json
import random
import sys
from collections.abc import Callable, Iterable
from importlib import import_module
from ipaddress import IPv4Address, IPv4Network, IPv6Address
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import PPL_COMPILE, Case, public

DEAD = ("--select", "shadowed-rule,redundant-rule,unmatchable-rule")
ALL_PORTS = (0, 65535)
NAMES = {0: "ip", 1: "icmp", 6: "tcp", 17: "udp"}


class Row(NamedTuple):
    src: IPv4Network
    dst: IPv4Network
    src_ports: tuple[int, int]
    dst_ports: tuple[int, int]
    protocol: int
    """0 is any."""


def classbench(name: str) -> list[Row]:
    rows = []
    for line in public(f"classbench/{name}").read_text().splitlines():
        src, dst, src_ports, dst_ports, protocol, *_ = line.lstrip("@").split("\t")
        number = int(protocol.split("/")[0], 16)
        ports = [
            tuple(map(int, text.split(":"))) if number in (6, 17) else ALL_PORTS for text in (src_ports, dst_ports)
        ]
        rows.append(Row(IPv4Network(src, False), IPv4Network(dst, False), *ports, number))
    return rows


def listed(name: str) -> list[Row]:
    """A list of 100k is ten of 10k, each moved to other addresses, and merged so that broad rules stay late."""
    if not name.endswith("100k"):
        return classbench(name)
    rng = random.Random(0)
    shifts = [rng.getrandbits(32) for _ in range(10)]

    def moved(block: IPv4Network, shift: int) -> IPv4Network:
        return IPv4Network((int(block.network_address) ^ shift, block.prefixlen), False)

    rows = classbench(name.replace("100k", "10k"))
    return list(dict.fromkeys(r._replace(src=moved(r.src, s), dst=moved(r.dst, s)) for r in rows for s in shifts))


def _ports(row: Row, form: Callable[[int, int, int], str]) -> list[str]:
    return [
        "" if ports == ALL_PORTS else form(side, *ports) for side, ports in enumerate((row.src_ports, row.dst_ports))
    ]


def table(rows: list[Row]) -> Iterable[str]:
    for index, row in enumerate(rows):
        src, dst = (text or "any" for text in _ports(row, lambda _, low, high: f"{low}-{high}"))
        yield f"{row.protocol or 'any'} {row.src} {src} {row.dst} {dst} {('accept', 'deny')[index % 2]}"


def iptables(rows: list[Row]) -> Iterable[str]:
    yield from ("*filter", ":FORWARD DROP [0:0]")
    for index, row in enumerate(rows):
        ports = "".join(_ports(row, lambda side, low, high: f" --{'sd'[side]}port {low}:{high}"))
        protocol = f" -p {NAMES.get(row.protocol, row.protocol)}" if row.protocol else ""
        yield f"-A FORWARD -s {row.src} -d {row.dst}{protocol}{ports} -j {('ACCEPT', 'DROP')[index % 2]}"
    yield "COMMIT"


def nftables(rows: list[Row]) -> Iterable[str]:
    yield from ("table ip filter {", "chain forward {", "type filter hook forward priority 0; policy drop;")
    for index, row in enumerate(rows):
        name = NAMES.get(row.protocol)
        ports = "".join(_ports(row, lambda side, low, high: f" {name} {'sd'[side]}port {low}-{high}"))  # noqa: B023
        protocol = f" ip protocol {row.protocol}" if row.protocol else ""
        yield f"ip saddr {row.src} ip daddr {row.dst}{protocol}{ports} {('accept', 'drop')[index % 2]}"
    yield from "}}"


def cisco(rows: list[Row]) -> Iterable[str]:
    yield "ip access-list extended BENCH"
    for index, row in enumerate(rows):
        ports = _ports(row, lambda _, low, high: f" range {low} {high}")
        src, dst = (f"{b.network_address} {b.hostmask}{p}" for b, p in zip((row.src, row.dst), ports, strict=True))
        yield f" {('permit', 'deny')[index % 2]} {NAMES.get(row.protocol, row.protocol)} {src} {dst}"


def juniper(rows: list[Row]) -> Iterable[str]:
    for index, row in enumerate(rows):
        term = f"set firewall family inet filter bench term t{index}"
        ports = _ports(row, lambda side, low, high: f"{('source', 'destination')[side]}-port {low}-{high}")
        protocol = f"protocol {row.protocol}" if row.protocol else ""
        tests = f"source-address {row.src}", f"destination-address {row.dst}", protocol, *ports
        yield from (f"{term} from {test}" for test in tests if test)
        yield f"{term} then {('accept', 'discard')[index % 2]}"


def flows(rows: list[Row]) -> Iterable[str]:
    """OpenFlow has no ranges, so each is cut down to its first port."""
    for index, row in enumerate(rows):
        ports = "".join(_ports(row, lambda side, low, _: f",tp_{('src', 'dst')[side]}={low}"))
        protocol = f",nw_proto={row.protocol}" if row.protocol else ""
        match = f"priority={65535 - index * 65535 // len(rows)},ip{protocol},nw_src={row.src},nw_dst={row.dst}{ports}"
        yield f"{match} actions={('output:1', 'drop')[index % 2]}"


def prefixes(count: int) -> Iterable[str]:
    rng = random.Random(0)
    blocks = {IPv4Network((rng.getrandbits(32), rng.choice((16, 20, 22, 24, 24, 24))), False): 0 for _ in range(count)}
    return (f"priority={b.prefixlen},ip,nw_dst={b} actions=output:{rng.randrange(1, 17)}" for b in blocks)


def _chain(rule: Callable[[random.Random, int], str], count: int = 10_000, chains: int = 0) -> list[str]:
    rng = random.Random(0)
    declared = [f"-N c{index}" for index in range(chains)]
    return ["-P INPUT DROP", *declared, *(f"-A {rule(rng, i)} -j {('ACCEPT', 'DROP')[i % 2]}" for i in range(count))]


def _address(rng: random.Random) -> IPv4Address:
    return IPv4Address(rng.getrandbits(32))


def _deep() -> list[str]:
    jumps = [f"-A {f'c{i - 1}' if i else 'INPUT'} ! -s 10.{i}.0.0/16 -j c{i}" for i in range(50)]
    return [*_chain(lambda rng, i: f"c{i // 200} -d {_address(rng)}", chains=50), *jumps]


def _big_set() -> list[str]:
    rng = random.Random(0)
    members = ", ".join(str(_address(rng)) for _ in range(50_000))
    rules = [f"ip saddr {_address(rng)} tcp dport {port} accept" for port in range(1, 1001)]
    base = "chain input { type filter hook input priority 0; policy drop;"
    return [
        "table ip t {",
        f"set bad {{ type ipv4_addr; elements = {{ {members} }} }}",
        base,
        "ip saddr @bad drop",
        *rules,
        *"}}",
    ]


STRAINS: dict[str, Callable[[], Iterable[str]]] = {
    "IPv6": lambda: _chain(lambda rng, _: f"INPUT -s {IPv6Address(0x2001 << 112 | rng.getrandbits(32) << 80)}/48"),
    "negation": lambda: _chain(lambda rng, i: f"INPUT ! -s {_address(rng)}/8 -p tcp --dport {rng.randrange(65536)}"),
    "masks": lambda: _chain(lambda rng, _: f"INPUT -s {_address(rng)}/15.255.0.255"),
    "chains 50 deep": _deep,
    "a set of 50,000": _big_set,
}


def _write(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("\n".join(lines) + "\n")
    return path


def _checking(
    name: str, target: float, lines: Callable[[], Iterable[str]], *options: str, dead: int | None = None
) -> Case:
    def verify(output: str) -> bool:
        report = json.loads(output)
        return report["complete"] and dead in (None, len(report["findings"]))

    return Case(
        name, target, lambda f: [PPL_COMPILE, _write(f / "rules", lines()), "--format", "json", *options], verify
    )


def _diff(folder: Path) -> list[str | Path]:
    rows = listed("fw1_10k")
    changed = [row._replace(dst=row.dst.supernet()) if index % 500 == 1 else row for index, row in enumerate(rows)]
    files = _write(folder / "old", table(rows)), _write(folder / "new", table(changed))
    return [PPL_COMPILE, "diff", *files, "--format", "json"]


_SHADE_CHECK = """
import json, logging, sys
from aerleon.lib import naming, policy
logging.basicConfig(stream=sys.stdout)
names = naming.Naming()
names.ParseDefinitionsObject(json.load(open("names.json")), "names")
policy.ParsePolicy(open("rules.pol").read(), names, optimize=False, shade_check=True)
print("done")
"""


def _aerleon(name: str, folder: Path) -> list[str | Path]:
    import_module("aerleon")
    networks, services, terms = {}, {}, ["header { target:: juniper bench }"]
    for index, row in enumerate(listed(name)):
        tests = [f"protocol:: {NAMES.get(row.protocol, row.protocol)}"] if row.protocol else []
        for side, block, ports in ("source", row.src, row.src_ports), ("destination", row.dst, row.dst_ports):
            token = f"{side.upper()}{index}"
            networks[token] = {"values": [{"address": str(block)}]}
            tests.append(f"{side}-address:: {token}")
            if ports != ALL_PORTS:
                services[token] = [{"protocol": NAMES[row.protocol], "port": "{}-{}".format(*ports)}]
                tests.append(f"{side}-port:: {token}")
        terms.append(f"term t{index} {{ {' '.join(tests)} action:: {('accept', 'deny')[index % 2]} }}")
    _write(folder / "rules.pol", terms)
    _write(folder / "names.json", [json.dumps({"networks": networks, "services": services})])
    return [sys.executable, "-c", _SHADE_CHECK]


def _cases() -> Iterable[Case]:
    known = {"acl1_1k": 22, "fw1_1k": 13}
    for size, target in ("1k", 0.3), ("10k", 1.5), ("100k", 15):
        for name in f"acl1_{size}", f"fw1_{size}":
            for write in (table, iptables, nftables, cisco, juniper, flows) if name[0] == "f" else (table,):

                def lines(write=write, name=name):
                    return write(listed(name))

                dead = None if write is flows else known.get(name)
                yield _checking(f"Dead rules, {name} as {write.__name__}", target, lines, *DEAD, dead=dead)
                if write is table:
                    yield _checking(f"All rule checks, {name}", 2 * target, lines)
            if name in known:
                yield Case(f"Peer: Aerleon's shade check, {name}", None, lambda f, name=name: _aerleon(name, f))
    for strain, strained in STRAINS.items():
        yield _checking(f"All rule checks, {strain}", 3, strained)
    for count in 5_000, 50_000:
        yield _checking(f"All rule checks, {count:,} prefix flows", 3 * count / 10_000, lambda n=count: prefixes(n))
    yield _checking("All rule checks, tum-2013.save", 2, lambda: [public("iptables-save/tum-2013.save").read_text()])
    yield Case("diff of fw1_10k with 20 rules changed", 3, _diff, lambda output: json.loads(output)["changes"])


CASES = list(_cases())
