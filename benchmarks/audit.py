"""An audit of a fat tree of 20 switches and 16 hosts, and of one of 180 and 432, step by step."""

import json
import subprocess
from collections.abc import Callable
from itertools import product
from pathlib import Path

from benchmarks.harness import PPL_COMPILE, Case

STEPS = {
    "request": "request origin.ppl --key a.key --out request.json",
    "respond": "respond request.json tree.ppl --key b.key --trust a.pub --agreed dst_ip==10.0.0.0/8 --out reply.json",
    "verify": "verify reply.json origin.ppl --request request.json --trust b.pub",
}


def flows(name: str, outputs: dict[str, str]) -> str:
    """The longest prefix wins."""
    lines = (f"priority={net.partition('/')[2]},ip,nw_dst={net} actions={action}" for net, action in outputs.items())
    return "\n".join([f"define flows {name} {{", *lines, "};"])


def hosts(pods: int) -> list[tuple[int, ...]]:
    return list(product(range(pods), range(pods // 2), range(pods // 2)))


def fat_tree(pods: int) -> str:
    """It drops what is for the last host, which breaks one demand."""
    half, last = pods // 2, hosts(pods)[-1]
    lines = [flows(f"c{core}", {f"10.{pod}.0.0/16": str(pod + 1) for pod in range(pods)}) for core in range(half**2)]
    up = {"10.0.0.0/8": str(half + 1)}
    for pod, i in product(range(pods), range(half)):
        lines.append(flows(f"g{pod}_{i}", {f"10.{pod}.{j}.0/24": str(j + 1) for j in range(half)} | up))
        down = {f"10.{pod}.{i}.{j + 1}/32": "drop" if (pod, i, j) == last else str(j + 1) for j in range(half)}
        lines.append(flows(f"e{pod}_{i}", down | {f"10.{pod}.{i}.0/24": "drop"} | up))
    for pod, i, j in hosts(pods):
        lines.append(f"define link <e{pod}_{i}:{j + half + 1}, g{pod}_{j}:{i + 1}>;")
        lines.append(f"define link <g{pod}_{i}:{j + half + 1}, c{half * i + j}:{pod + 1}>;")
        lines.append(f"define host h{pod}_{i}{j} 10.{pod}.{i}.{j + 1} at e{pod}_{i}:{j + 1};")
    return "\n".join(lines)


def origin(pods: int) -> str:
    lines = ["define host A 192.0.2.1 at a1:1; define node e0_0; define link <a1:2, e0_0:99>;"]
    lines.append(flows("a1", {f"10.{pod}.{i}.0/24": "2" for pod, i, _ in hosts(pods)}))
    for number, (pod, i, j) in enumerate(reversed(hosts(pods))):
        lines.append(f"define host h{pod}_{i}{j} 10.{pod}.{i}.{j + 1};")
        lines.append(f"p{number} admin {{<A,*,h{pod}_{i}{j}>}} {{protocol == tcp}} {{*}} {{permit}};")
    return "\n".join(lines)


def step(name: str, pods: int) -> Callable[[Path], list[str]]:
    def prepare(folder: Path) -> list[str]:
        (folder / "tree.ppl").write_text(fat_tree(pods))
        (folder / "origin.ppl").write_text(origin(pods))
        for words in "keygen a", "keygen b", STEPS["request"], STEPS["respond"]:
            subprocess.run([PPL_COMPILE, "audit", *words.split()], cwd=folder, check=True, capture_output=True)
        return [PPL_COMPILE, "audit", *STEPS[name].split(), "--format", "json"]

    return prepare


def finds_the_broken_demand(output: str) -> bool:
    return [finding["subjects"][0]["id"] for finding in json.loads(output)["findings"]] == ["p0"]


ANSWERS: dict[str, Callable[[str], object]] = {
    "request": bool,
    "respond": lambda output: json.loads(output)["whole"],
    "verify": finds_the_broken_demand,
}
CASES = [
    Case(f"fat tree of {5 * pods**2 // 4} switches: {name}", target, step(name, pods), ANSWERS[name])
    for pods, target in ((4, 0.5), (12, 5))
    for name in STEPS
]
