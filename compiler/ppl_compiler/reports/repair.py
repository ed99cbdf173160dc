"""A repair as text and as JSON."""

from collections.abc import Iterator, Sequence

from ppl_compiler.model.differences import Change, Difference
from ppl_compiler.repair.edits import Edit, Repair
from ppl_compiler.reports.diff import diff_json
from ppl_compiler.reports.json import finding_json, subject_json, unchecked_json
from ppl_compiler.reports.style import PLAIN, Style, counted, printable

_SHOWN, _CHANGES_SHOWN, _LONGEST_PREDICATE = 50, 5, 300


def repair_json(repair: Repair, written: bool) -> dict[str, object]:
    return {
        "edits": [_edit_json(edit) for edit in repair.edits],
        "optimal": repair.optimal,
        "remaining": [{**finding_json(finding), "reason": reason} for finding, reason in repair.remaining],
        "changes": _changes_json(repair.changes),
        "unchecked": [unchecked_json(item) for item in repair.report.unchecked],
        "complete": not repair.report.limits,
        **({"limits": repair.report.limits} if repair.report.limits else {}),
        "written": written and bool(repair.edits),
        "diff": repair.diff.decode(errors="replace"),
    }


def _edit_json(edit: Edit) -> dict[str, object]:
    return {
        "action": edit.action,
        "code": edit.code,
        "subject": subject_json(edit.subject),
        "message": edit.message,
        "safe": edit.safe,
        "risk": edit.risk,
        "old": edit.old,
        "new": edit.new,
        "changes": _changes_json(edit.changes),
        "alternatives": [_edit_json(other) for other in edit.alternatives],
    }


def _changes_json(changes: tuple[Change, ...]) -> object:
    return diff_json(Difference(changes))["changes"]


def patch_text(repair: Repair, style: Style) -> str:
    """For a terminal, which must not get the control characters of a file."""
    colours = {"-": "error", "+": "note", "@": "frame"}
    lines = [
        printable(line.rstrip("\r")) for line in repair.diff.replace(b"\0", b"").decode(errors="replace").split("\n")
    ]
    return "\n".join(style(colours[line[0]], line) if line[:1] in colours else line for line in lines)


def repair_notes(repair: Repair, written: bool, style: Style = PLAIN) -> str:
    edits = sorted(repair.edits, key=lambda edit: (edit.safe, edit.code != "shadowed-rule"))
    lines = [line for edit in edits[:_SHOWN] for line in _edit_lines(edit, style)] + _more(edits, _SHOWN)
    if repair.changes:
        lines += [style("strong", "The network then treats this traffic differently:"), *_change_lines(repair.changes)]
    remaining = sorted(repair.remaining, key=lambda item: item.finding.severity != "error")
    for finding, reason in remaining[:_SHOWN]:
        label = style(finding.severity, f"remains {finding.severity}[{finding.code}]")
        lines += [f"{label}: {printable(finding.message)}", f"    {printable(reason)}"]
    lines += _more(remaining, _SHOWN)
    lines += [f"undecided: {printable(f'{u.subject.id}: {u.reason}')}" for u in repair.report.unchecked if u.undecided]
    lines += [f"incomplete: {printable(reason)}" for reason in repair.report.limits]
    return "\n".join([*lines, style("strong", _summary(repair, written))])


def _edit_lines(edit: Edit, style: Style) -> Iterator[str]:
    label = style("note", "safe") if edit.safe else style("warning", "unsafe")
    yield f"{printable(str(edit.subject.span))}: {label}[{edit.code}]: {printable(edit.message)}"
    if edit.risk and edit.code.endswith("-rule") and not edit.changes:
        yield f"    but {edit.risk}"
    yield from _change_lines(edit.changes)
    option = f"--move {printable(edit.subject.id)}"
    for other in edit.alternatives:
        yield f"    or {printable(other.message)}{f' ({option})' * (other.action == 'move')}, which changes:"
        yield from ("  " + line for line in _change_lines(other.changes))
    if edit.action == "delete" and edit.code == "shadowed-rule" and not edit.alternatives:
        yield f"    if it should apply, try {option}"


def _change_lines(changes: Sequence[Change]) -> list[str]:
    def line(change: Change) -> str:
        traffic = change.predicate[:_LONGEST_PREDICATE] + " ..." * (len(change.predicate) > _LONGEST_PREDICATE)
        return printable(f"{change.where}: " * bool(change.where) + f"was {change.old}, is now {change.new}: {traffic}")

    return ["    " + text for text in (*map(line, changes[:_CHANGES_SHOWN]), *_more(changes, _CHANGES_SHOWN))]


def _more(items: Sequence[object], shown: int) -> list[str]:
    return [f"... and {len(items) - shown:,} more; --format json lists all"] if len(items) > shown else []


def _summary(repair: Repair, written: bool) -> str:
    left = f"{counted(len(repair.remaining), 'finding')} left" if repair.remaining else "nothing left to repair"
    left = "more may be left" if repair.report.limits else left
    if not repair.edits:
        return f"No edits; {left}."
    unsafe = sum(not edit.safe for edit in repair.edits)
    text = f"{counted(len(repair.edits), 'edit')}{' written' * written}"
    if unsafe:
        text += f", {unsafe:,} unsafe ({'proved' if repair.optimal else 'not proved to be'} the fewest)"
    advice = "" if written else f" Apply with --write{' --unsafe' * bool(unsafe)}."
    return f"{text}; {left}.{advice}"
