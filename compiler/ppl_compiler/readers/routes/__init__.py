"""Routing tables as ip route prints them."""

_ADDRESS = r"(?:[\da-f]*+[.:][\da-f.:/]++|\d++/\d++)"
SIGNATURE = (
    r"\n[ \t]*+(?:(?:sudo )?ip (?:-[46] )?r\w* \w+ )?(?:"
    rf"(?:(?:unicast|local|broadcast|multicast)[ \t]+)?(?:default|{_ADDRESS})[ \t]+(?:via|dev|proto|nhid|nexthop)[ \t]"
    rf"|(?:blackhole|unreachable|prohibit|throw)[ \t]+(?:default|{_ADDRESS})|nexthop[ \t]+(?:via|dev)[ \t]"
    rf"|\({_ADDRESS}, ?{_ADDRESS}\)[ \t]+Iif:|(?:(?:\d+: \S+ +)?inet6?|\S++ ++(?:UP|DOWN|UNKNOWN))[ \t]+[\da-f.:]+/\d)"
)
