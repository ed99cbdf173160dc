"""Reads a configuration, a script, a listing or its JSON into a host firewall."""

import re
from collections import Counter
from typing import cast

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import ACCEPT, DROP, Call, Set
from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.source import BadValue, Problem, Source, Span
from ppl_compiler.model.tables import Hook, Rule, RuleSet, Table
from ppl_compiler.model.values import port_value
from ppl_compiler.readers import Context
from ppl_compiler.readers.filters import left_out, refuse
from ppl_compiler.readers.lines import MAX_PROBLEMS
from ppl_compiler.readers.netfilter import conntrack, hooks
from ppl_compiler.readers.nftables.commands import Session, located
from ppl_compiler.readers.nftables.lowering import VERSIONS, Contents, Lowering
from ppl_compiler.readers.nftables.objects import Chain, NamedSet, NftTable
from ppl_compiler.readers.nftables.syntax import Node, elements
from ppl_solvers.formula import one_of

_INGRESS = -(2**40)  # before every priority of prerouting
_NAT_HOOKS = {"src": ("postrouting", "input"), "dst": ("prerouting", "output")}
_UPDATED = re.compile(r"\b(?:add|update|delete)\s+(?:[^@{}\n]*\s)?@([\w./-]+)")


def read(source: Source, context: Context) -> RuleSet:
    session = Session()
    if re.search(r'"nftables"\s*:\s*\[', source.text):
        from ppl_compiler.readers.nftables import from_json

        session.run(from_json.pieces(source))
    else:
        session.read(source)
    problems = session.problems
    if not session.tables and not problems and not re.search(r"flush\s+ruleset|metainfo", source.text):
        problems.append(Problem(Span(source, source.first_line), "there is no table here", "check what wrote it"))
    uses = Counter(name for table in session.tables.values() for name in table.chains)
    mld = any(re.search(r"mld2?-listener", each.text) for each in (source, *session.included))
    tables: list[Table] = []
    bases: list[tuple[int, hooks.BaseChain]] = []
    for table in session.tables.values():
        if reason := _left_out(table):
            session.unchecked.append(Unchecked(Subject(f"{table.family}/{table.name}", table.span), reason))
            continue
        chains = _chains(table, uses, mld, problems)
        tables += chains.values()
        for name, chain in table.chains.items():
            if chain.hook:
                problems += _misplaced_nat(chain, chains[name])
                bases.append((chain.order, _base(chain, chains[name], table.family)))
    refuse(problems)
    ordered = [base for _, base in sorted(bases, key=lambda item: item[0])]
    rules = hooks.rule_set(context.name, "nftables", source, tables + [base.table for base in ordered], ordered)
    rules.tables, rules.sources = tables, session.included
    rules.remarks += session.unchecked
    if any(_left_out(table) and not table.dormant and table.family != "arp" for table in session.tables.values()):
        rules.doubts = left_out("a bridge or egress table")
    return rules


def _left_out(table: NftTable) -> str:
    if table.dormant:
        return "the table is dormant, so its chains see no packet"
    if table.family in ("arp", "bridge"):
        return f"{table.family} tables are not modelled"
    if any(chain.hook == "egress" for chain in table.chains.values()):
        return "tables with an egress hook are not modelled"
    return ""


def _chains(table: NftTable, uses: Counter[str], mld: bool, problems: list[Problem]) -> dict[str, Table]:
    """A chain goes by its own name, unless another table has one of that name, or the checks must know its table."""
    chains = {
        name: Table(
            name if uses[name] == 1 and table.name != "kube-proxy" else f"{table.family}/{table.name}/{name}",
            default=(DROP if chain.policy == "drop" else ACCEPT,) if chain.hook else (),
            span=chain.span,
        )
        for name, chain in table.chains.items()
    }
    texts = (rule.text for chain in table.chains.values() for rule in chain.rules)
    updated = {name for text in texts if "@" in text for name in _UPDATED.findall(text)}
    sets = {name: _contents(named, name in updated, problems) for name, named in table.sets.items()}
    lower = Lowering(table.family, chains, sets, mld).rule
    for name, chain in table.chains.items():
        if chain.policy and not chain.hook:
            problems.append(Problem(chain.span, f"{name} has a policy but no hook", "add: type filter hook ..."))
        rules, label = chains[name].rules, chains[name].name
        for number, (text, span) in enumerate(chain.rules, 1):
            try:
                rules.append(Rule(f"{label}:{number}", *lower(text), span))
            except ValueError as error:
                problems.append(located(span, error))
            except RecursionError:
                problems.append(Problem(span, "the rule is nested too deeply", "simplify it"))
            if len(problems) >= MAX_PROBLEMS:
                return chains
    return chains


def _contents(named: NamedSet, updated: bool, problems: list[Problem]) -> Contents:
    """An empty set is there to be filled later, as by fail2ban, so its content counts as changing."""
    held: dict[Node, Node] = {}
    changing = updated or not named.flags.isdisjoint(("dynamic", "timeout"))
    if not named.type:
        problems.append(Problem(named.span, "the set has no type", "add one such as: type ipv4_addr"))
    for added, (text, span) in named.changes:
        if "classid" in named.type:  # whose colon is not that of a map
            text = re.sub(r"(?<![\w:])[\da-f]{1,4}:[\da-f]{1,4}(?=\s*[,}])", r'"\g<0>"', text)
        try:
            for key, data, limited in elements(text):
                changing |= limited
                if added:
                    held[key] = data
                elif key in held:
                    del held[key]
                else:
                    changing = True  # it may be another spelling of an element, or a part of one
            if "interval" not in named.flags and "ipv" in named.type and re.search(r"\d/(?!32|128)\d", text):
                raise BadValue("a set of prefixes needs flags interval", "add: flags interval")
        except ValueError as error:
            problems.append(located(span, error))
    return Contents(held, changing or (not held and "constant" not in named.flags), named.type)


def _misplaced_nat(chain: Chain, table: Table) -> list[Problem]:
    problems: list[Problem] = []
    for side, var in conntrack.TRANSLATED.items():
        if chain.type != "nat":
            message, hint = f"NAT cannot work in a {chain.type} chain", "give the chain: type nat"
        elif chain.hook not in _NAT_HOOKS[side]:
            message, hint = f"this kind of NAT cannot work at {chain.hook}", f"use {' or '.join(_NAT_HOOKS[side])}"
        else:
            continue
        mark = (Set(var, 1),)
        problems += (Problem(rule.span, message, hint) for rule in table.rules if rule.actions[-2:-1] == mark)
    return problems


def _base(chain: Chain, table: Table, family: str) -> hooks.BaseChain:
    version = VERSIONS.get(family)
    if chain.hook != "ingress":
        hook = cast(Hook, chain.hook)
        return hooks.BaseChain(table, hook, chain.priority, version, chain.type == "nat", chain.type == "route")
    devices = Table(f"devices of {table.name}")
    arrives = one_of(f.IN_PORT, map(port_value, chain.devices))
    devices.rules.append(Rule("", arrives, (Call(table),), chain.span))
    return hooks.BaseChain(devices, "prerouting", _INGRESS + chain.priority, version)
