"""Pairs the chains of two rule sets, and the matches in them that are not modelled."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from ppl_compiler.checks.rules.ways import Way
from ppl_compiler.encodings.steps import target
from ppl_compiler.encodings.unrolling import Ask, Unrolling
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import If, Program
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem, did_you_mean
from ppl_compiler.model.tables import Entry, Rule, RuleSet, Table, reachable_tables
from ppl_solvers.formula import FALSE, TRUE, Formula, Var, all_of, any_of, equals, flag, negate, rewrite, variables
from ppl_solvers.overlap import bounds
from ppl_solvers.search import Space

_Asking = tuple[str, Hashable]


class Side(NamedTuple):
    way: Way
    loose: frozenset[Var]
    """The flags of matches that are not modelled and have no counterpart on the other side."""
    final: dict[Var, Var]
    """The last version of each field that rules write."""

    def surely(self, formula: Formula) -> Formula:
        if not self._hangs(formula):
            return formula
        return rewrite(
            formula,
            lambda atom, positive: atom if variables(atom).isdisjoint(self.loose) else FALSE if positive else TRUE,
        )

    def possibly(self, formula: Formula) -> Formula:
        return negate(self.surely(negate(formula))) if self._hangs(formula) else formula

    def _hangs(self, formula: Formula) -> bool:
        return bool(self.loose) and not self.loose.isdisjoint(variables(formula))


def firewall_sides(old: RuleSet, new: RuleSet, settings: Settings, chain: str | None) -> Iterator[tuple[Side, Side]]:
    packets = any_of(old.packets, new.packets) if old.packets != new.packets else old.packets
    if (bounds(old.packets).get(f.FRAGMENT) is None) != (bounds(new.packets).get(f.FRAGMENT) is None):
        # One side never names fragments, so its rules do not know that later ones have no ports.
        blank = all_of(*(equals(var, 0) for var in (f.SRC_PORT, f.DST_PORT, f.TCP_FLAGS)))
        packets = all_of(packets, any_of(negate(equals(f.FRAGMENT, f.LATER_FRAGMENT)), blank))
    for name, before, after in _paired_entries(old, new, chain):
        programs = [_for_own_family(old, before.program, new), _for_own_family(new, after.program, old)]
        limit = before.packets if after.packets is TRUE else after.packets
        yield _sides(name, (old, new), programs, all_of(packets, limit), settings)


def flow_sides(old: RuleSet, new: RuleSet, settings: Settings, chain: str | None) -> Iterator[tuple[Side, Side]]:
    """Table by table. Two files of one table each are compared whatever the tables are called."""
    before, after = ({table.name: table for table in _all_tables(rule_set)} for rule_set in (old, new))
    if len(before) == len(after) == 1:
        after = dict(zip(before, after.values(), strict=True))
    both = before | after
    for name in both if chain is None else [_named(chain, list(both))]:
        tables = [side.get(name) or Table(name, "priority", both[name].default) for side in (before, after)]
        yield _sides(name, (old, new), tables, any_of(old.packets, new.packets), settings)


def _all_tables(rule_set: RuleSet) -> list[Table]:
    """With those that the reader made up, such as groups."""
    made_up = set(reachable_tables(*rule_set.lists.values())).difference(rule_set.tables)
    return rule_set.tables + sorted(made_up, key=lambda table: table.name)


def _named(chain: str, known: list[str]) -> str:
    for name in sorted(known, key=lambda name: name != chain):
        if name.lower() == chain.lower():
            return name
    hint = did_you_mean(chain, known) or f"use one of {', '.join(known)}"
    raise BadInput(Problem(None, f"there is no built-in chain or access list {chain} to compare", hint))


def _paired_entries(old: RuleSet, new: RuleSet, chain: str | None) -> list[tuple[str, Entry, Entry]]:
    before, after = old.entries, new.entries
    known, absent = list(before | after), Entry(())
    if chain is not None:
        name = _named(chain, known)
        only = [next(iter(side.values())) if len(side) == 1 else absent for side in (before, after)]
        return [(name, before.get(name, only[0]), after.get(name, only[1]))]
    if len(before) == len(after) == 1:
        pairs = [(known[0], *before.values(), *after.values())]
    elif before and after and before.keys().isdisjoint(after):
        hint = f"name the one to compare with --chain: {', '.join(before if len(before) > 1 else after)}"
        raise BadInput(Problem(None, "the two files have no chain or access list of the same name", hint))
    else:
        pairs = [(name, before.get(name, absent), after.get(name, absent)) for name in known]
    return [*pairs, *_rebound(old, new)]  # type: ignore[list-item]


def _rebound(old: RuleSet, new: RuleSet) -> Iterator[tuple[str, Entry, Entry]]:
    """The interfaces to which two whole configurations bind different lists."""
    if old.format != new.format:
        return
    before, after = dict[str, Program](), dict[str, Program]()
    for bound, rule_set in (before, old), (after, new):
        for port, direction, program in rule_set.attachments:
            if port:
                bound[f"{port} {direction}"] = bound.get(f"{port} {direction}", ()) + program
    for name in before | after:
        if repr(before.get(name)) != repr(after.get(name)):  # tables show as their names
            yield name, Entry(before.get(name, ())), Entry(after.get(name, ()))


def _for_own_family(rule_set: RuleSet, program: Program, other: RuleSet) -> Program:
    def families(packets: Formula) -> list[Formula]:
        space = Space(packets, {})
        return [family.test for family in f.FAMILIES.values() if space.find([family.test]) is not None]

    if rule_set.format == "table":  # its `any` and its default hold for both versions, as they do on a device
        return program
    own = families(rule_set.packets)
    return program if set(families(other.packets)) <= set(own) else (If(any_of(*own), program),)


def _sides(
    name: str,
    rule_sets: tuple[RuleSet, RuleSet],
    contents: Sequence[Program | Table],
    packets: Formula,
    settings: Settings,
) -> tuple[Side, Side]:
    def unroll(content: Program | Table, ask: Ask) -> Unrolling:
        return Unrolling(ask=ask).alone(content) if isinstance(content, Table) else Unrolling(ask=ask).program(content)

    askings: list[list[_Asking]] = [[], []]
    rows = [
        unroll(content, _noting(asked, rule_sets[0].format == rule_sets[1].format))
        for content, asked in zip(contents, askings, strict=True)
    ]
    flags = _flags(*askings)
    if any(askings):
        rows = [unroll(content, _answering(names)) for content, names in zip(contents, flags, strict=True)]
    rows[1].pool = rows[0].pool
    written = {target(step.write) for row in rows for step in row.steps if step.write}
    compared = [var for var, field in f.FIELDS.items() if var in written and (field.travels or var == f.CT_MARK)]
    finals = [{var: row.read(var) for var in compared} for row in rows]
    packets = all_of(packets, *rows[0].limits, *rows[1].limits)
    loose = frozenset(Var(name, 1) for name in set(flags[0]) ^ set(flags[1]))
    old, new = (
        Side(Way(rule_set, name, None if isinstance(content, Table) else content, row, packets, settings), loose, final)
        for rule_set, content, row, final in zip(rule_sets, contents, rows, finals, strict=True)
    )
    return old, new


def _noting(asked: list[_Asking], by_chain: bool) -> Ask:
    def ask(text: str, rule: Rule | None) -> Formula:
        if rule is None or rule.actions:  # whether a rule logs changes nothing
            chain = rule and by_chain and rule.id.rpartition(":")[0]
            asked.append((text, (chain, rule and frozenset(bounds(rule.match).items()))))
        return flag(text)

    return ask


def _answering(names: list[str]) -> Ask:
    left = iter(names)
    return lambda _, rule: flag(next(left)) if rule is None or rule.actions else FALSE


def _flags(old: list[_Asking], new: list[_Asking]) -> tuple[list[str], list[str]]:
    """A name for each asking, shared by those that correspond: in order, in like rules first, then by text alone."""
    before = [f"{text}@old{index}" for index, (text, _) in enumerate(old)]
    if old == new:
        return before, before
    from difflib import SequenceMatcher

    after = [f"{text}@new{index}" for index, (text, _) in enumerate(new)]
    for _, start, stop, other, other_stop in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        texts = [text for text, _ in old[start:stop]], [text for text, _ in new[other:other_stop]]
        if texts[0] == texts[1]:
            after[other:other_stop] = before[start:stop]
            continue
        for left, right, size in SequenceMatcher(None, *texts, autojunk=False).get_matching_blocks():
            after[other + right : other + right + size] = before[start + left : start + left + size]
    return before, after
