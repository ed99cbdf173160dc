"""Runs all packets through one device at once. This mirrors `model.evaluate`, on sets.

Whatever is not determined by the packet, such as an equal-cost choice, a NAT pool or a match that is not modelled, is
determined by an *oracle*: one more variable, which lives for this one pass through the device.
"""

from collections.abc import Hashable, Iterable
from functools import lru_cache, reduce
from operator import or_
from typing import Literal, NamedTuple

from ppl_compiler.encodings.lookup import Division, Lookups
from ppl_compiler.model import actions as a
from ppl_compiler.model.actions import Action, Outcome, Program
from ppl_compiler.model.evaluate import ENDLESS_CALLS, MISSING_PORT, Box, recurses_too_deep
from ppl_compiler.model.fields import FIELDS, IN_PORT, IS_IP, OUT_PORT, TTL
from ppl_compiler.model.survey import EXPIRING, Survey
from ppl_compiler.model.tables import Rule, Table
from ppl_compiler.model.values import port_value
from ppl_solvers.budget import NEVER, Deadline, Undecided
from ppl_solvers.formula import FALSE, TRUE, Formula, Var, all_of, between, equals, negate, within
from ppl_solvers.sets import Set, Sets, union
from ppl_solvers.terms import Rewrite, Term, decrement, splice

MAX_LOOKUPS, LOOKUPS_PER_RULE = 50_000, 10
"""How often one device may enter a table with another history of rewrites. Each rule adds to that."""
_TRAVELLING = frozenset(var for var, field in FIELDS.items() if field.travels)


class Fate(NamedTuple):
    """What becomes of one copy, as in `evaluate.Exit`. The rewrite holds the fields that the next device sees."""

    outcome: Outcome
    rewrite: Rewrite
    port: str | None = None
    next_hop: tuple[int, int] | None = None
    reason: str = ""
    rule: Rule | None = None
    """The last rule that matched, where rules are told apart."""


class Summary(NamedTuple):
    fates: dict[Fate, Set]
    """The incoming packets, with the oracles' values, that have a copy with each fate."""
    oracles: frozenset[Var]
    impossible: Set
    """The oracles' values that stand for nothing, such as an address outside the pool."""
    hits: dict[Rule, Set]
    """Where rules are told apart, the incoming packets that each one matches. Routes are not listed."""


class _State(NamedTuple):
    rewrite: Rewrite
    status: Literal["going", "return", "accept", "ended"] = "going"
    sent: bool = False
    missed: bool = False
    rule: Rule | None = None

    def value(self, var: Var) -> Term:
        return next((term for field, term in self.rewrite if field == var), var)

    def set(self, var: Var, term: Term) -> "_State":
        others = [pair for pair in self.rewrite if pair[0] != var]
        return self._replace(rewrite=frozenset(others if term == var else [*others, (var, term)]))


_States = dict[_State, Set]


class Executor:
    def __init__(self, sets: Sets, survey: Survey, by_rule: bool = False, deadline: Deadline = NEVER) -> None:
        self._sets, self._survey, self._by_rule, self._deadline = sets, survey, by_rule, deadline
        self._lookups = Lookups(sets, survey, by_rule, deadline)
        self._summaries: dict[Hashable, Summary] = {}
        self._counts_ttl = TTL in survey.written
        self._blank = frozenset((var, 0) for var in survey.scratch)

    def summarise(self, box: Box, packets: Set | None = None) -> Summary:
        """What the device does with these packets; all of them by default."""
        key = box.ingress, box.ports, tuple(box.egress.items()), box.local, packets  # most hosts are alike
        if key not in self._summaries:
            self._summaries[key] = self._summarise(box, packets)
        return self._summaries[key]

    def _summarise(self, box: Box, packets: Set | None) -> Summary:
        self._box, self._asked, self._impossible = box, 0, self._sets.nothing
        self._oracles: set[Var] = set()
        self._budget, self._entered = MAX_LOOKUPS, set[Table]()
        self._fates: dict[Fate, Set] = {}
        self._hits: dict[Rule, Set] = {}
        self._leaving: dict[tuple[str, tuple[int, int] | None], _States] = {}
        self._stack: list[tuple[Table, frozenset[tuple[_State, Set]]]] = []
        start = {_State(self._blank): self._sets.everything if packets is None else packets}
        for state, guard in self._program(box.ingress, start).items():
            if not state.sent:
                outcome: Outcome = "delivered" if box.ports is None else "black-hole" if state.missed else "dropped"
                self._exit({state: guard}, outcome)
        self._send_all()
        for endless in [guard for fate, guard in self._fates.items() if fate.reason == ENDLESS_CALLS]:
            self._fates = {
                f: guard if f.reason == ENDLESS_CALLS else guard & ~endless for f, guard in self._fates.items()
            }
        return Summary(self._fates, frozenset(self._oracles), self._impossible, self._hits)

    def _program(self, program: Program, states: _States) -> _States:
        """Runs on the states that are going, and keeps the others."""
        stopped: _States = {}
        for action in program:
            if halting := [item for item in states.items() if item[0].status != "going"]:
                _merge(stopped, halting)
                states = {state: guard for state, guard in states.items() if state.status == "going"}
            if not states:
                break
            states = self._action(action, states)
        return _merge(stopped, states.items())

    def _action(self, action: Action, states: _States) -> _States:
        match action:
            case a.Output():
                return self._output(action, states)
            case a.Set(field, value, mask):
                return _each(states, (s.set(field, splice(s.value(field), field.width, mask, value)) for s in states))
            case a.Copy(source, target, source_offset, target_offset, width):
                mask, shift = (1 << (width or target.width)) - 1 << target_offset, target_offset - source_offset
                terms = {s: splice(s.value(target), target.width, mask, s.value(source), shift) for s in states}
                return _each(states, (state.set(target, term) for state, term in terms.items()))
            case a.Pick(field, ranges):
                oracle = self._oracle(field)
                possible = self._sets.of(within(oracle, ranges))
                for guard in states.values():
                    self._impossible |= guard & ~possible
                return _merge({}, ((state.set(field, oracle), guard & possible) for state, guard in states.items()))
            case a.DecrementTtl(expired) if self._counts_ttl:
                ip, others = self._split(states, IS_IP)
                expiring, living = self._split(ip, EXPIRING)
                _merge(others, ((s.set(TTL, decrement(s.value(TTL))), guard) for s, guard in living.items()))
                return _merge(others, self._program(expired, expiring).items())
            case a.If(condition, then, otherwise):
                yes, no = self._split(states, condition)
                return self._branches([(then, yes), (otherwise, no)])
            case a.Choose(branches):
                return self._choose(branches, states)
            case a.Clone(program):
                return _merge({}, (end for item in states.items() for end in self._aside(program, *item).items()))
            case a.Call(table, stage):
                ends = self._table(table, states)
                return _resumed(ends, "accept") if stage else ends
            case a.End(outcome, reason):
                ends = self._program(self._box.local if outcome == "delivered" else (), states)
                ended = {state: ends.pop(state) for state in list(ends) if state.status == "ended"}
                ends = self._exit(ends, outcome, reason=reason)
                return _merge(ended, ((state._replace(status="ended"), guard) for state, guard in ends.items()))
            case a.Signal("controller"):
                return self._exit(states, "controller")
            case a.Signal("no entry"):
                return _each(states, (state._replace(missed=True) for state in states))
            case a.Signal():
                return _each(states, (s._replace(status="accept" if action == a.ACCEPT else "return") for s in states))
        return states

    def _branches(self, branches: Iterable[tuple[Program, _States]]) -> _States:
        """Runs programs on disjoint packets, which can therefore share their oracles."""
        first = last = self._asked
        ends: _States = {}
        for program, states in branches:
            self._asked = first
            _merge(ends, self._program(program, states).items())
            last = max(last, self._asked)
        self._asked = last
        self._spend(0, ends)
        return ends

    def _spend(self, lookups: int, states: _States) -> None:
        self._budget -= lookups
        if self._budget < len(states):
            raise Undecided("packets have too many ways through the tables of one device")

    def _choose(self, branches: tuple[Program, ...], states: _States) -> _States:
        count = len(branches)
        self._asked += 1
        self._oracles.add(oracle := self._sets.free(*self._survey.choice(self._asked)))
        chosen = [self._sets.of(between(oracle, i, i if i < count - 1 else oracle.top)) for i in range(count)]
        return self._branches(
            (branch, {state: guard & choice for state, guard in states.items()})
            for branch, choice in zip(branches, chosen, strict=True)
        )

    def _oracle(self, like: Var) -> Var:
        self._asked += 1
        oracle = self._sets.twin(like, f"oracle {self._asked} for")
        self._oracles.add(oracle)
        return oracle

    def _sort(self, division: Division, states: _States) -> dict[int, _States]:
        """The states of each case that has any, by its index."""
        answers = frozenset((doubt, self._oracle(self._sets.free("doubt", 1))) for doubt in division.doubts)
        cases: dict[int, _States] = {}
        for state, guard in states.items():
            for index, packets in division.split(guard, state.rewrite, answers):
                cases.setdefault(index, {})[state] = packets
        return cases

    def _split(self, states: _States, condition: Formula) -> tuple[_States, _States]:
        cases = self._sort(self._lookups.condition(condition), states)
        return cases.get(0, {}), cases.get(1, {})

    def _aside(self, program: Program, state: _State, guard: Set) -> _States:
        ends = self._program(program, {state: guard})
        return _each(ends, (state._replace(sent=end.sent, missed=end.missed) for end in ends))

    def _exit(
        self,
        states: _States,
        outcome: Outcome,
        port: str | None = None,
        hop: tuple[int, int] | None = None,
        reason: str = "",
    ) -> _States:
        for state, guard in states.items():
            rewrite = frozenset(pair for pair in state.rewrite if pair[0] in _TRAVELLING)
            fate = Fate(outcome, rewrite, port, hop, reason, state.rule)
            self._fates[fate] = self._fates[fate] | guard if fate in self._fates else guard
        return _sent(states)

    def _output(self, output: a.Output, states: _States) -> _States:
        for port in [output.port] if isinstance(output.port, str) else self._box.ports or ():
            leaving, staying = self._split(states, _may_leave(output, port))
            _merge(self._leaving.setdefault((port, output.next_hop), {}), leaving.items())
            states = _merge(_sent(leaving), staying.items())
        return states

    def _send_all(self) -> None:
        """Ports that get no copies of one packet can share their oracles."""
        first = last = self._asked
        asking = self._sets.nothing
        for (port, next_hop), states in self._leaving.items():
            packets = union(list(states.values()), self._sets.nothing) if last > first else None
            self._asked = start = last if packets is not None and (packets & asking).satisfiable() else first
            self._send(port, next_hop, states)
            if self._asked > start:
                asking |= union(list(states.values()), self._sets.nothing)
            last = max(last, self._asked)

    def _send(self, port: str, next_hop: tuple[int, int] | None, states: _States) -> None:
        """Runs once for all that leaves by a port, as nothing that happens to a copy there affects the rest."""
        if port not in (self._box.ports or ()):
            self._exit(states, "black-hole", port, reason=MISSING_PORT)
            return
        if egress := self._box.egress.get(port):
            ends = self._program(egress, _each(states, (state.set(OUT_PORT, port_value(port)) for state in states)))
            states = {state: guard for state, guard in ends.items() if state.status != "ended"}
        self._exit(states, "delivered", port, next_hop)

    def _table(self, table: Table, states: _States) -> _States:
        self._deadline.check()
        if table not in self._entered:
            self._entered.add(table)
            self._budget += LOOKUPS_PER_RULE * table.size
        self._spend(len(states), states)
        visit = (table, frozenset(states.items()))
        if visit in self._stack or recurses_too_deep([called for called, _ in self._stack]):
            return self._action(a.End("loop", ENDLESS_CALLS), states)
        self._stack.append(visit)
        ends: _States = {}
        for division in self._lookups.of(table):
            if not states:
                break
            matched, states = self._divide(division, states)
            for state, guard in matched.items():
                _merge(states if state.status == "going" and table.kind != "priority" else ends, [(state, guard)])
        if table.kind != "priority":
            _merge(states, [(s._replace(status="going"), ends.pop(s)) for s in list(ends) if s.status == "return"])
        _merge(ends, self._program(table.default, states).items())
        self._stack.pop()
        return _resumed(ends, "return")

    def _divide(self, division: Division, states: _States) -> tuple[_States, _States]:
        branches, rest = [], _States()
        for index, matching in sorted(self._sort(division, states).items()):
            if (case := division.cases[index]) is None:
                rest = matching
                continue
            shown = case.rule if self._by_rule else None
            if case.rule is None or case.rule.id:
                matching = _each(matching, (_State(s.rewrite, s.status, s.sent, False, shown) for s in matching))
                if shown:
                    self._hits[shown] = reduce(or_, matching.values(), self._hits.get(shown, self._sets.nothing))
            branches.append((case.actions, matching))
        return self._branches(branches), rest


@lru_cache(4096)
def _may_leave(output: a.Output, port: str) -> Formula:
    if port in output.but:
        return FALSE
    value = port_value(port)
    elsewhere = TRUE if output.back else negate(equals(IN_PORT, value))
    if isinstance(output.port, Var):
        return all_of(elsewhere, equals(output.port, value)) if value <= output.port.top else FALSE
    return elsewhere


def _merge(states: _States, more: Iterable[tuple[_State, Set]]) -> _States:
    for state, guard in more:
        if guard.satisfiable() and (known := states.setdefault(state, guard)) is not guard:
            states[state] = known | guard
    return states


def _each(states: _States, changed: Iterable[_State]) -> _States:
    return _merge({}, zip(changed, states.values(), strict=True))


def _sent(states: _States) -> _States:
    return _each(states, (_State(s.rewrite, s.status, True, s.missed, s.rule) for s in states))


def _resumed(states: _States, status: str) -> _States:
    return _each(states, (state._replace(status="going") if state.status == status else state for state in states))
