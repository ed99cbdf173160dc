"""Whole pipelines of flow tables, for the questions that one table by itself cannot answer."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ppl_compiler.encodings.execution import Executor
from ppl_compiler.encodings.packets import packet_sets
from ppl_compiler.model.evaluate import Box, Exit, evaluate
from ppl_compiler.model.fields import FIELDS, IN_PORT, WELL_FORMED
from ppl_compiler.model.findings import Hop, Subject, Witness
from ppl_compiler.model.packets import PREFERRED, show_packet
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.survey import Survey
from ppl_compiler.model.tables import Rule, RuleSet
from ppl_solvers.budget import Deadline, Undecided
from ppl_solvers.formula import Point
from ppl_solvers.sets import Set

_LOOKUPS = 150
_UNNAMED_PORT = "another"
"""Stands for the ports that no flow names, which a flood reaches too."""
_INTRICATE = "the pipeline of flow tables is too intricate to follow"


class Pipelines:
    """What each of some switches does with every packet, over the same packet sets."""

    def __init__(self, rule_sets: Sequence[RuleSet], settings: Settings, by_rule: bool) -> None:
        ports = tuple({port: None for rule_set in rule_sets for port in rule_set.ports} | {_UNNAMED_PORT: None})
        self._names = [rule_set.name for rule_set in rule_sets]
        self._boxes = [Box(next(iter(rule_set.lists.values())), ports) for rule_set in rule_sets]
        self._survey = survey = Survey(self._boxes)
        self.sets = sets = packet_sets(survey, settings._replace(engine="auto"))
        self.packets = sets.of(WELL_FORMED)
        self.summaries = [
            Executor(sets, survey, by_rule, settings.deadline).summarise(box, self.packets) for box in self._boxes
        ]

    def for_some_choice(self, side: int, packets: Set) -> Set:
        return self.sets.exists(packets, self.summaries[side].oracles)

    def example(self, packets: Set) -> Point:
        point = self.sets.example(packets, PREFERRED | {IN_PORT: ((1, 0xFEFF), *PREFERRED[IN_PORT])})
        assert point is not None
        return {var: value for var, value in point.items() if var in FIELDS}

    def runs(self, side: int, packet: Point) -> list[tuple[Exit, ...]]:
        return evaluate(self._boxes[side], packet, self._survey.picks)

    def witness(self, side: int, packet: Point, copy: Exit) -> Witness:
        hop = Hop(self._names[side], None, copy.port, show_packet(copy.packet), tuple(map(Subject.of, copy.rules)))
        return Witness(show_packet(packet), (hop,), assumptions=copy.assumptions)

    def reaches(self, rules: Sequence[Rule]) -> bool:
        return any(rule in self.summaries[0].hits for rule in rules)

    def tie(self, first: Rule, second: Rule) -> Witness | None:
        """A packet for which either rule may win. Needs `by_rule`."""
        one, other = (self.summaries[0].hits.get(rule, self.sets.nothing) for rule in (first, second))
        either = self.for_some_choice(0, one) & self.for_some_choice(0, other)
        if not either.satisfiable():
            return None
        packet = self.example(either)
        copies = [copy for run in self.runs(0, packet) for copy in run]
        before_first = {copy.rules[: copy.rules.index(first)] for copy in copies if first in copy.rules}
        for copy in copies:
            if second in copy.rules and copy.rules[: copy.rules.index(second)] in before_first:
                return self.witness(0, packet, copy)
        return None


class _Effort(Deadline):
    """A deadline that also runs out after so many looks at it, and so gives the same answer on any machine."""

    def __init__(self, deadline: Deadline, looks: int) -> None:
        self._deadline, self._looks = deadline, looks

    def remaining(self) -> float:
        self._looks -= 1
        if self._looks < 0:
            raise Undecided(_INTRICATE)
        return self._deadline.remaining()


def follow(rule_sets: Sequence[RuleSet], settings: Settings, by_rule: bool) -> Pipelines | None:
    """None where that takes more table lookups than a few, and one for each flow."""
    lookups = sum(_LOOKUPS + sum(len(table.rules) for table in rule_set.tables) for rule_set in rule_sets)
    try:
        with within_memory():
            return Pipelines(rule_sets, settings._replace(deadline=_Effort(settings.deadline, lookups)), by_rule)
    except Undecided:
        settings.deadline.check()
        return None


@contextmanager
def within_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise Undecided(_INTRICATE) from None
