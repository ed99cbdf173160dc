"""What happens to one packet."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import islice

from ppl_compiler.api.inputs import StrPath, load
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Program
from ppl_compiler.model.document import Document
from ppl_compiler.model.evaluate import Box, judge
from ppl_compiler.model.findings import Hop, Subject
from ppl_compiler.model.lone import network_of, ways_in
from ppl_compiler.model.network import Network
from ppl_compiler.model.packets import ORDINARY, read_fields, show_packet
from ppl_compiler.model.source import BadInput, BadValue, did_you_mean, problem_at
from ppl_compiler.model.survey import Survey
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.model.topology import Place
from ppl_compiler.model.trace import NO_ROUTE, Path, Trace, Traced, Tracer, start_at
from ppl_compiler.model.values import port_name
from ppl_solvers.budget import Deadline, Undecided, room
from ppl_solvers.formula import Var

MAX_PATHS = 1000
PacketText = str | Mapping[str, object]


def trace(
    path: StrPath,
    packet: PacketText,
    *,
    start: str | None = None,
    chain: str | None = None,
    input_format: str | None = None,
    ipsets: Iterable[StrPath] = (),
    timeout: float | None = None,
) -> Traced:
    """Follows a packet from `start`, a host or `node:port`, or through one `chain` of a firewall by itself."""
    try:
        return PacketTracer(load(path, input_format, ipsets), Deadline(timeout)).trace(packet, start, chain)
    except BadValue as error:
        raise BadInput(problem_at(None, error)) from None


class PacketTracer:
    """Traces many packets through one input. A packet or place that cannot be read raises `BadValue`."""

    def __init__(self, model: Document | RuleSet, deadline: Deadline) -> None:
        self._model, self._deadline = model, deadline
        self._firewall: RuleSet | None = None
        self._usual: Iterable[Program] = ()
        if isinstance(model, RuleSet) and model.kind == "firewall":
            self._firewall = model
        elif isinstance(model, Document) and len(model.firewalls) == 1 and not model.topology.nodes:
            self._firewall = model.firewalls[0].rules
            if model.firewalls[0].chain or self._firewall.hooks:
                self._usual = ways_in(model.firewalls[0]).values()

    @room()
    def trace(self, packet: PacketText, start: str | None = None, chain: str | None = None) -> Traced:
        given = read_fields(_split(packet) if isinstance(packet, str) else packet)
        if self._firewall:
            return self._judge(self._firewall, {**ORDINARY, **given}, chain)
        return self._follow(given, start)

    @cached_property
    def _network(self) -> Network:
        return network_of(self._model)

    @cached_property
    def _survey(self) -> Survey:
        return Survey(Box(entry.program) for entry in (self._firewall.entries.values() if self._firewall else ()))

    def _judge(self, rules: RuleSet, packet: f.Packet, chain: str | None) -> Traced:
        entries = rules.entries
        if chain is None and len(entries) != 1 and not self._usual:
            raise BadValue("say which chain or list the packet meets", f"give --chain, one of {', '.join(entries)}")
        name = _named(chain, entries, "chain or list to start at") if chain else next(iter(entries))
        programs = self._usual if self._usual and not chain else [entries[name].program]
        paths: dict[object, Path] = {}
        for copy in (copy for program in programs for copy in judge(program, packet, self._survey.picks)):
            ports = (port_name(packet[var]) if packet.get(var) else None for var in (f.IN_PORT, f.OUT_PORT))
            hop = Hop(
                rules.name, next(ports), next(ports), show_packet(copy.packet), tuple(map(Subject.of, copy.rules))
            )
            paths.setdefault((copy.outcome, hop.rules), Path(copy.outcome, (hop,), "", copy.reason, copy.assumptions))
        return Traced(show_packet(packet), tuple(paths.values()))

    def _follow(self, given: dict[Var, int], start: str | None) -> Traced:
        if given.get(f.VLAN_TAGS[1]):
            self._expect_two_tags()
        network = self._network
        place = self._place(start, given)
        owned = network.addresses.get(place.node, {}) if place.port is None else {}
        if owned and f.ETH_TYPE not in given:
            given[f.ETH_TYPE] = f.IPV4 if 4 in owned else f.IPV6
        for version, ranges in owned.items():
            if ranges:
                given.setdefault(f.FAMILIES[version].src, min(ranges[0][0] + 1, ranges[0][1]))
        position, tracer = start_at(place, {**ORDINARY, **given}), Tracer(network, self._deadline)
        traces: list[Trace] = []
        try:
            traces += islice(filter(tracer.is_real, tracer.traces(position)), MAX_PATHS + 1)
            complete = len(traces) <= MAX_PATHS
        except Undecided:
            complete = False
        if not traces and complete:
            traces = [Trace("dropped", next(tracer.traces(position)).visits[:2], NO_ROUTE)]
        witnesses = ((trace, tracer.witness(trace)) for trace in traces[:MAX_PATHS])
        paths = tuple(Path(t.outcome, w.hops, w.end, t.reason, w.assumptions) for t, w in witnesses)
        return Traced(show_packet({**position.packet, f.IN_PORT: 0}), paths, complete)

    def _expect_two_tags(self) -> None:
        """Switches look for a second VLAN tag only where something pushes one. Here the sender does."""
        for rules in self._model.forwarding.values() if isinstance(self._model, Document) else [self._model]:
            if not rules.pushes_tags:
                rules.pushes_tags = True
                vars(self).pop("_network", None)

    def _place(self, start: str | None, given: Mapping[Var, int]) -> Place:
        devices = self._network.devices
        if start is None and len(devices) != 1:
            raise BadValue("say where the packet starts", "give --from, a host or node:port")
        node, _, port = (start or next(iter(devices))).partition(":")
        if start in devices:
            node, port = start, ""
        elif len(devices) == 1 and not port and node.lower() != next(iter(devices)).lower():
            node, port = next(iter(devices)), node
        node = _named(node, devices, "host or node")
        port = port or (port_name(given[f.IN_PORT]) if given.get(f.IN_PORT) else "")
        if not port and devices[node].kind == "switch":
            raise BadValue(f"say which port of {node} the packet enters by", f"write --from {node}:PORT")
        place, device = Place(node, self._network.port(node, port) if port else None), devices[node]
        if place.port and place.port not in (ports := device.box.ports or ()):
            if self._network.topology.nodes[node].ports is not None or device.kind == "host":
                raise BadValue(f"{node} has no port {port}", f"its ports are {', '.join(ports[:20])}")
            devices[node] = device._replace(box=device.box._replace(ports=(*ports, place.port)))
        return place


def _named(name: str, known: Iterable[str], what: str) -> str:
    names = list(known)
    matching = [name] if name in names else [other for other in names if other.lower() == name.lower()]
    if not matching:
        raise BadValue(f"{name} is not a {what}", did_you_mean(name, names) or f"use one of {', '.join(names[:20])}")
    return matching[0]


def _split(text: str) -> dict[str, str]:
    fields: dict[str, str] = {}
    for part in re.split(r"[,\s]+", re.sub(r"\s*==?\s*", "=", text.strip())):
        name, equal, value = part.partition("=")
        if part and not equal and part.lower() not in ("tcp", "udp", "icmp", "sctp"):
            raise BadValue(f"{part} has no value", 'write fields as in "dst_ip=10.0.2.12, protocol=tcp, dst_port=80"')
        fields |= {name: value.strip('"')} if equal else {"protocol": part} if part else {}
    return fields
