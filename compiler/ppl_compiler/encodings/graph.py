"""A network as a graph: each device's steps, with the packets that take them and how they are rewritten."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ppl_compiler.encodings.execution import Executor, Fate, Summary
from ppl_compiler.encodings.packets import as_sent, packet_sets
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Outcome
from ppl_compiler.model.network import Network, Wire
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.topology import Place
from ppl_compiler.model.values import port_value
from ppl_solvers.formula import TRUE, Formula, Var
from ppl_solvers.sets import Set, Sets, union
from ppl_solvers.shelf import Shelf
from ppl_solvers.terms import Less, Rewrite

UNSETTLED = ("unknown", "controller")
"""The outcomes that leave open what becomes of a packet."""
_DESTINATIONS = f.DST_IP, f.DST_IP6
_ROUTERS_THAT_SPEND_A_TTL = 63


class Step(NamedTuple):
    """One way for a copy to leave a device. Without a wire, that is its end."""

    node: str
    fate: Fate
    guard: Set
    """Over the incoming packet, `IN_PORT` included, and the device's oracles."""
    oracles: frozenset[Var]
    wire: Wire | None = None
    arrival: Rewrite = frozenset()
    """What crossing the wire does: it sets `IN_PORT`, and may strip the overlay."""

    @property
    def outcome(self) -> Outcome | None:
        """How the copy ends here, if it does."""
        return None if self.wire else self.fate.outcome

    @property
    def redirects(self) -> bool:
        return _redirects(self.fate)

    @property
    def end(self) -> Place:
        return Place(self.node, self.fate.port)


def _redirects(fate: Fate) -> bool:
    return bool(fate.rewrite) and any(var in _DESTINATIONS for var, _ in fate.rewrite)


def sets_for(networks: Sequence[Network], settings: Settings, formulas: Iterable[Formula] = ()) -> Sets:
    """Packet sets for networks that share one survey. `formulas` are all that will be asked beyond their own tests."""
    survey = networks[0].survey
    survey.layout.add(*formulas)
    long_paths = networks[0].document.policies and survey.decrements >= _ROUTERS_THAT_SPEND_A_TTL
    if survey.decrements and (long_paths or survey.layout.tests.get(f.TTL, set()) - {((64, 64),)}):
        survey.count_ttl()
    for network in networks:
        survey.layout.add(*(part for entrance in network.entrances for part in (entrance.packets, entrance.genuine)))
    return packet_sets(survey, settings)


class Graph:
    def __init__(self, network: Network, settings: Settings, sets: Sets, by_rule: bool = False) -> None:
        self.network, self.settings, self.sets = network, settings, sets
        self._overlay = frozenset((var, 0) for var in f.OVERLAY if var in network.survey.in_use)
        self._executor = Executor(sets, network.survey, by_rule, settings.deadline)
        self.summaries: dict[str, Summary] = {}
        self._steps: dict[str, list[Step]] = {}

    def steps(self, node: str) -> list[Step]:
        if node not in self._steps:
            summary = self.summaries[node] = self._executor.summarise(self.network.devices[node].box)
            steps = (step for item in summary.fates.items() for step in self._wired(node, *item, summary.oracles))
            self._steps[node] = [step for step in steps if step.guard.satisfiable()]
        return self._steps[node]

    def taken(self, node: str, packets: Set) -> list[tuple[int, Set]]:
        """The index of each of the node's steps that some of the packets take, with those."""
        if node not in self._shelves:
            self._shelves[node] = Shelf([step.guard for step in self.steps(node)])
        return self._shelves[node].meeting(packets)

    @cached_property
    def _shelves(self) -> dict[str, Shelf]:
        return {}

    def _wired(self, node: str, fate: Fate, guard: Set, oracles: frozenset[Var]) -> Iterator[Step]:
        place = Place(node, fate.port)
        if fate.outcome != "delivered" or place not in self.network.wires:
            yield Step(node, fate, guard, oracles)
            return
        stranded = guard
        for wire, wanted in self.network.onward(place, fate.next_hop, _redirects(fate)):
            taking = guard if wanted is TRUE else guard & self.sets.before(self.sets.of(wanted), fate.rewrite)
            stripped = () if self.network.topology.links[wire.link].tunnel else self._overlay
            arrival = frozenset({(f.IN_PORT, port_value(str(wire.far.port))), *stripped})
            yield Step(node, fate, taking, oracles, wire, arrival)
            stranded &= ~taking
        if self.network.devices[node].has_table:
            yield Step(node, fate._replace(outcome="dropped", port=None), stranded, oracles)

    def taking(self, step: Step, then: Set, ageing: bool = True) -> Set:
        """The packets and oracles that take the step into a set. Without `ageing` the TTL is left as it is."""
        rewrite = step.fate.rewrite
        if not ageing and rewrite:
            rewrite = frozenset(pair for pair in rewrite if not isinstance(pair[1], Less))
        return step.guard & self.sets.before(self.sets.before(then, step.arrival), rewrite)

    def before(self, step: Step, then: Set, ageing: bool = True) -> Set:
        """The packets that may take the step into a set."""
        return self.sets.exists(self.taking(step, then, ageing), step.oracles)

    def after(self, step: Step, packets: Set) -> Set:
        """Holds all that the step makes of these packets."""
        taking = packets & step.guard
        if not taking.satisfiable():
            return taking
        rewritten = self.sets.after(taking, step.fate.rewrite, step.oracles)
        return self.sets.after(rewritten, step.arrival)

    def union(self, parts: Iterable[Set]) -> Set:
        return union(list(parts), self.sets.nothing)

    @cached_property
    def sent_twins(self) -> dict[Var, Var]:
        changing = self.network.survey.written | {var for var, _ in self._overlay} | {f.IN_PORT}
        return {var: as_sent(self.sets, var) for var in f.FIELDS if var in changing}

    def as_sent(self, packets: Set, fields: Iterable[Var] = f.FIELDS) -> Set:
        """Makes a set speak of these fields as they were sent, however they are rewritten on the way.

        It gives each a twin that no device touches. `at_start` makes the twins equal to the fields again.
        """
        return self.sets.before(
            packets, frozenset((var, self.sent_twins[var]) for var in fields if var in self.sent_twins)
        )

    def at_start(self, packets: Set) -> Set:
        used = frozenset((twin, var) for var, twin in self.sent_twins.items() if twin in self.sets.variables)
        return self.sets.before(packets, used)

    def twins_of(self, sent: f.Packet) -> dict[Var, int]:
        """What sets take a packet to have besides its header: the twins, and its TTL where that is not counted."""
        kept = {} if f.TTL in self.network.survey.written else {f.TTL: sent.get(f.TTL, 0)}
        return kept | {twin: sent.get(var, 0) for var, twin in self.sent_twins.items()}
