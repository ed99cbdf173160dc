import os
import random

import pytest

from ppl_compiler.checks import rules
from ppl_compiler.checks.diff import differences
from ppl_compiler.checks.diff.traffic import shortened
from ppl_compiler.checks.rules.dead import DEAD_CODES
from ppl_compiler.model.findings import SEVERITIES
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import reachable_tables
from ppl_solvers.formula import holds
from tests.rules.random_rules import PACKETS, ends, hit_ids, random_firewall, random_match, stops_some

AS_IF_LONG = {
    "ppl_solvers.wide._WIDE": 1,
    "ppl_solvers.search._CASES": (1, 2, 30),
    "ppl_solvers.overlap._UNINDEXED": 0,
    "ppl_compiler.encodings.course._WORTH_AN_INDEX": 1,
    "ppl_compiler.checks.rules.replay._REPLAYED_WHOLE": 0,
}
KINDS = [
    {},
    {"maybe": True},
    {"chains": True},
    {"chains": True, "writes": True},
    {"chains": True, "writes": True, "maybe": True},
]
SEEDS = int(os.environ.get("PPL_SEEDS", 10))


@pytest.fixture(autouse=True, params=["small", "as if long"])
def thresholds(request, monkeypatch):
    """Small firewalls also take the paths that are meant for long ones."""
    if request.param != "small":
        for name, value in AS_IF_LONG.items():
            monkeypatch.setattr(name, value)


def findings(rule_set, *codes, engine="auto"):
    settings = Settings(codes=frozenset(SEVERITIES), engine=engine)
    return [finding for finding in rules.check(rule_set, settings) if finding.code in codes]


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_dead_rules_are_those_that_no_packet_hits(kind):
    for seed in range(SEEDS):
        rule_set = random_firewall(random.Random(seed), **kind)
        found = findings(rule_set, *DEAD_CODES)
        used = {rule.id for table in reachable_tables(rule_set.lists["main"]) for rule in table.rules}
        dead = {name for name in used - hit_ids(rule_set) if not (kind.get("maybe") and stops_some(rule_set, name))}
        assert {finding.subjects[0].id for finding in found} == dead, seed


@pytest.mark.parametrize("engine", ["sat", "z3"])
def test_engines_agree(engine):
    for seed in range(5):
        rule_set = random_firewall(random.Random(seed), **KINDS[seed % len(KINDS)])
        auto, other = ([f[:4] for f in findings(rule_set, *DEAD_CODES, engine=e)] for e in ("auto", engine))
        assert auto == other, seed


def test_flat_lists_get_exactly_the_defined_codes_and_minimal_covers():
    for seed in range(8 * SEEDS):
        rule_set = random_firewall(random.Random(seed))
        listed = rule_set.tables[0].rules
        sets = {rule.id: {i for i, packet in enumerate(PACKETS) if holds(rule.match, packet)} for rule in listed}

        def first(index, without=None):
            return next((rule for rule in listed if rule is not without and index in sets[rule.id]), None)  # noqa: B023

        wanted = {}
        dead = {rule.id for rule in listed if all(first(index) is not rule for index in sets[rule.id])}
        for position, rule in enumerate(listed):
            own = sets[rule.id]
            alike = set().union(*(sets[other.id] for other in listed[:position] if other.actions == rule.actions))
            heirs = [first(index, rule) for index in own if first(index) is rule]
            if not own:
                wanted[rule.id] = "unmatchable-rule"
            elif rule.id in dead:
                repeats = own <= alike and any(first(index).actions == rule.actions for index in own)
                wanted[rule.id] = "redundant-rule" if repeats else "shadowed-rule"
            elif all(heir and heir.actions == rule.actions for heir in heirs):
                wanted[rule.id] = "removable-rule"
        found = findings(rule_set, *DEAD_CODES, "removable-rule")
        assert {finding.subjects[0].id: finding.code for finding in found} == wanted, seed
        for finding in found:
            if finding.code in ("shadowed-rule", "redundant-rule"):
                own, *cover = (sets[subject.id] for subject in finding.subjects)
                assert own <= set().union(*cover), seed
                assert not any(own <= set().union(*cover[:i], *cover[i + 1 :]) for i in range(len(cover))), seed


def fates(rule_set):
    def fate(end):
        return end.outcome, end.outcome == "delivered" and tuple(sorted(end.packet.items()))

    return [{fate(end) for end in ends(rule_set, packet)} for packet in PACKETS]


@pytest.mark.parametrize("kind", KINDS[1:], ids=str)
def test_deleting_a_removable_rule_changes_nothing(kind):
    for seed in range(SEEDS):
        rule_set = random_firewall(random.Random(seed), **kind)
        for finding in findings(rule_set, "removable-rule"):
            smaller = random_firewall(random.Random(seed), **kind)
            for table in smaller.tables:
                table.rules = [rule for rule in table.rules if rule.id != finding.subjects[0].id]
            assert fates(smaller) == fates(rule_set), seed


@pytest.mark.parametrize("kind", [KINDS[0], KINDS[2], KINDS[3]], ids=str)
def test_changes_cover_exactly_the_packets_that_fare_differently(kind):
    for seed in range(SEEDS):
        old, new = (random_firewall(random.Random(seed), **kind) for _ in range(2))
        rng = random.Random(-seed)
        changed = rng.choice(new.tables).rules
        rule = changed.pop(rng.randrange(len(changed)))
        changed.insert(rng.randrange(len(changed) + 1), rule._replace(match=random_match(rng, False)))
        changes = list(differences(old, new, Settings(engine=("auto", "auto", "sat")[seed % 3])))
        traffic = [shortened(change.traffic, Settings()) for change in changes]
        covered = [any(holds(formula, packet) for formula in traffic) for packet in PACKETS]
        assert covered == [before != after for before, after in zip(fates(old), fates(new), strict=True)], seed
        assert all(change.direction != "unknown" and change.witness for change in changes), seed


def test_a_firewall_equals_itself_whatever_is_not_modelled():
    for seed in range(SEEDS):
        old, new = (random_firewall(random.Random(seed), **KINDS[-1]) for _ in range(2))
        assert not list(differences(old, new, Settings())), seed
