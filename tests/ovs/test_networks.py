"""Random networks, written as PPL and loaded into Open vSwitch."""

import random

import pytest

import ppl_compiler
from ppl_compiler import readers
from ppl_compiler.model import fields as f
from ppl_compiler.model.network import Network
from ppl_compiler.model.packets import read_packet
from ppl_compiler.model.source import Source
from ppl_compiler.model.topology import Place
from ppl_compiler.model.trace import Tracer, start_at
from tests.ovs.harness import OpenVSwitch, observed
from tests.ovs.networks import random_network, random_packet

pytestmark = pytest.mark.devices
LOOPS_PER_NETWORK = 5
"""Open vSwitch can take half a second over one looping packet."""


@pytest.fixture(scope="module")
def ovs():
    with OpenVSwitch() as running:
        yield running


def install(ovs, network):
    ovs.build(network.edges, network.links)
    for name, text in network.flows.items():
        ovs.load(name, text, network.version)


def until_a_loop(traces):
    """All the traces, or None if one loops."""
    ended = []
    for trace in traces:
        if trace.outcome == "loop":
            return None
        ended.append(trace)
    return ended


def test_traces_agree_on_ten_thousand_packets(ovs):
    delivered = crossed = loops = 0
    for seed in range(25):
        rng = random.Random(seed)
        network = random_network(rng)
        install(ovs, network)
        tracer = Tracer(Network(readers.read(Source("network.ppl", network.ppl(hosts=False)))))
        compared = looped = 0
        while compared < 400:
            (switch, port), packet = rng.choice(network.edges), random_packet(rng)
            traces = until_a_loop(tracer.traces(start_at(Place(switch, str(port)), packet)))
            if traces is None and looped == LOOPS_PER_NETWORK:
                continue
            real = ovs.trace(switch, port, packet)
            assert real.loops == (traces is None), f"seed {seed}\n{real.text[:5000]}"
            compared += 1
            if real.loops:
                looped += 1
                loops += 1
                continue
            ours = sorted((*trace.end, observed(trace.packet)) for trace in traces if trace.outcome == "delivered")
            assert ours == real.deliveries, f"seed {seed}\n{real.text}"
            delivered += len(ours)
            crossed += sum(node != switch for node, _, _ in ours)
    assert delivered > 3000 and crossed > 500 and loops > 20


def test_every_loop_and_bypass_witness_replays(ovs, tmp_path):
    replayed = {"loop": 0, "bypass": 0}
    for seed in range(100, 130):
        network = random_network(random.Random(seed))
        install(ovs, network)
        (path := tmp_path / f"{seed}.ppl").write_text(network.ppl())
        report = ppl_compiler.check(path, select=list(replayed))
        assert report.complete
        for finding in report.findings:
            first, last = finding.witness.hops[0], finding.witness.hops[-1]
            packet = read_packet(finding.witness.traffic)
            real = ovs.trace(first.node, first.in_port, packet)
            if finding.code == "loop":
                assert real.loops, f"seed {seed}\n{real.text}"
            elif not real.loops:  # Open vSwitch may discard the other copies of a packet that loops
                arrived = observed({f.VLAN_TCI: 0, **read_packet(last.header)})
                assert (last.node, last.out_port, arrived) in real.deliveries, f"seed {seed}\n{real.text}"
            replayed[finding.code] += 1
    assert min(replayed.values()) >= 10
