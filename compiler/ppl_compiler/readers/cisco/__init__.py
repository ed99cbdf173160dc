"""Cisco IOS, NX-OS and ASA access lists."""

SIGNATURE = r"^[ \t]*(?:ip(?:v6)? )?access-list |^(?:Extended|Standard) IP access list "
