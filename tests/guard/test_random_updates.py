"""After each step of a random sequence, the guard's answer is that of checking the whole network before and after."""

import json
import os
from random import Random

import pytest

from ppl_compiler import Guard, readers
from ppl_compiler.checks.network import check
from ppl_compiler.guard.checker import BLOCKING, USUAL_CODES
from ppl_compiler.model.findings import Finding, Incomplete
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import Source
from ppl_compiler.reports.guard import verdict_line
from ppl_solvers.budget import NEVER
from ppl_solvers.formula import all_of, any_of, negate
from ppl_solvers.solver import new_solver

STEPS = 8
NAMES = "s1", "s2", "s3"
ADDRESSES = "10.0.1.1", "10.0.2.1", "10.0.3.1", "10.0.3.2"
PREFIXES = (*ADDRESSES, "10.0.3.0/24", "10.0.2.0/23", "10.0.0.0/8", "0.0.0.0/0")
TRIANGLE = """
define link <s1:2, s2:1>; define link <s2:2, s3:1>; define link <s3:2, s1:1>;
define host A 10.0.1.1 at s1:3; define host B 10.0.2.1 at s2:3; define host C 10.0.3.1 at s3:3;
define ports s1 {1, 2, 3, 4}; define ports s2 {1, 2, 3}; define ports s3 {1, 2, 3};
"""
RULES = (
    "",
    "define firewall net {\ntcp 10.0.1.1 any 10.0.3.1 22 deny\nany 10.0.2.1 any 10.0.1.1 any deny\ndefault accept\n};",
    "define firewall edge {\ntcp any any 10.0.3.0/24 any deny\ndefault accept\n} at s2:1 in;",
    "p1 net {<A,*,C>} {*} {dst_port == 22} {deny};\np2 net {<B,*,A>} {*} {*} {permit};",
    "define slice red {s1, s2} {dst_ip == 10.0.3.1};\ndefine slice blue {s2, s3} {dst_ip == 10.0.2.1};",
    "p1 net {<*,C>} {dst_port == 22} {*} {deny};\np2 net {<A,*,s2>} {*} {*} {avoid(s3)};",
    "p1 net {<A,*>} {dst_ip == 10.0.2.0/23} {*} {reachable};",
)


def random_flow(rng, rich):
    match = [f"priority={rng.randint(1, 5)}", "ip", f"nw_dst={rng.choice(PREFIXES)}"]
    match += [f"in_port={rng.randint(1, 3)}"] * (rng.random() < 0.2)
    actions = [f"output:{rng.choice((1, 2, 2, 2, 3))}"] * 8 + ["drop", "drop", "flood", "output:4", "in_port"]
    if rich:
        match += rng.choice(([], [], [], ["table=1"], ["nw_proto=6", "tp_dst=22"], ["nw_src=10.0.1.1"], ["dl_vlan=5"]))
        match = match[:1] if rng.random() < 0.05 else match
        rewrites = f"mod_nw_dst:{rng.choice(ADDRESSES)}", f"mod_nw_src:{rng.choice(ADDRESSES)}", "mod_vlan_vid:5"
        actions += [f"{rewrite},{rng.choice(actions[:8])}" for rewrite in (*rewrites, rewrites[0])]
        actions += ["group:1", "load:2->NXM_OF_IP_DST[8..15],output:2", "push_vlan:0x8100,output:2"]
        actions += [] if "table=1" in match else ["goto_table:1", f"{rewrites[0]},goto_table:1", "resubmit(,1),2"]
        actions += ["pop_vlan,output:2"] if "table=1" in match else ["pop_vlan,goto_table:1"]
    return ",".join(match), f"actions={rng.choice(actions)}"


def random_route(rng, _):
    match = f"{rng.choice(PREFIXES)} metric {rng.randint(1, 2)}"
    if rng.random() < 0.1:
        return match, "dev lo"
    return match, rng.choice(("dev 1", "dev 2", "dev 2", "dev 3", "dev 3", "nexthop dev 1 nexthop dev 3"))


class World:
    """The tables as plain text, which is all that a fresh check sees."""

    def __init__(self, rng, kind, rules, rich):
        self.rng, self.kind, self.rules, self.rich = rng, kind, rules, rich
        self.draw = random_flow if kind == "flows" else random_route
        self.fixed = "group_id=1,type=all,bucket=output:2,bucket=output:3" if kind == "flows" else "blackhole 9.0.0.0/8"
        self.tables = {name: dict(self.draw(rng, rich) for _ in range(3)) for name in NAMES}

    def living(self, name, table):
        """The routes that are left while the link from s1 to s3 is down."""
        dead = {"s1": "dev 1", "s3": "dev 2"}.get(name)
        return [(match, "dev 3" if dead and dead in way else way) for match, way in table.items() if way != dead]

    def text(self, tables, withdrawn=False):
        alive = {name: dict(self.living(name, table)) if withdrawn else table for name, table in tables.items()}
        lines = {name: "\n".join(" ".join(entry) for entry in table.items()) for name, table in alive.items()}
        return (
            TRIANGLE
            + self.rules
            + "".join(f"\ndefine {self.kind} {n} {{\n{self.fixed}\n{lines[n]}\n}};" for n in NAMES)
        )

    def step(self):
        tables, updates = {name: dict(table) for name, table in self.tables.items()}, []
        for _ in range(self.rng.choice((1, 1, 1, 1, 3))):
            name = self.rng.choice(NAMES)
            if tables[name] and self.rng.random() < 0.35:
                match = self.rng.choice(list(tables[name]))
                del tables[name][match]
                updates.append({"device": name, "delete": match})
            else:
                match, actions = self.draw(self.rng, self.rich)
                tables[name][match] = actions
                updates.append({"device": name, "add": f"{match} {actions}"})
        return updates[0] if len(updates) == 1 else {"batch": updates}, tables


def faults(text, codes):
    found = {}
    for result in check(readers.read(Source("network.ppl", text)), Settings(codes)):
        assert not isinstance(result, Incomplete)
        if isinstance(result, Finding) and result.code in codes:
            policy = result.subjects[0].id if result.code == "policy-violation" else ""
            for start, end, traffic in result.extents() if result.extents else [("", "", all_of())]:
                found.setdefault((result.code, policy, start, end), []).append(traffic)
    return {key: any_of(*parts) for key, parts in found.items()}


def new_codes(before, after):
    grown = {
        key: all_of(packets, negate(before.get(key, any_of())))
        for key, packets in after.items()
        if packets != before.get(key)
    }
    return {key[0] for key, packets in grown.items() if new_solver("sat").solve([packets], NEVER)}


def held(guard):
    state = guard.checker.state
    entries = {entry for device in state.devices.values() for entry in device.entries.values()}
    assert entries == set(state.index.entries(((0, 2**129),)))
    return entries, [(device.numbered, list(device.ports)) for device in state.devices.values()]


def agree(seed, folder):
    rng = Random(seed)
    world = World(rng, "routes" if seed % 3 == 0 else "flows", RULES[seed % len(RULES)], rich=seed % 3 == 1)
    codes = USUAL_CODES if seed % 4 else BLOCKING
    (path := folder / "network.ppl").write_text(world.text(world.tables))
    guard, down = Guard(path, select=codes), seed % 6 == 3
    assert guard.link("s3:2", "s1:1", up=not down).accepted
    before = faults(world.text(world.tables, down), codes)
    for _ in range(STEPS):
        update, tables = world.step()
        state, verdict, after = held(guard), guard.update(json.dumps(update)), faults(world.text(tables, down), codes)
        expected, context = new_codes(before, after), (world.text(world.tables), update, verdict_line(verdict))
        assert not verdict.error and not verdict.undecided, context
        assert {finding.code for finding in verdict.findings} == expected, context
        assert verdict.accepted == BLOCKING.isdisjoint(expected), context
        if verdict.accepted:
            world.tables, before = tables, after
        else:
            assert held(guard) == state


@pytest.mark.parametrize("seed", range(int(os.environ.get("GUARD_SEEDS", 7))))
def test_each_answer_is_that_of_a_fresh_check(seed, tmp_path):
    agree(seed, tmp_path)
