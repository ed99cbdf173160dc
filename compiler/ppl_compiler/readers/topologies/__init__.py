"""Topologies from files: GraphML, GML, node-link JSON, Mininet's output and the JSON of controllers."""

import re

from ppl_compiler.model.source import BadInput, Problem, Source, Span
from ppl_compiler.model.topology import Topology
from ppl_compiler.readers import jsontext
from ppl_compiler.readers.filters import with_plain_spaces
from ppl_compiler.readers.topologies import controllers, graphs, mininet
from ppl_compiler.readers.topologies.builder import Builder

_FORMATS = "a topology is GraphML, GML, node-link JSON, Mininet's net or links, or the JSON of Floodlight, Ryu or ONOS"


def read_topology(*sources: Source, may_be_empty: bool = False) -> Topology:
    """One topology from files that may each hold a part of it, such as links and hosts. Raises `BadInput`."""
    builder = Builder()
    for source in sources:
        _read(with_plain_spaces(source), builder)
    if not builder.topology.nodes and not may_be_empty:
        raise BadInput(Problem(Span(sources[0], 1), "this topology has no nodes", _FORMATS))
    return builder.topology


def _read(source: Source, builder: Builder) -> None:
    text = source.text
    if re.search(r"<(?:\w+:)?graphml\b", text):
        graphs.read_graphml(source, builder)
    elif re.search(r"(?m)^[ \t]*+graph\s*+\[", text):
        graphs.read_gml(source, builder)
    elif re.search(r"(?m)^[ \t]*+(?:\{|\[\s*+[{\]])", text):
        for value in jsontext.load_all(source):
            if isinstance(value, jsontext.Object) and "nodes" in value:
                graphs.read_node_link(value, builder)
            else:
                controllers.read(source, value, builder)
    elif re.search(mininet.SIGNATURE, text):
        mininet.read(source, builder)
    else:
        raise BadInput(Problem(Span(source, 1), "cannot tell the format of this topology", _FORMATS))
