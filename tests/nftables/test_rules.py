import pytest

from ppl_compiler.model import fields as f
from ppl_compiler.model.packets import show_packet
from ppl_compiler.model.source import BadInput
from tests.nftables.support import chain, exits, fate, read

V6 = "src_ip=2001:db8::1"
SETS = """
set nets { type ipv4_addr; flags interval; elements = { 10.0.0.0/8, 192.0.2.1-192.0.2.9 } }
set pairs { type ipv4_addr . inet_service; elements = { 10.0.0.1 . 22 comment "a, b", 10.0.0.2 . 80 } }
set banned { type ipv4_addr; flags timeout; elements = { 10.0.0.1 timeout 1h expires 59m } }
set empty { type ipv4_addr; }
"""


@pytest.mark.parametrize(
    ("match", "hit", "miss"),
    [
        ("tcp dport != 22", "dst_port=23", "protocol=udp dst_port=23"),
        ("tcp dport { ssh, 80-90 }", "dst_port=85", "dst_port=91"),
        ("tcp dport gt 1023", "dst_port=1024", "dst_port=1023"),
        ("tcp dport 010", "dst_port=8", "dst_port=10"),
        ("tcp flags syn", "tcp_flags=syn+ack", "tcp_flags=ack"),
        ("tcp flags == syn", "tcp_flags=syn", "tcp_flags=syn+ece"),
        ("tcp flags syn / fin,syn,rst,ack", "tcp_flags=syn+psh", "tcp_flags=syn+fin"),
        ("tcp flags & (syn|ack) != syn", "tcp_flags=ack", "tcp_flags=syn+psh"),
        ("tcp flags ! fin,rst", "tcp_flags=syn", "tcp_flags=rst"),
        ("ip saddr != 10.0.0.0/8", "src_ip=11.0.0.1", V6),
        ("ip saddr & 255.0.0.255 == 10.0.0.12", "src_ip=10.9.9.12", "src_ip=10.0.0.13"),
        ("ip6 saddr 2001:db8::/32", V6, "src_ip=fe80::1"),
        ("ip saddr @nets", "src_ip=192.0.2.9", "src_ip=192.0.2.10"),
        ("ip saddr . tcp dport @pairs", "src_ip=10.0.0.2 dst_port=80", "src_ip=10.0.0.2 dst_port=22"),
        ("meta l4proto { tcp, udp } th dport 53", "protocol=udp dst_port=53", "protocol=47"),
        ("meta l4proto . th dport { udp . 53 }", "protocol=udp dst_port=53", "dst_port=53"),
        ("icmp type redirect", "icmp_type=5", f"{V6} icmp_type=5"),
        ('iifname "eth*"', "in_iface=eth0", "in_iface=wlan0"),
        ("iif != lo", "in_iface=eth0", "in_iface=lo"),
        ("ct state related,established", "state=related", "state=new"),
        ("ct mark != 1", "ct_mark=2", "state=invalid"),
        ("meta nfproto ipv6", V6, ""),
        ("mark and 0xf0 == 0x10", "mark=0x1f", "mark=0x2f"),
        ("fib daddr type local", "dst_type=local", ""),
        ("ether saddr 02:00:00:00:00:aa", "eth_src=02:00:00:00:00:aa", ""),
        ("ip frag-off & 0x1fff != 0", "fragment=later", "fragment=first"),
        ("mark set mark xor 3 mark 1", "mark=2", "mark=1"),
    ],
)
def test_a_match_is_exact(match, hit, miss):
    rules = read(chain(f"{match} drop", SETS))
    assert (fate(rules, hit), fate(rules, miss), rules.remarks) == ("dropped", "delivered", [])


@pytest.mark.parametrize(
    "match",
    [
        "limit rate over 10/second burst 20 packets",
        "ip saddr @banned",
        "ip saddr @empty",
        "ip saddr example.org",
        "ip saddr {{ office }}",
        "ether saddr XX:XX:XX:XX:XX:XX",
        "meta skuid { 0, www-data }",
        "fib saddr . iif oif missing",
        "ct count over 5",
        "tcp option maxseg size 1-500",
        "@th,16,16 80",
        "meter flood size 9 { ip saddr limit rate over 1/second }",
        "add @empty { ip saddr ct count over 2 }",
        'xt match "recent"',
        "tcp dport 80 # xt_recent counter packets 0 bytes 0",
        "# recent: UPDATE seconds: 60 counter packets 0 bytes 0",
    ],
)
def test_a_match_that_is_not_modelled_may_go_either_way_and_is_listed(match):
    rules = read(chain(f"{match} drop", SETS))
    assert fate(rules) == "delivered|dropped"
    assert {remark.subject.span.line for remark in rules.remarks} == {4}


@pytest.mark.parametrize("action", ["queue num 1 bypass", "tproxy ip to :50080", "synproxy mss 1460 timestamp"])
def test_an_action_that_is_not_modelled_is_unknown_and_listed(action):
    rules = read(chain(action))
    assert fate(rules) == "unknown"
    assert len(rules.remarks) == 1


def test_goto_does_not_come_back_and_jump_does():
    assert fate(chain("goto u\ndrop", "chain u { return; drop; }")) == "delivered"
    assert fate(chain("jump u\ndrop", "chain u { return; accept; }")) == "dropped"
    assert fate(chain("tcp dport 80 jump { udp dport 1 accept; drop; }")) == "dropped"


def test_a_verdict_map_passes_on_what_it_lacks():
    text = chain("tcp dport vmap { 22 : accept, 80-90 : jump u, 443 : drop }\nudp dport 1 drop", "chain u { drop; }")
    fates = [fate(text, f"dst_port={port}") for port in (22, 85, 443, 1)]
    assert fates == ["delivered", "dropped", "dropped", "delivered"]


def test_accept_does_not_skip_a_later_base_chain():
    assert fate(chain("accept", "chain d { type filter hook input priority filter + 1; policy drop; }")) == "dropped"


def test_of_equal_priorities_the_last_added_runs_first():
    assert fate(chain("mark 1 drop", "chain d { type filter hook input priority 0; mark set 1; }")) == "dropped"


def test_a_statement_acts_even_if_a_later_match_fails():
    (copy,) = exits(chain("mark set 7 udp dport 1 drop"))
    assert (copy.outcome, copy.packet[f.MARK]) == ("delivered", 7)


def test_reject_with_tcp_reset_takes_only_tcp():
    text = chain("reject with tcp reset")
    assert (fate(text), fate(text, "protocol=udp")) == ("dropped", "delivered")


@pytest.mark.parametrize(
    "rule",
    [
        "tcp dport 80 dnat ip to 10.0.0.5:8080",
        "dnat ip to tcp dport map { 80 : 10.0.0.5 . 8080 }",
        "dnat ip to tcp dport map { 80 : 10.0.0.5 } : tcp dport map { 80 : 8080 }",
    ],
)
def test_dnat(rule):
    (copy,) = exits(chain(rule, hook="prerouting", kind="nat"), entry="FORWARD")
    assert show_packet(copy.packet).items() >= {"dst_ip": "10.0.0.5", "dst_port": 8080}.items()


def test_ingress_runs_on_its_device():
    text = 'table netdev t { chain c { type filter hook ingress device "eth0" priority 0; drop; }; }'
    assert (fate(text, "in_iface=eth0"), fate(text, "in_iface=eth1")) == ("dropped", "delivered")


@pytest.mark.parametrize("text", [chain("drop", "flags dormant"), chain("drop", family="bridge")])
def test_a_table_that_is_left_out_is_listed(text):
    assert len(read(text).remarks) == 1
    assert read(text).tables == []


@pytest.mark.parametrize(
    ("rule", "column", "words"),
    [
        ("tcp dport 22 acept", 14, "did you mean accept"),
        ("tcp dport 70000 accept", 11, "too large"),
        ("tcp dport 90-80 accept", 11, "empty range"),
        ("ip saddr 10.0.0.300 drop", 10, "not an IP address"),
        ("ip saddr ::1 drop", 10, "not an IPv4 address"),
        ("ip saddr @nowhere drop", 10, "not a set"),
        ("ip saddr $nothing drop", 10, "not defined"),
        ("ct state establshed accept", 10, "did you mean established"),
        ("jump nowhere", 6, "not a chain"),
        ("jump c", 6, "base chain"),
        ("tcp dport 1 udp dport 2 drop", 0, "conflicting"),
        ("accept counter", 8, "put the verdict last"),
        ("masquerade", 0, "NAT cannot"),
        ("tcp dport", 0, "ends too early"),
    ],
)
def test_what_nft_refuses_is_an_error_with_its_place(rule, column, words):
    with pytest.raises(BadInput, match=words) as error:
        read(chain(rule))
    assert [(problem.span.line, problem.span.column) for problem in error.value.problems] == [(4, column)]


@pytest.mark.parametrize(
    ("rule", "packet", "expected"),
    [
        ("meta mark set jhash ip saddr . tcp sport mod 2 drop", "protocol=udp", "delivered"),
        ("jhash ip saddr . tcp sport mod 1 vmap { 0 : drop }", "protocol=udp", "delivered"),
        ("flow add @fast drop", "", "delivered|dropped"),
        ("flow add @fast drop", "protocol=icmp", "delivered"),
        ("flow add @fast drop", "state=invalid", "delivered"),
        ("flow add @fast drop", "state=established tcp_flags=fin+ack", "delivered"),
        ("ip6 nexthdr icmpv6 drop; icmpv6 type mld-listener-query accept", f"{V6} icmp_type=130", "delivered|dropped"),
        ("ip6 nexthdr != 58 drop; icmpv6 type mld-listener-query accept", f"{V6} icmp_type=130", "delivered|dropped"),
        ("ip6 nexthdr icmpv6 drop; icmpv6 type mld-listener-query accept", f"{V6} icmp_type=128", "dropped"),
        ("iifname & 0xff == 0x65 drop", "in_iface=eth0", "delivered|dropped"),
        ("meta priority set ip dscp map @classes drop", "dscp=46", "dropped"),
        ("jump ~excl0", "", "dropped"),
        ("tcp dport vmap { 22 : goto %a, 80 : jump ~excl0 }", "dst_port=80", "dropped"),
    ],
)
def test_fine_print(rule, packet, expected):
    more = "map classes { type dscp : classid; elements = { ef : 1:11 } }; chain ~excl0 { drop; }; chain %a { }"
    assert fate(chain(rule, more), packet) == expected


def test_a_script_cannot_name_a_chain_as_a_listing_can():
    with pytest.raises(BadInput, match="a~b is not a name that nft reads"):
        read("add table ip t\nadd chain ip t a~b")


def test_the_hosts_own_packets_have_no_ethernet_header():
    assert fate(chain("ether saddr != 02:00:00:00:00:aa drop", hook="output"), entry="OUTPUT") == "delivered"
