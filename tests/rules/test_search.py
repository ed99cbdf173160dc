"""The search and its helpers against brute force, on formulas with wide disjunctions and shared parts."""

import random
from itertools import product

import pytest

from ppl_solvers import search, wide
from ppl_solvers.formula import TRUE, Var, all_of, any_of, between, holds, masked, negate
from ppl_solvers.ranges import complement, contains, intersect, merge

X, Y, Z = VARS = Var("x", 3), Var("y", 3), Var("z", 2)
POINTS = [dict(zip(VARS, values, strict=True)) for values in product(range(8), range(8), range(4))]


@pytest.fixture(autouse=True)
def small_thresholds(monkeypatch):
    monkeypatch.setattr(wide, "_WIDE", 2)
    monkeypatch.setattr(search, "_CASES", (2, 4, 10_000))
    monkeypatch.setattr(search, "_LOOKAHEAD", 2)


def formulas(rng):
    def atom(var):
        low = rng.randrange(var.top + 1)
        return masked(var, low, 1) if rng.random() < 0.15 else between(var, low, rng.randint(low, var.top))

    made = [all_of(*map(atom, rng.sample(VARS, 2))) for _ in range(8)]
    for _ in range(5):
        joined = rng.choice((any_of, any_of, all_of))(*rng.sample(made, rng.randrange(2, 6)))
        made.append(negate(joined) if rng.random() < 0.5 else joined)
    return made


def test_search_finds_a_point_exactly_where_there_is_one():
    for seed in range(120):
        rng = random.Random(seed)
        made = formulas(rng)
        wanted, excluded = rng.sample(made[6:], 2), rng.sample(made, 3)

        def refute(point, excluded=excluded):
            return next((formula for formula in excluded if holds(formula, point)), None)

        answer, space = all_of(*wanted, *map(negate, excluded)), search.Space(TRUE, {})
        point = space.split(wanted, refute)
        assert holds(answer, point) if point is not None else not any(holds(answer, p) for p in POINTS), seed
        similar = space.like(rng.choice(POINTS), wanted, refute)
        assert similar is None or holds(answer, similar), seed


def test_a_confined_formula_is_its_part_within_the_box():
    for seed in range(20):
        rng = random.Random(seed)
        formula, (low, high) = formulas(rng)[-1], sorted(rng.choices(range(8), k=2))
        part = wide.confined(formula, {X: (low, high)})
        for point in POINTS:
            assert wide.true_at(part, point) == (holds(formula, point) and low <= point[X] <= high), seed


def test_ranges_intersect_and_complement_as_sets_do():
    rng = random.Random(0)
    for _ in range(200):
        left, right = (merge((at, at) for at in range(16) if rng.random() < 0.6) for _ in range(2))
        assert intersect(left, right) == merge(
            (at, at) for at in range(16) if contains(left, at) and contains(right, at)
        )
        assert complement(left, 15) == merge((at, at) for at in range(16) if not contains(left, at))
