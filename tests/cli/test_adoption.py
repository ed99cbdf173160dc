import json
import os
import random
from pathlib import Path

import pytest

from ppl_compiler.checks.adoption.baseline import Baseline, baseline_text
from ppl_compiler.checks.adoption.stored_formulas import from_stored, to_stored
from ppl_compiler.model.fields import DST_IP6, DST_PORT
from ppl_compiler.model.findings import Extent
from ppl_compiler.model.report import FileReport, Report
from ppl_compiler.model.settings import Settings
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import FALSE, TRUE, all_of, any_of, between, masked, negate
from tests.cli.inputs import BINDS, CLEAN, CONFLICT, REDUNDANT, SHADOWED, UNCHECKED
from tests.cli.inputs import BYPASS as LEAKY
from tests.reports.samples import BYPASS

IGNORE = "ppl: ignore[shadowed-rule] known"
IPTABLES = "*filter\n:INPUT DROP [0:0]\n{}-A INPUT -p tcp -j ACCEPT\n{}-A INPUT -p tcp --dport 22 -j DROP{}\nCOMMIT\n"
NFTABLES = (
    "table ip t {{\n chain c {{\n type filter hook input priority 0; policy drop;\n tcp dport 22 accept\n{}\n }}\n}}\n"
)
CISCO = "ip access-list extended a\n {} permit tcp any any\n{} {} deny tcp any any eq 22{}\n"


@pytest.mark.parametrize(
    "text",
    [
        f"{CLEAN}tcp any any any 22 deny  # {IGNORE}\n",
        f"{CLEAN}# {IGNORE}\n# More of the reason.\n\ntcp any any any 22 deny\n",
        f"# {IGNORE}\n{SHADOWED}",
        IPTABLES.format("", f"# {IGNORE}\n", ""),
        IPTABLES.format("", "", f' -m comment --comment "{IGNORE}"'),
        NFTABLES.format(f"tcp dport 22 drop # {IGNORE}"),
        NFTABLES.format(f'tcp dport 22 drop comment "{IGNORE}"'),
        CISCO.format(10, f" 15 remark {IGNORE}\n", 20, ""),
        CISCO.format(10, f" ! {IGNORE}\n", 20, ""),
        f"access-list 101 permit ip any any\naccess-list 101 remark {IGNORE}\naccess-list 101 deny tcp any any\n",
        f"priority=9,ip actions=1\n# {IGNORE}\npriority=5,tcp actions=drop\n",
        f"define firewall f {{\n{CLEAN}# {IGNORE}\ntcp any any any 22 deny\n}};\n",
        CONFLICT.replace("stop", "/* ppl: ignore[policy-conflict]\n   for now */\nstop"),
        CONFLICT.replace("{permit}", "{permit} // PPL: Ignore [policy-conflict]"),
    ],
)
def test_a_comment_hides_a_finding_in_any_format(write, run, text):
    write("input", text)
    done = run("check", "input", "--format", "json")
    assert (done.code, done.err) == (0, "")
    answer = json.loads(done.out)
    assert answer["ignored"] == 1
    assert "diagnosis" not in answer
    assert "unused-ignore" not in done.out


@pytest.mark.parametrize("comment", ["ignore[redundant-rule]", "ignore[shadow-rule]", "ignore", "ignore[]"])
def test_a_comment_for_something_else_hides_nothing(write, findings, comment):
    write("r.txt", f"# ppl: {comment}\n{SHADOWED}")
    assert findings("r.txt") == [("unused-ignore", "r.txt", 1), ("shadowed-rule", "r.txt", 3)]


def test_a_comment_covers_one_line_and_is_judged_only_when_its_check_runs(write, findings):
    write("r.txt", f"udp any any any 53 accept # {IGNORE}\n{SHADOWED}")
    assert [code for code, *_ in findings("r.txt")] == ["unused-ignore", "shadowed-rule"]
    assert findings("r.txt", "--ignore", "shadowed-rule") == []


def test_a_shared_comment_is_in_use_if_any_file_needs_it(write, findings):
    *common, stop = CONFLICT.splitlines()
    write("common.ppl", "\n".join(common) + " // ppl: ignore[policy-conflict]\n")
    write("a.ppl", f'include "common.ppl";\n{stop}\n')
    write("b.ppl", 'include "common.ppl";\n')
    assert findings("b.ppl") == [("unused-ignore", "common.ppl", 3)]
    assert findings(".") == []


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (SHADOWED, "# moved\nudp any any any 53 accept\n" + SHADOWED.replace(" ", "   ")),
        ("1 {}2 {}".format(*SHADOWED.splitlines(True)), "7 {}8 {}".format(*SHADOWED.splitlines(True))),
        (CISCO.format(10, "", 20, " (3 matches)"), CISCO.format(100, "", 110, " (90 matches)")),
        (IPTABLES.format("[1:60] ", "[0:0] ", ""), IPTABLES.format("-A INPUT -p udp -j ACCEPT\n[9:540] ", "", "")),
        (CONFLICT, "\n".join(reversed(CONFLICT.splitlines()))),
    ],
)
def test_a_baseline_survives_moves_and_renumbering(write, run, old, new):
    write("input", old)
    assert run("check", "input").code == 1
    assert run("check", "input", "--write-baseline", "known.json").code == 0
    write("input", new)
    code, out, _ = run("check", "./input", "--baseline", "known.json")
    assert code == 0
    assert "1 in the baseline" in out


@pytest.mark.parametrize("added", ["tcp 11.0.0.0/8 any any 22 deny\n", SHADOWED.removeprefix(CLEAN)])
def test_a_baseline_hides_no_new_finding(write, run, findings, added):
    write("r.txt", SHADOWED)
    run("r.txt", "--write-baseline", "known.json")
    write("r.txt", SHADOWED + added)
    assert findings("r.txt", "--baseline", "known.json") == [("shadowed-rule", "r.txt", 3)]


TRANSLATED = (
    "*nat\n-A PREROUTING {} -j DNAT --to 10.0.0.1\nCOMMIT\n"
    "*filter\n-A FORWARD {} -j ACCEPT\n-A FORWARD -d 10.0.0.1 -j DROP\nCOMMIT\n"
)
MARKED = "-A INPUT -j {}\n-A INPUT -m mark --mark 1 -j DROP\n"
TWICE = NFTABLES.format("tcp dport 22 drop")


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        (TRANSLATED.format("-i eth0", ""), TRANSLATED.format("-i eth+", "-d 10.0.0.0/8"), []),
        (MARKED.format("ACCEPT"), MARKED.format("MARK --set-mark 0"), []),
        (MARKED.format("MARK --set-mark 0"), MARKED.format("MARK --set-mark 2"), []),
        (MARKED.format("ACCEPT"), MARKED.format("DROP"), []),
        (MARKED.format("DROP"), MARKED.format("ACCEPT"), ["shadowed-rule"]),
        (TWICE, TWICE + "table ip6 u {\n chain c { type filter hook input priority 0; }\n}\n", []),
        (TWICE, TWICE.replace("ip t", "ip kube-proxy"), []),
        (TWICE, TWICE + TWICE.replace("ip t", "ip6 t"), ["shadowed-rule"]),
    ],
)
def test_a_dead_rule_stays_known_when_the_rules_around_it_change(write, run, findings, old, new, left):
    dead = "--select", "shadowed-rule,redundant-rule,unmatchable-rule"
    write("input", old)
    run("input", *dead, "--write-baseline", "known.json")
    write("input", new)
    assert len(findings("input", *dead)) >= 1
    assert [code for code, *_ in findings("input", *dead, "--baseline", "known.json")] == left


def test_a_dead_rule_is_new_when_its_set_grows(write, run):
    rules = NFTABLES.format("tcp dport 1-999 accept\ntcp dport $web drop")
    write("input", "define web = { 80 }\n" + rules)
    run("input", "--write-baseline", "known.json")
    assert run("input", "--baseline", "known.json").code == 0
    write("input", "define web = { 80, 443 }\n" + rules)
    assert run("input", "--baseline", "known.json").code == 1


def test_a_finding_that_there_is_no_time_to_compare_is_not_called_new(write):
    def out_of_time():
        raise Undecided("the time limit was reached")

    write("known.json", baseline_text("known.json", [FileReport("campus.ppl", (BYPASS,))]))
    found = FileReport("campus.ppl", (BYPASS._replace(extents=out_of_time),))
    left = Baseline.read("known.json").of("campus.ppl").filter(found, Settings())
    assert Report((left,)).exit_code() == 3


@pytest.mark.parametrize(
    ("end", "low", "high", "is_new"),
    [("C", 80, 89, False), ("C", 82, 83, False), ("C", 80, 90, True), ("B", 80, 89, True)],
)
def test_a_hole_that_grows_is_new(write, end, low, high, is_new):
    def report(extent):
        return FileReport("campus.ppl", (BYPASS._replace(extents=lambda: [extent]),))

    write("known.json", baseline_text("known.json", [report(Extent("A", "C", between(DST_PORT, 80, 89)))]))
    left = (
        Baseline.read("known.json")
        .of("campus.ppl")
        .filter(report(Extent("A", end, between(DST_PORT, low, high))), Settings())
    )
    assert bool(left.findings) == is_new


@pytest.mark.parametrize(
    ("groups", "code"),
    [("define group first {zoe, abe}; define group staff {mary, john};", 0), ("define group staff {john, zoe};", 1)],
)
def test_a_baseline_knows_users_by_name(write, run, groups, code):
    policies = CONFLICT.replace("{<*,b,*>} {*}", "{<*,b,*>} {group == staff}")
    write("p.ppl", "define group staff {john, mary};\n" + policies)
    run("p.ppl", "--write-baseline", "known.json")
    write("p.ppl", f"{groups}\n{policies}")
    assert run("p.ppl", "--baseline", "known.json").code == code


@pytest.mark.parametrize(("match", "code"), [("tcp,tp_dst=80", 0), ("tcp", 0), ("ip", 1)])
def test_a_real_bypass_is_new_when_it_grows(write, run, match, code):
    write("p.ppl", LEAKY)
    run("p.ppl", "--write-baseline", "known.json")
    write("p.ppl", "\n" + LEAKY.replace("tcp,", f"{match},"))
    assert run("p.ppl", "--baseline", "known.json").code == code


def test_writing_a_baseline_for_one_file_keeps_the_others_that_are_left(write, run):
    for name in "abc":
        write(f"{name}.txt", SHADOWED)
    run(".", "--write-baseline", "known.json")
    write("a.txt", CLEAN)
    os.remove("c.txt")
    run("a.txt", "--write-baseline", "known.json")
    assert [entry["file"] for entry in json.loads(Path("known.json").read_text())["known"]] == ["b.txt"]


def test_repair_leaves_what_the_settings_ignore(write, run):
    write("r.txt", SHADOWED)
    write("ppl.toml", 'ignore = ["shadowed-rule"]')
    assert run("repair", "r.txt").out == ""
    assert "-tcp 10.0.0.0/8" in run("repair", "r.txt", "--isolated").out


def test_trace_and_diff_know_the_sets_that_the_settings_name(write, run):
    write("set.v4", "-A INPUT -m set --match-set banned src -j DROP\n")
    write("plain.v4", "-A INPUT -s 192.0.2.0/24 -j DROP\n")
    write("sets", "create banned hash:net\nadd banned 192.0.2.0/24\n")
    write("ppl.toml", 'ipsets = ["sets"]')
    assert run("diff", "set.v4", "plain.v4").code == 0
    assert "dropped" not in run("trace", "set.v4", "--chain", "INPUT", "--packet", "src_ip=10.0.0.1").out


def test_stored_formulas_read_back():
    rng = random.Random(1)
    parts = [TRUE, FALSE, between(DST_IP6, 1 << 100, 1 << 127), masked(DST_PORT, 1, 5), between(DST_PORT, 3, 9)]
    for _ in range(60):
        joined = rng.choice([all_of, any_of])(*rng.sample(parts[2:], 2))
        parts.append(rng.choice([joined, negate(joined)]))
    assert [from_stored(json.loads(json.dumps(to_stored(part)))) for part in parts] == parts


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"version": 2}', "version 2"), ("{", "damaged"), ("[]", "damaged"), ('{"version": 1, "known": [3]}', "damaged")],
)
def test_a_bad_baseline_is_refused(write, run, text, cause):
    write("r.txt", CLEAN)
    write("known.json", text)
    code, _, err = run("r.txt", "--baseline", "known.json")
    assert code == 2
    assert cause in err


@pytest.mark.parametrize(("name", "head"), [("ppl.toml", ""), ("pyproject.toml", "[tool.ppl-compile]\n")])
def test_settings_come_from_above_and_yield_to_options(write, run, name, head):
    write(name, head + 'fail-on = "Warning"\n')
    write("net/r.txt", REDUNDANT)
    assert [run("net/r.txt", *options).code for options in ([], ["--fail-on", "error"], ["--isolated"])] == [1, 0, 0]


def test_paths_in_settings_are_relative_to_them(write, run, findings):
    write("net/ppl.toml", 'exclude = ["old"]\nbaseline = "known.json"\nignore = ["films", "elsewhere"]\n')
    write("net/old/r.txt", SHADOWED)
    write("net/r.txt", SHADOWED)
    write("net/a.ppl", BINDS.format("r.txt"))
    write("net/b.ppl", UNCHECKED)
    run("check", "net", "--write-baseline", "net/known.json")
    assert run("check", "net").code == 0
    assert findings("net/old/r.txt") == [("shadowed-rule", "net/old/r.txt", 2)]


@pytest.mark.parametrize(
    ("setting", "advice"),
    [
        ('fail_on = "note"', "did you mean fail-on?"),
        ('fail-on = "fatal"', "one of error, warning, note"),
        ('select = "loop"', "a list of strings"),
        ('ignore = ["shadow-rule"]', "did you mean shadowed-rule?"),
        ("jobs = true", "whole number"),
        ("engine = z3", "not TOML"),
    ],
)
def test_a_bad_setting_is_located(write, run, setting, advice):
    write("ppl.toml", f"# settings\n{setting}\n")
    write("r.txt", CLEAN)
    code, _, err = run("r.txt")
    assert code == 2
    assert "ppl.toml:2:" in err and advice in err
