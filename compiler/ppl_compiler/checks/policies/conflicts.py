"""Every minimal conflict of a document, who loses it, and the diagnosis."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from ppl_compiler.checks.policies.questions import Network, Question
from ppl_compiler.model.findings import Diagnosis, Incomplete, Result, Subject, Unchecked
from ppl_compiler.model.policies import Policy
from ppl_solvers.budget import Undecided
from ppl_solvers.cores import Clause, members, minimal_sets, smallest_hitting_set, union

if TYPE_CHECKING:
    from ppl_compiler.checks.policies.bandwidth import Overload


class Closure(NamedTuple):
    """A demand that is left without a route."""

    policies: int
    question: Question
    core: int


def loser(network: Network, policies: int) -> int | None:
    """The one member that all the others outrank, where that resolves a conflict."""
    ranks = {number: network.document.policies[number].rank for number in members(policies)}
    ranked = sorted((rank, number) for number, rank in ranks.items() if rank is not None)
    resolved = len(ranked) == len(ranks) > 1 and ranked[-2][0] < ranked[-1][0]
    return ranked[-1][1] if resolved else None


class Conflicts:
    """The minimal conflicts that are left when some policies are removed, as sets of policies' numbers."""

    def __init__(self, network: Network, removed: int = 0) -> None:
        self.network, self._removed = network, removed
        self.found: dict[int, Closure | Overload] = {}
        self.undecided: dict[int, str] = {}
        self.cut = False
        self._by_member: dict[int, list[int]] = {}
        limit, checked = network.settings.max_conflicts, set[int]()
        try:
            for _ in self._search(network.restrictions.all_policies & ~removed):
                if limit and len(self.found) > limit:
                    self._minimize(checked)
                    if len(self.found) > limit:
                        self.found, self.cut = dict(list(self.found.items())[:limit]), True
                        break
        except Undecided as error:
            self.undecided[-1] = str(error)
        self._drop_supersets()

    def _search(self, within: int) -> Iterator[None]:
        """Adds conflicts among these policies to `found`, and pauses after each."""
        network, reservations = self.network, []
        for number in members(within):
            policy = network.document.policies[number]
            if network.joins_all_pairs(policy):
                continue
            try:
                for question in network.questions(policy, self._removed, within):
                    if policy.bandwidth is not None:
                        reservations.append(question)
                    known = self._by_member.get(number, ())
                    for core in question.cores(known=known):
                        yield from self._add(Closure(core & network.restrictions.all_policies, question, core))
            except Undecided as error:
                network.settings.deadline.check()
                self.undecided[number] = str(error)
        if reservations:
            from ppl_compiler.checks.policies.bandwidth import overloads

            try:
                for overload in overloads(network, reservations, within, list(self.found)):
                    yield from self._add(overload)
            except Undecided as error:
                self.undecided[-1] = f"not every conflict over bandwidth may be listed: {error}"

    def _add(self, conflict: Closure | Overload) -> Iterator[None]:
        if conflict.policies not in self.found:
            self.found[conflict.policies] = conflict
            for number in members(conflict.policies):
                self._by_member.setdefault(number, []).append(conflict.policies)
            yield

    def _minimize(self, checked: set[int]) -> None:
        """A search that stops early must look inside each conflict for a smaller one that it has yet to reach."""
        while unchecked := [conflict for conflict in self.found if conflict not in checked]:
            checked.update(unchecked)
            for conflict in unchecked:
                list(self._search(conflict))
        self._drop_supersets()

    def _drop_supersets(self) -> None:
        minimal = set(minimal_sets(self.found))
        self.found = {policies: conflict for policies, conflict in self.found.items() if policies in minimal}

    @property
    def unresolved(self) -> list[int]:
        return [policies for policies in self.found if loser(self.network, policies) is None]

    def limits(self) -> Iterator[Result]:
        if self.cut:
            yield Incomplete(
                f"only the first {len(self.found)} conflicts are listed, and the diagnosis covers only those; "
                "--max-conflicts 0 lists all"
            )
        for number, reason in self.undecided.items():
            if number < 0:
                yield Incomplete(reason)
            else:
                yield from undecided(self.network.document.policies[number], "its conflicts", reason)


def undecided(policy: Policy, what: str, reason: object) -> Iterator[Result]:
    yield Unchecked(Subject(policy.id, policy.span), f"the search for {what} stopped: {reason}", undecided=True)
    yield Incomplete("some policies were left undecided; a longer --timeout gives them more time")


def diagnose(conflicts: Conflicts) -> Iterator[Result]:
    """Removing a policy that overrides others changes them, so such a diagnosis is tried out first."""
    network = conflicts.network
    policies, overriders = network.document.policies, network.restrictions.overriders
    overriding = union(1 << number for number in network.restrictions.absent)
    exact = not conflicts.cut and not conflicts.undecided
    order = sorted(range(len(policies)), key=lambda n: (overriding >> n & 1, -(policies[n].rank or 0), -n))
    prefer = {number: place for place, number in enumerate(order)}

    def clauses(unresolved: Iterable[int], removed: int) -> Iterator[Clause]:
        for conflict in unresolved:
            changing = union(1 << other for number in members(conflict) for other in overriders[number]) if exact else 0
            yield Clause(conflict | changing & ~removed, changing & removed)

    needed = list(clauses(conflicts.unresolved, 0))
    if not needed:
        return
    try:
        deadline = network.budget()
        while True:
            removed = smallest_hitting_set(needed, prefer.__getitem__, deadline)
            if not (exact and removed & overriding) or not (left := Conflicts(network, removed).unresolved):
                break
            needed += clauses(left, removed)
    except (Undecided, RecursionError):
        removed, left = 0, conflicts.unresolved
        while left:
            for conflict in left:
                if not conflict & removed:
                    removed |= 1 << min(members(conflict), key=prefer.__getitem__)
            left = Conflicts(network, removed).unresolved if exact and removed & overriding else []
        yield Incomplete("the diagnosis may not be the smallest: its search reached a limit")
    yield Diagnosis(tuple(policies[number].id for number in members(removed)))
