"""Collects every test and assignment that devices make, from which packet sets take their layout."""

from collections.abc import Iterable
from functools import cached_property
from itertools import product

from ppl_compiler.model import actions as a
from ppl_compiler.model.actions import Program, flatten
from ppl_compiler.model.evaluate import Box, Picks
from ppl_compiler.model.fields import FIELDS, IN_PORT, IS_IP, OUT_PORT, RECEIVER, SENDER, TTL
from ppl_compiler.model.packets import ORDINARY
from ppl_compiler.model.prefixes import Merged, merged_flows, merged_routes
from ppl_compiler.model.tables import RoutingTable, Table
from ppl_compiler.model.values import port_value
from ppl_solvers.formula import Var, between, equals, within
from ppl_solvers.layout import Layout

EXPIRING = between(TTL, 0, 1)


class Survey:
    """With `merges_flows`, sets cannot tell apart the flows of one table that differ only in their prefix."""

    def __init__(self, boxes: Iterable[Box] = (), merges_flows: bool = False) -> None:
        self._merges_flows = merges_flows
        self.layout = Layout()
        self.written: set[Var] = set()
        self.in_use: set[Var] = set()
        """The variables that the devices test, copy or write."""
        self.picked: set[Var] = set()
        self.decrements = 0
        self.most_branches = 0
        self.size = 0
        """How many rules there are."""
        self.merged: dict[Table, Merged] = {}
        self.tested: dict[Table, set[Var]] = {}
        self._ports: set[tuple[Var, str]] = set()
        self._port_fields = {IN_PORT, OUT_PORT}
        for box in boxes:
            self.add_box(box)

    def add_box(self, box: Box) -> None:
        for program in {box.ingress, box.local, *box.egress.values()}:
            self.add_program(program)
        for var, port in product(self._port_fields, box.ports or ()):
            self._add_port(var, port)

    def _add_port(self, var: Var, port: str) -> None:
        if (var, port) not in self._ports:
            self._ports.add((var, port))
            if (value := port_value(port)) <= var.top:
                self.layout.add(equals(var, value))

    def add_program(self, program: Program) -> None:
        layout = self.layout
        for action in flatten(program):
            match action:
                case a.Output(Var() as field):
                    self._port_fields.add(field)
                case a.Output(str(port)):
                    self._add_port(IN_PORT, port)
                case a.Set(field, value, mask):
                    self.written.add(field)
                    self.in_use |= layout.add(equals(field, value & field.top))
                    if mask & field.top != field.top:
                        layout.bitwise(field)
                case a.Copy(source, target, source_offset, target_offset, width):
                    self.written.add(target)
                    self.in_use |= {source, target}
                    layout.alike(source, target) if source.width == target.width else layout.bitwise(source, target)
                    if source_offset or target_offset or width not in (0, target.width):
                        layout.bitwise(source, target)
                case a.Pick(field, ranges):
                    self.written.add(field)
                    self.picked.add(field)
                    layout.add(within(field, ranges))
                case a.DecrementTtl():
                    self.decrements += 1
                case a.Choose(branches):
                    self.most_branches = max(self.most_branches, len(branches))
                case a.If(condition):
                    self.in_use |= layout.add(condition)
                case a.Call(table) if table not in self.tested:
                    self._add_table(table)

    def _add_table(self, table: Table) -> None:
        self.size += table.size
        merged = merged_routes(table) if isinstance(table, RoutingTable) else self._merges_flows and merged_flows(table)
        rules = [*merged.before, *merged.after] if merged else table.rules
        self.tested[table] = self.layout.add(*(rule.match for rule in rules))
        self.in_use |= self.tested[table]
        if merged:
            self.merged[table] = merged
            self.tested[table] |= self.layout.add(*merged.packets.values())
        for program in table.programs():
            self.add_program(program)

    @property
    def scratch(self) -> list[Var]:
        return sorted(self.layout.variables - FIELDS.keys() - {SENDER, RECEIVER, *self.first_choices})

    @property
    def first_choices(self) -> list[Var]:
        return [self.choice(number) for number in (1, 2, 3)] if self.most_branches else []

    def choice(self, number: int) -> Var:
        """A variable that can stand for the branch that any `Choose` takes."""
        return Var(f"choice {number}", max(self.most_branches - 1, 1).bit_length())

    def count_ttl(self) -> None:
        """Makes packet sets count the TTL down. That is costly, and only of use where something reads it."""
        self.layout.bitwise(TTL)
        self.layout.add(IS_IP)
        self.written.add(TTL)

    @cached_property
    def picks(self) -> Picks:
        """For each field that gets any value of a pool, one value of each kind that is told apart."""
        return {var: self._kinds(var) for var in self.picked}

    def _kinds(self, var: Var) -> list[int]:
        if classes := self.layout.classes(var):
            ordinary = ORDINARY.get(var, 0)
            return [ordinary if number == classes.of(ordinary) else low for number, low in enumerate(classes.lowest)]
        return sorted({bound for ranges in self.layout.tests[var] for low, high in ranges for bound in (low, high + 1)})
