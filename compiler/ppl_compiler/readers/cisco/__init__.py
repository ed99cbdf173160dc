"""Cisco IOS, NX-OS and ASA access lists."""

_LIST = r"(?:ip(?:v[46])? +)?access-list\s|(?:(?:Extended|Standard) IP|IP(?:v6)?) access list |IPV[46] ACL "
_ENTRY = r"(?:\d++\s++)?(?:permit|deny)\s++(?:ip|ipv6|tcp|udp|icmp)\s+(?:host|any|\d)"
_GROUP = r"object(?:-group)? (?:network|service) \S+$"  # thousands may come before the first list
SIGNATURE = rf"\n[ \t]*+(?:[\w.()-]++# ?)?(?:{_LIST}|{_ENTRY}|{_GROUP})"
