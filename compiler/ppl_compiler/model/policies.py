"""Policies, and the patterns of routes that they speak of."""

from typing import NamedTuple, TypeAlias

from ppl_compiler.model.source import Span
from ppl_solvers.formula import Formula


class Nodes(NamedTuple):
    """Matches any one of these nodes. A name, a zone and `!N` all come to this."""

    names: frozenset[str]
    text: str
    each: bool = False
    """A zone: as a pattern's first or last item it makes one demand per member."""
    port: str | None = None
    """Only at a pattern's end, as in `s1:4`."""


class OverLink(NamedTuple):
    """Matches the crossing of the link with this index, in either direction."""

    link: int
    text: str


class Pattern(NamedTuple):
    """Items that match a whole route, with or without the hosts at its ends. None is `*`.

    A bare link name is `<*>` with `over` set: any route that crosses that link.
    """

    items: tuple[Nodes | None, ...]
    text: str
    span: Span
    over: OverLink | None = None


Waypoint: TypeAlias = Nodes | OverLink


class Policy(NamedTuple):
    id: str
    span: Span
    maker: str
    rank: int | None
    """Lower outranks higher. None where makers have no ranks."""
    patterns: tuple[Pattern, ...]
    traffic: Formula
    """Target and conditions together, over header fields and the variables of the `Vocabulary`."""
    permit: bool = False
    allow: bool = False
    deny: bool = False
    waypoints: tuple[tuple[Waypoint, ...], ...] = ()
    """One ordered list for each `waypoint(…)`."""
    avoid: tuple[Waypoint, ...] = ()
    hopcount: int | None = None
    delay: int | None = None
    """Nanoseconds, as is `jitter`."""
    jitter: int | None = None
    values: tuple[tuple[str, str], ...] = ()
    """Each name, such as `priority`, with its value in a spelling that compares exactly."""
    bandwidth: int | None = None
    """Bits per second."""
    replies: bool = False
    """Replies must get back too."""
    reachable: bool = False
    """Some of its packets must get through, on some choice. That is less than a demand, which is for all of them."""
    survive: int = 0
    """How many links may fail with an allowed route left."""
    overridden_by: tuple[str, ...] = ()
    """The ids of the policies that `overrides` puts before this one."""

    @property
    def demands(self) -> bool:
        return self.permit or bool(self.values) or self.bandwidth is not None or self.replies or self.survive > 0

    @property
    def restricts(self) -> bool:
        limits = (self.hopcount, self.delay, self.jitter)
        return self.deny or bool(self.waypoints or self.avoid or self.values) or limits != (None, None, None)
