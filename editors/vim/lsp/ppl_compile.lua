return {
  cmd = { "ppl-compile", "lsp" },
  filetypes = { "ppl", "iptables", "nftables" },
  root_markers = { "ppl.toml", "pyproject.toml", ".git" },
}
