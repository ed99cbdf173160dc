"""`black-hole`: one device forwards a packet that the next has no entry for, or sends it to a port that it lacks."""

from collections.abc import Callable, Iterator

from ppl_compiler.checks.network.analysis import Analysis, replayed
from ppl_compiler.checks.network.blame import forwarder
from ppl_compiler.checks.network.origins import origins_of, some
from ppl_compiler.encodings.reach import Sets, State
from ppl_compiler.model.findings import Finding, Result, Subject
from ppl_compiler.model.trace import Trace
from ppl_solvers.sets import Set


def black_holes(analysis: Analysis) -> Iterator[Result]:
    reach, graph, devices = analysis.everything, analysis.graph, analysis.network.devices
    lost: dict[tuple[State, str | None], list[Set]] = {}
    for state, moves in reach.moves.items():
        for step, _, _ in moves:
            if step.fate.outcome == "black-hole":
                lost.setdefault((state, step.fate.port), []).append(graph.before(step, analysis.sets.everything))
    for (state, port), parts in lost.items():
        packets = graph.union(parts) & reach.present[state]
        if port is not None:
            yield from _missing_port(analysis, state, port, packets)
            continue
        for sender in analysis.network.neighbours[state.node]:
            moves = reach.moves.get(State(sender), []) if devices[sender].has_table else []
            sent = graph.union(graph.before(step, packets) for step, _, target in moves if target == state)
            if moves and (sent := sent & reach.present[State(sender)]).satisfiable():
                yield from _no_entry(analysis, sender, state.node, sent)


def _no_entry(analysis: Analysis, sender: str, receiver: str, packets: Set) -> Iterator[Finding]:
    def shows(trace: Trace) -> bool:
        return trace.visits[-1].left.port is None and [v.place.node for v in trace.visits[-2:]] == [sender, receiver]

    for trace, finding in _finding(analysis, {State(sender): packets}, receiver, shows):
        table = analysis.network.document.forwarding[receiver]
        entry = "route" if table.kind == "routes" else "flow"
        yield finding._replace(
            message=f"{sender} sends {finding.message} to {receiver}, which has no {entry} for them",
            subjects=(
                forwarder(analysis.network, trace.visits[-2], f"sends them to {receiver}"),
                Subject(receiver, analysis.network.devices[receiver].span, f"has no {entry} that matches"),
            ),
            hint=f"give {receiver} a {entry} for them, one that drops them if that is meant, or stop them at {sender}",
            topic=("no entry", sender, receiver),
        )


def _missing_port(analysis: Analysis, state: State, port: str, packets: Set) -> Iterator[Finding]:
    node = state.node
    for trace, finding in _finding(analysis, {state: packets}, node, lambda trace: trace.end == (node, port)):
        yield finding._replace(
            message=f"{node} sends {finding.message} to port {port}, which it does not have",
            subjects=(forwarder(analysis.network, trace.visits[-1], f"names port {port}"),),
            hint=f"correct the port, or add it to `define ports {node}`",
            topic=("no port", node, port),
        )


def _finding(
    analysis: Analysis, seeds: Sets, end: str, shows: Callable[[Trace], bool]
) -> Iterator[tuple[Trace, Finding]]:
    """If any packet that is sent gets into the seeds: its trace, and a finding whose message names the packets."""
    reach, origins = analysis.everything, origins_of(analysis, seeds)
    if not origins.found:
        return
    start = analysis.choose(origins.found)
    leads = reach.leads_into(origins.sets, start, {})
    trace = replayed(
        analysis.replay(
            start,
            lambda position: position.place.node == end or leads(position),
            lambda trace: trace.outcome == "black-hole" and shows(trace),
        )
    )
    finding = Finding("black-hole", some(origins.destinations), (), analysis.tracer.witness(trace))
    yield (
        trace,
        finding._replace(
            details={"destinations": origins.destinations},
            extents=lambda: analysis.extents(analysis.all_origins(reach.may(seeds)), end),
        ),
    )
