"""One small network for each rule of how devices join up and what policies ask of them."""

import json

import pytest

import ppl_compiler
from ppl_compiler.checks.run import NETWORK_CODES
from ppl_compiler.cli import run
from ppl_compiler.model.findings import OFF_UNLESS_SELECTED

CODES = set(NETWORK_CODES) - OFF_UNLESS_SELECTED
AB = "define host A 10.0.1.1 at s:1; define host B 10.0.2.1 at s:2;\n"
PASS = AB + "define flows s {\nin_port=1,ip,nw_src=10.0.1.1 actions=output:2\n};\n"
MESH = """define node b, c, stub;
define link <a,b>; define link <b,d>; define link <a,c>; define link <c,d>; define link <b,stub>;
define host X 10.0.1.1 at a; define host Y 10.0.2.1 at d;
"""
OPEN = "define firewall f { default accept } at a;\n"
INPUT = """define firewall f {
*filter
:INPUT DROP [0:0]
-A INPUT -i lo -j ACCEPT
-A INPUT -m state --state ESTABLISHED -j ACCEPT
-A INPUT -p tcp --dport 22 -j ACCEPT
COMMIT
}"""
STATEFUL = """define host A 10.0.1.1 at gw:lan; define host B 10.0.2.1 at gw:wan;
define firewall f {
-P FORWARD DROP
-A FORWARD -i lan -j ACCEPT
%s
} at gw;
p o {<A,*,B>} {protocol == tcp} {*} {permit, replies}
q o {<B,*,A>} {*} {*} {deny}
"""
ECMP = """define link <r:1, x:1>; define link <r:2, y:1>; define link <x:2, z:1>; define link <y:2, z:2>;
define host A 10.0.1.1 at r:3; define host B 10.0.2.1 at z:3;
define routes r {\n10.0.2.0/24\n nexthop dev 1\n nexthop dev 2\n};
define routes x {\n10.0.2.0/24 dev 2\n}; define routes z {\n10.0.2.0/24 dev 3\n};
define routes y {\n%s\n};
p o {<A,*,B>} {*} {*} {permit}
"""
NAT = """define link <gw, fw>; define host in 10.0.0.0/24 at gw; define host web 198.51.100.1 at fw;
define nat gw source 10.0.0.0/24 to 203.0.113.0/28 port 1024..65535;
define firewall f {\n%s\ndefault accept\n} at fw;
p o {<in,*,web>} {protocol == tcp} {*} {permit}
"""
CHAIN = "".join(f"define link <r{n}:e, r{n + 1}:w>; define routes r{n} {{ default dev e }};\n" for n in range(70))
LONG = "".join(f"table={n} actions=goto_table:{n + 1}\n" for n in range(250))
CASES = {
    "overrides exempt": (PASS + "d o {*} {*} {*} {deny} x o {<A,*,B>} {*} {*} {allow} x overrides d;", []),
    "overrides exempt only their traffic": (
        PASS + "d o {*} {*} {*} {deny} x o {<A,*,B>} {port == 80} {*} {allow} x overrides d;",
        ["policy-violation d"],
    ),
    "a losing restriction gives way": (
        PASS
        + "define policy_maker hi(1), lo(2); d lo {<A,*,B>} {dst_ip == B} {*} {deny} p hi {<A,*,B>} {*} {*} {permit}",
        [],
    ),
    "a losing demand is waived": (
        AB + "define flows s { actions=drop };"
        "define policy_maker hi(1), lo(2); d hi {<A,*,B>} {*} {*} {deny} p lo {<A,*,B>} {*} {*} {permit}",
        [],
    ),
    "default deny with allow": (PASS + "default deny; x o {<A,*,B>} {*} {*} {allow}", []),
    "a time without --at": (PASS + "d o {*} {*} {day == Mon} {deny}", ["unchecked d"]),
    "a user without a tie": (PASS + "define group g {ann}; d o {*} {user == ann} {*} {deny}", ["unchecked d"]),
    "a tied class": (
        PASS + "define class c {video, rest}; define traffic c == video {protocol == udp}; d o {*} {video} {*} {deny}",
        ["policy-violation d"],
    ),
    "the controller leaves a demand open": (
        AB + "define flows s { actions=controller }; p o {<A,*,B>} {*} {*} {permit} d o {<B,*,A>} {*} {*} {deny}",
        ["unchecked d", "unchecked p"],
    ),
    "an edge port ends a pattern": (
        "define flows s { in_port=1 actions=output:2 };"
        "p o {<s:1,*,s:2>} {*} {*} {permit} q o {<s:2,*,s:1>} {*} {*} {permit}",
        ["policy-violation q"],
    ),
    "a missing port": (AB + "define ports s {1, 2}; define flows s { actions=output:7 };", ["black-hole s:1"]),
    "a link without a port leaves outputs open": (
        "define host A 10.0.1.1 at s; define host B 10.0.2.1 at s; define flows s { actions=output:2 };"
        "p o {<A,*,B>} {*} {*} {permit}",
        ["unchecked p"],
    ),
    "tables that call each other": (AB + "define flows s { actions=resubmit(,0) };", ["loop s:1"]),
    "a long pipeline is no loop": (
        AB + "define flows s {\n" + LONG + "table=250 actions=output:2\n};"
        "p o {<A,*,B>} {port == 2} {*} {permit} d o {*} {port == 1} {*} {deny}",
        ["policy-violation d"],
    ),
    "tags that grow": (
        "define link <s:1, t:1>; define host A 10.0.1.1 at s:2;"
        "define flows s {\nin_port=2 actions=output:1\nin_port=1 actions=in_port\n};"
        "define flows t { actions=push_vlan:0x8100,in_port };",
        ["loop t:1"],
    ),
    "coming back from a middlebox": (
        AB + "define middlebox m; define link <s:3, m:1>; define flows m { actions=in_port };"
        "define flows s {\nin_port=1 actions=output:3\nin_port=3 actions=output:2\n};"
        "w o {<A,*,B>} {*} {*} {waypoint(m)}",
        [],
    ),
    "open nodes take no walks": (
        MESH + OPEN + "d o {<X,*,stub,*,Y>} {*} {*} {deny} h o {*} {*} {*} {hopcount := 4}",
        [],
    ),
    "open nodes take every route": (MESH + OPEN + "w o {<X,*,Y>} {*} {*} {waypoint(b)}", ["policy-violation w"]),
    "one open route meets a demand": (
        MESH + "define firewall f { default deny } at b; p o {<X,*,Y>} {*} {*} {permit}",
        [],
    ),
    "but it must match": (
        MESH + "define firewall f { default deny } at b; p o {<X,*,b,*,Y>} {*} {*} {permit}",
        ["policy-violation p"],
    ),
    "open nodes reach the owner in CTL": (MESH + OPEN + "assert x at(X) && dst_ip == Y -> AF at(Y);", []),
    "a firewall by itself": (
        INPUT + "; p o {*} {protocol == tcp, port == 22} {*} {permit} d o {*} {port == 23} {*} {deny}"
        "q o {*} {protocol == tcp, port == 80} {*} {permit} e o {*} {protocol == udp, state == established} {*} {deny}",
        ["policy-violation e", "policy-violation q"],
    ),
    "an unnamed port is not the loopback": (
        "define host A 10.0.1.1 at s; define host B 10.0.2.1 at s;"
        + INPUT
        + " at B; d o {<A,*,B>} {port == 23} {*} {deny}",
        [],
    ),
    "replies get back": (STATEFUL % "-A FORWARD -m state --state ESTABLISHED -j ACCEPT", []),
    "replies are dropped": (STATEFUL % "", ["policy-violation p"]),
    "every equal-cost path delivers": (ECMP % "10.0.2.0/24 dev 2", []),
    "one equal-cost path drops": (ECMP % "blackhole default", ["policy-violation p"]),
    "a pool that all passes": (NAT % "tcp any 1-1023 any any deny", []),
    "one port of a pool is dropped": (NAT % "tcp 203.0.113.9 40000 any any deny", ["policy-violation p"]),
    "a long path spends the TTL": (
        CHAIN + "define routes r70 { default dev e }; define host A 10.0.1.1 at r0:w; define host B 10.0.2.1 at r70:e;"
        "p o {<A,*,B>} {*} {*} {permit}",
        ["policy-violation p"],
    ),
    "a bypass through a router": (
        AB + "define routes s { 10.0.2.0/24 dev 2 }; define firewall f {\ntcp any any any 22 deny\ndefault accept\n};",
        ["bypass f:1"],
    ),
    "IPv6": (
        "define link <r:1, q:1>; define host A 2001:db8:1::/48 at r:2;"
        "define routes r { 2001:db8:2::/48 dev 1 }; define routes q { ::/0 dev 1 };",
        ["black-hole q:1", "loop q:1"],
    ),
    "Cisco's short port names": (
        "define host A 10.0.1.1 at g:Gi0/1; define host B 10.0.2.1 at g:Gi0/2; define firewall f {\n"
        "interface GigabitEthernet0/1\n ip access-group NONE in\nip access-list extended NONE\n deny ip any any\n"
        "} at g; d o {<A,*,B>} {*} {*} {deny}",
        [],
    ),
    "a policy that names the mark": (PASS + "d o {<A,*,B>} {mark == 7} {*} {deny}", ["policy-violation d"]),
    "a policy that names fragments": (PASS + "d o {<A,*,B>} {fragment == later} {*} {deny}", ["policy-violation d"]),
    "two firewalls and no nodes": (
        "define firewall f { default deny }; define firewall g { default deny }; d o {*} {*} {*} {deny}",
        ["unchecked d"],
    ),
    "Mininet's port names": (
        AB + 'define flows s { in_port="s-eth1" actions=output:"s-eth2" }; p o {<A,*,B>} {*} {*} {permit}',
        [],
    ),
}


@pytest.fixture
def write(tmp_path):
    def write(text):
        (tmp_path / "network.ppl").write_text(text)
        return tmp_path / "network.ppl"

    return write


@pytest.mark.parametrize("engine", ["auto", "sat"])
@pytest.mark.parametrize("name", CASES)
def test_meaning(name, engine, write):
    text, expected = CASES[name]
    report = ppl_compiler.check(write(text), select=CODES, engine=engine)
    assert report.complete
    found = [f"{finding.code} {finding.subjects[0].id}" for finding in report.findings]
    assert sorted(found + [f"unchecked {item.subject.id}" for item in report.unchecked if item.undecided]) == expected


def test_at_says_when_the_tables_hold(write):
    path = write(CASES["a time without --at"][0])
    assert [ppl_compiler.check(path, at=at).exit_code() for at in (None, "Mon 08:00", "Tue 08:00")] == [3, 1, 0]


def test_past_a_hundred_cycles_one_finding_stands_for_all(write):
    pairs = [(a, b) for a in range(6) for b in range(a)]
    text = "".join(f"define link <s{a}:{b + 1}, s{b}:{a + 1}>;" for a, b in pairs) + "define host A 10.0.0.1 at s0:9;"
    text += "".join(f"define flows s{n} {{ ip,nw_dst=10.9.0.0/16 actions=flood }};" for n in range(6))
    (finding,) = ppl_compiler.check(write(text), select=["loop"]).findings
    assert "over 100 cycles" in finding.message
    assert finding.details["destinations"] == ("10.9.0.0/16",)


def test_a_grid_without_tables_is_not_searched_route_by_route(write):
    cells = [(x, y) for x in range(7) for y in range(7)]
    text = f"define node {', '.join(f'n{x}{y}' for x, y in cells)};"
    text += "".join(f"define link <n{x}{y}, n{x + 1}{y}>; define link <n{y}{x}, n{y}{x + 1}>;" for x, y in cells[:-7])
    text += "define host X 10.0.1.1 at n00; define host Y 10.0.2.1 at n66; define firewall f { default accept } at n66;"
    text += "h o {<X,*,Y>} {*} {*} {hopcount := 20} a o {<Y,*,X>} {*} {*} {avoid(n34)}"
    report = ppl_compiler.check(write(text), select=["policy-violation"])
    assert report.complete and [finding.subjects[0].id for finding in report.findings] == ["h", "a"]


def test_destinations_hold_the_only_host_s_own_address(write):
    text = "define link <s:1, t:1>; define host A 10.0.1.1 at s:2; define flows t { arp actions=drop };"
    (hole,) = ppl_compiler.check(write(text + "define flows s { ip,nw_dst=10.0.0.0/8 actions=output:1 };")).findings
    assert hole.details["destinations"] == ("10.0.0.0/8",)


def test_trace_gives_one_outcome_for_each_path(write):
    traced = ppl_compiler.trace(write(ECMP % "blackhole default"), "dst_ip=10.0.2.1", start="a")
    paths = [(path.outcome, [hop.node for hop in path.hops]) for path in traced.outcomes]
    assert paths == [("delivered", ["r", "x", "z"]), ("dropped", ["r", "y"])]
    assert traced.packet["src_ip"] == "10.0.1.1"


def test_trace_lists_routes_and_no_dead_ends(write):
    traced = ppl_compiler.trace(write(MESH), {"dst_ip": "10.0.2.1"}, start="X")
    assert sorted(tuple(hop.node for hop in path.hops) for path in traced.outcomes) == [
        ("a", "b", "d"),
        ("a", "c", "d"),
    ]


def test_trace_reads_a_packet_a_line(write, tmp_path, capsys):
    packets = tmp_path / "packets"
    packets.write_text("".join(json.dumps({"chain": "INPUT", "packet": {"dst_port": p}}) + "\n" for p in (22, 23)))
    assert run(["trace", str(write(INPUT + ";")), "--packets", str(packets)]) == 0
    answers = [json.loads(line)["outcomes"][0]["outcome"] for line in capsys.readouterr().out.splitlines()]
    assert answers == ["delivered", "dropped"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trace", "--packet", "dst_ipp=1.2.3.4", "--from", "A"], "did you mean dst_ip?"),
        (["trace", "--packet", "dst_ip=1.2.3.4", "--from", "s"], "--from s:PORT"),
        (["trace", "--packet", "dst_ip=1.2.3.4", "--from", "s:7"], "s has no port 7"),
        (["query", "--from", "A", "--to", "s:7"], "s has no port 7"),
        (["query", "--all-pairs", "--ctl", "delivered"], "ask one question"),
    ],
)
def test_a_bad_question_says_what_to_change(arguments, message, write, capsys):
    assert run([arguments[0], str(write(PASS + "define ports s {1, 2};")), *arguments[1:]]) == 2
    assert message in capsys.readouterr().err
