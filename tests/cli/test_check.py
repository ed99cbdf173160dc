import json
import shlex
from pathlib import Path

import pytest

import ppl_compiler
from ppl_compiler.api.extras import needs_extra
from ppl_compiler.api.files import write_atomically
from ppl_compiler.checks import run as running
from ppl_compiler.checks.run import NETWORK_CODES, POLICY_CODES, RULE_CODES
from ppl_compiler.cli.options import REPORT_FORMATS
from ppl_compiler.model.findings import SEVERITIES
from ppl_solvers.budget import Undecided
from tests.cli.inputs import BINDS, BYPASS, CLEAN, CONFLICT, REDUNDANT, SHADOWED, UNCHECKED
from tests.reports.samples import NOTE


@pytest.mark.parametrize(
    ("text", "options", "code"),
    [
        (CLEAN, "", 0),
        (SHADOWED, "", 1),
        (SHADOWED, "--ignore shadowed-rule", 0),
        (SHADOWED, "--select loop,bypass", 0),
        (SHADOWED, "--select loop --select Shadowed-Rule", 1),
        (REDUNDANT, "", 0),
        (REDUNDANT, "--fail-on Warning", 1),
        (CONFLICT, "", 1),
        (UNCHECKED, "", 3),
        (UNCHECKED, "--ignore films", 0),
        (CLEAN, "--timeout 0.0000001", 3),
        ("# nothing\n", "", 2),
    ],
)
def test_exit_codes(write, run, text, options, code):
    write("input", text)
    assert run("check", "input", *options.split()).code == code


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("r.txt --select shadow-rule", "did you mean shadowed-rule?"),
        ("r.txt --ignore shadow-rule", "did you mean shadowed-rule?"),
        ("r.txt --select ,", "no code is selected"),
        ("r.txt --formt json", "did you mean --format?"),
        ("r.txt --timeout nan", "above 0"),
        ("r.txt --jobs -1", "whole number"),
        ("r.txt --at never", "never"),
        ("chek r.txt", "did you mean check?"),
        ("missing.ppl", "cannot read missing.ppl"),
        ("check", "name a file"),
        ("explain r.txt", "add its number"),
        ("explain r.txt 2", "gives 1 finding"),
        ("explain lop", "did you mean loop?"),
    ],
)
def test_bad_usage_says_what_to_do(write, run, arguments, advice):
    write("r.txt", SHADOWED)
    code, out, err = run(*arguments.split())
    assert (code, out) == (2, "")
    assert advice in err


@pytest.mark.parametrize("format", REPORT_FORMATS)
def test_every_format_shows_a_real_finding(write, run, format):
    write("p.ppl", CONFLICT)
    code, out, err = run("p.ppl", "--format", format)
    assert (code, err) == (1, "")
    assert "policy-conflict" in out


def test_the_python_function_gives_the_typed_report(write):
    write("p.ppl", CONFLICT)
    report = ppl_compiler.check(Path("p.ppl"))
    assert isinstance(report, ppl_compiler.Report)
    assert [{subject.id for subject in finding.subjects} for finding in report.findings] == [{"want", "stop"}]
    assert len(report.diagnosis) == 1
    with pytest.raises(ppl_compiler.BadInput):
        ppl_compiler.check("missing.ppl")


def test_a_folder_means_our_files_each_once(write, findings):
    write("net/main.ppl", 'include "parts/part.ppl";\n// include "../alone.txt";\n')
    write("net/parts/part.ppl", BINDS.format("../bound.txt"))
    for name in ("net/bound.txt", "alone.txt", "README.md", ".hidden/rules.txt"):
        write(name, SHADOWED)
    write("notes.txt", "Nothing of ours.\n")
    write("LICENSE", "Files: src/*\nThe licensor of the work will not\nassert any of the rights that the law gives.\n")
    write("image.bin", "\0" + SHADOWED)
    found = findings(".", "alone.txt")
    assert [(Path(file).name, line) for _, file, line in found] == [("alone.txt", 2), ("bound.txt", 2)]
    assert [file.path for file in ppl_compiler.check(".").files] == ["alone.txt", "net/main.ppl"]


def test_a_folder_with_nothing_to_check_is_no_pass(write, run):
    write("docs/notes.txt", "Nothing of ours.\n")
    assert run("docs").code == 2


def test_a_file_that_two_others_bind_reports_once(write, findings):
    write("r.txt", SHADOWED)
    write("a.ppl", BINDS.format("r.txt") + BINDS.format("r.txt").replace("campus", "again"))
    write("b.ppl", BINDS.format("r.txt"))
    assert findings(".") == [("shadowed-rule", "r.txt", 2)]


def test_files_that_include_each_other_are_not_skipped(write, run):
    write("a.ppl", 'include "b.ppl";\n')
    write("b.ppl", 'include "a.ppl";\n')
    assert run(".").code == 2


def test_one_bad_file_does_not_hide_the_others(write, run):
    write("bad.txt", CLEAN + "tcp 10.0.0.256 any any 80 deny\n")
    write("good.txt", SHADOWED)
    done = run("bad.txt", "--format", "json", "good.txt")
    assert (done.code, done.findings) == (2, [("shadowed-rule", "good.txt", 2)])
    assert "bad.txt:2:5" in done.err
    assert not json.loads(done.out)["complete"]


def test_changed_files_bring_in_those_that_use_them(write, findings):
    write("main.ppl", CONFLICT + 'include "part.inc";\n')
    write("part.inc", BINDS.format("r.txt"))
    write("other.ppl", CONFLICT)
    write("r.txt", CLEAN)
    write("notes.txt", "Nothing of ours.\n")
    assert ("policy-conflict", "main.ppl") in [found[:2] for found in findings("--changed", "r.txt", "notes.txt")]
    assert [file.path for file in ppl_compiler.check("r.txt", changed=True).files] == ["main.ppl"]
    assert findings("--changed", "notes.txt") == []


def test_explain_numbers_findings_as_the_check_does(write, run):
    write("my rules.txt", REDUNDANT + "tcp 11.0.0.0/8 any any 22 deny\n")
    assert (
        "ppl-compile explain 'my rules.txt' N --select shadowed-rule"
        in run("my rules.txt", "--select=shadowed-rule").out
    )
    assert "[shadowed-rule] #2" in run("explain", "my rules.txt", 2).out
    assert "[shadowed-rule] #1" in run("explain", "my rules.txt", 1, "--select", "shadowed-rule").out


@pytest.mark.parametrize("text", [SHADOWED, BYPASS])
def test_the_replay_command_follows_the_same_hops(write, run, text):
    write("my input", text)
    explained = json.loads(run("explain", "my input", 1, "--format", "json").out)
    (outcome,) = json.loads(run(*shlex.split(explained["replay"])[1:], "--format", "json").out)["outcomes"]
    assert (outcome["outcome"], outcome["hops"]) == ("delivered", explained["finding"]["witness"]["hops"])


def test_explain_gives_the_page_of_a_code(run):
    assert run("explain", "unused-ignore").out.startswith("# unused-ignore\n")
    assert [line.split()[0] for line in run("explain").out.splitlines()] == list(SEVERITIES)


def test_a_limit_keeps_what_was_found():
    def results():
        yield NOTE
        raise Undecided("too much")

    report = running.collect("a", results())
    assert (report.findings, report.limits) == ((NOTE,), ("too much",))


def test_every_code_starts_some_check():
    assert {*running.POLICY_CODES, *running.RULE_CODES, *running.NETWORK_CODES, "unused-ignore"} == SEVERITIES.keys()


def test_our_own_fault_shows_no_traceback(write, run, monkeypatch):
    write("r.txt", CLEAN)
    monkeypatch.delenv("PPL_TRACEBACK", raising=False)
    monkeypatch.setattr(running, "collect", lambda *_: 1 / 0)
    code, _, err = run("r.txt")
    assert code == 2
    assert "ZeroDivisionError" in err and "Traceback" not in err


def test_a_missing_extra_is_named():
    with pytest.raises(ppl_compiler.BadInput, match=r"ppl-compile\[plot\]"), needs_extra("plot"):
        __import__("no_such_library")


def test_a_write_keeps_permissions_and_links_and_leaves_no_draft(tmp_path):
    target, link = tmp_path / "file", tmp_path / "link"
    write_atomically(target, "old", mode=0o600)
    link.symlink_to(target)
    write_atomically(link, "new")
    assert (target.read_text(), target.stat().st_mode & 0o777, link.is_symlink()) == ("new", 0o600, True)
    with pytest.raises(ppl_compiler.BadInput, match="cannot write"):
        write_atomically(tmp_path / "no" / "folder", "text")
    assert sorted(tmp_path.iterdir()) == [target, link]


def test_every_code_is_in_a_group_or_selecting_it_would_run_nothing():
    assert {*POLICY_CODES, *RULE_CODES, *NETWORK_CODES, "unused-ignore"} == SEVERITIES.keys()
