"""Other solvers, run on the emitted text alone."""

import shutil
import subprocess

import cvc5
import pytest
import z3


def run_cvc5(path, *more):
    """What it prints for the file and then for more commands."""
    terms = cvc5.TermManager()
    solver = cvc5.Solver(terms)
    solver.setOption("strict-parsing", "true")
    solver.setOption("minimal-unsat-cores", "true")
    solver.setOption("tlimit-per", "20000")
    parser = cvc5.InputParser(solver)
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, path.read_text() + "".join(more), path.name)
    printed = ""
    while not (command := parser.nextCommand()).isNull():
        printed += command.invoke(solver, parser.getSymbolManager())
    return printed.strip()


def run_picosat(path):
    if not shutil.which("picosat"):
        pytest.skip("picosat is not installed")
    return {10: "sat", 20: "unsat"}[subprocess.run(["picosat", "-n", path], capture_output=True, timeout=60).returncode]


def run_spacer(path):
    """In a context of its own: the terms of earlier tests would change its search, and so its time."""
    solver = z3.SolverFor("HORN", ctx=z3.Context())
    solver.set("timeout", 60_000)
    solver.from_file(str(path))
    return str(solver.check())


SOLVERS = {"smtlib": run_cvc5, "dimacs": run_picosat, "horn": run_spacer}
