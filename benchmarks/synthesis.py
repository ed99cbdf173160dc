"""Synthesis of firewalls for networks like those of VEREFOO's papers, and of flow tables for a large network."""

import json
from collections.abc import Callable
from itertools import product
from pathlib import Path
from random import Random

from benchmarks.harness import PPL_COMPILE, Case, public


def verefoo_network(scale: int, seed: int = 1) -> str:
    """Per unit of scale: 30 requirements, 140 hosts, 25 NATs and 25 places for firewalls, in a tree.

    Each site is a forwarder behind a place. Its clients are behind its NAT, and its servers beside it. Half of the
    requirements isolate. Each joins a client and a server of different sites, and no two name the same site and server,
    as no place could tell those clients apart.
    """
    rng, sites = Random(seed), 25 * scale
    kinds: dict[str, str] = {}
    links: list[tuple[str, str]] = []
    inside: dict[str, list[str]] = {}
    clients, servers = [], []

    def add(name: str, kind: str, parent: str | None) -> str:
        kinds[name] = kind
        links.extend([(name, parent)] if parent else [])
        return name

    cores = [add("30.0.0.0", "FORWARDER", None)]
    for number in range(1, 3 * scale):
        cores.append(add(f"30.0.0.{number}", "FORWARDER", rng.choice(cores)))
    for site in range(sites):
        forwarder = add(f"31.0.{site}.1", "FORWARDER", add(f"1.0.{site}.1", "", rng.choice(cores)))
        inside[add(f"40.0.{site}.1", "NAT", forwarder)] = []
    for number in range(140 * scale):
        site, host = number % sites, number // sites + 1
        if host % 2:
            clients.append((site, add(f"10.{site}.{host}.-1", "WEBCLIENT", f"40.0.{site}.1")))
            inside[f"40.0.{site}.1"].append(clients[-1][1])
        else:
            servers.append((site, add(f"130.{site}.0.{host}", "WEBSERVER", f"31.0.{site}.1")))
    requirements: dict[tuple[int, str], str] = {}
    while len(requirements) < 30 * scale:
        (site, client), (other, server) = rng.choice(clients), rng.choice(servers)
        kind = "Isolation" if len(requirements) % 2 else "Reachability"
        service = rng.choice(("", 'lv4proto="TCP"', 'lv4proto="UDP"', 'lv4proto="TCP" dst_port="443"'))
        if site != other:
            text = f'<Property graph="0" name="{kind}Property" src="{client}" dst="{server}" {service}/>'
            requirements.setdefault((site, server), text)
    neighbours: dict[str, list[str]] = {name: [] for name in kinds}
    for one, other_end in links:
        neighbours[one].append(other_end)
        neighbours[other_end].append(one)
    lines = ['<NFV><graphs><graph id="0">']
    for name, kind in kinds.items():
        lines.append(f'<node name="{name}"' + (f' functional_type="{kind}">' if kind else ">"))
        lines += (f'<neighbour name="{other_end}"/>' for other_end in neighbours[name])
        if name in inside:
            sources = "".join(f"<source>{source}</source>" for source in inside[name])
            lines.append(f'<configuration name="nat"><nat>{sources}</nat></configuration>')
        lines.append("</node>")
    return "\n".join(
        [*lines, "</graph></graphs><PropertyDefinition>", *requirements.values(), "</PropertyDefinition></NFV>"]
    )


def switched_network(nodes: int, policies: int, seed: int = 1) -> str:
    """A mesh with a host at each node. Most policies demand a route, and the rest deny or steer other services."""
    rng = Random(seed)
    lines = [f"define host h{n} 10.{n // 250}.{n % 250}.0/24 at s{n};" for n in range(nodes)]
    pairs = [(n, (n + 1) % nodes) for n in range(nodes)] + [
        tuple(rng.sample(range(nodes), 2)) for _ in range(nodes // 2)
    ]
    lines += (f"define link <s{a}, s{b}> bandwidth 1 Gbps;" for a, b in pairs)
    for number in range(policies):
        a, b, c = rng.sample(range(nodes), 3)
        port = rng.choice((22, 53, 80, 443, 5004))
        paths, traffic, action = rng.choices(
            [
                (f"<h{a}, *, h{b}>", f"protocol == tcp, dst_port == {port}", "permit"),
                (f"<h{a}, *, h{b}>", f"protocol == udp, dst_port == {port}", "bandwidth := 100 Mbps"),
                (f"<h{a}, *, h{b}>", f"protocol == tcp, dst_port == {port}", f"permit, waypoint(s{c})"),
                (f"<h{a}, *, h{b}>", "protocol == tcp, dst_port in 6000..6063", "deny"),
            ],
            (6, 1, 1, 2),
        )[0]
        lines.append(f"p{number} ops {{{paths}}} {{{traffic}}} {{*}} {{{action}}}")
    return "\n".join(lines) + "\n"


def one_firewall(policies: int, seed: int = 1) -> str:
    """All traffic passes one place, and the verdicts are random, so few of them can share a rule."""
    rng, hosts = Random(seed), range(2 * int(policies**0.5))
    lines = ["define node l, f, r; define link <l, f>; define link <f, r>; define checkpoint f;"]
    lines += (f"define host c{n} 10.0.{n}.0/24 at l; define host s{n} 10.1.{n}.0/24 at r;" for n in hosts)
    for number, (a, b, port) in enumerate(rng.sample(list(product(hosts, hosts, (22, 80, 443))), policies)):
        action = rng.choice(("permit", "deny"))
        lines.append(f"p{number} ops {{<c{a}, *, s{b}>}} {{protocol == tcp, dst_port == {port}}} {{*}} {{{action}}}")
    return "\n".join(lines) + "\n"


def _case(name: str, target: float | None, kind: str, file: str, text: Callable[[], str], key: str) -> Case:
    def prepare(folder: Path) -> list[str]:
        (folder / file).write_text(text())
        return [PPL_COMPILE, "synth", file, "--target", kind, "--out", "out", "--force", "--format", "json"]

    return Case(name, target, prepare, lambda output: json.loads(output)[key])


CASES = [
    _case(
        "synth VEREFOO's demo",
        None,
        "iptables",
        "in.xml",
        lambda: public("verefoo-xml/demo_input.xml").read_text(),
        "optimal",
    ),
    _case("synth 30 requirements, 140 hosts", 2, "iptables", "in.xml", lambda: verefoo_network(1), "optimal"),
    _case("synth 300 requirements, 1,400 hosts", 60, "iptables", "in.xml", lambda: verefoo_network(10), "optimal"),
    _case(
        "synth 1,000 policies, 300 switches",
        10,
        "openflow",
        "in.ppl",
        lambda: switched_network(300, 1000),
        "satisfiable",
    ),
    _case("synth 40 policies at one firewall", None, "iptables", "in.ppl", lambda: one_firewall(40), "satisfiable"),
    _case("synth 400 policies at one firewall", None, "iptables", "in.ppl", lambda: one_firewall(400), "satisfiable"),
]
