"""The real netfilter as an oracle: a router in a network namespace of its own, and frames sent through it.

The far ends of the router's links are in a second namespace, where nothing has an address, so no packet leaves the two.
"""

import ctypes
import os
import shutil
import socket
import struct
import subprocess
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from ppl_compiler.model import fields as f
from ppl_compiler.model.evaluate import judge
from ppl_compiler.model.packets import read_packet, show_packet
from ppl_compiler.model.values import port_name, show_address

LINKS = ("eth0", "eth1")
NETWORKS = {4: ("10.0.{}.{}", "172.16.{}.{}"), 6: ("2001:db8:{}::{}", "fd00:{}::{}")}
PORTS = (22, 53, 80, 443, 1000, 8080)
_CHECKSUM_AT = {f.TCP: 16, f.UDP: 6, f.ICMP: 2, f.ICMPV6: 2}
_MARKER = b"probe"


class Kernel:
    """Whatever its destination, a packet takes one way.

    FORWARD: in by one of `LINKS` and out of the other. INPUT: in by one, to the router itself. OUTPUT: from it.
    """

    def __init__(self, way="FORWARD"):
        self.way = way

    def __enter__(self):
        if os.geteuid() != 0 or not all(map(shutil.which, ("ip", "iptables-restore", "nft"))):
            pytest.skip("needs root, iproute2, iptables and nftables")
        self.router, self.outside = (f"ppl-{uuid.uuid4().hex[:12]}" for _ in range(2))
        self._sent = 0
        with ExitStack() as stack:
            for name in (self.router, self.outside):
                if subprocess.run(["ip", "netns", "add", name], capture_output=True).returncode:
                    pytest.skip("cannot make a network namespace")
                stack.callback(subprocess.run, ["ip", "netns", "delete", name])
            self._wire()
            self._links = {link: stack.enter_context(_inside(self.outside, _tap, link)) for link in LINKS}
            self._cleanup = stack.pop_all()
        self._conntrack = self.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12)
        self._raw = {
            (version, protocol): self.socket(family, socket.SOCK_RAW, protocol)
            for version, family in ((4, socket.AF_INET), (6, socket.AF_INET6))
            for protocol in {"INPUT": (*_CHECKSUM_AT, 99), "OUTPUT": (socket.IPPROTO_RAW,)}.get(self.way, ())
        }
        for (version, _), raw in self._raw.items():
            for option in (socket.IPV6_RECVPKTINFO, socket.IPV6_RECVTCLASS) if version == 6 else ():
                raw.setsockopt(socket.IPPROTO_IPV6, option, 1)
        return self

    def socket(self, *arguments):
        """One of the router's own."""
        return self._cleanup.enter_context(_inside(self.router, socket.socket, *arguments))

    def __exit__(self, *_):
        self._cleanup.close()

    def run(self, *command, input=None):
        """Runs a command in the router, and gives its output."""
        done = subprocess.run(
            ["ip", "netns", "exec", self.router, *command], input=input, capture_output=True, text=True, timeout=30
        )
        assert done.returncode == 0, f"{command}: {done.stderr}\n{input}"
        return done.stdout

    def _wire(self):
        settings = {"ipv4/ip_forward": 1, "ipv6/conf/all/forwarding": 1, "ipv6/conf/default/accept_dad": 0}
        settings |= {"ipv4/conf/all/rp_filter": 0, "ipv4/conf/default/rp_filter": 0}
        self.run("sh", "-ec", ";".join(f"echo {value} > /proc/sys/net/{name}" for name, value in settings.items()))
        self.run("ip", "link", "set", "lo", "up")
        for side, link in enumerate(LINKS):
            near, far = _mac(side, 1).hex(":"), _mac(side, 2).hex(":")
            far_end = "peer", link, "address", far, "netns", self.outside
            self.run(*f"ip link add {link} address {near} up type veth".split(), *far_end)
            subprocess.run(["ip", "-n", self.outside, "link", "set", link, "up"], check=True)
            for flag, own, peer in (
                ("-4", f"192.168.{side}.1/24", f"192.168.{side}.2"),
                ("-6", f"fdff:{side}::1/64", f"fdff:{side}::2"),
            ):
                route = "local default dev lo" if self.way == "INPUT" else f"default via {peer} dev {link}"
                steps = (
                    f"address add {own} dev {link}",
                    f"neighbour add {peer} lladdr {far} dev {link}",
                    f"route add {route} table {10 + side}",
                    f"rule add {f'oif {link}' if self.way == 'OUTPUT' else f'iif {LINKS[1 - side]}'} table {10 + side}",
                )
                self.run("ip", flag, "-batch", "-", input="\n".join(steps) + "\n")

    def send(self, packet, keep_connections=False):
        """The packet as it is at the end of its way, or None. Unless told otherwise, conntrack first forgets all."""
        if not keep_connections:
            self._conntrack.send(struct.pack("=IHHIIBBH", 20, 0x102, 1, 0, 0, 0, 0, 0))  # ctnetlink: delete all
        self._sent += 1
        marker, version = _MARKER + self._sent.to_bytes(5), 4 if packet[f.ETH_TYPE] == f.IPV4 else 6
        datagram = _datagram(packet, marker)
        if self.way == "OUTPUT":
            raw, destination = self._raw[version, socket.IPPROTO_RAW], f.FAMILIES[version].dst
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, port_name(packet[f.OUT_PORT]).encode())
            with suppress(PermissionError):  # which is how a sender learns of a drop
                raw.sendto(datagram, (show_address(packet[destination], destination.width), 0))
        else:
            side = LINKS.index(port_name(packet[f.IN_PORT]))
            self._links[LINKS[side]].send(_mac(side, 1) + _mac(side, 2) + packet[f.ETH_TYPE].to_bytes(2) + datagram)
        # A veth pair hands a frame on before `send` returns.
        arrived = self._received() if self.way == "INPUT" else self._left_by(port_name(packet[f.OUT_PORT]))
        own = [each for each in arrived if each.endswith(marker) and len(each) == len(datagram)]
        return {**packet, **_header(own[0])} if own else None

    def left(self):
        """Each link with a datagram that has left by it since the last call."""
        for link, tap in self._links.items():
            with suppress(BlockingIOError):
                while frame := tap.recv(2048):
                    yield link, frame[14:]

    def _left_by(self, exit):
        return (datagram for link, datagram in self.left() if link == exit)

    def _received(self):
        """A raw socket gets a copy of all that passes the input hook. For IPv6, the header comes in parts."""
        for (version, protocol), raw in self._raw.items():
            with suppress(BlockingIOError):
                while True:
                    data, parts, _, sender = raw.recvmsg(2048, 256, socket.MSG_DONTWAIT)
                    if version == 6:
                        parts = {kind: value for _, kind, value in parts}
                        start = 6 << 28 | struct.unpack("i", parts[socket.IPV6_TCLASS])[0] << 20
                        source = socket.inet_pton(socket.AF_INET6, sender[0].partition("%")[0])
                        addresses = source + parts[socket.IPV6_PKTINFO][:16]
                        data = struct.pack("!IHBB", start, len(data), protocol, 0) + addresses + data
                    yield data


def _inside(namespace, function, *arguments):
    """A socket stays in the namespace that it was made in, and only this short-lived thread enters that."""

    def enter():
        with open(f"/run/netns/{namespace}") as handle:
            if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), 0):
                raise OSError(ctypes.get_errno(), "setns")
        return function(*arguments)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter).result()


def _tap(link):
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    tap.bind((link, 3))  # every EtherType
    tap.setblocking(False)
    return tap


def _mac(side, end):
    return bytes((2, 0, 0, 0, side, end))


def _checksum(data):
    return (0xFFFF - (int.from_bytes(data + b"\0" * (len(data) % 2)) % 0xFFFF or 0xFFFF)).to_bytes(2)


def _length(packet):
    return len(_datagram(packet, _MARKER + bytes(5)))


def _datagram(packet, data):
    protocol, four = packet[f.PROTOCOL], packet[f.ETH_TYPE] == f.IPV4
    family = f.FAMILIES[4 if four else 6]
    addresses = b"".join(packet[var].to_bytes(var.width // 8) for var in (family.src, family.dst))
    ports = struct.pack("!HH", packet[f.SRC_PORT], packet[f.DST_PORT])
    echo = struct.pack("!BBHHH", packet[f.ICMP_TYPE], packet[f.ICMP_CODE], 0, 7, 1)
    headers = {
        f.TCP: ports + struct.pack("!IIBBHHH", 1, 0, 0x50, packet[f.TCP_FLAGS], 8192, 0, 0),
        f.UDP: ports + struct.pack("!HH", 8 + len(data), 0),
        f.ICMP: echo,
        f.ICMPV6: echo,
    }
    body = headers.get(protocol, b"") + data
    if at := _CHECKSUM_AT.get(protocol):
        pseudo = b"" if protocol == f.ICMP else addresses + struct.pack("!HH", protocol, len(body))
        body = body[:at] + _checksum(pseudo + body) + body[at + 2 :]
    service = packet[f.DSCP] << 2 | packet[f.ECN]
    if not four:
        return struct.pack("!IHBB", 6 << 28 | service << 20, len(body), protocol, packet[f.TTL]) + addresses + body
    fragment = {f.WHOLE: 0, f.FIRST_FRAGMENT: 0x2000, f.LATER_FRAGMENT: 100}[packet[f.FRAGMENT]]
    start = struct.pack("!BBHHHBB", 0x45, service, 20 + len(body), 1, fragment, packet[f.TTL], protocol)
    return start + _checksum(start + addresses) + addresses + body


def _header(datagram):
    version = datagram[0] >> 4
    family = f.FAMILIES[version]
    size = family.src.width // 8
    end, protocol = (20, datagram[9]) if version == 4 else (40, datagram[6])
    header = {
        family.src: int.from_bytes(datagram[end - 2 * size : end - size]),
        family.dst: int.from_bytes(datagram[end - size : end]),
        f.DSCP: datagram[1] >> 2 if version == 4 else int.from_bytes(datagram[:2]) >> 6 & 63,
    }
    if protocol in (f.TCP, f.UDP):
        header[f.SRC_PORT], header[f.DST_PORT] = struct.unpack_from("!HH", datagram, end)
    return header


def probe(**fields):
    """A packet for `Kernel.send`, with the fields that follow from how it is sent."""
    side = LINKS.index(fields.setdefault("in_iface", "eth0"))
    packet = read_packet({"out_iface": LINKS[1 - side], "eth_src": _mac(side, 2).hex(":"), **fields})
    return {**packet, f.LENGTH: _length(packet)}


def random_address(rng, version=4):
    return rng.choice(NETWORKS[version]).format(rng.randrange(3), rng.randrange(1, 5))


def random_packet(rng, version=4):
    """One that is the first that conntrack sees, so that its state follows from its header."""
    fields = {"src_ip": random_address(rng, version), "dst_ip": random_address(rng, version)}
    fields |= {"in_iface": rng.choice(LINKS), "ttl": rng.choice((2, 63, 64, 65)), "dscp": rng.choice((0, 0, 10, 46))}
    fields["protocol"] = rng.choice(("tcp", "tcp", "tcp", "udp", "udp", "icmp" if version == 4 else "icmpv6", 99))
    if fields["protocol"] in ("tcp", "udp"):
        fields |= {"src_port": rng.choice((*PORTS, 40000)), "dst_port": rng.choice(PORTS) + rng.choice((0, 0, 0, 1))}
    if fields["protocol"] == "tcp":
        opening, invalid = ("syn", "syn", "syn+ece+cwr", "ack", "ack+psh"), ("syn+ack", "rst", "syn+fin", "none")
        fields["tcp_flags"] = rng.choice(opening + opening + invalid)
        fields["state"] = "invalid" if fields["tcp_flags"] in invalid else "new"
    elif fields["protocol"] in ("icmp", "icmpv6"):
        request, reply = (8, 0) if version == 4 else (128, 129)
        fields["icmp_type"] = rng.choice((request, request, reply))
        fields["state"] = "new" if fields["icmp_type"] == request else "invalid"
    return probe(**fields)


def assert_agrees(kernel, rules, packets):
    """The model gives each packet the kernel's verdict and header, and no other verdict. Returns the verdicts."""
    program, verdicts = rules.entries[kernel.way].program, []
    for packet in packets:
        packet = packet | {"INPUT": {f.OUT_PORT: 0}, "OUTPUT": {f.IN_PORT: 0}}.get(kernel.way, {})
        left = kernel.send(packet)
        exits = judge(program, packet, {var: [value] for var, value in (left or {}).items()})
        story = f"{show_packet(packet)} left as {left and show_packet(left)}, but the model says "
        story += f"{[(end.outcome, [rule.id for rule in end.rules]) for end in exits]}\n{rules.source.text}"
        assert {end.outcome for end in exits} == {"delivered" if left else "dropped"}, story
        if left:
            seen = _header(_datagram(left, b""))
            assert any(all(end.packet[var] == value for var, value in seen.items()) for end in exits), story
        verdicts.append(left is not None)
    return verdicts
