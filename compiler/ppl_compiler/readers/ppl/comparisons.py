"""One comparison of a field, class, user, day or time with a value."""

from collections.abc import Callable
from typing import NamedTuple

from ppl_compiler.model import fields as f
from ppl_compiler.model.packets import FIELD_NAMES, IPV6_TWIN, VLAN_NAMES
from ppl_compiler.model.predicates import ETH_TYPES, RAW_PORT_LENGTH, tagged_with
from ppl_compiler.model.source import BadValue, did_you_mean
from ppl_compiler.model.values import parse_number, parse_protocol, parse_value, ports_starting_with
from ppl_compiler.model.vocabulary import DAY, DAYS, MINUTES_PER_DAY, TIME, USER
from ppl_compiler.readers.ppl.addresses import addresses_of
from ppl_compiler.readers.ppl.names import Category, Declared, Names, converted, each
from ppl_compiler.readers.ppl.syntax import Tree, Word, bad, first_word
from ppl_compiler.readers.ppl.units import parse_day, parse_time
from ppl_solvers.formula import Formula, In, Var, all_of, any_of, equals, masked, one_of, within
from ppl_solvers.ranges import Range, Ranges, merge

_OF_ONE_PROTOCOL = {
    f"{name}_{end}": (var, number)
    for name, number in (("tcp", f.TCP), ("udp", f.UDP), ("sctp", f.SCTP))
    for end, var in (("src", f.SRC_PORT), ("dst", f.DST_PORT))
} | {
    f"{name}_{part}": (var, number)
    for name, number in (("icmpv4", f.ICMP), ("icmpv6", f.ICMPV6))
    for part, var in (("type", f.ICMP_TYPE), ("code", f.ICMP_CODE))
}
BUILT_IN = frozenset((*FIELD_NAMES, *VLAN_NAMES, *_OF_ONE_PROTOCOL, "user", "group", "service", "day", "time"))
"""What can be compared without being declared."""
Value = Tree | Word


class Scale(NamedTuple):
    """How the values of one variable are written. A word stands for a run of values, or for a formula of its own."""

    var: Var
    read: Callable[[Word], Range | list[Formula]]
    top: int
    ordered: bool = True


def compare(names: Names, subject: Word, relation: str, value: Value, named: set[Var]) -> Formula:
    """`relation` is ==, <, <=, > or >=. Adds the variable to `named`."""
    key = subject.key
    if key in ("user", "group", "service"):
        if relation != "==":
            raise bad(subject, f"{key}s have no order", "compare with ==, != or in")
        if key == "service":
            return any_of(*each(lambda word: service(names, word), _words(value)))
        named.add(USER)
        return one_of(USER, frozenset().union(*each(lambda word: members(names, word), _words(value))))
    var, protocol = _OF_ONE_PROTOCOL.get(key) or (FIELD_NAMES.get(key), None)
    if var and f.FIELDS[var].notation == "address":
        named.add(var)
        return _compare_addresses(names, subject, var, relation, value)
    scale = _field_scale(var) if var else _scale(names, subject)
    named.add(scale.var)
    if relation != "==" and not scale.ordered:
        raise bad(subject, f"the values of {subject.name} have no order", "use == or in, or `define sequence`")
    ranges, others = _select(scale, relation, value)
    found = any_of(tagged_with(ranges) if key in VLAN_NAMES else within(scale.var, ranges), *others)
    if protocol is not None:
        found = all_of(equals(f.PROTOCOL, protocol), found)
    return all_of(f.FIELDS[var].present, found) if var else found


def _words(value: Value) -> list[Word]:
    if isinstance(value, Word):
        return [value]
    if value.data == "range":
        raise bad(first_word(value), "these names have no order, so they form no range", "write a set such as {a, b}")
    return [word for member in value.children for word in _words(member)]


def _scale(names: Names, subject: Word) -> Scale:
    if subject.key == "day":
        return Scale(DAY, lambda word: (converted(word, parse_day),) * 2, len(DAYS) - 1)
    if subject.key == "time":
        return Scale(TIME, lambda word: (converted(word, parse_time),) * 2, MINUTES_PER_DAY - 1)
    if subject.key in VLAN_NAMES:
        return Scale(f.VLAN_TCI, _vlan, 0xFFF)
    category: Category = names.categories.find(subject, sorted(BUILT_IN)).body
    top = len(names.document.vocabulary.labels[category.var]) - 1
    return Scale(category.var, lambda word: category.labels.find(word).body, top, category.ordered)


def _vlan(word: Word) -> Range | list[Formula]:
    if word.key == "none":
        return [equals(f.VLAN_TCI, 0)]
    return (converted(word, parse_number, 0xFFF, "VLAN id"),) * 2


def _field_scale(var: Var) -> Scale:
    def read(_: str, word: Word) -> Range | list[Formula]:
        text = word.name
        raw = f.FIELDS[var].notation == "port" and text.startswith("0x") and len(text) >= RAW_PORT_LENGTH

        def one(written: str) -> int:
            return parse_number(written, var.top) if raw else parse_value(var, written)

        if f.FIELDS[var].notation == "port" and not raw:
            if word.text.endswith("+"):
                return _run(ports_starting_with(var, text[:-1]))
        elif "/" in text:
            return _run(masked(var, *map(one, text.split("/", 1))))
        elif var == f.ETH_TYPE and word.key in ETH_TYPES:
            return (ETH_TYPES[word.key],) * 2
        elif f.FIELDS[var].notation == "number" and text.count("-") == 1 and text.replace("-", "").isdigit():
            raise BadValue(f"{text} is not a valid {var.name}", f"write a range as {text.replace('-', '..')}")
        return (one(text),) * 2

    return Scale(var, lambda word: converted(word, read, word), var.top)


def _run(formula: Formula) -> Range | list[Formula]:
    return formula.ranges[0] if isinstance(formula, In) else [formula]


def _bounds(scale: Scale, value: Value) -> Range:
    found = scale.read(value) if isinstance(value, Word) else []
    if isinstance(found, list):
        raise bad(first_word(value), "this cannot be a bound", "write one plain value")
    return found


def _beyond(relation: str, low: int, high: int, top: int) -> Range:
    return {"<": (0, low - 1), "<=": (0, min(high, top)), ">": (high + 1, top), ">=": (low, top)}[relation]


def _select(scale: Scale, relation: str, value: Value) -> tuple[Ranges, list[Formula]]:
    if relation != "==":
        return merge([_beyond(relation, *_bounds(scale, value), scale.top)]), []
    if isinstance(value, Word):
        found = scale.read(value)
        return ((), found) if isinstance(found, list) else (merge([(found[0], min(found[1], scale.top))]), [])
    if value.data != "range":
        parts = each(lambda member: _select(scale, "==", member), value.children)
        return merge(r for ranges, _ in parts for r in ranges), [other for _, others in parts for other in others]
    first, last = value.children
    if not scale.ordered:
        raise bad(first, f"the values of {scale.var.name} have no order", "write a set, or `define sequence`")
    (low, _), (_, high) = each(lambda word: _bounds(scale, word), (first, last))
    if scale.var == TIME:
        if low == high:
            raise bad(first, "this range is empty, as a time range excludes its end", "a whole day is 00:00..24:00")
        high -= 1
    if low <= high:
        return ((low, high),), []
    if scale.var in (DAY, TIME):
        return merge([(0, high), (low, scale.top)]), []
    raise bad(first, "this range is empty", f"write {last.text}..{first.text}")


def numbers(var: Var, value: Value) -> Ranges:
    """The plain values of a field that a word, range or set stands for."""
    ranges, others = _select(_field_scale(var), "==", value)
    if others:
        raise bad(first_word(value), "a mask cannot stand here", "write a number, a range or a set")
    return ranges


def _compare_addresses(names: Names, subject: Word, var: Var, relation: str, value: Value) -> Formula:
    addresses = addresses_of(names, value)
    fields = {4 if var.width == 32 else 6: var} | ({6: IPV6_TWIN[var]} if var in IPV6_TWIN else {})
    versions = addresses.ranges.keys() | {one.version for one in addresses.masked}
    if versions and not versions & fields.keys():
        raise bad(first_word(value), f"{subject.name} cannot be an IPv{min(versions)} address", "use src_ip or dst_ip")
    options = []
    for version, field in fields.items():
        ranges = addresses.ranges.get(version, ())
        if relation != "==" and version in versions:
            if len(ranges) != 1 or addresses.masked or not isinstance(value, Word):
                raise bad(first_word(value), "this cannot be a bound", "write one address")
            ranges = (_beyond(relation, *ranges[0], field.top),)
        masks = [masked(field, one.value, one.mask) for one in sorted(addresses.masked) if one.version == version]
        inside = In(field, ranges) if len(ranges) > 1 else within(field, ranges)  # a large set stays shared
        options.append(all_of(f.FIELDS[field].present, any_of(inside, *masks)))
    return any_of(*options)


def members(names: Names, word: Word) -> frozenset[int]:
    """The users that the name of a user or group stands for."""

    def work_out(declared: Declared) -> frozenset[int]:
        if declared.kind == "user":
            return frozenset((declared.body,))
        return frozenset().union(*each(lambda member: members(names, member), declared.body))

    return names.people.resolve(word, work_out)


def service(names: Names, word: Word) -> Formula:
    return names.services.resolve(word, lambda known: any_of(*each(lambda one: _offer(names, one), known.body)))


def _offer(names: Names, offer: Tree) -> Formula:
    """`tcp 80`, `icmp 8`, a whole protocol, or another service."""
    word, value = offer.children
    try:
        protocol = parse_protocol(word.name)
    except BadValue as error:
        if value is None and (word in names.services or names.is_lost(word)):
            return service(names, word)
        hint = did_you_mean(word.name, [known.name for known in names.services.declared.values()]) if not value else ""
        raise bad(word, str(error), hint or error.hint) from None
    if value is None and word in names.services and offer not in names.services.declared[word.key].body:
        return service(names, word)
    found = all_of(f.IS_IP, equals(f.PROTOCOL, protocol))
    if value is None:
        return found
    if protocol in (f.ICMP, f.ICMPV6):
        return all_of(found, f.IS_ICMP, within(f.ICMP_TYPE, numbers(f.ICMP_TYPE, value)))
    if protocol not in (f.TCP, f.UDP, f.SCTP):
        raise bad(first_word(value), f"{word.name} has no ports", f"write {word.name} alone")
    return all_of(found, within(f.DST_PORT, numbers(f.DST_PORT, value)))
