import random
from ipaddress import IPv4Address

import pytest

from ppl_compiler.model.source import BadInput
from tests.vendors.reading import read, run, verdict


def cisco(text):
    return read(text, "cisco")


def entries(*lines, heading="ip access-list extended A"):
    return cisco("\n ".join((heading, *lines)))


@pytest.mark.parametrize(
    ("entry", "inside", "outside"),
    [
        ("tcp any eq 20 ftp any neq www 443", {"src_port": 21, "dst_port": 22}, {"src_port": 21, "dst_port": 443}),
        ("udp any any range snmp 170", {"protocol": 17, "dst_port": 161}, {"protocol": 17, "dst_port": 160}),
        ("tcp any gt 1023 any lt 10 log-input", {"dst_port": 9}, {"dst_port": 10}),
        ("ip 10.0.0.1 0.0.255.0 10.1.0.0/16", {"src_ip": "10.0.7.1", "dst_ip": "10.1.2.3"}, {"src_ip": "10.0.7.1"}),
        ("tcp any any established", {"tcp_flags": "rst"}, {"tcp_flags": "syn"}),
        ("tcp any any match-all +syn -ack", {"tcp_flags": "syn"}, {"tcp_flags": "syn+ack"}),
        ("icmp any any port-unreachable", {"icmp_type": 3, "icmp_code": 3}, {"icmp_type": 3, "icmp_code": 1}),
        ("1 any any 8 0", {"icmp_type": 8}, {"icmp_type": 0}),
        ("ip any any dscp af21", {"dscp": 18}, {"dscp": 20}),
        ("ip any any precedence critical tos min-delay", {"dscp": 44}, {"dscp": 40}),
        ("ip any any ttl lt 3 (7 matches)", {"ttl": 2}, {"ttl": 3}),
    ],
)
def test_an_entry_matches_what_it_says(entry, inside, outside):
    rules = entries(f"permit {entry}")
    assert (verdict(rules, **inside), verdict(rules, **outside)) == (True, False)


def test_random_lists_agree_with_a_direct_reading():
    """Mixes the forms of addresses and ports, whose lines must not be taken for one shape."""
    rng = random.Random(1)

    def end():
        value, wildcard, port = rng.getrandbits(3), rng.getrandbits(3), rng.randrange(1, 4)
        address, low = IPv4Address(value), wildcard & 1
        text, free = rng.choice(
            [("any", 7), (f"host {address}", 0), (f"{address} {IPv4Address(wildcard)}", wildcard),
             (f"{address}/{32 - low}", low)]
        )  # fmt: skip
        ports, held = rng.choice(
            [("", range(9)), (f"eq {port}", [port]), (f"eq {port} 4 5", [port, 4, 5]), (f"lt {port}", range(port))]
        )
        return f"{text} {ports}", lambda a, p: (a ^ value) & ~free == 0 and p in held

    for _ in range(10):
        written = [(rng.choice(["permit", "deny"]), end(), end()) for _ in range(40)]
        rules = entries(*(f"{verb} tcp {src[0]} {dst[0]}" for verb, src, dst in written))
        for _ in range(50):
            a, p, b, q = (rng.randrange(8) for _ in range(4))
            expected = next((verb == "permit" for verb, src, dst in written if src[1](a, p) and dst[1](b, q)), False)
            assert verdict(rules, src_ip=IPv4Address(a), src_port=p, dst_ip=IPv4Address(b), dst_port=q) == expected


def test_sequence_numbers_decide_the_order_and_edits_apply():
    rules = entries("20 deny ip any any", "permit udp any any", "5 permit tcp any any", "7 deny gre any any", "no 7")
    assert [rule.id for rule in rules.tables[0].rules] == ["A:5", "A:20", "A:30"]


def test_later_fragments_pass_a_permit_with_ports_and_skip_a_deny():
    rules = entries("deny tcp any any eq 22", "permit tcp any any eq 80", "deny ip any any fragments")
    assert verdict(rules, fragment="later", dst_port=22)
    assert not verdict(rules, fragment="first", dst_port=22)


def test_an_ipv6_list_lets_ipv4_and_neighbour_discovery_pass():
    rules = entries("permit icmp fe80::/10 any echo-request sequence 30", heading="IPv6 access list A")
    assert verdict(rules, src_ip="10.0.0.1")
    assert [verdict(rules, src_ip="fe80::1", icmp_type=kind) for kind in (128, 135, 133)] == [True, True, False]


def test_a_whole_configuration_brings_groups_bindings_and_addresses():
    rules = cisco("""
banner motd ^C
access-list violations are logged
^C
object-group network STAFF
 10.1.0.0 255.255.0.0
 range 10.2.0.5 10.2.0.9
object-group service WEB
 tcp eq www
 udp source eq 53
interface GigabitEthernet0/1
 ip address 10.1.0.1 255.255.0.0
 ip access-group A out
ip access-list extended A
 permit object-group WEB object-group STAFF any
access-list 7 permit 10.0.0.0 0.0.0.255
ip access-list extended EMPTY
""")
    [(port, direction, program)] = rules.attachments
    assert (port, direction, rules.addresses[port][0].value) == ("GigabitEthernet0/1", "out", 0x0A010001)
    assert run(program, src_ip="10.2.0.6", protocol="udp", src_port=53)
    assert not run(program, src_ip="10.2.0.4")
    assert verdict(rules, "7", src_ip="10.0.0.9")
    assert verdict(rules, "EMPTY")


ASA = """
name 10.9.0.1 printer
interface Ethernet0
 nameif outside
object network LAN
 subnet 10.0.0.0 255.255.255.0
 nat (inside,outside) dynamic interface
object-group network ALL
 network-object object LAN
 network-object host printer
 network-object 2001:db8::/32
object-group service HIGH tcp
 port-object range 1024 65535
object-group icmp-type PING
 icmp-object echo
access-list IN extended permit tcp any object-group HIGH object-group ALL
access-list IN extended permit icmp any4 object-group ALL object-group PING
access-list IN extended permit ip any any inactive
access-list IN line 1 extended deny ip 172.16.0.0 255.240.0.0 any
access-list LAST extended permit udp any any eq domain
access-group IN in interface outside
access-group LAST global
"""


@pytest.mark.parametrize(
    ("packet", "passes"),
    [
        ({"dst_ip": "10.0.0.7"}, True),
        ({"dst_ip": "10.0.0.7", "src_port": 80}, False),
        ({"dst_ip": "10.0.0.7", "src_ip": "172.20.0.1"}, False),
        ({"dst_ip": "2001:db8::1"}, True),
        ({"dst_ip": "10.9.0.1", "icmp_type": 8}, True),
        ({"dst_ip": "10.9.0.1", "icmp_type": 0}, False),
        ({"protocol": "udp", "dst_port": 53}, True),
        ({"state": "established"}, True),
        ({}, False),
    ],
)
def test_an_asa_uses_netmasks_objects_state_and_its_global_list(packet, passes):
    [attachment] = cisco(ASA).attachments
    assert (attachment.port, run(attachment.program, **packet)) == ("outside", passes)


def test_a_shown_entry_is_the_sum_of_its_expansions():
    rules = cisco("""access-list A; 3 elements; name hash: 0x1
access-list A line 1 extended permit tcp any object-group G eq 80 (hitcnt=0) 0xa1
  access-list A line 1 extended permit tcp any host 10.0.0.1 eq 80 (hitcnt=0) 0x22
  access-list A line 1 extended permit tcp any host 10.0.0.3 eq 80 (hitcnt=0) 0xb3""")
    assert [verdict(rules, dst_ip=f"10.0.0.{n}") for n in (1, 2, 3)] == [True, False, True]
    assert ["cut short" in remark.reason for remark in rules.remarks] == [True]


@pytest.mark.parametrize("entry", ["any time-range DAY", "host 10.x.x.1", "object-group GONE", "any novel-option 5"])
def test_what_is_not_modelled_is_unknown_and_listed(entry):
    rules = entries(f"permit ip any {entry}")
    assert verdict(rules) is None
    assert [remark.subject.id for remark in rules.remarks] == ["A:1"]


@pytest.mark.parametrize(
    ("address", "count"),
    [("10.1.0.0 255.255.0.0", 1), ("10.0.0.1 255.255.255.255", 1), ("0.0.0.0 255.255.255.255", 0),
     ("0.0.0.255 255.255.255.0", 0), ("255.255.0.0 0.0.255.255", 0)],
)  # fmt: skip
def test_a_netmask_for_a_wildcard_is_suspicious(address, count):
    assert len(entries(f"permit ip any {address}").remarks) == count


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("permitt ip any any", "did you mean permit"),
        ("permit tcp any any eq wwww", "2:24: wwww is not a known port"),
        ("permit tcp any any eq 70000", "too large"),
        ("permit ip any any eq 80", "ip has no ports"),
        ("permit tcp any any 80", "write eq before a port"),
        ("permit tcp any any estabilshed", "did you mean established"),
        ("permit tcp any", "needs a source and a destination"),
        ("permit tcp any host", "ends too early"),
        ("permit ip host 10.0.0.256 any", "2:17: 10.0.0.256 is not an IP address"),
        ("permit ip any 2001:db8::/32", "IPv6 in an IPv4 list"),
        ("permit ip any object-group G\nobject-group network G\n group-object G", "holds itself"),
    ],
)
def test_a_bad_entry_is_an_error_with_its_place(line, message):
    with pytest.raises(BadInput, match=message):
        entries(line)


@pytest.mark.parametrize(("release", "passes"), [("15.7", True), ("17.9", None), ("8.4(2)", None), ("9.3(10)", False)])
def test_the_implicit_permit_of_discovery_depends_on_the_platform(release, passes):
    nexus = "feature bgp\n" * ("(" in release)
    rules = cisco(f"version {release}\n{nexus}ipv6 access-list A\n permit tcp any any")
    assert verdict(rules, src_ip="fe80::1", icmp_type=135) is passes
    assert len(rules.remarks) == (passes is None)


LEVELS = "".join(
    f"interface Ethernet{n}\n nameif {name}\n security-level {level}\n"
    for n, (name, level) in enumerate({"outside": 0, "dmz": 50, "lab": 50, "inside": 100}.items())
)


@pytest.mark.parametrize(
    ("entry", "exit", "more", "passes"),
    [
        ("inside", "dmz", "", True),
        ("dmz", "inside", "", False),
        ("outside", "inside", "", True),
        ("dmz", "inside", "access-group A global", True),
        ("dmz", "lab", "", False),
        ("dmz", "lab", "same-security-traffic permit inter-interface", True),
        ("dmz", "dmz", "same-security-traffic permit inter-interface", False),
    ],
)
def test_an_asa_goes_by_security_levels(entry, exit, more, passes):
    rules = cisco(f"{LEVELS}access-list A extended permit ip any any\naccess-group A in interface outside\n{more}")
    program = sum((each.program for each in rules.attachments if each[:2] == (exit, "out")), ())
    assert (run(program, in_iface=entry), run(program, in_iface=entry, state="established")) == (passes, True)


def test_an_entry_may_stand_on_the_line_of_its_heading():
    rules = cisco("""ipv4 access-list A 20 permit ipv4 any any
ipv4 access-list A 10 deny tcp any any
ipv6 access-list B
 permit udp any any
ipv6 access-list B remark more
ipv6 access-list B permit tcp any any""")
    assert [rule.id for table in rules.tables for rule in table.rules if rule.id] == ["A:10", "A:20", "B:1", "B:2"]


def test_objects_without_a_list_are_no_error():
    assert [remark.reason for remark in cisco("object network A\n host 10.0.0.1").remarks] == [
        "there is no IP access list here"
    ]


def test_an_asas_icmp_command_ends_a_group():
    rules = read(
        "object-group service s tcp\nport-object eq 80\nicmp permit any 3 outside\naccess-list commit\n"
        "access-list a extended permit tcp any any object-group s",
        "cisco",
    )
    assert [verdict(rules, dst_port=port) for port in (80, 81)] == [True, False]


def test_a_redirect_to_an_interface_is_no_icmp_message():
    rules = read("ip access-list a\n permit udp any any redirect Ethernet1/1\n permit icmp any any redirect", "cisco")
    assert [verdict(rules, protocol="udp"), verdict(rules, icmp_type=5)] == [None, True]


def test_no_break_spaces_are_spaces():
    rules = read("access-list a extended permit tcp any any eq 80\xa0inactive", "cisco")
    assert not rules.tables[0].rules


@pytest.mark.parametrize(
    ("policy", "passes"),
    [
        ("", None),
        ("policy-map p\n class c\n  inspect dns\n", False),
        ("policy-map p\n class c\n  inspect icmp\n", True),
    ],
)
def test_an_asa_lets_an_echo_reply_in_only_where_it_inspects_icmp(policy, passes):
    text = "access-list A extended deny ip any any\naccess-group A in interface outside\n" + policy
    [attachment] = cisco(text).attachments
    verdicts = [run(attachment.program, protocol=protocol, state="established") for protocol in ("icmp", "udp", 47)]
    assert verdicts == [passes, True, None]
