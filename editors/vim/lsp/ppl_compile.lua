return {
  cmd = { "ppl-compile", "lsp" },
  filetypes = { "ppl", "iptables", "nftables", "openflow", "iproute" },
  root_markers = { "ppl.toml", "pyproject.toml", ".git" },
}
