"""What needs a process of its own."""

import json
import os
import pty
import signal
import subprocess
import sys
import termios
from pathlib import Path

import pytest

from tests.cli.inputs import BINDS, CLEAN, CONFLICT, SHADOWED

ROOT = Path(__file__).parents[2]


def call(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, **options)


def with_rule_check(body):
    """The command, with these statements in place of the check of a rule set."""
    script = f"""
import signal, sys, time
from ppl_compiler import cli
from ppl_compiler.checks import run
from ppl_compiler.cli import progress, watchdog
from ppl_compiler.model.findings import Finding
watchdog.KILL_AFTER, progress.SLOW_SECONDS = 1.0, 0.05
def check(*_):
    yield Finding("redundant-rule", "found early", ())
    {body}
run._one_rule_set = check
cli.main()
"""
    return sys.executable, "-c", script


def on_terminal(*command, **environment):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    try:
        termios.tcsetwinsize(theirs, (24, 80))
        plain = {name: value for name, value in os.environ.items() if name != "NO_COLOR"}
        subprocess.run(command, stdout=theirs, stderr=theirs, env=plain | {"TERM": "xterm"} | environment, timeout=60)
        return os.read(ours, 1 << 16).decode()
    finally:
        os.close(ours)
        os.close(theirs)


def test_standard_input(command):
    done = call(command, "-", "--format", "json", input=SHADOWED)
    assert done.returncode == 1
    assert json.loads(done.stdout)["findings"][0]["subjects"][0]["file"] == "<stdin>"


def test_jobs_and_hash_seeds_change_no_byte(write, command):
    write("a.txt", SHADOWED)
    write("b.ppl", CONFLICT)
    write("c.txt", CLEAN + "tcp 10.0.0.256 any any 80 deny\n")
    one, two = (call(command, ".", "--jobs", n, env=os.environ | {"PYTHONHASHSEED": n}) for n in "12")
    assert "shadowed-rule" in one.stdout and "10.0.0.256" in one.stderr
    assert (one.returncode, one.stdout, one.stderr) == (two.returncode, two.stdout, two.stderr)


@pytest.mark.parametrize(
    ("body", "kept"),
    [("time.sleep(60)", 1), ("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM]); time.sleep(60)", 0)],
)
def test_the_time_limit_holds_for_code_that_ignores_it(write, body, kept):
    write("r.txt", CLEAN)
    done = call(*with_rule_check(body), "r.txt", "--timeout", "1.5", "--format", "json")
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["complete"], len(answer["findings"])) == (3, False, kept)


def test_the_time_limit_ends_a_worker_and_keeps_the_other_files(write):
    write("a.txt", CLEAN)
    write("b.txt", CLEAN)
    command = with_rule_check("time.sleep(60 if _[0].name == 'a' else 0)")
    done = call(*command, ".", "--jobs", "2", "--timeout", "2", "--format", "json")
    assert (done.returncode, done.stderr, len(json.loads(done.stdout)["findings"])) == (3, "", 1)


@pytest.mark.parametrize("options", [(), ("--timeout", "50")])
def test_an_interrupt_ends_it_quietly(write, options):
    write("r.txt", CLEAN)
    command = [*with_rule_check("print(flush=True); time.sleep(60)"), "r.txt", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20) == (b"", b"")
    assert process.returncode in (130, -signal.SIGINT)


def test_an_interrupt_leaves_no_unfinished_folder(write):
    write("p.ppl", CONFLICT)
    script = """
import time
from ppl_compiler import cli
from ppl_compiler.api import emit
emit.queries = lambda *_: (print(flush=True), time.sleep(60))
cli.main()
"""
    command = sys.executable, "-c", script, "emit", "p.ppl", "--as", "smtlib", "--out", "out"
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20) == (b"", b"")
    assert process.returncode in (130, -signal.SIGINT)
    assert os.listdir() == ["p.ppl"]


def test_workers_end_with_their_parent(write):
    write("a.txt", CLEAN)
    write("b.txt", CLEAN)
    command = [*with_rule_check("print(flush=True); time.sleep(60)"), ".", "--jobs", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert not process.communicate(timeout=20)[0].strip()  # which waits for all that hold the pipe


def test_a_closed_pipe_ends_it_quietly(write, command):
    write("r.txt", SHADOWED)
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([command, "r.txt"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize("line", ["missing.txt 2>&-", "missing.txt 2>/dev/full", "- <&- >&-"])
def test_bad_input_exits_with_2_whatever_became_of_the_streams(command, line):
    done = call("sh", "-c", f'"$0" {line}', command)
    assert (done.returncode, done.stdout) == (2, "") and "fault" not in done.stderr


def test_a_small_file_needs_little_memory(write, command):
    write("r.txt", SHADOWED)
    assert "shadowed-rule" in call("sh", "-c", 'ulimit -d 200000; "$0" r.txt', command).stdout


def test_colour_and_progress_are_for_terminals(write):
    write("r.txt", CLEAN)
    slow = with_rule_check("time.sleep(1.5)")
    shown = on_terminal(*slow, "r.txt")
    assert "\x1b[1;33mwarning" in shown and "checking 00:0" in shown
    assert "\x1b[" not in on_terminal(*with_rule_check("pass"), "r.txt", NO_COLOR="1")
    piped = call(*with_rule_check("time.sleep(0.5)"), "r.txt")
    assert "\x1b" not in piped.stdout and piped.stderr == ""


def test_a_small_file_loads_no_heavy_library(write, command):
    write("p.ppl", CONFLICT)
    imports = call(sys.executable, "-X", "importtime", command, "p.ppl").stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "lark" in loaded
    assert loaded.isdisjoint({"z3", "numpy", "networkx", "rustworkx", "oxidd", "tqdm", "argcomplete", "tomllib"})


@pytest.mark.parametrize(
    ("line", "words"), [("expl", ["explain"]), ("check --format j", ["json", "junit"]), ("r.txt --eng", ["--engine"])]
)
def test_completion(tmp_path, command, line, words):
    line, answer = f"ppl-compile {line}", tmp_path / "answer"
    shell = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line)), "_ARGCOMPLETE_IFS": " "}
    call(command, env=os.environ | shell | {"_ARGCOMPLETE_STDOUT_FILENAME": str(answer)}, cwd=tmp_path)
    assert answer.read_text().split() == words


def test_help_and_version(run):
    assert "examples:\n  ppl-compile" in run("--help").out
    assert "examples:\n  ppl-compile" in run("check", "--help").out
    assert run("--version").out.startswith("ppl-compile 0.")


def test_the_hook_under_real_pre_commit(write, command):
    """With the installed command in place of an environment that pre-commit would download and build."""
    pytest.importorskip("pre_commit")
    (hook,) = pytest.importorskip("yaml").safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    config = {"repos": [{"repo": "local", "hooks": [hook | {"language": "system"}]}]}
    write(".pre-commit-config.yaml", json.dumps(config))
    write("main.ppl", BINDS.format("r.txt") + "closed me {*} {dst_port == 22} {*} {deny}\n")
    write("r.txt", CLEAN)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"PATH": f"{Path(command).parent}:{os.environ['PATH']}", "PRE_COMMIT_HOME": os.path.abspath(".home")}

    def staged(name):
        call("git", "add", name, env=environment, check=True)
        return call(sys.executable, "-m", "pre_commit", "run", env=environment)

    call("git", "init", env=environment, check=True)
    assert staged(".pre-commit-config.yaml").returncode == 0
    refused = staged("r.txt")
    assert refused.returncode == 1
    assert "policy-violation" in refused.stdout
