from ppl_compiler import readers
from ppl_compiler.model.evaluate import judge
from ppl_compiler.model.packets import read_packet
from ppl_compiler.model.source import Source


def read(text, ipsets=None, format="iptables"):
    return readers.read(Source("rules", text), format, [Source("sets", ipsets)] if ipsets else [])


def exits(rules, chain="FORWARD", **fields):
    return judge(rules.entries[chain].program, read_packet(fields))


def outcomes(rules, chain="FORWARD", **fields):
    return {end.outcome for end in exits(rules, chain, **fields)}


def meaning(rules):
    """What two spellings of one rule set share."""

    def spelled(rule):
        parts = getattr(rule.match, "operands", None)
        return rule.id, sorted(map(repr, [rule.match] if parts is None else parts)), repr(rule.actions)

    return {table.name: (table.default, [spelled(rule) for rule in table.rules]) for table in rules.tables}
