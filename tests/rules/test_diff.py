import json

import pytest

import ppl_compiler
from ppl_compiler.cli import run

SSH = "-P INPUT DROP\n-A INPUT -p tcp --dport 22 -j ACCEPT\n"
WEB = "-A INPUT -p tcp --dport 80 -j ACCEPT\n"
LIMITED = "-A INPUT -p icmp -m limit --limit 5/s -j ACCEPT\n"
NAT = "*nat\n-A PREROUTING -p tcp --dport 80 -j DNAT --to-destination 10.0.0.{}\nCOMMIT\n"


@pytest.fixture
def diff(tmp_path, capsys):
    def compare(old, new, *options):
        (tmp_path / "old").write_text(old)
        (tmp_path / "new").write_text(new)
        code = run(["diff", str(tmp_path / "old"), str(tmp_path / "new"), "--format", "json", *options])
        answer = json.loads(capsys.readouterr().out or "{}")
        return code, answer.get("relation"), [(c["old"], c["new"], c["traffic"]) for c in answer.get("changes", ())]

    return compare


def test_a_new_accept_is_looser(diff):
    assert diff(SSH, SSH + WEB) == (
        1,
        "looser",
        [("dropped", "delivered", "eth_type == ipv4, protocol == tcp, dst_port == 80")],
    )


@pytest.mark.parametrize(
    ("options", "code"),
    [
        (["--fail-on", "looser"], 1),
        (["--fail-on", "tighter"], 0),
        (["--expect", "dst_port == 80"], 0),
        (["--expect", "dst_port == 80, src_ip == 10.0.0.0/8"], 1),
        (["--chain", "OUTPUT"], 0),
        (["--chain", "INPTU"], 2),
    ],
)
def test_gates(diff, options, code):
    assert diff(SSH, SSH + WEB, *options)[0] == code


def test_a_translation_to_nftables_is_equal(diff):
    nft = """table ip filter {
        chain input {
            type filter hook input priority 0; policy drop;
            ip protocol icmp limit rate 5/second accept
            tcp dport { 22, 80 } accept
        }
    }"""
    assert diff(SSH + LIMITED + WEB, nft) == (0, "equal", [])


def test_a_match_without_a_counterpart_is_unknown_unless_something_else_is_sure(diff):
    assert diff(SSH + LIMITED, SSH + LIMITED.replace("5/s", "9/s"))[:2] == (3, "unknown")
    assert diff(SSH, SSH + LIMITED + WEB)[:2] == (1, "looser")


def test_another_translation_is_a_change(diff):
    code, relation, changes = diff(NAT.format(1), NAT.format(2), "--chain", "FORWARD")
    assert (code, relation) == (1, "both")
    assert [change[:2] for change in changes] == [("delivered with dst_ip=10.0.0.1", "delivered with dst_ip=10.0.0.2")]


def test_restoring_the_mark_is_a_change(diff):
    restore = "*mangle\n-A INPUT -p tcp -j CONNMARK --restore-mark\nCOMMIT\n"
    assert diff(restore, restore.replace("tcp", "udp"))[:2] == (1, "both")


def test_flows(diff):
    flow = "priority=1,ip,nw_dst=10.0.0.0/8 actions={}\n"
    assert diff(flow.format("output:2"), flow.format("output:2"))[:2] == (0, "equal")
    assert diff(flow.format("output:2"), flow.format("drop"))[:2] == (1, "tighter")
    assert diff(flow.format("output:2"), flow.format("output:3"))[:2] == (1, "both")
    assert diff(flow.format("output:2"), SSH)[0] == 2


def test_a_change_in_a_later_flow_table_is_followed_through_the_pipeline(diff):
    flows = "table=0,in_port=7,tcp actions=load:5->NXM_NX_REG1[],resubmit(,1)\ntable=1,reg1=5 actions={}\n"
    assert diff(flows.format("output:2"), flows.format("drop"))[:2] == (1, "tighter")


def test_known_refactoring(shared):
    old, new = (shared / f"data/cisco-nxos/batfish-refactor-{name}_acl.cfg" for name in ("original", "compressed"))
    pairs = {tuple(subject.id for subject in change.subjects) for change in ppl_compiler.diff(old, new).changes}
    assert pairs == {("acl:510", "acl:210"), ("acl:220", "acl:510"), ("acl:80", "acl:880")}


@pytest.mark.parametrize(("candidate", "code"), [(1, 1), (2, 0)])
def test_known_change(shared, candidate, code):
    old, new = (shared / f"data/cisco-nxos/batfish-rtr-with-acl-{n}.cfg" for n in ("current", f"candidate{candidate}"))
    meant = "protocol == tcp, src_ip == 10.10.10.0/24, dst_ip == 18.18.18.0/27, dst_port in {80, 8080}"
    difference = ppl_compiler.diff(old, new, expect=meant)
    assert (difference.relation, difference.exit_code()) == ("looser", code)
