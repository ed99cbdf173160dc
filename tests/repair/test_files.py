"""Bytes, patches and the command."""

import json
import os
import shlex
import shutil
import subprocess

import pytest

from ppl_compiler import BadInput, check, diff, find_repair
from ppl_compiler.api import repair as api
from ppl_compiler.cli import run
from tests.conftest import ROOT

OLD = "# caf\xe9\ntcp any any any any accept\ntcp any any any 22 accept\nudp any any any 53 accept\n"
NEW = OLD.replace("tcp any any any 22 accept\n", "")
SAVED_AS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "latin-1": lambda text: text.encode("latin-1"),
    "no final newline": lambda text: text.rstrip().encode(),
    "coloured": lambda text: text.replace("accept", "\x1b[01;32maccept\x1b[m\x1b[K").encode(),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("form", SAVED_AS)
@pytest.mark.parametrize("tool", ["--write", "patch -p1", "git apply"])
def test_the_other_bytes_stay(tmp_path, capsysbinary, form, tool):
    path = tmp_path / "my rules.txt"
    path.write_bytes(SAVED_AS[form](OLD))
    if tool == "--write":
        assert run(["repair", str(path), tool]) == 0
    elif shutil.which(tool.split()[0]):
        assert run(["repair", str(path)]) == 0
        subprocess.run(tool.split(), input=capsysbinary.readouterr().out, check=True)
    else:
        pytest.skip(f"{tool} is not installed")
    assert path.read_bytes() == SAVED_AS[form](NEW)


def test_columns_count_past_colours_and_broken_characters(tmp_path):
    head = b"/* \xe2\x82 */ define node \x1b[1ma\x1b[m, b; define link <a,b>; p m {<a,b>} {*} {*} {permit} "
    (tmp_path / "p.ppl").write_bytes(head + b"q m {<a,b>} {*} {*} {deny} // why\n")
    assert list(find_repair("p.ppl").files.values()) == [head + b"// why\n"]


def test_a_link_and_a_mode_stay(tmp_path):
    (tmp_path / "real").write_text(OLD)
    os.chmod("real", 0o750)
    os.symlink("real", "link")
    assert run(["repair", "link", "--write"]) == 0
    assert os.readlink("link") == "real" and os.stat("real").st_mode & 0o777 == 0o750
    assert (tmp_path / "real").read_text() == NEW and sorted(os.listdir()) == ["link", "real"]


@pytest.fixture
def two_files(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(OLD)
    (tmp_path / "n.ppl").write_text('define firewall a from "a";\ndefine firewall b from "b";\n')
    repair = find_repair("n.ppl")
    assert len(repair.files) == 2
    return repair


def test_a_failed_write_leaves_every_file_as_it_was(tmp_path, monkeypatch, two_files):
    replace = os.replace

    def failing(draft, target):
        if target.endswith("b"):
            raise OSError(28, "No space left on device")
        replace(draft, target)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(BadInput, match="No space"):
        api.apply_repair(two_files)
    assert [(tmp_path / name).read_text() for name in "ab"] == [OLD, OLD] and len(os.listdir()) == 3


def test_a_file_that_changed_meanwhile_is_not_overwritten(tmp_path, two_files):
    (tmp_path / "b").write_text("# mine\n" + OLD)
    with pytest.raises(BadInput, match="has changed"):
        api.apply_repair(two_files)
    assert (tmp_path / "a").read_text() == OLD


def test_standard_input_gives_a_diff_and_cannot_be_written(command):
    done = subprocess.run([command, "repair", "-"], input=OLD, text=True, capture_output=True, check=True)
    assert "\n-tcp any any any 22 accept\n" in done.stdout
    assert run(["repair", "-", "--write"]) == 2


def test_write_leaves_unsafe_edits_out(tmp_path, capsys):
    path = shutil.copy(ROOT / "policies/repair/branch.ppl", tmp_path)
    assert run(["repair", path, "--write", "--format", "json"]) == 1
    answer = json.loads(capsys.readouterr().out)
    assert (answer["edits"], answer["optimal"], answer["written"]) == ([], False, False)
    assert [(item["code"], "--unsafe" in item["reason"]) for item in answer["remaining"]] == [("loop", True)]
    assert run(["repair", path, "--write", "--unsafe", "--format", "json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert [edit["new"] for edit in answer["edits"]] == ["blackhole 10.2.0.0/16"]
    assert answer["optimal"] and not answer["remaining"] and not check(path).findings


def test_an_unknown_id_to_move_is_bad_input():
    with pytest.raises(BadInput, match="did you mean INPUT:3"):
        find_repair(ROOT / "policies/repair/gateway.v4", move=["INPUT:33"])


def test_the_commands_of_the_manual_work(tmp_path, capsys):
    page = (ROOT / "docs/repair.md").read_text()
    for line in (line for line in page.splitlines() if line.startswith("$ ppl-compile ")):
        shutil.copytree(ROOT / "policies", tmp_path / "policies", dirs_exist_ok=True)
        assert run(shlex.split(line)[2:]) == 0
        printed = "".join(capsys.readouterr()).splitlines()
        shown = page.partition(line + "\n")[2].partition("```")[0].partition("$ ")[0].splitlines()
        assert printed and set(shown) <= set(printed)


FIREWALLS = "aws-* cisco-* floodlight-json ip6tables-save iptables-* juniper nftables* onos-json ryu-json"
REFUSED, LARGE = "firewalld-centos7.txt", ("tum-2013.save", "shorewall-2014.save", "openlab-stettenstr.save")


@pytest.mark.parametrize("folders", FIREWALLS.split())
def test_each_public_file_stays_equal_and_is_then_left_alone(shared, tmp_path, folders):
    paths = [path for path in sorted((shared / "data").glob(f"{folders}/*")) if path.name not in (REFUSED, *LARGE)]
    assert paths
    for path in paths:
        copy = shutil.copyfile(path, tmp_path / path.name)
        repair = find_repair(copy, unsafe=False)
        api.apply_repair(repair)
        assert all(item.reason for item in repair.remaining) and not repair.report.limits
        if repair.edits:
            assert diff(path, copy).relation == "equal", path
            assert not find_repair(copy, unsafe=False).edits, path
