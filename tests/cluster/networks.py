"""Seeded networks whose entries, rewrites and faults lie across shards."""

import io
from contextlib import redirect_stdout
from random import Random

from ppl_compiler import cli

POLICIES = """
define firewall campus {{
tcp any any 10.{}.0.0/16 22 deny
udp 10.1.0.0/16 any any any deny
udp 10.1.1.0/24 any any any deny
default accept
}};
quiet ops {{<h0, *, h2>}} {{protocol == tcp}} {{*}} {{deny}}
closed ops {{<h1, *, n3>}} {{protocol == udp}} {{*}} {{deny}}
web ops {{<h2, *, h0>, <h2, *, h1>}} {{protocol == tcp}} {{*}} {{permit}}
assert ends at(h0) && protocol == tcp -> AF (delivered || dropped);
"""


def rewriting_network(folder, seed):
    """A ring of routers and switches. Each table has few kinds of entry, so that a shard leaves most out."""
    rng, size = Random(seed), 4
    lines = [f"define link <n{n}:1, n{(n + 1) % size}:2>;" for n in range(size)]
    lines += [f"define host h{n} 10.{3 * n + 1}.1.0/24 at n{n}:3;" for n in range(3)]
    for n in range(size):
        ports = [1, 2, 3 if n < 3 else 9, 9]
        prefixes = [f"10.{a}.0.0/16" for a in range(9)] + [f"10.{a}.{b}.0/24" for a in range(9) for b in range(3)]
        prefixes = [*rng.sample(prefixes, 24), *["0.0.0.0/0"] * rng.randint(0, 1)]
        if n and rng.random() < 0.5:
            kind, entries = "routes", [f"{prefix} dev {rng.choice(ports)}" for prefix in prefixes]
            entries += [f"2001:db8:{a}::/48 dev {rng.choice(ports)}" for a in range(seed % 3)]
        else:
            kind, entries = "flows", []
            for prefix in prefixes:
                rewrite = f"mod_nw_dst:10.{rng.randrange(9)}.1.7," * (rng.random() < 0.08)
                action = "controller" if seed % 4 == 3 and rng.random() < 0.1 else f"output:{rng.choice(ports)}"
                entries.append(f"priority={prefix.partition('/')[2]},ip,nw_dst={prefix} actions={rewrite}{action}")
        (folder / f"n{n}.{kind}").write_text("\n".join(entries) + "\n")
        lines += [f'define {kind} n{n} from "n{n}.{kind}";', f"define ports n{n} {{1, 2, {'3, ' * (n < 3)}9}};"]
    (folder / "network.ppl").write_text("\n".join(lines) + POLICIES.format(rng.randrange(9)))
    return folder / "network.ppl"


def output(*arguments):
    """The exit code, and all that is printed."""
    with redirect_stdout(io.StringIO()) as printed:
        return cli.run([str(argument) for argument in arguments]), printed.getvalue()
