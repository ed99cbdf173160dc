"""Who reaches whom. An extra variable names the end, so one pass serves all of them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from ppl_compiler.checks.network.analysis import Analysis
from ppl_compiler.checks.network.scope import scope
from ppl_compiler.encodings.graph import UNSETTLED, Step
from ppl_compiler.encodings.reach import Goal, Move, Outlined
from ppl_compiler.model.network import Network
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.survey import Survey
from ppl_compiler.model.topology import Place
from ppl_solvers.formula import TRUE, Formula, Var, all_of, equals
from ppl_solvers.sets import Set, Sets


class Ends:
    def __init__(self, sets: Sets, ends: Iterable[Hashable]) -> None:
        self._sets, self.ends = sets, list(dict.fromkeys(ends))
        self.numbers = {end: number for number, end in enumerate(self.ends)}
        self.tag: Var = sets.free("end", len(self.ends).bit_length() or 1)

    def goal(self, end_of: Callable[[Step], Hashable], within: Set | None = None) -> Goal:
        def goal(move: Move) -> Set | None:
            number = None if move.step.wire else self.numbers.get(end_of(move.step))
            if number is None:
                return None
            tagged = self._sets.of(equals(self.tag, number))
            return tagged if within is None else tagged & within

        return goal

    def among(self, tagged: Set) -> list[int]:
        return [number for low, high in self._sets.values(tagged, self.tag) for number in range(low, high + 1)]

    def split(self, tagged: Set) -> Iterator[tuple[int, Set]]:
        return self._sets.split(tagged, self.tag)


def delivery(step: Step) -> Place | None:
    return step.end if step.fate.outcome == "delivered" else None


def all_pairs(network: Network, settings: Settings, traffic: Formula = TRUE) -> tuple[dict[str, Sequence[str]], bool]:
    """Among hosts, which send from their own addresses, and edge ports; and whether some packets end unsettled."""
    network.join(Survey(merges_flows=True))
    packets = all_of(traffic, scope(network, traffic))
    analysis = Analysis(network, settings, [packets])
    entrances = [e for e in network.entrances if e.place.port is not None or e.place.node in network.hosts]
    ends = Ends(analysis.sets, (entrance.place for entrance in entrances))
    starts = analysis.genuine(analysis.starts(analysis.sets.of(packets), entrances))
    reach = Outlined(analysis.graph, starts, analysis.outline)
    goal = ends.goal(delivery)
    names = [str(entrance.place) for entrance in entrances]
    reaches: dict[str, Sequence[str]] = dict.fromkeys(names, ())
    for entrance, tagged in reach.sent(reach.may(reach.seeds(goal)), goal):
        own = ends.numbers[entrance.place]
        reaches[names[own]] = [names[number] for number in ends.among(tagged) if number != own]
    unsettled = reach.may(reach.seeds(analysis.ending(*UNSETTLED)))
    return reaches, any(packets.satisfiable() for _, packets in reach.sent(unsettled))
