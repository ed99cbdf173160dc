"""What a reader has to say about flows: ignored fields, absent tables, and all that is not modelled."""

from collections.abc import Container, Iterable, Iterator
from typing import TypeAlias

from ppl_compiler.model.actions import End, Program, flatten, unknown
from ppl_compiler.model.findings import Finding, Subject, Unchecked
from ppl_compiler.model.source import Span
from ppl_compiler.model.tables import Rule, Table
from ppl_compiler.readers.openflow.action_set import QUEUE_FULL, in_order
from ppl_compiler.readers.openflow.flows import Flow, Ops, TableId, nested
from ppl_compiler.readers.openflow.headers import STACK_FULL
from ppl_compiler.readers.openflow.lowering import Lowering
from ppl_solvers.formula import Formula, Maybe, atoms

Actions: TypeAlias = tuple[TableId, Ops, str, Span]
"""A list of actions and its table, with the id and place of the first flow or group that has it."""


def ignored_fields(id: str, flow: Flow, span: Span) -> Finding:
    names = ", ".join(name for name, _ in flow.ignored)
    effect = "more than it says" if flow.match else "every packet"
    message = f"the switch ignores {names} in {id} for lack of a protocol, so the flow matches {effect}"
    return Finding("suspicious-match", message, (Subject(id, span),), hint=f"add {flow.ignored[-1][1]} to the match")


def absent_tables(lowering: Lowering, written: list[Actions], present: Container[TableId]) -> Iterator[Unchecked]:
    """A dump shows nothing of an empty table, so one with a number is taken as empty. One with a name is unknown."""
    absent = {id for id, table in lowering.tables.items() if id not in present and not table.size}
    for _, ops, id, span in written if absent else ():
        for op in nested(ops):
            table = op.args[op.name == "resubmit"] if op.name in ("goto", "resubmit", "ct") else None
            if table in absent:
                absent.remove(table)
                reason = f"table {table} is not given"
                if isinstance(table, str):
                    lowering.tables[table].default = (unknown(reason),)
                yield Unchecked(Subject(id, span), reason + ", and is taken as empty" * isinstance(table, int))


def unmodelled(
    lowering: Lowering, tables: list[Table], written: list[Actions], tests: Iterable[Formula]
) -> Iterator[Unchecked]:
    """`tests` are the parts of all matches."""
    tables = [*tables, *lowering.group_tables.values()]
    if _maybes(*tests) or any(_unknowns(program) for table in tables for program in table.programs()):
        yield from _unmodelled_rules([rule for table in tables for rule in table.rules if rule.id])
    for table, ops, flow, span in written if lowering.features.action_set else ():
        sets = (lowering.program(in_order(op.inner), table) for op in ops if op.name == "write_actions")
        yield from (
            Unchecked(Subject(flow, span), why) for program in sets for why in dict.fromkeys(_unknowns(program))
        )


def _unmodelled_rules(rules: list[Rule]) -> Iterator[Unchecked]:
    programs = {id(rule.actions): rule.actions for rule in rules}
    reasons = {key: _unknowns(program) for key, program in programs.items()}
    for rule in rules:
        found = _maybes(rule.match) + reasons[id(rule.actions)]
        yield from (Unchecked(Subject.of(rule), reason) for reason in dict.fromkeys(found))


def _maybes(*tests: Formula) -> list[str]:
    return [f"{atom.text} is not modelled" for atom in atoms(*tests) if type(atom) is Maybe]


def _unknowns(program: Program) -> list[str]:
    ends = (action for action in flatten(program) if isinstance(action, End) and action.outcome == "unknown")
    return [end.reason for end in ends if end not in (STACK_FULL, QUEUE_FULL)]
