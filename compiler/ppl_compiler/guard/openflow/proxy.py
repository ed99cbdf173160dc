"""Accepts switches, knows which node each one is, and acts on what concerns the whole network."""

import asyncio
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple, Protocol, TextIO

from ppl_compiler.guard.checker import Verdict
from ppl_compiler.guard.devices import Device
from ppl_compiler.guard.entries import Change
from ppl_compiler.guard.openflow.addresses import Address, Credentials
from ppl_compiler.guard.openflow.connection import ENDINGS, PATIENCE, Connection, Refused
from ppl_compiler.guard.openflow.decode import NOT_MODELLED, Port
from ppl_compiler.guard.openflow.tables import Held
from ppl_compiler.guard.openflow.wire import VERSION_NAMES
from ppl_compiler.guard.updates import Updates, set_links
from ppl_compiler.model.network import shown_port
from ppl_compiler.model.source import BadInput, BadValue, Problem, Span, problem_at
from ppl_compiler.model.topology import Place


class Options(NamedTuple):
    listen: Address
    controller: Address
    credentials: Credentials = Credentials()
    datapaths: Mapping[int, str] = {}
    """The nodes of the switches that are not known by their number or their own port's name."""
    monitor: bool = False
    enforce: TextIO | None = None
    """The log of removed flows. Without one, none is removed."""
    poll: float = 30.0


class Report(Protocol):
    def __call__(self, event: str, verdict: Verdict | None = None, **details: object) -> None: ...


class Proxy:
    def __init__(self, updates: Updates, options: Options, report: Report) -> None:
        self.checker, self.options, self._updates, self._report = updates.checker, options, updates, report
        self._state = state = self.checker.state
        self._listening = options.credentials.context(options.listen, listening=True)
        self._connecting = options.credentials.context(options.controller, listening=False)
        self.turn = asyncio.Lock()
        """Held from the verdict on a change until its switch has confirmed it."""
        self._connections: dict[str, Connection] = {}
        self._ports_down: set[Place] = set()
        try:
            self._datapaths = {id: updates.device(name).name for id, name in options.datapaths.items()}
        except BadValue as error:
            raise BadInput(problem_at(None, error)) from None
        for name, device in state.wiring.devices.items():
            if device.kind == "open" and re.fullmatch(r"[sS]\d+", name):
                updates.device(name)
        self._awaited = {name for name, device in state.devices.items() if not device.routes}
        """The switches whose tables have not been read yet."""
        for name in sorted(self._awaited):
            self._check_ports(name)
        state.newcomers.clear()  # a switch without flows forwards nothing, unlike a node without a table
        self.checker.rewired()

    async def serve(self, started: Callable[[], None] = lambda: None) -> None:
        host, port, _ = listen = self.options.listen
        try:
            server = await asyncio.start_server(self._accept, host, port, ssl=self._listening)
        except OSError as error:
            raise BadInput(Problem(None, f"cannot listen on {listen}: {error.strerror}", "pick another")) from None
        self._report("listening", address=str(listen._replace(port=server.sockets[0].getsockname()[1])))
        started()
        await server.serve_forever()

    async def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        (host, port, _), connection = self.options.controller, None
        with ExitStack() as writers:
            writers.callback(_close, writer)
            try:
                try:
                    async with asyncio.timeout(PATIENCE):
                        controller = await asyncio.open_connection(host, port, ssl=self._connecting)
                except OSError as error:
                    raise Refused(f"cannot reach the controller: {_cause(error)}") from None
                writers.callback(_close, controller[1])
                connection = Connection(self, (reader, writer), controller)
                await connection.run()
            except* ENDINGS as errors:
                name = connection.name if connection else ""
                self._report("closed", device=name or None, reason=_cause(errors.exceptions[0]))
            finally:
                self._connections = {name: c for name, c in self._connections.items() if c is not connection}

    def admit(self, connection: Connection, datapath: int, ports: Sequence[Port]) -> Device:
        nodes = {name.lower(): name for name in self._state.wiring.devices}
        guesses = *(port.name.lower() for port in ports if port.number == "LOCAL"), f"s{datapath}"
        name = self._datapaths.get(datapath) or next((nodes[guess] for guess in guesses if guess in nodes), None)
        if name is None:
            raise Refused(f"no node is known for this switch: give --datapath {datapath:#x}=NODE")
        if self._datapaths.setdefault(datapath, name) in (n for id, n in self._datapaths.items() if id != datapath):
            del self._datapaths[datapath]
            raise Refused(f"switch {datapath:#x} would be {name}, which another switch already is")
        device = self._updates.device(name)
        if device.routes:
            raise Refused(f"{name} is a router in the file, and no switch")
        self._check_ports(name)
        if name in self._state.newcomers:
            self._state.newcomers.remove(name)
            self.checker.rewired()
        if earlier := self._connections.get(name):
            earlier.close()
        self._connections[name] = connection
        return device

    def _check_ports(self, name: str) -> None:
        """A port that the file knows only by name would be taken for another than the number in a flow."""
        node = self._state.document.topology.nodes[name]
        for place in self._state.wiring.wires:
            port = (shown_port(place.port) or "").lower().removeprefix(f"{name.lower()}-eth")
            if place.node == name and not port.isdecimal() and port != "local":
                message = f"a link of {name} has no port number, so its flows cannot be followed"
                raise BadInput(Problem(node.span, message, f"write its end as {name}:1, with the OpenFlow number"))

    def connected(self, connection: Connection, ports: Sequence[Port]) -> None:
        name, entries = connection.name, len(self._state.devices[connection.name].entries)
        self._report("connected", device=name, protocol=VERSION_NAMES[connection.version], entries=entries)
        self._awaited.discard(name)
        known = self._state.devices[name].ports
        for port in [port for port in known if not port.isdecimal() and port != "LOCAL"]:
            del known[port]  # the file's flows, which are gone now, knew it by name
        self.checker.rewired()
        self.ports_changed(name, ports)

    def ports_changed(self, name: str, ports: Iterable[Port]) -> None:
        """A link is down while the port at either end is."""
        device, known = self._state.devices[name], len(self._state.devices[name].ports)
        before = self._links_down()
        for number, _, up in ports:
            if number != "LOCAL":
                device.ports.setdefault(number, Span(device.written.source, device.written.source.first_line))
            (self._ports_down.discard if up else self._ports_down.add)(Place(name, number))
        if len(device.ports) != known:
            self.checker.rewired()
        after = self._links_down()
        for links, up in (after - before, False), (before - after, True):
            if links:
                ends = [
                    [str(link.a), str(link.b)]
                    for link in map(self._state.document.topology.links.__getitem__, sorted(links))
                ]
                self._report("link", set_links(self.checker, links, up), links=ends, up=up)

    def _links_down(self) -> set[int]:
        wiring = self._state.wiring
        places = (Place(node, wiring.port(node, str(port))) for node, port in self._ports_down)
        return {wire.link for place in places for wire in wiring.wires.get(place, ())}

    def judged(self, name: str, verdict: Verdict, changes: Sequence[Change], undo: Sequence[Change]) -> None:
        if verdict.findings or not verdict.accepted:
            self._report("change", verdict, device=name, **_described(changes, undo))

    def happened(self, event: str, name: str, changes: Sequence[Change]) -> None:
        """Changes that nobody asked the guard about."""
        verdict = self.checker.propose(changes, force=True)
        if verdict.findings or verdict.undecided:
            self._report(event, verdict._replace(accepted=True), device=name, **_described(changes, self.checker.undo))

    async def review_once_complete(self) -> None:
        """The caller has the turn. While a switch is unread, no fault is sure enough to remove a flow for it."""
        if self._awaited:
            self._report("waiting", devices=sorted(self._awaited))
            return
        verdict = self.checker.existing()
        self._report("existing", verdict)
        await self._enforce(verdict)

    async def order(self, decide: Callable[[], Verdict]) -> None:
        """A line of the stream. A link may soon be back, so no flow is removed for its sake."""
        async with self.turn:
            down, verdict = set(self._state.down), decide()
            self._report("update", verdict)
            if down == self._state.down and not self._awaited:
                await self._enforce(verdict)

    async def _enforce(self, verdict: Verdict) -> None:
        if (log := self.options.enforce) is None:
            return
        for name in dict.fromkeys(entry.device for entry in verdict.remove or ()):
            doomed = [entry for entry in verdict.remove or () if entry.device == name]
            flows = [e.origin.flow for e in doomed if isinstance(e.origin, Held)]
            flows = [flow for flow in flows if NOT_MODELLED not in flow.actions]  # its text could not put it back
            if flows and (connection := self._connections.get(name)):
                command = "ovs-ofctl", "-O", VERSION_NAMES[connection.version], "add-flow", name
                log.writelines(shlex.join((*command, flow.text)) + "\n" for flow in flows)
                log.flush()
                with suppress(OSError):  # a pipe or a terminal
                    os.fsync(log.fileno())
                with suppress(*ENDINGS):
                    await connection.remove(flows)
            held = self._state.devices[name].entries
            for event, there in ("removed", False), ("not-removed", True):
                if texts := [entry.text for entry in doomed if (entry.key in held) == there]:
                    self._report(event, device=name, entries=texts)


def _described(changes: Sequence[Change], undo: Sequence[Change]) -> dict[str, list[str]]:
    added = [entry.text for _, _, entry in changes if entry]
    deleted = [old.entry.text for new, old in zip(changes, undo, strict=False) if old.entry and not new.entry]
    return {key: texts for key, texts in (("add", added), ("delete", deleted)) if texts}


def _cause(error: BaseException) -> str:
    if isinstance(error, EOFError | ConnectionResetError | BrokenPipeError):
        return "a peer hung up"
    return "a peer did not answer in time" if isinstance(error, TimeoutError) else str(error)


def _close(writer: asyncio.StreamWriter) -> None:
    """A peer that reads nothing more must not keep its buffer alive."""
    writer.transport.abort() if writer.transport.get_write_buffer_size() else writer.close()
