"""The packets that fare differently in two pipelines of several flow tables."""

from collections.abc import Iterator

from ppl_compiler.checks.diff.changes import direction_of, in_words
from ppl_compiler.checks.rules.pipeline import follow, within_memory
from ppl_compiler.model.differences import Change
from ppl_compiler.model.evaluate import Exit
from ppl_compiler.model.fields import ETH_TYPE
from ppl_compiler.model.findings import Subject
from ppl_compiler.model.packets import PREFERRED
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import Rule, RuleSet
from ppl_solvers.budget import Undecided
from ppl_solvers.describe import boxes_of
from ppl_solvers.formula import any_of, equals


def pipeline_changes(old: RuleSet, new: RuleSet, by_table: list[Change], settings: Settings) -> Iterator[Change]:
    """`by_table` are the differences of each table by itself, which may lie behind an action that is not modelled."""
    pipelines = follow([old, new], settings, by_rule=False)
    if pipelines is None:
        # Those that the evaluator confirmed are sure, but their traffic is that of their own table.
        yield from by_table
        raise Undecided("the pipelines are too intricate to follow, so they were compared table by table")
    with within_memory():
        sets = pipelines.sets
        care = pipelines.packets | sets.of(equals(ETH_TYPE, 0))  # or a type that no packet has would be listed
        before, after = (
            {fate: pipelines.for_some_choice(side, packets) for fate, packets in summary.fates.items()}
            for side, summary in enumerate(pipelines.summaries)
        )
        pairs = [(before.get(fate, sets.nothing), after.get(fate, sets.nothing)) for fate in before | after]
        differing = sets.nothing
        for one, other in pairs:
            differing |= one & ~other | other & ~one
        if not differing.satisfiable() and any(fate.outcome == "unknown" for fate in before):
            yield from (change._replace(direction="unknown") for change in by_table)
        while differing.satisfiable():
            settings.deadline.check()
            packet = pipelines.example(differing)
            alike, here = differing, differing
            for var in packet.keys() & set(sets.owners):
                here &= sets.single(var, packet[var])
            for packets in (packets for pair in pairs for packets in pair):
                alike &= packets if (packets & here).satisfiable() else ~packets
            differing &= ~alike
            runs = [pipelines.runs(side, packet) for side in (0, 1)]
            was, now = (in_words(packet, each) for each in runs)
            yield Change(
                was,
                now,
                direction_of(was, now, sure=was != now and "unknown" not in was + now),
                any_of(*boxes_of(sets, alike, care, PREFERRED)),
                pipelines.witness(1, packet, runs[1][0][0]),
                _parting(runs[0][0][-1], runs[1][0][-1]),
            )


def _parting(old: Exit, new: Exit) -> tuple[Subject, ...]:
    """The first flows that differ on the two ways, or else the last."""

    def meaning(rule: Rule) -> object:
        return rule.match, repr(rule.actions)

    differing = (pair for pair in zip(old.rules, new.rules, strict=False) if meaning(pair[0]) != meaning(pair[1]))
    before, after = next((((one,), (other,)) for one, other in differing), (old.rules[-1:], new.rules[-1:]))
    return (*(Subject.of(r, "before: takes it") for r in before), *(Subject.of(r, "now: takes it") for r in after))
