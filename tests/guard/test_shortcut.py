"""Updates that look harmless from their destination alone, and others that only look harmful."""

import pytest

from ppl_compiler import Guard

RING = """
define link <s1:2, s2:1>; define link <s2:2, s1:3>;
define node s3; define flows s3 { actions=drop };
define host A 10.0.0.1 at s1:1; define host B 10.0.0.2 at s2:3; define host C 10.0.0.3 at s2:4;
"""
TO_B, TO_X = "priority=5,ip,nw_dst=10.0.0.2", "priority=5,ip,nw_dst=10.0.0.9"
DROP, ON = "priority=0 actions=drop", "priority=1,ip actions=output:2"
S2 = [f"{TO_B} actions=output:3", ON]
PUSH = f"{TO_X},in_port=1 actions=push_vlan:0x8100,output:2"
TAG_AWARE = "priority=9,dl_vlan=77,ip actions=drop"


def guard_of(folder, s1, s2, more="", **options):
    tables = ("define flows {} {{\n{}\n}};".format(name, "\n".join(its)) for name, its in (("s1", s1), ("s2", s2)))
    (folder / "network.ppl").write_text("\n".join([RING, *tables, more]))
    return Guard(folder / "network.ppl", **options)


def codes(verdict):
    assert not verdict.error and not verdict.undecided
    return sorted({finding.code for finding in verdict.findings})


CASES = {
    "a drop leaves the action set to run": (
        ["ip actions=write_actions(output:2),goto_table:1", "table=1,priority=1 actions=clear_actions"], S2, "",
        f"table=1,{TO_X} actions=drop", ["loop"],
    ),
    "a drop ends only the inner run of a table": (
        ["priority=1,ip,reg0=0 actions=load:1->NXM_NX_REG0[],resubmit(,0),output:2",
         "priority=2,ip,reg0=1 actions=mod_nw_dst:10.0.0.2"], S2, "",
        f"{TO_X},reg0=1 actions=drop", ["loop"],
    ),
    "a drop breaks a demand": (
        [f"{TO_B} actions=output:2"], S2, "p ops {<A,*,B>} {*} {*} {permit};",
        f"{TO_B} actions=drop", ["policy-violation"],
    ),
    "a drop stops replies": (
        [f"{TO_B} actions=output:2", "priority=1,ip actions=output:1"], S2,
        "p ops {<A,*,B>} {*} {*} {permit, replies};", "priority=5,ip,nw_dst=10.0.0.1 actions=drop",
        ["policy-violation"],
    ),
    "a drop breaks an assertion": (
        [f"{TO_B} actions=output:2"], S2, "assert p at(A) && dst_ip == B -> AF at(B);",
        f"{TO_B} actions=drop", ["policy-violation"],
    ),
    "a rewrite leads to the later table": (
        [f"{TO_B} actions=mod_nw_dst:10.0.0.9,goto_table:1", "table=1,priority=0 actions=drop", DROP],
        [f"{TO_X} actions=mod_nw_dst:10.0.0.2,output:2"], "",
        f"table=1,{TO_X} actions=output:2", ["loop"],
    ),
    "the walk gets to a restricted host": (
        [DROP], S2, "p ops {<A,*,B>} {*} {*} {deny};", f"{TO_B} actions=output:2", ["policy-violation"],
    ),
    "a restriction covers IPv6 once a flow names it": (
        [DROP], ["priority=1 actions=output:3"], "define ports s1 {1, 2, 3, 4}; p ops {<s1,*,B>} {*} {*} {deny};",
        "priority=5,ipv6,ipv6_dst=2001:db8::/32 actions=output:2", ["policy-violation"],
    ),
    "a miss goes on to the next table": (
        [DROP], ["ovs-ofctl mod-table s2 0 continue", f"table=1,{ON}"], "", f"{TO_X} actions=output:2", ["loop"],
    ),
    "a new way leads to an old leak": (
        [DROP], [f"{TO_X},in_port=1,nw_src=10.0.0.1 actions=mod_nw_src:10.0.0.7,output:3", DROP],
        "define slice red {s2} {src_ip == 10.0.0.1}; define slice blue {s2} {src_ip == 10.0.0.7};",
        f"{TO_X} actions=output:2", ["slice-leak"],
    ),
    "an old loop is written again": ([ON], S2, "", f"{TO_X} actions=output:2,output:1", []),
    "a loop comes with a black hole": (
        [DROP], [f"{TO_X} actions=output:2"], "",
        "priority=5,ip,nw_dst=10.0.0.8/31 actions=output:2", ["black-hole", "loop"],
    ),
    "a firewall cuts the cycle": (
        [DROP], S2, "define firewall f { any any any any any deny } at s2:2 out;", f"{TO_X} actions=output:2", [],
    ),
    "a pushed tag leads to flows that are not for IP": (
        [DROP], [TAG_AWARE, "priority=5,ip actions=drop", "priority=5,dl_type=0x8100 actions=output:9"],
        "define ports s2 {1, 2, 3, 4};", PUSH, ["black-hole"],
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_an_added_flow(tmp_path, name):
    s1, s2, more, flow, expected = CASES[name]
    assert codes(guard_of(tmp_path, s1, s2, more).add("s1", flow)) == expected


def test_two_tags_pass_the_flows_for_ip(tmp_path):
    guard = guard_of(
        tmp_path,
        [f"{TO_X} actions=push_vlan:0x8100,output:2", DROP],
        ["priority=5,ip actions=drop", "priority=5,ipv6 actions=drop", DROP],
    )
    assert codes(guard.add("s2", "priority=2,in_port=1 actions=pop_vlan,output:2")) == ["loop"]


def test_a_switch_that_sends_to_a_dead_port_has_a_black_hole(tmp_path):
    guard = guard_of(tmp_path, [DROP], S2)
    assert codes(guard.link("s1:2", "s2:1", up=False)) == []
    assert codes(guard.add("s1", f"{TO_B} actions=output:2")) == ["black-hole"]


@pytest.mark.parametrize(
    ("s1", "link"),
    [
        ([f"{TO_B} actions=flood"], ("s1:2", "s2:1")),
        ([f"{TO_B} actions=load:2->NXM_NX_REG0[],output:NXM_NX_REG0[]"], ("s1:2", "s2:1")),
        ([f"{TO_B} actions=group:1", "group_id=1,type=ff,bucket=watch_port:3,output:2"], ("s1:3", "s2:2")),
        ([f"{TO_B} actions=output:2"], ("A", "s1:1")),
    ],
)
def test_a_link_event_touches_all_that_may_use_the_link(tmp_path, s1, link):
    s2 = [f"{TO_B},in_port=1 actions=output:3"]
    guard = guard_of(tmp_path, s1, s2, "p ops {<A,*,B>} {*} {*} {permit};", select=["policy-violation"])
    assert [finding.code for finding in guard.link(*link, up=False).findings] == ["policy-violation"]
