"""The guard's answers, each as one line of JSON."""

import json

from ppl_compiler.guard.checker import ACCEPTED, Verdict
from ppl_compiler.guard.entries import Entry
from ppl_compiler.model.findings import Subject
from ppl_compiler.reports.json import Json, finding_json, subject_json
from ppl_compiler.reports.style import printable

_ACCEPTED = '{"version": 1, "accepted": true, "findings": []}'


def verdict_line(verdict: Verdict, **context: object) -> str:
    if verdict is ACCEPTED and not context:
        return _ACCEPTED
    answer: Json = {"version": 1, **context, "accepted": verdict.accepted}
    if verdict.error:
        return json.dumps(answer | {"error": verdict.error})
    answer["findings"] = [finding_json(finding) for finding in verdict.findings]
    if verdict.remove is not None:
        answer["remove"] = [entry_json(entry) for entry in verdict.remove]
    return json.dumps(answer | ({"undecided": list(verdict.undecided)} if verdict.undecided else {}))


def event_line(event: str, verdict: Verdict | None = None, **details: object) -> str:
    """What the proxy reports."""
    if verdict is None:
        return json.dumps({"version": 1, "event": event, **details})
    return verdict_line(verdict, event=event, **details)


def existing_text(verdict: Verdict) -> str:
    """The faults at the start, for people."""
    lines = [f"already there: {finding.code}: {finding.message}" for finding in verdict.findings]
    lines += [f"to end them, remove {entry.id} ({entry.span}): {entry.text}" for entry in verdict.remove or ()]
    lines += [f"undecided: {reason}" for reason in verdict.undecided]
    return "".join(printable(line) + "\n" for line in lines)


def entry_json(entry: Entry) -> Json:
    """A subject, with its device and its text."""
    return {**subject_json(Subject(entry.id, entry.span)), "device": entry.device, "entry": entry.text}
