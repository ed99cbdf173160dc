"""An audit of a fat tree of 20 switches, 16 hosts and 48 links, step by step."""

import json
import subprocess
from collections.abc import Callable
from itertools import product
from pathlib import Path

from benchmarks.harness import PPL_COMPILE, Case

HOSTS = list(product(range(4), range(2), range(2)))
STEPS = {
    "request": "request origin.ppl --key a.key --out request.json",
    "respond": "respond request.json tree.ppl --key b.key --trust a.pub --agreed dst_ip==10.0.0.0/8 --out reply.json",
    "verify": "verify reply.json origin.ppl --request request.json --trust b.pub",
}


def flows(name: str, outputs: dict[str, str]) -> str:
    """The longest prefix wins."""
    lines = (f"priority={net.partition('/')[2]},ip,nw_dst={net} actions={action}" for net, action in outputs.items())
    return "\n".join([f"define flows {name} {{", *lines, "};"])


def fat_tree() -> str:
    """It drops what is for the last host, which breaks one demand."""
    lines = [flows(f"c{core}", {f"10.{pod}.0.0/16": str(pod + 1) for pod in range(4)}) for core in range(4)]
    for pod, i in product(range(4), range(2)):
        lines.append(flows(f"g{pod}{i}", {f"10.{pod}.{j}.0/24": str(j + 1) for j in range(2)} | {"10.0.0.0/8": "3"}))
        hosts = {f"10.{pod}.{i}.{j + 1}/32": "drop" if (pod, i, j) == HOSTS[-1] else str(j + 1) for j in range(2)}
        lines.append(flows(f"e{pod}{i}", hosts | {f"10.{pod}.{i}.0/24": "drop", "10.0.0.0/8": "3"}))
    for pod, i, j in HOSTS:
        lines.append(f"define link <e{pod}{i}:{j + 3}, g{pod}{j}:{i + 1}>;")
        lines.append(f"define link <g{pod}{i}:{j + 3}, c{2 * i + j}:{pod + 1}>;")
        lines.append(f"define host h{pod}{i}{j} 10.{pod}.{i}.{j + 1} at e{pod}{i}:{j + 1};")
    return "\n".join(lines)


def origin() -> str:
    lines = ["define host A 192.0.2.1 at a1:1; define node e00; define link <a1:2, e00:9>;"]
    lines.append(flows("a1", {f"10.{pod}.{i}.0/24": "2" for pod, i in product(range(4), range(2))}))
    for pod, i, j in HOSTS:
        name = f"h{pod}{i}{j}"
        lines.append(f"define host {name} 10.{pod}.{i}.{j + 1};")
        lines.append(f"to_{name} admin {{<A,*,{name}>}} {{protocol == tcp}} {{*}} {{permit}};")
    return "\n".join(lines)


def step(name: str) -> Callable[[Path], list[str]]:
    def prepare(folder: Path) -> list[str]:
        (folder / "tree.ppl").write_text(fat_tree())
        (folder / "origin.ppl").write_text(origin())
        for words in "keygen a", "keygen b", STEPS["request"], STEPS["respond"]:
            subprocess.run([PPL_COMPILE, "audit", *words.split()], cwd=folder, check=True, capture_output=True)
        return [PPL_COMPILE, "audit", *STEPS[name].split(), "--format", "json"]

    return prepare


def finds_the_broken_demand(output: str) -> bool:
    return [finding["subjects"][0]["id"] for finding in json.loads(output)["findings"]] == ["to_h311"]


CASES = [
    Case("fat tree of 20 switches: request", 0.5, step("request")),
    Case("fat tree of 20 switches: respond", 0.5, step("respond"), lambda output: json.loads(output)["whole"]),
    Case("fat tree of 20 switches: verify", 0.5, step("verify"), finds_the_broken_demand),
]
