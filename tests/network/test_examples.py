"""The examples under policies/networks and on the codes' pages, and the public backbones."""

import re
from importlib.resources import files
from ipaddress import collapse_addresses, ip_network

import pytest

import ppl_compiler
from ppl_compiler.checks.run import NETWORK_CODES
from tests.conftest import ROOT

EXAMPLES = ROOT / "policies" / "networks"


@pytest.mark.parametrize("engine", ["auto", "sat", "z3"])
@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.ppl")), ids=lambda path: path.stem)
def test_an_example_has_the_findings_that_it_announces(path, engine):
    expected = [line.split() for line in re.findall(r"// expect: (.*)", path.read_text())]
    report = ppl_compiler.check(path, engine=engine, select=["unreachable-rule"] if "q5" in path.name else None)
    assert report.complete and not report.unchecked
    found = sorted([finding.code, *(subject.id for subject in finding.subjects)] for finding in report.findings)
    assert [words[: len(wanted)] for words, wanted in zip(found, sorted(expected), strict=True)] == sorted(expected)


def test_diff_shows_the_backdoor_and_the_broken_flow():
    changes = ppl_compiler.diff(EXAMPLES / "q7-before.ppl", EXAMPLES / "q7-after.ppl").changes
    seen = {(c.direction, c.witness.traffic["dst_port"]) for c in changes if c.where.startswith("a1")}
    assert seen == {("tighter", 80), ("looser", 8000)}


def test_a_flow_through_a_nat_is_received_with_its_address():
    (flow,) = ppl_compiler.query(EXAMPLES / "nat-and-firewall.ppl", start="staff", end="mail").flows
    assert flow[:3] == (
        ("nat", "fw"),
        "src_ip == 10.0.1.0/24, dst_ip == 198.51.100.20",
        "src_ip == 203.0.113.1, dst_ip == 198.51.100.20",
    )


@pytest.mark.parametrize("code", NETWORK_CODES)
def test_the_example_on_a_page_gives_its_code(code, tmp_path):
    page = files("ppl_compiler.reports").joinpath(f"codes/{code}.md").read_text()
    (tmp_path / "page.ppl").write_text(re.findall(r"```\n(.*?)```", page, re.S)[0])
    report = ppl_compiler.check(tmp_path / "page.ppl", select=[code])
    assert report.complete and {finding.code for finding in report.findings} == {code}


@pytest.mark.parametrize(("name", "cycles", "holes"), [("stanford", 19, 0), ("internet2", 10, 26)])
def test_a_backbone_has_its_known_loops_and_black_holes(shared, name, cycles, holes):
    folder = shared / "data" / "networks" / name
    findings = ppl_compiler.check(folder / "network.ppl", select=["loop", "black-hole"]).findings
    loops = [finding for finding in findings if finding.code == "loop"]
    looping = collapse_addresses(ip_network(prefix) for loop in loops for prefix in loop.details["destinations"])
    assert [str(prefix) for prefix in looping] == (folder / "looping.txt").read_text().split()
    assert (len(loops), len(findings) - len(loops)) == (cycles, holes)
