"""Seeded mutations of the samples, each run through the whole of `check`.

For a wider run than the tests make: `python -m tests.fuzz.mutation FIRST_SEED COUNT [SAMPLE...]`.
"""

import io
import random
import re
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

from ppl_compiler import cli

SAMPLES = Path(__file__).parent / "samples"
BASELINE = "baseline.json"
NAMES = [*sorted(path.name for path in SAMPLES.iterdir()), BASELINE]
PATIENCE = 10
"""CPU seconds, after which a run counts as hanging."""
_TOKEN = re.compile(r'"[^"\n]*"|\s+|[\w.]+|.')
_ODD = [
    "0", "-1", "255", "256", "65536", "4294967296", "1e999", "NaN", "0x", "0.5", "null", "true", "any", "::", "::1",
    "::/0", "0.0.0.0/0", "10.0.0.1", "..", "{}", "[]", "[[]]",
    *"²٣é\0\t\n\f\\\"'{}[](),;:/-*!=#$@.", "", '""', "9" * 30, "9" * 5000, "x" * 300,
]  # fmt: skip


class Hang(BaseException):
    pass


def mutated(text, rng):
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        by_line = rng.random() < 0.25
        parts = text.splitlines(keepends=True) if by_line else _TOKEN.findall(text)
        places = [index for index, part in enumerate(parts) if part.strip()]
        if not places:
            break
        here, there = rng.choice(places), rng.choice(places)
        odd = rng.choice(_ODD)
        match rng.randrange(3 if by_line else 10):
            case 0:
                del parts[here]
            case 1:
                parts.insert(here, parts[there] + ("" if by_line else " "))
            case 2:
                parts[here], parts[there] = parts[there], parts[here]
            case 3:
                del parts[here : here + rng.choice((3, 6, 1000))]
            case 4:
                parts.insert(here, odd)
            case 5 | 6:  # a word of the same kind, which often leaves the file valid
                kind = parts[here][0].isdigit(), parts[here][0].isalpha(), parts[here][0] == '"'
                alike = [part for part in parts if (part[0].isdigit(), part[0].isalpha(), part[0] == '"') == kind]
                parts[here] = rng.choice(alike)
            case _:
                parts[here] = f'"{odd}"' if parts[here][0] == '"' and rng.random() < 0.6 else odd
        text = "".join(parts)
    return text


class Trial:
    """Mutates one sample in a copy of the samples' folder."""

    def __init__(self, name, folder):
        shutil.copytree(SAMPLES, folder, dirs_exist_ok=True)
        self.name, self.path = name, folder / name
        self.arguments = [self.path]
        if name == BASELINE:
            self.arguments = [folder / "table.csv", "--write-baseline", self.path]
            self.run()
            self.arguments[1] = "--baseline"
        elif name.endswith(".ipset"):
            self.arguments = [folder / "rules.v4", "--ipset", self.path]
        elif name.startswith("net."):
            self.arguments = [folder / "topology.ppl"]
            self.arguments[0].write_text(f'define topology from "{name}";')
        self.text = self.path.read_text()

    def run(self, *options):
        """The exit code, and all that was printed."""
        with (
            redirect_stdout(io.StringIO()) as output,
            redirect_stderr(output),
            mock.patch.dict("os.environ", PPL_TRACEBACK="1"),
        ):
            return cli.run([*map(str, self.arguments), *options]), output.getvalue()

    def outcome(self, seed):
        """ "read" or "refused", or else what went wrong."""
        rng = random.Random(f"{self.name} {seed}")
        self.path.write_text(mutated(self.text, rng))
        before = signal.signal(signal.SIGVTALRM, _give_up)
        signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
        try:
            code, output = self.run("--format", rng.choice(("text", "text", "json", "sarif")))
        except (Exception, Hang) as error:
            frame = [f for f in traceback.extract_tb(error.__traceback__) if "/ppl_" in f.filename][-1]
            return f"{type(error).__name__} at {frame.filename.rpartition('/ppl_')[2]}:{frame.lineno}"
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, before)
        if "could not be replayed" in output:
            return "a witness could not be replayed"
        if code != cli.BAD_INPUT:
            return "read"
        located = self.name in output if self.name == BASELINE else re.search(r"\.\w+:\d+", output)
        return "refused" if located else f"an error without a place: {output[:80]}"


def _give_up(*_):
    raise Hang


def main(first, count, *names):
    total = Counter()
    for name in names or NAMES:
        with tempfile.TemporaryDirectory() as folder:
            trial, seeds = Trial(name, Path(folder)), {}
            for seed in range(int(first), int(first) + int(count)):
                seeds.setdefault(trial.outcome(seed), []).append(seed)
        for outcome, found in seeds.items():
            fine = outcome in ("read", "refused")
            total[outcome if fine else "faults"] += len(found)
            if not fine:
                print(f"{name}: {outcome}, with seeds {found[:5]}", flush=True)
    print(dict(total))


if __name__ == "__main__":
    main(*sys.argv[1:])
