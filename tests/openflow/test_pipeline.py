import pytest

from ppl_compiler import readers
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Call, Output
from ppl_compiler.model.evaluate import Box, evaluate
from ppl_compiler.model.findings import Finding
from ppl_compiler.model.packets import read_packet
from ppl_compiler.model.source import BadInput, Source, Span
from ppl_compiler.readers.openflow.held import Switch
from ppl_compiler.readers.openflow.syntax import parse_line, parse_match
from ppl_solvers.formula import And, between
from tests.openflow.switches import PORTS, copies, read, ways

STATEFUL = """
ip,ct_state=-trk,actions=ct(table=1,zone=7)
table=1,priority=9,ct_state=+trk+est+rpl,ct_zone=7,actions=2
table=1,priority=8,tcp,tp_dst=80,ct_state=+new,actions=ct(commit,nat(dst=10.0.0.5:8080),table=2)
table=1,priority=0,actions=drop
table=2,ct_state=+dnat,actions=3
"""


def test_plain_forwarding_stays_plain():
    rules = read("priority=8,ip,nw_dst=10.0.0.0/8 actions=output:2\npriority=16,nw_dst=11.0.0.0/16,ip,actions=2")
    (table,) = rules.tables
    longer, shorter = table.rules
    assert rules.lists == {"main": (Call(table),)}
    assert shorter.match == And((f.IS_IPV4, between(f.DST_IP, 10 << 24, (11 << 24) - 1)))
    assert (longer.id, longer.actions) == ("s1:2", (Output("2"),))
    assert longer.actions is shorter.actions


@pytest.mark.parametrize(
    ("flows", "packet", "expected"),
    [
        ("actions=load:0x100000002->xreg0,goto_table:1\ntable=1,reg0=1,reg1=2,actions=2", {}, ["2"]),
        ("actions=set_field:3->reg3,goto_table:1\ntable=1,xxreg0=3,actions=output:NXM_NX_REG3[]", {}, ["3"]),
        ("actions=move:NXM_OF_IN_PORT[]->reg0[16..31],goto_table:1\ntable=1,reg0=0x10000,actions=2", {}, ["2"]),
        ("tcp,actions=push:tcp_src,push:tcp_dst,pop:tcp_src,pop:tcp_dst,2", {}, ["2 src_port=80 dst_port=49152"]),
        ("in_port=1,actions=resubmit:2\nin_port=2,actions=1,2", {}, ["2"]),
        ("actions=resubmit(,1),3\ntable=1,actions=2,exit", {}, ["2"]),
        ("ip,actions=clone(mod_nw_ttl:9,2),3", {}, ["2 ttl=9", "3"]),
        ("actions=write_actions(2),goto_table:1\ntable=1,ip,actions=clone(dec_ttl)", {}, ["2 ttl=63", "2"]),
        ("ip,actions=resubmit(,1),write_actions(mod_nw_ttl:5,2)\ntable=1,ip,actions=write_actions(mod_nw_ttl:6)", {},
         ["2 ttl=5"]),
        ("actions=set_tunnel:5,2", {}, ["2 tun_id=0x5"]),
        ("actions=controller:128,2", {}, ["controller", "2"]),
        ("actions=enqueue:2:1,output(port=3,max_len=99)", {}, ["2", "3"]),
        ("ip,actions=push_mpls:0x8847,set_mpls_label:5,goto_table:1\ntable=1,mpls,mpls_label=5,mpls_bos=1,"
         "actions=pop_mpls:0x800,2", {}, ["2"]),
        ("actions=" + "push_mpls:0x8847," * 4 + "2", {}, ["loop"]),
        ("actions=" + "push_vlan:0x8100," * 3 + "2", {}, ["loop"]),
        ("actions=group:4", {}, ["unknown"]),
        ("actions=decap(),2", {}, ["unknown"]),
        ('table=First,actions=goto_table:Second\ntable=Second,actions=output:"e 1"', {"ports": ("e 1",)}, ["e 1"]),
        ("table=First,actions=goto_table:Second", {}, ["unknown"]),
        ("tcp,tcp_flags=+syn-ack,actions=2", {}, ["2"]),
        ("dl_type=0x800,nw_proto=6,tp_dst=22,actions=2", {}, ["black-hole"]),
        ("icmp6,icmp_type=135,nd_target=fe80::1,actions=2", {"dst_ip": "::1", "icmp_type": 135}, ["black-hole"]),
        ("ip,ip_frag=later,actions=2", {"fragment": "later"}, ["2"]),
        (STATEFUL, {"dst_port": 22}, ["dropped"]),
        (STATEFUL, {"state": "established", "reply": "yes"}, ["2"]),
        (STATEFUL, {}, ["3 dst_ip=10.0.0.5 dst_port=8080"]),
    ],
)  # fmt: skip
def test_action(flows, packet, expected):
    assert copies(flows, **packet) == expected


@pytest.mark.parametrize(("flows", "word"), [("actions=normal", "normal"), (STATEFUL, "ct ")])
def test_a_stateful_outcome_says_what_it_assumes(flows, word):
    ((copy, *_),) = evaluate(Box(read(flows).lists["main"], PORTS), read_packet({"in_port": 1}))
    assert any(word in text for text in copy.assumptions)


def test_a_learned_flow_may_or_may_not_be_there():
    learn = "learn(table=1,priority=5,NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[],load:1->reg0[0])"
    flows = f"actions={learn},resubmit(,1),resubmit(,2)\ntable=2,reg0=1,actions=2\ntable=2,reg0=0,actions=3"
    assert ways(flows) == [["2"], ["3"]]


@pytest.mark.parametrize(
    "flow", ["ip,nw_dst={} actions=2", "tcp,nw_dst={},tp_dst=22,actions=2", "arp,nw_dst={} actions=2"]
)
def test_lines_that_differ_only_in_their_destination_read_as_they_do_alone(flow):
    lines = [flow.format(text) for text in ("1.0.0.0/8", "2.2.2.9/24", "3.3.3.3", "0.0.0.0/0", "4.0.0.4/255.0.0.255")]
    together = [rule.match for rule in read("\n".join(lines)).tables[0].rules]
    assert together == [read(line).tables[0].rules[0].match for line in lines]


def test_clauses_are_no_rules():
    flows = "ip,actions=conjunction(1,1/2)\ntcp,actions=conjunction(1,2/2)\nconj_id=1,actions=2"
    assert [rule.id for rule in read(flows).tables[0].rules] == ["s1:3"]


def test_flows_that_differ_only_in_a_queue_are_different_decisions():
    first, second = read("tcp,actions=set_queue:1,2\nudp,actions=2").tables[0].rules
    assert first.actions != second.actions


def test_what_is_not_modelled_is_listed():
    flows = "tun_gbp_id=5,actions=2\nip,actions=write_actions(group:3)\narp,actions=resubmit(,9)"
    reasons = {remark.subject.id: remark.reason for remark in read(flows).remarks}
    assert "tun_gbp_id=5" in reasons["s1:1"] and "group 3" in reasons["s1:2"] and "table 9" in reasons["s1:3"]


def test_an_ignored_field_is_suspicious():
    (finding,) = read("# drop it\npriority=5,ip,tp_dst=22,actions=drop").remarks
    assert isinstance(finding, Finding)
    assert (finding.code, finding.subjects[0].span.line) == ("suspicious-match", 2)
    assert "tp_dst" in finding.message and "tcp" in finding.hint


@pytest.mark.parametrize(
    "text",
    [
        "Flows of s1\n\nroot@h:~# ovs-ofctl dump-flows s1\nNXST_FLOW reply (xid=0x4):\n"
        " cookie=0x0, duration=1.5s, table=0, n_packets=0, reset_counts tcp,tp_dst=80 actions=output:2\nroot@h:~# ",
        "duration=5s, n_packets=0, n_bytes=0, tcp,tp_dst=80,actions=output:2\ntable_id=254, duration=1s, actions=drop",
        "TCP, TP_DST=80, ACTIONS=OUTPUT:2  # the web\r\n",
        'ovs-ofctl del-flows s1\nsudo ovs-ofctl -O OpenFlow13 add-flow s1 "tcp,tp_dst=80,actions=output:2"',
        "mininet> dpctl dump-flows\n*** s2 ------\n actions=drop\n*** s1 ------\n tcp,tp_dst=80 actions=2",
        "add eth_type=0x0800\tip_proto=6\ttcp_dst=0x50\taction=2",
    ],
)
def test_ways_to_save_one_flow(text):
    ((rule,),) = (table.rules for table in read(text, "s1").tables)
    assert rule[1:3] == read("tcp,tp_dst=80,actions=2").tables[0].rules[0][1:3]


def test_a_dump_of_an_empty_switch_has_no_entry_for_anything():
    assert copies("NXST_FLOW reply (xid=0x4):\n") == ["black-hole"]


def test_all_errors_come_at_once_with_their_columns():
    lines = ["ip,nw_dst=10.0.0.256,actions=2", "ip,nw_dest=1.1.1.1,actions=2", "ip actions=2,outptu:3", "priority=5,ip"]
    lines += ["priority=70000,actions=2", "ip,actions=ct(commit", "actions=" + "clone(" * 99, "group_id=1,type=any"]
    with pytest.raises(BadInput) as error:
        read("\n".join(lines))
    problems = error.value.problems
    assert [problem.span[1:3] for problem in problems] == [*enumerate((11, 4, 14, 0, 10, 21, 0, 12), 1)]
    assert [problem.hint for problem in problems[1:3]] == ["did you mean nw_dst?", "did you mean output?"]


def test_a_field_may_have_its_value_in_parentheses():
    assert parse_match("tcp,nw_dst(10.0.0.1),tp_dst(80),table(2)") == parse_match(
        "tcp,nw_dst=10.0.0.1,tp_dst=80,table=2"
    )


@pytest.mark.parametrize("parts", [("actions=", "1,", ""), ("", "ip,", "actions=1")])
def test_a_flow_with_more_items_than_any_switch_holds_is_refused(parts):
    with pytest.raises(BadInput, match="over the limit"):
        read(parts[0] + parts[1] * 60_000 + parts[2])


def test_a_switch_replaces_by_key():
    switch = Switch()
    lines = (
        "tcp,actions=1",
        "ip,nw_dst=10.0.0.9/8,actions=1",
        "dl_type=0x800,nw_proto=6,actions=2",
        "ip,ip_dst=10.0.0.0/8,actions=2",
    )
    for line in lines:
        switch.add(parse_line(line), Span(Source("", ""), 1))
    assert [entry[:2] for entry in switch.entries()] == [(3, parse_line(lines[2])), (4, parse_line(lines[3]))]


def test_every_public_dump_is_read(shared):
    paths = sorted((shared / "data/ovs-dump-flows").iterdir())
    assert paths and all(readers.read(Source.read(path)).tables for path in paths)


def test_the_spellings_of_one_switch_have_the_same_matches_and_the_same_equal_decisions(shared):
    def model(spelling):
        rules = readers.read(Source.read(shared / f"data/ovs-dump-flows/neutron-br-int-{spelling}.flows"))
        decisions = {}
        for table in rules.tables:
            for rule in table.rules:
                decisions.setdefault(rule.actions, set()).add((table.name, rule.priority, rule.match))
        return set(map(frozenset, decisions.values()))

    assert model("of10") == model("of13") == model("appctl")
