"""Networks with too many ways through them end undecided, and soon."""

from itertools import combinations

import pytest

import ppl_compiler
from ppl_compiler.encodings import execution, reach

DOUBLING = "".join(f"table={n} actions=resubmit(,{n + 1}),resubmit(,{n + 1})\n" for n in range(40))
HOSTS = "define host a 10.0.0.1 at {}; define host b 10.0.0.2 at {};\n"


def mesh(folder, size):
    links = "".join(f"define link <n{a}, n{b}>;\n" for a, b in combinations(range(size), 2))
    nodes = f"define node {', '.join(f'n{n}' for n in range(size))};\n"
    (folder / "mesh.ppl").write_text(nodes + links + HOSTS.format("n0", "n1"))
    return folder / "mesh.ppl"


def test_a_packet_that_meets_ever_more_rules(tmp_path):
    (tmp_path / "s.flows").write_text(DOUBLING)
    assert not ppl_compiler.trace(tmp_path / "s.flows", "tcp", start="1").complete


def test_a_pipeline_with_ever_more_lookups(tmp_path, monkeypatch):
    monkeypatch.setattr(execution, "MAX_LOOKUPS", 100)
    (tmp_path / "n.ppl").write_text(HOSTS.format("s:1", "s:2") + f"define flows s {{\n{DOUBLING}}};")
    assert not ppl_compiler.check(tmp_path / "n.ppl", select=["loop"]).complete


def test_ctl_on_a_mesh_with_too_many_routes(tmp_path, monkeypatch):
    monkeypatch.setattr(reach, "MAX_ROUTE_STEPS", 100)
    with pytest.raises(ppl_compiler.Undecided, match="too many routes"):
        ppl_compiler.query(mesh(tmp_path, 12), ctl="AF delivered")


def test_flows_are_listed_shortest_first(tmp_path):
    flows = ppl_compiler.query(mesh(tmp_path, 5), start="a", end="b").flows
    assert [len(flow.path) for flow in flows] == [2] + [3] * 3 + [4] * 6 + [5] * 6
