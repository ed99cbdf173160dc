"""The edges of the rule findings and of diff."""

import pytest

import ppl_compiler

NAT = "*nat\n-A {}\nCOMMIT\n*filter\n{}\nCOMMIT\n"
PUBLISH = "PREROUTING {}-p tcp --dport 8080 -j DNAT --to-destination {}"
GUARD = ":{0} - [0:0]\n-A INPUT -j {0}\n-A FORWARD -j {0}\n-A {0} -p tcp --dport 8080 -j REJECT"
NO_FORWARDING = ":FORWARD DROP [0:0]\n-A INPUT -p tcp --dport 8080 -j DROP"
WEB = "tcp any any any 80 accept\n"
FINDINGS = {
    "either of two equal rules can go": (WEB + WEB, [("removable-rule", 1), ("redundant-rule", 2)]),
    "replies that a later rule accepts": (
        "-P INPUT DROP\n-A INPUT -m state --state ESTABLISHED -j ACCEPT\n-A INPUT -j ACCEPT\n",
        [("removable-rule", 2)],
    ),
    "invalid packets before a reject": ("-A INPUT -m state --state INVALID -j DROP\n-A INPUT -j REJECT\n", []),
    "NAT for some sources": (
        NAT.format(PUBLISH.format("-s 10.0.0.0/8 ", "172.17.0.2:80"), GUARD.format("guard")),
        [("bypass", 8)],
    ),
    "kube-proxy's exception for pods": (
        NAT.format(
            "PREROUTING -j KUBE-XLB\n:KUBE-XLB - [0:0]\n-A "
            + PUBLISH.format("-s 10.0.0.0/8 ", "172.17.0.2:80").replace("PREROUTING", "KUBE-XLB"),
            GUARD.format("KUBE-EXTERNAL-SERVICES"),
        ),
        [],
    ),
    "NAT of the port alone": (NAT.format(PUBLISH.format("", ":80"), NO_FORWARDING), [("bypass", 6)]),
    "NAT to the loopback": (NAT.format(PUBLISH.format("", "127.0.0.1:80"), NO_FORWARDING), [("bypass", 6)]),
    "NAT to a host that forwarding denies": (NAT.format(PUBLISH.format("", "172.17.0.2:80"), NO_FORWARDING), []),
}
DIFFS = {
    "another port": ("ip actions=output:1", "ip actions=output:2", {}, "both"),
    "another port in one table": ("ip actions=output:1", "ip actions=output:2", {"chain": "0"}, "both"),
    "a flood reaches ports that no flow names": ("ip actions=flood", "ip actions=output:2", {}, "both"),
    "an output to the packet's own port": ("in_port=1 actions=output:1", "in_port=1 actions=drop", {}, "equal"),
    "the order of outputs": ("ip actions=output:1,output:2", "ip actions=output:2,output:1", {}, "equal"),
    "another next hop": ("10.0.0.0/8 via 192.0.2.1 dev a", "10.0.0.0/8 via 192.0.2.2 dev a", {}, "both"),
    "a table's first IPv6 accept": (WEB, WEB + "tcp 2001:db8::/32 any any 22 accept", {}, "looser"),
    "a table's first IPv6 deny": (WEB, WEB + "tcp 2001:db8::/32 any any 22 deny", {}, "equal"),
}


@pytest.fixture
def compared(tmp_path):
    def diff(old, new, **options):
        (tmp_path / "old").write_text(old)
        (tmp_path / "new").write_text(new)
        return ppl_compiler.diff(tmp_path / "old", tmp_path / "new", **options)

    return diff


@pytest.mark.parametrize("name", FINDINGS)
def test_findings(name, tmp_path):
    text, wanted = FINDINGS[name]
    (tmp_path / "rules").write_text(text)
    found = ppl_compiler.check(tmp_path / "rules").findings
    assert [(finding.code, finding.subjects[0].span.line) for finding in found] == wanted


@pytest.mark.parametrize("name", DIFFS)
def test_relations(name, compared):
    old, new, options, relation = DIFFS[name]
    assert compared(old, new, **options).relation == relation


@pytest.mark.parametrize("rule", ["tcp any any any {} accept\n", "access-list 101 permit tcp any any eq {}\n"])
def test_a_change_is_expected_in_formats_whose_rules_name_no_ip_version(rule, compared):
    old, new = rule.format(80), rule.format(80) + rule.format(443)
    assert [compared(old, new, expect=f"port == {port}").exit_code() for port in (443, 444)] == [0, 1]
