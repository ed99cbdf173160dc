"""A switch that names no VLANs still reads no IP header under two tags."""

import ppl_compiler
from ppl_compiler.api.inputs import load
from ppl_compiler.model import fields as f
from ppl_compiler.model.network import Network

PUSH = "push_vlan:0x8100,set_field:4101->vlan_vid,"


def line(folder, first, middle):
    (folder / "n.ppl").write_text(f"""define link <s:2, t:1>; define link <t:2, u:1>;
define host A 10.0.1.1 at s:1; define host B 10.0.2.1 at u:2;
define flows s {{ in_port=1,ip actions={first}output:2 }};
define flows t {{\n{middle}\n}};
define flows u {{ in_port=1 actions=strip_vlan,output:2 }};
d o {{<A,*,B>}} {{dst_ip == B}} {{*}} {{deny}}""")
    return folder / "n.ppl"


def codes(path):
    return {each.code for each in ppl_compiler.check(path).findings} & {"policy-violation", "black-hole"}


def test_a_second_tag_passes_a_flow_that_drops_ip(tmp_path):
    middle = "priority=2,ip actions=drop\npriority=1 actions=output:2"
    assert codes(line(tmp_path, "", middle)) == set()
    path = line(tmp_path, PUSH, middle)
    assert codes(path) == {"policy-violation"}
    (way,) = ppl_compiler.trace(path, "dst_ip=10.0.2.1, vlan=7", start="A").outcomes
    assert (way.end, way.hops[-1].header["dst_ip"]) == ("B", "10.0.2.1")


def test_a_second_tag_misses_a_flow_for_ip(tmp_path):
    assert "black-hole" in codes(line(tmp_path, PUSH, "ip actions=output:2"))


def test_it_costs_nothing_where_no_tag_is_pushed(tmp_path):
    box = Network(document := load(line(tmp_path, "", "ip actions=output:2"))).devices["t"].box
    assert (box.ingress, box.egress) == (document.forwarding["t"].lists["main"], {})
    assert f.ETH_TYPE not in Network(document).survey.written
