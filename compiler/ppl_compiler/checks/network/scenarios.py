"""Searches the sets of failures that open a fault in the devices, smallest first.

A packet can only meet a new fault after some device on its way has treated it differently. So each set grows only by
parts next to the devices that the packets reach, and only the packets that notice the loss are looked at again.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

from ppl_compiler.checks.network.analysis import Analysis, Check, Found, nonempty
from ppl_compiler.checks.network.reactions import AnyFailure, Failed, Packets, Parts, Reactions, Scenario
from ppl_compiler.checks.policies.wording import listing
from ppl_compiler.encodings.reach import Reach, State
from ppl_compiler.model.findings import Finding, Incomplete, Result, Unchecked
from ppl_compiler.model.network import Network
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.trace import Trace
from ppl_solvers.budget import Undecided
from ppl_solvers.sets import Set

MOST_SETS = 20_000
"""How many sets of failures are tried for one concern."""
_Needs = Callable[[Analysis, Analysis], Sequence[Trace] | None]


class Concern(NamedTuple):
    """One check, and which failures can matter to it."""

    check: Check
    starts: Callable[[Analysis], Found]
    single: bool = True
    """It has one finding at most, so the search ends with that."""
    losses: bool = False
    """Whether a lost packet is a fault. If not, only a detour can open one."""
    ends: frozenset[str] | None = None
    """A demand's. They do not fail, and the links of other hosts are no part of its routes."""
    related: Callable[[Analysis], Found] | None = None
    """Where the verdict on one packet hangs on others, as on its replies: those others."""
    suspects: Callable[[Analysis], Packets] | None = None
    """Holds the packets that may meet the fault. It replays nothing, so it can be asked of `AnyFailure`."""
    needs: _Needs | None = None
    """Traces that serve, in the first network, a packet that fails in the second. None where no packet fails there."""


class Scenarios:
    def __init__(self, network: Network, settings: Settings, of: Parts, concerns: Sequence[Concern]) -> None:
        self.reactions = Reactions(network, settings, of, [f for concern in concerns for f in concern.check.formulas])
        self.intact, self.of = self.reactions.intact, of
        self._any_failure = cache(partial(AnyFailure, self.reactions))

    def search(self, concern: Concern, most: int) -> Iterator[Result]:
        """Each fault that up to `most` failures give to packets that were free of it, with a smallest such set.

        The findings with nothing down come first, and have no "failures" in their details.
        """
        try:
            yield from self._search(concern, most)
        except (Undecided, MemoryError) as limit:
            self.intact.settings.deadline.check()
            reason = str(limit) if isinstance(limit, Undecided) else "its sets of packets outgrew their memory"
            yield Incomplete(f"the search for failures that cause {concern.check.subject} stopped: {reason}")

    def _search(self, concern: Concern, most: int) -> Iterator[Result]:
        most = min(most, len(self.reactions.numbers) + len(self.intact.network.topology.links))
        sent = {entrance.place: packets for entrance, packets in concern.starts(self.intact)}
        level = {frozenset[int](): self._suspects(concern.suspects, sent, most) if concern.suspects else sent}
        branches: list[Iterator[dict[Failed, Packets]]] = []
        told: set[Hashable] = set()
        budget = MOST_SETS
        for size in range(most + 1):
            for failed, packets in (item for branch in branches for item in next(branch).items()):
                waiting = level.setdefault(failed, {})
                waiting |= {place: more | waiting.get(place, more) for place, more in packets.items()}
            for failed in sorted(level, key=sorted):
                self.intact.settings.deadline.check()
                if (budget := budget - 1) < 0:
                    raise Undecided(f"over {MOST_SETS:,} sets matter; all below size {size} were tried")
                scenario = Scenario(self.reactions, failed, level[failed])
                results = list(concern.check.run(scenario))
                if not failed and (old := [result for result in results if isinstance(result, Finding)]):
                    level[failed] = scenario.without(old)
                for result in results:
                    if (key := _key(result, failed)) not in told:
                        told.add(key)
                        yield self._explained(result, failed)
                        if failed and concern.single and isinstance(result, Finding):
                            return
            branches += (self._branches(concern, failed, level[failed], most - size) for failed in level)
            level = {}

    def _suspects(self, find: Callable[[Analysis], Packets], sent: Packets, most: int) -> Packets:
        scenario = Scenario(self.reactions, frozenset(), sent)
        scenario.graph = self._any_failure(most)
        return find(scenario)

    def _branches(self, concern: Concern, failed: Failed, sent: Packets, left: int) -> Iterator[dict[Failed, Packets]]:
        """With one more failure, then two and so on: the sets that some of the packets would notice, with those."""
        scenario = Scenario(self.reactions, failed, sent)
        starts = scenario.all_starts
        reach = Reach(scenario.graph, [*starts, *concern.related(scenario)] if concern.related else starts)
        lasting = self.reactions.lasting(concern.ends)
        if concern.needs and (spare := self.reactions.unwatched - lasting - failed):
            lasting |= self._needless(concern.needs, failed, sent, left, spare)
        sizes = {
            state: self.reactions.noticed_at(state.node, present, failed, lasting, left, concern.losses)
            for state, present in reach.present.items()
        }
        senders = {self.reactions.numbers[entrance.place.node] for entrance, _ in starts} - lasting
        for size in range(left):
            noticed: dict[Failed, dict[State, Set]] = defaultdict(dict)
            for state, sets in sizes.items():
                for more, packets in next(sets, {}).items():
                    noticed[failed | more][state] = packets
            if concern.related:
                lost = (failed | {node} for node in senders if self.of == "nodes" and not size)
                yield dict.fromkeys((*noticed, *lost), sent)
            else:
                found = {more: nonempty(reach.sent(reach.may(seeds))) for more, seeds in noticed.items()}
                yield {
                    more: {entrance.place: packets for entrance, packets in its} for more, its in found.items() if its
                }

    def _needless(self, needs: _Needs, failed: Failed, sent: Packets, left: int, spare: set[int]) -> set[int]:
        """Nodes without tables may use every link, but a few serve all the packets, so only those are worth failing.

        None are, where there are more disjoint sets of them than failures are left.
        """
        if self.of == "nodes":
            spare = spare - {self.reactions.numbers[place.node] for place in sent}
        serving: list[set[int]] = []
        while len(serving) <= left:
            taken = failed.union(*serving)
            if (parts := self._serving(needs, taken, sent, spare - taken)) is None:
                return spare - serving[0] if serving else set()
            if not parts:
                break
            serving.append(parts)
        return spare

    def _serving(self, needs: _Needs, failed: Failed, sent: Packets, spare: set[int]) -> set[int] | None:
        """Some of the spare parts that are enough, with all the others down."""
        scenario, kept = Scenario(self.reactions, failed, sent), set[int]()
        while (traces := needs(scenario, Scenario(self.reactions, failed | spare - kept, sent))) is not None:
            visits = [visit for trace in traces for visit in trace.visits]
            used = {visit.link if self.of == "links" else self.reactions.numbers[visit.place.node] for visit in visits}
            if not (more := spare.intersection(used) - kept):
                return None
            kept |= more
        return kept

    def _explained(self, result: Result, failed: Failed) -> Result:
        names = self.reactions.names(failed)
        when = f"when {listing(names)} fail{'s' * (len(names) == 1)}, "
        match result:
            case Finding() if failed:
                cut = tuple(map(self.reactions.ends, sorted(failed))) if self.of == "links" else names
                details = {**result.details, "failures": names, f"cut_{self.of}": cut}
                return result._replace(message=when + result.message, details=details, extents=None)
            case Unchecked() if failed:
                return result._replace(reason=when + result.reason)
        return result


def _key(result: Result, failed: Failed) -> Hashable:
    """What makes two results the same: for a loop its cycle, and else the thing to fix."""
    match result:
        case Finding("loop", witness=witness) if witness:
            places = [(hop.node, hop.in_port) for hop in witness.hops]
            cycle = [node for node, _ in places[places.index(places[-1]) :]]
            return bool(failed), frozenset(pairwise(cycle)) or cycle[0]
        case Finding():
            return bool(failed), result.code, result.subjects[0].id
        case Unchecked():
            return result.subject.id
    return result
