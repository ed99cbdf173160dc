"""The columns of a rule table, and what their cells mean."""

import re
from collections.abc import Callable
from functools import partial

from ppl_compiler.model import fields as f
from ppl_compiler.model.source import BadValue
from ppl_compiler.model.values import parse_address, parse_protocol
from ppl_compiler.readers import filters
from ppl_compiler.readers.filters import DESTINATION, SOURCE
from ppl_solvers.formula import TRUE, Formula, Maybe, all_of, between, equals, negate, within

ANY = frozenset({"any", "*", "all"})
_SERVICES = {
    "ftp": 21, "ssh": 22, "telnet": 23, "smtp": 25, "dns": 53, "domain": 53, "http": 80, "www": 80, "pop3": 110,
    "ntp": 123, "imap": 143, "snmp": 161, "bgp": 179, "ldap": 389, "https": 443, "rdp": 3389,
}  # fmt: skip
_SOURCE, _DESTINATION = "(?:src|source|from|s)", "(?:dst|dest|destination|to|d)"
_ADDRESS = "(?:ip)?(?:addr|address|net|network|host|prefix|cidr)?"
_HEADINGS = {
    "order": "order|seq|sequence|position|line|ruleorder",
    "label": "#|n|no|nr|num|number|id|rule|rule(?:#|no|id|number)|index",
    "priority": "priority|prio",
    "protocol": "(?:ip)?(?:protocol|proto|prot)",
    "src_ip": f"{_SOURCE}{_ADDRESS}|ip{_SOURCE}",
    "dst_ip": f"{_DESTINATION}{_ADDRESS}|ip{_DESTINATION}",
    "src_port": "(?:src|source|s)ports?",
    "dst_port": "(?:dst|dest|destination|d)?ports?",
    "action": "action|decision|verdict|target|policy",
    "comment": "|comments?|description|desc|notes?|remarks?|(?:rule)?name|owner|ticket|date|reason|purpose",
}
_HEADING = re.compile("|".join(f"(?P<{column}>{pattern})" for column, pattern in _HEADINGS.items()))


def column_of(heading: str) -> str | None:
    match = _HEADING.fullmatch(re.sub(r"[\s_.()-]", "", heading.lower()))
    return match.lastgroup if match else None


def _cell(convert: Callable[[str], Formula], text: str) -> Formula:
    """Any cell may be `any`, a list, or negated as a whole with `!`."""
    if not text:
        raise BadValue("the cell is empty", "write any to match everything")
    if text[0] == "!":
        return negate(_cell(convert, text.lstrip("! ")))
    if "," in text or " " in text or ";" in text:
        items = re.sub(r"\s*([-–])\s*|(?<=[<>=])\s+", r"\1", text).replace(",", " ").replace(";", " ").split()
        return filters.union(_cell(convert, item) for item in items or [""])
    return TRUE if text.lower() in ANY else convert(text)


def _protocol(text: str) -> Formula:
    if text.lower() == "ip":
        return TRUE
    return filters.union(equals(f.PROTOCOL, parse_protocol(name)) for name in re.split("[/+]", text))


def _address(side: int, text: str) -> Formula:
    if "-" not in text:
        return TRUE if text == "*.*.*.*" else filters.prefix_match(side, text)
    (version, low), (other, high) = map(parse_address, text.split("-", 1))
    if version != other:
        raise BadValue(f"{text} mixes IPv4 and IPv6", "use one IP version in a range")
    span = filters.checked_range(low, high, text)
    return all_of(f.FAMILIES[version].test, between(filters.ADDRESS_FIELDS[version][side], *span))


def _address_cell(side: int, text: str) -> Formula:
    return filters.ipv4_prefix(side, text) or _cell(partial(_address, side), text)


def _ports(side: int, text: str) -> Formula:
    var = filters.PORT_FIELDS[side]
    if len(text) < 5 and text.isdecimal():
        return equals(var, int(text))
    ends = [filters.named_number(end, _SERVICES, var.top, "port") for end in _ENDS.split(text.lstrip("<>="), 1)]
    low, high = filters.checked_range(ends[0], ends[-1], text)
    limits = {">": (low + 1, var.top), ">=": (low, var.top), "<": (0, high - 1), "<=": (0, high)}
    return within(var, [limits.get(text[:2]) or limits.get(text[0], (low, high))])


_ENDS = re.compile(r"(?<=\w)(?:[-–:]|\.\.)(?=\w)")


def _port_cell(side: int, text: str) -> Formula:
    return TRUE if text.lower() in ("", "-", "n/a") else _cell(partial(_ports, side), text)


def unknown_cell(heading: str, text: str) -> Formula:
    """A column that we do not know may restrict the rule, as an interface or a schedule does."""
    return TRUE if text.lower() in ANY or text in ("", "-") else Maybe(f"the column {heading}")


MATCHES: dict[str, Callable[[str], Formula]] = {
    "protocol": partial(_cell, _protocol),
    "src_ip": partial(_address_cell, SOURCE),
    "src_port": partial(_port_cell, SOURCE),
    "dst_ip": partial(_address_cell, DESTINATION),
    "dst_port": partial(_port_cell, DESTINATION),
}
"""In the order of a table without a header."""
