"""Which traffic do two firewalls, or two flow tables, treat differently?"""

from collections.abc import Iterator

from ppl_compiler.checks.diff.edits import edited
from ppl_compiler.checks.diff.rewrites import rewrite_changes
from ppl_compiler.checks.diff.sides import Side, firewall_sides, flow_sides
from ppl_compiler.checks.diff.verdicts import verdict_changes
from ppl_compiler.model.differences import Change
from ppl_compiler.model.fields import ETH_TYPE, IPV4, IPV6
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import RuleSet
from ppl_solvers.budget import room
from ppl_solvers.formula import FALSE, TRUE, all_of, assign, one_of
from ppl_solvers.solver import Engine


def differences(old: RuleSet, new: RuleSet, settings: Settings, chain: str | None = None) -> Iterator[Change]:
    """Both are firewalls, or neither is. Raises `BadInput` where their chains cannot be paired."""
    with room():
        if old.kind == "firewall":
            judged = one_of(ETH_TYPE, (kind for kind in (IPV4, IPV6) if _judges((old, new), kind)))
            for sides in firewall_sides(old, new, settings, chain):
                changes = _firewall_changes(*sides, settings.engine)
                yield from (change._replace(traffic=all_of(judged, change.traffic)) for change in changes)
            return
        tables = list(flow_sides(old, new, settings, chain))
        by_table = [change for sides in tables for change in verdict_changes(*sides, [TRUE], settings.engine)]
        # Even one table of flows is followed as a whole, as no packet leaves by the port that it came in by.
        if by_table and (len(tables) > 1 or (old.kind == new.kind == "flows" and chain is None)):
            from ppl_compiler.checks.diff.pipelines import pipeline_changes

            yield from pipeline_changes(old, new, by_table, settings)
        else:
            yield from by_table


def _firewall_changes(old: Side, new: Side, engine: Engine) -> Iterator[Change]:
    if not old.way.course.versions and not new.way.course.versions:
        yield from verdict_changes(old, new, [TRUE], engine)
        return
    deciding, rewriting = edited(old.way.course, new.way.course)  # behind a write, an edit changes many formulas
    if deciding:
        yield from verdict_changes(old, new, deciding, engine)
    if rewriting:
        yield from rewrite_changes(old, new, rewriting, engine)


def _judges(rule_sets: tuple[RuleSet, RuleSet], eth_type: int) -> bool:
    return any(assign(rule_set.packets, {ETH_TYPE: eth_type}) is not FALSE for rule_set in rule_sets)
