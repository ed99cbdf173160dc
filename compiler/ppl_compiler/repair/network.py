"""Ends a network's faults with the fewest entries that a search finds.

Each step edits one entry on the way of a witness, and the result is read back and checked in full. The faults are first
ended one by one; then the search looks for a shorter way to end them all. Faults whose witnesses share no device need
an edit each, which is the lower bound behind `optimal`.
"""

from __future__ import annotations

import gc
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from heapq import heappop, heappush
from itertools import count

from ppl_compiler.checks import rules as rule_checks
from ppl_compiler.checks.diff.traffic import described
from ppl_compiler.checks.network.diff import differences
from ppl_compiler.checks.network.faults import UNDECIDED, Fault, find_faults, new_faults
from ppl_compiler.model.differences import Change
from ppl_compiler.model.findings import SEVERITIES, Extent, Finding
from ppl_compiler.model.lone import network_of
from ppl_compiler.model.packets import read_packet
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.repair.edits import Edit
from ppl_compiler.repair.options import Option, distances, options
from ppl_compiler.repair.traffic import boxes_around, meet, outside
from ppl_compiler.repair.work import Version, Work
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import FALSE, any_of

MOST_EDITS_PER_FAULT = 16
_TRIES_PER_FAULT, _TRIES_TO_SHORTEN, _FEWEST_TRIES = 400, 120, 12
_SMALL = 300
"""Past so many lines, each try costs more, and there are fewer in proportion."""
_RULE_ERRORS = frozenset({"shadowed-rule", "ambiguous-flows", "suspicious-match"})
_NO_EDIT = "no edit was found that ends it without breaking a demand or opening another fault"
_NO_ENTRY = "no device on its way has a table that can be edited"


class _State:
    def __init__(self, version: Version, settings: Settings, steps: tuple[_Step, ...] = ()) -> None:
        assert version.document
        self.version, self.document, self.settings, self.steps = version, version.document, settings, steps
        self.network = network_of(self.document)
        self.faults = list(map(_detached, find_faults(self.network, settings)))
        gc.collect(1)  # the analysis refers to itself, and holds a thread and much address space

    @cached_property
    def errors(self) -> list[Fault]:
        return [fault for fault in self.faults if SEVERITIES.get(fault.code) == "error"]

    def lower_bound(self, faults: Sequence[Fault]) -> int:
        taken: set[str] = set()
        needed = 0
        ways = (_finding(fault).witness for fault in faults if self._shown_by_one_trace(fault))
        for nodes in sorted(({hop.node for hop in way.hops} | {way.start, way.end} for way in ways if way), key=len):
            if taken.isdisjoint(nodes := nodes & self._editable):
                taken |= nodes
                needed += 1
        return max(needed, bool(faults))

    def _shown_by_one_trace(self, fault: Fault) -> bool:
        """A demand or an assertion may be met along another way than its witness takes."""
        return not _is_demand(fault) and all(claim.id != fault.kind[1] for claim in self.document.assertions)

    @cached_property
    def _editable(self) -> set[str]:
        return {name for name, device in self.network.devices.items() if device.has_table or device.filters}

    def options(self, fault: Fault) -> list[Option]:
        witness = _finding(fault).witness
        if not witness:
            return []
        own = [packets for (start, _), packets in fault.traffic.items() if start == witness.start]
        sent = read_packet(witness.traffic)
        traffics = dict.fromkeys((any_of(*fault.traffic.values()), any_of(*own)))
        boxes = [box for traffic in traffics if traffic is not FALSE for box in boxes_around(traffic, sent)]
        return options(self.network, witness, boxes, _is_demand(fault))

    def remoteness(self, fault: Fault) -> int:
        """For a demand, about how many devices may still need an entry."""
        witness = _finding(fault).witness
        if not witness or not witness.hops or not _is_demand(fault):
            return 1
        last = witness.hops[-1]
        astray = last.out_port is not None
        return max(distances(self.network, read_packet(last.header)).get(last.node, 1), 1) + astray


_Step = tuple[_State, Fault, Option]


def _detached(fault: Fault) -> Fault:
    """The same without its hold on the analysis, as the search keeps many states."""
    extents, result = [Extent(*ends, packets) for ends, packets in fault.traffic.items()], fault.result
    if isinstance(result, Finding):
        result = result.portable()
    return Fault(result, lambda: extents, fault.kind[1])


def _finding(fault: Fault) -> Finding:
    assert isinstance(fault.result, Finding)
    return fault.result


def _is_demand(fault: Fault) -> bool:
    return _finding(fault).subjects[0].role == "demands this traffic"


def _same(fault: Fault, other: Fault) -> bool:
    """Whether some packet has both."""
    shared = fault.traffic.keys() & other.traffic.keys() if fault.kind == other.kind else ()
    return any(meet(fault.traffic[ends], other.traffic[ends]) for ends in shared)


class _Search:
    def __init__(self, work: Work) -> None:
        self.work = work
        self.settings = work.settings._replace(codes=Settings().codes)  # a fault that is not selected may not be opened
        self.root = _State(work.version, self.settings)
        self._rule_errors: dict[tuple[str, str], int] = {}
        self._harms: dict[tuple[_State, _State], float] = {}
        self._scale = min(1.0, _SMALL / sum(len(source.lines) for source in work.version.sources))

    def tries(self, most: int) -> int:
        return max(int(most * self._scale), _FEWEST_TRIES)

    def end(self, start: _State, goals: Sequence[Fault], most_edits: int, tries: int) -> _State | None:
        """A state without the goals and without a fault that `start` lacks, best first."""
        order, seen = count(), set[int]()
        queue = [(0, 0, 0, start, self._open(start, start, goals))]
        while queue and tries > 0:
            *_, state, (fault, *_) = heappop(queue)
            done: list[_State] = []
            for option in state.options(fault):
                if (tries := tries - 1) < 0 or (done and self._scale < 1):
                    break
                if not (child := self._after(state, fault, option, seen)):
                    continue
                depth = len(child.steps) - len(start.steps)
                too_far = len(goals) == len(start.errors) and depth + child.lower_bound(child.errors) > most_edits
                if too_far or _course(fault) in map(_course, child.errors):
                    continue
                if not (left := self._open(child, start, goals)):
                    if self._hides_no_rule(start, child):
                        done.append(child)
                        if len(child.errors) <= len(start.errors) - len(goals) and not self._harm(start, child):
                            return child
                elif all(each.code != UNDECIDED for each in left) and depth + child.lower_bound(left) <= most_edits:
                    ahead = max(child.remoteness(left[0]), sum(each.code != "black-hole" for each in left))
                    heappush(queue, (depth + ahead, -depth, next(order), child, left))
            if done:
                return self._best(start, done)
        return None

    def trimmed(self, state: _State, goals: Sequence[Fault]) -> _State:
        """Without each added or changed entry that the others make needless."""
        drafts = [*(step[0].version.draft for step in state.steps), state.version.draft]
        for step, before, after in zip(state.steps, drafts, drafts[1:], strict=False):
            draft = state.version.draft.undone(before, after)
            if len(state.steps) > self.root.lower_bound(goals) and draft != state.version.draft:
                with suppress(Undecided, MemoryError):
                    version = state.version.reread(draft)
                    less = version and _State(version, self.settings, tuple(s for s in state.steps if s is not step))
                    if less and not self._open(less, self.root, goals) and self._hides_no_rule(self.root, less):
                        state = less
        return state

    def _after(self, state: _State, fault: Fault, option: Option, seen: set[int]) -> _State | None:
        """None for a text that was seen before, or that cannot be read and checked."""
        self.settings.deadline.check()
        key = hash(tuple(sorted(state.version.draft.spliced(option.splices).contents().items())))
        if key not in seen:
            seen.add(key)
            with suppress(Undecided, MemoryError):
                if version := state.version.spliced(option.splices):
                    return _State(version, self.settings, (*state.steps, (state, fault, option)))
        return None

    def _open(self, state: _State, start: _State, goals: Sequence[Fault]) -> list[Fault]:
        """What is left of the goals, and the new faults. A violation hides that its policy is also spoofable."""
        violated = {fault.kind[1] for fault in start.faults if fault.code == "policy-violation"}
        known = [f for f in state.faults if f.code != "spoofable-policy" or f.kind[1] not in violated]
        left = [fault for fault in known if any(_same(fault, goal) for goal in goals)]
        new = [] if state is start else [fault for fault, _ in new_faults(known, start.faults)]
        return sorted(dict.fromkeys((*new, *left)), key=lambda fault: fault.code == "black-hole")

    def _hides_no_rule(self, start: _State, state: _State) -> bool:
        def errors(rules: RuleSet) -> int:
            if (key := (rules.name, rules.source.text)) not in self._rule_errors:
                results = rule_checks.check(rules, self.settings._replace(codes=_RULE_ERRORS))
                self._rule_errors[key] = sum(isinstance(r, Finding) and r.code in _RULE_ERRORS for r in results)
            return self._rule_errors[key]

        pairs = zip(start.version.rule_sets, state.version.rule_sets, strict=True)
        return all(old.source.text == new.source.text or errors(new) <= errors(old) for old, new in pairs)

    def _best(self, start: _State, done: list[_State]) -> _State:
        """Of those that leave the fewest errors, the first that touches the least traffic which had no fault."""
        fewest = min(len(state.errors) for state in done)
        done = sorted((state for state in done if len(state.errors) == fewest), key=lambda state: len(state.faults))
        harmless = (state for state in done if len(done) == 1 or not self._harm(start, state))
        return next(harmless, None) or min(done, key=lambda state: self._harm(start, state))

    def _harm(self, start: _State, state: _State) -> float:
        if (start, state) not in self._harms:
            self._harms[start, state] = math.inf
            with suppress(Undecided, MemoryError):
                changed = (change.traffic for change in differences(start.document, state.document, self.settings))
                faulty = (packets for fault in start.errors for packets in fault.traffic.values())
                self._harms[start, state] = outside(changed, faulty)
        return self._harms[start, state]


def _course(fault: Fault) -> object:
    """What happens to its witness. An edit that leaves this as it is has done nothing for the fault."""
    witness = _finding(fault).witness
    if not witness:
        return fault.kind
    texts = [rule.span.source.line(rule.span.line) for hop in witness.hops for rule in hop.rules]
    return fault.kind, witness.start, witness.traffic, texts


def repair_network(work: Work) -> None:
    search = _Search(work)
    root = state = search.root
    shown = work.version.shown(_finding(fault) for fault in root.errors if fault.code in work.settings.codes)
    goals = [fault for fault in root.errors if any(fault.result is finding for finding in shown)]
    goals.sort(key=lambda fault: (fault.code != "loop", not _is_demand(fault)))
    ended: list[Fault] = []
    try:
        for goal in goals:
            if not any(_same(fault, goal) for fault in state.errors):
                ended.append(goal)
            elif better := search.end(state, [goal], MOST_EDITS_PER_FAULT, search.tries(_TRIES_PER_FAULT)):
                state = better
                ended.append(goal)
        state = search.trimmed(state, ended)
        while len(state.steps) > root.lower_bound(ended):
            if not (shorter := search.end(root, ended, len(state.steps) - 1, search.tries(_TRIES_TO_SHORTEN))):
                break
            state = shorter
    finally:
        work.optimal &= len(state.steps) <= root.lower_bound(ended)
        work.accept(state.version, [_edit(work, *step) for step in state.steps])
    for fault in state.errors:
        work.leave(fault.code, _finding(fault).subjects[0], _NO_EDIT if state.options(fault) else _NO_ENTRY)
    if state is not root:
        work.changes = tuple(_changes(root, state))


def _changes(old: _State, new: _State) -> Iterator[Change]:
    for change in differences(old.document, new.document, old.settings):
        yield described(change, None, new.document.vocabulary, old.settings)


def _edit(work: Work, state: _State, fault: Fault, option: Option) -> Edit:
    subject, finding = work.as_saved(option.subject, state.version), _finding(fault)
    what = {
        "delete": f"delete {subject.id}",
        "change": f"change {subject.id} to `{option.new}`",
        "add": f"give {option.device} `{option.new}`",
    }[option.action]
    risk = "the network forwards differently"
    return Edit(option.action, finding.code, subject, f"{what}: {finding.message}", risk, option.old, option.new)
