"""Cases that tell the rule checks and `diff` from versions that are wrong in one operator."""

import pytest

import ppl_compiler


@pytest.fixture
def write(tmp_path):
    def write(text, name="rules"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_a_witness_leaves_with_its_translated_header(write):
    nat = "*nat\n-A PREROUTING -p tcp --dport 80 -j DNAT --to-destination 10.0.0.9:8080\nCOMMIT\n"
    (finding,) = ppl_compiler.check(write(nat + "*filter\n:INPUT DROP\nCOMMIT\n"), select=["published-port"]).findings
    (hop,) = finding.witness.hops
    assert (finding.witness.traffic["dst_port"], hop.header["dst_ip"], hop.header["dst_port"]) == (80, "10.0.0.9", 8080)


@pytest.mark.parametrize(("first", "relation"), [("output:1", "equal"), ("decap()", "unknown")])
def test_a_table_that_nothing_calls_counts_only_beside_an_unknown_action(first, relation, write):
    old, new = (write(f"table=0 actions={first}\ntable=1 actions=output:{port}\n", f"{port}.flows") for port in (2, 3))
    assert ppl_compiler.diff(old, new).relation == relation
