"""`finite-loop`: a packet that never loops passes a device twice, with only switches in between."""

from collections.abc import Container, Iterator
from itertools import pairwise

from ppl_compiler.checks.network.analysis import Analysis, nonempty, replayed
from ppl_compiler.checks.network.blame import forwarder
from ppl_compiler.checks.network.origins import destinations_of, some
from ppl_compiler.encodings.reach import Reach, Sets, State
from ppl_compiler.model.fields import IN_PORT
from ppl_compiler.model.findings import Finding, Result
from ppl_compiler.model.trace import Position, Trace, Visit
from ppl_solvers.formula import equals


def finite_loops(analysis: Analysis) -> Iterator[Result]:
    present, devices = analysis.outline.present, analysis.network.devices
    if any(_is_plain_switch(analysis, state.node) for state in present):
        suspects = {state: packets for state, packets in present.items() if devices[state.node].has_table}
        moves = (move for state in suspects for move in analysis.outline.moves[state] if move.target in suspects)
        if not any(move.step.fate.rewrite for move in moves):
            # A packet that comes back with the same destination would loop, but for the ports that it comes in by.
            circling = analysis.outline.forever(suspects, frozenset({IN_PORT}))
            suspects = {state: packets & suspects[state] for state, packets in circling.items()}
        likely = _returning(analysis, analysis.outline, suspects, suspects)
        for state, packets in _returning(analysis, analysis.everything, likely, suspects).items():
            yield from _finding(analysis, state.node, {state: packets})


def _returning(analysis: Analysis, reach: Reach, suspects: Sets, among: Container[State]) -> Sets:
    """Of the packets at each suspect, those that may come back to it from `among` others, and do not loop."""
    graph, sets = reach.graph, analysis.sets
    # One pass serves every device: an extra variable says which one the packet is bound for.
    bound_for = sets.free("bound for", len(analysis.network.devices).bit_length())
    arrived = {state: sets.of(equals(bound_for, index)) for index, state in enumerate(suspects)}
    heading = reach.may(arrived, through=lambda state: state in among and _is_plain_switch(analysis, state.node))
    returning: Sets = {}
    for index, (state, packets) in enumerate(suspects.items()):
        onward = [
            graph.before(step, heading[target])
            for step, _, target in reach.moves[state]
            if target in heading and (target == state or _is_plain_switch(analysis, target.node))
        ]
        packets &= sets.before(graph.union(onward), frozenset({(bound_for, index)}))
        if (packets := packets & ~analysis.endless.get(state, sets.nothing)).satisfiable():
            returning[state] = packets
    return returning


def _is_plain_switch(analysis: Analysis, node: str) -> bool:
    return analysis.network.devices[node].kind == "switch" and analysis.network.topology.nodes[node].kind == "node"


def _detour(analysis: Analysis, node: str, visits: tuple[Visit, ...]) -> tuple[Visit, ...]:
    """The visits from one pass of the node to just before the next, where only switches lie between."""
    passes = [index for index, visit in enumerate(visits) if visit.place.node == node]
    for first, second in pairwise(passes):
        if all(_is_plain_switch(analysis, visit.place.node) for visit in visits[first + 1 : second]):
            return visits[first:second]
    return ()


def _finding(analysis: Analysis, node: str, seeds: Sets) -> Iterator[Finding]:
    reach = analysis.everything
    sets, looping = reach.may(seeds), analysis.looping
    found = nonempty((entrance, packets & ~looping[entrance.place]) for entrance, packets in analysis.all_origins(sets))
    if not found:
        return
    start = analysis.choose(found)
    leads = reach.leads_into(sets, start, {})

    def keep(position: Position) -> bool:
        return any(visit.place.node == node for visit in position.visits) or leads(position)

    def shows(trace: Trace) -> bool:
        return bool(_detour(analysis, node, trace.visits))

    trace = replayed(analysis.replay(start, keep, shows))
    detour = _detour(analysis, node, trace.visits)
    nodes = [*(visit.place.node for visit in detour), node]
    destinations = destinations_of(analysis, analysis.graph.union(packets for _, packets in found))
    subjects = (
        forwarder(analysis.network, visit, f"sends them on to {far}")
        for visit, far in zip(detour, nodes[1:], strict=True)
    )
    yield Finding(
        "finite-loop",
        f"{some(destinations)} pass {node} twice: {' -> '.join(nodes)}",
        tuple(subjects),
        analysis.tracer.witness(trace),
        "shorten the path, or, if the detour is meant, declare the device on it with `define middlebox`",
        {"destinations": destinations},
        extents=lambda: analysis.extents(found, node),
        topic=("twice", node),
    )
