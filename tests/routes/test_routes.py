import ipaddress
import random

import pytest

from ppl_compiler import readers
from ppl_compiler.model.actions import Output
from ppl_compiler.model.evaluate import Box, evaluate
from ppl_compiler.model.packets import read_packet
from ppl_compiler.model.source import BadInput, Source

ROUTER = """Routes of r1
admin@r1:~$ ip route show table all
default via 192.0.2.1 dev wan proto dhcp metric 100
default via 198.51.100.1 dev backup metric 200
10.1.0.0/24 dev lan proto kernel scope link src 10.1.0.1
10.2.0.0/16 via 10.1.0.7
10.3.0.0/16 proto static
\tnexthop via 10.1.0.8 dev lan weight 1
\tnexthop via 192.0.2.1 dev wan weight 1
\tnexthop via 198.51.100.1 dev backup weight 1 dead linkdown
10.4.0.0/16 dev spare scope link linkdown
blackhole 10.5.0.0/16
unreachable 10.6.0.0/16 metric 5
10.7.0.0/16 dev lan table 7
10.8.0.0/16  encap mpls  100/200 via 10.1.0.7 dev lan
10.9.1.0/24 dev lan
local 10.9.0.0/16 dev lo table local scope host
2001:db8:1::/64 dev lan proto kernel metric 256 pref medium
fe80::/64 dev lan proto kernel metric 256 pref medium
default via fe80::1 dev backup proto ra metric 1024 expires 1700sec hoplimit 64 pref medium
admin@r1:~$ ip addr
2: wan@if7: <BROADCAST,MULTICAST,UP,LOWER_UP> mtu 1500 qdisc noqueue state UP
    link/ether 02:00:00:00:00:07 brd ff:ff:ff:ff:ff:ff
    inet 192.0.2.2/30 brd 192.0.2.3 scope global wan
       valid_lft forever preferred_lft forever
    inet6 2001:db8:9::2/64 scope global
admin@r1:~$ ip mroute
(10.1.0.5,239.1.1.1)             Iif: lan        Oifs: wan backup  State: resolved
"""


def read(text):
    return readers.read(Source("r1.routes", text))


def ways(rules, dst_ip, **fields):
    box = Box(rules.lists["main"], tuple(rules.ports))
    found = evaluate(box, read_packet({"dst_ip": dst_ip, "in_port": "lan", **fields}))
    return " or ".join(" and ".join(copy.port or copy.outcome for copy in copies) for copies in found)


@pytest.mark.parametrize(
    ("destination", "expected"),
    {
        "8.8.8.8": "wan", "10.1.0.9": "lan", "10.1.0.1": "delivered", "10.2.0.1": "lan", "10.3.0.1": "lan or wan",
        "10.4.0.1": "dropped", "10.5.0.1": "dropped", "10.6.0.1": "dropped", "10.8.0.1": "unknown",
        "10.9.1.1": "delivered", "192.0.2.2": "delivered", "2001:db8:9::2": "delivered", "2001:db8:1::5": "lan",
        "2001:db8:2::5": "backup", "fe80::5": "dropped", "239.1.1.1": "dropped", "10.7.0.1": "unknown or wan",
    }.items(),
)  # fmt: skip
def test_destination(destination, expected):
    assert ways(read(ROUTER), destination) == expected


def test_multicast_needs_its_source_and_incoming_port():
    assert ways(read(ROUTER), "239.1.1.1", src_ip="10.1.0.5") == "wan and backup"
    assert ways(read(ROUTER), "239.1.1.1", src_ip="10.1.0.5", in_port="wan") == "dropped"


def test_own_addresses_and_what_is_not_modelled():
    rules = read(ROUTER)
    assert {port: len(own) for port, own in rules.addresses.items()} == {"lan": 1, "wan": 2}
    assert sorted(remark.subject.id for remark in rules.remarks) == ["r1:14", "r1:15"]


def test_equal_actions_are_one_object():
    first, second = read("10.0.0.0/8 via 1.1.1.1 dev a\n11.0.0.0/8 via 1.1.1.1 dev a metric 2").tables[0].routes[4]
    assert first[3] is second[3] and first[3] == (Output("a", True, (4, 0x01010101)),)


@pytest.mark.parametrize(
    "text",
    [
        "sudo ip route add 10/8 dev eth0  # inside",
        "10.0.0.0/255.0.0.0\tDEV\teth0\r\n",
        "10.0.0.0/8 nexthop via 1.1.1.1 dev eth0 weight 1",
        "2: eth0    inet 10.0.0.1/8 scope global eth0\\       valid_lft forever",
        "eth0@if2   UP   10.0.0.1/8 fe80::1/64\n10.0.0.0/8 dev eth0",
    ],
)
def test_ways_to_write_one_route(text):
    assert [ways(read(text), address) for address in ("10.1.1.1", "11.1.1.1")] == ["eth0", "black-hole"]


def test_all_errors_come_at_once():
    with pytest.raises(BadInput) as error:
        read("10.0.0.0/8 dev a\n10.0.0.0/33 dev a\n10.0.0.256/24 dev a\n10.0.0.0/8 vai 1.1.1.1\n10.0.0.0/8 via x dev a")
    assert [problem.span[1:3] for problem in error.value.problems] == [(2, 1), (3, 1), (4, 12), (5, 16)]


def test_a_gateway_that_no_route_leads_to_is_an_error():
    with pytest.raises(BadInput, match="which port leads to"):
        read("default via 10.0.0.1")


def test_the_longest_prefix_wins_and_then_the_lowest_metric():
    rng = random.Random(1)
    networks = [ipaddress.ip_network((10 << 24 | rng.getrandbits(10), rng.randint(22, 32)), False) for _ in range(200)]
    routes = [(network, rng.randint(0, 2), f"e{rng.randint(0, 5)}") for network in networks]
    rules = read("\n".join(f"{network} dev {port} metric {metric}" for network, metric, port in routes))
    for address in ipaddress.ip_network("10.0.0.0/22"):
        best = min((route for route in routes if address in route[0]), key=lambda r: (-r[0].prefixlen, r[1]))
        assert ways(rules, address) == best[2]


def test_every_public_file_is_read(shared):
    paths = [path for folder in ("ip-route", "ip-addr") for path in (shared / "data" / folder).iterdir()]
    assert paths and all(readers.read(Source.read(path)).addresses for path in paths)
