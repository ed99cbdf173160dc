"""The entries of all devices in one tree of destination prefixes.

A prefix less the longer ones inside it is a class of destinations that no table tells apart. Each class keeps, for each
table, the entries that may win there, so following it from device to device needs no search.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator
from operator import attrgetter

from ppl_compiler.guard.entries import ANYWHERE, FAMILY_RANGES, NOT_IP, Entry
from ppl_solvers.ranges import Range, Ranges

Winners = tuple[Entry, ...]
_RANK = attrgetter("rank")


class Prefix:
    __slots__ = ("children", "first", "last", "own", "parent", "starts", "winners")

    def __init__(self, prefix: Range, parent: "Prefix | None") -> None:
        self.first, self.last = prefix
        self.parent = parent
        self.children: list[Prefix] = []
        self.starts: list[int] = []
        self.own: dict[Hashable, Winners] = {}
        """By stage, the entries of exactly this prefix."""
        self.winners: dict[Hashable, Winners] = parent.winners.copy() if parent else {}

    def destinations(self) -> list[Range]:
        """Its class."""
        firsts = self.first, *(child.last + 1 for child in self.children)
        lasts = *(start - 1 for start in self.starts), self.last
        return [(first, last) for first, last in zip(firsts, lasts, strict=True) if first <= last]


Touch = tuple[Prefix, Entry, Winners]
"""A class, the entry that changed its winners in one table, and those that it had."""


class Index:
    def __init__(self) -> None:
        self.root = Prefix(ANYWHERE, None)
        self._prefixes = {ANYWHERE: self.root}
        self._emptied: list[Range] = []
        for family in (NOT_IP, *FAMILY_RANGES.values()):
            self._insert(family)

    def replace(self, old: Entry | None, new: Entry | None, touched: list[Touch]) -> None:
        """Two entries have one key. Adds to `touched` the classes that may now be treated differently."""
        entry = new or old
        if entry is None:
            return
        if old and new and old.prefix != new.prefix:
            self.replace(old, None, touched)
            old = None
        stage, node = entry.stage, self._prefixes.get(entry.prefix) or self._insert(entry.prefix)
        own = node.own.pop(stage, ())
        if old:
            own = tuple([other for other in own if other is not old]) if len(own) > 1 else ()
        if new:
            own += (new,)
        if own:
            node.own[stage] = own
        elif not node.own:
            self._emptied.append(entry.prefix)
        pending = [node]
        for node in pending:
            before = node.winners.get(stage, ())
            winners = node.parent.winners.get(stage, ()) if node.parent else ()
            if own := node.own.get(stage, ()):
                winners = _first_to_match(own + winners) if winners or len(own) > 1 else own
            if winners != before:
                if winners:
                    node.winners[stage] = winners
                else:
                    del node.winners[stage]
                pending += node.children
                alike = len(before) == 1 == len(winners) and before[0].effect is winners[0].effect
                if not (alike and before[0].whole and winners[0].whole) and node.parent:
                    touched.append((node, entry, before))

    def _insert(self, prefix: Range) -> Prefix:
        first, last = prefix
        parent = self.root
        while (at := bisect_right(parent.starts, first)) and last <= parent.children[at - 1].last:
            parent = parent.children[at - 1]
        node = self._prefixes[prefix] = Prefix(prefix, parent)
        inside = slice(bisect_left(parent.starts, first), bisect_right(parent.starts, last))
        node.children, node.starts = parent.children[inside], parent.starts[inside]
        parent.children[inside], parent.starts[inside] = [node], [first]
        for child in node.children:
            child.parent = node
        return node

    def prune(self) -> None:
        """Forgets the prefixes that have lost their last entry. No `Touch` may be in use."""
        while self._emptied:
            node = self._prefixes.get(prefix := self._emptied.pop())
            if node and not node.own and (parent := node.parent) and parent.parent:
                del self._prefixes[prefix]
                at = bisect_left(parent.starts, node.first)
                parent.children[at : at + 1], parent.starts[at : at + 1] = node.children, node.starts
                for child in node.children:
                    child.parent = parent

    def at(self, prefix: Range, stage: Hashable) -> Winners:
        return self._prefixes[prefix].own.get(stage, ()) if prefix in self._prefixes else ()

    def entries(self, destinations: Ranges) -> Iterator[Entry]:
        """Those that may match some of these destinations."""
        met = {self.root: None}
        for first, last in destinations:
            pending = [self.root]
            for node in pending:
                near = node.children[max(bisect_right(node.starts, first) - 1, 0) : bisect_right(node.starts, last)]
                pending += (child for child in near if first <= child.last)
            met |= dict.fromkeys(pending)
        return (entry for node in met for own in node.own.values() for entry in own)


def _first_to_match(entries: Winners) -> Winners:
    ranked = sorted(entries, key=_RANK)
    for entry in ranked:
        if entry.whole:
            return tuple(ranked[: bisect_right(ranked, entry.rank, key=_RANK)])
    return tuple(ranked)
