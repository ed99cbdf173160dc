"""Seeded small cases against brute force, and every result against `check`."""

from random import Random

import pytest

import ppl_compiler
from benchmarks.synthesis import verefoo_network
from ppl_compiler.synthesis import placement, rule_lists
from tests.synthesis.small_cases import optimum, random_case, random_switches


def synthesised(tmp_path, text, target):
    (tmp_path / "in").write_text(text)
    result = ppl_compiler.synth(tmp_path / "in", target, tmp_path / "out")
    assert result.satisfiable is not None and (tmp_path / "out").exists() == result.satisfiable
    if result.satisfiable:
        assert ppl_compiler.check(tmp_path / "out/network.ppl").exit_code() == 0
    return result


def counts(result):
    assert result.optimal == result.satisfiable
    return (result.firewalls, result.rules) if result.satisfiable else None


@pytest.mark.parametrize("seed", range(24))
def test_counts_equal_brute_force(tmp_path, seed):
    case = random_case(Random(seed))
    case = case._replace(requirements=[(a.replace("reachable", "permit"), *rest) for a, *rest in case.requirements])
    assert counts(synthesised(tmp_path, case.text, ("iptables", "nftables")[seed % 2])) == optimum(case)


@pytest.mark.parametrize("seed", range(30, 40))
def test_reachable_needs_no_more_firewalls_than_one_packet_would(tmp_path, seed):
    case = random_case(Random(seed))
    found, least = counts(synthesised(tmp_path, case.text, "iptables")), optimum(case)
    assert found == least or (found[0] == least[0] and found[1] > least[1])


@pytest.mark.parametrize("seed", [*range(12), 30, 62])
def test_flow_tables_pass_check(tmp_path, seed):
    result = synthesised(tmp_path, random_switches(Random(seed)), "openflow")
    assert result.satisfiable or result.exit_code() == 1


def test_the_best_so_far_is_right_but_not_called_optimal(tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "EFFORT", placement.Effort(0))
    result = synthesised(tmp_path, verefoo_network(1), "iptables")
    assert result.satisfiable and not result.optimal


def test_a_long_list_is_right_and_merges_neighbours(tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "EFFORT", placement.Effort(0))
    monkeypatch.setattr(rule_lists, "_RULES_TRIED", 1)
    ports = Random(1).sample(range(1, 25), 24)
    text = "define host a 10.0.0.1 at f; define host b 10.0.1.1 at f; define checkpoint f default allow;" + "".join(
        f"p{port} o {{<a,*,b>}} {{protocol == tcp, dst_port == {port}}} {{*}} {{{'deny' if port % 4 else 'permit'}}}"
        for port in ports
    )
    assert synthesised(tmp_path, text, "iptables").rules == 6
