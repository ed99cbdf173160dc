"""Lists that mostly write, followed as one packet and as formulas, against the evaluator."""

import random
from itertools import product

from ppl_compiler.checks.rules.ways import ways_through
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import ACCEPT, DROP, Call, Copy, DecrementTtl, Pick, Set
from ppl_compiler.model.evaluate import judge
from ppl_compiler.model.packets import ORDINARY
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import Span
from ppl_compiler.model.tables import Rule, RuleSet, Table
from ppl_solvers.formula import TRUE, all_of, between, equals, masked, negate
from ppl_solvers.wide import true_at
from tests.rules.random_rules import SOURCE

SIZES = {f.DST_PORT: 4, f.MARK: 4, f.TTL: 4}
UNIVERSE = all_of(f.IS_IPV4, *(between(var, 0, size - 1) for var, size in SIZES.items()))
PACKETS = [ORDINARY | dict(zip(SIZES, values, strict=True)) for values in product(*map(range, SIZES.values()))]


def way_through(rows):
    table = Table("main")
    table.rules = [Rule(f"r{line}", *row, Span(SOURCE, line)) for line, row in enumerate(rows)]
    program = (Call(table, stage=True),)
    rule_set = RuleSet("random", "firewall", "table", SOURCE, [table], {"main": program}, packets=UNIVERSE)
    return ways_through(rule_set, Settings())[0]


def random_rows(rng):
    def test(var):
        low = rng.randrange(4)
        atom = masked(var, low, rng.choice((1, 2))) if rng.random() < 0.3 else between(var, low, rng.randint(low, 3))
        return negate(atom) if rng.random() < 0.3 else atom

    for _ in range(3):
        mask = rng.choice((-1, -1, 3, 1, 2))
        for _ in range(rng.randrange(1, 4)):
            rare = Copy(f.DST_PORT, f.MARK, width=2), DecrementTtl(()), DecrementTtl(())
            yield test(f.DST_PORT), (rng.choice((*rare, *[Set(f.MARK, rng.randrange(4), mask)] * 6)),)
        for _ in range(2):
            match = all_of(test(f.MARK), test(rng.choice(list(SIZES))))
            yield match, rng.choice(((ACCEPT,), (DROP,), (), (Set(f.MARK, rng.randrange(4)),)))


def test_a_rule_fires_for_just_the_packets_that_hit_it():
    for seed in range(30):
        way = way_through(random_rows(random.Random(seed)))
        course, live = way.course, set()
        tests = [step for step in course.steps if step.tests]
        for packet in PACKETS:
            (end,) = judge(way.program, packet)
            hit = {rule.id for rule in end.rules}
            assert {step.rule.id for step in tests if true_at(course.firing(step), packet)} == hit, seed
            assert {s.rule.id for s, fires in course.matches(packet, idle=True) if fires and s.tests} == hit, seed
            live |= hit
        assert {step.rule.id for step in tests if way.find(step)} == live, seed


def test_picks_with_a_read_between_them_are_independent():
    pick = TRUE, (Pick(f.MARK, ((1, 2),)),)
    way = way_through([pick, (equals(f.MARK, 1), (DROP,)), pick, (equals(f.MARK, 1), (DROP,))])
    assert all(way.reaching(step) for step in way.course.steps if step.tests)


def test_a_copy_keeps_the_value_that_its_source_had():
    writes = Set(f.MARK, 1), Copy(f.MARK, f.CT_MARK), Set(f.MARK, 2)
    way = way_through(
        [*((TRUE, (write,)) for write in writes), (equals(f.MARK, 2), ()), (equals(f.CT_MARK, 1), (DROP,))]
    )
    assert [step.rule.id for step in way.course.fired(ORDINARY)][-1] == "r4"
