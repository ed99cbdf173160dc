"""Keys, and the signed envelope of requests and replies.

A message is JSON of a fixed layout: a line with the key and the signature, then one record a line. The signature
covers the exact text after the first line, so nothing is parsed before it is known who wrote it.
"""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256
from typing import Any, Literal, NamedTuple

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ppl_compiler.model.source import BadInput, Problem, Source, Span

Kind = Literal["request", "reply"]
VERSION = 1
MAX_BYTES: dict[Kind, int] = {"request": 4 * 2**20, "reply": 64 * 2**20}
_MAX_KEY_BYTES = 4096
_HEAD = re.compile(
    r'\{"version": (\d{1,9}), "type": "(request|reply)", "key": "([0-9a-f]{64})", "signature": "([0-9a-f]{128})", '
    r'"body": \['
)
_TAIL = "]}"
_AS_WRITTEN = "get the file again, exactly as it was written"


class Untrusted(BadInput):
    """It is not shown that a trusted key signed the message."""


class Message(NamedTuple):
    source: Source
    digest: str
    """Of all that is signed."""
    records: list[tuple[Span, Any]]


def refusal(message: str, hint: str = "", kind: type[BadInput] = BadInput) -> BadInput:
    return kind(Problem(None, message, hint))


def new_key_pair() -> tuple[bytes, bytes]:
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private, key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)


def private_key(path: str) -> Ed25519PrivateKey:
    try:
        if isinstance(key := serialization.load_pem_private_key(_pem(path), None), Ed25519PrivateKey):
            return key
    except (ValueError, TypeError, UnsupportedAlgorithm):
        pass
    raise refusal(f"{path} is not an Ed25519 private key without a password", "give the .key file of `audit keygen`")


def public_key(path: str) -> bytes:
    try:
        if isinstance(key := serialization.load_pem_public_key(_pem(path)), Ed25519PublicKey):
            return key.public_bytes_raw()
    except (ValueError, UnsupportedAlgorithm):
        pass
    raise refusal(f"{path} is not an Ed25519 public key", "give the .pub file of `audit keygen`")


def _pem(path: str) -> bytes:
    return _text(read_bytes(path, _MAX_KEY_BYTES)).encode()


def read_bytes(path: str, limit: int) -> bytes:
    """One byte more than the limit, if there is one."""
    try:
        with open(path, "rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise refusal(f"cannot read {path}: {error.strerror}", "check the path") from None


def _text(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _signed(kind: Kind, key: bytes, body: str) -> bytes:
    return f"ppl-compile audit {kind} {VERSION}\0".encode() + key + body.encode(errors="replace")


def seal(kind: Kind, records: Iterable[Mapping[str, object]], key: Ed25519PrivateKey) -> bytes:
    body, public = ",\n".join(map(json.dumps, records)), key.public_key().public_bytes_raw()
    signature = key.sign(_signed(kind, public, body))
    head = json.dumps({"version": VERSION, "type": kind, "key": public.hex(), "signature": signature.hex(), "body": []})
    data = f"{head.removesuffix(_TAIL)}\n{body}\n{_TAIL}\n".encode()
    check_size(kind, f"the {kind}", len(data))
    return data


def check_size(kind: Kind, name: str, size: int) -> None:
    if size > MAX_BYTES[kind]:
        raise refusal(f"{name} is over the size limit of {MAX_BYTES[kind] >> 20} MiB", "audit less traffic at a time")


def unseal(kind: Kind, name: str, data: bytes, trusted: Collection[bytes] | None) -> Message:
    """`trusted` is None only for one's own request, which any key may have signed."""
    check_size(kind, name, len(data))
    source = Source(name, _text(data))
    first, _, rest = source.text.strip().partition("\n")
    body, _, last = rest.rpartition("\n")
    if not (head := _HEAD.fullmatch(first)) or last != _TAIL:
        message = f"{name} is no audit {kind}, or was altered or cut short: its signature cannot be checked"
        raise refusal(message, _AS_WRITTEN)
    if int(head[1]) != VERSION:
        raise refusal(f"{name} is of version {head[1]}, not {VERSION}", "use one release in both domains")
    if head[2] != kind:
        raise refusal(f"{name} is a {head[2]}, not a {kind}", "check the order of the files")
    key = bytes.fromhex(head[3])
    if trusted is not None and key not in trusted:
        message = f"{name} bears the signature of a key that is not trusted ({head[3][:16]}…)"
        raise refusal(message, "--trust takes the other domain's .pub file", Untrusted)
    signed = _signed(kind, key, body)
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(bytes.fromhex(head[4]), signed)
    except (InvalidSignature, ValueError):
        raise refusal(f"the signature of {name} is wrong: it was altered or forged", _AS_WRITTEN, Untrusted) from None
    start = source.text.count("\n", 0, source.text.index(first)) + 2
    try:
        records = [json.loads(line.removesuffix(",")) for line in body.split("\n")]
    except (ValueError, RecursionError):
        raise refusal(f"{name} is signed but malformed: a line of its body is not JSON") from None
    spans = (Span(source, line) for line in range(start, start + len(records)))
    return Message(source, sha256(signed).hexdigest(), list(zip(spans, records, strict=True)))
