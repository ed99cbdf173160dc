"""Formulas as PPL that a person can read and paste back.

A comparison in PPL is false for a packet that lacks the field, so it says something about `eth_type` and `protocol` by
itself. The printer tracks that as sets of *kinds* of packet, and spells out only what the comparisons leave open.
Where a formula tests a field that a packet lacks, the field counts as 0.
"""

from functools import lru_cache, reduce
from itertools import islice, pairwise
from operator import and_, or_
from typing import Literal, NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.packets import IPV6_TWIN
from ppl_compiler.model.source import BadValue
from ppl_compiler.model.values import port_name, port_value, ports_starting_with, show_address, show_value
from ppl_compiler.model.vocabulary import MINUTES_PER_DAY, TIME, Vocabulary, quoted
from ppl_solvers.formula import (
    FALSE,
    And,
    Formula,
    In,
    Masked,
    Maybe,
    Not,
    Or,
    Var,
    all_of,
    any_of,
    assign,
    atoms,
    conjuncts,
    holds,
    masked,
    negate,
    one_of,
    variables,
    within,
)
from ppl_solvers.ranges import Ranges, complement, contains, intersect, merge, prefixes

ETH_TYPES = {"ipv4": f.IPV4, "ipv6": f.IPV6, "arp": f.ARP, "mpls": f.MPLS_UNICAST}
RAW_PORT_LENGTH = 2 + 2 * f.PORT_NAME_BYTES
"""A port value that is no name is written as `0x` and all of its bytes, which is longer than any name."""
_NAMES = {six: four.name for four, six in IPV6_TWIN.items()}
_KIND_FIELDS = {f.ETH_TYPE, f.PROTOCOL}
_ROW = (1 << 256) - 1
_TAGS = [priority << 13 | f.VLAN_PRESENT for priority in range(8)]


def tagged_with(ids: Ranges) -> Formula:
    """The packets whose outer tag has one of these VLAN ids."""
    if len(ids) == 1 and ids[0][0] == ids[0][1]:
        return masked(f.VLAN_TCI, f.VLAN_PRESENT | ids[0][0], 0x1FFF)
    return within(f.VLAN_TCI, ((tag | low, tag | high) for tag in _TAGS for low, high in ids))


def show_predicate(formula: Formula, vocabulary: Vocabulary | None = None) -> str:
    """PPL for a formula without `Maybe`, over header fields and the vocabulary's variables."""
    tests = [a for a in atoms(formula, f.IS_IP, f.IS_ARP, f.IS_MPLS) if isinstance(a, In) and a.var == f.ETH_TYPE]
    starts = frozenset({0, 1 << 16} | {at for test in tests for low, high in test.ranges for at in (low, high + 1)})
    printer = _printer(starts, tuple((vocabulary or Vocabulary()).labels.items()))
    return printer.show(formula, printer.all).top


class _Text(NamedTuple):
    """A predicate and its negation, each with the kinds of packet for which it can hold."""

    yes: tuple[str, ...]
    no: tuple[str, ...]
    can_hold: int
    can_fail: int
    join: Literal["&&", "||", ""] = ""
    """What stands between the parts of `yes`. The other one stands between those of `no`."""

    @property
    def negated(self) -> "_Text":
        return _Text(self.no, self.yes, self.can_fail, self.can_hold, {"&&": "||", "||": "&&"}.get(self.join, ""))  # type: ignore[arg-type]

    @property
    def top(self) -> str:
        return (" || " if self.join == "||" else ", ").join(self.yes)

    def inside(self, join: str) -> tuple[str, ...]:
        return self.yes if self.join in ("", join) else (f"({f' {self.join} '.join(self.yes)})",)


class _Printer:
    """A set of kinds has a row of 256 bits, one for each protocol, for each run of `eth_type` values."""

    def __init__(self, starts: frozenset[int], labels: tuple[tuple[Var, tuple[str, ...]], ...]) -> None:
        self.labels = dict(labels)
        self.rows = [(low, high - 1) for low, high in pairwise(sorted(starts))]
        self.all = (1 << 256 * len(self.rows)) - 1
        self.true = _Text(("*",), ("!*",), self.all, 0)
        remembered = lru_cache(4096)  # a report prints thousands of predicates that share their parts
        self.kinds, self.guard, self.atom = remembered(self._kinds), remembered(self._guard), remembered(self._atom)
        self.ip = self.where(f.ETH_TYPE, ((f.IPV4, f.IPV4), (f.IPV6, f.IPV6)))

    def where(self, var: Var, ranges: Ranges) -> int:
        if var == f.ETH_TYPE:
            return sum(_ROW << 256 * row for row, (low, _) in enumerate(self.rows) if contains(ranges, low))
        row = sum((2 << high) - (1 << low) for low, high in ranges)
        return self.all // _ROW * row & self.ip | (self.all & ~self.ip if row & 1 else 0)

    def _kinds(self, formula: Formula) -> int | None:
        """The kinds that satisfy the formula, if it speaks of nothing else."""
        if isinstance(formula, In) and formula.var in _KIND_FIELDS:
            return self.where(formula.var, formula.ranges)
        if isinstance(formula, Not) and (inner := self.kinds(formula.operand)) is not None:
            return self.all & ~inner
        if isinstance(formula, And | Or):
            parts = [kinds for kinds in map(self.kinds, formula.operands) if kinds is not None]
            if len(parts) == len(formula.operands):
                return reduce(and_, parts, self.all) if isinstance(formula, And) else reduce(or_, parts, 0)
        return None

    def show(self, formula: Formula, context: int) -> _Text:
        """Text that agrees with the formula on the kinds in `context`."""
        if self.kinds(formula) is not None:
            return self.conjunction([formula], context)
        match formula:
            case Not(operand):
                return self.show(operand, context).negated
            case And(operands):
                return self.conjunction(list(operands), context)
            case Or():
                if isinstance(shorter := _factored(formula), Or):
                    return self.conjunction([negate(operand) for operand in shorter.operands], context).negated
                return self.show(shorter, context)
            case Maybe(text):
                raise ValueError(f"PPL cannot say {text}")
        return self.atom(formula, context)

    def conjunction(self, operands: list[Formula], context: int) -> _Text:
        wanted, rest = context, []
        for operand in _merged(operands):
            if (kinds := self.kinds(operand)) is None:
                rest.append(operand)
            else:
                wanted &= kinds
        if not wanted:
            return self.true.negated
        texts = [self.show(operand, wanted) for operand in sorted(rest, key=_position)]
        possible = reduce(and_, (text.can_hold for text in texts), context)
        guard = self.guard(wanted & possible, possible)
        addresses = sum(_position(operand) < _ORDER[f.PROTOCOL] for operand in rest)
        return self.joined([*texts[:addresses], guard, *texts[addresses:]])

    def joined(self, texts: list[_Text]) -> _Text:
        texts = [text for text in dict.fromkeys(texts) if text.yes != self.true.yes]
        can_hold = reduce(and_, (text.can_hold for text in texts), self.all)
        if len(texts) < 2 or not can_hold:
            return self.true.negated if not can_hold else texts[0] if texts else self.true
        yes = tuple(part for text in texts for part in text.inside("&&"))
        no = tuple(part for text in texts for part in text.negated.inside("||"))
        return _Text(yes, no, can_hold, reduce(or_, (text.can_fail for text in texts)), "&&")

    def _guard(self, wanted: int, possible: int) -> _Text:
        """Text that picks `wanted` out of `possible`."""
        if wanted in (0, possible):
            return self.true if wanted else self.true.negated
        rows = [wanted >> 256 * row & _ROW for row in range(len(self.rows))]
        protocols = reduce(or_, (row for index, row in enumerate(rows) if self.ip >> 256 * index & 1))
        runs = merge((bit, bit) for bit in range(256) if protocols >> bit & 1)
        types = merge(run for run, row in zip(self.rows, rows, strict=True) if row)
        by_type = [self.kind_text(f.ETH_TYPE, types), self.kind_text(f.ETH_TYPE, complement(types, 0xFFFF)).negated]
        by_protocol = [self.kind_text(f.PROTOCOL, runs), self.kind_text(f.PROTOCOL, complement(runs, 255)).negated]
        pairs = [self.joined([one, other]) for one in by_type for other in by_protocol]
        if fitting := [text for text in (*by_protocol, *by_type, *pairs) if text.can_hold & possible == wanted]:
            return min(fitting, key=lambda text: len(text.top))
        ipv4, ipv6 = (self.where(f.ETH_TYPE, ((value, value),)) for value in (f.IPV4, f.IPV6))
        parts = [self.guard(wanted & part, possible) for part in (ipv4, ipv6, ~self.ip)]
        return self.joined([part.negated for part in parts]).negated

    def kind_text(self, var: Var, ranges: Ranges) -> _Text:
        if not ranges:
            return self.true.negated
        kinds = self.where(var, ranges) & (self.ip if var == f.PROTOCOL else self.all)
        return self.comparison(var, ranges, kinds)._replace(can_fail=self.all & ~kinds)

    def _atom(self, atom: In | Masked, context: int) -> _Text:
        var = atom.var
        present = f.FIELDS[var].present if var in f.FIELDS else all_of()
        sure = self.kinds(present)
        possible = (self.kinds(assign(present, {f.ICMP_TYPE: 135})) if sure is None else sure) or 0
        at_zero, always_there = holds(atom, {}), sure is not None and not context & ~sure
        if not context & possible:
            return self.true if at_zero else self.true.negated
        if var == f.VLAN_TCI and (text := self.vlan(atom)):
            return text
        if isinstance(atom, Masked) and (var in self.labels or (var in f.FIELDS and f.FIELDS[var].labels)):
            return self.show(one_of(var, (v for v in range(self.top(var) + 1) if holds(atom, {var: v}))), context)
        if isinstance(atom, Masked):
            if always_there or not at_zero:
                return self.text(_name(var), [_masked(var, atom.value, atom.mask)], possible)
            bits = [1 << bit for bit in range(var.width) if atom.mask >> bit & 1]
            return self.text(_name(var), [_masked(var, bit, bit) for bit in bits], possible).negated
        top = self.top(var)
        inside, outside = (intersect(r, ((0, top),)) for r in (atom.ranges, complement(atom.ranges, var.top)))
        if not inside or not outside:
            return self.true if inside else self.true.negated
        plain = self.comparison(var, inside, possible)
        if (len(inside) == 1 < len(outside) and "{" not in plain.top) if always_there else not at_zero:
            return plain
        inverse = self.comparison(var, outside, possible).negated
        return plain if always_there and _cost(plain) <= _cost(inverse) else inverse

    def top(self, var: Var) -> int:
        labels = f.FIELDS[var].labels if var in f.FIELDS else self.labels.get(var)
        return MINUTES_PER_DAY - 1 if var == TIME else len(labels) - 1 if labels else var.top

    def vlan(self, atom: In | Masked) -> _Text | None:
        untagged = self.text("vlan", ["none"], self.all)
        if isinstance(atom, Masked):
            if atom.mask == f.VLAN_PRESENT:
                return untagged.negated if atom.value else untagged
            ids: Ranges = ((atom.value & 0xFFF,) * 2,)
            return self.text("vlan", [str(ids[0][0])], self.all) if tagged_with(ids) == atom else None
        if holds(atom, {}):
            text = self.vlan(In(atom.var, complement(atom.ranges, atom.var.top)))
            return text and text.negated
        found = [intersect(atom.ranges, ((tag, tag | 0xFFF),)) for tag in _TAGS]
        ids, *others = (tuple((low & 0xFFF, high & 0xFFF) for low, high in ranges) for ranges in found)
        if not ids or any(other != ids for other in others):
            return None
        items = [str(low) if low == high else f"{low}..{high}" for low, high in ids]
        return untagged.negated if ids == ((0, 0xFFF),) else self.text("vlan", items, self.all)

    def comparison(self, var: Var, ranges: Ranges, can_hold: int) -> _Text:
        if var == TIME and len(ranges) > 1 and (ranges[0][0], ranges[-1][1]) == (0, MINUTES_PER_DAY - 1):
            ranges = (*ranges[1:-1], (ranges[-1][0], ranges[0][1]))
        text = self.text(_name(var), [item for run in ranges for item in self.items(var, *run)], can_hold)
        (low, high), field = ranges[0], f.FIELDS.get(var)
        if field and field.notation == "number" and len(ranges) == 1 and high - low > 1 and high == var.top:
            return text._replace(yes=(f"{var.name} >= {low}",))
        return text

    def text(self, name: str, items: list[str], can_hold: int) -> _Text:
        value = items[0] if len(items) == 1 else f"{{{', '.join(items)}}}"
        sign = "in" if len(items) > 1 or ".." in value else "=="
        return _Text((f"{name} {sign} {value}",), (f"{name} != {value}",), can_hold, self.all)

    def items(self, var: Var, low: int, high: int) -> list[str]:
        """The members of a set that spell one run of values."""
        if var == TIME:
            return ["{:02}:{:02}..{:02}:{:02}".format(*divmod(low, 60), *divmod(high + 1, 60))]
        if var in self.labels:
            labels = [quoted(label) for label in self.labels[var][low : high + 1]]
            return [f"{labels[0]}..{labels[-1]}"] if var.name == "day" and len(labels) > 2 else labels
        notation = f.FIELDS[var].notation if var in f.FIELDS else "number"
        if notation == "address":
            blocks = list(islice(prefixes(((low, high),), var.width), 3))
            if len(blocks) <= 2:
                return [show_address(at, var.width) + f"/{bits}" * (bits < var.width) for at, bits in blocks]
        if notation == "port" and low < high and low >= 10**10:
            prefix = port_name(low)
            if '"' not in prefix and ports_starting_with(var, prefix) == In(var, ((low, high),)):
                return [quoted(prefix) + "+"]
        if notation == "label" or high - low < 2:
            return [_value(var, value) for value in range(low, high + 1)]
        if notation in ("protocol", "flags"):
            return [f"{low}..{high}"]
        return [f"{_value(var, low)}..{_value(var, high)}"]


_printer = lru_cache(16)(_Printer)
_ORDER = {var: index for index, var in enumerate(f.FIELDS)}


def _position(formula: Formula) -> int:
    if isinstance(formula, In) and formula.var not in _KIND_FIELDS:
        return _ORDER.get(formula.var, len(_ORDER))
    return min((_ORDER.get(var, len(_ORDER)) for var in variables(formula) - _KIND_FIELDS), default=0)


def _cost(text: _Text) -> int:
    """A negative form has to be clearly shorter, as it may need a guard."""
    return len(text.top) + 4 * ("!=" in text.top)


def _name(var: Var) -> str:
    return _NAMES.get(var) or quoted(var.name)


def _value(var: Var, value: int) -> str:
    if var == f.ETH_TYPE:
        return next((name for name, number in ETH_TYPES.items() if number == value), hex(value))
    if var not in f.FIELDS:
        return str(value)
    if f.FIELDS[var].notation != "port":
        return str(show_value(var, value))
    name = port_name(value)
    try:
        if name.isprintable() and '"' not in name and port_value(name) == value:
            return quoted(name)
    except BadValue:
        pass
    return f"{value:#0{RAW_PORT_LENGTH}x}"


def _masked(var: Var, value: int, mask: int) -> str:
    if var in f.FIELDS and f.FIELDS[var].notation in ("address", "mac", "flags"):
        return f"{show_value(var, value)}/{show_value(var, mask)}"
    digits = RAW_PORT_LENGTH if var in (f.IN_PORT, f.OUT_PORT) else 1
    return f"{value:#0{digits}x}/{mask:#x}"


def _merged(operands: list[Formula] | tuple[Formula, ...]) -> list[Formula]:
    """The parts of a conjunction, flat, with one `In` for each variable."""
    parts: dict[Var | Formula, Formula] = {}
    pending = list(reversed(operands))
    while pending:
        match operand := pending.pop():
            case And(inner):
                pending += reversed(inner)
            case In(var, ranges):
                earlier = parts.get(var)
                parts[var] = In(var, intersect(earlier.ranges, ranges)) if isinstance(earlier, In) else operand
            case _:
                parts[operand] = operand
    return list(parts.values())


def _factored(formula: Or) -> Formula:
    """Joins alternatives that differ in one field, and takes out what all of them share."""
    options = [_merged(conjuncts(operand)) for operand in formula.operands]
    for var in sorted({part.var for option in options for part in option if isinstance(part, In)}):
        groups: dict[frozenset[Formula], tuple[list[Formula], list[tuple[int, int]]]] = {}
        for option in options:
            rest = [part for part in option if not (isinstance(part, In) and part.var == var)]
            own = [part.ranges for part in option if isinstance(part, In) and part.var == var]
            groups.setdefault(frozenset(rest), (rest, []))[1].extend(own[0] if own else ((0, var.top),))
        options = [_merged([*rest, within(var, ranges)]) for rest, ranges in groups.values() if ranges]
    if not options:
        return FALSE
    shared = frozenset(options[0]).intersection(*options)
    rests = (all_of(*(part for part in option if part not in shared)) for option in options)
    return all_of(*(part for part in options[0] if part in shared), any_of(*rests))
