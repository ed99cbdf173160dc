import json
import os
import time
from pathlib import Path
from random import Random

import pytest

from ppl_compiler import BadInput, audit_keygen
from ppl_compiler.audit import messages
from tests.audit.domains import ORIGIN, verdicts


def resign(path, kind, key, change):
    """As a domain would that holds its key but writes whatever it likes."""
    records = json.loads(path.read_text())["body"]
    path.write_bytes(messages.seal(kind, change(records), messages.private_key(key)))


def test_a_private_key_is_private_and_never_overwritten(domains, tmp_path):
    key = Path(domains.a_key).read_bytes()
    assert os.stat(domains.a_key).st_mode & 0o777 == 0o600
    with pytest.raises(BadInput, match="never overwritten"):
        audit_keygen(tmp_path / "a")
    domains.request = Path(domains.a_key)
    with pytest.raises(BadInput, match="never overwritten"):
        domains.ask()
    assert Path(domains.a_key).read_bytes() == key
    (tmp_path / "c.pub").touch()
    with pytest.raises(BadInput):
        audit_keygen(tmp_path / "c")
    assert not (tmp_path / "c.key").exists()


def test_keys_in_the_wrong_place_are_named(domains):
    domains.a_key, domains.b_pub = domains.a_pub, domains.b_key
    with pytest.raises(BadInput, match="not an Ed25519 private key"):
        domains.ask()
    with pytest.raises(BadInput, match="not an Ed25519 public key"):
        domains.verify()


def test_only_trusted_keys_count(domains):
    domains.audit()
    domains.a_pub, domains.b_pub = domains.b_pub, domains.a_pub
    for step in domains.respond, domains.verify:
        with pytest.raises(BadInput, match="not trusted"):
            step()


def test_no_byte_can_be_altered(domains):
    domains.audit()
    for path, step in (domains.reply, domains.verify), (domains.request, domains.respond):
        data = path.read_bytes()
        for at in Random(0).sample(range(len(data) - 1), 60):
            path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
            with pytest.raises(BadInput, match=r"altered|not trusted|version"):
                step()


def test_a_signed_request_is_no_reply(domains):
    domains.ask()
    domains.b_pub = domains.a_pub
    domains.reply.write_text(domains.request.read_text())
    with pytest.raises(BadInput, match="is a request, not a reply"):
        domains.verify()
    domains.reply.write_text(domains.request.read_text().replace('"request"', '"reply"'))
    with pytest.raises(BadInput, match="altered or forged"):
        domains.verify()


def test_a_reply_is_bound_to_its_request(domains):
    domains.audit()
    domains.ask()
    with pytest.raises(BadInput, match="answers another request"):
        domains.verify()


def test_a_request_expires(domains, monkeypatch):
    domains.ask(expires_in=600)
    domains.respond()
    later = time.time() + 700
    monkeypatch.setattr(time, "time", lambda: later)
    for step in domains.respond, domains.verify:
        with pytest.raises(BadInput, match="expired at"):
            step()
    resign(domains.request, "request", domains.a_key, lambda records: [records[0] | {"expires": 2**34}, *records[1:]])
    with pytest.raises(BadInput, match="over 30 days"):
        domains.respond()


def test_an_oversized_message_is_refused(domains):
    domains.request.write_bytes(b" " * (messages.MAX_BYTES["request"] + 1))
    with pytest.raises(BadInput, match="size limit of 4 MiB"):
        domains.respond()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_may_be_saved_as_on_windows(domains, encoding):
    expected = verdicts(domains.audit())
    for path in domains.reply, domains.request, Path(domains.b_pub):
        path.write_bytes(("\n" + path.read_text() + "\n").replace("\n", "\r\n").encode(encoding))
    assert verdicts(domains.verify()) == expected


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"device": "A1", "kind": "switch"}, "this domain's own"),
        ({"device": "IT", "kind": "host", "addresses": ["10.9.9.9"]}, "this domain's own"),
        ({"device": "hosts", "kind": "host"}, "this domain's own"),
        ({"device": 'x"; include "other.ppl', "kind": "host"}, "holds a quote"),
        ({"include": "other.ppl"}, "no known kind"),
        ({"link": 3, "ends": [["b1", "7"], ["a1", "1"]]}, "not a device of the reply"),
        ({"link": 3, "ends": [["b1", "7"]], "border": 1}, "out of range"),
        ({"entry": "a1", "in": ["1"], "match": True, "copies": []}, "not a device of the reply"),
    ],
)
def test_a_reply_is_only_data_about_the_other_domain(domains, record, cause):
    domains.audit()
    resign(domains.reply, "reply", domains.b_key, lambda records: [*records, record])
    with pytest.raises(BadInput, match=cause):
        domains.verify()


def test_any_signed_nonsense_is_refused_or_judged(domains):
    def garble(value):
        if isinstance(value, dict | list) and value and rng.random() < 0.8:
            key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
            value[key] = garble(value[key])
            return value
        return rng.choice((None, True, -1, 0, 2, 10**30, 1.5, "", "b3", "1/0", "::1", [], {}, [[]], ["b1", None]))

    domains.audit()
    rng, refused = Random(0), 0
    steps = (
        (domains.reply, "reply", domains.b_key, domains.verify),
        (domains.request, "request", domains.a_key, domains.respond),
    )
    for path, kind, key, step in steps:
        data = path.read_bytes()
        for _ in range(int(os.environ.get("AUDIT_SEEDS", 12)) * 5):
            path.write_bytes(data)
            resign(
                path, kind, key, lambda records: [garble(r) if rng.random() < 2 / len(records) else r for r in records]
            )
            try:
                step()
            except BadInput:
                refused += 1
    assert refused > 20


def test_agreed_must_be_about_packets(domains):
    domains.ask()
    with pytest.raises(BadInput, match="more than packet headers"):
        domains.respond(agreed="day == Mon")
    assert not domains.reply.exists()


def test_messages_without_inside_traffic_still_open(domains):
    def older(records):
        return [{key: value for key, value in record.items() if key != "inside"} for record in records]

    domains.ask(ORIGIN + "all admin {*} {dst_ip == DB, tcp_dst == 23} {*} {deny};")
    resign(domains.request, "request", domains.a_key, older)
    domains.respond()
    resign(domains.reply, "reply", domains.b_key, older)
    assert verdicts(domains.verify()) == {"no_ssh": "policy-violation", "all": "unchecked"}
