"""Reads the plain rule table. Its rows are CSV of any dialect, so the `csv` module cuts them and no grammar does."""

import csv
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Program
from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, Span, problem_at
from ppl_compiler.model.tables import Rule, RuleSet, Table
from ppl_compiler.readers import Context, filters
from ppl_compiler.readers.lines import MAX_PROBLEMS, refuse_long_lines
from ppl_compiler.readers.table import cells
from ppl_solvers.formula import TRUE, Formula, all_of, atoms, one_of

EXAMPLE = "a rule is: protocol src_ip src_port dst_ip dst_port action, as in `tcp 10.0.0.0/8 any any 80 accept`"
_NUMBERINGS = "order", "priority", "label"
_COMMENT = re.compile(r"\s(?:#|//).*")
# A comment (but not a spreadsheet's error, such as #REF!), a Markdown fence, or an empty or ruled line.
_NO_ROW = re.compile(r'[\s"]*(?:#(?!N/A|[A-Z/0]+[!?])|//|```)|[\s,;|"=+:-]*$')
_POINT_ZERO = re.compile(r'(?<![^\s,;|"])(\d+)\.0+(?![^\s,;|"])')  # how a data frame writes whole numbers
_DEFAULT = re.compile(r'\W*default(?:[ _]?(?:action|policy))?[\s,;:=|"]+(\w+)\W*', re.IGNORECASE)
_RULE_LIKE = re.compile(r"\d\.\d+\.[\d*]|::|\*\.|(?<![\w*])(?:any|tcp|udp|\*)(?![\w*])", re.IGNORECASE)
_WITH_PORTS = {one_of(f.PROTOCOL, [protocol]) for protocol in filters.PORT_PROTOCOLS}

Cut = Callable[[str], list[str]]


def _cut_at(separator: str, line: str) -> list[str]:
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    except csv.Error:
        return [line]


def _cut_at_spaces(line: str) -> list[str]:
    if "#" in line or "//" in line:
        line = _COMMENT.sub("", line)
    return _cut_at(" ", " ".join(line.split())) if '"' in line else line.split()


def _cut_anywhere(line: str) -> list[str]:
    return _cut_at_spaces(re.sub(r"[,;|]", " ", line))


_CUTS: tuple[Cut, ...] = (*(partial(_cut_at, separator) for separator in "\t;|,"), _cut_at_spaces, _cut_anywhere)


class _Row(NamedTuple):
    number: str
    match: Formula
    actions: Program


class _BadCell(Exception):
    def __init__(self, row: list[str], index: int, cause: ValueError) -> None:
        self.row, self.index, self.cause = row, index, cause


class _Layout:
    """Which cell is which. Calling it on the cells of a row gives the row."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns
        self.action = columns.index("action")
        self.numbering = next((name for name in _NUMBERINGS if name in columns), None)
        self.number = columns.index(self.numbering) if self.numbering else None
        self.protocol = columns.index("protocol") if "protocol" in columns else -1
        self.ports = [index for index, name in enumerate(columns) if name.endswith("_port")]
        self.converters = {
            index: cache(cells.MATCHES.get(name) or partial(cells.unknown_cell, name))
            for index, name in enumerate(columns)
            if name not in (*_NUMBERINGS, "action", "comment")
        }
        self.needed = 1 + max(i for i, name in enumerate(columns) if name in cells.MATCHES or name == "action")

    def __call__(self, row: list[str]) -> _Row:
        found = {}
        index = self.number or 0
        try:
            number = "" if self.number is None else row[index].rstrip(".")
            if self.numbering == "order" and number and not (number.isdecimal() and len(number) < 20):
                raise BadValue(f"{number} is not a rule number", EXAMPLE)
            for index, convert in self.converters.items():
                if (formula := convert(row[index])) is not TRUE:
                    found[index] = formula
            index = self.action
            actions = filters.verdict(row[index])
        except ValueError as cause:
            raise _BadCell(row, index, cause) from None
        match = all_of(*found.values())
        if not found.keys().isdisjoint(self.ports) and found.get(self.protocol, TRUE) not in _WITH_PORTS:
            match = all_of(match, filters.CARRIES_PORTS)
        return _Row(number, match, actions)


class _Rows:
    """Reads each row in the way that read the one before, or else in the first way that fits it."""

    def __init__(self, layouts: list[_Layout], headed: bool) -> None:
        self.ways = [(cut, layout) for cut in _CUTS for layout in layouts]
        self.last, self.headed = self.ways[0], headed

    def like_the_last(self, line: str) -> _Row | None:
        cut, layout = self.last
        row = cut(line)
        try:
            return layout(row) if len(row) == len(layout.columns) else None
        except _BadCell:
            return None

    def __call__(self, line: str) -> _Row:
        errors = []
        for way in (self.last, *self.ways):
            cut, layout = way
            row = cut(line)
            if len(row) < layout.needed:
                continue
            try:
                extra = len(layout.columns)
                surplus = len(row) > extra and cut in _CUTS[-2:] and not (self.headed and layout.needed < extra)
                result = layout(row + [""] * (extra - len(row)))
                if surplus:
                    raise _BadCell(row, extra, BadValue(f"unexpected {row[extra]}", "start a comment with #"))
            except _BadCell as error:
                errors.append(error)
            else:
                self.last = way
                return result
        if errors:
            raise max(errors, key=lambda error: error.index)
        raise BadValue("the row has too few columns", "give it a cell under each heading" if self.headed else EXAMPLE)


def read(source: Source, context: Context) -> RuleSet:
    refuse_long_lines(source)
    table = Table(context.name, span=Span(source, source.first_line))
    plain = [*cells.MATCHES, "action"]
    rows = _Rows([_Layout(plain), _Layout(["order", *plain])], headed=False)
    found: list[tuple[int, _Row]] = []
    problems: list[Problem] = []
    for number, line in _records(source):
        try:
            if found and line[:1].isalnum() and (row := rows.like_the_last(line)):
                found.append((number, row))
            elif (not found or "ction" in line.lower()) and (columns := _header(line)):
                rows = _rows_under(columns, line)
            elif _NO_ROW.match(line):
                continue
            elif "default" in line.lower() and (default := _DEFAULT.fullmatch(_COMMENT.sub("", line))):
                if table.default not in ((), filters.verdict(default[1])):
                    raise BadValue("the table has two different defaults", "keep one")
                table.default = filters.verdict(default[1])
            elif found or rows.headed or len(_RULE_LIKE.findall(line)) > 1:  # what else comes first is a title
                found.append((number, rows(_POINT_ZERO.sub(r"\1", line))))
        except _BadCell as error:
            problems.append(problem_at(_cell_span(source, number, error), error.cause))
        except BadValue as error:
            problems.append(problem_at(Span(source, number), error))
        if len(problems) == MAX_PROBLEMS:
            break
    if problems or not (found or table.default):
        raise BadInput(*problems or [Problem(table.span, "the table has no rules", EXAMPLE)])
    table.default = table.default or filters.DENY
    table.rules = _in_order(source, context.name, found, rows.last[1].numbering)
    rules = RuleSet(context.name, "firewall", "table", source, [table], {context.name: filters.stage(table)})
    rules.packets = filters.judged_packets([None if _names_ipv6(source, table) else 4])
    rules.remarks += filters.unmodelled([table])
    return rules


def _records(source: Source) -> list[tuple[int, str]]:
    """The numbered lines. A spreadsheet's quoted cell may hold line breaks, and its lines are joined."""
    text = source.text
    if '"' not in text:
        return list(enumerate(text.split("\n"), source.first_line))
    comment_or_cell = r'(?m)^[ \t]*#.*|(?:^|(?<=[,;\t]))"(?:[^"]|"")*+"(?=[,;\t]|$)'
    text = re.sub(comment_or_cell, lambda found: found[0].replace("\n", "\0"), text)
    records, number = [], source.first_line
    for line in text.split("\n"):
        records.append((number, line.replace("\0", " ")))
        number += 1 + line.count("\0")
    return records


def _header(line: str) -> list[str] | None:
    """The columns that the line names, if it is a header. One that we do not know keeps its heading."""
    for cut in _CUTS:
        headings = cut(line) if cut in _CUTS[:-2] else _pair_words(cut(line.replace("#", "no")))
        columns = [cells.column_of(heading) or f'"{heading}"' for heading in headings]
        known = [column for column in columns if column in cells.MATCHES]
        if "action" in columns and len(known) >= 2:
            if line.lstrip().startswith(("#", "//")) and any(column[0] == '"' for column in columns):
                return None  # a comment that speaks of columns
            if twice := [column for column in (*known, "action") if columns.count(column) > 1]:
                raise BadValue(f"two columns are {twice[0]}", "rename one; the names are " + ", ".join(cells.MATCHES))
            return columns
    return None


def _pair_words(words: list[str]) -> list[str]:
    """Joins the words of headings such as `Source Port`."""
    headings: list[str] = []
    for word in words:
        if headings and cells.column_of(headings[-1] + word):
            headings[-1] += word
        else:
            headings.append(word)
    return headings


def _rows_under(columns: list[str], header: str) -> _Rows:
    layouts = [columns]
    if header.lstrip().startswith("#"):  # either the heading of the numbers or the mark of a comment
        layouts += [columns[1:], ["order", *columns[1:]]] if columns[0] == "label" else []
    elif "" in _cut_at("\t", header):  # tabs that align
        layouts.append([column for column in columns if column != "comment"])
    return _Rows([_Layout(layout) for layout in layouts], headed=True)


def _in_order(source: Source, name: str, rows: list[tuple[int, _Row]], numbering: str | None) -> list[Rule]:
    numbers = [row.number for _, row in rows]
    if numbering == "order" and all(numbers):
        rows.sort(key=lambda item: int(item[1].number))
    elif numbering == "priority" and all(number.isdecimal() and len(number) < 20 for number in numbers):
        ranks = list(map(int, numbers))
        if ranks != sorted(ranks) and ranks != sorted(ranks, reverse=True):
            hint = "sort the rows, or call the column order if the lowest number comes first"
            raise BadInput(Problem(Span(source, rows[0][0]), "cannot tell whether high or low priority wins", hint))
    own = all(numbers) and len(set(numbers)) == len(numbers)
    return [
        Rule(f"{name}:{row.number if own else position}", row.match, row.actions, Span(source, line))
        for position, (line, row) in enumerate(rows, 1)
    ]


def _names_ipv6(source: Source, table: Table) -> bool:
    return bool(re.search(r"::|(?::\w+){7}", source.text)) and any(
        atom == f.IS_IPV6 for atom in atoms(*(rule.match for rule in table.rules))
    )


def _cell_span(source: Source, number: int, error: _BadCell) -> Span:
    line, end = source.line(number), 0
    for cell in error.row[: error.index + 1]:
        end = max(line.find(cell, end), end) + len(cell)
    length = len(error.row[error.index])
    return Span(source, number, end - length + 1, max(length, 1))
