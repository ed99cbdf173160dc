"""Routing tables as ip route prints them."""

SIGNATURE = r"^[ \t]*(?:default|[\da-f.:/]+) (?:via|dev) "
