"""The acceptance cases, judged by their own runner, with the command run in this process."""

import runpy
import subprocess

import pytest


@pytest.mark.parametrize("engine", ["auto", "z3", "sat"])
@pytest.mark.parametrize("folder", ["policies", "rules", "network", "firewalls", "bad-input"])
def test_cases(shared, run, monkeypatch, folder, engine):
    def in_process(command, **_):
        return subprocess.CompletedProcess(command, *run(*command[-3:], "--engine", engine, "--isolated"))

    problems = runpy.run_path(str(shared / "cases" / "run"))["problems"]
    monkeypatch.setattr(subprocess, "run", in_process)
    cases = [path for path in sorted((shared / "cases" / folder).iterdir()) if path.is_file() and path.suffix != ".inc"]
    assert cases
    assert {case.name: found for case in cases if (found := problems(case))} == {}
