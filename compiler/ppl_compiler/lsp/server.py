"""The Language Server Protocol, on pygls."""

import os
import re
import sys
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, TypeVar
from urllib.parse import quote

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path, to_fs_path

from ppl_compiler.lsp import symbols
from ppl_compiler.lsp.notes import Note
from ppl_compiler.lsp.regions import Cursor, Region
from ppl_compiler.lsp.session import Session
from ppl_compiler.lsp.worker import WorkerFailed
from ppl_compiler.model.findings import SEVERITIES
from ppl_compiler.reports.pages import meaning

T = TypeVar("T")
_LINE_END = re.compile(r"\r\n|\r|\n")
_SEVERITIES = {
    "error": lsp.DiagnosticSeverity.Error,
    "warning": lsp.DiagnosticSeverity.Warning,
    "note": lsp.DiagnosticSeverity.Information,
}
_KINDS = {
    "name": lsp.CompletionItemKind.Variable,
    "action": lsp.CompletionItemKind.Function,
    "field": lsp.CompletionItemKind.Field,
    "keyword": lsp.CompletionItemKind.Keyword,
    "code": lsp.CompletionItemKind.Constant,
}
MAX_NOTES = 2000
"""For one file. Editors become slow with more."""


class Server(LanguageServer):
    def __init__(self) -> None:
        # Whole texts, because pygls applies edits by Python's idea of a line, which a form feed also ends.
        super().__init__("ppl-compile", version("ppl-compile"), lsp.TextDocumentSyncKind.Full)
        self.session = Session(self._publish)
        self.shown: dict[str, list[Note]] = {}
        self._open: dict[str, tuple[str, int | None]] = {}
        """The editor's URI and version of each file that it has sent."""

    def path(self, uri: str) -> str:
        """A buffer that is no file counts as one in the workspace's folder."""
        path = to_fs_path(uri) if uri.startswith("file:") else None
        return os.path.realpath(path or os.path.join(self.workspace.root_path or "", quote(uri, safe="")))

    def edit(self, uri: str, number: int | None, text: str | None) -> None:
        self._open[self.path(uri)] = uri, number
        self.session.edit(self.path(uri), text)

    def lines(self, uri: str) -> list[str]:
        return _LINE_END.split(self.session.buffers.get(self.path(uri), ""))

    async def ask(self, function: Callable[..., T], *arguments: object) -> T | None:
        try:
            return await self.session.reader.call(self.session.buffers, function, *arguments)
        except WorkerFailed as failure:
            self.window_log_message(lsp.LogMessageParams(lsp.MessageType.Error, str(failure)))
            return None

    async def ask_at(self, function: Callable[[str, str, Cursor], T], params: Any) -> T | None:
        path, (row, column) = self.path(params.text_document.uri), (params.position.line, params.position.character)
        before, units = "", self.workspace.position_codec.client_num_units
        for character in "".join(self.lines(params.text_document.uri)[row : row + 1]):
            if (column := column - units(character)) < 0:
                break
            before += character
        return await self.ask(function, self.session.root_of(path), path, Cursor(row, before))

    def position(self, cursor: Cursor) -> lsp.Position:
        return lsp.Position(cursor.line, self.workspace.position_codec.client_num_units(cursor.before))

    def location(self, region: Region) -> lsp.Location:
        return lsp.Location(self._known(region.path)[0], lsp.Range(*map(self.position, (region.start, region.end))))

    def _known(self, path: str) -> tuple[str, int | None]:
        return self._open.get(path) or (from_fs_path(path) or path, None)

    def _publish(self, path: str, notes: list[Note]) -> None:
        if len(notes) > MAX_NOTES:
            notes = sorted(notes, key=lambda note: _SEVERITIES[note.severity].value)
            more = f"{len(notes) - MAX_NOTES:,} more are not shown; `ppl-compile check` lists them all"
            notes[MAX_NOTES:] = [Note(notes[MAX_NOTES].region, "warning", "incomplete", more)]
        self.shown[path] = notes
        uri, number = self._known(path)
        diagnostics = list(map(self._diagnostic, notes))
        self.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, diagnostics, number))

    def _diagnostic(self, note: Note) -> lsp.Diagnostic:
        related = [lsp.DiagnosticRelatedInformation(self.location(region), role) for region, role in note.related]
        return lsp.Diagnostic(
            range=self.location(note.region).range,
            message=note.message,
            severity=_SEVERITIES[note.severity],
            code=note.code,
            source="ppl-compile",
            related_information=related or None,
        )


def opened(ls: Server, params: lsp.DidOpenTextDocumentParams) -> None:
    ls.edit(params.text_document.uri, params.text_document.version, params.text_document.text)


def changed(ls: Server, params: lsp.DidChangeTextDocumentParams) -> None:
    if params.content_changes:
        ls.edit(params.text_document.uri, params.text_document.version, params.content_changes[-1].text)


def closed(ls: Server, params: lsp.DidCloseTextDocumentParams) -> None:
    ls.edit(params.text_document.uri, None, None)


def saved(ls: Server, _: object) -> None:
    ls.session.disk_changed()


def shut_down(ls: Server, _: object) -> None:
    ls.session.stop()


async def hover(ls: Server, params: lsp.HoverParams) -> lsp.Hover | None:
    """On a name, what it is. Elsewhere on a line with findings, what their codes mean."""
    if symbol := await ls.ask_at(symbols.symbol_at, params):
        paragraphs = [symbol.what, symbol.quote]
    else:
        notes = ls.shown.get(ls.path(params.text_document.uri), [])
        codes = (note.code for note in notes if note.region.start.line <= params.position.line <= note.region.end.line)
        paragraphs = [f"{code}: {meaning(code)}" for code in dict.fromkeys(codes) if code in SEVERITIES]
    text = "\n\n".join(filter(None, paragraphs))
    return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.PlainText, text)) if text else None


async def definition(ls: Server, params: lsp.DefinitionParams) -> lsp.Location | None:
    symbol = await ls.ask_at(symbols.symbol_at, params)
    return ls.location(symbol.definition) if symbol and symbol.definition else None


async def completion(ls: Server, params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    choices = await ls.ask_at(symbols.choices_at, params) or []
    return [lsp.CompletionItem(text, kind=_KINDS[kind], detail=detail or None) for text, kind, detail in choices]


async def formatting(ls: Server, params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit] | None:
    uri = params.text_document.uri
    old, lines = ls.session.buffers.get(ls.path(uri)), ls.lines(uri)
    new = await ls.ask(symbols.formatted, ls.path(uri))
    if old is None or new is None or old != ls.session.buffers.get(ls.path(uri)):
        return None
    new = new.replace("\n", "\r\n") if "\r\n" in old else new
    whole = lsp.Range(lsp.Position(0, 0), ls.position(Cursor(len(lines) - 1, lines[-1])))
    return [] if new == old else [lsp.TextEdit(whole, new)]


_FEATURES: dict[str, Callable[..., object]] = {
    lsp.TEXT_DOCUMENT_DID_OPEN: opened,
    lsp.TEXT_DOCUMENT_DID_CHANGE: changed,
    lsp.TEXT_DOCUMENT_DID_CLOSE: closed,
    lsp.TEXT_DOCUMENT_DID_SAVE: saved,
    lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES: saved,
    lsp.SHUTDOWN: shut_down,
    lsp.TEXT_DOCUMENT_HOVER: hover,
    lsp.TEXT_DOCUMENT_DEFINITION: definition,
    lsp.TEXT_DOCUMENT_COMPLETION: completion,
    lsp.TEXT_DOCUMENT_FORMATTING: formatting,
}


def serve() -> None:
    """On standard input and output, until the editor says to exit or goes away."""
    server = Server()
    for method, handler in _FEATURES.items():
        server.feature(method)(handler)
    try:
        # pygls closes what it writes to, and the command's frame still flushes standard output.
        server.start_io(stdout=open(sys.stdout.fileno(), "wb", closefd=False))  # noqa: SIM115
    finally:
        server.session.stop()
