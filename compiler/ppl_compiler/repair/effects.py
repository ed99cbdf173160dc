"""What a rule does besides deciding packets, and what may change under it. `diff` sees neither."""

import re
from collections.abc import Sequence

_STATEFUL = r"--(?:set|update|remove|hashlimit\S*|nfacct-name|quota)\s|\b(?:add|update|delete) @|\b(?:meter|quota)\b"
_BEFORE_A_MATCH = r"\b(?:log|counter)\b.*\s(?:ip6?|tcp|udp|th|icmp(?:v6)?|meta|ct|[io]if(?:name)?)\s"
_WHEN_TRIED = {
    "iptables": re.compile(rf"{_STATEFUL}|\brecent: (?:SET|UPDATE|REMOVE)"),
    "nftables": re.compile(rf"{_STATEFUL}|{_BEFORE_A_MATCH}"),
}
_WHEN_HIT = {
    "iptables": re.compile(r"-j (?:NFQUEUE|QUEUE|TARPIT)\b|-m (?:limit|recent|connlimit|statistic)\b"),
    "nftables": re.compile(r"\b(?:log|counter|limit|nftrace|dup|queue|notrack|set)\b"),
    "cisco": re.compile(r"(?i)\s(?:log(?:-input)?|reflect|capture|redirect|nexthop\d?)\b"),
    "juniper": re.compile(
        r"\s(?:count|log|syslog|sample|[\w-]*policer|port-mirror[\w-]*|forwarding-class|loss-priority|routing-instance"
        r"|next-(?:ip6?|interface|hop-group)|service-accounting|(?:then|;|\{)\s+dscp)(?![\w-])"
    ),
    "table": re.compile(r"(?i)\blog(?:ged|ging)?\b"),
    "floodlight": re.compile(r"(?i)\bpacketin\b"),
}
_REPLY = re.compile(r"(?i)\breject\b(?:[ \t\":{]+(?!comment|-m|-c\b)[\w-]+)*")
_EXPIRES = re.compile(r"(?i)(?:idle|hard)_?timeout\W+[1-9]|\"isPermanent\"\W+false")
_RUN_TIME_SET = re.compile(r"match-set\b|[\s\"]@[a-zA-Z_](?![hl]\b)")
_REMARK = re.compile(
    r'(?:--comment|comment|--log-prefix|prefix)\s+(?:"(?:[^"\\]|\\.)*"|\S+)|/\*.*?\*/|\s#.*|\bterm \S+'
)


def risk_of_deleting(format: str, own: str, others: Sequence[str], live: bool) -> str:
    """Given the text of a rule, and of those that take its packets. Empty where there is no risk."""
    own, *others = (_REMARK.sub("", text) + " " for text in (own, *others))
    if format in _WHEN_TRIED:
        if any(_RUN_TIME_SET.search(text) for text in (own, *others)):
            return "this rests on the members of a named set, which may change at run time"
        if any(_WHEN_TRIED[format].search(text) for text in (own, *(others if live else ()))):
            return "a rule here logs, counts or keeps state even for packets that it does not decide"
    if any(_EXPIRES.search(text) for text in others):
        return "a flow that takes its packets can time out"
    if not live:
        return ""
    if format in _WHEN_HIT and any(_WHEN_HIT[format].search(text) for text in (own, *others)):
        return "its packets would be logged, counted or treated differently"
    if any(_REPLY.findall(text) != _REPLY.findall(own) for text in others):
        return "the senders of its packets would get another reply"
    return ""
