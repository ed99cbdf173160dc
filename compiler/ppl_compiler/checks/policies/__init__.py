"""Checks of a document's policies against each other and against its topology."""

from collections.abc import Iterator

from ppl_compiler.checks.policies.conflicts import Conflicts, diagnose
from ppl_compiler.checks.policies.mistakes import idle_policies, impossible_paths, topology_warnings
from ppl_compiler.checks.policies.questions import Network
from ppl_compiler.checks.policies.wording import conflict_finding
from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import Result
from ppl_compiler.model.settings import Settings


def check(document: Document, settings: Settings) -> Iterator[Result]:
    yield from topology_warnings(document.topology)
    if not document.policies and not document.paths:
        return
    network = Network(document, settings)
    if settings.wants("impossible-path"):
        yield from impossible_paths(network)
    if settings.wants("vacuous-policy", "suspicious-match"):
        yield from idle_policies(network)
    if settings.wants("policy-conflict", "unsatisfiable-policy", "overridden"):
        conflicts = Conflicts(network)
        yield from conflicts.limits()
        yield from (conflict_finding(network, conflict) for conflict in conflicts.found.values())
        if settings.wants("policy-conflict", "unsatisfiable-policy"):
            yield from diagnose(conflicts)
    if settings.wants("fragile-policy") and any(policy.survive for policy in document.policies):
        from ppl_compiler.checks.policies.fragile import broken_promises

        yield from broken_promises(network)
