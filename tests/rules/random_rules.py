"""Small random firewalls, and what brute force with the evaluator says of them."""

from itertools import product

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import ACCEPT, DROP, RETURN, Call, Copy, Pick, Set
from ppl_compiler.model.evaluate import judge
from ppl_compiler.model.packets import ORDINARY
from ppl_compiler.model.source import Source, Span
from ppl_compiler.model.tables import Rule, RuleSet, Table
from ppl_solvers.formula import Maybe, all_of, any_of, between, equals, masked, negate

SOURCE = Source("random", "")
SIZES = {f.DST_PORT: 4, f.DST_IP: 4, f.MARK: 4}
UNIVERSE = all_of(f.IS_IPV4, equals(f.PROTOCOL, f.TCP), *(between(var, 0, size - 1) for var, size in SIZES.items()))
PACKETS = [{**ORDINARY, **dict(zip(SIZES, values, strict=True))} for values in product(*map(range, SIZES.values()))]


def random_match(rng, maybe):
    def atom():
        var = rng.choice(list(SIZES))
        low = rng.randrange(4)
        test = masked(var, low, 1) if rng.random() < 0.2 else between(var, low, rng.randrange(low, 4))
        return negate(test) if rng.random() < 0.25 else test

    parts = [any_of(atom(), atom()) if rng.random() < 0.15 else atom() for _ in range(rng.choice((1, 1, 2, 2, 3)))]
    return all_of(*parts, *([Maybe("luck")] if maybe and rng.random() < 0.15 else []))


def random_firewall(rng, chains=False, writes=False, maybe=False):
    """One list, or two stages and two user chains."""
    verdicts = [(ACCEPT,), (DROP,)]
    stages = [
        Table(name, default=rng.choice(verdicts[: 1 + (name == "main")])) for name in ("main", "early")[: 1 + chains]
    ]
    tables = stages + [Table(f"user{index}") for index in range(2 * chains)]
    line = 0
    for index, table in enumerate(tables):
        choices = verdicts * 2
        if chains:
            called = tables[max(index + 1, 2) :]
            choices += [(RETURN,), (), *((Call(t),) for t in called * 2), *((Call(t), RETURN) for t in called)]
        if writes:
            choices += [(Set(f.MARK, rng.randrange(4)),), (Set(f.MARK, rng.randrange(4), 1),)]
            choices += [(Set(f.DST_IP, rng.randrange(4)), ACCEPT), (Copy(f.DST_PORT, f.MARK, width=2),)]
            choices += [(Set(f.MARK, rng.randrange(4), 2), RETURN), (Set(f.DST_IP, rng.randrange(4)),)]
            choices += [(Pick(f.DST_IP, ((1, 2),)),)] * maybe
        for _ in range(rng.randrange(1, 6) if chains else rng.randrange(2, 10)):
            line += 1
            table.rules.append(Rule(f"r{line}", random_match(rng, maybe), rng.choice(choices), Span(SOURCE, line)))
    program = tuple(Call(table, stage=True) for table in reversed(stages))
    return RuleSet("random", "firewall", "table", SOURCE, tables, {"main": program}, packets=UNIVERSE)


def ends(rule_set, packet):
    return judge(rule_set.lists["main"], packet)


def hit_ids(rule_set):
    return {rule.id for packet in PACKETS for end in ends(rule_set, packet) for rule in end.rules}


def stops_some(rule_set, name):
    """Whether the rule would be hit if it dropped. The evaluator forgets one that may match and changes nothing."""
    (table,) = (table for table in rule_set.tables if any(rule.id == name for rule in table.rules))
    original = table.rules
    table.rules = [rule._replace(actions=(DROP,)) if rule.id == name else rule for rule in original]
    hit = name in hit_ids(rule_set)
    table.rules = original
    return hit
