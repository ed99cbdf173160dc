"""The proxy between real Open vSwitch and a real os-ken controller."""

import re
import shlex
import socket
import time
from contextlib import ExitStack
from random import Random

import pytest

from ppl_compiler.guard.openflow import decode, wire
from ppl_compiler.readers.openflow.syntax import parse_line
from tests.guard.peers import Peer
from tests.guard.processes import Controller, Process
from tests.ovs.harness import OpenVSwitch
from tests.ovs.networks import Style, random_switch

pytestmark = pytest.mark.devices
A, B, C, D = "10.0.1.12", "10.0.2.12", "10.0.3.22", "10.0.4.22"
FIREWALL = f"define firewall campus {{\nany {A} any {C} any deny\ndefault accept\n}};\n"
MODIFY, MODIFY_STRICT, DELETE, DELETE_STRICT = 1, 2, 3, 4
REFUSED = {1: [[3, 2]], 4: [[5, 4]]}
VERSIONS = pytest.mark.parametrize("version", [1, 4], ids=["1.0", "1.3"])


class Lab(ExitStack):
    """Hosts A and B are on the first switch of a line, and C and D on the last."""

    def start(self, folder, command, version, count, flows=""):
        self.version, self.command, self.folder = version, command, folder
        hosts = {"A": (A, "s1", 1), "B": (B, "s1", 2), "C": (C, f"s{count}", 3), "D": (D, f"s{count}", 4)}
        links = [((f"s{n}", 6), (f"s{n + 1}", 5)) for n in range(1, count)]
        text = "".join(f"define host {name} {address} at {s}:{p};\n" for name, (address, s, p) in hosts.items())
        text += "".join(f"define link <{a}:{p}, {b}:{q}>;\n" for (a, p), (b, q) in links)
        text += "".join(f"define node s{number};\n" for number in range(2, count))
        (folder / "network.ppl").write_text(text + FIREWALL)
        self.ovs = self.enter_context(OpenVSwitch())
        self.controller = self.enter_context(Controller(version))
        self.ovs.build([host[1:] for host in hosts.values()], links)
        for number in range(1, count + 1):
            settings = f"other-config:datapath-id={number:016x}", "other-config:disable-in-band=true"
            self.ovs.vsctl("set", "bridge", f"s{number}", *settings)
        self.connect(f"unix:{self.ovs.folder}/none")  # a bridge forgets its flows when it gets its first controller
        self.ovs.load("s1", flows)
        return self

    def connect(self, target):
        self.ovs.vsctl(*(word for bridge in self.ovs.bridges for word in ("--", "set-controller", bridge, target)))

    def guard(self, *options):
        addresses = "--listen", 0, "--controller", self.controller.port
        guard = self.enter_context(Process(self.command, "guard", self.folder / "network.ppl", *addresses, *options))
        self.connect(guard.next("listening")["address"])
        guard.existing = guard.next("existing")
        return guard

    def flow(self, dpid, priority, src=None, dst=None, to=None, rewrite=(), **more):
        match = {"dl_type": 0x800} | {name: ip for name, ip in (("nw_src", src), ("nw_dst", dst)) if ip}
        actions = [
            {"type": f"SET_NW_{side.upper()}", f"nw_{side}": address}
            if self.version == 1
            else {"type": "SET_FIELD", "field": f"ipv4_{side}", "value": address}
            for side, address in dict(rewrite).items()
        ]
        actions += [{"type": "OUTPUT", "port": to}] if to else []
        return self.controller.send(dpid, **{"priority": priority, "match": match, "actions": actions} | more)

    def table(self, bridge="s1"):
        return self.ovs.ofctl("--no-stats", "dump-flows", bridge).replace(" reset_counts", "")


@pytest.fixture
def lab(tmp_path, command):
    with Lab() as lab:
        yield lambda *arguments: lab.start(tmp_path, command, *arguments)


@VERSIONS
def test_the_one_switch_attack_never_reaches_the_table(lab, version):
    net = lab(version, 1)
    guard = net.guard()
    assert net.flow(1, 300, A, C) == []
    assert net.flow(1, 100, None, C, to=3) == []
    before = net.table()
    assert net.flow(1, 200, A, B, to=3, rewrite={"src": D, "dst": C}) == REFUSED[version]
    assert [finding["code"] for finding in guard.next("change")["findings"]] == ["bypass"]
    assert net.flow(1, 300, A, C, command=DELETE_STRICT) == REFUSED[version]
    assert net.flow(1, 0, A, command=DELETE) == REFUSED[version]
    assert net.flow(1, 0, A, to=3, command=MODIFY) == REFUSED[version]
    assert net.flow(1, 300, A, C, to=3, command=MODIFY_STRICT) == REFUSED[version]
    assert net.table() == before
    assert net.flow(1, 200, A, B, to=4, rewrite={"src": C, "dst": D}) == []
    assert f"{D}->ip_dst" in net.table()
    assert net.flow(1, 0, None, C, command=DELETE) == []
    assert f"nw_dst={C}" not in net.table()
    assert net.flow(1, 100, None, C, to=3) == REFUSED[version]


@VERSIONS
def test_the_three_switch_attack_is_stopped_at_its_last_step(lab, version):
    net = lab(version, 3)
    guard = net.guard()
    assert net.flow(1, 200, A, B, to=6, rewrite={"src": D}) == []
    assert net.flow(2, 200, D, B, to=6, rewrite={"dst": C}) == []
    assert net.flow(3, 200, D, C, to=3) == REFUSED[version]
    assert net.table("s3") == ""
    assert net.flow(3, 200, D, C, to=4, rewrite={"dst": D}) == []
    assert "priority=200" in net.table("s3")
    net.ovs.vsctl("del-port", "s2-5")
    event = guard.next("link")
    assert (event["up"], event["links"], event["remove"][0]["device"]) == (False, [["s1:6", "s2:5"]], "s1")
    assert net.flow(3, 200, D, C, to=3) == []  # A can no longer get there


def test_groups_and_what_the_switch_refuses(lab):
    net = lab(4, 1, "group_id=1,type=all,bucket=output:1\npriority=9,ip,nw_dst=10.0.3.22,actions=group:1")
    net.guard()
    bucket = [{"actions": [{"type": "OUTPUT", "port": 3}]}]
    assert net.controller.send(1, MODIFY, group_id=1, type="ALL", buckets=bucket) == [[6, 14]]
    assert net.flow(1, 9, A, C, flags=2) == [[5, 3]]  # the switch finds an overlap, so this drop never goes in
    assert net.flow(1, 20, B, C, to=3) == []
    assert net.controller.send(1, 2, group_id=1, type="ALL") == []
    assert net.flow(1, 5, None, C, to=3) == REFUSED[4]


@VERSIONS
def test_expiry_is_followed_but_not_passed_on_unasked(lab, version):
    net = lab(version, 1)
    guard = net.guard()
    assert net.flow(1, 300, A, C, hard_timeout=2) == []
    assert net.flow(1, 100, None, C, to=3) == []
    assert guard.next("expired")["findings"][0]["code"] == "bypass"
    assert net.flow(1, 7, None, B, to=2) == []


def test_a_restarted_guard_reads_the_tables_and_sees_changes_by_others(lab):
    net = lab(4, 1)
    guard = net.guard()
    assert net.flow(1, 300, A, C) == []
    assert net.flow(1, 100, None, C, to=3) == []
    guard.process.kill()
    guard = net.guard("--poll", "0.2")
    assert guard.existing["findings"] == []
    time.sleep(0.3)
    assert net.flow(1, 300, A, C, command=DELETE_STRICT) == REFUSED[4]
    net.ovs.ofctl("--strict", "del-flows", "s1", f"priority=300,ip,nw_src={A},nw_dst={C}")
    assert guard.next("found")["findings"][0]["code"] == "bypass"


def test_monitor_only_reports(lab):
    net = lab(4, 1)
    guard = net.guard("--monitor")
    assert net.flow(1, 100, None, C, to=3) == []
    assert not guard.next("change")["accepted"]
    assert C in net.table()


@VERSIONS
def test_enforce_removes_the_fewest_flows_and_logs_how_to_put_them_back(lab, version, tmp_path):
    attack = f"cookie=0x7,priority=200,ip,nw_src={A},nw_dst={B},actions=mod_nw_dst:{C},output:3"
    net = lab(version, 1, f"{attack}\npriority=5,ip,nw_dst={D},actions=output:4\npriority=4,arp,actions=controller")
    before = net.table()
    watching = net.guard()
    assert len(watching.existing["remove"]) == 1 and net.table() == before
    watching.process.kill()
    guard = net.guard("--enforce", "--log", tmp_path / "removed.sh", "--updates", "-")
    guard.next("removed")
    assert "priority=200" not in net.table() and "priority=5" in net.table()
    guard.tell({"firewall": "campus", "insert": f"tcp any any {D} 22 deny", "position": 1})
    guard.next("removed")
    assert "priority=5" not in net.table() and "priority=4" in net.table()
    for line in (tmp_path / "removed.sh").read_text().splitlines():
        net.ovs.run(*shlex.split(line))
    assert sorted(net.table().splitlines()) == sorted(before.splitlines())


@VERSIONS
def test_decoded_entries_load_as_the_same_ones(version):
    def listed(request):
        switch.send(wire.request(version, request, 1))
        _, kind, xid, body = switch.receive()
        return wire.Message(version, kind, xid, wire.pack(version, kind, xid, body))

    def dumps():
        return [sorted(ovs.ofctl("--no-stats", f"dump-{kind}", "s1").splitlines()) for kind in ("flows", "groups")]

    with OpenVSwitch() as ovs, socket.socket(socket.AF_UNIX) as connection:
        ovs.build([("s1", 1), ("s1", 2)])
        connection.connect(f"{ovs.folder}/s1.mgmt")
        switch = Peer(connection)
        switch.send(wire.hello(version))
        switch.receive()
        for seed in range(6):
            style = Style(sets=version == 4, tree=True)
            unread = r"clone|push:|output:NXM" + r"|reg\d=|metadata=|_mark=|conj|/0x|/255|nw_ecn|table=[1-9]" * (
                version == 1
            )
            lines = [line for line in random_switch(Random(seed), style).splitlines() if not re.search(unread, line)]
            ovs.load("s1", "\n".join(lines), style.version)
            groups = wire.records(wire.multipart_body(listed("OFPGroupDescStatsRequest")), 0) if version == 4 else ()
            texts = [decode.group(record)[1] for record in groups]
            texts += [flow.text for flow in decode.listed_flows(listed("OFPFlowStatsRequest"))]
            before = dumps()
            ovs.load("s1", "\n".join(texts), style.version)
            assert len(texts) == len(lines) and dumps() == before and all(map(parse_line, texts))
