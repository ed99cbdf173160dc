"""Flows that match a prefix alone are held, looked up and merged without becoming rules."""

from ipaddress import IPv4Address, IPv4Network
from random import Random

import pytest

from ppl_compiler.model.actions import Output
from ppl_compiler.model.fields import DST_IP, ETH_TYPE, IPV4, PROTOCOL, TCP, UDP
from ppl_compiler.model.prefixes import merged_flows
from ppl_solvers.formula import holds
from tests.openflow.switches import read

COUNTERS = " cookie=0x0, duration=1.5s, table=0, n_packets={}, n_bytes=0, "


def random_flows(rng):
    """Priority, protocol, prefix and port. Many replace an earlier one, and none that differ tie."""
    flows = []
    for _ in range(150):
        prefix = IPv4Network((10 << 24 | rng.getrandbits(8), rng.randrange(24, 31)), strict=False)
        if rng.random() < 0.03:
            flows.append((rng.choice((5, 405, 1605)) + 10 * prefix.prefixlen, "tcp", prefix, 4))
        else:
            flows.append((rng.choice((0, 400, 800)) + 10 * prefix.prefixlen, "ip", prefix, rng.randrange(1, 4)))
    return flows


@pytest.mark.parametrize("seed", range(6))
def test_the_highest_priority_wins_and_the_later_of_equal_flows(seed):
    flows = random_flows(rng := Random(seed))
    lines = [
        COUNTERS.format(rng.randrange(99)) * (seed % 2) + "priority={},{},nw_dst={} actions=output:{}".format(*flow)
        for flow in flows
    ]
    (table,) = read("# title\n" + "\n".join(lines)).tables
    held = {flow[:3]: (number, flow[3]) for number, flow in enumerate(flows, 1)}
    merged = merged_flows(table)
    assert merged and "rules" not in vars(table)
    for address in range((10 << 24) - 1, (10 << 24) + 257, 3):
        protocol = rng.choice((TCP, UDP))
        packet = {ETH_TYPE: IPV4, DST_IP: address, PROTOCOL: protocol}
        fitting = [key for key in held if IPv4Address(address) in key[2] and (key[1] == "ip" or protocol == TCP)]
        best = [held[max(fitting, key=lambda key: key[0])]] if fitting else []
        for rules in table.candidates(packet), table.rules:
            first = [(rule.id, rule.span.line, rule.actions) for rule in rules if holds(rule.match, packet)][:1]
            assert first == [(f"s1:{number}", number + 1, (Output(str(port)),)) for number, port in best]
        cases = [*(r[1:3] for r in merged.before), *((test, a) for a, test in merged.packets.items())]
        first = [actions for test, actions in (*cases, *(r[1:3] for r in merged.after)) if holds(test, packet)][:1]
        assert first == [(Output(str(port)),) for _, port in best]


def test_a_replaced_flow_leaves_nothing_behind():
    rules = read(
        "ip,nw_dst=10.0.0.0/8,tp_dst=1 actions=7\nip,nw_dst=9.0.0.0/8 actions=1\nip,nw_dst=10.0.0.0/8 actions=1"
    )
    assert list(rules.ports) == ["1"] and not rules.remarks
    assert [rule.id for rule in rules.tables[0].rules] == ["s1:2", "s1:3"]


def test_like_flows_go_to_the_switch_that_their_command_or_section_names():
    flow = "ip,nw_dst=10.0.0.{},actions=1".format
    script = "\n".join(f"ovs-ofctl add-flow {name} {flow(n)}" for n, name in enumerate("abab"))
    sections = f"*** a ---\n{flow(0)}\n{flow(1)}\n*** b ---\n{flow(2)}\n{flow(3)}"
    assert [rule.span.line for rule in read(script, "a").tables[0].rules] == [1, 3]
    assert [rule.span.line for rule in read(sections, "b").tables[0].rules] == [5, 6]
