"""One HTTP exchange with limits. It goes to the named host alone: through no proxy, and after no redirect."""

import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from threading import Event, Timer
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from ppl_compiler.model.source import BadInput, Problem


class Answer(NamedTuple):
    status: int
    body: bytes


def parse_url(url: str) -> SplitResult:
    """No message quotes it, as it may hold a password."""
    with suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if "@" in url:
            raise BadInput(Problem(None, "the URL must not hold a user or password", "see --help for how to log in"))
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query:
            return parts
    raise BadInput(Problem(None, "the URL cannot be used", "write one such as http://127.0.0.1:8080"))


@contextmanager
def time_limit(connection: socket.socket, seconds: float) -> Iterator[Event]:
    """Cuts the connection when the time is up, however slowly the peer drips bytes. The event says that it did."""
    late, handle = Event(), socket.fromfd(connection.fileno(), connection.family, connection.type)

    def cut() -> None:
        late.set()
        with suppress(OSError):
            handle.shutdown(socket.SHUT_RDWR)

    timer = Timer(seconds, cut)
    timer.daemon = True
    timer.start()
    try:
        yield late
    finally:
        timer.cancel()
        timer.join()
        handle.close()


def exchange(
    url: SplitResult, seconds: float, limit: int, headers: Mapping[str, str], body: bytes | None = None
) -> Answer:
    """A GET, or a POST of the body."""
    seconds, late = min(seconds, 1e6), Event()
    try:
        connection = (HTTPSConnection if url.scheme == "https" else HTTPConnection)(url.netloc, timeout=seconds)
        try:
            connection.connect()
            with time_limit(connection.sock, seconds) as late:
                connection.request("GET" if body is None else "POST", url.path or "/", body, dict(headers))
                with connection.getresponse() as response:
                    data = response.read(limit + 1)
                    missing = len(data) <= limit and response.length
        finally:
            connection.close()
        if late.is_set() or missing:
            raise ConnectionError(0, "the answer was cut short")
    except (OSError, HTTPException, ValueError) as error:
        if late.is_set() or isinstance(error, TimeoutError):
            raise BadInput(Problem(None, f"{url.geturl()} did not answer in {seconds:g} seconds")) from None
        cause = getattr(error, "strerror", None) or "the answer is not HTTP"
        raise BadInput(Problem(None, f"cannot fetch {url.geturl()}: {cause}", "check the address and port")) from None
    if len(data) > limit:
        raise BadInput(Problem(None, f"the answer of {url.geturl()} is over the size limit of {limit / 2**20:g} MiB"))
    if 300 <= response.status < 400:
        raise BadInput(Problem(None, f"{url.geturl()} redirects, which is never followed", "give the final address"))
    return Answer(response.status, data)
