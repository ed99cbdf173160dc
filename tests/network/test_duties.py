"""What is asked of the devices once ranks have settled conflicts, and which rules are asked."""

import pytest

import ppl_compiler
from ppl_compiler.cli import run

AB = "define host A 10.0.1.1 at g:Gi0/1; define host B 10.0.2.1 at g:Gi0/2;\n"
RANKS = "define policy_maker hi(1), lo(2);\n"
NARROW = """define link <s:1, t:1> bandwidth 10 Mbps; define host A 10.0.1.1 at s:2; define host B 10.0.2.1 at t:2;
define firewall f { tcp any any any any accept } at s;
win hi {<A,*,B>} {protocol == tcp} {%s} {bandwidth := 8 Mbps}
lose lo {<A,*,B>} {protocol == udp} {*} {bandwidth := 8 Mbps}
"""
CISCO = """define firewall f {
interface Gi0/1
 ip access-group IN in
interface Gi0/2
 ip access-group OUT out
ip access-list extended IN
 permit tcp any any
ip access-list extended OUT
 permit tcp any any eq 80
} at %s;
udp o {<A,*,B>} {protocol == udp} {*} {deny}
ssh o {<A,*,B>} {port == 22} {*} {deny}
"""
CASES = {
    "a reservation that loses is waived": (RANKS + NARROW % "*", []),
    "a demand loses at each pair of hosts": (
        RANKS + AB + "define firewall f {\ntcp any any any 22 deny\ndefault accept\n} at g;"
        "p lo {<hosts,*,hosts>} {*} {*} {permit} d hi {*} {protocol == tcp, port == 22} {*} {deny}",
        [],
    ),
    "a restriction gives way at each pair of hosts": (
        RANKS + AB + "define firewall f {\ntcp 10.0.1.1 any 10.0.2.1 22 accept\ntcp 10.0.2.1 any 10.0.1.1 22 accept\n}"
        "at g; d lo {*} {*} {*} {deny} p hi {<hosts,*,hosts>} {protocol == tcp, port == 22} {*} {permit}",
        [],
    ),
    "a class of one value has no tie": (
        AB + "define firewall f { default accept } at g; define class k {v}; d o {*} {k == v} {*} {deny}",
        ["unchecked d"],
    ),
    "one port of a configuration": (AB + CISCO % "g:Gi0/1 in", ["ssh"]),
    "both ports of a configuration": (AB + CISCO % "g:Gi0/1, g:Gi0/2", []),
    "IPv6 against IPv4 rules": (
        "define firewall f {\n-A INPUT -s 10.0.0.1 -j DROP\n}; d o {*} {src_ip == 2001:db8::1} {*} {deny}",
        ["unchecked d"],
    ),
    "a host that only does not forward": (
        "define firewall f {\n-P INPUT ACCEPT\n-P FORWARD DROP\n}; d o {*} {port == 22} {*} {deny}",
        ["d"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_broken_policies(name, tmp_path):
    text, wanted = CASES[name]
    (tmp_path / "net.ppl").write_text(text)
    report = ppl_compiler.check(tmp_path / "net.ppl", select=["policy-violation"])
    broken = [finding.subjects[0].id for finding in report.findings]
    assert broken + [f"unchecked {item.subject.id}" for item in report.unchecked] == wanted


@pytest.mark.parametrize(("options", "code"), [(["--at", "Mon 08:00"], 0), (["--at", "Tue 08:00"], 1), ([], 3)])
def test_a_reservation_loses_only_while_the_winner_holds(options, code, tmp_path):
    (tmp_path / "net.ppl").write_text(RANKS + NARROW % "day == Mon")
    assert run([str(tmp_path / "net.ppl"), *options]) == code
