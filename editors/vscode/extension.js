const { workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = () => {
  const settings = workspace.getConfiguration("ppl-compile");
  const others = settings.get("files").map((pattern) => ({ scheme: "file", pattern }));
  const watched = ["**/{ppl.toml,pyproject.toml,*.ppl,*.inc}", ...settings.get("files")];
  client = new LanguageClient(
    "ppl-compile",
    "ppl-compile",
    { command: settings.get("path"), args: ["lsp"] },
    {
      documentSelector: [{ scheme: "file", language: "ppl" }, { scheme: "untitled", language: "ppl" }, ...others],
      synchronize: { fileEvents: watched.map((pattern) => workspace.createFileSystemWatcher(pattern)) },
    },
  );
  return client.start();
};

exports.deactivate = () => client?.stop();
