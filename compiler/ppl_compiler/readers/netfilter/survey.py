"""One pass over all chains: which fields they read and write, what is not modelled, and how they call each other."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from ppl_compiler.model.actions import Call, Copy, End, If, Pick, Program, Set, flatten
from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.source import BadInput, Problem
from ppl_compiler.model.tables import Rule, Table
from ppl_solvers.formula import Formula, In, Maybe, Var, atoms, conjuncts

MAX_NESTING = 64


class Survey:
    def __init__(self, tables: Iterable[Table]) -> None:
        self.read_from: dict[Table, set[Var]] = {}
        """For each chain, what it and those that it calls read."""
        self.written: set[Var] = set()
        self.unchecked: list[Unchecked] = []
        self._calls: dict[Table, dict[Table, Rule]] = {}
        self._pending = list(tables)
        for table in self._pending:  # it grows by the tables that a reader made up
            if table not in self._calls:
                self._visit(table)
        self.read: set[Var] = set().union(*self.read_from.values())
        self._follow_calls()

    def _visit(self, table: Table) -> None:
        read = self.read_from[table] = set[Var]()
        self._calls[table] = {}
        gaps_of: dict[int, list[str]] = {}
        for rule in table.rules:
            gaps = gaps_of.get(id(rule.actions))
            if gaps is None:
                gaps = gaps_of[id(rule.actions)] = self._actions(rule.actions, table, rule)
            for part in conjuncts(rule.match):
                if type(part) is In:
                    read.add(part.var)
                else:
                    gaps = gaps + _test(part, read)
            if gaps and rule.id:
                self.unchecked += (Unchecked(Subject.of(rule), gap) for gap in dict.fromkeys(gaps))

    def _actions(self, program: Program, table: Table, rule: Rule) -> list[str]:
        gaps = []
        for action in flatten(program):
            match action:
                case Call(called):
                    self._calls[table].setdefault(called, rule)
                    self._pending.append(called)
                case If(condition):
                    gaps += _test(condition, self.read_from[table])
                case Set(field) | Pick(field):
                    self.written.add(field)
                case Copy(source, target):
                    self.read_from[table].add(source)
                    self.written.add(target)
                case End("unknown", reason):
                    gaps.append(reason)
        return gaps

    def _follow_calls(self) -> None:
        callers = {table: called for table, called in self._calls.items() if called}
        try:
            order = list(TopologicalSorter(callers).static_order())
        except CycleError as error:
            circle = error.args[1][::-1]
            message = f"these chains jump in a circle: {' -> '.join(table.name for table in circle)}"
            span = self._calls[circle[-2]][circle[-1]].span
            raise BadInput(Problem(span, message, "the kernel refuses this; remove one of the jumps")) from None
        depth: dict[Table, int] = {}
        for table in order:
            for called, rule in self._calls[table].items():
                self.read_from[table] |= self.read_from[called]
                depth[table] = max(depth.get(table, 0), depth.get(called, 0) + 1)
                if depth[table] > MAX_NESTING:
                    message = f"chains are nested deeper than the limit of {MAX_NESTING}"
                    raise BadInput(Problem(rule.span, message, "flatten them"))


def _test(formula: Formula, read: set[Var]) -> list[str]:
    gaps = []
    for atom in atoms(formula):
        if isinstance(atom, Maybe):
            gaps.append(f"{atom.text} is not modelled")
        else:
            read.add(atom.var)
    return gaps
