"""Routing tables as ip route prints them."""

SIGNATURE = (
    r"^[ \t]*(?:(?:sudo )?ip (?:-[46] )?r\w* \w+ )?(?:"
    r"(?:(?:unicast|local|broadcast|multicast)[ \t]+)?(?:default|[\da-f]*[.:][\da-f.:/]+)"
    r"[ \t]+(?:via|dev|proto|nhid)[ \t]"
    r"|(?:blackhole|unreachable|prohibit|throw)[ \t]+(?:default|[\da-f]*[.:])"
    r"|nexthop[ \t]+(?:via|dev)[ \t]|\([\da-f.:]+, ?[\da-f.:]+\)[ \t]+Iif:|inet6?[ \t]+[\da-f.:]+/\d)"
)
