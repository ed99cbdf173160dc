"""Seeded networks of routers and switches with backups, and a simulator that shares no code with the product."""

from itertools import combinations, pairwise
from random import Random

HOSTS = 3
ELSEWHERE = HOSTS  # a destination that no host owns


class Sample:
    """Host i hangs on node i by link i, at port 99. Port n + 1 of a node leads to node n."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.size = random.randint(4, 6)
        pairs = {tuple(sorted(pair)) for pair in pairwise([*range(self.size), 0])}
        pairs |= set(random.sample(list(combinations(range(self.size), 2)), 4))
        self.links = [(host, f"h{host}") for host in range(HOSTS)] + sorted(pairs)
        self.near = {n: [a + b - n for a, b in sorted(pairs) if n in (a, b)] for n in range(self.size)}
        self.routers = {node for node in self.near if random.random() < (0, 0.5, 1)[seed % 3]}
        self.tables = {(node, to): self._ways(node, to) for node in self.near for to in range(HOSTS)}
        self.default = {node: random.choice(self.near[node]) for node in sorted(self.routers) if random.random() < 0.3}
        self.demands = random.sample([(a, b) for a in range(HOSTS) for b in range(HOSTS) if a != b], 3)
        self.filtering = {node for node in self.near if node >= HOSTS} - self.routers
        self.avoided = random.randrange(HOSTS, self.size)

    def _ways(self, node, to):
        """In order: a router's sets of next hops, or a switch's watched neighbour and next hop."""
        if node == to:
            return []
        random, distance = self.random, self._distances(to)
        near = sorted(self.near[node], key=lambda other: distance[other] + random.random() * 1.3)
        near = near[: random.randint(2, 4)]
        if node in self.routers:
            return [near[:2], *([hop] for hop in near[2:])] if random.random() < 0.2 else [[hop] for hop in near]
        return [(hop, hop if random.random() < 0.85 else near[0]) for hop in near]

    def _distances(self, to):
        distance, queue = {to: 0}, [to]
        for node in queue:
            queue += (fresh := [other for other in self.near[node] if other not in distance])
            distance |= dict.fromkeys(fresh, distance[node] + 1)
        return distance

    def text(self):
        lines = [f"define host h{host} 10.{host}.0.0/16;" for host in range(HOSTS)]
        for index, (a, b) in enumerate(self.links):
            ends = f"n{a}:99, {b}" if index < HOSTS else f"n{a}:{b + 1}, n{b}:{a + 1}"
            lines.append(f"define link l{index} <{ends}>;")
        for node in self.near:
            kind, entries = ("routes", self._routes) if node in self.routers else ("flows", self._flows)
            lines += [f"define {kind} n{node} {{", *entries(node), "}"]
        lines += "define firewall site {", "tcp any any 10.1.0.0/16 23 deny", "any any any any any accept", "}"
        for a, b in self.demands:
            between = f"{{<n{a},*,n{b}>}} {{src_ip in h{a}, dst_ip in h{b}, tcp_src == 1024, tcp_dst == 80}} {{*}}"
            lines.append(f"hosts{a}{b} ops {{<h{a},*,h{b}>}} {{tcp_dst == 80}} {{*}} {{permit}}")
            lines += f"go{a}{b} ops {between} {{permit}}", f"back{a}{b} ops {between} {{permit, replies}}"
            lines.append(f"avoid{a}{b} ops {{<h{a},*,h{b}>}} {{tcp_dst == 22}} {{*}} {{avoid(n{self.avoided})}}")
        return "\n".join(lines) + "\n"

    def _routes(self, node):
        if node < HOSTS:
            yield f"10.{node}.0.0/16 dev 99"
        if node in self.default:
            yield f"default dev {self.default[node] + 1}"
        for to in range(HOSTS):
            for metric, hops in enumerate(self.tables[node, to]):
                ways = " ".join(f"{'nexthop ' * (len(hops) > 1)}dev {hop + 1}" for hop in hops)
                yield f"10.{to}.0.0/16 metric {metric} {ways}"

    def _flows(self, node):
        if node in self.filtering:
            yield "priority=40000,tcp,tp_dst=23 actions=drop"
        for to in range(HOSTS):
            buckets = (f"bucket=watch_port:{w + 1},actions=output:{hop + 1}" for w, hop in self.tables[node, to])
            if node != to:
                yield f"group_id={to + 1},type=ff,{','.join(buckets)}"
            yield f"ip,nw_dst=10.{to}.0.0/16 actions={'output:99' if node == to else f'group:{to + 1}'}"

    def failure_sets(self, of, most):
        parts = [f"l{i}" for i in range(len(self.links))] if of == "links" else [f"n{node}" for node in self.near]
        return [frozenset(some) for size in range(most + 1) for some in combinations(parts, size)]

    def _up(self, node, other, failed):
        link = self.links.index((node, other) if isinstance(other, str) else tuple(sorted((node, other))))
        return failed.isdisjoint({f"l{link}", f"n{node}", f"n{other}"})

    def _next_hops(self, node, came_from, to, failed):
        if node == to != ELSEWHERE and self._up(node, f"h{to}", failed):
            return ["delivered"]
        ways = self.tables.get((node, to), [])
        if node in self.routers:
            for hops in [*ways, [self.default[node]] if node in self.default else []]:
                if alive := [hop for hop in hops if self._up(node, hop, failed)]:
                    return alive
            return ["lost"]
        hop = next((hop for watched, hop in ways if self._up(node, watched, failed)), None)
        return [hop if hop is not None and hop != came_from and self._up(node, hop, failed) else "lost"]

    def fates(self, start, to, failed, from_host=True):
        """For each choice of the routers: the outcome, and the nodes passed or, for a loop, its cycle."""
        if f"n{start}" in failed or (from_host and not self._up(start, f"h{start}", failed)):
            yield "lost", []
            return
        pending = [[(None, start)]]
        while pending:
            path = pending.pop()
            came_from, node = path[-1]
            for hop in self._next_hops(node, came_from, to, failed):
                if isinstance(hop, str):
                    yield hop, [node for _, node in path]
                elif (node, hop) in path:
                    yield "loop", path[path.index((node, hop)) :]
                else:
                    pending.append([*path, (node, hop)])

    def faults(self, failed):
        """Each fault, with its packets. A loop goes by its cycle, a bypass by its rule, the rest by policy."""
        faults = {}
        starts = [(host, True) for host in range(HOSTS)] + [(router, False) for router in self.routers]
        for start, from_host in starts:
            for to in range(ELSEWHERE + 1):
                for outcome, path in (
                    self.fates(start, to, failed, from_host) if (start, from_host) != (to, True) else ()
                ):
                    if outcome == "delivered" and to == 1 and self.filtering.isdisjoint(path):
                        faults.setdefault("site:1", set()).add(("telnet", start, from_host))
                    if outcome == "loop":
                        cycle = frozenset((f"n{a}", f"n{b}") for a, b in path)
                        faults.setdefault(cycle, set()).add((start, from_host, to))
        for a, b in self.demands:
            there = list(self.fates(a, b, failed))
            lost = any(outcome != "delivered" for outcome, _ in there)
            unanswered = all(outcome != "delivered" for outcome, _ in self.fates(b, a, failed))
            strays = any(outcome == "delivered" and self.avoided in path for outcome, path in there)
            broken = {f"hosts{a}{b}": lost, f"avoid{a}{b}": strays}
            if failed.isdisjoint({f"n{a}", f"n{b}", *(f"l{host}" for host in range(HOSTS))}):
                broken |= {f"go{a}{b}": lost, f"back{a}{b}": lost or unanswered}
            faults |= {policy: {policy} for policy, is_broken in broken.items() if is_broken}
        return faults

    def opened(self, of, most):
        """For each fault that packets get which were free of it, all the smallest sets of failures that open it."""
        old = set().union(*self.faults(frozenset()).values())
        opened = {}
        for failed in self.failure_sets(of, most):
            for fault, packets in self.faults(failed).items():
                if packets - old and len(opened.setdefault(fault, [failed])[0]) == len(failed):
                    opened[fault].append(failed)
        return opened
