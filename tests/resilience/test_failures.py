import json
import re
import shlex

import pytest

from ppl_compiler import BadInput, check, check_resilience
from ppl_compiler.checks.network import scenarios
from ppl_compiler.cli import run
from ppl_compiler.cli.options import REPORT_FORMATS
from tests.conftest import ROOT

EXAMPLES = ROOT / "policies" / "resilience"
RING = (EXAMPLES / "ring.ppl").read_text()
PAIR = """
define host a 10.1.0.0/24 at r1:lan;
define host b 10.2.0.0/24 at r2:lan;
define link main <r1:p1, r2:p1>;
define link spare <r1:p2, r2:p2>;
define routes r2 { 10.2.0.0/24 dev lan }
"""


@pytest.fixture
def write(tmp_path):
    def written(text):
        (tmp_path / "network.ppl").write_text(text)
        return tmp_path / "network.ppl"

    return written


def summary(report):
    return [(finding.code, finding.subjects[0].id, *finding.details["failures"]) for finding in report.findings]


@pytest.mark.parametrize("engine", ["auto", "z3"])
def test_a_backup_route_opens_a_loop_that_check_does_not_see(engine):
    assert not check(EXAMPLES / "ring.ppl").findings
    report = check_resilience(EXAMPLES / "ring.ppl", failures=1, engine=engine)
    assert summary(report) == [("loop", "r4:24", "north"), ("policy-violation", "web", "north")]
    assert [hop.out_port for hop in report.findings[0].witness.hops[:2]] == ["south", "north"]


def test_a_failover_group_opens_a_bypass():
    for of, part in ("links", "uplink"), ("nodes", "inspect"):
        report = check_resilience(EXAMPLES / "failover.ppl", failures=2, of=of)
        assert summary(report) == [("bypass", "site:1", part), ("policy-violation", "inspected", part)]


def test_a_shorter_prefix_goes_round_the_filter_of_a_dead_port(write):
    text = "define routes r1 {\n10.2.0.0/24 dev p1\n10.0.0.0/8 dev p2\n}\n"
    text += "define firewall out { any any any any any deny } at r1:p1 out;\nshut sec {<a,*,b>} {*} {*} {deny}"
    assert summary(check_resilience(write(PAIR + text), failures=1)) == [("policy-violation", "shut", "main")]


def test_a_dead_port_is_no_edge_port(write):
    text = "define routes r1 { 10.2.0.0/24 dev p1 }\ndefault deny;\nok ops {<a,*,b>} {*} {*} {allow}"
    report = check_resilience(write(PAIR + text), failures=2)
    assert not report.findings and all("with nothing down" in item.reason for item in report.unchecked)


def test_an_assertion_is_held_too(write):
    text = "define routes r1 {\n10.2.0.0/24 dev p1\n10.2.0.0/24 dev p2 metric 5\n}\n"
    text += "assert arrives at(r1) && dst_ip == 10.2.0.1 -> AF at(r2);"
    text = PAIR + text.replace("at(r1) &&", "at(r1) && ttl > 1 &&")
    assert summary(check_resilience(write(text), failures=1)) == []
    assert summary(check_resilience(write(text), failures=2)) == [("policy-violation", "arrives", "main", "spare")]


def test_some_packet_must_stay_reachable(write):
    text = "define routes r1 {\n10.2.0.0/25 dev p1\n10.2.0.128/25 dev p2\n}\n"
    text += "up ops {<r1,*,r2>} {dst_ip in b} {*} {reachable}"
    assert check_resilience(write(PAIR + text), failures=1).exit_code() == 0
    assert summary(check_resilience(write(PAIR + text), failures=2)) == [("policy-violation", "up", "main", "spare")]
    report = check_resilience(write(PAIR + text.replace("{<r1,*,r2>}", "{<r1,*,a>}")), failures=2)
    assert (report.findings, report.exit_code()) == ((), 3)


def test_an_old_fault_is_listed_but_not_blamed_on_a_failure(write):
    report = check_resilience(write(RING.replace("metric 20", "metric 5")), failures=2, ignore=["fragile-policy"])
    assert (report.findings, report.exit_code()) == ((), 3)
    assert [item.reason.split(" with ")[0] for item in report.unchecked] == [
        "it has a loop",
        "it has a policy-violation",
    ]


def test_a_backup_that_asks_the_controller_is_no_pass(write):
    text = (
        (EXAMPLES / "failover.ppl")
        .read_text()
        .replace("watch_port:3,actions=output:3", "watch_port:3,actions=controller")
    )
    report = check_resilience(write(text), failures=1)
    assert report.exit_code() == 3
    assert all(item.reason.startswith("when uplink fails, ") for item in report.unchecked)


def test_survive_holds_against_the_devices(write):
    promise = "keep ops {<r1,*,r2>} {dst_ip in b} {*} {survive := 1}"
    routes = "define routes r1 {\n10.2.0.0/24 dev p1\n%s}\n"
    assert summary(check(write(PAIR + routes % "" + promise))) == [("fragile-policy", "keep", "main")]
    assert summary(check(write(PAIR + routes % "10.2.0.0/24 dev p2 metric 5\n" + promise))) == []


def test_survive_leaves_a_broken_demand_to_check(write):
    text = "define routes r1 { 10.3.0.0/24 dev p1 }\nkeep ops {<r1,*,r2>} {dst_ip in b} {*} {survive := 1}"
    assert [finding.code for finding in check(write(PAIR + text), ignore=["black-hole"]).findings] == [
        "policy-violation"
    ]


def test_a_demand_notices_a_port_that_is_only_watched(write):
    text = "define flows r1 {\ngroup_id=1,type=ff,bucket=watch_port:p1,output:p2\nip actions=group:1\n}\n"
    text += "go ops {<a,*,b>} {*} {*} {permit}"
    report = check_resilience(write(PAIR + text), failures=1, select=["policy-violation"])
    assert summary(report) == [("policy-violation", "go", "main")]


def test_an_assertion_notices_packets_that_the_filter_of_a_dead_port_stopped(write):
    text = "define routes r1 {\n10.2.0.0/24 dev p1\n10.0.0.0/8 dev p2\n}\n"
    text += (
        "define firewall out { any any any any any deny } at r1:p1 out;\nassert shut at(a) && dst_ip in b -> AG !at(b);"
    )
    assert summary(check_resilience(write(PAIR + text), failures=1)) == [("policy-violation", "shut", "main")]


@pytest.mark.parametrize("ways", [{"0/25": "12", "128/25": "213"}, {"0/25": "21", "128/25": "123"}])
def test_a_set_is_tried_on_the_packets_of_each_order_that_leads_to_it(write, ways):
    routes = (f"10.2.0.{half} dev p{port} metric {n}" for half in ways for n, port in enumerate(ways[half]))
    text = "define link <r1:p3, r2:p3>; define routes r1 {\n" + "\n".join(routes) + "\n}\n"
    report = check_resilience(write(PAIR + text + "go ops {<r1,*,r2>} {dst_ip in b} {*} {permit}"), failures=2)
    assert summary(report) == [("policy-violation", "go", "main", "spare")]


def test_the_one_node_that_meets_a_demand_from_anywhere_may_fail(write):
    text = "define link <r0:p, r2:p0>; define link <r1:p, r2:p1>; define host b 10.2.0.0/24 at r2:lan;"
    text += "define routes r0 { blackhole 10.2.0.0/24 }\ndefine routes r1 { 10.2.0.0/24 dev p }\n"
    text += "define routes r2 { 10.2.0.0/24 dev lan }\n"
    text += "go ops {<*,!r2,r2>} {src_ip == 9.9.9.9, dst_ip in b} {*} {permit}"
    report = check_resilience(write(text), failures=1, of="nodes", select=["policy-violation"])
    assert summary(report) == [("policy-violation", "go", "r1")]


def test_a_limit_is_told(monkeypatch):
    monkeypatch.setattr(scenarios, "MOST_SETS", 1)
    report = check_resilience(EXAMPLES / "ring.ppl", failures=1)
    assert report.exit_code() == 3
    assert "all below size 1 were tried" in report.limits[0]


@pytest.mark.parametrize("format", REPORT_FORMATS)
def test_every_format(format, capsys):
    assert run(["resilience", str(EXAMPLES / "failover.ppl"), "--failures", "1", "--format", format]) == 1
    output = capsys.readouterr().out
    assert "when uplink fails" in output
    assert format != "json" or json.loads(output)["findings"][0]["failures"] == ["uplink"]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (RING, {}, "either --failures or --attack"),
        (RING, {"failures": 1, "attack": "degree"}, "either --failures or --attack"),
        (RING, {"failures": 1, "select": ["slice-leak"]}, "nothing would be checked"),
        (RING, {"failures": 0}, "1 or more"),
        (RING, {"failures": 1, "seed": 0}, "--seed has no meaning"),
        (RING, {"failures": 1, "of": "ports"}, "not a value of --of"),
        ("define node a, b;", {"failures": 1}, "no links"),
        ("define node a, b; define link <a, b>;", {"failures": 1}, "no demand and no device"),
    ],
)
def test_bad_requests(text, options, cause, write):
    with pytest.raises(BadInput, match=cause):
        check_resilience(write(text), **options)


def test_the_commands_of_the_manual(monkeypatch, tmp_path, capsys):
    (tmp_path / "policies").symlink_to(ROOT / "policies")
    monkeypatch.chdir(tmp_path)
    commands = re.findall(r"(?m)^ppl-compile (.*)", (ROOT / "docs" / "resilience.md").read_text())
    assert len(commands) > 3
    for command in commands:
        assert run(shlex.split(command)) == ("--failures" in command), capsys.readouterr().err


def test_more_failures_than_parts():
    assert len(check_resilience(EXAMPLES / "failover.ppl", failures=10**9).findings) == 2
