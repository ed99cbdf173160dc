"""The proxy's side of the protocol."""

import shutil
import ssl
import struct
import subprocess

import pytest

from ppl_compiler.cli import run
from tests.guard.peers import (
    BARRIER,
    ECHO,
    ERROR,
    EXPERIMENTER,
    FLOW_MOD,
    HELLO,
    MULTIPART,
    TABLE_MOD,
    Rig,
    flow_mod,
    message,
)

NETWORK = """
define host A 10.0.0.1 at s1:1; define host C 10.0.0.3 at s1:3; define link <s1:2, core:1>;
define firewall campus {
  any 10.0.0.1 any 10.0.0.3 any deny
  default accept
};
define flows core { actions=drop };
"""


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    (path := tmp_path_factory.mktemp("guard") / "network.ppl").write_text(NETWORK)
    return path


@pytest.fixture(scope="module")
def rig(network, command):
    with Rig() as rig:
        yield rig.start(command, network, "--datapath", "0x2a=core")


def offering(*versions):
    return message(HELLO, struct.pack("!HHI", 1, 8, sum(1 << version for version in versions)), version=max(versions))


def test_it_listens_on_loopback(rig):
    assert rig.host == "127.0.0.1"


@pytest.mark.parametrize(
    ("switch_hello", "controller_hello", "version"),
    [
        (offering(1, 4, 6), offering(1, 4, 6), 4),
        (offering(1, 5), message(HELLO), 1),
        (message(HELLO, version=6), message(HELLO, version=1), 1),
        (offering(5, 6), offering(4, 5, 6), None),
        (offering(4), message(HELLO, version=1), None),
    ],
    ids=range(5),
)
def test_it_agrees_on_a_version_or_refuses(rig, switch_hello, controller_hello, version):
    switch, controller = rig.peers()
    switch.send(switch_hello)
    controller.send(controller_hello)
    for peer in switch, controller:
        hello = peer.receive()
        if version:
            assert hello[:2] == (version, HELLO)
        else:
            assert peer.receive()[3][:4] == bytes(4) and peer.receive() is None
    switch.close()
    rig.guard.next("closed")


def test_an_unknown_switch_is_refused(rig):
    switch, controller = rig.peers()
    for peer in switch, controller:
        peer.send(message(HELLO))
    switch.receive()
    switch.answer(2, datapath=0x99)
    assert switch.receive() is None and "--datapath 0x99=NODE" in rig.guard.next("closed")["reason"]


def test_order_and_barriers_are_kept(rig):
    switch, controller = rig.connected()
    controller.send(flow_mod("10.0.0.1", 1, 1) + message(BARRIER, xid=2) + flow_mod("10.0.0.3", 3, 3))
    controller.send(message(BARRIER, xid=4))
    assert switch.receive()[1:3] == (FLOW_MOD, 1)
    switch.answer(4)
    answers = [controller.receive() for _ in range(3)]
    assert [answer[1:3] for answer in answers] == [(BARRIER + 1, 2), (ERROR, 3), (BARRIER + 1, 4)]
    assert answers[1][3] == struct.pack("!HH", 5, 4) + flow_mod("10.0.0.3", 3, 3)[:64]


@pytest.mark.parametrize(
    "unchecked",
    [
        message(EXPERIMENTER, struct.pack("!II", 0x2320, 13) + bytes(32)),
        message(EXPERIMENTER, struct.pack("!II", 0x4F4E4600, 2301) + bytes(8) + flow_mod("10.0.0.3", 3)),
        message(TABLE_MOD, struct.pack("!B3xI", 0, 1)),
        message(MULTIPART, struct.pack("!H6x", 12) + bytes(64)),
        message(33, bytes(8)),
        flow_mod("10.0.0.9", 3)[:-16] + struct.pack("!HHI8x", 0xFFFF, 16, 0x1234),
    ],
    ids=["nicira flow-mod", "bundle", "table-mod", "table features", "unknown type", "unknown action"],
)
def test_no_change_passes_unchecked(rig, unchecked):
    switch, controller = rig.connected()
    controller.send(unchecked + message(ECHO, xid=7))
    switch.answer()
    assert controller.receive()[1] == ERROR and switch.receive()[1:3] == (ECHO, 7)


@pytest.mark.parametrize(
    "malformed",
    [
        struct.pack("!BBHI", 4, ECHO, 3, 0),
        message(ECHO, version=1),
        message(FLOW_MOD, bytes(9)),
        flow_mod("10.0.0.9", 3)[:-14] + bytes(14),
    ],
    ids=["short length", "other version", "cut flow-mod", "action of no length"],
)
def test_a_malformed_message_closes_that_connection_only(rig, malformed):
    other_switch, other_controller = rig.connected(datapath=0x2A)
    switch, controller = rig.connected()
    controller.send(malformed)
    assert switch.receive() is None and controller.receive() is None
    other_controller.send(flow_mod("10.0.0.9", 2))
    assert other_switch.receive()[1] == FLOW_MOD
    other_switch.answer()


def test_a_switch_that_goes_away_with_a_change_holds_up_no_other(rig):
    other_switch, other_controller = rig.connected(datapath=0x2A)
    switch, controller = rig.connected()
    controller.send(flow_mod("10.0.0.9", 3))
    switch.receive()
    other_controller.send(flow_mod("10.0.0.8", 2))
    switch.close()
    assert other_switch.receive()[1] == FLOW_MOD
    other_switch.answer()


def test_a_slow_peer_holds_the_sender_back(rig):
    switch, _ = rig.connected()
    switch.socket.settimeout(0.5)
    with pytest.raises(TimeoutError):
        for _ in range(2000):
            switch.send(message(ECHO, bytes(60_000)))


def test_tls_takes_only_peers_of_the_authority(network, command, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    for name in "ours", "other":
        options = f"req -x509 -newkey ed25519 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem"
        subprocess.run(["openssl", *options.split()], cwd=tmp_path, check=True, capture_output=True)

    def wrapper(name, serves):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if serves else ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.load_cert_chain(tmp_path / f"{name}.pem", tmp_path / f"{name}.key")
        context.load_verify_locations(tmp_path / "ours.pem")
        return lambda plain: context.wrap_socket(plain, server_side=serves)

    pem, key = tmp_path / "ours.pem", tmp_path / "ours.key"
    with Rig() as rig:
        rig.start(command, network, "--certificate", pem, "--private-key", key, "--ca-cert", pem, scheme="ssl")
        switch, controller = rig.connected(as_switch=wrapper("ours", False), as_controller=wrapper("ours", True))
        controller.send(flow_mod("10.0.0.1", 1))
        assert switch.receive()[1] == FLOW_MOD
        with pytest.raises(ssl.SSLError):
            rig.peers(wrapper("ours", False), wrapper("other", True))
        rig.server.settimeout(0.5)
        with pytest.raises(TimeoutError):
            rig.peers(wrapper("other", False))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--listen 0", "no controller"),
        ("--enforce", "is for the proxy"),
        ("--listen here --controller 1", "not an address"),
        ("--listen ssl:0 --controller 1", "needs TLS"),
        ("--listen 0 --controller 1 --datapath 7=edge", "no device edge"),
    ],
)
def test_wrong_usage_is_explained(network, capsys, options, cause):
    assert run(["guard", str(network), *options.split()]) == 2
    assert cause in capsys.readouterr().err
