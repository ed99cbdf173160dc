"""Graph files: GraphML and GML as the Topology Zoo writes them, and node-link JSON."""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ppl_compiler.model.source import BadInput, BadValue, Problem, Source, Span, problem_at
from ppl_compiler.model.topology import Link, Place
from ppl_compiler.readers.jsontext import Object
from ppl_compiler.readers.ppl.units import parse_figure
from ppl_compiler.readers.topologies.builder import Builder

Attributes = Mapping[str, Any]


def read_graphml(source: Source, builder: Builder) -> None:
    from defusedxml.ElementTree import fromstring
    from networkx import parse_graphml

    def parse() -> Any:
        root = fromstring(source.text.lstrip())  # refuses entities, which networkx would expand
        if len(root.findall("{*}graph")) > 1:  # networkx would take the first
            raise BadInput(Problem(Span(source, 1), "this file holds several graphs", "give each its own file"))
        return parse_graphml(source.text.lstrip(), force_multigraph=True)

    _add_graph(source, "GraphML", parse, builder)


def read_gml(source: Source, builder: Builder) -> None:
    from networkx import parse_gml

    # The Topology Zoo has parallel links without saying so, and networkx takes only ASCII.
    text = re.sub(r"(?m)^([ \t]*graph\s*\[)", r"\1 multigraph 1", source.text, count=1)
    text = text.encode("ascii", "xmlcharrefreplace").decode()
    _add_graph(source, "GML", lambda: parse_gml(text, label="id"), builder)


def _add_graph(source: Source, format: str, parse: Callable[[], Any], builder: Builder) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            graph = parse()
    except BadInput:
        raise
    except Exception as error:  # networkx lets all kinds out of a malformed file
        line = re.search(r"(?:line |at \()(\d+)", str(error))
        span = Span(source, int(line[1]) if line else 1)
        raise BadInput(Problem(span, f"this is not valid {format}: {error}", "export it again")) from None
    span = Span(source, 1)
    usual = graph.graph["edge_default"] if format == "GraphML" else {}  # networkx does not apply a key's <default>
    nodes = {str(key): (data, span) for key, data in graph.nodes(data=True)}
    edges = ((str(a), str(b), usual | data, span) for a, b, data in graph.edges(data=True))
    _add(nodes, edges, graph.is_directed(), builder)


def read_node_link(graph: Object, builder: Builder) -> None:
    listed = graph.objects("nodes")
    nodes = {
        _node_id(node, "id") if "id" in node else str(index): (node, node.span) for index, node in enumerate(listed)
    }
    edges = graph.objects("edges" if "edges" in graph else "links")
    ends = [(_node_id(edge, "source"), _node_id(edge, "target"), edge, edge.span) for edge in edges]
    _add(nodes, ends, graph.take("directed", bool, False), builder)


def _node_id(item: Object, key: str) -> str:
    """networkx names the nodes of a grid by tuples, which become lists."""
    return "_".join(map(str, item[key])) if type(item.get(key)) is list else item.parse(key, str)


def _add(
    nodes: Mapping[str, tuple[Attributes, Span]],
    edges: Iterable[tuple[str, str, Attributes, Span]],
    directed: bool,
    builder: Builder,
) -> None:
    """A node is named by its label. Where several share one, each gets its id too, as in `London_7`."""
    labels = {key: str(data.get("label") or data.get("name") or key) for key, (data, _) in nodes.items()}
    labels = {key: " ".join(label.replace('"', "'").split()) or key for key, label in labels.items()}
    uses = Counter(label.lower() for label in labels.values())
    names: dict[str, str] = {}
    for key, label in labels.items():
        name = label
        if uses[label.lower()] > 1:
            while uses[(name := f"{name}_{key}").lower()]:
                pass
            uses[name.lower()] = 1
        names[key] = name
        builder.node(name, nodes[key][1])
    unpaired: Counter[tuple[str, str]] = Counter()
    for a, b, data, span in edges:
        if missing := [end for end in (a, b) if end not in names]:
            raise BadInput(Problem(span, f"there is no node with the id {missing[0]}", "add it to the nodes"))
        if directed and unpaired[b, a]:
            unpaired[b, a] -= 1  # the way back of a link that is there already
            continue
        unpaired[a, b] += 1
        try:
            builder.topology.links.append(Link(Place(names[a]), Place(names[b]), span, **_figures(data)))
        except BadValue as error:
            raise BadInput(problem_at(span, error)) from None


def _figures(data: Attributes) -> dict[str, Any]:
    """A bare number counts only under a key whose unit is known."""
    written = {name: data.get(name) for name in ("bandwidth", "delay", "jitter")}
    figures = {k: parse_figure(v, k) for k, v in written.items() if isinstance(v, str) and v[-1:].isalpha()}
    for key, unit in (("LinkSpeedRaw", 1), ("bw", 10**6)):
        if key in data:
            try:
                figures["bandwidth"] = round(float(data[key]) * unit)
            except (TypeError, ValueError, OverflowError):
                raise BadValue(f"{data[key]} is not a valid {key}", "write a number") from None
    return figures
