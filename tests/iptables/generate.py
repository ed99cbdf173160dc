"""Random rule sets that both iptables back ends load, about the packets of `random_packet`."""

from tests.netfilter.kernel import PORTS, random_address

IPSETS = """create nets hash:net
add nets 10.0.0.0/16
add nets 10.0.1.0/24 nomatch
add nets 10.0.1.2
create services hash:ip,port
add services 10.0.0.1,tcp:80
add services 10.0.2.2,udp:53
add services 172.16.1.1,icmp:echo-request
create ports bitmap:port range 0-2000
add ports 22
add ports 443-1000
create either list:set
add either nets
add either ports
"""


def _matches(rng, version, chain, protocol, sets):
    def no():
        return "! " * (rng.random() < 0.25)

    def address():
        masks = ("", "/31", "/24", "/23", "/8", "/255.0.0.255") if version == 4 else ("", "/126", "/48", "/16")
        return random_address(rng, version) + rng.choice(masks)

    def ports():
        low, high = sorted(rng.sample(PORTS, 2))
        return rng.choice((low, high, f"{low}:{high}"))

    def states(*more):
        return ",".join(rng.sample(("NEW", "INVALID", "UNTRACKED", "ESTABLISHED", *more), rng.randint(1, 2)))

    ttl = "ttl" if version == 4 else "hl"
    low = random_address(rng, version)
    choices = [
        f"{no()}-s {address()}",
        f"{no()}-d {address()}",
        f"-m iprange {no()}--{rng.choice(('src', 'dst'))}-range {low}-{low}9",
        f"-m state {no()}--state {states()}",
        f"-m conntrack {no()}--ctstate {states('DNAT')}",
        f"-m conntrack {no()}--ctorigdst {random_address(rng, version)}",
        f"-m mark {no()}--mark {rng.randrange(4)}{rng.choice(('', '/1', '/3'))}",
        f"-m connmark {no()}--mark {rng.randrange(4)}{rng.choice(('', '/2'))}",
        f"-m {ttl} --{ttl}-{rng.choice(('eq', 'lt', 'gt'))} {rng.choice((63, 64))}",
        f"-m dscp {no()}--dscp {rng.choice((0, 10, 46))}",
        f"-m length {no()}--length 0:{rng.choice((40, 60))}",
        f"-m addrtype {no()}--dst-type {'LOCAL' if chain == 'PREROUTING' else 'MULTICAST'}",
        '-m comment --comment "a -j DROP"',
    ]
    if chain not in ("POSTROUTING", "OUTPUT"):
        choices.append(f"{no()}-i {rng.choice(('eth0', 'eth1', 'eth+', 'eth', 'eth0+'))}")
    if chain not in ("PREROUTING", "INPUT"):
        choices.append(f"{no()}-o {rng.choice(('eth0', 'eth1', 'e+'))}")
    if sets:
        choices += [
            f"-m set {no()}--match-set {rng.choice(('nets', 'services', 'ports', 'either'))} {sides}"
            for sides in ("src", "dst,dst")
        ]
    if protocol in ("tcp", "udp"):
        listed = ",".join(map(str, rng.sample(PORTS, 2)))
        choices += 2 * [f"-m {protocol} {no()}--dport {ports()}", f"-m {protocol} {no()}--sport {ports()}"]
        choices.append(f"-m multiport {no()}--{rng.choice(('sports', 'dports', 'ports'))} {listed}")
        choices.append(f"-m conntrack {no()}--ctorigdstport {ports()}")
    if protocol == "tcp":
        choices.append(f"-m tcp {no()}{rng.choice(('--syn', '--tcp-flags ALL SYN', '--tcp-flags SYN,ACK ACK'))}")
    if protocol in ("icmp", "icmpv6"):
        choices += 3 * [
            f"-m {protocol.replace('v', '')} {no()}--{protocol}-type {rng.choice(('echo-request', 'echo-reply'))}"
        ]
    return list(dict.fromkeys(rng.sample(choices, rng.choice((1, 1, 2, 2, 3)))))


def _target(rng, version, table, chain, protocol):
    value, mask = rng.randrange(4), rng.randrange(4)
    if table == "nat":
        host = random_address(rng, version)[:-1] + "5"  # no probe has it, so the translation changes something
        if protocol in ("tcp", "udp") and rng.random() < 0.6:
            host = f"{host if version == 4 else f'[{host}]'}:{rng.choice(PORTS)}"
        source = f"SNAT --to-source {host}"
        outward = {"POSTROUTING": [source, "MASQUERADE"], "INPUT": [source]}
        return rng.choice([*outward.get(chain, [f"DNAT --to-destination {host}"] * 2), "RETURN"])
    marks = [f"MARK --set-xmark {value}/{mask}", f"MARK --{rng.choice(('set', 'or', 'and', 'xor'))}-mark {value}"]
    connmarks = [
        f"CONNMARK --set-mark {value}",
        "CONNMARK --save-mark",
        f"CONNMARK --restore-mark --nfmask {value} --ctmask {mask}",
    ]
    return rng.choice(
        {
            "raw": ["NOTRACK", "CT --notrack", "ACCEPT", "DROP", *marks],
            "mangle": [*marks, *marks, *connmarks, "ACCEPT", "RETURN", "DROP", "DSCP --set-dscp 10"],
            "filter": ["ACCEPT", "ACCEPT", "ACCEPT", "DROP", "DROP", "REJECT", "RETURN", "NFLOG", *marks],
        }[table]
    )


def random_rules(rng, version=4, sets=False, way="FORWARD"):
    """The text for iptables-restore. With `sets`, it uses those of `IPSETS`."""
    first, last = "OUTPUT" if way == "OUTPUT" else "PREROUTING", "INPUT" if way == "INPUT" else "POSTROUTING"
    layout = {
        "raw": {first: 2, "early": 2},
        "mangle": {first: 4, way: 2, last: 1, "marks": 3},
        "nat": {first: 3, last: 2},
        "filter": {way: 12, "a": 5, "b": 5, "c": 3},
    }
    lines = []
    for table, chains in layout.items():
        lines.append(f"*{table}")
        policy = rng.choice(("ACCEPT", "DROP")) if table == "filter" else "ACCEPT"
        lines += [f":{chain} {policy if chain.isupper() else '-'} [0:0]" for chain in chains]
        for index, (chain, count) in enumerate(chains.items()):
            later = [name for name in list(chains)[index + 1 :] if name.islower()]
            for _ in range(count):
                protocol = rng.choice(("", "", "tcp", "tcp", "udp", "icmp" if version == 4 else "icmpv6"))
                words = [f"-p {protocol}" if protocol else rng.choice(("", "", "", "! -p tcp"))]
                words += _matches(rng, version, chain, protocol, sets)
                if later and rng.random() < 0.3:
                    words.append(f"{rng.choice(('-j', '-j', '-g'))} {rng.choice(later)}")
                else:
                    words.append(f"-j {_target(rng, version, table, chain, protocol)}")
                lines.append(" ".join(["-A", chain, *filter(None, words)]))
        lines.append("COMMIT")
    return "\n".join(lines) + "\n"
