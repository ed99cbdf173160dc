"""Whatever is in the place of the cached tables, the parser is right, and nothing in the file runs."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import lark
import pytest

import ppl_grammars
from ppl_grammars import tables


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setattr(ppl_grammars, "_FOLDER", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    (tmp_path / "g.lark").write_text('start: "a"+')
    return tmp_path


def built(text="aa", **options):
    """Whether the parser had to be built. It must take the text."""
    parser = ppl_grammars.load.__wrapped__("g", **options)
    assert parser.parse(text).data == "start"
    return parser.source_path != "<deserialized>"


def test_tables_serve_until_the_grammar_the_options_or_lark_change(package, monkeypatch):
    assert (built(), built()) == (True, False)
    assert not (package / "home").exists()
    (package / "g.lark").write_text('start: "b"')
    assert (built("b"), built("b"), built("b", lexer="basic")) == (True, False, True)
    monkeypatch.setattr(lark, "__version__", "9")
    assert built("b", lexer="basic")


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-20]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"\x01a", b"\x01b")),
        lambda path: path.chmod(0o666),
        lambda path: os.chown(path, 4711, 4711) if os.geteuid() == 0 else pytest.skip("needs root"),
        lambda path: (path.unlink(), os.mkfifo(path)),
        lambda path: (path.unlink(), path.mkdir()),
    ],
    ids=["empty", "truncated", "changed", "open to all", "another's", "a pipe", "a folder"],
)
def test_a_bad_file_is_built_anew(package, damage):
    built()
    damage(package / "__pycache__/g.lark-tables")
    assert (built(), built()) == (True, False)
    assert os.listdir(package / "__pycache__") == ["g.lark-tables"]


def test_a_file_with_the_right_digest_still_runs_nothing(package, monkeypatch):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(package / "ran"),)

    monkeypatch.setattr(tables, "read", lambda *_: pickle.dumps(Call()))
    assert built()
    assert not (package / "ran").exists()


def test_an_unwritable_package_uses_the_users_cache_and_else_none(package, monkeypatch, capfd):
    (package / "__pycache__").write_text("")  # root may write to any folder
    assert (built(), built()) == (True, False)
    assert os.listdir(package / "home/ppl-compile") == ["g.lark-tables"]
    monkeypatch.chdir(package)
    for home in package / "g.lark", "home":
        monkeypatch.setenv("XDG_CACHE_HOME", str(home))
        assert (built(), built()) == (True, True)
    assert capfd.readouterr() == ("", "")


def test_a_reader_sees_one_of_several_writers_whole(package):
    path, contents = str(package / "g.lark-tables"), [bytes([n]) * 50_000 * n for n in range(1, 5)]

    def write_and_read(saved):
        assert tables.write(path, b"key", saved)
        return tables.read(path, b"key")

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(write_and_read, contents * 10)) <= set(contents)
