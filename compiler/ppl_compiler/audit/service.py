"""Requests and replies over HTTP: the body of a POST is the request file, and that of its answer the reply file."""

import json
import socket
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from threading import BoundedSemaphore
from typing import Any

from ppl_compiler.audit.messages import MAX_BYTES, Untrusted, check_size, refusal
from ppl_compiler.model.source import BadInput
from ppl_compiler.readers.live.web import exchange, parse_url, time_limit
from ppl_solvers.budget import Undecided

MAX_CONNECTIONS = 32
TRANSFER_SECONDS = 10.0


class Server(ThreadingHTTPServer):
    """`answer` raises `BadInput` for what the client may be told. Any other fault is only logged."""

    def __init__(self, host: str, port: int, answer: Callable[[bytes], bytes]) -> None:
        self.answer, self._slots = answer, BoundedSemaphore(MAX_CONNECTIONS)
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise refusal(f"cannot listen on {host} port {port}: {error.strerror}", "change --listen") from None
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}"

    def server_bind(self) -> None:
        super(HTTPServer, self).server_bind()  # without the lookup of its own name

    def process_request(self, request: Any, client_address: Any) -> None:
        if self._slots.acquire(blocking=False):
            super().process_request(request, client_address)
        else:
            self.shutdown_request(request)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(OSError):
                super().finish_request(request, client_address)
        finally:
            self._slots.release()


class _Handler(BaseHTTPRequestHandler):
    server: Server
    server_version, sys_version = "ppl-compile", ""
    timeout = TRANSFER_SECONDS

    def handle(self) -> None:
        self._request: bytes | None = None
        with time_limit(self.connection, TRANSFER_SECONDS):
            super().handle()
        if self._request is not None:
            self._send(*self._outcome(self._request))

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not (length.isascii() and length.isdigit() and len(length) < 20):
            return self._send(411, _error("the request needs a Content-Length"))
        try:
            check_size("request", "the request", int(length))
        except BadInput as error:
            return self._send(413, _error(str(error)))
        self._request = self.rfile.read(int(length))
        return None

    def _outcome(self, request: bytes) -> tuple[int, bytes]:
        try:
            return 200, self.server.answer(request)
        except BadInput as error:
            return 403 if isinstance(error, Untrusted) else 400, _error("; ".join(p.message for p in error.problems))
        except (Undecided, MemoryError):
            return 503, _error("the answer takes more time or memory than is allowed")
        except Exception as error:
            self.log_message("%s", str(error))
            return 500, _error("this domain cannot answer; its own log says why")

    def _send(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _error(message: str) -> bytes:
    return json.dumps({"version": 1, "error": message}).encode()


def send(url: str, request: bytes, seconds: float) -> bytes:
    check_size("request", "the request", len(request))
    status, body = exchange(parse_url(url), seconds, MAX_BYTES["reply"], {"Content-Type": "application/json"}, request)
    if status == 200:
        return body
    cause = "it is no audit server"
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        cause = str(json.loads(body)["error"])[:500]
    raise refusal(f"{url} refused the request ({status}): {cause}")
