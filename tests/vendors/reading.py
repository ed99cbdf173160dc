"""Reads a text, and tells what it does to a packet."""

from ppl_compiler import readers
from ppl_compiler.model.evaluate import judge
from ppl_compiler.model.packets import read_packet
from ppl_compiler.model.source import Source


def read(text, format):
    source = Source("t.txt", text)
    assert readers.detect(source) == format
    return readers.read(source)


def verdict(rules, chain=None, **fields):
    """True or False for accepted or dropped, and None where that is not known."""
    program = rules.lists[chain] if chain else next(iter(rules.lists.values()))
    return run(program, **fields)


def run(program, **fields):
    outcomes = {end.outcome for end in judge(program, read_packet(fields))}
    return {"delivered": True, "dropped": False}.get(outcomes.pop()) if len(outcomes) == 1 else None
