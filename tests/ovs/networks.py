"""Seeded random switches and networks. Few values are in play, so that flows overlap and packets meet them."""

from typing import NamedTuple

from ppl_compiler.model.packets import read_packet

PORTS = (1, 2, 3, 4)
TABLES = 4
ADDRESSES = [f"10.0.{net}.{host}" for net in (1, 2, 3) for host in (1, 2)]
SERVICES = (22, 80, 81)
MACS = ("02:00:00:00:00:02", "02:00:00:00:00:03")


class RandomNetwork(NamedTuple):
    flows: dict
    edges: list
    links: list
    version: str

    def ppl(self, hosts=True):
        """With a firewall for bypasses to break."""
        lines = [f"define link <{a}:{p}, {b}:{q}>;" for (a, p), (b, q) in self.links]
        lines += [f"define host h{i} {address} at {s}:{p};" for i, address, (s, p) in self.hosts() if hosts]
        lines += [f"define ports {name} {{1, 2, 3, 4}};" for name in self.flows]
        lines += [f"define flows {name} {{\n{text}\n}};" for name, text in self.flows.items()]
        rules = "tcp 10.0.1.0/24 any 10.0.2.0/24 any deny\ntcp any any any 22 deny\ndefault accept"
        return "\n".join([*lines, f"define firewall campus {{\n{rules}\n}};", ""])

    def hosts(self):
        return [(i, address, edge) for i, (address, edge) in enumerate(zip(ADDRESSES, self.edges, strict=False))]


def random_packet(rng):
    written = {"src_ip": rng.choice(ADDRESSES), "dst_ip": rng.choice(ADDRESSES), "eth_dst": rng.choice(MACS)}
    written |= {"protocol": rng.choice(("tcp", "tcp", "udp", "icmp")), "dst_port": rng.choice(SERVICES)}
    written |= {"vlan": rng.choice((5, 6))} if rng.random() < 0.3 else {}
    return read_packet(written | ({"ttl": rng.choice((1, 2))} if rng.random() < 0.1 else {}))


def _match(rng):
    address = rng.choice(ADDRESSES)
    options = [
        f"in_port={rng.choice(PORTS)}",
        f"nw_dst={address}{rng.choice(('', '/24', '/255.255.0.255'))}",
        f"nw_src={rng.choice(ADDRESSES)}/24",
        rng.choice(("tp_dst=22", "tp_dst=0x50/0xfffe")),
        rng.choice(("dl_vlan=5", "vlan_tci=0/0x1fff", "vlan_tci=0x1000/0x1000", f"dl_dst={MACS[1]}")),
        rng.choice(("reg0=1", "reg0=0/1", "xreg0=0x100000000/0x100000000", "metadata=1", "pkt_mark=1", "reg1=2")),
    ]
    return ",".join([rng.choice(("ip", "ip", "ip", "tcp", "udp")), *rng.sample(options, rng.choice((0, 1, 1, 2)))])


def _rewrite(rng):
    return rng.choice(
        (
            f"mod_nw_dst:{rng.choice(ADDRESSES)}",
            f"set_field:{rng.choice(ADDRESSES)}->ip_src",
            f"mod_dl_dst:{rng.choice(MACS)}",
            f"load:{rng.randint(1, 3)}->NXM_OF_IP_DST[8..15]",
            "move:NXM_OF_IP_SRC[]->NXM_OF_IP_DST[]",
        )
    )


def _set_of_actions(rng, groups):
    options = [_rewrite(rng), _rewrite(rng), f"output:{rng.choice(PORTS)}", f"output:{rng.choice(PORTS)}"]
    options += [f"group:{rng.choice(groups)}"] if groups and rng.random() < 0.3 else []
    return ",".join(rng.sample(options, rng.randint(1, 3)))


def _action(rng, table, match, style):
    port = rng.choice(PORTS)
    options = [f"output:{port}"] * 8 + [_rewrite(rng)] * 5
    options += [
        "in_port",
        f"load:{rng.randint(0, 3)}->NXM_NX_REG{rng.randint(0, 1)}[]",
        "load:1->NXM_NX_PKT_MARK[]",
        f"load:{port}->NXM_NX_REG1[],output:NXM_NX_REG1[0..7]",
        f"clone({_rewrite(rng)},output:{port})",
        f"push:NXM_OF_IP_DST[],{_rewrite(rng)},output:{port},pop:NXM_OF_IP_{rng.choice(('SRC', 'DST'))}[]",
        f"load:0->NXM_OF_IN_PORT[],output:{port}",
    ]
    options += [f"mod_tp_dst:{rng.choice(SERVICES)}"] * 2 if "tcp" in match or "udp" in match else []
    options += (
        [f"group:{rng.randint(1, 3)}"] * 2 if style.sets else [f"mod_vlan_vid:{rng.choice((5, 6))}", "strip_vlan"]
    )
    options += ["dec_ttl", "flood", "exit"] if style.tree else []
    if table < TABLES - 1:
        later = rng.randint(table + 1, TABLES - 1)
        options += [f"resubmit(,{later})"] * 4 + [f"resubmit({port},{later})"]
    return rng.choice(options)


class Style(NamedTuple):
    sets: bool
    """OpenFlow 1.3 with action sets and groups, or else 1.0 with VLANs."""
    tree: bool
    """Without cycles, floods and TTLs cannot hide a loop or make a trace huge."""

    @property
    def version(self):
        return "OpenFlow13" if self.sets else "OpenFlow10"


def _actions(rng, table, match, style):
    actions = [_action(rng, table, match, style) for _ in range(rng.choice((0, 1, 1, 1, 2, 2, 3)))]
    if style.sets:
        actions += ["clear_actions"] if rng.random() < 0.1 else []
        actions += [f"write_actions({_set_of_actions(rng, (1, 2, 3))})"] if rng.random() < 0.3 else []
        actions += ["write_metadata:1/1"] if rng.random() < 0.1 else []
    if table < TABLES - 1 and rng.random() < 0.3:
        actions.append(f"goto_table:{rng.randint(table + 1, TABLES - 1)}")
    return ",".join(actions) or "drop"


def random_switch(rng, style):
    """The priorities of a table differ, as Open vSwitch may let any of two equal flows win."""
    lines = []
    if style.sets:
        lines += [
            f"group_id=1,type=indirect,bucket={_set_of_actions(rng, ())}",
            f"group_id=2,type=ff,bucket=watch_port:1,{_set_of_actions(rng, ())},bucket=watch_port:2,output:2",
            f"group_id=3,type=all,bucket={_set_of_actions(rng, (1,))},bucket={_set_of_actions(rng, (2,))}",
        ]
    for table in range(TABLES):
        first, second, *priorities = rng.sample(range(2, 200), 7)
        flows = [(priority, _match(rng)) for priority in priorities] + [(1, "ip")] * (rng.random() < 0.8)
        for id, priority in enumerate((first, second)[: rng.choice((0, 0, 1, 2))], 1):
            flows.append((priority, f"{rng.choice(('ip', 'ip', 'tcp'))},conj_id={id}"))
            # No ordinary flow has these matches: Open vSwitch 3.1 can lose one that hides behind a clause.
            clauses = f"nw_src={rng.choice(ADDRESSES)}/25", f"nw_dst={rng.choice(ADDRESSES)}/25", "in_port=1,nw_ecn=0"
            for clause, match in zip((1, 2, 2), clauses, strict=True):
                lines.append(f"table={table},priority={priority},ip,{match},actions=conjunction({id},{clause}/2)")
        lines += [f"table={table},priority={p},{m},actions={_actions(rng, table, m, style)}" for p, m in flows]
    return "\n".join(lines)


def random_network(rng):
    style = Style(rng.random() < 0.5, rng.random() < 0.5)
    names = [f"s{number}" for number in range(1, rng.randint(3, 4) + 1)]
    free = {name: rng.sample(PORTS, len(PORTS)) for name in names}
    pairs = [(name, rng.choice(names[max(index - 2, 0) : index])) for index, name in enumerate(names) if index]
    pairs += [] if style.tree else [(names[0], names[-1])]
    links = [((a, free[a].pop()), (b, free[b].pop())) for a, b in pairs]
    edges = [(name, port) for name in names for port in free[name]]
    flows = {name: random_switch(rng, style) for name in names}
    return RandomNetwork(flows, rng.sample(edges, len(edges)), links, style.version)
