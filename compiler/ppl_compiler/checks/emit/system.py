"""A network as a transition system, which is written as Horn clauses or unrolled into one formula.

No step is left out because no packet gets to it: that is for the other solver to find.
"""

from functools import cached_property
from itertools import count
from typing import cast

from ppl_compiler.encodings.graph import Step
from ppl_compiler.encodings.reach import Goal, Reach, Sets, State
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import FALSE, TRUE, Formula, Var, all_of, any_of, equals
from ppl_solvers.sets import Set
from ppl_solvers.smtlib import Clause, Horn
from ppl_solvers.solved import SolvedSets
from ppl_solvers.terms import Less, Rewrite

MAX_STATES = 20_000
_SPARE_HOPS = 6
"""Where our sets settle at once, the unrolling still goes this far, or once through every node."""
_Formulas = dict[State, Formula]


class Unpruned(Reach):
    def _explore(self, bounds: Set | None) -> None:
        pending = [state for _, state, _ in self.starts if state.seen is not None]
        for state in pending:
            if state not in self.moves:
                self.moves[state] = [m for step in self.graph.steps(state.node) if (m := self._move(state, step))]
                pending += (move.target for move in self.moves[state] if move.target)
                if len(self.moves) > MAX_STATES:
                    raise Undecided(f"a question has over {MAX_STATES:,} states, which is too many to write")


class System:
    """With `looping`, the TTL is left aside, and going on for ever among devices with tables is a goal too."""

    def __init__(self, reach: Unpruned, goal: Goal, looping: bool = False) -> None:
        self._reach, self._graph, self._ageing = reach, reach.graph, not looping
        self._sets = cast(SolvedSets, reach.graph.sets)
        self._ends = {
            state: [(m.step, self._graph.taking(m.step, then)) for m in moves if (then := goal(m)) is not None]
            for state, moves in reach.moves.items()
        }
        self._onward = {state: [(m.step, m.target) for m in moves if m.target] for state, moves in reach.moves.items()}
        devices = self._graph.network.devices
        self._circling = [state for state in reach.moves if looping and devices[state.node].has_table]
        self._pool: dict[Formula, Formula] = {}

    @cached_property
    def _fixpoint(self) -> tuple[Sets, int, int]:
        """The packets that may get to the goal; the hops that tell those that circle; and the hops to the goal."""
        graph = self._graph
        seeds = {
            state: graph.union(self._sets.exists(packets, step.oracles) for step, packets in ends)
            for state, ends in self._ends.items()
        }
        endless, turns = self._settle(dict.fromkeys(self._circling, self._sets.everything), {})
        seeds |= {state: seeds[state] | packets for state, packets in endless.items()}
        sets, hops = self._settle(seeds, seeds)
        return sets, turns, hops

    def _settle(self, sets: Sets, seeds: Sets) -> tuple[Sets, int]:
        graph = self._graph
        for hops in count():
            graph.settings.deadline.check()
            further = {
                state: seeds.get(state, self._sets.nothing)
                | graph.union(graph.before(s, sets[to], self._ageing) for s, to in self._onward[state] if to in sets)
                for state in sets
            }
            if further == sets:
                return sets, hops
            sets = further
        raise AssertionError

    @property
    def some_arrive(self) -> bool:
        return any(packets.satisfiable() for _, packets in self._reach.sent(self._fixpoint[0]))

    @property
    def some_fail(self) -> bool:
        arriving = self._reach.sent(self._fixpoint[0])
        return any(
            (sent & ~met).satisfiable() for (*_, sent), (_, met) in zip(self._reach.starts, arriving, strict=True)
        )

    @property
    def has_choices(self) -> bool:
        steps = (move.step for moves in self._reach.moves.values() for move in moves)
        return any(step.oracles for step in steps)

    def unrolled(self) -> list[tuple[Formula, Formula]]:
        """For each start, the packets that are sent and those that may get to the goal."""
        (_, turns, hops), spare = self._fixpoint, min(len({state.node for state in self._onward}), _SPARE_HOPS)
        seeds = {
            state: any_of(*(self._chosen(step, self._sets.formula(packets), "at the end") for step, packets in ends))
            for state, ends in self._ends.items()
        }
        endless = self._unroll(dict.fromkeys(self._circling, TRUE), {}, max(turns, spare), "turn")
        seeds |= {state: any_of(seeds[state], formula) for state, formula in endless.items()}
        reaching = self._unroll(seeds, seeds, max(hops, spare), "hop")
        return [
            (self._sets.formula(packets), self._sets.substitute(reaching.get(state, FALSE), self._as_sent))
            for _, state, packets in self._reach.starts
        ]

    def _unroll(self, formulas: _Formulas, seeds: _Formulas, hops: int, name: str) -> _Formulas:
        for hop in range(hops):
            self._graph.settings.deadline.check()
            further = {}
            for state in formulas:
                onward = ((step, formulas[to]) for step, to in self._onward[state] if to in formulas)
                ways = (self._chosen(step, self._taking(step, then), f"at {name} -{hop}") for step, then in onward)
                further[state] = self._pooled(any_of(seeds.get(state, FALSE), *ways))
            formulas = further
        return formulas

    def _taking(self, step: Step, then: Formula) -> Formula:
        arrived = self._sets.substitute(self._sets.substitute(then, step.arrival), self._rewrite(step))
        return self._pooled(all_of(self._sets.formula(step.guard), arrived))

    def _chosen(self, step: Step, formula: Formula, when: str) -> Formula:
        """A device chooses anew on each visit."""
        renaming = frozenset((var, Var(f"{var.name} {when}", var.width)) for var in step.oracles)
        return self._sets.substitute(formula, renaming)

    def _pooled(self, formula: Formula) -> Formula:
        return self._pool.setdefault(formula, formula)

    def _rewrite(self, step: Step) -> Rewrite:
        return frozenset(pair for pair in step.fate.rewrite if self._ageing or not isinstance(pair[1], Less))

    @property
    def _as_sent(self) -> Rewrite:
        return frozenset((twin, var) for var, twin in self._graph.sent_twins.items())

    def horn(self) -> Horn:
        """For a loop, the packet may note its place and header at any point, and must then meet them again."""
        formula, circling = self._sets.formula, set(self._circling)
        numbers = {state: number for number, state in enumerate(self._onward)}
        names = {state: f"at {state.node} ({number})" for state, number in numbers.items()}
        clauses = [
            Clause(None, names[state], formula(packets), self._as_sent, name=f"sent at {entrance.place}")
            for entrance, state, packets in self._reach.starts
            if state in names
        ]
        again = []
        for state, name in names.items():
            clauses += (Clause(name, None, formula(packets)) for _, packets in self._ends[state])
            for step, target in self._onward[state]:
                rewrite = frozenset((dict(self._rewrite(step)) | dict(step.arrival)).items())
                clauses.append(clause := Clause(name, names[target], formula(step.guard), rewrite))
                if state in circling and target in circling:
                    again.append((state, clause))
        oracles = frozenset().union(*(move.step.oracles for moves in self._reach.moves.values() for move in moves))
        changing = {var for _, clause in again for var, _ in clause.rewrite}
        noted = tuple((Var(f"noted {var.name}", var.width), var) for var in sorted(changing))
        place = Var("noted place", len(names).bit_length())
        for state, clause in again:
            clause = clause._replace(head=f"later {clause.head}")
            clauses.append(clause._replace(rewrite=clause.rewrite | {*noted, (place, numbers[state])}))
            clauses.append(clause._replace(body=f"later {clause.body}"))
        clauses += (Clause(f"later {names[s]}", None, equals(place, numbers[s]), same=noted) for s in self._circling)
        return Horn(clauses, oracles)
