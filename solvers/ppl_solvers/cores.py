"""Enumerates the minimal cores of a monotone problem, and finds smallest hitting sets. A set is the bits of an int."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from ppl_solvers.budget import NEVER, Deadline


def members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def union(masks: Iterable[int]) -> int:
    whole = 0
    for mask in masks:
        whole |= mask
    return whole


def minimal_sets(masks: Iterable[int]) -> list[int]:
    """Those that hold no other, smallest first."""
    kept: list[int] = []
    by_last: dict[int, list[int]] = {}
    for mask in sorted(set(masks), key=lambda mask: (mask.bit_count(), mask)):
        if not any(other & mask == other for last in (-1, *members(mask)) for other in by_last.get(last, ())):
            kept.append(mask)
            by_last.setdefault(mask.bit_length() - 1, []).append(mask)
    return kept


class Problem(Protocol):
    """Constraints that can only take solutions away."""

    def solve(self, constraints: int) -> Sequence[int] | int:
        """A core, or a solution in the form of the sets of constraints that would each rule it out."""

    def can_join(self, constraints: int) -> bool:
        """Whether they can be in force together. What holds for a set must hold for its subsets."""

    def partners(self, constraint: int) -> int:
        """At least those constraints that can join this one."""


def minimal_cores(
    problem: Problem, given: int, optional: int, known: Iterable[int] = (), deadline: Deadline = NEVER
) -> Iterator[int]:
    """Each minimal set that has all of `given`, can be joined, has no solution and holds no `known` set.

    This is a hitting-set tree: any core must rule out each solution, so the search branches on the few constraints
    that rule out one. To keep those few, it asks for a solution under every constraint that is still open, and drops
    cores from them until there is one. The worst case is exponential in the number of disjoint cores.
    """
    cores = list(known)
    solutions: list[tuple[int, Sequence[int]]] = []
    """Each with the constraints that rule it out by themselves."""

    def solve(constraints: int) -> Sequence[int] | int:
        absent = ~constraints
        for alone, solution in reversed(solutions):
            if not alone & constraints and all(killer & absent for killer in solution):
                return solution
        answer = problem.solve(constraints)
        if isinstance(answer, int):
            return answer | given
        solutions.append((union(killer & ~given for killer in answer if (killer & ~given).bit_count() == 1), answer))
        return answer

    def shrink(core: int) -> int:
        """Drops more members at a time for as long as that works."""
        untried, count = list(members(core & ~given)), 1
        while untried:
            if isinstance(smaller := solve(core & ~union(1 << member for member in untried[:count])), int):
                core, untried, count = smaller, [each for each in untried if smaller >> each & 1], 2 * count
            elif count > 1:
                count //= 2
            else:
                del untried[0]
        return core

    stack = [(given, optional & ~given)]
    while stack:
        deadline.check()
        chosen, open_ = stack.pop()
        pool = chosen | open_
        inside = [core for core in cores if not core & ~pool]
        if any(not core & ~chosen for core in inside) or (chosen != given and not problem.can_join(chosen)):
            continue
        for core in inside:
            if not core & ~pool:
                pool ^= 1 << (core & ~chosen).bit_length() - 1
        while isinstance(answer := solve(pool), int):
            if not problem.can_join(answer) and (fewer := _compatible(problem, chosen, pool)) != pool:
                pool = fewer
                continue
            cores.append(core := shrink(answer))
            if problem.can_join(core):
                yield core
            if not core & ~chosen:
                break
            pool ^= 1 << (core & ~chosen).bit_length() - 1
        else:
            killers = (killer & ~chosen for killer in answer if not killer & ~(chosen | open_))
            for member in members(union(killer & -killer for killer in killers)):
                open_ ^= 1 << member
                stack.append((chosen | 1 << member, open_ & problem.partners(member)))


def _compatible(problem: Problem, chosen: int, pool: int) -> int:
    """Some of the pool that are all partners. The cores of the others are of no use, and there can be very many."""
    pool &= ~chosen
    while pool:
        chosen |= (member := pool & -pool)
        pool &= problem.partners(member.bit_length() - 1) & ~member
    return chosen


class Clause(NamedTuple):
    """Is met by a set that has one of `any_in`, or lacks one of `any_out`."""

    any_in: int
    any_out: int = 0


def smallest_hitting_set(clauses: Iterable[Clause], prefer: Callable[[int], int], deadline: Deadline = NEVER) -> int:
    """A smallest set that meets the clauses, by branch and bound. Members with a low `prefer` are tried first."""

    def best(clauses: list[Clause], limit: int) -> int | None:
        """A smallest set of fewer than `limit` members."""
        deadline.check()
        chosen, clauses = _reduced(clauses, prefer)
        for part in _independent(clauses):
            found = connected(part, limit - chosen.bit_count())
            if found is None:
                return None
            chosen |= found
        return chosen if chosen.bit_count() < limit else None

    def connected(clauses: list[Clause], limit: int) -> int | None:
        unmet = sorted((clause.any_in for clause in clauses if not clause.any_out), key=int.bit_count)
        floor = _disjoint(unmet)
        if floor >= limit or not unmet:
            return 0 if floor < limit else None
        holders = _holders(clauses)
        risky, tried, winner = union(clause.any_out for clause in clauses), 0, None
        for member in sorted(members(unmet[0]), key=lambda member: (-holders[member].bit_count(), prefer(member))):
            bit = 1 << member
            if floor < limit and all(holders[member] & ~holders[other] for other in members(tried & ~risky)):
                left = (clause for clause in clauses if not clause.any_in & bit and not clause.any_out & tried)
                rest = best([Clause(clause.any_in & ~tried, clause.any_out & ~bit) for clause in left], limit - 1)
                if rest is not None:
                    winner, limit = rest | bit, rest.bit_count() + 1
            tried |= bit
        return winner

    listed = list(clauses)
    found = best(listed, union(clause.any_in for clause in listed).bit_count() + 1)
    if found is None:
        raise ValueError("no set meets the clauses")
    return found


def _holders(clauses: list[Clause]) -> dict[int, int]:
    """The indices of the clauses that each member meets."""
    holders: dict[int, int] = Counter()
    for index, clause in enumerate(clauses):
        for member in members(clause.any_in):
            holders[member] |= 1 << index
    return holders


def _reduced(clauses: list[Clause], prefer: Callable[[int], int]) -> tuple[int, list[Clause]]:
    """Members that some smallest set has, as each meets all that the others of a clause do, and the clauses left."""
    holders, risky = _holders(clauses), union(clause.any_out for clause in clauses)
    chosen, unmet, pending = 0, (1 << len(clauses)) - 1, list(range(len(clauses)))
    for index in pending:
        if unmet >> index & 1 and not clauses[index].any_out:
            options = list(members(clauses[index].any_in))
            wanted = union(map(holders.__getitem__, options)) & unmet
            if best := [each for each in options if not wanted & ~holders[each] and not risky >> each & 1]:
                chosen, unmet = chosen | 1 << min(best, key=prefer), unmet & ~wanted
                touched = union(clauses[met].any_in for met in members(wanted))
                pending += members(union(map(holders.__getitem__, members(touched))) & unmet)
    return chosen, [clauses[index] for index in members(unmet)]


def _independent(clauses: list[Clause]) -> Iterator[list[Clause]]:
    for group in connected_groups([clause.any_in | clause.any_out for clause in clauses]):
        yield [clauses[index] for index in group]


def connected_groups(masks: Sequence[int]) -> list[list[int]]:
    """The indices of the sets, grouped so that no two groups share a member."""
    groups: list[tuple[int, list[int]]] = []
    for index, mask in enumerate(masks):
        joined = [group for group in groups if group[0] & mask]
        if joined:
            groups = [group for group in groups if not group[0] & mask]
        indices = joined[0][1] if joined else []
        for _, others in joined[1:]:
            indices += others
        indices.append(index)
        groups.append((union(whole for whole, _ in joined) | mask, indices))
    return [sorted(indices) for _, indices in groups]


def _disjoint(masks: Iterable[int]) -> int:
    taken = count = 0
    for mask in masks:
        if not mask & taken:
            taken, count = taken | mask, count + 1
    return count
