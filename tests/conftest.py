import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def shared():
    """The folder of public files and acceptance cases, which is not part of the project."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the folder ../shared is absent")
    return folder


@pytest.fixture(scope="session")
def command():
    """The installed ppl-compile."""
    return str(Path(sys.executable).with_name("ppl-compile"))
