"""The biggest networks, with planted loops. `python -m benchmarks.scale stanford|hierarchy SIZE FOLDER` writes one."""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Iterable
from ipaddress import IPv4Address, IPv4Network, collapse_addresses
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks.harness import PPL_COMPILE, Case, public

PLANTED = 8
_FLOW = re.compile(r"nw_dst=(\S+) (actions=.*)")
_ROUTERS_PER_REGION, _REGIONS_PER_CORE = 20, 19


def grow_stanford(folder: Path, routes: int = 757_000) -> list[str]:
    """Adds prefixes that every switch treats like one that it has. Gives the destinations that loop."""
    original, rng = public("networks/stanford"), Random(1)
    shutil.copytree(original, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    tables = {
        file: {IPv4Network(prefix): actions for prefix, actions in _FLOW.findall(file.read_text())}
        for file in sorted(folder.glob("*.flows"))
    }
    looping = [IPv4Network(line) for line in (original / "looping.txt").read_text().split()]
    known = sorted({prefix for table in tables.values() for prefix in table if prefix.prefixlen})
    models = [prefix for prefix in known if not any(prefix.overlaps(loop) for loop in looping)]
    used = {prefix.network_address.packed[0] for prefix in known}
    octets = [octet for octet in range(20, 100) if octet not in used]
    count = (routes - sum(map(len, tables.values()))) // len(tables)
    added = _external_prefixes(rng, octets, count)
    planted = rng.sample(added, PLANTED)
    like = {prefix: looping[0] if prefix in planted else rng.choice(models) for prefix in added}
    for file, table in tables.items():
        actions = {model: _longest_match(table, model) for model in set(like.values())}
        lines = (f"priority={new[-2:]},ip,nw_dst={new} {actions[model]}\n" for new, model in like.items())
        file.write_text(file.read_text() + "".join(lines))
    return _collapsed([*map(str, looping), *planted])


def _longest_match(table: dict[IPv4Network, str], model: IPv4Network) -> str:
    wider = (IPv4Network((model.network_address, length), strict=False) for length in range(32, -1, -1))
    return next(table[prefix] for prefix in wider if prefix in table)


def _external_prefixes(rng: Random, octets: list[int], count: int) -> list[str]:
    """Disjoint and sorted, of lengths 22 to 24."""
    blocks = sorted(rng.sample(range(len(octets) << 14), count))
    return [
        f"{IPv4Address(octets[block >> 14] << 24 | block % 2**14 << 10)}/{rng.choice((22, 23, 24, 24))}"
        for block in blocks
    ]


class _Router(NamedTuple):
    uplinks: list[str]
    below: dict[str, str]
    """The port to each internal prefix that does not lie upwards."""


def hierarchy(folder: Path, devices: int = 4000, rules: int = 1500) -> list[str]:
    """Meshed cores with a border each, regional routers, and access routers with a host each.

    Each router has two uplinks and `rules` routes, mostly to outside prefixes. Gives the destinations that loop.
    """
    rng, routers, lines = Random(1), dict[str, _Router](), list[str]()
    cores = [f"core{n}" for n in range(max(2, devices // (1 + _REGIONS_PER_CORE * (1 + _ROUTERS_PER_REGION))))]
    regions = [f"region{n}" for n in range(max(2, (devices - len(cores)) // (1 + _ROUTERS_PER_REGION)))]

    def attach(name: str, parent: str, prefix: str) -> None:
        routers[name] = _Router(["up0", "up1"], {})
        routers[parent].below[prefix] = f"{name}-0"
        lines.extend(f"define link <{name}:up{n}, {parent}:{name}-{n}>;" for n in range(2))

    for index, core in enumerate(cores):
        routers[core] = _Router([], {f"10.{n}.0.0/16": cores[n % len(cores)] for n in range(len(regions))})
        lines += [f"define link <{core}:{other}, {other}:{core}>;" for other in cores[:index]]
    for index, region in enumerate(regions):
        attach(region, cores[index % len(cores)], f"10.{index}.0.0/16")
    access = [f"access{n}" for n in range(devices - len(routers))]
    for index, name in enumerate(access):
        position, region_number = divmod(index, len(regions))
        subnet = f"10.{region_number}.{position}.0/24"
        attach(name, regions[region_number], subnet)
        routers[name].below[subnet] = "lan"
        lines.append(f"define host h{index} {subnet} at {name}:lan;")

    outside = _external_prefixes(rng, [octet for octet in range(11, 224) if octet != 127], rules)
    border = {prefix: rng.choice(cores) for prefix in outside}
    wrong = dict(zip(rng.sample(access, PLANTED), rng.sample(outside, PLANTED), strict=True))
    for index, region in enumerate(regions):
        routers[region].below.update(
            {wrong[name]: f"{name}-0" for name in access[index :: len(regions)] if name in wrong}
        )
    for name, (uplinks, below) in routers.items():
        own = [f"blackhole 10.{name.removeprefix('region')}.0.0/16"] if name in regions else []
        own += [f"{prefix} dev {port}" for prefix, port in below.items()]
        own.append("default dev up0" if uplinks else "blackhole default")
        if uplinks:
            others = [prefix for prefix in outside if prefix not in below][: max(rules - len(own), 0)]
            ports = rng.choices(uplinks, k=len(others))
        else:
            others, ports = outside, ["border" if border[prefix] == name else border[prefix] for prefix in outside]
        own += [f"{prefix} dev {port} proto bgp metric 20" for prefix, port in zip(others, ports, strict=True)]
        (folder / f"{name}.routes").write_text("\n".join(own) + "\n")
        lines.append(f'define routes {name} from "{name}.routes";')
    (folder / "network.ppl").write_text("\n".join(lines) + "\n")
    return _collapsed(wrong.values())


def _collapsed(prefixes: Iterable[str]) -> list[str]:
    return [str(prefix) for prefix in collapse_addresses(map(IPv4Network, prefixes))]


def _case(name: str, target: float | None, write: Callable[[Path], list[str]], *options: str, query: str = "") -> Case:
    planted: list[str] = []

    def prepare(folder: Path) -> list[str]:
        planted[:] = write(folder)
        command = shlex.join([PPL_COMPILE, "check", "network.ppl", "--select", "loop", "--format", "json", *options])
        return ["sh", "-c", f"{command}; {shlex.quote(PPL_COMPILE)} query network.ppl {query}" if query else command]

    def verify(output: str) -> bool:
        report, end = json.JSONDecoder().raw_decode(output)
        found = _collapsed(prefix for finding in report["findings"] for prefix in finding["destinations"])
        return report["complete"] and found == planted and (not query or "access1" in output[end:])

    return Case(name, target, prepare, verify)


CASES = [
    _case("Stanford grown to 757,000 routes: load and loops", 10, grow_stanford),
    _case("4,000 devices, 6 million rules: load, loops and one query", 120, hierarchy, query="--from h0 --to h1"),
    _case("6 million rules: loops, --jobs 1", None, hierarchy),
    _case("6 million rules: loops, --jobs 2", None, hierarchy, "--jobs", "2"),
    _case("6 million rules: loops, --cluster local[2]", None, hierarchy, "--cluster", "local[2]"),
]

if __name__ == "__main__":
    kind, size, target_folder = sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])
    target_folder.mkdir(parents=True, exist_ok=True)
    generators: dict[str, Callable[[Path, int], list[str]]] = {"stanford": grow_stanford, "hierarchy": hierarchy}
    print(*generators[kind](target_folder, size), sep="\n")
