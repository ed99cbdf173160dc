"""Tables that forward by destination prefix, reduced to the ranges of addresses that get each list of actions."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import inf
from operator import itemgetter
from typing import NamedTuple

from ppl_compiler.model.actions import End, Program
from ppl_compiler.model.tables import FlowTable, PrefixTable, Route, RoutingTable, Rule, Table
from ppl_solvers.formula import Formula, In, all_of, any_of, negate
from ppl_solvers.ranges import Range

_FEWEST_FLOWS = 32
_BEYOND: Program = (End("unknown", "beyond the last address"),)


class Merged(NamedTuple):
    """A table with its run of prefixes merged. The rules before and after that run stay as they are."""

    before: Sequence[Rule]
    packets: Mapping[Program, Formula]
    after: Sequence[Rule]


class _TieError(Exception):
    """Flows of one priority share addresses, and differ in their actions."""


def merged_routes(table: RoutingTable) -> Merged:
    return Merged((), _by_actions(table, table.routes), ())


def merged_flows(table: Table) -> Merged | None:
    """None where there is no long run of flows that match a destination alone, or where those may tie."""
    if not isinstance(table, FlowTable) or len(routes := table.routes[4]) < _FEWEST_FLOWS:
        return None
    metrics = sorted(map(itemgetter(2), routes))
    gaps = pairwise(sorted({-inf, *(-rule.priority for rule in table.others), inf}))
    low, high = max(gaps, key=lambda gap: bisect_left(metrics, gap[1]) - bisect_right(metrics, gap[0]))
    run = [route for route in routes if low < route[2] < high]
    if len(run) < _FEWEST_FLOWS:
        return None
    try:
        packets = _by_actions(table, {4: run})
    except _TieError:
        return None
    rest = table.with_others([route for route in routes if not low < route[2] < high] if len(run) < len(routes) else [])
    start = bisect_right(rest, low, key=lambda rule: -rule.priority)
    return Merged(rest[:start], packets, rest[start:])


def _by_actions(table: PrefixTable, by_version: Mapping[int, list[Route]]) -> dict[Program, Formula]:
    parts: dict[Program, list[Formula]] = defaultdict(list)
    for version, routes in by_version.items():
        family = table.families[version]
        groups = _ranges(_sweep(routes, family.dst.top, isinstance(table, RoutingTable)))
        tests = [all_of(family.test, In(family.dst, tuple(ranges))) for _, ranges in groups]
        # The most scattered addresses, such as a default route's, cost nothing as the rest of the others.
        rest = max(range(len(groups)), key=lambda index: len(groups[index][1]))
        tests[rest] = all_of(family.test, negate(any_of(*tests[:rest], *tests[rest + 1 :])))
        for (actions, _), test in zip(groups, tests, strict=True):
            if actions is not None:
                parts[actions].append(test)
    return {actions: any_of(*formulas) for actions, formulas in parts.items()}


def _ranges(changes: Mapping[int, Program | None]) -> list[tuple[Program | None, list[Range]]]:
    groups: dict[int, tuple[Program | None, list[Range]]] = {}  # by identity, as hashing a program is slow
    start, previous = 0, changes[0]
    for address, actions in changes.items():
        if actions is not previous:
            group = groups.get(id(previous)) or groups.setdefault(id(previous), (previous, []))
            group[1].append((start, address - 1))
            start, previous = address, actions
    return list(groups.values())


def _sweep(routes: list[Route], top: int, longest_wins: bool) -> dict[int, Program | None]:
    """The winning actions from each address on, in order of address."""
    ordered = sorted(routes, key=itemgetter(1), reverse=True)
    ordered.sort(key=itemgetter(0))
    beyond: Route = (top + 1, top + 1, 0, _BEYOND, 0)
    changes: dict[int, Program | None] = {0: None}
    # Prefixes nest, so those that hold the current address form a stack: where each ends, and what wins in it.
    around: list[tuple[int, Route | None]] = []
    end, winner = top + 1, None
    for route in (*ordered, beyond):
        first, last, metric, actions, number = route
        while end < first:
            address = end + 1
            end, winner = around.pop()
            changes[address] = winner and winner[3]
        around.append((end, winner))
        end = last
        if winner is None or (longest_wins and (winner[0] != first or winner[1] != last)):
            pass
        elif winner[2] == metric and not longest_wins and winner[3] != actions:
            raise _TieError
        elif (winner[2], winner[4]) < (metric, number):
            continue
        winner, changes[first] = route, actions
    return changes
