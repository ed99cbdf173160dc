"""Nodes, hosts, ports, links and zones."""

from typing import Any

from ppl_compiler.model.policies import Nodes
from ppl_compiler.model.source import BadInput, Span, did_you_mean
from ppl_compiler.model.topology import Link, Node, Place
from ppl_compiler.model.values import ADDRESS_BITS, Addresses, parse_address, port_name, port_value, show_prefixes
from ppl_compiler.model.vocabulary import quoted
from ppl_compiler.readers.ppl.addresses import literal_addresses
from ppl_compiler.readers.ppl.names import Declared, Names, converted, each
from ppl_compiler.readers.ppl.syntax import Statement, Tree, Word, bad, first_word
from ppl_compiler.readers.ppl.units import figure
from ppl_solvers.ranges import Ranges, prefixes

NODE_KINDS = ("node", "middlebox", "host")


def define_devices(names: Names, statement: Statement) -> None:
    each(lambda device: _declare(names, device.children[0], statement.kind, device.children[1]), statement.parts)


def define_host(names: Names, statement: Statement) -> None:
    _declare(names, statement.parts[0], "host", statement.parts[1])


def _declare(names: Names, word: Word, kind: Any, addresses: Tree | Word | None) -> None:
    """To define a node again is harmless as long as it says nothing new."""
    earlier = names.places.declared.get(word.key)
    if earlier and earlier.kind == kind != "host" and addresses is None:
        return
    declared = names.places.declare(word, kind)
    node = names.document.topology.nodes[word.name] = Node(word.name, declared.span, kind)
    if isinstance(addresses, Word) and kind != "host" and not {".", ":"} & set(addresses.text):
        _declare(names, addresses, kind, None)
        raise bad(addresses, f"unexpected {addresses.text}", "separate names with commas")
    if addresses is not None:
        names.document.topology.nodes[word.name] = node._replace(addresses=_own_prefixes(addresses))


def _own_prefixes(value: Tree | Word) -> tuple[Addresses, ...]:
    """Each as long as it is written, since the longest prefix owns an address."""
    if isinstance(value, Tree) and value.data != "range":
        return tuple(dict.fromkeys(prefix for found in each(_own_prefixes, value.children) for prefix in found))
    word, addresses = first_word(value), literal_addresses(value)
    if addresses.masked:
        raise bad(word, "a node's addresses must be prefixes", "write one such as 10.1.0.0/16")
    found = as_prefixes(addresses.ranges)
    address, slash, _ = word.name.partition("/")
    if value is word and slash and parse_address(address)[1] != found[0].value:
        (network,) = show_prefixes(addresses.ranges[found[0].version], ADDRESS_BITS[found[0].version])
        raise bad(word, f"{word.name} could mean one address or its whole network", f"write {address} or {network}")
    return found


def as_prefixes(ranges: dict[int, Ranges]) -> tuple[Addresses, ...]:
    return tuple(
        Addresses(version, value, (1 << bits) - (1 << bits - length))
        for version, bits in ADDRESS_BITS.items()
        for value, length in prefixes(ranges.get(version, ()), bits)
    )


def import_nodes(names: Names, statement: Statement) -> list[Link]:
    """Adds the nodes of topology files, and gives their links. What PPL itself says of a node comes first."""
    from ppl_compiler.readers.topologies import read_topology

    try:
        imported = read_topology(*each(names.file, statement.parts[0].children))
    except BadInput:
        names.lost = "all"
        raise
    topology, spelling = names.document.topology, {}
    for node in imported.nodes.values():
        declared = names.places.declared.setdefault(node.name.lower(), Declared(node.name, node.kind, node.span))
        if declared.kind not in NODE_KINDS:
            raise bad(statement.first, f"the node {node.name} has the name of a {declared.kind}", "rename one")
        own = topology.nodes.setdefault(declared.name, node)
        topology.nodes[own.name] = own._replace(addresses=own.addresses or node.addresses)
        spelling[node.name] = own.name
    return [
        link._replace(a=link.a._replace(node=spelling[link.a.node]), b=link.b._replace(node=spelling[link.b.node]))
        for link in imported.links
    ]


def import_links(names: Names, links: list[Link]) -> None:
    """Port 2 of s1 is also `s1-eth2`, as in Mininet. It takes the spelling that the node's tables use."""
    by_name = {node for node, ports in names.ports.items() if any(port.startswith(f"{node}-eth") for port in ports)}

    def spelled(end: Place) -> Place:
        if end.port is None:
            return end
        spellings = [end.port, f"{end.node}-eth{end.port}"] if end.port.isdigit() else [end.port]
        port = spellings[-1 if end.node in by_name else 0]
        names.ports.setdefault(end.node, {}).update((key, port) for one in spellings for key in (one, one.lower()))
        return Place(end.node, port)

    names.document.topology.links += [link._replace(a=spelled(link.a), b=spelled(link.b)) for link in links]


def mention_nodes(names: Names, statement: Statement) -> None:
    """Naming a node in `define flows`, `define routes` or `at` declares it."""
    match statement.kind, statement.parts:
        case "host", [_, _, Tree(_, places)]:
            words = [place.split_port()[0] for place in places]
        case "firewall", [*_, Tree("bindings", bindings)]:
            words = [binding.children[0].split_port()[0] for binding in bindings]
        case "flows" | "routes", [word, *_]:
            words = [word]
        case _:
            return
    for word in words:
        if word not in names.places:
            _declare(names, word, "node", None)


def node_of(names: Names, word: Word) -> Node:
    declared = names.places.find(word)
    if declared.kind not in NODE_KINDS:
        raise bad(word, f"{declared.name} is a {declared.kind}, not a node", "name one node here")
    return names.document.topology.nodes[declared.name]


def note_port(names: Names, node: str, port: str) -> None:
    known = names.ports.setdefault(node, {})
    known[port] = port
    known.setdefault(port.lower(), port)


def _port(names: Names, node: Node, word: Word, may_be_new: bool) -> str:
    """The port as the node's tables spell it."""
    if not word.name:
        raise bad(word, "a port is missing after the colon", f"write {quoted(node.name)}:1, with no space")
    written = port_name(converted(word, port_value))
    known = names.ports.get(node.name, {})
    port = known.get(written) or known.get(written.lower())
    if (port is None and not may_be_new) if node.ports is None else port not in node.ports:
        if names.is_lost(word) or node.name in names.lost_ports:
            raise BadInput
        hint = did_you_mean(written, node.ports or known.values())
        advice = f"list it in `define ports {quoted(node.name)} {{…}};`"
        raise bad(word, f"{node.name} has no port {written}", hint or advice)
    note_port(names, node.name, port or written)
    return port or written


def place_of(names: Names, word: Word, may_be_new: bool = True) -> Place:
    name, port = word.split_port()
    node = node_of(names, name)
    return Place(node.name, None if port is None else _port(names, node, port, may_be_new))


def define_ports(names: Names, statement: Statement) -> None:
    node = node_of(names, statement.parts[0])
    ports = each(lambda word: _port(names, node._replace(ports=None), word, True), statement.parts[1].children)
    names.document.topology.nodes[node.name] = node._replace(ports=tuple(dict.fromkeys((*(node.ports or ()), *ports))))


def define_link(names: Names, statement: Statement) -> None:
    name, a, b, *written = statement.parts
    links = names.document.topology.links
    if name:
        names.places.declare(name, "link", len(links))
    figures: dict[str, Any] = {}
    ends = each(lambda word: place_of(names, word), (a, b))
    for keyword, *amount in (tree.children for tree in written):
        if keyword.key in figures:
            raise bad(keyword, f"the link has {keyword.key} twice", "keep one")
        figures[keyword.key] = figure(keyword.key, *amount) if amount else True
    links.append(Link(ends[0], ends[1], statement.span, name.name if name else "", **figures))


def attach_host(names: Names, statement: Statement) -> None:
    name, _, places = statement.parts
    if places and name in names.places:
        host = Place(names.places.declared[name.key].name)
        for place in each(lambda word: place_of(names, word), places.children):
            names.document.topology.links.append(Link(host, place, statement.span))


def declare_hosts_zone(names: Names) -> None:
    names.places.declared["hosts"] = Declared("hosts", "built-in zone", Span(names.document.source, 1))


def nodes_of(names: Names, word: Word) -> Nodes:
    """What the name of a node or zone matches."""

    def work_out(declared: Declared) -> Nodes:
        if declared.kind in NODE_KINDS:
            return Nodes(frozenset((declared.name,)), declared.name)
        if declared.kind == "built-in zone":
            topology = names.document.topology
            return Nodes(frozenset(filter(topology.is_host, topology.nodes)), declared.name, each=True)
        members = each(lambda member: nodes_of(names, member).names, declared.body)
        return Nodes(frozenset().union(*members), declared.name, each=True)

    if (found := names.places.declared.get(word.key)) and found.kind in ("link", "path"):
        raise bad(word, f"{found.name} is a {found.kind}, not a node or zone", "it can stand alone in a list of paths")
    return names.places.resolve(word, work_out)
