"""What synthesis writes, in real Open vSwitch and the real kernel."""

from itertools import product
from random import Random

import pytest

import ppl_compiler
from ppl_compiler.api.inputs import load
from ppl_compiler.model.packets import read_packet
from tests.conftest import ROOT
from tests.netfilter.kernel import Kernel, probe
from tests.ovs.harness import OpenVSwitch
from tests.synthesis.small_cases import random_switches

pytestmark = pytest.mark.devices
SERVICES = ("tcp", 22), ("tcp", 443), ("udp", 443), ("udp", 5004)
HOSTS = {"staff": "10.1.0.9", "guest": "10.2.0.9", "web": "10.9.0.80", "studio": "10.9.0.50"}
PERMITTED = {("staff", "web", "tcp", 443), ("guest", "web", "tcp", 443), ("studio", "staff", "udp", 5004)}
ROUTER = """
define host lan 10.0.0.0/24 at gw:eth0; define host dmz 172.16.0.0/24 at gw:eth1;
default deny;
web  me {<lan,*,dmz>} {protocol == tcp, dst_port != 22} {*} {permit}
back me {<dmz,*,lan>} {protocol == udp, dst_port in 5000..5010} {*} {permit}
ping me {<lan,*,dmz>} {protocol == icmp, icmp_type == 8, dscp == 46} {*} {permit}
"""


def test_flows_in_open_vswitch(tmp_path):
    files = ppl_compiler.synth(ROOT / "policies/synthesis/campus.ppl", "openflow", tmp_path).files
    links = load(tmp_path / "network.ppl").topology.links
    places = {link.a.node: tuple(link.b) for link in links if link.a.node in HOSTS}
    with OpenVSwitch() as ovs:
        ovs.build(places.values(), [(tuple(link.a), tuple(link.b)) for link in links if link.a.node not in HOSTS])
        for bridge in ovs.bridges:
            ovs.load(bridge, files[f"{bridge}.flows"])
        for a, b, (protocol, port) in product(HOSTS, HOSTS, SERVICES):
            packet = read_packet({"src_ip": HOSTS[a], "dst_ip": HOSTS[b], "protocol": protocol, "dst_port": port})
            trace = ovs.trace(*places[a], packet)
            assert [each[:2] for each in trace.deliveries] == [places[b]] * ((a, b, protocol, port) in PERMITTED)
            assert ('bridge("ids")' in trace.text) == (a == "guest" and bool(trace.deliveries))
        replying = ROUTER.replace("{permit}", "{replies}").replace(":eth0", "").replace(":eth1", "")
        for text in [replying, *(random_switches(Random(seed)) for seed in range(3))]:
            (tmp_path / "in").write_text(text)
            tables = ppl_compiler.synth(tmp_path / "in", "openflow").files
            assert tables or text != replying
            for name in tables.keys() - {"network.ppl"}:
                ovs.load("core", tables[name])


@pytest.mark.parametrize(("target", "loader"), [("iptables", ["iptables-restore"]), ("nftables", ["nft", "-f", "-"])])
def test_rules_in_the_kernel(tmp_path, target, loader):
    (tmp_path / "in").write_text(ROUTER)
    _, rules, *_ = ppl_compiler.synth(tmp_path / "in", target).files.values()
    outward = {"src_ip": "10.0.0.1", "dst_ip": "172.16.0.1", "in_iface": "eth0"}
    inward = {"src_ip": "172.16.0.1", "dst_ip": "10.0.0.1", "in_iface": "eth1"}
    with Kernel() as kernel:
        kernel.run(*loader, input=rules)
        for ends, (protocol, port) in product((outward, inward), SERVICES):
            passes = (protocol, port) == (("tcp", 443) if ends is outward else ("udp", 5004))
            assert bool(kernel.send(probe(**ends, protocol=protocol, dst_port=port))) == passes
        for dscp in 0, 46:
            assert bool(kernel.send(probe(**outward, protocol="icmp", icmp_type=8, dscp=dscp))) == bool(dscp)
