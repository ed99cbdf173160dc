import json

import pytest

from ppl_compiler import readers
from ppl_compiler.model.source import BadInput, Source
from tests.openflow.switches import copies, read

DPID = "00:00:00:00:00:00:00:01"
MATCH = {"eth_type": 2048, "ip_proto": 6, "tcp_dst": 80, "vlan_vid": 5}
FLOODLIGHT_MATCH = {"eth_type": "0x0x800", "ip_proto": "0x6", "tcp_dst": "80", "eth_vlan_vid": "0x1005"}
FLOODLIGHT_ACTIONS = "set_field=ipv4_dst->10.0.0.9,output=2"
CRITERIA = [
    {"type": "ETH_TYPE", "ethType": "0x800"},
    {"type": "IP_PROTO", "protocol": 6},
    {"type": "TCP_DST", "tcpPort": 80},
    {"type": "VLAN_VID", "vlanId": 5},
]
INSTRUCTIONS = [{"type": "L3MODIFICATION", "subtype": "IPV4_DST", "ip": "10.0.0.9"}, {"type": "OUTPUT", "port": "2"}]
OUTPUT = {"type": "OUTPUT", "port": 2}


@pytest.mark.parametrize(
    "document",
    [
        {"dpid": 1, "priority": 7, "match": MATCH, "actions": [{"type": "SET_NW_DST", "nw_dst": "10.0.0.9"}, OUTPUT]},
        {"priority": 7, "match": MATCH,
         "actions": [{"type": "SET_FIELD", "field": "ipv4_dst", "value": "10.0.0.9"}, OUTPUT]},
        {"priority": 7, "match": MATCH, "instructions": [{"type": "APPLY_ACTIONS", "actions": [
            {"type": "SET_FIELD", "field": "ipv4_dst", "mask": None, "value": "10.0.0.9"}, OUTPUT]}]},
        {"1": [{"priority": 7.0, "match": {**MATCH, "eth_type": 2048.0},
                "actions": ["SET_FIELD: {ipv4_dst:10.0.0.9}", "OUTPUT:2"]}]},
        {"1": [{"priority": 7, "match": MATCH, "actions": ["SET_FIELD: {ipv4_dst:10.0.0.9}", "OUTPUT:2"]}], "2": []},
        [{"switch": DPID, "name": "web", "priority": "7", **FLOODLIGHT_MATCH, "actions": FLOODLIGHT_ACTIONS},
         {"switch": DPID, "name": "off", "active": "false", "actions": "output=3"}],
        {DPID: {"flows": [{"priority": "7", "table_id": "0x0", "match": FLOODLIGHT_MATCH,
                           "instructions": {"instruction_apply_actions": {"actions": FLOODLIGHT_ACTIONS}}}]}},
        {"flows": [{"deviceId": "of:0000000000000001", "priority": 7, "tableId": "0",
                    "selector": {"criteria": CRITERIA}, "treatment": {"instructions": INSTRUCTIONS, "deferred": []}}]},
    ],
)  # fmt: skip
def test_every_controller_gives_the_flow_that_ovs_ofctl_does(document):
    ((rule,),) = (table.rules for table in read(json.dumps(document, indent=1), "s1").tables)
    (expected,) = read("priority=7,tcp,tp_dst=80,dl_vlan=5,actions=mod_nw_dst:10.0.0.9,2").tables[0].rules
    assert rule._replace(span=None) == expected._replace(span=None)


def test_instructions_run_in_the_order_of_openflow_and_groups_are_read():
    flows = [
        {"actions": [{"type": "GOTO_TABLE", "table_id": 1}, {"type": "SET_NW_TTL", "nw_ttl": 9}]},
        {"table_id": 1, "actions": ["GROUP:4"]},
        {"group_id": 4, "type": "ALL", "buckets": [{"actions": ["OUTPUT:2"]}, {"actions": ["OUTPUT:3"]}]},
    ]
    assert copies(json.dumps(flows)) == ["2 ttl=9", "3 ttl=9"]


@pytest.mark.parametrize(
    ("keys", "priority"),
    [({"in_port": "1"}, 65535), ({"ingress-port": "1"}, 32767), ({"match": {}, "priority": "2147483647"}, 65535)],
)
def test_floodlight_sends_the_low_bits_of_its_priority(keys, priority):
    actions = {"actions": {"actions": "output=2"} if "match" in keys else "output=2"}
    assert read(json.dumps(keys | actions)).tables[0].rules[0].priority == priority


@pytest.mark.parametrize(
    "group",
    [
        {"group_number": "4", "buckets": [{"watch_port": -1, "watch_group": "any", "actions": "output=3"}]},
        {"group_id": "4", "group_buckets": [{"bucket_id": "1", "bucket_actions": "output=3"}]},
    ],
)
def test_floodlight_groups_are_read(group):
    assert copies(json.dumps([{"actions": "group=4"}, group | {"group_type": "ALL"}])) == ["3"]


def test_several_switches_are_kept_apart():
    text = json.dumps({"1": [{"actions": ["OUTPUT:2"]}], "10": [{"actions": ["OUTPUT:3"]}]})
    assert list(read(text).lists) == ["s1", "s10"]
    assert copies(read(text, "s10")) == copies(read(text, "00:00:00:00:00:00:00:0a")) == ["3"]
    with pytest.raises(BadInput, match="no switch edge"):
        read(text, "edge")


@pytest.mark.parametrize(
    "flow",
    [
        {"match": {"ipv4_dst": "10.0.0.1,tcp"}, "actions": []},
        {"match": {"nw_dts": "10.0.0.1"}, "actions": []},
        {"actions": [{"type": "OUTPT", "port": 2}]},
        {"actions": [{"type": "OUTPUT"}]},
        {"actions": ["OUTPUT"]},
        {"actions": "output=2)"},
        {"priority": 1, "selector": {"criteria": [{"type": "TCP_DST", "tcpPort": 70000}]}},
    ],
)
def test_a_bad_flow_is_an_error_at_its_line(flow):
    with pytest.raises(BadInput) as error:
        read(f"[\n{json.dumps(flow)}\n]")
    assert [problem.span.line for problem in error.value.problems] == [2]


def test_every_public_file_is_read(shared):
    paths = [path for kind in ("ryu", "onos", "floodlight") for path in (shared / "data" / f"{kind}-json").iterdir()]
    assert paths and all(readers.read(Source.read(path)).tables[0].rules for path in paths)
