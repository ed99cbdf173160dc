import os
import subprocess
from random import Random

import pytest

from ppl_compiler import BadInput, check, snapshot, trace
from ppl_compiler.api.inputs import load
from ppl_compiler.model.network import Network
from ppl_compiler.model.topology import Place
from ppl_compiler.model.trace import Tracer, start_at
from tests.ovs.harness import OpenVSwitch, observed
from tests.ovs.networks import random_network, random_packet

pytestmark = pytest.mark.devices


@pytest.fixture
def ovs(monkeypatch):
    with OpenVSwitch() as switch:
        for name in "OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR", "PATH":
            monkeypatch.setenv(name, switch.environment[name])
        yield switch


def links(path):
    return sorted(sorted((str(link.a), str(link.b))) for link in load(path).topology.links)


def add_bridge(ovs, name):
    ovs.vsctl("--", "add-br", name, "--", "set", "bridge", name, "datapath_type=dummy", "fail_mode=secure")


def test_packets_go_through_the_snapshot_as_through_the_switches(ovs, tmp_path):
    delivered = 0
    for seed in range(6):
        rng = Random(seed)
        network = random_network(rng)
        ovs.build(network.edges, network.links)
        for bridge, flows in network.flows.items():
            ovs.load(bridge, flows, network.version)
        saved = snapshot("ovs", out=tmp_path / "now", force=True)
        assert (saved.switches, saved.links, saved.notes) == (len(network.flows), len(network.links), ())
        tracer = Tracer(Network(load(saved.network)))
        for _ in range(80):
            (bridge, port), packet = rng.choice(network.edges), random_packet(rng)
            real = ovs.trace(bridge, port, packet)
            if not real.loops:
                traces = tracer.traces(start_at(Place(bridge, str(port)), packet))
                ends = [t for t in traces if t.outcome == "delivered" and t.end.port != "LOCAL"]
                assert sorted((*t.end, observed(t.packet)) for t in ends) == real.deliveries, (seed, real.text)
                delivered += len(ends)
    assert delivered > 50


def test_a_loop_is_found_and_two_snapshots_are_alike(ovs, tmp_path):
    ovs.build([("s1", 1)], [(("s1", 2), ("s2", 1)), (("s2", 2), ("s1", 3))])
    for bridge in "s1", "s2":
        ovs.load(bridge, "ip,nw_dst=10.0.0.1,actions=output:2")
    first, second = (snapshot("ovs", out=tmp_path / name) for name in "ab")
    assert [finding.code for finding in check(first.network).findings] == ["loop"]
    assert all(file.read_text() == (tmp_path / "b" / file.name).read_text() for file in (tmp_path / "a").iterdir())
    assert links(second.network) == [["s1:2", "s2:1"], ["s1:3", "s2:2"]]
    assert links(snapshot("ovs", out=tmp_path / "c", bridges=["s2"]).network) == []
    with pytest.raises(BadInput, match="no bridge s9"):
        snapshot("ovs", out=tmp_path / "d", bridges=["s9"])


def test_odd_names_empty_tables_and_loose_patches(ovs, tmp_path):
    names = ["a b;*", "unix:x", "hosts", "Br", "br", "..x", "define"]
    for name in names:
        add_bridge(ovs, name)
    ovs.vsctl("add-port", "br", "loose", "--", "set", "interface", "loose", "type=patch", "options:peer=gone")
    ovs.vsctl("set", "bridge", "br", "protocols=OpenFlow10")
    saved = snapshot("ovs", out=tmp_path / "now")
    assert set(load(saved.network).forwarding) == {"a b;*", "unix:x", "hosts_2", "Br", "br_2", "..x", "define"}
    assert os.listdir(tmp_path) == ["now"]
    assert "has no peer" in saved.notes[0]


def test_without_ovs_appctl_the_flows_come_by_openflow(ovs, tmp_path):
    ovs.build([("s1", 1), ("s1", 2)])
    ovs.load("s1", "ip,actions=write_actions(output:2)")
    (ovs.folder / "ovs-vswitchd.pid").unlink()
    saved = snapshot("ovs", out=tmp_path / "now")
    assert "write_actions(output:2)" in (tmp_path / "now" / "s1.flows").read_text()
    assert "ovs-appctl failed" in saved.notes[0]


def test_veth_pairs_are_links(ovs, tmp_path, command):
    pair = "ip link add s1-eth2 type veth peer name s2-eth1 && ip link add s1-eth1 type veth peer name h1-eth0"
    if subprocess.run(["unshare", "--net", "sh", "-c", pair], capture_output=True).returncode:
        pytest.skip("a network namespace with veth pairs needs root")
    add_bridge(ovs, "s1")
    add_bridge(ovs, "s2")
    for name in "s1-eth1", "s1-eth2", "s2-eth1":
        ovs.vsctl("add-port", name[:2], name, "--", "set", "interface", name, f"ofport_request={name[-1]}")
    script = f'{pair} && "$0" snapshot ovs --out "$1"'
    subprocess.run(["unshare", "--net", "sh", "-c", script, command, tmp_path / "now"], check=True, timeout=60)
    assert links(tmp_path / "now" / "network.ppl") == [["s1:2", "s2:1"]]


def test_a_switch_that_does_not_run_is_named(ovs, tmp_path, monkeypatch):
    monkeypatch.setenv("OVS_RUNDIR", str(tmp_path))
    with pytest.raises(BadInput, match="ovs-vsctl failed"):
        snapshot("ovs", out=tmp_path / "now")
    assert not os.listdir(tmp_path)


def test_a_miss_goes_to_a_controller_of_an_early_version(ovs, tmp_path):
    ovs.build([("s1", 1), ("s1", 2)])

    def miss():
        ovs.load("s1", "udp,actions=2")
        (way,) = trace(snapshot("ovs", out=tmp_path / "now", force=True).network, "tcp", start="s1:1").outcomes
        return way.outcome

    assert miss() == "black-hole"
    ovs.vsctl("set-controller", "s1", f"unix:{ovs.folder}/s1.controller")
    assert miss() == "controller"
    ovs.ofctl("mod-table", "s1", "0", "drop", version="OpenFlow12")
    assert miss() == "black-hole"
    ovs.ofctl("mod-table", "s1", "0", "controller", version="OpenFlow12")
    ovs.vsctl("set", "bridge", "s1", "protocols=OpenFlow13")
    assert miss() == "black-hole"
