"""Matches that both tools have. One that is not modelled gets one text for both, so that `diff` can pair them."""

from collections.abc import Iterable

from ppl_compiler.model import fields as f
from ppl_compiler.model.values import parse_addresses
from ppl_compiler.readers.netfilter.conntrack import Side
from ppl_solvers.formula import FALSE, Formula, Maybe, all_of, any_of, equals, negate

SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
ADDRESS_TYPES = (
    "unspec", "unicast", "local", "broadcast", "anycast", "multicast", "blackhole", "unreachable", "prohibit", "throw",
    "nat", "xresolve",
)  # fmt: skip
NO_WAY_BACK = Maybe("failing the reverse-path check")


def limit(count: int, unit: str, burst: int = 5) -> Maybe:
    """Under `count` packets per unit of `SECONDS`. Negate it for `limit rate over`."""
    name = next(name for name, seconds in SECONDS.items() if count * seconds % SECONDS[unit] == 0)
    return Maybe(f"limit rate {count * SECONDS[name] // SECONDS[unit]}/{name} burst {burst}")


def connections(count: int) -> Maybe:
    """At most so many are open."""
    return Maybe(f"ct count {count}")


def key(field: str, free_bits: int = 0) -> str:
    """saddr, daddr, sport or dport, perhaps without its last bits."""
    return f"{field} less {free_bits} bits" if free_bits else field


def for_each(test: Maybe, keys: Iterable[str], table: str = "") -> Maybe:
    """A limit that is kept apart for each value of the keys, as by hashlimit, connlimit or a meter."""
    return Maybe(f"{test.text} for each {' and '.join(sorted(keys)) or 'packet'}{table and f' in {table}'}")


def packet_type(name: str) -> Formula:
    """How the frame was addressed: host (or unicast), broadcast, multicast or other."""
    return Maybe(f"meta pkttype {({'unicast': 'host', 'otherhost': 'other'}).get(name, name)}")


def owner(kind: str, who: str) -> Formula:
    """The sending socket's "uid" or "gid"."""
    return Maybe(f"meta sk{kind} {'0' if who == 'root' else who}")


def address_type(side: Side, name: str) -> Formula:
    """One of `ADDRESS_TYPES`. Multicast and 255.255.255.255 show in the address; the rest is a packet field."""

    def among(*prefixes: str) -> Formula:
        blocks = map(parse_addresses, prefixes)
        return any_of(*(block.as_source() if side == "src" else block.as_destination() for block in blocks))

    var = f.SRC_TYPE if side == "src" else f.DST_TYPE
    multicast, everyone = among("224.0.0.0/4", "ff00::/8"), among("255.255.255.255")
    if name == "multicast":
        return multicast
    plain = {"unicast": f.UNICAST, "local": f.LOCAL, "broadcast": f.BROADCAST}
    if name in plain:
        typed = equals(var, plain[name])
    else:
        typed = all_of(equals(var, f.OTHER_ADDRESS_TYPE), Maybe(f"fib {side[0]}addr type {name}"))
    return any_of(everyone if name == "broadcast" else FALSE, all_of(typed, negate(multicast), negate(everyone)))
