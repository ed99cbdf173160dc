"""A compiler and linter for network policy."""
