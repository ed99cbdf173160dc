"""Telling a format takes one pass, whatever the text."""

import pytest

from ppl_compiler import check, readers
from ppl_compiler.model.source import BadInput, Source


@pytest.mark.parametrize("unit", ["iptables", "add-flow ", "/* ", "nft", "1:", "{"])
def test_junk_that_would_take_a_pass_for_each_repeat_is_refused(unit):
    with pytest.raises(BadInput, match="cannot tell the format"):
        readers.read(Source("junk", unit * 100_000))


@pytest.mark.parametrize(
    ("line", "format"),
    [
        ("priority=1,ip actions=typo", "openflow"),
        ("ip,action=typo", "openflow"),
        ("ip action=drop", "openflow"),
        ('ovs-ofctl add-flow br0 "actions=normal"', "openflow"),
        ("action=$1", None),
        ("local action=start", None),
        ('actions="start stop"', None),
        ("curl example.org/?action=drop", None),
    ],
)
def test_a_variable_is_no_flow(line, format):
    assert readers.detect(Source("text", line)) == format


def test_a_folder_does_not_pass_over_rules_that_come_late(tmp_path):
    (tmp_path / "late").write_text(("#" * 99 + "\n") * 11_000 + "-A INPUT -j ACCEPT\n-A INPUT -j DROP\n")
    assert [finding.code for finding in check(tmp_path).findings] == ["shadowed-rule"]


def test_a_folder_passes_over_other_programs_but_not_a_firewall_script(tmp_path):
    (tmp_path / "deploy").write_text("#!/bin/sh\n$SSH -f -N host\ncat <<END\n  -A all of them\nEND\n")
    (tmp_path / "schema").write_text("create table users (id int);\n")
    (tmp_path / "firewall").write_text("#!/bin/sh\nFW=/sbin/iptables\n$FW -A INPUT -j DROP\n")
    report = check(tmp_path)
    assert ([file.path for file in report.files], report.problems) == ([str(tmp_path / "firewall")], ())
