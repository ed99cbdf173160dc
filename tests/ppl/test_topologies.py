import json

import networkx as nx
import pytest

from ppl_compiler.model.source import BadInput, Source
from ppl_compiler.readers.topologies import read_topology
from tests.ppl.reading import document

ONE, TWO, MAC = "0000000000000001", "0000000000000002", "00:00:00:00:00:01"


def read(*contents):
    return read_topology(*(Source("t", c if isinstance(c, str) else json.dumps(c)) for c in contents))


def wires(topology):
    return sorted(sorted((str(link.a), str(link.b))) for link in topology.links)


@pytest.mark.parametrize(
    "write",
    [
        lambda graph: "\n".join(nx.generate_graphml(graph)),
        lambda graph: "\n".join(nx.generate_gml(graph)).replace("multigraph 1", ""),
        lambda graph: nx.node_link_data(graph, edges="links"),
    ],
)
def test_graph_files_keep_parallel_links_and_speeds(write):
    graph = nx.MultiGraph([("New York", "Zürich", {"LinkSpeedRaw": 1e9}), ("New York", "Zürich", {"delay": "2ms"})])
    topology = read(write(graph))
    assert wires(topology) == [["New York", "Zürich"]] * 2
    assert [(link.bandwidth, link.delay) for link in topology.links] == [(10**9, None), (None, 2 * 10**6)]


def test_nodes_with_one_label_stay_apart():
    assert list(read('graph [ node [ id 1 label "x" ] node [ id 2 label "X" ] ]').nodes) == ["x_1", "X_2"]


@pytest.mark.parametrize(
    "contents",
    [
        ["mininet> net\nh1 h1-eth0:s1-eth1\ns1 lo:  s1-eth1:h1-eth0 s1-eth2:s2-eth10\ns2 lo:  s2-eth10:s1-eth2\nc0\n"],
        ["h1-eth0<->s1-eth1 (OK OK)\ns1-eth2<->s2-eth10 (OK OK)\nmininet> "],
        [
            [{"src": {"dpid": ONE, "port_no": "00000002"}, "dst": {"dpid": TWO, "port_no": "0000000a"}}] * 2,
            [{"mac": MAC, "ipv4": ["10.0.0.1"], "ipv6": ["::"], "port": {"dpid": ONE, "port_no": "00000001"}}],
        ],
        [
            {"links": [{"src": {"device": f"of:{ONE}", "port": "2"}, "dst": {"device": f"of:{TWO}", "port": "10"}}]},
            {"hosts": [{"mac": MAC, "ipAddresses": [], "locations": [{"elementId": f"of:{ONE}", "port": "1"}]}]},
        ],
        [
            [{"src-switch": "00:" * 7 + "01", "src-port": 2, "dst-switch": "00:" * 7 + "02", "dst-port": 10}],
            {"devices": [{"mac": [MAC], "ipv4": [], "attachmentPoint": [{"switch": "00:" * 7 + "01", "port": "1"}]}]},
        ],
    ],
)
def test_mininet_and_each_controller_give_the_same_network(contents):
    topology = read(*contents)
    assert [[a.removesuffix(":0"), b] for a, b in wires(topology)] == [["h1", "s1:1"], ["s1:2", "s2:10"]]
    assert [name for name in topology.nodes if topology.is_host(name)] == ["h1"]


def test_ppl_adds_addresses_and_follows_the_tables_spelling_of_ports(tmp_path):
    (tmp_path / "net").write_text("h1-eth0<->s1-eth1 (OK OK)")
    text = 'define topology from "net"; define host h1 10.0.0.1; define flows s1 { actions=output:"s1-eth1" };'
    topology = document(text, tmp_path / "x.ppl").topology
    assert (wires(topology), len(topology.nodes["h1"].addresses)) == ([["h1:0", "s1:s1-eth1"]], 1)


@pytest.mark.parametrize(
    "content",
    [
        '<!DOCTYPE g [<!ENTITY e "x">]><graphml><graph><node id="&e;"/></graph></graphml>',
        "graph [ node [",
        {"nodes": [{"id": 1}], "links": [{"source": 1, "target": 2}]},
        [{"mac": "x", "port": {}}],
        [],
        "hello",
    ],
)
def test_a_bad_topology_is_bad_input(content):
    with pytest.raises(BadInput):
        read(content)


def test_every_shared_mininet_file_is_read(shared):
    assert [len(read_topology(Source.read(p)).links) for p in sorted((shared / "data/mininet").iterdir())] == [
        5,
        5,
        3,
        6,
    ]


def test_graphml_applies_a_keys_default_and_holds_one_graph():
    key = '<key id="k" for="edge" attr.name="bw" attr.type="double"><default>10</default></key>'
    graph = '<graph><node id="a"/><node id="b"/><edge source="a" target="b"/></graph>'
    text = f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{key}{graph}</graphml>'
    assert [link.bandwidth for link in read(text).links] == [10**7]
    with pytest.raises(BadInput, match="several graphs"):
        read(text.replace(graph, graph * 2))


def test_a_grids_nodes_are_named_by_their_coordinates():
    assert wires(read(nx.node_link_data(nx.grid_2d_graph(1, 2), edges="links"))) == [["0_0", "0_1"]]


def test_no_break_spaces_are_spaces():
    assert list(read('graph [ node [ id 1 label "New York" ] ]'.replace(" ", "\xa0")).nodes) == ["New York"]
