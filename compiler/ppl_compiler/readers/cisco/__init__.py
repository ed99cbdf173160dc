"""Cisco IOS, NX-OS and ASA access lists."""

_LIST = r"(?:ip(?:v[46])? +)?access-list\s|(?:(?:Extended|Standard) IP|IP(?:v6)?) access list |IPV[46] ACL "
_ENTRY = r"(?:\d+\s+)?(?:permit|deny)\s+(?:ip|ipv6|tcp|udp|icmp)\s+(?:host|any|\d)"
SIGNATURE = rf"^[ \t]*+(?:[\w.()-]++# ?)?(?:{_LIST}|{_ENTRY})"
