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
        for sides in (firewall_sides if old.kind == "firewall" else flow_sides)(old, new, settings, chain):
            yield from verdict_changes(*sides, settings.engine)
            yield from rewrite_changes(*sides, settings.engine)
