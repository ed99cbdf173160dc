"""A unified diff of bytes, which `patch -p1` and `git apply` take."""

import os
import re
from collections.abc import Iterator
from difflib import Match, SequenceMatcher

from ppl_compiler.repair.draft import File

_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


class _Edited(SequenceMatcher[bytes]):
    """Each line knows where it came from, which spares a search that is quadratic in the number of edits."""

    def __init__(self, old: list[bytes], new: list[bytes], file: File) -> None:
        super().__init__(None, old, new)
        self._old, self._new, self._file = old, new, file

    def get_matching_blocks(self) -> list[Match]:
        if self._file.codec != "utf-8" or len(self._new) != len(self._file.lines):
            return super().get_matching_blocks()
        blocks: list[Match] = []
        for index, (_, origin) in enumerate(self._file.lines):
            if origin and self._old[origin - 1 : origin] == [self._new[index]]:
                follows = blocks and (blocks[-1].a + blocks[-1].size, blocks[-1].b + blocks[-1].size) == (
                    origin - 1,
                    index,
                )
                a, b, size = blocks.pop() if follows else (origin - 1, index, 0)
                blocks.append(Match(a, b, size + 1))
        return [*blocks, Match(len(self._old), len(self._new), 0)]


def unified_diff(path: str, file: File) -> bytes:
    old, new = _LINE.findall(file.saved), _LINE.findall(file.data)
    parts = [b"--- " + _label("a", path), b"+++ " + _label("b", path)]
    for hunk in _Edited(old, new, file).get_grouped_opcodes():
        parts.append(b"@@ -%s +%s @@\n" % (_range(hunk[0][1], hunk[-1][2]), _range(hunk[0][3], hunk[-1][4])))
        for tag, start, stop, new_start, new_stop in hunk:
            parts += _marked(b" " if tag == "equal" else b"-", old[start:stop])
            parts += _marked(b"+", [] if tag == "equal" else new[new_start:new_stop])
    return b"".join(parts)


def _range(start: int, stop: int) -> bytes:
    return b"%d,%d" % (start + (stop > start), stop - start)


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    return (mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n") for line in lines)


def _label(side: str, path: str) -> bytes:
    """From the working directory, or for a file outside it from the root: neither tool follows `..` or a link."""
    near = os.path.relpath(path)
    name = os.fsencode(f"{side}/{path.lstrip(os.sep) if near.startswith(os.pardir + os.sep) else near}")
    escaped = re.sub(rb'[\x00-\x1f"\\\x7f]', lambda found: b"\\%03o" % found[0][0], name)
    return b'"%s"\n' % escaped if escaped != name else name + b"\t" * (b" " in name) + b"\n"
