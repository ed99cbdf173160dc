"""The smallest edits for what `check` finds. Each is read back from its bytes and checked before it is offered."""
