"""Which files to check: those in folders, and those that include or bind others."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatch
from json import detect_encoding

from ppl_compiler import readers
from ppl_compiler.model.source import BadInput, Problem, Source

# Prose and programs may quote rules, which would pass for a format.
_FOREIGN_SUFFIXES = (
    ".md", ".rst", ".adoc", ".tex", ".html", ".css", ".js", ".ts", ".py", ".go", ".rs", ".java", ".c", ".h", ".rb",
    ".cc", ".cpp", ".cs", ".kt", ".lua", ".php", ".pl", ".pm", ".pod", ".sql", ".tcl", ".jsx", ".tsx",
    ".toml", ".yml", ".yaml", ".lock", ".log", ".sarif", ".diff", ".patch", ".orig", ".bak", ".j2", ".erb", "~",
)  # fmt: skip
_ABOUT_NETWORKS = r"(?i:ip6?t(?:ables|\b)|\bnft\b|ofctl|\bip (?:-[46] )?r)|-[AIP] (?:INPUT|FORWARD|OUTPUT)\b"
_FOREIGN_FOLDERS = ("node_modules", "__pycache__", "site-packages")
_TEXT_TEST_BYTES = 1 << 16
FILE_REFERENCE = r'(?is)//[^\n]*|#[^\n]*|/\*.*?(?:\*/|\Z)|\b(?:include|from|ipsets?)\s*"([^"\n\0]+)"|"[^"\n]*"'


def expand(paths: Sequence[str], exclude: Sequence[str]) -> list[str]:
    """Each file once, with a folder replaced by the files in it that are in one of our formats."""
    files: list[str] = []
    for path in paths:
        found = [file for file in _walk(path, exclude) if _is_ours(file)] if os.path.isdir(path) else [path]
        if not found:
            hint = f"the formats are {', '.join(readers.FORMATS)}; name a file to see what it lacks"
            raise BadInput(Problem(None, f"{path} holds no file to check", hint))
        files += found
    return _once_each(files)


def affected_by(changed: Sequence[str], exclude: Sequence[str]) -> list[str]:
    """The PPL files under the working folder that reach a changed file, and the changed files that are ours."""
    touched = set(map(os.path.realpath, changed))
    users = [file for file in _walk(".", exclude) if file.lower().endswith(".ppl") and touched & referenced(file)]
    return _once_each([*users, *(file for file in changed if not _is_excluded(file, exclude) and _is_ours(file))])


def referenced(path: str) -> set[str]:
    """The real paths that a file seems to include or bind, directly or not. It need not be free of errors."""
    found: set[str] = set()
    pending = [path]
    while pending:
        file = pending.pop()
        format = "ppl" if file.lower().endswith(".ppl") else _including_format(_head(file))
        if format is None:
            continue
        try:
            text = Source.read(file).text if os.path.isfile(file) else ""
        except BadInput:
            continue
        if format == "nftables":
            from ppl_compiler.readers.nftables.commands import included_by

            found.update(included_by(Source(file, text)))
            continue
        for name in filter(None, re.findall(FILE_REFERENCE, text)):
            named = os.path.join(os.path.dirname(file), name)
            if (real := os.path.realpath(named)) not in found:
                found.add(real)
                pending.append(named)
    return found


def _including_format(source: Source) -> str | None:
    may_refer = '"' in source.text or "include" in source.text
    return readers.detect(source, ["ppl", "nftables"]) if may_refer else None


def _once_each(files: Iterable[str]) -> list[str]:
    unique: dict[str, str] = {}
    for file in files:
        unique.setdefault(os.path.realpath(file), file)
    return list(unique.values())


def _walk(top: str, exclude: Sequence[str]) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise BadInput(Problem(None, f"cannot read {error.filename}: {error.strerror}", "exclude it in ppl.toml"))

    def wanted(folder: str, names: list[str]) -> list[str]:
        visible = (name for name in names if not name.startswith(".") and name not in _FOREIGN_FOLDERS)
        return sorted(name for name in visible if not _is_excluded(os.path.join(folder, name), exclude))

    for folder, folders, files in os.walk(top, onerror=refuse):
        folders[:] = wanted(folder, folders)
        yield from (os.path.normpath(os.path.join(folder, name)) for name in wanted(folder, files))


def _is_excluded(path: str, patterns: Sequence[str]) -> bool:
    full = os.path.abspath(path)
    return any(fnmatch(full, whole) or fnmatch(full, f"{whole}/*") for whole in map(os.path.abspath, patterns))


def _is_ours(path: str) -> bool:
    name = os.path.basename(path).lower()
    if name.endswith(".ppl"):
        return True
    if name.endswith(_FOREIGN_SUFFIXES) or name.startswith("readme"):
        return False
    head = _head(path)
    if readers.detect(head) is None:
        return False
    if head.text.startswith("#!"):  # other programs have an option -A too
        return bool(re.search(_ABOUT_NETWORKS, head.text))
    return not _is_prose(head.text[:_TEXT_TEST_BYTES]) or _can_be_read(path)


def _is_prose(text: str) -> bool:
    """A sentence can start like a rule. But outside comments, rules hardly ever say "the"."""
    words = (
        re.sub(r'(?s:(?<!\S)/\*.*?(?:\*/|\Z))|"[^"\n]*"|(?:#|//|!|\bremark\b|\bdescription\b).*', "", text)
        .lower()
        .split()
    )
    return words.count("the") >= max(3, len(words) // 60)


def _can_be_read(path: str) -> bool:
    try:
        readers.read(Source.read(path))
    except BadInput:
        return False
    return True


def _head(path: str) -> Source:
    """The start of a text file. Anything else is empty: a pipe, for one, can be read only once."""
    if not os.path.isfile(path):
        return Source(path, "")
    try:
        with open(path, "rb") as file:
            head = file.read(_TEXT_TEST_BYTES)
            encoding = detect_encoding(head)
            if "\0" in head.decode(encoding, "replace"):
                return Source(path, "")
            head += file.read(readers.SEARCHED) if len(head) == _TEXT_TEST_BYTES else b""
    except OSError as error:
        raise BadInput(Problem(None, f"cannot read {path}: {error.strerror}", "check its permissions")) from None
    return Source(path, head.decode(encoding, "replace"))
