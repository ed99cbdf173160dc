"""A line that takes the tree of an earlier one must read as if it were parsed."""

import random

import pytest

from ppl_compiler.model.source import Source
from ppl_compiler.readers.ppl.syntax import Parser, Tree
from tests.fuzz.mutation import SAMPLES, mutated

POLICY = "p me {<a,*,b>} {dst_port == 1} {*} {permit}"
TRAPS = f"""{POLICY}
{POLICY} // on
;
{POLICY} {POLICY}; {POLICY.replace("me", "in")}
{POLICY.replace("me", "$")}
{POLICY.replace("a", '"a; // b"')}
define zone z {{a}}
define zone y {{a}} ;
define firewall f {{ any any any any any deny }};
define firewall g {{ any any any any any deny }};
define link <a, b>; define link <a:1, /* c */ b>;
"""


class EachAnew(Parser):
    def _statement(self, start):
        return self._parse("statement")


def outcome(parser):
    def plain(part):
        return (part.data, [*map(plain, part.children)]) if isinstance(part, Tree) else part and part[:3]

    statements = [(each.kind, [*map(plain, (each.first, *each.parts, each.last))]) for each in parser.statements()]
    return statements, [*map(plain, parser.words)], [*map(str, parser.problems)]


@pytest.mark.parametrize("text", [TRAPS, (SAMPLES / "policies.ppl").read_text()], ids=["traps", "sample"])
def test_shapes_change_nothing(text):
    for seed in range(25):
        source = Source("p.ppl", text + mutated(text, random.Random(seed)))
        assert outcome(Parser(source)) == outcome(EachAnew(source))
