"""The names that IOS, NX-OS and ASA give to numbers."""

from ppl_compiler.model import values

PROTOCOLS = values.PROTOCOLS | {
    "ahp": 51, "igrp": 9, "ipinip": 4, "ipsec": 50, "nos": 94, "pcp": 108, "pptp": 47, "snp": 109, "hbh": 0, "nd": 77,
}  # fmt: skip

PORTS = {
    "aol": 5190, "bfd": 3784, "bfd-echo": 3785, "bgp": 179, "biff": 512, "bootpc": 68, "bootps": 67, "chargen": 19,
    "cifs": 3020, "citrix-ica": 1494, "cmd": 514, "ctiqbe": 2748, "daytime": 13, "discard": 9, "dnsix": 195,
    "domain": 53, "drip": 3949, "echo": 7, "exec": 512, "finger": 79, "ftp": 21, "ftp-data": 20, "gopher": 70,
    "h323": 1720, "hostname": 101, "http": 80, "https": 443, "ident": 113, "imap4": 143, "irc": 194, "isakmp": 500,
    "kerberos": 750, "klogin": 543, "kshell": 544, "ldap": 389, "ldaps": 636, "ldp": 646, "login": 513,
    "lotusnotes": 1352, "lpd": 515, "microsoft-ds": 445, "mlag": 4432, "msdp": 639, "mobile-ip": 434, "msrpc": 135,
    "nameserver": 42, "netbios-dgm": 138, "netbios-ns": 137, "netbios-ss": 139, "netbios-ssn": 139, "nfs": 2049,
    "nntp": 119, "non500-isakmp": 4500, "ntp": 123, "onep-plain": 15001, "onep-tls": 15002, "pcanywhere-data": 5631,
    "pcanywhere-status": 5632, "pim-auto-rp": 496, "pop2": 109, "pop3": 110, "pptp": 1723, "radius": 1645,
    "radius-acct": 1646, "rip": 520, "ripv6": 521, "rsh": 514, "rtsp": 554, "secureid-udp": 5510, "sip": 5060,
    "smtp": 25, "snmp": 161, "snmptrap": 162, "sqlnet": 1521, "ssh": 22, "sunrpc": 111, "syslog": 514, "tacacs": 49,
    "tacacs-ds": 65, "talk": 517, "telnet": 23, "tftp": 69, "time": 37, "uucp": 540, "vxlan": 4789, "who": 513,
    "whois": 43, "www": 80, "xdmcp": 177,
}  # fmt: skip

ICMP: dict[str, tuple[int, ...]] = {
    "echo-reply": (0,), "unreachable": (3,), "net-unreachable": (3, 0), "host-unreachable": (3, 1),
    "protocol-unreachable": (3, 2), "port-unreachable": (3, 3), "packet-too-big": (3, 4),
    "source-route-failed": (3, 5), "network-unknown": (3, 6), "host-unknown": (3, 7), "host-isolated": (3, 8),
    "dod-net-prohibited": (3, 9), "dod-host-prohibited": (3, 10), "net-tos-unreachable": (3, 11),
    "host-tos-unreachable": (3, 12), "administratively-prohibited": (3, 13), "host-precedence-unreachable": (3, 14),
    "precedence-unreachable": (3, 15), "source-quench": (4,), "redirect": (5,), "net-redirect": (5, 0),
    "host-redirect": (5, 1), "net-tos-redirect": (5, 2), "host-tos-redirect": (5, 3), "alternate-address": (6,),
    "echo": (8,), "router-advertisement": (9,), "router-solicitation": (10,), "time-exceeded": (11,),
    "ttl-exceeded": (11, 0), "reassembly-timeout": (11, 1), "parameter-problem": (12,),
    "general-parameter-problem": (12, 0), "option-missing": (12, 1), "no-room-for-option": (12, 2),
    "timestamp-request": (13,), "timestamp-reply": (14,), "information-request": (15,), "information-reply": (16,),
    "mask-request": (17,), "mask-reply": (18,), "traceroute": (30,), "conversion-error": (31,),
    "mobile-redirect": (32,),
}  # fmt: skip
"""A type, or a type and a code."""

ICMPV6: dict[str, tuple[int, ...]] = {
    "unreachable": (1,), "no-route": (1, 0), "no-admin": (1, 1), "beyond-scope": (1, 2),
    "destination-unreachable": (1, 3), "address-unreachable": (1, 3),
    "port-unreachable": (1, 4), "source-policy": (1, 5), "reject-route": (1, 6),
    "packet-too-big": (2,), "time-exceeded": (3,), "hop-limit": (3, 0), "reassembly-timeout": (3, 1),
    "parameter-problem": (4,), "header": (4, 0), "next-header": (4, 1), "parameter-option": (4, 2), "echo": (128,),
    "echo-request": (128,), "echo-reply": (129,), "mld-query": (130,), "membership-query": (130,),
    "mld-report": (131,), "membership-report": (131,), "mld-reduction": (132,), "membership-reduction": (132,),
    "router-solicitation": (133,), "router-advertisement": (134,), "nd-ns": (135,), "neighbor-solicitation": (135,),
    "nd-na": (136,), "neighbor-advertisement": (136,), "redirect": (137,), "neighbor-redirect": (137,),
    "router-renumbering": (138,), "renum-command": (138, 0), "renum-result": (138, 1), "renum-seq-number": (138, 255),
    "mldv2": (143,), "dhaad-request": (144,), "dhaad-reply": (145,), "mpd-solicitation": (146,),
    "mpd-advertisement": (147,),
}  # fmt: skip

PRECEDENCES = {
    "routine": 0, "priority": 1, "immediate": 2, "flash": 3, "flash-override": 4, "critical": 5, "internet": 6,
    "network": 7,
}  # fmt: skip
TYPES_OF_SERVICE = {"normal": 0, "min-monetary-cost": 1, "max-reliability": 2, "max-throughput": 4, "min-delay": 8}
