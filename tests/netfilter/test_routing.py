"""A router with a host firewall, beside the kernel: where its own packets go once the firewall has changed them."""

import socket
from contextlib import suppress

import pytest

from ppl_compiler import check, trace
from tests.netfilter.kernel import Kernel

ROUTES = """10.0.0.0/24 via 192.168.0.2 dev eth0
10.0.1.0/24 via 192.168.1.2 dev eth1
192.168.0.0/24 dev eth0 proto kernel scope link src 192.168.0.1
"""
TRANSLATE = "type nat hook output priority -100; ip daddr { 10.0.0.5, 10.9.9.9 } "
ACROSS, FILTER = TRANSLATE + "dnat to 10.0.1.5", "type filter hook output priority 0; "
CASES = {
    "by the new destination": ([ACROSS], "10.0.0.5", "eth1"),
    "untranslated": ([ACROSS], "10.0.0.6", "eth0"),
    "no route at first": ([ACROSS], "10.9.9.9", None),
    "no route then": ([TRANSLATE + "dnat to 10.9.9.8"], "10.0.0.5", None),
    "output sees the first port": ([ACROSS, FILTER + "oifname eth0 drop"], "10.0.0.5", None),
    "and not the second": ([ACROSS, FILTER + "oifname eth1 drop"], "10.0.0.5", "eth1"),
    "postrouting": ([ACROSS, FILTER.replace("output", "postrouting") + "oifname eth1 drop"], "10.0.0.5", None),
    "a route chain": (["type route hook output priority 0; ip daddr set 10.0.1.5"], "10.0.0.5", "eth1"),
    "a filter chain": ([FILTER + "ip daddr set 10.0.1.5"], "10.0.0.5", "eth0"),
    "a mark without ip rule": (["type route hook output priority 0; meta mark set 1"], "10.0.0.5", "eth0"),
    "redirected": ([TRANSLATE + "redirect"], "10.0.0.5", "itself"),
    "to its own address": ([TRANSLATE + "dnat to 192.168.0.1"], "10.0.0.5", "itself"),
    "to the loopback": ([TRANSLATE + "dnat to 127.0.0.1"], "10.0.0.5", "itself"),
    "input sees lo": ([TRANSLATE + "redirect", "type filter hook input priority 0; iifname lo drop"], "10.0.0.5", None),
}  # fmt: skip


def ruleset(chains):
    return "table ip t {\n" + "".join(f"chain c{n} {{\n{chain}\n}}\n" for n, chain in enumerate(chains)) + "}\n"


def network(folder, chains, routes=ROUTES, more='define firewall f from "f.nft" at r;'):
    (folder / "f.nft").write_text(ruleset(chains))
    (folder / "r.routes").write_text(routes)
    (folder / "n.ppl").write_text(f'define routes r from "r.routes";\n{more}')
    return folder / "n.ppl"


def ends(path, destination, start="r"):
    paths = trace(path, f"udp, dst_ip={destination}, dst_port=5300", start=start).outcomes
    return {
        (way.end.partition(":")[2] or way.end.replace("r", "itself")) if way.outcome == "delivered" else None
        for way in paths
    }


@pytest.mark.parametrize("name", CASES)
def test_an_own_packet_is_routed_again(tmp_path, name):
    chains, destination, end = CASES[name]
    assert ends(network(tmp_path, chains), destination) == {end}


@pytest.mark.devices
def test_the_kernel_routes_again_alike():
    with Kernel() as kernel:
        for route in ROUTES.splitlines()[:2]:
            kernel.run("ip", "route", "add", *route.split())
        listener = kernel.socket(socket.AF_INET, socket.SOCK_DGRAM)
        listener.bind(("0.0.0.0", 5300))  # inside the namespace
        for name, (chains, destination, end) in CASES.items():
            kernel.run("nft", "-f", "-", input="flush ruleset\n" + ruleset(chains))
            with suppress(OSError):  # no route, or dropped
                kernel.socket(socket.AF_INET, socket.SOCK_DGRAM).sendto(name.encode(), (destination, 5300))
            seen = [link for link, datagram in kernel.left() if datagram.endswith(name.encode())]
            with suppress(BlockingIOError):
                seen += ["itself"] * (listener.recv(99, socket.MSG_DONTWAIT) == name.encode())
            assert seen == [end] * bool(end), name


@pytest.mark.parametrize(("translation", "broken"), [("dnat to 10.0.1.5", ["b"]), ("accept", ["a"]), ("redirect", [])])
def test_policies_follow_the_second_route(tmp_path, translation, broken):
    more = """define firewall f from "f.nft" at r; define host A 10.0.0.5 at r:eth0; define host B 10.0.1.5 at r:eth1;
    a o {<r,A>} {src_ip == 192.168.0.1, dst_ip == 10.0.0.5} {*} {deny}
    b o {<r,B>} {src_ip == 192.168.0.1, dst_ip == 10.0.0.5} {*} {deny}"""
    more = more.replace("dst_ip == 10.0.0.5", "dst_ip == 10.0.0.5, protocol == udp")
    path = network(tmp_path, [TRANSLATE + translation, "type filter hook forward priority 0; policy drop;"], more=more)
    assert [each.subjects[0].id for each in check(path).findings if each.code == "policy-violation"] == broken


def test_a_redirected_packet_needs_no_route_and_never_leaves_a_host(tmp_path):
    assert ends(network(tmp_path, ["type nat hook prerouting priority -100; redirect"]), "10.9.9.9", "r:eth0") == {
        "itself"
    }
    more = 'define host A 10.0.0.7 at r:eth0; define firewall f from "f.nft" at A;'
    assert ends(network(tmp_path, [TRANSLATE + "redirect"], more=more), "10.0.0.5", "A") == {"A"}


def test_what_another_table_holds_may_go_by_an_ip_rule(tmp_path):
    routes = ROUTES + "10.0.0.0/25 via 192.168.1.2 dev eth1 table 100\n192.168.0.0/16 dev eth1 table 100\n"
    path = network(tmp_path, [], routes, "")
    for destination, outcomes in (
        ("10.0.0.5", {"delivered", "unknown"}),
        ("10.0.0.200", {"delivered"}),
        ("192.168.0.1", {"delivered"}),
    ):
        assert {way.outcome for way in trace(path, f"dst_ip={destination}", start="r:eth1").outcomes} == outcomes
