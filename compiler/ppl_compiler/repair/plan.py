"""The order of the repairs, and why the rest remains."""

from collections.abc import Sequence

from ppl_compiler.checks.run import NETWORK_CODES
from ppl_compiler.model.findings import Finding
from ppl_compiler.model.report import CONFLICT_CODES
from ppl_compiler.repair import deletions, flows
from ppl_compiler.repair.edits import Remaining, Repair
from ppl_compiler.repair.moves import Mover
from ppl_compiler.repair.work import Work
from ppl_solvers.budget import Undecided

_CHANGE_BEHAVIOUR = {*CONFLICT_CODES, "vacuous-policy", *flows.CODES, *NETWORK_CODES}


def plan(work: Work, move: Sequence[str]) -> Repair:
    """Dead rules go last, as another repair may bring one to life. A limit keeps the edits that are checked so far."""
    mover, limits = Mover(work), []
    try:
        if move:
            mover.move(move)
        if work.unsafe:
            _change_behaviour(work)
        if work.settings.wants(*deletions.CODES):
            deletions.delete_spare_rules(work, mover)
    except Undecided as limit:
        limits.append(str(limit))
    report = work.version.check(work.settings)
    while not limits and any(
        f.code in deletions.CODES and not work.reason(f.code, f.subjects[0]) for f in report.findings
    ):
        try:
            if not deletions.delete_spare_rules(work, mover):
                break
        except Undecided as limit:
            limits.append(str(limit))
        report = work.version.check(work.settings)
    report = report._replace(limits=tuple(dict.fromkeys((*limits, *report.limits))))
    remaining = tuple(Remaining(finding, _reason(work, finding, limits)) for finding in report.findings)
    optimal = work.optimal and not report.limits and all(finding.severity != "error" for finding in report.findings)
    return Repair(tuple(work.edits), optimal, remaining, work.changes, report, work.version.draft)


def _change_behaviour(work: Work) -> None:
    document = work.version.document
    if document and document.policies:
        from ppl_compiler.repair.policies import remove_diagnosis

        remove_diagnosis(work)
    if work.settings.wants(*flows.CODES):
        flows.mend_flows(work)
    if document and document.rule_sets and work.settings.wants(*NETWORK_CODES):
        from ppl_compiler.repair.network import repair_network

        repair_network(work)


def _reason(work: Work, finding: Finding, limits: Sequence[str]) -> str:
    if finding.subjects and (reason := work.reason(finding.code, finding.subjects[0])):
        return reason
    if finding.code in _CHANGE_BEHAVIOUR and finding.severity == "error" and not work.unsafe:
        return "its repair changes behaviour, which takes --unsafe"
    return limits[0] if limits else "only its author knows what is meant" + f": {finding.hint}" * bool(finding.hint)
