"""Findings about the rules of one firewall or flow table, whatever its format."""

from collections.abc import Iterator

from ppl_compiler.checks.rules.bans import ineffective_bans
from ppl_compiler.checks.rules.dead import DEAD_CODES, dead_lines, dead_rules
from ppl_compiler.checks.rules.nat import nat_bypasses
from ppl_compiler.checks.rules.pairs import ambiguous_flows, classic_pairs
from ppl_compiler.checks.rules.removable import removable_rules
from ppl_compiler.checks.rules.unused import unused_chains
from ppl_compiler.checks.rules.ways import lines_of, ways_through
from ppl_compiler.model.findings import Result
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import RuleSet
from ppl_solvers.budget import room

_ON_LIVE_RULES = ("removable-rule", "ineffective-ban")
_ON_PAIRS = ("correlation", "generalization")
_ON_NAT = ("bypass", "published-port")


def check(rule_set: RuleSet, settings: Settings) -> Iterator[Result]:
    yield from rule_set.remarks
    if rule_set.kind == "routes" or rule_set.format == "ppl":
        return
    firewall = rule_set.kind == "firewall"
    if firewall and settings.wants("unused-chain"):
        yield from unused_chains(rule_set)
    if not settings.wants(*DEAD_CODES, *_ON_LIVE_RULES, *_ON_PAIRS, "ambiguous-flows") and not (
        rule_set.hooks and settings.wants(*_ON_NAT)
    ):
        return
    with room():
        ways = ways_through(rule_set, settings)
        if settings.wants(*DEAD_CODES, *_ON_LIVE_RULES):
            lines = lines_of(ways)
            dead = dead_lines(lines, settings.engine)
            if settings.wants(*DEAD_CODES):
                yield from dead_rules(dead)
            live = {line: tests for line, tests in lines.items() if line not in dead}
            bans = list(ineffective_bans(live.values())) if firewall and settings.wants("ineffective-ban") else []
            yield from bans
            for ban in bans:  # such a rule should be moved, not removed
                del live[ban.subjects[0].id, ban.subjects[0].span.line]
            if settings.wants("removable-rule"):
                yield from removable_rules(live.values(), dead)
        if not firewall and settings.wants("ambiguous-flows"):
            yield from ambiguous_flows(rule_set, ways, settings)
        if settings.wants(*_ON_PAIRS):
            yield from classic_pairs(ways)
        if rule_set.hooks and settings.wants(*_ON_NAT):
            yield from nat_bypasses(rule_set, ways, settings)
