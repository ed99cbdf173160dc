"""The statements that change a packet: assignments and NAT."""

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Copy, If, Program, Set, unknown
from ppl_compiler.readers.netfilter import conntrack
from ppl_compiler.readers.netfilter.bits import clear_and_flip
from ppl_compiler.readers.nftables.matching import Key, key_of
from ppl_compiler.readers.nftables.selectors import NotModelled
from ppl_compiler.readers.nftables.syntax import Node, show
from ppl_solvers.formula import Var
from ppl_solvers.ranges import Range

_ADDRESS_KEYS = {4: ("field", "ip daddr"), 6: ("field", "ip6 daddr")}


def reads_packet(node: Node) -> bool:
    return type(node) is tuple and (node[0] == "field" or reads_packet(node[1]))


def assignment(target: Key, given: Node) -> Program:
    """Nothing where the target is not modelled, as every match on that is a `Maybe`."""
    var = target.selector.var
    if var is None:
        return ()
    try:
        program = _computed(var, key_of(given)) if reads_packet(given) else (Set(var, target.number(given)),)
    except NotModelled:
        return (unknown(f"{target.text} set {show(given)} is not modelled"),)
    return (If(conntrack.TRACKED, program),) if var == f.CT_MARK else program


def _computed(var: Var, key: Key) -> Program:
    source = key.selector.var
    if source is None or source.width != var.width or source in conntrack.ORIGINAL.values():
        raise NotModelled
    copy = (Copy(source, var),) if source != var else ()
    return copy + clear_and_flip(var, key.flip, var.top & ~key.mask)


def translation(word: str, version: int | None, address: Node, port: Node, flags: str) -> Program:
    """`word` is snat, dnat, masquerade or redirect. The address may be `address . port`, as in a map."""
    if address and address[0] == "concat":
        address, port = address[1], address[-1]
    try:
        ports = _values(("field", "th dport"), port)
        if not ports and "random" in flags and word in ("snat", "masquerade"):
            ports = conntrack.ANY_PORT
        if word in ("masquerade", "redirect"):
            return (conntrack.masquerade if word == "masquerade" else conntrack.redirect)(version, ports)
        addresses = _values(_ADDRESS_KEYS[version or 4], address)
    except NotModelled:
        return (unknown(f"{word} to {':'.join(show(part) for part in (address, port) if part)} is not modelled"),)
    return conntrack.translate("src" if word == "snat" else "dst", version or 4, addresses, ports)


def _values(field: Node, node: Node) -> Range | None:
    if node and (node[0] == "lookup" or reads_packet(node)):
        raise NotModelled
    return key_of(field).values(node) if node else None
