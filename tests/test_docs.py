"""Runs the commands that the README and the manual show, and follows their links."""

import re
import shlex
import shutil

import pytest

from ppl_compiler.cli import run
from ppl_compiler.cli.commands import parse
from ppl_compiler.model.source import Source
from ppl_compiler.readers.ppl.formatter import format_source
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RULES = "*filter\n:INPUT DROP [0:0]\n-A INPUT -p tcp --dport 22 -j ACCEPT\nCOMMIT\n"
NFT = (
    "table ip filter {\n chain input {\n type filter hook input priority 0; policy drop;\n tcp dport 22 accept\n }\n}\n"
)
ACL = "ip access-list extended EDGE\n permit tcp any host 192.0.2.10 eq 443\n"
NETWORK = (ROOT / "policies" / "it-database.ppl").read_text()
STAND_INS = {
    **dict.fromkeys(["rules.v4", "saved.v4", "configs/rules.v4", "piped"], RULES),
    **dict.fromkeys(["nftables.conf", "rules.nft"], NFT),
    **dict.fromkeys(["old.cfg", "new.cfg", "running-config.txt"], ACL),
    **dict.fromkeys(["policies.ppl", "network.ppl", "now/network.ppl"], NETWORK),
    "sets.txt": "create banned hash:net\nadd banned 192.0.2.0/24\n",
    "s1.flows": "priority=1,ip actions=output:2\n",
}
"""For the user's own files, and for whatever a command is piped."""
PLACEHOLDERS = {
    **dict.fromkeys(["FILE", "FILE…", "NAME"], "policies.ppl"),
    "-": "piped",
    ".": "configs",
    "N": "1",
    "CODE": "loop",
    "COMMAND": "trace",
}
NEEDS_A_PEER = {"snapshot", "serve", "send", "--listen", "--cluster"}
"""These have tests of their own, so only their arguments are read here."""


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```$", page.read_text())


def commands(page):
    """Those in blocks, recipes and tables, and those in the text of the pages that are about the command line."""
    text = page.read_text().replace("\\\n", " ").replace("\\|", "|")
    in_blocks = (line for block in re.findall(r"```\w*\n(.*?)```", text, re.S) for line in block.split("\n"))
    quoted = (
        r"`([^`\n]*ppl-compile [^`\n]*)`"
        if page.stem in ("cli", "ci", "language")
        else r"\| `([^`]*ppl-compile [^`]*)` \|"
    )
    for line in (*in_blocks, *re.findall(quoted, text)):
        if shown := re.match(r"(?:\$ |\./run |[^|]+\| | *- (?:run: )?)?ppl-compile (.*)", line):
            words = shlex.split(re.sub(r" [<>] \S+$", "", shown[1]), comments=True)
            yield [PLACEHOLDERS.get(word, word.removeprefix("/etc/")) for word in words]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "policies", tmp_path / "policies")
    for name, text in STAND_INS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands(page))], ids=lambda page: page.stem)
def test_its_commands_work(page, folder, capsys):
    for words in commands(page):
        if NEEDS_A_PEER.isdisjoint(words):
            assert run(words) in (0, 1), (words, capsys.readouterr().err)
        else:
            assert parse(words)


def test_the_python_example_runs(folder, capsys):
    with pytest.raises(SystemExit, match="1"):
        exec(blocks(ROOT / "docs" / "python.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("error policy-violation policies.ppl:16 ")


def test_the_settings_and_comments_of_the_adopting_page_work(folder, capsys):
    page = ROOT / "docs" / "adopting.md"
    (folder / "ppl.toml").write_text(blocks(page, "toml")[0])
    (folder / "ppl-baseline.json").write_text('{"version": 1, "known": []}')
    comments = re.search(r"Ignore comments\n\n```\n([^`]*)", page.read_text())[1]
    (folder / "rules.txt").write_text("tcp any any any 22,443 accept\n" + comments)
    assert run(["rules.txt"]) == 0
    assert capsys.readouterr().out == "No findings in rules.txt; 2 ignored by comments.\n"


def test_the_examples_of_the_language_page_parse():
    text = (ROOT / "docs" / "language.md").read_text()
    examples = [*re.findall(r"(?s)```\n(.*?)```", text), *re.findall(r"`(define [^`]+;)`", text)]
    assert len(examples) > 20
    for example in examples:
        assert format_source(Source("example.ppl", example))


def test_the_readme_shows_what_its_example_holds_and_prints(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    readme = PAGES[0].read_text()
    assert run(["policies/it-database.ppl"]) == 1
    assert capsys.readouterr().out in readme
    assert re.sub(r"// expect.*\n", "", NETWORK) in readme


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_its_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
