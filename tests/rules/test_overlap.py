import random

import pytest

from ppl_solvers import overlap
from ppl_solvers.formula import Var, all_of, between, holds, masked

X, Y = Var("x", 10), Var("y", 10)


@pytest.mark.parametrize(("slab", "named"), [(4096, 0.9), (64, 0.95), (64, 0.6), (64, 0.1)])
def test_the_index_misses_nothing_when_cut_into_slabs(monkeypatch, slab, named):
    monkeypatch.setattr(overlap, "_SLAB", slab)
    rng = random.Random(0)

    def test(var):
        low = rng.randrange(1000)
        return (
            masked(var, low, rng.randrange(1024)) if rng.random() < 0.1 else between(var, low, low + rng.randrange(24))
        )

    formulas = [all_of(*(test(var) for var in (X, Y) if rng.random() < named)) for _ in range(700)]
    boxes = [overlap.bounds(formula) for formula in formulas]
    index = overlap.OverlapIndex(boxes, range(len(boxes)))
    blind = overlap.OverlapIndex(boxes, range(len(boxes)), unknown={X})
    for box in boxes[:30]:
        point = {X: rng.randrange(1024), Y: rng.randrange(1024)}
        assert [i for i in index.at(point) if holds(formulas[i], point)] == [
            i for i, formula in enumerate(formulas) if holds(formula, point)
        ]
        assert list(index.meeting(box, 50, 650)) == [i for i in range(50, 650) if overlap.meet(box, boxes[i])]
        assert set(blind.at({Y: point[Y]})) >= {i for i, f in enumerate(formulas) if holds(f, point)}
        odd = [i for i in range(1, 700, 2) if overlap.meet(box, boxes[i])]
        assert list(index.meeting(box, 0, 700, lambda member: member % 2)) == odd
        assert [i for i in index.around(box, 50, 650) if overlap.encloses(formulas[i], box)] == [
            i for i in range(50, 650) if overlap.encloses(formulas[i], box)
        ]
