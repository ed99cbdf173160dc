import pytest

from ppl_compiler import find_repair


@pytest.fixture
def repaired(tmp_path):
    """Repairs a text. Gives the new text, and the repair."""

    def run(text, name="rules", **options):
        path = tmp_path / name
        path.write_text(text)
        repair = find_repair(path, **options)
        assert path.read_text() == text
        return repair.files.get(str(path), text.encode()).decode(), repair

    return run
