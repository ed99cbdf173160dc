"""Prints the table of docs/performance.md."""

import argparse
import pkgutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import measure


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("modules", nargs="*", help="the modules of benchmarks/ to run (default: all)")
    parser.add_argument("-k", default="", metavar="TEXT", help="only the cases with this text in their name")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    modules = arguments.modules or [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    print("| case | seconds | target | MB |\n|---|---|---|---|")
    all_right = True
    for module in modules:
        for case in getattr(import_module(f"benchmarks.{module}"), "CASES", ()):
            if arguments.k.lower() not in case.name.lower():
                continue
            with tempfile.TemporaryDirectory() as folder:
                try:
                    seconds, megabytes, right = measure(case, Path(folder), arguments.runs)
                except (FileNotFoundError, ImportError) as missing:
                    print(f"{case.name} is skipped: {missing}", file=sys.stderr)
                    continue
            all_right &= right
            name = case.name if right else f"{case.name} (WRONG ANSWER)"
            print(f"| {name} | {seconds:.2f} | {case.target or ''} | {megabytes:.0f} |", flush=True)
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
