import json
import socket
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection
from threading import Thread

import pytest

from ppl_compiler import BadInput
from ppl_compiler.api.audit import audit_send, audit_serve
from ppl_compiler.audit import service
from ppl_compiler.cli import run
from tests.audit.domains import FOREIGN, verdicts


@contextmanager
def serving(domains, **options):
    network = domains.file("foreign.ppl", FOREIGN)
    with audit_serve(network, key=domains.b_key, trust=domains.a_pub, agreed="dst_ip == DB", **options) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def test_the_commands_listen_on_loopback_and_answer(domains, command):
    domains.ask()
    keys = ["--key", domains.b_key, "--trust", domains.a_pub, "--agreed", "dst_ip == DB"]
    serve = [
        command,
        "audit",
        "serve",
        domains.file("foreign.ppl", FOREIGN),
        *keys,
        "--listen",
        "0",
        "--format",
        "json",
    ]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            assert url.startswith("http://127.0.0.1:")
            assert run(["audit", "send", str(domains.request), url, "--out", str(domains.reply)]) == 0
        finally:
            process.kill()
    assert verdicts(domains.verify()) == {"no_ssh": "policy-violation"}


def test_each_answer_is_from_the_tables_as_they_are_and_faults_stay_private(domains):
    domains.ask()
    with serving(domains) as server:
        domains.file("foreign.ppl", FOREIGN + "define flows secret from nowhere;")
        with pytest.raises(BadInput, match=r"\(500\): this domain cannot answer; its own log says why$"):
            audit_send(domains.request, server.url, out=domains.reply)
        domains.file("foreign.ppl", FOREIGN.replace("tp_dst=23", "tp_dst=22"))
        audit_send(domains.request, server.url, out=domains.reply)
    assert domains.verify().exit_code() == 0


def test_refusals_have_a_cause(domains):
    with serving(domains) as server:
        domains.a_key = domains.b_key
        domains.ask()
        with pytest.raises(BadInput, match=r"403.*not trusted"):
            audit_send(domains.request, server.url, out=domains.reply)
        for length, status in ("0", 400), ("-1", 411), (str(10**12), 413):
            connection = HTTPConnection(*server.server_address, timeout=20)
            connection.request("POST", "/", headers={"Content-Length": length})
            with connection.getresponse() as response:
                assert (response.status, "error" in json.load(response)) == (status, True)
    assert not domains.reply.exists()


def test_a_slow_client_is_cut_off_and_a_slow_answer_given_up(domains, monkeypatch):
    domains.ask()
    with serving(domains, timeout=1e-9) as server:
        with pytest.raises(BadInput, match="503"):
            audit_send(domains.request, server.url, out=domains.reply)
        monkeypatch.setattr(service, "TRANSFER_SECONDS", 0.1)
        with socket.create_connection(server.server_address, timeout=5) as client:
            client.sendall(b"POST / HTTP/1.0\r\nContent-Length: 50\r\n\r\n{")
            assert client.recv(100) == b""
