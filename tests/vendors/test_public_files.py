import pytest

from ppl_compiler import readers
from ppl_compiler.checks.rules import check
from ppl_compiler.model.findings import Finding
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import Source

DEAD = "shadowed-rule", "redundant-rule", "unmatchable-rule"


@pytest.mark.parametrize(
    ("pattern", "format"),
    [("cisco-*/*", "cisco"), ("juniper/*", "juniper"), ("aws-*/*", "aws"), ("ryu-json/rest-*", "floodlight")],
)
def test_every_file_is_known_and_read(shared, pattern, format):
    read = [readers.read(Source.read(path)) for path in (shared / "data").glob(pattern)]
    assert {rules.format for rules in read} == {format}
    assert all(any(table.rules for table in rules.tables) for rules in read)


@pytest.mark.parametrize(
    ("name", "dead"),
    [
        ("cisco-nxos/batfish-rtr-with-acl-current.cfg", [[50, 43], [57, 41]]),
        ("cisco-ios/batfish-as2dept1.cfg", [[113, 112], [116, 115]]),
        ("aws-nacl/npguard-aws_acl_1.json", []),
        ("aws-nacl/npguard-aws_mixed.json", []),
    ],
)
def test_the_dead_rules_are_those_that_other_tools_find(shared, name, dead):
    results = check(readers.read(Source.read(shared / "data" / name)), Settings())
    findings = [result for result in results if isinstance(result, Finding) and result.code in DEAD]
    assert sorted([subject.span.line for subject in finding.subjects] for finding in findings) == dead
