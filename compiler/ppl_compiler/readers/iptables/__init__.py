"""iptables and ip6tables."""

SIGNATURE = (
    r"\n[ \t]*+(?:\*(?:filter|nat|mangle|raw|security)[ \t]*$|-[APNI]\s+\w|Chain\s+\S+\s+\((?:policy|\d+\s+ref)"
    r"""|(?:\$ )?(?:sudo\s+)?(?:(?:[\w.]*+/)*+\w{0,20}ip6?tables[a-z-]*+|"?\$\{?\w++\}?"?)"""
    r"\s+(?:-[\w-]+\s+(?:\w+\s+)?){0,2}(?-i:-[AIPNFX]\b|--(?:append|insert|policy|new|flush)))"
)
