"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager

from ppl_compiler.model.source import BadInput, Problem


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turns a failed import of a library into advice on what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "a library").partition(".")[0]
        message = f"this needs {library}, which is not installed"
        raise BadInput(Problem(None, message, f"run: pip install 'ppl-compile[{extra}]'")) from None
