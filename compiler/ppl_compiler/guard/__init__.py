"""Judges updates to a running network, each by the traffic that it touches."""
