import re

import pytest

import ppl_compiler
from tests.conftest import ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "policies").glob("*.ppl")), ids=lambda path: path.name)
def test_an_example_has_the_findings_that_it_announces(path):
    expected = [line.split() for line in re.findall(r"// expect: (.*)", path.read_text())]
    found = [
        (finding.code, sorted(s.id for s in finding.subjects[: 1 if "violation" in finding.code else None]))
        for finding in ppl_compiler.check(path).findings
    ]
    assert {(code, *ids) for code, ids in found} == {(code, *sorted(ids)) for code, *ids in expected}


def test_the_examples_are_formatted():
    assert ppl_compiler.fmt(*(ROOT / "policies").glob("*.ppl"), check=True) == []
