"""Flow tables, routing tables and firewalls, inline or from files."""

from ppl_compiler.model.document import Binding, Checkpoint, Firewall
from ppl_compiler.model.source import BadInput, Source, did_you_mean
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.readers import FIREWALL_FORMATS, FLOW_FORMATS, ROUTE_FORMATS, Context, detect, read_rules
from ppl_compiler.readers.ppl.joining import read_joined
from ppl_compiler.readers.ppl.names import Names, each
from ppl_compiler.readers.ppl.network import node_of, note_port, place_of
from ppl_compiler.readers.ppl.syntax import Statement, Tree, Word, bad, inline_source


def _sources(names: Names, table: Tree | Word) -> list[Source]:
    return [inline_source(table)] if isinstance(table, Word) else each(names.file, table.children)


def define_forwarding(names: Names, statement: Statement, context: Context) -> None:
    word, table, *switch = statement.parts
    node, forwarding = node_of(names, word), names.document.forwarding
    if node.kind == "host":
        raise bad(word, f"{node.name} is a host, and hosts do not forward", "make it a node with `define node`")
    if node.name in forwarding:
        raise bad(word, f"{node.name} already has {forwarding[node.name].kind}", 'join files with from "a", "b"')
    context = context._replace(name=node.name, switch=switch[0].name if any(switch) else node.name)

    def read(source: Source) -> RuleSet:
        among = FLOW_FORMATS if statement.kind == "flows" else ROUTE_FORMATS
        return read_rules(source, [(len(among) > 1 and detect(source, among)) or among[0]], context)

    try:
        forwarding[node.name] = read_joined(_sources(names, table), read)
    except BadInput:
        names.lost_ports.add(node.name)
        raise
    _note_ports(names, node.name, forwarding[node.name])


def _note_ports(names: Names, node: str, rules: RuleSet) -> None:
    for port in (*rules.ports, *rules.addresses):
        note_port(names, node, port)


def read_firewall(names: Names, statement: Statement, context: Context) -> Firewall:
    """The firewall without its bindings, whose ports can be told only once all tables are read."""
    word, table, chain, bindings = statement.parts
    nodes = [binding.children[0].split_port()[0] for binding in bindings.children] if bindings else []
    nodes = [names.places.declared[node.key].name for node in nodes if node in names.places]
    try:
        names.firewalls.declare(word, "firewall")
        source, *ipsets = _sources(names, table)
        for ipset, named in zip(ipsets, table.children[1:] if ipsets else (), strict=True):
            if not any(line.lstrip().startswith(("create ", "add ", "Name:")) for line in ipset.lines):
                raise bad(named, f"{named.name} holds no ipsets", "give each rule file a `define firewall` of its own")
        rules = read_rules(source, FIREWALL_FORMATS, Context(word.name, (*context.ipsets, *ipsets)))
    except BadInput:
        names.lost_ports.update(nodes)
        raise
    for node in nodes:
        _note_ports(names, node, rules)
    return Firewall(rules, statement.span, chain=_chain(rules, chain) if chain else None)


def _chain(rules: RuleSet, word: Word) -> str:
    entries = list(rules.entries)
    for entry in sorted(entries, key=lambda entry: entry != word.name):
        if entry.lower() == word.key:
            return entry
    hint = did_you_mean(word.name, entries) or f"it has {', '.join(entries) or 'none'}"
    raise bad(word, f"{rules.name} has no chain or list {word.name} that packets can start in", hint)


def bind_firewall(names: Names, statement: Statement, firewall: Firewall | None) -> None:
    def binding(tree: Tree) -> Binding:
        word, direction = tree.children
        place = place_of(names, word)
        if direction is None:
            return Binding(place)
        if place.port is None:
            raise bad(word, "a direction needs a port", f"write {word.text}:PORT, or leave the direction out")
        return Binding(place, direction.children[0].key)

    bindings = each(binding, statement.parts[-1].children) if statement.parts[-1] else []
    if firewall:
        names.document.firewalls.append(firewall._replace(bindings=tuple(dict.fromkeys(bindings))))


def define_checkpoints(names: Names, statement: Statement) -> None:
    words, required, default = statement.parts
    if default and default.key not in ("allow", "deny"):
        raise bad(default, f"{default.name} is not a firewall's default", "write allow or deny")

    def add(word: Word) -> None:
        node, checkpoints = node_of(names, word), names.document.checkpoints
        if node.kind == "host":
            raise bad(word, f"{node.name} is a host, and hosts do not forward", "name a node on the way to it")
        if node.name in checkpoints:
            raise bad(word, f"{node.name} is already a checkpoint, at {checkpoints[node.name].span}", "keep one")
        checkpoints[node.name] = Checkpoint(statement.span, bool(required), default and default.key == "allow")

    each(add, words.children)
