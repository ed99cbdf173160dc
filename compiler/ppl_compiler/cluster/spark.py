"""Apache Spark as workers. It runs a lost task again on another worker."""

import os
import shutil
import socket
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from operator import call
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pyspark import SparkConf, SparkContext

from ppl_compiler.model.source import BadInput, Problem
from ppl_solvers.budget import Undecided

PATIENCE = 180
"""How many seconds a cluster may be without a worker. Spark itself would wait for ever."""
_LOOPBACK = "127.0.0.1"
_QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"  # Java only hands out the tasks
_URLS = "write local[N], or spark://HOST:PORT"


class Spark:
    def __init__(self, context: Any) -> None:
        self._context, self._seen = context, time.monotonic()

    @property
    def count(self) -> int:
        while not self._has_workers():
            time.sleep(0.1)
        return int(self._context._jsc.sc().defaultParallelism())

    def run(self, calls: Sequence[Callable[[], bytes]]) -> list[bytes]:
        with ThreadPoolExecutor(1) as thread:
            job = thread.submit(self._context.parallelize(calls, len(calls)).map(call).collect)
            try:
                while wait([job], 0.5).not_done:
                    self._has_workers()
            except BaseException:
                self._context.cancelAllJobs()
                raise
        if error := job.exception():
            raise Undecided(f"Spark could not finish: {_cause(error)}")
        return list(job.result())

    def _has_workers(self) -> bool:
        context = self._context._jsc.sc()
        if context.isLocal() or context.getExecutorMemoryStatus().size() > 1:  # the driver counts as one
            self._seen = time.monotonic()
            return True
        if context.isStopped() or time.monotonic() > self._seen + PATIENCE:
            raise Undecided(f"the Spark cluster at {self._context.master} has no worker to offer")
        return False


@contextmanager
def connect(url: str) -> Iterator[Spark]:
    _require_java()
    address = _own_address(url)
    quiet = f"-Dlog4j2.configurationFile={Path(__file__).with_name('log4j2.properties').as_uri()}"
    options = {
        "spark.driver.host": address,
        "spark.driver.bindAddress": address,
        "spark.driver.extraJavaOptions": f"{quiet} {_QUICK_START}",
        "spark.executor.extraJavaOptions": _QUICK_START,
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.python.worker.reuse": "false",
    }
    added = {"SPARK_LOCAL_IP": address, "PYSPARK_PYTHON": sys.executable}
    added = {name: value for name, value in added.items() if name not in os.environ}
    os.environ.update(added)
    try:
        context = SparkContext(url, "ppl-compile", conf=SparkConf().setAll(list(options.items())))
    except Undecided:
        raise
    except Exception as error:
        hint = f"{_URLS}; Spark needs Java 17 or later"
        raise BadInput(Problem(None, f"cannot start Spark on {url}: {_cause(error)}", hint)) from None
    finally:
        for name in added:
            del os.environ[name]
    try:
        yield Spark(context)
    finally:
        context.stop()


def _require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which(os.path.join(home, "bin", "java") if home else "java"):
        message = f"Spark needs Java, and there is none {f'in JAVA_HOME ({home})' if home else 'on the PATH'}"
        raise BadInput(Problem(None, message, "install Java 17 or later, or use --jobs"))


def _own_address(url: str) -> str:
    """The driver listens for its workers, so it leaves the loopback only when told to."""
    chosen = os.environ.get("SPARK_LOCAL_IP")
    if url.startswith("local"):
        return chosen or _LOOPBACK
    try:
        master = urlsplit(url.partition(",")[0])
        host, port = master.hostname, master.port
    except ValueError:
        host = port = None
    if (url.startswith("spark:") and not port) or not (host or url == "yarn"):
        raise BadInput(Problem(None, f"{url} is not the URL of a Spark master", _URLS))
    if not chosen and host not in (_LOOPBACK, "localhost"):
        hint = "set SPARK_LOCAL_IP to the address at which its workers can reach this machine"
        raise BadInput(Problem(None, f"the cluster at {url} needs a way back to this machine", hint))
    if url.startswith("spark:") and "," not in url:
        try:
            socket.create_connection((host, port or 0), timeout=10).close()
        except OSError as error:  # Spark would try for a minute
            raise BadInput(Problem(None, f"no Spark master answers at {url}: {error.strerror or error}")) from None
    return chosen or _LOOPBACK


def _cause(error: BaseException) -> str:
    """The last line before the first Java stack trace."""
    return str(error).partition("\n\tat ")[0].strip().rpartition("\n")[2].lstrip(": ")
