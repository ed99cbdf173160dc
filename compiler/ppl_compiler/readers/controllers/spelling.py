"""A controller's flow becomes a `Flow` by way of ovs-ofctl's spelling of each part."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from lark import UnexpectedInput

from ppl_compiler.model.source import BadValue
from ppl_compiler.model.values import parse_number
from ppl_compiler.readers.jsontext import as_text
from ppl_compiler.readers.openflow.actions import parse_group
from ppl_compiler.readers.openflow.fields import parse_port
from ppl_compiler.readers.openflow.flows import Flow, Op, Ops
from ppl_compiler.readers.openflow.heads import BadItem, HeadReader
from ppl_compiler.readers.openflow.matches import canonical
from ppl_compiler.readers.openflow.syntax import read_actions
from ppl_grammars.shapes import BadLiteral
from ppl_solvers.formula import Var

_INSTRUCTION_ORDER = {"meter": -1, "clear_actions": 1, "write_actions": 2, "goto": 3}
_WORD = re.compile(r"[\w.:/+-]+").fullmatch
GROUP_TYPES = {
    "all": "all",
    "indirect": "indirect",
    "select": "select",
    "ff": "ff",
    "failover": "ff",
    "fast_failover": "ff",
}


def word(value: object) -> str:
    """A JSON value that can stand as one literal."""
    if type(value) is int:
        return str(value)
    text = as_text(value)
    if type(value) not in (str, float) or not _WORD(text):
        raise BadValue(f"{text[:60] or 'nothing'} is not a valid value", "write a number, an address or a name")
    return text


def port(value: object) -> str:
    """Reserved ports are also written as negative numbers."""
    text = word(value)
    return parse_port(str(2**32 + int(text)) if re.fullmatch(r"-[1-8]", text) else text)


def unsigned(text: str) -> int:
    """A Java long."""
    number = parse_number(text.removeprefix("-"), 2**64 - 1)
    return -number % 2**64 if text.startswith("-") else number


def act(template: str, *values: object) -> Ops:
    return _actions(template.format(*map(word, values)))


@lru_cache(maxsize=4096)
def _actions(text: str) -> Ops:
    try:
        return read_actions(text)
    except BadLiteral as error:
        raise error.cause from None
    except UnexpectedInput:
        raise BadValue(f"{text} is not a valid action", "check its values") from None


def unmodelled(what: object) -> Ops:
    return (Op("unknown", (str(what)[:80],)),)


def flow(
    table: object, priority: object, fields: Mapping[str, object], actions: Ops, others: Sequence[str] = ()
) -> Flow:
    """`others` are tests that are not modelled. Instructions run in OpenFlow's order, not in the written one."""
    try:
        table_id, number, match, ignored = _head_reader(*fields)([*map(word, (table, priority, *fields.values()))])
    except BadItem as error:
        raise error.cause from None
    if others:
        match = canonical([*match, *((Var(test, 0), 0, 0) for test in others)])
    return Flow(table_id, number, match, _in_order(actions), ignored)


@lru_cache(maxsize=4096)
def _in_order(actions: Ops) -> Ops:
    return tuple(sorted(actions, key=lambda op: _INSTRUCTION_ORDER.get(op.name, 0)))


@lru_cache(maxsize=4096)
def _head_reader(*names: str) -> HeadReader:
    return HeadReader(("table", "priority", *map(word, names)))


def group_type(text: str) -> str:
    if text.lower() not in GROUP_TYPES:
        raise BadValue(f"{text} is not a type of group", f"write one of {', '.join(GROUP_TYPES).upper()}")
    return GROUP_TYPES[text.lower()]


def watched_group(text: str) -> int | None:
    return None if text.upper() in ("ANY", "-1", str(2**32 - 1)) else parse_group(text)


def watched_port(text: str) -> str | None:
    return None if (name := port(text)) in ("NONE", "0") else name
