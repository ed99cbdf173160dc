"""Automata that read a trace and say whether it matches patterns or breaks a policy."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ppl_compiler.model.patterns import Automaton, Matcher, Visitor
from ppl_compiler.model.policies import Pattern, Policy
from ppl_compiler.model.topology import Place, Topology

_LIMITS = "hopcount", "delay", "jitter"


class _Seen(NamedTuple):
    states: tuple[tuple[int, int], ...]
    """Each automaton's number and state. Patterns that can no longer match are left out."""
    totals: tuple[int, ...]


class PolicyMonitor:
    """Follows a policy's patterns, its waypoints and limits, and some other patterns."""

    def __init__(
        self, topology: Topology, hosts: frozenset[str], policy: Policy, others: Sequence[Pattern] = ()
    ) -> None:
        self._policy, self._links = policy, topology.links
        self._own, self._patterns = len(policy.patterns), len(policy.patterns) + len(others)
        self._automata: list[Automaton] = [Matcher(pattern, hosts) for pattern in (*policy.patterns, *others)]
        self._automata += [Visitor(stops) for stops in (*policy.waypoints, *([part] for part in policy.avoid))]
        self._limits = [(name, getattr(policy, name)) for name in _LIMITS if getattr(policy, name) is not None]
        self._start = _Seen(tuple((n, a.start) for n, a in enumerate(self._automata)), (0,) * len(self._limits))

    def arrive(self, state: Hashable, place: Place) -> Hashable:
        states, totals = self._seen(state)
        return self._alive([(n, self._automata[n].step(s, place.node, place.port)) for n, s in states], totals)

    def leave(self, state: Hashable, port: str | None, link: int | None) -> Hashable:
        states, totals = self._seen(state)
        if link is not None and totals:
            steps = (1 if name == "hopcount" else getattr(self._links[link], name) or 0 for name, _ in self._limits)
            totals = tuple(min(t + step, b + 1) for t, step, (_, b) in zip(totals, steps, self._limits, strict=True))
        return self._alive([(n, self._automata[n].cross(s, link, port)) for n, s in states], totals)

    def _seen(self, state: Hashable) -> _Seen:
        return state if isinstance(state, _Seen) else self._start

    def _alive(self, states: list[tuple[int, int]], totals: tuple[int, ...]) -> _Seen | None:
        alive = tuple((number, state) for number, state in states if state or number >= self._patterns)
        return _Seen(alive, totals) if alive and alive[0][0] < self._own else None

    def _accepting(self, state: Hashable) -> list[int]:
        return [] if state is None else [n for n, s in self._seen(state).states if self._automata[n].accepts(s)]

    def matches(self, state: Hashable) -> bool:
        return any(number < self._own for number in self._accepting(state))

    def others(self, state: Hashable) -> tuple[int, ...]:
        """The indices of the other patterns that match."""
        return tuple(number - self._own for number in self._accepting(state) if self._own <= number < self._patterns)

    def breach(self, state: Hashable) -> str:
        """How a trace that ends here breaks the policy's restrictions, if it does."""
        policy = self._policy
        if not self.matches(state):
            return ""
        if policy.deny:
            return "is denied"
        accepting = self._accepting(state)
        for number, stops in enumerate(policy.waypoints, self._patterns):
            if number not in accepting:
                return f"must pass {', then '.join(stop.text for stop in stops)}"
        for number, part in enumerate(policy.avoid, self._patterns + len(policy.waypoints)):
            if number in accepting:
                return f"must avoid {part.text}"
        totals = zip(self._limits, self._seen(state).totals, strict=True)
        return next((f"is over the {name} limit" for (name, bound), total in totals if total > bound), "")
