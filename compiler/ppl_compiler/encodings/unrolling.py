"""Unrolls a program, with all the chains that it calls, into one row of steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from math import prod
from typing import NamedTuple, TypeAlias

from ppl_compiler.encodings.steps import (
    ACCEPTS,
    DENIES,
    FOREVER,
    Scope,
    Step,
    Version,
    Write,
    decision_of,
    target,
    written_bits,
)
from ppl_compiler.model import actions as a
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Action, Program
from ppl_compiler.model.tables import Rule, Table
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import (
    TRUE,
    Atom,
    Formula,
    In,
    Maybe,
    Var,
    all_of,
    between,
    conjuncts,
    equals,
    flag,
    negate,
    rewrite,
    variables,
    within,
)
from ppl_solvers.overlap import bounds
from ppl_solvers.ranges import Ranges, intersect

MAX_STEPS = 3_000_000
MAX_DEPTH = 128

Ask: TypeAlias = Callable[[str, Rule | None], Formula]
"""Gives the formula that stands for one asking of something that is not modelled."""


class _Place(NamedTuple):
    guard: Formula
    rule: Rule | None
    table: Table | None
    chain: Scope
    stage: Scope
    depth: int = 0


class Unrolling:
    """`label` keeps the variables of two unrollings apart."""

    def __init__(self, label: str = "", ask: Ask | None = None) -> None:
        self.steps: list[Step] = []
        self.versions: list[Version] = []
        self.limits: list[Formula] = []
        """The ranges of the variables that stand for choices."""
        self.picked: dict[Var, Var] = {}
        """The field that each such variable is picked for."""
        self.pool: dict[Formula, Formula] = {}
        """One object for each derived formula, as comparing copies that share parts takes exponential time."""
        self._label, self._shares_picks = label, ask is not None
        self._ask = ask or (lambda text, _: flag(self._fresh(text)))
        self._count = 0
        self._current: dict[Var, Var] = {}
        self._unseen: dict[Var, list[Step]] = {}
        self._unread_picks: dict[Var, dict[Ranges, Var]] = {}
        self._plain: set[Var] = set(f.FIELDS)
        """The fields that still have the value that they came with."""
        self._unrolled: set[Table] = set()
        self._shapes: dict[int, tuple[Program, Program | None, bool]] = {}

    def program(self, program: Program) -> Unrolling:
        if _size(program, {}) > MAX_STEPS:
            raise Undecided(f"the chains unroll to over {MAX_STEPS:,} rules")
        whole = Scope()
        self._run(program, _Place(TRUE, None, None, whole, whole))
        self._end_stage(_Place(TRUE, None, None, whole, whole))
        return self

    def alone(self, table: Table) -> Unrolling:
        """A table of flows by itself. Registers may hold anything, and each list of actions is a decision."""
        rank, decisions = 0, dict[Program, Program]()
        self._plain = _Everything()
        by_identity = {id(rule.actions): rule.actions for rule in table.rules}
        shared = {key: decisions.setdefault(actions, actions) for key, actions in by_identity.items()}
        for position, rule in enumerate(table.rules):
            if table.kind != "priority" or rule.priority != table.rules[rank].priority:
                rank = position
            plain = all(type(part) is In for part in conjuncts(rule.match))
            step = Step(position, rule.match if plain else self.test(rule.match, rule), rule, table, _NOWHERE)
            step.rank, step.until, step.tests, step.decision = rank, FOREVER, True, shared[id(rule.actions)]
            self.steps.append(step)
        default = self._step(_Place(TRUE, None, table, _NOWHERE, _NOWHERE))
        default.until, default.decision = FOREVER, table.default
        return self

    def test(self, formula: Formula, rule: Rule | None = None) -> Formula:
        """The formula as it reads at the end of the row so far."""
        plain = self._plain
        for part in conjuncts(formula):
            if type(part) is not In or part.var not in plain:
                break
        else:
            return formula

        def current(atom: Atom, _: bool) -> Formula:
            if isinstance(atom, Maybe):
                return self._ask(atom.text, rule)
            return atom if atom.var in plain else type(atom)(self.read(atom.var), *atom[1:])

        return all_of(*[current(p, True) if type(p) is In else rewrite(p, current) for p in conjuncts(formula)])

    def read(self, field: Var) -> Var:
        if field in self._plain:
            return field
        self._unread_picks.pop(field, None)
        if field in self._unseen or field not in self._current:
            for bits, writes in _runs(self._unseen.pop(field, [])) or [(0, [])]:
                previous = self._current.get(field, field if field in f.FIELDS else None)
                var = self._current[field] = Var(self._fresh(field.name), field.width)
                self.versions.append(Version(var, field, previous, writes, bits, len(self.steps)))
        return self._current[field]

    def _pick(self, field: Var, ranges: Ranges) -> Var:
        """Between two reads only the last pick shows, so they can be one variable."""
        unread = self._unread_picks.setdefault(field, {})
        if ranges not in unread:
            name = f"{field.name} from {ranges}"
            pick = unread[ranges] = Var(name if self._shares_picks else self._fresh(name), field.width)
            self.picked[pick] = field
            self.limits.append(within(pick, ranges))
        return unread[ranges]

    def _fresh(self, name: str) -> str:
        self._count += 1
        return f"{name}@{self._label}{self._count}"

    def _step(self, place: _Place) -> Step:
        step = Step(len(self.steps), place.guard, place.rule, place.table, place.stage)
        self.steps.append(step)
        return step

    def _shape(self, program: Program) -> tuple[Program, Program | None, bool]:
        """The program, its decision, and whether nothing in it can see its own writes."""
        if id(program) not in self._shapes:
            written: set[Var] = set()
            blind = True
            for action in a.flatten(program):
                match action:
                    case a.If(condition):
                        blind &= written.isdisjoint(variables(condition))
                    case a.Set(field) | a.Pick(field):
                        written.add(field)
                    case _:
                        blind &= action is program[-1]
            self._shapes[id(program)] = program, decision_of(program), blind
        return self._shapes[id(program)]

    def _run(self, program: Program, place: _Place, leaving: Scope | None = None) -> None:
        if program and self._shape(program)[2]:
            leaving = place.stage if program[-1] == a.ACCEPT else place.chain if program[-1] == a.RETURN else leaving
        for action in program:
            self._act(action, place, leaving)

    def _act(self, action: Action, place: _Place, leaving: Scope | None) -> None:
        match action:
            case a.Signal("accept") | a.End("delivered"):
                step = self._step(place)
                step.decision = (place.rule and self._shape(place.rule.actions)[1]) or ACCEPTS
                if isinstance(action, a.End):
                    step.until = FOREVER
                else:
                    place.stage.exits.append(step)
            case a.Signal("return"):
                place.chain.exits.append(self._step(place))
            case a.End("unknown"):
                # It may let the packet go on, with other marks.
                self._step(place).decision = (action,)
                if not self._shares_picks:
                    self._run(_ANY_MARKS, place)
            case a.End():
                step = self._step(place)
                step.decision, step.until = DENIES, FOREVER
            case a.Call(table, stage):
                self._call(table, place._replace(stage=Scope()) if stage else place, stage)
            case a.If(condition, then, otherwise):
                test = self.test(condition, place.rule)
                self._run(then, place._replace(guard=all_of(place.guard, test)), leaving)
                self._run(otherwise, place._replace(guard=all_of(place.guard, negate(test))), leaving)
            case a.Choose(branches):
                name = f"choice of {len(branches)}"
                choice = Var(name if self._shares_picks else self._fresh(name), len(branches).bit_length())
                self.limits.append(between(choice, 0, len(branches) - 1))
                for index, branch in enumerate(branches):
                    self._run(branch, place._replace(guard=all_of(place.guard, equals(choice, index))), leaving)
            case a.Pick(field, ranges):
                self._write(a.Copy(self._pick(field, ranges), field), place, leaving)
            case a.Copy():
                copy = a.Copy(
                    self.read(action.source), action.target, action.source_offset, action.target_offset, action.width
                )
                self._write(copy, place, leaving)
            case a.Set():
                self._write(action, place, leaving)
            case a.DecrementTtl(expired):
                self._act(a.If(between(f.TTL, 0, 1), expired), place, None)
                self._write(action, place, None)

    def _write(self, write: Write, place: _Place, leaving: Scope | None) -> None:
        step = self._step(place)
        step.write = write
        if leaving:
            leaving.writes.append(step)
        else:
            self._publish([step])

    def _publish(self, writes: Iterable[Step]) -> None:
        for step in writes:
            assert step.write
            self._plain.discard(target(step.write))
            self._unseen.setdefault(target(step.write), []).append(step)

    def _close(self, scope: Scope) -> None:
        scope.end = len(self.steps)
        for step in scope.exits:
            step.until = scope.end
        self._publish(scope.writes)

    def _end_stage(self, place: _Place) -> None:
        self._act(a.ACCEPT, place._replace(rule=None), None)
        self._close(place.stage)

    def _call(self, table: Table, place: _Place, stage: bool) -> None:
        if place.depth > MAX_DEPTH:
            raise Undecided(f"{table.name} is called more than {MAX_DEPTH} deep")
        body, whole = Scope(), Scope()
        guard, depth = _compact(place.guard), place.depth + 1
        rules = in_order(table)
        if table in self._unrolled:  # each rule has its test, so those that this call cannot fit need no other
            entering = {
                part.var: part.ranges for part in conjuncts(guard) if type(part) is In and part.var in self._plain
            }
            rules = [rule for rule in rules if _fits(rule.match, entering)]
        self._unrolled.add(table)
        for rule in rules:
            match = self.test(rule.match, rule)
            here = _Place(match if guard is TRUE else all_of(guard, match), rule, table, body, place.stage, depth)
            step = self._step(here)
            step.tests = True
            if rule.actions == DENIES:
                step.decision, step.until = DENIES, FOREVER
            elif rule.actions == ACCEPTS:
                step.decision = ACCEPTS
                place.stage.exits.append(step)
            else:
                self._run(rule.actions, here)
                if table.kind == "priority":
                    whole.exits.append(self._step(here))
        self._close(body)
        default = _Place(guard, None, table, whole, place.stage, depth)
        self._run(table.default, default)
        self._close(whole)
        if stage:
            self._end_stage(default)


class _Everything(set[Var]):
    def __contains__(self, _: object) -> bool:
        return True


_NOWHERE = Scope()
_ANY_MARKS: Program = tuple(a.Pick(mark, ((0, mark.top),)) for mark in (f.MARK, f.CT_MARK))


def _runs(writes: list[Step]) -> list[tuple[int, list[Step]]]:
    """The writes in runs within which each undoes those before it, and the bits of each run."""
    runs: list[tuple[int, list[Step]]] = []
    for step in writes:
        assert step.write
        if not runs or runs[-1][0] != written_bits(step.write):
            runs.append((written_bits(step.write), []))
        runs[-1][1].append(step)
    return runs


def _size(program: Program, known: dict[Table, int]) -> int:
    """How many rules and actions it has, with each call replaced by its table."""
    size = 0
    for action in a.flatten(program):
        if isinstance(action, a.Call) and (table := action.table) not in known:
            known[table] = 0
            programs = {id(rule.actions): rule.actions for rule in table.rules}
            uses = Counter([id(rule.actions) for rule in table.rules])
            known[table] = _size(table.default, known) + sum(
                count * max(_size(programs[key], known), 1) for key, count in uses.items()
            )
        size += 1 + known[action.table] if isinstance(action, a.Call) else 1
    return size


def _compact(guard: Formula) -> Formula:
    """With one test for each variable, so that a guard does not grow with the depth of its chain."""
    parts: dict[Var | int, Formula] = {}
    for index, part in enumerate(conjuncts(guard)):
        if type(part) is In and isinstance(known := parts.get(part.var), In):
            parts[part.var] = within(part.var, intersect(known.ranges, part.ranges))
        else:
            parts[part.var if type(part) is In and part.var not in parts else index] = part
    return all_of(*parts.values())


def _fits(match: Formula, entering: dict[Var, Ranges]) -> bool:
    return all(
        intersect(part.ranges, entering[part.var])
        for part in conjuncts(match)
        if type(part) is In and part.var in entering
    )


def in_order(table: Table) -> list[Rule]:
    """A set goes from broad to narrow, so that a narrow rule is the one that repeats, wherever it is listed."""
    rules = table.rules
    if table.kind != "set" or len({rule.actions for rule in rules}) > 1:
        return rules
    return sorted(
        rules,
        key=lambda rule: -prod((high - low + 1) / (var.top + 1) for var, (low, high) in bounds(rule.match).items()),
    )
