"""NAT, load balancers and IPsec tunnels, lowered to one rule set with hooks for each node that has any."""

from bisect import bisect_left
from collections.abc import Iterator

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import RETURN, Call, Copy, End, If, Pick, Program, Set
from ppl_compiler.model.document import Binding, Firewall
from ppl_compiler.model.source import Span
from ppl_compiler.model.tables import Hook, Rule, RuleSet, Table
from ppl_compiler.model.topology import Node, Place
from ppl_compiler.model.vocabulary import quoted
from ppl_compiler.readers.ppl.addresses import addresses_of
from ppl_compiler.readers.ppl.comparisons import numbers
from ppl_compiler.readers.ppl.names import Names, each
from ppl_compiler.readers.ppl.network import as_prefixes, node_of
from ppl_compiler.readers.ppl.predicates import header_predicate
from ppl_compiler.readers.ppl.syntax import Statement, Tree, bad, first_word
from ppl_solvers.formula import TRUE, Formula, Var, all_of, between, equals, negate, within
from ppl_solvers.ranges import Ranges

_DEEPEST = len(f.INNER_HEADERS)
_HEADERS = (f.TUNNELLED, *f.INNER_HEADERS)


class _Box:
    """What one node does, in the order in which it does it."""

    def __init__(self, node: Node, span: Span) -> None:
        self.node, self.span = node, span
        self.unwrap, self.destinations, self.wrap, self.sources = (
            Table(f"{node.name} {job}", span=span) for job in ("tunnel exit", "DNAT", "tunnel entry", "SNAT")
        )
        self.public: list[dict[int, Ranges]] = []

    def firewall(self) -> Firewall:
        def calls(*tables: Table) -> Program:
            return tuple(Call(table, stage=True) for table in tables if table.rules)

        # A packet enters a tunnel before it is routed, since the outer header decides where it goes.
        passing = () if self.node.kind == "host" else calls(self.wrap)
        hooks: dict[Hook, Program] = {
            "prerouting": calls(*[self.unwrap] * _DEEPEST, self.destinations) + passing,
            "output": calls(self.wrap),
            "postrouting": calls(self.sources),
        }
        rules = RuleSet(self.node.name, "firewall", "ppl", self.span.source, [], hooks=hooks, packets=f.IS_IP)
        return Firewall(rules, self.span, (Binding(Place(self.node.name)),))


def define_middleboxes(names: Names, statements: list[Statement]) -> None:
    boxes: dict[str, _Box] = {}

    def add(_: Names, statement: Statement) -> None:
        is_tunnel = statement.kind == "tunnel"
        nodes = each(lambda word: node_of(names, word), statement.parts[1:3] if is_tunnel else statement.parts[:1])
        ends = [boxes.setdefault(node.name, _Box(node, statement.span)) for node in nodes]
        if is_tunnel:
            _tunnel(names, statement, *ends)
        else:
            _translation(names, statement, *ends)

    for statement in statements:
        names.attempt(add, statement)
    names.document.firewalls += [box.firewall() for box in boxes.values()]
    _claim_public_addresses(names, list(boxes.values()))


def _claim_public_addresses(names: Names, boxes: list[_Box]) -> None:
    """A node owns the addresses that it answers for, unless they hold some that are declared as another's."""
    nodes = names.document.topology.nodes
    declared = sorted((one.version, one.value, one.last) for node in nodes.values() for one in node.addresses)
    for box in boxes:
        claimed = list(box.node.addresses)
        for prefix in (prefix for public in box.public for prefix in as_prefixes(public)):
            start, end = (bisect_left(declared, (prefix.version, at)) for at in (prefix.value, prefix.last + 1))
            if all(last > prefix.last for _, _, last in declared[start:end]):
                claimed.append(prefix)
        nodes[box.node.name] = box.node._replace(addresses=tuple(dict.fromkeys(claimed)))
    names.owned, names.owned_by = None, {}
    names.addresses.forget_meanings()


def _end(names: Names, end: Tree) -> tuple[dict[int, Ranges], Ranges]:
    """The addresses and the ports, if any, on one side of a translation."""
    value, ports = end.children
    addresses = addresses_of(names, value)
    if addresses.masked:
        raise bad(first_word(value), "these addresses must be prefixes or ranges", "write 10.1.0.0/16")
    return addresses.ranges, numbers(f.DST_PORT, ports) if ports else ()


def _translation(names: Names, statement: Statement, box: _Box) -> None:
    """The first packet's `before` becomes `after`, and a reply's `after` becomes any of `before`."""
    word, first, second, only = statement.parts
    if box.node.kind == "host":
        raise bad(word, f"{box.node.name} is a host, and hosts do not forward", "make it a node with `define node`")
    (before, ports_before), (after, ports_after) = each(lambda end: _end(names, end), (first, second))
    versions = sorted(before.keys() & after.keys())
    if not versions:
        raise bad(first_word(second), "the two sides share no IP version", "translate within IPv4 or within IPv6")
    of_source = statement.kind == "source_nat"
    box.public.append(after if of_source else before)
    chosen = header_predicate(names, only) if only else TRUE
    name, span = f"{box.node.name}:{statement.span.line}", statement.span
    for version in versions:
        family = f.FAMILIES[version]
        sides = [(box.sources, family.src, f.SRC_PORT), (box.destinations, family.dst, f.DST_PORT)]
        (table, address, port), (back, back_address, back_port) = sides if of_source else sides[::-1]
        match = all_of(family.test, equals(f.REPLY, 0), _holds(address, before[version], port, ports_before), chosen)
        if of_source and not only and (inside := within(family.dst, before[version])) is not TRUE:
            match = all_of(match, negate(inside))
        table.rules.append(Rule(name, match, _rewrite(address, after[version], port, ports_after), span, fixed=True))
        seen = _holds(back_address, after[version], back_port, ports_after or ports_before)
        original_ports = (ports_before or ((0, port.top),)) if ports_after else ()
        restore = _rewrite(back_address, before[version], back_port, original_ports)
        back.rules.append(Rule(name, all_of(family.test, equals(f.REPLY, 1), seen), restore, span, fixed=True))


def _holds(address: Var, addresses: Ranges, port: Var, ports: Ranges) -> Formula:
    return all_of(within(address, addresses), all_of(f.HAS_PORTS, within(port, ports)) if ports else TRUE)


def _rewrite(address: Var, addresses: Ranges, port: Var, ports: Ranges) -> Program:
    def give(var: Var, ranges: Ranges) -> Set | Pick:
        return Set(var, ranges[0][0]) if ranges[0][0] == ranges[-1][1] else Pick(var, ranges)

    return (give(address, addresses), *([If(f.HAS_PORTS, (give(port, ports),))] if ports else ()), RETURN)


def _tunnel(names: Names, statement: Statement, entry: _Box, far_end: _Box) -> None:
    word, first, second, selector, mode = statement.parts
    names.tunnels.declare(word, "tunnel")
    if mode and mode.key not in ("esp", "ah"):
        raise bad(mode, f"{mode.name} is not a kind of tunnel", "write esp, which encrypts, or ah, which does not")
    if entry is far_end:
        raise bad(second, "the tunnel ends where it starts", "name two nodes")
    sources, targets = ({a.version: a.value for a in box.node.addresses[::-1]} for box in (entry, far_end))
    version = min(sources.keys() & targets.keys(), default=None)
    if version is None:
        lacking, node = (second, far_end.node) if sources else (first, entry.node)
        hint = f"give both ends an address of one IP version, as in `define {node.kind} {quoted(node.name)} 192.0.2.1;`"
        raise bad(lacking, f"{node.name} has no address for the tunnel", hint)
    family, protocol = f.FAMILIES[version], f.AH if mode and mode.key == "ah" else f.ESP
    outer = dict.fromkeys((f.SRC_IP, f.DST_IP, f.SRC_IP6, f.DST_IP6), 0)
    outer |= {family.src: sources[version], family.dst: targets[version], f.PROTOCOL: protocol}
    outer |= {f.ETH_TYPE: f.IPV4 if version == 4 else f.IPV6} | ({f.ENCRYPTED: 1} if protocol == f.ESP else {})
    overflow = End("loop", f"tunnel {word.name} would nest more than {_DEEPEST} tunnels")
    wrap = (If(equals(f.TUNNEL_DEPTH, _DEEPEST), (overflow,)), *_push(), *(Set(*item) for item in outer.items()))
    chosen = all_of(f.IS_IP, header_predicate(names, selector))
    entry.wrap.rules.append(Rule(word.name, chosen, wrap, statement.span, fixed=True))
    arrives = all_of(family.test, equals(family.dst, targets[version]), equals(f.PROTOCOL, protocol))
    arrives = all_of(arrives, between(f.TUNNEL_DEPTH, 1, _DEEPEST))
    rule = Rule(word.name, all_of(arrives, equals(family.src, sources[version])), (*_pop(), RETURN), statement.span)
    # A NAT on the way may have changed the outer source, so that is asked only to tell tunnels apart.
    far_end.unwrap.rules.insert(0, rule._replace(fixed=True))
    far_end.unwrap.rules.append(rule._replace(match=arrives, fixed=True))


def _push() -> Iterator[Copy | If]:
    for depth in reversed(range(_DEEPEST)):
        yield from map(Copy, _HEADERS[depth], _HEADERS[depth + 1])
        yield If(equals(f.TUNNEL_DEPTH, depth), (Set(f.TUNNEL_DEPTH, depth + 1),))


def _pop() -> Iterator[Copy | If | Set]:
    for depth in range(_DEEPEST):
        yield from map(Copy, _HEADERS[depth + 1], _HEADERS[depth])
        yield If(equals(f.TUNNEL_DEPTH, depth + 1), (Set(f.TUNNEL_DEPTH, depth),))
    yield from (Set(var, 0) for var in _HEADERS[-1])
