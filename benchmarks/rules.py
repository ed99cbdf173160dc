"""Dead rules, all rule checks and diff, on ClassBench lists in each format and on lists that strain one feature."""

import json
import random
import sys
from collections.abc import Callable, Iterable
from functools import partial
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


def docker(ports: int = 2_500) -> list[str]:
    """Published ports on twenty bridges, with the rules that Docker writes for each."""
    nat = ["-A PREROUTING -m addrtype --dst-type LOCAL -j DOCKER"]
    forward = []
    for net in range(16, 36):
        nat += f"-A POSTROUTING -s 172.{net}.0.0/16 ! -o br{net} -j MASQUERADE", f"-A DOCKER -i br{net} -j RETURN"
        forward += f"-A FORWARD -o br{net} -m state --state ESTABLISHED -j ACCEPT", f"-A FORWARD -o br{net} -j DOCKER"
        forward += (f"-A FORWARD -i br{net} -j ACCEPT",)
    for index in range(ports):
        net = 16 + index * 20 // ports
        host, web = IPv4Address(f"172.{net}.0.2") + index, "-p tcp --dport 80"
        nat += (f"-A DOCKER ! -i br{net} -p tcp --dport {10_000 + index} -j DNAT --to-destination {host}:80",)
        nat += (f"-A POSTROUTING -s {host} -d {host} {web} -j MASQUERADE",)
        forward += (f"-A DOCKER -d {host} ! -i br{net} -o br{net} {web} -j ACCEPT",)
    declared = ":INPUT DROP", ":FORWARD DROP", ":DOCKER -"
    return ["*nat", ":DOCKER -", *nat, "COMMIT", "*filter", *declared, *forward, "COMMIT"]


def forwards(count: int = 3_333) -> list[str]:
    """Each server has its DNAT, its SNAT and its hole in the filter."""
    ends = [(IPv4Address("198.18.0.0") + index, IPv4Address("10.1.0.0") + index) for index in range(count)]
    return [
        "*nat",
        *(f"-A PREROUTING -d {outer} -p tcp --dport 443 -j DNAT --to-destination {own}:8443" for outer, own in ends),
        *(f"-A POSTROUTING -s {own} -o eth0 -j SNAT --to-source {outer}" for outer, own in ends),
        *("COMMIT", "*filter", ":FORWARD DROP"),
        *(f"-A FORWARD -d {own} -p tcp --dport 8443 -j ACCEPT" for _, own in ends),
        "COMMIT",
    ]


def _marks(workloads: int = 450) -> Iterable[str]:
    """As Calico does it: a rule that allows a packet marks it, and the next returns what is marked."""
    rng, mark = random.Random(0), "0x10000/0x10000"
    yield "-P FORWARD DROP"
    for index in range(workloads):
        yield from (
            f"-N w{index}",
            f"-A FORWARD -o cali{index} -j w{index}",
            f"-A w{index} -j MARK --set-xmark 0/0x10000",
        )
        for port in range(80, 90):
            yield f"-A w{index} -s {_address(rng)} -p tcp --dport {port} -j MARK --set-xmark {mark}"
            yield f"-A w{index} -m mark --mark {mark} -j RETURN"
        yield f"-A w{index} -j DROP"
    yield f"-A FORWARD -m mark --mark {mark} -j ACCEPT"


def _jails() -> Iterable[str]:
    rng = random.Random(0)
    yield from ("-P INPUT DROP", "-A INPUT -m state --state ESTABLISHED -j ACCEPT")
    for jail in range(20):
        yield from (f"-N f2b{jail}", f"-A INPUT -p tcp -m multiport --dports 80,443,{1000 + jail} -j f2b{jail}")
        yield from (f"-A f2b{jail} -s {_address(rng)} -j REJECT" for _ in range(500))
    yield "-A INPUT -p tcp --dport 1:2000 -j ACCEPT"


def _without_destinations() -> Iterable[str]:
    """As in a network ACL of AWS. Most of these rules are dead."""
    anywhere = IPv4Network("0.0.0.0/0")
    return table([row._replace(dst=anywhere, src_ports=ALL_PORTS) for row in listed("fw1_10k")])


STRAINS: dict[str, Callable[[], Iterable[str]]] = {
    "IPv6": lambda: _chain(lambda rng, _: f"INPUT -s {IPv6Address(0x2001 << 112 | rng.getrandbits(32) << 80)}/48"),
    "negation": lambda: _chain(lambda rng, i: f"INPUT ! -s {_address(rng)}/8 -p tcp --dport {rng.randrange(65536)}"),
    "masks": lambda: _chain(lambda rng, _: f"INPUT -s {_address(rng)}/15.255.0.255"),
    "chains 50 deep": _deep,
    "a set of 50,000": _big_set,
    "3,333 port forwards": forwards,
    "marks in 450 chains": _marks,
    "20 jails of 500 bans": _jails,
    "Docker with 2,500 published ports": docker,
    "fw1_10k without destinations": _without_destinations,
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


def _changed() -> Iterable[Iterable[str]]:
    rows = listed("fw1_10k")
    return table(rows), table(
        [row._replace(dst=row.dst.supernet()) if i % 500 == 1 else row for i, row in enumerate(rows)]
    )


DIFFS: dict[str, tuple[float | None, Callable[[], Iterable[Iterable[str]]]]] = {
    "fw1_10k with 20 rules changed": (3, _changed),
    "fw1_10k as iptables and as nftables": (3, lambda: (iptables(listed("fw1_10k")), nftables(listed("fw1_10k")))),
    "333 port forwards with one more": (3, lambda: (forwards(333), forwards(334))),
    "Docker with 250 published ports, and one withdrawn": (
        3,
        lambda: (docker(250), [line for line in docker(250) if "172.16.0.2" not in line]),
    ),
}


def _diff(sides: Callable[[], Iterable[Iterable[str]]], folder: Path) -> list[str | Path]:
    files = [_write(folder / name, lines) for name, lines in zip(("old", "new"), sides(), strict=True)]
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
    for name, (target, sides) in DIFFS.items():
        yield Case(f"diff of {name}", target, partial(_diff, sides), lambda output: json.loads(output)["complete"])


CASES = list(_cases())
