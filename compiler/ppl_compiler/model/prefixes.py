"""Tables that forward by destination prefix, reduced to the ranges of addresses that get each list of actions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from ppl_compiler.model.actions import Program
from ppl_compiler.model.fields import DST_IP, FAMILIES
from ppl_compiler.model.tables import Route, RoutingTable, Rule, Table
from ppl_solvers.formula import Formula, In, all_of, any_of
from ppl_solvers.ranges import Range

_FEWEST_FLOWS = 32


class Merged(NamedTuple):
    """A table with its run of prefixes merged. The rules before and after that run stay as they are."""

    before: Sequence[Rule]
    packets: Mapping[Program, Formula]
    after: Sequence[Rule]


def merged_routes(table: RoutingTable) -> Merged:
    return Merged((), _by_actions((version, *runs) for version, runs in table.runs.items()), ())


def merged_flows(table: Table) -> Merged | None:
    """None where there is no long run of flows that match a destination alone, or where those may tie."""
    rules, by_prefix = table.rules, table.by_prefix()
    others = [-1, *by_prefix.get(None, ()), len(rules)]
    start, stop = max(((last + 1, first) for last, first in pairwise(others)), key=lambda run: run[1] - run[0])
    if stop - start < _FEWEST_FLOWS:
        return None
    if any(0 < edge < len(rules) and rules[edge - 1].priority == rules[edge].priority for edge in (start, stop)):
        return None
    flows = (
        (prefix, rules[i]) for prefix, indices in by_prefix.items() if prefix for i in indices if start <= i < stop
    )
    runs = _sweep([(*prefix, -rule.priority, rule.actions, 0) for prefix, rule in flows])
    return Merged(rules[:start], _by_actions([(4, *runs)]), rules[stop:]) if runs else None


def _sweep(flows: list[Route]) -> tuple[list[int], list[Route | None]] | None:
    """As for routes, except that the lowest metric wins whatever its prefix."""
    winners: dict[int, Route | None] = {0: None}
    around: list[tuple[int, Route | None]] = [(DST_IP.top + 2, None)]
    for flow in [*sorted(flows, key=lambda flow: (flow[0], -flow[1])), (DST_IP.top + 1, DST_IP.top + 1, 0, (), 0)]:
        while around[-1][0] < flow[0]:
            last, _ = around.pop()
            winners[last + 1] = around[-1][1]
        outer = around[-1][1]
        if outer and outer[2] == flow[2] and outer[3] != flow[3]:
            return None
        winners[flow[0]] = outer if outer and outer[2] < flow[2] else flow
        around.append((flow[1], winners[flow[0]]))
    del winners[DST_IP.top + 1]
    return list(winners), list(winners.values())


def _by_actions(sweeps: Iterable[tuple[int, list[int], list[Route | None]]]) -> dict[Program, Formula]:
    parts: dict[Program, list[Formula]] = defaultdict(list)
    for version, starts, winners in sweeps:
        family = FAMILIES[version]
        groups: dict[int, tuple[Program, list[Range]]] = {}
        ranges: list[Range] = []
        previous = None
        for start, end, route in zip(starts, [*starts[1:], family.dst.top + 1], winners, strict=True):
            actions = route and route[3]
            if actions is None:
                pass
            elif actions is previous:
                ranges[-1] = (ranges[-1][0], end - 1)
            else:
                ranges = (groups.get(id(actions)) or groups.setdefault(id(actions), (actions, [])))[1]
                ranges.append((start, end - 1))
            previous = actions
        for actions, ranges in groups.values():
            parts[actions].append(all_of(family.test, In(family.dst, tuple(ranges))))
    return {actions: any_of(*formulas) for actions, formulas in parts.items()}
