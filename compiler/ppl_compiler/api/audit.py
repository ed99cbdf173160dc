"""`audit`: does another domain carry my traffic as agreed?"""

from __future__ import annotations

import os
from collections.abc import Iterable
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from ppl_compiler.api.extras import needs_extra
from ppl_compiler.api.files import write_atomically
from ppl_compiler.api.inputs import StrPath, make_settings, split_names
from ppl_compiler.model.report import Report
from ppl_compiler.model.source import BadInput, Source
from ppl_solvers.budget import Undecided
from ppl_solvers.solver import Engine

with needs_extra("audit"):
    from ppl_compiler.audit import messages

if TYPE_CHECKING:
    from ppl_compiler.audit.request import Request
    from ppl_compiler.audit.service import Server
    from ppl_compiler.model.document import Document
    from ppl_solvers.formula import Formula

LIFETIME = 24 * 3600.0
SERVING_SECONDS = 60.0
Keys = StrPath | Iterable[StrPath]


class Disclosed(NamedTuple):
    """What a reply gives away."""

    devices: tuple[str, ...]
    links: int
    entries: int
    whole: bool
    """Whether all the traffic that was asked about is agreed."""


def audit_keygen(name: StrPath) -> tuple[str, str]:
    """Writes `name.key`, which only its owner can read, and `name.pub`. Neither may exist."""
    paths = f"{os.fspath(name)}.key", f"{os.fspath(name)}.pub"
    made: list[str] = []
    try:
        for path, data, mode in zip(paths, messages.new_key_pair(), (0o600, 0o644), strict=True):
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                made.append(path)
                file.write(data)
    except OSError as error:
        for half in made:
            os.unlink(half)
        hint = "a key is never overwritten; choose another name" if isinstance(error, FileExistsError) else ""
        raise messages.refusal(f"cannot write {path}: {error.strerror}", hint) from None
    return paths


def audit_request(
    policies: StrPath,
    *,
    key: StrPath,
    out: StrPath,
    own: Iterable[str] = (),
    expires_in: float = LIFETIME,
    timeout: float | None = None,
) -> None:
    """Writes a signed request. `own` names the nodes without a table that belong to this domain."""
    from ppl_compiler.audit.asking import ask
    from ppl_compiler.audit.request import request_head

    signer, head, document = messages.private_key(os.fspath(key)), request_head(expires_in), _document(policies)
    records = ask(document, split_names(own), make_settings(timeout=timeout))
    _write(out, messages.seal("request", [head, *records], signer))


def audit_respond(
    request: StrPath,
    network: StrPath,
    *,
    key: StrPath,
    trust: Keys,
    agreed: str,
    out: StrPath,
    timeout: float | None = None,
) -> Disclosed:
    """Writes a signed reply about the traffic that is both asked for and agreed."""
    responder = _Responder(network, key, trust, agreed, timeout)
    asked = _request(request, responder.trusted)
    reply, disclosed = responder.reply(asked, *responder.load())
    _write(out, reply)
    return disclosed


def audit_serve(
    network: StrPath,
    *,
    key: StrPath,
    trust: Keys,
    agreed: str,
    host: str = "127.0.0.1",
    port: int = 0,
    timeout: float = SERVING_SECONDS,
) -> Server:
    """A server that listens at its `url`; call `serve_forever`. It reads the network anew for each request."""
    from ppl_compiler.audit.request import read_request
    from ppl_compiler.audit.service import Server

    responder, busy = _Responder(network, key, trust, agreed, timeout), Lock()
    responder.load()

    def answer(data: bytes) -> bytes:
        request = read_request(messages.unseal("request", "the request", data, responder.trusted))
        if not busy.acquire(timeout=min(timeout, 1e6)):
            raise Undecided
        try:
            return responder.reply(request, *responder.load())[0]
        except BadInput as error:
            if any(problem.span for problem in error.problems) or not responder.loaded:
                raise RuntimeError(
                    error
                ) from None  # it is about this domain's files, which are not the client's affair
            raise
        finally:
            busy.release()

    return Server(host, port, answer)


def audit_send(request: StrPath, url: str, *, out: StrPath, timeout: float = 3 * SERVING_SECONDS) -> None:
    """Posts a request to `audit serve` and saves the reply, which `audit_verify` has yet to check."""
    from ppl_compiler.audit.service import send

    data = messages.read_bytes(os.fspath(request), messages.MAX_BYTES["request"])
    messages.unseal("request", os.fspath(request), data, None)  # so that no other file is sent by mistake
    _write(out, send(url, data, timeout))


def audit_verify(
    reply: StrPath,
    policies: StrPath,
    *,
    request: StrPath,
    trust: Keys,
    own: Iterable[str] = (),
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    engine: Engine = "auto",
    timeout: float | None = None,
    at: str | None = None,
) -> Report:
    """The report of `check` on this domain and the reply together. `ignore` takes codes and policies."""
    from ppl_compiler.api.check import excuse_findings
    from ppl_compiler.audit.reply import read_reply
    from ppl_compiler.audit.verdict import judge

    message = _message("reply", reply, _public_keys(trust))
    asked = _request(request, None)
    answer, document = read_reply(message, asked), _document(policies)
    ids = {"default", *(item.id.lower() for item in (*document.policies, *document.assertions))}  # type: ignore[attr-defined]
    ignored = {name.lower() for name in split_names(ignore)}
    settings = make_settings(select=select, ignore=sorted(ignored - ids), engine=engine, timeout=timeout, at=at)
    report = judge(document, asked, answer, split_names(own), settings)
    if any(mark in source.text for source in document.sources for mark in ("ppl:", "PPL:")):
        from ppl_compiler.checks.adoption.ignores import apply_ignores

        # A comment that hides nothing here may be for a check that needs the whole network.
        report = apply_ignores(report, document.sources, settings._replace(codes=settings.codes - {"unused-ignore"}))
    return Report((excuse_findings(report, ignored),))


class _Responder:
    def __init__(self, network: StrPath, key: StrPath, trust: Keys, agreed: str, timeout: float | None) -> None:
        self._network, self._agreed, self._timeout = network, agreed, timeout
        self._key, self.trusted = messages.private_key(os.fspath(key)), _public_keys(trust)
        self.loaded = False

    def load(self) -> tuple[Document, Formula]:
        from ppl_compiler.model.vocabulary import Untied
        from ppl_compiler.readers.ppl.reader import read_predicate

        self.loaded = False
        document = _document(self._network)
        try:
            agreed = document.vocabulary.on_packets(read_predicate(self._agreed, document))
        except Untied:
            raise messages.refusal("--agreed names more than packet headers", "use addresses and ports") from None
        self.loaded = True
        return document, agreed

    def reply(self, request: Request, document: Document, agreed: Formula) -> tuple[bytes, Disclosed]:
        from ppl_compiler.audit.disclosure import disclose
        from ppl_compiler.audit.reply import reply_head

        records = disclose(document, request, agreed, make_settings(timeout=self._timeout))
        disclosed = Disclosed(
            tuple(record["device"] for record in records if "device" in record),
            sum("link" in record for record in records),
            sum("entry" in record for record in records),
            next(record["whole"] for record in records if "answered" in record),
        )
        return messages.seal("reply", [reply_head(request), *records], self._key), disclosed


def _public_keys(paths: Keys) -> set[bytes]:
    return {messages.public_key(os.fspath(p)) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)}


def _message(kind: messages.Kind, path: StrPath, trusted: set[bytes] | None) -> messages.Message:
    name = os.fspath(path)
    return messages.unseal(kind, name, messages.read_bytes(name, messages.MAX_BYTES[kind]), trusted)


def _request(path: StrPath, trusted: set[bytes] | None) -> Request:
    from ppl_compiler.audit.request import read_request

    return read_request(_message("request", path, trusted))


def _document(path: StrPath) -> Document:
    from ppl_compiler.readers.ppl.reader import read

    return read(Source.read(os.fspath(path)))


def _write(path: StrPath, message: bytes) -> None:
    if os.path.isfile(path) and b"PRIVATE KEY-----" in messages.read_bytes(os.fspath(path), 100):
        raise messages.refusal(f"{os.fspath(path)} is a private key, which is never overwritten", "change --out")
    write_atomically(path, message)
