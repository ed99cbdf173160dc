import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from ppl_compiler.readers.ppl.comparisons import BUILT_IN
from ppl_compiler.readers.ppl.policies import ACTION_NAMES
from ppl_compiler.readers.ppl.syntax import keywords

EDITORS = Path(__file__).parents[2] / "editors"
WORDS = {word.lower() for word in (*keywords(), *ACTION_NAMES, *BUILT_IN)}


def test_textmate_has_the_words_of_the_language():
    patterns = json.loads((EDITORS / "vscode/ppl.tmLanguage.json").read_text(encoding="utf-8"))["patterns"]
    lists = [found[1] for each in patterns if (found := re.search(r"\(\?:([\w|]+)\)", each.get("match", "")))]
    assert set("|".join(lists).split("|")) == WORDS


def test_vim_has_the_words_of_the_language():
    lists = re.findall(r"(?m)^syntax keyword \w+ (.*)", (EDITORS / "vim/syntax/ppl.vim").read_text())
    assert set(" ".join(lists).split()) == WORDS


@pytest.mark.skipif(not shutil.which("vim"), reason="Vim is not installed")
def test_vim_colours_a_policy(tmp_path):
    line = 'DEFINE my-node "a # b" dst_ip == 10.0.0.0/8 permit // deny'
    (tmp_path / "a.ppl").write_text(line)
    columns = [line.index(word) + 1 for word in ("DEFINE", "node", "#", "dst_ip", "==", "/8", "permit", "deny")]
    report = f"call writefile(map({columns}, 'synIDattr(synID(1, v:val, 1), \"name\")'), 'groups')"
    commands = [f"set runtimepath^={EDITORS / 'vim'}", "syntax on", "edit a.ppl", report, "quit"]
    arguments = [word for command in commands for word in ("-c", command)]
    subprocess.run(["vim", "-Nes", "-u", "NONE", "-i", "NONE", *arguments], cwd=tmp_path, timeout=20, check=True)
    groups = [group.removeprefix("ppl") for group in (tmp_path / "groups").read_text().splitlines()]
    assert groups == ["Keyword", "", "String", "Field", "Operator", "Number", "Action", "Comment"]


@pytest.mark.skipif(not shutil.which("vim"), reason="Vim is not installed")
def test_neovim_starts_the_server_for_each_documented_file(tmp_path):
    row = re.search(r"(?m)^\| `ppl-compile.files` .*", (EDITORS.parent / "docs/editors.md").read_text())[0]
    names = ["a.ppl", *(name.replace("*", "a") for name in re.findall(r"`(.*?)`", row)[1:])]
    report = f"for name in {names} | execute 'edit' name | call writefile([&filetype], 'types', 'a') | endfor"
    commands = [f"set runtimepath^={EDITORS / 'vim'}", "filetype on", report, "quit"]
    arguments = [word for command in commands for word in ("-c", command)]
    subprocess.run(["vim", "-Nes", "-u", "NONE", "-i", "NONE", *arguments], cwd=tmp_path, timeout=20, check=True)
    served = re.search(r"filetypes = {(.*)}", (EDITORS / "vim/lsp/ppl_compile.lua").read_text())[1]
    assert set((tmp_path / "types").read_text().splitlines()) == set(re.findall(r"\w+", served))
