"""Seeded small networks, and the least firewalls and rules for them by trying everything, packet by packet."""

from itertools import combinations, pairwise, product
from typing import NamedTuple

HOSTS = 0, 1, 2, 4
"""The last octets of their addresses."""
NAT_ADDRESS = 7
SERVICES = ("tcp", 79), ("tcp", 80), ("tcp", 81), ("udp", 80), ("gre", 0)
"""One packet of each kind that the requirements tell apart."""
TRAFFIC = {
    "*": SERVICES,
    "protocol == tcp": SERVICES[:3],
    "protocol == udp": SERVICES[3:4],
    "protocol == tcp, dst_port == 80": SERVICES[1:2],
    "protocol == tcp, dst_port >= 80": SERVICES[1:3],
}
_PREFIXES = [set(range(low, low + size)) for size in (1, 2, 4, 8) for low in range(0, 8, size)]
_SERVICE_TESTS = [SERVICES, SERVICES[3:4], SERVICES[4:], *(SERVICES[a:b] for a, b in combinations(range(4), 2))]


class Case(NamedTuple):
    links: list
    places: dict
    """Each with its default, if that is given."""
    nat: str | None
    """The node that translates host 0, which hangs on it."""
    requirements: list

    @property
    def text(self):
        lines = [f"define host h{host} 10.0.0.{host};" for host in HOSTS] + ["define node n0, n1, n2, n3;"]
        lines += [f"define link <{a}, {b}>;" for a, b in self.links]
        lines += [f"define checkpoint {n}{f' default {d}' if d else ''};" for n, d in self.places.items()]
        lines += [f"define nat {self.nat} source h0 to 10.0.0.{NAT_ADDRESS};"] if self.nat else []
        for number, (action, a, b, traffic) in enumerate(self.requirements):
            lines.append(f"p{number} me {{<h{a},*,h{b}>}} {{src_ip == h{a}}} {{{traffic}}} {{{action}}}")
        return "\n".join(lines) + "\n"


def random_case(rng):
    links = [(f"n{node}", f"n{rng.randrange(node)}") for node in range(1, 4)]
    if rng.random() < 0.4 and ("n3", "n0") not in links:
        links.append(("n3", "n0"))
    links += [(f"h{host}", f"n{rng.randrange(4) if host else 0}") for host in HOSTS]
    places = {f"n{node}": rng.choice((None, None, "allow", "deny")) for node in sorted(rng.sample(range(4), 3))}
    requirements = []
    for a, b in rng.sample([(a, b) for a in HOSTS for b in HOSTS if a != b], rng.randint(3, 5)):
        requirements.append((rng.choice(("deny", "deny", "permit", "reachable")), a, b, rng.choice(list(TRAFFIC))))
    if rng.random() < 0.4:
        requirements.append(
            ("deny" if requirements[0][0] != "deny" else "reachable", *requirements[0][1:3], "protocol == udp")
        )
    return Case(links, places, "n0" if rng.random() < 0.4 else None, requirements)


def _paths(case, path, end):
    if path[-1] == end:
        yield path
    elif len(path) == 1 or path[-1][0] == "n":
        for near, far in (*case.links, *(link[::-1] for link in case.links)):
            if near == path[-1] and far not in path:
                yield from _paths(case, (*path, far), end)


def _sightings(case, a, b, service):
    """For each path, what each node on it sees. A firewall at the NAT sees the source before it is translated."""
    for path in _paths(case, (f"h{a}",), f"h{b}"):
        source, seen = a, []
        for node, _ in pairwise(path[1:]):
            seen.append((node, (source, b, service)))
            source = NAT_ADDRESS if node == case.nat and source == 0 else source
        yield seen


def _behaviours(packets, default, most):
    """Each set of packets that some list drops, with the length of the shortest such list."""
    rules = {
        frozenset(p for p in packets if p[0] in sources and p[1] in destinations and p[2] in services)
        for sources, destinations, services in product(_PREFIXES, _PREFIXES, _SERVICE_TESTS)
    }
    found = {
        dropped: 0 for dropped, other in ((frozenset(), "deny"), (frozenset(packets), "allow")) if default != other
    }
    for length in range(1, most + 1):
        for dropped, rule in product([each for each, size in found.items() if size == length - 1], rules):
            found.setdefault(dropped | rule, length)
            found.setdefault(dropped - rule, length)
    return found


def optimum(case):
    """The fewest firewalls and then the fewest rules, or None."""
    asked = [
        (action, [list(_sightings(case, a, b, service)) for service in TRAFFIC[traffic]])
        for action, a, b, traffic in case.requirements
    ]
    seen = {
        action: {
            s
            for kind, packets in asked
            if (kind == "deny") == action
            for paths in packets
            for path in paths
            for s in path
        }
        for action in (True, False)
    }

    def met(dropped):
        for action, packets in asked:
            arrive = [any(all(p not in dropped.get(n, ()) for n, p in path) for path in paths) for paths in packets]
            if not {"deny": not any(arrive), "permit": all(arrive), "reachable": any(arrive)}[action]:
                return False
        return True

    def possible(nodes):
        sure = {s for s in seen[True] - seen[False] if s[0] in nodes}
        open_ = sorted(s for s in seen[True] & seen[False] if s[0] in nodes)
        for chosen in product((False, True), repeat=len(open_)):
            dropped = sure | {s for s, on in zip(open_, chosen, strict=True) if on}
            if met({node: {p for n, p in dropped if n == node} for node in nodes}):
                return True
        return False

    for count in range(len(case.places) + 1):
        if options := [nodes for nodes in combinations(case.places, count) if possible(nodes)]:
            for total, nodes in product(range(9), options):
                packets = {node: {p for n, p in seen[True] | seen[False] if n == node} for node in nodes}
                known = [_behaviours(packets[node], case.places[node], total) for node in nodes]
                for lengths in (each for each in product(range(total + 1), repeat=count) if sum(each) == total):
                    lists = [
                        [d for d, size in some.items() if size == n] for some, n in zip(known, lengths, strict=True)
                    ]
                    if any(met(dict(zip(nodes, chosen, strict=True))) for chosen in product(*lists)):
                        return count, total
    return None


def random_switches(rng):
    """PPL with hosts, bare switches and ports as ends, all kinds of restriction, and ranks that settle conflicts."""
    size = rng.randint(3, 6)
    lines = [
        f"define node {', '.join(f's{n}' for n in range(size))};",
        "define middlebox box;",
        "define link <s1, box>;",
    ]
    pairs = [(n, (n + 1) % size) for n in range(size)] + [rng.sample(range(size), 2) for _ in range(2)]
    lines += [f"define link <s{a}, s{b}>;" for a, b in pairs]
    hosts = rng.random() < 0.6
    lines += [f"define host h{n} 10.0.{n}.0/24 at s{n};" for n in range(size) if hosts]
    lines += [f"define policy_maker {', '.join(f'm{n}({n + 1})' for n in range(8))};"]
    lines += ["default deny;"] * (rng.random() < 0.3)
    tests = [
        *TRAFFIC,
        "dst_port != 80",
        "dst_port in 1000..2000",
        "protocol == icmp",
        "dscp == 46",
        "dst_ip == 10.0.1.0/25",
    ]
    for number in range(rng.randint(2, 8)):
        a, b, c = rng.sample(range(size), 3)
        end = "h" if hosts else "s"
        path = rng.choice((f"<{end}{a},*,{end}{b}>",) * 3 + (f"<{end}{a},*,s{c},*,{end}{b}>",))
        action = rng.choice(
            ("permit",) * 5 + ("deny", f"permit, avoid(s{c})", "permit, waypoint(box)", "hopcount := 3")
        )
        path = f"s{c}" if action == "deny" and rng.random() < 0.5 else path
        lines.append(f"p{number} m{number} {{{path}}} {{{rng.choice(tests)}}} {{*}} {{{action}}}")
    return "\n".join(lines) + "\n"
