"""Where netfilter does not do what a rule seems to say. `test_kernel` runs the same table on the real thing."""

import pytest

from ppl_compiler.readers.iptables.chains import BUILT_IN
from tests.iptables.generate import IPSETS
from tests.iptables.support import outcomes, read

PASSES, STOPS = "delivered", "dropped"
UDP, LATER = {"protocol": "udp"}, {"protocol": "udp", "fragment": "later", "dst_port": 22}
DNAT = "nat -A PREROUTING -p tcp --dport 8080 -j DNAT --to 10.0.0.9:80; "
FRAGMENTS = "-N unused; -A unused -f; "


def as_dump(rules):
    """Commands between semicolons, each for the filter table unless it starts with another's name."""
    tables = {table: [f":{chain} ACCEPT" for chain in BUILT_IN[table]] for table in ("raw", "mangle", "nat", "filter")}
    for command in rules.split("; "):
        table, rest = ("filter", command) if command[0] == "-" else command.split(" ", 1)
        tables[table].append(rest)
    return "".join(f"*{table}\n" + "\n".join(lines) + "\nCOMMIT\n" for table, lines in tables.items())


def matching(match, packet, matches, before=""):
    return f"{before}-A FORWARD {match} -j DROP", packet, STOPS if matches else PASSES


TRAPS = [
    ("-N u; -A FORWARD -j u; -A FORWARD -j DROP; -A u -j RETURN; -A u -j ACCEPT", {}, STOPS),
    ("-P FORWARD DROP; -A FORWARD -j RETURN; -A FORWARD -j ACCEPT", {}, STOPS),
    ("-N u; -A FORWARD -g u; -A FORWARD -j DROP", {}, PASSES),
    ("-N u; -N v; -A FORWARD -j u; -A FORWARD -j DROP; -A u -g v; -A u -j ACCEPT", {}, STOPS),
    (
        "-A FORWARD -j NFLOG; -A FORWARD; -A FORWARD -j MARK --set-mark 5; -A FORWARD -m mark --mark 5 -j REJECT",
        {},
        STOPS,
    ),
    matching("-p tcp ! --dport 22", UDP, False),
    matching("! -p tcp --dport 22", UDP | {"dst_port": 22}, True),
    matching("-p 0", UDP, True),
    matching("-p tcp -m multiport --ports 22,80", {"src_port": 22, "dst_port": 3306}, True),
    matching("-p tcp -m multiport ! --ports 22,80", {"src_port": 22, "dst_port": 3306}, False),
    *(matching(match, {"in_iface": "eth0"}, True) for match in ("-i eth+", "-i eth0+", "-i +")),
    *(matching(match, {"in_iface": "eth0"}, False) for match in ("-i eth", "-i eth*", "-i absent")),
    matching("-p tcp --syn", {"tcp_flags": "syn+psh"}, True),
    matching("-p tcp --syn", {"tcp_flags": "syn+fin"}, False),
    matching("-p tcp --tcp-flags ALL SYN", {"tcp_flags": "syn+ece+cwr"}, True),
    *(matching("-p tcp --tcp-flags SYN SYN,ACK", {"tcp_flags": flags}, False) for flags in ("syn", "syn+ack")),
    matching("-m conntrack --ctstate NEW", {"tcp_flags": "ack"}, True),
    matching("-m conntrack --ctstate NEW", {"tcp_flags": "rst", "state": "invalid"}, False),
    *(matching(match, LATER, False, FRAGMENTS) for match in ("-p udp --dport 22", "-p udp ! --dport 23")),
    *(matching(match, LATER, True, FRAGMENTS) for match in ("-p udp", "-f")),
    matching("-f", UDP | {"fragment": "first"}, False),
    matching("-f", LATER, False, "-A INPUT -m state --state NEW; "),
    matching("-p tcp --dport 8080", {"dst_port": 8080}, False, DNAT + "-A INPUT -j DROP; "),
    matching("-p tcp --dport 80 -d 10.0.0.9 -m conntrack --ctorigdstport 8080", {"dst_port": 8080}, True, DNAT),
    matching("-d 10.0.0.9", {"dst_port": 8080, "tcp_flags": "rst", "state": "invalid"}, False, DNAT),
    matching("-s 10.9.9.9", {}, False, "nat -A POSTROUTING -j SNAT --to 10.9.9.9; "),
    matching("-d 10.0.0.9", {"dst_port": 8080}, False, DNAT + "raw -A PREROUTING -j NOTRACK; "),
    matching("-m state --state UNTRACKED", {}, True, "raw -A PREROUTING -j NOTRACK; raw -A PREROUTING -j ACCEPT; "),
    ("raw -A PREROUTING -m state --state INVALID -j DROP", {}, STOPS),
    ("raw -N u; raw -A PREROUTING -j u; raw -A u -o eth1 -j DROP", {"out_iface": "eth1"}, PASSES),
    matching("-m ttl --ttl-eq 63", {"ttl": 64}, True),
    matching("-p icmp --icmp-type 3", {"icmp_type": 3, "icmp_code": 4}, True),
    matching("-p icmp --icmp-type 255", {"icmp_type": 13}, True),
    matching("-p icmp ! --icmp-type 8", UDP, False),
    matching("-p tcp --dport 026", {"dst_port": 22}, True),
    matching("-p udp --dport 90:80", UDP | {"dst_port": 85}, False),
    matching("-p udp ! --dport 90:80", UDP | {"dst_port": 85}, True),
    matching("-s 10/8", {"src_ip": "10.1.2.3"}, True),
    matching("-s 10.0.0.12/255.0.0.255", {"src_ip": "10.7.7.12"}, True),
    matching("-m set --match-set nets src", {"src_ip": "10.0.1.1"}, False),
    matching("-m set --match-set nets src", {"src_ip": "10.0.1.2"}, True),
]


@pytest.mark.parametrize(("rules", "packet", "expected"), TRAPS)
def test_trap(rules, packet, expected):
    assert outcomes(read(as_dump(rules), IPSETS), **packet) == {expected}


def test_no_interface_is_outside_the_bare_wildcard():
    assert outcomes(read("-A FORWARD ! -i + -j DROP"), in_iface="eth0") == {PASSES}


def test_destination_nat_leaves_alone_what_comes_back_over_loopback():
    rules = read(as_dump(DNAT + "-A INPUT -p tcp --dport 80 -j DROP"))
    assert [outcomes(rules, "INPUT", in_iface=port, dst_port=8080) for port in ("lo", "eth0")] == [{PASSES}, {STOPS}]


def test_an_old_listing_has_no_space_before_flags():
    rules = read("""Chain FORWARD (policy ACCEPT 0 packets, 0 bytes)
        pkts bytes target prot opt in out source destination
        0 0 DROP tcp -- * * 0.0.0.0/0 0.0.0.0/0 tcp dpts:22:23flags: 0x17/0x02""")
    assert [outcomes(rules, dst_port=23, tcp_flags=flags) for flags in ("syn", "ack")] == [{STOPS}, {PASSES}]
