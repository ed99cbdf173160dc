from ppl_compiler import readers
from ppl_compiler.model.evaluate import judge
from ppl_compiler.model.packets import read_packet
from ppl_compiler.model.source import Source


def read(text, path="rules.nft"):
    return readers.read(Source(str(path), text))


def chain(rules, more="", hook="input", family="inet", kind="filter"):
    """A table whose one base chain has these rules, the first of them on line 4."""
    return f"table {family} t {{\nchain c {{\ntype {kind} hook {hook} priority 0\n{rules}\n}}\n{more}\n}}\n"


def exits(rules, packet="", entry="INPUT"):
    fields = dict(item.split("=") for item in packet.split())
    return judge((read(rules) if isinstance(rules, str) else rules).entries[entry].program, read_packet(fields))


def fate(rules, packet="", entry="INPUT"):
    return "|".join(sorted({copy.outcome for copy in exits(rules, packet, entry)}))
