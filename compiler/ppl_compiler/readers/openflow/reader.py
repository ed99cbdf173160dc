"""Flows and groups in a file for ovs-ofctl, in its dumps, or in a script of its commands."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ppl_compiler.model.fields import DST_IP
from ppl_compiler.model.source import BadValue, Source, Span
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.readers import Context
from ppl_compiler.readers.lines import MAX_LINE_LENGTH, parse_lines, refuse_long_lines
from ppl_compiler.readers.openflow.flows import Flow, Group, Match, Op
from ppl_compiler.readers.openflow.held import INTERNAL_TABLE, Switch, destination, prefix_of
from ppl_compiler.readers.openflow.settings import COMMANDS
from ppl_compiler.readers.openflow.switch import rule_set
from ppl_compiler.readers.openflow.syntax import parse_line
from ppl_compiler.readers.routes.prefixes import prefixes_within, quick_prefix
from ppl_solvers.ranges import Ranges

EXAMPLE = "a flow looks like: priority=100,ip,nw_dst=10.0.0.0/8,actions=output:2"
_MAX_FAMILIAR = 20_000
_PLAIN = re.compile(r"[ \t]*(?:priority|cookie|table|duration|in_port)=")
_COUNTERS = re.compile(
    r" cookie=0x[\da-f]{1,16}, duration=[\d.]+s, (table=\d+, )n_packets=\d+, n_bytes=\d+, (?:\w{4}_age=\d+, )*"
).match
_DESTINATION = re.compile(r"(?i)(?:nw|ip|ipv4)_dst=|arp_tpa=")
_OPTIONS = r"(?:\s+(?:-[OFt]\s+\S+|-\S+))*+"
_COMMAND = re.compile(
    rf"\b(?:ovs-ofctl|ovs-appctl|dpctl){_OPTIONS}\s+(?P<verb>[\w/-]+){_OPTIONS}(?:\s+(?P<switch>[^\s|>]+))?{_OPTIONS}"
    r"\s*(?P<quote>['\"]?)(?P<entry>.*)(?P=quote)$"
)
_SECTION = re.compile(r"\*\*\* (\S+) -+\s*$")
_NO_ENTRY = re.compile(r"\s*(?:#|//|$|(?:NX|OFP)ST_\w+ reply|\S*(?: \S+\])?[$#%>](?:\s|$)|(?:sudo +)?ovs-vsctl )")
_BRIDGE_SETUP = re.compile(
    r"\badd-br\s+(?P<added>[^\s;]+)"
    r"|(?i:set-fail-mode|set-controller|set\s+bridge(?=\s+\S+\s(?:(?!--).)*?fail[_-]mode=\W?secure))\s+(?P<emptied>\S+)"
    r"(?!\S|\s+standalone)"
)
_NORMAL = Flow(0, 0, (), (Op("output", ("NORMAL",)),))
_COMMENT = re.compile(r'((?:[^"#]++|"[^"]*")*+)#')
_CHANGES = re.compile(r"(?:del|mod|replace|insert|remove)-(?:flow|group|bucket)s?")


def read(source: Source, context: Context) -> RuleSet:
    return rule_set(read_switches(source, context.destinations(source)), "openflow", source, context)


def read_switches(source: Source, needed: Ranges | None = None) -> dict[str, Switch]:
    refuse_long_lines(source, MAX_LINE_LENGTH)
    text = _Text(source, needed)
    for number, entry in parse_lines(source, text.entries(), text.parse, EXAMPLE):
        text.switch().add(entry, Span(source, number))
    for name, number in text.standalone.items():
        if name in text.switches and _NORMAL.key not in text.switches[name].whole:
            text.switches[name].put(0, _NORMAL, Span(source, number))
    return text.switches


class _Kind(NamedTuple):
    """A flow, and the terms of its match around the destination. Those are None where it tests nothing else."""

    flow: Flow
    around: tuple[Match, Match] | None


class _Text:
    """Keeps track of which switch the lines are about."""

    def __init__(self, source: Source, needed: Ranges | None) -> None:
        self.source, self.needed = source, needed
        self.switches: dict[str, Switch] = {}
        self.current = ""
        self.refused: BadValue | None = None
        self.standalone: dict[str, int] = {}
        """The bridges that still have the flow that they are made with, and the lines that make them."""
        self.familiar: dict[tuple[str, str], _Kind] = {}
        """By the text around its `nw_dst`. Big tables differ in little else."""
        self.line, self.cut = "", ("", "", "")
        """The last unfamiliar line as it is written, and cut at its `nw_dst`."""

    def switch(self) -> Switch:
        if self.current not in self.switches:
            self.switches[self.current] = Switch()
        return self.switches[self.current]

    def select(self, name: str) -> None:
        if "" in self.switches:  # the lines so far named no switch
            self.switches[name] = self.switches.pop("")
        self.current = name
        self.switch()

    def parse(self, line: str) -> Flow | Group:
        if self.refused:
            error, self.refused = self.refused, None
            raise error
        entry = parse_line(line)
        if isinstance(entry, Flow) and line is self.line and len(self.familiar) < _MAX_FAMILIAR:
            self.remember(entry, *self.cut)
        return entry

    def remember(self, flow: Flow, before: str, address: str, after: str) -> None:
        if not quick_prefix(address) or flow.ignored or flow.table == INTERNAL_TABLE or before[-1:] not in ", ":
            return
        if "action" in before.lower() or _DESTINATION.search(before + after):
            return
        for index, (var, _, _) in enumerate(flow.match):
            if var is DST_IP:
                around = flow.match[:index], flow.match[index + 1 :]
                self.familiar[before, after] = _Kind(flow, None if prefix_of(flow.match) else around)

    def unfamiliar_lines(self) -> Iterator[tuple[int, str]]:
        """Adds each flow that differs from an earlier one only in its prefix, and gives the other lines."""
        source, familiar, prefixes = self.source, self.familiar.get, prefixes_within(self.needed)
        switch = Switch()
        for number, line in enumerate(source.text.split("\n"), source.first_line):
            before, _, rest = line.partition("nw_dst=")
            if "duration=" in before and (counted := _COUNTERS(before)):
                before = counted[1] + before[counted.end() :]
            address, _, after = rest.partition(" " if " actions=" in rest else ",")
            kind = familiar((before, after))
            if kind is None or (prefix := prefixes[address]) is None:
                self.line, self.cut = line, (before, address, after)
                yield number, line
                switch = self.switches.get(self.current, switch)
                continue
            switch.added += 1  # also for one that is not needed, so that later flows keep their ids
            if prefix:
                like, around = kind
                if around is None:
                    switch.routed[like[0]][prefix, like[1]] = switch.added, like, prefix, (source, number)
                else:
                    match = around[0] + destination(prefix) + around[1]
                    switch.put(switch.added, Flow(like.table, like.priority, match, like.actions), Span(source, number))

    def entries(self) -> Iterator[tuple[int, str]]:
        """Each flow or group, with blanks in place of a command before it so that the columns stay."""
        started = False
        for number, line in self.unfamiliar_lines():
            if _PLAIN.match(line):
                started = True
            elif command := _COMMAND.search(line.rstrip(" \t;")):
                if not (line := self.follow(command, number)):
                    continue
            elif section := _SECTION.match(line):
                self.select(section[1])
                continue
            elif "ovs-vsctl " in line and _NO_ENTRY.match(line):
                self.note_bridges(line, number)
                continue
            elif _NO_ENTRY.match(line) or not (started := started or re.search(r"\w=", line) is not None):
                continue
            yield number, code[1] if "#" in line and (code := _COMMENT.match(line)) else line

    def note_bridges(self, line: str, number: int) -> None:
        for setup in () if line.lstrip().startswith(("#", "//")) else _BRIDGE_SETUP.finditer(line):
            if setup["added"]:
                self.standalone[setup["added"]] = number
            else:
                self.standalone.pop(setup["emptied"], None)

    def follow(self, command: re.Match[str], number: int) -> str:
        """The entry that the command adds, if any."""
        verb, entry = command["verb"], command["entry"]
        adds = verb in ("add-flow", "add-group")
        if command.string.lstrip().startswith(("#", "//")) and "dump-" not in verb:
            return ""
        if "dump-flows" in verb or (verb == "del-flows" and not entry):
            self.standalone.pop(command["switch"], None)
        if verb in COMMANDS:
            return self.change_setting(command, number)
        if command["switch"] and (adds or "dump-flows" in verb or verb == "dump-groups"):
            if "dpctl" in command[0] and adds and "=" in command["switch"]:
                return command.string[command.start("switch") :].strip("'\" ").rjust(len(command.string))
            self.select(command["switch"])
        if _CHANGES.fullmatch(verb):
            known = self.switches.get(command["switch"] or "")
            if known and (known.added or known.groups):
                hint = "run the script, and check what dump-flows prints"
                self.refused = BadValue(f"{verb} cannot be followed here", hint)
                return command.string
        return entry.replace('\\"', '"').rjust(command.end("entry")) if adds else ""

    def change_setting(self, command: re.Match[str], number: int) -> str:
        """Gives the line if it is refused."""
        words = [word.strip("'\"") for word in re.split(r"[#;&|>]", command["entry"])[0].split()]
        if "dpctl" in command[0]:  # Mininet supplies the switch
            words.insert(0, command["switch"] or "")
        elif command["switch"]:
            self.select(command["switch"])
        try:
            self.switch().settings.change(command["verb"], words, Span(self.source, number))
        except BadValue as error:
            self.refused = error
            return command.string
        return ""
