"""Checks of what a document's devices really do with packets."""

from collections.abc import Callable, Iterator, Sequence

from ppl_compiler.checks.network.analysis import Analysis, Check
from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import ACROSS_DEVICES, Incomplete, Result, Subject, Unchecked
from ppl_compiler.model.lone import LoneFirewall, network_of
from ppl_compiler.model.network import Network
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.survey import Survey
from ppl_solvers.budget import Undecided, room


def check(document: Document, settings: Settings) -> Iterator[Result]:
    network = network_of(document)
    if not any(device.has_table or device.filters for device in network.devices.values()) and not (
        document.assertions or document.slices
    ):
        for firewall in document.firewalls if document.topology.nodes else ():
            yield Unchecked(Subject(firewall.rules.name, firewall.span), "no device is defined that could bypass it")
        for policy in () if document.topology.nodes else document.policies:
            reason = "there are several firewalls and no nodes; bind them to nodes, or keep one"
            yield Unchecked(Subject(policy.id, policy.span), reason, undecided=True)
        for policy in (policy for policy in document.policies if policy.reachable):
            yield Unchecked(Subject(policy.id, policy.span), "no device is defined that could deliver it")
        return
    with room():
        network.join(Survey(merges_flows=not settings.wants(*ACROSS_DEVICES)))
    yield from check_network(network, settings)


def check_network(network: Network, settings: Settings, more: Sequence[Check] = ()) -> Iterator[Result]:
    checks = [*(make(network, settings) for make in _wanted(network, settings)), *more]
    if not checks:
        return
    with room():
        analysis = Analysis(network, settings, [formula for check in checks for formula in check.formulas])
    for check in checks:
        try:
            with room():
                yield from check.run(analysis)
        except Undecided as limit:
            settings.deadline.check()
            yield Incomplete(f"the check for {check.subject} stopped: {limit}")


def _wanted(network: Network, settings: Settings) -> Iterator[Callable[[Network, Settings], Check]]:
    """Each check is imported only when there is something for it to do."""
    document, wants = network.document, settings.wants
    if document.forwarding or any(firewall.rules.format == "ppl" for firewall in document.firewalls):
        if wants("loop"):
            from ppl_compiler.checks.network.loops import loops

            yield lambda *_: Check("loops", loops)
        if wants("black-hole"):
            from ppl_compiler.checks.network.holes import black_holes

            yield lambda *_: Check("black holes", black_holes)
        if wants("finite-loop"):
            from ppl_compiler.checks.network.finite_loops import finite_loops

            yield lambda *_: Check("finite loops", finite_loops)
    if wants("bypass") and not isinstance(network, LoneFirewall) and not all(f.bindings for f in document.firewalls):
        from ppl_compiler.checks.network.bypass import bypass_check

        yield bypass_check
    if wants("policy-violation", "spoofable-policy") and (document.policies or document.default_deny):
        from ppl_compiler.checks.network.violations import policy_check

        yield policy_check
    if wants("policy-violation") and any(policy.reachable for policy in document.policies):
        from ppl_compiler.checks.network.reachable import reachable_check

        yield reachable_check
    if wants("policy-violation") and document.assertions:
        from ppl_compiler.checks.network.ctl import assertion_check

        yield assertion_check
    if wants("slice-overlap", "slice-leak") and document.slices:
        from ppl_compiler.checks.network.slices import slice_check

        yield slice_check
    if wants(*ACROSS_DEVICES):
        from ppl_compiler.checks.network.across import across_check

        yield across_check
