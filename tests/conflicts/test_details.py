"""Cases that tell the policy checks from versions that are wrong in one operator."""

import pytest

from ppl_compiler.checks.policies.diff import differences
from ppl_compiler.model.settings import Settings
from ppl_solvers.budget import Undecided
from tests.conflicts.documents import DIAMOND, parse, summary


def changes(old, new):
    return list(differences(parse(old), parse(new), Settings()))


def test_an_exception_needs_only_one_of_its_patterns():
    policies = "no o {<a,b>} {*} {*} {deny} but o {<a,b>, <a,c>} {protocol == udp} {*} {allow} but overrides no;"
    (change,) = changes(DIAMOND, DIAMOND + policies)
    assert (change.where, change.predicate) == ("a -> b", "protocol != udp")


@pytest.mark.parametrize("tie", ["user == ann", "group == staff"])
def test_tied_users_are_compared_only_in_one_order(tie):
    text = DIAMOND + "define group staff {%s};" + f"define traffic {tie} {{protocol == udp}};"
    assert changes(text % "ann, bob", text % "ann, bob") == []
    with pytest.raises(Undecided, match="define traffic"):
        changes(text % "ann, bob", text % "ann, cy")


def test_a_port_with_a_host_is_no_edge_port():
    text = "define host A 10.0.1.1 at s:1; define host B 10.0.2.1 at s:2;"
    assert summary(text + "p o {<s:1,*,B>} {*} {*} {permit} q o {A} {*} {*} {deny}") == ["policy-conflict p q"]


def test_a_denied_route_has_no_bandwidth_to_give():
    text = DIAMOND.replace(">;", "> bandwidth 100 Mbps;")
    text += "p o {<a,*,d>} {*} {*} {bandwidth := 60 Mbps} q o {<a,*,d>} {*} {*} {bandwidth := 60 Mbps}"
    assert summary(text + "no o {b} {*} {*} {deny}") == ["policy-conflict p q no"]


def test_a_new_limit_closes_a_long_route_that_joins_shorter_ones():
    text = DIAMOND + "define node p, q, e, z;"
    text += "".join(f"define link <{one}, {other}>;" for one, other in ("ap", "pq", "qd", "de", "ez"))
    (change,) = changes(text, text + "short o {<a,*,z>} {*} {*} {hopcount := 4}")
    assert (change.direction, change.where) == ("tighter", "a -> p -> q -> d -> e -> z")
