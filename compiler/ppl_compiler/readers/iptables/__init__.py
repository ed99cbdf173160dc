"""iptables and ip6tables."""

SIGNATURE = (
    r"^[ \t]*(?:\*(?:filter|nat|mangle|raw|security)[ \t]*$|-[APNI][ \t]+\w|Chain\s+\S+\s+\((?:policy|\d+\s+ref)"
    r"""|(?:\$ )?(?:sudo\s+)?(?:[\w/]*ip6?tables(?:-nft|-legacy)?|"?\$\{?\w+\}?"?)[ \t]+(?:-[\w-]+\s+(?:\w+\s+)?){0,2}"""
    r"(?-i:-[AIPNFX]\b|--(?:append|insert|policy|new|flush)))"
)
