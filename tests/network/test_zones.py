"""A policy between zones is checked in bundles, and gives what its demands give one by one."""

from itertools import permutations
from random import Random

import pytest

import ppl_compiler
from ppl_compiler.checks.network import duties, reachable
from tests.network.world import HOSTS, certain, is_genuine, random_world, walks

CODES = ["policy-violation", "spoofable-policy"]


def check(folder, text, **options):
    (folder / "network.ppl").write_text(text)
    return ppl_compiler.check(folder / "network.ppl", select=CODES, **options)


def unmet(report, name="all"):
    for finding in report.findings:
        if finding.subjects[0].id == name:
            return set(finding.details.get("unmet") or [finding.message.split()[2].rstrip(",")])
    return set()


@pytest.mark.parametrize("seed", range(12))
def test_demands_among_hosts_equal_brute_force(seed, tmp_path):
    world = random_world(seed)
    world.policies = "all ops {<hosts,*,hosts>} {protocol == tcp, dst_port == 80} {*} {permit}"
    trees = {(start, packet): tree for start, packet, tree in world.sent()}
    failing = {
        f"<{source},*,{target}>"
        for source, target in permutations(HOSTS, 2)
        if not certain(trees[source, (HOSTS[source], HOSTS[target], 80)], lambda walk, end=target: walk.end == end)
    }
    assert unmet(check(tmp_path, world.text(), engine=("sat", "auto", "auto")[seed % 3])) == failing


@pytest.mark.parametrize("seed", range(12))
def test_default_deny_spares_just_the_demanded_pairs(seed, tmp_path):
    world = random_world(seed)
    world.policies = """
        all ops {<hosts,*,hosts>} {*} {*} {permit}
        edge ops {<s0:9,*>, <*,s0:9>} {*} {*} {allow}
        default deny;
    """
    stray = {
        "policy-violation" if is_genuine(start, packet) else "spoofable-policy"
        for start, packet, tree in world.sent()
        for walk in walks(tree)
        if walk.outcome == "delivered" and start in HOSTS and walk.end in HOSTS and packet.dst != HOSTS[start]
        if (packet.src, packet.dst) != (HOSTS[start], HOSTS[walk.end])
    }
    found = [f.code for f in check(tmp_path, world.text()).findings if f.subjects[0].id == "default"]
    assert found == sorted(stray)[:1]


@pytest.mark.parametrize("seed", range(24))
def test_bundles_equal_single_demands(seed, tmp_path, monkeypatch):
    world, rng = random_world(seed), Random(seed)
    names = [*HOSTS, *world.switches]
    source, target = (rng.choice(["X", "Y", "X", "hosts", "*", "A", "s0:9"]) for _ in "12")
    world.policies = f"""
        {"define link <A, s1:7>;" * (seed % 4 == 0)}
        define zone X {{{", ".join(rng.sample(names, rng.randint(2, 5)))}}};
        define zone Y {{{", ".join(rng.sample(names, 3))}}};
        all ops {{<{source},*,{rng.choice(["", "", "s1,*,"])}{target}>, <X,*,Y>}} {{protocol == tcp}} {{*}}
            {{{rng.choice(["permit", "replies", "reachable"])}}}
        default deny;
    """.replace("}\n            {", "} {")
    text = world.text().replace("define ports s1 {", "define ports s1 {7, ")

    def results():
        report = check(tmp_path, text)
        extents = {e for finding in report.findings if finding.extents for e in finding.extents()}
        asked = {finding.message for finding in report.findings if "asks that" in finding.message}
        return (
            asked or unmet(report),
            [f.code for f in report.findings],
            len(report.unchecked),
            {e[:2] for e in extents},
        )

    bundled = results()
    for module in duties, reachable:
        monkeypatch.setattr(module, "is_zoned", lambda _: False)
    assert bundled == results()


def test_hosts_on_a_mesh_without_tables(tmp_path):
    size, lines = 5, []
    for x in range(size):
        for y in range(size):
            lines += [f"define link <n{x}_{y}, n{x + 1}_{y}>;"] * (x + 1 < size)
            lines += [f"define link <n{x}_{y}, n{x}_{y + 1}>;"] * (y + 1 < size)
            lines += [f"define node n{x}_{y};"] + [f"define host h{x}_{y} 10.{x}.{y}.1 at n{x}_{y};"] * (
                x % 2 == y % 2 == 0
            )
    lines += ["define firewall f {", "tcp 10.0.0.1 any any 80 deny", "default accept", "} at n4_4;"]
    report = check(tmp_path, "\n".join([*lines, "all ops {<hosts,*,hosts>} {protocol == tcp} {*} {permit}"]))
    assert report.complete and unmet(report) == {"<h0_0,*,h4_4>"}
