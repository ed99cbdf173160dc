import json
import os
import time
from base64 import b64encode
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from ppl_compiler import BadInput, check, snapshot, trace
from ppl_compiler.api.inputs import load
from ppl_compiler.cli import run
from ppl_compiler.readers.live import rest


class Handler(BaseHTTPRequestHandler):
    """A page is JSON, a status, or a function that writes the answer itself."""

    def do_GET(self):
        self.server.asked.append((self.path, self.headers.get("Authorization")))
        page = self.server.pages.get(self.path, 404)
        if callable(page):
            with suppress(OSError):
                page(self.wfile)
            return
        self.send_response(page if isinstance(page, int) else 200)
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(page).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.url, served.asked, served.pages = f"http://127.0.0.1:{served.server_port}", [], {}
        Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


# Each has h1 at s1:1, a link from s1:2 to s2:1, and h2 at s2:2. s1 forwards through a group.
def ryu():
    def port(switch, number):
        return {"dpid": f"{switch:016x}", "port_no": f"{number:08x}", "name": f"s{switch}-eth{number}"}

    def flow(action):
        return {"priority": 5, "table_id": 0, "match": {"dl_type": 2048}, "actions": [action]}

    return {
        "/stats/switches": [1, 2],
        "/stats/flow/1": {"1": [flow("GROUP:7")]},
        "/stats/flow/2": {"2": [flow("OUTPUT:2")]},
        "/stats/groupdesc/1": {"1": [{"type": "ALL", "group_id": 7, "buckets": [{"actions": ["OUTPUT:2"]}]}]},
        "/stats/groupdesc/2": 501,
        "/v1.0/topology/switches": [{"dpid": f"{n:016x}", "ports": [port(n, p) for p in (1, 2, 16)]} for n in (1, 2)],
        "/v1.0/topology/links": [{"src": port(1, 2), "dst": port(2, 1)}, {"src": port(2, 1), "dst": port(1, 2)}],
        "/v1.0/topology/hosts": [
            {"mac": f"00:00:00:00:00:0{n}", "ipv4": [f"10.0.0.{n}"], "ipv6": ["::"], "port": port(n, n)} for n in (1, 2)
        ],
    }


def floodlight():
    one, two = (f"00:00:00:00:00:00:00:0{n}" for n in (1, 2))

    def flows(action):
        actions = {"instruction_apply_actions": {"actions": action}}
        return {
            "flows": [{"table_id": "0x0", "priority": "5", "match": {"eth_type": "0x800"}, "instructions": actions}]
        }

    def host(n, switch, port):
        return {
            "mac": [f"00:00:00:00:00:0{n}"],
            "ipv4": [f"10.0.0.{n}"],
            "attachmentPoint": [{"switch": switch, "port": port}],
        }

    bucket = {"weight": "0", "watch_port": "-1", "watch_group": "any", "actions": "output=2"}
    ports = {"port_desc": [{"port_number": number} for number in ("local", "1", "2", "16")]}
    return {
        "/wm/core/controller/switches/json": [{"switchDPID": one}, {"switchDPID": two}],
        f"/wm/core/switch/{one}/flow/json": flows("group=7"),
        f"/wm/core/switch/{two}/flow/json": flows("output=2"),
        f"/wm/core/switch/{one}/group-desc/json": {
            "group_desc": [{"group_type": "ALL", "group_number": "7", "buckets": [bucket]}]
        },
        f"/wm/core/switch/{two}/group-desc/json": {"   ": "An error"},
        **{f"/wm/core/switch/{id}/port-desc/json": ports for id in (one, two)},
        "/wm/topology/links/json": [{"src-switch": one, "src-port": 2, "dst-switch": two, "dst-port": 1}],
        "/wm/device/": {"devices": [host(1, one, "1"), host(2, two, "2"), host(3, two, "local")]},
    }


def onos():
    one, two, gone = (f"of:{n:016x}" for n in (1, 2, 3))
    output = {"type": "OUTPUT", "port": "2"}

    def flow(device, instruction):
        rest = {"selector": {"criteria": []}, "treatment": {"instructions": [instruction]}}
        return {"deviceId": device, "state": "ADDED", "priority": 5, "tableId": 0, **rest}

    def link(a, p, b, q):
        return {"src": {"device": a, "port": p}, "dst": {"device": b, "port": q}, "state": "ACTIVE"}

    def host(n, device):
        locations = [{"elementId": device, "port": str(n)}]
        return {"mac": f"00:00:00:00:00:0{n}", "ipAddresses": [f"10.0.0.{n}"], "locations": locations}

    group = {"id": "7", "deviceId": one, "type": "ALL", "buckets": [{"treatment": {"instructions": [output]}}]}
    ports = [{"port": port, "isEnabled": port != "9"} for port in ("local", "1", "[eth2](2)", "9", "16")]
    pages = {
        "devices": [{"id": id, "available": id != gone} for id in (one, two, gone)],
        "flows": [flow(one, {"type": "GROUP", "groupId": 7}), flow(two, output)],
        "groups": [group],
        "links": [link(one, "2", two, "1"), link(two, "5", gone, "1")],
        "hosts": [host(1, one), host(2, two), host(3, gone)],
    }
    return {f"/onos/v1/{key}": {key: value} for key, value in pages.items()} | {
        f"/onos/v1/devices/{id}/ports": {"ports": ports} for id in (one, two)
    }


@pytest.mark.parametrize("pages", [ryu, floodlight, onos])
def test_each_controller_gives_the_same_network(server, tmp_path, pages):
    server.pages = pages()
    saved = snapshot(pages.__name__, server.url, out=tmp_path / "now")
    assert (saved.switches, saved.links, saved.notes) == (2, 1, ())
    assert load(saved.network).topology.nodes["s1"].ports == ("1", "2", "16")
    (path,) = trace(saved.network, {"dst_ip": "10.0.0.2"}, start="h1").outcomes
    assert (path.outcome, path.end, [hop.node for hop in path.hops]) == ("delivered", "h2", ["s1", "s2"])
    assert check(saved.network).exit_code() == 0


def same_rules(saved, original):
    def rules(rule_set):
        return [(rule.priority, rule.match) for table in rule_set.tables for rule in table.rules]

    assert rules(load(saved.network).forwarding["s1"]) == rules(load(original)) != []


def test_ryus_own_flow_statistics(server, tmp_path, shared):
    original = shared / "data/ryu-json/of13-flow-stats.json"
    server.pages = ryu() | {"/stats/flow/1": json.loads(original.read_text())}
    same_rules(snapshot("os-ken", server.url, out=tmp_path / "now"), original)


@pytest.mark.parametrize("name", ["simple-flow-entry", "l2-flow", "criteria-flow", "instructions-flow"])
def test_onoss_own_flows(server, tmp_path, shared, name):
    original = shared / f"data/onos-json/{name}.json"
    flow = json.loads(original.read_text()) | {"deviceId": "of:0000000000000001"}
    server.pages = onos() | {"/onos/v1/flows": {"flows": [flow]}}
    same_rules(snapshot("onos", f"{server.url}/onos/v1/", out=tmp_path / "now"), original)


def test_floodlights_own_flows(server, tmp_path, shared):
    flows = json.loads((shared / "data/floodlight-json/static-sdn2024.json").read_text())
    server.pages = floodlight()
    for switch in "00:00:00:00:00:00:00:01", "00:00:00:00:00:00:00:02":
        server.pages[f"/wm/core/switch/{switch}/flow/json"] = {"flows": [f for f in flows if f["switch"] == switch]}
    saved = snapshot("floodlight", server.url, out=tmp_path / "now")
    assert [path.end for path in trace(saved.network, {"dst_ip": "10.0.0.2"}, start="h1").outcomes] == ["h2"]


def test_the_password_goes_to_the_controller_alone(server, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PPL_PASSWORD", "hunter2")
    token, out = b64encode(b"me:hunter2").decode(), ["--out", str(tmp_path / "now"), "--force"]
    server.pages = onos()
    assert run(["snapshot", "onos", server.url, "--user", "me", *out]) == 0
    assert {login for _, login in server.asked} == {f"Basic {token}"}
    for status in 302, 401:
        server.pages["/onos/v1/flows"] = status
        assert run(["snapshot", "onos", server.url, "--user", "me", *out]) == 2
    assert run(["snapshot", "onos", server.url.replace("//", "//me:hunter2@"), *out]) == 2
    assert run(["snapshot", "onos", server.url, "--user", "me:hunter2", *out]) == 2
    seen = "".join([*capsys.readouterr(), *(file.read_text() for file in (tmp_path / "now").iterdir())])
    assert "never followed" in seen and "refused the login" in seen
    assert "hunter2" not in seen and token not in seen
    assert "/elsewhere" not in dict(server.asked)


def test_names_from_devices_stay_text(server, tmp_path):
    names = ["../../up", 'x"; include "other.ppl', "two\nlines", "two_lines", "-rf", "x" * 500]
    server.pages = onos() | {"/onos/v1/devices": {"devices": [{"id": name} for name in names]}}
    saved = snapshot("onos", server.url, out=tmp_path / "deep" / "now")
    assert len(load(saved.network).forwarding) == len(names)
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {tmp_path / "deep" / "now"}
    assert "/onos/v1/devices/..%2F..%2Fup/ports" in dict(server.asked)
    assert "no link" in saved.notes[0]


def drip(stream):
    for byte in b"HTTP/1.0 200 OK\r\n" * 9:
        stream.write(bytes([byte]))
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (500, "status 500"),
        (drip, "did not answer in 0.5 seconds"),
        (lambda stream: stream.write(b"HTTP/1.0 200 OK\r\n\r\n<html>"), "is not JSON"),
        (lambda stream: stream.write(b"HTTP/1.0 200 OK\r\nContent-Length: 99\r\n\r\n{}"), "cut short"),
        ({"2": ["x" * 9000]}, "size limit"),
        ({"3": []}, "not what Ryu gives"),
        (
            {"2": [{"match": {"nw_dst": "10.0.0.999", "dl_type": 2048}, "actions": []}]},
            r"(?s)^s2.flows.json:.*not kept",
        ),
    ],
)
def test_a_failure_leaves_the_earlier_snapshot(server, tmp_path, monkeypatch, page, cause):
    monkeypatch.setattr(rest, "MAX_ANSWER_BYTES", 8000)
    server.pages = ryu()
    snapshot("ryu", server.url, out=tmp_path / "now")
    before = {file.name: file.read_text() for file in (tmp_path / "now").iterdir()}
    server.pages["/stats/flow/2"] = page
    with pytest.raises(BadInput, match=cause):
        snapshot("ryu", server.url, out=tmp_path / "now", force=True, timeout=0.5 if page is drip else 30)
    assert {file.name: file.read_text() for file in (tmp_path / "now").iterdir()} == before
    assert os.listdir(tmp_path) == ["now"]


def test_only_a_snapshot_is_replaced_and_only_when_asked(server, tmp_path):
    server.pages = ryu()
    snapshot("ryu", server.url, out=tmp_path)
    with pytest.raises(BadInput, match="not empty"):
        snapshot("ryu", server.url, out=tmp_path)
    server.pages["/stats/switches"] = [2]
    snapshot("ryu", server.url, out=tmp_path, force=True)
    assert sorted(os.listdir(tmp_path)) == ["network.ppl", "s2.flows.json"]
    (tmp_path / "policies.ppl").write_text("mine")
    with pytest.raises(BadInput, match="no part of a snapshot"):
        snapshot("ryu", server.url, out=tmp_path, force=True)
