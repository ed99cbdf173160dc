"""The tables and chains that a run of commands leaves behind."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

from ppl_compiler.model.actions import ACCEPT, RETURN, Call, Program, unknown
from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.source import BadValue, Problem, Source, Span, did_you_mean
from ppl_compiler.model.tables import Hook, Rule, Table
from ppl_compiler.readers.iptables.command import Command, Form
from ppl_compiler.readers.iptables.literals import number
from ppl_compiler.readers.iptables.targets import TARGETS, VERDICTS, unmodelled
from ppl_compiler.readers.netfilter.hooks import PRIORITIES, BaseChain
from ppl_solvers.formula import Formula, conjuncts

BUILT_IN = {
    "filter": ("INPUT", "FORWARD", "OUTPUT"),
    "nat": ("PREROUTING", "INPUT", "OUTPUT", "POSTROUTING"),
    "mangle": ("PREROUTING", "INPUT", "FORWARD", "OUTPUT", "POSTROUTING"),
    "raw": ("PREROUTING", "OUTPUT"),
    "security": ("INPUT", "FORWARD", "OUTPUT"),
}
_NO_SUCH_INTERFACE = {
    "PREROUTING": "out-interface", "INPUT": "out-interface", "OUTPUT": "in-interface", "POSTROUTING": "in-interface",
}  # fmt: skip
_ARGUMENTS = {
    "append": (1, 1), "insert": (1, 2), "replace": (2, 2), "delete": (1, 2), "new-chain": (1, 1), "policy": (2, 2),
    "rename-chain": (2, 2), "check": (1, 1), "flush": (0, 1), "delete-chain": (0, 1),
}  # fmt: skip
"""The fewest and most arguments of each command that matters."""

_Entry = tuple[Formula, Program | str, bool, int]
"""A rule's match, its actions or target's name, whether that is a goto, and its line."""


@dataclass
class _Chain:
    line: int
    policy: Program = ()
    entries: list[_Entry] = field(default_factory=list)


class Chains:
    """Those of one IP version. `whole` says that the input is a full dump, which declares every chain that it uses."""

    def __init__(self, source: Source, version: int, whole: bool) -> None:
        self.source, self.version, self.whole = source, version, whole
        self.tables: dict[str, dict[str, _Chain]] = {}
        self.remarks: list[Unchecked] = []
        self.problems: list[Problem] = []
        self.failed = False
        """The last command was a -C or -D that found no such rule."""

    def run(self, command: Command, table: str, line: int) -> None:
        """Raises `BadValue` where iptables would refuse the command."""
        form, named, arguments, match, actions = command
        table, verb, self.failed = named or table, form.verb, False
        if table not in self.tables:
            if table not in BUILT_IN:
                raise BadValue(f"{table} is not a table", f"write one of {', '.join(BUILT_IN)}")
            self.tables[table] = {}
        entry = match, actions, "goto" in form.options, line
        if verb == "append" and len(arguments) == 1:
            _check_place(form, table, arguments[0], actions)
            (self.tables[table].get(arguments[0]) or self._chain(table, arguments[0], line)).entries.append(entry)
        elif verb in _ARGUMENTS:
            fewest, most = _ARGUMENTS[verb]
            if not fewest <= len(arguments) <= most:
                raise BadValue(f"--{verb} has too {'few' if len(arguments) < fewest else 'many'} arguments")
            if verb in ("insert", "replace", "delete", "check"):
                _check_place(form, table, arguments[0], actions)
                self._edit(verb, table, arguments, entry)
            else:
                self._manage(verb, table, arguments, line)

    def _chain(self, table: str, name: str, line: int) -> _Chain:
        chains = self.tables[table]
        if name in chains:
            return chains[name]
        if name in BUILT_IN[table]:
            return chains.setdefault(name, _Chain(line, (ACCEPT,)))
        if self.whole or name.upper() in BUILT_IN["mangle"] or (did_you_mean(name, BUILT_IN[table]) and len(name) < 7):
            hint = did_you_mean(name, [*chains, *BUILT_IN[table]]) or "declare it first, or name its table"
            raise BadValue(f"the {table} table has no chain {name}", hint)
        self._remark(name, line, f"the chain {name} was made elsewhere, so its other rules and its callers are unknown")
        return chains.setdefault(name, _Chain(line))

    def _remark(self, name: str, line: int, reason: str) -> None:
        self.remarks.append(Unchecked(Subject(name, Span(self.source, line)), reason))

    def _edit(self, verb: str, table: str, arguments: list[str], entry: _Entry) -> None:
        name, line = arguments[0], entry[3]
        entries = self._chain(table, name, line).entries
        if len(arguments) == 2:
            index = number(arguments[1], 2**31, "rule number") - 1
            if not 0 <= index < len(entries) + (verb == "insert"):
                hint = "rules count from 1, and the input must hold all earlier rules"
                raise BadValue(f"{name} has no place {arguments[1]}: it has {len(entries)} rules here", hint)
        elif verb == "insert":
            index = 0
        else:
            wanted = set(conjuncts(entry[0]))
            same = (i for i, old in enumerate(entries) if old[1:3] == entry[1:3] and set(conjuncts(old[0])) == wanted)
            index = next(same, -1)
            self.failed = index < 0
            if verb == "check":
                return None
            if self.failed:
                return self._remark(name, line, "it deletes a rule that this input did not add")
        entries[index : index + (verb != "insert")] = [] if verb == "delete" else [entry]
        return None

    def _manage(self, verb: str, table: str, arguments: list[str], line: int) -> None:
        chains = self.tables[table]
        match verb, arguments:
            case "policy", [name, policy]:
                if name not in BUILT_IN[table]:
                    raise BadValue(f"{name} is not a built-in chain of the {table} table", "only those have a policy")
                if policy not in ("ACCEPT", "DROP"):
                    raise BadValue(f"{policy} is not a policy", "write ACCEPT or DROP")
                chain = self._chain(table, name, line)
                chain.policy, chain.line = VERDICTS[policy], line
            case "new-chain", [name]:
                self._check_free(table, name)
                chains[name] = _Chain(line)
            case "rename-chain", [old, new]:
                self._check_free(table, new)
                self._chain(table, old, line)
                chains[new] = chains.pop(old)
                for chain in chains.values():
                    chain.entries = [(test, new if to == old else to, goto, at) for test, to, goto, at in chain.entries]
            case "flush", _:
                for name in chains.keys() & (arguments or chains):
                    chains[name].entries.clear()
            case _:
                called = {entry[1] for chain in chains.values() for entry in chain.entries}
                for name in [name for name in arguments or chains if name in chains and name not in BUILT_IN[table]]:
                    if chains[name].entries or name in called:
                        raise BadValue(f"the chain {name} is still in use", "flush it and its callers first, with -F")
                    del chains[name]

    def _check_free(self, table: str, name: str) -> None:
        if name in self.tables[table] or name in BUILT_IN[table] or name in VERDICTS or name in TARGETS:
            raise BadValue(f"{name} is already the name of a chain or target", "choose another name")

    def lower(self, prefix: str) -> Iterator[tuple[Table, BaseChain | None]]:
        """Each chain as a table of the model. Jumps that lead nowhere are added to `problems`."""
        source = self.source
        for kind, chains in self.tables.items():
            start = prefix + ("" if kind == "filter" else f"{kind}/")
            tables = {
                name: Table(start + name, default=chain.policy, span=Span(source, chain.line))
                for name, chain in chains.items()
            }
            jumps = VERDICTS | {name: (Call(table),) for name, table in tables.items() if name not in BUILT_IN[kind]}
            gotos = {name: (*jump, RETURN) for name, jump in jumps.items() if name not in VERDICTS}
            for name, table in tables.items():
                for position, (match, to, goto, line) in enumerate(chains[name].entries, 1):
                    if isinstance(to, str):
                        to = (gotos if goto else jumps).get(to) or self._missing(kind, to, line)
                    table.rules.append(Rule(f"{table.name}:{position}", match, to, Span(source, line)))
                base = BaseChain(table, cast(Hook, name.lower()), PRIORITIES.get(kind, 0), self.version, kind == "nat")
                yield table, base if name in BUILT_IN[kind] else None

    def _missing(self, table: str, name: str, line: int) -> Program:
        slip = len(name) < 8 and did_you_mean(name, [*VERDICTS, "REJECT"])
        if name in BUILT_IN[table] or name in VERDICTS:
            problem = (
                f"a rule cannot jump to {name} like this",
                "-j takes a target or your own chain, and -g only a chain",
            )
        elif slip and (self.whole or len(name) <= 6):
            problem = f"{name} is not a target or a chain", slip
        elif re.fullmatch("[A-Z][A-Z0-9]*", name) and self.whole:
            return unmodelled(name)
        elif self.whole:
            problem = f"the {table} table has no chain {name}", "declare it, or check that the dump was not cut short"
        else:
            return (unknown(f"the target or chain {name} is not in this input"),)
        self.problems.append(Problem(Span(self.source, line), *problem))
        return ()


def _check_place(form: Form, table: str, chain: str, actions: Program | str) -> None:
    if chain in _NO_SUCH_INTERFACE and (option := _NO_SUCH_INTERFACE[chain]) in form.options:
        raise BadValue(f"-{option[0]} cannot be used in {chain}", "packets have no such interface there")
    if table == "nat" and actions == "DROP":
        raise BadValue("the nat table cannot drop", "put this rule in the filter table")
    if form.extension:
        target = TARGETS[form.extension]
        if target.tables and table not in target.tables:
            raise BadValue(f"-j {form.extension} cannot be used in the {table} table", f"use -t {target.tables[0]}")
        if target.chains and chain in BUILT_IN[table] and chain not in target.chains:
            raise BadValue(f"-j {form.extension} cannot be used in {chain}", f"use {' or '.join(target.chains)}")
