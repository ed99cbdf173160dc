from ppl_compiler.cli import run
from ppl_compiler.model.source import Source
from ppl_compiler.readers.ppl.formatter import format_source
from ppl_compiler.readers.ppl.syntax import Parser
from tests.ppl.test_reader import EVERYTHING

UNTIDY = (
    "\n DEFINE  link<a,b>;//c \n\n\ndefine flows a {\n\tactions=drop\n} ;\np m{< a,* >}\n{! (port<5)}{*}{avoid (b)}"
)
TIDY = (
    "define link <a, b>;  //c\n\ndefine flows a {\n\tactions=drop\n};\np m {<a, *>}\n    {!(port < 5)} {*} {avoid(b)}\n"
)


def words(text):
    parser = Parser(Source("x", text))
    parser.statements()
    return [(word.type, word.key) for word in parser.words]


def test_formatting_keeps_every_word_and_settles():
    once = format_source(Source("x", EVERYTHING))
    assert words(once) == words(EVERYTHING)
    assert format_source(Source("x", once)) == once


def test_check_reports_and_fmt_rewrites(tmp_path):
    path = tmp_path / "a.ppl"
    path.write_text(UNTIDY)
    assert (run(["fmt", "--check", str(tmp_path)]), path.read_text()) == (1, UNTIDY)
    assert (run(["fmt", str(path)]), path.read_text()) == (0, TIDY)
    assert run(["fmt", "--check", str(path)]) == 0


def test_nothing_is_written_when_a_file_is_bad(tmp_path):
    (tmp_path / "a.ppl").write_text(UNTIDY)
    (tmp_path / "b.ppl").write_bytes(b"define node a; // caf\xe9")
    assert (run(["fmt", str(tmp_path)]), (tmp_path / "a.ppl").read_text()) == (2, UNTIDY)
