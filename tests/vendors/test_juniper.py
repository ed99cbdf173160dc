import pytest

from ppl_compiler.model.source import BadInput
from tests.vendors.reading import read, run, verdict

BRACES = """me@r1> show configuration
policy-options { prefix-list STAFF { 10.1.1.0/24; 2001:db8::/32; } }
firewall {
    family inet {
        filter F {
            /* counts; decides nothing */
            term count { then { count all; next term; } }
            inactive: term open { then accept; }
            term web {
                from {
                    source-address { 10/8; 10.1/16 except; }
                    source-prefix-list { STAFF; }
                    protocol tcp;
                    destination-port [ http 8000-8080 ];
                }
                then log;
            }
        }
    }
}
"""
SET = """set firewall filter F term web from source-address 10.0.0.0/8
set firewall filter F term web from source-address 10.1.0.0/16 except
set firewall filter F term web from source-prefix-list STAFF
set firewall filter F term web from protocol tcp destination-port 80
set firewall filter F term web from destination-port 8000-8080
set firewall filter F term web from ttl 1
set firewall filter F term open then accept
set firewall filter F term count then count all next term
set policy-options prefix-list STAFF 10.1.1.0/24
deactivate firewall filter F term open
delete firewall filter F term web from ttl
insert firewall filter F term count before term web
"""


def term(conditions):
    return read(f"set firewall filter F term t from {conditions}", "juniper")


@pytest.mark.parametrize("text", [BRACES, SET], ids=["braces", "set"])
def test_the_longest_prefix_decides_and_the_rest_is_discarded(text):
    rules = read(text, "juniper")
    assert [rule.id for rule in rules.tables[0].rules] == ["F:count", "F:web"]
    sources = "10.2.0.1", "10.1.0.1", "10.1.1.1", "11.0.0.1", "2001:db8::1"
    assert [verdict(rules, src_ip=source) for source in sources] == [True, False, True, False, True]
    assert not verdict(rules, src_ip="10.2.0.1", dst_port=81)


@pytest.mark.parametrize(
    ("conditions", "inside", "outside"),
    [
        ("port ftp-data", {"src_port": 20}, {}),
        ("address 10.0.0.1", {"dst_ip": "10.0.0.1"}, {}),
        ("destination-port-except [ 80 ssh ]", {"dst_port": 81}, {"dst_port": 22}),
        ('tcp-flags "(syn & !ack) | rst"', {"tcp_flags": "rst+ack"}, {"tcp_flags": "syn+ack"}),
        ("tcp-established protocol tcp", {"tcp_flags": "ack"}, {}),
        ("is-fragment", {"fragment": "later"}, {"fragment": "first"}),
        ("fragment-offset 0", {"fragment": "first"}, {"fragment": "later"}),
        ("precedence internet-control", {"dscp": 55}, {"dscp": 56}),
        ("protocol icmp icmp-type echo-request", {"icmp_type": 8}, {"icmp_type": 0}),
    ],
)
def test_a_condition_matches_what_it_says(conditions, inside, outside):
    assert (verdict(term(conditions), **inside), verdict(term(conditions), **outside)) == (True, False)


def test_listed_and_nested_filters_discard_only_at_the_end():
    rules = read(
        """set firewall filter A term t from protocol udp
set firewall filter B term nested filter A
set firewall filter B term t from protocol tcp
set interfaces ge-0/0/0 unit 0 family inet filter input-list [ A B ]""",
        "juniper",
    )
    [attachment] = rules.attachments
    assert attachment.port == "ge-0/0/0.0"
    assert [run(attachment.program, protocol=name) for name in ("udp", "tcp", "gre")] == [True, True, False]
    assert (verdict(rules, "A"), verdict(rules, "B")) == (False, True)


@pytest.mark.parametrize("conditions", ["forwarding-class gold", "prefix-list GONE", "source-address 10.x.x.0/24"])
def test_what_is_not_modelled_is_unknown_and_listed(conditions):
    assert verdict(term(conditions)) is None
    assert [remark.subject.id for remark in term(conditions).remarks] == ["F:t"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BRACES[:-12], "cut short"),
        (BRACES.replace("then log;", "then log"), "; is missing"),
        (BRACES.replace("10/8", "10.300/16"), "t.txt:11"),
        (BRACES.replace("protocol", "protcol"), "13:21: protcol is not a match condition"),
        (BRACES.replace("then log", "then acept"), "did you mean accept"),
        ("set firewall filter A term t filter A", "nested in itself"),
    ],
    ids=range(6),
)
def test_bad_text_is_an_error_with_its_place(text, message):
    with pytest.raises(BadInput, match=message):
        read(text, "juniper")


def test_a_binding_may_name_its_unit_after_a_dot():
    rules = read(
        "set firewall filter f term t then accept\nset interfaces ge-0/0/1.5 family inet filter input f", "juniper"
    )
    assert [attachment[:2] for attachment in rules.attachments] == [("ge-0/0/1.5", "in")]


@pytest.mark.parametrize(
    "line",
    [
        "security policies default-policy deny-all",
        "forwarding-options family inet filter input f",
        "interfaces lo0 unit 0 family inet filter input f",
        "groups edge interfaces <*> unit 0 family inet filter input f",
    ],
)
def test_other_filtering_is_listed(line):
    rules = read(f"set firewall filter f term t then accept\nset {line}", "juniper")
    assert [remark.subject.span.line for remark in rules.remarks] == [2]


def test_a_dscp_may_have_the_users_own_name():
    rules = read(
        "set firewall filter f term t from dscp gold\nset class-of-service code-point-aliases dscp gold 000011",
        "juniper",
    )
    assert [verdict(rules, dscp=value) for value in (3, 4)] == [True, False]


def test_a_configuration_may_have_policers_and_no_filter():
    rules = read("firewall {\npolicer slow { then discard; }\n}", "juniper")
    assert [remark.reason for remark in rules.remarks] == ["there is no firewall filter here"]
