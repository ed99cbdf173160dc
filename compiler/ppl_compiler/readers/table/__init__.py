"""The plain rule table."""

_GAP = r'[ \t,;|"]++'
_VERDICT = r"\b(?:accept|allow|permit|deny|drop)\b"
_RULE = rf"(?:\d+\.?0?{_GAP})?(?:tcp|udp|icmp|ip|any|\*|\d+){_GAP}(?:\d+\.|\w*:|\*|any\b).*{_VERDICT}"
_HEADER = r"(?!#[^,;|\x22\t]|//|!)(?=.*action|.*decision)(?=[^={\n]*+$)"
_HEADER += r"(?=.*\b(?:src|source))(?=.*\b(?:dst|dest)).*\b(?:action|decision)\b"
SIGNATURE = rf'\n[ \t,;|"]*+(?:{_RULE}|default {_VERDICT} *$|{_HEADER})'
