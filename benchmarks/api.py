"""Each public function beside its command, as a whole process."""

import json
import shlex
import sys
from collections.abc import Callable, Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from benchmarks.conflicts import document, mesh, plain, survivors
from benchmarks.harness import PPL_COMPILE, Case
from benchmarks.networks import fat_tree
from benchmarks.synthesis import switched_network

Input = Callable[[Path], object]
"""Writes into a folder, and gives the file's name or a URL."""


def _file(text: Callable[[], str], name: str = "input.ppl") -> Input:
    def write(folder: Path) -> str:
        (folder / name).write_text(text())
        return name

    return write


def _policies(nodes: int, count: int, conflicts: int) -> Input:
    return _file(lambda: document(nodes, count, conflicts, plain, mesh))


def _two_lists(folder: Path) -> str:
    """Of 2,000 rules, the last is shadowed. The other file accepts one port more."""
    rules = "".join(f"tcp 10.{port % 250}.0.0/16 any any {port} accept\n" for port in range(1, 2000))
    (folder / "other.txt").write_text(rules + "tcp any any any 2000 accept\ndefault deny\n")
    return str(_file(lambda: rules + "tcp 10.1.1.0/24 any any 1 deny\ndefault deny\n", "rules.txt")(folder))


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def ryu(switches: int, flows: int, folder: Path) -> str:
    """Serves a line of switches on loopback, until this process ends."""

    def port(switch: int, number: int) -> dict[str, str]:
        return {"dpid": f"{switch:016x}", "port_no": f"{number:08x}"}

    ids = range(1, switches + 1)
    matches = ({"dl_type": 2048, "nw_dst": f"10.{n >> 8}.{n & 255}.0/24"} for n in range(flows))
    table = [{"priority": 5, "table_id": 0, "match": match, "actions": ["OUTPUT:2"]} for match in matches]
    pages = {
        "stats/switches": list(ids),
        "v1.0/topology/switches": [{"dpid": f"{id:016x}", "ports": [port(id, 1), port(id, 2)]} for id in ids],
        "v1.0/topology/links": [{"src": port(id - 1, 2), "dst": port(id, 1)} for id in ids[1:]],
        **{f"stats/flow/{id}": {id: table} for id in ids},
    }
    for path, page in pages.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(json.dumps(page))
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(_Quiet, directory=folder))
    Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def _pair(name: str, write: Input, command: str, says: str, call: str) -> Iterator[Case]:
    """`INPUT` stands for the input. The command prints `says`, and the Python expression `call` is true."""

    def by_command(folder: Path) -> list[str]:
        line = command.replace("INPUT", shlex.quote(str(write(folder))))
        return ["sh", "-c", f'rm -rf out; exec "$0" {line} 2>&1', PPL_COMPILE]

    def by_function(folder: Path) -> list[str]:
        script = f"import ppl_compiler as ppl; INPUT = {str(write(folder))!r}; print(bool({call}))"
        return ["sh", "-c", 'rm -rf out; exec "$0" -c "$1"', sys.executable, script]

    yield Case(name, None, by_command, lambda output: says in output)
    yield Case(f"{name}, from Python", None, by_function, lambda output: output == "True\n")


_JOBS: list[tuple[str, Input, str, str, str]] = [
    ("check 20 policies", _policies(12, 20, 2), "INPUT", "Found 2 errors", "len(ppl.check(INPUT).findings) == 2"),
    ("check a fat tree of 80 switches", fat_tree(8), "INPUT", "Found 3 errors", "ppl.check(INPUT).exit_code() == 1"),
    (
        "explain 1 of 100 conflicts", _policies(300, 1000, 100), "explain INPUT 50", "policy-conflict",
        "ppl.explain(INPUT, number=50).argument",
    ),
    (
        "fmt 21,000 lines", _policies(3000, 10_000, 1000), "fmt --check INPUT", "would format",
        "ppl.fmt(INPUT, check=True)",
    ),
    (
        "trace in a fat tree of 320 switches", fat_tree(16), "trace INPUT --from h0_0_1 --packet dst_ip=10.3.1.1",
        "h3_1_1", "len(ppl.trace(INPUT, 'dst_ip=10.3.1.1', start='h0_0_1').outcomes) == 64",
    ),
    (
        "query all pairs of 128 hosts", fat_tree(8), "query INPUT --all-pairs", "h7_3_4",
        "'h7_3_4' in ppl.query(INPUT, all_pairs=True).reaches['h0_0_1']",
    ),
    (
        "diff of 2,000 rules", _two_lists, "diff INPUT other.txt", "dst_port=2000",
        "ppl.diff(INPUT, 'other.txt').relation == 'looser'",
    ),
    (
        "repair 2,000 rules", _two_lists, "repair INPUT", "-tcp 10.1.1.0/24",
        "b'-tcp 10.1.1.0/24' in ppl.find_repair(INPUT).diff",
    ),
    (
        "emit 60 policies as SMT-LIB", _policies(20, 60, 2), "emit INPUT --as smtlib --out out", "wrote",
        "ppl.emit(INPUT, 'smtlib', 'out').questions",
    ),
    (
        "synth 100 policies", _file(lambda: switched_network(30, 100)), "synth INPUT --target openflow --out out",
        "30 tables", "ppl.synth(INPUT, 'openflow', 'out').files",
    ),
    (
        "resilience of 300 demands", _file(lambda: document(300, 600, 0, survivors, mesh)),
        "resilience INPUT --failures 1", "No findings", "ppl.check_resilience(INPUT, failures=1).exit_code() == 0",
    ),
    (
        "snapshot 50 switches of 200 flows", partial(ryu, 50, 200), "snapshot ryu INPUT --out out", "50 switches",
        "ppl.snapshot('ryu', INPUT, out='out').links == 49",
    ),
]  # fmt: skip
CASES = [case for job in _JOBS for case in _pair(*job)]
