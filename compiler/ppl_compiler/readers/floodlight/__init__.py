"""The rules of the Floodlight firewall."""

SIGNATURE = r"\"ruleid\"\s*:"
