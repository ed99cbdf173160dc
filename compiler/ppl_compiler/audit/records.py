"""What requests and replies have in common: strict reading of records, and places."""

from collections.abc import Callable
from typing import Any

from ppl_compiler.audit.messages import Message
from ppl_compiler.model.source import BadInput, Problem, Span
from ppl_compiler.model.topology import Place
from ppl_compiler.model.values import port_value

MAX_NAME = 200


def read_records(message: Message, read: Callable[[Span, Any], None]) -> None:
    """Even a signed record may be anything. `read` raises one of the usual errors for what it cannot take."""
    for span, record in message.records:
        try:
            read(span, record)
        except (ValueError, LookupError, TypeError) as error:
            cause = error if isinstance(error, ValueError) else "a part of it is missing or of the wrong type"
            raise BadInput(Problem(span, f"this record is refused: {cause}", "ask for a new message")) from None


def name_from(value: object) -> str:
    """Such a name is safe between PPL's quotes."""
    if isinstance(value, str) and value.strip() and len(value) <= MAX_NAME and value.isprintable() and '"' not in value:
        return value
    raise ValueError("a name is empty, too long, or holds a quote or a control character")


def port_from(value: object) -> str | None:
    if value is not None:
        port_value(name_from(value))
    return None if value is None else str(value)


def place_from(value: object) -> Place:
    match value:
        case [node, port]:
            return Place(name_from(node), port_from(port))
    raise ValueError("a place is not a node and a port")


def index_from(value: object, count: int) -> int:
    if type(value) is not int or not 0 <= value < count:
        raise ValueError("a number is out of range")
    return value
