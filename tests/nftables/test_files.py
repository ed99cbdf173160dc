import json

import pytest

from ppl_compiler import check, readers
from ppl_compiler.model.source import BadInput, Source
from tests.nftables.support import chain, fate, read

BASE = "add table inet t\nadd chain inet t c { type filter hook input priority 0; policy drop; }\n"


def lines(text):
    return [rule.span.line for table in read(text).tables for rule in table.rules]


def test_commands_edit_the_chain():
    text = BASE + "add rule inet t c accept\ninsert rule inet t c drop\nadd rule inet t c index 0 counter\n"
    assert lines(text) == [4, 5, 3]
    assert lines(text + "flush chain inet t c\ninet t c accept") == [7]
    assert lines(text + "flush ruleset") == []


def test_a_listing_s_handles_name_its_rules():
    text = chain("counter packets 1 bytes 60 drop # handle 4\naccept # handle 5")
    assert lines(text + "delete rule inet t c handle 4") == [5]


def test_a_shell_script():
    text = """#!/bin/sh
set -e
PORT=22
nft flush ruleset
nft add table inet t
sudo nft 'add chain inet t c { type filter hook input priority 0 ; }'
nft add set inet t s { type inet_service \\; }
nft add element inet t s { $PORT, 23 }
nft delete element inet t s { 23 }
/usr/sbin/nft add rule inet t c \\
    tcp dport @s drop
"""
    assert (fate(text, "dst_port=22"), fate(text, "dst_port=23")) == ("dropped", "delivered")


@pytest.mark.parametrize(
    "above", ["root@gw:~# nft list ruleset", "$ sudo nft -a list ruleset", "Output of nft list ruleset:"]
)
def test_a_prompt_or_title_is_passed_over(above):
    assert fate(f"{above}\n{chain('drop')}root@gw:~# ") == "dropped"


def test_variables_nest_and_can_be_redefined():
    text = "define a = 1\nredefine a = { 22,\n 23 }\ndefine b = { $a, 80 }\n" + chain("tcp dport $b drop")
    assert [fate(text, f"dst_port={port}") for port in (1, 23, 80)] == ["delivered", "dropped", "dropped"]


def test_variables_cannot_expand_without_end():
    text = "define v0 = 1\n" + "".join(f"define v{n + 1} = {{ $v{n}, $v{n} }}\n" for n in range(60))
    with pytest.raises(BadInput, match="expand to over"):
        read(text + chain("drop"))


def test_includes_are_read_in_order_and_keep_their_places(tmp_path):
    (tmp_path / "rules.d").mkdir()
    (tmp_path / "rules.d/2.nft").write_text("drop\n")
    (tmp_path / "rules.d/1.nft").write_text("\ntcp dport 22 accept\n")
    for pattern in ("rules.d/*.nft", "/no/such/rules.d/*.nft"):
        (table,) = read(chain(f'include "{pattern}"'), tmp_path / "main.nft").tables
        assert [str(rule.span)[-7:] for rule in table.rules] == ["1.nft:2", "2.nft:1"]


def test_an_include_circle_is_refused(tmp_path):
    (tmp_path / "a.nft").write_text('include "a.nft"\n')
    with pytest.raises(BadInput, match="includes itself"):
        readers.read(Source.read(tmp_path / "a.nft"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (chain("drop")[:-3], "cut short"),
        (chain("tcp dport { 1,")[:-6], "cut short"),
        (chain("drop") + "}", "closes nothing"),
        (chain('log prefix "a'), "quote"),
        (chain("jump u", "chain u { jump v; }\nchain v { jump u; }"), "circle"),
        (BASE + "add rule inet t d drop", "no chain d"),
        (BASE + 'include "absent.nft"', "not a file"),
        ('{"nftables": [{"table": {"family": "ip"}}]}', "missing"),
        ('{"nftables": [{"table": ', "cut short"),
    ],
)
def test_bad_files(text, words):
    with pytest.raises(BadInput, match=words):
        read(text)


def test_json_rules_have_their_lines_and_unknown_statements_are_listed():
    place = {"family": "ip", "table": "t"}
    items = [
        {"table": {"family": "ip", "name": "t"}},
        {"chain": {**place, "name": "c", "type": "filter", "hook": "input", "prio": 0}},
        {"rule": {**place, "chain": "c", "expr": [{"novelty": {}}]}},
    ]
    text = '{"nftables": [\n' + ",\n".join(map(json.dumps, items)) + "]}"
    assert (lines(text), fate(text), len(read(text).remarks)) == ([4], "unknown", 1)


def test_every_public_file_is_read(shared):
    paths = sorted(shared.glob("data/nftables*/*"))
    assert paths
    for path in paths:
        assert any(table.rules for table in readers.read(Source.read(path)).tables)


@pytest.mark.parametrize("name", ["workstation", "nftables-init"])
def test_text_and_json_give_the_same_rules(shared, name):
    def rules(path):
        tables = readers.read(Source.read(shared / "data" / path)).tables
        return [(rule.id, rule.match, repr(rule.actions)) for table in tables for rule in table.rules]

    assert rules(f"nftables/{name}.nft") == rules(f"nftables-json/{name}.json")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("set s { type ipv4_addr; }; chain c { ip6 saddr @s drop; }", "holds ipv4_addr"),
        ("map s { type inet_service : verdict; }; chain c { ip saddr . tcp dport vmap @s; }", "holds inet_service"),
        ("chain c { type nat hook forward priority 0; }", "no hook for a nat chain"),
        ("chain c { type nat hook prerouting priority 0; masquerade; }", "cannot work at prerouting"),
    ],
)
def test_what_nft_refuses_is_refused(body, cause):
    with pytest.raises(BadInput, match=cause):
        read(f"table inet t {{ {body}; }}")


def test_a_folder_check_reads_an_included_file_through_its_includer(tmp_path):
    (tmp_path / "main.nft").write_text('flush ruleset\ndefine SSH = 22\ninclude "*.rules"')
    (tmp_path / "a.rules").write_text(
        "table ip t { chain c { type filter hook input priority 0; tcp dport $SSH drop; }; }"
    )
    assert check(tmp_path).exit_code() == 0
