import signal
import sys
import threading
from itertools import combinations, product
from random import Random
from types import SimpleNamespace

import pytest

from ppl_solvers.budget import Deadline, Undecided, room
from ppl_solvers.cores import Clause, minimal_cores, minimal_sets, smallest_hitting_set
from ppl_solvers.formula import TRUE, Var, all_of, any_of, between, flag, holds, masked, negate
from ppl_solvers.hulls import Hulls
from ppl_solvers.points import Points, bounds
from ppl_solvers.ranges import contains
from ppl_solvers.solver import new_solver
from ppl_solvers.sums import at_most, at_most_one, binary_sum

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


@pytest.mark.parametrize("engine", ["sat", "z3"])
def test_one_solver_gives_right_models_and_cores_call_after_call(engine):
    random, solver = Random(2), new_solver(engine)
    solver.add(given := all_of(between(VARIABLES[0], 1, 14), any_of(*(between(var, 0, 6) for var in VARIABLES))))
    points = [dict(zip(VARIABLES, values, strict=True)) for values in product(range(16), range(8))]
    for _ in range(150):
        assumed = [random_formula(random, random.randrange(2)) for _ in range(3)]
        if solver.solve(assumed):
            assert holds(all_of(given, *assumed), solver.model())
        else:
            core = all_of(given, *solver.core())
            assert not any(holds(core, point) for point in points)
    assert all(solver.solve([between(VARIABLES[0], value, value)]) for value in range(1, 15))


def pigeons(engine, conflicts=None, holes=13):
    """One more than there are holes, which no solver refutes in a test's time."""
    solver, seats = new_solver(engine, conflicts), [[flag(f"{p} {h}") for h in range(holes)] for p in range(holes + 1)]
    solver.add(all_of(*(any_of(*row) for row in seats)))
    for column in zip(*seats, strict=True):
        solver.add(all_of(*(any_of(negate(a), negate(b)) for a, b in combinations(column, 2))))
    return solver


@pytest.mark.parametrize("engine", ["sat", "z3"])
def test_a_limit_is_never_an_answer(engine):
    with pytest.raises(Undecided, match="time"):
        pigeons(engine).solve((), Deadline(0.05))
    with pytest.raises(Undecided, match=r"effort|conflicts"):
        pigeons(engine, 100).solve((), Deadline(60))


@pytest.mark.parametrize("engine", ["sat", "z3"])
def test_ctrl_c_stops_a_solver_each_time(engine):
    solver, before = pigeons(engine), signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        for _ in range(2):
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
                solver.solve((), Deadline(60))
    finally:
        signal.signal(signal.SIGINT, before)


def test_threads_can_use_z3_at_once():
    answers = []
    threads = [threading.Thread(target=lambda: answers.append(pigeons("z3", holes=6).solve())) for _ in range(4)]
    for action in threading.Thread.start, threading.Thread.join:
        list(map(action, threads))
    assert answers == [False] * 4


@pytest.mark.parametrize("count", [2, 4, 5, 11])
def test_any_one_term_may_hold_but_no_two(count):
    terms, solver = [flag(str(index)) for index in range(count)], new_solver("sat")
    solver.add(all_of(*at_most_one(terms, "one")))
    assert all(solver.solve([term]) for term in terms) and solver.solve(list(map(negate, terms)))
    assert not any(solver.solve(pair) for pair in combinations(terms, 2))


def test_a_long_chain_of_conflicts_has_a_smallest_diagnosis():
    found = smallest_hitting_set([Clause(3 << at) for at in range(3000)], lambda member: member)
    assert found == sum(1 << at for at in range(1, 3001, 2))


def test_hulls_tell_just_which_plain_boxes_overlap():
    random = Random(1)
    boxes = [{var: (tuple(sorted(random.choices(range(8), k=2))),) for var in VARIABLES[at % 2 :]} for at in range(30)]
    hulls = Hulls(boxes)
    for box, (index, other) in product(boxes, enumerate(boxes)):
        apart = any(box[v][0][0] > other[v][0][1] or other[v][0][0] > box[v][0][1] for v in box.keys() & other.keys())
        assert hulls.meeting(box) >> index & 1 != apart


def test_room_lasts_until_its_last_user_leaves():
    usual, first, second = sys.getrecursionlimit(), room(), room()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert sys.getrecursionlimit() >= 100_000
    second.__exit__(None, None, None)
    assert sys.getrecursionlimit() == usual


def test_cores_are_minimal_however_coarse_the_first_one_is():
    random = Random(1)
    for _ in range(20):
        cores = minimal_sets(random.getrandbits(10) & random.getrandbits(10) or 1 for _ in range(4))

        def solve(constraints, cores=cores):
            lacking = [1 << member for member in range(10) if not constraints >> member & 1]
            return constraints if any(not core & ~constraints for core in cores) else lacking

        problem = SimpleNamespace(solve=solve, can_join=lambda _: True, partners=lambda _: -1)
        assert sorted(minimal_cores(problem, 0, 2**10 - 1)) == sorted(cores)
