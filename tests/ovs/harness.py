"""A private Open vSwitch with the dummy datapath. Its sockets and files stay in one temporary folder.

Never trace a `ct(table=N)` flow that recirculates to itself: ovs-vswitchd then grows without end.
"""

import ctypes
import json
import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from ppl_compiler.model import fields as f
from ppl_compiler.model.values import show_value

SEARCH_PATH = os.environ.get("PATH", "") + ":/usr/sbin:/sbin"
QUIET = ("-vconsole:off", "-vsyslog:off", "--pidfile", "--log-file")
MEMORY_CAP, CPU_CAP = 2_000_000_000, 900
PR_SET_PDEATHSIG = 1
OBSERVED = f.SRC_IP, f.DST_IP, f.SRC_PORT, f.DST_PORT, f.TTL, f.ETH_DST, f.VLAN_TCI
_DATAPATH_FIELDS = {
    ("ipv4", "src"): f.SRC_IP, ("ipv4", "dst"): f.DST_IP, ("ipv4", "ttl"): f.TTL, ("eth", "dst"): f.ETH_DST,
    ("tcp", "src"): f.SRC_PORT, ("tcp", "dst"): f.DST_PORT, ("udp", "src"): f.SRC_PORT, ("udp", "dst"): f.DST_PORT,
}  # fmt: skip


class Trace(NamedTuple):
    deliveries: list
    """Sorted: each copy's bridge, port and `observed` header."""
    loops: bool
    text: str


def observed(packet):
    """The fields of a TCP, UDP or ICMP packet over IPv4 that `Trace` follows."""
    ported = packet[f.PROTOCOL] != f.ICMP
    return tuple(packet.get(var, 0) if ported or var not in (f.SRC_PORT, f.DST_PORT) else 0 for var in OBSERVED)


def _cap():
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)  # a killed test leaves no daemon behind
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_CAP, CPU_CAP))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class OpenVSwitch:
    """Use it in a `with`. It skips the test where Open vSwitch is not installed."""

    def __enter__(self):
        if not shutil.which("ovs-vswitchd", path=SEARCH_PATH):
            pytest.skip("Open vSwitch is not installed")
        self.folder = Path(tempfile.mkdtemp(prefix="ovs"))
        places = dict.fromkeys(("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR"), str(self.folder))
        self.environment = {**os.environ, **places, "PATH": SEARCH_PATH, "MALLOC_ARENA_MAX": "2"}
        self.daemons, self.bridges = [], []
        self.control = socket.socket(socket.AF_UNIX)
        try:
            self.run("ovsdb-tool", "create", f"{self.folder}/conf.db")
            self._start("ovsdb-server", f"{self.folder}/conf.db", f"--remote=punix:{self.folder}/db.sock")
            self.vsctl("--retry", "--no-wait", "init")
            switchd = self._start(
                "ovs-vswitchd", "--enable-dummy=override", "--disable-system", "--disable-system-route"
            )
            self.vsctl("set", "Open_vSwitch", ".", "external_ids:ready=true")  # waits for ovs-vswitchd
            self.control.settimeout(20)
            self.control.connect(f"{self.folder}/ovs-vswitchd.{switchd.pid}.ctl")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.control.close()
        for daemon in self.daemons:
            daemon.kill()
            daemon.wait()
        shutil.rmtree(self.folder)

    def _start(self, *command):
        self.daemons.append(subprocess.Popen([*command, *QUIET], env=self.environment, preexec_fn=_cap))
        return self.daemons[-1]

    def run(self, *command, input=None):
        done = subprocess.run(command, env=self.environment, input=input, text=True, capture_output=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def vsctl(self, *arguments):
        return self.run("ovs-vsctl", "--timeout=30", *arguments)

    def ofctl(self, *arguments, input=None, version="OpenFlow13"):
        return self.run("ovs-ofctl", "--timeout=30", "-O", version, *arguments, input=input)

    def build(self, edges, links=()):
        """Replaces all bridges. `edges` has (bridge, port) places, and `links` pairs of them. Ports are `s1-2`."""
        if self.bridges:
            self.vsctl(*" ".join(f"-- del-br {bridge}" for bridge in self.bridges).split())
        kinds = dict.fromkeys(edges, "type=dummy")
        kinds |= {
            near: "type=patch options:peer={}-{}".format(*far) for a, b in links for near, far in ((a, b), (b, a))
        }
        self.bridges = sorted({bridge for bridge, _ in kinds})
        steps = [f"-- add-br {name} -- set bridge {name} datapath_type=dummy fail_mode=secure" for name in self.bridges]
        steps += [
            f"-- add-port {bridge} {bridge}-{port} -- set interface {bridge}-{port} {kind} ofport_request={port}"
            for (bridge, port), kind in kinds.items()
        ]
        self.vsctl(*" ".join(steps).split())

    def load(self, bridge, text, version="OpenFlow13"):
        """Replaces the bridge's flows and groups."""
        groups = [line for line in text.splitlines() if line.startswith("group_id=")]
        flows = [line for line in text.splitlines() if line not in groups]
        self.ofctl("del-groups", bridge)
        if groups:
            self.ofctl("add-groups", bridge, "-", input="\n".join(groups))
        self.ofctl("del-flows", bridge)
        self.ofctl("add-flows", bridge, "-", input="\n".join(flows), version=version)

    def appctl(self, method, *parameters):
        self.control.sendall(json.dumps({"id": 0, "method": method, "params": parameters}).encode())
        answer = b""
        while True:
            received = self.control.recv(2**20)
            assert received, "ovs-vswitchd has ended"
            answer += received
            if answer.endswith(b"}"):
                try:
                    reply = json.loads(answer)
                except ValueError:
                    continue
                assert not reply["error"], reply["error"]
                return reply["result"]

    def trace(self, bridge, port, packet):
        """`ofproto/trace` of a TCP, UDP or ICMP packet over IPv4. Copies to the bridges' own ports are left out."""
        protocol = {f.TCP: "tcp", f.UDP: "udp", f.ICMP: "icmp"}[packet[f.PROTOCOL]]
        names = {"dl_src": f.ETH_SRC, "dl_dst": f.ETH_DST, "vlan_tci": f.VLAN_TCI, "pkt_mark": f.MARK}
        names |= {"nw_src": f.SRC_IP, "nw_dst": f.DST_IP, "nw_ttl": f.TTL, "nw_ecn": f.ECN}
        if protocol == "icmp":
            names |= {"icmp_type": f.ICMP_TYPE, "icmp_code": f.ICMP_CODE}
        else:
            names |= {f"{protocol}_src": f.SRC_PORT, f"{protocol}_dst": f.DST_PORT}
        fields = ",".join(f"{name}={show_value(var, packet.get(var, 0))}" for name, var in names.items())
        text = self.appctl("ofproto/trace", "--names", bridge, f"in_port={port},{protocol},{fields}")
        actions = re.findall(r"^Datapath actions: (.*)", text, re.MULTILINE)[-1]
        deliveries = []
        _follow(actions, dict(packet), [packet[f.VLAN_TCI]] if packet.get(f.VLAN_TCI) else [], deliveries)
        return Trace(sorted(deliveries), "over max translation depth" in text or "resubmit actions" in text, text)


def _split(actions):
    depth, start = 0, 0
    for index, character in enumerate(actions + ","):
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            yield actions[start:index]
            start = index + 1


def _value(text):
    if "." in text:
        return int.from_bytes(socket.inet_aton(text))
    return int(text.replace(":", ""), 16) if ":" in text else int(text, 0)


def _follow(actions, packet, tags, deliveries):
    """Datapath actions run left to right, and each port gets the header as it is so far."""
    for action in _split(actions):
        if place := re.fullmatch(r"(\w+)-(\d+)", action):
            deliveries.append((*place.groups(), observed({**packet, f.VLAN_TCI: tags[-1] if tags else 0})))
        elif action.startswith("clone("):
            _follow(action[6:-1], dict(packet), list(tags), deliveries)
        elif action == "pop_vlan":
            tags.pop()
        elif tag := re.match(r"push_vlan\(vid=(\d+),pcp=(\d)", action):
            tags.append(int(tag[2]) << 13 | f.VLAN_PRESENT | int(tag[1]))
        elif written := re.fullmatch(r"set\((\w+)\((.*)\)\)", action):
            for name, value, mask in re.findall(r"(\w+)=([^,/]+)(?:/([^,]+))?", written[2]):
                if var := _DATAPATH_FIELDS.get((written[1], name)):
                    bits = _value(mask) if mask else var.top
                    packet[var] = packet.get(var, 0) & ~bits | _value(value) & bits
