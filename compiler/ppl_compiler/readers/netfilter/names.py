"""The names that netfilter's tools give to numbers. They are fixed here, so that every machine gives one answer."""


def _numbered(text: str) -> dict[str, int]:
    return {
        name: int(number) for names, number in (item.split("=") for item in text.split()) for name in names.split(",")
    }


SERVICES = _numbered("""
    tcpmux=1 echo=7 discard=9 systat=11 daytime=13 netstat=15 qotd=17 chargen=19 ftp-data=20 ftp=21 ssh=22 telnet=23
    smtp,mail=25 time=37 whois,nicname=43 tacacs=49 domain=53 bootps=67 bootpc=68 tftp=69 gopher=70 finger=79
    http,www,www-http=80 kerberos,kerberos5,krb5=88 pop3,pop-3=110 sunrpc,portmapper,rpcbind=111 auth,ident=113
    nntp=119 ntp=123 epmap,loc-srv=135 netbios-ns=137 netbios-dgm=138 netbios-ssn=139 imap,imap2=143 snmp=161
    snmp-trap,snmptrap=162 xdmcp=177 bgp=179 irc=194 ldap=389 svrloc=427 https=443 microsoft-ds=445 kpasswd=464
    submissions,ssmtp,smtps,urd=465 isakmp=500 exec,biff=512 login,who=513 shell,syslog=514 printer=515 talk=517
    ntalk=518 route,router=520 uucp=540 dhcpv6-client=546 dhcpv6-server=547 afpovertcp=548 rtsp=554 nntps=563
    submission=587 asf-rmcp=623 ipp=631 ldaps=636 ldp=646 kerberos-adm=749 domain-s=853 rsync=873 ftps-data=989
    ftps=990 telnets=992 imaps=993 pop3s=995 socks=1080 openvpn=1194 ms-sql-s=1433 ms-sql-m=1434 l2tp,l2f=1701
    pptp=1723 radius=1812 radius-acct=1813 ssdp=1900 nfs=2049 cvspserver=2401 iscsi-target=3260 mysql=3306
    ms-wbt-server=3389 nut=3493 distcc=3632 daap=3689 svn=3690 epmd=4369 sieve=4190 ipsec-nat-t=4500 iax=4569
    munin=4949 sip=5060 sip-tls=5061 xmpp-client=5222 xmpp-server=5269 mdns=5353 llmnr=5355 postgresql,postgres=5432
    nrpe=5666 amqps=5671 amqp=5672 x11=6000 redis=6379 syslog-tls=6514 ircd=6667 ircs-u=6697 http-alt,webcache=8080
    puppet=8140 bacula-dir=9101 bacula-fd=9102 bacula-sd=9103 git=9418 webmin=10000 zabbix-agent=10050
    zabbix-trapper=10051 hkp=11371
""")
"""Any other name depends on the firewall's own /etc/services, so a match on it is a `Maybe`."""

ICMP_TYPES = {
    4: _numbered("""
        echo-reply,pong=0 destination-unreachable=3 source-quench=4 redirect=5 echo-request,ping=8
        router-advertisement=9 router-solicitation=10 time-exceeded,ttl-exceeded=11 parameter-problem=12
        timestamp-request=13 timestamp-reply=14 info-request=15 info-reply=16 address-mask-request=17
        address-mask-reply=18
    """),
    6: _numbered("""
        destination-unreachable=1 packet-too-big=2 time-exceeded,ttl-exceeded=3 parameter-problem=4
        echo-request,ping=128 echo-reply,pong=129 mld-listener-query=130 mld-listener-report=131
        mld-listener-done,mld-listener-reduction=132 router-solicitation,nd-router-solicit=133
        router-advertisement,nd-router-advert=134 neighbour-solicitation,neighbor-solicitation,nd-neighbor-solicit=135
        neighbour-advertisement,neighbor-advertisement,nd-neighbor-advert=136 redirect,nd-redirect=137
        router-renumbering=138 ind-neighbor-solicit=141 ind-neighbor-advert=142 mld2-listener-report=143
    """),
}
"""By IP version, in the spellings of both tools."""


def _codes(kind: int, text: str) -> dict[str, tuple[int, int]]:
    return {name: (kind, code) for name, code in _numbered(text).items()}


ICMP_MESSAGES = {
    4: _codes(3, """
        network-unreachable=0 host-unreachable=1 protocol-unreachable=2 port-unreachable=3 fragmentation-needed=4
        source-route-failed=5 network-unknown=6 host-unknown=7 network-prohibited=9 host-prohibited=10
        tos-network-unreachable=11 tos-host-unreachable=12 communication-prohibited=13 host-precedence-violation=14
        precedence-cutoff=15""")
    | _codes(5, "network-redirect=0 host-redirect=1 tos-network-redirect=2 tos-host-redirect=3")
    | _codes(11, "ttl-zero-during-transit=0 ttl-zero-during-reassembly=1")
    | _codes(12, "ip-header-bad=0 required-option-missing=1"),
    6: _codes(1, """
        no-route=0 communication-prohibited=1 beyond-scope=2 address-unreachable=3 port-unreachable=4 failed-policy=5
        reject-route=6""")
    | _codes(3, "ttl-zero-during-transit=0 ttl-zero-during-reassembly=1")
    | _codes(4, "bad-header=0 unknown-header-type=1 unknown-option=2"),
}  # fmt: skip
"""iptables' names for a type together with a code."""
