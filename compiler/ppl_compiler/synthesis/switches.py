"""Flow tables that admit the demanded packets at the edge, carry them along their routes, and drop the rest.

Only the edge needs to be exact. Further in, nothing else arrives, so flows there test as little as they can. Where
routes that carry the same packets meet and part again, no header tells them apart, and one of them gets a VLAN tag.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ppl_compiler.encodings.packets import packet_sets
from ppl_compiler.model import fields as f
from ppl_compiler.model.document import Document
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem
from ppl_compiler.model.survey import Survey
from ppl_compiler.model.values import port_value
from ppl_compiler.synthesis.boxes import Box, Rules, boxes_in, decision_list
from ppl_compiler.synthesis.courses import Course, Courses, Hop, watched
from ppl_compiler.synthesis.flow_text import FIELDS, Send, check_port, flow_lines, pieces
from ppl_compiler.synthesis.result import Design, Table
from ppl_compiler.synthesis.wiring import Wiring
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import Var, equals, variables
from ppl_solvers.sets import Set, Sets

_DESTINATION = f.ETH_TYPE, f.DST_IP, f.DST_IP6
_IN_TRANSIT = tuple(dict.fromkeys((f.VLAN_TCI, *_DESTINATION, f.IN_PORT, *FIELDS)))
_UNTAGGED, _REPLY = equals(f.VLAN_TCI, 0), equals(f.REPLY, 1)
_VLAN_IDS = range(1, 4095)


class _Stream(NamedTuple):
    hops: tuple[Hop, ...]
    """Switches only."""
    packets: Set
    is_reply: bool = False


def design_switches(document: Document, settings: Settings) -> Design:
    _refuse_other_devices(document)
    wiring = Wiring(document)
    for node, ports in wiring.ports.items():
        for port in ports:
            check_port(document.topology.nodes[node], port)
    courses = Courses(document, wiring, settings)
    survey = Survey()
    survey.layout.add(_UNTAGGED, _REPLY, *(course.packets for course in courses.all))
    for pair in f.MIRRORED.items() if any(policy.replies for policy in document.policies) else ():
        survey.layout.alike(*pair)
    sets = packet_sets(survey, settings)
    streams = list(_streams(courses, wiring, sets))
    tags = _tags(streams, document)
    tables = _Tables(wiring, sets, bool(tags))
    for stream in streams:
        settings.deadline.check()
        tables.add(stream, tags.get(stream.hops))
    lines = {node: tables.lines(node) for node in wiring.ports}
    made = tuple(Table(node, "flows", "".join(f"{line}\n" for line in some)) for node, some in lines.items())
    return Design(wiring.topology(), made, sum(map(len, lines.values())), results=tuple(courses.unchecked))


def _refuse_other_devices(document: Document) -> None:
    for name in document.forwarding:
        message = f"{name} has a forwarding table already, and this target writes one for every node"
        raise BadInput(Problem(document.topology.nodes[name].span, message, "remove it, or use `ppl-compile repair`"))
    for firewall in document.firewalls:
        if firewall.rules.format == "ppl":
            message = "flow tables are not made for networks with NAT, load balancers or tunnels"
            raise BadInput(Problem(firewall.span, message, "use the target iptables, nftables or cisco"))


def _streams(courses: Courses, wiring: Wiring, sets: Sets) -> Iterator[_Stream]:
    """Each course, less the packets that an earlier one already takes along a route that fits its pattern."""
    unmatched = frozenset(sets.variables - set(FIELDS) | {f.IN_PORT, f.REPLY})
    turned = frozenset(f.MIRRORED.items())
    earlier: dict[tuple[str, str | None], list[tuple[Course, Set]]] = {}
    for course in courses.all:
        first = next((hop for hop in course.hops if hop.node in wiring.ports), None)
        if first is None:
            continue
        packets = sets.before(sets.of(course.packets), _entering(sets, first))
        packets = sets.exists(
            packets & sets.of(f.WELL_FORMED) if f.VLAN_TCI in variables(course.packets) else packets, unmatched
        )
        taken, parts = earlier.setdefault((course.hops[0].node, course.hops[0].in_port), []), []
        for other, its in taken:
            if (packets & its).satisfiable():
                monitor = courses.monitor(course.policy)
                if monitor.matches(watched(monitor, other.hops)):
                    parts.append((other.hops, packets & its))
                    packets &= ~its
        if packets.satisfiable():
            taken.append((course, packets))
            parts.append((course.hops, packets))
            yield _Stream(tuple(hop for hop in course.hops if hop.node in wiring.ports), packets)
        for hops, asked in parts if course.policy.replies else ():
            back = tuple(
                Hop(hop.node, hop.out_port, hop.in_port, None) for hop in hops[::-1] if hop.node in wiring.ports
            )
            answers = sets.exists(sets.before(asked, turned), frozenset({f.TCP_FLAGS, f.ICMP_TYPE, f.ICMP_CODE, f.TTL}))
            yield _Stream(back, answers, is_reply=True)


def _entering(sets: Sets, hop: Hop) -> frozenset[tuple[Var, int]]:
    return frozenset({(f.IN_PORT, port_value(str(hop.in_port)))} if sets.levels(f.IN_PORT) else ())


def _tags(streams: list[_Stream], document: Document) -> dict[tuple[Hop, ...], int]:
    """A VLAN for each route that would otherwise be confused with an earlier one."""
    arrivals: dict[tuple[str, str | None], list[tuple[_Stream, int]]] = {}
    confused: dict[tuple[Hop, ...], None] = {}
    for stream in streams:
        hops = stream.hops
        others = ((i, *other) for i in range(1, len(hops)) for other in arrivals.get(hops[i][:2], ()))
        if any(
            (stream.packets & other.packets).satisfiable()
            and _ports(hops[i:]) != _ports(other.hops[j:])
            and (_ports(hops[:i]) != _ports(other.hops[:j]) or stream.is_reply != other.is_reply)
            for i, other, j in others
        ):
            confused[hops] = None
        elif hops not in confused:
            for index in range(1, len(hops)):
                arrivals.setdefault(hops[index][:2], []).append((stream, index))
    if not confused:
        return {}
    tested = [policy for policy in document.policies if policy.demands and f.VLAN_TCI in variables(policy.traffic)]
    if tested or len(confused) > len(_VLAN_IDS):
        why = f"{tested[0].id} uses the VLAN itself" if tested else "there are too many of them"
        raise Undecided(f"routes with the same packets cross and need VLAN tags, but {why}; give the demands addresses")
    return dict(zip(confused, _VLAN_IDS, strict=False))


def _ports(hops: tuple[Hop, ...]) -> list[tuple[str, str | None, str | None]]:
    return [hop[:3] for hop in hops]


class _Tables:
    def __init__(self, wiring: Wiring, sets: Sets, tagging: bool) -> None:
        self._wiring, self._boxes = wiring, cache(lambda packets: boxes_in(sets, packets))
        self._plain: Box = {f.VLAN_TCI: ((0, 0),)} if tagging else {}
        self._edge: dict[str, Rules] = {node: [] for node in wiring.ports}
        self._transit: dict[str, Rules] = {node: [] for node in wiring.ports}

    def add(self, stream: _Stream, tag: int | None) -> None:
        boxes = [box | self._plain for box in self._boxes(stream.packets)]
        tagged: list[Box] = [{f.VLAN_TCI: ((f.VLAN_PRESENT | (tag or 0),) * 2,)}]
        for index, (node, in_port, out_port, _) in enumerate(stream.hops):
            vlan = tag and (tag if index == 0 else 0 if index == len(stream.hops) - 1 else None)
            send = frozenset({Send(vlan, "in_port" if out_port == in_port else str(out_port))})
            place = _arriving(str(in_port)) | ({f.REPLY: ((1, 1),)} if stream.is_reply and index == 0 else {})
            cases = self._transit[node] if index else self._edge[node]
            cases += ((box | place, send) for box in (tagged if tag and index else boxes))

    def lines(self, node: str) -> list[str]:
        wiring, edge = self._wiring, self._edge[node]
        transit = decision_list(self._transit[node], _IN_TRANSIT, pieces, (f.VLAN_TCI, *_DESTINATION))
        outer = dict.fromkeys([*wiring.edges[node], *(str(wiring.port(node, link)) for _, link in wiring.hosts[node])])
        guarded: Rules = [(_arriving(port), frozenset()) for port in outer]
        admitted = decision_list([*edge, *guarded], FIELDS, pieces, (f.IN_PORT,))
        while not transit and admitted and not admitted[-1][1]:
            admitted.pop()
        return flow_lines([*admitted, *transit])


def _arriving(port: str) -> Box:
    return {f.IN_PORT: ((port_value(port),) * 2,)}
