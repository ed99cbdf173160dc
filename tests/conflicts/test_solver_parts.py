from itertools import product
from random import Random

import pytest

from ppl_solvers.cores import Clause, smallest_hitting_set
from ppl_solvers.formula import TRUE, Var, all_of, any_of, between, flag, holds, masked, negate
from ppl_solvers.points import Points, bounds
from ppl_solvers.ranges import contains
from ppl_solvers.sums import at_most, binary_sum

VARIABLES = Var("x", 4), Var("y", 3)


def random_formula(random, depth):
    var = random.choice(VARIABLES)
    one, other = sorted(random.randint(0, var.top) for _ in range(2))
    if depth:
        formula = random.choice([all_of, all_of, any_of])(*(random_formula(random, depth - 1) for _ in range(3)))
    else:
        formula = random.choice([between, masked])(var, one, other)
    return negate(formula) if random.random() < 0.3 else formula


def test_search_finds_a_point_exactly_when_there_is_one():
    random = Random(1)
    points = [dict(zip(VARIABLES, values, strict=True)) for values in product(range(16), range(8))]
    for _ in range(300):
        formula = random_formula(random, 2)
        inside, found = [point for point in points if holds(formula, point)], Points(TRUE).find(formula)
        assert found is None if not inside else holds(formula, found)
        assert all(contains(ranges, point[var]) for var, ranges in bounds(formula).items() for point in inside)


def test_hitting_sets_are_smallest():
    random = Random(1)
    for _ in range(300):
        masks = [random.getrandbits(8) & random.getrandbits(8) | 1 << random.randrange(8) for _ in range(9)]
        clauses = [Clause(mask, random.choice([0, 0, 1 << random.randrange(8)]) & ~mask) for mask in masks]
        good = [chosen for chosen in range(256) if all(chosen & c.any_in or ~chosen & c.any_out for c in clauses)]
        if good:
            found = smallest_hitting_set(clauses, lambda member: member)
            assert found in good and found.bit_count() == min(map(int.bit_count, good))


@pytest.mark.parametrize("bound", [0, 5, 11, 26, 99])
def test_a_sum_is_held_to_its_bound(bound):
    weights = {"a": 3, "b": 7, "c": 1, "d": 0, "e": 16}
    formula = at_most(binary_sum((flag(name), weight) for name, weight in weights.items()), bound)
    for bits in product((0, 1), repeat=len(weights)):
        point = {Var(name, 1): bit for name, bit in zip(weights, bits, strict=True)}
        assert holds(formula, point) == (sum(weights[var.name] * bit for var, bit in point.items()) <= bound)
