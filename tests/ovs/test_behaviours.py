"""Settings, stateful actions, MPLS and IPv6, beside Open vSwitch. A packet is written as `ofproto/trace` takes it."""

import re
from random import Random

import pytest

from ppl_compiler import snapshot
from ppl_compiler.api.inputs import load
from ppl_compiler.model import fields as f
from ppl_compiler.model.devices import Plan, build_box
from ppl_compiler.model.evaluate import Box, evaluate
from ppl_compiler.model.packets import read_packet
from ppl_compiler.readers.openflow.fields import IP_FRAG
from ppl_compiler.readers.openflow.syntax import parse_match
from ppl_solvers.formula import FALSE, TRUE
from tests.openflow.switches import PORTS, read
from tests.ovs.harness import OpenVSwitch

pytestmark = pytest.mark.devices


@pytest.fixture(scope="module")
def running():
    with OpenVSwitch() as switch:
        yield switch


@pytest.fixture
def ovs(running):
    running.build([("s1", port) for port in PORTS])
    return running


def actions(ovs, packet, *options):
    return ",".join(
        re.findall(r"(?m)^Datapath actions: (.*)", ovs.appctl("ofproto/trace", "--names", "s1", packet, *options))
    )


def real(ovs, packet, *options):
    """The ports that get a copy."""
    return tuple(sorted(re.findall(r"\bs1-(\d)", actions(ovs, packet, *options))))


def exits(rules, packet, **tracked):
    fields = {var: value for var, value, _ in parse_match(packet).match}
    fields[f.FRAGMENT] = min(fields.pop(IP_FRAG, 0), f.LATER_FRAGMENT)
    fields[f.MPLS_DEPTH] = int(f.MPLS_ENTRIES[0] in fields)
    fields |= {f.STATE: tracked.get("state", f.NEW), f.REPLY: tracked.get("reply", 0)}
    return evaluate(Box(rules.lists["main"], PORTS), fields)


def ours(rules, packet, **tracked):
    """The ports that get a copy, for each way that the model allows."""
    ways = exits(rules, packet, **tracked)
    assert all(copy.outcome != "unknown" for copies in ways for copy in copies)
    return {tuple(sorted(copy.port for copy in copies if copy.outcome == "delivered")) for copies in ways}


def random_settings(rng):
    flags = "no-flood", "noflood", "no-forward", "no-receive", "flood"
    commands = [f"mod-port s1 {rng.choice(PORTS)} {rng.choice(flags)}" for _ in range(rng.randrange(3))]
    commands += [f"mod-table s1 {rng.choice(['0', '0', '1', '2', 'all'])} continue" for _ in range(rng.randrange(4))]
    commands += [f"mod-table s1 {rng.randrange(3)} drop"] * rng.randrange(2)
    return [*commands, f"set-frags s1 {rng.choice(('normal', 'nx-match', 'nx-match', 'drop'))}"]


def test_port_table_and_fragment_settings_in_a_script_and_in_a_snapshot(ovs, tmp_path, monkeypatch):
    for name in "OVS_RUNDIR", "PATH":
        monkeypatch.setenv(name, ovs.environment[name])
    tests = "tcp,tp_dst=80", "tcp,tp_dst=0", "in_port=2", "tcp,tcp_flags=+syn", "ip,ip_frag=later"
    packets = "tcp_dst=80", "tcp_dst=22,tcp_flags=syn", "tcp_dst=80,ip_frag=first,tcp_flags=syn", "ip_frag=later"
    seen = set()
    for seed in range(14):
        rng = Random(seed)
        ovs.build([("s1", port) for port in PORTS])
        flows = []
        for priority in range(7):
            table = rng.choice((0, 0, 1, 2, 4))
            onward = f"goto_table:{table + 1}", f"resubmit(,{table + 1})", f"resubmit(,{table + 2}),4"
            action = rng.choice(("flood", "all", "in_port", "2", "3", *onward))
            flows.append(f"table={table},priority={priority},{rng.choice(tests)},actions={action}")
        ovs.load("s1", "\n".join(flows))
        settings = random_settings(rng)
        for command in settings:
            ovs.ofctl(*command.split(), version="OpenFlow12" if "table" in command else "OpenFlow10")
        script = [f"ovs-ofctl {command}" for command in (*settings, *(f"add-flow s1 '{flow}'" for flow in flows))]
        saved = load(snapshot("ovs", out=tmp_path / "now", force=True).network).forwarding["s1"]
        for rules in read("\n".join(script)), saved:
            for packet in (f"in_port={port},tcp,{rest}" for port in PORTS for rest in packets):
                seen.add(sent := real(ovs, packet))
                assert ours(rules, packet) == {sent}, (packet, script)
    assert len(seen) > 10


@pytest.mark.parametrize(
    "later", ["ovs-vsctl set-fail-mode b standalone", "ovs-vsctl set-fail-mode b secure", "ovs-ofctl del-flows b"]
)
def test_a_new_bridge_starts_with_a_normal_flow(ovs, later):
    script = "ovs-vsctl add-br b -- set bridge b datapath_type=dummy", later, "ovs-ofctl add-flow b udp,actions=2"
    for command in script:
        ovs.run(*command.split())
    dump = ovs.ofctl("dump-flows", "b")
    ovs.vsctl("del-br", "b")
    assert ours(read("\n".join(script)), "in_port=1,tcp") == ours(read(dump), "in_port=1,tcp")


def test_a_rewrite_of_ip_protocol_0_is_assumed_or_unknown(ovs):
    flows, packet = "ip,actions=mod_nw_dst:10.9.9.9,2", "in_port=1,ip,nw_dst=10.0.0.1,nw_proto={}"
    ovs.load("s1", flows)
    for protocol in 0, 47:
        ((copy,),) = exits(read(flows), packet.format(protocol))
        assert ("10.9.9.9" in actions(ovs, packet.format(protocol))) == (not copy.assumptions) == bool(protocol)
    ((copy,),) = exits(read(flows.replace("ip,", "ip,nw_proto=0,")), packet.format(0))
    assert copy.outcome == "unknown"


def test_a_select_group_takes_the_buckets_that_hashes_lead_to(ovs):
    flows = "group_id=1,type=select,bucket=weight:1,2,bucket=weight:0,3,bucket=weight:2,4\nactions=group:1"
    ovs.load("s1", flows)
    taken = {real(ovs, f"in_port=1,tcp,dp_hash={hash}") for hash in range(1, 33)}
    assert taken == ours(read(flows), "in_port=1,tcp") == {("2",), ("4",)}


def test_normal_floods_until_it_has_learned(ovs):
    ovs.load("s1", "actions=normal")
    ovs.ofctl("mod-port", "s1", "3", "no-flood", version="OpenFlow10")
    rules = read("actions=normal\novs-ofctl mod-port s1 3 no-flood")
    for destination in (
        "02:00:00:00:00:02",
        "ff:ff:ff:ff:ff:ff",
        "01:80:c2:00:00:00",
        "01:80:c2:00:00:0e",
        "01:80:c2:00:00:10",
    ):
        packet = f"in_port=1,dl_src=02:00:00:00:00:01,dl_dst={destination}"
        assert ours(rules, packet) == {real(ovs, packet)}


def test_what_learn_adds_stays_within_the_ways_of_the_model(ovs):
    learn = "learn(table=1,priority=5,NXM_OF_ETH_DST[]=NXM_OF_ETH_SRC[],output:NXM_OF_IN_PORT[])"
    flows = f"actions={learn},goto_table:1\ntable=1,priority=0,actions=drop"
    ovs.load("s1", flows)
    there, back = (f"in_port={a},dl_src=02:00:00:00:00:0{a},dl_dst=02:00:00:00:00:0{b}" for a, b in ("12", "21"))
    before = real(ovs, back)
    real(ovs, there, "--generate")
    assert (before, real(ovs, back)) == ((), ("1",))
    assert ours(read(flows), back) == {(), ("1", "3", "4")}  # a copy stands for each port that it may have learned


def test_ct_state_matches(ovs):
    states = {"new": f.NEW, "est": f.ESTABLISHED, "rel": f.RELATED, "inv": f.INVALID}
    tests = (
        "+trk+new",
        "+trk+est",
        "+trk-new+est-rpl",
        "+rpl",
        "+trk+inv",
        "-est-rel",
        "-trk",
        "+trk+rel-new-est",
        "-inv",
    )
    for seed in range(6):
        rng = Random(seed)
        flows = ["ip,actions=ct(table=1),goto_table:1"]
        flows += [
            f"table=1,priority={n},ct_state={test},actions={n + 2}" for n, test in enumerate(rng.sample(tests, 3))
        ]
        ovs.load("s1", "\n".join(flows))
        for flags in "new", "est", "est,rpl", "rel", "rel,rpl", "inv":
            found = ours(read("\n".join(flows)), "in_port=1,tcp", state=states[flags[:3]], reply="rpl" in flags)
            assert found == {real(ovs, "in_port=1,tcp", "--ct-next", f"trk,{flags}")}, (flags, flows)


def agree_after(ovs, rng, match, rewrites, tests, packets):
    """Later flows tell by their ports what the rewrites have made of a packet. Gives the ports seen."""
    flows = [f"{match},actions={','.join(rewrites)},resubmit(,1),resubmit(,2),resubmit(,3)"]
    flows += [f"table={table},{rng.choice(tests)},actions={table + 1}" for table in (1, 2, 3)]
    ovs.load("s1", "\n".join(flows))
    sent = [real(ovs, f"in_port=1,{packet}") for packet in packets]
    assert [ours(read("\n".join(flows)), f"in_port=1,{packet}") for packet in packets] == [{s} for s in sent], flows
    return sent


def test_mpls(ovs):
    push = "push_mpls:0x8847"
    steps = (
        push,
        "set_field:5->mpls_label",
        "set_field:3->mpls_tc",
        "set_mpls_ttl:9",
        f"{push},set_field:7->mpls_label,pop_mpls:0x8847",
    )
    tests = [
        f"mpls,mpls_{test}"
        for test in (
            "label=0",
            "label=2",
            "label=5",
            "label=7",
            "tc=3",
            "tc=5",
            "tc=0",
            "bos=1",
            "bos=0",
            "ttl=9",
            "ttl=64",
            "ttl=30",
        )
    ]
    packets = (
        "tcp,nw_ttl=30,ip_dscp=40",
        "tcp6,nw_ttl=9",
        "udp,nw_ttl=0",
        "arp",
        "mpls,mpls_label=7,mpls_tc=5,mpls_ttl=30,mpls_bos=1",
    )
    seen = set()
    for rng in map(Random, range(25)):
        chosen = rng.sample(steps, rng.randrange(3))
        rewrites = [push, *chosen[: 1 if push in chosen else 2]]
        seen.update(agree_after(ovs, rng, "priority=1", rewrites, tests, packets))
    assert len(seen) > 5


def test_ipv6(ovs):
    steps = (
        "set_field:2001:db8::9->ipv6_dst",
        "move:ipv6_src[0..15]->ipv6_dst[0..15]",
        "dec_ttl",
        "set_field:7->ipv6_label",
        "set_field:10->ip_dscp",
        "load:0xfe80->ipv6_src[112..127]",
    )
    tests = (
        "ipv6,ipv6_dst=2001:db8::/126",
        "ipv6,ipv6_dst=::1/::ff",
        "ipv6,ipv6_src=fe80::/10",
        "ipv6,nw_ttl=63",
        "ipv6,ipv6_label=7",
        "ipv6,nw_tos=40",
        "tcp6,tp_dst=80",
        "icmp6,icmp_type=135,nd_target=2001:db8::2",
        "icmp6,tp_src=128",
        "ip",
        "tcp",
        "ipv6,ip_frag=first",
    )
    kinds = (
        "tcp6,tcp_dst=80",
        "tcp6,tcp_dst=80,ip_frag=first",
        "icmp6,icmpv6_type=135,nd_target=2001:db8::2",
        "icmp6,icmpv6_type=128",
        "udp6",
    )
    packets = [f"{kind},ipv6_src=2001:db8::1,ipv6_dst=2001:db8::2,nw_ttl={ttl}" for kind in kinds for ttl in (1, 64)]
    seen = set()
    for rng in map(Random, range(20)):
        seen.update(agree_after(ovs, rng, "ipv6", rng.sample(steps, 2), tests, packets))
    assert len(seen) > 5


ETHERNET = "020000000002020000000001"
TCP_TO_80 = "03e8005000000001000000005002200000000000"


@pytest.mark.parametrize(("offset", "kind"), [("0001", "first"), ("0320", "later")])
def test_a_later_ipv6_fragment_has_protocol_44(ovs, offset, kind):
    addresses = "".join(f"20010db8{host:024x}" for host in (1, 2))
    frame = f"{ETHERNET}86dd60000000001c2c40{addresses}0600{offset}00000001{TCP_TO_80}"
    by_register = (
        "ipv6,actions=move:nw_proto->reg0[0..7],goto_table:1\ntable=1,reg0=44,actions=3\ntable=1,reg0=6,actions=2"
    )
    for flows in "tcp6,actions=2\nipv6,nw_proto=44,actions=3", by_register:
        ovs.load("s1", flows)
        sent = real(ovs, "in_port=1", frame)
        assert ours(read(flows), f"in_port=1,tcp6,ip_frag={kind}") == {sent} == {("3" if kind == "later" else "2",)}


def test_a_switch_that_names_no_vlans_sees_no_ip_under_two_tags(ovs):
    flows = "ip,actions=2\ndl_type=0x8100,actions=3"
    ovs.load("s1", flows)
    box = build_box(Plan("s1", "switch", dict.fromkeys(PORTS, TRUE), (), (), FALSE, two_tags=True), read(flows), ())
    for count, port in enumerate("223"):
        frame = f"{ETHERNET}{'81000005' * count}08004500002800000000400600000a0000010a000002{TCP_TO_80}"
        packet = read_packet({"in_port": 1}) | dict.fromkeys(f.VLAN_TAGS[:count], 0x1005)
        ((copy,),) = evaluate(box, packet)
        assert (copy.port,) == real(ovs, "in_port=1", frame) == (port,)
        assert copy.packet[f.ETH_TYPE] == f.IPV4
