"""In these texts, a line that starts with `-|` must go, and `[[…]]` must go from its line."""

import json
import random
import re
from itertools import product

import pytest

SAVE = "*filter\n:INPUT DROP [0:0]\n{}COMMIT\n"
NFT = "table ip t {{\n  chain input {{\n    type filter hook input priority 0; policy drop;\n{}  }}\n}}\n"
TEXTS = {
    "table": "# web\ntcp any any any 80 accept\n-|tcp 10.0.0.0/8 any any 80 accept  # office\n# end\n",
    "table with a cell of two lines": (
        'protocol,src_ip,dst_port,action,comment\ntcp,any,80,accept,web\n-|tcp,10.0.0.0/8,80,accept,"for\n-|us"\n'
    ),
    "two that make each other removable": (
        "-|tcp any any any 80 accept\ntcp any any any 1-99 accept\n-|tcp any any any 80 accept\n"
    ),
    "iptables-save": SAVE.format("-A INPUT -p tcp -j ACCEPT\n-|-A INPUT -p tcp --dport 22 -j ACCEPT\n"),
    "continued command": (
        "iptables -P INPUT DROP\niptables -A INPUT -p tcp -j ACCEPT\n-|iptables -A INPUT -p tcp \\\n"
        "-|  --dport 22 -j ACCEPT\n"
    ),
    "address list": SAVE.format("-A INPUT -s 10.0.0.0/8 -j ACCEPT\n-|-A INPUT -s 10.1.1.1,10.2.2.2 -j ACCEPT\n"),
    "nftables": NFT.format("    ip protocol tcp accept\n-|    tcp dport { 22,\n-|      80 } accept # old\n"),
    "nftables on one line": NFT.format("    ip protocol tcp accept; [[tcp dport 22 accept; ]]udp dport 53 accept\n"),
    "nftables before a brace": (
        "table ip t { chain c { type filter hook input priority 0; policy drop; ip protocol tcp accept; "
        "[[tcp dport 22 accept ]]} }\n"
    ),
    "nft commands": (
        "nft add table ip t\nnft add chain ip t c '{ type filter hook input priority 0; policy drop; }'\n"
        "nft add rule ip t c ip protocol tcp accept\n-|nft add rule ip t c tcp dport { 22, 23 } accept\n"
    ),
    "cisco": "ip access-list extended A\n 10 permit tcp any any\n remark web\n-| 20 permit tcp any any eq 80 log\n",
    "junos": (
        "firewall {\n filter f {\n  term a { from { protocol tcp; } then accept; }\n-|  term b {\n-|   from {\n"
        "-|    protocol tcp;\n-|    port 22;\n-|   }\n-|   then accept;\n-|  }\n }\n}\n"
    ),
    "junos set": (
        "set firewall filter f term a from protocol tcp\n-|set firewall filter f term a2 from protocol tcp\n"
        "set firewall filter f term a then accept\n-|set firewall filter f term a2 then accept\n"
    ),
    "flows": "priority=9,tcp actions=output:1\n-|priority=5,tcp,tp_dst=22 actions=output:1\n",
    "flows that tie": "priority=9,tcp actions=output:1\n-|priority=9,tcp,tp_dst=22 actions=output:1\n",
    "json on one line": '[{"nw-proto": "TCP", "priority": 1}[[, {"nw-proto": "TCP", "tp-dst": 22, "priority": 2}]]]',
    "inline table": (
        "define firewall f { tcp any any any any accept /* all\n*/ [[tcp any any any 22 accept]]\n"
        "-|  tcp any any any 23 accept // telnet\n  [[tcp any any any 25 accept ]]};\n"
    ),
}


def before(text):
    return re.sub(r"(?m)^-\||\[\[(.*?)\]\]", r"\1", text)


def after(text):
    return re.sub(r"(?m)^-\|.*\n|\[\[.*?\]\]", "", text)


@pytest.mark.parametrize("name", TEXTS)
def test_a_spare_rule_goes_and_nothing_else(repaired, name):
    text, repair = repaired(before(TEXTS[name]), unsafe=False)
    assert text == after(TEXTS[name])
    assert repair.edits and all(edit.safe for edit in repair.edits) and not repair.remaining


def acl(*numbers):
    entry = {"CidrBlock": "10.0.0.0/8", "Egress": False, "Protocol": "-1"}
    entries = [entry | {"RuleNumber": number, "RuleAction": action} for number, action in numbers]
    return json.dumps({"NetworkAcls": [{"NetworkAclId": "acl-1", "Entries": entries}]}, indent=2)


@pytest.mark.parametrize("order", [(1, 2, 3), (2, 1, 3), (3, 2, 1)])
def test_json_keeps_its_commas_right(repaired, order):
    assert repaired(acl(*((number, "allow") for number in order)))[0] == acl((1, "allow"))


SCRIPT = "iptables -P INPUT DROP\niptables -A INPUT -p tcp -j ACCEPT\n"
SSH = "iptables -A INPUT -p tcp --dport 22 -j ACCEPT"
LEFT = {
    "shares its line": f"{SCRIPT}{SSH}; echo done\n",
    "needs a command": f"{SCRIPT}for p in 1 2; do\n  {SSH}\ndone\n",
    "count on its position": (
        f"{SCRIPT}{SSH}\niptables -A INPUT -p udp -j DROP\niptables -I INPUT 3 -p udp --dport 53 -j ACCEPT\n"
    ),
    "rules that are needed": SAVE.format(
        "-A INPUT -s 10.0.0.0/8 -j ACCEPT\n-A INPUT -s 10.1.1.1,192.0.2.1 -j ACCEPT\n"
    ),
    "ignore": SAVE.format(
        "-A INPUT -p tcp -j ACCEPT\n# ppl: ignore[shadowed-rule]\n-A INPUT -p tcp --dport 2 -j ACCEPT\n"
    ),
    "could not be proved": (
        "priority=5,tcp actions=output:2\npriority=5,tcp actions=output:1\npriority=1 actions=output:1\n"
    ),
    "name a port": (
        "define host a 10.0.0.1 at s:1;\ndefine flows s {\npriority=9 actions=drop\n"
        "priority=1,in_port=7 actions=drop\n};\n"
    ),
}


@pytest.mark.parametrize("reason", LEFT)
def test_a_rule_that_cannot_go_stays_with_the_reason(repaired, reason):
    text, repair = repaired(LEFT[reason])
    assert text == LEFT[reason]
    assert any(reason in item.reason for item in repair.remaining)


RISKS = {
    "logged": "ip access-list extended A\n permit tcp any any eq 22 log\n permit tcp any any\n",
    "counted": NFT.format("tcp dport 22 counter accept\nip protocol tcp accept\n"),
    "another reply": "-P INPUT ACCEPT\n-A INPUT -p tcp --dport 22 -j REJECT\n-A INPUT -p tcp -j DROP\n",
    "keeps state": SAVE.format(
        "-A INPUT -m limit --limit 1/s -j LOG\n-A INPUT -m ttl --ttl-eq 3 -j ACCEPT\n"
        "-A INPUT -m recent --set -m ttl --ttl-eq 3 -j ACCEPT\n"
    ),
    "time out": "priority=9,idle_timeout=60,tcp actions=drop\npriority=5,tcp,tp_dst=22 actions=drop\n",
    "named set": (
        "table ip t {\nset s { type ipv4_addr; elements = { 10.0.0.1 } }\nchain c {\n"
        "type filter hook input priority 0; policy drop;\nip saddr @s accept\nip saddr 10.0.0.1 accept\n}\n}\n"
    ),
}


@pytest.mark.parametrize("risk", RISKS)
def test_what_diff_cannot_see_makes_an_edit_unsafe(repaired, risk):
    text, repair = repaired(RISKS[risk], unsafe=False)
    assert text == RISKS[risk] and any(risk in left.reason for left in repair.remaining)
    (edit,) = repaired(RISKS[risk])[1].edits
    assert risk in edit.risk


def test_a_cisco_list_keeps_its_last_entry(repaired):
    text, _ = repaired("ip access-list extended A\n deny tcp any any eq 22\n deny ip any any\n deny ip any any\n")
    assert text == "ip access-list extended A\n deny ip any any\n"


def test_an_ignored_finding_is_left(repaired):
    text = "tcp any any any any accept\ntcp any any any 22 deny # ppl: ignore[shadowed-rule] kept for later\n"
    assert repaired(text)[0] == text


MOVES = [
    ("tcp any any any any accept\ntcp any any any 22 deny\n", "tcp any any any 22 deny\ntcp any any any any accept\n"),
    (
        "1 tcp any any any any accept\n2 tcp any any any 22 deny\n",
        "1 tcp any any any 22 deny\n2 tcp any any any any accept\n",
    ),
    (
        "ip access-list extended A\n 10 permit tcp any any\n 20 deny tcp any any eq 22\n",
        "ip access-list extended A\n 5 deny tcp any any eq 22\n 10 permit tcp any any\n",
    ),
    (
        NFT.format("    ip protocol tcp accept\n    tcp dport 22 drop\n"),
        NFT.format("    tcp dport 22 drop\n    ip protocol tcp accept\n"),
    ),
    (
        "priority=9,tcp actions=output:1\npriority=5,tcp,tp_dst=22 actions=drop\n",
        "priority=9,tcp actions=output:1\npriority=10,tcp,tp_dst=22 actions=drop\n",
    ),
]


@pytest.mark.parametrize(("old", "new"), MOVES)
def test_a_shadowed_rule_can_be_deleted_or_moved(repaired, old, new):
    (deletion,) = repaired(old)[1].edits
    (move,) = deletion.alternatives
    (change,) = move.changes
    assert deletion.safe and not move.safe
    assert change.new == "dropped" and "dst_port == 22" in change.predicate
    assert repaired(old, move=[deletion.subject.id])[0] == new
    assert repaired(old, move=["all"], unsafe=False)[0] == old


def decisions(text):
    rows = [
        (*(range(int(c.split("-")[0]), int(c.split("-")[1]) + 1) for c in w[2:5:2]), w[5])
        for w in map(str.split, text.splitlines())
    ]
    return [
        next((row[2] for row in rows if a in row[0] and b in row[1]), "deny") for a, b in product(range(1, 7), repeat=2)
    ]


@pytest.mark.parametrize("seed", range(40))
def test_a_repaired_list_decides_the_same_and_has_no_rule_to_spare(repaired, seed):
    rng = random.Random(seed)

    def ports():
        return "{}-{}".format(*sorted(rng.randint(1, 5) for _ in range(2)))

    old = "".join(f"tcp any {ports()} any {ports()} {rng.choice(['accept', 'deny'])}\n" for _ in range(12))
    new, repair = repaired(old, unsafe=False)
    assert decisions(new) == decisions(old) and not repair.remaining
    lines = new.splitlines()
    for index in (index for index, line in enumerate(lines) if line.endswith("accept")):
        assert decisions("\n".join(lines[:index] + lines[index + 1 :])) != decisions(old)
