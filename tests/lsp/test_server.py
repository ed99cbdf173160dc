import asyncio
from random import Random

import pytest
from lsprotocol import types as lsp

from benchmarks.conflicts import document, mesh, zones
from tests.lsp.editor import editing

NETWORK = "define node a, b;\ndefine link <a, b>;\n"
DEMAND = "web ops {<a, b>} {dst_port == 80} {*} {permit}\n"
DENIAL = "shut sec {<a, *>} {*} {*} {deny}\n"
RULES = "*filter\n:INPUT ACCEPT [0:0]\n-A INPUT -p tcp -j DROP\n-A INPUT -p tcp --dport 22 -j ACCEPT\nCOMMIT\n"


@pytest.fixture
def session(command, tmp_path):
    async def run(scenario):
        async with editing(command, tmp_path) as editor:
            await scenario(editor)

    return lambda scenario: asyncio.run(run(scenario))


def ends(range):
    return range.start.line, range.start.character, range.end.line, range.end.character


def test_diagnostics_follow_the_typing(session, tmp_path):
    async def scenario(editor):
        editor.type("a.ppl", NETWORK + DEMAND + DENIAL)
        (conflict,) = await editor.diagnostics("a.ppl", ["policy-conflict"])
        assert "dst_port=80" in conflict.message
        assert {conflict.range.start.line, conflict.related_information[0].location.range.start.line} == {2, 3}
        editor.type("a.ppl", NETWORK + DEMAND + DENIAL.replace("\n", " # ppl: ignore[policy-conflict] known\n"))
        await editor.diagnostics("a.ppl", [])
        editor.type("a.ppl", (NETWORK + "/*😀*/ p m {<a, c>} {*} {*} {deny}\n").replace("\n", "\r\n"))
        (unknown,) = await editor.diagnostics("a.ppl", ["bad-input"])
        assert ends(unknown.range) == (2, 16, 2, 17)  # the emoji is two UTF-16 units
        editor.close("a.ppl")
        await editor.diagnostics("a.ppl", [])

        editor.type("untitled:1", RULES)
        assert (await editor.diagnostics("untitled:1", ["shadowed-rule"]))[0].range.start.line == 3
        assert "shadowed-rule: " in (await editor.ask(lsp.TEXT_DOCUMENT_HOVER, "untitled:1", 3, 1)).contents.value
        (tmp_path / "ppl.toml").write_text('ignore = ["shadowed-rule"]\n')
        editor.client.workspace_did_change_watched_files(lsp.DidChangeWatchedFilesParams([]))
        await editor.diagnostics("untitled:1", [])
        (tmp_path / "ppl.toml").write_text("selekt = []\n")
        editor.type("untitled:1", RULES)
        assert "ppl.toml:1" in (await editor.diagnostics("untitled:1", ["bad-input"]))[0].message

    session(scenario)


def test_an_included_file_is_checked_through_its_open_parent(session, tmp_path):
    async def scenario(editor):
        (tmp_path / "part.inc").write_text("// saved long ago\n")
        editor.type("part.inc", DEMAND)
        assert {each.code for each in await editor.diagnostics("part.inc")} == {"bad-input"}
        editor.type("main.ppl", NETWORK + 'include "part.inc";\n')
        await editor.diagnostics("part.inc", [])
        place = await editor.ask(lsp.TEXT_DOCUMENT_DEFINITION, "part.inc", 0, 13)
        assert (place.uri, ends(place.range)) == (editor.uri("main.ppl"), (0, 15, 0, 16))
        assert (await editor.ask(lsp.TEXT_DOCUMENT_DEFINITION, "main.ppl", 2, 12)).uri == editor.uri("part.inc")
        editor.type("part.inc", DEMAND + DENIAL)
        await editor.diagnostics("part.inc", ["policy-conflict"])
        editor.type("part.inc", 'include "main.ppl";\n')
        assert "includes itself" in (await editor.diagnostics("part.inc", ["bad-input"]))[0].message

    session(scenario)


def test_hover_completion_and_formatting(session):
    async def scenario(editor):
        async def labels(line, character):
            return {item.label for item in await editor.ask(lsp.TEXT_DOCUMENT_COMPLETION, "a.ppl", line, character)}

        async def edits():
            params = lsp.DocumentFormattingParams(editor.document("a.ppl"), lsp.FormattingOptions(4, True))
            return await editor.client.text_document_formatting_async(params)

        editor.type("a.ppl", 'define node "😀 x", b;\np m {<"😀 x", b>} {dst_port == \ndefine \n# ppl: ignore[')
        assert (await editor.ask(lsp.TEXT_DOCUMENT_HOVER, "a.ppl", 0, 20)).contents.value.startswith("node b\n")
        assert "16 bits" in (await editor.ask(lsp.TEXT_DOCUMENT_HOVER, "a.ppl", 1, 22)).contents.value
        assert await editor.ask(lsp.TEXT_DOCUMENT_HOVER, "a.ppl", 99, 99) is None
        assert {'"😀 x"', "b", "dst_port", "permit"} <= await labels(1, 6)
        assert "zone" in await labels(2, 7) and "permit" not in await labels(2, 7)
        assert "loop" in await labels(3, 14)
        assert await edits() is None
        editor.type("a.ppl", "DEFINE node a,b ;\r\n// 😀")
        (edit,) = await edits()
        assert (edit.new_text, ends(edit.range)) == ("define node a, b;\r\n// 😀\r\n", (0, 0, 1, 5))

    session(scenario)


def test_half_typed_files_get_answers(session):
    async def scenario(editor):
        random = Random(0)
        for whole in (NETWORK + DEMAND + f"define firewall f {{\n{RULES}}} at a;", RULES, "\0\ufeff{\f\"'"):
            for cut in random.sample(range(len(whole)), 6):
                editor.type("half.ppl", whole[:cut])
                assert "incomplete" not in {each.code for each in await editor.diagnostics("half.ppl")}
                for method in (lsp.TEXT_DOCUMENT_HOVER, lsp.TEXT_DOCUMENT_COMPLETION):
                    await editor.ask(method, "half.ppl", whole[:cut].count("\n"), 5)
        assert not editor.client.log_messages

    session(scenario)


def test_a_slow_check_blocks_nothing_and_is_never_shown_late(session):
    async def scenario(editor):
        editor.type("a.ppl", NETWORK + DEMAND + DENIAL)
        await editor.diagnostics("a.ppl", ["policy-conflict"])
        slow = document(300, 600, 50, zones, mesh)
        editor.type("a.ppl", slow + "".join(f"\nz{n} m {{<edge,*,edge>}} {{*}} {{*}} {{permit}}" for n in range(50)))
        await editor.diagnostics("a.ppl", [])  # the old finding is withdrawn while the check runs
        assert (await editor.ask(lsp.TEXT_DOCUMENT_HOVER, "a.ppl", 0, 13)).contents.value.startswith("node n0")
        editor.type("a.ppl", NETWORK + "define node c;")
        await editor.diagnostics("a.ppl", ["isolated-node"])

    session(scenario)
