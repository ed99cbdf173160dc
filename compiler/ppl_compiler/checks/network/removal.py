"""A smallest set of entries whose removal ends some faults.

A witness stays as it is unless an entry on its way is removed, or one that was removed from a device on its way comes
back. So each witness is a clause, and a smallest set that meets the clauses so far is a lower bound. That set is tried
and grown until no fault is left, which gives more clauses and an upper bound, until the two bounds meet.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ppl_compiler.model.findings import Finding
from ppl_solvers.budget import Deadline, Undecided
from ppl_solvers.cores import Clause, members, smallest_hitting_set, union


class Removal(NamedTuple):
    ids: tuple[str, ...]
    smallest: bool = True
    """False where the time ran out before a smaller set was ruled out."""


def smallest_removal(
    faults: Sequence[Finding],
    faults_without: Callable[[frozenset[str]], Sequence[Finding]],
    removable: Callable[[str], bool],
    deadline: Deadline,
) -> Removal | None:
    """None where no set ends the faults. Raises `Undecided` where the time runs out before any is found.

    `faults_without` gives the findings that must not stay, once the rules with these ids are gone.
    Of sets of one size, it prefers the rules that the findings blame.
    """
    ids: list[str] = []
    numbers: dict[str, int] = {}
    on_device: dict[str, int] = {}
    blamed: set[str] = set()

    def clause(finding: Finding, removed: int) -> Clause:
        blamed.update(subject.id for subject in finding.subjects)
        hops, met = finding.witness.hops if finding.witness else (), 0
        for node, rule in ((hop.node, rule.id) for hop in hops for rule in hop.rules if removable(rule.id)):
            if rule not in numbers:
                numbers[rule] = len(ids)
                ids.append(rule)
            met |= 1 << numbers[rule]
            on_device[node] = on_device.get(node, 0) | 1 << numbers[rule]
        return Clause(met, removed & union(on_device.get(hop.node, 0) for hop in hops))

    def smallest(clauses: Sequence[Clause]) -> int:
        return smallest_hitting_set(clauses, lambda number: ids[number] not in blamed, deadline)

    clauses = [clause(finding, 0) for finding in faults]
    best: int | None = None
    try:
        while (trial := smallest(clauses)).bit_count() < (len(ids) + 1 if best is None else best.bit_count()):
            while left := faults_without(frozenset(ids[number] for number in members(trial))):
                clauses += (fresh := [clause(finding, trial) for finding in left])
                if not all(each.any_in for each in fresh):
                    break
                trial |= smallest([Clause(each.any_in) for each in fresh])
            else:
                best = trial if best is None else min(best, trial, key=int.bit_count)
    except ValueError:
        pass  # no other set meets the clauses
    except Undecided:
        if best is None:
            raise
        return Removal(_named(best, ids), smallest=False)
    return None if best is None else Removal(_named(best, ids))


def _named(chosen: int, ids: Sequence[str]) -> tuple[str, ...]:
    return tuple(ids[number] for number in members(chosen))
