import csv
import json
import sys
from itertools import product

import networkx
import pytest

from ppl_compiler import BadInput, check_resilience
from ppl_compiler.cli import run

MEASURES = {
    "betweenness": networkx.betweenness_centrality,
    "closeness": networkx.closeness_centrality,
    "degree": lambda graph: dict(graph.degree),
}


@pytest.fixture
def save(tmp_path):
    def saved(graph, name="graph.json"):
        (tmp_path / name).write_text(json.dumps(networkx.node_link_data(graph, edges="edges")))
        return str(tmp_path / name)

    return saved


def reliability(graph, size):
    return sum(networkx.has_path(graph, a, b) for a in graph for b in graph if a != b) / (size * (size - 1))


def best(scores, reverse=False):
    return min(scores, key=lambda part: round(scores[part], 9) * (1 if reverse else -1))


@pytest.mark.parametrize(("by", "recalculate", "reverse"), list(product(MEASURES, (False, True), (False, True))))
def test_node_attacks_equal_a_plain_loop(by, recalculate, reverse, save):
    graph = networkx.gnp_random_graph(24, 0.12, seed=3)
    curve = check_resilience(save(graph), attack=by, recalculate=recalculate, reverse=reverse)
    scores = MEASURES[by](graph)
    for count, name in enumerate(curve.order):
        assert curve.attr[count] == pytest.approx(reliability(graph, 24))
        scores = MEASURES[by](graph) if recalculate else {node: scores[node] for node in graph}
        assert name == str(best(scores, reverse))
        graph.remove_node(int(name))
    assert (len(curve.attr), curve.attr[-1]) == (25, 0)


def test_a_link_attack_equals_a_plain_loop(save):
    graph = networkx.gnp_random_graph(14, 0.25, seed=1)
    curve = check_resilience(save(graph), attack="betweenness", of="links", recalculate=True)
    for name, value in zip(curve.order, curve.attr[1:], strict=True):
        link = best(networkx.edge_betweenness_centrality(graph))
        graph.remove_edge(*link)
        assert (name, value) == ("{} -- {}".format(*link), pytest.approx(reliability(graph, 14)))


@pytest.mark.parametrize("by", [*MEASURES, "eigenvector", "random"])
def test_parallel_links_must_all_go(by, save):
    curve = check_resilience(
        save(networkx.MultiGraph([(0, 1), (0, 1), (1, 1)])), attack=by, of="links", recalculate=True
    )
    assert curve.attr.index(0) == max(index for index, name in enumerate(curve.order, 1) if name == "0 -- 1")


def test_eigenvector_centrality_also_where_iterating_is_slow(save):
    assert check_resilience(save(networkx.path_graph(301)), attack="eigenvector").order[:3] == ("150", "149", "151")
    graph = networkx.gnp_random_graph(20, 0.3, seed=2)
    scores = networkx.eigenvector_centrality(graph, tol=1e-12)
    expected = tuple(str(node) for node in sorted(graph, key=scores.get, reverse=True))
    assert check_resilience(save(graph), attack="eigenvector").order == expected
    assert check_resilience(save(graph), attack="eigenvector", recalculate=True).order[0] == expected[0]


def test_a_random_attack_follows_its_seed(save):
    path = save(networkx.path_graph(20))
    first, again, other = (check_resilience(path, attack="random", seed=seed).order for seed in (1, 1, 2))
    assert first == again != other


def test_couplings(save):
    star, other = save(networkx.star_graph(4)), save(networkx.star_graph(4), "other.json")
    high, low = (check_resilience(star, attack="degree", coupled=other, coupling=c) for c in ("high-high", "high-low"))
    assert high.coupled_attr == (1, 0, 0, 0, 0, 0)
    assert low.coupled_attr == (1, 0.6, 0.3, 0.1, 0, 0)
    assert high.critical[:2] == (("0", 0), ("1", 0.6))


@pytest.mark.parametrize("recalculate", [False, True])
def test_a_cascade_goes_back_and_forth(recalculate, save):
    # By degree and then file order, both rank 1 2 3 4 5 0 6, so each node is its namesake's partner.
    one, other = networkx.empty_graph(7), networkx.empty_graph(7)
    networkx.add_path(one, [0, 2, 1, 3, 4, 5, 6])
    networkx.add_path(other, [0, 1, 3, 2, 4, 5, 6])
    options = {
        "attack": "degree",
        "coupled": save(other, "b.json"),
        "coupling": "high-high",
        "recalculate": recalculate,
    }
    assert check_resilience(save(one), **options).coupled_attr[1] == 20 / 42
    cascading = check_resilience(save(one), cascade=True, **options)
    assert cascading.attr[1] == cascading.coupled_attr[1] == 6 / 42  # 1 strands 0 and 2, and 2 strands 3
    assert sorted(cascading.order) == list("0123456")


def test_the_thesis_result_for_the_sparse_graph(save):
    path = save(networkx.gnp_random_graph(500, 0.0125, seed=1))
    assert check_resilience(path, attack="betweenness").attr[200] == pytest.approx(0.25, abs=0.03)
    assert check_resilience(path, attack="betweenness", recalculate=True).attr[200] < 0.03


def test_names_stay_text(save, tmp_path, capsys):
    path = save(networkx.path_graph(["=1+1", "a,b", "$x_{$"]))
    for kind, signature in ("png", b"\x89PNG"), ("svg", b"<?xml"):
        picture = tmp_path / f"curve.{kind}"
        assert run(["resilience", path, "--attack", "degree", "--format", "csv", "--plot", str(picture)]) == 0
        assert picture.read_bytes().startswith(signature)
        rows = csv.DictReader(capsys.readouterr().out.splitlines())
        assert [row["removed"] for row in rows] == ["", "a,b", "'=1+1", "$x_{$"]
    assert run(["resilience", path, "--attack", "degree", "--format", "json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert (answer["attr"], answer["order"]) == ([1, 0, 0, 0], ["a,b", "=1+1", "$x_{$"])


def test_bad_input(save, monkeypatch, tmp_path):
    three, four = save(networkx.path_graph(3), "3.json"), save(networkx.path_graph(4), "4.json")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "ppl_compiler.reports.plot", raising=False)
    for path, options, cause in [
        (three, {"coupled": four, "coupling": "random"}, "has 3 nodes and .* has 4"),
        (three, {"coupled": three}, "needs --coupling"),
        (three, {"cascade": True}, "needs a second network"),
        (three, {"plot": tmp_path / "curve.txt"}, "what kind of picture"),
        (three, {"plot": tmp_path / "curve.png"}, "needs matplotlib"),
        (save(networkx.empty_graph(0), "0.json"), {}, "no nodes"),
        (save(networkx.empty_graph(1), "1.json"), {}, "only one node"),
        (save(networkx.empty_graph(2), "2.json"), {}, "no links"),
    ]:
        with pytest.raises(BadInput, match=cause):
            check_resilience(path, attack="degree", **options)
