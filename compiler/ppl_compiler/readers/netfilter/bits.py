"""The arithmetic that both tools do on marks and other fields, as primitive actions."""

from ppl_compiler.model.actions import If, Program, Set
from ppl_solvers.formula import Var, masked


def bits_of(mask: int) -> list[int]:
    return [1 << index for index in range(mask.bit_length()) if mask >> index & 1]


def clear_and_flip(var: Var, value: int, mask: int) -> Program:
    """`var = var & ~mask ^ value`."""
    write = (Set(var, value & mask, -1 if mask == var.top else mask),) if mask else ()
    flips = (If(masked(var, bit, bit), (Set(var, 0, bit),), (Set(var, bit, bit),)) for bit in bits_of(value & ~mask))
    return *write, *flips
