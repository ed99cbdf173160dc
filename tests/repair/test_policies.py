import random
from itertools import combinations

import pytest

from ppl_compiler import check

NETWORK = "define node a, b, c, d;\n" + "".join(f"define link <{x},{y}>;\n" for x, y in ("ab", "bd", "ac", "cd"))


def policy(name, action, port="*"):
    return f"{name} m {{<a,*,d>}} {{{port}}} {{*}} {{{action}}}\n"


def test_a_policy_goes_with_its_mentions(repaired):
    kept = NETWORK + policy("web", "permit") + policy("mail", "permit") + policy("x", "allow") + policy("y", "allow")
    gone = "// closed\nshut m {<a,*,d>}\n  {*} {*}\n  {deny};\n"
    old = kept + gone + "x overrides shut, y;\nshut overrides y;\n"
    text, repair = repaired(old.replace("x m {<a,*,d>} {*}", "x m {<a,*,d>} {port == 1}"), "p.ppl")
    assert text.replace("port == 1", "*") == kept + "// closed\nx overrides y;\n"
    assert [edit.action for edit in repair.edits] == ["delete", "change", "delete"] and repair.optimal


def test_a_policy_goes_from_the_file_that_holds_it(repaired, tmp_path):
    (tmp_path / "more.inc").write_text(policy("shut", "deny"))
    _, repair = repaired(NETWORK + policy("p", "permit") + policy("q", "permit") + 'include "more.inc";\n', "p.ppl")
    assert repair.files == {str(tmp_path / "more.inc"): b""}


def test_removing_a_policy_is_unsafe(repaired):
    _, repair = repaired(NETWORK + policy("p", "permit") + policy("q", "deny"), "p.ppl", unsafe=False)
    assert not repair.edits and not repair.optimal and repair.exit_code() == 1


@pytest.mark.parametrize("seed", range(12))
def test_no_fewer_policies_end_the_conflicts(repaired, tmp_path, seed):
    rng = random.Random(seed)
    actions = ["permit", "permit", "deny", "avoid(b)", "avoid(c)", "waypoint(b)"]
    policies = [policy(f"p{n}", rng.choice(actions), rng.choice(["*", "port == 1", "port == 2"])) for n in range(6)]

    def passes(text):
        (tmp_path / "try.ppl").write_text(text)
        return check(tmp_path / "try.ppl").exit_code() == 0

    most = next(n for n in range(6, 0, -1) if any(passes(NETWORK + "".join(c)) for c in combinations(policies, n)))
    text, repair = repaired(NETWORK + "".join(policies), "p.ppl")
    assert passes(text) and repair.optimal and len(repair.edits) == 6 - most
