"""Ordinary files of every format, as they are and mutated."""

import pytest

from ppl_compiler import check
from tests.fuzz.mutation import NAMES, SAMPLES, Trial

SEEDS = 15


@pytest.mark.parametrize(
    ("name", "dead", "unchecked"),
    [
        ("ios.cfg", "EDGE:7", "nat EDGE:5 access-class"),
        ("ios-show.txt", "EDGE:40", "EDGE:20"),
        ("nxos.cfg", "TO-APPS:30", "vlan"),
        ("asa.cfg", "outside_in:6", "nat access-group"),
        ("asa-show.txt", "outside_in:3", ""),
        ("junos.conf", "edge:late", "lo0.0 edge:bgp edge:ssh"),
        ("junos.set", "edge:again", ""),
        ("aws-acls.json", "acl-0a1-ingress:110", ""),
        ("aws-groups.json", "sg-0a1-ingress:2", "sg-0a1-ingress:4"),
        ("floodlight-rules.json", "floodlight-rules:2", "broadcast floodlight-rules:3"),
        ("floodlight-flows.json", "", ""),
        ("onos-flows.json", "", "onos-flows:2"),
        ("ryu14-flows.json", "", ""),
        ("firewall.sh", "INPUT:6", "WAN_IF"),
        ("iptables-list.txt", "INPUT:4", "ssh:1"),
        ("nftables.conf", "input:7", "input:4"),
        ("nftables.json", "input:7", "input:4"),
    ],
)
def test_a_sample_has_its_planted_dead_rule_and_lists_what_is_not_modelled(name, dead, unchecked):
    report = check(SAMPLES / name, select="shadowed-rule,redundant-rule,unmatchable-rule")
    assert [finding.subjects[0].id for finding in report.findings] == dead.split()
    assert [item.subject.id for item in report.unchecked] == unchecked.split()


@pytest.mark.parametrize("name", NAMES)
def test_a_mutated_sample_gives_a_result_or_a_located_error(name, tmp_path):
    trial = Trial(name, tmp_path)
    assert trial.run()[0] in (0, 1, 3)
    faults = {seed: outcome for seed in range(SEEDS) if (outcome := trial.outcome(seed)) not in ("read", "refused")}
    assert not faults
