"""One line of ovs-ofctl text, as a `Flow` or a `Group`."""

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial
from itertools import accumulate
from typing import Any

from lark import ParseTree, Token, UnexpectedInput

from ppl_compiler.model.source import BadValue
from ppl_compiler.model.values import parse_number
from ppl_compiler.readers.openflow import fields, matches
from ppl_compiler.readers.openflow.actions import Written, parse_action, parse_actions, parse_group, parse_table
from ppl_compiler.readers.openflow.fields import Field
from ppl_compiler.readers.openflow.flows import DEFAULT_PRIORITY, Bucket, Flow, Group, Match, Ops, TableId
from ppl_grammars import load
from ppl_grammars.shapes import BadLiteral, Builder, LineParser, Parts, Shape

MAX_NESTING = 32
_VALUE = r'(?:[^\s,()"]++|"[^"]*")++'
_ACTION_LITERAL = rf"(?<=[=:])(?<!(?i:bucket[=:]|action=))(?<!(?i:actions=)){_VALUE}|(?<=[(,])\d[\w/]*+(?=[,)])"
_ACTIONS = re.compile(r"(?<![^\s,])actions?=", re.IGNORECASE)
_GROUP = re.compile(r"(?<![^\s,])group_id=", re.IGNORECASE)
_BOOKKEEPING = re.compile(
    r"cookie|duration|n_(?:offload_)?(?:packets|bytes)|(?:idle|hard)_(?:age|timeout)|importance|out_(?:port|group)"
    r"|send_flow_rem|check_overlap|reset_counts|no_(?:packet|byte)_counts|no_readonly_table|allow_hidden_fields|eth|add"
)
_GROUP_TYPES = {"all": "all", "indirect": "indirect", "select": "select", "ff": "ff", "fast_failover": "ff"}
_Head = tuple[TableId, int, Match, tuple[tuple[str, str], ...]]


def parse_line(line: str) -> Flow | Group:
    """Raises `BadValue`, `BadLiteral` or Lark's `UnexpectedInput`."""
    head, keyword, tail = line.partition(" actions=")
    if not keyword or "group_id=" in head:
        if _GROUP.search(line):
            return _group(_written(line))
        keyword_at = _ACTIONS.search(line)
        if keyword_at is None:
            _head_parser()(line)
            raise BadValue("the flow has no actions", "end it with actions=drop, or what it should do")
        head, tail = line[: keyword_at.start()], line[keyword_at.end() :]
    table, priority, match, ignored = _head_parser()(head)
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
    table, priority, match, ignored = _head_parser()(text)
    return Flow(table, priority, match, (), ignored)


@lru_cache(2**14)
def read_actions(text: str) -> Ops:
    written = _written(text)
    for column, action in written:
        _at(column, action, parse_action)
    return parse_actions(tuple(action for _, action in written))


def _at(column: int, item: Written, convert: Callable[[Written], Any]) -> Any:
    try:
        return convert(item)
    except BadValue as cause:
        raise BadLiteral(cause, column, len(str(item))) from None


def _written(text: str) -> list[tuple[int, Written]]:
    """Each item, with its column."""
    if text.count("(") > MAX_NESTING and max(accumulate((c == "(") - (c == ")") for c in text)) > MAX_NESTING:
        raise BadValue(f"the actions are nested over the limit of {MAX_NESTING} levels", "check the parentheses")
    return _item_parser()(text)


@cache
def _item_parser() -> LineParser[list[tuple[int, Written]]]:
    def plan(shape: Shape) -> Builder[list[tuple[int, Written]]]:
        items = [(shape.column(_first(child)), _item(shape, child)) for child in shape.tree.children]
        return lambda parts: [(column(parts), item(parts)) for column, item in items]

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


def _group(written: list[tuple[int, Written]]) -> Group:
    sections: list[list[tuple[int, Written]]] = [[]]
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


def _bucket(written: list[tuple[int, Written]]) -> Bucket:
    values = {
        item.key.lower(): _at(column, item, _BUCKET_SETTINGS.get(item.key.lower(), parse_action))
        for column, item in written
    }
    actions = parse_actions(tuple(item for _, item in written if item.key.lower() not in _BUCKET_SETTINGS))
    return Bucket(actions, values.get("weight", 1), values.get("watch_port"), values.get("watch_group"))


@cache
def _head_parser() -> LineParser[_Head]:
    return LineParser(load("openflow"), _plan_head, f"(?<==){_VALUE}")


_Reading = Callable[[Callable[[str], Any]], Builder[Any]]
"""Takes a converter, and gives what it makes of one field's text."""


def _fixed(text: str) -> _Reading:
    return lambda convert: partial(lambda value, _: value, convert(text))


def _reading(shape: Shape, tree: ParseTree) -> _Reading:
    tokens: list[Any] = tree.children
    if tree.data == "call":
        return lambda convert: shape.value(tokens[1], lambda text: convert(text.removeprefix("=")), tokens[-1])
    if len(tokens) < 3:
        cause = BadValue(f"{tokens[0]} needs a value", f"write {tokens[0]}=VALUE, without spaces")
        raise BadLiteral(cause, tokens[0].column, len(tokens[0]))
    return partial(shape.value, tokens[2])


def _plan_head(shape: Shape) -> Builder[_Head]:
    table, priority = _fixed("0"), _fixed(str(DEFAULT_PRIORITY))
    top_priority = 0xFFFF
    written: list[tuple[Field, str, _Reading]] = []
    node: Any
    for node in shape.tree.children:
        token = _first(node)
        key = token.lower()
        if key in fields.PROTOCOLS:
            written += [(field, key, _fixed(text)) for field, text in matches.expand(key)]
        elif key in ("table", "table_id"):
            table = _reading(shape, node)
        elif key == "priority":
            priority = _reading(shape, node)
        elif key == "duration":
            top_priority = 2**32 - 1  # a dump of ovs-appctl has the switch's hidden flows too
        elif not _BOOKKEEPING.fullmatch(key):
            try:
                written.append((fields.find(token), key, _reading(shape, node)))
            except BadValue as cause:
                raise BadLiteral(cause, token.column or 1, len(token)) from None
    table_of = table(lru_cache(1024)(parse_table))
    priority_of = priority(lru_cache(1024)(partial(fields.integer, top=top_priority, what="priority")))
    deciding = {i: read(field.parse) for i, (field, _, read) in enumerate(written) if field.name in matches.DECIDING}
    varying = [
        deciding[i] for i, (field, key, _) in enumerate(written) if i in deciding and key not in fields.PROTOCOLS
    ]
    layouts: dict[tuple[Match, ...], tuple[list[Builder[Match]], bool, tuple[tuple[str, str], ...]]] = {}

    def build(parts: Parts) -> _Head:
        context = tuple([terms(parts) for terms in varying]) if varying else ()
        if context not in layouts:
            layouts[context] = _layout(written, {i: terms(parts) for i, terms in deciding.items()}, parts)
        builders, in_order, ignored = layouts[context]
        match: Match = ()
        for builder in builders:
            match += builder(parts)
        return table_of(parts), priority_of(parts), match if in_order else matches.canonical(match), ignored

    return build


def _layout(
    written: list[tuple[Field, str, _Reading]], deciding: dict[int, Match], parts: Parts
) -> tuple[list[Builder[Match]], bool, tuple[tuple[str, str], ...]]:
    """What gives each field's terms, whether those are canonical as they come, and the ignored fields."""
    meanings = matches.meanings([field for field, _, _ in written], deciding)
    kept = [(field, meant, read) for (field, _, read), meant in zip(written, meanings, strict=True) if meant]
    ignored = [(field, key, read) for (field, key, read), meant in zip(written, meanings, strict=True) if not meant]
    variables = [var for _, meant, _ in kept for var, _, _ in meant.bits]
    in_order = all(len(meant.bits) == 1 for _, meant, _ in kept) and len(set(variables)) == len(variables)
    if in_order:
        kept.sort(key=lambda item: matches.rank(item[1].bits[0][0]))
    builders = [read(_converter(meant)) for _, meant, read in kept]
    builders += [read(partial(_validate, field)) for field, _, read in ignored]
    return builders, in_order, tuple((key, field.needs.text) for field, key, _ in ignored)


def _validate(field: Field, text: str) -> Match:
    field.parse(text)
    return ()


@cache
def _converter(field: Field) -> Callable[[str], Match]:
    return lru_cache(2**14)(lambda text: () if text in ("*", "ANY") else field.parse(text))
