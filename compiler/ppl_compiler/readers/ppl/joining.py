"""Reads several files as one table, such as flows with their groups, and points each place back at its own file."""

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from ppl_compiler.model.findings import Unchecked
from ppl_compiler.model.source import BadInput, Source, Span
from ppl_compiler.model.tables import RuleSet, reachable_tables


def read_joined(sources: list[Source], read: Callable[[Source], RuleSet]) -> RuleSet:
    if len(sources) == 1:
        return read(sources[0])
    joined = Source(sources[0].path, "\n".join(source.text for source in sources))
    starts = [0, *accumulate(len(source.lines) for source in sources[:-1])]

    def own(span: Span) -> Span:
        if span.source is not joined:
            return span
        index = bisect_right(starts, span.line - 1) - 1
        line, last_line = span.line - starts[index], max(span.last_line - starts[index], 0)
        return span._replace(source=sources[index], line=line, last_line=last_line)

    try:
        rules = read(joined)
    except BadInput as error:
        raise BadInput(*(p._replace(span=p.span and own(p.span)) for p in error.problems)) from None
    for table in {*rules.tables, *reachable_tables(*rules.lists.values())}:
        table.relocate(own)
    rules.ports = {port: own(span) for port, span in rules.ports.items()}
    rules.remarks = [
        remark._replace(subject=remark.subject._replace(span=own(remark.subject.span)))
        if isinstance(remark, Unchecked)
        else remark._replace(subjects=tuple(subject._replace(span=own(subject.span)) for subject in remark.subjects))
        for remark in rules.remarks
    ]
    return rules
