"""Start-up, many files, and each output format on many findings."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path

from benchmarks.harness import PPL_COMPILE, Case

FINDINGS = 5000


def _rules(dead: int, seed: int = 0) -> str:
    """Pairs of rules, of which the second is shadowed."""
    pair = "tcp 10.{0}.0.0/16 any any {1} accept\ntcp 10.{0}.1.0/24 any any {1} deny\n"
    return "".join(pair.format(seed, port) for port in range(1, dead + 1))


def _policies(seed: int) -> str:
    """Twenty policies, with one conflict."""
    lines = ["define node a, b, c, d;", *(f"define link <{x}, {y}>;" for x, y in ("ab", "bc", "cd", "da"))]
    lines += [f"p{n} me {{<a,*,c>}} {{dst_port == {seed + n}}} {{*}} {{permit}}" for n in range(1, 20)]
    return "\n".join([*lines, f"stop me {{<*,c,*>}} {{dst_port == {seed + 1}}} {{*}} {{deny}}"])


def _files(count: int) -> Callable[[Path], list[str]]:
    def prepare(folder: Path) -> list[str]:
        (folder / "inputs").mkdir()
        for n in range(count):
            name, text = (f"{n}.txt", _rules(1, n % 256)) if n % 2 else (f"{n}.ppl", _policies(n))
            (folder / "inputs" / name).write_text(text)
        return [PPL_COMPILE, "inputs/", "--format", "json"]

    return prepare


def _many_findings(*options: str) -> Callable[[Path], list[str]]:
    def prepare(folder: Path) -> list[str]:
        (folder / "rules.txt").write_text(_rules(FINDINGS))
        return [PPL_COMPILE, "rules.txt", *options]

    return prepare


def _against_baseline(folder: Path) -> list[str]:
    subprocess.run(
        _many_findings("--write-baseline", "known.json")(folder), cwd=folder, check=True, capture_output=True
    )
    return [PPL_COMPILE, "rules.txt", "--baseline", "known.json"]


def _junk(folder: Path) -> list[str]:
    (folder / "notes.txt").write_text("the quick brown fox jumps over the lazy dog again and again\n" * 83_000)
    return ["sh", "-c", '! "$0" notes.txt 2>&1', PPL_COMPILE]


def _finds(count: int) -> Callable[[str], bool]:
    return lambda output: len(json.loads(output)["findings"]) == count


CASES = [
    Case("One small file", 0.25, _files(1), _finds(1)),
    Case("200 small files", 3, _files(200), _finds(200)),
    Case("2,000 small files", 30, _files(2000), _finds(2000)),
    *(
        Case(
            f"5,000 findings as {format}",
            None,
            _many_findings("--format", format),
            lambda output: output.count("shadowed-rule") >= FINDINGS,
        )
        for format in ("text", "json", "sarif", "github", "junit", "html")
    ),
    Case(
        "5,000 findings into a baseline",
        None,
        _many_findings("--write-baseline", "known.json"),
        lambda output: "5,000 in the baseline" in output,
    ),
    Case("5,000 findings against that baseline", None, _against_baseline, lambda output: "No findings" in output),
    Case("Refusing 5 MB of prose", None, _junk, lambda output: "cannot tell the format" in output),
]
