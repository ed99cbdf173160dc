"""The reader that docs/extending.md shows works."""

import lark

from ppl_compiler.checks import rules
from ppl_compiler.model.findings import Finding
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import Source
from ppl_compiler.readers import Context
from tests.conftest import ROOT
from tests.test_docs import blocks


def test_the_example_reader_gets_the_rule_checks():
    page, module = ROOT / "docs" / "extending.md", {}
    exec(blocks(page, "python")[0], module)
    module["load"] = lambda _: lark.Lark(blocks(page, "lark")[0], parser="lalr")
    text = "block from 10.0.0.0/8\npass from 10.1.0.0/16\npass from 11.0.0.0/8 daily\n"
    rule_set = module["read"](Source("a.toy", text), Context("a"))
    found = [result for result in rules.check(rule_set, Settings()) if isinstance(result, Finding)]
    assert ("shadowed-rule", "a:2") in [(finding.code, finding.subjects[0].id) for finding in found]
    assert [remark.subject.id for remark in rule_set.remarks] == ["a:3"]
