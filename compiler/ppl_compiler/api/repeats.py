"""What several files find in one that they share is said once."""

import os
from collections import Counter
from collections.abc import Hashable
from functools import cache

from ppl_compiler.model.findings import Finding, Unchecked
from ppl_compiler.model.report import FileReport


def without_repeats(reports: list[FileReport]) -> list[FileReport]:
    readers = Counter(source for report in reports for source in set(report.sources))
    if max(readers.values(), default=0) < 2:
        return reports
    real = cache(os.path.realpath)

    def identity(item: Finding | Unchecked) -> Hashable:
        if isinstance(item, Unchecked):
            return item.reason, item.undecided, real(item.subject.span.file), item.subject.span.line
        return item.code, item.message, *((real(s.span.file), s.span.line) for s in item.subjects)

    unused = Counter(identity(f) for report in reports for f in report.findings if f.code == "unused-ignore")
    seen: set[Hashable] = set()

    def is_news(finding: Finding) -> bool:
        if finding.code == "unused-ignore" and unused[identity(finding)] < readers[real(finding.subjects[0].span.file)]:
            return False  # another file needs the comment
        return not finding.subjects or identity(finding) not in seen

    kept = []
    for report in reports:
        unchecked = tuple(item for item in report.unchecked if identity(item) not in seen)
        kept.append(report._replace(findings=tuple(filter(is_news, report.findings)), unchecked=unchecked))
        seen.update(map(identity, report.findings), map(identity, unchecked))
    return kept
