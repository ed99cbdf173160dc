"""`iptables-save` and `iptables -S` as commands, and what all dumps need: their IP version and their tables."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ppl_compiler.model.source import Problem, Source, Span
from ppl_compiler.readers.iptables.chains import BUILT_IN

Line = tuple[int, str, int, str]
"""A line's number, iptables' arguments, the IP version, and the table to use where the arguments name none."""

PROMPT = re.compile(r"(?:\[[^\]\s]+@[^\]]*\]|[\w.-]+@[\w.-]+\S*|\S*) ?[$#%>](?: |$)|Warning: ")
"""A shell's prompt, with or without a command, or a warning between the lines of a dump."""
CHANGES_RULES = r"(?:ip6?tables(?:-nft|-legacy)?|\$\{?\w+\}?)\"?[ \t](?:[^\n]*[ \t])?(?:-[AIPNDR]|--append|--insert)\b"
_COUNTERS = re.compile(r"\[\d+:\d+\]\s*(?=-)")
_TOOL = re.compile(r"\bip(6?)tables(?:-nft|-legacy)?(?:-save| (?:.* )?-\w*[SL])")
_ADDRESS_OPTION = r"\s(?:-[sd]|--(?:source|destination|src|dst|src-range|dst-range))[ \t]+(?:! )?"


class Section(NamedTuple):
    """The lines about one table, in a dump that does not name its tables."""

    built_in: list[str]
    lines: list[tuple[int, str]]
    heading: str
    """The command that printed it, where that is shown."""

    def commands(self, version: int) -> Iterator[Line]:
        named = re.search(r"(?:-\w*t|--table)[ =]*(filter|nat|mangle|raw|security)\b", self.heading)
        table = named[1] if named else _table_of(self.built_in, [text for _, text in self.lines])
        version = version_named(self.heading) or version
        return ((number, text, version, table) for number, text in self.lines)


class Sections(list[Section]):
    def __init__(self) -> None:
        super().__init__([Section([], [], "")])

    def heading(self, text: str) -> None:
        if _TOOL.search(text):
            self.append(Section([], [], text))

    def policy(self, chain: str) -> None:
        """A table's built-in chains come once each, PREROUTING first."""
        if chain in self[-1].built_in or (chain == "PREROUTING" and self[-1].built_in):
            self.append(Section([], [], ""))
        self[-1].built_in.append(chain)


def _table_of(built_in: Collection[str], lines: list[str]) -> str:
    for table, chains in BUILT_IN.items():
        if set(built_in) == set(chains):
            return table
    text = "\n".join(lines)
    if re.search(r"-j\s+(?:DNAT|SNAT|MASQUERADE|REDIRECT)\b", text) or set(built_in) == set(BUILT_IN["nat"]) - {
        "INPUT"
    }:
        return "nat"
    if re.search(r"-j\s+(?:NOTRACK|CT)(?!\S)", text):
        return "raw"
    return "mangle" if re.search(r"(?m)^-[AP] P(?:RE|OST)ROUTING ", text) else "filter"


def version_named(text: str) -> int | None:
    tool = _TOOL.search(text)
    return tool and (6 if tool[1] else 4)


def guess_version(source: Source, before_address: str = _ADDRESS_OPTION) -> int:
    """For a dump that does not say: by its first address, its ICMP, or else its file's name."""
    if address := re.search(rf"{before_address}(?:(\d+\.\d+\.)|[0-9a-fA-F]{{0,4}}:[0-9a-fA-F]{{0,4}}:)", source.text):
        return 4 if address[1] else 6
    if re.search(r"icmp6|icmpv6|ipv6-icmp|-m (?:hl|rt|frag) ", source.text):
        return 6
    named = re.search(r"(?:(?:^|[/._-])(?:ip)?v6\b|ip6|(?:rules|save)6|6\.rules$)[^/]*$", source.path)
    return 6 if named and not source.path.lower().endswith(".ppl") and "-p icmp " not in source.text else 4


def saved_lines(source: Source, problems: list[Problem]) -> Iterator[Line]:
    """The commands of `iptables-save`, `iptables -S`, or a file for `iptables-restore`."""
    shared = re.search(r"(?:^| )-4 ", source.text, re.M) if "-6 " in source.text else None
    if shared and not _TOOL.search(source.text):  # one file for both tools
        yield from _saved_lines(source, 6, [])
    yield from _saved_lines(source, 4 if shared else guess_version(source), problems)


def _saved_lines(source: Source, version: int, problems: list[Problem]) -> Iterator[Line]:
    sections, table, opened, started = Sections(), "", 0, False

    def refuse(line: int, message: str, hint: str) -> None:
        problems.append(Problem(Span(source, line), message, hint))

    def cut_short() -> None:
        refuse(opened, f"the {table} table has no COMMIT, so the dump is cut short", "save it again, in full")

    for number, line in enumerate(source.lines, source.first_line):
        text = line.strip()
        if text[:1] == "[" and (counters := _COUNTERS.match(text)):
            text = text[counters.end() :]
        first = text[:1]
        if first == "-" and text.lstrip("-")[:1].isalnum():
            started = True
            if table:
                yield number, text, version, table
            elif opened:
                refuse(number, "this rule is outside any table", "put it before COMMIT")
            else:
                if text.startswith(("-P ", "-P\t")):
                    sections.policy(text.split()[1])
                sections[-1].lines.append((number, text))
        elif re.fullmatch(r"\*\w+", text):
            if table:
                cut_short()
            table, opened, started = text[1:], number, True
            if table not in BUILT_IN:
                refuse(number, f"{table} is not a table", f"write one of {', '.join(BUILT_IN)}")
                return
            yield from ((number, reset, version, table) for reset in ("-F", "-X"))
        elif first == ":" and table:
            if declared := re.fullmatch(r":(\S+)\s+(\S+)(?:\s+\[\d+:\d+\])?", text):
                name, policy = declared.groups()
                verb = "-F" if name in BUILT_IN[table] else "-N"
                yield number, f"{verb} {name}" if policy == "-" else f"-P {name} {policy}", version, table
            else:
                refuse(number, "this is not a chain's declaration", "write one such as :INPUT DROP [0:0]")
        elif text == "COMMIT" and table:
            table = ""
        elif text == "EOF" and not table:  # of the here-document that iptables-restore reads
            started = False
        elif first == "#" or (PROMPT.match(text) and not re.search(CHANGES_RULES, text)):
            if not table and (first != "#" or re.match(r"# *(?:Generated by |sudo )?\S*ip6?tables", text)):
                version = version_named(text) or version
                sections.heading(text)
        elif text and (started or re.search(CHANGES_RULES, text)):
            refuse(number, f"unexpected {text.split()[0]}", "a dump has lines such as *filter, -A INPUT … and COMMIT")
    if table:
        cut_short()
    for section in sections:
        yield from section.commands(version)
