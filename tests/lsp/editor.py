"""An editor, on pytest-lsp's client, which also checks the server's messages against the protocol."""

import asyncio
from contextlib import asynccontextmanager

from lsprotocol import types as lsp
from pytest_lsp import ClientServerConfig


class Editor:
    def __init__(self, client, folder):
        self.client, self.folder, self.versions = client, folder, {}

    def uri(self, name):
        return name if ":" in name else (self.folder / name).as_uri()

    def type(self, name, text):
        """Opens the file, or replaces its text."""
        uri = self.uri(name)
        self.versions[uri] = version = self.versions.get(uri, 0) + 1
        self.client.diagnostics.pop(uri, None)
        if version == 1:
            item = lsp.TextDocumentItem(uri, "ppl", version, text)
            self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        else:
            change = lsp.TextDocumentContentChangeWholeDocument(text)
            document = lsp.VersionedTextDocumentIdentifier(version, uri)
            self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(document, [change]))

    def close(self, name):
        del self.versions[self.uri(name)]
        self.client.text_document_did_close(lsp.DidCloseTextDocumentParams(self.document(name)))

    async def diagnostics(self, name, codes=None):
        """Waits for some, or for those with just these codes."""
        async with asyncio.timeout(20):
            while (found := self.client.diagnostics.get(self.uri(name))) is None or (
                codes is not None and [each.code for each in found] != codes
            ):
                await asyncio.sleep(0.002)
        return found

    def document(self, name):
        return lsp.TextDocumentIdentifier(self.uri(name))

    async def ask(self, method, name, line, character):
        params = lsp.METHOD_TO_TYPES[method][2](self.document(name), lsp.Position(line, character))
        return await asyncio.wait_for(self.client.protocol.send_request_async(method, params), 20)


@asynccontextmanager
async def editing(command, folder):
    client = await ClientServerConfig(server_command=[command, "lsp"]).start()
    try:
        params = lsp.InitializeParams(lsp.ClientCapabilities(), root_uri=folder.as_uri())
        await asyncio.wait_for(client.initialize_session(params), 20)
        yield Editor(client, folder)
    finally:
        await asyncio.wait_for(client.shutdown_session(), 10)
        await client.stop()
