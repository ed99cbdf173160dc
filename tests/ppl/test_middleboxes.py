from ppl_compiler.model import fields as f
from ppl_compiler.model.evaluate import judge
from ppl_compiler.model.packets import read_packet, show_packet
from tests.ppl.reading import document

GATEWAYS = "define node a 192.0.2.1, b 192.0.2.2, c 2001:db8::3, d 2001:db8::4;"


def through(text, nodes, packet):
    """What comes out when the packet is forwarded by each of the nodes."""
    boxes = {firewall.rules.name: firewall.rules.hooks for firewall in document(GATEWAYS + text).firewalls}
    (exit,) = judge(sum((boxes[node]["prerouting"] + boxes[node]["postrouting"] for node in nodes), ()), packet)
    return exit


def ends(text, **fields):
    shown = show_packet(through(text, "a", read_packet(fields)).packet)
    return f"{shown['src_ip']}:{shown['src_port']} {shown['dst_ip']}:{shown['dst_port']}"


def test_source_nat_translates_the_way_out_and_replies():
    nat, reply = "define nat a source 10.0.0.7 to 1.1.1.1;", {"reply": "yes", "state": "established"}
    assert ends(nat, src_ip="10.0.0.7", dst_ip="8.8.8.8") == "1.1.1.1:49152 8.8.8.8:80"
    assert ends(nat, src_ip="8.8.8.8", dst_ip="1.1.1.1", **reply) == "8.8.8.8:49152 10.0.0.7:80"
    assert ends(nat, src_ip="8.8.8.8", dst_ip="1.1.1.1") == "8.8.8.8:49152 1.1.1.1:80"
    assert "a" in document("define node a;" + nat).topology.owned_addresses()


def test_destination_nat_translates_ports_both_ways():
    nat = "define nat a destination 1.1.1.1 port 80 to 10.0.0.7 port 8080;"
    reply = {"reply": "yes", "state": "established", "src_port": 8080, "dst_port": 5}
    assert ends(nat, src_ip="8.8.8.8", dst_ip="1.1.1.1") == "8.8.8.8:49152 10.0.0.7:8080"
    assert ends(nat, src_ip="10.0.0.7", dst_ip="8.8.8.8", **reply) == "1.1.1.1:80 8.8.8.8:5"


def test_nested_tunnels_of_both_families_give_the_packet_back():
    text, sent = "define tunnel outer <c, d> {protocol == ah}; define tunnel inner <a, b> {*} ah;", read_packet({})
    assert through(text, "a", sent).packet[f.ENCRYPTED] == 0
    inside = show_packet(through(text, "ac", sent).packet)
    assert (inside["dst_ip"], inside["tunnel_depth"], inside["encrypted"]) == ("2001:db8::4", 2, "yes")
    assert show_packet(through(text, "acdb", sent).packet) == show_packet(sent)


def test_a_tunnel_that_grows_without_end_is_a_loop():
    assert through("define tunnel t <a, b> {*};", "aaaa", read_packet({})).outcome == "loop"
