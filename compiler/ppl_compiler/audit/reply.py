"""Reads a reply. It is data of a few fixed kinds: it can name no file, and no device or policy of the origin."""

from dataclasses import dataclass, field
from typing import Any, get_args

from ppl_compiler.audit.copies import Pools, read_pools, read_rewrite
from ppl_compiler.audit.matches import MatchReader, Record, ranges_from
from ppl_compiler.audit.messages import Message, refusal
from ppl_compiler.audit.records import index_from, name_from, place_from, port_from, read_records
from ppl_compiler.audit.request import Request
from ppl_compiler.model import actions as a
from ppl_compiler.model import fields as f
from ppl_compiler.model.devices import Kind
from ppl_compiler.model.source import Span
from ppl_compiler.model.tables import Rule
from ppl_compiler.model.topology import Link, Node, Place
from ppl_compiler.model.values import parse_address, port_value
from ppl_compiler.readers.ppl.network import as_prefixes
from ppl_solvers.formula import FALSE, Formula, all_of, any_of, one_of

BY_LINK = 0
"""As the IP version of a next hop: its address is the number of one of the reply's links."""
_ENDS: dict[str, a.Action] = {
    "delivered": a.TO_SELF,
    "controller": a.TO_CONTROLLER,
    "black-hole": a.End("black-hole"),
    "loop": a.End("loop", "the other domain reports that it never leaves the device"),
    "unknown": a.unknown("the other domain cannot say what becomes of them"),
}


@dataclass
class Reported:
    """One device of the other domain."""

    node: Node
    kind: Kind
    whole: bool = True
    """Whether it has no other addresses."""
    unaddressed: bool = False
    """A router that sends from any address that no other node owns."""
    rules: list[Rule] = field(default_factory=list)
    ports: dict[str, None] = field(default_factory=dict)
    sends: Formula = FALSE


@dataclass
class Reply:
    answered: Formula = FALSE
    inside: Formula = FALSE
    """The traffic for which every sender that gets some of it delivered is among the entrances."""
    devices: dict[str, Reported] = field(default_factory=dict)
    """By name, in lower case."""
    links: list[Link] = field(default_factory=list)
    """A border has the origin's end as `b`."""
    borders: set[int] = field(default_factory=set)
    """The indices of those links."""
    entrances: list[Place] = field(default_factory=list)


def reply_head(request: Request) -> Record:
    return {"request": request.digest}


def read_reply(message: Message, request: Request) -> Reply:
    if message.records[0][1] != reply_head(request):
        raise refusal(f"{message.source.path} answers another request", "give the request that it was made for")
    reader = _Reader(request)
    read_records(message._replace(records=message.records[1:]), reader.read)
    return reader.reply


class _Reader:
    def __init__(self, request: Request) -> None:
        self.request, self.reply, self.matches = request, Reply(), MatchReader()

    def read(self, span: Span, record: Any) -> None:
        match record:
            case {"test": _}:
                self.matches.add(record)
            case {"answered": answered}:
                self.reply.answered = self.matches.get(answered)
                self.reply.inside = self.matches.get(record.get("inside", False))
            case {"device": name, "kind": kind} if kind in get_args(Kind):
                self.add_device(span, name_from(name), kind, record)
            case {"link": number, "ends": list(ends)} if number == len(self.reply.links):
                self.add_link(span, [self.place(end) for end in ends], record)
            case {"entrance": place}:
                self.reply.entrances.append(self.place(place))
            case {"entry": name, "in": list(ports), "match": _, "copies": list()}:
                self.add_entry(span, self.device(name), [self.place([name, port]).port for port in ports], record)
            case _:
                raise ValueError("it is of no known kind")

    def device(self, name: object) -> Reported:
        if (device := self.reply.devices.get(name_from(name).lower())) is None:
            raise ValueError(f"{name} is not a device of the reply")
        return device

    def place(self, value: object) -> Place:
        name, port = place_from(value)
        device = self.device(name)
        device.ports |= dict.fromkeys([port] if port else ())
        return Place(device.node.name, port)

    def add_device(self, span: Span, name: str, kind: Kind, record: Record) -> None:
        if name.lower() in self.reply.devices:
            raise ValueError(f"{name} is described twice")
        texts = record.get("addresses", [])
        ranges = {v: ranges_from(f.FAMILIES[v].dst, [t for t in texts if (":" in t) == (v == 6)]) for v in f.FAMILIES}
        node = Node(name, span, "middlebox" if record.get("middlebox") else "node")
        if kind == "host":
            node = Node(name, span, "host", as_prefixes(ranges))
        flags = record.get("whole", True) is True, record.get("unaddressed") is True
        self.reply.devices[name.lower()] = Reported(node, kind, *flags)

    def add_link(self, span: Span, ends: list[Place], record: Record) -> None:
        if any(end.port is None for end in ends):
            raise ValueError("a link lacks a port")
        if "border" in record:
            self.reply.borders.add(len(self.reply.links))
            ends.append(self.request.borders[index_from(record["border"], len(self.request.borders))].own)
        if len(ends) != 2:
            raise ValueError("a link does not have two ends")
        delay, jitter = (index_from(record[key], 2**63) if key in record else None for key in ("delay", "jitter"))
        self.reply.links.append(Link(ends[0], ends[1], span, "", None, delay, jitter, record.get("tunnel") is True))

    def add_entry(self, span: Span, device: Reported, ports: list[str | None], record: Record) -> None:
        name, packets = device.node.name, self.matches.get(record["match"])
        actions, pools = read_pools(record.get("pools", []))
        if record.get("choice"):
            actions += (a.Assume(f"{name} makes this one of the choices that it has"),)
        actions += tuple(a.Clone(self.copy(device, dict(copy), pools)) for copy in record["copies"]) or (a.DROP,)
        if None in ports:
            device.sends = any_of(device.sends, packets)
        entering = one_of(f.IN_PORT, (port_value(port) if port else 0 for port in ports))
        silent = device.kind == "host" and record["copies"]  # a host is a hop only where it drops the packet
        id = "" if silent else f"{name}:{len(device.rules) + 1}"
        device.rules.append(Rule(id, all_of(entering, packets), actions, span, fixed=True))

    def copy(self, device: Reported, record: Record, pools: Pools) -> a.Program:
        outcome, port = record["outcome"], port_from(record.get("port"))
        if port is None or outcome not in ("delivered", "black-hole"):
            return (*read_rewrite(record, pools), _ENDS[outcome])
        if outcome == "delivered":
            device.ports[port] = None
        hop = parse_address(record["next_hop"]) if "next_hop" in record else None
        if "link" in record:
            hop = BY_LINK, index_from(record["link"], len(self.reply.links))
            if (device.node.name, port) not in self.reply.links[hop[1]][:2]:
                raise ValueError(f"port {port} is not on that link")
        return (*read_rewrite(record, pools), a.Output(port, back=True, next_hop=hop))
