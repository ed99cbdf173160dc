"""Turns a packet that two sides seem to treat differently into a change, once the evaluator agrees."""

from collections.abc import Sequence
from itertools import count

from ppl_compiler.checks.diff.sides import Side
from ppl_compiler.checks.rules.ways import line_of, subject_of
from ppl_compiler.checks.rules.words import verb
from ppl_compiler.encodings.steps import ACCEPTS, DENIES, Step
from ppl_compiler.model.differences import Change, Direction
from ppl_compiler.model.evaluate import Box, Exit, evaluate
from ppl_compiler.model.fields import FAMILIES, FIELDS, IN_PORT
from ppl_compiler.model.findings import Subject, Witness
from ppl_compiler.model.packets import show_packet
from ppl_compiler.model.values import port_value, show_address
from ppl_solvers.formula import Formula, Point, holds

_AGES = ("before", "now")


def verdict_change(
    sides: tuple[Side, Side], steps: tuple[Step, Step], point: Point, traffic: Formula, sure: bool
) -> Change:
    way = sides[1].way
    witness: Witness | None
    if way.program is None:
        ports = tuple({**sides[0].way.rule_set.ports, **way.rule_set.ports})
        point = _from_elsewhere(point, ports, traffic)
        old, new = (_forwarded(side, ports, point) for side in sides)
        sure &= old != new and "unknown" not in old + new
        witness = way.witness(point)
    else:
        old, new = ("unknown" if s.unknown else "dropped" if s.decision == DENIES else "delivered" for s in steps)
        replays = [side.way.replay(point, [], outcome) for side, outcome in zip(sides, (old, new), strict=True)]
        sure &= all(replays)
        witness = replays[1][0] if replays[1] else None
        if witness and replays[0]:
            assumptions = dict.fromkeys((*replays[0][0].assumptions, *witness.assumptions))
            witness = witness._replace(assumptions=tuple(assumptions))
    direction = direction_of(old, new, sure)
    shown = [_responsible(side, step, point) for side, step in zip(sides, steps, strict=True)]
    return Change(old, new, direction, way.extent(traffic).traffic, witness, subjects_of(shown), way.name)


def direction_of(old: str, new: str, sure: bool) -> Direction:
    passed, passes = ("delivered" in outcome for outcome in (old, new))
    return "unknown" if not sure else "other" if passed == passes else "looser" if passes else "tighter"


def subjects_of(steps: Sequence[Step | None], action: str = "") -> tuple[Subject, ...]:
    return tuple(
        subject_of(step, f"{age}: {action or verb(step)} it")
        for step, age in zip(steps, _AGES, strict=True)
        if step and line_of(step)
    )


def _responsible(side: Side, step: Step, point: Point) -> Step:
    """Where no stage has the last word, the last one that a user wrote."""
    if step.decision is not None and line_of(step):
        return step
    written = [s for s in side.way.course.fired(point) if s.decision == (step.decision or ACCEPTS) and line_of(s)]
    return written[-1] if written else step


def _from_elsewhere(point: Point, ports: Sequence[str], traffic: Formula) -> Point:
    """By a port that no flow names, if it can be: an output to the packet's own port would look like a drop."""
    named = set(map(port_value, ports))
    moved = {**point, IN_PORT: next(number for number in count(1) if number not in named)}
    return moved if holds(traffic, moved) else point


def _forwarded(side: Side, ports: tuple[str, ...], point: Point) -> str:
    packet = {var: value for var, value in point.items() if var in FIELDS}
    return in_words(packet, evaluate(Box(next(iter(side.way.rule_set.lists.values())), ports), packet))


def in_words(packet: Point, runs: list[tuple[Exit, ...]]) -> str:
    """What a switch may do with a packet."""
    sent = show_packet(packet)
    fates = set()
    for copies in runs:
        words = []
        for copy in copies:
            changed = [f"{name}={value}" for name, value in show_packet(copy.packet).items() if sent.get(name) != value]
            changed = [text for text in changed if not text.startswith("out_iface=") and copy.outcome == "delivered"]
            place = f" to {copy.port}" if copy.port else ""
            if copy.next_hop and copy.next_hop[1]:
                place += f" via {show_address(copy.next_hop[1], FAMILIES[copy.next_hop[0]].dst.width)}"
            words.append(copy.outcome + place + f" with {', '.join(changed)}" * bool(changed))
        fates.add(" and ".join(sorted(words)))
    return " or ".join(sorted(fates))
