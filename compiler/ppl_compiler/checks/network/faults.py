"""A network's findings as sets of packets, so that two states of it can be compared packet by packet."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from ppl_compiler.checks.network import check_network
from ppl_compiler.checks.network.analysis import Analysis, Check
from ppl_compiler.checks.network.blame import decider, why_unsettled
from ppl_compiler.model.fields import FIELDS
from ppl_compiler.model.findings import Extent, Finding, Incomplete, Result, Unchecked
from ppl_compiler.model.network import Network
from ppl_compiler.model.settings import Settings
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import FALSE, TRUE, Formula, all_of, any_of, negate
from ppl_solvers.layout import Layout
from ppl_solvers.sets import Sets

UNDECIDED = "undecided"
_COMPARISON_NODES = 2**22
_NAMED_BY_FIRST_SUBJECT = "policy-violation", "spoofable-policy"

Traffic = dict[tuple[str, str], Formula]
"""By the start and the end of each extent."""


class Fault:
    """A finding, or a verdict that is left open. Its packets are worked out only when they are asked for."""

    def __init__(self, result: Finding | Unchecked, extents: Callable[[], list[Extent]] | None, name: str = "") -> None:
        self.result, self._extents = result, extents
        self.code = result.code if isinstance(result, Finding) else UNDECIDED
        self.kind = self.code, name
        """To a packet, faults of one kind are the same, such as any two loops."""

    @cached_property
    def traffic(self) -> Traffic:
        return _joined(self._extents() if self._extents else [Extent("", "", TRUE)])


def find_faults(network: Network, settings: Settings) -> list[Fault]:
    """Raises `Undecided` where a limit cuts a check short."""
    faults: list[Fault] = []

    def unknown_ends(analysis: Analysis) -> Iterator[Result]:
        reach = analysis.everything
        sets = reach.may(reach.seeds(analysis.ending("unknown")))
        if sets and (found := analysis.all_origins(sets)):
            trace = analysis.witness(reach, sets, found, lambda trace: trace.outcome == "unknown")
            doubt = Unchecked(
                decider(analysis.network, trace.visits[-1], ""), why_unsettled(analysis.network, trace), undecided=True
            )
            faults.append(Fault(doubt, lambda: analysis.extents(found, "")))
        yield from ()

    for result in check_network(network, settings, [Check("what is not modelled", unknown_ends)]):
        match result:
            case Incomplete(reason):
                raise Undecided(reason)
            case Unchecked(subject, undecided=True):
                faults.append(Fault(result, None, subject.id))
            case Finding(code) if code in settings.codes:
                name = result.subjects[0].id if code in _NAMED_BY_FIRST_SUBJECT else ""
                faults.append(Fault(result, result.extents, name))
    return faults


def new_faults(faults: Iterable[Fault], known: Sequence[Fault]) -> list[tuple[Fault, Traffic | None]]:
    """The faults that some packet did not have before, each with those packets; None where that is all of its own."""
    kinds = {fault.kind for fault in known}
    faults = list(faults)
    old = {
        kind: _joined(Extent(*ends, part) for o in known if o.kind == kind for ends, part in o.traffic.items())
        for kind in kinds & {fault.kind for fault in faults}
    }
    growth = {
        fault: {
            ends: all_of(packets, negate(before))
            for ends, packets in fault.traffic.items()
            if packets != (before := old[fault.kind].get(ends, FALSE))
        }
        for fault in faults
        if fault.kind in kinds
    }
    exist = _existing([packets for traffic in growth.values() for packets in traffic.values()])
    grown = {fault: {e: p for e, p in traffic.items() if p in exist} for fault, traffic in growth.items()}
    return [(fault, grown.get(fault)) for fault in faults if grown.get(fault, True)]


def _existing(formulas: Sequence[Formula]) -> set[Formula]:
    if not formulas:
        return set()
    layout = Layout()
    layout.add(*formulas)
    sets = Sets(layout, FIELDS, _COMPARISON_NODES)
    return {formula for formula in formulas if sets.of(formula).satisfiable()}


def _joined(extents: Iterable[Extent]) -> Traffic:
    traffic: Traffic = {}
    for start, end, packets in extents:
        traffic[start, end] = any_of(traffic[start, end], packets) if (start, end) in traffic else packets
    return traffic
