import random
import shutil
import weakref
from itertools import combinations, product

import pytest

from benchmarks.repair import ring as stray_ring
from ppl_compiler import check
from ppl_compiler.cli import run
from ppl_compiler.encodings.graph import Graph
from ppl_compiler.repair import network


def errors(path):
    return [finding for finding in check(path).findings if finding.severity == "error"]


def test_each_failing_case_passes_once_repaired(shared, tmp_path):
    failing = [path.name for path in sorted((shared / "cases/network").glob("*.*")) if errors(path)]
    assert len(failing) >= 8
    for name in failing:
        copy = shutil.copytree(shared / "cases/network", tmp_path / name, copy_function=shutil.copyfile)
        for folder in (copy, *copy.rglob("*/")):
            folder.chmod(0o755)
        assert run(["repair", str(copy / name), "--write", "--unsafe"]) == 0, name
        assert check(copy / name).exit_code() == 0, name


@pytest.fixture
def mended(repaired, tmp_path):
    def run(text):
        new, repair = repaired(text, "net.ppl", ignore=["removable-rule", "redundant-rule"])
        (tmp_path / "new.ppl").write_text(new)
        assert not errors(tmp_path / "new.ppl"), new
        return repair

    return run


def line(size, flows):
    links = "".join(f"define link <s{n}:2, s{n + 1}:1>;\n" for n in range(1, size))
    tables = "".join(f"define flows s{n} {{\n{flows(n)}\n}};\n" for n in range(1, size + 1))
    return f"define host a 10.0.0.1 at s1:1;\ndefine host b 10.0.0.2 at s{size}:2;\n{links}{tables}"


WEB = "web m {<a,*,b>} {protocol == tcp, dst_port == 80} {*} {permit}\n"


@pytest.mark.parametrize("flows", ["priority=0 actions=drop", "arp actions=drop"])
def test_a_missing_path_is_laid_switch_by_switch(mended, flows):
    repair = mended(line(4, lambda _: flows) + WEB)
    assert len(repair.edits) == 4
    assert all(edit.action == "add" and "tp_dst=80" in edit.new for edit in repair.edits)
    assert [change.direction for change in repair.changes] == ["looser"]


def test_a_demand_that_holds_is_kept(mended):
    repair = mended(line(1, lambda _: "priority=1,in_port=1 actions=output:2") + WEB + "default deny;\n")
    assert len(repair.edits) == 2 and not repair.optimal


def test_a_drop_is_no_wider_than_the_fault(mended):
    policy = "no m {<a,*,b>} {protocol == tcp, dst_port == 23} {*} {deny}\n"
    (edit,) = mended(line(2, lambda _: "ip,in_port=1 actions=output:2") + WEB + policy).edits
    assert "tp_dst=23 actions=drop" in edit.new


def test_a_port_that_does_not_exist_is_corrected(mended):
    flows = line(1, lambda _: "ip,nw_dst=10.0.0.2 actions=output:9") + "define ports s1 {1, 2};\n"
    (edit,) = mended(flows + "all m {<a,*,b>} {*} {*} {permit}\n").edits
    assert edit.new == "ip,nw_dst=10.0.0.2 actions=output:2"


FIREWALLS = {
    "table": "tcp any any any any accept",
    "numbered table": "1 tcp any any any any accept",
    "iptables": "-P FORWARD DROP\n-A FORWARD -p tcp -j ACCEPT",
    "empty iptables": "*filter\n:INPUT ACCEPT [0:0]\n:FORWARD ACCEPT [0:0]\nCOMMIT",
    "nftables": (
        "table ip t {\nchain f {\ntype filter hook forward priority 0; policy drop;\nip protocol tcp accept\n}\n}"
    ),
    "cisco": "ip access-list extended A\n 10 permit tcp any any",
    "asa": "access-list A extended permit tcp any any",
}


@pytest.mark.parametrize("format", FIREWALLS)
def test_a_firewall_gets_a_rule_in_its_own_format(mended, format):
    hosts = "define node gw;\ndefine host a 10.0.0.0/24 at gw:in;\ndefine host b 10.0.1.2 at gw:out;\n"
    policy = "no m {<a,*,b>} {protocol == tcp, dst_port == 23} {*} {deny}\n"
    (edit,) = mended(f"{hosts}define firewall fw {{\n{FIREWALLS[format]}\n}} at gw;\n{WEB}{policy}").edits
    assert edit.action == "add" and "23" in edit.new


def test_what_cannot_be_repaired_says_why(repaired):
    text = (
        "define node gw;\ndefine host a 10.0.0.1 at gw:1;\ndefine host b 10.0.0.2 at gw:2;\ndefine link <gw:3, s:1>;\n"
        "define flows s { actions=drop };\nno m {<a,*,b>} {*} {*} {deny}\n"
    )
    new, repair = repaired(text, "net.ppl")
    assert new == text and not repair.optimal and repair.exit_code() == 1
    assert "no device on its way" in repair.remaining[0].reason


WAYS = ("dev left", "dev right", "dev lan", None)


def ring(routes):
    """Three routers, each with a way for 10.0.0.0/24, which is at the first, and for 10.0.9.0/24, which is nowhere."""
    text = "to m {<h1,*,h0>, <h2,*,h0>} {*} {*} {permit}\n"
    for n in range(3):
        ways = zip(("10.0.0.0/24", "10.0.9.0/24"), routes[2 * n : 2 * n + 2], strict=True)
        table = "\n".join(f"{prefix} {way}" if way else f"blackhole {prefix}" for prefix, way in ways)
        text += f"define link <r{n}:right, r{(n + 1) % 3}:left>;\ndefine host h{n} 10.0.{n}.0/24 at r{n}:lan;\n"
        text += f"define routes r{n} {{\n{table}\nblackhole default\n}};\n"
    return text


def is_sound(routes):
    """By following each packet, without the product."""

    def end(n, prefix):
        for _ in range(4):
            way = routes[2 * n + prefix]
            if way in ("dev lan", None):
                return n, way
            n = (n + (1 if way == "dev right" else -1)) % 3
        return "loop"

    return all(end(n, 0) == (0, "dev lan") and end(n, 1) != "loop" for n in range(3))


@pytest.mark.parametrize("seed", range(4))
def test_no_fewer_routes_end_the_faults(mended, seed):
    rng = random.Random(seed)
    routes = [rng.choice(WAYS[:2] if index % 2 else WAYS) for index in range(6)]

    def can_do_with(count):
        for places, ways in product(combinations(range(6), count), product(WAYS, repeat=count)):
            changed = dict(zip(places, ways, strict=True))
            if is_sound([changed.get(index, way) for index, way in enumerate(routes)]):
                return True
        return False

    assert len(mended(ring(routes)).edits) == next(filter(can_do_with, range(7)))


def test_the_search_keeps_no_packet_sets_of_its_states(repaired, monkeypatch):
    """Each holds a thread and much address space, so a long search would run out."""
    alive, counts, make, find = weakref.WeakSet(), [], Graph.__init__, network.find_faults
    monkeypatch.setattr(Graph, "__init__", lambda self, *given, **named: alive.add(self) or make(self, *given, **named))
    monkeypatch.setattr(network, "find_faults", lambda *given: counts.append(len(alive)) or find(*given))
    assert len(repaired("\n".join(stray_ring(15)), "net.ppl", select=["loop"])[1].edits) == 3
    assert len(counts) > 3 and max(counts) <= 2
