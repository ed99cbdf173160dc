"""Sets of IP addresses, as written or as named."""

import re
from collections.abc import Callable, Iterable

from ppl_compiler.model.source import BadInput
from ppl_compiler.model.values import ADDRESS_BITS, parse_addresses
from ppl_compiler.model.vocabulary import quoted
from ppl_compiler.readers.ppl.names import AddressSet, Names, converted, each
from ppl_compiler.readers.ppl.syntax import Tree, Word, bad
from ppl_solvers.ranges import merge

_LOOKS_LIKE_ADDRESS = re.compile(r"[\d*]+(?:\.[\d*]*)+(?:/.*)?|[^\"]*:.*")


def union(sets: Iterable[AddressSet]) -> AddressSet:
    sets = list(sets)
    ranges = {version: merge(r for one in sets for r in one.ranges.get(version, ())) for version in ADDRESS_BITS}
    masked = frozenset(addresses for one in sets for addresses in one.masked)
    return AddressSet({version: found for version, found in ranges.items() if found}, masked)


def literal(word: Word) -> AddressSet:
    addresses = converted(word, parse_addresses)
    free = addresses.last - addresses.value
    if free & (free + 1):
        return AddressSet({}, frozenset((addresses,)))
    return AddressSet({addresses.version: ((addresses.value, addresses.last),)})


def literal_addresses(value: Tree | Word, one: Callable[[Word], AddressSet] = literal) -> AddressSet:
    """An address, range or set. `one` gives the meaning of a single word."""
    if isinstance(value, Word):
        return one(value)
    if value.data != "range":
        return union(each(lambda member: literal_addresses(member, one), value.children))
    first, last = each(lambda word: converted(word, parse_addresses), value.children)
    if first.version != last.version or first.value > last.last:
        raise bad(value.children[0], "this range is empty", "write two addresses of one IP version, the lower first")
    return AddressSet({first.version: ((first.value, last.last),)})


def addresses_of(names: Names, value: Tree | Word) -> AddressSet:
    """The same, where a word may also name an address set, a host or a zone."""

    def one(word: Word) -> AddressSet:
        if word in names.addresses:
            return names.addresses.resolve(word, lambda declared: addresses_of(names, declared.body))
        if word in names.places:
            return _owned(names, word)
        if not _LOOKS_LIKE_ADDRESS.fullmatch(word.text):
            names.addresses.find(word, [declared.name for declared in names.places.declared.values()])
        return literal(word)

    return literal_addresses(value, one)


def _owned(names: Names, word: Word) -> AddressSet:
    """An address belongs to the host with the longest prefix."""
    from ppl_compiler.readers.ppl.network import nodes_of

    topology, members = names.document.topology, nodes_of(names, word).names
    if word.key in names.owned_by:
        return names.owned_by[word.key]
    if names.owned is None:
        names.owned = topology.owned_addresses()
    lacking = sorted(name for name in members if name not in names.owned)
    hosts = [name for name in lacking if topology.is_host(name)]
    if hosts or len(lacking) == len(members):
        if names.problems:
            raise BadInput  # its addresses may be what was wrong
        name = (hosts or lacking or [word.name])[0]
        kind = topology.nodes[name].kind if name in topology.nodes else "host"
        raise bad(word, f"{name} has no address", f"give it one, as in `define {kind} {quoted(name)} 10.0.0.1;`")
    names.owned_by[word.key] = union(AddressSet(names.owned[name]) for name in members if name in names.owned)
    return names.owned_by[word.key]
