"""The stream of updates, and the class behind it."""

import json
import subprocess
from itertools import combinations

import pytest

from ppl_compiler import BadInput, Guard
from ppl_compiler.cli import run

LINE = """
define link <s1:2, s2:1>; define link <s2:2, s3:1>;
define host A 10.0.1.12 at s1:1; define host B 10.0.2.12 at s1:3;
define host C 10.0.3.22 at s3:3; define host D 10.0.4.22 at s3:4;
define firewall campus {
  any 10.0.1.12 any 10.0.3.0/24 any deny
  default accept
};
define flows s1 { priority=1,ip actions=output:2 };
define flows s2 { priority=1,ip,in_port=1 actions=output:2 };
define flows s3 { priority=0 actions=drop };
"""
ROUTERS = """
define link <r1:eth0, r2:eth0>; define link <r1:eth1, r2:eth1>;
define routes r1 {
  192.0.2.0/30 dev eth0 scope link
  10.0.0.0/8 dev eth0
  10.0.0.0/8 dev eth1 metric 5
};
define routes r2 { 10.0.0.0/8 dev lan };
"""
TO_C = "priority=5,ip,nw_dst=10.0.3.22"


@pytest.fixture
def write(tmp_path):
    def write(text, name="network.ppl"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return str(tmp_path / name)

    return write


def codes(verdict):
    return verdict.accepted, [finding.code for finding in verdict.findings]


def test_a_deletion_can_open_a_bypass(write):
    guard = Guard(write(LINE))
    assert guard.add("s1", "priority=9,ip,nw_src=10.0.1.12,nw_dst=10.0.3.0/24 actions=drop").accepted
    assert guard.add("s3", f"{TO_C} actions=output:3").accepted
    assert codes(guard.delete("s1", "ip,nw_dst=10.0.3.0/24,nw_src=10.0.1.12,priority=9")) == (False, ["bypass"])
    assert guard.delete("s1", "priority=8,ip,nw_src=10.0.1.12,nw_dst=10.0.3.0/24").accepted  # there is no such flow


def test_an_old_hole_blocks_nothing_but_may_not_grow(write):
    guard = Guard(write(LINE.replace("priority=0 actions=drop", f"{TO_C},tcp,tp_dst=80 actions=output:3")))
    assert guard.add("s3", "priority=7,tcp,nw_dst=10.0.3.22,tp_dst=80 actions=output:4").accepted
    verdict = guard.add("s3", "priority=7,tcp,nw_dst=10.0.3.22,tp_dst=80/0xfffe actions=output:3")
    assert codes(verdict) == (False, ["bypass"])
    assert verdict.findings[0].witness.traffic["dst_port"] == 81


def test_a_batch_is_judged_as_a_whole(write):
    guard = Guard(write(LINE))
    deliver = {"device": "s3", "add": f"{TO_C} actions=output:3"}
    block = {"device": "s1", "add": "priority=9,ip,nw_src=10.0.1.12 actions=drop"}
    assert not guard.batch([block, deliver, {"device": "s1", "delete": "priority=9,ip,nw_src=10.0.1.12"}]).accepted
    assert guard.batch([block, {"device": "s9", "add": "actions=drop"}]).error
    assert not guard.update(deliver).accepted
    assert guard.batch([deliver, block]).accepted


def test_a_black_hole_is_reported_but_accepted(write):
    update = {"device": "s3", "delete": "priority=0"}
    assert codes(Guard(write(LINE)).update(update)) == (True, ["black-hole"])
    assert codes(Guard(write(LINE), ignore=["black-hole"]).update(update)) == (True, [])


def test_a_firewall_rule_is_an_order(write):
    guard = Guard(write(LINE))
    assert guard.add("s3", "priority=5,ip,nw_dst=10.0.4.22 actions=output:4").accepted
    verdict = guard.insert("campus", "tcp any any 10.0.4.22 22 deny", 2)
    assert codes(verdict) == (True, ["bypass"]) and verdict.findings[0].subjects[0].id == "campus:2"
    (entry,) = verdict.remove
    assert guard.delete(entry.device, entry.text).accepted
    assert guard.existing().findings == ()


def test_a_link_event_is_a_fact(write):
    guard = Guard(write(LINE + "p1 ops {<A,*,D>} {*} {*} {permit}"), ignore=["bypass"])
    assert guard.add("s3", "priority=5,ip,nw_dst=10.0.4.22 actions=output:4").accepted
    verdict = guard.link("s3:1", "S2:2", up=False)
    assert codes(verdict) == (True, ["black-hole", "policy-violation"])
    assert "whose link is down" in verdict.findings[0].message
    assert [entry.id for entry in verdict.remove] == ["s1:1"]
    assert codes(guard.link("s2", "s3", up=True)) == (True, [])
    assert codes(guard.delete("s2", "priority=1,ip,in_port=1")) == (False, ["black-hole", "policy-violation"])


def test_routes_are_written_as_for_ip_route(write):
    guard = Guard(write(ROUTERS))
    assert codes(guard.add("r2", "10.1.0.0/16 dev eth0")) == (False, ["loop"])
    assert guard.add("r1", "ip route add blackhole 10.1.0.0/16").accepted
    assert guard.add("r2", "10.1.0.0/16 dev eth0").accepted
    assert codes(guard.add("r1", "10.1.2.0/24 via 192.0.2.2")) == (False, ["loop"])
    assert codes(guard.delete("r1", "10.1.0.0/16")) == (False, ["loop"])


def test_a_route_that_a_dead_link_uncovers_is_checked(write):
    guard = Guard(write(ROUTERS), select=["loop"])
    assert guard.batch([{"device": "r2", "add": "10.1.0.0/16 dev eth1"}]).findings
    assert guard.add("r1", "10.1.0.0/16 dev eth0").accepted
    assert guard.link("r1:eth0", "r2:eth0", up=False).accepted
    assert guard.add("r1", "blackhole 10.1.0.0/16 metric 9").accepted
    assert guard.add("r2", "10.1.0.0/16 dev eth1").accepted
    assert codes(guard.delete("r1", "10.1.0.0/16 metric 9")) == (False, ["loop"])


def test_a_node_gets_its_first_table(write):
    nodes = "define node s1; define node s2; define ports s1 {1, 2, 3};"
    guard = Guard(
        write(nodes + "define link <s1:1, s2:1>; define link <s1:2, s2:2>;"),
        select=["loop"],
    )
    assert guard.add("s1", "actions=output:2").accepted
    assert codes(guard.add("s2", "in_port=2 actions=output:1")) == (False, ["loop"])
    assert guard.add("s2", "in_port=2 actions=output:3").accepted


def test_a_port_may_be_spelled_otherwise_than_in_the_links(write):
    links = "define link <s1:s1-eth1, s2:s2-eth1>; define link <s1:s1-eth2, s2:s2-eth2>;"
    guard = Guard(write(links + "define flows s1 { in_port=7 actions=8 }; define flows s2 { in_port=7 actions=8 };"))
    assert guard.add("s1", "in_port=1 actions=2").accepted and guard.add("s1", "in_port=7 actions=2").accepted
    assert codes(guard.add("s2", "in_port=2 actions=1")) == (False, ["loop"])


def test_a_nat_carries_traffic_into_the_update(write):
    nat = "define firewall nat {\n*nat\n-A PREROUTING -d 10.9.9.9 -j DNAT --to-destination 11.0.0.1\nCOMMIT\n} at r1;"
    deny = "define firewall campus {\nany any any 11.0.0.1 any deny\ndefault accept\n};"
    guard = Guard(write(ROUTERS + nat + deny), ignore=["black-hole"])
    assert guard.add("r1", "11.0.0.0/8 dev eth0").accepted
    assert codes(guard.add("r2", "11.0.0.0/8 dev lan")) == (False, ["bypass"])


@pytest.mark.parametrize("actions", ["encap(nsh),output:2", "group:4"])
def test_what_cannot_be_decided_is_rejected(write, actions):
    verdict = Guard(write(LINE)).add("s1", f"priority=7,ip actions={actions}")
    assert not verdict.accepted and verdict.undecided and not verdict.findings


def test_running_out_of_time_is_no_pass(write):
    verdict = Guard(write(LINE), timeout=1e-9).add("s3", f"{TO_C} actions=output:3")
    assert not verdict.accepted and "time limit" in verdict.undecided[0]


def test_the_removal_is_a_smallest_one_although_it_uncovers_other_flows(write):
    flows = {
        "s1": ["priority=3,ip,nw_dst=10.0.3.22 actions=2", "priority=2,ip,nw_dst=10.0.3.0/24 actions=2"],
        "s2": ["priority=3,tcp actions=2", "priority=2,udp actions=2", "priority=1,ip,nw_dst=10.0.3.0/25 actions=2"],
        "s3": [
            "priority=3,tcp,in_port=1 actions=3",
            "priority=2,in_port=1 actions=4",
            "priority=1,in_port=1 actions=3",
        ],
    }

    def existing(without=()):
        kept = {
            n: "\n".join(x for i, x in enumerate(lines, 1) if f"{n}:{i}" not in without) for n, lines in flows.items()
        }
        tables = "".join(f"define flows {n} {{\n{text}\npriority=0 actions=drop\n}};" for n, text in kept.items())
        return Guard(write(LINE[: LINE.index("define flows")] + tables)).existing()

    removed = [entry.id for entry in existing().remove]
    assert removed == ["s1:1", "s1:2"] and not existing(removed).findings
    ids = [f"{name}:{number + 1}" for name, lines in flows.items() for number in range(len(lines))]
    assert all(existing(fewer).findings for fewer in combinations(ids, 1))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[1]", "JSON object"),
        ("{}", "nothing"),
        ('{"device": "s1"}', "has no add"),
        ('{"device": "s1", "ad": "x"}', "did you mean add"),
        ('{"device": "s1", "add": "a", "delete": "b"}', "cannot be made of"),
        ('{"device": 1, "add": "actions=drop"}', "must be a string"),
        ('{"device": "s11", "add": "actions=drop"}', "did you mean s1"),
        ('{"device": "A", "add": "actions=drop"}', "is a host"),
        ('{"device": "s1", "add": "ip,nw_dst=10.0.0.300 actions=drop"}', "10.0.0.300"),
        ('{"device": "s1", "delete": "group_id=x"}', "group"),
        ('{"batch": [3]}', "JSON object"),
        ('{"batch": [{"link": ["s1", "s2"], "up": false}]}', "line of its own"),
        ('{"link": ["s1:2", "s3:1"], "up": false}', "no link"),
        ('{"link": ["s1:2", "s2:1"], "up": "no"}', "true or false"),
        ('{"firewall": "campus", "insert": "tcp any any any 22 deny", "position": 9}', "from 1 to 2"),
        ('{"firewall": "campus", "insert": "tcp any any any 22 maybe"}', "maybe"),
    ],
    ids=range(18),
)
def test_a_bad_line_is_answered_with_its_cause(write, line, cause):
    verdict = Guard(write(LINE)).update(line)
    assert not verdict.accepted and cause in verdict.error


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_stream_goes_on_after_a_bad_line(write, capsys, encoding):
    attack = json.dumps({"device": "s3", "add": f"{TO_C} actions=output:3"})
    updates = write(f'{attack}\r\n\r\nnonsense\r\n{{"batch": []}}'.encode(encoding), "updates.jsonl")
    assert run(["guard", write(LINE), "--updates", updates]) == 0
    first, second, third = map(json.loads, capsys.readouterr().out.splitlines())
    assert not first["accepted"] and first["findings"][0]["witness"]["hops"][-1]["rules"][0]["file"] == updates
    assert not second["accepted"] and second["error"] and third == {"version": 1, "accepted": True, "findings": []}


def test_each_line_is_answered_at_once(write, command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([command, "guard", write(LINE), "--updates", "-"], **pipes) as process:
        print('{"device": "s1", "delete": "priority=77"}', file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["accepted"]
    assert process.returncode == 0


def test_faults_that_are_there_are_named_with_what_to_remove(shared, write, capsys):
    path = str(shared / "cases/network/bypass-one-switch.ppl")
    assert run(["guard", path, "--format", "json"]) == 1
    assert [entry["id"] for entry in json.loads(capsys.readouterr().out)["remove"]] == ["s1:2"]
    assert run(["guard", path, "--updates", write("", "none.jsonl")]) == 0
    assert "remove s1:2" in capsys.readouterr().err


def test_a_check_that_the_guard_lacks_is_refused(write):
    with pytest.raises(BadInput, match="does not check shadowed-rule"):
        Guard(write(LINE), select=["shadowed-rule"])


def test_the_index_forgets_what_is_deleted(write):
    guard = Guard(write(ROUTERS), select=["loop"])
    before = len(guard.checker.state.index.root.children[0].children)
    for number in range(200):
        assert guard.add("r2", f"11.{number}.0.0/16 dev lan").accepted
        assert guard.delete("r2", f"11.{number}.0.0/16").accepted
    assert len(guard.checker.state.index.root.children[0].children) == before


def test_an_old_leak_blocks_nothing_when_its_flow_is_written_again(write):
    slices = "define slice red {s1, s2} {dst_ip == 10.0.3.1}; define slice blue {s2} {dst_ip == 10.0.2.1};"
    leak = "priority=5,ip,nw_dst=10.0.3.1 actions=mod_nw_dst:10.0.2.1,output:2"
    guard = Guard(
        write(LINE.replace("define flows s1 {", f"{slices} define flows s1 {{\n{leak}\n")), select=["slice-leak"]
    )
    assert guard.add("s1", leak).accepted


def test_a_reachable_policy_is_judged_on_all_its_packets(write):
    guard = Guard(write(LINE + "p net {<B,*>} {dst_ip == 10.0.0.0/16} {*} {reachable};"), ignore=["bypass"])
    for last in "22", "23":
        assert guard.add("s3", f"priority=5,ip,nw_dst=10.0.3.{last} actions=output:3").accepted
    assert guard.delete("s3", TO_C).accepted
    assert codes(guard.delete("s3", "priority=5,ip,nw_dst=10.0.3.23")) == (False, ["policy-violation"])


@pytest.mark.parametrize(("miss", "expected"), [("continue", (False, ["loop"])), ("controller", (True, []))])
def test_a_miss_does_what_the_switch_is_set_to(write, miss, expected):
    text = LINE.replace("priority=0 actions=drop", f"\novs-ofctl mod-table s3 0 {miss}\ntable=1 actions=in_port\n")
    guard = Guard(
        write(text.replace("priority=1,ip,in_port=1 actions=output:2", "priority=1,ip,in_port=2 actions=in_port"))
    )
    assert codes(guard.add("s2", "priority=5,ip,in_port=1,nw_dst=10.0.4.22 actions=output:2")) == expected


@pytest.mark.parametrize("asks", ["priority=0 actions=controller", "\novs-ofctl mod-table s2 0 controller\n"])
def test_a_restriction_may_not_come_to_hang_on_the_controller(write, asks):
    text = LINE.replace("priority=1,ip,in_port=1 actions=output:2", asks).replace(
        "ip actions=output:2", "ip actions=drop"
    )
    guard = Guard(write(text + "p net {<A,*,D>} {*} {*} {deny};"), ignore=["bypass"])
    verdict = guard.add("s1", "priority=5,ip,nw_dst=10.0.4.22 actions=output:2")
    assert not verdict.accepted and "controller" in verdict.undecided[0]
