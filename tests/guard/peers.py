"""A switch and a controller that are mere sockets on loopback, to say what real ones would not."""

import socket
import struct
from contextlib import ExitStack

from tests.guard.processes import PATIENCE, Process

HELLO, ERROR, ECHO, EXPERIMENTER, FEATURES, FLOW_MOD, TABLE_MOD, MULTIPART, BARRIER = 0, 1, 2, 4, 5, 14, 17, 18, 20


def message(kind, body=b"", xid=0, version=4):
    return struct.pack("!BBHI", version, kind, 8 + len(body), xid) + body


def flow_mod(destination, port, xid=0, priority=5):
    """OpenFlow 1.3: sends one IPv4 address out of a port."""
    head = struct.pack("!16xBB4xHIII4x", 0, 0, priority, *[2**32 - 1] * 3)
    match = struct.pack("!HHIHI4s6x", 1, 18, 0x80000A02, 0x800, 0x80001804, socket.inet_aton(destination))
    return message(FLOW_MOD, head + match + struct.pack("!HH4xHHIH6x", 4, 24, 0, 16, port, 0), xid)


class Peer:
    def __init__(self, connection):
        self.socket, self.file = connection, connection.makefile("rb")
        connection.settimeout(PATIENCE)
        if connection.family == socket.AF_INET:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.send = connection.sendall

    def receive(self):
        """Version, type, xid and body; None once it is closed."""
        try:
            header = self.file.read(8)
        except ConnectionResetError:
            return None
        if not header:
            return None
        version, kind, length, xid = struct.unpack("!BBHI", header)
        return version, kind, xid, self.file.read(length - 8)

    def answer(self, count=1, datapath=1):
        """As a switch without ports or flows would."""
        for _ in range(count):
            _, kind, xid, body = self.receive()
            reply = {FEATURES: struct.pack("!Q16x", datapath), MULTIPART: body[:2] + bytes(6), BARRIER: b""}[kind]
            self.send(message(kind + 1, reply, xid))

    def close(self):
        self.file.close()
        self.socket.close()


class Rig(ExitStack):
    def start(self, command, network, *options, scheme="tcp"):
        self.server = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.server.settimeout(PATIENCE)
        addresses = "--listen", f"{scheme}:0", "--controller", f"{scheme}:{self.server.getsockname()[1]}"
        self.guard = self.enter_context(Process(command, "guard", network, *addresses, *options))
        _, self.host, self.port = self.guard.next("listening")["address"].split(":")
        return self

    def peers(self, as_switch=lambda plain: plain, as_controller=lambda plain: plain):
        switch = Peer(as_switch(socket.create_connection(("127.0.0.1", self.port))))
        self.callback(switch.close)
        controller = Peer(as_controller(self.server.accept()[0]))
        self.callback(controller.close)
        return switch, controller

    def connected(self, datapath=1, **wrappers):
        switch, controller = self.peers(**wrappers)
        for peer in switch, controller:
            peer.send(message(HELLO))
        assert switch.receive()[:2] == controller.receive()[:2] == (4, HELLO)
        switch.answer(4, datapath)
        self.guard.next("connected")
        return switch, controller
