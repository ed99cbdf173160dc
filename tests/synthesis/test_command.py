"""The command: known answers, the folder, and bad input."""

import json
import os
import subprocess

import pytest

import ppl_compiler
from ppl_compiler.cli import run
from tests.conftest import ROOT

EXAMPLES = ROOT / "policies/synthesis"
PAIR = "define host a 10.0.0.1 at gw; define host b 10.0.0.2 at gw;\n"
TARGETS = "openflow", "iptables", "nftables", "cisco"


@pytest.fixture
def synth(tmp_path, capsys):
    def synthesise(source, target="iptables", *options):
        if isinstance(source, str):
            (tmp_path / "in").write_text(source)
            source = tmp_path / "in"
        out = tmp_path / "out"
        code = run(["synth", str(source), "--target", target, "--out", str(out), "--format", "json", *options])
        printed = capsys.readouterr()
        if code == 0:
            assert ppl_compiler.check(out / "network.ppl", at="Mon 09:00").exit_code() == 0
        return code, json.loads(printed.out) if printed.out else printed.err

    return synthesise


@pytest.mark.parametrize(
    ("name", "answer"),
    [("FWCorrect01", None), ("FWCorrect02", None), ("FWCorrect03", (2, 2)), ("FWCorrect04", (1, 1)),
     ("FWCorrect06", (2, 1)), ("demo_input", (3, 5)), ("demo_output", (0, 0))],
)  # fmt: skip
def test_verefoo_files(synth, shared, tmp_path, name, answer):
    code, result = synth(shared / f"data/verefoo-xml/{name}.xml")
    assert (code, result["satisfiable"], (tmp_path / "out").exists()) == (int(not answer), bool(answer), bool(answer))
    assert (result["firewalls"], result["rules"]) == (answer or (0, 0))


@pytest.mark.parametrize("target", TARGETS[1:])
@pytest.mark.parametrize(("name", "answer"), [("office.ppl", (2, 3)), ("branch.xml", (1, 1))])
def test_examples(synth, target, name, answer):
    code, result = synth(EXAMPLES / name, target)
    assert (code, result["optimal"], result["firewalls"], result["rules"]) == (0, True, *answer)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "text",
    [
        PAIR + "p me {<a,*,b>} {port == 443} {*} {permit} q me {<a,*,b>} {port != 443} {*} {deny}",
        PAIR + "default deny; p me {<a,*,b>} {protocol == icmp, icmp_type == 8} {*} {permit}",
        PAIR + "default deny; p me {<a,*,b>} {protocol == tcp, port == 80} {*} {replies}",
        PAIR
        + "define firewall all {\ntcp any any any 22 deny\ndefault accept\n}; p me {<a,*,b>} {port == 80} {*} {permit}",
        "define host a 10.0.0.1, fd00::1 at gw; define host b 10.0.0.2, fd00::2 at gw; default deny;"
        "p me {<a,*,b>} {dst_ip == fd00::2, protocol == tcp} {*} {permit}",
    ],
    ids=["negation", "icmp", "replies", "network-wide", "ipv6"],
)
def test_kinds_of_policy(synth, target, text):
    assert synth(text, target)[0] == 0


def test_interfaces_tell_edge_ports_apart(synth, tmp_path):
    text = "define node gw; define ports gw {lan, wan};"
    assert synth(text + "p me {<gw:lan,*,gw:wan>} {*} {*} {permit} q me {<gw:wan,*,gw:lan>} {*} {*} {deny}")[0] == 0
    assert "-i " in (tmp_path / "out/gw.v4").read_text()


def test_conflicts_are_minimal(synth, tmp_path):
    text = (EXAMPLES / "office.ppl").read_text().replace("checkpoint sales_gw, lab_gw,", "checkpoint")
    code, result = synth(text)
    assert [[s["id"] for s in finding["subjects"]] for finding in result["findings"]] == [["orders", "no_lab"]]
    assert (code, result["satisfiable"], (tmp_path / "out").exists()) == (1, False, False)


@pytest.mark.parametrize("target", TARGETS[:2])
def test_untied_policies_are_never_dropped_silently(synth, target):
    code, message = synth(PAIR + "define user ana; p me {<a,*,b>} {user == ana} {*} {deny}", target)
    assert code == 2 and "define traffic user == ana" in message
    code, result = synth(
        PAIR + "define user ana; p me {<a,*,b>} {user == ana} {*} {permit} q me {<b,*,a>} {*} {*} {deny}", target
    )
    assert code == 3 and [item["subject"]["id"] for item in result["unchecked"]] == ["p"]
    assert synth(PAIR + "p me {<a,*,b>} {*} {day == Mon} {deny}", target, "--at", "Mon 09:00", "--force")[0] == 0


def test_nothing_is_overwritten_unasked(synth, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/core.flows").write_text("mine")
    assert synth(EXAMPLES / "campus.ppl", "openflow")[0] == 2
    assert [file.read_text() for file in (tmp_path / "out").iterdir()] == ["mine"]
    assert synth(EXAMPLES / "campus.ppl", "openflow", "--force")[0] == 0


def test_the_folder_stands_alone_and_names_stay_text(synth, tmp_path):
    (tmp_path / "old.txt").write_text("tcp any any any 23 deny\ndefault accept\n")
    (tmp_path / "net.inc").write_text('define host a 10.0.0.1 at "../x; $(y)"; define host b 10.0.0.2 at "../x; $(y)";')
    text = 'include "net.inc"; define firewall old from "old.txt" at b; p me {<a,*,b>} {*} {*} {deny}'
    assert synth(text)[0] == 0
    (tmp_path / "out").rename(moved := tmp_path / "moved")
    (tmp_path / "net.inc").unlink(), (tmp_path / "old.txt").unlink()
    assert sorted(os.listdir(moved)) == ["_._x____y_.v4", "network.ppl", "old.txt"]
    assert ppl_compiler.check(moved / "network.ppl").exit_code() == 0


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<NFV>", '<!DOCTYPE NFV [<!ENTITY a "b">]><NFV>', "entities"),
        ("</graphs>", "", "well-formed"),
        ('dst="203.0.113.80"', 'dst="203.0.113.81"', "did you mean 203.0.113.80"),
        ('"NAT"', '"VPNACCESS"', "not supported"),
    ],
)
def test_bad_xml(synth, old, new, cause):
    code, message = synth((EXAMPLES / "branch.xml").read_text().replace(old, new))
    assert code == 2 and cause in message


def test_the_same_bytes_on_every_run(command, tmp_path):
    for seed in "12":
        for name, target in ("campus.ppl", "openflow"), ("office.ppl", "cisco"):
            line = [command, "synth", EXAMPLES / name, "--target", target, "--out", tmp_path / seed, "--force"]
            subprocess.run(line, env=os.environ | {"PYTHONHASHSEED": seed}, check=True, capture_output=True)
    first, second = ({file.name: file.read_bytes() for file in (tmp_path / seed).iterdir()} for seed in "12")
    assert first == second
