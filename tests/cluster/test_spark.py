"""Real Spark, on the loopback, gives the same bytes as one process."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from tests.cluster.networks import output, rewriting_network

pyspark = pytest.importorskip("pyspark", reason="the extra spark is not installed")
pytestmark = [pytest.mark.devices, pytest.mark.skipif(not shutil.which("java"), reason="there is no Java")]
HOME, LOOPBACK = Path(pyspark.__file__).parent, "127.0.0.1"
PATIENCE = 400


def start(command, *arguments):
    return subprocess.Popen([command, *map(str, arguments)], stdout=subprocess.PIPE, text=True)


def finish(process):
    try:
        printed = process.communicate(timeout=PATIENCE)[0]
    finally:
        process.kill()
    return process.returncode, printed


def until(condition):
    end = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < end
        time.sleep(0.05)
    return value


def descendants(pid):
    children = []
    for thread in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            children += map(int, thread.read_text().split())
    return [found for child in children for found in (child, *descendants(child))]


def kill(daemon):
    """With its executor and that one's Python, as when a machine goes down."""
    for pid in [daemon.pid, *descendants(daemon.pid)] if daemon.poll() is None else ():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    daemon.wait()


def is_working(daemon):
    """Whether a task has gone to the driver's folder, which is the first thing that it does."""
    for pid in descendants(daemon.pid):
        with suppress(OSError):
            if os.readlink(f"/proc/{pid}/cwd") == os.getcwd():
                return True
    return False


@pytest.fixture
def standalone(tmp_path):
    """The URL of a master, and its two workers."""
    (folder := tmp_path / "spark").mkdir()
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    url = f"spark://{LOOPBACK}:{port}"
    environment = os.environ | {
        "SPARK_HOME": str(HOME),
        "SPARK_LOCAL_IP": LOOPBACK,
        "SPARK_LOCAL_DIRS": str(folder),
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_DAEMON_JAVA_OPTS": "-Dspark.master.rest.enabled=false -XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    }
    with ExitStack() as stack:

        def daemon(name, kind, *arguments):
            line = [HOME / "bin/spark-class", f"org.apache.spark.deploy.{kind}", "--host", LOOPBACK, *arguments]
            log = stack.enter_context((folder / f"{name}.log").open("w"))
            process = subprocess.Popen(list(map(str, line)), env=environment, cwd=folder, stdout=log, stderr=log)
            stack.callback(kill, process)
            return process

        daemon("master", "master.Master", "--port", port, "--webui-port", 0)
        limits = "--cores", 1, "--memory", "1g", "--webui-port", 0
        workers = [daemon(name, "worker.Worker", *limits, "--work-dir", folder / name, url) for name in "ab"]
        until(lambda: (folder / "master.log").read_text().count("Registering worker") >= 2)
        yield url, workers


def test_local_threads(tmp_path, command):
    question = "query", rewriting_network(tmp_path, 2), "--all-pairs"
    assert finish(start(command, *question, "--cluster", "local[2]")) == output(*question)


def test_a_standalone_cluster_that_loses_a_worker(tmp_path, command, shared, standalone):
    url, workers = standalone
    backbones = [shared / "data/networks" / name / "network.ppl" for name in ("stanford", "internet2")]
    question = "check", rewriting_network(tmp_path, 2), *backbones, "--format", "json"
    alone = output(*question)
    process = start(command, *question, "--cluster", url)
    try:
        busy = until(lambda: next(filter(is_working, workers), None) or process.poll() is not None)
        assert busy in workers, "the run ended before a worker had a task"
        kill(busy)
    finally:
        result = finish(process)
    (tmp_path / "alone.json").write_text(alone[1])
    (tmp_path / "spark.json").write_text(result[1])
    assert result == alone, f"compare the two reports in {tmp_path}"
    assert alone[0] == 1
