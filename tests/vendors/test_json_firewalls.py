import json

import pytest

from ppl_compiler import readers, trace
from ppl_compiler.model.source import BadInput, Source
from tests.fuzz.mutation import SAMPLES
from tests.vendors.reading import read, verdict


def dumped(value, format):
    return read(json.dumps(value, indent=1), format)


def network_acl(*entries):
    usual = {"CidrBlock": "0.0.0.0/0", "Egress": False, "Protocol": "-1", "RuleAction": "deny"}
    return dumped({"NetworkAcls": [{"NetworkAclId": "acl", "Entries": [usual | entry for entry in entries]}]}, "aws")


def test_a_network_acl_goes_by_rule_number_and_direction():
    rules = network_acl(
        {"RuleNumber": 32767},
        {"RuleNumber": 200, "RuleAction": "allow"},
        {"RuleNumber": 100, "CidrBlock": "10.0.0.0/8", "Protocol": "6", "PortRange": {"From": 22, "To": 23}},
        {"RuleNumber": 150, "Protocol": "1", "IcmpTypeCode": {"Type": 8, "Code": -1}},
        {"RuleNumber": 100, "Egress": True, "CidrBlock": "10.0.0.0/8", "RuleAction": "allow"},
    )
    assert [rule.fixed for rule in rules.tables[0].rules] == [False, False, False, True]
    assert [verdict(rules, src_ip="10.0.0.1", dst_port=port) for port in (23, 24)] == [False, True]
    assert [verdict(rules, icmp_type=kind) for kind in (8, 0)] == [False, True]
    assert not verdict(rules, src_ip="2001:db8::1")
    assert verdict(rules, "acl-egress", dst_ip="10.0.0.1")
    assert not verdict(rules, "acl-egress", src_ip="10.0.0.1")


def test_bad_entries_are_reported_together():
    with pytest.raises(BadInput, match=r"(?s)t.txt:7:6: 10.0.0.0.8 .*is not an action"):
        network_acl({"RuleNumber": 1, "CidrBlock": "10.0.0.0.8"}, {"RuleNumber": 2, "RuleAction": "maybe"})


def test_a_security_group_is_a_stateful_set():
    permission = {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "Ipv6Ranges": [{"CidrIpv6": "::/0"}]}
    permission["UserIdGroupPairs"] = [{"GroupId": "sg-2"}]
    group = {"GroupId": "sg-1", "IpPermissions": [permission], "IpPermissionsEgress": []}
    rules = dumped({"SecurityGroups": [group], "NextToken": "x"}, "aws")
    assert rules.tables[0].kind == "set"
    assert [verdict(rules, src_ip="2001:db8::1"), verdict(rules), verdict(rules, dst_port=81)] == [True, None, False]
    assert verdict(rules, "sg-1-egress", state="established")
    assert [remark.subject.id for remark in rules.remarks] == ["NextToken", "sg-1-ingress:2"]


def test_icmpv6_for_an_ipv4_block_is_of_every_type():
    entry = {"RuleNumber": 1, "RuleAction": "allow", "Protocol": "58", "IcmpTypeCode": {"Type": 128, "Code": 0}}
    assert verdict(network_acl(entry), protocol=58, src_ip="10.0.0.1")


@pytest.mark.parametrize("order", ["group rule", "rule group", "rule rule", "page group"])
def test_outputs_that_repeat_or_continue_each_other_give_each_rule_once(order):
    ssh = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22}
    group = {"GroupId": "sg", "IpPermissions": [ssh | {"IpRanges": [{"CidrIp": "10.0.0.0/8"}]}]}
    rule = ssh | {"GroupId": "sg", "SecurityGroupRuleId": "sgr", "IsEgress": False, "CidrIpv4": "10.0.0.0/8"}
    outputs = {
        "group": {"SecurityGroups": [group | {"IpPermissionsEgress": []}]},
        "rule": {"SecurityGroupRules": [rule]},
        "page": {"SecurityGroups": [], "NextToken": "x"},
    }
    rules = read("\n".join(json.dumps(outputs[name]) for name in order.split()), "aws")
    assert ([len(table.rules) for table in rules.tables], rules.remarks) == ([1, 0], [])


def test_a_direction_that_the_output_leaves_out_is_unknown():
    rules = dumped([{"GroupId": "sg", "IpPermissions": []}], "aws")
    assert [verdict(rules, name) for name in rules.lists] == [False, None]
    assert [remark.subject.id for remark in rules.remarks] == ["sg-egress"]


def test_instances_are_not_taken_for_their_groups():
    with pytest.raises(BadInput, match="there is no network ACL or security group here"):
        readers.read(Source("t", '{"Reservations": [{"Instances": [{"SecurityGroups": []}]}]}'), "aws")


def listed(ruleid, priority, action, **given):
    fields = "dpid", "in_port", "dl_src", "dl_dst", "dl_type", "nw_src", "nw_dst", "nw_proto", "tp_src", "tp_dst"
    flags = {f"any_{field}": not any(key.startswith(field) for key in given) for field in fields}
    return {"ruleid": ruleid, "tp_dst": 0, **given, **flags, "priority": priority, "action": action}


def test_floodlight_tries_the_lowest_priority_first_and_drops_the_rest():
    rules = dumped(
        [
            listed(1, 5, "ALLOW", dl_type=2048, nw_src_prefix="10.0.0.0", nw_src_maskbits=8),
            listed(2, 1, "DROP", dl_type=2048, nw_proto=6, tp_dst=22),
        ],
        "floodlight",
    )
    assert [verdict(rules, src_ip="10.0.0.1", dst_port=port) for port in (22, 23)] == [False, True]
    assert not verdict(rules)


def test_floodlight_puts_a_posted_rule_before_its_equals_and_ignores_a_port_without_a_protocol():
    rules = dumped(
        [{"src-ip": "10.0.0.0/8"}, {"src-ip": "10.0.0.1/32", "tp-dst": "22", "action": "deny"}], "floodlight"
    )
    assert [verdict(rules, src_ip=source) for source in ("10.0.0.1", "10.0.0.2")] == [False, True]
    assert [rules.remarks[0].subject.id, rules.remarks[1].code] == ["broadcast", "suspicious-match"]


@pytest.mark.parametrize(
    "ignored", [{"nw-proto": "17"}, {"dl-type": "0x0806"}, {"action": "reject"}, {"dst_ip": "10.0.0.1"}]
)
def test_floodlight_passes_over_a_posted_value_that_it_has_no_word_for(ignored):
    rules = dumped([{"src-ip": "0.0.0.0/0", **ignored}], "floodlight")
    assert verdict(rules)
    assert rules.remarks[1].code == "suspicious-match"


def test_ryu_tries_the_highest_priority_first():
    allow = {"rule_id": 1, "priority": 1, "dl_type": "IPv4", "nw_src": "10.0.0.0/255.0.0.0", "actions": "ALLOW"}
    deny = allow | {"rule_id": 2, "priority": 9, "nw_proto": "UDP", "actions": "DENY"}
    rules = dumped([{"access_control_list": [{"rules": [allow, deny]}], "switch_id": "01"}], "floodlight")
    assert [verdict(rules, src_ip="10.0.0.1", protocol=name) for name in ("tcp", "udp")] == [True, False]


@pytest.mark.parametrize(
    ("start", "packet", "outcome"),
    [
        ("pc", "dst_ip=10.0.0.2, protocol=tcp, dst_port=443", "delivered"),
        ("pc", "dst_ip=10.0.0.2, protocol=udp, dst_port=53", "dropped"),
        ("vm", "dst_ip=10.0.0.1, protocol=udp, dst_port=53", "delivered"),
        ("vm", "dst_ip=10.0.0.1, protocol=tcp, dst_port=443", "dropped"),
    ],
)
def test_a_group_at_a_host_judges_what_enters_by_ingress_and_what_leaves_by_egress(tmp_path, start, packet, outcome):
    (tmp_path / "net.ppl").write_text(f"""define host pc 10.0.0.1 at vpc; define host vm 10.0.0.2 at vpc;
        define firewall web from "{SAMPLES / "aws-groups.json"}" at vm;""")
    assert [each.outcome for each in trace(tmp_path / "net.ppl", packet, start=start).outcomes] == [outcome]
