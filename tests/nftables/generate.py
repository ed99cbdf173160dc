"""Random rule sets over the few addresses and ports that the kernel's probes use, so that rules overlap."""

from tests.netfilter.kernel import PORTS, random_address

FLAGS = (
    "syn", "syn,rst", "== syn", "!= syn", "& (syn|ack) == syn", "& (syn|ack) != 0", "syn / fin,syn,rst,ack",
    "!= syn / syn,ack", "! ack,rst", "{ syn, ack }", "& (syn|ack) syn", "& (fin|syn|rst|ack) < fin", "& ack != ack",
)  # fmt: skip
ANY_FAMILY = (
    "ct state new", "ct state invalid,untracked", "ct state != new", "ct state { new, untracked }",
    "ct state != new,invalid", "ct state ! new,untracked", "ct state & (new|related) != 0", "ct direction original",
    "mark 1", "mark != 0", "mark & 6 == 2", "mark | 1 == 3", "mark ^ 1 > 1", "mark and 3 { 1, 2 }", "ct mark 0",
    "ct mark != 1", "iif eth0", 'oifname != "eth0"', 'iifname "eth*"', 'oifname { "eth1", "ppp0" }',
    "meta l4proto != tcp", "meta length > 55", "ether saddr 02:00:00:00:00:02", "meta nfproto ipv4",
)  # fmt: skip
EFFECTS = (
    "counter", "mark set 1", "mark set mark or 2", "mark set mark xor 5", "mark set mark and 0xfffffffe",
    "ct mark set 1", "ct mark set mark", "mark set ct mark", "mark set iifname map { eth0 : 2 }",
)  # fmt: skip


def _some(rng, make):
    return "{ " + ", ".join(dict.fromkeys(make() for _ in range(rng.randint(1, 3)))) + " }"


def _matches(rng, version, family):
    ip = "ip" if version == 4 else "ip6"
    protocol = rng.choice(("tcp", "tcp", "udp", "icmp", "th"))

    def address():
        return random_address(rng, version)

    def port():
        return str(rng.choice(PORTS))

    def sign():
        return rng.choice(("", "", "!= "))

    network = [
        lambda: (
            f"{ip} {rng.choice('sd')}addr {sign()}{address()}/{rng.choice((16, 24, 31) if version == 4 else (32, 48))}"
        ),
        lambda: f"{ip} {rng.choice('sd')}addr {sign()}{_some(rng, address)}",
        lambda: f"{ip} saddr {sign()}{'-'.join(sorted({address(), address()}))}",
        lambda: f"{ip} daddr {sign()}@hosts{version}",
        lambda: f"{ip} saddr & {'255.0.0.1 == 10.0.0.1' if version == 4 else '::1 == ::1'}",
        lambda: f"{ip} {'ttl' if version == 4 else 'hoplimit'} {rng.choice(('<', '>=', '=='))} 63",
        lambda: f"{ip} dscp {sign()}{rng.choice(('af11', 'ef', 'cs0'))}",
        lambda: f"{ip} length > {rng.choice((20, 40))}",
    ]
    transport = [
        lambda: (
            f"{protocol} {rng.choice('sdd')}port {sign()}{rng.choice((port(), '53-443', _some(rng, port), '@ports'))}"
        ),
        lambda: f"{protocol} dport {rng.choice(('<', '<=', '>', '>='))} {port()}",
        lambda: f"{ip} saddr . {protocol} dport {sign()}{_some(rng, lambda: f'{address()} . {port()}')}",
    ]
    if protocol == "tcp":
        transport += [lambda: f"tcp flags {rng.choice(FLAGS)}"] * 2
    if protocol == "icmp":
        transport = [
            lambda: f"{'icmp' if version == 4 else 'icmpv6'} type {sign()}echo-{rng.choice(('request', 'reply'))}"
        ]
    chosen = [rng.choice(network)() for _ in range(rng.choice((0, 1, 1)))]
    if rng.random() < 0.6:
        chosen.append(("meta l4proto { tcp, udp } " if protocol == "th" else "") + rng.choice(transport)())
    if rng.random() < 0.4 or not chosen:
        chosen.append(rng.choice(ANY_FAMILY if family == "inet" and version == 4 else ANY_FAMILY[:-1]))
    if rng.random() < 0.25:
        chosen.append(rng.choice(EFFECTS))
    rng.shuffle(chosen)
    return " ".join(chosen)


def _rules(rng, family, targets, most):
    def verdict():
        calls = [f"{word} {name}" for name in targets for word in ("jump", "goto")]
        return rng.choice(("accept", "accept", "drop", "drop", "return", "continue", *calls))

    for _ in range(rng.randint(2, most)):
        version = {"ip": 4, "ip6": 6}.get(family) or rng.choice((4, 6))
        keys, key = rng.choice(((("eth0", "eth1"), "iifname"), (("new", "invalid"), "ct state"), ("012", "mark")))
        chosen = rng.sample(keys, rng.randint(1, 2))
        vmap = f"{key} vmap {{ {', '.join(f'{value} : {verdict()}' for value in chosen)} }}"
        yield f"{_matches(rng, version, family)} {rng.choice((verdict(), verdict(), verdict(), vmap, 'counter'))}"


def _table(rng, family, name, hooks):
    lines = [f"table {family} {name} {{", "set ports { type inet_service; flags interval; elements = { 22, 80-443 } }"]
    for version in (4, 6):
        hosts = _some(rng, lambda version=version: random_address(rng, version))
        lines.append(f"set hosts{version} {{ type ipv{version}_addr; elements = {hosts} }}")
    users = [f"{name}_{letter}" for letter in "abc"]
    for index, user in enumerate(users):
        lines += [f"chain {user} {{", *_rules(rng, family, users[index + 1 :], 6), "}"]
    for index, hook in enumerate((hooks[1], rng.choice(hooks))):
        policy = rng.choice(("accept", "accept", "accept", "accept", "drop"))
        priority = rng.choice((-150, -10, 10)) + index + 2 * int(name[1:])
        head = f"type filter hook {hook} priority {priority}; policy {policy};"
        lines += [f"chain {name}_{hook}{index} {{", head, *_rules(rng, family, users, 7), "}"]
    return [*lines, "}"]


def random_rules(rng, way="FORWARD"):
    hooks = "output" if way == "OUTPUT" else "prerouting", way.lower(), "input" if way == "INPUT" else "postrouting"
    lines = ["flush ruleset", *_table(rng, "inet", "t0", hooks)]
    if rng.random() < 0.5:
        lines += _table(rng, rng.choice(("ip", "ip6")), "t1", hooks)
    target = random_address(rng)
    translations = (
        f"tcp dport {rng.choice(PORTS)} dnat ip to {target}:80",
        f"udp dport 53 dnat ip6 to [{random_address(rng, 6)}]:1000",
        f"dnat ip to tcp dport map {{ 22 : {target} . 443, 8080 : {random_address(rng)} . 22 }}",
    )
    lines += [
        "table inet nat {",
        f"chain raw {{ type filter hook {hooks[0]} priority raw\nudp sport {rng.choice(PORTS)} notrack\n}}",
        f"chain in {{ type nat hook {hooks[0]} priority -100",
        *rng.sample(translations, rng.randint(0, 2)),
        "}",
        f"chain out {{ type nat hook {hooks[2]} priority 100\nip saddr {target} snat ip to 192.0.2.1\n}}",
        "}",
    ]
    return "\n".join(lines) + "\n"
