import pytest

from tests.audit.domains import Domains


@pytest.fixture
def domains(tmp_path):
    return Domains(tmp_path)
