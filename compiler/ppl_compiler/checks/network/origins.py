"""Who sends the packets that get into some trouble, and to which destinations."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ppl_compiler.checks.network.analysis import Analysis, Found, nonempty
from ppl_compiler.encodings.outline import Outline
from ppl_compiler.encodings.reach import Sets
from ppl_compiler.model.fields import FAMILIES, PORTS
from ppl_compiler.model.network import Entrance
from ppl_compiler.model.values import show_prefixes
from ppl_solvers.sets import Set


class Origins(NamedTuple):
    """How packets get into some sets of states."""

    sets: Sets
    found: Found
    destinations: tuple[str, ...]


def origins_of(analysis: Analysis, seeds: Sets, ageing: bool = True) -> Origins:
    """The nearest places that send packets into the seeds. Other traffic has no say in which those are."""
    sets, found = dict(seeds), list[tuple[Entrance, Set]]()
    for grown in analysis.everything.rounds(sets, ageing):
        here = _sent_at(analysis, grown)
        found += here
        if any(_is_telling(analysis, entrance, packets) for entrance, packets in here):
            break
    else:
        found = list(analysis.all_origins(sets))
    return Origins(sets, found, destinations_of(analysis, _sent_to(analysis, seeds, dict(sets), found, ageing)))


def destinations_of(analysis: Analysis, packets: Set) -> tuple[str, ...]:
    return tuple(
        prefix
        for family in FAMILIES.values()
        if (some := packets & analysis.sets.of(family.test)).satisfiable()
        for prefix in show_prefixes(analysis.sets.values(some, family.dst), family.dst.width)
    )


def some(prefixes: Sequence[str]) -> str:
    """Packets by their destinations, in a few words."""
    if not prefixes:
        return "packets that are not IP"
    more = f" and {len(prefixes) - 1:,} more prefix{'es' * (len(prefixes) > 2)}" if len(prefixes) > 1 else ""
    return f"packets to {prefixes[0]}{more}"


def _sent_to(analysis: Analysis, seeds: Sets, sets: Sets, found: Found, ageing: bool) -> Set:
    """Packets with the destinations of all that get into the seeds, given the `found` ones from the `sets` so far.

    Where no destination is rewritten, the search can end once it has a sender for each one in the seeds.
    """
    graph = analysis.outline.graph
    assert isinstance(graph, Outline)

    def destinations(parts: Iterable[Set]) -> Set:
        return analysis.sets.exists(graph.union(map(graph.blur, parts)), PORTS)

    whole = None if analysis.bounds.redirects else destinations(seeds.values())
    sent = destinations(packets for _, packets in found)
    for grown in analysis.everything.rounds(sets, ageing) if sent != whole else ():
        sent |= destinations(packets for _, packets in _sent_at(analysis, grown))
        if sent == whole:
            break
    return sent


def _sent_at(analysis: Analysis, sets: Sets) -> Found:
    starts = ((state, start) for state in sets for start in analysis.everything.starts_at.get(state, ()))
    return nonempty((entrance, packets & sets[state]) for state, (entrance, packets) in starts)


def _is_telling(analysis: Analysis, entrance: Entrance, packets: Set) -> bool:
    """Whether no other sender would make a better witness."""
    hosts, first = analysis.network.hosts, analysis.network.entrances[0]
    as_good = entrance.place.node in hosts or first.place.node not in hosts
    return as_good and (packets & analysis.sets.of(entrance.genuine)).satisfiable()
