"""Runs one concrete packet through one device. No solver is involved: this is the meaning of the model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Literal, NamedTuple, TypeVar

from ppl_compiler.model import actions as a
from ppl_compiler.model.actions import Action, Outcome, Program
from ppl_compiler.model.fields import FIELDS, IN_PORT, IS_IP, OUT_PORT, TTL, Packet
from ppl_compiler.model.tables import Rule, Table
from ppl_compiler.model.values import port_name, port_value
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import Formula, Maybe, Var, atoms, holds
from ppl_solvers.ranges import contains

MAX_CALL_DEPTH = 320
_MOST_REENTRIES = 64  # as in Open vSwitch
MAX_RUNS = 20_000
"""How many ways one packet may take through one device."""
MAX_HITS = 5_000
"""How many rules may match it on one way. Open vSwitch gives up after 4,096 lookups."""


class Box(NamedTuple):
    """A device as programs. One without ports is a firewall by itself, which delivers what it accepts."""

    ingress: Program
    ports: tuple[str, ...] | None = None
    egress: Mapping[str, Program] = {}
    """By port: runs on each copy that is sent out, with `OUT_PORT` set."""
    local: Program = ()
    """Runs on what the device takes for itself."""


class Exit(NamedTuple):
    """How one copy leaves a device: out of a port ("delivered", as far as this device knows), or not at all."""

    outcome: Outcome
    packet: Packet
    rules: tuple[Rule, ...]
    assumptions: tuple[str, ...] = ()
    port: str | None = None
    next_hop: tuple[int, int] | None = None
    reason: str = ""


class _Run(NamedTuple):
    packet: Packet
    rules: tuple[Rule, ...] = ()
    assumptions: tuple[str, ...] = ()
    exits: tuple[Exit, ...] = ()
    missed: bool = False
    status: Literal["going", "return", "accept", "ended"] = "going"

    def set(self, field: Var, value: int) -> _Run:
        return _Run({**self.packet, field: value}, *self[1:])

    def assume(self, text: str) -> _Run:
        return self if text in self.assumptions else self._replace(assumptions=(*self.assumptions, text))

    def hit(self, rule: Rule) -> _Run:
        return self._replace(rules=(*self.rules, rule), missed=False) if rule.id else self

    def exit(
        self, outcome: Outcome, port: str | None = None, hop: tuple[int, int] | None = None, why: str = ""
    ) -> _Run:
        copy = Exit(outcome, self.packet, self.rules, self.assumptions, port, hop, why)
        return self._replace(exits=(*self.exits, copy))


_T = TypeVar("_T")
_Stack = tuple[tuple[Table, Packet], ...]
Picks = Mapping[Var, Iterable[int]]
"""Values to try where a `Pick` offers too many to try them all."""
_PICKS_TRIED_IN_FULL = 16
_ADDRESSES = {var for var, field in FIELDS.items() if field.notation == "address"}
"""NAT keeps a port where it can, but never an address."""


def evaluate(box: Box, packet: Packet, picks: Picks | None = None) -> list[tuple[Exit, ...]]:
    """Each way that the device may treat the packet, as the copies that result. There is always at least one copy."""
    runs = _Evaluator(box, picks or {}).program(box.ingress, _Run(packet), ())
    return [_copies(box, run) for run in runs]


def judge(program: Program, packet: Packet, picks: Picks | None = None) -> list[Exit]:
    """Each verdict that a firewall by itself may give."""
    return [copy for copies in evaluate(Box(program), packet, picks) for copy in copies]


def recurses_too_deep(called: Sequence[Table]) -> bool:
    """Whether these nested calls count as endless. A chain of different tables never does."""
    if len(called) > MAX_CALL_DEPTH:
        raise Undecided(f"tables call each other over {MAX_CALL_DEPTH} levels deep")
    return len(called) - len(set(called)) >= _MOST_REENTRIES


def _copies(box: Box, run: _Run) -> tuple[Exit, ...]:
    if run.exits:
        # Open vSwitch discards the copies made so far when a pipeline recurses without end.
        return tuple(copy for copy in run.exits if copy.reason == ENDLESS_CALLS)[:1] or run.exits
    if box.ports is None:
        return run.exit("delivered").exits
    return run.exit("black-hole" if run.missed else "dropped").exits


ENDLESS_CALLS = "its tables call each other without end"
MISSING_PORT = "the device has no such port"


class _Evaluator:
    def __init__(self, box: Box, picks: Picks) -> None:
        self.box, self.picks = box, picks

    def program(self, program: Program, run: _Run, stack: _Stack) -> list[_Run]:
        runs = [run]
        for action in program:
            runs = _advance(runs, self.action, action, stack)
        return runs

    def action(self, action: Action, run: _Run, stack: _Stack) -> list[_Run]:
        packet = run.packet
        match action:
            case a.Set(field, value, mask):
                return [run.set(field, packet.get(field, 0) & ~mask | value & mask)]
            case a.Copy(source, target, source_offset, target_offset, width):
                bits = packet.get(source, 0) >> source_offset << target_offset
                mask = (1 << (width or target.width)) - 1 << target_offset
                return self.action(a.Set(target, bits, mask), run, stack)
            case a.Pick(field, _):
                return [run.set(field, value) for value in self.values(action, packet.get(field, 0))]
            case a.DecrementTtl(expired):
                if not holds(IS_IP, packet):
                    return [run]
                ttl = packet.get(TTL, 0)
                return [run.set(TTL, ttl - 1)] if ttl > 1 else self.program(expired, run, stack)
            case a.If(condition, then, otherwise):
                answers = _ask(condition, run, None)
                return [end for yes, run in answers for end in self.program(then if yes else otherwise, run, stack)]
            case a.Choose(branches):
                return [end for branch in branches for end in self.program(branch, run, stack)]
            case a.Assume(text):
                return [run.assume(text)]
            case a.Clone(program):
                return [_resume(run, end) for end in self.program(program, run, stack)]
            case a.Call(table, stage):
                ends = self.table(table, run, stack)
                return [end._replace(status="going") if stage and end.status == "accept" else end for end in ends]
            case a.Output():
                runs = [run]
                for port in self.ports(action, packet):
                    runs = [end for run in runs for end in self.send(port, action.next_hop, run, stack)]
                return runs
            case a.End("delivered"):
                ends = self.program(self.box.local, run, stack)
                return [
                    end if end.status == "ended" else end.exit("delivered")._replace(status="ended") for end in ends
                ]
            case a.End(outcome, reason):
                return [run.exit(outcome, why=reason)._replace(status="ended")]
            case a.Signal("controller"):
                return [run.exit("controller")]
            case a.Signal("no entry"):
                return [run._replace(missed=True)]
        return [run._replace(status="accept" if action == a.ACCEPT else "return")]

    def values(self, pick: a.Pick, current: int) -> Sequence[int]:
        if sum(high - low + 1 for low, high in pick.ranges) <= _PICKS_TRIED_IN_FULL:
            return [value for low, high in pick.ranges for value in range(low, high + 1)]
        offered = [value for value in self.picks.get(pick.field, ()) if contains(pick.ranges, value)]
        kept = [current] if contains(pick.ranges, current) and not (offered and pick.field in _ADDRESSES) else []
        return list(dict.fromkeys(kept + offered)) or [pick.ranges[0][0]]

    def ports(self, output: a.Output, packet: Packet) -> list[str]:
        named = port_name(packet.get(output.port, 0)) if isinstance(output.port, Var) else output.port
        ports = self.box.ports or () if named is None else [named]
        if isinstance(output.port, Var) and named not in (self.box.ports or ()):
            return []
        ports = [port for port in ports if port not in output.but]
        return [port for port in ports if output.back or port_value(port) != packet.get(IN_PORT, 0)]

    def send(self, port: str, next_hop: tuple[int, int] | None, run: _Run, stack: _Stack) -> Iterator[_Run]:
        if port not in (self.box.ports or ()):
            yield run.exit("black-hole", port, why=MISSING_PORT)
            return
        for end in self.program(self.box.egress.get(port, ()), run.set(OUT_PORT, port_value(port)), stack):
            yield _resume(run, end if end.status == "ended" else end.exit("delivered", port, next_hop))

    def table(self, table: Table, run: _Run, stack: _Stack) -> list[_Run]:
        if len(run.rules) > MAX_HITS:
            raise Undecided(f"a packet matches over {MAX_HITS:,} rules on its way through one device")
        if (table, run.packet) in stack or recurses_too_deep([called for called, _ in stack]):
            return [run.exit("loop", why=ENDLESS_CALLS)._replace(status="ended")]
        stack = (*stack, (table, run.packet))
        if table.kind == "priority":
            ends = [end for run, program in _winners(table, run) for end in self.program(program, run, stack)]
        else:
            runs = _returned(self.rules_in_turn(table, run, stack))
            ends = _advance(runs, self.program, table.default, stack)
        return _returned(ends)

    def rules_in_turn(self, table: Table, run: _Run, stack: _Stack) -> list[_Run]:
        done: list[_Run] = []
        going = [run]
        for rule in table.rules:
            if len(going) == 1 and holds(rule.match, going[0].packet) is False:
                continue
            ends: list[_Run] = []
            for run in going:
                if not rule.actions and holds(rule.match, run.packet) is None:
                    ends.append(run)  # whether it logs or counts changes nothing
                    continue
                for yes, asked in _ask(rule.match, run, rule):
                    ends += self.program(rule.actions, asked.hit(rule), stack) if yes else [asked]
            done += [end for end in ends if end.status != "going"]
            going = _distinct([end for end in ends if end.status == "going"])
            if not going:
                break
        return done + going


def _advance(runs: list[_Run], step: Callable[[_T, _Run, _Stack], list[_Run]], what: _T, stack: _Stack) -> list[_Run]:
    ends: list[_Run] = []
    for run in runs:
        ends += step(what, run, stack) if run.status == "going" else (run,)
    if len(ends) > MAX_RUNS:
        raise Undecided(f"a packet has over {MAX_RUNS} ways through one device")
    return ends


def _returned(runs: list[_Run]) -> list[_Run]:
    return [run._replace(status="going") if run.status == "return" else run for run in runs]


def _resume(original: _Run, copy: _Run) -> _Run:
    if copy.exits == original.exits and copy.rules != original.rules:  # the copy's rules explain why nothing is sent
        return original._replace(rules=copy.rules, assumptions=copy.assumptions, missed=copy.missed)
    return original._replace(exits=copy.exits, missed=copy.missed)


def _distinct(runs: list[_Run]) -> list[_Run]:
    """Of runs that differ only in how they got here, keeps the one that assumes least."""
    kept: list[_Run] = []
    for run in sorted(runs, key=lambda run: len(run.assumptions)):
        if not any(other.packet == run.packet and other.exits == run.exits for other in kept):
            kept.append(run)
    return kept


def _ask(condition: Formula, run: _Run, rule: Rule | None) -> list[tuple[bool, _Run]]:
    answer = holds(condition, run.packet)
    if answer is not None:
        return [(answer, run)]
    what = " and ".join(dict.fromkeys(atom.text for atom in atoms(condition) if isinstance(atom, Maybe)))
    if rule and rule.id:
        yes, no = f"{rule.id} matches ({what})", f"{rule.id} does not match ({what})"
    else:
        yes, no = f"{what} holds", f"{what} does not hold"
    return [(True, run.assume(yes)), (False, run.assume(no))]


def _winners(table: Table, run: _Run) -> Iterator[tuple[_Run, Program]]:
    rules = table.candidates(run.packet)
    seen: set[Program] = set()
    for index, rule in enumerate(rules):
        answer = holds(rule.match, run.packet)
        if answer is None:
            (_, hit), (_, run) = _ask(rule.match, run, rule)
            yield hit.hit(rule), rule.actions
        elif answer:
            for rival in takewhile(lambda other: other.priority == rule.priority, rules[index:]):  # noqa: B023
                if rival.actions not in seen and holds(rival.match, run.packet) is not False:
                    seen.add(rival.actions)
                    yield _ask(rival.match, run, rival)[0][1].hit(rival), rival.actions
            return
    yield run, table.default
