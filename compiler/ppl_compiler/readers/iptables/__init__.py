"""iptables and ip6tables."""

SIGNATURE = (
    r"^[ \t]*(?:\*(?:filter|nat|mangle|raw|security)\s*$|-[APNI] \w|Chain \S+ \((?:policy|\d+ ref)"
    r"""|(?:\$ )?(?:sudo +)?(?:[\w/]*ip6?tables(?:-nft|-legacy)?|"?\$\{?\w+\}?"?)[ \t]+(?:-\w+ +(?:\w+ +)?){0,2}"""
    r"(?-i:-[AIPNFX]\b|--(?:append|insert|policy|new|flush)))"
)
