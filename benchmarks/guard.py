"""The guard on the two backbones and on 300 routers: the checker itself, the stream, the proxy, and memory."""

import json
import socket
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from random import Random

from benchmarks.harness import PPL_COMPILE, Case, public
from ppl_compiler import Guard

Update = dict[str, object]
NO_TELNET = "no_telnet ops {<yoza,*,boza>} {tcp_dst == 23} {*} {deny};"
TO_WEB = "web ops {<yoza,*>} {tcp_dst == 80} {*} {permit};"


def self_timed(
    name: str, target: float | None, measure: Callable[..., float], *arguments: object, needs: str = ""
) -> Case:
    """`measure` runs in a process of its own, in the case's folder. It gives seconds, and asserts its answers."""
    path = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})"
    code = f"{path}; from {measure.__module__} import {measure.__name__} as measure; print(measure(*{arguments!r}))"

    def prepare(_: Path) -> list[str]:
        if needs:
            public(needs)
        return [sys.executable, "-c", code]

    return Case(name, target, prepare, own_seconds=float)


def entries(backbone: str) -> list[tuple[str, str]]:
    """Each device's lines, device by device."""
    files = sorted(path for path in public(f"networks/{backbone}").iterdir() if path.suffix in (".flows", ".routes"))
    return [(path.stem, line) for path in files for line in path.read_text().splitlines()]


def copied(backbone: str, folder: Path, empty: bool, more: str = "") -> Path:
    """The backbone with its links, ports and access lists. If `empty`, it has no entry that forwards."""
    blanks = {".flows": "table=9 actions=drop\n", ".routes": "unreachable 0.0.0.0/32\n"} if empty else {}
    for path in public(f"networks/{backbone}").iterdir():
        (folder / path.name).write_text(blanks.get(path.suffix) or path.read_text() + more * (path.suffix == ".ppl"))
    return folder / "network.ppl"


def replay(backbone: str) -> list[Update]:
    """Every entry is added, and then every entry is deleted."""
    lines = entries(backbone)
    deletions: list[Update] = [{"device": name, "delete": line.partition(" ")[0]} for name, line in lines]
    return [*({"device": name, "add": line} for name, line in lines), *deletions]


def _stream(folder: Path) -> list[str | Path]:
    (folder / "updates.jsonl").write_text("".join(json.dumps(update) + "\n" for update in replay("stanford")))
    return [PPL_COMPILE, "guard", copied("stanford", folder, True), "--updates", "updates.jsonl", "--select", "loop"]


def _answers(count: int, output: str) -> bool:
    answers = [json.loads(line) for line in output.splitlines()]
    refused = [answer for answer in answers if not answer["accepted"]]
    return len(answers) == count and bool(refused) and all(a["findings"][0]["code"] == "loop" for a in refused)


def checker(backbone: str, figure: str) -> float:
    """CPU time, without the reading of each update."""
    guard = Guard(copied(backbone, Path.cwd(), True), select=["loop"])
    times: dict[bool, list[float]] = {True: [], False: []}
    for update in replay(backbone):
        changes = guard.updates.changes(update, [])
        start = time.thread_time()
        accepted = guard.checker.propose(changes).accepted
        times[accepted].append(time.thread_time() - start)
    everything = sorted(times[True] + times[False])
    return {
        "mean": statistics.fmean(everything),
        "p99": everything[len(everything) * 99 // 100],
        "rejection": statistics.fmean(times[False]),
    }[figure]


def mean_time(guard: Guard, updates: Iterable[Update]) -> float:
    start, count = time.process_time(), 0
    for update in updates:
        verdict, count = guard.update(update), count + 1
        assert not verdict.error and not verdict.undecided, verdict
    return (time.process_time() - start) / count


_FLOWS: dict[str, Callable[[str, str], list[str]]] = {
    "copy": lambda match, actions: [f"{match} actions={actions}"],
    "filter": lambda match, _: [f"{match},nw_proto=6,tp_dst=22 actions=drop"],
    "rewrite": lambda match, actions: [f"{match} actions=mod_nw_dst:171.64.1.1,{actions}"],
    "tables": lambda match, actions: [f"table=1,{match} actions={actions}", f"{match} actions=goto_table:1"],
}


def on_stanford(kind: str, policy: str = "") -> float:
    """With every default check, flows for some of its prefixes come and go."""
    updates: list[Update] = []
    for name, line in Random(1).sample([entry for entry in entries("stanford") if "/0 " not in entry[1]], 50):
        match, _, actions = line.partition(",")[2].partition(" actions=")
        flows = _FLOWS[kind](f"priority=99,{match}", actions.replace("drop", "output:self"))
        updates += [{"device": name, "add": flow} for flow in flows]
        updates += [{"device": name, "delete": flow} for flow in reversed(flows)]
    return mean_time(Guard(copied("stanford", Path.cwd(), False, policy)), updates)


def on_routers(looping: bool) -> float:
    """Host routes come and go, by a next hop that is nearer to their destination, or else further from it."""
    import networkx

    from benchmarks.conflicts import mesh
    from benchmarks.resilience import routes, subnet

    graph = networkx.Graph(mesh(random := Random(1), 300))
    lines = [f"define link <n{a}:to{b}, n{b}:to{a}>;" for a, b in graph.edges] + routes(graph)
    Path("network.ppl").write_text("\n".join(lines))
    updates: list[Update] = []
    for to in random.sample(sorted(graph), 20 if looping else 300):
        *_, (*_, nearer, further) = networkx.single_source_shortest_path(graph, to).values()
        address = subnet(to).replace("0/24", "9")
        node, hop = (nearer, further) if looping else (further, nearer)
        updates += [{"device": f"n{node}", verb: f"{address} dev to{hop}"} for verb in ("add", "delete")[: 2 - looping]]
    return mean_time(Guard("network.ppl"), updates)


def churn(count: int) -> float:
    """On the whole of Stanford, ever new host routes come and go. One in a hundred leaves by any port, and may loop."""

    def updates(lines: list[tuple[str, str]]) -> Iterator[Update]:
        for number in range(count // 2):
            name, line = lines[number * 7919 % len(lines)]
            match = f"priority=32,ip,nw_dst=11.{number >> 16 & 255}.{number >> 8 & 255}.{number & 255}"
            actions = "actions=output:self" if number % 100 else line.partition(" ")[2]
            yield {"device": name, "add": f"{match} {actions}"}
            yield {"device": name, "delete": match}

    return mean_time(Guard(public("networks/stanford/network.ppl")), updates(entries("stanford")))


def proxy(count: int = 2000) -> float:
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
        return statistics.median(times)

    Path("network.ppl").write_text(
        "define host A 10.0.0.1 at s1:1; define link <s1:2, core:1>; define flows core { actions=output:2 };"
        "define firewall campus {\nany any any 10.0.0.0/8 any deny\ndefault accept\n};"
    )
    with Rig() as rig:
        switch, controller = rig.start(PPL_COMPILE, "network.ppl").connected()
        direct = Peer(socket.create_connection(rig.server.getsockname())), Peer(rig.server.accept()[0])
        return median(controller, switch, 1) - median(*direct, 0)


_public = partial(self_timed, needs="networks")
CASES = [
    Case("Stanford, 7,680 updates through --updates", 7680 / 5000, _stream, partial(_answers, 7680)),
    _public("Stanford, the checker's mean", 110e-6, checker, "stanford", "mean"),
    _public("Stanford, its p99", 1e-3, checker, "stanford", "p99"),
    _public("Stanford, a rejection", None, checker, "stanford", "rejection"),
    _public("Internet2, the checker's mean", 10e-6, checker, "internet2", "mean"),
    _public("Whole Stanford: an access-list entry", None, on_stanford, "filter"),
    _public("Whole Stanford: flows in two tables", None, on_stanford, "tables"),
    _public("Whole Stanford: a flow that rewrites its destination", None, on_stanford, "rewrite"),
    _public("Whole Stanford: a flow under a restriction", None, on_stanford, "copy", NO_TELNET),
    _public("Whole Stanford: a flow under a demand", None, on_stanford, "copy", TO_WEB),
    self_timed("300 routers: a route", None, on_routers, False),
    self_timed("300 routers: a route that loops", None, on_routers, True),
    self_timed("What the proxy adds, at the median", 1e-3, proxy),
    _public("100,000 updates on Stanford: the mean, and memory", None, churn, 100_000),
    _public("A million updates: the same", None, churn, 1_000_000),
]
