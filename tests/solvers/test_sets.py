"""Sets of points obey the laws of sets, on variables small enough to list every point."""

from itertools import product
from random import Random

import pytest

from ppl_solvers.budget import NEVER
from ppl_solvers.describe import boxes_of, formula_of
from ppl_solvers.formula import Var, all_of, any_of, between, equals, holds, masked, negate
from ppl_solvers.layout import Classes, Layout
from ppl_solvers.sets import Sets
from ppl_solvers.solved import SolvedSets
from ppl_solvers.solver import new_solver
from ppl_solvers.terms import decrement, splice

X, Y, Z = Var("x", 4), Var("y", 4), Var("z", 3)
POINTS = [dict(zip((X, Y, Z), values, strict=True)) for values in product(range(16), range(16), range(8))]
SEEDS = range(12)


def random_formula(rng, depth=3):
    var = rng.choice([X, Y, Z])
    if depth == 0:
        low, high = sorted(rng.randint(0, var.top) for _ in range(2))
        return rng.choice([between(var, low, high), masked(var, low, rng.randint(1, var.top))])
    joined = rng.choice([all_of, any_of])(random_formula(rng, depth - 1), random_formula(rng, depth - 1))
    return negate(joined) if rng.random() < 0.3 else joined


def sets_for(seed, *formulas, bitwise=()):
    layout = Layout()
    layout.add(*formulas)
    layout.bitwise(*bitwise)
    layout.alike(X, Y)
    if seed % 3:
        return Sets(layout, (X, Y, Z), 2**16)
    return SolvedSets(layout, (X, Y, Z), 2**16, new_solver("z3" if seed % 2 else "sat"), NEVER)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_set_has_the_points_of_its_formula_however_it_is_written_back(seed):
    formula = random_formula(Random(seed))
    sets = sets_for(seed, formula, bitwise=[Z] * (seed % 2))
    points, inside = sets.of(formula), [point for point in POINTS if holds(formula, point)]
    assert [point for point in POINTS if sets.contains(points, point)] == inside
    for written in formula_of(sets, points), any_of(*boxes_of(sets, points, sets.everything, {})):
        assert [point for point in POINTS if holds(written, point)] == inside
    assert {v for low, high in sets.values(points, Y) for v in range(low, high + 1)} == {point[Y] for point in inside}
    preferred = min(inside, key=lambda point: (point[Z] < 5, point[Z], point[X], point[Y]), default=None)
    assert sets.example(points, {Z: [(5, 7)]}) == preferred


REWRITES = {
    "constant": ({X: 9}, (), lambda p: p | {X: 9}),
    "swap": ({X: Y, Y: X}, (), lambda p: p | {X: p[Y], Y: p[X]}),
    "copy": ({X: Y}, (), lambda p: p | {X: p[Y]}),
    "masked": ({X: splice(X, 4, 0b0110, 0b0100)}, (X,), lambda p: p | {X: p[X] & 0b1001 | 0b0100}),
    "bits": ({X: splice(X, 4, 0b1100, Z, 1)}, (X, Z), lambda p: p | {X: p[X] & 0b0011 | p[Z] << 1 & 0b1100}),
    "less": ({Z: decrement(decrement(decrement(Z)))}, (Z,), lambda p: p | {Z: (p[Z] - 3) % 8}),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", REWRITES)
def test_before_is_exact_and_after_loses_nothing(name, seed):
    assignments, bitwise, apply = REWRITES[name]
    formula, rewrite = random_formula(Random(seed)), frozenset(assignments.items())
    sets = sets_for(seed, formula, equals(X, 9), bitwise=bitwise)
    before, after = sets.before(sets.of(formula), rewrite), sets.after(sets.of(formula), rewrite)
    assert all(sets.contains(before, point) == holds(formula, apply(point)) for point in POINTS)
    assert (sets.example(before, {}) is None) == (not before.satisfiable())
    images = [apply(point) for point in POINTS if holds(formula, point)]
    assert all(sets.contains(after, point) for point in images)
    if name in ("constant", "swap"):
        assert sum(sets.contains(after, point) for point in POINTS) == len({tuple(p.values()) for p in images})


def test_values_that_no_set_tells_apart_share_a_class():
    classes = Classes([((2, 3), (8, 9)), ((3, 8),)], 15)
    assert [classes.of(value) for value in range(11)] == [0, 0, 1, 2, 3, 3, 3, 3, 2, 1, 0]


def test_a_test_that_the_layout_lacks_is_refused():
    with pytest.raises(LookupError):
        sets_for(1, equals(X, 1)).of(equals(X, 2))
