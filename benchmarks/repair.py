"""Repair of ClassBench lists in each format, and of a network with several faults."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path

from benchmarks import rules
from benchmarks.harness import PPL_COMPILE, Case


def _repairing(name: str, target: float | None, lines: Callable[[], Iterable[str]]) -> Case:
    def prepare(folder: Path) -> list[str | Path]:
        (folder / "input").write_text("\n".join(lines()) + "\n")
        return [PPL_COMPILE, "repair", "input", "--format", "json"]

    def verify(output: str) -> bool:
        repair = json.loads(output)
        spare = [finding for finding in repair["remaining"] if finding["code"].endswith("-rule")]
        return repair["complete"] and bool(repair["edits"]) and not spare

    return Case(name, target, prepare, verify)


def ring(size: int) -> Iterable[str]:
    """Every fifth router sends a prefix to its neighbour, which sends it back."""
    for n in range(size):
        yield f"define link <r{n}:right, r{(n + 1) % size}:left>;"
        yield f"define host h{n} 10.0.{n}.0/24 at r{n}:lan;"
        stray = {0: f"10.1.{n}.0/24 dev right", 1: f"10.1.{n - 1}.0/24 dev left"}.get(n % 5, "")
        others = (f"10.0.{m}.0/24 dev right" for m in range(size) if m != n)
        yield from (f"define routes r{n} {{", f"10.0.{n}.0/24 dev lan", *others, stray, "blackhole default", "};")


def _cases() -> Iterable[Case]:
    for write in rules.table, rules.iptables, rules.nftables, rules.cisco, rules.juniper, rules.flows:
        for name in ("acl1_10k", "fw1_10k") if write is rules.table else ("fw1_10k",):
            yield _repairing(f"Repair, {name} as {write.__name__}", 10, lambda w=write, n=name: w(rules.listed(n)))
    yield _repairing("Repair, 4 loops among 20 routers", None, lambda: ring(20))
    yield _repairing("Repair, 12 loops among 60 routers", None, lambda: ring(60))


CASES = list(_cases())
