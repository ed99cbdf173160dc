"""Divides all packets by what one table does with them."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from ppl_compiler.model import actions as a
from ppl_compiler.model.actions import Program
from ppl_compiler.model.survey import Survey
from ppl_compiler.model.tables import Rule, Table
from ppl_solvers.budget import NEVER, Deadline
from ppl_solvers.formula import Atom, Formula, Maybe, Var, atoms, equals, rewrite, variables
from ppl_solvers.sets import Set, Sets, union
from ppl_solvers.shelf import Shelf
from ppl_solvers.terms import Rewrite


class Case(NamedTuple):
    actions: Program
    rule: Rule | None
    """One of the rules with these actions; the very one, where rules are told apart."""


class Division:
    """Disjoint cases, each with its packets. `doubts` are variables that stand for what is not determined."""

    def __init__(
        self, sets: Sets, cases: Sequence[tuple[Case | None, Set]], tested: Collection[Var], doubts: Sequence[Var] = ()
    ) -> None:
        self.cases, self.doubts = [case for case, _ in cases], doubts
        """None stands for the packets that no rule takes."""
        self._sets, self._packets, self._tested = sets, [packets for _, packets in cases], tested
        self._shelves: dict[Rewrite, Shelf] = {}

    def split(self, packets: Set, rewrite: Rewrite, answers: Rewrite) -> list[tuple[int, Set]]:
        """The packets by the index of the case that they fall in once rewritten, given `answers` to the doubts."""
        seen = answers.union(pair for pair in rewrite if pair[0] in self._tested)
        if seen not in self._shelves:
            self._shelves[seen] = Shelf([self._sets.before(part, seen) for part in self._packets])
        return self._shelves[seen].meeting(packets)


_Part = tuple[dict[object, Set], Set]
"""For some rules in a row: what each kind of rule wins, and all that they take."""


class Lookups:
    def __init__(self, sets: Sets, survey: Survey, by_rule: bool, deadline: Deadline = NEVER) -> None:
        self._deadline = deadline
        self._sets, self._survey, self._by_rule = sets, survey, by_rule
        self._known: dict[Table, list[Division]] = {}
        self._conditions: dict[Formula, Division] = {}
        self._doubts: list[Var] = []

    def of(self, table: Table) -> list[Division]:
        """The divisions that a packet meets in turn. A list has a new one after each rule that may let it go on."""
        if table not in self._known:
            self._known[table] = list(self._divisions(table))
        return self._known[table]

    def condition(self, formula: Formula) -> Division:
        """Case 0 is where it holds, and case 1 where it does not."""
        if formula not in self._conditions:
            self._doubts = []
            true = self._match(formula)
            cases = [(None, true), (None, ~true)]
            self._conditions[formula] = Division(self._sets, cases, variables(formula), self._doubts)
        return self._conditions[formula]

    def _divisions(self, table: Table) -> Iterator[Division]:
        sets, tested = self._sets, self._survey.tested[table]
        if merged := self._survey.merged.get(table):
            cases = [(Case(actions, None), sets.of(formula)) for actions, formula in merged.packets.items()]
            yield from self._by_priority(merged.before, tested)
            yield Division(sets, [*cases, (None, ~union([packets for _, packets in cases], sets.nothing))], tested)
            yield from self._by_priority(merged.after, tested)
        elif table.kind == "priority":
            yield from self._by_priority(table.rules, tested)
        else:
            run: list[list[Rule]] = []
            for rule in table.rules:
                if rule.actions or self._by_rule:
                    run.append([rule])
                    if not _is_final(rule.actions):
                        yield self._divide(run, tested)
                        run = []
            if run:
                yield self._divide(run, tested)

    def _by_priority(self, rules: Sequence[Rule], tested: set[Var]) -> Iterator[Division]:
        if rules:
            yield self._divide([list(level) for _, level in groupby(rules, lambda rule: rule.priority)], tested)

    def _divide(self, levels: Sequence[Sequence[Rule]], tested: set[Var]) -> Division:
        """Each level takes what the earlier ones leave."""
        self._doubts = []
        rules: dict[object, Rule] = {}
        parts = [self._level(level, rules) for level in levels]
        while len(parts) > 1:  # pairwise, which keeps the intermediate sets small
            parts = [self._then(*parts[index : index + 2]) for index in range(0, len(parts), 2)]
        won, taken = parts[0]
        cases = [(Case(rules[key].actions, rules[key]), packets) for key, packets in won.items()]
        return Division(self._sets, [*cases, (None, ~taken)], tested, self._doubts)

    def _level(self, level: Sequence[Rule], rules: dict[object, Rule]) -> _Part:
        """Any rule of the level that matches may win."""
        rivals: dict[object, list[Set]] = {}
        for rule in level:
            key = rule if self._by_rule else (rule.actions, bool(rule.id))
            rules.setdefault(key, rule)
            rivals.setdefault(key, []).append(self._match(rule.match))
        won: dict[object, Set] = {}
        taken = self._sets.nothing
        for rival, matches in rivals.items():
            packets = union(matches, self._sets.nothing)
            if won and (shared := packets & taken).satisfiable():
                ousting = shared & self._doubt()
                won = {earlier: its & ~ousting for earlier, its in won.items()}
                packets = packets & ~shared | ousting
            won[rival] = packets
            taken |= packets
        return won, taken

    def _then(self, first: _Part, second: _Part | None = None) -> _Part:
        self._deadline.check()
        (won, taken), (later, more) = first, second or ({}, self._sets.nothing)
        for key, packets in later.items():
            if (packets := packets & ~taken).satisfiable():
                won[key] = won[key] | packets if key in won else packets
        return won, taken | more

    def _match(self, formula: Formula) -> Set:
        def doubt(atom: Atom, _: bool) -> Formula:
            return self._new_doubt() if isinstance(atom, Maybe) else atom

        unsure = self._survey.layout.unsure and any(isinstance(atom, Maybe) for atom in atoms(formula))
        return self._sets.of(rewrite(formula, doubt) if unsure else formula)

    def _doubt(self) -> Set:
        return self._sets.of(self._new_doubt())

    def _new_doubt(self) -> Formula:
        self._doubts.append(self._sets.free(f"doubt {len(self._doubts)}", 1))
        return equals(self._doubts[-1], 1)


def _is_final(actions: Program) -> bool:
    return bool(actions) and (actions[-1] in (a.ACCEPT, a.RETURN) or isinstance(actions[-1], a.End))
