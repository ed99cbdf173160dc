"""One layout for PPL. It settles spacing, indentation and the case of keywords, and keeps the line breaks."""

from ppl_compiler.model.source import BadInput, Source
from ppl_compiler.readers.ppl.syntax import Parser, Statement, Word, first_word

_INDENT = "    "
_QUANTIFIERS = ("EX", "AX", "EF", "AF", "EG", "AG", "U")


def format_source(source: Source) -> str:
    """Comments and inline tables stay as they are. Raises `BadInput` for a syntax error."""
    parser = Parser(source)
    statements = parser.statements()
    if parser.problems:
        raise BadInput(*parser.problems)
    starts = {statement.first.start: statement for statement in statements}
    pieces: list[str] = []
    statement: Statement | None = None
    previous: Word | None = None
    opened: list[Word] = []
    for word in parser.words:
        statement = starts.get(word.start, statement)
        closes = word.text in ("}", ")", "]") or (word.text == ">" and bool(opened) and opened[-1].text == "<")
        if closes:
            opened.pop()
        if previous:
            breaks = source.text.count("\n", previous.end, word.start)
            inside = statement is not None and statement.first.start < word.start <= statement.last.start
            if breaks:
                depth = len(opened) if closes else max(len(opened), inside)
                pieces.append("\n" * min(breaks, 2) + _INDENT * depth)
            elif word.type == "COMMENT" or not inside:
                pieces.append("  " if word.text.startswith(("//", "#")) else " ")
            elif _spaced(
                previous, word, closes, previous in opened[-1:], statement is not None and statement.kind == "assertion"
            ):
                pieces.append(" ")
        if word.text in ("{", "(", "[") or (word.text == "<" and statement and _opens(statement, word, opened)):
            opened.append(word)
        pieces.append(_spelling(word))
        previous = word
    return "".join(pieces) + "\n" if pieces else ""


def _opens(statement: Statement, word: Word, opened: list[Word]) -> bool:
    """Whether a `<` is a bracket, not a comparison."""
    if statement.kind not in ("policy", "path"):
        return statement.kind in ("link", "tunnel") and not opened
    paths = statement.parts[2 if statement.kind == "policy" else 1]
    return opened[0].start < first_word(paths).start


def _spaced(previous: Word, word: Word, closes: bool, after_opening: bool, in_assertion: bool) -> bool:
    if previous.type == "COMMENT" or previous.text[-1] + word.text[0] in ("->", "..", ".*", "/*"):
        return True  # they would run together
    if closes or after_opening or word.text in (",", ";", "..", "[") or previous.text in ("!", ".."):
        return False
    return not (word.text == "(" and (previous.type == "AT" or (previous.type == "WORD" and not in_assertion)))


def _spelling(word: Word) -> str:
    if word.type in ("WORD", "TABLE"):
        return word.text
    if word.type == "COMMENT":
        return word.text.rstrip()
    return word.type if word.type in _QUANTIFIERS else word.text.lower()
