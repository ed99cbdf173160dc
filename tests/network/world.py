"""Seeded small networks, and a brute-force simulator of them that shares no code with the product."""

import itertools
from dataclasses import dataclass, field, replace
from random import Random
from typing import NamedTuple

HOSTS = {"A": "10.0.0.1", "B": "10.0.0.2", "C": "10.0.0.3"}
ADDRESSES = [*HOSTS.values(), "10.0.0.9", "203.0.113.1"]
NAMED = ADDRESSES[:-1]
PORTS = [22, 80, 443]


class Packet(NamedTuple):
    src: str
    dst: str
    port: int


PACKETS = [Packet(*values) for values in itertools.product(ADDRESSES, ADDRESSES, PORTS)]


class Flow(NamedTuple):
    match: dict
    actions: list


class Walk(NamedTuple):
    """`hops` are (switch, in port, packet as it arrives). `end` is a host or `switch:port`."""

    outcome: str
    hops: tuple
    end: str
    packet: Packet


@dataclass
class World:
    switches: list
    wires: dict
    flows: dict
    denied: list = field(default_factory=list)
    policies: str = ""

    @property
    def entrances(self):
        return {**{host: self.wires[host] for host in HOSTS}, "s0:9": ("s0", 9)}

    def text(self):
        lines = [f"define host {h} {address} at {self.wires[h][0]}:{self.wires[h][1]};" for h, address in HOSTS.items()]
        links = {tuple(sorted((a, b))) for a, b in self.wires.items() if a not in HOSTS and b not in HOSTS}
        lines += [f"define link <{a[0]}:{a[1]}, {b[0]}:{b[1]}>;" for a, b in sorted(links)]
        for name in self.switches:
            lines += [f"define ports {name} {{{', '.join(map(str, self.ports(name)))}}};", f"define flows {name} {{"]
            for index, (match, actions) in enumerate(self.flows[name]):
                words = [_ACTIONS[kind].format(value) for kind, value in actions if kind != "choose"]
                for kind, ports in actions:
                    if kind == "choose":
                        buckets = ",".join(f"bucket=output:{port}" for port in ports)
                        lines.append(f"group_id={index + 1},type=select,{buckets}")
                        words.append(f"group:{index + 1}")
                tests = "".join(f",{_MATCHES[key]}={value}" for key, value in match.items())
                lines.append(f"priority={100 - index},tcp{tests} actions={','.join(words) or 'drop'}")
            lines.append("};")
        rules = "".join(f"tcp {src} any {dst} {port} deny\n" for src, dst, port in self.denied)
        lines += [f"define firewall fw {{\n{rules}default accept\n}};"] * bool(rules)
        return "\n".join([*lines, self.policies, ""])

    def ports(self, switch):
        return sorted(end[1] for end in self.wires if end[0] == switch and end not in HOSTS) + [9] * (switch == "s0")

    def choices(self, switch, in_port, packet):
        """For each choice, the copies as (port, packet); None where no flow matches."""
        fields = packet._asdict() | {"in_port": in_port}
        flow = next((flow for flow in self.flows[switch] if flow.match.items() <= fields.items()), None)
        if flow is None:
            return None
        choices = [[]]
        for kind, value in flow.actions:
            if kind in Packet._fields:
                packet = packet._replace(**{kind: value})
                continue
            options = {"output": [[value]], "flood": [self.ports(switch)], "back": [[in_port]]}.get(kind)
            options = options or [[port] for port in value]
            choices = [
                [*copies, *((port, packet) for port in ports if port != in_port or kind == "back")]
                for copies in choices
                for ports in options
            ]
        return choices

    def tree(self, switch, in_port, packet, hops=()):
        """For each choice, a list of finished walks and of further trees."""
        here = (*hops, (switch, in_port, packet))
        if here[-1] in hops:
            return [[Walk("loop", here, "", packet)]]
        choices = self.choices(switch, in_port, packet)
        if choices is None:
            return [[Walk("black-hole", here, "", packet)]]

        def onward(port, packet):
            far = self.wires.get((switch, port), f"{switch}:{port}")
            return Walk("delivered", here, far, packet) if isinstance(far, str) else self.tree(*far, packet, here)

        return [[onward(*copy) for copy in copies] or [Walk("dropped", here, "", packet)] for copies in choices]

    def sent(self):
        """Each start, packet and tree."""
        for start, place in self.entrances.items():
            for packet in PACKETS:
                yield start, packet, self.tree(*place, packet)


_MATCHES = {"src": "nw_src", "dst": "nw_dst", "port": "tp_dst", "in_port": "in_port"}
_ACTIONS = {
    "src": "mod_nw_src:{}",
    "dst": "mod_nw_dst:{}",
    "port": "mod_tp_dst:{}",
    "output": "output:{}",
    "flood": "flood",
    "back": "in_port",
}


def walks(tree):
    for copies in tree:
        for copy in copies:
            yield from [copy] if isinstance(copy, Walk) else walks(copy)


def certain(tree, good):
    return all(any(good(c) if isinstance(c, Walk) else certain(c, good) for c in copies) for copies in tree)


def is_genuine(start, packet):
    return HOSTS.get(start, packet.src) == packet.src and HOSTS.get(start) != packet.dst


def random_world(seed):
    """Small enough to walk in full: a flood among rewrites can make millions of walks."""
    rng = Random(seed)
    switches = [f"s{index}" for index in range(rng.randint(2, 4))]
    counters = {name: itertools.count(1) for name in switches}
    wires = {}
    pairs = [(name, rng.choice(switches[:index])) for index, name in enumerate(switches) if index]
    for pair in pairs + [rng.sample(switches, 2)] * (rng.random() < 0.8):
        one, other = ((name, next(counters[name])) for name in pair)
        wires |= {one: other, other: one}
    for host in HOSTS:
        name = rng.choice(switches)
        wires[host] = (name, next(counters[name]))
        wires[wires[host]] = host
    world = World(switches, wires, {})
    world.flows = {name: [random_flow(rng, world, name) for _ in range(rng.randint(2, 5))] for name in switches}
    world.denied = [(rng.choice(NAMED), rng.choice(NAMED), rng.choice([22, "any"])) for _ in range(2)]
    return world


def random_flow(rng, world, switch):
    ports = world.ports(switch)
    values = {"src": NAMED, "dst": NAMED, "port": PORTS[:-1], "in_port": ports}
    match = {key: rng.choice(values[key]) for key in values if rng.random() < (0.5 if key == "dst" else 0.15)}
    actions = [(key, rng.choice(values[key])) for key in Packet._fields if rng.random() < 0.12]
    kind = rng.choices(["output", "two", "choose", "flood", "back", "drop"], [12, 1, 2, 1, 2, 1])[0]
    if kind == "two":
        actions = [("output", rng.choice(ports)), *actions, ("output", rng.choice(ports))]
    elif kind == "drop":
        actions = []
    else:
        actions.append((kind, rng.choices(ports, k=2) if kind == "choose" else rng.choice(ports)))
    return Flow(match, actions)


def altered(world, seed):
    rng = Random(seed)
    name = rng.choice(world.switches)
    return replace(world, flows=world.flows | {name: [random_flow(rng, world, name), *world.flows[name][:-1]]})
