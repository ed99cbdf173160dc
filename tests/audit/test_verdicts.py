import json
import re
import shlex

import pytest

from ppl_compiler import BadInput
from ppl_compiler.cli import run
from tests.audit.domains import EXAMPLE, FOREIGN, ORIGIN, verdicts

BROKEN = {"no_ssh": "policy-violation"}
HONEST = FOREIGN.replace("tp_dst=23", "tp_dst=22")
DEVICES = ORIGIN.partition("oracle")[0]
TO_DB = "priority=10,ip,nw_dst=10.0.2.12 actions=output:2"


def policy(paths, traffic, action):
    return f"\np admin {{{paths}}} {{{traffic}}} {{*}} {{{action}}};"


def test_the_commands_of_the_manual(tmp_path, monkeypatch, capsys):
    manual = (EXAMPLE.parents[1] / "docs" / "audit.md").read_text()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "policies").symlink_to(EXAMPLE.parent)
    lines = re.findall(r"(?m)^ppl-compile (audit (?:keygen|request|respond|verify) .*)", manual.replace("\\\n", ""))
    assert [run([*shlex.split(line, comments=True), "--format", "json"]) for line in lines] == [0, 0, 0, 0, 1]
    (finding,) = json.loads(capsys.readouterr().out.splitlines()[-1])["findings"]
    assert finding["subjects"][0]["id"] == "no_ssh"
    assert [hop["node"] for hop in finding["witness"]["hops"]] == ["a1", "b1", "b3"]


def test_a_domain_that_keeps_to_the_policies_passes(domains):
    assert domains.audit(foreign=HONEST, agreed="dst_ip == DB").exit_code() == 0
    assert not re.search(r'payroll|10\.9|"b2"|priority', domains.reply.read_text())


def test_the_request_names_no_policy_and_no_inner_node(domains):
    domains.ask()
    assert not re.search(r'oracle|ssh|admin|IT|DB|"b3"|"1521"|"22"|deny', domains.request.read_text())


def test_traffic_outside_the_agreement_is_unchecked(domains):
    report = domains.audit(agreed="dst_port == 1521")
    assert (verdicts(report), report.exit_code()) == ({"no_ssh": "unchecked", "checked": "unchecked"}, 3)
    assert '"23"' not in domains.reply.read_text()
    assert domains.verify(ignore=["no_ssh", "checked"]).exit_code() == 0
    assert set(verdicts(domains.audit(agreed="dst_ip == payroll")).values()) == {"unchecked"}


def test_a_policy_that_was_not_asked_about_is_unchecked(domains):
    domains.audit(foreign=HONEST)
    domains.file("origin.ppl", ORIGIN + policy("<IT,*,DB>", "protocol == udp", "deny"))
    assert verdicts(domains.verify()) == {"p": "unchecked"}


def test_entries_are_followed_through_rewrites(domains):
    rewriting = "priority=30,tcp,tp_dst=22 actions=mod_nw_dst:10.9.9.9,output:3\npriority=20,ip,nw_dst=10.9.9.9"
    foreign = FOREIGN.replace("priority=20,ip,nw_dst=10.9.9.9", rewriting)
    report = domains.audit(DEVICES + policy("<IT,*,!b3,hosts>", "dst_port == 22", "deny"), foreign, "dst_ip == DB")
    assert [finding.witness.end for finding in report.findings] == ["payroll"]


@pytest.mark.parametrize("action", ["load:3->NXM_OF_IP_DST[8..15]", "move:NXM_OF_IP_SRC[]->NXM_OF_IP_DST[]"])
def test_a_partly_written_or_copied_field_is_not_any_traffic(domains, action):
    domains.ask()
    body = domains.respond(FOREIGN.replace("nw_dst=10.0.0.0/8 actions=output:2", f"actions={action},output:3"))
    assert "b2" in body and "payroll" not in body and "10.9.9.9" not in body


def test_a_host_shows_only_the_addresses_of_this_traffic(domains):
    origin, foreign = ORIGIN.replace("DB 10.0.2.12", "DB"), HONEST.replace("DB 10.0.2.12", "DB 10.0.2.12, 10.7.7.7")
    assert verdicts(domains.audit(origin, foreign)) == {"oracle": "unchecked"}
    assert "10.7.7.7" not in domains.reply.read_text()
    assert verdicts(domains.audit(origin, HONEST)) == {}


def test_only_the_other_domain_may_know_the_border(domains):
    origin = DEVICES.replace("define link <a1:2, b1:1>;", "").partition("// What")[0]
    origin += policy("*", "dst_ip == 10.0.2.12, dst_port == 22, protocol == tcp", "deny")
    border = "define node a1; define link <a1:2, b1:1>;"
    assert verdicts(domains.audit(origin, FOREIGN + border)) == {"p": "policy-violation"}
    assert verdicts(domains.audit(origin, HONEST + border)) == {}
    with pytest.raises(BadInput, match="names no border"):
        domains.audit(origin, FOREIGN)


@pytest.mark.parametrize(
    ("names", "paths"),
    [
        ("", "*"),
        ("define node b1; define ports b1 {1};", "<b1:1,*>"),
        ("define host IT 10.0.1.0/24 at b1:1;", "<IT,*>"),
    ],
)
def test_the_origin_needs_no_devices(domains, names, paths):
    origin = names + policy(
        paths, "src_ip == 10.0.1.0/24, dst_ip == 10.0.2.12, protocol == tcp, dst_port == 22", "deny"
    )
    ports = "define ports b1 {1, 2, 3};"
    assert verdicts(domains.audit(origin, FOREIGN + ports)) == {"p": "policy-violation"}
    assert verdicts(domains.audit(origin, HONEST + ports)) == {}
    assert verdicts(domains.audit(origin, HONEST + ports, "dst_port == 80")) == {"p": "unchecked"}


def test_both_files_may_hold_the_whole_topology(domains):
    origin = ORIGIN.replace("DB 10.0.2.12", "DB 10.0.2.12 at b3:2") + "define link inner <b1:2, b3:1>;"
    foreign = FOREIGN + "define node a1; define link <a1:2, b1:1>; define host IT 10.0.1.0/24 at a1:1;"
    report = domains.audit(origin + policy("inner", "dst_port == 80", "deny"), foreign)
    assert verdicts(report) == BROKEN | {"p": "policy-violation"}


def test_a_node_without_a_table_is_unknown_unless_it_is_called_own(domains):
    origin = ORIGIN.replace("<a1:2, b1:1>", "<a1:2, a2:1>; define node a2; define link <a2:2, b1:1>")
    with pytest.raises(BadInput, match="names no border"):
        domains.audit(origin)
    assert verdicts(domains.audit(origin, own=["a2"])) == BROKEN


def test_the_other_domain_may_have_nodes_without_tables(domains):
    foreign = "define node b1, b3; define link <b1, b3>; define host DB 10.0.2.12 at b3; define host x 10.8.8.8 at b1;"
    assert verdicts(domains.audit(foreign=foreign)) == BROKEN
    assert "10.8.8.8" not in domains.reply.read_text()


def test_replies_are_followed_back(domains):
    origin = DEVICES + policy("<IT,*,DB>", "protocol == tcp, dst_port == 1521", "permit, replies")
    assert verdicts(domains.audit(origin)) == {"p": "policy-violation"}
    foreign = FOREIGN.replace("priority=0 actions=drop", "priority=15,ip,nw_dst=10.0.1.0/24 actions=output:1")
    assert verdicts(domains.audit(origin, foreign)) == {}
    assert verdicts(domains.audit(origin, foreign, "dst_ip == DB")) == {"p": "unchecked"}


@pytest.mark.parametrize(
    ("action", "code"),
    [
        (TO_DB.replace("output:2", "in_port"), "loop"),
        ("", "black-hole"),
        (TO_DB.replace("=out", "=mod_tp_dst:25,out"), "bypass"),
    ],
)
def test_faults_that_need_no_policy(domains, action, code):
    origin = DEVICES + "define firewall campus {\ntcp any any any 25 deny\ndefault accept\n};"
    foreign = FOREIGN.replace(TO_DB + "\n    priority=0 actions=drop", action)
    foreign = foreign.replace("define flows b1 {", "define flows b1 {\npriority=30,in_port=2 actions=in_port")
    assert code in {finding.code for finding in domains.audit(origin, foreign).findings}


def test_a_conflict_is_reported_only_if_no_hidden_route_could_end_it(domains):
    report = domains.audit(ORIGIN + policy("<IT,*,DB>", "dst_port == 1521", "deny"))
    assert "policy-conflict" in {finding.code for finding in report.findings}
    origin = DEVICES + policy("<IT,*,DB>", "dst_port == 80", "permit") + "\nq admin {b3} {dst_port == 80} {*} {deny};"
    assert [finding.code for finding in domains.audit(origin).findings] == ["policy-violation"]


def test_what_a_reply_cannot_show_is_unchecked(domains):
    origin = DEVICES + policy("<IT,*,DB>", "dst_port == 80", "permit, survive := 1")
    assert verdicts(domains.audit(origin)) == {"p": "unchecked"}


SSH = "dst_ip == 10.0.2.12, protocol == tcp, dst_port == 22"
# b1 stops SSH at the border only.
INSIDE_JOB = FOREIGN.replace("define flows b1 {", "define flows b1 {\npriority=30,in_port=1,tcp,tp_dst=22 actions=drop")
INSIDE_JOB = INSIDE_JOB.replace("define flows b2 {", "define flows b2 {\npriority=5,ip actions=output:1")


@pytest.mark.parametrize("paths", ["*", "<*,DB>", "b3", "<hosts,*,DB>", "<all,*,DB>", "<!IT,*,DB>"])
def test_a_restriction_holds_for_senders_that_the_origin_cannot_name(domains, paths):
    origin = DEVICES + "define zone some {hosts}; define zone all {some, a1};" + policy(paths, SSH, "deny")
    assert [finding.witness.start for finding in domains.audit(origin, INSIDE_JOB).findings] == ["payroll"]
    assert domains.audit(origin, INSIDE_JOB.replace("tp_dst=23", "tp_dst=22"), "dst_ip == DB").exit_code() == 0
    assert "payroll" not in domains.reply.read_text()
    report = domains.audit(origin, INSIDE_JOB, "src_ip == 10.0.1.0/24")
    assert (verdicts(report), report.exit_code()) == ({"p": "unchecked"}, 3)


def test_a_zone_of_named_hosts_asks_about_no_others(domains):
    origin = DEVICES + "define zone all {IT, DB};" + policy("<all,*,DB>", SSH, "deny")
    assert domains.audit(origin, INSIDE_JOB).exit_code() == 0


@pytest.mark.parametrize("drawn", ["", "define node a1; define link <a1:2, b1:1>; define host IT 10.0.1.0/24 at a1:1;"])
def test_a_sender_inside_is_followed_into_the_origin(domains, drawn):
    foreign = INSIDE_JOB.replace("priority=0 actions=drop", "priority=15,ip,nw_dst=10.0.1.0/24 actions=output:1", 1)
    foreign += drawn
    report = domains.audit(
        DEVICES + policy("<*,IT>", "dst_ip == IT, src_ip in {10.9.0.0/16, 10.0.1.7}", "deny"), foreign
    )
    assert (report.findings[0].witness.start, report.findings[0].witness.end) == ("payroll", "IT")


@pytest.mark.parametrize(
    ("statement", "subject", "verdict"),
    [
        ("default deny;" + policy("<IT,*>", "*", "allow"), "default", "policy-violation"),
        ("define firewall campus {\ntcp any any 10.0.2.12 22 deny\ndefault accept\n};", "campus", "bypass"),
        ("define slice red {a1:1};", "red", None),
    ],
)
def test_what_holds_network_wide_needs_an_answer_about_every_sender(domains, statement, subject, verdict):
    report = domains.audit(DEVICES + statement, INSIDE_JOB, "src_ip == 10.0.1.0/24")
    assert (verdicts(report), report.exit_code()) == ({subject: "unchecked"}, 3)
    assert {finding.code for finding in domains.audit(DEVICES + statement, INSIDE_JOB).findings} == {verdict} - {None}


@pytest.mark.parametrize(
    ("statement", "passes"),
    [
        (policy("<hosts,*,DB>", "dst_port == 80", "permit"), False),
        (policy("<IT,*,hosts>", "dst_port == 80", "permit"), False),
        (policy("<IT,*,!b1>", "dst_ip == DB, src_ip == IT, dst_port == 80", "permit"), True),
        (policy("<IT,*,DB>", "dst_port == 80", "reachable"), True),
        ("assert p tcp_dst == 23 -> AG !at(DB);", False),
        ("assert p at(b3) && tcp_dst == 23 -> AG !at(DB);", False),
        ("assert p at(hosts) && tcp_dst == 23 -> AG !at(DB);", False),
        ("assert p !at(IT) && tcp_dst == 23 -> AG !at(DB);", False),
        ("assert p at(IT) && tcp_dst == 22 -> AG !at(DB);", True),
    ],
)
def test_what_ranges_over_hidden_nodes_is_no_pass(domains, statement, passes):
    assert verdicts(domains.audit(DEVICES + statement, INSIDE_JOB)) == ({} if passes else {"p": "unchecked"})


def test_a_start_that_was_not_asked_about_is_unchecked(domains):
    domains.audit(DEVICES + policy("<IT,*,DB>", SSH, "deny"), INSIDE_JOB)
    domains.file("origin.ppl", DEVICES + "define zone both {IT, b3};" + policy("<both,*,DB>", SSH, "deny"))
    assert verdicts(domains.verify()) == {"p": "unchecked"}


def test_a_sender_that_can_only_forge_the_traffic_stays_hidden(domains):
    domains.audit(DEVICES + policy("*", f"{SSH}, src_ip == 10.0.1.0/24", "deny"), INSIDE_JOB)
    assert "payroll" not in domains.reply.read_text()


def test_a_sender_whose_packets_go_to_the_controller_is_no_pass(domains):
    foreign = INSIDE_JOB.replace("priority=5,ip actions=output:1", "priority=5,ip actions=controller")
    assert verdicts(domains.audit(DEVICES + policy("*", SSH, "deny"), foreign)) == {"p": "unchecked"}


def test_a_router_without_addresses_gives_away_no_host_and_forges_none(domains):
    foreign = HONEST.replace("priority=20,tcp,nw_dst", "priority=20,in_port=1,tcp,nw_dst")
    foreign += "define link <r:1, b3:3>; define routes r { 10.0.2.12/32 dev 1 };"
    origin = DEVICES + policy("*", f"{SSH}, src_ip == 10.0.1.0/24", "deny")
    assert verdicts(domains.audit(origin, foreign)) == {}
    report = domains.audit(DEVICES + policy("*", SSH, "deny"), foreign)
    assert [finding.witness.start for finding in report.findings] == ["r"]
    assert "10.9." not in domains.reply.read_text()


def test_a_check_that_is_ignored_needs_no_answer(domains):
    domains.audit(DEVICES + "define slice red {a1:1};", agreed="dst_ip == DB")
    assert domains.verify(ignore=["slice-leak"]).exit_code() == 0


def test_two_foreign_hosts_may_have_a_hidden_way_between_them(domains):
    origin = DEVICES + "define host payroll 10.9.9.9;" + policy("<payroll,*,DB>", "dst_port == 80", "permit")
    origin += "q admin {b1, b3} {dst_port == 80} {*} {deny};"
    assert "policy-conflict" not in {finding.code for finding in domains.audit(origin).findings}


def test_an_assertion_on_all_hosts_is_no_pass_though_the_origin_knows_only_its_own(domains):
    origin = DEVICES.replace("define host DB 10.0.2.12;", "") + "assert p at(hosts) && tcp_dst == 23 -> AG !at(b2);"
    assert verdicts(domains.audit(origin.replace("b1, b3", "b1, b2"))) == {"p": "unchecked"}
