"""The reader and the evaluator against the real kernel, and the reader against the real tools' own output."""

import random
import re
import socket

import pytest

from ppl_compiler.checks.rules import check
from ppl_compiler.model.findings import Finding
from ppl_compiler.model.settings import Settings
from tests.iptables.generate import IPSETS, random_rules
from tests.iptables.support import outcomes, read
from tests.iptables.test_traps import TRAPS, as_dump
from tests.netfilter.kernel import Kernel, assert_agrees, probe, random_packet

pytestmark = pytest.mark.devices
DEAD = frozenset({"shadowed-rule", "redundant-rule", "unmatchable-rule"})
TABLES = ("raw", "mangle", "nat", "filter")


def load(kernel, seed):
    rng = random.Random(seed)
    version, sets = (6, False) if seed % 4 == 3 else (4, seed % 4 == 2)
    tool = "iptables" if version == 4 else "ip6tables"
    text = random_rules(rng, version, sets, kernel.way)
    kernel.run("ipset", "-exist", "restore", input=IPSETS)
    kernel.run(f"{tool}-restore", input=text)
    return tool, text, [random_packet(rng, version) for _ in range(300)]


@pytest.mark.parametrize(("way", "seeds"), [("FORWARD", 40), ("INPUT", 12), ("OUTPUT", 12)])
def test_verdicts_agree_and_no_dead_rule_is_hit(way, seeds):
    verdicts, dead_rules = [], 0
    with Kernel(way) as kernel:
        for seed in range(seeds):
            tool, text, packets = load(kernel, seed)
            rules = read(text, IPSETS)
            verdicts += assert_agrees(kernel, rules, packets)
            counted = read(kernel.run(f"{tool}-save", "-c"))
            hit = {
                r.id for t in counted.tables for r in t.rules if not counted.source.line(r.span.line).startswith("[0:")
            }
            results = check(rules, Settings(codes=DEAD))
            dead = {result.subjects[0].id for result in results if isinstance(result, Finding) and result.code in DEAD}
            assert hit and not dead & hit, text
            dead_rules += len(dead)
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8 and dead_rules > seeds


@pytest.mark.parametrize("options", ["-S", "-L -n -v", "-L -n -v -x --line-numbers", "save"])
def test_every_kind_of_dump_means_what_was_loaded(options):
    with Kernel() as kernel:
        for seed in range(100, 108):
            tool, _, packets = load(kernel, seed)
            if options == "save":
                dump = kernel.run(f"{tool}-save")
            else:
                dump = "".join(kernel.run(tool, "-t", table, *options.split()) for table in TABLES)
            assert_agrees(kernel, read(dump, kernel.run("ipset", "save")), packets[:150])


def test_the_legacy_back_end_agrees():
    rng = random.Random(1)
    with Kernel() as kernel:
        for _ in range(5):
            text = random_rules(rng)
            kernel.run("iptables-legacy-restore", "--wait", input=text)
            assert_agrees(kernel, read(text), [random_packet(rng) for _ in range(200)])


def test_the_traps_are_the_kernels():
    with Kernel() as kernel:
        kernel.run("ipset", "restore", input=IPSETS)
        for rules, packet, expected in TRAPS:
            if "fragment" in packet and re.search("state", rules):
                continue  # a lone fragment waits for the others
            kernel.run("iptables-restore", input=as_dump(rules))
            assert (kernel.send(probe(**packet)) is not None) == (expected == "delivered"), (rules, packet)


def test_a_reply_is_established():
    text = as_dump("-P FORWARD DROP; -A FORWARD -i eth0 -j ACCEPT; -A FORWARD -m conntrack --ctdir REPLY -j ACCEPT")
    there = {"protocol": "udp", "src_ip": "10.0.0.1", "dst_ip": "10.0.1.1", "src_port": 999, "dst_port": 53}
    back = {"protocol": "udp", "src_ip": "10.0.1.1", "dst_ip": "10.0.0.1", "src_port": 53, "dst_port": 999}
    with Kernel() as kernel:
        kernel.run("iptables-restore", input=text)
        assert kernel.send(probe(**back, in_iface="eth1")) is None
        assert kernel.send(probe(**there))
        assert kernel.send(probe(**back, in_iface="eth1"), keep_connections=True)
    assert outcomes(read(text), **back, in_iface="eth1") == {"dropped"}
    assert outcomes(read(text), **back, in_iface="eth1", state="established", reply="yes") == {"delivered"}


def test_what_comes_back_over_loopback_was_translated_on_its_way_out_or_not_at_all():
    text = as_dump("nat -A PREROUTING -p udp -j DNAT --to :54; -A INPUT -p udp --dport 54 -j DROP")
    with Kernel("INPUT") as kernel:
        kernel.run("iptables-restore", input=text)
        own = kernel.socket(socket.AF_INET, socket.SOCK_DGRAM)
        own.bind(("127.0.0.1", 53))
        own.sendto(b"probe", own.getsockname())
        assert own.recv(9, socket.MSG_DONTWAIT) == b"probe"
    assert outcomes(read(text), "INPUT", in_iface="lo", protocol="udp", dst_port=53) == {"delivered"}


def test_a_dnat_that_changes_nothing_gives_no_dnat_state():
    text = as_dump("nat -A PREROUTING -p tcp -j DNAT --to 10.0.1.1:80; -A FORWARD -m conntrack --ctstate DNAT -j DROP")
    ends = ("10.0.1.1", 80), ("10.0.1.1", 81), ("10.0.1.2", 80)
    packets = [probe(src_ip="10.0.0.1", dst_ip=address, dst_port=port) for address, port in ends]
    with Kernel() as kernel:
        kernel.run("iptables-restore", input=text)
        assert assert_agrees(kernel, read(text), packets) == [True, False, False]
