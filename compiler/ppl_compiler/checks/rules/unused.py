"""Chains that no packet can get to, because nothing calls them."""

import re
from collections.abc import Iterator

from ppl_compiler.model.findings import Finding, Subject
from ppl_compiler.model.tables import RuleSet, reachable_tables

_STANDBY = re.compile(r"(?:^|/)(?:ufw6?-(?:skip-to-policy|logging|user-limit|user-logging)|KUBE-(?:MARK-|.*CANARY))")
"""ufw and kube-proxy always make these, whether or not a rule needs them."""


def unused_chains(rule_set: RuleSet) -> Iterator[Finding]:
    """A chain that only unused chains call goes with them, and gets no note of its own."""
    used = set(reachable_tables(*(entry.program for entry in rule_set.entries.values())))
    unused = [table for table in rule_set.tables if table not in used]
    called = set(reachable_tables(*(program for table in unused for program in table.programs())))
    for table in unused:
        if table in called or _STANDBY.search(table.name):
            continue
        if span := table.span or (table.rules[0].span if table.rules else None):
            yield Finding(
                "unused-chain",
                f"nothing jumps to {table.name}" + (", so its rules have no effect" if table.rules else ""),
                (Subject(table.name, span, "is never called"),),
                hint="jump to it or delete it, unless the tool that made it adds the jump later",
                cause="nothing jumps to these chains",
            )
