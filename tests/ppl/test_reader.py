import random

import pytest

from ppl_compiler.model import fields as f
from ppl_compiler.model.packets import read_packet
from ppl_compiler.model.source import BadInput, Source
from ppl_compiler.model.vocabulary import DAY, TIME, Untied
from ppl_compiler.readers import detect
from ppl_compiler.readers.ppl.reader import read_ctl, read_moment, read_names, read_predicate
from ppl_solvers.formula import holds, variables
from tests.ppl.reading import document, problems

EVERYTHING = """\
define node a 192.0.2.1, "New York" 192.0.2.2, link;  # a keyword is a name too
DEFINE Middlebox ids;
define link L <A:xe-0/1/3.20, "new york":1> bandwidth 2.5 Gbps delay 2ms tunnel;
define link <link, ids>;
define host pc 10.0.0.0/24, 2001:db8::/64 at a:2;
define host boss 10.0.0.5 at a:3;
define zone core {a, "New York"};
define path thesis {a, *, link};
define service web {tcp 80, tcp {443, 8000..8010}};
define service all {web, icmp 8, esp};
define class kind {realtime {video, voice}, data};
define sequence level {low, medium, high};
define group people {students, ana};
define group students {john, mary};
define traffic group == students {src_ip == 10.1.0.0/16};
define traffic user == ana {src_ip == 10.2.0.1};
define traffic kind == video {protocol == udp};
define value colour;
define slice red {a:2, core} {vlan == 10};
define nat a source 10.0.0.0/24 to 203.0.113.1;
define balancer a 203.0.113.9 port 80 to {boss, 10.0.0.6} port 8080;
define tunnel t <a, "New York"> {dst_ip == 10.7.0.0/16};
assert safe at(pc) && dst_port == 22 -> A[!encrypted U dropped];
p1 m {thesis, L, core, <a:2, *, !ids>} /* why */
    {video} {time in 22:00..06:00}
    {permit, waypoint(ids, L), colour := Red, priority := 01, delay := 1.5 ms, replies, survive := 1}
p2 m {*} {* || ttl > 0} {*} {deny};
p1 overrides P2;
"""
NAMES = document(EVERYTHING)


def test_a_policy_keeps_all_that_it_says():
    first, second = NAMES.policies
    assert [pattern.text for pattern in first.patterns] == ["<a,*,link>", "L", "<*,core,*>", "<a:2,*,!ids>"]
    assert (first.values, first.delay, first.survive) == ((("colour", "red"), ("priority", "1")), 1_500_000, 1)
    assert (first.span.line, first.span.last_line, second.overridden_by) == (24, 26, ("p1",))
    assert f.TTL in variables(second.traffic)
    link = NAMES.topology.links[0]
    assert (str(link.a), str(link.b), link.bandwidth, link.tunnel) == ("a:xe-0/1/3.20", "New York:1", 25 * 10**8, True)


def test_statements_come_in_any_order():
    lines = EVERYTHING.replace("*/\n", "*/").replace("06:00}\n", "06:00}").splitlines()
    random.Random(1).shuffle(lines)
    assert {p.id: [x.text for x in p.patterns] for p in document("\n".join(lines)).policies} == {
        p.id: [x.text for x in p.patterns] for p in NAMES.policies
    }


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("dst_port != 443", {"protocol": "icmp"}, {"dst_port": 443}),
        ("1024 <= port < 2000", {"dst_port": 1024}, {"dst_port": 2000}),
        ("port ≥ 0", {}, {"protocol": "icmp"}),
        ("src_ip == pc", {"src_ip": "2001:db8::1"}, {"src_ip": "10.0.0.5"}),
        ("src_ip == *.*.*.1", {"src_ip": "9.9.9.1"}, {"src_ip": "::1"}),
        ("dst_ip in 10.0.0.3..10.0.0.9", {"dst_ip": "10.0.0.9"}, {"dst_ip": "10.0.0.2"}),
        ("dst_ip == 10.0.0.1/255.0.0.255", {"dst_ip": "10.7.7.1"}, {"dst_ip": "10.0.0.2"}),
        ("tcp_flags == 0x2/0x12", {"tcp_flags": "syn+psh"}, {"tcp_flags": "syn+ack"}),
        ("in_iface == eth+", {"in_iface": "eth7"}, {"in_iface": "wlan0"}),
        ("vlan < 10", {"vlan": 9}, {}),
        ("service == all", {"icmp_type": 8}, {"protocol": "udp"}),
        ("udp_dst == 53", {"protocol": "udp", "dst_port": 53}, {"dst_port": 53}),
        ("ttl == 1 || ttl == 2, state == new", {"ttl": 1}, {"ttl": 1, "state": "related"}),
        ("group == people", {"src_ip": "10.2.0.1"}, {"src_ip": "10.2.0.2"}),
        ("!video", {}, {"protocol": "udp"}),
    ],
)
def test_a_predicate_tells_packets_apart(text, inside, outside):
    formula = NAMES.vocabulary.on_packets(read_predicate(text, NAMES))
    assert (holds(formula, read_packet(inside)), holds(formula, read_packet(outside))) == (True, False)


@pytest.mark.parametrize("text", ["user == john", "voice", "level >= medium", "day == Mon"])
def test_what_headers_do_not_tell_is_untied(text):
    with pytest.raises(Untied):
        NAMES.vocabulary.on_packets(read_predicate(text, NAMES))


def test_a_time_range_wraps_and_excludes_its_end():
    night = read_predicate("time in 2200..06:00")
    assert [holds(night, {TIME: minute}) for minute in (1319, 1320, 0, 359, 360)] == [False, True, True, True, False]
    assert read_moment("tuesday 0830") == {DAY: 1, TIME: 510}
    with pytest.raises(BadInput):
        read_moment("Mon")


def test_a_class_that_is_wholly_tied_gains_other():
    tied = document("define class c {x}; define traffic c == x {port == 1};")
    assert holds(tied.vocabulary.on_packets(read_predicate("c == other", tied)), read_packet({}))


def test_implication_binds_loosest_in_ctl():
    formula = read_ctl("at(a) && EF delivered -> AX dropped", NAMES)
    assert [formula.operator, *(operand.operator for operand in formula.operands)] == ["or", "not", "AX"]


@pytest.mark.parametrize(
    ("text", "column", "hint"),
    [
        ("p m {<a,*,Brvo>} {*} {*} {deny}", 11, "did you mean Bravo?"),
        ("p m {zzz} {*} {*} {deny}", 6, "define node zzz;"),
        ("p m {*} {dst_prot == 1} {*} {deny}", 10, "dst_port"),
        ("p m {*} {port == 70000} {*} {deny}", 18, "65535"),
        ("p m {*} {port == 80-89} {*} {deny}", 18, "80..89"),
        ("p m {*} {port == 1 or port == 2} {*} {deny}", 20, "||"),
        ("p m {*} {*} {} {deny}", 14, "{*}"),
        ("p m {*} {*} {*} {drop}", 18, "deny"),
        ("p m {*} {*} {*} {colour := red}", 18, "define value colour;"),
        ("p m {*} {*} {*} {bandwidth := 40}", 31, "Mbps"),
        ("p m {*} {*} {deny}", 19, "{conditions}"),
        ("p m {<a:9,*>} {*} {*} {deny}", 9, "define ports a"),
        ("p m {*} {*} {*} {deny} P m {*} {*} {*} {deny}", 24, "rename"),
        ("p m {*} {*} {*} {deny} p overrides p;", 24, "remove"),
        ("define zone z {z};", 16, "remove"),
        ("define node x y; define link <x, y>;", 15, "commas"),
        ("define host h at a: 2;", 21, "no space"),
        ("p m {<a,*,bravo} {*} {*} {deny}", 16, "expected `,` or `>`"),
        ("define host h 10.0.0.1/8;", 15, "10.0.0.1 or 10.0.0.0/8"),
        ("defin node x;", 1, "define"),
        ("define nod x;", 8, "node"),
        ("define node x\ndefine node y;", 14, ";"),
        ("define ports a {1}; define link <a:2, bravo>;", 36, "define ports"),
        ("define flows a { actions=drop", 16, "};"),
        ("/* open", 1, "*/"),
    ],
)
def test_a_mistake_gets_one_error_with_its_place_and_a_hint(text, column, hint):
    (problem,) = problems("define node a, Bravo;\n" + text)
    assert (problem.span.line, problem.span.column) == (2, column)
    assert hint in problem.hint


def test_all_errors_come_at_once_without_echoes():
    text = "define node a b c;\np m {a} {port = } {*} {deny}\nq m {a, x} {ttl == z} {*} {deny}\nq overrides p;"
    assert [(problem.span.line, problem.span.column) for problem in problems(text)] == [
        (1, 17),
        (2, 17),
        (3, 9),
        (3, 20),
    ]


@pytest.mark.parametrize(
    "nest", ["(" * 999, "!" * 999, "port == " + "{" * 999], ids=["parentheses", "negations", "sets"]
)
def test_deep_nesting_is_refused(nest):
    assert "nested" in problems("p m {*} {" + nest)[0].message


def test_any_half_typed_file_gives_problems_or_a_document():
    for end in range(0, len(EVERYTHING), 7):
        for text in (EVERYTHING[:end], EVERYTHING[:end] + EVERYTHING[end + 4 :]):
            names = read_names(Source("test.ppl", text))
            assert names.problems or names.document.topology.nodes


def test_a_file_included_twice_counts_once(tmp_path):
    (tmp_path / "a.inc").write_text("define host h 10.0.0.1 at s;")
    (tmp_path / "b.inc").write_text('include "a.inc";')
    assert len(document('include "a.inc"; include "b.inc";', tmp_path / "x.ppl").topology.links) == 1
    (tmp_path / "a.inc").write_text('include "b.inc";')
    assert "includes itself" in problems('include "a.inc";', tmp_path / "x.ppl")[0].message


def test_an_inline_table_keeps_its_lines_and_columns():
    (problem,) = problems("\ndefine firewall f { tcp 10.0.0.999 any any 80 deny // a } in a comment\n};")
    assert (problem.span.line, problem.span.column) == (2, 25)


def test_joined_files_keep_their_own_places(tmp_path):
    (tmp_path / "four").write_text("10.0.0.0/8 dev eth0\n")
    (tmp_path / "six").write_text("\n2001:db8::/32 dev eth1\n")
    rules = document('define routes r from "four", "six";', tmp_path / "x.ppl").forwarding["r"].tables[0].rules
    assert {str(rule.span) for rule in rules} == {f"{tmp_path}/four:1", f"{tmp_path}/six:2"}


def test_the_signature_knows_ppl_from_nftables():
    assert detect(Source("x", "p m {Bravo}\n {*} {*} {deny}"), ["ppl"]) == "ppl"
    assert (
        detect(Source("x", 'define host = 1.1.1.1\ninclude "a.nft";\ntable filter {\n chain c {\n}}'), ["ppl"]) is None
    )


def test_a_closing_brace_can_end_a_definition():
    read = document(
        "define routes r {\n default dev e\n}\ndefine zone z {r}\np m {z} {*} {*} {deny}\ndefine zone y {z}"
    )
    assert (list(read.forwarding), len(read.policies)) == (["r"], 1)


def test_each_prefix_of_a_host_keeps_its_length():
    read = document("define host a 10.0.0.0/8, 10.1.0.5; define host b 10.1.0.0/24;")
    assert holds(read_predicate("src_ip == a", read), read_packet({"src_ip": "10.1.0.5"}))


@pytest.mark.parametrize("slip", ["xouter1234", "router1234x"])
def test_a_slip_is_matched_among_thousands_of_names(slip):
    text = f"define node {', '.join(f'router{n}' for n in range(1500))}; define link <router1, {slip}>;"
    assert [p.hint for p in read_names(Source("x", text)).problems] == ["did you mean router1234?"]
