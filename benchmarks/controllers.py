"""Dead rules of a ClassBench list, in the JSON of each controller."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import PPL_COMPILE, Case
from benchmarks.rules import ALL_PORTS, DEAD, NAMES, Row, listed

SWITCH = "00:00:00:00:00:00:00:01"


def _ports(row: Row) -> Iterator[tuple[str, int]]:
    """OpenFlow has no ranges, so each is cut down to its first port."""
    sides = ("src", row.src_ports), ("dst", row.dst_ports)
    return ((side, ports[0]) for side, ports in sides if ports != ALL_PORTS)


def _match(row: Row) -> dict[str, object]:
    match = {"eth_type": 0x800, "ipv4_src": str(row.src), "ipv4_dst": str(row.dst)}
    ports = {f"{NAMES[row.protocol]}_{side}": port for side, port in _ports(row)}
    return {**match, "ip_proto": row.protocol, **ports} if row.protocol else match


def _ranked(rows: list[Row]) -> Iterator[tuple[Row, int, bool]]:
    """Each row with its priority, and whether it lets packets pass."""
    return ((row, 65535 - index * 65535 // len(rows), index % 2 == 0) for index, row in enumerate(rows))


def ryu(rows: list[Row]) -> object:
    counters = {"cookie": 0, "packet_count": 0, "byte_count": 0, "duration_sec": 1, "table_id": 0}
    flows = [
        {"priority": priority, **counters, "match": _match(row), "actions": ["OUTPUT:1"] * passes}
        for row, priority, passes in _ranked(rows)
    ]
    return {"1": flows}


def floodlight_pusher(rows: list[Row]) -> object:
    return [
        {"switch": SWITCH, "name": f"f{priority}", "priority": priority, **_match(row), "actions": "output=1" * passes}
        for row, priority, passes in _ranked(rows)
    ]


def floodlight_firewall(rows: list[Row]) -> object:
    return [
        {
            "priority": 65535 - priority,
            "src-ip": str(row.src),
            "dst-ip": str(row.dst),
            **({"nw-proto": NAMES[row.protocol].upper()} if row.protocol in (1, 6, 17) else {}),
            **{f"tp-{side}": port for side, port in _ports(row)},
            "action": "ALLOW" if passes else "DENY",
        }
        for row, priority, passes in _ranked(rows)
    ]


def onos(rows: list[Row]) -> object:
    keys = {"eth": "ethType", "ipv4": "ip", "ip": "protocol", "tcp": "tcpPort", "udp": "udpPort"}
    flows = [
        {
            "deviceId": "of:0000000000000001",
            "priority": priority,
            "treatment": {"instructions": [{"type": "OUTPUT", "port": "1"}] * passes},
            "selector": {
                "criteria": [{"type": n.upper(), keys[n.partition("_")[0]]: value} for n, value in _match(row).items()]
            },
        }
        for row, priority, passes in _ranked(rows)
    ]
    return {"flows": flows}


def _case(name: str, target: float, write: Callable[[list[Row]], object]) -> Case:
    def prepare(folder: Path) -> list[str]:
        (folder / "rules.json").write_text(json.dumps(write(listed(name)), indent=1))
        return [PPL_COMPILE, "rules.json", "--format", "json", *DEAD]

    def verify(output: str) -> bool:
        report = json.loads(output)
        return report["complete"] and bool(report["findings"])

    return Case(f"Dead rules, {name} as {write.__name__.replace('_', ' ')}", target, prepare, verify)


CASES = [
    _case(name, target, write)
    for name, target in (("fw1_10k", 1.5), ("fw1_100k", 15))
    for write in (ryu, floodlight_pusher, floodlight_firewall, onos)
]
