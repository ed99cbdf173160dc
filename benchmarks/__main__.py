"""Prints the tables of docs/performance.md, one for each module. Peers run beside us where they are installed."""

import argparse
import pkgutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Case, Timing, measure


def main() -> int:
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    modules = [module.name for module in found if module.name not in ("__main__", "harness")]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("modules", nargs="*", metavar="MODULE", help=f"of {', '.join(modules)} (default: all)")
    parser.add_argument("-k", default="", metavar="TEXT", help="only the cases with this text in their name")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--cpu", action="store_true", help="give CPU time, which other processes disturb less")
    arguments = parser.parse_args()
    if unknown := set(arguments.modules) - set(modules):
        parser.error(f"there is no module {min(unknown)}")
    all_right = True
    for module in arguments.modules or modules:
        cases = getattr(import_module(f"benchmarks.{module}"), "CASES", ())
        if cases := [case for case in cases if arguments.k.lower() in case.name.lower()]:
            print(f"\n## {module}\n\n| case | seconds | target | MB |\n|---|---|---|---|")
        for case in cases:
            with tempfile.TemporaryDirectory() as folder:
                try:
                    timing = measure(case, Path(folder), arguments.runs)
                except (FileNotFoundError, ImportError) as missing:
                    print(f"{case.name} is skipped: {missing}", file=sys.stderr)
                    continue
            all_right &= timing.right
            print(_row(case, timing, arguments.cpu), flush=True)
    return 0 if all_right else 1


def _row(case: Case, timing: Timing, cpu: bool) -> str:
    seconds = timing.cpu_seconds if cpu and not case.own_seconds else timing.seconds
    name = case.name if timing.right else f"{case.name} (WRONG ANSWER)"
    shown = f"**{_figure(seconds)}**" if case.target and seconds > case.target else _figure(seconds)
    target = _figure(case.target).removesuffix(".00") if case.target else ""
    return f"| {name} | {shown} | {target} | {timing.megabytes:.0f} |"


def _figure(seconds: float) -> str:
    return f"{seconds:.2f}" if seconds >= 0.01 else f"{seconds * 1e6:,.0f} µs"


if __name__ == "__main__":
    sys.exit(main())
