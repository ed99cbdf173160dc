"""One switch and its controller, with the guard between them.

Only one change is under way in the whole network at a time. A barrier of the guard's own follows it, and the next is
judged once that has come back: so each is judged against what the switches really hold, even if one refuses a change.
"""

from __future__ import annotations

import asyncio
import random
from asyncio import StreamReader, StreamWriter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from os_ken.ofproto import ofproto_v1_3 as v13

from ppl_compiler.guard.checker import Verdict
from ppl_compiler.guard.entries import Change
from ppl_compiler.guard.openflow import decode, wire
from ppl_compiler.guard.openflow.decode import Port, WireFlow, decoding
from ppl_compiler.guard.openflow.tables import Tables, is_harmless
from ppl_compiler.guard.openflow.wire import V1_3, Malformed, Message
from ppl_compiler.guard.updates import error_text
from ppl_compiler.model.source import BadInput, BadValue

if TYPE_CHECKING:
    from ppl_compiler.guard.openflow.proxy import Proxy

Stream = tuple[StreamReader, StreamWriter]
PATIENCE = 30.0
"""How many seconds a peer may take over one answer."""


class Refused(Exception):
    """The connection cannot be guarded."""


class Connection:
    def __init__(self, proxy: Proxy, switch: Stream, controller: Stream) -> None:
        self._proxy, self._checker = proxy, proxy.checker
        (self._from_switch, self._to_switch), (self._from_controller, self._to_controller) = switch, controller
        self.name, self.version = "", 0
        self._tables: Tables | None = None
        self._asked: dict[int, tuple[list[Message], asyncio.Future[list[Message]]]] = {}
        self._xid = random.SystemRandom().getrandbits(32)  # far from the controller's, in all likelihood
        self._under_way: bytes | None = None
        """The header of the change that the switch has not yet refused or confirmed."""
        self._settling: asyncio.Queue[tuple[asyncio.Future[list[Message]], list[Change], list[Change]]] = (
            asyncio.Queue()
        )
        self._has_turn = False

    async def run(self) -> None:
        """Ends only by an exception, or a group of them."""
        async with asyncio.timeout(PATIENCE):
            await self._agree_on_version()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._follow_switch())
                await self._identify()
                tasks.create_task(self._settle())
                tasks.create_task(self._poll())
                await self._follow_controller()
        finally:
            for _, answer in self._asked.values():
                _answer(answer, [])
            self._end_turn()

    def close(self) -> None:
        self._to_switch.transport.abort()

    async def _agree_on_version(self) -> None:
        """Neither side is greeted before the other has spoken, so both get the one version that all three have."""
        hellos = [await wire.receive(reader) for reader in (self._from_switch, self._from_controller)]
        self.version = max(wire.offered(hellos[0]) & wire.offered(hellos[1]), default=0)
        for writer, theirs in zip((self._to_switch, self._to_controller), hellos, strict=True):
            writer.write(wire.hello(self.version) if self.version else wire.incompatible(theirs))
        if not self.version:
            raise Refused("the switch and the controller do not both speak OpenFlow 1.0 or 1.3")

    async def _identify(self) -> None:
        features, ports = await self._features()
        device = self._proxy.admit(self, int.from_bytes(features.body[:8]), ports)
        self.name, tables = device.name, Tables(device, self.version)
        async with self._proxy.turn:
            self._checker.impose(tables.differences(*await self._listing()))
            self._tables = tables
            self._proxy.connected(self, ports)
            await self._proxy.review_once_complete()

    async def _features(self) -> tuple[Message, list[Port]]:
        (features,) = await self._ask("OFPFeaturesRequest")
        replies = await self._ask("OFPPortDescStatsRequest") if self.version == V1_3 else []
        with decoding():
            lists = map(wire.multipart_body, replies) if replies else [features.body[24:]]
            return features, [port for data in lists for port in decode.ports(self.version, data)]

    async def _listing(self) -> tuple[list[WireFlow], list[str]]:
        groups = await self._ask("OFPGroupDescStatsRequest", optional=True) if self.version == V1_3 else []
        flows = await self._ask("OFPFlowStatsRequest")
        with decoding():
            listed = (record for reply in groups for record in wire.records(wire.multipart_body(reply), 0))
            return [f for reply in flows for f in decode.listed_flows(reply)], [decode.group(r)[1] for r in listed]

    async def _poll(self) -> None:
        """Others may change a switch too, and not every flow says when it expires."""
        while self._tables:
            await asyncio.sleep(self._proxy.options.poll)
            async with self._proxy.turn:
                self._proxy.happened("found", self.name, self._tables.differences(*await self._listing()))
                self._proxy.ports_changed(self.name, (await self._features())[1])

    async def _follow_switch(self) -> None:
        while True:
            message = await wire.receive(self._from_switch, self.version)
            if self._is_for_controller(message):
                self._to_controller.write(message.data)
                await self._to_controller.drain()

    def _is_for_controller(self, message: Message) -> bool:
        if message.xid in self._asked and message.type not in _UNASKED:
            replies, answer = self._asked[message.xid]
            replies.append(message)
            if not wire.more_follows(message):
                del self._asked[message.xid]
                _answer(answer, replies)
            return False
        if message.type == wire.ERROR and message.body[4:12] == self._under_way:
            self._under_way = None
        elif message.type == v13.OFPT_FLOW_REMOVED and self._tables:
            with decoding():
                changes, wanted = self._tables.removal(message)
            self._proxy.happened("expired", self.name, changes)
            return wanted
        elif message.type == v13.OFPT_PORT_STATUS and self.name:
            with decoding():
                (port,) = decode.ports(self.version, message.body[8:])
            self._proxy.ports_changed(self.name, [port._replace(up=port.up and message.body[0] != v13.OFPPR_DELETE)])
        return True

    async def _follow_controller(self) -> None:
        while True:
            message = await wire.receive(self._from_controller, self.version)
            if is_harmless(message):
                self._to_switch.write(message.data)
            else:
                await self._proxy.turn.acquire()
                self._has_turn = True
                if not self._pass_on(message):
                    self._end_turn()
                    await self._ask("OFPBarrierRequest")  # the answers to earlier messages come first
                    self._to_controller.write(wire.refusal(message))
                    await self._to_controller.drain()
            await self._to_switch.drain()

    def _pass_on(self, message: Message) -> bool:
        assert self._tables
        monitor, changes, data, undo = self._proxy.options.monitor, list[Change](), message.data, list[Change]()
        try:
            with decoding():
                changes, data = self._tables.changes(message)
        except (BadValue, BadInput) as error:
            verdict = Verdict(False, undecided=(error_text(error),))
        else:
            verdict, undo = self._checker.propose(changes, force=monitor), self._checker.undo
        if verdict.accepted or monitor:
            self._under_way = data[: wire.HEADER.size]
            self._settling.put_nowait((self._send("OFPBarrierRequest", data), changes, undo))
        self._proxy.judged(self.name, verdict, changes, undo)
        return verdict.accepted or monitor

    async def _settle(self) -> None:
        while self._tables:
            barrier, changes, undo = await self._settling.get()
            async with asyncio.timeout(PATIENCE):
                await barrier
            if self._under_way:
                self._tables.installed(changes)
            else:
                self._checker.impose(reversed(undo))
            self._end_turn()

    def _end_turn(self) -> None:
        if self._has_turn:
            self._has_turn, self._under_way = False, None
            self._proxy.turn.release()

    async def remove(self, flows: Sequence[WireFlow]) -> None:
        """The caller has the turn. Afterwards the entries are what the switch lists, whatever it has refused."""
        if self._tables is None:
            return
        self._to_switch.write(b"".join(decode.strict_deletion(self.version, flow, 0) for flow in flows))
        await self._ask("OFPBarrierRequest")
        self._checker.impose(self._tables.differences(*await self._listing()))

    def _send(self, request: str, before: bytes = b"") -> asyncio.Future[list[Message]]:
        self._xid = (self._xid + 1) % 2**32
        answer: asyncio.Future[list[Message]] = asyncio.get_running_loop().create_future()
        self._asked[self._xid] = [], answer
        self._to_switch.write(before + wire.request(self.version, request, self._xid))
        return answer

    async def _ask(self, request: str, optional: bool = False) -> list[Message]:
        async with asyncio.timeout(PATIENCE):
            replies = await self._send(request)
        if not replies:
            raise ConnectionResetError
        if replies[-1].type != wire.ERROR:
            return replies
        if optional:
            return []
        raise Refused(f"the switch answers {request} with an error")


def _answer(answer: asyncio.Future[list[Message]], replies: list[Message]) -> None:
    if not answer.done():  # its asker may have given up
        answer.set_result(replies)


_UNASKED = v13.OFPT_ECHO_REQUEST, v13.OFPT_PACKET_IN, v13.OFPT_FLOW_REMOVED, v13.OFPT_PORT_STATUS
ENDINGS = OSError, EOFError, Malformed, Refused, BadInput, BadValue
"""What ends one connection and no other."""
