"""However a network is split, the output is the same bytes."""

import json
import os
import signal
import sys
from itertools import pairwise

import pytest

from ppl_compiler import cli
from ppl_compiler.cluster import check as sharded
from ppl_compiler.cluster import split
from ppl_compiler.cluster.shard import Input, Loader
from tests.cluster.networks import output, rewriting_network
from tests.conftest import ROOT
from tests.network.world import random_world


def findings(path, *options):
    return output("check", path, "--format", "json", *options)


@pytest.mark.parametrize("seed", range(4))
def test_findings_and_pairs_do_not_depend_on_the_split(seed, tmp_path, rounds):
    path, jobs = rewriting_network(tmp_path, seed), 2 + seed % 3
    code, text = findings(path)
    assert code == 1
    assert findings(path, "--jobs", jobs) == (code, text)
    assert output("query", path, "--all-pairs", "--jobs", jobs) == output("query", path, "--all-pairs")
    assert rounds[0] == rounds[-1] == jobs


@pytest.mark.parametrize("seed", [0, 2, 5, 8])
def test_inline_tables_with_groups_and_floods(seed, tmp_path, rounds):
    (path := tmp_path / "network.ppl").write_text(random_world(seed).text())
    assert output("check", path, "--jobs", 3) == output("check", path)


def test_a_shard_holds_its_own_entries_and_those_that_it_is_rewritten_to(tmp_path):
    (tmp_path / "r.routes").write_text("".join(f"10.{n}.0.0/16 dev 2\n" for n in range(100)))
    (path := tmp_path / "network.ppl").write_text(
        'define routes r from "r.routes";\ndefine link <s:2, r:1>;\n'
        "define flows s {\nip,nw_dst=10.5.0.1 actions=mod_nw_dst:10.90.0.1,output:2\n};\n"
    )
    router = Loader(Input(str(path))).shard(((0x0A050000, 0x0A06FFFF),)).forwarding["r"]
    assert sorted(rule.id for rule in router.tables[0].rules) == ["r:1", "r:6", "r:7", "r:91"]
    assert router.source.text.count("dev") == 4


def test_a_gateway_is_found_through_a_route_of_another_shard(tmp_path):
    (tmp_path / "r.routes").write_text("10.1.0.0/16 dev a\n192.0.2.0/24 dev a\n10.2.0.0/16 via 192.0.2.1\n")
    (path := tmp_path / "network.ppl").write_text('define routes r from "r.routes";\n')
    assert len(Loader(Input(str(path))).shard(((0, 0x0AFFFFFF),)).forwarding["r"].tables[0].rules) == 3


def test_shards_cover_every_address_and_stay_small(tmp_path, monkeypatch):
    sizes = split.sizes_of(str(rewriting_network(tmp_path, 0)))
    monkeypatch.setattr(split, "BYTES_PER_SHARD", sum(sizes.values()) // 5)
    ranges = [part for shard in split.split(sizes, 2) for part in shard]
    assert len(ranges) == 6
    assert (ranges[0][0], ranges[-1][1]) == split.EVERYWHERE[0]
    assert all(one[1] + 1 == other[0] for one, other in pairwise(ranges))


def test_ignore_comments_apply_to_merged_findings(tmp_path, rounds):
    path = rewriting_network(tmp_path, 0)
    before = json.loads(findings(path)[1])["findings"]
    path.write_text(path.read_text().replace("define firewall", "// ppl: ignore[loop] none here\ndefine firewall"))
    code, text = findings(path, "--jobs", 2)
    assert len(json.loads(text)["findings"]) == len(before) + 1
    assert (code, text) == findings(path)


def test_notes_on_all_traffic_run_as_one_task(tmp_path, rounds):
    path, notes = rewriting_network(tmp_path, 1), ("--select", "unreachable-rule")
    assert findings(path, *notes, "--jobs", 2) == findings(path, *notes)
    assert rounds == [1]


def test_a_bad_line_is_reported_as_by_one_process(tmp_path, rounds, capsys):
    path = rewriting_network(tmp_path, 0)
    with (tmp_path / "n0.flows").open("a") as flows:
        flows.write("priority=24,ip,nw_dst=10.7.300.0/24 actions=output:9\n")
    alone = cli.run(["check", str(path)]), capsys.readouterr()
    assert alone[0] == 2
    assert (cli.run(["check", str(path), "--jobs", "2"]), capsys.readouterr()) == alone


def test_real_processes(tmp_path, always_split):
    path = rewriting_network(tmp_path, 2)
    assert findings(path, "--jobs", 2) == findings(path)


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_process_that_dies_is_never_a_pass(tmp_path, always_split, monkeypatch):
    monkeypatch.setattr(sharded, "_part", die)
    code, text = findings(rewriting_network(tmp_path, 0), "--jobs", 2)
    assert code == 3
    assert "a worker process died" in text


def test_a_missing_extra_is_named(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    monkeypatch.delitem(sys.modules, "ppl_compiler.cluster.spark", raising=False)
    assert cli.run(["check", str(rewriting_network(tmp_path, 0)), "--cluster", "local[2]"]) == 2
    assert "ppl-compile[spark]" in capsys.readouterr().err


def test_a_missing_java_is_named(tmp_path, monkeypatch, capsys):
    pytest.importorskip("pyspark")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert cli.run(["query", str(rewriting_network(tmp_path, 0)), "--all-pairs", "--cluster", "local[2]"]) == 2
    assert "Spark needs Java" in capsys.readouterr().err


@pytest.mark.parametrize("path", sorted(ROOT.glob("policies/[nr]e*/*.ppl")), ids=lambda path: path.name)
def test_no_check_of_the_examples_is_lost(path, rounds, monkeypatch):
    monkeypatch.setattr(split, "_sample", lambda _: [0x0A020000])
    assert findings(path, "--jobs", 2) == findings(path)
    assert rounds[0] == 2
