"""Bounds on sums of Boolean terms, as formulas."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, starmap

from ppl_solvers.formula import FALSE, TRUE, Formula, all_of, any_of, flag, negate

_PAIRWISE_UP_TO = 4


def at_most_one(terms: Sequence[Formula], name: str) -> Iterator[Formula]:
    """Constraints that let at most one term hold. They add flags that begin with `name`."""
    absent = list(map(negate, terms))
    while len(absent) > _PAIRWISE_UP_TO:
        some = flag(f"{name} {len(absent)}")
        group = [*absent[1 - _PAIRWISE_UP_TO :], some]
        yield from starmap(any_of, combinations(group, 2))
        absent[1 - _PAIRWISE_UP_TO :] = [negate(some)]
    yield from starmap(any_of, combinations(absent, 2))


def binary_sum(terms: Iterable[tuple[Formula, int]]) -> list[Formula]:
    """The bits, lowest first, of the sum of the weights of the terms that hold: a balanced network of adders."""
    columns: dict[int, deque[Formula]] = defaultdict(deque)
    for term, weight in terms:
        for place in range(weight.bit_length()):
            if weight >> place & 1:
                columns[place].append(term)
    total: list[Formula] = []
    while columns:
        column = columns.pop(len(total), deque())
        while len(column) > 1:
            a, b, c = column.popleft(), column.popleft(), column.popleft() if column else FALSE
            column.append(_differ(_differ(a, b), c))
            columns[len(total) + 1].append(any_of(all_of(a, b), all_of(a, c), all_of(b, c)))
        total.append(column[0] if column else FALSE)
    return total


def at_most(total: Sequence[Formula], bound: int) -> Formula:
    if bound >> len(total):
        return TRUE
    fits = TRUE
    for place, bit in enumerate(total):
        fits = (any_of if bound >> place & 1 else all_of)(negate(bit), fits)
    return fits


def _differ(a: Formula, b: Formula) -> Formula:
    return any_of(all_of(a, negate(b)), all_of(negate(a), b))
