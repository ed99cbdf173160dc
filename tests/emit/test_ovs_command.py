import shlex
from random import Random

import pytest

import ppl_compiler
from tests.ovs.harness import OpenVSwitch
from tests.ovs.networks import random_network


def ovs_words(path, number, code):
    (paragraph,) = [p for p in ppl_compiler.explain(path, number=number, select=[code]).argument if "ovs-appctl" in p]
    return shlex.split(paragraph.partition("\n")[2])


@pytest.mark.devices
def test_open_vswitch_follows_the_printed_command(tmp_path):
    shown = {"loop": 0, "bypass": 0}
    with OpenVSwitch() as ovs:
        target = f"--target={ovs.control.getpeername()}"
        for seed in range(100, 112):
            network = random_network(Random(seed))
            ovs.build(network.edges, network.links)
            for name, text in network.flows.items():
                ovs.load(name, text, network.version)
            (path := tmp_path / f"{seed}.ppl").write_text(network.ppl())
            for code in shown:
                for number, finding in enumerate(ppl_compiler.check(path, select=[code]).findings[:2], 1):
                    program, *words = ovs_words(path, number, code)
                    text = ovs.run(program, target, *words)
                    switches = [hop.node for hop in finding.witness.hops if hop.node in network.flows]
                    assert all(f'bridge("{name}")' in text for name in switches) or "too deep" in text.lower(), text
                    shown[code] += 1
    assert all(shown.values())


@pytest.mark.devices
@pytest.mark.parametrize(
    "match",
    ["arp,arp_op=2", "udp6,udp_dst=53", "icmp6,icmp_type=135,nd_target=::5", "mpls,mpls_label=7", "dl_type=0x88cc",
     "tcp,tcp_flags=+ack,dl_vlan=5,nw_tos=32", "ip,nw_frag=later", "icmp,icmp_type=3,icmp_code=1", "sctp,tp_src=9"],
)  # fmt: skip
def test_each_kind_of_packet_hits_its_flow(match, tmp_path):
    flows = f"priority=7,{match} actions=resubmit(,0)\n"
    (path := tmp_path / "n.ppl").write_text(f"define ports s1 {{1}}; define flows s1 {{\n{flows}}}")
    with OpenVSwitch() as ovs:
        ovs.build([("s1", 1)])
        ovs.load("s1", flows)
        assert "priority 7" in ovs.appctl(*ovs_words(path, 1, "loop")[2:])
