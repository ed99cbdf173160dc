"""Flows and groups in a file for ovs-ofctl, in its dumps, or in a script of its commands."""

import re
from collections.abc import Iterator

from ppl_compiler.model.fields import DST_IP
from ppl_compiler.model.source import BadValue, Source, Span
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.readers import Context
from ppl_compiler.readers.lines import MAX_LINE_LENGTH, parse_lines, refuse_long_lines
from ppl_compiler.readers.openflow.flows import Flow, Group, Match, Ops, TableId
from ppl_compiler.readers.openflow.switch import INTERNAL_TABLE, Switch, rule_set
from ppl_compiler.readers.openflow.syntax import parse_line
from ppl_compiler.readers.routes.prefixes import overlaps, quick_prefix
from ppl_solvers.ranges import Ranges

EXAMPLE = "a flow looks like: priority=100,ip,nw_dst=10.0.0.0/8,actions=output:2"
_MAX_FAMILIAR = 20_000
_PLAIN = re.compile(r"[ \t]*(?:priority|cookie|table|duration|in_port)=")
_COUNTERS = re.compile(
    r" cookie=0x[\da-f]{1,16}, duration=[\d.]+s, (table=\d+, )n_packets=\d+, n_bytes=\d+, (?:\w{4}_age=\d+, )*"
).match
_OPTIONS = r"(?:\s+(?:-[OFt]\s+\S+|-\S+))*+"
_COMMAND = re.compile(
    rf"\b(?:ovs-ofctl|ovs-appctl|dpctl){_OPTIONS}\s+(?P<verb>[\w/-]+){_OPTIONS}(?:\s+(?P<switch>[^\s|>]+))?{_OPTIONS}"
    r"\s*(?P<quote>['\"]?)(?P<entry>.*)(?P=quote)$"
)
_SECTION = re.compile(r"\*\*\* (\S+) -+\s*$")
_NO_ENTRY = re.compile(r"\s*(?:#|//|$|(?:NX|OFP)ST_\w+ reply|\S*(?: \S+\])?[$#%>](?:\s|$)|(?:sudo +)?ovs-vsctl )")
_COMMENT = re.compile(r'((?:[^"#]++|"[^"]*")*+)#')
_CHANGES = re.compile(r"(?:del|mod|replace|insert|remove)-(?:flow|group|bucket)s?")


def read(source: Source, context: Context) -> RuleSet:
    return rule_set(read_switches(source, context.destinations(source)), "openflow", source, context)


def read_switches(source: Source, needed: Ranges | None = None) -> dict[str, Switch]:
    refuse_long_lines(source, MAX_LINE_LENGTH)
    text = _Text(source, needed)
    for number, entry in parse_lines(source, text.entries(), text.parse, EXAMPLE):
        if entry is not None:
            text.switch().add(entry, Span(source, number))
    return text.switches


class _Text:
    """Keeps track of which switch the lines are about."""

    def __init__(self, source: Source, needed: Ranges | None) -> None:
        self.source, self.needed = source, needed
        self.switches: dict[str, Switch] = {}
        self.current = ""
        self.refused = ""
        self.familiar: dict[tuple[str, str, str], tuple[TableId, int, Match, Match, Ops]] = {}
        """By the text around its `nw_dst`, the rest of a flow. Big tables differ in little else."""

    def switch(self) -> Switch:
        if self.current not in self.switches:
            self.switches[self.current] = Switch()
        return self.switches[self.current]

    def select(self, name: str) -> None:
        if "" in self.switches:  # the lines so far named no switch
            self.switches[name] = self.switches.pop("")
        self.current = name
        self.switch()

    def parse(self, line: str) -> Flow | Group | None:
        if self.refused:
            verb, self.refused = self.refused, ""
            raise BadValue(f"{verb} cannot be followed here", "run the script, and check what dump-flows prints")
        before, _, rest = line.partition("nw_dst=")
        if rest and (counted := _COUNTERS(before)):
            before = counted[1] + before[counted.end() :]
        address, separator, after = rest.partition(" " if " actions=" in rest else ",")
        familiar = self.familiar.get((before, separator, after))
        if familiar and (prefix := quick_prefix(address)):
            table, priority, earlier, later, actions = familiar
            if self.needed is not None and not overlaps(self.needed, prefix):
                self.switch().added += table != INTERNAL_TABLE  # later flows keep their ids
                return None
            first, last = prefix
            return Flow(table, priority, (*earlier, (DST_IP, first, first ^ last ^ 0xFFFFFFFF), *later), actions)
        entry = parse_line(line)
        if isinstance(entry, Flow) and not entry.ignored and len(self.familiar) < _MAX_FAMILIAR:
            self.remember(entry, before, address, separator, after)
        return entry

    def remember(self, flow: Flow, before: str, address: str, separator: str, after: str) -> None:
        if "action" in before.lower() or re.search(r"(?i)(?:nw|ip|ipv4)_dst=|arp_tpa=", after):
            return
        for index, (var, _, _) in enumerate(flow.match):
            if var is DST_IP and before[-1:] in ", " and quick_prefix(address):
                pieces = flow.match[:index], flow.match[index + 1 :]
                self.familiar[before, separator, after] = flow.table, flow.priority, *pieces, flow.actions

    def entries(self) -> Iterator[tuple[int, str]]:
        """Each flow or group, with blanks in place of a command before it so that the columns stay."""
        started = False
        for number, line in enumerate(self.source.text.split("\n"), self.source.first_line):
            if _PLAIN.match(line):
                started = True
            elif command := _COMMAND.search(line.rstrip(" \t;")):
                if not (line := self.follow(command)):
                    continue
            elif section := _SECTION.match(line):
                self.select(section[1])
                continue
            elif _NO_ENTRY.match(line) or not (started := started or re.search(r"\w=", line) is not None):
                continue
            yield number, code[1] if "#" in line and (code := _COMMENT.match(line)) else line

    def follow(self, command: re.Match[str]) -> str:
        """The entry that the command adds, if any."""
        verb, entry = command["verb"], command["entry"]
        adds = verb in ("add-flow", "add-group")
        if command.string.lstrip().startswith(("#", "//")) and "dump-" not in verb:
            return ""
        if command["switch"] and (adds or "dump-flows" in verb or verb == "dump-groups"):
            if "dpctl" in command[0] and adds and "=" in command["switch"]:
                return command.string[command.start("switch") :].strip("'\" ").rjust(len(command.string))
            self.select(command["switch"])
        if _CHANGES.fullmatch(verb):
            known = self.switches.get(command["switch"] or "")
            if known and (known.flows or known.groups):
                self.refused = verb
                return command.string
        return entry.replace('\\"', '"').rjust(command.end("entry")) if adds else ""
