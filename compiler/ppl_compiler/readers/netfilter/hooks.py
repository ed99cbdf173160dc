"""Joins base chains into the programs that run at netfilter's five hooks."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, get_args

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import TO_SELF, Assume, Call, Copy, DecrementTtl, If, Pick, Program, Set
from ppl_compiler.model.source import Source
from ppl_compiler.model.tables import DNAT, REDIRECTED, ROUTE_AGAIN, Entry, Hook, RuleSet, Table
from ppl_compiler.model.values import port_value
from ppl_compiler.readers.filters import CONTINUES, TRANSPORT_FIELDS
from ppl_compiler.readers.netfilter import conntrack
from ppl_compiler.readers.netfilter.survey import Survey
from ppl_solvers.formula import TRUE, Formula, Maybe, Var, all_of, any_of, equals, negate, variables

PRIORITIES = {"raw": -300, "mangle": -150, "dstnat": -100, "filter": 0, "security": 50, "srcnat": 100}
_REASSEMBLY, _TRACKING = -400, -200
_ENTRY_HOOKS = ("prerouting", "output")
_DOCKER_ISOLATION = "DOCKER-ISOLATION-STAGE-2"
_CONNECTION = {f.STATE, f.REPLY, f.CT_MARK}
_IS_NEW = equals(f.STATE, f.NEW)
OWN_PACKET = Var("sent by the host", 1)
"""Such a packet has no Ethernet header yet."""


class BaseChain(NamedTuple):
    table: Table
    """Its default is its policy."""
    hook: Hook
    priority: int
    version: int | None
    """None for both, as in an `inet` table."""
    nat: bool = False
    reroutes: bool = False

    @property
    def place(self) -> tuple[int, int]:
        """All nat chains run where NAT does. Their own priority only orders them there."""
        nat = PRIORITIES["dstnat" if self.hook in _ENTRY_HOOKS else "srcnat"]
        return nat if self.nat else self.priority, self.priority


class HostFirewall(RuleSet):
    """By itself it also does what a router does between the hooks, so that a packet is given as it arrives."""

    forwarded: Program = ()

    @property
    def entries(self) -> dict[str, Entry]:
        entries = super().entries
        return entries | {"FORWARD": Entry(self.forwarded)} if self.forwarded else entries


def rule_set(name: str, format: str, source: Source, tables: list[Table], bases: Sequence[BaseChain]) -> RuleSet:
    """`bases` are in the order in which they were added. Raises `BadInput` where chains jump in a circle.

    Each rule with a `Maybe` or an unknown action gets its `Unchecked` remark here.
    """
    for table in tables:
        if table.name.endswith(_DOCKER_ISOLATION):  # Docker rewrites it, and needs its DROP once it has two networks
            table.rules = [rule._replace(fixed=True) for rule in table.rules]
    survey = Survey(tables)
    versions = {base.version for base in bases}
    family = f.FAMILIES[version].test if len(versions) == 1 and (version := versions.pop()) else f.IS_IP
    rules = HostFirewall(name, "firewall", format, source, tables, remarks=[*survey.unchecked])
    rules.packets = family if f.FRAGMENT in survey.read else all_of(family, f.IS_WHOLE)
    if f.FRAGMENT in survey.read:
        _hide_ports_of_later_fragments(tables)
    for table in tables if conntrack.UNCHANGED in survey.read and DNAT in survey.written else ():
        table.rules = [rule._replace(actions=conntrack.noting_unchanged(rule.actions)) for rule in table.rules]
    assembly = _Assembly(survey, bases)
    rules.hooks = hooks = {hook: assembly.hook(hook) for hook in get_args(Hook)}
    if REDIRECTED in survey.written:
        local = (Set(f.OUT_PORT, 0), *hooks["input"], TO_SELF)
        hooks["forward"] = (If(equals(REDIRECTED, 1), local), *hooks["forward"])
    if f.TTL in assembly.read(base for base in bases if base.hook in ("forward", "postrouting")):
        routed = (DecrementTtl(()), *hooks["forward"], *hooks["postrouting"])
        rules.forwarded = hooks["prerouting"] + (routed if f.TTL in survey.written else _restoring(f.TTL, routed))
    return rules


def _hide_ports_of_later_fragments(tables: list[Table]) -> None:
    has_header = negate(equals(f.FRAGMENT, f.LATER_FRAGMENT))
    for table in tables:
        for index, rule in enumerate(table.rules):
            if not TRANSPORT_FIELDS.isdisjoint(variables(rule.match)):
                table.rules[index] = rule._replace(match=all_of(has_header, rule.match))


class _Assembly:
    """Adds netfilter's own steps only where a rule could tell, so that plain rule sets stay plain programs."""

    def __init__(self, survey: Survey, bases: Sequence[BaseChain]) -> None:
        self.survey = survey
        self.bases = sorted(bases, key=lambda base: base.place, reverse=True)[::-1]  # of equals, the newest first
        self.translates = not survey.written.isdisjoint(conntrack.TRANSLATED.values())

    def read(self, bases: Iterable[BaseChain]) -> set[Var]:
        return {var for base in bases for var in self.survey.read_from[base.table]}

    def hook(self, hook: Hook) -> Program:
        bases = [base for base in self.bases if base.hook == hook]
        if hook not in _ENTRY_HOOKS:
            return self.stages(bases)
        opens = all_of(_IS_NEW, _first_seen(hook))
        program = (
            *((Set(OWN_PACKET, 1),) if hook == "output" and OWN_PACKET in self.survey.read else ()),
            *self.untracked([base for base in bases if base.place[0] <= _REASSEMBLY], hook),
            *self.reassembly(),
            *self.untracked([base for base in bases if _REASSEMBLY < base.place[0] <= _TRACKING], hook),
            *(conntrack.remember_original(self.survey.read, opens) if any(base.nat for base in self.bases) else ()),
            *self.stages([base for base in bases if base.place[0] > _TRACKING]),
        )
        if self.translates:
            program += (If(CONTINUES, (Assume("NAT did not translate its connection"),)),)
        if hook == "prerouting" and f.OUT_PORT in self.read(bases):
            return _restoring(f.OUT_PORT, (Set(f.OUT_PORT, 0), *program))
        return program

    def reassembly(self) -> Program:
        tracks = self.translates or not _CONNECTION.isdisjoint(self.survey.read)
        if not tracks or f.FRAGMENT not in self.survey.read:
            return ()
        return (If(negate(f.IS_WHOLE), (Assume("its other fragments arrive too"), Set(f.FRAGMENT, f.WHOLE))),)

    def untracked(self, bases: list[BaseChain], hook: Hook) -> Program:
        """Before tracking first sees it, every packet is INVALID."""
        stages = self.stages(bases)
        if f.STATE not in self.read(bases):
            return stages
        later = _saved(f.STATE)
        hide = _when(_first_seen(hook), (Set(f.STATE, f.INVALID),))
        return (Copy(f.STATE, later), *hide, *stages, If(equals(f.STATE, f.INVALID), (Copy(later, f.STATE),)))

    def stages(self, bases: list[BaseChain]) -> Program:
        program: Program = ()
        for index, base in enumerate(bases):
            stage: Program = (Call(base.table, stage=True),)
            if base.nat:
                stage = self.nat(base, stage, first=not any(other.nat for other in bases[:index]))
            elif base.reroutes and _writes_destination(base.table):
                stage += (Set(ROUTE_AGAIN, 1),)
            program += _when(f.FAMILIES[base.version].test if base.version else f.IS_IP, stage)
        return program

    def nat(self, base: BaseChain, stage: Program, first: bool) -> Program:
        """A nat chain sees only the first packet of a connection, and only until one chain translates it."""
        inward = base.hook in _ENTRY_HOOKS
        translated = equals(conntrack.TRANSLATED["dst" if inward else "src"], 1)
        opens = _IS_NEW
        if f.STATE in self.read([base]):
            opens = any_of(opens, all_of(equals(f.STATE, f.RELATED), Maybe("it opens a related connection")))
        later = (other for other in self.bases if other.hook not in _ENTRY_HOOKS or other.place > base.place)
        if inward and self.translates and f.DST_TYPE in self.read(later):
            elsewhere = all_of(translated, equals(REDIRECTED, 0))
            stage += (If(elsewhere, (Pick(f.DST_TYPE, ((f.UNICAST, f.BROADCAST),)),)),)
        return _when(all_of(opens, _first_seen(base.hook), TRUE if first else negate(translated)), stage)


def _writes_destination(table: Table) -> bool:
    return not Survey([table]).written.isdisjoint((f.DST_IP, f.DST_IP6))


def _first_seen(hook: Hook) -> Formula:
    """What comes back over the loopback interface went through tracking and destination NAT on its way out."""
    return negate(equals(f.IN_PORT, port_value("lo"))) if hook == "prerouting" else TRUE


def _when(condition: Formula, program: Program) -> Program:
    return program if condition is TRUE else (If(condition, program),)


def _saved(var: Var) -> Var:
    return Var(f"saved {var.name}", var.width)


def _restoring(var: Var, program: Program) -> Program:
    return (Copy(var, _saved(var)), *program, Copy(_saved(var), var))
