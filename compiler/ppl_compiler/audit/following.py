"""Follows packets forwards through the devices of one domain, port by port."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping

from ppl_compiler.encodings.graph import Graph, Step
from ppl_compiler.model import fields as f
from ppl_compiler.model.topology import Place
from ppl_compiler.model.values import port_value
from ppl_solvers.formula import Var
from ppl_solvers.sets import Set, Sets
from ppl_solvers.terms import Bits, Rewrite

_IN_PORT = frozenset({f.IN_PORT})


def follow(graph: Graph, starts: Mapping[Place, Set], outside: Collection[str]) -> dict[Place, Set]:
    """The packets that arrive at each port, or that a node sends itself. Those at a node `outside` go no further."""
    present = {place: packets for place, packets in starts.items() if packets.satisfiable()}
    pending = deque(present)
    while pending:
        graph.settings.deadline.check()
        place = pending.popleft()
        for step, packets in () if place.node in outside else steps_from(graph, place, present[place]):
            if step.wire:
                far = step.wire.far
                known = present.get(far, graph.sets.nothing)
                present[far] = known | after(graph.sets, step, packets)
                if present[far] != known and far not in pending:
                    pending.append(far)
    return present


def entering(place: Place) -> Rewrite:
    return frozenset({(f.IN_PORT, port_value(place.port) if place.port else 0)})


def steps_from(graph: Graph, place: Place, packets: Set) -> Iterator[tuple[Step, Set]]:
    """Each step that some of the packets take, with those packets and the device's oracles."""
    for step in graph.steps(place.node):
        if (taking := graph.sets.before(step.guard, entering(place)) & packets).satisfiable():
            yield step, taking


def after(sets: Sets, step: Step, packets: Set) -> Set:
    """Tighter than `Sets.after`, to which a copied or partly written field is any value, and so other traffic."""
    rewrite = step.fate.rewrite
    result = sets.after(packets, frozenset(pair for pair in rewrite if not isinstance(pair[1], Bits)), step.oracles)
    for var, term in rewrite:
        if isinstance(term, Var):
            result &= sets.before(only(sets, packets, {term}), frozenset({(term, var)}))
        elif isinstance(term, Bits):
            for index, (target, source) in enumerate(zip(reversed(sets.bits(var)), term.bits, strict=True)):
                if source != (var, index):
                    result = result.exists(target)
                    values = _bit_values(sets, packets, source)
                    result &= sets.everything if len(values) > 1 else target if 1 in values else ~target
    return sets.exists(sets.after(result, step.arrival), _IN_PORT)


def _bit_values(sets: Sets, packets: Set, source: object) -> set[int]:
    match source:
        case int(value):
            return {value}
        case (Var() as var, int(index)):
            bit = sets.bits(var)[-1 - index]
            return {value for value, side in enumerate((~bit, bit)) if (packets & side).satisfiable()}
    return {0, 1}


def only(sets: Sets, packets: Set, kept: Collection[Var]) -> Set:
    """Says of the packets no more than their values in these variables."""
    return sets.exists(packets, frozenset(sets.variables).difference(kept))
