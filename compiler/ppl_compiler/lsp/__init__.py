"""The language server: `server` speaks the protocol, and a `worker` process runs `notes` and `symbols`."""
