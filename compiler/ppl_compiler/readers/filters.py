"""What the readers of first-match packet filters share: verdicts, common matches, and the finished rule set."""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from socket import AF_INET, inet_pton

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import ACCEPT, DROP, Assume, Call, Choose, If, Program, unknown
from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, did_you_mean
from ppl_compiler.model.tables import Table
from ppl_compiler.model.values import parse_addresses, parse_number
from ppl_compiler.readers.lines import MAX_PROBLEMS
from ppl_solvers.formula import (
    TRUE,
    And,
    Formula,
    In,
    Maybe,
    Var,
    all_of,
    any_of,
    atoms,
    conjuncts,
    masked,
    one_of,
    within,
)
from ppl_solvers.ranges import Range

PERMIT: Program = (ACCEPT,)
DENY: Program = (DROP,)
VERDICTS = {
    **dict.fromkeys(("accept", "allow", "permit", "pass"), PERMIT),
    **dict.fromkeys(("deny", "drop", "reject", "block", "discard"), DENY),
}
SOURCE, DESTINATION = 0, 1
ADDRESS_FIELDS = {4: (f.SRC_IP, f.DST_IP), 6: (f.SRC_IP6, f.DST_IP6)}
PORT_FIELDS = f.SRC_PORT, f.DST_PORT
TRANSPORT_FIELDS = frozenset((*PORT_FIELDS, f.TCP_FLAGS, f.ICMP_TYPE, f.ICMP_CODE))
PORT_PROTOCOLS = f.TCP, f.UDP, f.SCTP
CARRIES_PORTS = one_of(f.PROTOCOL, PORT_PROTOCOLS)
HOST_BITS = {str(length): (1 << 32 - length) - 1 for length in range(1, 33)}
DSCP_CLASSES = {
    "be": 0, "ef": 46,
    **{f"cs{group}": group * 8 for group in range(8)},
    **{f"af{group}{drop}": group * 8 + drop * 2 for group in range(1, 5) for drop in range(1, 4)},
}  # fmt: skip
DSCP_NAMES = DSCP_CLASSES | {"default": 0}
CONTINUES = one_of(f.STATE, (f.ESTABLISHED, f.RELATED))


@lru_cache(64)
def verdict(text: str) -> Program:
    if text.lower() not in VERDICTS:
        hint = did_you_mean(text, VERDICTS) or "write allow or deny"
        raise BadValue(f"{text} is not an action" if text else "the action is empty", hint)
    return VERDICTS[text.lower()]


def with_plain_spaces(source: Source) -> Source:
    """Text that is pasted from a web page has no-break spaces."""
    return Source(source.path, source.text.replace("\xa0", " "), source.first_line) if "\xa0" in source.text else source


def refuse(problems: Collection[Problem]) -> None:
    """Raises the problems, if there are any: each once, in the order of the text."""
    if problems:
        ordered = sorted(dict.fromkeys(problems), key=lambda p: (p.span.file, p.span.line) if p.span else ("", 0))
        raise BadInput(*ordered[:MAX_PROBLEMS])


def is_blanked(address: str) -> bool:
    """Whether an address was hidden for publication, as in 10.x.x.1."""
    return ("x" in address or "X" in address) and not address.strip("0123456789abcdefABCDEFxX.:/")


def ipv4_block(side: int, address: str, host_bits: int | None) -> In | None:
    """The short cut for what big lists are made of, a plain IPv4 prefix. None for anything else."""
    if host_bits is None:
        return None
    try:
        last = int.from_bytes(inet_pton(AF_INET, address)) | host_bits
    except (OSError, ValueError):
        return None
    return tuple.__new__(In, (ADDRESS_FIELDS[4][side], ((last ^ host_bits, last),)))


def in_ipv4_prefix(side: int, text: str) -> In | None:
    """`ipv4_block` for an address with or without a length."""
    address, slash, length = text.partition("/")
    return ipv4_block(side, address, HOST_BITS.get(length) if slash else 0)


def ipv4_prefix(side: int, text: str) -> Formula | None:
    """`prefix_match` for a plain IPv4 prefix, and None for anything else."""
    block = in_ipv4_prefix(side, text)
    return And((f.IS_IPV4, block)) if block else None


def prefix_match(side: int, text: str) -> Formula:
    """The packets, of its own IP version, whose source or destination is in a prefix."""
    if plain := ipv4_prefix(side, text):
        return plain
    if is_blanked(text):
        return Maybe(f"the blanked address {text}")
    version, value, mask = parse_addresses(text)
    return all_of(f.FAMILIES[version].test, masked(ADDRESS_FIELDS[version][side], value, mask))


def checked_range(low: int, high: int, text: str) -> Range:
    if low > high:
        raise BadValue(f"the range {text} runs backwards", "write the lower end first")
    return low, high


def named_number(text: str, names: dict[str, int], top: int, what: str) -> int:
    """A number, or one of its names in any letter case."""
    if text[:1].isdigit():
        return parse_number(text, top, what)
    if text.lower() not in names:
        raise BadValue(f"{text} is not a known {what}", did_you_mean(text, names) or "write its number")
    return names[text.lower()]


def union(given: Iterable[Formula]) -> Formula:
    """`any_of`, with those that differ only in their last test made one, so that a big group stays one set."""
    if len(formulas := list(given)) == 1:
        return formulas[0]
    alike: dict[tuple[tuple[Formula, ...], Var], list[Range]] = {}
    others = []
    for formula in formulas:
        parts = conjuncts(formula)
        if not parts:
            return TRUE
        if type(last := parts[-1]) is In:
            alike.setdefault((parts[:-1], last.var), []).extend(last.ranges)
        else:
            others.append(formula)
    return any_of(*(all_of(*rest, within(var, ranges)) for (rest, var), ranges in alike.items()), *others)


def stage(table: Table, version: int | None = None) -> Program:
    """Runs a list. One that is for a single IP version lets the other pass."""
    call = (Call(table, stage=True),)
    return (If(f.FAMILIES[version].test, call),) if version else call


def for_new_connections(program: Program, followed: Formula = TRUE) -> Program:
    """A stateful filter lets the rest of a connection pass."""
    return (If(all_of(CONTINUES, followed), (), program),)


def left_out(feature: str) -> Program:
    """For `RuleSet.doubts`: a feature that may do anything to a packet, or nothing."""
    return (Choose(((Assume(f"{feature} leaves it alone"),), (unknown(f"{feature} is not modelled"),))),)


def judged_packets(versions: Iterable[int | None], fragments: bool = False) -> Formula:
    """The packets that lists of these IP versions are judged over. None stands for both versions."""
    only, *others = set(versions) or {None}
    return all_of(f.FAMILIES[only].test if only and not others else f.IS_IP, TRUE if fragments else f.IS_WHOLE)


def unmodelled(tables: Iterable[Table]) -> Iterator[Unchecked]:
    """A remark for each `Maybe` in the tables' rules."""
    plain = {In}
    for table in tables:
        for rule in table.rules:
            if rule.id and not plain.issuperset(map(type, conjuncts(rule.match))):
                for text in dict.fromkeys(atom.text for atom in atoms(rule.match) if type(atom) is Maybe):
                    yield Unchecked(Subject.of(rule), f"{text} is not modelled")
