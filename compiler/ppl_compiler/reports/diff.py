"""A difference as text and as JSON."""

from ppl_compiler.model.differences import Change, Difference, Relation
from ppl_compiler.reports.json import subject_json, witness_json
from ppl_compiler.reports.style import PLAIN, Style, counted, printable
from ppl_compiler.reports.text import subject_lines, witness_lines

_SHOWN = 50
_LONGEST_PREDICATE = 600
_COLOURS = {"looser": "error", "tighter": "warning", "other": "warning", "unknown": "note"}
_VERDICTS: dict[Relation, str] = {
    "equal": "all traffic is treated the same",
    "tighter": "less traffic gets through, and none that did not before",
    "looser": "more traffic gets through, and all that did before",
    "both": "the changes are not all in one direction",
    "unknown": "no sure difference was found, but the two could not be proved equal",
}


def diff_json(difference: Difference) -> dict[str, object]:
    changes = [_change_json(change) for change in difference.changes]
    limits = {"limits": difference.undecided} if difference.undecided else {}
    return {"relation": difference.relation, "complete": not difference.undecided, "changes": changes, **limits}


def _change_json(change: Change) -> dict[str, object]:
    return {
        "old": change.old,
        "new": change.new,
        "direction": change.direction,
        "where": change.where,
        "traffic": change.predicate,
        "expected": change.expected,
        "witness": change.witness and witness_json(change.witness),
        "subjects": [subject_json(subject) for subject in change.subjects],
    }


def diff_text(difference: Difference, style: Style = PLAIN) -> str:
    changes = sorted(difference.changes, key=lambda change: (change.expected, change.direction == "unknown"))
    paragraphs = ["\n".join(_change_lines(change, style)) for change in changes[:_SHOWN]]
    if len(changes) > _SHOWN:
        paragraphs.append(f"... and {len(changes) - _SHOWN:,} more; --format json lists all")
    paragraphs += [f"incomplete: {printable(reason)}" for reason in difference.undecided]
    summary = f"{style('strong', difference.relation)}: {_VERDICTS[difference.relation]}"
    if changes:
        counts = {
            "expected": sum(change.expected for change in changes),
            "unsure": len(changes) - len(difference.sure),
        }
        notes = "".join(f", {count:,} {word}" for word, count in counts.items() if count)
        summary += f" ({counted(len(changes), 'change')}{notes})"
    return "\n\n".join([*paragraphs, summary + "."])


def _change_lines(change: Change, style: Style) -> list[str]:
    label = style(_COLOURS[change.direction], "changed" if change.direction == "other" else change.direction)
    heading = f"{change.where}: " * bool(change.where) + f"was {change.old}, is now {change.new}"
    if change.direction == "unknown":
        heading += ", depending on what is not modelled"
    predicate = change.predicate
    if len(predicate) > _LONGEST_PREDICATE:
        predicate = predicate[:_LONGEST_PREDICATE] + " ... (--format json has all of it)"
    return [
        f"{label}{' (expected)' * change.expected}: {style('strong', heading)}",
        *(subject_lines(change.subjects, style) if change.subjects else ()),
        f"    {style('frame', '=')} {style('strong', 'traffic')}: {printable(predicate)}",
        *(witness_lines(change.witness, style) if change.witness else ()),
    ]
