"""One line of ovs-ofctl text, as a `Flow` or a `Group`."""

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import accumulate
from typing import Any

from lark import Token, UnexpectedInput

from ppl_compiler.model.source import BadValue
from ppl_compiler.model.values import parse_number
from ppl_compiler.readers.openflow import fields
from ppl_compiler.readers.openflow.actions import Written, parse_action, parse_actions, parse_group
from ppl_compiler.readers.openflow.flows import Bucket, Flow, Group, Ops
from ppl_compiler.readers.openflow.heads import BadItem, Head, HeadReader
from ppl_grammars import load
from ppl_grammars.shapes import BadLiteral, Builder, LineParser, Parts, Shape

MAX_NESTING = 32
MAX_FIELDS = 1_000
MAX_ITEMS = 50_000
"""Of one flow's actions, or one group. An OpenFlow message holds about 8,000 actions."""
_VALUE = r'(?:[^\s,()"]++|"[^"]*")++'
_ACTION_LITERAL = rf"(?<=[=:])(?<!(?i:bucket[=:]|action=))(?<!(?i:actions=)){_VALUE}|(?<=[(,])\d[\w/]*+(?=[,)])"
_ACTIONS = re.compile(r"(?<![^\s,])actions?=", re.IGNORECASE)
_GROUP = re.compile(r"(?<![^\s,])group_id=", re.IGNORECASE)
_GROUP_TYPES = {"all": "all", "indirect": "indirect", "select": "select", "ff": "ff", "fast_failover": "ff"}
_Column = Callable[[], int]
"""Only an error needs it, and it takes a pass over the line."""


def parse_line(line: str) -> Flow | Group:
    """Raises `BadValue`, `BadLiteral` or Lark's `UnexpectedInput`."""
    head, keyword, tail = line.partition(" actions=")
    if not keyword or "group_id=" in head:
        if _GROUP.search(line):
            return _group(_written(line))
        keyword_at = _ACTIONS.search(line)
        if keyword_at is None:
            _head(line)
            raise BadValue("the flow has no actions", "end it with actions=drop, or what it should do")
        head, tail = line[: keyword_at.start()], line[keyword_at.end() :]
    table, priority, match, ignored = _head(head)
    try:
        actions = read_actions(tail)
    except (BadLiteral, UnexpectedInput):
        actions = read_actions(tail.rjust(len(line)))  # fails again, now with the columns of the whole line
    if actions and actions[-1].name == "goto":
        (target,) = actions[-1].args
        if isinstance(table, int) and isinstance(target, int) and target <= table:
            raise BadValue(f"goto_table cannot go from table {table} back to {target}", f"use resubmit(,{target})")
    return Flow(table, priority, match, actions, ignored)


def parse_match(text: str) -> Flow:
    """A flow without actions, as a deletion names it."""
    table, priority, match, ignored = _head(text)
    return Flow(table, priority, match, (), ignored)


def _head(text: str) -> Head:
    _refuse_over(MAX_FIELDS, text, "match")
    return _head_parser()(text)


def _refuse_over(limit: int, text: str, what: str) -> None:
    if len(text) > limit and len(text.replace(",", " ").split()) > limit:
        raise BadValue(f"the line is over the limit of {limit} items in its {what}", "check what wrote it")


@lru_cache(2**14)
def read_actions(text: str) -> Ops:
    written = _written(text)
    for column, action in written:
        _at(column, action, parse_action)
    return parse_actions(tuple(action for _, action in written))


def _at(column: _Column, item: Written, convert: Callable[[Written], Any]) -> Any:
    try:
        return convert(item)
    except BadValue as cause:
        raise BadLiteral(cause, column(), len(str(item))) from None


def _written(text: str) -> list[tuple[_Column, Written]]:
    """Each item, with its column."""
    if text.count("(") > MAX_NESTING and max(accumulate((c == "(") - (c == ")") for c in text)) > MAX_NESTING:
        raise BadValue(f"the actions are nested over the limit of {MAX_NESTING} levels", "check the parentheses")
    _refuse_over(MAX_ITEMS, text, "actions")
    return _item_parser()(text)


@cache
def _item_parser() -> LineParser[list[tuple[_Column, Written]]]:
    def plan(shape: Shape) -> Builder[list[tuple[_Column, Written]]]:
        items = [(shape.column(_first(child)), _item(shape, child)) for child in shape.tree.children]
        return lambda parts: [(partial(column, parts), item(parts)) for column, item in items]

    return LineParser(load("openflow"), plan, _ACTION_LITERAL)


def _first(node: Any) -> Token:
    token: Token = node if isinstance(node, Token) else node.children[0]
    return token


def _item(shape: Shape, node: Any) -> Builder[Written]:
    if isinstance(node, Token):
        marker = Written({"GAP": "", "BUCKET": "bucket=", "ACTIONS": "actions="}[node.type])
        return lambda _: marker
    key, last = shape.text(node.children[0]), node.children[-1]
    value = shape.text(last) if last.type in ("VALUE", "TARGET") else lambda _: ""
    inner = [c for c in node.children if not isinstance(c, Token) or c.type in ("GAP", "BUCKET", "ACTIONS")]
    arguments = [_item(shape, child) for child in inner]
    return lambda parts: Written(key(parts), value(parts), tuple([argument(parts) for argument in arguments]))


def _group(written: list[tuple[_Column, Written]]) -> Group:
    sections: list[list[tuple[_Column, Written]]] = [[]]
    for column, item in written:
        if item.key == "bucket=":
            sections.append([])
        elif item.key != "actions=":
            sections[-1].append((column, item))
    settings = {item.key.lower(): _at(column, item, _group_setting) for column, item in sections[0]}
    if "group_id" not in settings or "type" not in settings:
        raise BadValue("a group needs an id and a type", "write group_id=1,type=all,bucket=output:1")
    if settings["type"] == "indirect" and len(sections) != 2:
        raise BadValue("an indirect group needs exactly one bucket", "use type=all or type=select for several")
    return Group(settings["group_id"], settings["type"], tuple(map(_bucket, sections[1:])))


def _group_setting(item: Written) -> object:
    match item.key.lower():
        case "group_id":
            return parse_group(item.value)
        case "type" if item.value.lower() in _GROUP_TYPES:
            return _GROUP_TYPES[item.value.lower()]
        case "type":
            raise BadValue(f"{item.value} is not a type of group", f"write one of {', '.join(_GROUP_TYPES)}")
        case "selection_method" | "selection_method_param" | "fields" | "add":
            return None
    raise BadValue(f"{item.key} is not a setting of a group", "start each list of actions with bucket=")


_BUCKET_SETTINGS: dict[str, Callable[[Written], object]] = {
    "bucket_id": str,
    "weight": lambda item: parse_number(item.value, 0xFFFF, "weight"),
    "watch_port": lambda item: None if (port := fields.parse_port(item.value)) == "NONE" else port,
    "watch_group": lambda item: None if (group := parse_group(item.value)) == 2**32 - 1 else group,
}


def _bucket(written: list[tuple[_Column, Written]]) -> Bucket:
    values = {
        item.key.lower(): _at(column, item, _BUCKET_SETTINGS.get(item.key.lower(), parse_action))
        for column, item in written
    }
    actions = parse_actions(tuple(item for _, item in written if item.key.lower() not in _BUCKET_SETTINGS))
    return Bucket(actions, values.get("weight", 1), values.get("watch_port"), values.get("watch_group"))


@cache
def _head_parser() -> LineParser[Head]:
    return LineParser(load("openflow"), _plan_head, f"(?<==){_VALUE}")


def _plan_head(shape: Shape) -> Builder[Head]:
    nodes: list[Any] = shape.tree.children
    keys, values = [_first(node) for node in nodes], [_value(shape, node) for node in nodes]
    try:
        read = HeadReader(keys, [index for index, value in enumerate(values) if value is None])
    except BadItem as error:
        raise BadLiteral(error.cause, keys[error.index].column or 1, len(keys[error.index])) from None
    pieces = [value or (shape.text(key), key) for key, value in zip(keys, values, strict=True)]
    texts = [text for text, _ in pieces]

    def build(parts: Parts) -> Head:
        try:
            return read([text(parts) for text in texts])
        except BadItem as error:
            text, start = pieces[error.index]
            raise BadLiteral(error.cause, shape.column(start)(parts), len(text(parts))) from None

    return build


def _value(shape: Shape, node: Any) -> tuple[Builder[str], Token] | None:
    """The text of `key=value`, `key=(value)` or `key(value)`, and the token to point at."""
    if isinstance(node, Token):
        return None
    key, *rest = node.children
    if node.data == "term":
        return (shape.text(rest[1]), rest[1]) if len(rest) == 2 else None
    whole = shape.text(key, rest[-1])
    return lambda parts: _argument(whole(parts)[len(key) :]), key


def _argument(text: str) -> str:
    return text[1:] if text.startswith(("=", ":")) else text.removeprefix("(").removesuffix(")").strip()
