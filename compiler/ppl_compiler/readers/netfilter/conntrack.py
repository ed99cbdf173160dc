"""Connection tracking and NAT. A packet's `STATE` is the one that tracking gives it."""

from typing import Literal

from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import ACCEPT, Action, Choose, Copy, If, Pick, Program, Set
from ppl_compiler.model.tables import DNAT, REDIRECTED
from ppl_solvers.formula import TRUE, Formula, Maybe, Var, all_of, any_of, equals, negate, one_of, within
from ppl_solvers.ranges import Range

Side = Literal["src", "dst"]

STATES = {name: value for value, name in enumerate(f.FIELDS[f.STATE].labels)}
TRACKED = one_of(f.STATE, (f.NEW, f.ESTABLISHED, f.RELATED))
"""The packet has a connection. Without one, a match on a connection's mark or tuple fails, negated or not."""
NOTRACK: Program = (Set(f.STATE, f.UNTRACKED), Set(f.REPLY, 0))

TRANSLATED: dict[Side, Var] = {"src": Var("snat", 1), "dst": DNAT}
UNCHANGED = Var("dnat changed nothing", 1)
ANY_PORT: Range = 1, 65535
ORIGINAL = {
    var: Var(f"original_{var.name}", var.width)
    for var in (f.SRC_IP, f.DST_IP, f.SRC_IP6, f.DST_IP6, f.SRC_PORT, f.DST_PORT)
}
"""The header before NAT. Test these only through `original`."""
HISTORY_KNOWN = Var("history known", 1)
"""The packet opens its connection and the input shows the NAT rules, so all that happened to it is known."""


def original(test: Formula, text: str) -> Formula:
    """A test on `ORIGINAL` fields. `text` is nftables' spelling of it, such as "ct original proto-dst 8080"."""
    known = equals(HISTORY_KNOWN, 1)
    return any_of(all_of(known, test), all_of(negate(known), TRACKED, Maybe(text)))


def was_translated(side: Side) -> Formula:
    """`--ctstate DNAT` or `ct status dnat`, and the same for SNAT."""
    now, earlier = equals(TRANSLATED[side], 1), all_of(TRACKED, Maybe(f"ct status {side[0]}nat"))
    # A repeated opening packet is still NEW, and its connection already has the SNAT that comes after the filter.
    if side == "src":
        return any_of(now, earlier)
    return any_of(all_of(now, equals(UNCHANGED, 0)), all_of(equals(HISTORY_KNOWN, 0), earlier))


def noting_unchanged(program: Program) -> Program:
    """A DNAT to the destination that a packet already has gives its connection no DNAT status."""
    match program:
        case (*before, If(condition, then, otherwise)):
            return *before, If(condition, noting_unchanged(then), noting_unchanged(otherwise))
        case (*before, Choose(branches)):
            return *before, Choose(tuple(map(noting_unchanged, branches)))
        case (*before, Set(flag), _) if flag is DNAT:
            return If(all_of(*map(_keeps, before)), (Set(UNCHANGED, 1),)), *program
    return program


def _keeps(action: Action) -> Formula:
    match action:
        case If(condition, then, otherwise):
            return any_of(all_of(condition, *map(_keeps, then)), all_of(negate(condition), *map(_keeps, otherwise)))
        case Set(f.DST_IP | f.DST_IP6 | f.DST_PORT as field, value):
            return equals(field, value)
        case Pick(field, ranges):
            return all_of(within(field, ranges), Maybe("DNAT's choice of the destination that it already has"))
    return TRUE


def remember_original(read: set[Var], opens: Formula) -> Program:
    copies = tuple(Copy(var, copy) for var, copy in ORIGINAL.items() if copy in read)
    return (If(opens, (Set(HISTORY_KNOWN, 1), *copies)),) if HISTORY_KNOWN in read else ()


def translate(side: Side, version: int, addresses: Range | None, ports: Range | None = None) -> Program:
    """SNAT or DNAT, which also ends the chain. None keeps that part as it is."""
    family = f.FAMILIES[version]
    address, port = (family.src, f.SRC_PORT) if side == "src" else (family.dst, f.DST_PORT)
    return (*_write(address, addresses), *_write_port(port, ports), Set(TRANSLATED[side], 1), ACCEPT)


def masquerade(version: int | None, ports: Range | None = None) -> Program:
    """SNAT to the address of the outgoing interface, which the rules do not give. None is either IP version."""
    return (*_any_address("src", version), *translate("src", 4, None, ports))


def redirect(version: int | None, ports: Range | None = None) -> Program:
    """DNAT to an address of the firewall itself."""
    local = (Set(f.DST_TYPE, f.LOCAL), Set(REDIRECTED, 1))
    return (*_any_address("dst", version), *local, *translate("dst", 4, None, ports))


def _any_address(side: Side, version: int | None) -> Program:
    if version is None:
        return (If(f.IS_IPV4, _any_address(side, 4), _any_address(side, 6)),)
    var: Var = getattr(f.FAMILIES[version], side)
    return _write(var, (1, var.top))


def _write_port(var: Var, ports: Range | None) -> Program:
    return (If(f.HAS_PORTS, _write(var, ports)),) if ports else ()


def _write(var: Var, values: Range | None) -> Program:
    if values is None:
        return ()
    return (Set(var, values[0]) if values[0] == values[1] else Pick(var, (values,)),)
