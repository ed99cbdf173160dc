"""Dead rules: does any packet get past the earlier rules and match this one?"""

from collections.abc import Iterator
from functools import partial

from ppl_compiler.checks.emit.query import Query
from ppl_compiler.checks.rules.dead import DEAD_CODES, dead_lines
from ppl_compiler.checks.rules.ways import Line, Test, line_of, lines_of, ways_through
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import RuleSet
from ppl_solvers.formula import Formula, Var, all_of, any_of, equals, implies, negate
from ppl_solvers.smtlib import Assertion

_EARLIER_IN_FULL = 200
"""Beyond so many earlier steps, those whose ranges miss the rule's are left out, or the text would be quadratic."""


def rule_queries(rule_set: RuleSet, settings: Settings) -> Iterator[Query]:
    if rule_set.kind == "routes" or rule_set.format == "ppl" or not settings.wants(*DEAD_CODES):
        return
    lines = lines_of(ways_through(rule_set, settings))
    dead = dead_lines(lines, settings.engine)
    for line, tests in lines.items():
        asks = f"does a packet get to rule {line[0]} of {rule_set.name} (line {line[1]}) and match it?"
        yield Query(asks, line[0], DEAD_CODES, False, line not in dead, partial(_assertions, line, tests))


def _assertions(own: Line, tests: list[Test]) -> list[Assertion]:
    """A rule is tested once for each way into its chain. A variable chooses among them."""
    choice = Var("way in", len(tests).bit_length())
    chosen = [equals(choice, number) for number in range(len(tests))]
    parts: dict[Line | None, list[Formula]] = {None: [any_of(*chosen)]}
    matching = []
    for here, (way, step) in zip(chosen, tests, strict=True):
        course = way.course
        parts[None].append(implies(here, way.space.universe))
        matching.append(implies(here, course.guard(step)))
        nearby = course.meeting(course.boxes[step.position], 0, step.rank)
        for earlier in course.steps[: step.rank] if step.rank <= _EARLIER_IN_FULL else nearby:
            if earlier.until > step.position:
                passing = negate(course.taken(earlier, step.position))
                parts.setdefault(line_of(earlier), []).append(implies(here, passing))
    parts[own] = parts.pop(own, []) + matching
    return [Assertion(f"rule {line[0]}" if line else "", all_of(*formulas)) for line, formulas in parts.items()]
