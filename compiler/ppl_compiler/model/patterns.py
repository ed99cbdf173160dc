"""Deterministic automata that read a walk and say whether it matches a pattern or visits waypoints.

A state is an integer. Begin with `start`, call `step` on arriving at each node, hosts included, and `cross` on
leaving it, also by an edge port. Nodes may repeat.
"""

from collections.abc import Container, Sequence
from typing import Protocol

from ppl_compiler.model.policies import Nodes, OverLink, Pattern, Waypoint


class Automaton(Protocol):
    start: int

    def step(self, state: int, node: str, port: str | None = None) -> int:
        """Arrives at a node, by one of its ports."""

    def cross(self, state: int, link: int | None, port: str | None = None) -> int:
        """Leaves the node by one of its ports, over the link with this index. An edge port has no link."""

    def accepts(self, state: int) -> bool: ...

    def settled(self, state: int) -> bool:
        """Whether `accepts` stays as it is however the walk goes on."""


class Matcher:
    """Accepts the walks that match a pattern, with or without the host at either end.

    Bit i of a state says that the first i items can have been matched. An end such as `s1:4` stands for the node, or
    for just its port, so `<s1:1,*,s1:2>` matches a walk through s1 alone. A host that an end `!N` rules out is not
    left off: that would let `<!admin,*,db>` match the routes from admin.
    """

    def __init__(self, pattern: Pattern, hosts: Container[str]) -> None:
        self._items, self._hosts, self._over = pattern.items, hosts, pattern.over
        self._first, self._last = pattern.items[0], pattern.items[-1]
        self._final = 1 << len(pattern.items)
        self._fresh, self._at_exit, self._past_host, self._uncrossed = (self._final << bit for bit in range(1, 5))
        self._stars = sum(1 << index for index, item in enumerate(pattern.items) if item is None)
        self._named = [(1 << index, item) for index, item in enumerate(pattern.items) if item is not None]
        self.start = self._skip_stars(1) | self._fresh | (self._uncrossed if pattern.over else 0)

    def step(self, state: int, node: str, port: str | None = None) -> int:
        first, last = self._first, self._last
        if state & 1 and first and first.port is not None and first.port == port and node in first.names:
            state |= self._skip_stars(2)
            after = 2
        else:
            after = 0
        after |= state & self._stars
        for bit, item in self._named:
            if state & bit and item.port is None and node in item.names:
                after |= bit << 1
        if node in self._hosts:
            if state & self._fresh and not _rules_out(first, node):
                after |= 1
            if state & self._final and not _rules_out(last, node):
                after |= self._past_host
        after = self._skip_stars(after)
        if last and last.port is not None and node in last.names and (state | after) & self._final >> 1:
            after |= self._at_exit
        if last is None and after & self._final:
            after = self._final | self._final >> 1
        return after and after | state & self._uncrossed

    def cross(self, state: int, link: int | None, port: str | None = None) -> int:
        if self._over and link == self._over.link:
            state &= ~self._uncrossed
        if state & self._at_exit and self._last and self._last.port == port:
            state |= self._final
        return state & ~self._at_exit

    def accepts(self, state: int) -> bool:
        return bool(state & (self._final | self._past_host)) and not state & self._uncrossed

    def settled(self, state: int) -> bool:
        return not state or (self._last is None and self.accepts(state))

    def _skip_stars(self, state: int) -> int:
        while (wider := state | (state & self._stars) << 1) != state:
            state = wider
        return state


def _rules_out(end: Nodes | None, host: str) -> bool:
    return end is not None and end.text.startswith("!") and host not in end.names


class Visitor:
    """Accepts the walks that visit waypoints in order. For `avoid(N)`, `Visitor([N])` must not accept.

    A state is the number of waypoints passed.
    """

    start = 0

    def __init__(self, waypoints: Sequence[Waypoint]) -> None:
        self._waypoints = (*waypoints, None)

    def step(self, state: int, node: str, port: str | None = None) -> int:
        wanted = self._waypoints[state]
        return state + (isinstance(wanted, Nodes) and node in wanted.names)

    def cross(self, state: int, link: int | None, port: str | None = None) -> int:
        wanted = self._waypoints[state]
        return state + (isinstance(wanted, OverLink) and link == wanted.link)

    def accepts(self, state: int) -> bool:
        return self._waypoints[state] is None

    settled = accepts
