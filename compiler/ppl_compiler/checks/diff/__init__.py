"""Which traffic do two firewalls, or two flow tables, treat differently?"""

from collections.abc import Iterator

from ppl_compiler.checks.diff.rewrites import rewrite_changes
from ppl_compiler.checks.diff.sides import firewall_sides, flow_sides
from ppl_compiler.checks.diff.verdicts import verdict_changes
from ppl_compiler.checks.rules.ways import deep_formulas
from ppl_compiler.model.differences import Change
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import RuleSet


def differences(old: RuleSet, new: RuleSet, settings: Settings, chain: str | None = None) -> Iterator[Change]:
    """Both are firewalls, or neither is. Raises `BadInput` where their chains cannot be paired."""
    with deep_formulas():
        if old.kind == "firewall":
            for sides in firewall_sides(old, new, settings, chain):
                yield from verdict_changes(*sides, settings.engine)
                yield from rewrite_changes(*sides, settings.engine)
            return
        tables = list(flow_sides(old, new, settings, chain))
        changes = [change for sides in tables for change in verdict_changes(*sides, settings.engine)]
        if changes and len(tables) > 1:
            from ppl_compiler.checks.diff.pipelines import pipeline_changes

            yield from pipeline_changes(old, new, changes, settings)
        else:
            yield from changes
