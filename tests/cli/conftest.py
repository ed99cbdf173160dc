import json
from typing import NamedTuple

import pytest

from ppl_compiler import cli


class Run(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def findings(self):
        """The code, file and line of each finding of a run with `--format json`."""
        found = json.loads(self.out)["findings"]
        return [(f["code"], f["subjects"][0]["file"], f["subjects"][0]["line"]) for f in found]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in an empty working folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    return write


@pytest.fixture
def run(capsys):
    """Runs the command in this process."""
    return lambda *arguments: Run(cli.run([str(word) for word in arguments]), *capsys.readouterr())


@pytest.fixture
def findings(run):
    return lambda *arguments: run(*arguments, "--format", "json").findings
