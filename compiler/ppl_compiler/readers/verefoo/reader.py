"""Translates VEREFOO's XML into PPL, reads that, and points its places back at the XML."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, TypeVar

from ppl_compiler.model.document import Document
from ppl_compiler.model.source import BadInput, Source, did_you_mean
from ppl_compiler.model.tables import reachable_tables
from ppl_compiler.model.values import Addresses, parse_addresses
from ppl_compiler.readers import Context
from ppl_compiler.readers.ppl import reader as ppl
from ppl_compiler.readers.ppl.names import each
from ppl_compiler.readers.verefoo.elements import Element, parse

T = TypeVar("T")
_Line = tuple[str, Element]
_HOSTS = ("WEBCLIENT", "WEBSERVER", "MAILCLIENT", "MAILSERVER", "ENDHOST", "ENDPOINT")
_TRANSLATORS = {"NAT": ("nat", "source"), "LOADBALANCER": ("loadbalancer", "pool")}
_KINDS = (*_HOSTS, *_TRANSLATORS, "FIREWALL", "FORWARDER", "TRAFFIC_MONITOR")
_PROPERTIES = {
    "IsolationProperty": "deny",
    "ReachabilityProperty": "reachable",
    "CompleteReachabilityProperty": "permit",
}
_ALLOCATIONS = ("forbidden", "forced")
_PROTOCOLS = {"ANY": "", "TCP": "protocol == tcp", "UDP": "protocol == udp", "OTHER": "!(protocol in {tcp, udp})"}


def read(source: Source, context: Context) -> Document:
    root = parse(source)
    graphs = list(root.find("graphs", "graph"))
    if root.tag != "NFV" or len(graphs) != 1:
        raise (graphs[1] if graphs[1:] else root).error("expected an <NFV> with one <graph>", "give each its own file")
    lines = list(_Graph(root, graphs[0]).lines())
    translation = Source(source.path, "".join(f"{text}\n" for text, _ in lines))

    def moved(item: T) -> T:
        record: Any = item
        return record._replace(span=lines[record.span.line - 1][1].span) if record.span else item

    try:
        document = ppl.read(translation)
    except BadInput as error:
        raise BadInput(*map(moved, error.problems)) from None
    document.source, document.sources, document.translation = source, [source], translation
    for records in document.topology.nodes, document.checkpoints:
        records.update({name: moved(record) for name, record in records.items()})  # type: ignore[misc]
    listed: list[list[Any]] = [document.topology.links, document.policies, document.firewalls]
    for rules in document.rule_sets:
        hooked = tuple(action for program in rules.hooks.values() for action in program)
        listed += (table.rules for table in dict.fromkeys([*rules.tables, *reachable_tables(hooked)]))
    for items in listed:
        items[:] = map(moved, items)
    return document


def _choice(element: Element, name: str, known: Iterable[str], default: str | None = None) -> str:
    written, spellings = element.get(name, default), {each.lower(): each for each in known}
    if written != default and written.lower() not in spellings:
        hint = did_you_mean(written, known) or f"use one of {', '.join(known)}"
        raise element.error(f"the {name} {written} is not supported", hint)
    return spellings.get(written.lower(), written)


def _addresses(element: Element, written: str) -> str:
    """With `*` for each octet of -1."""
    text = "*.*.*.*" if written in ("*", "-1") else written.strip().replace("-1", "*")
    if not re.fullmatch(r"(?:(?:\*|25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])(?:\.(?!$)|$)){4}", text):
        raise element.error(f"{written} is not an IPv4 address", "write four octets, with -1 for any")
    return text


def _prefix(element: Element, written: str) -> str:
    text = _addresses(element, written)
    if re.search(r"\*.*[0-9]", text):
        raise element.error(f"{written} is not a subnet", "only the last octets can be -1 here")
    return f"{text.replace('*', '0')}/{32 - 8 * text.count('*')}"


def _ports(element: Element, name: str) -> tuple[int, int] | None:
    written = element.get(name, "*")
    if written in ("*", "null", "-1"):
        return None
    found = re.fullmatch(r"([0-9]{1,5})(?:\s*-\s*([0-9]{1,5}))?", written)
    if not found or not int(found[1]) <= int(found[2] or found[1]) <= 65535:
        raise element.error(f"{written} is not a port or a range of ports", "write 80, 1024-65535 or *")
    ports = int(found[1]), int(found[2] or found[1])
    return None if ports == (0, 65535) else ports


def _overlap(one: Addresses, other: Addresses) -> bool:
    return not (one.value ^ other.value) & one.mask & other.mask


class _Graph:
    def __init__(self, root: Element, graph: Element) -> None:
        self.root, self.nodes = root, dict[str, Element]()
        each(self._declare, graph.find("node"))
        self.kinds = {name: _choice(node, "functional_type", _KINDS, "") for name, node in self.nodes.items()}
        self.inside: dict[str, list[str]] = {}
        """The addresses behind each NAT and load balancer."""
        for name, kind in self.kinds.items():
            if kind in _TRANSLATORS and (members := list(self.nodes[name].find("configuration", *_TRANSLATORS[kind]))):
                self.inside[name] = [_prefix(member, member.text) for member in members]
        self._behind = [(name, parse_addresses(one)) for name, inside in self.inside.items() for one in inside]
        self.properties = list(root.find("PropertyDefinition", "Property"))
        self._is_service_graph = graph.get("serviceGraph", "false") in ("true", "1")
        """Then each link is a place for a firewall."""

    def _declare(self, node: Element) -> None:
        name = node.get("name")
        if re.search(r'["\x00-\x1f]', name):
            raise node.error("a node's name cannot hold a quote or a control character", "rename it")
        if self.nodes.setdefault(name, node) is not node:
            raise node.error(f"the name {name} is taken by the node at {self.nodes[name].span}", "rename one")

    def _known(self, element: Element, attribute: str) -> str:
        if (name := element.get(attribute)) not in self.nodes:
            raise element.error(f"{name} is not a node of the graph", did_you_mean(name, self.nodes) or "add it")
        return name

    def lines(self) -> Iterator[_Line]:
        self._constraints = {
            frozenset(self._known(each, end) for end in ("nodeA", "nodeB")): _choice(each, "type", _ALLOCATIONS)
            for each in self.root.find("Constraints", "AllocationConstraints", "AllocationConstraint")
        }
        self._linked: dict[frozenset[str], list[str]] = {}
        """The checkpoint on each link, if it has one."""
        metrics = self.root.find("Constraints", "NodeConstraints", "NodeMetrics")
        self._optional = {each.get("node") for each in metrics if each.get("optional", "") in ("true", "1")}
        self._ends = {each.get("dst", "") for each in self.properties}
        jobs: list[tuple[Callable[[Any], Iterator[_Line]], object]] = []
        jobs += ((work, name) for work in (self._node, self._links, self._function) for name in self.nodes)
        jobs += ((self._policy, item) for item in enumerate(self.properties, 1))
        for lines in each(lambda job: list(job[0](job[1])), jobs):
            yield from lines

    def _node(self, name: str) -> Iterator[_Line]:
        node, is_host = self.nodes[name], self.kinds[name] in _HOSTS
        address = f" {_prefix(node, name)}" if is_host or name in self._ends else ""
        yield f'define {"host" if is_host else "node"} "{name}"{address};', node

    def _links(self, name: str) -> Iterator[_Line]:
        for neighbour in self.nodes[name].find("neighbour"):
            other = self._known(neighbour, "name")
            if (pair := frozenset((name, other))) in self._linked:
                continue
            constraint = self._constraints.get(pair)
            self._linked[pair] = [f"{name}_{other}"] if self._is_service_graph and constraint != "forbidden" else []
            for place in self._linked[pair]:
                yield f'define node "{place}";', neighbour
                yield f'define checkpoint "{place}"{" required default deny" if constraint else ""};', neighbour
            for a, b in pairwise([name, *self._linked[pair], other]):
                yield f'define link <"{a}", "{b}">;', neighbour

    def _function(self, name: str) -> Iterator[_Line]:
        node, kind = self.nodes[name], self.kinds[name]
        if not kind:
            yield f'define checkpoint "{name}";', node
        elif name in self.inside:
            inside, public = "{" + ", ".join(self.inside[name]) + "}", _prefix(node, name)
            yield f'define nat "{name}" source {inside} to {public};', node
            yield f'define nat "{name}" destination {public} to {inside} for {{!(src_ip in {inside})}};', node
        elif kind == "FIREWALL":
            firewall = next(node.find("configuration", "firewall"), node)
            default = _choice(firewall, "defaultAction", ("ALLOW", "DENY"), "").lower()
            if rules := list(firewall.find("elements")):
                yield f'define firewall "{name}" {{', firewall
                yield "    protocol src_ip src_port dst_ip dst_port action", firewall
                yield from ((f"    {row}", rule) for rule in rules for row in _rows(rule, default))
                yield f"    default {'accept' if default == 'allow' else 'deny'}", firewall
                yield f'}} at "{name}";', firewall
            else:
                required = "" if name in self._optional else " required"
                yield f'define checkpoint "{name}"{required}{default and f" default {default}"};', node

    def _policy(self, item: tuple[int, Element]) -> Iterator[_Line]:
        number, element = item
        action = _PROPERTIES[_choice(element, "name", _PROPERTIES)]
        for detail in element.children:
            raise detail.error(f"packet filters cannot enforce a <{detail.tag}>", "name a protocol and ports instead")
        if element.get("body", "null") not in ("null", "*"):
            raise element.error("packet filters cannot enforce a condition on the body", "name a protocol and ports")
        tests = [_PROTOCOLS[protocol := _choice(element, "lv4proto", _PROTOCOLS, "ANY")]]
        for field in ("src_port", "dst_port"):
            if ports := _ports(element, field):
                tests.append(f"{field} == {ports[0]}" if ports[0] == ports[1] else "{} in {}..{}".format(field, *ports))
                tests[0] = tests[0] or "protocol in {tcp, udp}"
        pairs = [(a, b) for a in self._named(element, "src") for b in self._named(element, "dst") if a != b]
        if not pairs or (protocol == "OTHER" and tests[1:]):
            raise element.error("this property is about no traffic", "give it two ends, and ports only for TCP or UDP")
        conditions = ", ".join(filter(None, tests)) or "*"
        for index, (source, destination) in enumerate(pairs, 1):
            name = f"property{number}" + (f".{index}" if len(pairs) > 1 else "")
            addresses = f"src_ip in {self._senders(element, source)}, dst_ip in {self._aliases(destination, action)}"
            paths = self._path(source, destination)
            yield f"{name} verefoo {{{paths}}} {{{addresses}}} {{{conditions}}} {{{action}}};", element

    def _named(self, element: Element, end: str) -> list[str]:
        """An end with -1 stands for each host within it."""
        if "-1" not in (written := element.get(end)):
            return [self._known(element, end)]
        pattern = re.compile(re.escape(_addresses(element, written)).replace(r"\*", "[^.]+"))
        found = [name for name in filter(pattern.fullmatch, self.nodes) if self.kinds[name] in _HOSTS]
        return found or [self._known(element, end)]

    def _senders(self, element: Element, name: str) -> str:
        if name not in self.inside and self.kinds[name] not in _HOSTS:
            raise element.error(f"{name} sends no packets of its own", "name a host, a NAT or a load balancer")
        return "{" + ", ".join(self.inside.get(name) or [_prefix(self.nodes[name], name)]) + "}"

    def _aliases(self, name: str, action: str) -> str:
        """The addresses by which packets get to a node: its own, and those of what translates to it."""
        found = [name]
        for known in found if action != "permit" else ():
            address = parse_addresses(_prefix(self.nodes[known], known))
            found += dict.fromkeys(n for n, inside in self._behind if n not in found and _overlap(inside, address))
        return "{" + ", ".join(_prefix(self.nodes[each], each) for each in found) + "}"

    def _path(self, source: str, destination: str) -> str:
        """A NAT or load balancer at an end stands for the hosts behind it."""
        items = [f'"{source}"', "*", f'"{destination}"']
        for path in self.root.find("NetworkForwardingPaths", "Path"):
            names = [self._known(node, "name") for node in path.find("pathNode")]
            if names[:1] + names[-1:] == [source, destination]:
                if any(b not in [n.get("name") for n in self.nodes[a].find("neighbour")] for a, b in pairwise(names)):
                    raise path.error("this path joins nodes that are not neighbours", "list every node on it")
                onward = (name for a, b in pairwise(names) for name in (*self._linked.get(frozenset((a, b)), ()), b))
                items = [f'"{name}"' for name in (source, *onward)]
        return "<" + ", ".join(["*"] * (source in self.inside) + items + ["*"] * (destination in self.inside)) + ">"


def _rows(rule: Element, default: str) -> Iterator[str]:
    """A rule without an action is an exception to the default, and denies where there is none."""
    action = _choice(rule, "action", ("ALLOW", "DENY"), "ALLOW" if default == "deny" else "DENY").lower()
    protocol = _choice(rule, "protocol", _PROTOCOLS, "ANY").lower().replace("other", "!tcp/udp")
    ports = [None if protocol[0] == "!" else _ports(rule, name) for name in ("src_port", "dst_port")]
    ends = [
        f"{_addresses(rule, rule.get(name))} {'{}-{}'.format(*some) if some else 'any'}"
        for name, some in zip(("source", "destination"), ports, strict=True)
    ]
    for one in ("tcp", "udp") if protocol == "any" and any(ports) else (protocol,):
        for first, second in [ends, ends[::-1]][: 1 + (rule.get("directional", "true") in ("false", "0"))]:
            yield f"{one} {first} {second} {action}"
