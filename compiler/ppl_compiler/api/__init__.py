"""The public functions. Each command is a thin layer over one of them."""
