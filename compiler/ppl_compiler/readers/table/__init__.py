"""The plain rule table."""

SIGNATURE = r"^[ \t]*(?:\d+[ \t,;]+)?(?:tcp|udp|icmp|any|\*)[ \t,;]+(?:[\d*]|any)"
