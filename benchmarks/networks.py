"""The data plane: both backbones, and seeded networks with planted faults."""

import json
from collections import Counter
from collections.abc import Callable
from ipaddress import collapse_addresses, ip_network
from pathlib import Path
from random import Random

from benchmarks.harness import PPL_COMPILE, Case, public


def on(network: Callable[[Path], Path], *arguments: str, command: str = "check") -> Callable[[Path], list[str | Path]]:
    return lambda folder: [PPL_COMPILE, command, network(folder), "--format", "json", *arguments]


def backbone(name: str) -> Callable[[Path], Path]:
    return lambda _: public(f"networks/{name}/network.ppl")


def known_loops(name: str) -> Callable[[str], bool]:
    def verify(output: str) -> bool:
        loops = (finding for finding in json.loads(output)["findings"] if finding["code"] == "loop")
        prefixes = collapse_addresses(ip_network(prefix) for loop in loops for prefix in loop["destinations"])
        return list(map(str, prefixes)) == public(f"networks/{name}/looping.txt").read_text().split()

    return verify


def exactly(**counts: int) -> Callable[[str], bool]:
    """The errors and warnings, by code."""

    def verify(output: str) -> bool:
        report = json.loads(output)
        found = Counter(f["code"].replace("-", "_") for f in report["findings"] if f["severity"] != "note")
        return report["complete"] and found == counts

    return verify


def written(folder: Path, lines: list[str]) -> Path:
    (folder / "network.ppl").write_text("\n".join(lines) + "\n")
    return folder / "network.ppl"


def fat_tree(k: int) -> Callable[[Path], Path]:
    """5k²/4 switches with equal-cost uplinks. Each edge switch translates its hosts' sources, and a virtual address.

    Planted: a bypass by way of one virtual address, a loop for one stray prefix, and a black hole for another.
    """

    def write(folder: Path) -> Path:
        half, lines = k // 2, []
        up = "group_id=1,type=select," + ",".join(f"bucket=output:{half + n + 1}" for n in range(half))

        def switch(name: str, flows: list[str]) -> None:
            lines.extend([f"define flows {name} {{", *flows, "};"])

        for pod in range(k):
            for n in range(half):
                edge, flows = f"e{pod}_{n}", [up]
                for host in range(1, half + 1):
                    own, outer = f"10.{pod}.{n}.{host}", f"10.{pod}.{n}.{100 + host}"
                    lines.append(f"define host h{pod}_{n}_{host} {own} at {edge}:{host};")
                    lines.append(f"define link <{edge}:{half + host}, a{pod}_{host - 1}:{n + 1}>;")
                    lines.append(f"define link <a{pod}_{n}:{half + host}, c{n}_{host}:{pod + 1}>;")
                    flows += [
                        f"priority=30,ip,nw_dst={own} actions=output:{host}",
                        f"priority=30,ip,nw_dst={outer} actions=mod_nw_dst:{own},output:{host}",
                        f"priority=10,ip,in_port={host},nw_src={own} actions=mod_nw_src:{outer},group:1",
                    ]
                switch(
                    edge, [*flows, f"priority=20,ip,nw_dst=10.{pod}.{n}.0/24 actions=drop", "priority=0 actions=drop"]
                )
                flows = [f"priority=30,ip,nw_dst=10.{pod}.{e}.0/24 actions=output:{e + 1}" for e in range(half)]
                flows += [f"priority=20,ip,nw_dst=10.{pod}.0.0/16 actions=drop", "priority=10,ip actions=group:1"]
                if (pod, n) == (1, 0):
                    flows.append(f"priority=40,ip,in_port={half + 1},nw_dst=10.1.99.0/24 actions=in_port")
                switch(f"a{pod}_{n}", [up, *flows])
        for n in range(half):
            for m in range(1, half + 1):
                flows = [f"priority=10,ip,nw_dst=10.{pod}.0.0/16 actions=output:{pod + 1}" for pod in range(k)]
                if (n, m) == (0, 1):
                    flows.append("priority=20,ip,in_port=2,nw_dst=10.1.99.0/24 actions=in_port")
                    flows.append("priority=20,ip,in_port=1,nw_dst=10.99.0.0/16 actions=output:99")
                    lines += ["define link <c0_1:99, stray:1>;", "define flows stray { arp actions=drop };"]
                switch(f"c{n}_{m}", [*flows, "priority=0 actions=drop"])
        lines += ["define firewall campus {", "any 10.0.0.1 any 10.1.0.1 any deny", "default accept", "};"]
        return written(folder, lines)

    return write


def enterprise(branches: int) -> Callable[[Path], Path]:
    """Each branch has four clients behind a NAT, four servers, a firewall of 60 rules, and two requirements.

    Planted: two firewalls break a demand, and one a deny.
    """

    def write(folder: Path) -> Path:
        rng, lines = Random(1), ["define node core;"]
        for n in range(branches):
            inside, outside = f"10.{n >> 8}.{n & 255}", f"20.{n >> 8}.{n & 255}"
            other = (n + 1) % branches
            lines += [f"define node nat{n};", f"define link <nat{n}, fw{n}>;", f"define link <fw{n}, core>;"]
            lines += [f"define host c{n}_{h} {inside}.{h} at nat{n};" for h in range(1, 5)]
            lines += [f"define host s{n}_{h} {outside}.{h} at fw{n};" for h in range(1, 5)]
            lines += [f"define nat nat{n} source {inside}.0/24 to {outside}.200;", f"define firewall f{n} {{"]
            lines.append(f"tcp any any {outside}.1 {'443' if n in (3, 7) else '23'} deny")
            lines.append(f"tcp any any {outside}.2 {'23' if n == 5 else '22'} deny")
            for port in rng.sample(range(1000, 60000), 58):
                far = rng.randrange(branches)
                lines.append(f"tcp 20.{far >> 8}.{far & 255}.200 any {outside}.{rng.randint(1, 4)} {port} deny")
            lines += ["default accept", f"}} at fw{n};"]
            lines.append(f"web{n} ops {{<c{n}_1,*,s{other}_1>}} {{protocol == tcp, port == 443}} {{*}} {{permit}}")
            lines.append(f"ssh{n} sec {{<c{n}_2,*,s{other}_2>}} {{protocol == tcp, port == 22}} {{*}} {{deny}}")
        return written(folder, lines)

    return write


def sliced_stanford(slices: int) -> Callable[[Path], Path]:
    """Each slice is a VLAN on four devices. Planted: one overlap, and a switch whose rewrite leaks."""

    def write(folder: Path) -> Path:
        rng, source = Random(1), public("networks/stanford/network.ppl")
        nodes = sorted(path.stem for path in source.parent.glob("*.flows"))
        lines = [f'include "{source}";', "define flows rogue { in_port=1,dl_vlan=1 actions=mod_vlan_vid:2,output:2 };"]
        lines += ["define link <rogue:2, bbra:extra>;", "define slice twin {rogue:1} {vlan == 1, dst_port == 80};"]
        for n in range(1, slices + 1):
            places = rng.sample(nodes, 4) + ["rogue"] * (n < 3)
            lines.append(f"define slice s{n} {{{', '.join(places)}}} {{vlan == {n}}};")
        return written(folder, lines)

    return write


def with_lines(network: Callable[[Path], Path], *lines: str) -> Callable[[Path], Path]:
    return lambda folder: written(folder, [network(folder).read_text(), *lines])


def tum_gateway(folder: Path) -> Path:
    """A real firewall of thousands of rules, on links that name no interface."""
    hosts = "define node r; define host a 10.0.0.1 at r; define host b 131.159.14.2 at r;"
    firewall = f'define firewall s from "{public("iptables-save/tum-2013.save")}" at r;'
    return written(folder, [hosts, firewall, "telnet sec {<a,*,b>} {protocol == tcp, port == 23} {*} {deny}"])


def reaches_some(output: str) -> bool:
    return any(json.loads(output)["reaches"].values())


def has_flows(output: str) -> bool:
    return bool(json.loads(output)["flows"])


STANFORD, INTERNET2 = backbone("stanford"), backbone("internet2")
TREE_FAULTS = exactly(bypass=1, loop=1, black_hole=1)
SLICE_CODES = "--select", "slice-overlap,slice-leak"
SLICE_FAULTS = exactly(slice_overlap=1, slice_leak=2)
POLICIES = "--select", "policy-violation"
ALL_HOSTS = "web ops {<hosts,*,hosts>} {protocol == tcp, port == 80} {*} {permit}"
CASES = [
    Case("Stanford, loops", 0.45, on(STANFORD, "--select", "loop"), known_loops("stanford")),
    Case("Stanford, every default check", 0.9, on(STANFORD), known_loops("stanford")),
    Case("Stanford, all pairs", 0.45, on(STANFORD, "--all-pairs", command="query"), reaches_some),
    Case(
        "Stanford, loops with SAT", None, on(STANFORD, "--select", "loop", "--engine", "sat"), known_loops("stanford")
    ),
    Case("Stanford, loops with Z3", None, on(STANFORD, "--select", "loop", "--engine", "z3"), known_loops("stanford")),
    Case("Internet2, loops", 2, on(INTERNET2, "--select", "loop"), known_loops("internet2")),
    Case("Internet2, every default check", 2.5, on(INTERNET2), exactly(loop=10, black_hole=26)),
    Case("Internet2, all pairs", 2.5, on(INTERNET2, "--all-pairs", command="query"), reaches_some),
    Case("500 slices on Stanford", 5, on(sliced_stanford(500), *SLICE_CODES), SLICE_FAULTS),
    Case("4,000 slices on Stanford", None, on(sliced_stanford(4000), *SLICE_CODES), SLICE_FAULTS),
    Case("Fat tree of 320 switches with rewrites", 5, on(fat_tree(16)), TREE_FAULTS),
    Case(
        "300 requirements, 1,200 hosts, 150 NATs, 150 firewalls",
        3,
        on(enterprise(150), *POLICIES),
        exactly(policy_violation=3),
    ),
    Case(
        "The same network: flows between two hosts",
        3,
        on(enterprise(150), "--from", "c0_1", "--to", "s9_1", command="query"),
        has_flows,
    ),
    Case(
        "Ten times that network and its requirements", 30, on(enterprise(1500), *POLICIES), exactly(policy_violation=3)
    ),
    Case(
        "16,256 demands among 128 hosts of a fat tree",
        None,
        on(with_lines(fat_tree(8), ALL_HOSTS), *POLICIES),
        exactly(),
    ),
    Case("A policy across tum-2013.save", None, on(tum_gateway, *POLICIES), exactly()),
]
