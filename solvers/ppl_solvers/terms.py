"""What a variable holds after some assignments, in terms of the values at the start."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from ppl_solvers.formula import Var


class Less(NamedTuple):
    """A term minus a constant."""

    term: Term
    amount: int


class Bits(NamedTuple):
    """Least significant first: each is 0, 1, or a term and the index of one of its bits."""

    bits: tuple[int | tuple[Var | Less, int], ...]


Term: TypeAlias = int | Var | Less | Bits
Rewrite: TypeAlias = frozenset[tuple[Var, Term]]
"""Simultaneous assignments. A variable that is left out keeps its value."""
UNCHANGED: Rewrite = frozenset()


def decrement(term: Term) -> Term:
    if isinstance(term, int):
        return max(term - 1, 0)
    return Less(term.term, term.amount + 1) if isinstance(term, Less) else Less(term, 1)


def splice(target: Term, width: int, mask: int, source: Term, shift: int = 0) -> Term:
    """`target` with the bits under `mask` taken from `source`, moved left by `shift`."""
    top = (1 << width) - 1
    mask &= top
    if isinstance(source, int) and (isinstance(target, int) or mask == top):
        moved = source << shift if shift >= 0 else source >> -shift
        return (target if isinstance(target, int) else 0) & ~mask | moved & mask
    if mask == top and not shift and isinstance(source, Var) and source.width == width:
        return source
    bits = tuple(_bit(source, index - shift) if mask >> index & 1 else _bit(target, index) for index in range(width))
    if all(isinstance(bit, int) for bit in bits):
        return sum(1 << index for index, bit in enumerate(bits) if bit)
    whole = bits[0] if isinstance(bits[0], int) else bits[0][0]
    if isinstance(whole, Var) and bits == tuple((whole, index) for index in range(whole.width)):
        return whole
    return Bits(bits)


def _bit(term: Term, index: int) -> int | tuple[Var | Less, int]:
    if isinstance(term, int):
        return term >> index & 1
    if isinstance(term, Bits):
        return term.bits[index] if index < len(term.bits) else 0
    return 0 if isinstance(term, Var) and index >= term.width else (term, index)
