"""Every answer about a network equals what walking every packet gives."""

from ipaddress import ip_address, ip_network
from itertools import pairwise
from random import Random

import pytest

import ppl_compiler
from ppl_compiler.model.packets import read_packet
from ppl_compiler.readers.ppl.reader import read_predicate
from ppl_solvers.formula import holds
from tests.network.world import HOSTS, PACKETS, Packet, altered, certain, is_genuine, random_world, walks

SEEDS = range(30)
CODES = ["loop", "finite-loop", "black-hole", "bypass"]


@pytest.fixture
def write(tmp_path):
    def write(world, name="network.ppl"):
        (tmp_path / name).write_text(world.text())
        return tmp_path / name

    return write


def engine_of(seed):
    return {0: "z3", 1: "sat", 2: "sat"}.get(seed % 10, "auto")


def cycle_of(names):
    period = next(n for n in range(1, len(names) + 1) if names[:n] * (len(names) // n) == names)
    return min(tuple(names[index:period] + names[:index]) for index in range(period))


def among(destinations):
    prefixes = [ip_network(prefix) for prefix in destinations]
    return {p.dst for p in PACKETS if any(ip_address(p.dst) in prefix for prefix in prefixes)}


def packet_of(fields):
    return Packet(fields["src_ip"], fields["dst_ip"], fields["dst_port"])


def satisfying(predicate):
    formula = read_predicate(predicate)
    return {p for p in PACKETS if holds(formula, read_packet({"src_ip": p.src, "dst_ip": p.dst, "dst_port": p.port}))}


def expected_faults(world):
    loops, holes, twice, bypassed = {}, {}, {}, set()
    for start, sent, tree in world.sent():
        ends = list(walks(tree))
        for walk in ends:
            names = [hop[0] for hop in walk.hops]
            if walk.outcome == "loop":
                loops.setdefault(cycle_of(names[walk.hops.index(walk.hops[-1]) : -1]), set()).add(sent.dst)
            if walk.outcome == "black-hole" and len(names) > 1:
                holes.setdefault(tuple(names[-2:]), set()).add(sent.dst)
            if not any(other.outcome == "loop" for other in ends):
                for name in {name for name in names if names.count(name) > 1}:
                    twice.setdefault(name, set()).add(sent.dst)
            if walk.outcome == "delivered" and is_genuine(start, sent):
                flows = [(sent.src, walk.packet.dst, port) for port in (walk.packet.port, "any")]
                bypassed.update([f"fw:{n}" for n, rule in enumerate(world.denied, 1) if rule in flows][:1])
    return loops, holes, twice, bypassed


@pytest.mark.parametrize("seed", SEEDS)
def test_loops_holes_and_bypasses(seed, write):
    world = random_world(seed)
    report = ppl_compiler.check(write(world), select=CODES, engine=engine_of(seed))
    assert report.complete
    loops, holes, twice, bypassed = {}, {}, {}, set()
    for finding in report.findings:
        witness, destinations = finding.witness, among(finding.details.get("destinations", ()))
        names = [hop.node for hop in witness.hops]
        replays = walks(world.tree(*world.entrances[witness.start], packet_of(witness.traffic)))
        assert names in [[hop[0] for hop in walk.hops] for walk in replays]
        match finding.code:
            case "loop":
                loops[cycle_of(finding.message.split(": ")[1].split(" -> ")[:-1])] = destinations
            case "black-hole":
                holes[tuple(names[-2:])] = destinations
            case "finite-loop":
                twice[finding.message.split(" pass ")[1].split()[0]] = destinations
            case "bypass":
                bypassed.add(finding.subjects[0].id)
    assert (loops, holes, twice, bypassed) == expected_faults(world)


def route_of(start, walk):
    return [start, *(hop[0] for hop in walk.hops), walk.end]


@pytest.mark.parametrize("seed", SEEDS)
def test_policies(seed, write):
    world, rng = random_world(seed), Random(seed)
    sent, expected, lines = list(world.sent()), set(), []
    for number, (source, target) in enumerate(pairwise("ABCACB")):
        port, via, kind = rng.choice([22, 80]), rng.choice(world.switches), rng.randrange(5)
        action, breaks = [
            ("permit", None),
            ("deny", lambda route: True),
            (f"waypoint({via})", lambda route, via=via: via not in route),
            (f"avoid({via})", lambda route, via=via: via in route),
            ("hopcount := 3", lambda route: len(route) > 4),
        ][kind]
        lines.append(
            f"p{number} ops {{<{source},*,{target}>}} {{protocol == tcp, dst_port == {port}}} {{*}} {{{action}}}"
        )
        codes = set()
        for start, packet, tree in sent:
            if (start, packet.port) != (source, port) or packet.dst == HOSTS[source]:
                continue
            if breaks and any(walk.end == target and breaks(route_of(start, walk)) for walk in walks(tree)):
                codes.add("policy-violation" if is_genuine(start, packet) else "spoofable-policy")
            own = (packet.src, packet.dst) == (HOSTS[source], HOSTS[target])
            if not breaks and own and not certain(tree, lambda walk, target=target: walk.end == target):
                codes.add("policy-violation")
        expected.update((code, f"p{number}") for code in sorted(codes)[:1])
    world.policies = "\n".join(lines)
    report = ppl_compiler.check(write(world), select=["policy-violation", "spoofable-policy"], engine=engine_of(seed))
    assert report.complete and not report.unchecked
    assert {(finding.code, finding.subjects[0].id) for finding in report.findings} == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_all_pairs_and_flows(seed, write):
    world = random_world(seed)
    path = write(world)
    delivered = [
        (start, packet, walk)
        for start, packet, tree in world.sent()
        for walk in walks(tree)
        if walk.outcome == "delivered" and is_genuine(start, packet)
    ]
    reaches = ppl_compiler.query(path, all_pairs=True).reaches
    pairs = {(start, walk.end) for start, _, walk in delivered if start != walk.end}
    assert {(start, end) for start, ends in reaches.items() for end in ends} == pairs
    for start, end in sorted(pairs)[seed % 2 :: 3]:
        answer = ppl_compiler.query(path, start=start, end=end, flows=["maximal", "atomic"][seed % 2])
        between = [(packet, walk) for origin, packet, walk in delivered if (origin, walk.end) == (start, end)]
        assert not answer.limits
        found = {(flow.path, packet) for flow in answer.flows for packet in satisfying(flow.sent)}
        assert found == {(tuple(hop[0] for hop in walk.hops), packet) for packet, walk in between}
        assert {p for flow in answer.flows for p in satisfying(flow.received)} == {walk.packet for _, walk in between}


@pytest.mark.parametrize("seed", SEEDS)
def test_diff(seed, write):
    old = random_world(seed)
    new = altered(old, seed)

    def deliveries(world):
        ends = [*HOSTS, "s0:9"]
        return {
            (start, packet, end): (
                {walk.packet for walk in walks(tree) if walk.end == end},
                certain(tree, lambda walk, end=end: walk.end == end),
            )
            for start, packet, tree in world.sent()
            for end in ends
        }

    before, after = deliveries(old), deliveries(new)
    expected = {key for key in before if before[key] != after[key]}
    found = set()
    for change in ppl_compiler.diff(write(old, "old.ppl"), write(new, "new.ppl")).changes:
        starts, end = change.where.split(" -> ")
        found |= {(start, packet, end) for start in starts.split(", ") for packet in satisfying(change.predicate)}
    assert found == expected


def random_ctl(rng, world, depth):
    """A formula as text, and as a function from the Kripke structure to the states where it holds."""
    if depth == 0:
        node, address = rng.choice([*world.switches, *HOSTS]), rng.choice(list(HOSTS.values()))
        text, test = rng.choice(
            [
                (f"at({node})", lambda s: s[0] == node),
                (f"dst_ip == {address}", lambda s: s[2].dst == address),
                ("delivered", lambda s: s[1] == "delivered"),
                ("dropped", lambda s: s[1] == "dropped"),
            ]
        )
        return text, lambda states: set(filter(test, states))
    (p, left), (q, right) = random_ctl(rng, world, depth - 1), random_ctl(rng, world, rng.randrange(depth))
    name = rng.choice(["!", "||", "&&", "EX", "AX", "EF", "AF", "EG", "AG", "EU", "AU"])

    def meaning(states):
        one, other = left(states), right(states)
        if name[0] not in "EA":
            return {"!": states.keys() - one, "||": one | other, "&&": one & other}[name]

        def ahead(labels):
            return {s for s in states if (any if name[0] == "E" else all)(t in labels for t in states[s])}

        if name[1] == "X":
            return ahead(one)
        step = {"F": lambda z: one | ahead(z), "G": lambda z: one & ahead(z), "U": lambda z: other | one & ahead(z)}
        labels = set(states) if name[1] == "G" else set()
        while step[name[1]](labels) != labels:
            labels = step[name[1]](labels)
        return labels

    forms = {"||": f"({p}) || ({q})", "&&": f"({p}) && ({q})", "EU": f"E[({p}) U ({q})]", "AU": f"A[({p}) U ({q})]"}
    return forms.get(name, f"{name} ({p})"), meaning


def kripke(world):
    def successors(node, port, packet):
        if isinstance(port, str):
            return [(node, port, packet)]
        if node in HOSTS:
            return [(*world.wires[node], packet)]
        found = []
        for copies in world.choices(node, port, packet) or [[]]:
            found += [] if copies else [(node, "dropped", rewritten(world, node, port, packet))]
            for out, copy in copies:
                far = world.wires.get((node, out), node)
                found.append((far, "delivered", copy) if isinstance(far, str) else (*far, copy))
        return found

    starts = [(start, 0, p) if start in HOSTS else ("s0", 9, p) for start, p, _ in world.sent()]
    states, pending = {}, list(starts)
    for state in pending:
        if state not in states:
            states[state] = successors(*state)
            pending += states[state]
    return starts, states


def rewritten(world, node, port, packet):
    fields = packet._asdict() | {"in_port": port}
    actions = next((flow.actions for flow in world.flows[node] if flow.match.items() <= fields.items()), [])
    return packet._replace(**{kind: value for kind, value in actions if kind in Packet._fields})


@pytest.mark.parametrize("seed", SEEDS)
def test_ctl(seed, write):
    world, rng = random_world(seed), Random(seed)
    starts, states = kripke(world)
    expected, lines = set(), []
    for number in range(8):
        text, meaning = random_ctl(rng, world, rng.randint(1, 3))
        start = rng.choice(starts)
        source = f"at({start[0]})" if start[0] in HOSTS else "at(s0:9)"
        lines.append(f"assert a{number} {source} && protocol == tcp && {one_packet(start[2])} -> ({text});")
        expected |= set() if start in meaning(states) else {f"a{number}"}
    world.policies = "\n".join(lines)
    report = ppl_compiler.check(write(world), select=["policy-violation"], engine=engine_of(seed))
    assert report.complete
    assert {finding.subjects[0].id for finding in report.findings} == expected


def one_packet(packet):
    return f"src_ip == {packet.src} && dst_ip == {packet.dst} && dst_port == {packet.port}"


def test_the_seeds_hold_every_kind_of_fault():
    faults = [expected_faults(random_world(seed)) for seed in SEEDS]
    assert all(sum(bool(kinds[index]) for kinds in faults) >= 5 for index in range(4))
