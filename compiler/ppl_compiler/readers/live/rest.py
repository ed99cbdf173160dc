"""The switches of a Floodlight, Ryu or ONOS controller, through its REST interface."""

import json
from base64 import b64encode
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote

from ppl_compiler.model.source import MAX_FILE_BYTES, BadInput, Problem, Source
from ppl_compiler.model.values import ADDRESS_BITS, show_prefixes
from ppl_compiler.readers.live.pulled import Pulled, Switch
from ppl_compiler.readers.live.web import exchange, parse_url
from ppl_compiler.readers.topologies import read_topology
from ppl_compiler.readers.topologies.controllers import port_name, switch_name

MAX_ANSWER_BYTES = MAX_FILE_BYTES // 4
MAX_SWITCHES = 10_000
_UNSUPPORTED = 404, 501


class Controller:
    def __init__(self, url: str, login: tuple[str, str] | None, seconds: float) -> None:
        self._url, self._seconds = parse_url(url), seconds
        self._headers = {"Accept": "application/json"}
        if login:
            self._headers["Authorization"] = "Basic " + b64encode(":".join(login).encode(errors="replace")).decode()
        self.last = ""
        """The address that was asked last."""

    def get(self, root: str, path: str, optional: bool = False, hint: str = "") -> Any:
        """The URL may already end in `root`. An `optional` answer is None where the controller has no such thing."""
        url = self._url._replace(path=self._url.path.rstrip("/").removesuffix(root) + root + path)
        self.last = url.geturl()
        status, body = exchange(url, self._seconds, MAX_ANSWER_BYTES, self._headers)
        if status in _UNSUPPORTED and optional:
            return None
        if status in (401, 403):
            raise BadInput(Problem(None, f"{self.last} refused the login ({status})", "check --user and the password"))
        if status != 200:
            raise BadInput(
                Problem(None, f"{self.last} answered with status {status}", hint or "is it that controller?")
            )
        try:
            return json.loads(body)
        except (ValueError, RecursionError):
            raise BadInput(Problem(None, f"the answer of {self.last} is not JSON", "is it that controller?")) from None


def pull(kind: str, controller: Controller) -> Pulled:
    title, read = _CONTROLLERS[kind]
    pulled = Pulled(title)
    try:
        parts = read(controller, pulled.switches)
    except (LookupError, TypeError, AttributeError, ValueError):
        message = f"the answer of {controller.last} is not what {title} gives"
        raise BadInput(Problem(None, message, "a switch may have just left; try again")) from None
    sources = [Source(f"<{what} of {title}>", _text(value)) for what, value in parts.items() if value]
    topology = read_topology(*sources, may_be_empty=True)
    pulled.switches = dict(sorted(pulled.switches.items(), key=lambda item: (len(item[0]), item[0])))
    hosts = set(filter(topology.is_host, topology.nodes))
    links = ((link.a, link.b) for link in topology.links)
    pulled.links = [ends for ends in links if all(end.node in pulled.switches or end.node in hosts for end in ends)]
    for name in sorted(hosts & {end.node for ends in pulled.links for end in ends}):
        prefixes = sorted(topology.nodes[name].addresses)
        pulled.hosts[name] = [show_prefixes(((p.value, p.last),), ADDRESS_BITS[p.version])[0] for p in prefixes]
    if len(pulled.switches) > 1 and all(hosts & {a.node, b.node} for a, b in pulled.links):
        pulled.notes.append(f"{title} knows of no link between switches. Is its link discovery on?")
    return pulled


def _floodlight(controller: Controller, switches: dict[str, Switch]) -> dict[str, Any]:
    def get(path: str, optional: bool = False) -> Any:
        return controller.get("/wm", path, optional)

    for id in _ids(each.get("switchDPID") or each["dpid"] for each in get("/core/controller/switches/json")):
        base = f"/core/switch/{quote(id, safe=':')}"
        flows = list(get(f"{base}/flow/json")["flows"])
        groups = (get(f"{base}/group-desc/json", True) or {}).get("group_desc")  # OpenFlow 1.0 has none
        described = get(f"{base}/port-desc/json", True) or {}
        ports = [port["port_number"] for port in described.get("port_desc", ())]
        switches[switch_name(id)] = _switch(flows, groups, ports)
    links = [*get("/topology/links/json"), *(get("/topology/external-links/json", True) or ())]
    return {"links": links, "hosts": get("/device/")}


def _ryu(controller: Controller, switches: dict[str, Switch]) -> dict[str, Any]:
    def get(path: str, optional: bool = False) -> Any:
        hint = "run the applications ofctl_rest and rest_topology, with --observe-links"
        return controller.get("", path, optional, hint)

    ports = {int(each["dpid"], 16): each["ports"] for each in get("/v1.0/topology/switches")}
    for id in map(int, _ids(get("/stats/switches"))):
        flows = list(get(f"/stats/flow/{id}")[str(id)])
        groups = (get(f"/stats/groupdesc/{id}", True) or {}).get(str(id))  # OpenFlow 1.0 has none
        switches[f"s{id}"] = _switch(flows, groups, [int(port["port_no"], 16) for port in ports.get(id, ())])
    return {"links": get("/v1.0/topology/links"), "hosts": get("/v1.0/topology/hosts", True)}


def _onos(controller: Controller, switches: dict[str, Switch]) -> dict[str, Any]:
    def get(path: str, optional: bool = False) -> Any:
        return controller.get("/onos/v1", path, optional)

    def by_device(items: Iterable[Any]) -> dict[str, list[Any]]:
        found: dict[str, list[Any]] = {}
        for item in items:
            found.setdefault(item["deviceId"], []).append(item)
        return found

    ids = _ids(each["id"] for each in get("/devices")["devices"] if each.get("available", True))
    flows, groups = by_device(get("/flows")["flows"]), by_device((get("/groups", True) or {}).get("groups", ()))
    for id in ids:
        described = get(f"/devices/{quote(id, safe=':')}/ports", True) or {}
        ports = [port["port"] for port in described.get("ports", ()) if port.get("isEnabled", True)]
        switches[switch_name(id)] = _switch(flows.get(id, []), groups.get(id), ports)
    return {"links": get("/links")["links"], "hosts": get("/hosts")["hosts"]}


_CONTROLLERS: dict[str, tuple[str, Callable[[Controller, dict[str, Switch]], dict[str, Any]]]] = {
    "floodlight": ("Floodlight", _floodlight),
    "ryu": ("Ryu", _ryu),
    "os-ken": ("os-ken", _ryu),
    "onos": ("ONOS", _onos),
}


def _ids(values: Iterable[object]) -> list[str]:
    ids = list(dict.fromkeys(map(str, values)))
    if len(ids) > MAX_SWITCHES:
        raise BadInput(Problem(None, f"the controller has over {MAX_SWITCHES:,} switches, which is the limit"))
    if {"", ".", ".."}.intersection(ids):
        raise ValueError("no id that can stand in a path")
    return ids


def _switch(flows: list[Any], groups: list[Any] | None, ports: Iterable[object]) -> Switch:
    tables = {"flows.json": _text({"flows": flows})}
    if flows and groups:
        tables["groups.json"] = _text({"groups": groups})
    return Switch(tables, [name for port in ports if (name := port_name(str(port))) != "LOCAL"])


def _text(value: object) -> str:
    return json.dumps(value, indent=1) + "\n"
