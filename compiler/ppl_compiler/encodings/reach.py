"""The fixpoints over a network's graph: which packets may get somewhere, and which must.

Packets are followed forwards first, roughly, to learn which steps matter. The answer is then worked out backwards,
exactly, so that it is a set of packets as they are sent.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias

from ppl_compiler.encodings.graph import Graph, Step
from ppl_compiler.model.fields import RECEIVER, SENDER
from ppl_compiler.model.network import Entrance
from ppl_compiler.model.topology import Place
from ppl_compiler.model.trace import Position, Trail, Visit, extend_trail
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import Point, Var
from ppl_solvers.sets import Set

MAX_STATES = 2_000_000
MAX_ROUTE_STEPS = 50_000
"""How far one question may search among the routes through nodes without tables."""
_TOO_MANY_ROUTES = "there are too many routes through the nodes without forwarding tables"
_TAGS = frozenset({SENDER, RECEIVER})


class Monitor(Protocol):
    """Reads a trace as it runs. A state of None means that the trace is of no more interest."""

    def arrive(self, state: Hashable, place: Place) -> Hashable: ...

    def leave(self, state: Hashable, port: str | None, link: int | None) -> Hashable: ...


class _Blind:
    def arrive(self, state: Hashable, place: Place) -> Hashable:
        return state

    def leave(self, state: Hashable, port: str | None, link: int | None) -> Hashable:
        return state


BLIND: Monitor = _Blind()
START = ()


class State(NamedTuple):
    node: str
    seen: Hashable = START
    trail: Trail = ()


class Move(NamedTuple):
    step: Step
    seen: Hashable
    """The monitor's state on leaving the device."""
    target: State | None


Sets: TypeAlias = dict[State, Set]
Goal: TypeAlias = Callable[[Move], Set | None]
"""The packets, as they are after a move, that have reached the goal by making it."""


def ending(packets: Set, *outcomes: str) -> Goal:
    return lambda move: packets if move.step.outcome in outcomes else None


def watch(monitor: Monitor, visits: Iterable[Visit], seen: Hashable = START) -> Hashable:
    for visit in visits:
        seen = seen if seen is None else monitor.arrive(seen, visit.place)
        seen = seen if seen is None else monitor.leave(seen, visit.left.port, visit.link)
    return seen


class Reach:
    """The part of the graph that some packets can reach, in step with a monitor.

    Every set that it gives is exact for the packets that can be there. `bounds` may hold the only packets that are of
    interest, at any node. With `routes`, each route through open nodes has states of its own.
    """

    def __init__(
        self,
        graph: Graph,
        starts: Iterable[tuple[Entrance, Set]],
        monitor: Monitor = BLIND,
        bounds: Set | None = None,
        routes: bool = False,
    ) -> None:
        self.graph, self.monitor, self._routes, self._nothing = graph, monitor, routes, graph.sets.nothing
        self.starts = [(e, State(e.place.node, monitor.arrive(START, e.place)), packets) for e, packets in starts]
        self.present: Sets = {}
        """Holds the packets that can arrive."""
        self.moves: dict[State, list[Move]] = {}
        self._into: dict[State, list[tuple[State, Step]]] = {}
        self._tried: dict[State, dict[int, Move | None]] = {}
        self._sorted: tuple[Sets | None, dict[State, list[Move]]] = None, {}
        self._budget = MAX_ROUTE_STEPS
        self._explore(bounds)

    @cached_property
    def starts_at(self) -> dict[State, list[tuple[Entrance, Set]]]:
        starts: dict[State, list[tuple[Entrance, Set]]] = {}
        for entrance, state, packets in self.starts:
            starts.setdefault(state, []).append((entrance, packets))
        return starts

    def _explore(self, bounds: Set | None) -> None:
        graph, present = self.graph, self.present
        for _, state, packets in self.starts:
            if state.seen is not None:
                packets = graph.sets.exists(packets, _TAGS)
                present[state] = present.get(state, self._nothing) | (packets if bounds is None else packets & bounds)
        followed: Sets = {}
        pending = _Worklist(present, graph)
        for state in pending:
            fresh = present[state] & ~followed[state] if state in followed else present[state]
            followed[state] = present[state]
            for (step, _, target), packets in self._add_moves(state, fresh):
                if target:
                    arriving, known = graph.after(step, packets), present.get(target, self._nothing)
                    grown = known | (arriving if bounds is None else arriving & bounds)
                    if grown != known:
                        present[target] = grown
                        pending.add(target)
            if self._routes and len(present) > MAX_ROUTE_STEPS + len(graph.network.devices):
                raise Undecided(_TOO_MANY_ROUTES)
            if len(present) > MAX_STATES:
                raise Undecided(f"the network has over {MAX_STATES} states to search")

    def _add_moves(self, state: State, packets: Set) -> list[tuple[Move, Set]]:
        """Gives each move that some of the packets make, with those, and adds the moves that are new."""
        moves, steps = self.moves.setdefault(state, []), self.graph.steps(state.node)
        tried, taken = self._tried.setdefault(state, {}), self.graph.taken(state.node, packets)
        for index, _ in taken:
            if index not in tried:
                move = tried[index] = self._move(state, steps[index])
                if move:
                    moves.append(move)
                    if move.target:
                        self._into.setdefault(move.target, []).append((state, move.step))
        return [(move, taking) for index, taking in taken if (move := tried[index])]

    def _move(self, state: State, step: Step) -> Move | None:
        wire = step.wire
        seen = self.monitor.leave(state.seen, step.fate.port, wire.link if wire else None)
        if seen is None or wire is None:
            return None if seen is None else Move(step, seen, None)
        there = self.monitor.arrive(seen, wire.far)
        trail: Trail | None = ()
        if self._routes:
            trail = extend_trail(self.graph.network, state.trail, state.node, wire.far.node, step.redirects)
        return None if there is None or trail is None else Move(step, seen, State(wire.far.node, there, trail))

    def seeds(self, goal: Goal) -> Sets:
        """The packets that may reach the goal in one move."""
        seeds: Sets = {}
        for state, moves in self.moves.items():
            parts = [self.graph.before(move.step, then) for move in moves if (then := goal(move)) is not None]
            if parts and (packets := self.graph.union(parts) & self.present[state]).satisfiable():
                seeds[state] = packets
        return seeds

    def may(self, seeds: Sets, ageing: bool = True, through: Callable[[State], bool] | None = None) -> Sets:
        """The packets that get into `seeds` on some choice and as some copy, passing only states `through` allows."""
        sets = dict(seeds)
        pending = _Worklist(sets, self.graph)
        for state in pending:
            pending.extend(self._pass_back(state, sets[state], sets, ageing, through))
        return sets

    def rounds(self, sets: Sets, ageing: bool = True) -> Iterator[Sets]:
        """Grows the sets into `may` by one hop at a time, and gives those that have grown."""
        grown = dict(sets)
        while grown:
            yield grown
            self.graph.settings.deadline.check()
            sources = [s for state, packets in grown.items() for s in self._pass_back(state, packets, sets, ageing)]
            grown = {source: sets[source] for source in sources}

    def _pass_back(
        self, state: State, packets: Set, sets: Sets, ageing: bool, through: Callable[[State], bool] | None = None
    ) -> Iterator[State]:
        for source, step in self._into.get(state, ()):
            if through is None or through(source):
                known = sets.get(source, self._nothing)
                grown = known | self.graph.before(step, packets, ageing) & self.present[source]
                if grown != known:
                    sets[source] = grown
                    yield source

    def must(self, goal: Goal) -> Sets:
        """The packets of which, on every choice, some copy reaches the goal."""
        sets: Sets = {}
        pending = _Worklist(self.seeds(goal), self.graph)
        for state in pending:
            grown = self._on_every_choice(state, [self._taking(move, goal, sets) for move in self.moves[state]])
            if grown != sets.get(state, self._nothing):
                sets[state] = grown
                pending.extend(source for source, _ in self._into.get(state, ()))
        return sets

    def forever(self, sets: Sets, ignored: frozenset[Var] = frozenset()) -> Sets:
        """The packets that may stay within the sets without end, their TTL and the `ignored` fields aside."""
        exists = self.graph.sets.exists
        sets = {state: exists(packets, ignored) for state, packets in sets.items()}
        pending = _Worklist(sets, self.graph)
        for state in pending:
            if state in sets:
                onward = ((step, sets[target]) for step, _, target in self.moves[state] if target in sets)
                staying = self.graph.union(self.graph.before(step, then, False) for step, then in onward)
                kept = sets[state] & exists(staying, ignored)
                if kept != sets[state]:
                    sets[state] = kept
                    if not kept.satisfiable():
                        del sets[state]
                    pending.extend(source for source, _ in self._into.get(state, ()))
        return sets

    def _taking(self, move: Move, goal: Goal, sets: Mapping[State, Set]) -> Set:
        then = goal(move)
        if move.target and move.target in sets:
            then = sets[move.target] if then is None else then | sets[move.target]
        return self._nothing if then is None else self.graph.taking(move.step, then)

    def _on_every_choice(self, state: State, parts: list[Set]) -> Set:
        summary = self.graph.summaries[state.node]
        return ~self.graph.sets.exists(~(self.graph.union(parts) | summary.impossible), summary.oracles)

    def sent(self, sets: Sets, goal: Goal | None = None, every_choice: bool = False) -> Iterator[tuple[Entrance, Set]]:
        """For each start, its packets that lie in the sets.

        Those count every walk through open nodes. Given the goal that they were made for, only routes count.
        """
        for entrance, state, packets in self.starts:
            found = packets & self.graph.at_start(sets[state]) if state in sets else self._nothing
            if goal and self.graph.network.open_nodes_can_circle and found.satisfiable():
                self._budget = MAX_ROUTE_STEPS
                start = packets & sets[state]
                found &= self.graph.at_start(self._along_routes(state, start, (), (), sets, goal, every_choice))
            yield entrance, found

    def _along_routes(
        self, state: State, wanted: Set, trail: Trail, stack: tuple[object, ...], sets: Sets, goal: Goal, every: bool
    ) -> Set:
        """Those of `wanted` that reach the goal by a route. It stops at the first routes that settle them all."""
        graph, visit = self.graph, (state, wanted, trail)
        self._budget -= 1
        graph.settings.deadline.check()
        if self._budget < 0:
            raise Undecided(_TOO_MANY_ROUTES)
        if visit in stack:
            return self._nothing
        parts: list[Set] = []
        found = self._nothing
        for move in self._nearest_first(state, sets):
            step, _, target = move
            onward = {}
            if target in sets and (ahead := graph.after(step, wanted & ~found) & sets[target]).satisfiable():
                further = extend_trail(graph.network, trail, state.node, target.node, step.redirects)
                if further is not None and self.can_end(target, further, sets, goal):
                    onward[target] = self._along_routes(target, ahead, further, (*stack, visit), sets, goal, every)
            parts.append(self._taking(move, goal, onward))
            if parts[-1].satisfiable():
                reached = graph.sets.exists(parts[-1], step.oracles)
                found = wanted & (self._on_every_choice(state, parts) if every else found | reached)
                if found == wanted:
                    break
        return found

    def can_end(self, start: State, trail: Trail, sets: Sets, goal: Goal) -> bool:
        """False where a route through open nodes has cut itself off from the goal. Searching on would take for ever."""
        network, pending, seen = self.graph.network, [start], {start}
        barred = set(trail) if network.open_nodes_can_circle else set()
        while pending:
            state = pending.pop()
            if not barred or network.devices[state.node].has_table:
                return True
            turns = network.topology.nodes[state.node].kind == "middlebox"
            for move in reversed(self._nearest_first(state, sets)):
                if move.step.redirects or goal(move) is not None:
                    return True
                if (target := move.target) in sets and target not in seen and (turns or target.node not in barred):
                    seen.add(target)
                    pending.append(target)
        return False

    def _nearest_first(self, state: State, sets: Sets) -> list[Move]:
        """The state's moves. Sets are made nearest the goal first, so their order gives the shortest ways."""
        if self._sorted[0] is not sets:
            ranks = {None: -1} | {each: index for index, each in enumerate(sets)}
            moves = {each: sorted(its, key=lambda m: ranks.get(m.target, 0)) for each, its in self.moves.items()}
            self._sorted = sets, moves
        return self._sorted[1].get(state, [])

    def leads_into(self, sets: Sets, sent: Position, tags: Point) -> Callable[[Position], bool]:
        """A guide for the tracer: whether a concrete packet is still within the sets."""
        twins = {**self.graph.twins_of(sent.packet), **tags}

        def within(position: Position) -> bool:
            seen = watch(self.monitor, position.visits)
            state = State(position.place.node, seen if seen is None else self.monitor.arrive(seen, position.place))
            return state in sets and self.graph.sets.contains(sets[state], {**position.packet, **twins})

        return within


class Outlined(Reach):
    """Takes the packets that can arrive from the network's outline, rather than following them itself."""

    def __init__(self, graph: Graph, starts: Iterable[tuple[Entrance, Set]], outline: Reach) -> None:
        self._outline = outline
        super().__init__(graph, starts)

    def _explore(self, bounds: Set | None) -> None:
        self.present = self._outline.present
        for state, packets in self.present.items():
            self._add_moves(state, packets)


class _Worklist:
    """First in, first out, and nothing twice at once."""

    def __init__(self, states: Iterable[State], graph: Graph) -> None:
        self._queue, self._check = deque(states), graph.settings.deadline.check
        self._waiting = set(self._queue)

    def add(self, state: State) -> None:
        if state not in self._waiting:
            self._waiting.add(state)
            self._queue.append(state)

    def extend(self, states: Iterable[State]) -> None:
        for state in states:
            self.add(state)

    def __iter__(self) -> Iterator[State]:
        while self._queue:
            self._check()
            state = self._queue.popleft()
            self._waiting.remove(state)
            yield state
