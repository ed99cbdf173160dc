"""The names that Junos gives to numbers."""

from ppl_compiler.model import values

PROTOCOLS = values.PROTOCOLS | {
    "dstopts": 60, "fragment": 44, "hop-by-hop": 0, "mobility": 135, "routing": 43, "no-next-header": 59,
}  # fmt: skip

PORTS = {
    "afs": 1483, "bgp": 179, "biff": 512, "bootpc": 68, "bootps": 67, "cmd": 514, "cvspserver": 2401, "dhcp": 67,
    "domain": 53, "eklogin": 2105, "ekshell": 2106, "exec": 512, "finger": 79, "ftp": 21, "ftp-data": 20, "http": 80,
    "https": 443, "ident": 113, "imap": 143, "kerberos-sec": 88, "klogin": 543, "kpasswd": 761, "krb-prop": 754,
    "krbupdate": 760, "kshell": 544, "ldap": 389, "ldp": 646, "login": 513, "mobileip-agent": 434, "mobilip-mn": 435,
    "msdp": 639, "netbios-dgm": 138, "netbios-ns": 137, "netbios-ssn": 139, "nfsd": 2049, "nntp": 119, "ntalk": 518,
    "ntp": 123, "pop3": 110, "pptp": 1723, "printer": 515, "radacct": 1813, "radius": 1812, "rip": 520,
    "rkinit": 2108, "smtp": 25, "snmp": 161, "snmptrap": 162, "snpp": 444, "socks": 1080, "ssh": 22, "sunrpc": 111,
    "syslog": 514, "tacacs": 49, "tacacs-ds": 65, "talk": 517, "telnet": 23, "tftp": 69, "timed": 525, "who": 513,
    "xdmcp": 177, "zephyr-clt": 2103, "zephyr-hm": 2104, "zephyr-srv": 2102,
}  # fmt: skip

ICMP_TYPES = {
    4: {
        "echo-reply": 0, "unreachable": 3, "destination-unreachable": 3, "source-quench": 4, "redirect": 5,
        "echo-request": 8, "router-advertisement": 9, "router-solicit": 10, "time-exceeded": 11,
        "parameter-problem": 12, "timestamp": 13, "timestamp-reply": 14, "info-request": 15, "info-reply": 16,
        "mask-request": 17, "mask-reply": 18,
    },
    6: {
        "destination-unreachable": 1, "packet-too-big": 2, "time-exceeded": 3, "parameter-problem": 4,
        "private-experimentation-100": 100, "private-experimentation-101": 101, "echo-request": 128,
        "echo-reply": 129, "membership-query": 130, "membership-report": 131, "membership-termination": 132,
        "router-solicit": 133, "router-advertisement": 134, "neighbor-solicit": 135, "neighbor-advertisement": 136,
        "redirect": 137, "router-renumbering": 138, "node-information-request": 139, "node-information-reply": 140,
        "inverse-neighbor-discovery-solicitation": 141, "inverse-neighbor-discovery-advertisement": 142,
        "home-agent-address-discovery-request": 144, "home-agent-address-discovery-reply": 145,
        "mobile-prefix-solicitation": 146, "mobile-prefix-advertisement-reply": 147,
        "certificate-path-solicitation": 148, "certificate-path-advertisement": 149,
        "mldv2": 143, "private-experimentation-200": 200, "private-experimentation-201": 201,
    },
}  # fmt: skip

_EXCEEDED = {"ttl-eq-zero-during-transit": 0, "ttl-eq-zero-during-reassembly": 1}
ICMP_CODES = {
    4: _EXCEEDED | {
        "network-unreachable": 0, "host-unreachable": 1, "protocol-unreachable": 2, "port-unreachable": 3,
        "fragmentation-needed": 4, "source-route-failed": 5, "destination-network-unknown": 6,
        "destination-host-unknown": 7, "source-host-isolated": 8, "destination-network-prohibited": 9,
        "destination-host-prohibited": 10, "network-unreachable-for-tos": 11, "host-unreachable-for-tos": 12,
        "communication-prohibited-by-filtering": 13, "host-precedence-violation": 14,
        "precedence-cutoff-in-effect": 15, "redirect-for-network": 0, "redirect-for-host": 1,
        "redirect-for-tos-and-net": 2, "redirect-for-tos-and-host": 3, "ip-header-bad": 0,
        "required-option-missing": 1,
    },
    6: _EXCEEDED | {
        "no-route-to-destination": 0, "administratively-prohibited": 1, "address-unreachable": 3,
        "port-unreachable": 4, "ip6-header-bad": 0, "unrecognized-next-header": 1, "unrecognized-option": 2,
    },
}  # fmt: skip

PRECEDENCES = {
    "routine": 0, "priority": 1, "immediate": 2, "flash": 3, "flash-override": 4, "critical-ecp": 5,
    "internet-control": 6, "net-control": 7,
}  # fmt: skip
TCP_FLAGS = {"fin": 1, "syn": 2, "rst": 4, "push": 8, "psh": 8, "ack": 16, "urgent": 32, "urg": 32}
