"""`loop`: a packet returns to the same port of a device with the same header, its TTL aside."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ppl_compiler.checks.network.analysis import Analysis, replayed
from ppl_compiler.checks.network.blame import decider, forwarder
from ppl_compiler.checks.network.origins import Origins, origins_of, some
from ppl_compiler.encodings.graph import Step
from ppl_compiler.encodings.reach import Sets, State
from ppl_compiler.model.fields import IN_PORT
from ppl_compiler.model.findings import Finding, Result
from ppl_compiler.model.topology import Place
from ppl_compiler.model.trace import Position, Trace
from ppl_compiler.model.values import port_value
from ppl_solvers.formula import equals
from ppl_solvers.sets import Set
from ppl_solvers.terms import UNCHANGED, Rewrite

MOST_CYCLES = 100
_MOST_SEARCH_STEPS = 200_000
_HINT = "change one of these entries, or drop this traffic at one of the devices"


class _Loop(NamedTuple):
    places: set[Place]
    seeds: Sets


class _TooMany(Exception):
    pass


def loops(analysis: Analysis) -> Iterator[Result]:
    yield from _inside_devices(analysis)
    try:
        cycles = _cycles(analysis)
    except _TooMany:
        for loop in _strongly_connected(analysis):
            yield from _finding(analysis, loop, None)
    else:
        for devices, loop in cycles.items():
            yield from _finding(analysis, loop, devices)


def _at(analysis: Analysis, place: Place) -> Set:
    return analysis.endless[State(place.node)] & analysis.sets.of(equals(IN_PORT, port_value(str(place.port))))


def _onward(analysis: Analysis, node: str) -> Iterator[tuple[Step, Place]]:
    for step, _, target in analysis.everything.moves[State(node)]:
        if step.wire and target in analysis.endless:
            yield step, step.wire.far


def _places(analysis: Analysis) -> list[Place]:
    arrivals = {far for state in analysis.endless for _, far in _onward(analysis, state.node)}
    return sorted(place for place in arrivals if _at(analysis, place).satisfiable())


def _cycles(analysis: Analysis) -> dict[tuple[str, ...], _Loop]:
    """Walks from each port through later ports alone, so that a cycle is found from its first port only."""
    graph, cycles = analysis.graph, dict[tuple[str, ...], _Loop]()
    onward = {state.node: list(_onward(analysis, state.node)) for state in analysis.endless}
    budget = _MOST_SEARCH_STEPS
    for start in _places(analysis):
        pending: list[tuple[Set, tuple[Step, ...], tuple[tuple[Place, Rewrite], ...]]]
        pending = [(_at(analysis, start), (), ((start, UNCHANGED),))]
        while pending:
            budget -= 1
            if budget < 0 or len(cycles) > MOST_CYCLES:
                raise _TooMany
            analysis.settings.deadline.check()
            packets, steps, passed = pending.pop()
            here, rewrite = passed[-1]
            for step, far in onward[here.node]:
                if far < start:
                    continue
                arriving = graph.after(step, packets) & analysis.endless[State(far.node)]
                if not arriving.satisfiable():
                    continue
                if far == start and (circling := _circling(analysis, start, (*steps, step))).satisfiable():
                    loop = cycles.setdefault(_devices([place.node for place, _ in passed]), _Loop(set(), {}))
                    loop.places.update(place for place, _ in passed)
                    loop.seeds[State(start.node)] = loop.seeds.get(State(start.node), circling) | circling
                    arriving &= ~circling
                # A port is worth passing again only with another header.
                since = frozenset((dict(rewrite) | dict(step.fate.rewrite)).items()) if step.fate.rewrite else rewrite
                if (far, since) not in passed and arriving.satisfiable():
                    pending.append((arriving, (*steps, step), (*passed, (far, since))))
    if len(cycles) > MOST_CYCLES:
        raise _TooMany
    return cycles


def _circling(analysis: Analysis, start: Place, steps: Sequence[Step]) -> Set:
    """The packets that may take these steps round and round."""
    packets = _at(analysis, start)
    while True:
        again = packets
        for step in reversed(steps):
            again = analysis.graph.before(step, again, ageing=False)
        if packets & again == packets:
            return packets
        packets &= again


def _devices(nodes: Sequence[str]) -> tuple[str, ...]:
    """One spelling of a cycle, wherever it starts and however often it is gone round."""
    size = len(nodes)
    period = next(n for n in range(1, size + 1) if size % n == 0 and list(nodes[:n]) * (size // n) == list(nodes))
    return min((*nodes[index:period], *nodes[:index]) for index in range(period))


def _strongly_connected(analysis: Analysis) -> Iterator[_Loop]:
    import networkx

    graph: networkx.DiGraph[Place] = networkx.DiGraph()
    for place in _places(analysis):
        for step, far in _onward(analysis, place.node):
            if (_at(analysis, place) & analysis.graph.before(step, _at(analysis, far), ageing=False)).satisfiable():
                graph.add_edge(place, far)
    for places in sorted(networkx.strongly_connected_components(graph), key=min):
        within: Sets = {}
        for place in sorted(places):
            within[State(place.node)] = within.get(State(place.node), analysis.sets.nothing) | _at(analysis, place)
        if seeds := analysis.everything.forever(within):
            yield _Loop(places, seeds)


def _finding(analysis: Analysis, loop: _Loop, devices: tuple[str, ...] | None) -> Iterator[Finding]:
    origins = origins_of(analysis, loop.seeds, ageing=False)
    if not origins.found:
        return

    def shows(trace: Trace) -> bool:
        if trace.outcome != "loop" or trace.reason:
            return False
        places = [visit.place for visit in trace.cycle]
        return _devices([place.node for place in places]) == devices if devices else loop.places.issuperset(places)

    start = analysis.choose(origins.found)
    leads = analysis.everything.leads_into(origins.sets, start, {})

    def goes_round(position: Position) -> bool:
        entered = any(visit.place in loop.places for visit in position.visits)
        return position.place in loop.places or (not entered and leads(position))

    trace = analysis.replay(start, goes_round, shows)
    trace = trace or analysis.replay(start, lambda position: position.place in loop.places or leads(position), shows)
    if trace is None and devices and len(set(devices)) < len(devices):
        return  # a figure of eight whose packets already repeat on one of its two smaller cycles
    cycle = replayed(trace).cycle
    nodes = [visit.place.node for visit in (*cycle, cycle[0])]
    message = f"{some(origins.destinations)} loop: {' -> '.join(nodes)}"
    among = sorted({place.node for place in loop.places})
    if devices is None:
        message += f"; as there are over {MOST_CYCLES} cycles, this stands for all among {', '.join(among)}"
    roles = (f"sends them on to {far}" for far in nodes[1:])
    subjects = tuple(
        dict.fromkeys(forwarder(analysis.network, visit, role) for visit, role in zip(cycle, roles, strict=True))
    )
    topic = ("cycle", *devices) if devices else ("cycles", *among)
    yield _report(
        analysis, Finding("loop", message, subjects, hint=_HINT, topic=topic), replayed(trace), origins, loop.seeds
    )


def _report(analysis: Analysis, finding: Finding, trace: Trace, origins: Origins, seeds: Sets) -> Finding:
    return finding._replace(
        witness=analysis.tracer.witness(trace),
        details={"destinations": origins.destinations},
        extents=lambda: analysis.extents(analysis.all_origins(analysis.everything.may(seeds, False)), "loop"),
    )


def _inside_devices(analysis: Analysis) -> Iterator[Finding]:
    """Tables that call each other for ever, and headers that grow without end."""
    for state, packets in analysis.everything.seeds(analysis.ending("loop")).items():
        origins = origins_of(analysis, {state: packets})
        if origins.found:
            trace = analysis.witness(
                analysis.everything,
                origins.sets,
                origins.found,
                lambda trace: trace.outcome == "loop" and bool(trace.reason) and trace.end.node == state.node,  # noqa: B023
            )
            message = f"{some(origins.destinations)} never get past {state.node}: {trace.reason}"
            subject = decider(analysis.network, trace.visits[-1], "runs once too often")
            finding = Finding("loop", message, (subject,), hint=_HINT, topic=("inside", state.node))
            yield _report(analysis, finding, trace, origins, {state: packets})
