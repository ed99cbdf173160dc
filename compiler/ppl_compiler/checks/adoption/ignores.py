"""`ppl: ignore[CODE] reason` comments. One covers its own line or, if it stands alone, the next that is no comment."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ppl_compiler.checks.run import in_reading_order
from ppl_compiler.model.findings import SEVERITIES, Finding, Subject
from ppl_compiler.model.report import FileReport
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import Source, Span, did_you_mean

_IGNORE = re.compile(r"(?:ppl|PPL):[ \t]*(?i:ignore)\b(?:[ \t]*\[([^\]\n]*)\])?")
_BLOCK_COMMENT = r"(?ms)^[ \t]*/\*.*?(?:\*/|\Z)"
_COMMENT_LINE = re.compile(
    r"\s*(?:$|#|//|!|<!--|(?:access-list\s+\S+\s+(?:line\s+)?)?(?:\d+\s+)?remark\b)", re.IGNORECASE
)


class Ignore(NamedTuple):
    code: str
    span: Span
    covered_line: int


def apply_ignores(report: FileReport, sources: Sequence[Source], settings: Settings) -> FileReport:
    """The report without what comments hide, and with a note for each comment that hides nothing."""
    files = {source.path: source for source in reversed(sources)}
    ignores = [ignore for source in files.values() for ignore in ignores_in(source)]
    by_place: dict[tuple[str, int, str], list[Ignore]] = {}
    for ignore in ignores:
        by_place.setdefault((ignore.span.file, ignore.covered_line, ignore.code), []).append(ignore)

    def covering(finding: Finding) -> list[Ignore]:
        spans = (subject.span for subject in finding.subjects)
        lines = ((span.file, n) for span in spans for n in range(span.line, max(span.line, span.last_line) + 1))
        return [ignore for file, line in lines for ignore in by_place.get((file, line, finding.code), ())]

    used = {ignore for finding in report.findings for ignore in covering(finding)}
    kept = [finding for finding in report.findings if not covering(finding)]
    hidden = len(report.findings) - len(kept)
    if settings.wants("unused-ignore") and not report.limits:
        kept += [
            _unused(ignore)
            for ignore in ignores
            if ignore not in used
            and (ignore.code in settings.codes or ignore.code not in SEVERITIES)
            and (ignore.span.file, ignore.covered_line, "unused-ignore") not in by_place
        ]
    return report._replace(findings=in_reading_order(report.path, kept), ignored=hidden)


def ignores_in(source: Source) -> Iterator[Ignore]:
    if not _IGNORE.search(source.text):
        return
    lines = source.lines
    code_lines = re.sub(_BLOCK_COMMENT, lambda comment: "\n" * comment[0].count("\n"), source.text).split("\n")
    following = len(lines)  # the index of the next line that is no comment
    for index in reversed(range(len(lines))):
        if not _COMMENT_LINE.match(code_lines[index]):
            following = index
        for found in _IGNORE.finditer(lines[index]):
            span = Span(source, source.first_line + index, found.start() + 1, len(found[0]))
            for code in dict.fromkeys((found[1] or "").lower().replace(",", " ").split() or [""]):
                yield Ignore(code, span, source.first_line + following)


def _unused(ignore: Ignore) -> Finding:
    if ignore.code in SEVERITIES:
        message, hint = f"this comment hides no {ignore.code}", "remove it, or move it to a line of the finding"
    elif ignore.code:
        message = f"this comment hides nothing, as {ignore.code} is not the code of a finding"
        hint = did_you_mean(ignore.code, SEVERITIES) or "`ppl-compile explain` lists the codes"
    else:
        message, hint = "this comment hides nothing, as it names no code", "write ppl: ignore[CODE] and a reason"
    return Finding("unused-ignore", message, (Subject(f"ignore[{ignore.code}]", ignore.span),), hint=hint)
