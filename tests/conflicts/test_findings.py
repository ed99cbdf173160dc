import re
import subprocess
import sys
from importlib.resources import files

import pytest

from ppl_compiler.checks.policies import questions
from ppl_compiler.checks.policies.diff import differences
from ppl_compiler.checks.policies.routing import choose_routes
from ppl_compiler.model.findings import Diagnosis, Incomplete, Unchecked
from ppl_compiler.model.settings import Settings
from tests.conflicts.documents import DIAMOND, findings, parse, results, summary

THREE_WAY = (
    DIAMOND + "reach o {<a,*,d>} {*} {*} {permit}\nno_b o {b} {dst_port == 22} {*} {deny}\nno_c o {ac} {*} {*} {deny}\n"
)
SWITCH = "define ports s1 {1, 2}; define flows s1 {\n actions=drop\n}\n"
FIREWALL = "define firewall f {\n tcp any any any 22 deny\n}\n"
HOSTS = "define host it 10.0.0.1 at s:1; define host guest 10.0.0.0/8 at s:2; define host db 10.0.0.9 at s:3;\n"
CODES = (
    "policy-conflict", "unsatisfiable-policy", "vacuous-policy", "overridden", "fragile-policy", "isolated-node",
    "split-topology", "self-link", "impossible-path",
)  # fmt: skip


@pytest.mark.parametrize("code", CODES)
def test_the_example_on_a_page_gives_its_code_alone(code):
    page = files("ppl_compiler.reports").joinpath(f"codes/{code}.md").read_text()
    assert {finding.code for finding in findings(re.findall(r"```\n(.*?)```", page, re.S)[0])} == {code}


@pytest.mark.parametrize("engine", ["auto", "sat", "z3"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SWITCH + "p o {<s1:1,*,s1:2>} {*} {*} {permit}\nq o {<s1:2,*,s1:1>} {*} {*} {deny}", []),
        (SWITCH + "p o {<s1:1,s1:2>} {*} {*} {permit}\nq o {<*,s1:2>} {*} {*} {deny}", ["policy-conflict p q"]),
        (SWITCH + "p o {*} {port == 1} {*} {permit}\nq o {s1} {port == 2} {*} {deny}", []),
        (FIREWALL + "p o {*} {port == 1} {*} {permit}\nq o {*} {port == 2} {*} {deny}", []),
        (FIREWALL + "p o {*} {port == 1} {*} {permit}\nq o {*} {*} {*} {deny}", ["policy-conflict p q"]),
        (HOSTS + "p o {<it,*,db>} {*} {*} {permit}\nq o {<!it,*,db>} {*} {*} {deny}", []),
        (HOSTS + "p o {<it,*,db>} {*} {*} {permit}\nq o {<s:1,*>} {*} {*} {deny}", ["policy-conflict p q"]),
        (HOSTS + "p o {<it,*,db>} {*} {*} {permit}\nq o {<s:2,*>} {*} {*} {deny}", []),
        (HOSTS + "p o {<guest,*,db>} {*} {*} {permit}\nq o {*} {src_ip == it} {*} {deny}", []),
        (HOSTS + "p o {<it,*,db>} {dst_ip == 1.2.3.4} {*} {permit}\nq o {s} {*} {*} {deny}", ["policy-conflict p q"]),
        (DIAMOND + "q o {<a,b>} {*} {*} {deny}", ["suspicious-match q"]),
    ],
)
def test_ends_ports_and_lone_devices(text, expected, engine):
    assert summary(text, engine=engine) == expected


def test_a_conflict_says_why():
    (conflict,) = findings(THREE_WAY)
    assert conflict.message == "reach needs a route from a to d, but no_b and no_c together close every one"
    assert conflict.witness.traffic == {
        "src_ip": "198.51.100.1", "dst_ip": "203.0.113.1", "protocol": "tcp", "src_port": 49152, "dst_port": 22,
    }  # fmt: skip
    assert conflict.details == {"ends": ("a", "d"), "cut_nodes": ("b",), "cut_links": ("a -- c",)}
    argument = "\n".join(conflict.argument())
    assert (
        "a -> b -> d: closed by no_b" in argument
        and "Without no_c, the rest of this conflict allows a -> c -> d" in argument
    )


def test_the_diagnosis_keeps_an_override_that_holds_other_conflicts_shut():
    text = DIAMOND + "".join(f"{name} o {{<a,*,d>}} {{port == 1}} {{*}} {{permit}}\n" for name in ("p", "q", "r"))
    text += "x o {*} {*} {*} {deny}\ny o {*} {*} {*} {deny}\np overrides x; p overrides y;"
    text += "z o {<b,*,c>} {*} {*} {deny}\nw o {<b,*,c>} {port == 2} {*} {permit}\nw overrides x; w overrides y;"
    assert [result for result in results(text) if isinstance(result, Diagnosis)] == [Diagnosis(("z",))]


def test_a_cut_list_says_so():
    text = THREE_WAY + "again o {<d,*,a>} {*} {*} {permit}"
    assert len(findings(text, max_conflicts=1)) == 1
    assert [any(isinstance(r, Incomplete) for r in results(text, max_conflicts=n)) for n in (1, 2, 0)] == [
        True,
        False,
        False,
    ]


def test_running_out_of_time_is_no_pass(monkeypatch):
    monkeypatch.setattr(questions, "SECONDS_PER_QUESTION", 0)
    assert [r.subject.id for r in results(THREE_WAY) if isinstance(r, Unchecked) and r.undecided] == ["reach"]


def test_routes_follow_the_winner():
    text = DIAMOND + "define policy_maker o(1), low(2);\nreach o {<a,*,d>} {*} {*} {permit}\n"
    text += "no_b o {b} {*} {*} {deny}\nno_c low {c} {*} {*} {deny}\nlost low {<a,*,b>} {*} {*} {permit}"
    assert [(each.demand.policy.id, each.nodes) for each in choose_routes(parse(text), Settings())] == [
        ("reach", ("a", "c", "d"))
    ]


def test_routes_share_out_the_bandwidth():
    text = DIAMOND.replace(">;", "> bandwidth 100 Mbps;")
    text += (
        "".join(f"{name} o {{<a,*,d>}} {{*}} {{*}} {{bandwidth := 60 Mbps}}\n" for name in "pq")
        + "r o {<a,*,b>} {*} {*} {bandwidth := 40 Mbps}"
    )
    assert sorted("".join(each.nodes) for each in choose_routes(parse(text), Settings())) == ["ab", "abd", "acd"]


def test_a_diff_knows_links_and_users_by_name():
    policy = "p o {cd} {user == bob} {*} {deny}"
    old = parse(DIAMOND + "define group g {ann, bob};" + policy)
    same = parse("define group g {bob, cy, ann};" + ";".join(DIAMOND.split(";")[-2::-1]) + ";" + policy)
    wider = parse(DIAMOND + "define link <a, d>; define group g {ann, bob};" + policy)
    assert list(differences(old, same, Settings())) == []
    assert [(change.direction, change.where) for change in differences(old, wider, Settings())] == [
        ("looser", "a -> d")
    ]


def test_a_small_file_needs_no_solver():
    script = (
        "import sys; from tests.conflicts.documents import findings; print(len(findings(sys.argv[1])), *sys.modules)"
    )
    count, *modules = subprocess.check_output([sys.executable, "-c", script, THREE_WAY], text=True).split()
    assert count == "1" and not {"z3", "pysat", "networkx"} & set(modules)


def test_a_witness_comes_from_a_machine_and_not_from_its_network():
    (conflict,) = findings(HOSTS + "p o {<guest,*,db>} {src_ip in 10.5.0.0/16} {*} {permit}\nq o {s} {*} {*} {deny}")
    assert (conflict.witness.traffic["src_ip"], conflict.witness.traffic["dst_ip"]) == ("10.5.0.1", "10.0.0.9")


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        ("{<a,d>} {*} {*} {permit}", "the topology has none"),
        ("{<a,*,d>} {*} {*} {permit, hopcount := 1}", "at most 1 link"),
    ],
)
def test_an_unsatisfiable_policy_names_its_cause(policy, cause):
    assert [finding.message.endswith(cause) for finding in findings(f"{DIAMOND} p o {policy}")] == [True]
