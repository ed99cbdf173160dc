"""What a device does with a packet, as records: the copies that it makes, each with its rewrites and its way out."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, TypeAlias

from ppl_compiler.audit.matches import FIELDS, Record, ranges_from, value_from, value_text
from ppl_compiler.audit.records import index_from
from ppl_compiler.model import actions as a
from ppl_compiler.model import fields as f
from ppl_solvers.formula import Var
from ppl_solvers.terms import Bits, Less, Rewrite, Term

Pools: TypeAlias = Sequence[Var]
"""The variables that hold values which the device picks, as a NAT does from its pool."""


def pools_of(rewrite: Rewrite) -> list[Var]:
    """In the order of the fields that get them."""
    return [var for _, term in sorted(rewrite, key=lambda pair: pair[0]) for var in _read(term) if var not in f.FIELDS]


def _read(term: Term) -> Iterator[Var]:
    match term:
        case Var():
            yield term
        case Less(inner):
            yield from _read(inner)
        case Bits(bits):
            yield from (var for bit in bits if not isinstance(bit, int) for var in _read(bit[0]))


def can_be_written(rewrite: Rewrite) -> bool:
    """A lowered TTL can stand only in the TTL itself, not in an MPLS label."""

    def plain(term: Term) -> bool:
        sources = [bit[0] for bit in term.bits if not isinstance(bit, int)] if isinstance(term, Bits) else [term]
        return not any(isinstance(source, Less) for source in sources)

    return all(plain(term.term if var == f.TTL and isinstance(term, Less) else term) for var, term in rewrite)


def rewrite_record(rewrite: Rewrite, pools: Pools) -> Record:
    """A field gets a value, another field or pool, or pieces of those: `[offset, width, source, its offset]`."""

    def source(var: Any) -> str | int:
        return var.name if var in f.FIELDS else pools.index(var)

    def pieces(var: Var, bits: Bits) -> Iterator[list[object]]:
        def origin(item: tuple[int, Any]) -> Any:
            return None if isinstance(item[1], int) else (item[1][0], item[1][1] - item[0])

        for moved, group in groupby(enumerate(bits.bits), origin):
            run: list[tuple[int, Any]] = list(group)
            offset = run[0][0]
            if moved is None:
                yield [offset, len(run), hex(sum(bit << index - offset for index, bit in run))]
            elif moved != (var, 0):
                yield [offset, len(run), source(moved[0]), offset + moved[1]]

    record: Record = {}
    for var, term in sorted(rewrite, key=lambda pair: pair[0]):
        if isinstance(term, Less):
            record["lower_ttl"], term = term.amount, term.term
        if isinstance(term, int):
            record.setdefault("set", {})[var.name] = value_text(var, term)
        elif isinstance(term, Bits):
            record.setdefault("splice", {})[var.name] = list(pieces(var, term))
        elif term != var:
            record.setdefault("copy", {})[var.name] = source(term)
    return record


def read_pools(records: Sequence[Any]) -> tuple[a.Program, Pools]:
    program: list[a.Action] = []
    pools: list[Var] = []
    for name, texts in records:
        field = FIELDS[name]
        pools.append(Var(f"pool {len(pools)} of {name}", field.width))
        if not (ranges := ranges_from(field, texts)):
            raise ValueError("a pool is empty")
        program += a.Copy(field, pools[-1]), a.Pick(pools[-1], ranges)
    return tuple(program), pools


def read_rewrite(record: Record, pools: Pools) -> a.Program:
    """All sources are read before any field is written."""
    saved: dict[Var, Var] = {}

    def source(name: object) -> Var:
        var = FIELDS[name] if isinstance(name, str) else pools[index_from(name, len(pools))]
        return saved.setdefault(var, Var(f"old {var.name}", var.width))

    def parts(key: str) -> Iterator[tuple[Var, Any]]:
        for name, value in dict(record.get(key, {})).items():
            if not f.FIELDS[FIELDS[name]].travels:
                raise ValueError(f"{name} cannot be rewritten")
            yield FIELDS[name], value

    writes: list[tuple[Var, a.Action]] = [(var, a.Set(var, value_from(var, text))) for var, text in parts("set")]
    writes += [(var, a.Copy(source(name), var)) for var, name in parts("copy")]
    for var, pieces in parts("splice"):
        for offset, width, *what in pieces:
            mask = (1 << index_from(width - 1, var.width - index_from(offset, var.width)) + 1) - 1
            if len(what) == 1:
                writes.append((var, a.Set(var, (int(what[0], 16) & mask) << offset, mask << offset)))
            else:
                old = source(what[0])
                writes.append((var, a.Copy(old, var, index_from(what[1], old.width), offset, width)))
    lowering = (a.DecrementTtl(()),) * index_from(record.get("lower_ttl", 0), f.TTL.top + 1)
    retyping = [action for var, action in writes if var == f.ETH_TYPE]
    becomes_ip = any(isinstance(action, a.Set) and action.value in (f.IPV4, f.IPV6) for action in retyping)
    return (
        *(a.Copy(var, old) for var, old in saved.items()),
        *(action for var, action in writes if var != f.ETH_TYPE),
        *((*retyping, *lowering) if becomes_ip else (*lowering, *retyping)),  # only an IP packet's TTL is lowered
    )
