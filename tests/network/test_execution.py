"""Running all packets through a device at once gives what the evaluator gives for each."""

from random import Random

import pytest

from ppl_compiler import readers
from ppl_compiler.encodings.execution import Executor
from ppl_compiler.encodings.packets import packet_sets
from ppl_compiler.model import actions as a
from ppl_compiler.model import fields as f
from ppl_compiler.model.evaluate import Box, evaluate
from ppl_compiler.model.packets import ORDINARY, PREFERRED
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import Source
from ppl_compiler.model.survey import Survey
from ppl_solvers.formula import all_of

PIPELINE = """
group_id=1,type=all,bucket=mod_nw_dst:10.0.0.9,output:1,bucket=output:2
group_id=2,type=select,bucket=output:2,bucket=output:3,bucket=resubmit(,2)
table=0,priority=9,ip,nw_ttl=2 actions=dec_ttl,dec_ttl,output:3
table=0,priority=8,tcp,tp_dst=0x10/0xfff0 actions=move:tcp_dst[0..1]->reg1[0..1],resubmit(,1),output:1
table=0,priority=7,udp actions=write_actions(output:2),goto_table:2
table=0,priority=6,dl_vlan=5 actions=strip_vlan,group:1
table=0,priority=6,icmp actions=group:2
table=0,priority=5,in_port=3,ip actions=mod_vlan_vid:7,flood
table=0,priority=4,arp actions=resubmit(,0)
table=0,priority=3,tcp actions=ct(table=2),controller
table=1,priority=1,reg1=3 actions=drop
table=1,priority=0,ip actions=mod_nw_src:10.0.0.1,output:reg1[0..1]
table=2,priority=2,ct_state=+trk+est,ip actions=in_port
table=2,priority=1,ip,nw_dst=10.0.0.0/255.0.0.1 actions=clear_actions
"""
FIREWALL = """*nat
-A PREROUTING -p tcp --dport 80 -j DNAT --to-destination 10.0.0.2-10.0.0.4:8080
COMMIT
*mangle
-A PREROUTING -s 192.0.2.0/24 -j MARK --set-xmark 1/1
COMMIT
*filter
:FORWARD DROP [0:0]
:inner - [0:0]
-A FORWARD -m limit --limit 1/s -p udp -j ACCEPT
-A FORWARD -i eth+ -j inner
-A FORWARD -m ttl --ttl-lt 9 -g inner
-A FORWARD -d 10.0.0.3 -j ACCEPT
-A inner -m mark --mark 1/1 -j RETURN
-A inner -m recent --rcheck -j DROP
-A inner -p tcp --dport 8080 -j ACCEPT
COMMIT
"""


def prefix_flows(seed):
    """Enough of them to be merged, with priorities that do not follow their lengths."""
    rng = Random(seed)
    priorities = rng.sample(range(10, 900), 60)
    flows = (
        f"priority={p},ip,nw_dst=10.0.{rng.randrange(8)}.{rng.randrange(256)}/{rng.randint(21, 28)}" for p in priorities
    )
    ends = ["priority=999,tcp,tp_dst=22 actions=drop", "priority=1,udp actions=output:3"]
    return "\n".join([*(f"{flow} actions=output:{rng.randint(1, 3)}" for flow in flows), *ends])


def agree(box, packets, merges=False):
    survey = Survey([box], merges_flows=merges)
    survey.layout.add(packets)
    survey.count_ttl()
    sets = packet_sets(survey, Settings())
    summary = Executor(sets, survey).summarise(box, sets.of(packets))
    fates = {fate: sets.exists(guard, summary.oracles) for fate, guard in summary.fates.items()}
    parts = [sets.of(packets)]
    for guard in fates.values():
        parts = [half for part in parts for half in (part & guard, part & ~guard) if half.satisfiable()][:100]
    rng = Random(0)
    samples = [sets.example(part, PREFERRED) for part in (*parts, *fates.values())]
    samples += [point | {f.DST_IP: 0x0A000000 + rng.randrange(2048)} for point in samples for _ in range(8)]
    for point in samples:
        packet = {var: point.get(var, ORDINARY.get(var, 0)) for var in f.FIELDS}
        copies = [copy for copies in evaluate(box, packet, survey.picks) for copy in copies]
        taken = [fate for fate, guard in fates.items() if sets.contains(guard, packet)]
        assert {(fate.outcome, fate.port) for fate in taken} == {(copy.outcome, copy.port) for copy in copies}
        for fate in taken:
            constants = {var: term for var, term in fate.rewrite if isinstance(term, int)}
            assert any(copy.port == fate.port and constants.items() <= copy.packet.items() for copy in copies)
    return survey, {fate.outcome for fate in fates}


def switch(text):
    rules = readers.read(Source("s.flows", text))
    return Box(*rules.lists.values(), ("1", "2", "3")), all_of(f.WELL_FORMED, rules.packets)


def test_a_pipeline():
    assert agree(*switch(PIPELINE))[1] == {"delivered", "dropped", "black-hole", "controller", "loop"}


def test_a_host_firewall():
    rules = readers.read(Source("rules.v4", FIREWALL))
    box = Box(rules.entries["FORWARD"].program)
    assert agree(box, all_of(f.WELL_FORMED, rules.packets))[1] == {"delivered", "dropped"}


@pytest.mark.parametrize("seed", range(5))
def test_merged_prefix_flows(seed):
    survey, outcomes = agree(*switch(prefix_flows(seed)), merges=True)
    assert survey.merged and outcomes == {"delivered", "dropped", "black-hole"}


def test_prefix_flows_that_may_tie_are_not_merged():
    ties = "\npriority=5,ip,nw_dst=10.9.0.0/16 actions=output:1\npriority=5,ip,nw_dst=10.9.1.0/24 actions=output:2"
    survey, _ = agree(*switch(prefix_flows(0) + ties), merges=True)
    assert not survey.merged


def test_actions_of_different_kinds_never_compare_equal():
    alike = [
        a.Clone(()),
        a.DecrementTtl(()),
        a.Choose(()),
        a.Assume("accept"),
        a.ACCEPT,
        a.End("dropped"),
        a.Output(None),
    ]
    assert len(set(alike)) == len(alike)
