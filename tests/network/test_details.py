"""Cases that tell the network checks from versions that are wrong in one operator."""

import pytest

import ppl_compiler
from ppl_compiler.model.patterns import Matcher
from tests.conflicts.documents import parse
from tests.network.test_meaning import AB, CODES, ECMP, INPUT, MESH, OPEN, PASS

TWO = """define link <s:2, t:1> delay 3 ms; define host A 10.0.1.1 at s:1; define host B 10.0.2.1 at t:2;
define flows s { in_port=1 actions=output:2 }; define flows t { in_port=1 actions=output:2 };
"""
THREE = AB + "define host C 10.0.3.1 at s:3;\n"
SHARED = """define link <r:1, x:1>; define link <r:1, y:1>; define host A 10.0.1.1 at r:2;
define host B 10.0.2.1 at x:2; define host C 10.0.3.1 at y:2;
define routes r { default via 192.0.2.1 dev 1 }; define routes y { default dev 2 };
define routes x {\ndefault dev 2\nlocal 192.0.2.1 dev 1 table local\n};
"""
WIDE = "define firewall f {\n-P FORWARD ACCEPT\n%s\n-A FORWARD -p tcp --dport 22 -j DROP\n};"
FILTER = "define firewall f { any any any any any accept } at s;"
CASES = {
    "a zone's member where nothing enters": (
        "define node s, t, u; define link <s, t>; define link <t, u>; define host A 10.0.1.1 at s;"
        f"define host B 10.0.2.1 at u; {FILTER} define zone Z {{s, t}}; p o {{<Z,*,B>}} {{*}} {{*}} {{permit}}",
        ["unchecked p"],
    ),
    "a node's host has no demand to itself": (
        f"define node s; define host A at s; define host B at s; {FILTER} p o {{<s,*,hosts>}} {{*}} {{*}} {{permit}}",
        [],
    ),
    "a reply to another sender is no reply": (
        THREE + "define flows s {\nip,nw_dst=10.0.2.1 actions=output:2\npriority=1,ip actions=output:3\n};"
        "define zone Z {A, C}; p o {<Z,*,B>} {*} {*} {replies}",
        ["policy-violation p"],
    ),
    "replies to one place are enough for a demand from anywhere": (
        "define host B 10.0.2.1 at s:2; define flows s {\nin_port=2 actions=output:1\nin_port=1 actions=output:2"
        "\nin_port=3 actions=output:2\n}; p o {<*,B>} {*} {*} {replies}",
        [],
    ),
    "an overridden demand asks nothing": (
        AB + "define flows s { actions=drop }; define zone Z {A, B};"
        "p o {<Z,*,Z>} {*} {*} {permit}\nq o {*} {*} {*} {deny}\nq overrides p;",
        [],
    ),
    "hosts that differ only in what they let out": (
        "define node s; define host A 10.0.1.1 at s; define host B 10.0.2.1 at s; define host C 10.0.3.1 at s;"
        "define firewall f {\n-P OUTPUT DROP\n} chain OUTPUT at A;"
        "define firewall g {\n-P OUTPUT ACCEPT\n} chain OUTPUT at B;"
        "p o {<A,*,C>} {*} {*} {deny}\nq o {<B,*,C>} {*} {*} {permit}",
        [],
    ),
    "routes see a translated destination": (
        "define host A 10.0.1.1 at r:1; define host B 10.0.2.1 at r:2; define routes r {\n10.0.2.0/24 dev 2\n};"
        "define firewall f {\niptables -t nat -A PREROUTING -d 192.0.2.1 -j DNAT --to-destination 10.0.2.1\n} at r;"
        "p o {<A,*,B>} {dst_ip == 192.0.2.1} {*} {permit}",
        [],
    ),
    "a demand that has left its path is not saved by what is unknown": (
        "define node s, t; define link <s, t>; define host A 10.0.1.1 at s; define host B 10.0.2.1 at t;"
        "define firewall f {\n-P FORWARD DROP\n-A FORWARD -j NFQUEUE\n} at t; p o {<A,s,B>} {*} {*} {permit}",
        ["policy-violation p"],
    ),
    "no route leads back to a host with two links": (
        "define node s; define host A at s; define link <A, s>; define host B 10.0.2.1 at s;"
        "define firewall f { any any any any any accept } at s; p o {<*,A>} {src_ip == 10.0.9.9} {*} {deny}"
        "\nq o {<A,*,A>} {*} {*} {deny}",
        ["spoofable-policy p"],
    ),
    "a demand where nothing enters": (
        "define link <s:3, m:1>; define flows m { actions=drop };" + PASS + "p o {<m,*,B>} {*} {*} {permit}",
        ["unchecked p"],
    ),
    "reachable needs one packet": (
        PASS + "p o {<A,*,B>} {*} {*} {reachable} q o {<B,*,A>} {*} {*} {reachable} x o {*} {*} {*} {allow}",
        ["policy-violation q"],
    ),
    "reachable by way of the controller": (
        AB + "define flows s { actions=controller }; p o {<A,*,B>} {*} {*} {reachable}",
        ["unchecked p"],
    ),
    "a node stands for its hosts": (TWO + "d o {<s,*,B>} {src_ip == A} {*} {deny}", ["policy-violation d"]),
    "a node stands for its edge ports": (
        "define flows s { in_port=1 actions=output:2 }; d o {<s,*,s:2>} {*} {*} {deny}",
        ["policy-violation d"],
    ),
    "all but one host": (
        THREE + "define flows s { in_port=1 actions=output:2 }; d o {<!A,*,B>} {*} {*} {deny}"
        "e o {<!C,*,B>} {*} {*} {deny}",
        ["policy-violation e"],
    ),
    "all but one host, in a list": (TWO + "d o {<!A,*,B>, <A,*,A>} {*} {*} {deny}", []),
    "a link that is not crossed": (
        PASS + "define link side <s:3, t:1>; define flows t { actions=drop }; d o {side} {*} {*} {deny}",
        [],
    ),
    "a pattern without stars": (
        TWO + "d o {<A,t,B>} {*} {*} {deny} e o {<A,s,t,B>} {*} {*} {deny}",
        ["policy-violation e"],
    ),
    "delays add up": (
        TWO + "d o {<A,*,B>} {*} {*} {delay := 2 ms} e o {<A,*,B>} {*} {*} {delay := 3 ms}",
        ["policy-violation d"],
    ),
    "ARP counts only where it is named": (
        AB + "define flows s { arp,in_port=1 actions=output:2 };"
        "d o {*} {eth_type == arp} {*} {deny} e o {*} {*} {*} {deny}",
        ["policy-violation d"],
    ),
    "later fragments count once one device names them": (
        AB + "define ports s {1, 2}; define flows s { ip,ip_frag=later actions=output:7 };"
        "define firewall f { default accept } at s;",
        ["black-hole s:1"],
    ),
    "a host as the next hop": (
        "define host A 10.0.1.1 at r:2; define host B 10.0.2.1 at r:1; define host C 10.0.3.1 at r:1;"
        "define routes r { 10.9.0.0/16 via 10.0.2.1 dev 1 }; d o {<A,*,B>} {*} {*} {deny} e o {<A,*,C>} {*} {*} {deny}",
        ["policy-violation d"],
    ),
    "replies that go to another host": (
        THREE + "define flows s {\nin_port=1 actions=output:2\nin_port=2 actions=output:3\n};"
        "p o {<A,*,B>} {*} {*} {permit, replies}",
        ["policy-violation p"],
    ),
    "a host's input chain": (
        PASS + INPUT + " at B; d o {<A,*,B>} {port == 23} {*} {deny} e o {<A,*,B>} {port == 22} {*} {deny}",
        ["policy-violation e"],
    ),
    "two open routes share a demand": (
        MESH + "define firewall f {\ntcp any any any 22 deny\ndefault accept\n} at b;"
        "define firewall g {\ntcp any any any 23 deny\ndefault accept\n} at c; p o {<X,*,Y>} {*} {*} {permit}",
        [],
    ),
    "a route does not go round a triangle": (
        MESH + OPEN + "define link <b,c>; h o {<X,*,Y>} {*} {*} {hopcount := 5} i o {<X,*,Y>} {*} {*} {hopcount := 4}",
        ["policy-violation i"],
    ),
    "a shared port leads only to the next hop": (
        SHARED + "p o {<A,*,B>} {*} {*} {permit} d o {<A,*,C>} {*} {*} {deny}",
        [],
    ),
    "coming back from a middlebox two hops away": (
        AB + "define middlebox m; define link <s:3, t:1>; define link <t:2, m:1>; define flows m { actions=in_port };"
        "define flows s {\nin_port=1 actions=output:3\nin_port=3 actions=output:2\n};"
        "define flows t {\nin_port=1 actions=output:2\nin_port=2 actions=output:1\n};",
        [],
    ),
    "a detour before either kind of loop is no finite loop": (
        "define host A 10.0.1.1 at s:1; define link <s:2, u:1>; define link <s:3, t:1>; define link <t:2, v:1>;"
        "define flows s {\nin_port=1,ip,nw_dst=10.0.5.0/31 actions=output:2\nin_port=2 actions=output:3\n};"
        "define flows u { actions=in_port }; define flows v { actions=in_port };"
        "define flows t {\nip,nw_dst=10.0.5.0 actions=resubmit(,0)\n"
        "ip,nw_dst=10.0.5.1 actions=load:0->in_port,output:2\n};",
        ["loop t:1", "loop v:1"],
    ),
    "a firewall that surely denies is bypassed": (PASS + WIDE % "", ["bypass FORWARD:1"]),
    "one that may accept is not": (PASS + WIDE % "-A FORWARD -m limit --limit 5/s -j ACCEPT", []),
}


@pytest.fixture
def write(tmp_path):
    def write(text, name="network.ppl"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", CASES)
def test_verdict(name, write):
    text, expected = CASES[name]
    report = ppl_compiler.check(write(text), select=CODES)
    assert report.complete
    found = [f"{finding.code} {finding.subjects[0].id}" for finding in report.findings]
    assert sorted(found + [f"unchecked {item.subject.id}" for item in report.unchecked if item.undecided]) == expected


def test_a_finite_loop_names_its_detour(write):
    text = AB + "define link <s:3, t:1>; define flows t { actions=in_port };"
    text += "define flows s {\nin_port=1,ip,nw_dst=10.0.2.1 actions=output:3\nin_port=3 actions=output:2\n};"
    (finding,) = ppl_compiler.check(write(text), select=["finite-loop"]).findings
    assert finding.message == "packets to 10.0.2.1/32 pass s twice: s -> t -> s"
    assert [subject.id for subject in finding.subjects] == ["s:1", "t:1"]


def test_each_black_hole_is_shown_by_the_copy_from_its_own_sender(write):
    text = """define host A 10.0.1.1 at s:1; define link <s:2, t:1>; define link <s:3, u:1>; define link <u:2, t:2>;
    define flows s { in_port=1 actions=output:2,output:3 }; define flows u { actions=output:2 };
    define flows t { in_port=9 actions=drop };"""
    findings = ppl_compiler.check(write(text), select=["black-hole"]).findings
    paths = {finding.subjects[0].id: [hop.node for hop in finding.witness.hops] for finding in findings}
    assert paths == {"s:1": ["s", "t"], "u:1": ["s", "u", "t"]}


def test_a_hundred_cycles_are_still_listed_one_by_one(write):
    text = "define host A 10.0.0.1 at hub:999; define flows hub {\n"
    text += "".join(f"ip,nw_dst=10.9.0.{n} actions=load:0->in_port,output:{n}\n" for n in range(1, 101)) + "};"
    text += "".join(f"define link <hub:{n}, s{n}:1>; define flows s{n} {{ actions=in_port }};" for n in range(1, 101))
    findings = ppl_compiler.check(write(text), select=["loop"]).findings
    assert [finding.topic[0] for finding in findings] == ["cycle"] * 100


@pytest.mark.parametrize(("kind", "open_"), [("arp", False), ("udp", True)])
def test_a_bypass_is_left_open_only_by_ip_packets(kind, open_, write):
    text = AB + f"define flows s {{ {kind} actions=controller }};" + WIDE % ""
    assert bool(ppl_compiler.check(write(text), select=["bypass"]).unchecked) == open_
    assert not ppl_compiler.check(write(text), select=["loop"]).unchecked


def test_an_unchecked_policy_names_the_controller(write):
    text = AB + "define flows s { actions=controller }; p o {<A,*,B>} {*} {*} {permit}"
    (item,) = ppl_compiler.check(write(text), select=CODES).unchecked
    assert item.reason.endswith("packets from A go to the controller")


def test_only_a_witness_through_open_nodes_assumes_their_routes(write):
    def assumptions(text):
        (finding,) = ppl_compiler.check(write(text + "d o {*} {*} {*} {deny}"), select=["policy-violation"]).findings
        return finding.witness.assumptions

    assert assumptions(PASS) == ()
    assert assumptions(AB + "define firewall f { default accept } at s;") == (
        "the nodes without a forwarding table (s) may use any route",
    )


def test_a_leak_is_blamed_on_the_rewrite_inside_the_slice(write):
    text = """define link <r:2, s:1>; define link <s:2, t:1>;
    define host A 10.0.1.1 at r:1; define host B 10.0.2.1 at t:2;
    define flows r { in_port=1,dl_vlan=10 actions=mod_vlan_vid:20,output:2 };
    define flows s { in_port=1 actions=mod_vlan_vid:10,output:2 };
    define flows t { in_port=1 actions=mod_vlan_vid:20,output:2 };
    define slice red {t:1} {vlan == 10}; define slice blue {r:2, t:2} {vlan == 20};"""
    (finding,) = ppl_compiler.check(write(text), select=["slice-leak"]).findings
    assert [subject.id for subject in finding.subjects] == ["t:1", "red", "blue"]


def test_firewalls_disagree_beside_a_branch_that_leads_elsewhere(write):
    text = """define link <edge, inner>; define link <edge, side>; define node side;
    define host A 10.0.1.1 at edge; define host B 10.0.2.1 at inner; define host C 10.0.3.1 at side;
    define firewall first {\ntcp any any 10.0.2.1 23 accept\ndefault accept\n} at edge;
    define firewall second {\ntcp 10.0.1.1 any any 23 deny\ndefault accept\n} at inner;"""
    (finding,) = ppl_compiler.check(write(text), select=["dropped-downstream"]).findings
    assert [subject.id for subject in finding.subjects] == ["first:1", "second:1"]


def test_diff_sees_one_equal_cost_path_break(write):
    old, new = write(ECMP % "10.0.2.0/24 dev 2", "old.ppl"), write(ECMP % "blackhole default", "new.ppl")
    changes = [change for change in ppl_compiler.diff(old, new).changes if change.where.startswith("A")]
    assert [(change.where, change.new, change.direction) for change in changes] == [
        ("A -> B", "sometimes dropped", "tighter")
    ]


@pytest.mark.parametrize(("chain", "count"), [("MINE", 1), ("DOCKER-ISOLATION-STAGE-2", 0)])
def test_only_a_rule_that_users_can_remove_is_called_unreachable(chain, count, write):
    rules = f"-N {chain}\n-A FORWARD -j {chain}\n-A {chain} -i eth7 -j DROP\n"
    text = PASS + f"define ports s {{1, 2}}; define firewall f {{\n{rules}}} at s;"
    assert len(ppl_compiler.check(write(text), select=["unreachable-rule"]).findings) == count


def test_only_a_pattern_that_ends_in_a_star_is_settled_by_a_match():
    policies = parse("define node a, b; define link <a, b>; p o {<a,b>, <a,b,*>} {*} {*} {deny}").policies
    matchers = [Matcher(pattern, ()) for pattern in policies[0].patterns]
    at_a = [matcher.step(matcher.start, "a") for matcher in matchers]
    assert [matcher.settled(state) for matcher, state in zip(matchers, at_a, strict=True)] == [False, False]
    assert [m.settled(m.step(state, "b")) for m, state in zip(matchers, at_a, strict=True)] == [False, True]


def test_a_first_port_does_not_match_halfway_along_a_walk():
    (policy,) = parse("define node s, t; define link <s:2, t:1>; p o {<t:1,*>} {*} {*} {deny}").policies
    matcher = Matcher(policy.patterns[0], ())
    assert matcher.accepts(matcher.step(matcher.start, "t", "1"))
    assert not matcher.accepts(matcher.step(matcher.step(matcher.start, "s"), "t", "1"))


def test_a_register_does_not_cross_a_link_in_a_trace(write):
    flows = "define flows s { actions=load:1->reg0,output:2 }; define flows t { reg0=0 actions=output:2 };"
    network = write(TWO.splitlines()[0] + flows)
    assert [path.end for path in ppl_compiler.trace(network, "tcp", start="A").outcomes] == ["B"]


def test_a_bypass_is_shown_from_the_first_host_that_makes_it(write):
    firewall = "define firewall f {\ntcp any any 10.0.3.1 22 deny\ndefault accept\n};"
    network = write(THREE + "define flows s { actions=output:3 };" + firewall)
    (finding,) = ppl_compiler.check(network, select=["bypass"]).findings
    assert finding.witness.start == "A" and {extent[0] for extent in finding.extents()} == {"A", "B"}
