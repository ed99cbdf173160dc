import json
import re
from pathlib import Path

import pytest

import ppl_compiler
from ppl_compiler.api import emit as api
from ppl_compiler.cli import run
from ppl_solvers.budget import Undecided
from tests.emit.solvers import SOLVERS, run_cvc5

EXAMPLES = Path(__file__).parents[2] / "policies"
DEAD = {"shadowed-rule", "redundant-rule", "unmatchable-rule"}
CONFLICTS = {"policy-conflict", "unsatisfiable-policy", "overridden"}
OF_DEVICES = {"loop", "black-hole", "bypass", "policy-violation", "spoofable-policy"}


def assert_agrees(path, folder, notations=SOLVERS):
    """The other solvers give the indexed answers, and those are what `check` reports."""
    for notation in notations:
        index = ppl_compiler.emit(path, notation, folder / notation)
        for question in json.loads((folder / notation / "index.json").read_text())["questions"]:
            assert SOLVERS[notation](folder / notation / question["file"]) == question["answer"], (path, question)
    faults = [question for question in index.questions if question.answer == question.finding_if]
    left_out = {omission.subject for omission in index.omitted}
    findings = [f for f in ppl_compiler.check(path).findings if f.subjects and f.subjects[0].id not in left_out]

    def blamed(codes):
        return {question.subject for question in faults if codes & set(question.codes)}

    def reported(codes, among=slice(1)):
        return {subject.id for finding in findings if finding.code in codes for subject in finding.subjects[among]}

    for codes in (DEAD, {"vacuous-policy"}, {"impossible-path"}, {"policy-violation"}, {"spoofable-policy"}):
        assert blamed(codes) - left_out == reported(codes), (path, codes)
    for code in ("loop", "black-hole", "bypass") if any(OF_DEVICES & set(q.codes) for q in index.questions) else ():
        assert bool(blamed({code})) == bool(reported({code})), (path, code)
    conflicts = [{subject.id for subject in finding.subjects} for finding in findings if finding.code in CONFLICTS]
    assert conflicts or left_out or not blamed(CONFLICTS)
    assert all(conflict & (blamed(CONFLICTS) | left_out) for conflict in conflicts)


def cores(path, folder):
    """For each question that shows a finding, the names in cvc5's core."""
    questions = ppl_compiler.emit(path, "smtlib", folder).questions
    printed = (run_cvc5(folder / q.file, "(get-unsat-core)") for q in questions if q.answer == q.finding_if == "unsat")
    return [set(re.findall(r"\|\w+ ([^|]*)\|", text)) for text in printed]


@pytest.mark.parametrize("kind", ["policies", "rules", "firewalls", "network"])
def test_public_cases(shared, kind, tmp_path):
    for path in sorted((shared / "cases" / kind).iterdir()):
        if path.is_file() and path.suffix != ".inc":
            assert_agrees(path, tmp_path / path.name, ["horn", "dimacs", "smtlib"])


@pytest.mark.parametrize("name", ["exception.ppl", "it-database.ppl", "three-way.ppl", "emit/loop.ppl"])
def test_our_examples(name, tmp_path):
    assert_agrees(EXAMPLES / name, tmp_path)


def test_cores_name_the_policies_of_each_conflict(tmp_path):
    for name in ("three-way.ppl", "video-conflict.ppl", "emit/reservations.ppl"):
        findings = ppl_compiler.check(EXAMPLES / name, select=["policy-conflict"]).findings
        assert findings
        assert cores(EXAMPLES / name, tmp_path / name) == [{s.id for s in finding.subjects} for finding in findings]


def test_a_core_names_the_rules_that_together_hide_another(tmp_path):
    rules = ("-s 10.0.0.0/9 -j DROP", "-p udp -j DROP", "-s 10.128.0.0/9 -j DROP", "-s 10.0.0.0/8 -p tcp -j ACCEPT")
    (path := tmp_path / "rules").write_text("".join(f"iptables -A INPUT {rule}\n" for rule in rules))
    assert cores(path, tmp_path / "out") == [{"INPUT:1", "INPUT:3", "INPUT:4"}]


def test_names_stay_names(tmp_path):
    (path := tmp_path / "odd.ppl").write_text(
        'define link <"a|) (assert false", "é\\">; define node "a|) (assert false", "é\\"; define class "@k" {x, y};\n'
        'true m {<"é\\", *>} {x} {*} {permit}\n"|; é" m {*} {*} {*} {deny}\n'
    )
    assert_agrees(path, tmp_path)
    assert cores(path, tmp_path / "cores") == [{"true", "%7C; %C3%A9"}]


def test_nothing_is_overwritten_or_half_written(tmp_path, monkeypatch, capsys):
    arguments = ["emit", str(EXAMPLES / "three-way.ppl"), "--as", "dimacs", "--out", str(tmp_path / "out")]
    with monkeypatch.context() as patch, pytest.raises(Undecided, match="--select"):
        patch.setattr(api, "MAX_BYTES", 2000)
        ppl_compiler.emit(arguments[1], "dimacs", tmp_path / "out")
    assert not list(tmp_path.iterdir())
    assert run(arguments) == 0
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert run(arguments) == 2
    assert "is in the way" in capsys.readouterr().err
    assert before == {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}


def test_a_broken_survive_is_a_question_and_one_that_holds_is_omitted(tmp_path):
    (path := tmp_path / "in.ppl").write_text(
        "define node a, b, c; define link <a, b>; define link <b, c>; define link <a, c>;"
        "p o {<a,*,c>} {port in 1..2} {*} {survive := 1} q o {b} {port == 2} {*} {deny}"
        "r o {<a,*,c>} {port == 1} {*} {survive := 1}"
    )
    assert_agrees(path, tmp_path / "all", SOLVERS)
    index = ppl_compiler.emit(path, "dimacs", tmp_path / "one", select=["fragile-policy"])
    (question,) = index.questions
    assert question.subject == "p" and question.asks.endswith("without a -- c?") and question.answer == "unsat"
    assert [omission.subject for omission in index.omitted] == ["r"]
