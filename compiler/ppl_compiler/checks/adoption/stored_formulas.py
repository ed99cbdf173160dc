"""Formulas as JSON: a list of parts, each naming earlier ones by index, so that what is shared is stored once.

Numbers are hexadecimal strings, as many JSON tools round those of over 53 bits.
"""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from ppl_solvers.formula import (
    And,
    Atom,
    Formula,
    In,
    Masked,
    Not,
    Or,
    Var,
    all_of,
    any_of,
    masked,
    negate,
    one_of,
    possibly,
    rewrite,
    within,
)


def stable(formula: Formula, labels: Mapping[Var, tuple[str, ...]]) -> Formula:
    """Without unknown matches, and with users and class values numbered by name, not by order of declaration."""

    def by_name(atom: Atom, _: bool) -> Formula:
        if not isinstance(atom, In) or atom.var not in labels:
            return atom
        names = (name for low, high in atom.ranges for name in labels[atom.var][low : high + 1])
        digests = (sha256(name.lower().encode()).digest()[:8] for name in names)
        return one_of(Var(atom.var.name, 64), map(int.from_bytes, digests))

    return rewrite(possibly(formula), by_name)


def to_stored(formula: Formula) -> list[list[Any]]:
    parts: list[list[Any]] = []
    indexes: dict[Formula, int] = {}

    def index(part: Formula) -> int:
        if part not in indexes:
            parts.append(stored(part))
            indexes[part] = len(parts) - 1
        return indexes[part]

    def stored(part: Formula) -> list[Any]:
        match part:
            case In(var, ranges):
                return ["in", *var, *(f"{low:x}-{high:x}" for low, high in ranges)]
            case Masked(var, value, mask):
                return ["masked", *var, f"{value:x}", f"{mask:x}"]
            case Not(operand):
                return ["not", index(operand)]
            case And(operands) | Or(operands):
                return ["and" if isinstance(part, And) else "or", *map(index, operands)]
        raise ValueError("an unknown match cannot be stored")

    index(formula)
    return parts


def from_stored(parts: list[list[Any]]) -> Formula:
    """Raises `ValueError`, `LookupError` or `TypeError` for what `to_stored` cannot have written."""
    built: list[Formula] = []
    for part in parts:
        match part:
            case ["in", str(name), int(width), *ranges] if 0 < width <= 4096:
                bounds = (text.split("-") for text in ranges)
                built.append(within(Var(name, width), [(int(low, 16), int(high, 16)) for low, high in bounds]))
            case ["masked", str(name), int(width), value, mask] if 0 < width <= 4096:
                built.append(masked(Var(name, width), int(value, 16), int(mask, 16)))
            case ["not", operand]:
                built.append(negate(built[operand]))
            case ["and" | "or" as kind, *operands]:
                built.append((all_of if kind == "and" else any_of)(*(built[operand] for operand in operands)))
            case _:
                raise ValueError("not a formula")
    return built[-1]
