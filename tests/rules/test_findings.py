import re
from importlib.resources import files

import pytest

import ppl_compiler
from benchmarks import rules as benchmarks
from ppl_compiler.checks.rules.dead import DEAD_CODES

CODES = (
    *DEAD_CODES, "removable-rule", "ineffective-ban", "published-port", "unused-chain", "ambiguous-flows",
    "correlation", "generalization",
)  # fmt: skip


@pytest.fixture
def found(tmp_path):
    def check(text, **options):
        (tmp_path / "rules").write_text(text)
        return lines(tmp_path / "rules", **options)

    return check


def lines(path, **options):
    report = ppl_compiler.check(path, **options)
    assert report.complete
    return [(finding.code, *(subject.span.line for subject in finding.subjects)) for finding in report.findings]


@pytest.mark.parametrize("code", CODES)
def test_the_example_of_each_page_shows_its_code(code, found):
    page = files("ppl_compiler.reports").joinpath(f"codes/{code}.md").read_text()
    assert [finding[0] for finding in found(re.search(r"(?s)```\n(.*?)```", page)[1], select=[code])] == [code]


def test_a_rule_behind_a_rate_limit_is_live(found):
    assert not found("-A INPUT -p icmp -m limit --limit 1/s -j ACCEPT\n-A INPUT -p icmp -j DROP\n")


def test_a_mark_that_was_just_set_decides_later_rules(found):
    text = "-A INPUT -p tcp -j MARK --set-mark 1\n-A INPUT -m mark --mark 1 -j DROP\n-A INPUT -p tcp -j ACCEPT\n"
    assert found(text) == [("shadowed-rule", 3, 2)]


def test_a_drop_that_keeps_noise_out_of_the_log_is_not_removable(found):
    assert not found("-A INPUT -p udp --dport 137 -j DROP\n-A INPUT -j LOG\n-A INPUT -j DROP\n")


def test_a_deny_of_the_published_port_is_bypassed_unless_forwarding_denies_it_too(found):
    text = """*nat
-A PREROUTING -p tcp --dport 2222 -j DNAT --to-destination 10.1.1.1:22
COMMIT
*filter
-A INPUT -p tcp --dport 2222 -j DROP
{}COMMIT
"""
    assert found(text.format("")) == [("bypass", 5, 2)]
    assert not found(text.format("-A FORWARD -d 10.1.1.1 -j DROP\n"))


def test_a_tie_needs_registers_that_the_pipeline_can_set(found):
    tie = "table=1,priority=5,reg0=1/1 actions=output:1\ntable=1,priority=5,reg0=2/2 actions=output:2\n"
    entry = "table=0,priority=1,in_port=3 actions=load:{}->NXM_NX_REG0[],resubmit(,1)\n"
    assert not found(tie + entry.format(1), select=["ambiguous-flows"])
    assert found(tie + entry.format(3), select=["ambiguous-flows"]) == [("ambiguous-flows", 2, 1)]


def test_a_cover_of_many_rules_goes_to_the_solver_and_stays_minimal(found):
    text = "".join(f"tcp 10.0.{block}.0/24 any any any accept\n" for block in range(256))
    assert found(text + "tcp 10.0.0.0/16 any any 22 deny\n") == [("shadowed-rule", 257, *range(1, 257))]


@pytest.mark.parametrize(
    ("name", "dead"),
    [
        ("cisco-nxos/batfish-rtr-with-acl-current.cfg", [("shadowed-rule", 50, 43), ("redundant-rule", 57, 41)]),
        ("cisco-ios/batfish-as2dept1.cfg", [("shadowed-rule", 113, 112), ("shadowed-rule", 116, 115)]),
        ("iptables-save/synology-2015-cleanup.save", [("redundant-rule", 18, 17)]),
        ("aws-nacl/npguard-aws_acl_1.json", []),
        ("iptables-save/ufw-server2.save", []),
        ("iptables-save/firewalld-fedora27.save", []),
    ],
)
def test_known_dead_rules(shared, name, dead):
    assert lines(shared / "data" / name, select=DEAD_CODES) == dead


def test_known_late_bans(shared):
    path = shared / "data/iptables-S/fail2ban-serverfault-766198.rules"
    assert lines(path, select=["ineffective-ban"]) == [("ineffective-ban", 16, 8), ("ineffective-ban", 17, 8)]


def test_one_switch_in_two_spellings(shared):
    first, second = (lines(shared / f"data/ovs-dump-flows/neutron-br-int-{name}.flows") for name in ("of10", "of13"))
    assert first
    assert first == second


def test_classbench(shared, found):
    acl, firewall = (
        found("\n".join(benchmarks.table(benchmarks.classbench(name))), select=DEAD_CODES)
        for name in ("acl1_1k", "fw1_1k")
    )
    assert (len(acl), len(firewall)) == (22, 13)
    assert {793, 847, 849, 856} <= {line for _, line, *cover in firewall if len(cover) > 1}
