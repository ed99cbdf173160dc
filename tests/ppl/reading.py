import pytest

from ppl_compiler.model.source import BadInput, Source
from ppl_compiler.readers.ppl.reader import read


def document(text, path="test.ppl"):
    return read(Source(str(path), text))


def problems(text, path="test.ppl"):
    with pytest.raises(BadInput) as raised:
        document(text, path)
    return raised.value.problems
