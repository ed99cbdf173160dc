"""Finds the access lists, object groups and interfaces in a configuration, a pasted session or a show command."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Literal, NamedTuple

from ppl_compiler.model.findings import Subject, Unchecked
from ppl_compiler.model.source import BadValue, Problem, Source, Span, did_you_mean, problem_at
from ppl_compiler.model.values import parse_number, port_value
from ppl_compiler.readers.lines import content_lines

Dialect = Literal["ios", "nxos", "asa"]
Line = tuple[int, str]
"""A line's number, and its text with spaces in place of what was read already, so that columns stay true."""


class Entry(NamedTuple):
    sequence: int
    numbered: bool
    """Whether the sequence number was written."""
    permit: bool
    lines: list[Line]
    """The entry, then what `show access-list` expands it to. A remark has none."""
    condition: str = ""
    """Something that must hold as well, which is not modelled."""


@dataclass
class AccessList:
    name: str
    line: int
    dialect: Dialect
    version: int | None
    standard: bool = False
    entries: list[Entry] = field(default_factory=list)
    highest: int = 0
    later_fragments: bool | None = None
    """What NX-OS's `fragments permit-all` or `deny-all` says."""
    elements: int = 0
    """How many an ASA said that it would show."""


class Group(NamedTuple):
    kind: Literal["addresses", "ports", "services", "icmp"]
    wildcards: bool
    members: list[Line]


class Binding(NamedTuple):
    """An ASA's global list has no port."""

    port: str | None
    direction: Literal["in", "out"]
    name: str
    version: int | None
    line: int


@dataclass
class Interface:
    name: str
    addresses: list[str] = field(default_factory=list)
    named: bool = False
    """An ASA uses only the interfaces that have a `nameif`."""
    level: tuple[int, int] | None = None
    """Its security level, and the line that gives it."""


def _pattern(text: str) -> Callable[[str], re.Match[str] | None]:
    """Matches at the start of a line, in any letter case. A space stands for any run of white space."""
    compiled = cache(lambda: re.compile(r"\s*" + text.replace(" ", r"\s+"), re.IGNORECASE))  # most files need few
    return lambda line: compiled().match(line)


_ENTRY = r"(?:dynamic (?P<dynamic>\S+) (?:timeout \d+ )?)?(?P<verb>permit|deny|trust|remark|evaluate)(?!\S)"
_ENTRY_IN_LIST = _pattern(r"(?:(?:sequence )?(?P<sequence>\d{1,10}) )?" + _ENTRY)
_ENTRY_ALONE = _pattern(
    r"(?P<six>ipv6 )?access-list (?P<name>\S+) (?:line (?P<sequence>\d{1,10}) )?"
    r"(?:(?P<kind>extended|standard|advanced) )?" + _ENTRY
)
_ENTRY_AFTER_HEADING = _pattern(  # as `show running-config formal` prints it on IOS XR
    r"(?P<heading>ip(?:v4|(?P<six>v6))?) access-list (?:(?P<kind>extended|standard) )?(?P<name>\S+) "
    r"(?:(?P<sequence>\d{1,10}) )?" + _ENTRY
)
_LIST = _pattern(
    r"(?:ip(?:v(?P<version>[46]))? access-list (?:(?P<kind>extended|standard) )?"
    r"|(?:(?P<shown>extended|standard) )?ip(?:v(?P<shown_version>[46]))? (?:access list|acl) )"
    r"(?!(?:match-local-traffic|persistent)\s*$)(?P<name>[^\s!]+)\s*(?:[!(].*)?$"
)
_REMOVAL = _pattern(
    r"(?:no (?:ip(?:v(?P<version>6))? )?|clear config(?:ure)? )access-list (?:(?:extended|standard) )?(?P<name>\S+)\s*$"
)
_ELEMENTS = _pattern(r"access-list (\S+); (\d{1,10}) elements")
_OTHER_LIST = _pattern(
    r"(?:(?:mac|arp) access-list|ip access-list role-based|(?:reflexive ip|extended mac) access list"
    r"|access-list(?= \S+ (?:line \d+ )?(?:ethertype|webtype))) (?:extended )?(\S+)"
)
_LIST_SETTING = _pattern(
    r"access-list (?:dynamic-extended|compiled|alert-interval|deny-flow-max|cached|mode|commit|rate-limit|hardware)"
)
_LIST_OPTION = _pattern(r"(?:no )?(?:statistics|ignore routable|description|counters|hardware|extension-header|exit)")
_BAD_ENTRY = _pattern(r"(?:\d+ )?\S+ (?:ip|ipv6|tcp|udp|icmp) (?:any|host|\d+\.)")
_GROUP = _pattern(
    r"(?P<word>object|object-group) (?:v6-)?(?P<kind>network|service|protocol|icmp-type|ip(?:v6)? address|ip port) "
    r"(?P<name>\S+)(?P<ports> (?:tcp-udp|tcp|udp))?"
)
_MEMBER = _pattern(
    r"(?:\d+ (?=[a-z]|\d+[.:]))?(?:(?:network|port|service|protocol|icmp)-object |subnet |service |host-info )?"
)
_NOT_A_MEMBER = _pattern(r"(?:description|nat)\b")
_AFTER_A_GROUP = _pattern(r"exit\b|icmp (?:permit|deny|unreachable rate-limit) ")
_NAMED_MEMBER = _pattern(r"(?:\w+-object|subnet|host|range|fqdn|service (?:tcp|udp|icmp6?|\d+)) ")
_INTERFACE = _pattern(r"interface (\S+(?: \d\S*)?)")
_ADDRESS = _pattern(r"ip(?:v[46])? address (?=[\da-f]*[.:])")
_BINDING = _pattern(
    r"ip(?:v(?P<version>[46]))? (?:port )?(?:access-group|traffic-filter) (?P<name>\S+) (?P<way>in|out|eg)"
)
_ASA_BINDING = _pattern(
    r"access-group (?P<name>\S+) (?:global|(?P<way>in|out) interface (?P<port>\S+)(?P<own> control-plane)?)"
)
_LIST_WORDS = frozenset(("access-list", "ip", "ipv4", "ipv6"))
_HEADING_WORDS = _LIST_WORDS | {
    "extended", "standard", "reflexive", "mac", "arp", "no", "clear", "object", "object-group", "interface",
    "access-group", "name",
}  # fmt: skip
"""The first words of the lines that `Outline._heading` knows."""
_TRAILING_SEQUENCE = re.compile(r"\ssequence\s+(\d{1,10})\s*$")
_BANNER = r"(?m)^[ \t]*banner [\w-]+ +(\^C|[^\w\s])(?s:.{,20000}?)\1"
_NOISE = r"(?m)^[\w./-]+\(config[\w-]*\)#|^ *<?-{2,3} ?More ?-{2,3}>?(?:[ \x08]*\x08)?"
_IS_ASA = re.compile(r"\n[ \t]*+(?:(?:ASA|PIX|FWSM) Version|nameif |access-group \S+ (?:global|\w+ interface))")
_IS_NXOS = re.compile(r"\n(?:feature \w|vdc |!RANCID-CONTENT-TYPE: cisco-nx|!Command: show|IPV6 ACL|IP access list)")
_GROUP_KINDS: dict[str, Literal["services", "icmp", "ports"]] = {
    "service": "services", "protocol": "services", "icmp-type": "icmp", "port": "ports",
}  # fmt: skip


def _rest(line: str, end: int) -> str:
    return " " * end + line[end:]


class Outline:
    """Lines that belong to none of its parts are passed over: they are the rest of the configuration."""

    def __init__(self, source: Source, name: str) -> None:
        self.source, self.name = source, name
        self.lists: dict[tuple[str, int | None], AccessList] = {}
        self.groups: dict[str, Group] = {}
        self.interfaces: list[Interface] = []
        self.bindings: list[Binding] = []
        self.aliases: dict[str, str] = {}
        self.remarks: list[Unchecked] = []
        self.problems: list[Problem] = []
        text = "\n" + source.text
        self.dialect: Dialect = "asa" if _IS_ASA.search(text) else "nxos" if _IS_NXOS.search(text) else "ios"
        self.any_is_ipv4 = bool(re.search(r"\n(?:ASA Version [78]\.|PIX Version|FWSM Version)", text))
        self._list: AccessList | None = None
        self._inside: Callable[[int, str, bool], bool] | None = None
        self._indent = 0
        for number, line in content_lines(self._without_noise(), ("!", "#", ":")):
            try:
                self._read(number, line)
            except BadValue as error:
                self.problems.append(problem_at(Span(source, number), error))

    def _without_noise(self) -> Source:
        text = self.source.text
        if "banner " in text:
            text = re.sub(_BANNER, lambda banner: "\n" * banner[0].count("\n"), text)
        if "(config" in text or "More" in text:
            text = re.sub(_NOISE, "", text)
        return Source(self.source.path, text, self.source.first_line)

    def _read(self, number: int, line: str) -> None:
        if self._list and (entry := _ENTRY_IN_LIST(line)):
            return self._add(self._list, entry, number, line)
        first = line.split(None, 1)[0].lower()
        if first in _LIST_WORDS and (entry := _ENTRY_ALONE(line) or _ENTRY_AFTER_HEADING(line)):
            self._list = self._inside = None
            self._entry_alone(entry, number, line)
        elif first in _HEADING_WORDS and self._heading(number, line):
            self._indent = _indent(line)
        elif self._inside:
            if not self._inside(number, line, _indent(line) > self._indent):
                self._list = self._inside = None
        elif not self.lists and _BAD_ENTRY(line) and (entry := _ENTRY_IN_LIST(line)):  # pasted without its heading
            self._enter(self._open(self.name, number, "ios", 6 if " ipv6 " in line else 4))
            self._indent = _indent(line)
            self._read(number, line)
        return None

    def _heading(self, number: int, line: str) -> bool:
        """Acts on a line that starts a section or stands alone, if it is one that matters."""
        before = self._list, self._inside
        self._list = self._inside = None
        words = line.split()
        if words[0][0] in "oO" and (found := _GROUP(line)):
            kind = found["kind"].lower().split()[-1]
            group = Group("ports" if found["ports"] else _GROUP_KINDS.get(kind, "addresses"), kind == "address", [])
            self._inside = partial(self._member, self.groups.setdefault(found["name"], group))
        elif found := _OTHER_LIST(line):
            self._not_modelled(found[1], number)
            self._inside = lambda number, line, indented: indented or bool(_ENTRY_IN_LIST(line))
        elif found := _LIST(line):
            kind = (found["kind"] or found["shown"] or "").lower()
            version = int(found["version"] or found["shown_version"] or 4)
            dialect: Dialect = "nxos" if not kind and (self.dialect == "nxos" or version == 4) else "ios"
            self._enter(self._open(found["name"], number, dialect, version, kind == "standard"))
        elif found := _REMOVAL(line):
            for key in (int(found["version"] or 4), None):
                self.lists.pop((found["name"], key), None)
        elif found := _ELEMENTS(line):
            self._open(found[1], number, "asa", None).elements = int(found[2])
        elif found := _INTERFACE(line):
            self.interfaces.append(Interface("".join(found[1].split())))
            self._inside = partial(self._in_interface, self.interfaces[-1])
        elif found := _ASA_BINDING(line):
            if not found["own"]:  # that list guards the device itself, and no traffic through it
                self._bind(found["port"], found, None, number)
        elif words[0] == "name" and len(words) > 2 and words[1][0].isdigit():
            self.aliases[words[2]] = words[1]
        elif words[0].lower() == "access-list" and not _LIST_SETTING(line):
            near = next(filter(None, (did_you_mean(word, ("permit", "deny", "extended")) for word in words[2:4])), "")
            raise BadValue("this is not an entry of an access list", near or "permit, deny or remark must follow")
        elif words[:2] == ["no", "access-list"] or words[:3] == ["ip", "access-list", "resequence"]:
            reason = "this change to a list is not applied; check the configuration that results from it"
            self.remarks.append(Unchecked(Subject(" ".join(words[:4]), Span(self.source, number)), reason))
        else:
            self._list, self._inside = before
            return False
        return True

    def _not_modelled(self, name: str, number: int) -> None:
        if not self.remarks or self.remarks[-1].subject.id != name:
            self.remarks.append(
                Unchecked(Subject(name, Span(self.source, number)), "this kind of list is not modelled")
            )

    def _open(
        self, name: str, number: int, dialect: Dialect, version: int | None, standard: bool = False
    ) -> AccessList:
        if (name, version) not in self.lists:
            self.lists[name, version] = AccessList(name, number, dialect, version, standard)
        return self.lists[name, version]

    def _enter(self, acl: AccessList) -> None:
        self._list, self._inside = acl, partial(self._in_list, acl)

    def _entry_alone(self, entry: re.Match[str], number: int, line: str) -> None:
        name, kind = entry["name"], (entry["kind"] or "").lower()
        version = 6 if entry["six"] else 4
        known = self.lists.get((name, version))
        if "heading" in entry.re.groupindex or (entry["six"] and known and known.dialect != "asa"):
            acl = self._open(name, number, "ios", version, kind == "standard")
            (self._add_to_asa if acl.dialect == "asa" else self._add)(acl, entry, number, line)
        elif kind or entry["sequence"] or self.dialect == "asa" or not name.isdecimal() or len(name) > 4:
            acl = self._open(name, number, "asa", 6 if entry["six"] else None)
            acl.standard |= kind == "standard"
            self._add_to_asa(acl, entry, number, line)
        elif 200 <= int(name) < 1300:
            self._not_modelled(name, number)
        else:
            self._add(
                self._open(name, number, "ios", 4, int(name) < 100 or 1300 <= int(name) < 2000), entry, number, line
            )

    def _add(self, acl: AccessList, entry: re.Match[str], number: int, line: str) -> None:
        written, verb, text = entry["sequence"], entry["verb"].lower(), _rest(line, entry.end())
        if acl.version == 6 and (trailing := _TRAILING_SEQUENCE.search(text)):
            written, text = trailing[1], text[: trailing.start()]
        if verb == "remark" and acl.dialect != "nxos":
            return
        sequence = int(written) if written else acl.highest + 10
        acl.highest = max(acl.highest, sequence)
        condition = f"the dynamic entry {entry['dynamic']}" if entry["dynamic"] else ""
        if verb == "evaluate":
            condition, text = f"the reflexive list {text.strip()}", "ip any any"
        if verb != "remark":
            acl.entries.append(Entry(sequence, bool(written), verb != "deny", [(number, text)], condition))

    def _add_to_asa(self, acl: AccessList, entry: re.Match[str], number: int, line: str) -> None:
        """An ASA numbers its lines by position, remarks included, and `line N` inserts."""
        verb, position = entry["verb"].lower(), int(entry["sequence"] or 0)
        lines = [] if verb == "remark" else [(number, _rest(line, entry.end()))]
        shown = "(hitcnt=" in line or "(inactive)" in line or "(resolved)" in line
        if shown and acl.entries and acl.entries[-1].sequence == position:
            acl.entries[-1].lines.extend(lines)
        else:
            index = position - 1 if position and not shown else len(acl.entries)
            acl.entries.insert(index, Entry(position, shown and position > 0, verb != "deny", lines))

    def _in_list(self, acl: AccessList, number: int, line: str, indented: bool) -> bool:
        words = line.lower().split()
        if words in (["fragments", "permit-all"], ["fragments", "deny-all"]):
            acl.later_fragments = words[1] == "permit-all"
        elif len(words) == 2 and words[0] == "no" and words[1].isdecimal():
            acl.entries = [entry for entry in acl.entries if str(entry.sequence) != words[1]]
            acl.highest = max((entry.sequence for entry in acl.entries), default=0)
        elif words[0] == "no" and (removed := _ENTRY_IN_LIST(" ".join(words[1:]))):
            said = (removed["verb"] != "deny", removed.string[removed.end() :].split())
            acl.entries = [e for e in acl.entries if (e.permit, e.lines[0][1].lower().split()) != said]
        elif _LIST_OPTION(line):
            return words != ["exit"]
        elif indented or _BAD_ENTRY(line):
            word = words[1] if words[0].isdecimal() and len(words) > 1 else words[0]
            hint = did_you_mean(word, ("permit", "deny", "remark")) or "an entry starts with permit, deny or remark"
            raise BadValue(f"unexpected {word} in access list {acl.name}", hint)
        else:
            return False
        return True

    def _member(self, group: Group, number: int, line: str, indented: bool) -> bool:
        if _NOT_A_MEMBER(line):
            return True
        if _AFTER_A_GROUP(line):
            return False
        if not (indented or _NAMED_MEMBER(line) or re.match(r"\s*(?:\d|(?:tcp|udp|tcp-udp|icmp|eq)\s)", line)):
            return False
        line = line.replace("group-object ", "object-group ", 1).replace("group-object\t", "object-group ", 1)
        line = line.replace("fqdn v4 ", "fqdn    ").replace("fqdn v6 ", "fqdn    ")
        keyword = _MEMBER(line)
        group.members.append((number, _rest(line, keyword.end() if keyword else 0)))
        return True

    def _in_interface(self, interface: Interface, number: int, line: str, indented: bool) -> bool:
        words = line.split()
        if found := _BINDING(line):
            six = found["version"] == "6"
            self._bind(interface.name, found, 6 if six else 4, number)
        elif found := _ADDRESS(line):
            interface.addresses.append(line[found.end() :])
        elif words[0] == "nameif" and len(words) == 2:
            port_value(words[1])  # which refuses a name that is too long
            interface.name, interface.named = words[1], True
        elif words[0] == "security-level" and len(words) == 2:
            interface.level = parse_number(words[1], 100, "security level"), number
        return words[0] not in ("exit", "end", "line", "router")

    def _bind(self, port: str | None, found: re.Match[str], version: int | None, number: int) -> None:
        port_value(port or "")  # which refuses a name that is too long
        direction: Literal["in", "out"] = "in" if (found["way"] or "in").lower() == "in" else "out"
        self.bindings.append(Binding(port, direction, found["name"], version, number))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
