"""What the policies ask of firewalls, in terms of atoms: the classes of packets that a checkpoint must tell apart.

Each policy's packets are followed along every route, through NAT and the devices that exist. The headers that they show
at a checkpoint divide all headers there into atoms. An atomic flow is a route with one atom at each checkpoint on it.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

from ppl_compiler.checks.network.analysis import Analysis
from ppl_compiler.checks.network.duties import Restriction
from ppl_compiler.checks.network.monitors import PolicyMonitor
from ppl_compiler.encodings.graph import Step
from ppl_compiler.encodings.reach import Move, Reach, State
from ppl_compiler.model import fields as f
from ppl_compiler.model.network import Entrance
from ppl_compiler.model.policies import Policy
from ppl_compiler.model.topology import Place
from ppl_compiler.model.trace import Trail, extend_trail
from ppl_compiler.model.values import port_value
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import Formula, Var
from ppl_solvers.sets import Set
from ppl_solvers.shelf import Shelf
from ppl_solvers.terms import Rewrite

MAX_STEPS = 1_000_000
"""How many hops the routes of all policies may have together."""
Atom: TypeAlias = tuple[str, int]
"""A checkpoint, and an index into its atoms."""
Flow: TypeAlias = tuple[Atom, ...]
Choices: TypeAlias = frozenset[Flow]
"""At least one of these flows must pass."""


class Route(NamedTuple):
    steps: tuple[Step, ...]
    packets: Set
    """Those that are sent along it and arrive."""


class Routes(NamedTuple):
    """From one entrance."""

    sent: Set
    routes: list[Route]


class AtomicFlows:
    """`fields` are those that a rule can test at each checkpoint. With `forwarded`, firewalls sit where netfilter's
    forward hook does, between the translation of destinations and of sources; otherwise before both.

    Ask for all routes first, as they add to the atoms, and then for their flows.
    """

    def __init__(self, analysis: Analysis, fields: Mapping[str, frozenset[Var]], forwarded: bool) -> None:
        self._analysis, self._graph, self._sets = analysis, analysis.graph, analysis.sets
        self._fields, self._forwarded, self._steps = fields, forwarded, 0
        self._headers: dict[str, dict[Set, None]] = {node: {} for node in fields}
        self._atoms: dict[str, list[Set]] = {}
        self._shelves = cache(lambda node: Shelf(self.atoms(node)))

    def forbidden_routes(self, restriction: Restriction) -> list[Route]:
        network, exemptions, sets = self._analysis.network, restriction.exemptions, self._sets
        monitor = PolicyMonitor(network.topology, network.hosts, restriction.policy, [e.pattern for e in exemptions])

        def unexempt(move: Move) -> Set | None:
            if not monitor.breach(move.seen):
                return None
            exempt = (exemptions[index] for index in monitor.others(move.seen))
            return ~self._graph.union(sets.of(each.packets) for each in exempt if not each.untied)

        entrances = self._analysis.entrances_of(restriction.policy.patterns)
        found = self._search(entrances, restriction.packets, monitor, unexempt)
        return [route for _, routes in found for route in routes]

    def wanted_routes(self, policy: Policy, packets: Formula) -> list[Routes]:
        """For a policy with one pattern."""
        network, (pattern,) = self._analysis.network, policy.patterns
        monitor, last = PolicyMonitor(network.topology, network.hosts, policy), pattern.items[-1]
        ends = [Place(name, last.port) for name in last.names] if last and len(pattern.items) > 1 else []
        entrances = [each for each in self._analysis.entrances_of([pattern]) if [each.place] != ends]
        everything = self._sets.everything
        return self._search(
            entrances, packets, monitor, lambda move: everything if monitor.matches(move.seen) else None
        )

    def _search(
        self, entrances: list[Entrance], packets: Formula, monitor: PolicyMonitor, counts: Callable[[Move], Set | None]
    ) -> list[Routes]:
        """`counts` gives the packets, as sent, that are of interest when a move delivers them."""
        graph, analysis = self._graph, self._analysis
        reach = Reach(graph, analysis.genuine(analysis.starts(self._sets.of(packets), entrances)), monitor)

        def goal(move: Move) -> Set | None:
            return self._sets.everything if move.step.outcome == "delivered" and counts(move) is not None else None

        leading, found = reach.may(reach.seeds(goal)), []
        for _, start, sent in reach.starts:
            found.append(Routes(sent, []))
            pending: list[tuple[State, Set, tuple[Step, ...], Trail]] = [(start, sent, (), ())]
            while pending and start in leading:
                state, here, steps, trail = pending.pop()
                self._spend()
                for move in reach.moves[state]:
                    step, _, target = move
                    if target in leading and not any(step is earlier for earlier in steps):
                        further = extend_trail(graph.network, trail, state.node, target.node, step.redirects)
                        if further is not None and (there := graph.after(step, here) & leading[target]).satisfiable():
                            pending.append((target, there, (*steps, step), further))
                    elif goal(move) is not None and (counted := counts(move)) is not None:
                        found[-1].routes.extend(self._route((*steps, step), sent & counted))
        return found

    def _spend(self) -> None:
        self._steps += 1
        self._analysis.settings.deadline.check()
        if self._steps > MAX_STEPS:
            raise Undecided("there are too many routes to follow; give the nodes without tables their routes")

    def _route(self, steps: tuple[Step, ...], sent: Set) -> Iterator[Route]:
        """Narrows each step to the packets that go all the way, and notes the headers that checkpoints see."""
        narrowed, then = [], self._sets.everything
        for step in reversed(steps):
            narrowed.append(step._replace(guard=self._graph.taking(step, then)))
            then = self._sets.exists(narrowed[-1].guard, step.oracles)
        if (packets := sent & then).satisfiable():
            yield Route(tuple(reversed(narrowed)), packets)
            for step in reversed(narrowed):
                if self._is_filtered(step):
                    self._headers[step.node][self._shown(step, packets)] = None
                packets = self._graph.after(step, packets)

    def _is_filtered(self, step: Step) -> bool:
        return step.node in self._fields and (step.fate.port is not None or not self._forwarded)

    def _view(self, step: Step) -> Rewrite:
        """What the node has done to a packet by the time that its firewall sees it."""
        if not self._forwarded:
            return frozenset()
        fields, done = self._fields[step.node], dict(step.fate.rewrite)
        if f.OUT_PORT in fields:
            done[f.OUT_PORT] = port_value(str(step.fate.port))
        later = () if f.PROTOCOL in done else (f.SRC_IP, f.SRC_IP6, f.SRC_PORT)  # a tunnel is entered before routing
        return frozenset(item for item in done.items() if item[0] in fields and item[0] not in later)

    def _shown(self, step: Step, packets: Set) -> Set:
        header = self._sets.after(packets & step.guard, self._view(step), step.oracles)
        return self._sets.exists(header, frozenset(self._sets.variables - self._fields[step.node]))

    def atoms(self, node: str) -> list[Set]:
        if node not in self._atoms:
            atoms: list[Set] = []
            covered = self._sets.nothing
            for header in self._headers[node]:
                self._analysis.settings.deadline.check()
                if (header & covered).satisfiable():
                    atoms = [part for atom in atoms for part in (atom & header, atom & ~header) if part.satisfiable()]
                if (fresh := header & ~covered).satisfiable():
                    atoms.append(fresh)
                    covered |= header
            self._atoms[node] = atoms
        return self._atoms[node]

    def _split(self, step: Step, packets: Set) -> Iterator[tuple[Flow, Step]]:
        """The step, narrowed to each atom that the packets show in it."""
        if not self._is_filtered(step):
            yield (), step
            return
        shown, view = self._shown(step, packets), self._view(step)
        atoms = self.atoms(step.node)
        for index, _ in self._shelves(step.node).meeting(shown):
            yield ((step.node, index),), step._replace(guard=step.guard & self._sets.before(atoms[index], view))

    def flows(self, route: Route) -> list[Flow]:
        parts: list[tuple[Flow, Set]] = [((), route.packets)]
        for step in route.steps:
            self._spend()
            parts = [
                (flow + atom, self._graph.after(narrowed, packets))
                for flow, packets in parts
                for atom, narrowed in self._split(step, packets)
            ]
        return [flow for flow, _ in parts]

    def needs(self, packets: Set, routes: Sequence[Sequence[Step]]) -> dict[Choices, Set]:
        """What it takes for every packet to arrive by some route, on every choice that devices make.

        The routes start at one node. A packet is in several of the sets where a choice decides what it needs.
        """
        onward: dict[object, list[Sequence[Step]]] = {}
        for steps in routes:
            onward.setdefault((steps[0].fate, steps[0].wire), []).append(steps)
        summary = self._graph.summaries[routes[0][0].node] if routes else None
        needs: dict[Choices, Set] = {frozenset(): packets & ~summary.impossible if summary else packets}
        for alike in onward.values():
            self._spend()
            step = alike[0][0]._replace(guard=self._graph.union(steps[0].guard for steps in alike))
            copy: list[tuple[Choices, Set]] = []
            for atom, part in self._split(step, packets):
                there = self._graph.after(part, packets)
                later = self.needs(there, [steps[1:] for steps in alike]) if step.wire else {frozenset({()}): there}
                for choices, some in later.items():
                    taking = self._graph.taking(part, some) if step.wire else part.guard
                    copy.append((frozenset(atom + flow for flow in choices), taking))
            copy.append((frozenset(), ~self._graph.union(taking for _, taking in copy)))
            needs = gathered((a | b, one & other) for a, one in needs.items() for b, other in copy)
        return {
            choices: self._sets.exists(some, summary.oracles) if summary else some for choices, some in needs.items()
        }


def gathered(parts: Iterator[tuple[Choices, Set]]) -> dict[Choices, Set]:
    gathered: dict[Choices, Set] = {}
    for choices, packets in parts:
        if packets.satisfiable():
            gathered[choices] = gathered[choices] | packets if choices in gathered else packets
    return gathered
