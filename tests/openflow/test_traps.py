"""What Open vSwitch does where one might expect otherwise. The packet is TCP on port 1 unless a case says more."""

import pytest

from ppl_compiler.model import fields as f
from ppl_compiler.model.packets import ORDINARY
from ppl_compiler.model.source import BadInput
from tests.openflow.switches import copies, read, ways

X = "10.9.9.9"
TO_X = f"dst_ip={X}"
ARP = {"arp_op": 1, "arp_tpa": "2.2.2.2"}
MISS, DROPPED = ["black-hole"], ["dropped"]
SET = "actions=write_actions(output:2),goto_table:1"
CLAUSES = "priority=9,ip,nw_dst=2.2.2.2,actions=conjunction(7,1/2)\npriority={},tcp,actions=conjunction(7,2/2)\n"
FALLBACK = "\npriority=5,actions=3"
FAILOVER = "group_id=1,type=ff,bucket=watch_port:2,output:2,bucket=watch_port:3,output:3\nactions=group:1"
ADD_UDP = "ovs-ofctl add-flow s1 udp,actions=2"
TWO = {"dst_ip": "2.2.2.2"}

TRAPS = [
    ("actions=output:1", {}, DROPPED),
    ("actions=in_port", {}, ["1"]),
    ("actions=load:0->in_port,output:1", {}, ["1"]),
    (f"ip,actions=2,mod_nw_dst:{X},3", {}, ["2", f"3 {TO_X}"]),
    ("actions=2,2", {}, ["2", "2"]),
    ("actions=9,2", {}, ["black-hole", "2"]),
    (f"ip,actions=write_actions(output:2,set_field:{X}->ip_dst)", {}, [f"2 {TO_X}"]),
    ("actions=write_actions(output:2,output:3)", {}, ["3"]),
    ("group_id=1,type=all,bucket=4\nactions=write_actions(group:1,output:3)", {}, ["4"]),
    (f"ip,actions=write_actions(mod_nw_dst:{X}),goto_table:1\ntable=1,ip,nw_dst={X},actions=2", {}, MISS),
    (f"{SET}\ntable=1,actions=drop", {}, ["2"]),
    (f"{SET}\ntable=1,udp,actions=3", {}, ["2"]),
    (f"{SET}\ntable=1,actions=clear_actions", {}, DROPPED),
    ("actions=resubmit(,1),2\ntable=1,actions=drop", {}, ["2"]),
    (f"actions=resubmit(,1),2\ntable=1,ip,actions=mod_nw_dst:{X}", {}, [f"2 {TO_X}"]),
    ("actions=2,resubmit(,0)", {}, ["loop"]),
    ("udp,actions=2", {}, MISS),
    ("priority=0 actions=NORMAL", {}, ["2", "3", "4"]),
    (f"ovs-vsctl add-br s1\n{ADD_UDP}", {}, ["2", "3", "4"]),
    (f"ovs-vsctl add-br s1\n{ADD_UDP}\novs-ofctl add-flow s1 priority=0,actions=drop", {}, DROPPED),
    (f"sudo ovs-vsctl add-br s1 -- set Bridge s1 fail_mode=secure\n{ADD_UDP}", {}, MISS),
    (f"ovs-vsctl add-br s1\novs-vsctl set-fail-mode s1 secure\n{ADD_UDP}", {}, MISS),
    (f"ovs-vsctl add-br s1\novs-vsctl set-fail-mode s1 standalone\n{ADD_UDP}", {}, ["2", "3", "4"]),
    (f"ovs-vsctl add-br s1\novs-ofctl del-flows s1\n{ADD_UDP}", {}, MISS),
    ("priority=1000,actions=2\nactions=3", {}, ["3"]),
    ("ip,nw_dst=2.2.2.9/24,actions=2\nip,nw_dst=2.2.2.0/255.255.255.0,actions=3", TWO, ["3"]),
    (f"nw_dst={X},actions=2", ARP, ["2"]),
    ("ip,tp_dst=22,actions=2", {}, ["2"]),
    ("arp,nw_dst=2.2.2.2,actions=2", ARP, ["2"]),
    (f"arp,nw_dst={X},actions=2", ARP, MISS),
    ("icmp,tp_src=8,actions=2", {"icmp_type": 8}, ["2"]),
    ("icmp,tp_src=8,actions=2", {"icmp_type": 0}, MISS),
    ("udp,tcp_dst=53,actions=2", {"protocol": "udp", "dst_port": 53}, ["2"]),
    ("ip,nw_dst=2.0.0.2/255.0.0.255,actions=2", TWO, ["2"]),
    ("tcp,tp_dst=0x50/0xfff0,actions=2", {"dst_port": 95}, ["2"]),
    ("tcp,tp_dst=0x50/0xfff0,actions=2", {"dst_port": 96}, MISS),
    (f"actions=mod_nw_dst:{X},2", ARP, ["2"]),
    (f"actions=mod_nw_dst:{X},2", {"dst_ip": "2001:db8::1"}, ["2"]),
    ("ip,actions=mod_tp_dst:22,2", {"icmp_type": 8}, ["2 icmp_code=22"]),
    ("ip,actions=mod_tp_dst:22,2", {}, ["2 dst_port=22"]),
    ("tcp,tp_dst=80,actions=drop" + FALLBACK, {"fragment": "first"}, ["3"]),
    ("actions=flood", {"ports": ("1", "2", "LOCAL")}, ["2", "LOCAL"]),
    ("actions=flood,all\novs-ofctl mod-port s1 3 no-flood", {}, ["2", "4", "2", "3", "4"]),
    ("actions=flood\nmininet> dpctl mod-port s1-eth3 no-flood", {}, ["2", "4"]),
    ("actions=flood\novs-ofctl mod-port s1 3 no-flood\novs-ofctl mod-port s1 3 flood # again", {}, ["2", "3", "4"]),
    ("actions=flood\novs-ofctl mod-port s1 uplink no-flood", {}, ["unknown"]),
    ("actions=2,all\novs-ofctl mod-port s1 2 down", {}, ["3", "4"]),
    ("actions=2\novs-ofctl mod-port s1 1 no-receive", {}, DROPPED),
    (f"{FAILOVER}\novs-ofctl mod-port s1 2 down", {}, ["3"]),
    ("table=9,actions=2\novs-ofctl -O OpenFlow11 mod-table s1 all continue", {}, ["2"]),
    ("actions=resubmit(,1)\ntable=2,actions=2\novs-ofctl mod-table s1 1 continue", {}, MISS),
    ("udp,actions=2\novs-ofctl mod-table s1 0 controller", {}, ["controller"]),
    ("tcp,tp_dst=80,actions=2\novs-ofctl set-frags s1 nx-match", {"fragment": "first"}, ["2"]),
    ("actions=2\novs-ofctl set-frags s1 drop", {"fragment": "first"}, DROPPED),
    ("actions=all", {}, ["2", "3", "4"]),
    ("actions=normal", {"eth_dst": "01:80:c2:00:00:00"}, DROPPED),
    ("ip,actions=3,dec_ttl,2,goto_table:1\ntable=1,actions=4", {"ttl": 1}, ["3"]),
    ("actions=resubmit(,1),4\ntable=1,ip,actions=dec_ttl,2", {"ttl": 0}, ["4"]),
    ("ip,actions=3,dec_ttl,2", {}, ["3", "2 ttl=63"]),
    ("actions=mod_vlan_vid:5,2", {}, ["2 vlan=5"]),
    ("actions=mod_vlan_vid:5,2", {"vlan": 7}, ["2 vlan=5"]),
    ("actions=push_vlan:0x8100,2", {}, ["2 vlan=0"]),
    ("actions=push_vlan:0x8100,set_field:4101->vlan_vid,2", {"vlan": 7}, ["2 vlan=5 vlan_tci_2=0x1007"]),
    ("actions=strip_vlan,2", {}, ["2"]),
    ("vlan_tci=0,actions=2", {}, ["2"]),
    ("dl_vlan=0xffff,actions=2", {}, ["2"]),
    ("dl_vlan=0xffff,actions=2", {"vlan": 0}, MISS),
    ("dl_vlan=0,actions=2", {"vlan": 0}, ["2"]),
    ("dl_vlan=0,actions=2", {}, MISS),
    ("vlan_vid=5,actions=2", {"vlan": 5}, MISS),
    ("ip,dl_vlan=5,actions=2", {"vlan": 5}, ["2"]),
    ("ip,dl_vlan=5,actions=2", {"vlan": 5, "vlan_tci_2": "0x1006"}, MISS),
    (f"group_id=1,type=all,bucket=mod_nw_dst:{X},2,bucket=3\nip,actions=group:1,4", {}, [f"2 {TO_X}", "3", "4"]),
    (f"group_id=1,type=indirect,bucket=2,mod_nw_dst:{X},3\nip,actions=group:1", {}, [f"3 {TO_X}"]),
    (CLAUSES.format(9) + "priority=9,conj_id=7,actions=2" + FALLBACK, TWO, ["2"]),
    (CLAUSES.format(9) + "priority=9,conj_id=7,actions=2" + FALLBACK, {}, ["3"]),
    (CLAUSES.format(8) + "priority=9,conj_id=7,actions=2" + FALLBACK, TWO, ["3"]),
    (CLAUSES.format(9) + "priority=4,conj_id=7,actions=2" + FALLBACK, TWO, ["3"]),
]


@pytest.mark.parametrize(("flows", "packet", "expected"), TRAPS)
def test_trap(flows, packet, expected):
    assert copies(flows, **packet) == expected


@pytest.mark.parametrize("flows", ["actions=goto_table:1,output:2", "table=2,actions=goto_table:1"])
def test_goto_must_be_last_and_forward(flows):
    with pytest.raises(BadInput, match="goto_table"):
        read(flows)


@pytest.mark.parametrize("command", ["set-frags s1 reassemble", "mod-port s1 2", "mod-table s1 999 continue"])
def test_a_setting_that_is_not_understood_is_refused(command):
    with pytest.raises(BadInput, match=r"s1\.flows:2:"):
        read(f"actions=2\novs-ofctl {command}")


def test_either_of_two_equal_priorities_may_win():
    assert ways("ip,nw_dst=2.0.0.0/8,actions=2\nip,nw_dst=2.2.2.2,actions=3", **TWO) == [["2"], ["3"]]


def test_a_select_group_takes_any_bucket_with_weight():
    group = "group_id=1,type=select,bucket=weight:1,2,bucket=weight:0,4,bucket=bucket_id:2,actions=output:3"
    assert ways(group + "\nactions=group:1") == [["2"], ["3"]]


@pytest.mark.parametrize(("down", "expected"), [("", ["2"]), ("2", ["3"]), ("23", DROPPED)])
def test_fast_failover_takes_the_first_live_bucket(down, expected):
    assert copies(FAILOVER, scratch={f.port_down(port): 1 for port in down}) == expected


def test_only_the_mark_is_part_of_the_packet_that_the_next_bridge_gets():
    assert copies("actions=load:1->reg0,write_metadata:1,load:1->pkt_mark,2") == ["2 mark=0x1"]


def test_witnesses_avoid_protocol_0_which_open_vswitch_does_not_rewrite():
    assert ORDINARY[f.PROTOCOL] != 0


def test_dumped_flows_that_differ_only_in_counters_and_destination_keep_their_own_table():
    line = " cookie=0x0, duration={0}s, table={1}, n_packets={0}, n_bytes=0, priority=5,ip,nw_dst=10.0.0.{0} actions=2"
    rules = read("\n".join(line.format(n, n // 3) for n in (1, 2, 3)))
    assert [len(table.rules) for table in rules.tables] == [2, 1]
    assert copies(rules, dst_ip="10.0.0.2") == ["2"]
