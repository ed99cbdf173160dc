"""The guard on the two backbones. `python -m benchmarks.guard` times the checker itself, the proxy, and memory."""

import json
import resource
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import PPL_COMPILE, Case, public


def entries(backbone: str) -> list[tuple[str, str]]:
    """Each device's lines, device by device."""
    files = sorted(path for path in public(f"networks/{backbone}").iterdir() if path.suffix in (".flows", ".routes"))
    return [(path.stem, line) for path in files for line in path.read_text().splitlines()]


def emptied(backbone: str, folder: Path) -> Path:
    """The backbone with its links, ports and access lists, but without an entry that forwards."""
    for path in public(f"networks/{backbone}").iterdir():
        blank = {".flows": "table=9 actions=drop\n", ".routes": "unreachable 0.0.0.0/32\n"}.get(path.suffix)
        (folder / path.name).write_text(blank or path.read_text())
    return folder / "network.ppl"


def replay(backbone: str) -> list[dict[str, str]]:
    """Every entry is added, and then every entry is deleted."""
    lines = entries(backbone)
    deletions = [{"device": name, "delete": line.partition(" ")[0]} for name, line in lines]
    return [{"device": name, "add": line} for name, line in lines] + deletions


def churn(count: int) -> Iterator[dict[str, str]]:
    """On the whole of Stanford, ever new host routes come and go. One in a hundred leaves by any port, and may loop."""
    lines = entries("stanford")
    for number in range(count // 2):
        name, line = lines[number * 7919 % len(lines)]
        match = f"priority=32,ip,nw_dst=11.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}"
        actions = "actions=output:self" if number % 100 else line.partition(" ")[2]
        yield {"device": name, "add": f"{match} {actions}"}
        yield {"device": name, "delete": match}


def _stream(folder: Path, network: Path, updates: list[dict[str, str]], *options: str) -> list[str | Path]:
    (folder / "updates.jsonl").write_text("".join(json.dumps(update) + "\n" for update in updates))
    return [PPL_COMPILE, "guard", network, "--updates", "updates.jsonl", *options]


def _replayed(folder: Path) -> list[str | Path]:
    return _stream(folder, emptied("stanford", folder), replay("stanford"), "--select", "loop")


def _answers(count: int, output: str) -> bool:
    answers = [json.loads(line) for line in output.splitlines()]
    refused = [answer for answer in answers if not answer["accepted"]]
    return len(answers) == count and bool(refused) and all(a["findings"][0]["code"] == "loop" for a in refused)


CASES = [Case("guard: Stanford, 7,680 updates through --updates", 7680 / 5000, _replayed, partial(_answers, 7680))]


def time_checker(backbone: str) -> None:
    from ppl_compiler import Guard

    with tempfile.TemporaryDirectory() as folder:
        guard = Guard(emptied(backbone, Path(folder)), select=["loop"])
    times: dict[bool, list[float]] = {True: [], False: []}
    for update in replay(backbone):
        changes = guard.updates.changes(update, [])
        start = time.thread_time()
        accepted = guard.checker.propose(changes).accepted
        times[accepted].append((time.thread_time() - start) * 1e6)
    for name, part in ("all", times[True] + times[False]), ("accepted", times[True]), ("rejected", times[False]):
        part.sort()
        figures = statistics.fmean(part), statistics.median(part), part[len(part) * 99 // 100]
        print("{}, {:,} {}: mean {:,.1f} µs, median {:,.1f}, p99 {:,.1f}".format(backbone, len(part), name, *figures))


def watch_memory(count: int = 1_000_000) -> None:
    from ppl_compiler import Guard

    guard, rejected = Guard(public("networks/stanford/network.ppl")), 0
    for number, update in enumerate(churn(count), 1):
        rejected += not guard.update(update).accepted
        if number % (count // 5) == 0:
            megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{number:,} updates, {rejected:,} rejected: {megabytes:.0f} MB at most, {time.process_time():.1f} s")


def time_proxy(count: int = 2000) -> None:
    """From the controller's socket to the switch's, less the same without the proxy, for flow-mods that go in."""
    from tests.guard.peers import Peer, Rig, flow_mod

    def median(controller: Peer, switch: Peer, barriers: int) -> float:
        times = []
        for number in range(count):
            change = flow_mod(f"11.0.{number >> 8}.{number & 255}", 2)
            start = time.perf_counter()
            controller.send(change)
            switch.receive()
            times.append(time.perf_counter() - start)
            switch.answer(barriers)
        return statistics.median(times) * 1e6

    with tempfile.TemporaryDirectory() as folder, Rig() as rig:
        network = Path(folder, "network.ppl")
        network.write_text(
            "define host A 10.0.0.1 at s1:1; define link <s1:2, core:1>; define flows core { actions=output:2 };"
            "define firewall campus {\nany any any 10.0.0.0/8 any deny\ndefault accept\n};"
        )
        switch, controller = rig.start(PPL_COMPILE, network).connected()
        direct = Peer(socket.create_connection(rig.server.getsockname())), Peer(rig.server.accept()[0])
        print(f"the proxy adds {median(controller, switch, 1) - median(*direct, 0):.0f} µs at the median")


if __name__ == "__main__":
    for task in sys.argv[1:] or ("stanford", "internet2", "proxy", "memory"):
        {"memory": watch_memory, "proxy": time_proxy}.get(task, partial(time_checker, task))()
