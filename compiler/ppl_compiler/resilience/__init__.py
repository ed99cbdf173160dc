"""What failures and attacks do to a network."""
