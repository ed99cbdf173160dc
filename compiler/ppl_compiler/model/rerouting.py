"""What Linux does with a packet whose destination its own firewall has changed."""

from collections.abc import Iterator
from functools import cache

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import ACCEPT, Action, Call, Choose, If, Output, Program, Set, flatten
from ppl_compiler.model.tables import DNAT, REDIRECTED, ROUTE_AGAIN, RoutingTable, reachable_tables
from ppl_compiler.model.values import port_value
from ppl_solvers.formula import Formula, Var, all_of, any_of, between, equals


def flagged(hook: Program, *flags: Var) -> Formula:
    """That the hook has set one of the flags. It is `FALSE` where no rule can, so that others pay nothing."""
    written = {action.field for action in _actions(hook) if isinstance(action, Set)}
    return any_of(*(equals(flag, 1) for flag in flags if flag in written))


def rerouted(output_hook: Program) -> Formula:
    return flagged(output_hook, DNAT, ROUTE_AGAIN)


def turned_back(output_hook: Program, own: Formula) -> Formula:
    """That the hook has turned the packet to the device itself."""
    again = rerouted(output_hook)
    return any_of(flagged(output_hook, REDIRECTED), *(all_of(again, test) for test in _loopbacks(output_hook, own)))


def first_lookup(routing: Program, output_hook: Program) -> Program:
    """Routes an own packet and runs the hook, which sees that route's port. Goes on only with what is routed again."""
    again = rerouted(output_hook)

    @cache
    def hooked(program: Program) -> Program:
        match program:
            case (Output(str(port)),):
                return Set(f.OUT_PORT, port_value(port)), *output_hook, If(again, (), (*program, ACCEPT))
            case (Choose(branches),):
                return (Choose(tuple(map(hooked, branches))),)
        return *program, ACCEPT

    def copied(action: Action) -> Action:
        if not isinstance(action, Call) or not isinstance(action.table, RoutingTable):
            return action
        table = RoutingTable(action.table.name, action.table.source, hooked(action.table.default))
        table.place = action.table.place
        for version, routes in action.table.routes.items():
            table.routes[version] = [(*route[:3], hooked(route[3]), route[4]) for route in routes]
        return Call(table)

    return tuple(map(copied, routing))


def _loopbacks(hook: Program, own: Formula) -> Iterator[Formula]:
    """IPv6 is tested only where the hook writes it, as a test brings it into every policy's traffic."""
    yield own
    yield all_of(f.IS_IPV4, between(f.DST_IP, 127 << 24, 2**31 - 1))
    if any(isinstance(action, Set) and action.field == f.DST_IP6 for action in _actions(hook)):
        yield all_of(f.IS_IPV6, equals(f.DST_IP6, 1))


def _actions(hook: Program) -> Iterator[Action]:
    for program in hook, *(program for table in reachable_tables(hook) for program in table.programs()):
        yield from flatten(program)
