"""The bridges of the local Open vSwitch, through its own commands."""

import json
import os
import re
import subprocess
from collections.abc import Callable, Collection, Iterator
from typing import Any

from ppl_compiler.model.source import BadInput, Problem, did_you_mean
from ppl_compiler.model.topology import Place
from ppl_compiler.readers.live.pulled import Pulled, Switch

_ANY_VERSION = "--protocols=" + ",".join(f"OpenFlow1{minor}" for minor in range(6))
_COLUMNS = {"Bridge": "name,ports", "Port": "_uuid,interfaces", "Interface": "_uuid,name,ofport,type,options"}
_LOCAL, _INTERNAL_TABLE, _HIGHEST_PRIORITY = 65534, 254, 65535
_PORT_FLAGS = {"PORT_DOWN": "down", "NO_FLOOD": "no-flood", "NO_FWD": "no-forward", "NO_RECV": "no-receive"}
_COUNTERS = re.compile(r"\b(?:duration|n_(?:offload_)?(?:packets|bytes)|idle_age|hard_age)=[\d.]+s?, ")


def pull(only: Collection[str], seconds: float) -> Pulled:
    bridges = _bridges(seconds)
    for name in only:
        if name not in bridges:
            raise BadInput(Problem(None, f"Open vSwitch has no bridge {name}", did_you_mean(name, bridges)))
    pulled = Pulled("Open vSwitch")
    interfaces = {each["name"]: (bridge, each) for bridge, members in bridges.items() for each in members}
    places = {name: Place(bridge, _port(each["ofport"])) for name, (bridge, each) in interfaces.items()}
    patches = {
        name: dict(each["options"]).get("peer") for name, (_, each) in interfaces.items() if each["type"] == "patch"
    }
    system = {name for name, (_, each) in interfaces.items() if each["type"] in ("", "system")}
    peers = {**(_veth_peers(system, pulled, seconds) if system else {}), **patches}
    loose = {name for name, peer in patches.items() if peer not in patches or patches[peer] != name}
    pulled.notes += [
        f"The patch port {name} ({places[name]}) has no peer, so it is left out." for name in sorted(loose)
    ]
    for bridge in sorted(only or bridges):
        ports = [str(places[each["name"]].port) for each in bridges[bridge] if each["name"] not in loose]
        pulled.switches[bridge] = Switch(_tables(bridge, pulled, seconds), [port for port in ports if port != "LOCAL"])
    for name, peer in peers.items():
        if peer and name < peer and peers.get(peer) == name:
            ends = places[name], places[peer]
            pulled.links += [ends] if all(end.node in pulled.switches for end in ends) else []
    return pulled


def _port(number: int) -> str:
    return "LOCAL" if number == _LOCAL else str(number)


def _bridges(seconds: float) -> dict[str, list[dict[str, Any]]]:
    """Each bridge's working interfaces. One transaction reads all three tables."""
    listings = (word for table, columns in _COLUMNS.items() for word in ("--", f"--columns={columns}", "list", table))
    output = _run(seconds, "ovs-vsctl", "--format=json", "--data=json", *listings)
    bridges, ports, interfaces = (list(_rows(json.loads(line))) for line in output.splitlines() if line.strip())
    members = {port["_uuid"]: _items(port["interfaces"]) for port in ports}
    working = {each["_uuid"]: each for each in interfaces if isinstance(each["ofport"], int) and each["ofport"] > 0}
    return {
        bridge["name"]: [working[id] for port in _items(bridge["ports"]) for id in members[port] if id in working]
        for bridge in bridges
    }


def _rows(table: dict[str, Any]) -> Iterator[dict[str, Any]]:
    return (dict(zip(table["headings"], map(_plain, row), strict=True)) for row in table["data"])


def _plain(value: Any) -> Any:
    """Without the tags of OVSDB's notation."""
    match value:
        case ["set", list(items)]:
            return [_plain(item) for item in items]
        case ["uuid" | "map", inner]:
            return inner
    return value


def _items(value: Any) -> list[Any]:
    """A set of one is written as its member."""
    return value if isinstance(value, list) else [value]


def _veth_peers(names: Collection[str], pulled: Pulled, seconds: float) -> dict[str, str]:
    """`ip` names the peer only where it is in the same network namespace. Any other leads to a host."""
    try:
        links = json.loads(_run(seconds, "ip", "-json", "link", "show", "type", "veth") or "[]")
    except (BadInput, ValueError):
        pulled.notes.append("`ip link` failed, so links over veth pairs are missing.")
        return {}
    return {link["ifname"]: link["link"] for link in links if link.get("ifname") in names and link.get("link") in names}


def _tables(bridge: str, pulled: Pulled, seconds: float) -> dict[str, str]:
    """ovs-appctl prints flows as they are stored, while each OpenFlow version loses something."""
    # ovs-ofctl takes a name with a colon for an address to connect to.
    folder = os.environ.get("OVS_RUNDIR") or "/var/run/openvswitch"
    target = f"unix:{folder}/{bridge}.mgmt" if ":" in bridge else bridge

    def ofctl(what: str, versions: str = _ANY_VERSION) -> str:
        return _run(seconds, "ovs-ofctl", versions, "--no-names", "--", what, target)

    try:
        flows = _run(seconds, "ovs-appctl", "--", "bridge/dump-flows", bridge)
    except BadInput:
        flows = ofctl("dump-flows")
        pulled.notes.append(
            f"ovs-appctl failed, so the flows of {bridge} are as OpenFlow prints them, which may differ."
        )
    lines = (_COUNTERS.sub("", line.strip()) for line in flows.split("\n") if "actions=" in line)
    ranked = sorted((_rank(line), line) for line in lines)
    shown = [line for (table, lower), line in ranked if table != _INTERNAL_TABLE and -lower <= _HIGHEST_PRIORITY]
    controlled = _asks_on_a_miss(bridge, seconds)
    tables = {"flows": "\n".join(["NXST_FLOW reply:", *shown, *_settings(bridge, ofctl, controlled), ""])}
    if groups := sorted(line.strip() for line in ofctl("dump-groups").split("\n") if "group_id=" in line):
        tables["groups"] = "\n".join([*groups, ""])
    return tables


def _asks_on_a_miss(bridge: str, seconds: float) -> bool:
    """Up to OpenFlow 1.2, a miss goes to the controller by default."""
    columns = _run(seconds, "ovs-vsctl", "--", "get", "Bridge", bridge, "controller", "protocols")
    controllers, versions = columns.split("\n")[:2]
    return controllers != "[]" and (versions == "[]" or re.search("OpenFlow1[012]", versions) is not None)


def _settings(bridge: str, ofctl: Callable[..., str], controlled: bool) -> Iterator[str]:
    """The commands that would give a new bridge this one's settings, as far as its OpenFlow versions show them."""
    name = re.sub(r"\W", "_", bridge, flags=re.ASCII)
    try:
        shown = ofctl("show", "--protocols=OpenFlow10")  # no later version has no-flood
    except BadInput:
        shown = ofctl("show")
    for port, flags in re.findall(r"(?m)^ (\d+|LOCAL)\(.*\n +config: +(.*)", shown):
        yield from (f"ovs-ofctl mod-port {name} {port} {_PORT_FLAGS[f]}" for f in flags.split() if f in _PORT_FLAGS)
    if mode := re.search(r"(?m)^OFPT_GET_CONFIG_REPLY.* frags=(drop|nx-match)", shown):
        yield f"ovs-ofctl set-frags {name} {mode[1]}"
    if controlled:
        yield f"ovs-ofctl -O OpenFlow12 mod-table {name} all controller"
    try:
        tables = ofctl("dump-tables", "--protocols=OpenFlow12")  # 1.1 prints "continue" as "drop"
    except BadInput:
        return
    usual = miss = "controller" if controlled else "drop"
    for first, last, text in re.findall(r"(?m)^  tables? (\d+)(?:\.\.\.(\d+))?\b(.*(?:\n    .*)*)", tables):
        if config := re.search(r"config=(\w+)", text):
            miss = config[1] if config[1] in ("continue", "drop") else usual
        numbers = range(int(first), int(last or first) + 1) if miss != usual else ()
        yield from (f"ovs-ofctl -O OpenFlow12 mod-table {name} {number} {miss}" for number in numbers)


def _rank(flow: str) -> tuple[int, int]:
    """Its table, and its priority negated. Above 65535 are the hidden flows for the switch's own control traffic."""
    match = flow.partition("actions=")[0]
    table, priority = re.search(r"\btable(?:_id)?=(\d+)", match), re.search(r"\bpriority=(\d+)", match)
    return int(table[1]) if table else 0, -int(priority[1]) if priority else -32768


def _run(seconds: float, *command: str) -> str:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=min(seconds, 1e6))
    except OSError as error:
        raise BadInput(Problem(None, f"cannot run {command[0]}: {error.strerror}", "install Open vSwitch")) from None
    except subprocess.TimeoutExpired:
        raise BadInput(Problem(None, f"{command[0]} did not answer in {seconds:g} seconds")) from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise BadInput(Problem(None, f"{command[0]} failed: {cause}", "Open vSwitch must run, and usually needs root"))
    return done.stdout.decode(errors="replace")
