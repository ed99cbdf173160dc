"""OpenFlow's framing, the choice of a version, and the few messages that the proxy sends itself."""

import struct
from asyncio import StreamReader
from collections.abc import Iterator
from typing import Any, NamedTuple

from os_ken.ofproto import ofproto_v1_0, ofproto_v1_3
from os_ken.ofproto.ofproto_protocol import ProtocolDesc

V1_0, V1_3 = int(ofproto_v1_0.OFP_VERSION), int(ofproto_v1_3.OFP_VERSION)
VERSION_NAMES = {V1_0: "OpenFlow10", V1_3: "OpenFlow13"}
PROTOCOLS: dict[int, Any] = {version: ProtocolDesc(version) for version in VERSION_NAMES}
"""Each has os-ken's constants as `ofproto`, and its message classes as `ofproto_parser`."""
HELLO, ERROR = 0, 1
HEADER = struct.Struct("!BBHI")
_QUOTED_BYTES = 64


class Malformed(Exception):
    """It ends the connection."""


class Message(NamedTuple):
    version: int
    type: int
    xid: int
    data: bytes
    """With the header."""

    @property
    def body(self) -> bytes:
        return self.data[HEADER.size :]

    @property
    def ofproto(self) -> Any:
        return PROTOCOLS[self.version].ofproto


async def receive(reader: StreamReader, version: int | None = None) -> Message:
    header = await reader.readexactly(HEADER.size)
    its_version, kind, length, xid = HEADER.unpack(header)
    if length < HEADER.size:
        raise Malformed(f"a message says that it has {length} bytes")
    if version is None and kind != HELLO:
        raise Malformed("the first message is no OpenFlow hello")
    if version not in (None, its_version):
        raise Malformed(f"a message has version {its_version}, but {version} was agreed")
    return Message(its_version, kind, xid, header + await reader.readexactly(length - HEADER.size))


def records(data: bytes, length_at: int = 2, least: int = 8, padded: bool = False) -> Iterator[bytes]:
    """Cuts a list of records that state their own lengths. os-ken trusts those, and may loop for ever on a 0."""
    offset = 0
    while offset < len(data):
        length = int.from_bytes(data[offset + length_at : offset + length_at + 2])
        if not least <= length <= len(data) - offset or (length % 8 and not padded):
            raise Malformed(f"a part of a message says that it has {length} bytes")
        yield data[offset : offset + length]
        offset += length + -length % 8


def offered(hello: Message) -> set[int]:
    """The versions, of those that the guard speaks, that its sender may speak."""
    for element in records(hello.body, least=4, padded=True) if hello.version >= V1_3 else ():
        if int.from_bytes(element[:2]) == ofproto_v1_3.OFPHET_VERSIONBITMAP:
            return {version for version in PROTOCOLS if int.from_bytes(element[4:8]) >> version & 1}
    return {version for version in PROTOCOLS if version <= hello.version}


def pack(version: int, kind: int, xid: int, body: bytes = b"") -> bytes:
    return HEADER.pack(version, kind, HEADER.size + len(body), xid) + body


def hello(version: int) -> bytes:
    bitmap = struct.pack("!HHI", ofproto_v1_3.OFPHET_VERSIONBITMAP, 8, 1 << version)
    return pack(version, HELLO, 0, bitmap if version == V1_3 else b"")


def incompatible(their_hello: Message) -> bytes:
    version, reason = min(their_hello.version, V1_3), b"the guard needs OpenFlow 1.0 or 1.3 on both sides"
    codes = struct.pack("!HH", ofproto_v1_3.OFPET_HELLO_FAILED, ofproto_v1_3.OFPHFC_INCOMPATIBLE)
    return pack(version, HELLO, 0) + pack(version, ERROR, their_hello.xid, codes + reason)


def refusal(request: Message) -> bytes:
    """The error that says "no permission"."""
    ofp = request.ofproto
    codes = ofp.OFPET_BAD_REQUEST, ofp.OFPBRC_EPERM
    if request.type == ofp.OFPT_FLOW_MOD:
        codes = ofp.OFPET_FLOW_MOD_FAILED, ofp.OFPFMFC_EPERM
    elif request.version == V1_3 and request.type == ofp.OFPT_GROUP_MOD:
        codes = ofp.OFPET_GROUP_MOD_FAILED, ofp.OFPGMFC_EPERM
    return pack(request.version, ERROR, request.xid, struct.pack("!HH", *codes) + request.data[:_QUOTED_BYTES])


def request(version: int, name: str, xid: int) -> bytes:
    """One of os-ken's requests, for everything that it can ask about."""
    protocol = PROTOCOLS[version]
    ofp, parser = protocol.ofproto, protocol.ofproto_parser
    if name == "OFPFlowStatsRequest" and version == V1_0:
        message = parser.OFPFlowStatsRequest(protocol, 0, parser.OFPMatch(), 0xFF, ofp.OFPP_NONE)
    else:
        message = getattr(parser, name)(protocol)
    message.set_xid(xid)
    message.serialize()
    return bytes(message.buf)


def more_follows(reply: Message) -> bool:
    ofp = reply.ofproto
    multipart = ofp.OFPT_STATS_REPLY if reply.version == V1_0 else ofp.OFPT_MULTIPART_REPLY
    return bool(reply.type == multipart and int.from_bytes(reply.body[2:4]) & 1)


def multipart_body(reply: Message) -> bytes:
    return reply.body[4 if reply.version == V1_0 else 8 :]
