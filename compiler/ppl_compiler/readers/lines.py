"""What the readers of text share: running a line parser over a file, and turning Lark's errors into problems."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, TypeVar

from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, Span, did_you_mean, problem_at

if TYPE_CHECKING:  # formats without a grammar start sooner without Lark
    from lark import UnexpectedInput

T = TypeVar("T")
MAX_PROBLEMS = 50
MAX_LINE_LENGTH = 1_000_000
MAX_RULE_LENGTH = 100_000
"""For formats in which a line holds no big set or group."""


def refuse_long_lines(source: Source, limit: int = MAX_RULE_LENGTH) -> None:
    if len(source.text) > limit and len(longest := max(source.lines, key=len)) > limit:
        span = Span(source, source.first_line + source.lines.index(longest))
        raise BadInput(Problem(span, f"the line is over the limit of {limit} characters", "split it"))


def content_lines(source: Source, comments: tuple[str, ...] = ("#",)) -> Iterator[tuple[int, str]]:
    """Each line that is neither blank nor a comment, with its number."""
    for number, line in enumerate(source.lines, source.first_line):
        text = line.lstrip()
        if text and not text.startswith(comments):
            yield number, line


def parse_lines(
    source: Source, lines: Iterable[tuple[int, str]], parser: Callable[[str], T], example: str
) -> Iterator[tuple[int, T]]:
    """The value of each numbered line. Bad lines are passed over, and raised together at the end as `BadInput`.

    `example` is the hint where there is no better one.
    """
    from lark import UnexpectedInput

    from ppl_grammars.shapes import BadLiteral

    problems: list[Problem] = []
    for number, line in lines:
        try:
            if len(line) > MAX_LINE_LENGTH:
                raise BadValue(f"the line is over the limit of {MAX_LINE_LENGTH} characters")
            value = parser(line)
        except UnexpectedInput as error:
            problem = syntax_problem(source, error, number)
        except BadLiteral as error:
            problem = problem_at(Span(source, number, error.column, error.length), error.cause)
        except BadValue as error:
            problem = problem_at(Span(source, number), error)
        else:
            yield number, value
            continue
        problems.append(problem._replace(hint=problem.hint or example))
        if len(problems) == MAX_PROBLEMS:
            break
    if problems:
        raise BadInput(*problems)


def syntax_problem(source: Source, error: "UnexpectedInput", first_line: int) -> Problem:
    """Lark's error in a text that starts at `first_line` of the source. The hint names a near keyword, if any."""
    from lark import UnexpectedCharacters, UnexpectedToken

    line, column = first_line + max(error.line, 1) - 1, max(error.column, 1)
    expected: set[str] = set()
    if isinstance(error, UnexpectedToken):
        expected = error.expected
        if error.token.type == "$END":
            end = Span(source, line, len(source.line(line).rstrip()) + 1, 1)
            return Problem(end, "the text ends too early")
    elif isinstance(error, UnexpectedCharacters):
        expected = error.allowed or set()
    found = re.match(r"[\w.:/-]+|.", source.line(line)[column - 1 :])
    word = found[0] if found else "end of line"
    keywords = [name.strip("_").lower() for name in expected if not name.startswith("__")]
    return Problem(Span(source, line, column, len(word)), f"unexpected {word}", did_you_mean(word, sorted(keywords)))
