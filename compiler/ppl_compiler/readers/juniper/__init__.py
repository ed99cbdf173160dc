"""Juniper firewall filters."""

SIGNATURE = r"^[ \t]*(?:firewall\s*\{|set firewall )"
