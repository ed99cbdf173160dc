"""The fewest firewalls, and then the fewest rules, that stop and pass the right atomic flows."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ppl_compiler.model.document import Checkpoint
from ppl_compiler.synthesis.atomic_flows import Choices, Flow
from ppl_compiler.synthesis.boxes import Box
from ppl_compiler.synthesis.rule_lists import RuleList, Slots, quick_list, tightened
from ppl_solvers.budget import Deadline, Undecided
from ppl_solvers.maxsat import MaxSat
from ppl_solvers.sat import UNLIMITED, Effort

EFFORT = Effort(conflicts=40_000, propagations=30_000_000)
"""Where no time limit is given. Unlike seconds, it gives the same result on every run."""
_EFFORT_ON_TIES = Effort(conflicts=10_000, propagations=10_000_000)
_SHARE_OF_TIME = 0.5  # the rest is for reading the result back
_Verdicts = dict[str, dict[int, bool]]


class Requirement(NamedTuple):
    """What one policy asks."""

    stopped: list[Flow]
    choices: list[Choices]
    welcome: list[Flow]
    """Flows that should pass where that costs nothing."""


class Placement(NamedTuple):
    lists: dict[str, RuleList]
    fewest_firewalls: bool = False
    fewest_rules: bool = False

    @property
    def cost(self) -> tuple[int, int]:
        return len(self.lists), sum(len(listed.rules) for listed in self.lists.values())


class Placer:
    def __init__(
        self,
        checkpoints: Mapping[str, Checkpoint],
        atoms: Mapping[str, int],
        boxes: Callable[[str], list[list[Box]]],
        requirements: Mapping[str, Requirement],
        deadline: Deadline,
    ) -> None:
        """`atoms` says how many each checkpoint has, and `boxes` what they hold."""
        self._checkpoints, self._requirements, self._deadline = checkpoints, requirements, deadline
        solver = self._solver = MaxSat()
        solver.limit(deadline)
        self._used = {node: solver.true if point.required else solver.new() for node, point in checkpoints.items()}
        self._wanted = {node: [(solver.new(), solver.new()) for _ in range(atoms[node])] for node in checkpoints}
        self._slots = {node: Slots(solver, partial(boxes, node), self._wanted[node]) for node in checkpoints}
        for node, checkpoint in checkpoints.items():
            used, default = self._used[node], self._slots[node].accepts
            for stopped, passes in self._wanted[node]:
                solver.add([-stopped, -passes])
                solver.add([-stopped, used])
            solver.add([used, -self._slots[node].more[0]])
            if checkpoint.accepts is not None:
                solver.add([-used, default if checkpoint.accepts else -default])
        self._passing: dict[Flow, int] = {}
        self._policies = {solver.new(): name for name in requirements}
        for asked, (stopped_flows, choices, _) in zip(self._policies, requirements.values(), strict=True):
            for flow in stopped_flows:
                solver.add([-asked, *(self._wanted[node][atom][0] for node, atom in flow)])
            for flows in choices:
                solver.add([-asked, *map(self._passes, sorted(flows))])

    def _passes(self, flow: Flow) -> int:
        if flow not in self._passing:
            literal = self._passing[flow] = self._solver.new()
            for node, atom in flow:
                self._solver.add([-literal, self._wanted[node][atom][1]])
        return self._passing[flow]

    def conflicts(self) -> list[list[str]]:
        """Minimal sets of policies that no firewalls can meet together."""
        return [[self._policies[asked] for asked in core] for core in self._solver.conflicts_among(self._policies)]

    def place(self) -> Placement:
        """Once `conflicts` has found none. When time or effort runs out, this is the best so far."""
        solver, left = self._solver, self._deadline.remaining()
        for asked in self._policies:
            solver.add([asked])
        verdicts = self._verdicts()
        search = self._deadline.within(left * _SHARE_OF_TIME)
        solver.limit(search, EFFORT if left == math.inf else UNLIMITED)
        solver.charge(self._used[node] for node, checkpoint in self._checkpoints.items() if not checkpoint.required)
        try:
            solver.minimise()
        except Undecided:
            return self._completed(verdicts, {})
        solver.settle()
        self._latest: tuple[_Verdicts, dict[str, RuleList]] = self._verdicts(), {}
        first = self._latest
        solver.charge(slots.more[0] for slots in self._slots.values())
        try:
            best = self._refine()
        except Undecided:
            found = (self._completed(*each) for each in ([first] if self._latest == first else [first, self._latest]))
            return min(found, key=lambda placement: placement.cost)._replace(fewest_firewalls=True)
        with suppress(Undecided):
            solver.limit(search, _EFFORT_ON_TIES)
            best = self._widen(best)
        return best._replace(fewest_firewalls=True, fewest_rules=True)

    def _refine(self, welcome: Iterable[Flow] = ()) -> Placement:
        """Solves until every firewall of the cheapest model has rules that really do what the model says."""
        while True:
            self._solver.minimise()
            verdicts, lists = self._verdicts(welcome), {}
            for node, wanted in verdicts.items():
                slots = self._slots[node]
                described = len(slots.more)
                if listed := slots.realise(wanted):
                    lists[node] = listed
                self._solver.charge(slots.more[described:])
            self._latest = verdicts, lists
            if len(lists) == len(verdicts):
                return self._completed(verdicts, lists)

    def _widen(self, best: Placement) -> Placement:
        """With the same firewalls and as many rules in each, lets the most welcome flows pass."""
        solver = self._solver
        flows = (flow for requirement in self._requirements.values() for flow in requirement.welcome)
        welcome = [
            flow for flow in dict.fromkeys(tuple(a for a in flow if a[0] in best.lists) for flow in flows) if flow
        ]
        if not welcome:
            return best
        for node, slots in self._slots.items():
            solver.add([-slots.more[slots.count()] if node in best.lists else -self._used[node]])
        solver.settle()
        solver.charge(-self._passes(flow) for flow in welcome)
        return self._refine(welcome)

    def _verdicts(self, welcome: Iterable[Flow] = ()) -> _Verdicts:
        """For each firewall of the model, just the verdicts that the requirements rest on."""
        holds, wanted = self._solver.holds, self._wanted
        verdicts: _Verdicts = {node: {} for node, checkpoint in self._checkpoints.items() if checkpoint.required}
        passing = [flow for flow in welcome if holds(self._passing[flow])]
        for stopped, choices, _ in self._requirements.values():
            for flow in stopped:
                stops = [(node, atom) for node, atom in flow if holds(wanted[node][atom][0])]
                node, atom = max(stops, key=lambda stop: (stop[0] in verdicts, stop[1] in verdicts.get(stop[0], ())))
                verdicts.setdefault(node, {})[atom] = False
            passing += (min(flow for flow in flows if holds(self._passing[flow])) for flows in choices)
        for node, atom in (stop for flow in passing for stop in flow if stop[0] in verdicts):
            verdicts[node][atom] = True
        return {node: verdicts[node] for node in self._checkpoints if node in verdicts}

    def _completed(self, verdicts: _Verdicts, lists: Mapping[str, RuleList]) -> Placement:
        def rules(node: str) -> RuleList:
            if node in lists and not lists[node].rules:
                return lists[node]
            cases = self._slots[node].cases(verdicts[node])
            return (
                tightened(lists[node], cases) if node in lists else quick_list(cases, self._checkpoints[node].accepts)
            )

        return Placement({node: rules(node) for node in verdicts})
