"""Cases that tell the rule checks and `diff` from versions that are wrong in one operator."""

import pytest

import ppl_compiler
from benchmarks.rules import docker, forwards


@pytest.fixture
def write(tmp_path):
    def write(text, name="rules"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_a_witness_leaves_with_its_translated_header(write):
    nat = "*nat\n-A PREROUTING -p tcp --dport 80 -j DNAT --to-destination 10.0.0.9:8080\nCOMMIT\n"
    (finding,) = ppl_compiler.check(write(nat + "*filter\n:INPUT DROP\nCOMMIT\n"), select=["published-port"]).findings
    (hop,) = finding.witness.hops
    assert (finding.witness.traffic["dst_port"], hop.header["dst_ip"], hop.header["dst_port"]) == (80, "10.0.0.9", 8080)


@pytest.mark.parametrize(("first", "relation"), [("output:1", "equal"), ("decap()", "unknown")])
def test_a_table_that_nothing_calls_counts_only_beside_an_unknown_action(first, relation, write):
    old, new = (write(f"table=0 actions={first}\ntable=1 actions=output:{port}\n", f"{port}.flows") for port in (2, 3))
    assert ppl_compiler.diff(old, new).relation == relation


def reported(path, *codes):
    findings = ppl_compiler.check(path, select=list(codes)).findings
    return [(finding.code, *(subject.span.line for subject in finding.subjects)) for finding in findings]


@pytest.mark.parametrize("first", ["-p udp -j ACCEPT", "-p udp -j DROP", "-j LOG"])
def test_a_rule_that_a_write_keeps_from_matching_names_that_write(first, write):
    rules = f"-A INPUT {first}\n-A INPUT -j MARK --set-xmark 0/0xf0\n-A INPUT -m mark --mark 0x10/0x10 -j ACCEPT\n"
    assert reported(write(rules), "unmatchable-rule", "shadowed-rule", "redundant-rule") == [("unmatchable-rule", 3, 2)]


def test_a_write_that_only_some_packets_get_is_not_why_a_rule_is_dead(write):
    rules = "-A INPUT -j ACCEPT\n-A INPUT -p tcp -j MARK --set-mark 0\n-A INPUT -m mark --mark 1 -j DROP\n"
    assert reported(write(rules), "unmatchable-rule", "shadowed-rule") == [("shadowed-rule", 3, 1)]


@pytest.mark.parametrize("target", ["DNAT --to 10.0.0.1", "DNAT --to 10.0.0.1-10.0.0.5:81", "REDIRECT --to-ports 81"])
def test_a_translation_shadows_a_later_one_when_a_filter_asks_for_translated_packets(target, write):
    nat = f"-A PREROUTING -p tcp -j {target}\n-A PREROUTING -d 192.0.2.1 -p tcp --dport 80 -j DNAT --to 10.0.0.9\n"
    rules = f"*nat\n{nat}COMMIT\n*filter\n-A FORWARD -m conntrack --ctstate DNAT -j ACCEPT\nCOMMIT\n"
    assert reported(write(rules), "unmatchable-rule", "shadowed-rule") == [("shadowed-rule", 3, 2)]


@pytest.mark.parametrize(("message", "findings"), [("echo-request", 1), ("destination-unreachable", 0)])
def test_only_an_icmp_request_gets_a_banned_source_in(message, findings, write):
    rules = f"-P INPUT DROP\n-A INPUT -p icmp --icmp-type {message} -j ACCEPT\n-A INPUT -s 192.0.2.1 -j DROP\n"
    assert len(reported(write(rules), "ineffective-ban")) == findings


@pytest.mark.parametrize(
    ("first", "second", "findings"), [("", "", 1), ("-m recent --set", "", 0), ("", "-m recent --set", 0)]
)
def test_a_rule_with_an_effect_that_is_not_modelled_is_neither_removable_nor_an_heir(first, second, findings, write):
    rules = f"-A INPUT -p tcp --dport 7 {first} -j DROP\n-A INPUT -p tcp {second} -j DROP\n"
    assert len(reported(write(rules), "removable-rule")) == findings


def test_only_the_standby_chains_of_a_tool_may_be_unused(write):
    rules = "-N ufw-user-limit\n-N KUBE-MARK-DROP\n-N ufw-user-input\n-A INPUT -j ACCEPT\n"
    assert reported(write(rules), "unused-chain") == [("unused-chain", 3)]


def test_chains_that_double_at_each_level_are_refused_before_they_are_unrolled(write):
    chains = [f"-N c{level}" for level in range(41)]
    jumps = [f"-A c{level} -j c{level + 1}" for level in range(40)]
    assert not ppl_compiler.check(write("\n".join([*chains, "-A INPUT -j c0", *jumps, *jumps, ""]))).complete


def test_each_published_port_is_found_without_a_solver(write, monkeypatch):
    monkeypatch.delattr("ppl_solvers.search.new_solver")
    findings = ppl_compiler.check(write("\n".join(docker(60)) + "\n")).findings
    assert [(f.code, f.witness.traffic["dst_port"]) for f in findings] == [
        ("published-port", 10_000 + i) for i in range(60)
    ]


def test_diff_finds_just_the_forward_that_was_added(write):
    old, new = (write("\n".join(forwards(count)) + "\n", str(count)) for count in (30, 31))
    difference = ppl_compiler.diff(old, new)
    assert {change.direction for change in difference.changes} == {"looser", "other"}
    assert all("10.1.0.30" in change.predicate or "198.18.0.30" in change.predicate for change in difference.changes)


def test_a_later_rule_is_no_heir_for_packets_that_return_before_it(write):
    chain = "-A c -p tcp --dport 1:3 -j DROP\n-A c -p tcp --dport 2 -j RETURN\n-A c -p tcp -j DROP\n"
    assert not reported(write("-N c\n-A INPUT -j c\n" + chain), "removable-rule")


def test_a_ban_that_stops_only_replies_is_ineffective(write):
    rules = "-A INPUT -p tcp --dport 22 -j ACCEPT\n-A INPUT -s 192.0.2.1 -j DROP\n"
    replies = "-A INPUT -m state --state ESTABLISHED -j ACCEPT\n"
    assert reported(write("-P INPUT DROP\n" + rules + replies), "ineffective-ban") == [("ineffective-ban", 3, 2)]


def test_a_rule_behind_a_return_is_shadowed_if_any_packet_is_then_accepted(write):
    chain = "-N c\n-A c -p tcp -j RETURN\n-A c -p tcp --dport 1:9 -j DROP\n"
    rules = chain + "-P INPUT DROP\n-A INPUT -j c\n-A INPUT -p tcp --dport 5 -j ACCEPT\n"
    assert reported(write(rules), "shadowed-rule", "redundant-rule") == [("shadowed-rule", 3, 2)]


def test_a_port_is_published_though_a_later_rule_changes_the_address_again(write):
    nat = "chain a { type nat hook prerouting priority -100; tcp dport 80 dnat to 10.0.0.1; }"
    again = "chain b { type filter hook prerouting priority 0; ip daddr set 10.0.0.2; }"
    forward = "chain c { type filter hook forward priority 0; policy drop; ip daddr 10.0.0.2 accept; }"
    closed = "chain d { type filter hook input priority 0; policy drop; }"
    found = reported(write("\n".join(["table ip t {", nat, again, forward, closed, "}\n"])), "published-port")
    assert [lines[1] for lines in found] == [2]


MARKING = "-N c\n-P INPUT DROP\n-A INPUT -j c\n{}-A INPUT -m mark --mark 1 -j ACCEPT\n"
MARK, LEAVE, LET_IN = "-A c -j MARK --set-mark 1\n", "-A c -p tcp -j RETURN\n", "-A c -p udp -j ACCEPT\n"


@pytest.mark.parametrize(
    ("old", "new", "relation"),
    [
        (LEAVE + LET_IN + MARK, LEAVE + LET_IN + MARK, "equal"),
        (LEAVE + LET_IN + MARK, LEAVE + LET_IN + MARK.replace("-A c", "-A INPUT"), "looser"),
        (MARK, MARK.replace("1", "2"), "tighter"),
    ],
    ids=["the same", "a return that skips less", "another value"],
)
def test_diff_sees_each_edit_around_a_write(old, new, relation, write):
    assert ppl_compiler.diff(write(MARKING.format(old), "old"), write(MARKING.format(new), "new")).relation == relation


def test_diff_sees_a_last_deny_that_goes(write):
    marks = "-A INPUT -j MARK --set-mark 1\n"
    assert (
        ppl_compiler.diff(write(marks + "-A INPUT -p tcp -j DROP\n", "old"), write(marks, "new")).relation == "looser"
    )


def test_diff_sees_past_an_unknown_action_that_both_sides_have(write):
    old, new = (
        write(f"-A INPUT -p tcp -j NFQUEUE\n{last}", name)
        for name, last in (("old", ""), ("new", "-A INPUT -p tcp -j DROP\n"))
    )
    assert ("unknown", "dropped") in [(change.old, change.new) for change in ppl_compiler.diff(old, new).changes]
