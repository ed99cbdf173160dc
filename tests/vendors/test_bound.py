"""Vendors' filters, bound in a network."""

import json

import pytest

from ppl_compiler import check, trace

NETWORK = """define host A 10.0.1.1 at r:1; define host B 10.0.2.1 at r:2;
define routes r {\n10.0.1.0/24 dev 1\n10.0.2.0/24 dev 2\n};\n"""


def outcomes(path, port):
    return [
        (way.outcome, way.assumptions) for way in trace(path, f"dst_ip=10.0.2.1, dst_port={port}", start="A").outcomes
    ]


def test_security_groups_on_one_host_add_up(tmp_path):
    text = NETWORK + "d o {<A,*,B>} {protocol == tcp, dst_port == 22} {*} {deny}\n"
    for port in 22, 80:
        allowed = {"IpProtocol": "tcp", "FromPort": port, "ToPort": port, "IpRanges": [{"CidrIp": "0.0.0.0/0"}]}
        group = {"GroupId": f"sg-{port}", "IpPermissions": [allowed], "IpPermissionsEgress": []}
        (tmp_path / f"{port}.json").write_text(json.dumps({"SecurityGroups": [group]}))
        text += f'define firewall g{port} from "{port}.json" at B;\n'
    (path := tmp_path / "n.ppl").write_text(text)
    assert [outcomes(path, port) for port in (22, 80, 81)] == [[("delivered", ())]] * 2 + [[("dropped", ())]]
    assert "policy-violation" in {finding.code for finding in check(path).findings}


def test_what_a_junos_filter_steers_is_unknown_and_a_policer_is_assumed(tmp_path):
    terms = "a from port 22", "a then routing-instance x", "b from port 80", "b then policer p", "c then accept"
    (tmp_path / "f.set").write_text("".join(f"set firewall family inet filter F term {term}\n" for term in terms))
    (path := tmp_path / "n.ppl").write_text(NETWORK + 'define firewall f from "f.set" at r;')
    assert [outcomes(path, port) for port in (22, 80, 81)] == [
        [("unknown", ())],
        [("delivered", ("the policer lets the packet through",))],
        [("delivered", ())],
    ]


IOS = "access-list 101 deny ip any any\ninterface 1\n ip access-group 101 in\n"
JUNOS = "set firewall filter F term a then discard\nset interfaces 1 unit 0 family inet address 10.0.1.9/24\n"
NFT = "table ip t {\nchain c {\ntype filter hook forward priority 0; policy drop;\n}\n}\n"


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        (IOS, " ip nat inside\n"),
        (JUNOS, "set security nat source rule-set s from zone a\n"),
        (NFT, "table bridge b {\nchain c {\ntype filter hook forward priority 0\n}\n}\n"),
    ],
)
def test_a_feature_that_is_left_out_leaves_a_policy_unchecked(tmp_path, text, feature):
    policy = "d o {<A,*,B>} {protocol == tcp} {*} {deny}"
    (path := tmp_path / "n.ppl").write_text(f'{NETWORK}define firewall f from "f" at r;\n{policy}')
    for more, ends in ("", {"dropped"}), (feature, {"dropped", "unknown"}):
        (tmp_path / "f").write_text(text + more)
        assert {outcome for outcome, _ in outcomes(path, 80)} == ends
        assert ("d" in [each.subject.id for each in check(path).unchecked]) == bool(more)
