"""The table, priority and match of a flow, from the keys and values that ovs-ofctl takes.

Flows with the same keys are read alike, so what the keys mean is worked out once.
"""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cache, lru_cache, partial
from typing import NamedTuple, TypeAlias

from ppl_compiler.model.source import BadValue
from ppl_compiler.readers.openflow import fields, matches
from ppl_compiler.readers.openflow.actions import parse_table
from ppl_compiler.readers.openflow.fields import Field
from ppl_compiler.readers.openflow.flows import DEFAULT_PRIORITY, Match, TableId

Ignored: TypeAlias = tuple[tuple[str, str], ...]
Head: TypeAlias = tuple[TableId, int, Match, Ignored]

_BOOKKEEPING = re.compile(
    r"cookie|duration|n_(?:offload_)?(?:packets|bytes)|(?:idle|hard)_(?:age|timeout)|importance|out_(?:port|group)"
    r"|send_flow_rem|check_overlap|reset_counts|no_(?:packet|byte)_counts|no_readonly_table|allow_hidden_fields|eth|add"
)
_MOST_LAYOUTS = 1024
_table = lru_cache(1024)(parse_table)


class BadItem(Exception):
    """The key or the value at `index` is wrong."""

    def __init__(self, index: int, cause: ValueError) -> None:
        self.index, self.cause = index, cause


class _Written(NamedTuple):
    field: Field
    key: str
    position: int
    implied: str = ""
    """The value that a shorthand such as `tcp` gives the field."""


class _Layout(NamedTuple):
    steps: list[tuple[int, Callable[[str], Match]]]
    """The position of each value, and what makes its terms."""
    in_order: bool
    """Whether the terms are canonical as they come."""
    ignored: Ignored


class HeadReader:
    """Calling it on a value for each key gives the head. Both raise `BadItem`. The `bare` positions have no value."""

    def __init__(self, keys: Sequence[str], bare: Collection[int] = ()) -> None:
        self._table = self._priority = -1
        self._top_priority = 0xFFFF
        self._written: list[_Written] = []
        for position, key in enumerate(keys):
            try:
                if self._take(position, key) and position in bare:
                    raise BadValue(f"{key} needs a value", f"write {key}=VALUE, without spaces")
            except BadValue as cause:
                raise BadItem(position, cause) from None
        self._deciding = matches.deciding([item.field for item in self._written])
        self._varying = [item.position for i in self._deciding if not (item := self._written[i]).implied]
        self._layouts: dict[tuple[str, ...], _Layout] = {}

    def _take(self, position: int, written: str) -> bool:
        """Whether the key's value is read."""
        key = written.lower()
        if key in fields.PROTOCOLS:
            self._written += [_Written(field, key, position, text) for field, text in matches.expand(key)]
            return False
        if _BOOKKEEPING.fullmatch(key):
            if key == "duration":
                self._top_priority = 2**32 - 1  # a dump of ovs-appctl has the switch's hidden flows too
            return False
        if key in ("table", "table_id"):
            self._table = position
        elif key == "priority":
            self._priority = position
        else:
            self._written.append(_Written(fields.find(written), key, position))
        return True

    def __call__(self, values: Sequence[str]) -> Head:
        context = tuple(map(values.__getitem__, self._varying))
        steps, in_order, ignored = self._layouts.get(context) or self._layout(context, values)
        match: Match = ()
        try:
            for position, convert in steps:
                match += convert(values[position])
            table = 0 if (position := self._table) < 0 else _table(values[position])
            position, priority = self._priority, DEFAULT_PRIORITY
            if position >= 0:
                priority = fields.integer(values[position], self._top_priority, "priority")
        except ValueError as cause:
            raise BadItem(position, cause) from None
        return table, priority, match if in_order else matches.canonical(match), ignored

    def _layout(self, context: tuple[str, ...], values: Sequence[str]) -> _Layout:
        deciding = {}
        for index in self._deciding:
            field, _, position, implied = self._written[index]
            try:
                deciding[index] = field.parse(implied or values[position])
            except ValueError as cause:
                raise BadItem(position, cause) from None
        meanings = list(zip(self._written, matches.meanings([w.field for w in self._written], deciding), strict=True))
        kept = [(item, meant) for item, meant in meanings if meant]
        ignored = [item for item, meant in meanings if not meant]
        variables = [var for _, meant in kept for var, _, _ in meant.bits]
        in_order = all(len(meant.bits) == 1 for _, meant in kept) and len(set(variables)) == len(variables)
        if in_order:
            kept.sort(key=lambda pair: matches.rank(pair[1].bits[0][0]))
        steps = [(item.position, _converter(meant, item.implied)) for item, meant in kept]
        steps += [(item.position, partial(_validate, item.field)) for item in ignored if not item.implied]
        layout = _Layout(steps, in_order, tuple((item.key, item.field.needs.text) for item in ignored))
        if len(self._layouts) < _MOST_LAYOUTS:
            self._layouts[context] = layout
        return layout


def _validate(field: Field, text: str) -> Match:
    field.parse(text)
    return ()


@cache
def _converter(field: Field, implied: str) -> Callable[[str], Match]:
    return lru_cache(2**14)(lambda text: () if text in ("*", "ANY") and not implied else field.parse(implied or text))
