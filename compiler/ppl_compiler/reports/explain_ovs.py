"""The command that has Open vSwitch follow a witness."""

from ppl_compiler.model import fields as f
from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import Witness
from ppl_compiler.model.packets import read_packet
from ppl_compiler.model.values import show_value
from ppl_compiler.reports.replay import shell_command
from ppl_solvers.formula import holds

_NAMES = {
    f.ETH_SRC: "dl_src", f.ETH_DST: "dl_dst", f.VLAN_TCI: "vlan_tci", f.SRC_IP: "nw_src", f.DST_IP: "nw_dst",
    f.SRC_IP6: "ipv6_src", f.DST_IP6: "ipv6_dst", f.TTL: "nw_ttl", f.DSCP: "ip_dscp", f.ECN: "nw_ecn",
    f.FLOW_LABEL: "ipv6_label", f.FRAGMENT: "nw_frag", f.MARK: "pkt_mark", f.ARP_OP: "arp_op", f.ARP_SPA: "arp_spa",
    f.ARP_TPA: "arp_tpa", f.ARP_SHA: "arp_sha", f.ARP_THA: "arp_tha", f.ND_TARGET: "nd_target", f.ND_SLL: "nd_sll",
    f.ND_TLL: "nd_tll", f.TUN_ID: "tun_id", f.TUN_SRC: "tun_src", f.TUN_DST: "tun_dst",
}  # fmt: skip
_TRANSPORTS = {f.TCP: "tcp", f.UDP: "udp", f.SCTP: "sctp"}
_MPLS_PARTS = ("mpls_label", 12, 0xFFFFF), ("mpls_tc", 9, 7), ("mpls_bos", 8, 1), ("mpls_ttl", 0, 255)
_CT_STATES = "new", "est", "rel", "inv"


def ovs_command(document: Document, witness: Witness) -> str:
    """From the first OpenFlow switch on its way, which is taken to be a bridge of that name. Nothing without one."""
    header = witness.traffic
    for hop in witness.hops:
        table = document.forwarding.get(hop.node)
        if table and table.kind == "flows":
            packet = read_packet(header)
            port = [f"in_port={hop.in_port}"] if hop.in_port else []
            flow = ",".join([*port, *_fields(packet)])
            return shell_command("ovs-appctl", "--", "ofproto/trace", hop.node, flow, *_connection(packet))
        header = hop.header
    return ""


def _fields(packet: f.Packet) -> list[str]:
    """Each comes after those that it needs. A field that is left out is 0."""
    fields = [f"dl_type={packet[f.ETH_TYPE]:#06x}"]
    if holds(f.IS_IP, packet):
        fields.append(f"nw_proto={packet[f.PROTOCOL]}")
    present = {var: packet[var] for var, field in f.FIELDS.items() if packet.get(var) and holds(field.present, packet)}
    transport = _TRANSPORTS.get(packet[f.PROTOCOL])
    icmp = "icmpv6" if holds(f.IS_IPV6, packet) else "icmp"
    numbers = {f.SRC_PORT: f"{transport}_src", f.DST_PORT: f"{transport}_dst", f.TCP_FLAGS: "tcp_flags"}
    numbers |= {f.ICMP_TYPE: f"{icmp}_type", f.ICMP_CODE: f"{icmp}_code"}
    fields += [f"{name}={present[var]}" for var, name in numbers.items() if var in present]
    fields += [f"{name}={show_value(var, present[var])}" for var, name in _NAMES.items() if var in present]
    if label := present.get(f.MPLS_ENTRIES[0]):
        fields += [f"{name}={label >> shift & mask}" for name, shift, mask in _MPLS_PARTS]
    return fields


def _connection(packet: f.Packet) -> list[str]:
    """What the first `ct` action answers, which is "new" by default."""
    state = packet.get(f.STATE, f.NEW)
    if state in (f.NEW, f.UNTRACKED):
        return []
    return ["--ct-next", f"trk,{_CT_STATES[state]}" + ",rpl" * packet.get(f.REPLY, 0)]
