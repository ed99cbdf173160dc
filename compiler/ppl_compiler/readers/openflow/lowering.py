"""OpenFlow's actions and groups, as programs of the model's primitives."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from ppl_compiler.model import actions as a
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Assume, Call, Choose, Clone, Copy, If, Output, Program, Set, unknown
from ppl_compiler.model.tables import FlowTable, Table
from ppl_compiler.model.values import port_value
from ppl_compiler.readers.openflow import conntrack, headers
from ppl_compiler.readers.openflow.action_set import ActionSet, in_order
from ppl_compiler.readers.openflow.fields import CT_LABEL, CT_STATE, IP_FRAG, VIRTUAL_PORTS, width_of
from ppl_compiler.readers.openflow.flows import Bits, Bucket, Group, Op, Ops, TableId, Term, nested
from ppl_compiler.readers.openflow.matches import FRAGMENT_HEADER, IS_LATER, TWO_TAGS
from ppl_compiler.readers.openflow.settings import TABLES, Settings
from ppl_solvers.formula import FALSE, TRUE, Formula, Var, all_of, any_of, between, equals, negate, one_of

_REAL_PORT, _PORT_REPLACED = Var("real in_port", f.IN_PORT.width), Var("in_port replaced", 1)
_RESTORE_PORT = If(equals(_PORT_REPLACED, 1), (Copy(_REAL_PORT, f.IN_PORT), Set(_REAL_PORT, 0), Set(_PORT_REPLACED, 0)))
_RESUBMITTED = Var("resubmitted", 1)
_FLOODING = Assume("normal floods over trunk ports, as it does until it has learned the destination")
_IS_FORWARDED = negate(between(f.ETH_DST, 0x0180C2000000, 0x0180C200000F))
_IP_HEADER = frozenset((f.SRC_IP, f.DST_IP, f.SRC_IP6, f.DST_IP6, f.DSCP, f.ECN, f.TTL, f.FLOW_LABEL))
_PROTOCOL_0 = all_of(f.IS_IP, equals(f.PROTOCOL, 0))
_ASSUME_REWRITTEN = If(_PROTOCOL_0, (Assume("the switch rewrites IP protocol 0, which Open vSwitch does not"),))
_REWRITE_UNKNOWN = If(_PROTOCOL_0, (unknown("a rewrite of IP protocol 0 is not modelled"),))
_NO_NUMBERS = unknown("the number of a port that is only known by name is not modelled: dump with --no-names")
_NO_ORDER = unknown("the table after one that is only known by name is not known: dump with --no-names")
_MAX_WATCH_DEPTH = 8


class Features(NamedTuple):
    """What a pipeline uses anywhere that changes how other flows are lowered."""

    vlans: bool
    pushes_tags: bool
    action_set: bool
    exits: bool
    port_names: bool
    looked_up_by_port: frozenset[TableId]
    """The tables that `resubmit` searches with another `in_port`."""
    resubmitted: frozenset[TableId]
    protocol_0: bool


def survey(lists: Iterable[tuple[TableId, Ops]], terms: Collection[Term], ports: Iterable[str]) -> Features:
    ops = [(table, op) for table, written in lists for op in nested(written)]
    names = {op.name for _, op in ops}
    resubmits = [
        (table if op.args[1] is None else op.args[1], op.args[0]) for table, op in ops if op.name == "resubmit"
    ]
    return Features(
        vlans=bool(names & {"push_vlan", "pop_vlan"}) or any(var is f.VLAN_TCI for var, _, _ in terms),
        pushes_tags="push_vlan" in names,
        action_set="write_actions" in names,
        exits="exit" in names,
        port_names=any(not port.isdigit() and port != "LOCAL" for port in ports),
        looked_up_by_port=frozenset(table for table, port in resubmits if port),
        resubmitted=frozenset(table for table, _ in resubmits),
        protocol_0=(f.PROTOCOL, 0, 0xFF) in terms,
    )


def inert(text: str) -> Program:
    """Does nothing to the packet, yet keeps flows that differ in it from counting as the same decision."""
    return (Clone((Assume(text),)),)


class Lowering:
    """Makes the tables of one switch as they are named, and the programs that run in them."""

    def __init__(
        self, start: TableId, features: Features, groups: Mapping[int, Group], name: str, settings: Settings
    ) -> None:
        self.settings = settings
        self._silent = settings.ports_without("forward")
        self.start, self.features, self.groups, self.name = start, features, groups, name
        self.tables: dict[TableId, FlowTable] = {}
        self.group_tables = {id: Table(f"group {id}", "priority") for id in groups}
        self.action_set = ActionSet()
        self._stages: dict[TableId, Table] = {}

    def table(self, id: TableId) -> FlowTable:
        if id not in self.tables:
            self.tables[id] = FlowTable(str(id), (*self.prologue(id), a.NO_ENTRY), self.name)
        return self.tables[id]

    def prologue(self, table: TableId) -> Program:
        """What every flow of the table starts with."""
        restore = (_RESTORE_PORT,) if table in self.features.looked_up_by_port else ()
        return restore + ((Set(_RESUBMITTED, 0),) if self._notes_resubmits(table) else ())

    def _notes_resubmits(self, table: TableId) -> bool:
        """`resubmit` takes no notice of what a table is set to do on a miss."""
        return table in self.settings.misses and table in self.features.resubmitted

    def set_misses(self) -> None:
        """Once every flow has been lowered."""
        misses, pending = self.settings.misses, list(self.tables)
        passed = {id for id, miss in misses.items() if miss == "continue"}
        passed -= {id for id, table in self.tables.items() if table.size}
        for id in pending:
            if id not in misses:
                continue
            if misses[id] == "controller":
                program: Program = (a.TO_CONTROLLER,)
            elif any(isinstance(other, str) for other in self.tables):
                program = (_NO_ORDER,)
            elif (later := next((n for n in TABLES[int(id) + 1 :] if n not in passed), None)) is None:
                continue
            else:
                pending += [later] * (later not in self.tables)
                program = (Call(self.table(later)),)
            table = self.tables[id]
            table.default = (
                (If(equals(_RESUBMITTED, 1), table.default, program),) if self._notes_resubmits(id) else program
            )

    def main(self) -> Program:
        deaf = one_of(f.IN_PORT, map(port_value, self.settings.ports_without("receive")))
        refused = any_of(deaf, all_of(f.IS_IP, negate(f.IS_WHOLE)) if self.settings.fragments == "drop" else FALSE)
        refuse = (If(refused, (a.DROP,)),) if refused is not FALSE else ()
        note_tags = (If(headers.HAS_TWO_TAGS, (Set(TWO_TAGS, 1),)),) if self.features.vlans else ()
        return refuse + note_tags + self.pipeline(self.start)

    def pipeline(self, table: TableId) -> Program:
        program = Call(self.table(table)), *self.epilogue()
        if not self.features.exits:
            return program
        # Whatever ovs-actions(7) says, the switch skips the action set after `exit`.
        return (Call(self._stages.setdefault(table, Table("pipeline", "priority", program)), stage=True),)

    def epilogue(self) -> Program:
        """What the pipeline ends with, and each clone too."""
        return (Call(self.action_set.run),) if self.features.action_set else ()

    def program(self, ops: Ops, table: TableId, has_ports: bool = False) -> Program:
        """`has_ports` says that the match allows only TCP, UDP or SCTP."""
        return tuple(action for op in ops for action in self.op(op, table, has_ports))

    def op(self, op: Op, table: TableId, has_ports: bool) -> Program:
        whole: tuple[Any, ...] = op.name, *op.args
        match whole:
            case "output", port:
                return self.output(port)
            case "output_field", bits:
                return self.output_field(bits)
            case "group", id if id in self.groups:
                return (Call(self.group_tables[id]),)
            case "group", id:
                return (unknown(f"group {id} is not given: add what ovs-ofctl dump-groups prints"),)
            case "set", terms:
                return self.rewriting(terms) + headers.write(terms)
            case "set_transport", var, value:
                icmp = Set(f.ICMP_TYPE if var is f.SRC_PORT else f.ICMP_CODE, value & 0xFF)
                return (Set(var, value) if has_ports else If(f.IS_ICMP, (icmp,), (Set(var, value),)),)
            case "move", source, target:
                return self.readable(source) + self.rewriting(target) + _reading(source, headers.move(source, target))
            case "any_value", bits, top, text:
                return Assume(f"{text} gives the value that is needed"), *headers.scramble(bits, top)
            case "push", bits:
                return (() if bits[0][0] is f.IN_PORT else self.readable(bits)) + _reading(bits, headers.push(bits))
            case "pop", bits:
                return headers.pop(bits, self.features.port_names)
            case ("push_vlan",):
                return headers.PUSH_VLAN
            case ("pop_vlan",):
                return headers.POP_VLAN
            case "push_mpls", eth_type:
                return headers.push_mpls(eth_type)
            case "pop_mpls", eth_type:
                return headers.pop_mpls(eth_type)
            case ("dec_ttl",):
                return (a.DecrementTtl((a.RETURN,)),)
            case ("dec_mpls_ttl",):
                return (Assume("the MPLS TTL does not run out"),)
            case "meter", id:
                return (Assume(f"meter {id} lets the packet through"),)
            case "goto", target:
                return (Call(self.table(target)),)
            case "resubmit", port, target:
                target = table if target is None else target
                call: Program = (Set(_RESUBMITTED, 1),) if self._notes_resubmits(target) else ()
                call += (Call(self.table(target)),)
                if port is None:
                    return call
                return Copy(f.IN_PORT, _REAL_PORT), Set(f.IN_PORT, port_value(port)), Set(_PORT_REPLACED, 1), *call
            case ("exit",):
                return (a.ACCEPT,)
            case ("clone",):
                return (Clone(self.program(op.inner, table, has_ports) + self.epilogue()),)
            case ("choose",):
                return (Choose(tuple(self.op(member, table, has_ports) for member in op.inner)),)
            case ("write_actions",):
                return self.action_set.write(op.inner)
            case ("clear_actions",):
                return (Call(self.action_set.clear),) if self.features.action_set else ()
            case "ct", target, nat, flags:
                return self.track(target, nat, flags, op.inner, table)
            case ("ct_clear",):
                return conntrack.UNTRACK
            case ("learn", *_, text) | ("inert", text):
                return inert(text)
        return (unknown(f"{op.args[0] if op.name == 'unknown' else op.name} is not modelled"),)

    def rewriting(self, parts: Iterable[tuple[Var, int, int]]) -> Program:
        """Open vSwitch shows later tables the new header of IP protocol 0, and sends the old one."""
        if _IP_HEADER.isdisjoint(var for var, _, _ in parts):
            return ()
        return (_REWRITE_UNKNOWN if self.features.protocol_0 else _ASSUME_REWRITTEN,)

    def output(self, port: str) -> Program:
        flood = Output(None, but=self.settings.ports_without("forward", "flood"))
        match port:
            case "IN_PORT":
                return (Output(f.IN_PORT, back=True, but=self._silent),)
            case "FLOOD":
                return (flood,)
            case "ALL":
                return (Output(None, but=self._silent),)
            case "NORMAL":
                return _FLOODING, If(_IS_FORWARDED, (flood,))
            case "CONTROLLER":
                return (a.TO_CONTROLLER,)
            case "TABLE":
                return (Call(self.table(self.start)),)
        return () if port in VIRTUAL_PORTS or port in self._silent else (Output(port),)

    def output_field(self, bits: Bits) -> Program:
        (var, _, width), *others = bits
        if var is f.IN_PORT:
            return ()
        if self.features.port_names:
            return (_NO_NUMBERS,)
        if width == var.width and not others and var is not f.PROTOCOL:
            return (*self.readable(bits), Output(var, but=self._silent))
        port = Var(f"port of {width_of(bits)} bits", width_of(bits))
        return (
            *self.readable(bits),
            Clone((*_reading(bits, headers.move(bits, ((port, 0, port.width),))), Output(port, but=self._silent))),
        )

    def readable(self, bits: Bits) -> Program:
        """Gives up where the model does not hold the field's real value."""
        var = bits[0][0]
        if var is f.IN_PORT and self.features.port_names:
            return (_NO_NUMBERS,)
        if var in (CT_STATE, IP_FRAG):
            return (unknown(f"copying {var.name} is not modelled"),)
        if var is CT_LABEL:
            any_label = Assume("the connection has the ct_label that is needed"), a.Pick(var, ((0, var.top),))
            return (If(conntrack.CONTINUES, any_label),)
        return ()

    def track(
        self, target: TableId | None, nat: conntrack.Nat | None, flags: str, inner: Ops, table: TableId
    ) -> Program:
        """A tracked copy goes on at `target`. The packet itself carries on untracked, after any NAT."""
        zone, commit = self.program(inner[:1], table), self.program(inner[1:], table)
        effects = (*inert(f"ct({flags})"), *commit) if flags else commit
        effects += conntrack.translate(nat) if nat else ()
        if target is None:
            return Clone(zone), *effects, *conntrack.UNTRACK
        return *effects, Clone((*conntrack.TRACK, *zone, *self.pipeline(target))), *conntrack.UNTRACK

    def group(self, group: Group) -> Program:
        buckets = [bucket for bucket in group.buckets if bucket.weight or group.type != "select"]
        copies: list[Program] = [(Clone(self.program(in_order(bucket.actions), self.start)),) for bucket in buckets]
        if group.type in ("all", "indirect"):
            return tuple(clone for (clone,) in copies)
        alive = [self.alive(bucket) for bucket in buckets]
        first_alive = _first(list(zip(alive, copies, strict=True)))
        if group.type == "ff" or len(copies) < 2:
            return first_alive
        branches = (
            copy if test is TRUE else (If(test, copy, first_alive),) for test, copy in zip(alive, copies, strict=True)
        )
        return (Choose(tuple(dict.fromkeys(branches))),)

    def alive(self, bucket: Bucket, watching: tuple[int, ...] = ()) -> Formula:
        if bucket.watch_port is None and bucket.watch_group is None:
            return TRUE
        watched = bucket.watch_port
        port = FALSE if watched is None or watched in self.settings.ports_without() else equals(f.port_down(watched), 0)
        group = self.groups.get(-1 if bucket.watch_group is None else bucket.watch_group)
        if group is None or group.id in watching or len(watching) == _MAX_WATCH_DEPTH:
            return port
        return any_of(port, *(self.alive(other, (*watching, group.id)) for other in group.buckets))


def _reading(bits: Bits, program: Program) -> Program:
    """Shows the program the protocol as the switch reads it."""
    if bits[0][0] is not f.PROTOCOL:
        return program
    real = Var("real protocol", f.PROTOCOL.width)
    later = Copy(f.PROTOCOL, real), Set(f.PROTOCOL, FRAGMENT_HEADER), *program, Copy(real, f.PROTOCOL)
    return (If(all_of(f.IS_IPV6, IS_LATER), later, program),)


def _first(options: list[tuple[Formula, Program]]) -> Program:
    """Runs the first program whose test holds. Halving keeps a long list from nesting deeply."""
    if not options or options[0][0] is TRUE:
        return options[0][1] if options else ()
    if len(options) == 1:
        return (If(*options[0]),)
    early, late = options[: len(options) // 2], options[len(options) // 2 :]
    return (If(any_of(*(test for test, _ in early)), early[0][1] if len(early) == 1 else _first(early), _first(late)),)
