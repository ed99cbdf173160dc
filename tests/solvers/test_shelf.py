from random import Random

from ppl_solvers.formula import between, one_of
from ppl_solvers.layout import Layout
from ppl_solvers.sets import Sets
from ppl_solvers.shelf import Shelf


def test_it_finds_just_the_parts_that_meet_however_often_it_is_asked():
    rng, sets = Random(0), Sets(Layout(), capacity=2**16)
    var = sets.free("x", 9)
    parts = [set(rng.sample(range(512), 3)) for _ in range(300)]
    shelf = Shelf([sets.of(one_of(var, part)) for part in parts])
    for low in range(0, 512, 8):
        asked = set(range(low, low + 8))
        expected = [(index, sets.of(one_of(var, part & asked))) for index, part in enumerate(parts) if part & asked]
        assert shelf.meeting(sets.of(between(var, low, low + 7))) == expected
