"""Joins a node's forwarding table and firewalls into the one program that the node runs."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import (
    DROP,
    TO_SELF,
    Assume,
    Call,
    Choose,
    Copy,
    DecrementTtl,
    If,
    Output,
    Program,
    Set,
    unknown,
)
from ppl_compiler.model.document import Binding, Firewall
from ppl_compiler.model.evaluate import Box
from ppl_compiler.model.rerouting import first_lookup, flagged, rerouted, turned_back
from ppl_compiler.model.source import BadInput, Problem
from ppl_compiler.model.survey import Survey
from ppl_compiler.model.tables import REDIRECTED, UNFOLLOWED, RoutingTable, RuleSet, Table
from ppl_compiler.model.values import port_name, port_value
from ppl_solvers.formula import FALSE, TRUE, Formula, Var, all_of, any_of, equals, negate, one_of

Kind = Literal["switch", "router", "open", "host"]
"""An open node has no forwarding table, and may pass a packet along any route to the owner of its destination."""
IS_OWN = equals(f.IN_PORT, 0)
"""A packet that the device sends itself."""
LOOPBACK = "lo"
_ANOTHER_INTERFACE = "other0"
_UNFOLLOWED = unknown("a filter steers or rewrites it, which is not modelled")
_TAG_TYPE, _REAL_TYPE = 0x8100, Var("type under two tags", f.ETH_TYPE.width)
_HIDE_TYPE = If(negate(equals(f.VLAN_TAGS[1], 0)), (Copy(f.ETH_TYPE, _REAL_TYPE), Set(f.ETH_TYPE, _TAG_TYPE)))
"""Open vSwitch reads a second tag's type as the Ethernet type."""
_RESTORE_TYPE = If(
    all_of(equals(f.ETH_TYPE, _TAG_TYPE), negate(equals(_REAL_TYPE, 0))), (Copy(_REAL_TYPE, f.ETH_TYPE),)
)


class Plan(NamedTuple):
    """What the topology says of one node."""

    name: str
    kind: Kind
    ports: Mapping[str, Formula]
    """Each port, with the packets that an open node may send out of it."""
    unnamed: Collection[str]
    """The ports that stand for the ends of links which name none."""
    edge_ports: Collection[str]
    own: Formula
    """The packets that are addressed to the node."""
    two_tags: bool = False
    """Whether a packet may arrive with two VLAN tags."""


def build_box(plan: Plan, forwarding: RuleSet | None, bound: Sequence[tuple[Firewall, Sequence[Binding]]]) -> Box:
    stages = _Stages(plan)
    for firewall, bindings in bound:
        stages.add(firewall, bindings)
    stages.add_groups()
    inward = (*stages.port_lists(), *stages.arriving)
    tested = interfaces_tested(inward + stages.local + stages.passing + stages.own + stages.leaving, plan.unnamed)
    routing = stages.routing(forwarding) if forwarding and plan.kind != "host" else ()
    egress = {port: stages.egress(port, tested) for port in plan.ports}
    if plan.unnamed and f.IN_PORT in tested:
        guess = any_interface(f.IN_PORT, tested, f"the packet enters {plan.name} by")
        inward = (*when(one_of(f.IN_PORT, map(port_value, plan.unnamed)), guess), *inward)
    inward = (*stages.context(), *stages.doubts, *when(negate(IS_OWN), inward))
    if plan.kind == "host":
        ingress = (*inward, If(IS_OWN, (Output(None, back=True),), (TO_SELF,)))
    elif forwarding is None:
        outputs = (a for port, packets in plan.ports.items() for a in when(packets, (Output(port, back=True),)))
        ingress = (*inward, *when(plan.own, (TO_SELF,)), *outputs)
    else:
        ingress = (*_unroutable(forwarding), *inward, *routing)
        if plan.two_tags and plan.kind == "switch" and not forwarding.reads_tags:
            ingress = (*inward, _HIDE_TYPE, *routing)
            egress = {port: (_RESTORE_TYPE, *program) for port, program in egress.items()}
        if plan.unnamed:
            doubt = (unknown(f"a link of {plan.name} names no port, so it is not known where its other ports lead"),)
            egress |= {port: egress[port] + doubt for port in plan.edge_ports}
    return Box(ingress, tuple(plan.ports), {port: program for port, program in egress.items() if program}, stages.local)


def when(condition: Formula, program: Program) -> Program:
    if not program or condition is FALSE:
        return ()
    return program if condition is TRUE else (If(condition, program),)


def chosen_list(firewall: Firewall) -> Program:
    """The program that `chain` picks, or else the only list."""
    rules = firewall.rules
    if firewall.chain is not None:
        return rules.entries[firewall.chain].program
    if len(rules.lists) > 1:
        hint = f"pick one with `chain NAME`: {', '.join(rules.lists)}"
        raise BadInput(Problem(firewall.span, f"firewall {rules.name} has several lists", hint))
    return next(iter(rules.lists.values()), ())


def interfaces_tested(program: Program, needed: object = True) -> dict[Var, list[str]]:
    """For `IN_PORT` and `OUT_PORT`, where the program tests them: a name of each kind, the loopback aside."""
    tests = Survey([Box(program)]).layout.tests if needed and program else {}
    names = {
        var: sorted({port_name(low) for ranges in tests[var] for low, _ in ranges if low > 1} - {LOOPBACK})
        for var in (f.IN_PORT, f.OUT_PORT)
        if var in tests
    }
    return {var: [*dict.fromkeys([*kinds, _ANOTHER_INTERFACE])] for var, kinds in names.items()}


def any_interface(var: Var, tested: Mapping[Var, Sequence[str]], saying: str) -> Program:
    names = tested.get(var, ())
    if len(names) < 2:
        return tuple(Set(var, port_value(name)) for name in names)
    texts = {name: "an interface that no rule names" if name == _ANOTHER_INTERFACE else name for name in names}
    return (Choose(tuple((Assume(f"{saying} {text}"), Set(var, port_value(name))) for name, text in texts.items())),)


def _unroutable(forwarding: RuleSet) -> Program:
    """A router is no black hole for ARP, or for an IP version that it has no routes of."""
    tables = [table for table in forwarding.tables if isinstance(table, RoutingTable)]
    routed = any_of(*(f.FAMILIES[v].test for v in f.FAMILIES if any(table.routes[v] for table in tables)))
    return when(negate(routed if routed is not FALSE else f.IS_IP), (DROP,)) if forwarding.kind == "routes" else ()


class _Stages:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.hooked = False
        self.by_port: dict[tuple[str, str], Program] = {}
        self.groups: dict[tuple[str | None, str], dict[Table, If]] = {}
        self.doubts: Program = ()
        self.arriving: Program = ()
        self.local: Program = ()
        self.passing: Program = ()
        self.own: Program = ()
        self.leaving: Program = ()

    def add(self, firewall: Firewall, bindings: Sequence[Binding]) -> None:
        rules = firewall.rules
        if firewall.chain is None:
            self.doubts += when(f.IS_IP, rules.doubts)
        if rules.hooks:
            self._add_hooks(firewall, self._bound(bindings, "in", f.IN_PORT), self._bound(bindings, "out", f.OUT_PORT))
            return
        for (_, port), direction in bindings:
            own = [each for each in rules.attachments if each.port or self.plan.kind == "host"]
            if port is not None:
                here = [each for each in own if each.port and each.port.lower() == port.lower()]
                own = here if len(rules.lists) > 1 else []  # a port only narrows a configuration's own bindings
            own = [each for each in own if direction in (None, each.direction)]
            if own and firewall.chain is None:
                for attachment in own:
                    self._add_list(rules, port or attachment.port, attachment.direction, attachment.program)
                continue
            both = port is not None or self.plan.kind == "host"
            for side in [direction] if direction else ["in", "out"] if both else ["in"]:
                self._add_list(rules, port, side, chosen_list(firewall))

    def _add_list(self, rules: RuleSet, port: str | None, direction: str, program: Program) -> None:
        match program:
            case (If(_, (), (Call(table),)) as stateful,) if table.kind == "set":
                self.groups.setdefault((port, direction), {})[table] = stateful
            case _:
                doubt = when(flagged(program, UNFOLLOWED), (_UNFOLLOWED,)) if rules.format == "juniper" else ()
                self._attach(port, direction, program + doubt)

    def add_groups(self) -> None:
        """Security groups in one place allow what any of them allows."""
        for (port, direction), groups in self.groups.items():
            (whole, stateful), *others = groups.items()
            if others:
                default = next((group.default for group in groups if group.default != (DROP,)), (DROP,))
                whole = Table("+".join(group.name for group in groups), "set", default, whole.span)
                whole.rules = [rule for group in groups for rule in group.rules]
            self._attach(port, direction, (stateful._replace(otherwise=(Call(whole, stage=True),)),))

    def _attach(self, port: str | None, direction: str, program: Program) -> None:
        program = when(f.IS_IP, program)
        if port is not None:
            self.by_port[port, direction] = self.by_port.get((port, direction), ()) + program
        elif direction == "in":
            self.arriving += program
        else:
            self.leaving += program

    def _bound(self, bindings: Sequence[Binding], direction: str, var: Var) -> Formula:
        ports = [port for (_, port), side in bindings if side in (None, direction)]
        return TRUE if None in ports else one_of(var, (port_value(port) for port in ports if port))

    def _add_hooks(self, firewall: Firewall, entering: Formula, leaving: Formula) -> None:
        self.hooked |= firewall.rules.format != "ppl"
        hooks, crossing = firewall.rules.hooks, any_of(entering, leaving)
        if firewall.chain is not None:
            program = chosen_list(firewall)
            if self.plan.kind != "host":
                self.passing += when(crossing, program)
            elif firewall.chain == "OUTPUT":
                self.own += when(leaving, program)
            else:
                self.local += when(entering, program)
            return
        self.arriving += when(entering, hooks.get("prerouting", ()))
        self.local += when(entering, hooks.get("input", ()))
        self.passing += when(crossing, hooks.get("forward", ()))
        self.own += when(leaving, hooks.get("output", ()))
        self.leaving += when(crossing, hooks.get("postrouting", ()))

    def context(self) -> Program:
        """What a host firewall knows of a packet besides its header."""
        if not self.hooked:
            return ()
        local = TRUE if self.plan.kind == "host" else self.plan.own
        received = (Set(f.SRC_TYPE, f.UNICAST), *when(local, (Set(f.DST_TYPE, f.LOCAL),)))
        return Set(f.MARK, 0), Set(f.DST_TYPE, f.UNICAST), If(IS_OWN, (Set(f.SRC_TYPE, f.LOCAL),), received)

    def port_lists(self) -> Program:
        ports: dict[Program, list[int]] = {}
        for (port, direction), program in self.by_port.items():
            if direction == "in":
                ports.setdefault(program, []).append(port_value(port))
        return tuple(If(one_of(f.IN_PORT, values), program) for program, values in ports.items())

    def routing(self, forwarding: RuleSet) -> Program:
        """Takes the output hook out of `egress` where that can make a router route again."""
        lookup = next(iter(forwarding.lists.values()), ())
        if self.plan.kind != "router":
            return lookup
        own: Program = ()
        if rerouted(self.own) is not FALSE:
            own, self.own = (*first_lookup(lookup, self.own), *self.loop_back(self.plan.own)), ()
        return *when(flagged(self.arriving, REDIRECTED), (TO_SELF,)), *when(IS_OWN, own), *lookup

    def loop_back(self, addresses: Formula) -> Program:
        """For after the output hook."""
        loopback = port_value(LOOPBACK)
        arrive = Set(f.IN_PORT, loopback), Set(f.OUT_PORT, 0), Set(f.DST_TYPE, f.LOCAL), *self.arriving, TO_SELF
        return when(turned_back(self.own, addresses), (Set(f.OUT_PORT, loopback), *self.leaving, *arrive))

    def egress(self, port: str, tested: Mapping[Var, Sequence[str]]) -> Program:
        passing = (DecrementTtl((DROP,)), *self.passing) if self.plan.kind == "router" else self.passing
        own = self.own + (self.loop_back(FALSE) if self.plan.kind == "host" else ())
        program: Program = (If(IS_OWN, own, passing),) if own or passing else ()
        program += self.leaving + self.by_port.get((port, "out"), ())
        if port in self.plan.unnamed:
            program = any_interface(f.OUT_PORT, tested, f"the packet leaves {self.plan.name} by") + program
        return (*program, Set(f.MARK, 0)) if self.hooked else program
