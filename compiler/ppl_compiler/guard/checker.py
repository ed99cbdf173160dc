"""Decides on changes, by running the checks of `check` before and after on the traffic that they touch."""

from __future__ import annotations

import gc
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from ppl_compiler.checks.network.faults import UNDECIDED, Fault, Traffic, find_faults, new_faults
from ppl_compiler.checks.network.removal import smallest_removal
from ppl_compiler.guard.devices import trait_of
from ppl_compiler.guard.entries import EVERYTHING, Change, Entry, destinations_of
from ppl_compiler.guard.index import Touch
from ppl_compiler.guard.shortcut import Shortcut
from ppl_compiler.guard.state import WHOLE, Slice, State
from ppl_compiler.model.document import Document
from ppl_compiler.model.fields import TTL
from ppl_compiler.model.findings import Finding, Unchecked
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.topology import Place
from ppl_compiler.readers.openflow import matches
from ppl_compiler.readers.openflow.flows import Flow, Group
from ppl_solvers.budget import Deadline, Undecided
from ppl_solvers.formula import FALSE, Formula, all_of, any_of
from ppl_solvers.ranges import Range, Ranges, merge

BLOCKING = frozenset({"loop", "bypass", "slice-leak", "policy-violation"})
USUAL_CODES = BLOCKING | {"black-hole"}
CODES = USUAL_CODES | {"finite-loop", "spoofable-policy"}


class Verdict(NamedTuple):
    accepted: bool
    findings: tuple[Finding, ...] = ()
    """The faults that some packet did not have before."""
    remove: tuple[Entry, ...] | None = None
    """A smallest set of entries whose removal ends them. None where none was sought, or none is known."""
    undecided: tuple[str, ...] = ()
    """What was left open, and why."""
    error: str = ""


ACCEPTED = Verdict(True)


class _View(NamedTuple):
    """One state of a slice."""

    part: Slice
    entries: Collection[Entry]
    bare: Collection[str]
    tests: Sequence[Formula] = ()
    among: Collection[str] | None = None


class Checker:
    """`seconds` limits each decision, and again each search for entries to remove."""

    def __init__(self, document: Document, settings: Settings, seconds: float | None) -> None:
        self.state, self.settings, self._seconds = State(document), settings, seconds
        self._shortcut = Shortcut(self.state, settings)
        self._holes = settings.wants("black-hole")
        self.undo: list[Change] = []
        """What takes back the last changes, when done in reverse."""

    def propose(self, changes: Sequence[Change], force: bool = False) -> Verdict:
        """All or nothing. With `force` they go in whatever the verdict."""
        state = self.state
        touched: list[Touch] = []
        undo = self.undo = [Change(change[0], change[1], state.put(change, touched)) for change in changes]
        kept = False
        try:
            suspects = self._shortcut.suspects(touched, changes, undo)
            if self._holes or state.newcomers:
                suspects += EVERYTHING if self._changes_device(changes, undo) else ()
            verdict = self._judge(merge(suspects), touched, changes, undo) if suspects else self._accept(changes)
            kept = verdict.accepted or force
            if kept and not verdict.accepted:
                self._accept(changes)
            return verdict
        finally:
            if not kept:
                for change in reversed(undo):
                    state.put(change, touched)
            state.index.prune()

    def impose(self, changes: Iterable[Change]) -> None:
        """Without any check."""
        changes = list(changes)
        for change in changes:
            self.state.put(change, [])
        self._accept(changes)
        self.state.index.prune()

    def _accept(self, changes: Sequence[Change]) -> Verdict:
        state = self.state
        for name, _, entry in changes:
            if entry:
                state.devices[name].note_ports(entry)
                if name in state.newcomers:
                    state.newcomers.remove(name)
                    self.rewired()
        return ACCEPTED

    def rewired(self) -> None:
        """Call it when a node's first table, a firewall or a link has changed."""
        self.state.rewire()
        self._shortcut = Shortcut(self.state, self.settings)

    def _changes_device(self, changes: Sequence[Change], undo: Sequence[Change]) -> bool:
        """Whether a node gets its first table, or a router its first or last route of an IP version."""
        for name, _, entry in (*changes, *undo):
            device = self.state.devices[name]
            if entry and name in self.state.newcomers:
                return True
            if entry and device.routes and self._holes and len(device.by_trait[trait_of(entry)]) <= len(changes):
                return True
        return False

    def _judge(
        self, suspects: Ranges, touched: list[Touch], changes: Sequence[Change], undo: Sequence[Change]
    ) -> Verdict:
        state = self.state
        added = {entry for _, _, entry in changes if entry}
        gone = [entry for _, _, entry in undo if entry and entry not in added]
        part = state.slice(suspects, gone)
        flows = [entry.item for entry in (*added, *gone) if isinstance(entry.item, Flow)]
        tests = [matches.formula(term) for flow in flows for term in flow.match if term[0] == TTL]
        entries = state.entries(part)
        after = _View(part, entries, state.newcomers - {entry.device for entry in added}, tests)
        before = _View(part, [*(e for e in entries if e not in added), *gone], state.newcomers, tests)
        settings = self._settings()
        with state.trying_ports(entry for _, _, entry in changes if entry):
            try:
                among = self._shortcut.new_cycles(touched) if len(changes) == 1 and suspects != EVERYTHING else None
                news = self._loops_among(among, suspects, after, settings) if among else []
                if not news and (faults := self._faults(after, settings)):
                    news = self._news(after, faults, self._faults(before, settings))
                verdict = self._verdict(news)
            except (Undecided, MemoryError) as limit:
                verdict = Verdict(False, undecided=(_reason(limit),))
        _free_sets()
        if verdict.accepted:
            self._accept(changes)
        return verdict

    def _loops_among(self, among: set[str], suspects: Ranges, after: _View, settings: Settings) -> list[Fault]:
        """A few devices are enough to show a loop, if its packets can enter at one of them."""
        view = after._replace(part=Slice(suspects, suspects), among=among)
        return self._faults(view, settings._replace(codes=settings.codes & {"loop"}))

    def event(self, happen: Callable[[], None], touched: Sequence[Range] = EVERYTHING) -> Verdict:
        """A change that cannot be refused: gives its new faults, and the entries to remove."""
        part, settings = self.state.slice(merge(touched)), self._settings()
        try:
            known = self._faults(self._view(part), settings)
        except (Undecided, MemoryError) as limit:
            return Verdict(True, undecided=(_reason(limit),))
        finally:
            happen()
            self.rewired()
        return self._survey(part, known, settings)

    def existing(self, seconds: float | None = None) -> Verdict:
        """The faults that are there now which would block an update, and the entries to remove, within `seconds`."""
        settings = self._settings()
        return self._survey(WHOLE, [], settings._replace(codes=settings.codes & BLOCKING), seconds)

    def _survey(self, part: Slice, known: list[Fault], settings: Settings, seconds: float | None = None) -> Verdict:
        verdict = ACCEPTED
        try:
            view = self._view(part)
            news = self._news(view, self._faults(view, settings), known)
            verdict = self._verdict(news)._replace(accepted=True)
            faults, deadline = [f for f in news if f.code != UNDECIDED], Deadline(seconds or self._seconds)
            if not faults:
                return verdict._replace(remove=())
            return self._with_removal(verdict, faults, part, known, deadline)
        except (Undecided, MemoryError) as limit:
            doubt = f"no entries to remove were found: {_reason(limit)}" if verdict.findings else _reason(limit)
            return verdict._replace(undecided=(*verdict.undecided, doubt))
        finally:
            _free_sets()

    def _with_removal(
        self, verdict: Verdict, faults: list[Fault], part: Slice, known: list[Fault], deadline: Deadline
    ) -> Verdict:
        """The removal may bring no new fault. Where unmet demands stand in its way, it leaves them out."""
        state, codes = self.state, self.settings.codes & (BLOCKING | {fault.code for fault in faults})
        settings = self.settings._replace(codes=codes, deadline=deadline)
        entries = {entry.id: entry for entry in state.entries(WHOLE) if not isinstance(entry.item, Group)}
        faulty = merge(r for fault in faults for r in _destinations(fault))
        if part != WHOLE:
            known = [*known, *self._faults(self._view(WHOLE), settings, outside=part)]

        def left(counts: Callable[[Fault], bool], removed: frozenset[str]) -> list[Finding]:
            gone = {entries[id] for id in removed}
            view = self._view(state.slice(merge((*faulty, *(entry.prefix for entry in gone)))))
            view = view._replace(entries=[entry for entry in view.entries if entry not in gone])
            found = filter(counts, self._faults(view, settings))
            findings = _findings(self._news(view, list(found), known, settings))
            _free_sets()
            return findings

        for counts in (lambda fault: fault.code != UNDECIDED, _is_excess):
            wanted = _findings(filter(counts, faults))
            removal = wanted and smallest_removal(wanted, partial(left, counts), entries.__contains__, deadline)
            if removal:
                doubts = [] if removal.smallest else ["a smaller set of entries may do: the time limit was reached"]
                doubts += ["no removal meets the demands that fail"] * (len(wanted) < len(faults))
                remove = tuple(entries[id] for id in removal.ids)
                return verdict._replace(remove=remove, undecided=(*verdict.undecided, *doubts))
        return verdict

    def _settings(self) -> Settings:
        return self.settings._replace(deadline=Deadline(self._seconds))

    def _view(self, part: Slice) -> _View:
        return _View(part, self.state.entries(part), self.state.newcomers)

    def _faults(
        self, view: _View, settings: Settings, only: dict[str, Formula] | None = None, outside: Slice | None = None
    ) -> list[Fault]:
        with self.state.narrowed(view.part):
            network = self.state.network(*view, outside=outside)
            if only is not None:
                narrow = (
                    e._replace(packets=all_of(e.packets, only.get(str(e.place), FALSE))) for e in network.entrances
                )
                network.entrances = list(narrow)
            return find_faults(network, settings)

    def _news(
        self, view: _View, faults: list[Fault], known: list[Fault], settings: Settings | None = None
    ) -> list[Fault]:
        """Where an old fault has grown, it is found again among its new packets alone, so that its witness is one."""
        news = new_faults(faults, known)
        grown: list[Traffic] = [traffic for _, traffic in news if traffic]
        if not grown:
            return [fault for fault, _ in news]
        only: dict[str, Formula] = {}
        for (start, _), packets in (item for traffic in grown for item in traffic.items()):
            only[start] = any_of(only.get(start, FALSE), packets)
        kinds = {fault.kind for fault, traffic in news if traffic}
        again = [fault for fault in self._faults(view, settings or self._settings(), only) if fault.kind in kinds]
        sharper = [fault for fault, _ in new_faults(again, known)]
        kinds = {fault.kind for fault in sharper}
        return [fault for fault, _ in news if fault.kind not in kinds] + sharper

    def _verdict(self, news: list[Fault]) -> Verdict:
        doubts = [fault.result for fault in news if isinstance(fault.result, Unchecked)]
        findings = tuple(map(self._reworded, _findings(news)))
        accepted = not doubts and BLOCKING.isdisjoint(finding.code for finding in findings)
        return Verdict(accepted, findings, None, tuple(f"{doubt.subject.id}: {doubt.reason}" for doubt in doubts))

    def _reworded(self, finding: Finding) -> Finding:
        """Also lets go of its sets of packets."""
        finding = finding._replace(extents=None, argument=None)
        last = finding.witness.hops[-1] if finding.witness and finding.witness.hops else None
        if finding.code == "black-hole" and last and self.state.is_dead(Place(last.node, last.out_port)):
            message = finding.message.replace("which it does not have", "whose link is down")
            return finding._replace(message=message, hint="send these packets another way")
        return finding


def _findings(faults: Iterable[Fault]) -> list[Finding]:
    return [fault.result for fault in faults if isinstance(fault.result, Finding)]


def _destinations(fault: Fault) -> Iterable[Range]:
    return (part for packets in set(fault.traffic.values()) for part in destinations_of(packets))


def _is_excess(fault: Fault) -> bool:
    """Whether its packets go where they should not, so that removing entries can always end it."""
    if fault.code == "policy-violation":
        return all(end == fault.kind[1] for _, end in fault.traffic)  # a demand's end is its pattern
    return fault.code != UNDECIDED


def _reason(limit: Exception) -> str:
    return str(limit) or "its sets of packets outgrew their memory"


def _free_sets() -> None:
    """An analysis refers to itself, and holds a thread and much address space that the collector knows nothing of."""
    gc.collect(1)
