"""iptables and ip6tables."""

SIGNATURE = (
    r"^[ \t]*(?:\*(?:filter|nat|mangle|raw|security)[ \t]*$|-[APNI]\s+\w|Chain\s+\S+\s+\((?:policy|\d+\s+ref)"
    r"""|(?:\$ )?(?:sudo\s+)?(?:[\w/]*ip6?tables[a-z-]*|"?\$\{?\w+\}?"?)\s+(?:-[\w-]+\s+(?:\w+\s+)?){0,2}"""
    r"(?-i:-[AIPNFX]\b|--(?:append|insert|policy|new|flush)))"
)
