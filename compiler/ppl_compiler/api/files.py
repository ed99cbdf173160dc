"""Writing files."""

import os
from contextlib import suppress

from ppl_compiler.api.inputs import StrPath
from ppl_compiler.model.source import BadInput, Problem


def write_atomically(path: StrPath, content: str | bytes, mode: int | None = None) -> None:
    """Leaves the old file or the new one, never a part. Without `mode`, an existing file keeps its permissions."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    target = os.path.realpath(path)
    draft = f"{target}.{os.urandom(4).hex()}.tmp"
    try:
        if os.path.exists(target) and not os.path.isfile(target):
            raise OSError(0, "it is not a regular file")
        if mode is None and os.path.exists(target):
            mode = os.stat(target).st_mode & 0o7777
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode or 0o666)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if mode is not None:
            os.chmod(draft, mode)
        os.replace(draft, target)
    except OSError as error:
        hint = "check that the folder exists and may be written to"
        raise BadInput(Problem(None, f"cannot write {os.fspath(path)}: {error.strerror}", hint)) from None
    finally:
        with suppress(OSError):
            os.unlink(draft)
